"""The papers' claims on real clusters: what tuning saves, and how the time scales with nodes and input."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.validation.datasets import ALOJA_HARDWARE, JobData
from repro.advise.models.fitting import fit
from repro.errors import ReproWarning
from repro.metrics import Estimate, bootstrap

NOT_TUNED = [*ALOJA_HARDWARE, "replication"]  # fewer replicas are faster, but that is not tuning
AT_HADOOP_DEFAULTS = "codec == 'none' and iosf == 10 and blk_size in [0, 64]"
MIN_CANDIDATES = 5  # with fewer settings on one kind of hardware, there is little to choose from


def tuning_gains(job: JobData, seed: int, at_random: bool = False) -> pd.Series:
    """The time that an SVR's pick saves over Hadoop's defaults, as in Pettijohn et al. 2014 (section 4.3).

    The SVR learns from a random half of the job's settings, and picks from the other half.

    Args:
        job: one job of `aloja`.
        seed: the seed of the halves.
        at_random: whether to pick at random, with no SVR. This is the baseline.

    Returns:
        The percent of time saved on each kind of hardware that has a run at the defaults, and at least five
        settings to pick from.
    """
    settings = job.runs.groupby(job.features, as_index=False)["runtime_s"].median()
    train = settings.sample(frac=0.5, random_state=seed)
    default_s = job.runs.query(AT_HADOOP_DEFAULTS).groupby(NOT_TUNED)["runtime_s"].median()

    # The SVR picks only among values that it has seen.
    pool = settings.drop(train.index)
    for name in job.features:
        pool = pool[pool[name].isin(train[name])]
    pool = pool[pool.groupby(NOT_TUNED)["runtime_s"].transform("size") >= MIN_CANDIDATES]

    if at_random:
        scores = np.random.default_rng(seed).random(len(pool))
    else:
        with warnings.catch_warnings(action="ignore", category=ReproWarning):
            scores = fit(train, "runtime_s", job.features, model="svr").predict(pool)
    picks = pool.loc[pool.assign(score=scores).groupby(NOT_TUNED)["score"].idxmin()]
    gains_pct = 100 * (1 - picks.set_index(NOT_TUNED)["runtime_s"] / default_s)
    return gains_pct.dropna().reset_index(drop=True)


def mean_of(samples: ArrayLike) -> Estimate:
    """The mean of independent values, with its 95% interval."""
    table = pd.DataFrame({"value": np.asarray(samples, dtype=float)}).reset_index(names="sample")
    return bootstrap(table, lambda rows: rows["value"].mean(), over="sample")


def geometric_mean(samples: ArrayLike) -> Estimate:
    """The typical size of independent ratios or errors above 0, which one very large value does not dominate."""
    return np.exp(mean_of(np.log(np.asarray(samples, dtype=float))))


def input_exponents(runs: pd.DataFrame) -> pd.DataFrame:
    """Fit CPU time against the input's size, which Rizvandi et al. 2012 (section 4.3) find to be linear.

    Args:
        runs: the result of `hadoop_scaling`.

    Returns:
        A row for each `job` and `setting`. `exponent` is the p of cpu_s = c x input_gb ** p, which is 1 for
        proportional growth. `r2` is the R² of a straight line.
    """
    rows = []
    for (job, setting), series in runs.groupby(["job", "setting"]):
        exponent, _ = np.polyfit(np.log(series["input_gb"]), np.log(series["cpu_s"]), deg=1)
        r2 = series["input_gb"].corr(series["cpu_s"]) ** 2
        rows.append({"job": job, "setting": setting, "exponent": exponent, "r2": r2})
    return pd.DataFrame(rows)


def halving_ratios(runs: pd.DataFrame, same: list[str]) -> pd.DataFrame:
    """Compare each cluster with one that has half its nodes. Rizvandi et al. 2012 expect twice the time.

    Args:
        runs: runs with `nodes` and `runtime_s`.
        same: the columns in which the two clusters must agree, such as the job.

    Returns:
        A row for each such pair, with the `nodes` of the larger cluster. `ratio` is the median time on the
        smaller one, divided by that on the larger one.
    """
    keys = [*same, "nodes"]
    times = runs.groupby(keys, as_index=False)["runtime_s"].median().dropna()
    halves = times.assign(nodes=2 * times["nodes"])  # each under the size of the cluster that it is half of
    pairs = times.merge(halves, on=keys, suffixes=("", "_half"))
    return pairs.assign(ratio=pairs["runtime_s_half"] / pairs["runtime_s"])
