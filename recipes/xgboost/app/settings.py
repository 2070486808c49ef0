"""The workunit's input, and the files that both tasks know."""

from dataclasses import dataclass, field
from typing import Any

import yaml

CONFIG_FILE = "config.yaml"
DATA_FILE = "data.npz"


@dataclass(frozen=True)
class Settings:
    seed: int
    rows: int
    features: int
    rounds: int
    checkpoint_every: int = 20
    allow_cpu: bool = False
    params: dict[str, Any] = field(default_factory=dict)


def load_settings() -> Settings:
    try:
        with open(CONFIG_FILE, "rb") as file:
            settings = Settings(**yaml.safe_load(file))
    except (OSError, TypeError, yaml.YAMLError) as error:
        raise SystemExit(f"{CONFIG_FILE}: {error}") from None
    for name, least in {"rows": 10, "features": 5, "rounds": 1, "checkpoint_every": 1}.items():
        value = getattr(settings, name)
        if not isinstance(value, int) or value < least:
            raise SystemExit(f"{CONFIG_FILE}: {name} must be a whole number from {least} up")
    if not isinstance(settings.allow_cpu, bool):
        raise SystemExit(f"{CONFIG_FILE}: allow_cpu must be true or false, without quotes")
    return settings
