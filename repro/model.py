"""The base class of every model, and the data that a model is created for."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from repro.errors import InputError
from repro.tables.roles import Settled


@dataclass(frozen=True)
class TrainingData:
    """What `repro.fit` was asked to learn.

    Attributes:
        runs: the succeeded runs whose target is known, with all their columns.
        target: the name of the column to predict.
        features: the names of the columns to predict it from. The job's column is not one of them.
        job: the name of the column that tells jobs apart, or None if all the runs are of one job.
        seed: the seed for everything that a model draws at random.
        X: the job's column, if there is one, and the features. No value is blank or infinite.
        failed: the same columns, for the runs that failed or were killed.
        roles: the columns whose role is settled, and so is not read from their names.
        instance_types: the user's own table of instance types, if there is one.
    """

    runs: pd.DataFrame
    target: str
    features: list[str]
    job: str | None
    seed: int
    X: pd.DataFrame
    failed: pd.DataFrame
    roles: Settled | None = None
    instance_types: pd.DataFrame | None = None


class Model(RegressorMixin, BaseEstimator, ABC):
    """A scikit-learn regressor that also declares what it needs and what it offers.

    To add a model, write a subclass with `fit` and `predict`, and give it one line in `MODELS` of
    repro/advise/models/registry.py. It then works by name in `repro.fit` and in the commands. It gets
    cross-validation, intervals and a separate copy for each job without any more code.

    Follow scikit-learn's rules, because cross-validation copies the model with `sklearn.base.clone`:
    `__init__` only stores its arguments under their own names, and `fit` stores what it learns in
    attributes that end with an underscore. Raise `InputError` for runs that the model cannot use.

    Everything else has a default. Set an attribute or override a method only where your model differs.

    Attributes:
        borrows_from_other_jobs: if True, one model learns from the runs of all jobs, and `X` has the job's
            column. If False, each job gets its own copy of the model, and `X` has only the features.
        requires_job: if True, `repro.fit` refuses the model unless the user names the job's column.
        takes_new_categories: if True, a category that no run had gives a warning. If False, it is an error.
        has_own_intervals: if True, the model overrides `interval` and `chance_below`. If False, both are
            computed from its cross-validated residuals.
        compared_by_default: if True, `repro evaluate` tries the model without being asked to.

    Example:
        class Median(Model):
            def fit(self, X, y):
                self.median_ = np.median(y)
                return self

            def predict(self, X):
                return np.full(len(X), self.median_)
    """

    borrows_from_other_jobs: bool = False
    requires_job: bool = False
    takes_new_categories: bool = False
    has_own_intervals: bool = False
    compared_by_default: bool = False

    @classmethod
    def create(cls, data: TrainingData) -> Self:
        """Create the unfitted model. Override this if `__init__` needs the seed or the name of a column.

        Args:
            data: what the model will learn. Cross-validation reuses the parameters that are chosen here.

        Returns:
            The model, not yet fitted.
        """
        return cls()

    def training_table(self, data: TrainingData) -> pd.DataFrame:
        """Choose the columns that `fit` gets. Override this to learn from columns that are not features.

        Args:
            data: what the model will learn.

        Returns:
            A row for each run, with at least the columns of `data.X`. `predict` gets only those of `data.X`.
        """
        return data.X

    @abstractmethod
    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Learn from runs.

        Args:
            X: a row for each run. A column holds numbers or categories, such as the names of machines.
            y: each run's target.

        Returns:
            The model itself.

        Raises:
            InputError: if the model cannot use these runs. The message says what it needs.
        """

    @abstractmethod
    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Predict the target.

        Args:
            X: a row for each configuration.

        Returns:
            One value for each row, in the unit of the target.
        """

    def can_predict(self, X: pd.DataFrame) -> np.ndarray:
        """Tell which rows the fitted model can predict. Cross-validation leaves the other rows blank.

        Args:
            X: a row for each configuration.

        Returns:
            One boolean for each row. By default, all are True.
        """
        return np.ones(len(X), dtype=bool)

    def has_relative_errors(self) -> bool:
        """Tell whether the fitted model is wrong by a factor, as a model of logarithms is, or by an amount.

        Returns:
            True for a factor. This sets the shape of the intervals that are computed from residuals.
        """
        return False

    def source_job(self, job: Hashable) -> Hashable | None:
        """Tell whose runs the fitted model uses to predict a job. Outside their range, it extrapolates.

        Args:
            job: a value of the job's column.

        Returns:
            The one job whose runs are used, or None if the runs of all jobs are used.
        """
        return None

    def describe_new_category(self, feature: str, category: object) -> str | None:
        """Tell how the fitted model predicts a category that no run had, if it knows anything about it.

        Args:
            feature: the column.
            category: the new value.

        Returns:
            A sentence for the warning, or None if the model takes it as a typical category.
        """
        return None

    def ignored_features(self, features: list[str]) -> list[str]:
        """Name the features that the model's form has no place for. It cannot rank candidates that differ in those.

        Args:
            features: all the features.

        Returns:
            Some of them. By default, there are none.
        """
        return []

    def formula(self) -> str | None:
        """Describe the fitted model in one line.

        Returns:
            The text that is printed after "target = ", or None to print only the names of the features.
        """
        return None

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        """Compute the prediction interval of one new run. It is called only if `has_own_intervals` is set.

        Args:
            X: a row for each configuration.
            level: the probability that the interval holds the run, between 0 and 1.

        Returns:
            The low and high bound of each row, as an n x 2 array in the unit of the target.
        """
        raise NotImplementedError

    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray:
        """Compute the chance that one new run is under a limit. It is called only if `has_own_intervals` is set.

        Args:
            X: a row for each configuration.
            limit: a value in the unit of the target.

        Returns:
            One probability for each row.
        """
        raise NotImplementedError

    def mean_interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        """Compute the confidence interval of the mean of many runs.

        Args:
            X: a row for each configuration.
            level: the confidence level, between 0 and 1.

        Returns:
            The low and high bound of each row, as an n x 2 array in the unit of the target.

        Raises:
            InputError: if the model has no such interval, which is the default.
        """
        raise InputError("Only the quadratic model of one job has an interval of the mean.")

    def coefficients(self, level: float) -> pd.DataFrame:
        """List the coefficients of the fitted model.

        Args:
            level: the confidence level of their intervals, between 0 and 1.

        Returns:
            A row for each term, with the columns `coefficient`, `std_error`, `low`, `high` and `p_value`.

        Raises:
            InputError: if the model has no coefficients, which is the default.
        """
        raise InputError("This model has no table of coefficients. The quadratic of one job has.")
