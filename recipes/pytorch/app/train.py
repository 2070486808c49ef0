"""Learns to tell the direction of stripes. One input gives the same bits in every run on a card."""

import json
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import torch
from model import Classifier, stripes

CONFIG_FILE = "config.json"
CHECKPOINT = "model.ckpt"


class Config(NamedTuple):
    seed: int
    steps: int
    batch_size: int
    learning_rate: float
    checkpoint_every: int = 1000
    # Real workunits leave this out, so that a host whose CUDA is broken fails instead of crawling.
    allow_cpu: bool = False


def load_config() -> Config:
    try:
        given = Config(**json.loads(Path(CONFIG_FILE).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise SystemExit(f"{CONFIG_FILE}: {error}") from None
    return Config(*(checked(name, value) for name, value in given._asdict().items()))


def checked(name: str, value: Any) -> Any:
    kind = Config.__annotations__[name]
    if kind is bool:
        is_valid, wanted = type(value) is bool, "true or false"
    else:
        is_number = type(value) in (int, float) and 0 <= value < math.inf and kind(value) == value
        is_valid = is_number and (value > 0 or name == "seed")
        wanted = "a whole number above 0" if kind is int else "a number above 0"
    if not is_valid:
        raise SystemExit(f"{CONFIG_FILE}: {name} is {value!r}; write {wanted}")
    return kind(value)


def save(state: dict[str, Any], name: str) -> None:
    """BOINC may end a task at any moment, so the file is replaced in one step."""
    with open(f"{name}.new", "wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{name}.new", name)


def main() -> None:
    config = load_config()
    device = "cpu" if config.allow_cpu and not torch.cuda.is_available() else "cuda"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(config.seed)
    model = Classifier().to(device)
    optimiser = torch.optim.Adam(model.parameters(), config.learning_rate)
    losses: list[float] = []
    if os.path.exists(CHECKPOINT):
        state = torch.load(CHECKPOINT, map_location="cpu")
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        losses = state["losses"]
        print(f"resuming after step {len(losses)}")

    for step in range(len(losses) + 1, config.steps + 1):
        pictures, directions = stripes(config.batch_size, config.seed * config.steps + step)
        loss = torch.nn.functional.cross_entropy(model(pictures.to(device)), directions.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        Path("progress").write_text(f"{step / config.steps:.6f}\n")
        if step % config.checkpoint_every == 0:
            state = {"model": model.state_dict(), "optimiser": optimiser.state_dict()}
            save({**state, "losses": losses}, CHECKPOINT)

    save(model.cpu().state_dict(), "model.bin")
    metrics = {"device": device, "first_loss": losses[0], "last_loss": losses[-1]}
    Path("metrics.json").write_text(json.dumps(metrics))
    print(f"trained: {metrics}")


if __name__ == "__main__":
    main()
