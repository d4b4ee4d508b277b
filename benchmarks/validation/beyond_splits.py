"""Splits whose test runs lie beyond the training runs: a larger input, another cluster size, a new machine."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from benchmarks.validation.data_splits import Split, require_repeats
from benchmarks.validation.datasets import JobData
from repro.errors import InputError


def larger_input_splits(
    jobs: Mapping[str, JobData], count: int | None, repeats: int, seed: int
) -> Iterator[Split]:
    """Train on the smaller half of a job's input sizes, and test on the largest.

    Args:
        jobs: a data set whose jobs have a `size_feature`, as from `c3o_medians`.
        count: the number of random runs to train on. With None, only the size varies: a split has the runs at
            one random setting of the other features.
        repeats: the number of splits for each job. With no `count`, a job with fewer settings has fewer.
        seed: the seed of the splits.

    Returns:
        An iterator of splits, for `score_against_rules`.

    Raises:
        InputError: a job has no `size_feature`.
    """
    require_repeats(repeats)
    rng = np.random.default_rng(seed)
    for job, data in jobs.items():
        size = data.size_feature
        if size is None:
            raise InputError(f"{job} has no size_feature. Use a data set that has, such as c3o_medians().")
        if count is None:
            others = [name for name in data.features if name != size]
            series = [runs for _, runs in data.runs.groupby(others) if runs[size].nunique() > 2]
            for repeat, index in enumerate(rng.permutation(len(series))[:repeats]):
                small, largest = _small_and_largest(series[index], size)
                yield Split(job, len(small), repeat, train=small, test=largest, features=[size])
        else:
            small, largest = _small_and_largest(data.runs, size)
            for repeat in range(repeats):
                train = small.sample(count, random_state=rng)
                yield Split(job, count, repeat, train=train, test=largest, features=data.features)


def _small_and_largest(runs: pd.DataFrame, size: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    middle = np.median(runs[size].unique())
    return runs[runs[size] <= middle], runs[runs[size] == runs[size].max()]


def resized_cluster_splits(
    jobs: Mapping[str, JobData], factor: float, repeats: int, seed: int
) -> Iterator[Split]:
    """Train on the runs at one number of nodes, and test on the same settings with more or fewer nodes.

    Args:
        jobs: a data set with `nodes`, as from `bell`. Failed runs are left out.
        factor: the test runs' nodes over the training runs', such as 0.5 or 2.
        repeats: the most splits for each job. Each trains on another number of nodes.
        seed: the seed of the splits.

    Returns:
        An iterator of splits, for `score_against_rules`.
    """
    require_repeats(repeats)
    rng = np.random.default_rng(seed)
    for job, data in jobs.items():
        runs = data.runs.dropna(subset="runtime_s")
        pairs = []
        for _, train in runs.groupby("nodes"):
            resized = train[data.features].drop_duplicates().assign(nodes=train["nodes"] * factor)
            is_asked = pd.MultiIndex.from_frame(runs[data.features]).isin(pd.MultiIndex.from_frame(resized))
            if is_asked.any():
                pairs.append((train, runs[is_asked]))
        for repeat, index in enumerate(rng.permutation(len(pairs))[:repeats]):
            train, test = pairs[index]
            yield Split(job, len(train), repeat, train=train, test=test, features=data.features)


def new_machine_splits(
    jobs: Mapping[str, JobData], held_out: str, count: int, repeats: int, seed: int
) -> Iterator[Split]:
    """Test on one kind of machine, and train on random runs on the others.

    Args:
        jobs: a data set, as from `scout_jobs`. Failed runs are left out.
        held_out: the column that tells the kinds apart, such as "instance_type" or "family".
        count: the number of runs to train on.
        repeats: the most splits for each job. Each holds out another kind.
        seed: the seed of the splits.

    Returns:
        An iterator of splits, for `score_against_rules`.
    """
    require_repeats(repeats)
    rng = np.random.default_rng(seed)
    for job, data in jobs.items():
        timed = data.runs.dropna(subset="runtime_s")
        for repeat, kind in enumerate(rng.permutation(timed[held_out].unique())[:repeats]):
            is_new = timed[held_out] == kind
            train = timed[~is_new].sample(frac=1, random_state=rng)[:count]
            yield Split(job, len(train), repeat, train=train, test=timed[is_new], features=data.features)
