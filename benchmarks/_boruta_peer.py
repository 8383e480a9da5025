"""BorutaPy, which runs in the peers' environment."""

import time

import numpy as np


def boruta_py(file: str, trees: int | str, rounds: int, cores: int) -> float:
    """Fit on the `x` and `y` in an .npz file, and write the decisions beside it."""
    from boruta import BorutaPy
    from sklearn.ensemble import RandomForestClassifier

    with np.load(file) as data:
        x, y = data["x"], data["y"]
    started = time.perf_counter()
    forest = RandomForestClassifier(max_depth=5, n_jobs=cores)
    # BorutaPy counts its rounds from 1 and stops before `max_iter`.
    found = BorutaPy(forest, n_estimators=trees, max_iter=rounds + 1, random_state=0).fit(x, y)
    np.save(f"{file}.npy", found.support_)
    return time.perf_counter() - started
