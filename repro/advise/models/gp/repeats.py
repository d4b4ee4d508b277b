"""Merge the repeats of each setting, so that the GP has one row for a setting however often it was run."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from repro.advise.models.gp.encoding import distinct_rows

# A repeat is winsorised: it counts as at most this many typical deviations from its setting's median.
MAX_DEVIATIONS = 8
# The typical deviation is this quantile of all of them. It is above the median because the middle run of
# a setting deviates by 0.
TYPICAL_DEVIATION_QUANTILE = 0.6
# About 0.5%. If most repeats are equal, the others must not all count as outliers.
MIN_TYPICAL_DEVIATION = 0.005

# A sample takes this many settings for each value of a discrete feature first, so that no rare value is lost.
SETTINGS_PER_VALUE = 2
# A feature counts as discrete if the sample has room for this many settings for each of its values.
MIN_ROOM_PER_VALUE = 8


@dataclass(frozen=True)
class Settings:
    """One job's runs, with the repeats of each setting merged.

    Attributes:
        Z: the encoded settings, n x d.
        y: the mean y of each setting's runs.
        n_runs: the number of runs of each setting, r.
        sum_of_squares: the sum of the squared deviations of each setting's runs from that mean.
    """

    Z: np.ndarray
    y: np.ndarray
    n_runs: np.ndarray
    sum_of_squares: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    @property
    def repeats_df(self) -> int:
        """The degrees of freedom of the repeats' deviations from their means."""
        return int((self.n_runs - 1).sum())

    @property
    def repeat_variance(self) -> float:
        """The pooled variance of the repeats. It is 0 if there are none."""
        return self.sum_of_squares.sum() / max(self.repeats_df, 1)

    def take(self, rows: np.ndarray) -> "Settings":
        """Return the settings with these indices."""
        return Settings(self.Z[rows], self.y[rows], self.n_runs[rows], self.sum_of_squares[rows])

    def sample(self, size: int, seed: int) -> "Settings":
        """Return the settings that `sample_rows` chooses."""
        return self.take(self.sample_rows(size, seed))

    def sample_rows(self, size: int, seed: int) -> np.ndarray:
        """Return the sorted indices of at most `size` random settings that cover each discrete feature."""
        if len(self) <= size:
            return np.arange(len(self))
        shuffled = np.random.default_rng(seed).permutation(len(self))
        required = np.zeros(len(self), dtype=bool)
        for column in self.Z[shuffled].T:
            by_value = pd.Series(column).groupby(column)
            if by_value.ngroups <= size // MIN_ROOM_PER_VALUE:
                required |= (by_value.cumcount() < SETTINGS_PER_VALUE).to_numpy()
        required_first = shuffled[np.argsort(~required, kind="stable")]
        return np.sort(required_first[:size])


def outlier_limit(deviations: np.ndarray) -> float:
    """Give the size from which a repeat's deviation from the median of its setting is an outlier."""
    typical = np.quantile(np.abs(deviations), TYPICAL_DEVIATION_QUANTILE, method="lower")
    return MAX_DEVIATIONS * max(float(typical), MIN_TYPICAL_DEVIATION)


def merge_repeats(Z: np.ndarray, y: np.ndarray) -> tuple[Settings, np.ndarray]:
    """Merge the runs that have the same setting.

    Args:
        Z: the encoded configuration of each run.
        y: the transformed target of each run.

    Returns:
        The settings, sorted, and the index among them of each run.
    """
    distinct, setting_of_run = distinct_rows(Z)
    n_runs = np.bincount(setting_of_run)
    medians = pd.Series(y).groupby(setting_of_run).median().to_numpy()
    deviations = y - medians[setting_of_run]
    is_repeated = n_runs[setting_of_run] > 1
    if is_repeated.any():
        limit = outlier_limit(deviations[is_repeated])
        deviations = deviations.clip(-limit, limit)
    mean_deviations = np.bincount(setting_of_run, deviations) / n_runs
    sum_of_squares = np.bincount(setting_of_run, (deviations - mean_deviations[setting_of_run]) ** 2)
    return Settings(distinct, medians + mean_deviations, n_runs, sum_of_squares), setting_of_run
