"""AROMA, the baseline of Pettijohn et al. 2014, as far as that paper describes it (sections 4.1 and 4.2)."""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from repro.errors import InputError
from repro.model import Model, TrainingData
from repro.svr import StepwiseSVR
from repro.tables.values import numbers

CPU_COLUMN = "cpu_model"
RESOURCE_COLUMNS = ["cpu_s", "read_bytes", "write_bytes"]
MIN_RESOURCE_USE = 1e-3  # Stands for a use of zero, which has no logarithm.
MIN_SD = 1e-9  # Avoids dividing by zero if all runs use a resource at the same rate.
MIN_SHARE_OF_SETTINGS = 0.5  # A job with fewer, against the job with the most settings, counts as new.
MIN_SHARE_OF_RUNS = 0.9  # A CPU model with fewer, against the one with the most runs, is not trained on.


class Aroma(Model):
    """An SVR for each well-profiled job. It is trained on the runs of one CPU model, and ignores the CPU.

    A job is new if it has under half as many settings as the job with the most. A new job takes the SVR of
    the job with the nearest signature, which is its use of CPU and I/O per second. That SVR is scaled to
    fit the new job's own runs. The paper mentions no scaling, but without it the error would only show how
    much two jobs happen to differ in length.

    Args:
        features: the names of the features. `fit` also reads `runtime_s` and the columns of resource use.
        job: the name of the column that tells jobs apart.
        cpu_model: the CPU model whose runs it learns from. With None, it learns from all runs.
        seed: the seed of the SVRs.

    Attributes:
        matches_: for each job, the job whose SVR predicts it.
        scales_: for each job, the factor on that SVR's predictions.
    """

    borrows_from_other_jobs = True
    requires_job = True

    def __init__(
        self, features: Sequence[str] = (), job: str = "job", cpu_model: Hashable = None, seed: int = 0
    ) -> None:
        self.features = features
        self.job = job
        self.cpu_model = cpu_model
        self.seed = seed

    @classmethod
    def create(cls, data: TrainingData) -> Self:
        assert data.job is not None  # `requires_job` ensures this.
        return cls(list(data.features), data.job, _choose_cpu_model(data.runs, data.target), data.seed)

    def training_table(self, data: TrainingData) -> pd.DataFrame:
        """Add the CPU model and the columns of the signature, which it needs only to learn."""
        columns = list(data.X)
        for name in [CPU_COLUMN, "runtime_s", *RESOURCE_COLUMNS]:
            if name in data.runs and name not in columns:
                columns.append(name)
        return data.runs[columns]

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        runs = X.reset_index(drop=True)
        target = pd.Series(np.asarray(y, dtype=float))
        self.svr_features_ = [name for name in self.features if name != CPU_COLUMN]
        if not self.svr_features_ or (target <= 0).any():
            raise InputError(f"AROMA needs a positive target, and a feature other than {CPU_COLUMN}.")
        if self.cpu_model is not None:
            is_on_cpu = runs[CPU_COLUMN] == self.cpu_model
            runs = runs[is_on_cpu]
            target = target[is_on_cpu]

        self.matches_ = self._match_jobs(runs)
        jobs = runs[self.job]
        is_profiled = jobs.isin(list(self.matches_.values()))
        self.svrs_ = {
            job: StepwiseSVR(self.seed).fit(rows[self.svr_features_], target[rows.index])
            for job, rows in runs[is_profiled].groupby(self.job, observed=True)
        }

        # A new job's scale is the geometric mean of actual / predicted. A profiled job's scale is 1.
        log_ratios = np.log(target / self._predict_unscaled(runs)).mask(is_profiled, 0)
        self.scales_ = np.exp(log_ratios.groupby(jobs, observed=True).mean()).to_dict()
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        unknown_jobs = X[self.job][~self.can_predict(X)]
        if not unknown_jobs.empty:
            job = unknown_jobs.iloc[0]
            raise InputError(
                f'AROMA was trained on {CPU_COLUMN} "{self.cpu_model}", where "{job}" has no run.'
            )
        scales = X[self.job].map(self.scales_).to_numpy(dtype=float)
        return self._predict_unscaled(X) * scales

    def can_predict(self, X: pd.DataFrame) -> np.ndarray:
        """Tell which rows are of a job that has a run on the CPU model that AROMA was trained on."""
        return X[self.job].isin(list(self.matches_)).to_numpy()

    def has_relative_errors(self) -> bool:
        return True

    def source_job(self, job: Hashable) -> Hashable:
        return self.matches_.get(job, job)

    def formula(self) -> str:
        parts = ["an SVR for each job"]
        if self.cpu_model is not None:
            parts.append(f"trained on {self.cpu_model}")
        for job, match in self.matches_.items():
            if job != match:
                parts.append(f"{job} matched to {match}")
        return ", ".join(parts)

    def _match_jobs(self, runs: pd.DataFrame) -> dict[Hashable, Hashable]:
        """Match each well-profiled job to itself, and each new job to the nearest well-profiled one."""
        jobs = runs[self.job]
        settings = runs.groupby(self.svr_features_, observed=True).ngroup()
        by_setting = signatures(runs).groupby([jobs, settings], observed=True).mean()
        n_settings = settings.groupby(jobs, observed=True).nunique()
        profiled = list(n_settings.index[n_settings >= MIN_SHARE_OF_SETTINGS * n_settings.max()])
        return {
            job: job if job in profiled else nearest_job(job, profiled, by_setting)
            for job in n_settings.index
        }

    def _predict_unscaled(self, X: pd.DataFrame) -> np.ndarray:
        predicted = np.empty(len(X))
        for job, rows in X.groupby(self.job, observed=True).indices.items():
            predicted[rows] = self.svrs_[self.matches_[job]].predict(X.iloc[rows][self.svr_features_])
        return predicted


def _choose_cpu_model(runs: pd.DataFrame, target: str) -> Hashable:
    """The fastest, as in the paper, of the CPU models with about the most runs. None if no run names one."""
    if CPU_COLUMN not in runs or runs[CPU_COLUMN].isna().all():
        return None
    by_cpu = runs[target].astype(float).groupby(runs[CPU_COLUMN].to_numpy())
    n_runs = by_cpu.size()
    has_enough_runs = n_runs >= MIN_SHARE_OF_RUNS * n_runs.max()
    return by_cpu.median()[has_enough_runs].idxmin()


def resource_columns(runs: pd.DataFrame) -> list[str]:
    """List the columns that a signature is made of. There are none unless every run has a running time."""
    if "runtime_s" not in runs or not (numbers(runs["runtime_s"], "Correct it.") > 0).all():
        return []
    return [name for name in RESOURCE_COLUMNS if name in runs and runs[name].notna().all()]


def signatures(runs: pd.DataFrame) -> pd.DataFrame:
    """Give each run's use of CPU and I/O per second, as standardised logarithms."""
    resources = resource_columns(runs)
    if not resources:
        raise InputError(
            "AROMA matches jobs by their use of resources, so every run needs a runtime_s above 0 and one or "
            f"more of {', '.join(RESOURCE_COLUMNS)}."
        )
    amounts = pd.DataFrame({name: numbers(runs[name], "Correct it.") for name in resources}, runs.index)
    rates = amounts.clip(lower=MIN_RESOURCE_USE).div(runs["runtime_s"].astype(float), axis="index")
    log_rates = np.log(rates)
    return (log_rates - log_rates.mean()) / (log_rates.std(ddof=0) + MIN_SD)


def nearest_job(job: Hashable, candidates: Sequence[Hashable], by_setting: pd.DataFrame) -> Hashable:
    """Find the candidate whose signature is nearest to the job's, given those by job and setting."""
    return min(candidates, key=lambda other: _distance(by_setting.loc[job], by_setting.loc[other]))


def _distance(first: pd.DataFrame, second: pd.DataFrame) -> float:
    """The distance between two jobs' mean signatures, on the configurations that both ran if there are any."""
    shared = first.index.intersection(second.index)
    if not shared.empty:
        first = first.loc[shared]
        second = second.loc[shared]
    return float(np.linalg.norm(first.mean() - second.mean()))
