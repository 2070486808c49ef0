"""Gives each line of sentences.txt an embedding, and says how like it the nearest other line is."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
LONGEST_SENTENCE = 256


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(LONGEST_SENTENCE)
        # ONNX Runtime would take every core.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("BOINCPACK_THREADS", "1"))
        weights = hf_hub_download(MODEL, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(weights, options)

    def embed(self, sentence: str) -> NDArray[np.float32]:
        """The mean of its tokens' vectors, at the length 1."""
        ids = np.array([self.tokenizer.encode(sentence).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean: NDArray[np.float32] = self.session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.float32(np.linalg.norm(mean))


def main() -> None:
    sentences = Path("sentences.txt").read_text(encoding="utf-8-sig").splitlines()
    if len(sentences) < 2:
        raise SystemExit("sentences.txt needs two lines or more")
    embedder = Embedder()
    rows = []
    for sentence in sentences:
        rows.append(embedder.embed(sentence))
        Path("progress").write_text(f"{len(rows) / len(sentences):.4f}")
    embeddings = np.stack(rows)
    np.save("embeddings.npy", embeddings)

    # Which line is the nearest is left out, as each host would settle a tie in its own way.
    with open("nearest.csv", "w", encoding="utf-8") as table:
        print("line,similarity", file=table)
        for line, embedding in enumerate(embeddings):
            print(f"{line + 1},{np.delete(embeddings @ embedding, line).max():.6f}", file=table)


if __name__ == "__main__":
    main()
