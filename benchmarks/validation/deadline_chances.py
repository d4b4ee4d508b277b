"""Check the chance of meeting a deadline that `recommend` states, against runs that were really made."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from benchmarks.validation.data_splits import Split
from repro.advise.models.fitted import Fitted
from repro.advise.models.fitting import fit
from repro.advise.plan.recommendation import recommend
from repro.errors import ReproWarning
from repro.tables.columns import PRICE

INPUTS_PER_SPLIT = 5  # a sample of the job's inputs, to keep the experiment short
DEADLINE_SPREAD = 0.2  # the sd of a deadline's logarithm, so that some deadlines are easy and some are hard
CONFIDENCE = 0.9  # the default of `recommend`
CHANCE_BANDS = [0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1]


def deadline_outcomes(splits: Iterable[Split], cluster: Sequence[str], seed: int) -> pd.DataFrame:
    """Ask `recommend` about random deadlines, for a few of the inputs in each split's test runs.

    A deadline is a random factor times the median predicted time of that input's runs.

    Args:
        splits: splits of runs that have `cluster_usd_per_hour`, as those of `c3o` do.
        cluster: the features that describe the cluster. The others describe the input.
        seed: the seed of the inputs and the deadlines.

    Returns:
        A row for each deadline and cluster, with the stated `chance`, and the fraction of its runs that `met` the
        deadline. `picked` marks a cluster that `recommend` put first with a chance of at least 90%.
    """
    rng = np.random.default_rng(seed)
    tables = []
    for split in splits:
        fitted = fit(split.train, "runtime_s", split.features)
        input_features = [name for name in split.features if name not in cluster]
        runs_by_input = [runs for _, runs in split.test.groupby(input_features)]
        for index in rng.permutation(len(runs_by_input))[:INPUTS_PER_SPLIT]:
            factor = rng.lognormal(0, DEADLINE_SPREAD)
            tables.append(_try_deadline(fitted, runs_by_input[index], split.features, factor))
    return pd.concat(tables, ignore_index=True)


def _try_deadline(fitted: Fitted, runs: pd.DataFrame, features: list[str], factor: float) -> pd.DataFrame:
    # Extrapolation, and deadlines that no cluster meets, are part of the test.
    with warnings.catch_warnings(action="ignore", category=ReproWarning):
        deadline_s = np.median(fitted.predict(runs)) * factor
        runs = runs.assign(met=runs["runtime_s"] <= deadline_s)
        candidates = runs.groupby([*features, PRICE], as_index=False)["met"].mean()
        ranked = recommend(fitted, candidates, deadline_s=deadline_s, confidence=CONFIDENCE)
    is_first = np.arange(len(ranked)) == 0
    chance = ranked["deadline_chance"]
    return pd.DataFrame({"chance": chance, "met": ranked["met"], "picked": is_first & (chance >= CONFIDENCE)})


def reliability_table(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Compare the stated chances with how often the deadlines were met.

    Args:
        outcomes: the result of `deadline_outcomes`.

    Returns:
        A row for each band of chances, and one for the "recommended" clusters. It has the number of `clusters`,
        their mean `stated` chance, and the share of their runs that `met` the deadline, both in percent.
    """
    labels = [f"{low:.0%} to {high:.0%}" for low, high in pairwise(CHANCE_BANDS)]
    bands = pd.cut(outcomes["chance"], CHANCE_BANDS, labels=labels, include_lowest=True)
    rows = {band: _reliability(group) for band, group in outcomes.groupby(bands, observed=True)}
    rows["recommended"] = _reliability(outcomes[outcomes["picked"]])
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("chance")


def _reliability(outcomes: pd.DataFrame) -> dict[str, float]:
    return {
        "clusters": len(outcomes),
        "stated": 100 * outcomes["chance"].mean(),
        "met": 100 * outcomes["met"].mean(),
    }
