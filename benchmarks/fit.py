"""The default model's speed and memory, as ratios to baselines in the same run. Passing a limit fails."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import cross_val_score

import repro

FEATURES = ["nodes", "input_bytes", "reducers", "sort_mb", "instance_type"]


def made_up_runs(count: int) -> pd.DataFrame:
    """Nearly every run has a setting of its own, which is the slow case."""
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({name: rng.integers(1, 65, count) for name in ("nodes", "reducers", "sort_mb")})
    runs["input_bytes"], runs["instance_type"] = rng.uniform(1e9, 1e11, count), rng.choice(list("abc"), count)
    work = runs["input_bytes"] / 1e8 * np.where(runs["sort_mb"] < 16, 1.4, 1) / runs["nodes"]
    return runs.assign(runtime_s=(20 + work + runs["reducers"] / 4) * rng.lognormal(0, 0.05, count))


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def fit_and_predict(runs: pd.DataFrame) -> None:
    repro.fit(runs, "runtime_s", FEATURES).predict(runs[:10])


def large_fit(count: int) -> tuple[float, float]:
    """Its seconds, and the whole process's peak memory in bytes."""
    runs = made_up_runs(count)
    fit_and_predict(runs[:30])  # so that imports are not timed
    took = seconds(lambda: fit_and_predict(runs))
    return took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def main() -> int:
    runs = made_up_runs(30)
    X, y = pd.get_dummies(runs[FEATURES]), runs["runtime_s"]
    ours = seconds(lambda: fit_and_predict(runs), 9)
    trees = seconds(lambda: cross_val_score(GradientBoostingRegressor(), X, y, cv=5), 9)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (medium, _), (large, peak) = pool.map(large_fit, [10_000, 100_000])
    rows = {
        f"30 runs ({ours:.3f} s) over boosted trees with 5 folds ({trees:.3f} s)": (ours / trees, 1),
        f"100,000 runs ({large:.1f} s) over 10,000 ({medium:.1f} s)": (large / medium, 15),
        "100,000 runs, peak memory in GB": (peak / 1e9, 1),
    }
    for name, (value, limit) in rows.items():
        print(f"{name}: {value:.2f} (limit {limit})")
    return any(value > limit for value, limit in rows.values())


if __name__ == "__main__":
    sys.exit(main())
