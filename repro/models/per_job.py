"""A separate model for each job, which borrows nothing from the others."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone

from repro.errors import InputError


class PerJob(RegressorMixin, BaseEstimator):
    """A copy of `estimator` for each value of the column `job`."""

    def __init__(self, estimator: Any, job: str = "job") -> None:
        self.estimator, self.job = estimator, job

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        self.models_ = {}
        for job, rows in X.groupby(self.job, observed=True).indices.items():
            try:
                own = X.iloc[rows].drop(columns=self.job)
                self.models_[job] = clone(self.estimator).fit(own, np.asarray(y)[rows])
            except InputError as error:
                raise InputError(f'For {self.job} "{job}": {error}') from None
        self.matches_ = {job: job for job in self.models_}  # whose runs predict each job
        self.log_ = all(getattr(model, "log_", False) for model in self.models_.values())
        return self

    def knows(self, X: pd.DataFrame) -> np.ndarray:
        """Which rows it can predict."""
        known = np.zeros(len(X), dtype=bool)
        for job, rows in X.groupby(self.job, observed=True).indices.items():
            model: Any = self.models_.get(job)
            known[rows] = model.knows(X.iloc[rows]) if hasattr(model, "knows") else model is not None
        return known

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        predicted = np.empty(len(X))
        for job, rows in X.groupby(self.job, observed=True).indices.items():
            predicted[rows] = self.models_[job].predict(X.iloc[rows].drop(columns=self.job))
        return predicted
