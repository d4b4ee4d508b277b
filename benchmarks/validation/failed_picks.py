"""Check how often the cluster that `recommend` puts first fails, against runs that were really made."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.validation.data_splits import require_repeats
from repro.advise.models.fitting import fit
from repro.advise.plan.recommendation import recommend
from repro.errors import ReproWarning
from repro.tables.columns import PRICE


def pick_outcomes(
    runs: pd.DataFrame, features: list[str], count: int, repeats: int, seed: int
) -> pd.DataFrame:
    """Pick the cheapest cluster from some random runs in four ways, and look up how the run on each pick ended.

    "auto" is `recommend`. "ignoring failures" is the same without the failed runs, and "skipping seen failures"
    also leaves their clusters out of the candidates. "cheapest run so far" needs no model.

    Args:
        runs: one run of each job on each cluster, as from `scout`. Jobs that never failed are left out.
        features: the columns that describe a cluster.
        count: the number of runs to pick from, failed ones included.
        repeats: the number of draws for each job.
        seed: the seed of the draws.

    Returns:
        A row for each draw and way, with `job`, `repeat` and `model`. `fails` and `seen to fail` are 0 or 100, so
        that their means are in percent. `stated` is the model's chance of a failure, and `dearer by` the cost
        above the job's cheapest, both in percent. A pick that failed has no cost.
    """
    require_repeats(repeats)
    rng = np.random.default_rng(seed)
    rows = []
    for job, job_runs in runs.groupby("job"):
        failed = job_runs["status"] == "failed"
        if not failed.any():
            continue
        cost = job_runs["runtime_s"] * job_runs[PRICE]
        for repeat in range(repeats):
            seen = job_runs.sample(count, random_state=rng)
            for model, pick, success_chance in _picks(seen, job_runs[[*features, PRICE]], features):
                rows.append(
                    {
                        "job": job,
                        "repeat": repeat,
                        "model": model,
                        "fails": 100 * failed[pick],
                        "seen to fail": 100 * (failed[pick] and pick in seen.index),
                        "stated": 100 * (1 - success_chance),
                        "dearer by": 100 * (cost[pick] / cost.min() - 1),
                    }
                )
    outcomes = pd.DataFrame(rows)
    return outcomes.astype({"model": pd.CategoricalDtype(outcomes["model"].unique())})


def _picks(
    seen: pd.DataFrame, candidates: pd.DataFrame, features: list[str]
) -> Iterator[tuple[str, int, float]]:
    """Each way's name, the index of its pick, and the chance of success that it states."""
    succeeded = seen[seen["status"] != "failed"]
    ranked = _ranking(seen, candidates, features)
    yield "auto", ranked.index[0], ranked["success_chance"].iloc[0]

    ranked = _ranking(succeeded, candidates, features)
    yield "ignoring failures", ranked.index[0], np.nan
    seen_to_fail = seen.index.difference(succeeded.index)
    yield "skipping seen failures", ranked.drop(seen_to_fail).index[0], np.nan
    yield "cheapest run so far", (succeeded["runtime_s"] * succeeded[PRICE]).idxmin(), np.nan


def _ranking(runs: pd.DataFrame, candidates: pd.DataFrame, features: list[str]) -> pd.DataFrame:
    # Extrapolation and failed runs are part of the test. With no deadline, intervals do not change the order.
    with warnings.catch_warnings(action="ignore", category=ReproWarning):
        fitted = fit(runs[[*features, "status", "runtime_s"]], "runtime_s", features)
        return recommend(fitted, candidates, confidence=None)


def picks_table(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Average the outcomes of each way to pick.

    Args:
        outcomes: the result of `pick_outcomes`.

    Returns:
        A row for each way, with the number of `picks` and the means of the other columns, in percent.
    """
    groups = outcomes.groupby("model", observed=True)
    table = groups[["fails", "stated", "seen to fail", "dearer by"]].mean()
    table.insert(0, "picks", groups.size())
    return table
