"""Estimates pi, to show how a task reads its input, reports progress, resumes and ends."""

import json
import random
from pathlib import Path

CHECKPOINT = Path("checkpoint.json")


def main() -> None:
    config = json.loads(Path("config.json").read_text())
    done, hits = json.loads(CHECKPOINT.read_text()) if CHECKPOINT.exists() else (0, 0)
    for step in range(done, config["steps"]):
        draw = random.Random(step).random
        hits += sum(draw() ** 2 + draw() ** 2 < 1 for _ in range(config["points"]))
        # BOINC may end a task at any moment, so a checkpoint replaces the last one whole.
        Path("checkpoint.new").write_text(json.dumps([step + 1, hits]))
        Path("checkpoint.new").replace(CHECKPOINT)
        Path("progress").write_text(str((step + 1) / config["steps"]))
    pi = 4 * hits / (config["steps"] * config["points"])
    Path("result.json").write_text(json.dumps({"pi": pi}))
    print("pi is about", pi)


if __name__ == "__main__":
    main()
