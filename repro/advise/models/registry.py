"""The models that `repro.fit` can create, by name or from a user's regressor. To add one, see repro/model.py."""

import warnings
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from repro.advise.models.gp.estimator import Auto
from repro.aroma import Aroma
from repro.errors import AssumptionWarning, InputError, choices, option
from repro.model import Model, TrainingData
from repro.quadratic import Quadratic
from repro.svr import StepwiseSVR
from repro.tables.roles import Role, TargetKind, feature_roles
from repro.tables.values import numbers, rows_by_job
from repro.uv import UV

REQUIRED_METHODS = ("fit", "predict", "get_params")


class Constant(DummyRegressor, Model):
    """The baseline that every other model must beat: the mean of the training runs."""

    # mypy cannot see scikit-learn's methods, and would take the class as abstract.
    fit = DummyRegressor.fit
    predict = DummyRegressor.predict

    def ignored_features(self, features: list[str]) -> list[str]:
        return features


class Ernest(Model):
    """Ernest (Venkataraman et al. 2016), a baseline whose four coefficients are never negative.

        time = a + b size / machines + c log machines + d machines

    `machines` and `size` name the two columns. Without the second, the size is 1.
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
        best_first = (Role.NODES, Role.CORES, Role.OTHER, Role.MEMORY)
        machines = next((name for role in best_first for name in numeric if role_of[name] is role), None)
        if machines is None:
            raise InputError("Ernest needs a numeric feature that counts the machines, such as nodes.")
        numeric.remove(machines)
        size = min(numeric, key=lambda name: role_of[name] is not Role.SIZE, default=None)
        model = cls(machines, size)

        ignored = ", ".join(map(str, model.ignored_features(data.features)))
        is_size_guessed = size is not None and role_of[size] is not Role.SIZE
        if ignored or is_size_guessed or role_of[machines] not in (Role.NODES, Role.CORES):
            message = f"Ernest takes {machines} for the number of machines"
            if size is not None:
                message += f" and {size} for the size"
            if ignored:
                message += f", and ignores {ignored}"
            warnings.warn(f"{message}.", AssumptionWarning, stacklevel=4)
        return model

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


class Regressor(Model):
    """A user's own scikit-learn regressor, as a `Model`."""

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        self.regressor.fit(X, y)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.regressor.predict(X)


class PerJob(Model):
    """Fits a copy of a model to the runs of each job. `job` names the column that tells them apart."""

    def __init__(self, estimator: Model, job: str = "job") -> None:
        self.estimator = estimator
        self.job = job

    def training_table(self, data: TrainingData) -> pd.DataFrame:
        return self.estimator.training_table(data)

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        y = np.asarray(y)
        self.models_ = {}
        for job, rows in rows_by_job(X, self.job).items():
            try:
                self.models_[job] = clone(self.estimator).fit(self._features(X, rows), y[rows])
            except InputError as error:
                raise InputError(f'For {self.job} "{job}": {error}') from None
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        predicted = np.empty(len(X))
        for job, rows in rows_by_job(X, self.job).items():
            predicted[rows] = self.models_[job].predict(self._features(X, rows))
        return predicted

    def can_predict(self, X: pd.DataFrame) -> np.ndarray:
        predictable = np.zeros(len(X), dtype=bool)
        for job, rows in rows_by_job(X, self.job).items():
            if job in self.models_:
                predictable[rows] = self.models_[job].can_predict(self._features(X, rows))
        return predictable

    def has_relative_errors(self) -> bool:
        return all(estimator.has_relative_errors() for estimator in self.models_.values())

    def ignored_features(self, features: list[str]) -> list[str]:
        return self.estimator.ignored_features(features)

    def source_job(self, job: Hashable) -> Hashable:
        return job

    def _features(self, X: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
        return X.iloc[rows].drop(columns=self.job)


# Error messages list the models in this order, and `compare` tries them in this order.
MODELS: dict[str, type[Model]] = {
    "auto": Auto,
    "constant": Constant,
    "quadratic": Quadratic,
    "svr": StepwiseSVR,
    "uv": UV,
    "aroma": Aroma,
    "ernest": Ernest,
}
DEFAULT_MODEL = "auto"
BASELINE_MODEL = "constant"


def model_class(name: str) -> type[Model]:
    """Look up a model by its name."""
    if name not in MODELS:
        raise InputError(f'There is no model "{name}". {choices(name, MODELS)}')
    return MODELS[name]


def create_model(model: Any, data: TrainingData) -> Model:
    """Create an unfitted model from its name or a user's regressor. Unless it borrows, each job gets a copy."""
    if isinstance(model, str):
        cls = model_class(model)
        if cls.requires_job and data.job is None:
            example = option("columns", "job=COLUMN", argument='job="job"')
            raise InputError(
                f"The {model} model borrows from other jobs. Name their column, as in {example}."
            )
        created = cls.create(data)
        if created.borrows_from_other_jobs:
            return created
    else:
        created = _copy_regressor(model, data.X[data.features])
    return created if data.job is None else PerJob(created, data.job)


def _copy_regressor(regressor: Any, features: pd.DataFrame) -> Model:
    """Copy what a user gave as `model`. Categories get a one-hot encoder, except in a `Model` or a `Pipeline`."""
    if isinstance(regressor, type) or not all(hasattr(regressor, name) for name in REQUIRED_METHODS):
        raise InputError(
            f"model must be a name or a scikit-learn regressor such as Ridge(), not {regressor!r}."
        )
    regressor = clone(regressor)
    if isinstance(regressor, Model):
        return regressor
    categorical = list(features.select_dtypes(exclude=["number", "bool"]))
    if categorical and not isinstance(regressor, Pipeline):
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        encoder = make_column_transformer((one_hot, categorical), remainder="passthrough")
        regressor = make_pipeline(encoder, regressor)
    return Regressor(regressor)
