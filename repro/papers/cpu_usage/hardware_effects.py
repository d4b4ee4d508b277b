"""What fewer machines do to a job. A core stands in for a machine."""

import numpy as np
import pandas as pd

from repro.papers.cpu_usage.resampling import require_resamples
from repro.papers.cpu_usage.study import per_job
from repro.report.verdicts import Interval


def one_core_over_two(cores: pd.DataFrame, column: str, resamples: int, seed: int) -> pd.DataFrame:
    """A column's mean on one core, divided by its mean on two.

    Args:
        cores: the runs of the part "cores".
        column: the column to compare.
        resamples: the number of bootstrap samples, at least 100.
        seed: the seed of the samples.

    Returns:
        A row for each job, with the `ratio`, and the `low` and `high` ends of its 95% bootstrap interval.
        The ends are NaN without repeats.
    """
    require_resamples(resamples)
    rng = np.random.default_rng(seed)

    def resampled_means(values: pd.Series) -> np.ndarray:
        return rng.choice(values.to_numpy(), (resamples, len(values))).mean(axis=1)

    def ratio_with_interval(runs: pd.DataFrame) -> pd.Series:
        on_one = runs.loc[runs["cores"] == 1, column]
        on_two = runs.loc[runs["cores"] == 2, column]
        ratio = on_one.mean() / on_two.mean()
        if len(on_one) < 2 or len(on_two) < 2:
            return pd.Series({"ratio": ratio, "low": np.nan, "high": np.nan})
        interval = Interval.of_draws(ratio, resampled_means(on_one) / resampled_means(on_two))
        return pd.Series({"ratio": ratio, "low": interval.low, "high": interval.high})

    return per_job(cores, ratio_with_interval)
