"""Prediction intervals from cross-validated residuals, for a model that has no intervals of its own."""

import numpy as np
import pandas as pd

from repro.errors import InputError
from repro.model import Model

MIN_POSITIVE = 1e-300  # Stands for a value of zero or less, which has no logarithm.
RANK_TOLERANCE = 1e-9  # Keeps a rounding error, as in 0.7 * 10, from raising the rank by one.


class ConformalIntervals:
    """Assumes that a new run's residual is like those of the held-out runs, as conformal prediction does.

    For a model with relative errors, a residual is the logarithm of actual / predicted. For any other
    model, it is actual - predicted, divided by the mean size of the job's target. That division keeps the
    large residuals of a long job out of the interval of a short job.

    Args:
        model: the model, fitted to all the runs.
        X: the table that it learnt from.
        y: each run's target.
        held_out: each run's cross-validated prediction, or NaN.
        job: the name of the column that tells jobs apart, if there is one.
    """

    def __init__(
        self, model: Model, X: pd.DataFrame, y: pd.Series, held_out: pd.Series, job: str | None
    ) -> None:
        self._model = model
        self._X = X
        self._y = y
        self._job = job
        residuals = pd.Series(self._residuals(X, y, held_out))
        self._sorted_residuals = np.sort(residuals.abs().dropna())

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        """Compute the prediction interval of one new run, as `Model.interval` does."""
        n_residuals = len(self._sorted_residuals)
        # The residual of this rank is at least as large as a new one with a probability of `level` or more.
        rank = max(1, int(np.ceil(level * (n_residuals + 1) - RANK_TOLERANCE)))
        if rank > n_residuals:
            raise InputError(f"{n_residuals} runs are too few for a {level:.0%} interval. Lower the level.")
        offsets = self._sorted_residuals[rank - 1] * np.array([-1, 1])
        predicted = self._model.predict(X)[:, None]
        if self._model.has_relative_errors():
            return predicted * np.exp(offsets)
        return predicted + self._job_scales(X)[:, None] * offsets

    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray:
        """Compute the chance that one new run is under a limit, as `Model.chance_below` does."""
        margin = self._residuals(X, limit, self._model.predict(X))
        n_within_margin = np.searchsorted(self._sorted_residuals, np.abs(margin), side="right")
        chance_within_margin = n_within_margin / (len(self._sorted_residuals) + 1)
        # A residual is as likely to be positive as negative.
        return 0.5 + np.sign(margin) * chance_within_margin / 2

    def _residuals(
        self, X: pd.DataFrame, actual: pd.Series | float, predicted: pd.Series | np.ndarray
    ) -> np.ndarray:
        if self._model.has_relative_errors():
            return np.log(np.maximum(actual, MIN_POSITIVE) / predicted)
        return (actual - predicted) / self._job_scales(X)

    def _job_scales(self, X: pd.DataFrame) -> np.ndarray:
        """For each row, the mean absolute target of its job."""
        if self._job is None:
            return np.ones(len(X))
        scales = self._y.abs().groupby(self._X[self._job], observed=True).mean()
        return scales.replace(0, 1).loc[X[self._job]].to_numpy()
