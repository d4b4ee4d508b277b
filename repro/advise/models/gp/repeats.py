"""Merge the repeats of each setting, so that the GP has one row for a setting however often it was run."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

# A repeat is an outlier if it is over this many typical deviations from its setting's median.
MAX_DEVIATIONS = 8
# The typical deviation is this quantile of all of them. It is above the median because the middle run of
# a setting deviates by 0.
TYPICAL_DEVIATION_QUANTILE = 0.6
# About 0.5%. If most repeats are equal, the others must not all count as outliers.
MIN_TYPICAL_DEVIATION = 0.005
# Outliers are recorded at settings with this many runs, whose median is then a usual run.
MIN_REPEATS_FOR_RECORD = 12
# What a fit says of the noise counts as much as this many repeats.
NOISE_PRIOR_DF = 3


@dataclass(frozen=True)
class Settings:
    """One job's runs, with the repeats of each setting merged.

    Attributes:
        Z: the encoded settings, n x d.
        y: the mean y of each setting's runs. An outlier among them is winsorised.
        n_runs: the number of runs of each setting, r.
        setting_of_run: each run's row in Z, before any sample was taken.
        repeat_variance: v, the pooled variance of the repeats. It is shrunk towards 0 if they are few.
        noise_share: how much of a setting's fitted scatter, tau^2, is noise. It is 1 without repeats. With many
            it is 0, because v has the noise, and what is left is the setting's own effect.
        outliers: sorted, a value for each run of an often repeated setting: its deviation from their median if
            it is an outlier, and otherwise 0. They show how often a job is slow, which winsorising hides.
    """

    Z: np.ndarray
    y: np.ndarray
    n_runs: np.ndarray
    setting_of_run: np.ndarray
    repeat_variance: float
    noise_share: float
    outliers: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def sample(self, size: int, seed: int) -> tuple["Settings", np.ndarray]:
        """Return at most `size` random settings, and their rows. A rare value of a feature is favoured."""
        if len(self) <= size:
            return self, np.arange(len(self))
        weights = np.zeros(len(self))
        for column in self.Z.T:
            _, index, counts = np.unique(column, return_inverse=True, return_counts=True)
            weights += 1 / counts[index] / len(counts)
        rows = np.random.default_rng(seed).choice(len(self), size, replace=False, p=weights / weights.sum())
        return replace(self, Z=self.Z[rows], y=self.y[rows], n_runs=self.n_runs[rows]), rows


def merge_repeats(Z: np.ndarray, y: np.ndarray) -> Settings:
    """Merge the runs that have the same setting.

    Args:
        Z: the encoded configuration of each run.
        y: the transformed target of each run.
    """
    distinct, setting_of_run = distinct_rows(Z)
    n_runs = np.bincount(setting_of_run)
    medians = pd.Series(y).groupby(setting_of_run).median().to_numpy()
    deviations = y - medians[setting_of_run]
    limit = _outlier_limit(deviations[n_runs[setting_of_run] > 1])
    winsorised = deviations.clip(-limit, limit)
    offsets = np.bincount(setting_of_run, winsorised) / n_runs
    df = NOISE_PRIOR_DF + len(y) - len(distinct)
    outliers = np.where(np.abs(deviations) > limit, deviations, 0)
    outliers = outliers[n_runs[setting_of_run] >= MIN_REPEATS_FOR_RECORD]
    return Settings(
        distinct,
        medians + offsets,
        n_runs,
        setting_of_run,
        repeat_variance=((winsorised - offsets[setting_of_run]) ** 2).sum() / df,
        noise_share=NOISE_PRIOR_DF / df,
        outliers=np.sort(outliers) if len(outliers) else np.zeros(1),
    )


def distinct_rows(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of Z, sorted, and the index among them of each row."""
    distinct, index = np.unique(Z, axis=0, return_inverse=True)
    return distinct, index.ravel()


def _outlier_limit(deviations: np.ndarray) -> float:
    """The size from which a repeat's deviation from the median of its setting is an outlier."""
    if len(deviations) == 0:
        return np.inf
    typical = np.quantile(np.abs(deviations), TYPICAL_DEVIATION_QUANTILE, method="lower")
    return MAX_DEVIATIONS * max(float(typical), MIN_TYPICAL_DEVIATION)
