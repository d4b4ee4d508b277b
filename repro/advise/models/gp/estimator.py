"""The default model as a scikit-learn estimator. The package's header describes the method."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from repro.advise.models.gp.borrowing import BorrowingPosterior, JobPosterior
from repro.advise.models.gp.encoding import Encoder, MachineFeature, distinct_rows
from repro.advise.models.gp.job_curves import JobCurves
from repro.advise.models.gp.multi_job import fit_from_other_jobs
from repro.advise.models.gp.outlier_record import OutlierRecord
from repro.advise.models.gp.posterior import BATCH_SIZE
from repro.advise.models.gp.predictive import PredictiveDistribution
from repro.advise.models.gp.repeats import merge_repeats
from repro.advise.models.gp.single_job import fit_single_job
from repro.advise.models.gp.target_transform import TargetTransform
from repro.errors import InputError
from repro.model import Model, TrainingData
from repro.tables.instance_types import specifications
from repro.tables.roles import Settled, target_kind
from repro.tables.values import rows_by_job

# Tuned: a job with this many settings is predicted better from its own runs alone.
SETTINGS_TO_FIT_ALONE = 100
# A job with fewer settings borrows even from jobs that have fewer runs than it has.
MIN_SETTINGS_TO_FIT_ALONE = 3


@cache
def _thread_controller() -> ThreadpoolController:
    """Creating one searches the loaded libraries, which is slow."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit linear algebra to one thread. On matrices this small, more threads are slower."""
    with _thread_controller().limit(limits=1, user_api="blas"):
        yield


class Auto(Model):
    """The default model: scaling laws with Gaussian processes around them. It predicts the median of one new run.

    Args:
        job: the name of the column that tells jobs apart, or None. With it, a job with few runs borrows
            from the other jobs.
        seed: fixes every random choice.
        target: the name of what is predicted. It decides what is assumed of the features (runs/roles.py).
        roles: the columns whose role is settled, and so is not read from their names.
        instance_types: a user's own table of instance types, as for `specifications`.

    Attributes:
        encoder_: turns configurations into Z.
        target_transform_: turns the target into y.
        jobs_: the jobs that have runs. Without `job`, the only one is None.
    """

    borrows_from_other_jobs = True
    takes_new_categories = True
    has_own_intervals = True
    compared_by_default = True

    def __init__(
        self,
        job: str | None = None,
        seed: int = 0,
        target: str = "runtime_s",
        roles: Settled | None = None,
        instance_types: pd.DataFrame | None = None,
    ) -> None:
        self.job = job
        self.seed = seed
        self.target = target
        self.roles = roles
        self.instance_types = instance_types

    @classmethod
    def create(cls, data: TrainingData) -> Self:
        """Create the unfitted model, for `data`."""
        return cls(data.job, data.seed, data.target, data.roles, data.instance_types)

    @one_blas_thread()
    def fit(self, X: pd.DataFrame, y: ArrayLike, domain: pd.DataFrame | None = None) -> Self:
        """Learn from runs.

        Args:
            X: a row for each run, with the features and the job's column.
            y: each run's target.
            domain: configurations that show the range of each feature, for when the runs are too few to
                show it. The default is X.

        Returns:
            The model itself.
        """
        X = pd.DataFrame(X)
        target = np.asarray(y, dtype=float)
        if domain is None:
            domain = X
        features = [name for name in X if name != self.job]
        self.encoder_ = Encoder(
            domain[features],
            target_kind(self.target, self.roles),
            self.roles,
            specifications(self.instance_types),
            with_products=self.job is not None,
        )
        self.target_transform_ = TargetTransform(target)
        self._Z = self.encoder_.encode(X)
        self._y = self.target_transform_.forward(target)
        self._runs_of_job = rows_by_job(X, self.job)
        self.jobs_ = list(self._runs_of_job)
        self._curves: JobCurves | None = None
        self._posteriors: dict[Hashable, JobPosterior] = {}
        self._outlier_records: dict[Hashable, OutlierRecord] = {}
        if self.job is None:
            self._posteriors[None] = self._fit_job(None)
        return self

    def posterior(self, job: Hashable) -> JobPosterior:
        """Return one job's posterior. It is fitted on first use, so jobs that nobody asks about cost no time.

        Args:
            job: a value of the job's column, or None if the model has no such column. It need have no runs.

        Returns:
            The posterior, over the Z of `encoder_` and the y of `target_transform_`.
        """
        if job not in self._posteriors:
            self._posteriors[job] = self._fit_job(job)
        return self._posteriors[job]

    def can_predict(self, X: pd.DataFrame) -> np.ndarray:
        """Tell for each row of X whether its job has a run. Without one, the job's level is unknown."""
        if self.job is None:
            return np.ones(len(X), dtype=bool)
        return X[self.job].isin(self.jobs_).to_numpy()

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return the median of one new run of each row of X, in the unit of the target."""
        medians = self._evaluate(X, lambda predictive, _: predictive.quantile(0.5))
        return self.target_transform_.inverse(medians)

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        """Return the central interval that holds one new run with the probability `level`, len(X) x 2."""

        def bounds(predictive: PredictiveDistribution, outliers: OutlierRecord) -> np.ndarray:
            low = predictive.quantile(0.5 - level / 2)
            high = predictive.quantile(0.5 + level / 2)
            below, above = outliers.reach(level)
            if below or above:
                median = predictive.quantile(0.5)
                low = np.minimum(low, median + below)
                high = np.maximum(high, median + above)
            return np.column_stack([low, high])

        return self.target_transform_.inverse(self._evaluate(X, bounds))

    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray:
        """Return the chance that one new run of each row of X is under `limit`, in the unit of the target."""
        transformed_limit = self.target_transform_.forward(limit)

        def chances(predictive: PredictiveDistribution, outliers: OutlierRecord) -> np.ndarray:
            on_record = outliers.share_within(transformed_limit - predictive.mean())
            return np.minimum(predictive.cdf(transformed_limit), on_record)

        return self._evaluate(X, chances)

    def describe_new_category(self, feature: str, category: object) -> str | None:
        """Say what an instance type that no run had is predicted from."""
        encoded = self.encoder_.features[feature]
        return encoded.describe(category) if isinstance(encoded, MachineFeature) else None

    def formula(self) -> str:
        """Describe the fitted model in one line."""
        features = ", ".join(map(str, self.encoder_.features))
        if len(self.jobs_) > 1:
            return f"a scaling law and a Gaussian process of {features}, shared by {len(self.jobs_)} jobs"
        return f"a scaling law and a Gaussian process of {features}"

    def _fit_job(self, job: Hashable) -> JobPosterior:
        rows = self._runs_of_job.get(job, np.arange(0))
        Z = self._Z[rows]
        y = self._y[rows]
        alone = fit_single_job(self.encoder_, Z, y, self.seed, y_is_log=self.target_transform_.uses_log)
        n_other_runs = len(self._y) - len(rows)
        if n_other_runs:
            settings, _ = merge_repeats(Z, y)
            enough = min(SETTINGS_TO_FIT_ALONE, max(n_other_runs, MIN_SETTINGS_TO_FIT_ALONE))
            if len(settings) < enough:
                borrowed = fit_from_other_jobs(self._job_curves(), job, settings)
                others = [self._Z[each] for name, each in self._runs_of_job.items() if name != job]
                return BorrowingPosterior(self.encoder_, alone, borrowed, others)
        return alone

    def _outlier_record(self, job: Hashable) -> OutlierRecord:
        if job not in self._outlier_records:
            rows = self._runs_of_job[job]
            self._outlier_records[job] = OutlierRecord(self._Z[rows], self._y[rows])
        return self._outlier_records[job]

    def _job_curves(self) -> JobCurves:
        if self._curves is None:
            settings = {}
            for job, rows in self._runs_of_job.items():
                settings[job], _ = merge_repeats(self._Z[rows], self._y[rows])
            self._curves = JobCurves(self.encoder_, settings, self.seed)
        return self._curves

    @one_blas_thread()
    def _evaluate(
        self, X: pd.DataFrame, statistic: Callable[[PredictiveDistribution, OutlierRecord], np.ndarray]
    ) -> np.ndarray:
        """A statistic of the predictive distribution of each row of X. Equal rows are computed once."""
        X = pd.DataFrame(X)
        is_known = self.can_predict(X)
        if not is_known.all():
            unknown_job = X[self.job][~is_known].iloc[0]
            raise InputError(f'No run had {self.job} "{unknown_job}". Profile that job first.')
        Z = self.encoder_.encode(X)
        rows_of_job = rows_by_job(X, self.job)
        results = []
        for job, rows in rows_of_job.items():
            distinct, index = distinct_rows(Z[rows])
            batches = np.array_split(distinct, math.ceil(len(distinct) / BATCH_SIZE))
            outliers = self._outlier_record(job)
            values = [statistic(self.posterior(job).predictive(batch), outliers) for batch in batches]
            results.append(np.concatenate(values)[index])
        row_of_result = np.concatenate(list(rows_of_job.values()))
        return np.concatenate(results)[np.argsort(row_of_result)]
