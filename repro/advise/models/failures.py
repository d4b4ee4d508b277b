"""Estimate the chance that a run succeeds, from where earlier runs have failed.

Three logistic regressions stand for three kinds of failure. Runs may fail at random. They may fail more
towards one end of some features, as when there is too much input for the cluster's memory. Or they may fail
near certain settings. The three are averaged by their evidence, in Laplace's approximation.
"""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression

from repro.advise.models.gp.encoding import Encoder
from repro.advise.models.gp.process import squared_distances
from repro.advise.models.history import MAX_SIZE_RATIO
from repro.model import TrainingData
from repro.tables.instance_types import specifications
from repro.tables.roles import Role, TargetKind
from repro.tables.values import rows_by_job

# Each failed setting adds a term. From this many on, only every few are used, which bounds the time.
MAX_FAILURE_TERMS = 100
# The width of the Gaussian bump around a failed setting, in standard deviations of a feature.
BUMP_LENGTH = 0.5
# The bump's height. A lower term needs a larger coefficient, so the penalty favours a trend over a bump.
BUMP_HEIGHT = 0.5
# The factor on the logarithm of the input per memory. It is large, so the penalty favours this trend most.
PRESSURE_FACTOR = 2
# The factor on the features themselves.
FEATURE_FACTOR = 0.5
# The most runs of each kind (own job or not, succeeded or not) that the regression sees. It bounds the time.
MAX_RUNS_PER_KIND = 1500
# scikit-learn's C, which is the prior variance of a coefficient. It is large, so that a few failures are
# enough to mark a region.
PRIOR_VARIANCE = 20
# With so weak a penalty, the solver needs more than its default of 100.
MAX_ITERATIONS = 500
# The regression needs both outcomes, even if all runs failed. So one run of each is added, with this weight.
PSEUDO_RUN_WEIGHT = 0.25
# The factor on the chance of success of a setting at which the job has only failed. It will probably fail again.
FAILED_BEFORE_FACTOR = 0.1
OFTEN = 5  # successes at one setting
# Encoded values that differ by less than this are the same.
SAME_VALUE = 1e-6
# The number of settings that are predicted at once. It bounds the memory.
BATCH_SIZE = 1000


class FailureModel:
    """The chance that one job succeeds at each setting. Other jobs' runs count too, but less than its own.

    Z has the encoded configuration of each earlier run, of any job, and `is_own` tells which are this job's.
    """

    def __init__(self, encoder: Encoder, Z: np.ndarray, succeeded: np.ndarray, is_own: np.ndarray) -> None:
        self._encoder = encoder
        self._own_failures = Z[is_own & ~succeeded]
        self._own_successes = Z[is_own & succeeded]
        self._has_other_jobs = not is_own.all()
        failures = np.unique(Z[~succeeded], axis=0)
        self._failures = failures[:: 1 + len(failures) // MAX_FAILURE_TERMS]
        self._regressions: list[tuple[Callable[[np.ndarray], np.ndarray], LogisticRegression]] = []
        if succeeded.all():
            return

        rows, weights = _stratified_sample(Z, succeeded, is_own)
        log_evidences = []
        for terms in (self._no_terms, self._trend_terms, self._local_terms):
            design = self._design(terms(Z[rows]), is_own[rows])
            regression, log_evidence = _fit_regression(design, succeeded[rows], weights)
            self._regressions.append((terms, regression))
            log_evidences.append(log_evidence)
        # If each failure was at a setting that has often succeeded, that favours chance over any pattern.
        successes = self._count_alike(self._own_failures[-MAX_RUNS_PER_KIND:], self._own_successes)
        if len(successes) and successes.min() >= OFTEN:
            log_evidences[0] += np.log(successes.min())
        self._weights = special.softmax(log_evidences)

    def success_chance(self, Z: np.ndarray) -> np.ndarray:
        """Return a probability for each row of Z. All are 1 if no run has failed."""
        if not self._regressions:
            return np.ones(len(Z))
        batches = np.array_split(Z, 1 + len(Z) // BATCH_SIZE)
        by_kind = np.hstack([self._chances_by_kind(batch) for batch in batches])
        # Unless runs fail at random, a setting's own runs say the most about it. The regression counts as one more.
        successes = self._count_alike(Z, self._own_successes)
        failures = self._count_alike(Z, self._own_failures)
        by_kind[1:] = (by_kind[1:] + successes) / (1 + successes + failures)
        return self._weights @ by_kind * np.where(self.has_only_failed(Z), FAILED_BEFORE_FACTOR, 1)

    def has_only_failed(self, Z: np.ndarray) -> np.ndarray:
        """Tell for each row of Z whether the job has been run there, and never with success."""
        return (self._count_alike(Z, self._own_failures) > 0) & (
            self._count_alike(Z, self._own_successes) == 0
        )

    def _count_alike(self, Z: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """Count the runs at each setting. A job's input is seldom the same twice, so similar sizes count as one."""
        if len(runs) == 0 or len(Z) == 0:
            return np.zeros(len(Z))
        tolerances = np.full(Z.shape[1], SAME_VALUE)
        sizes = self._encoder.with_role(Role.SIZE)
        tolerances[sizes] = np.log(MAX_SIZE_RATIO) / self._encoder.units()[sizes]
        return KDTree(runs / tolerances).query_ball_point(Z / tolerances, r=1, p=np.inf, return_length=True)

    def _chances_by_kind(self, Z: np.ndarray) -> np.ndarray:
        """Each regression's chance of success, with a row for each. The first is that of random failures."""
        chances = []
        for terms, regression in self._regressions:
            design = self._design(terms(Z), np.ones(len(Z)))
            chances.append(regression.predict_proba(design)[:, 1])
        return np.array(chances)

    def _design(self, terms: np.ndarray, is_own: np.ndarray) -> np.ndarray:
        """The terms once for all jobs and, if there are other jobs, once more for this one."""
        if not self._has_other_jobs:
            return terms
        return np.column_stack([terms, is_own[:, None] * terms, is_own])

    def _no_terms(self, Z: np.ndarray) -> np.ndarray:
        return np.zeros((len(Z), 1))

    def _trend_terms(self, Z: np.ndarray) -> np.ndarray:
        categorical = self._encoder.categorical
        one_hot = [
            Z[:, [column]] == np.unique(self._failures[:, column]) for column in np.flatnonzero(categorical)
        ]
        features = np.column_stack([Z[:, ~categorical], *one_hot])
        return np.column_stack([FEATURE_FACTOR * features, PRESSURE_FACTOR * self._log_pressures(Z)])

    def _local_terms(self, Z: np.ndarray) -> np.ndarray:
        squared = squared_distances(Z[:, None], self._failures[None], self._encoder.categorical).sum(axis=0)
        bumps = BUMP_HEIGHT * np.exp(-squared / (2 * BUMP_LENGTH**2))
        return np.column_stack([self._trend_terms(Z), bumps])

    def _log_pressures(self, Z: np.ndarray) -> np.ndarray:
        """The logarithms of the input's size over one node's memory and over the cluster's, up to constants."""
        encoder = self._encoder
        logarithms = Z * encoder.units()
        per_node = encoder.with_role(Role.MEMORY) or encoder.with_role(Role.CORES)
        log_size = logarithms[:, encoder.with_role(Role.SIZE)[:1]].sum(axis=1)
        log_nodes = logarithms[:, encoder.with_role(Role.NODES)[:1]].sum(axis=1)
        on_one_node = log_size - logarithms[:, per_node[:1]].sum(axis=1)
        return np.column_stack([on_one_node, on_one_node - log_nodes])


class Failures:
    """What the failed runs of a table show. Each job's `FailureModel` is fitted when it is first needed."""

    def __init__(self, data: TrainingData) -> None:
        self._data = data
        self._models: dict[Hashable, FailureModel] = {}

    def success_chance(self, configs: pd.DataFrame) -> np.ndarray:
        """Return the chance that a run of each configuration succeeds."""
        return self._evaluate(configs, FailureModel.success_chance, np.ones(len(configs)))

    def only_failed(self, configs: pd.DataFrame) -> np.ndarray:
        """Tell for each configuration whether its job has been run there, and never with success."""
        return self._evaluate(configs, FailureModel.has_only_failed, np.zeros(len(configs), dtype=bool))

    def _evaluate(
        self,
        configs: pd.DataFrame,
        method: Callable[[FailureModel, np.ndarray], np.ndarray],
        results: np.ndarray,
    ) -> np.ndarray:
        """Fill in `results` with each job's answers. If no run has failed, they stay as they are."""
        if not self._data.failed.empty:
            Z = self._encoder.encode(configs)
            for job, rows in rows_by_job(configs, self._data.job).items():
                results[rows] = method(self._model(job), Z[rows])
        return results

    @cached_property
    def _runs(self) -> pd.DataFrame:
        return pd.concat([self._data.X, self._data.failed], ignore_index=True)

    @cached_property
    def _encoder(self) -> Encoder:
        data = self._data
        return Encoder(
            self._runs[data.features], TargetKind.TIME, data.roles, specifications(data.instance_types)
        )

    def _model(self, job: Hashable) -> FailureModel:
        if job not in self._models:
            positions = np.arange(len(self._runs))
            is_own = np.isin(positions, rows_by_job(self._runs, self._data.job)[job])
            succeeded = positions < len(self._data.X)
            self._models[job] = FailureModel(
                self._encoder, self._encoder.encode(self._runs), succeeded, is_own
            )
        return self._models[job]


def _fit_regression(
    design: np.ndarray, succeeded: np.ndarray, weights: list[float]
) -> tuple[LogisticRegression, float]:
    """The regression, and the logarithm of its evidence up to a constant (Bishop 2006, section 4.4.1)."""
    design = np.vstack([design, design.mean(axis=0), design.mean(axis=0)])
    outcomes = np.array([*succeeded, True, False])
    run_weights = np.array([*weights, PSEUDO_RUN_WEIGHT, PSEUDO_RUN_WEIGHT])
    regression = LogisticRegression(C=PRIOR_VARIANCE, max_iter=MAX_ITERATIONS)
    regression.fit(design, outcomes, sample_weight=run_weights)

    logits = regression.decision_function(design)
    log_likelihood = run_weights @ special.log_expit(np.where(outcomes, logits, -logits))
    penalty = (regression.coef_**2).sum() / (2 * PRIOR_VARIANCE)
    with_intercept = np.column_stack([design, np.ones(len(design))])
    curvature = run_weights * special.expit(logits) * special.expit(-logits)
    information = (with_intercept.T * curvature) @ with_intercept
    _, log_determinant = np.linalg.slogdet(np.eye(len(information)) + PRIOR_VARIANCE * information)
    return regression, log_likelihood - penalty - log_determinant / 2


def _stratified_sample(
    run_Z: np.ndarray, succeeded: np.ndarray, is_own: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """The indices of a sample of each kind of run, and the number of runs that each sampled one represents."""
    by_setting = np.lexsort(run_Z.T)  # so that the order of the table does not matter
    kinds = [~is_own & ~succeeded, ~is_own & succeeded, is_own & ~succeeded, is_own & succeeded]
    samples = []
    weights = []
    for is_of_kind in kinds:
        rows = by_setting[is_of_kind[by_setting]]
        if len(rows):
            sample = np.random.default_rng(0).permutation(rows)[:MAX_RUNS_PER_KIND]
            samples.append(sample)
            weights += [len(rows) / len(sample)] * len(sample)
    return np.concatenate(samples), weights
