"""A separate model for each job, which borrows nothing from the other jobs."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from repro.advise.models.adapter import as_model
from repro.errors import InputError
from repro.model import Model, TrainingData
from repro.tables.values import rows_by_job


class PerJob(Model):
    """Fits a copy of an estimator to the runs of each job.

    Args:
        estimator: a `Model` or another scikit-learn regressor.
        job: the name of the column that tells jobs apart.

    Attributes:
        models_: the fitted copy for each job.
    """

    def __init__(self, estimator: Any, job: str = "job") -> None:
        self.estimator = estimator
        self.job = job

    def training_table(self, data: TrainingData) -> pd.DataFrame:
        return as_model(self.estimator).training_table(data)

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
                predictable[rows] = as_model(self.models_[job]).can_predict(self._features(X, rows))
        return predictable

    def has_relative_errors(self) -> bool:
        return all(as_model(estimator).has_relative_errors() for estimator in self.models_.values())

    def ignored_features(self, features: list[str]) -> list[str]:
        return as_model(self.estimator).ignored_features(features)

    def source_job(self, job: Hashable) -> Hashable:
        return job

    def _features(self, X: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
        return X.iloc[rows].drop(columns=self.job)
