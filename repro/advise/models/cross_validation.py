"""Cross-validation that holds out all the repeats of a setting together, and the intervals that it gives.

A setting is one combination of a job and the values of the features. If its repeats were on both sides of
a fold, the error would measure only the noise between repeats.
"""

import logging
import time

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from repro.errors import InputError
from repro.model import Model

MAX_FOLDS = 10  # The usual number. With fewer settings, each setting is a fold.
QUIET_S = 4  # A cross-validation that takes longer logs its progress at about this interval.

logger = logging.getLogger(__name__)

MIN_POSITIVE = 1e-300  # Stands for a value of zero or less, which has no logarithm.
RANK_TOLERANCE = 1e-9  # Keeps a rounding error, as in 0.7 * 10, from raising the rank by one.


def setting_ids(inputs: pd.DataFrame) -> pd.Series:
    """Number the distinct settings, in the order in which they first appear."""
    return inputs.groupby(list(inputs), observed=True, sort=False).ngroup()


def predict_held_out(
    estimator: Model, X: pd.DataFrame, y: pd.Series, input_columns: list[str], seed: int
) -> pd.Series:
    """Predict each run with a copy of the model that has not seen its setting, which the `input_columns` make up.

    A run that cannot be predicted so, such as the only one of its job, gets NaN.
    """
    settings = setting_ids(X[input_columns])
    n_settings = settings.nunique()
    if n_settings < 2:
        raise InputError("Cross-validation needs at least 2 distinct settings.")
    folds = GroupKFold(min(MAX_FOLDS, n_settings), shuffle=True, random_state=seed)
    predicted = pd.Series(np.nan, y.index)
    last_report = time.monotonic()
    for fold, (train, test) in enumerate(folds.split(X, groups=settings), start=1):
        if time.monotonic() - last_report > QUIET_S:
            logger.info("Cross-validating: fold %d of %d.", fold, folds.n_splits)
            last_report = time.monotonic()
        try:
            model = clone(estimator).fit(X.iloc[train], y.iloc[train])
        except InputError as error:
            raise InputError(f"Too few settings to cross-validate. With some held out: {error}") from None
        held_out = X.iloc[test][input_columns]
        held_out = held_out[model.can_predict(held_out)]
        if not held_out.empty:
            predicted[held_out.index] = model.predict(held_out)
    if predicted.isna().all():
        raise InputError("Too few settings to cross-validate: none can be predicted from the others.")
    return predicted


class ConformalIntervals:
    """Intervals for a model that has none: a new run's residual is taken to be like those of the held-out runs.

    For a model with relative errors, a residual is the logarithm of actual / predicted. For any other
    model, it is actual - predicted, divided by the mean size of the job's target. That division keeps the
    large residuals of a long job out of the interval of a short job.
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
