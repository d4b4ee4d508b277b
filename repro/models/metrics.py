"""The four measures of Rizvandi et al. 2012 (section 4.2). Errors are fractions: 0.08 is 8%."""

import numpy as np
from numpy.typing import ArrayLike

from repro.errors import InputError


def relative_errors(actual: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """|actual - predicted| / |actual|, for each observation."""
    actual, predicted = _paired(actual, predicted)
    if (actual == 0).any():
        raise InputError("An actual value is 0, so there is no relative error. Use RMSE for such a target.")
    return np.abs((actual - predicted) / actual)


def mape(actual: ArrayLike, predicted: ArrayLike) -> float:
    """Mean absolute percentage error."""
    return float(relative_errors(actual, predicted).mean())


def pred(actual: ArrayLike, predicted: ArrayLike, within: float = 0.25) -> float:
    """PRED(25): the share of observations with a relative error of less than 25%."""
    return float((relative_errors(actual, predicted) < within).mean())


def rmse(actual: ArrayLike, predicted: ArrayLike) -> float:
    """Root mean squared error, in the unit of the values."""
    actual, predicted = _paired(actual, predicted)
    return float(np.sqrt(np.mean((actual - predicted) ** 2)))


def r2(actual: ArrayLike, predicted: ArrayLike) -> float:
    """1 - sum((actual - predicted)²) / sum((actual - mean actual)²); NaN if the actual values are all equal.

    The paper prints the denominator without its square and with the predictions in it. That sum is
    about zero for any unbiased model, so we take it for a misprint of the usual formula.
    """
    actual, predicted = _paired(actual, predicted)
    return float(1 - rmse(actual, predicted) ** 2 / actual.var()) if np.ptp(actual) else np.nan


def _paired(actual: ArrayLike, predicted: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    actual, predicted = np.asarray(actual, dtype=float), np.asarray(predicted, dtype=float)
    if actual.ndim != 1 or actual.shape != predicted.shape or not actual.size:
        raise InputError(
            f"Give one prediction for each actual value, not {predicted.shape} for {actual.shape}."
        )
    if not np.isfinite([actual, predicted]).all():
        raise InputError("An actual or predicted value is blank or infinite. Leave that observation out.")
    return actual, predicted
