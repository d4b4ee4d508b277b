"""Support for a user's own scikit-learn regressor, which does not subclass `Model`."""

from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from repro.errors import InputError
from repro.model import Model

REQUIRED_METHODS = ("fit", "predict", "get_params")


@runtime_checkable
class HasIntervals(Protocol):
    """A regressor that computes its own uncertainty. `Model` documents the two methods."""

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray: ...
    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray: ...


class RegressorAdapter(Model):
    """Presents any regressor as a `Model`. It passes each call on to the regressor itself, not to a copy.

    The regressor's own `formula` is used if it has one. Its `interval` and `chance_below` are used if it
    has both.
    """

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor
        self.has_own_intervals = isinstance(regressor, HasIntervals)

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        self.regressor.fit(X, y)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.regressor.predict(X)

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        return self.regressor.interval(X, level)

    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray:
        return self.regressor.chance_below(X, limit)

    def formula(self) -> str | None:
        if hasattr(self.regressor, "formula"):
            return self.regressor.formula()
        return None


def as_model(estimator: Any) -> Model:
    """Give any estimator the interface of a `Model`.

    Args:
        estimator: a `Model` or another scikit-learn regressor.

    Returns:
        The estimator itself if it is a `Model`, and otherwise an adapter around it.
    """
    if isinstance(estimator, Model):
        return estimator
    return RegressorAdapter(estimator)


def copy_regressor(regressor: Any, features: pd.DataFrame) -> Any:
    """Copy a user's regressor, and put a one-hot encoder before it if a feature holds categories.

    A `Model` or a `Pipeline` gets no encoder, because it does its own encoding.

    Args:
        regressor: what the user passed as `model`.
        features: the training runs' features.

    Returns:
        The unfitted copy, or a pipeline that ends in it.

    Raises:
        InputError: if `regressor` is not an instance of a scikit-learn regressor.
    """
    has_methods = all(hasattr(regressor, name) for name in REQUIRED_METHODS)
    if isinstance(regressor, type) or not has_methods:
        raise InputError(
            f"model must be a name or a scikit-learn regressor such as Ridge(), not {regressor!r}."
        )
    categorical = list(features.select_dtypes(exclude=["number", "bool"]))
    if not categorical or isinstance(regressor, Model | Pipeline):
        return clone(regressor)
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((one_hot, categorical), remainder="passthrough")
    return make_pipeline(encoder, clone(regressor))
