"""U-CHAMPION's modeler (Pettijohn et al. 2014, section 3.2): support vector regression for one job."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from repro.errors import InputError
from repro.model import Model, TrainingData
from repro.tables.columns import match_name

# The simplest come first, because a tie goes to the earlier one. `gamma` is divided by the number of columns.
KERNELS: list[dict[str, Any]] = [
    *ParameterGrid({"kernel": ["linear"], "C": [0.3, 3], "epsilon": [0.02, 0.15], "gamma": [1]}),
    *ParameterGrid({"kernel": ["poly"], "C": [0.3, 3], "epsilon": [0.02, 0.15], "gamma": [0.3]}),
    *ParameterGrid({"kernel": ["rbf"], "C": [3, 30], "epsilon": [0.02, 0.15], "gamma": [0.05, 0.2, 0.8]}),
]
KERNEL_NAMES = ("linear", "poly", "rbf")
MAX_FOLDS = 5  # Each candidate of the search costs one fit for each fold.
MIN_SETTINGS = 3  # With one held out, two are left to learn from.
MAX_SEARCHED_SETTINGS = 400  # The search's time grows faster than the square of their number.
# The search's time grows with the square of the number of features. If there are more than the first of
# these, it starts from the second number of them.
MAX_STEPWISE_FEATURES = 10
N_SCREENED_FEATURES = 6
ERROR_DECIMALS = 9  # Errors are rounded, so that a rounding error does not break a tie.

Features = tuple[str, ...]
# Takes features and a position in KERNELS, and returns their cross-validated error.
ErrorFunction = Callable[[Features, int], float]


class StepwiseSVR(Model):
    """An SVR whose kernel, parameters and features are chosen by cross-validation within its training runs.

    Repeats are averaged first, so that no setting is on both sides of a fold. A target or numeric feature
    that is always positive is replaced by its logarithm. Categories are one-hot encoded. Each fold
    standardises its own training data.

    Args:
        seed: fixes the folds of the search.
        kernels: the kinds of kernel to search among.

    Attributes:
        features_: the features that the search chose.
        kernel_: the kernel and parameters that it chose, one of `KERNELS`.
    """

    compared_by_default = True

    def __init__(self, seed: int = 0, kernels: Sequence[str] = KERNEL_NAMES) -> None:
        self.seed = seed
        self.kernels = kernels

    @classmethod
    def create(cls, data: TrainingData) -> Self:
        return cls(data.seed)

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        X = pd.DataFrame(X)
        y = np.asarray(y, dtype=float)
        numeric = [name for name in X if pd.api.types.is_numeric_dtype(X[name])]
        self.log_target_ = bool((y > 0).all())
        self.log_features_ = [name for name in numeric if (X[name] > 0).all()]
        self.categories_ = {name: sorted(set(X[name]), key=str) for name in X if name not in numeric}

        settings, means = _average_repeats(X, np.log(y) if self.log_target_ else y)
        if len(settings) < MIN_SETTINGS:
            raise InputError(
                f"An SVR needs at least {MIN_SETTINGS} distinct settings; these runs have {len(settings)}."
            )

        # Choose a kernel for all the features, then the features for that kernel, then the kernel again.
        error = self._error_function(settings, means)
        varying = tuple(name for name in X if settings[name].nunique() > 1)
        if len(varying) > MAX_STEPWISE_FEATURES:
            varying = self._screen(settings, means, varying)
        candidates = [index for index, each in enumerate(KERNELS) if each["kernel"] in self.kernels]
        first_kernel = min(candidates, key=lambda kernel: error(varying, kernel))
        self.features_ = select_stepwise(varying, lambda features: error(features, first_kernel))
        self.kernel_ = KERNELS[min(candidates, key=lambda kernel: error(self.features_, kernel))]
        self.svr_ = _ScaledSVR(self.kernel_, self._encode(settings, self.features_), means)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        predicted = self.svr_.predict(self._encode(pd.DataFrame(X), self.features_))
        return np.exp(predicted) if self.log_target_ else predicted

    def can_predict(self, X: pd.DataFrame) -> np.ndarray:
        """Tell which rows are positive in each feature whose logarithm the SVR uses."""
        must_be_positive = [name for name in self.log_features_ if name in self.features_]
        return (X[must_be_positive] > 0).all(axis="columns").to_numpy()

    def has_relative_errors(self) -> bool:
        return self.log_target_

    def formula(self) -> str:
        parameters = ", ".join(f"{name}={self.kernel_[name]}" for name in ("kernel", "C", "epsilon"))
        return f"SVR({parameters}) of {', '.join(map(str, self.features_))}"

    def _screen(self, settings: pd.DataFrame, means: np.ndarray, features: Features) -> Features:
        """Keep the features that enter a least-angle regression first."""
        encoded = [self._encode(settings, (name,)) for name in features]
        feature_of_column = np.repeat(np.arange(len(features)), [columns.shape[1] for columns in encoded])
        with warnings.catch_warnings(
            action="ignore", category=ConvergenceWarning
        ):  # one-hot columns are collinear
            _, entered, _ = lars_path(scale(np.hstack(encoded)), means - means.mean())
        ranked = dict.fromkeys([*feature_of_column[entered], *range(len(features))])
        return tuple(features[index] for index in sorted(list(ranked)[:N_SCREENED_FEATURES]))

    def _error_function(self, settings: pd.DataFrame, means: np.ndarray) -> ErrorFunction:
        """Fix the sample of settings and its folds, so that all candidates are scored on the same data."""
        rows = np.random.default_rng(self.seed).permutation(len(means))[:MAX_SEARCHED_SETTINGS]
        sample = settings.iloc[rows]
        y = means[rows]
        folds = list(KFold(min(MAX_FOLDS, len(rows))).split(rows))
        encoded = {name: self._encode(sample, (name,)) for name in sample}

        @cache
        def error(features: Features, kernel: int) -> float:
            X = np.column_stack([encoded[name] for name in features])
            fold_errors = []
            for train, test in folds:
                svr = _ScaledSVR(KERNELS[kernel], X[train], y[train])
                fold_errors.append(np.abs(svr.predict(X[test]) - y[test]).mean())
            return round(float(np.mean(fold_errors)), ERROR_DECIMALS)

        return error

    def _encode(self, X: pd.DataFrame, features: Features) -> np.ndarray:
        columns: list[pd.Series] = []
        for name in features:
            values = X[name]
            if name in self.categories_:
                columns.extend(values == category for category in self.categories_[name])
            elif name in self.log_features_:
                columns.append(_log_feature(values))
            else:
                columns.append(values)
        return np.column_stack(columns).astype(float)


class _ScaledSVR:
    """An SVR that is fitted to standardised features and a standardised target.

    A pipeline of scalers would do the same, but its checks take longer than the search's small fits.
    """

    def __init__(self, kernel: dict[str, Any], X: np.ndarray, y: np.ndarray) -> None:
        self.x_mean = X.mean(axis=0)
        self.x_scale = np.where(np.ptp(X, axis=0), X.std(axis=0), 1)
        self.y_mean = y.mean()
        self.y_scale = y.std() if np.ptp(y) else 1
        parameters = kernel | {"gamma": kernel["gamma"] / X.shape[1]}
        # These two make the polynomial kernel a full quadratic. The other kernels ignore them.
        self.svr = SVR(**parameters, degree=2, coef0=1)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            self.svr.fit(self._standardise(X), (y - self.y_mean) / self.y_scale)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.y_mean + self.y_scale * self.svr.predict(self._standardise(X))

    def _standardise(self, X: np.ndarray) -> np.ndarray:
        return (X - self.x_mean) / self.x_scale


def kernel_names(typed: str) -> list[str]:
    """Read a notebook's parameter `kernel`, such as "linear,rbf"."""
    return [match_name(name.strip(), KERNEL_NAMES, kind="kernel") for name in typed.split(",")]


def select_stepwise(features: Features, error: Callable[[Features], float]) -> Features:
    """Start from all the features, and drop or take back one at a time for as long as the error falls.

    Args:
        features: all the features.
        error: gives the error of a subset of them.

    Returns:
        The chosen features, in their original order.
    """
    chosen = features
    while True:
        candidates = [chosen]  # It comes first, so that a tie ends the search.
        for feature in features:
            subset = set(chosen).symmetric_difference({feature})
            if subset:
                candidates.append(tuple(name for name in features if name in subset))
        best = min(candidates, key=error)
        if best == chosen:
            return chosen
        chosen = best


def _average_repeats(X: pd.DataFrame, y: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct settings, and the mean target of each."""
    means = pd.Series(y).groupby([X[name].to_numpy() for name in X]).mean()
    settings = means.index.to_frame(index=False).set_axis(X.columns, axis="columns")
    return settings, means.to_numpy()


def _log_feature(values: pd.Series) -> pd.Series:
    if (values <= 0).any():
        raise InputError(f"{values.name} was positive in every run, so the SVR cannot take {values.min():g}.")
    return np.log(values.astype(float))
