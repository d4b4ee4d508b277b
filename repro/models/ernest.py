"""Ernest (Venkataraman et al. 2016), a baseline with four terms that are never negative.

time = a + b size / machines + c log machines + d machines
"""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, RegressorMixin

from repro.errors import InputError
from repro.models.tables import numbers

MACHINES = ["nodes", "machines", "instance_count", "instances", "workers", "executors", "cores"]


def roles(X: pd.DataFrame) -> tuple[Any, Any]:
    """The features that are the machines and the size, if any, with a warning of each guess and each one ignored."""
    numeric = sorted(X.select_dtypes("number"), key=lambda name: name != "input_bytes")
    named = [name for usual in MACHINES for name in numeric if str(name).lower() == usual]
    if not (counts := [*named, *(name for name in numeric if name != "input_bytes")]):
        raise InputError("Ernest needs a numeric feature that counts the machines, such as nodes.")
    machines = counts[0]
    size = next((name for name in numeric if name != machines), None)
    ignored = [str(name) for name in X if name not in (machines, size)]
    if ignored or not named or size not in (None, "input_bytes"):
        used = f"{machines} for the number of machines" + f" and {size} for the size" * (size is not None)
        warnings.warn(
            f"Ernest takes {used}" + f", and ignores {', '.join(ignored)}" * bool(ignored) + ".", stacklevel=4
        )
    return machines, size


class Ernest(RegressorMixin, BaseEstimator):
    """Non-negative least squares. `machines` and `size` name columns; with no `size`, it is 1."""

    def __init__(self, machines: Any = "nodes", size: Any = None) -> None:
        self.machines, self.size = machines, size

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        terms, y = self._terms(X), np.asarray(y, dtype=float)
        units, unit = np.where(terms.any(axis=0), np.abs(terms).max(axis=0), 1), np.abs(y).max() or 1
        self.coef_ = nnls(terms / units, y / unit)[0] * unit / units
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self._terms(X) @ self.coef_

    def formula(self) -> str:
        size = "" if self.size is None else f" {self.size}"
        names = ["", f"{size} / {self.machines}", f" log {self.machines}", f" {self.machines}"]
        return " + ".join(f"{value:.4g}{name}" for value, name in zip(self.coef_, names, strict=True))

    def _terms(self, X: pd.DataFrame) -> np.ndarray:
        machines = numbers(X[self.machines], "It counts the machines.")
        if (machines <= 0).any():
            raise InputError(
                f"Ernest takes {self.machines} for the machines, so it cannot be {machines.min():g}."
            )
        size = 1 if self.size is None else numbers(X[self.size], "It is the size of the input.")
        return np.column_stack([np.ones(len(X)), size / machines, np.log(machines), machines])
