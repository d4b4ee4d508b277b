"""Replay `suggest` on runs that were really made, to count the runs that it saves."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from repro.advise.models.fitting import fit
from repro.advise.plan.suggestion import NEAR, suggest
from repro.errors import EnoughRunsWarning, ReproWarning
from repro.metrics import mape
from repro.tables.columns import PRICE


def replay(
    history: pd.DataFrame, untried: pd.DataFrame, target: str, features: list[str], **options: Any
) -> Iterator[tuple[pd.Series, bool]]:
    """Follow `suggest` through a table of finished runs. A run's result is hidden until it is suggested.

    Args:
        history: the runs that are known at the start. It may be empty.
        untried: the runs to choose from, with `status` and the target.
        target: the column to predict.
        features: the columns to predict it from.
        **options: other arguments of `suggest`.

    Returns:
        An iterator of each suggested run in turn, with whether `suggest` thought any run worth making.
    """
    while len(untried):
        candidates = untried.drop(columns=[target, "status"]).drop_duplicates(features)
        with warnings.catch_warnings(action="ignore", category=EnoughRunsWarning):
            ranked = suggest(history, candidates, target, features, **options)
        suggested = untried.loc[ranked.index[:1]]
        yield suggested.iloc[0], ranked["worth_running"].any()
        history = pd.concat([history, suggested])
        untried = untried.drop(suggested.index)


def runs_to_find_cheapest(runs: pd.DataFrame, features: list[str], seed: int) -> pd.DataFrame:
    """Count the suggested runs until one of them costs within 10% of a job's cheapest cluster.

    Args:
        runs: every job's run on every cluster, as from `scout`.
        features: the columns that describe a cluster.
        seed: the seed of `suggest`.

    Returns:
        A row for each job. The count is given "with history" of the other programs, "without" it, and as
        expected for a "random" order. With history, `suggest` "told to stop after" some runs, and the
        cheapest of those was "then dearer by %" than the cheapest of all.
    """
    rows = {}
    for job, job_runs in runs.groupby("job"):
        history = runs[~runs["program"].isin(job_runs["program"])]
        with_history = _search(history, job_runs, features, seed, until_told_to_stop=True)
        without_history = _search(history[:0], job_runs, features, seed, until_told_to_stop=False)
        rows[job] = {
            "with history": with_history.runs_to_find,
            "without": without_history.runs_to_find,
            "random": _expected_random_runs(job_runs),
            "told to stop after": with_history.runs_to_stop,
            "then dearer by %": with_history.excess_at_stop_pct,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("job")


@dataclass
class _Search:
    """How one search for the cheapest cluster went. None stands for what has not happened yet."""

    runs_to_find: int | None = None
    runs_to_stop: int | None = None
    excess_at_stop_pct: float = 0


def _search(
    history: pd.DataFrame, job_runs: pd.DataFrame, features: list[str], seed: int, until_told_to_stop: bool
) -> _Search:
    """Follow `suggest` until a run is near the cheapest and, if asked, until it also says to stop."""
    cost = _relative_cost(job_runs)
    excess = cost / cost.min() - 1
    best_excess = np.inf
    search = _Search()
    steps = replay(history, job_runs, "runtime_s", features, job="job", goal="cheapest", seed=seed)
    for runs_before, (run, worth_running) in enumerate(steps):
        if search.runs_to_stop is None and not worth_running:
            search.runs_to_stop = runs_before
            search.excess_at_stop_pct = 100 * best_excess
        best_excess = np.fmin(best_excess, excess[run.name])  # fmin skips the NaN of a failed run
        if search.runs_to_find is None and best_excess <= NEAR:
            search.runs_to_find = runs_before + 1

        waits_for_stop = until_told_to_stop and search.runs_to_stop is None
        if search.runs_to_find is not None and not waits_for_stop:
            break
    if search.runs_to_stop is None:
        search.runs_to_stop = len(job_runs)
    return search


def _expected_random_runs(job_runs: pd.DataFrame) -> float:
    """In a random order of n runs, the first of k that are near the cheapest comes at (n + 1) / (k + 1) on average."""
    cost = _relative_cost(job_runs)
    near_cheapest = (cost <= (1 + NEAR) * cost.min()).sum()
    return (len(job_runs) + 1) / (near_cheapest + 1)


def _relative_cost(runs: pd.DataFrame) -> pd.Series:
    """Seconds times dollars an hour. Only its ratios are used."""
    return runs["runtime_s"] * runs[PRICE]


def errors_by_run_count(
    pool: pd.DataFrame, test: pd.DataFrame, target: str, features: list[str], sizes: Sequence[int], seed: int
) -> pd.DataFrame:
    """Compare learning from suggested runs with learning from as many random ones.

    Args:
        pool: one job's runs to choose from.
        test: its runs to test on. The repeats of each setting are averaged.
        target: the column to predict.
        features: the columns to predict it from.
        sizes: the numbers of runs to learn from.
        seed: the seed of the random order, and of `suggest`.

    Returns:
        The `mape` in percent for each number of `runs` and each `model`: "auto, suggested", "auto, random" and
        "mean, random".
    """
    test_means = test.groupby(features, as_index=False)[target].mean()
    random_order = pool[[*features, target, "status"]].sample(frac=1, random_state=seed)
    steps = replay(random_order[:0], random_order, target, features, seed=seed)
    suggested_order = random_order.loc[[run.name for run, _ in islice(steps, max(sizes))]]

    rows = []
    for name, runs, model in [
        ("auto, suggested", suggested_order, "auto"),
        ("auto, random", random_order, "auto"),
        ("mean, random", random_order, "constant"),
    ]:
        for size in sizes:
            # Few runs and extrapolation are part of the test.
            with warnings.catch_warnings(action="ignore", category=ReproWarning):
                predicted = fit(runs[:size], target, features, model=model).predict(test_means)
            rows.append({"model": name, "runs": size, "mape": 100 * mape(test_means[target], predicted)})
    return pd.DataFrame(rows)


def runs_needed(errors: pd.DataFrame, limit: pd.Series) -> pd.DataFrame:
    """Find the first number of runs from which the error stays within a limit.

    Args:
        errors: a row for each job and model, and a column for each number of runs, in rising order.
        limit: each job's limit, in the unit of the errors.

    Returns:
        A table of text, such as "20" or "over 40", with a row for each job and a column for each model.
    """
    within = errors.le(limit, axis="index", level="job")
    # From the last column backwards, the running minimum is true until the first error above the limit.
    stays_within = within.iloc[:, ::-1].cummin(axis="columns").iloc[:, ::-1]
    first = stays_within.idxmax(axis="columns").astype(str)
    first = first.where(stays_within.any(axis="columns"), f"over {errors.columns[-1]}")
    return first.unstack().rename(columns=str)
