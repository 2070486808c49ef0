"""Learns to balance a pole: CPU workers step the simulation, and the GPU learns from them."""

import json
import multiprocessing
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from simulation import CARTS, Rollout, play

CONFIG_FILE = "config.yaml"
CHECKPOINT = "model.ckpt"
# Fixed, so that a result does not depend on how many CPUs a host gave.
ROLLOUTS_PER_UPDATE = 2


class Config(NamedTuple):
    seed: int
    updates: int
    steps_per_update: int
    learning_rate: float
    checkpoint_every: int = 5
    allow_cpu: bool = False


def load_config() -> Config:
    try:
        config = Config(**yaml.safe_load(Path(CONFIG_FILE).read_bytes()))
    except (OSError, TypeError, yaml.YAMLError) as error:
        raise SystemExit(f"{CONFIG_FILE}: {error}") from None
    for name, kind in Config.__annotations__.items():
        value = getattr(config, name)
        if type(value) is not kind or (kind is not bool and name != "seed" and value <= 0):
            raise SystemExit(f"{CONFIG_FILE}: {name} is {value!r}; write a {kind.__name__} above 0")
    return config


def main() -> None:
    # Imported here, as each worker imports this file and must not load PyTorch's gigabytes.
    from learner import Learner, choose_device

    config = load_config()
    learner = Learner(choose_device(config.allow_cpu), config.learning_rate, config.seed)
    if os.path.exists(CHECKPOINT):
        learner.load(CHECKPOINT)
        print(f"resuming after update {len(learner.episode_lengths)}")

    steps = max(2, config.steps_per_update // (ROLLOUTS_PER_UPDATE * CARTS))
    spare_cpus = int(os.environ.get("BOINCPACK_THREADS", "1")) - 1
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    workers = min(max(spare_cpus, 1), ROLLOUTS_PER_UPDATE)
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        for update in range(len(learner.episode_lengths) + 1, config.updates + 1):
            seeds = [[config.seed, update, part] for part in range(ROLLOUTS_PER_UPDATE)]
            parts = pool.starmap(play, [(learner.policy(), steps, seed) for seed in seeds])
            learner.learn(Rollout(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts))))
            Path("progress").write_text(f"{update / config.updates:.6f}\n")
            if update % config.checkpoint_every == 0:
                learner.save(CHECKPOINT)

    learner.save("model.bin")
    metrics = {
        "device": learner.device,
        "workers": workers,
        "first_episode_length": learner.episode_lengths[0],
        "last_episode_length": learner.episode_lengths[-1],
    }
    Path("metrics.json").write_text(json.dumps(metrics))
    print(f"trained: {metrics}")


if __name__ == "__main__":
    main()
