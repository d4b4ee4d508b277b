"""What `suggest` knows before it ranks: the runs so far, the candidates, and a model of one job."""

import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd

from repro.advise.models.failures import FailureModel
from repro.advise.models.gp.estimator import Auto, JobModel
from repro.advise.models.gp.repeats import distinct_rows
from repro.errors import DataWarning, InputError
from repro.tables.values import (
    feature_table,
    has_failed,
    is_amount,
    measured,
    numbers,
    require_columns,
    statuses,
)

# Where runs fail, the target stays uncertain, so another run there would always look useful. To prevent
# that, a chance of success below this one is discounted.
MIN_UNDISCOUNTED_SUCCESS = 0.4
# The discount is steep: at half that chance, it is 1 / 256.
DISCOUNT_EXPONENT = 8

# A few runs can agree by luck. So the advice to stop needs this many settings for each feature, and for the level.
MIN_SETTINGS_PER_TERM = 4
# Other jobs' runs show the shape of the curve, so with them fewer are needed.
MIN_SETTINGS_PER_TERM_WITH_HISTORY = 2


class SearchSpace:
    """One job's candidates, with a model that is fitted to the runs so far.

    Args:
        runs: the runs table. It may be empty.
        candidates: a row for each configuration that could be run.
        features: the names of the columns to predict from.
        model: the unfitted default model, which names the target and the job's column.

    Attributes:
        runs: the runs that tell something: those that failed, and those that succeeded with a known target.
        run_Z: the encoded configuration of each of those runs.
        succeeded: whether each of those runs succeeded.
        is_own: whether each of those runs is of the candidates' job.
        Z: the distinct settings of the candidates, encoded.
        setting_of_candidate: each candidate's row in Z.
        model: the default model of the candidates' job, fitted to the succeeded runs.
        target_is_positive: whether the target was above 0 in all of those.
        prediction: the distribution of one new run at each row of Z.
        success: the chance that a run succeeds, at each row of Z.
        discounted_success: the same, with low chances discounted. The gains are weighted by it.
        is_tried: whether the job has been run at each row of Z.

    Raises:
        InputError: if a column is missing or has a bad value, or the candidates are of several jobs.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        candidates: pd.DataFrame,
        features: list[str],
        model: Auto,
    ) -> None:
        target = model.target
        job = model.job
        status = statuses(runs)
        require_columns(runs, [target])
        y = measured(runs, target, "It is the target.")
        has_result = (status == "succeeded").to_numpy() & ~np.isnan(y)
        unmeasured_count = (status == "succeeded").sum() - has_result.sum()
        if unmeasured_count:
            message = f"Left out {unmeasured_count} of {len(runs)} runs, whose {target} was not measured."
            warnings.warn(message, DataWarning, stacklevel=3)
        is_informative = has_failed(runs) | has_result
        self.runs = runs[is_informative]
        self.succeeded = has_result[is_informative]

        X = feature_table(self.runs, [job, *features] if job else features, names=[job])
        candidate_X = _candidate_features(candidates, X, features)
        job_name = None if job is None else _job_of_candidates(candidates, X, job)
        self.is_own = (X[job] == job_name).to_numpy() if job else np.ones(len(X), dtype=bool)

        domain = pd.concat([X[features], candidate_X]) if len(X) else candidate_X
        self.model = JobModel(model.fit(X[self.succeeded], y[has_result]), job_name, domain)
        self.target_is_positive = (y[has_result] > 0).all()
        has_history = (self.succeeded & ~self.is_own).any()
        per_term = MIN_SETTINGS_PER_TERM_WITH_HISTORY if has_history else MIN_SETTINGS_PER_TERM
        self._settings_to_stop = per_term * (len(features) + 1)

        self.run_Z = self.model.encoder.encode(X)
        self.Z, self.setting_of_candidate = distinct_rows(self.model.encoder.encode(candidate_X))
        self.prediction = self.model.posterior.predict(self.Z)
        tried = {tuple(z) for z in self.run_Z[self.is_own]}
        self.is_tried = np.array([tuple(z) in tried for z in self.Z])
        self.success = FailureModel(
            self.model.encoder, self.run_Z, self.succeeded, self.is_own
        ).success_chance(self.Z)
        discount = np.minimum(self.success / MIN_UNDISCOUNTED_SUCCESS, 1) ** DISCOUNT_EXPONENT
        self.discounted_success = self.success * discount

    def has_enough_runs_to_stop(self) -> bool:
        """Tell whether the job has so many settings that the model can be believed when it is sure."""
        return bool(self.is_tried.all()) or len(self.model.settings) >= self._settings_to_stop

    def predicted(self) -> np.ndarray:
        """Return the median target at each row of Z. It is NaN until the job has a succeeded run."""
        if len(self.model.settings) == 0:
            return np.full(len(self.Z), np.nan)
        return self.model.median(self.Z)


def _candidate_features(candidates: pd.DataFrame, X: pd.DataFrame, features: list[str]) -> pd.DataFrame:
    """The candidates' features, each a number or a category as it is in the runs, X."""
    categories = [name for name in features if X[name].dtype == "category"]
    candidate_X = feature_table(candidates, features, names=categories)
    for name in features:
        if len(X) and is_amount(X[name]):
            candidate_X[name] = numbers(candidate_X[name], "It was a number in the runs.")
    return candidate_X


def _job_of_candidates(candidates: pd.DataFrame, X: pd.DataFrame, job: str) -> Hashable:
    """The job that the candidates name. They need not name it if the runs, X, are of one job."""
    if job not in candidates and X[job].nunique() == 1:
        return X[job].iloc[0]
    names = feature_table(candidates, [job], names=[job])[job].unique()
    if len(names) > 1:
        raise InputError(f"The candidates are of {len(names)} jobs. Ask for one job at a time.")
    return names[0]
