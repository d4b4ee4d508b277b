"""Ernest (Venkataraman et al. 2016), a baseline whose four coefficients are never negative.

time = a + b size / machines + c log machines + d machines
"""

import warnings
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from repro.errors import AssumptionWarning, InputError
from repro.model import Model, TrainingData
from repro.tables.roles import Role, TargetKind, feature_roles
from repro.tables.values import numbers

USER_STACK_LEVEL = 5  # From the function that warns, past `create` and two functions of `fit`.


class Ernest(Model):
    """Non-negative least squares on 1, size / machines, log machines and machines.

    Args:
        machines: the name of the column that counts the machines.
        size: the name of the column with the size of the input. With None, the size is 1.

    Attributes:
        coef_: the coefficients a, b, c and d.
    """

    compared_by_default = True

    def __init__(self, machines: str = "nodes", size: str | None = None) -> None:
        self.machines = machines
        self.size = size

    @classmethod
    def create(cls, data: TrainingData) -> Self:
        """Choose the two columns among the features. Warn if that is a guess, or if a feature is ignored."""
        numeric = list(data.X[data.features].select_dtypes("number"))
        role_of = feature_roles(numeric, TargetKind.TIME, data.roles)
        machines = _choose_machines(role_of)
        size = _choose_size(role_of, machines)
        _warn_of_assumptions(data.features, role_of, machines, size)
        return cls(machines, size)

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        terms = self._terms(X)
        y = np.asarray(y, dtype=float)
        # The solver gets values of at most 1, because a size in bytes is far larger than the other terms.
        term_scales = np.where(terms.any(axis=0), np.abs(terms).max(axis=0), 1)
        target_scale = np.abs(y).max() if y.any() else 1
        scaled_coefficients, _ = nnls(terms / term_scales, y / target_scale)
        self.coef_ = scaled_coefficients * target_scale / term_scales
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self._terms(X) @ self.coef_

    def ignored_features(self, features: list[str]) -> list[str]:
        return [name for name in features if name not in (self.machines, self.size)]

    def formula(self) -> str:
        a, b, c, d = self.coef_
        work = f"{b:.4g}" if self.size is None else f"{b:.4g} {self.size}"
        return f"{a:.4g} + {work} / {self.machines} + {c:.4g} log {self.machines} + {d:.4g} {self.machines}"

    def _terms(self, X: pd.DataFrame) -> np.ndarray:
        machines = numbers(X[self.machines], "It counts the machines.")
        if (machines <= 0).any():
            raise InputError(
                f"Ernest takes {self.machines} for the machines, so it cannot be {machines.min():g}."
            )
        size = 1 if self.size is None else numbers(X[self.size], "It is the size of the input.")
        return np.column_stack([np.ones(len(X)), size / machines, np.log(machines), machines])


def _choose_machines(role_of: dict[str, Role]) -> str:
    """The feature that counts nodes, or else cores, or else the first one that is not the input's size."""
    for role in (Role.NODES, Role.CORES, Role.OTHER, Role.MEMORY):
        for name in role_of:
            if role_of[name] is role:
                return name
    raise InputError("Ernest needs a numeric feature that counts the machines, such as nodes.")


def _choose_size(role_of: dict[str, Role], machines: str) -> str | None:
    """The size of the input, or else the first feature that does not count the machines."""
    others = [name for name in role_of if name != machines]
    return min(others, key=lambda name: role_of[name] is not Role.SIZE, default=None)


def _warn_of_assumptions(
    features: list[str], role_of: dict[str, Role], machines: str, size: str | None
) -> None:
    ignored = [str(name) for name in features if name not in (machines, size)]
    counts_machines = role_of[machines] in (Role.NODES, Role.CORES)
    if counts_machines and (size is None or role_of[size] is Role.SIZE) and not ignored:
        return
    message = f"Ernest takes {machines} for the number of machines"
    if size is not None:
        message += f" and {size} for the size"
    if ignored:
        message += f", and ignores {', '.join(ignored)}"
    warnings.warn(f"{message}.", AssumptionWarning, stacklevel=USER_STACK_LEVEL)
