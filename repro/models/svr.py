"""U-CHAMPION's modeler (Pettijohn et al. 2014, section 3.2): support vector regression for one job."""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.svm import SVR

from repro.errors import InputError

# Simplest first, since a tie goes to the earlier one. `gamma` is divided by the number of columns.
KERNELS: list[dict[str, Any]] = [
    *ParameterGrid({"kernel": ["linear"], "C": [0.3, 3], "epsilon": [0.02, 0.15], "gamma": [1]}),
    *ParameterGrid({"kernel": ["poly"], "C": [0.3, 3], "epsilon": [0.02, 0.15], "gamma": [0.3]}),
    *ParameterGrid({"kernel": ["rbf"], "C": [3, 30], "epsilon": [0.02, 0.15], "gamma": [0.05, 0.2, 0.8]}),
]
FOLDS = 5
MOST_SEARCHED = 400  # settings; the search's time grows faster than their square
Features = tuple[Any, ...]


class StepwiseSVR(RegressorMixin, BaseEstimator):
    """An SVR whose kernel, parameters and features are chosen by cross-validation within its training runs.

    Repeats are averaged first, so none is on both sides of a fold. A target or numeric feature that is
    always positive is taken as its logarithm, categories are one-hot encoded, and each fold standardises.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        X, y = pd.DataFrame(X), np.asarray(y, dtype=float)
        self.log_ = bool((y > 0).all())
        numeric = [name for name in X if pd.api.types.is_numeric_dtype(X[name])]
        self.logged_ = [name for name in numeric if (X[name] > 0).all()]
        self.levels_ = {name: sorted(set(X[name]), key=str) for name in X if name not in numeric}
        target = pd.Series(np.log(y) if self.log_ else y)
        means = target.groupby([X[name].to_numpy() for name in X]).mean()
        if len(means) < 3:
            raise InputError(f"An SVR needs at least 3 distinct settings; these runs have {len(means)}.")
        settings = means.index.to_frame(index=False).set_axis(X.columns, axis="columns")

        error = self._searcher(settings, means.to_numpy())
        varying = tuple(name for name in X if settings[name].nunique() > 1)
        kernel = min(range(len(KERNELS)), key=lambda k: error(varying, k))
        self.features_ = _stepwise(varying, lambda features: error(features, kernel))
        self.kernel_ = KERNELS[min(range(len(KERNELS)), key=lambda k: error(self.features_, k))]
        encoded = self._encoded(settings, self.features_)
        self.svr_ = _ScaledSVR(self.kernel_, encoded, means.to_numpy())
        return self

    def knows(self, X: pd.DataFrame) -> np.ndarray:
        """Which rows it can predict."""
        return (
            (X[[name for name in self.logged_ if name in self.features_]] > 0).all(axis="columns").to_numpy()
        )

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        predicted = self.svr_.predict(self._encoded(pd.DataFrame(X), self.features_))
        return np.exp(predicted) if self.log_ else predicted

    def formula(self) -> str:
        chosen = ", ".join(f"{name}={self.kernel_[name]}" for name in ("kernel", "C", "epsilon"))
        return f"SVR({chosen}) of {', '.join(map(str, self.features_))}"

    def _searcher(self, settings: pd.DataFrame, y: np.ndarray) -> Callable[[Features, int], float]:
        """A function from features and a kernel to their cross-validated error."""
        rows = np.random.default_rng(self.seed).permutation(len(y))[:MOST_SEARCHED]
        searched, y = settings.iloc[rows], y[rows]
        folds = list(KFold(min(FOLDS, len(rows))).split(rows))
        columns = {name: self._encoded(searched, (name,)) for name in searched}

        @cache
        def error(features: Features, kernel: int) -> float:
            X = np.column_stack([columns[name] for name in features])
            misses = (_ScaledSVR(KERNELS[kernel], X[a], y[a]).predict(X[b]) - y[b] for a, b in folds)
            return round(float(np.mean([np.abs(miss).mean() for miss in misses])), 9)

        return error

    def _encoded(self, X: pd.DataFrame, features: Features) -> np.ndarray:
        columns = []
        for name in features:
            if name in self.levels_:
                columns += [X[name] == level for level in self.levels_[name]]
            elif name in self.logged_ and (X[name] <= 0).any():
                raise InputError(
                    f"{name} was positive in every run, so the SVR cannot take {X[name].min():g}."
                )
            else:
                columns.append(np.log(X[name].astype(float)) if name in self.logged_ else X[name])
        return np.column_stack(columns).astype(float)


class _ScaledSVR:
    """An SVR between standardised features and a standardised target.

    A pipeline of scalers would do the same, but its checks take longer than the search's small fits.
    """

    def __init__(self, kernel: dict[str, Any], X: np.ndarray, y: np.ndarray) -> None:
        self.centre, self.scale = X.mean(axis=0), np.where(np.ptp(X, axis=0), X.std(axis=0), 1)
        self.mean, self.sd = y.mean(), y.std() if np.ptp(y) else 1
        self.svr = SVR(**{**kernel, "gamma": kernel["gamma"] / X.shape[1]}, degree=2, coef0=1)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            self.svr.fit((X - self.centre) / self.scale, (y - self.mean) / self.sd)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.mean + self.sd * self.svr.predict((X - self.centre) / self.scale)


def _stepwise(features: Features, error: Callable[[Features], float]) -> Features:
    """From all the features, drop or take back one at a time, for as long as that lowers the error."""
    chosen = features
    while True:
        steps = [tuple(f for f in features if (f in chosen) != (f == toggled)) for toggled in features]
        best = min([chosen, *filter(None, steps)], key=error)
        if best == chosen:
            return chosen
        chosen = best
