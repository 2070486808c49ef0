"""Trains gradient-boosted trees on the GPU, from the last checkpoint if there is one."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from settings import DATA_FILE, Settings, load_settings

CHECKPOINT = Path("checkpoint.json")
PROGRESS = Path("progress")


def choose_tree_method(settings: Settings) -> str:
    """Grows one tiny tree on the GPU, as that is the only sure test of driver and card."""
    try:
        probe = xgboost.DMatrix(np.eye(4), label=np.arange(4))
        xgboost.train({"tree_method": "gpu_hist"}, probe, 1)
    except xgboost.core.XGBoostError as error:
        reason = str(error).splitlines()[0]
        if not settings.allow_cpu:
            raise SystemExit(f"the GPU cannot be used, and allow_cpu is off: {reason}") from None
        print(f"training on the CPU, as allow_cpu permits: {reason}")
        return "hist"
    return "gpu_hist"


def save(booster: xgboost.Booster, path: Path) -> None:
    """A kill at any moment leaves the old file or the new one."""
    partial = path.with_suffix(".partial.json")
    booster.save_model(str(partial))
    with open(partial, "ab") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def from_checkpoint(params: dict[str, Any], training: xgboost.DMatrix) -> xgboost.Booster:
    saved = xgboost.Booster(model_file=str(CHECKPOINT)) if CHECKPOINT.exists() else None
    return xgboost.train(params, training, 0, xgb_model=saved)


def main() -> None:
    settings = load_settings()
    data = np.load(DATA_FILE)
    x, y = data["x"], data["y"]
    split = len(y) * 4 // 5
    training = xgboost.DMatrix(x[:split], label=y[:split])
    params: dict[str, Any] = {
        **settings.params,
        "tree_method": choose_tree_method(settings),
        "nthread": int(os.environ.get("BOINCPACK_THREADS", "1")),
        "seed": settings.seed,
    }
    booster = from_checkpoint(params, training)
    if CHECKPOINT.exists():
        print(f"resuming after round {booster.num_boosted_rounds()}")
    for done in range(booster.num_boosted_rounds() + 1, settings.rounds + 1):
        booster.update(training, done - 1)
        PROGRESS.write_text(f"{done / settings.rounds:.6f}\n")
        if done % settings.checkpoint_every == 0:
            save(booster, CHECKPOINT)
            # A loaded model goes on a little differently, so every run goes on from the file.
            booster = from_checkpoint(params, training)

    save(booster, Path("model.json"))
    errors = booster.predict(xgboost.DMatrix(x[split:])) - y[split:]
    metrics = {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "rounds": booster.num_boosted_rounds(),
        "tree_method": params["tree_method"],
    }
    Path("metrics.json").write_text(json.dumps(metrics))
    print(f"trained: {metrics}")


if __name__ == "__main__":
    main()
