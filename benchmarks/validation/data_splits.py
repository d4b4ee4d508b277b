"""Ways to split a data set into runs to train on and runs to test on."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.validation.datasets import JobData
from repro.errors import InputError


@dataclass(frozen=True)
class Split:
    """One trial for one job.

    Args:
        job: the job to predict.
        size: the number of its runs to train on, or their share if it is under 1.
        repeat: which of the random splits of that size this is, counted from 0.
        train: the runs to train on.
        test: the runs to test on.
        features: the columns to predict `runtime_s` from.
    """

    job: str
    size: float
    repeat: int
    train: pd.DataFrame
    test: pd.DataFrame
    features: list[str]


def random_splits(
    jobs: Mapping[str, JobData], sizes: Iterable[float], repeats: int, seed: int
) -> Iterator[Split]:
    """Train on random runs, and test on all the others.

    Args:
        jobs: a data set, as from `c3o_medians`.
        sizes: the numbers of runs to train on. A size under 1 is a share of the job's runs.
        repeats: the number of splits for each size and job.
        seed: the seed of the splits.

    Returns:
        An iterator of splits, for `score_splits`.
    """
    require_repeats(repeats)
    rng = np.random.default_rng(seed)
    for size, (job, data), repeat in product(sizes, jobs.items(), range(repeats)):
        shuffled = data.runs.sample(frac=1, random_state=rng)
        count = round(size * len(shuffled) if size < 1 else size)
        yield Split(job, size, repeat, train=shuffled[:count], test=shuffled[count:], features=data.features)


def setting_splits(
    jobs: Mapping[str, JobData], sizes: Iterable[int], repeats: int, seed: int
) -> Iterator[Split]:
    """Train on one run at each of some random settings, and test on every run at the other settings.

    Args:
        jobs: a data set, as from `bell`.
        sizes: the numbers of settings to train on.
        repeats: the number of splits for each size and job.
        seed: the seed of the splits.

    Returns:
        An iterator of splits, for `score_splits`.
    """
    require_repeats(repeats)
    rng = np.random.default_rng(seed)
    for size, (job, data) in product(sizes, jobs.items()):
        setting_number = data.runs.groupby(data.features).ngroup()
        for repeat in range(repeats):
            shuffled = data.runs.sample(frac=1, random_state=rng)
            train = shuffled.drop_duplicates(data.features)[:size]
            test = data.runs[~setting_number.isin(setting_number[train.index])]
            yield Split(job, size, repeat, train=train, test=test, features=data.features)


def growth_splits(jobs: Mapping[str, JobData], max_nodes: int) -> Iterator[Split]:
    """Train on the small clusters, and test on the larger ones.

    Args:
        jobs: a data set with `nodes`, as from `bell`.
        max_nodes: the size of the largest cluster to train on.

    Returns:
        An iterator with one split for each job, for `score_splits`.
    """
    for job, data in jobs.items():
        is_small = data.runs["nodes"] <= max_nodes
        train = data.runs[is_small]
        test = data.runs[~is_small]
        yield Split(job, size=len(train), repeat=0, train=train, test=test, features=data.features)


def new_job_splits(
    runs: pd.DataFrame, features: list[str], sizes: Iterable[int], repeats: int, seed: int
) -> Iterator[Split]:
    """Train on a few runs of a new job and all runs of the other programs. Test on the job's other settings.

    Args:
        runs: the runs of all jobs, with `job` and `program`, as from `scout`.
        features: the columns to predict `runtime_s` from.
        sizes: the numbers of the new job's settings to train on.
        repeats: the number of splits for each size and job.
        seed: the seed of the splits.

    Returns:
        An iterator of splits, with each job as the new one in turn, for `score_splits`.
    """
    timed = runs.dropna(subset="runtime_s")
    jobs = {job: JobData(rows, features) for job, rows in timed.groupby("job")}
    for split in setting_splits(jobs, sizes, repeats, seed):
        other_programs = timed[~timed["program"].isin(split.train["program"])]
        yield replace(split, train=pd.concat([other_programs, split.train]))


def own_runs_only(splits: Iterable[Split]) -> Iterator[Split]:
    """Take the other jobs' runs out of the splits, to see what a model gains from them.

    Args:
        splits: the splits of `new_job_splits`.

    Returns:
        An iterator of the same splits, which train on the new job's runs alone.
    """
    for split in splits:
        yield replace(split, train=split.train[split.train["job"] == split.job])


def require_repeats(repeats: int) -> None:
    """Raise an `InputError` unless there is at least one repeat."""
    if repeats < 1:
        raise InputError(f"repeats must be at least 1, not {repeats}.")
