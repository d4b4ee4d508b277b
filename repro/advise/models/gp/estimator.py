"""The default model as a scikit-learn estimator. The package's header describes the method."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from repro.advise.models.gp.borrowing import Average, JobPosterior, fit_templates
from repro.advise.models.gp.encoding import Encoder, TargetTransform, distinct_rows, merge_repeats
from repro.advise.models.gp.process import Posterior
from repro.advise.models.gp.single_job import fit_alone, in_batches
from repro.errors import InputError
from repro.model import Model, TrainingData
from repro.tables.instance_types import names_machines, specifications, type_keys
from repro.tables.roles import Settled, target_kind
from repro.tables.values import rows_by_job

# Tuned: with this many settings for each feature, a job gains nothing from other jobs.
SETTINGS_PER_FEATURE_TO_FIT_ALONE = 10
# A job borrows from this many others, those with the most runs. It bounds the time.
MAX_OTHER_JOBS = 30


def is_fitted_alone(configs: pd.DataFrame) -> bool:
    """Tell from the features of a job's succeeded runs whether they are so many that other jobs are ignored."""
    return len(configs.drop_duplicates()) >= SETTINGS_PER_FEATURE_TO_FIT_ALONE * configs.shape[1]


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
        target: the name of what is predicted. It decides what is assumed of the features (tables/roles.py).
        roles: the columns whose role is settled, and so is not read from their names.
        instance_types: a user's own table of instance types, as for `specifications`.

    Attributes:
        X_: the features of each run.
        y_: the target of each run.
        rows_of_job_: the positions of each job's runs. Without `job`, the only job is None.
        specs_: the instance types that are known.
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

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Take the runs. Each job is fitted on first use, so jobs that nobody asks about cost no time."""
        X = pd.DataFrame(X)
        self.X_ = X[[name for name in X if name != self.job]]
        self.y_ = np.asarray(y, dtype=float)
        self.rows_of_job_ = rows_by_job(X, self.job)
        self.specs_ = specifications(self.instance_types)
        self._job_models: dict[Hashable, JobModel] = {}
        return self

    def can_predict(self, X: pd.DataFrame) -> np.ndarray:
        """Tell for each row of X whether its job has a run. Without one, the job's level is unknown."""
        if self.job is None:
            return np.ones(len(X), dtype=bool)
        return X[self.job].isin(list(self.rows_of_job_)).to_numpy()

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return the median of one new run of each row of X, in the unit of the target."""
        return self._evaluate(X, JobModel.median)

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        """Return the central interval that holds one new run with the probability `level`, len(X) x 2."""
        return self._evaluate(X, partial(JobModel.interval, level=level))

    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray:
        """Return the chance that one new run of each row of X is under `limit`, in the unit of the target."""
        return self._evaluate(X, partial(JobModel.chance_below, limit=limit))

    def describe_new_category(self, feature: str, category: object) -> str | None:
        """Say what an instance type that no run had is predicted from."""
        if not names_machines(self.X_[feature], self.specs_):
            return None
        machine = self.specs_.reindex(type_keys(pd.Series([category]))).iloc[0]
        if pd.isna(machine["vcpus"]):
            return "It is in no list of instance types, so it is predicted as a typical one, with a wide interval."
        return (
            f"It is predicted from its {machine['vcpus']:g} vCPUs and {machine['memory_gib']:g} GiB. The speed of "
            "its CPUs is not known, so the interval is wider for another family, generation or architecture."
        )

    def formula(self) -> str:
        """Describe the fitted model in one line."""
        formula = f"a scaling law and a Gaussian process of {', '.join(map(str, self.X_))}"
        n_jobs = len(self.rows_of_job_)
        return f"{formula}, for each of {n_jobs} jobs" if n_jobs > 1 else formula

    @one_blas_thread()
    def _evaluate(
        self, X: pd.DataFrame, statistic: Callable[["JobModel", np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """A statistic of each row of X, from the model of its job. Equal rows are computed once."""
        X = pd.DataFrame(X)
        rows_of_job = rows_by_job(X, self.job)
        results = []
        for job, rows in rows_of_job.items():
            if job not in self.rows_of_job_:
                raise InputError(f'No run had {self.job} "{job}". Profile that job first.')
            if job not in self._job_models:
                self._job_models[job] = JobModel(self, job)
            model = self._job_models[job]
            distinct, index = distinct_rows(model.encode(X.iloc[rows]))
            results.append(in_batches(partial(statistic, model), distinct)[index])
        row_of_result = np.concatenate(list(rows_of_job.values()))
        return np.concatenate(results)[np.argsort(row_of_result)]


class JobModel:
    """The fitted model of one job. Its methods take encoded settings, and answer in the unit of the target.

    Args:
        auto: the model that holds the runs of all jobs.
        job: the job to fit. It need have no runs.
        domain: configurations that show the range of each feature, in place of the runs, which may be too few.
            They must include all jobs' runs.

    Attributes:
        encoder: the job's own. With `domain`, it gives the same Z as `encode`.
        settings: the job's own runs, merged.
        posterior: predicts y.
    """

    def __init__(self, auto: Auto, job: Hashable, domain: pd.DataFrame | None = None) -> None:
        self._auto = auto
        rows = auto.rows_of_job_.get(job, np.arange(0))
        others = []
        if not is_fitted_alone(auto.X_.iloc[rows]):
            others = [each for name, each in auto.rows_of_job_.items() if name != job]
            others = sorted(others, key=len, reverse=True)[:MAX_OTHER_JOBS]
        all_rows = np.concatenate([rows, *others])
        self._transform = TargetTransform(auto.y_[all_rows])
        self.encoder = self._new_encoder(auto.X_.iloc[rows] if domain is None else domain)
        self._encoders = [self.encoder]
        alone = self._fit_alone(self.encoder, rows)
        self.settings = alone.evidence.settings
        self.posterior: JobPosterior = alone
        if not others:
            return
        # The templates need an encoder of all jobs. The job keeps its own too, so that if it is unlike the
        # others, it is predicted as if they were not there.
        shared, base = self.encoder, alone
        if domain is None:
            shared = self._new_encoder(auto.X_.iloc[all_rows])
            base = self._fit_alone(shared, rows)
            self._encoders.append(shared)
        other_jobs = [merge_repeats(*self._encoded_runs(shared, each)) for each in others]
        self.posterior = Average(alone, fit_templates(shared, base, other_jobs, auto.seed))

    def encode(self, X: pd.DataFrame) -> np.ndarray:
        """Return the Z that the other methods take."""
        return np.hstack([encoder.encode(X) for encoder in self._encoders])

    def median(self, Z: np.ndarray) -> np.ndarray:
        """Return the median of one new run of each setting."""
        return self._transform.inverse(self.posterior.predict(Z).quantile(0.5))

    def interval(self, Z: np.ndarray, level: float) -> np.ndarray:
        """Return the central interval of each setting. It reaches the outliers, if they come often enough."""
        prediction = self.posterior.predict(Z)
        tail = (1 - level) / 2
        centre = prediction.quantile(0.5)
        below = np.quantile(self.settings.outliers, tail, method="higher")
        above = np.quantile(self.settings.outliers, 1 - tail, method="lower")
        low = np.minimum(prediction.quantile(tail), centre + below)
        high = np.maximum(prediction.quantile(1 - tail), centre + above)
        return self._transform.inverse(np.column_stack([low, high]))

    def chance_below(self, Z: np.ndarray, limit: float) -> np.ndarray:
        """Return the chance that one new run of each setting is under a limit. Outliers count against it."""
        prediction = self.posterior.predict(Z)
        y_limit = self._transform.forward(limit)
        margins = (y_limit - prediction.quantile(0.5)).clip(0)
        outliers = self.settings.outliers
        return np.minimum(
            prediction.cdf(y_limit), np.searchsorted(outliers, margins, side="right") / len(outliers)
        )

    def _new_encoder(self, X: pd.DataFrame) -> Encoder:
        auto = self._auto
        return Encoder(X, target_kind(auto.target, auto.roles), auto.roles, auto.specs_)

    def _encoded_runs(self, encoder: Encoder, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Z and y of these runs."""
        return encoder.encode(self._auto.X_.iloc[rows]), self._transform.forward(self._auto.y_[rows])

    def _fit_alone(self, encoder: Encoder, rows: np.ndarray) -> Posterior:
        Z, y = self._encoded_runs(encoder, rows)
        return fit_alone(encoder, Z, y, self._auto.seed, y_is_log=self._transform.uses_log)
