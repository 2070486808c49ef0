"""Draws the workunit's data set: Friedman's first regression problem, with noise."""

import numpy as np
from settings import DATA_FILE, load_settings


def main() -> None:
    settings = load_settings()
    random = np.random.default_rng(settings.seed)
    x = random.random((settings.rows, settings.features), dtype=np.float32)
    signal = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    y = signal + 10 * x[:, 3] + 5 * x[:, 4] + random.standard_normal(settings.rows)
    np.savez(DATA_FILE, x=x, y=y)
    print(f"prepared {settings.rows} rows")


if __name__ == "__main__":
    main()
