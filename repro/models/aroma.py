"""AROMA, the baseline of Pettijohn et al. 2014, as far as that paper describes it (sections 4.1 and 4.2)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from repro.errors import InputError
from repro.models.per_job import PerJob
from repro.models.svr import StepwiseSVR
from repro.models.tables import numbers

CPU = "cpu_model"
RESOURCES = ["cpu_s", "read_bytes", "write_bytes"]


def signatures(runs: pd.DataFrame) -> pd.DataFrame:
    """Each run's use of CPU and I/O per second, as standardised logarithms."""
    used = [name for name in RESOURCES if name in runs and runs[name].notna().all()]
    if not used or "runtime_s" not in runs or not (numbers(runs["runtime_s"], "Correct it.") > 0).all():
        raise InputError(
            "AROMA matches jobs by their use of resources, so every run needs a runtime_s above 0 and one or "
            f"more of {', '.join(RESOURCES)}."
        )
    amounts = pd.DataFrame({name: numbers(runs[name], "Correct it.") for name in used}, runs.index)
    logs = np.log(amounts.clip(lower=1e-3).div(runs["runtime_s"].astype(float), axis="index"))
    return (logs - logs.mean()) / (logs.std(ddof=0) + 1e-9)


class Aroma(RegressorMixin, BaseEstimator):
    """An SVR for each well-profiled job, blind to the CPU and trained on the runs of `cpu_model`.

    A job with under half the settings of the best-profiled one is new. It takes the SVR of the job with the
    nearest signature, scaled to fit its own runs. The paper mentions no scaling, but without it the error
    would only show how two jobs happen to differ in length.
    """

    def __init__(
        self, features: Sequence[str] = (), job: str = "job", cpu_model: Any = None, seed: int = 0
    ) -> None:
        self.features, self.job, self.cpu_model, self.seed = features, job, cpu_model, seed

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        runs, target = X.reset_index(drop=True), pd.Series(np.asarray(y, dtype=float))
        self.log_, self.blind_ = True, [name for name in self.features if name != CPU]
        if not self.blind_ or (target <= 0).any():
            raise InputError(f"AROMA needs a positive target, and a feature other than {CPU}.")
        if self.cpu_model is not None:
            runs, target = runs[runs[CPU] == self.cpu_model], target[runs[CPU] == self.cpu_model]
        jobs, configs = runs[self.job], runs.groupby(self.blind_, observed=True).ngroup()
        profiles = signatures(runs).groupby([jobs, configs], observed=True).mean()
        settings = configs.groupby(jobs, observed=True).nunique()
        profiled = list(settings.index[2 * settings >= settings.max()])
        self.matches_ = {
            job: job
            if job in profiled
            else min(profiled, key=lambda o: _distance(profiles.loc[job], profiles.loc[o]))
            for job in settings.index
        }
        own = jobs.isin(profiled)
        self.svrs_ = PerJob(StepwiseSVR(self.seed), self.job).fit(
            runs.loc[own, [self.job, *self.blind_]], target[own]
        )
        misfit = np.log(target / self._matched(runs)).mask(own, 0)
        self.scales_ = np.exp(misfit.groupby(jobs, observed=True).mean()).to_dict()
        return self

    def knows(self, X: pd.DataFrame) -> np.ndarray:
        """Which rows it can predict."""
        return X[self.job].isin(list(self.matches_)).to_numpy()

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        if not (known := self.knows(X)).all():
            job = X[self.job][~known].iloc[0]
            raise InputError(f'AROMA was trained on {CPU} "{self.cpu_model}", where "{job}" has no run.')
        return self._matched(X) * X[self.job].map(self.scales_).to_numpy(dtype=float)

    def formula(self) -> str:
        trained = [] if self.cpu_model is None else [f"trained on {self.cpu_model}"]
        matched = [f"{job} matched to {other}" for job, other in self.matches_.items() if job != other]
        return ", ".join(["an SVR for each job", *trained, *matched])

    def _matched(self, X: pd.DataFrame) -> np.ndarray:
        return self.svrs_.predict(X[self.blind_].assign(**{self.job: X[self.job].map(self.matches_)}))


def training_cpu(runs: pd.DataFrame, target: str) -> Any:
    """The fastest, as in the paper, of the CPU models with about the most runs; None if the runs name none."""
    if CPU not in runs or runs[CPU].isna().all():
        return None
    table = runs[target].astype(float).groupby(runs[CPU].to_numpy()).agg(["size", "median"])
    return table[table["size"] >= 0.9 * table["size"].max()]["median"].idxmin()


def _distance(first: pd.DataFrame, second: pd.DataFrame) -> float:
    """Between two jobs' mean signatures, over the configurations that both ran if there are any."""
    if len(shared := first.index.intersection(second.index)):
        first, second = first.loc[shared], second.loc[shared]
    return float(np.linalg.norm(first.mean() - second.mean()))
