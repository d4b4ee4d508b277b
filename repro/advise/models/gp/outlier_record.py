"""Outliers that come again and again, as when a job is slow every Sunday, belong in intervals and chances.

The fit winsorises them (repeats.py), which keeps the prediction right but hides how often they come.
"""

import numpy as np
import pandas as pd

from repro.advise.models.gp.encoding import distinct_rows
from repro.advise.models.gp.repeats import outlier_limit

MIN_REPEATS = 8  # of one setting, so that its median is a usual run
MIN_RUNS = 20  # at such settings: one in twenty lies beyond each end of a 90% interval


class OutlierRecord:
    """How far one job's outliers were from the median of their setting. All values are of the transformed target.

    Args:
        Z: the encoded configuration of each run.
        y: the transformed target of each run.

    Attributes:
        deviations: sorted, one for each run at a setting with enough repeats. It is 0 unless the run is an outlier.
    """

    def __init__(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.deviations = np.zeros(1)
        if len(y) < MIN_RUNS:
            return
        _, setting_of_run = distinct_rows(Z)
        is_repeated = np.bincount(setting_of_run)[setting_of_run] >= MIN_REPEATS
        if is_repeated.sum() < MIN_RUNS:
            return
        medians = pd.Series(y).groupby(setting_of_run).transform("median").to_numpy()
        deviations = (y - medians)[is_repeated]
        self.deviations = np.sort(np.where(np.abs(deviations) > outlier_limit(deviations), deviations, 0))

    def reach(self, level: float) -> tuple[float, float]:
        """Give the deviations that a central interval must reach, to hold this share of the runs."""
        low = np.quantile(self.deviations, 0.5 - level / 2, method="higher")
        high = np.quantile(self.deviations, 0.5 + level / 2, method="lower")
        return float(low), float(high)

    def share_within(self, margins: np.ndarray) -> np.ndarray:
        """Give the share of runs that were no outliers above the median by more than each margin."""
        return np.searchsorted(self.deviations, margins.clip(min=0), side="right") / len(self.deviations)
