"""`suggest`: rank candidates by what one more run of each is expected to gain.

The notation is that of repro/advise/models/gp. As y is a logarithm, an error in y is about a relative error.
"""

import warnings
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from repro.advise.models.assumptions import config_table
from repro.advise.models.failures import FailureModel
from repro.advise.models.fitting import with_other_jobs
from repro.advise.models.gp.borrowing import JobPosterior
from repro.advise.models.gp.encoding import distinct_rows
from repro.advise.models.gp.estimator import Auto, JobModel, one_blas_thread
from repro.advise.models.gp.process import JITTER
from repro.advise.models.history import as_of_today, has_succeeded
from repro.advise.plan.prices import cluster_prices
from repro.errors import DataWarning, EnoughRunsWarning, InputError, choices
from repro.tables.columns import PRICE
from repro.tables.interpreting import interpret
from repro.tables.meanings import JOB, attached, job_name, settle, settled_roles
from repro.tables.roles import Columns
from repro.tables.values import (
    chosen_features,
    feature_table,
    has_failed,
    measured,
    numbers,
    refuse_clash,
    require_columns,
    require_table,
)

GOALS = ["accuracy", "fastest", "cheapest"]
ADDED_COLUMNS = ["predicted", "success_chance", "gain", "worth_running"]

# The joint posterior needs memory in the square of its size, so only about this many candidates get a gain.
SHORTLIST_SIZE = 300
# For accuracy, that shortlist is a random sample. This many settings with the widest intervals are added.
N_WIDEST = 100
# A run is worth making if it lowers the relative error by this much: 0.03 percentage points.
MIN_ERROR_REDUCTION = 0.0003

# For the fastest or cheapest, the shortlist has the lowest costs at this optimistic quantile.
OPTIMISTIC_QUANTILE = 0.05
# Keeps the logarithm of a chance of success finite.
MIN_SUCCESS = 1e-9
# Only this many of the settings already run compete with the shortlist: those with the lowest predicted cost.
MAX_INCUMBENTS = 30
# The search may stop when a setting already run is near-best with this chance.
STOP_CHANCE = 0.9
# Until then, a run is worth making if it has this chance of finding a near-best setting, or the best chance.
MIN_FINDING_CHANCE = 0.01

# This many runs are chosen as a batch, each given those before it. Each costs an update of the covariance.
BATCH_SIZE = 20

# A setting within this fraction of the best one counts as near-best, which is good enough.
NEAR = 0.1
# With this many draws, the standard error of an estimated chance is under one percentage point.
N_DRAWS = 4000
# The degrees of freedom of the draws. With normal tails, a setting far from all runs would never be tried.
DRAW_DF = 3

# Where runs fail, the target stays uncertain, so another run there would always look useful. To prevent
# that, a chance of success below this one is discounted.
MIN_UNDISCOUNTED_SUCCESS = 0.4
# The discount is steep: at half that chance, it is 1 / 256.
DISCOUNT_EXPONENT = 8

# A few runs can agree by luck. So the advice to stop needs this many settings for each feature, and for the level.
MIN_SETTINGS_PER_TERM = 4
# Other jobs' runs show the shape of the curve, so with them fewer are needed.
MIN_SETTINGS_PER_TERM_WITH_HISTORY = 2


class _SearchSpace:
    """One job's candidates, with a model that is fitted to the runs so far.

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
        require_columns(runs, [target])
        y = measured(runs, target, "It is the target.")
        has_result = has_succeeded(runs) & ~np.isnan(y)
        unmeasured_count = has_succeeded(runs).sum() - has_result.sum()
        if unmeasured_count:
            message = f"Left out {unmeasured_count} of {len(runs)} runs, whose {target} was not measured."
            warnings.warn(message, DataWarning, stacklevel=3)
        is_informative = has_failed(runs) | has_result
        self.runs = runs[is_informative]
        self.succeeded = has_result[is_informative]

        X = feature_table(self.runs, [job, *features] if job else features, names=[job])
        candidate_X = config_table(candidates, X, features) if len(X) else feature_table(candidates, features)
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


class _Ranking(NamedTuple):
    order: np.ndarray  # the positions of the candidates, with the best next run first
    gain: np.ndarray  # of each candidate, in the original order
    worth_running: np.ndarray  # likewise
    reason_to_stop: str | None


@one_blas_thread()
def suggest(
    runs: pd.DataFrame,
    candidates: pd.DataFrame,
    target: str,
    features: Sequence[str] | None = None,
    *,
    job: str | None = None,
    goal: str = "accuracy",
    seed: int = 0,
    nodes: str | None = None,
    instance_types: pd.DataFrame | None = None,
    columns: Columns = None,
) -> pd.DataFrame:
    """Rank candidates by what one more run of each is expected to gain.

    If no run is likely to be worth making, it gives an `EnoughRunsWarning`.

    Args:
        runs: the runs so far, including failed ones. The table may be empty, or hold only other jobs.
        candidates: a row for each configuration that could be run, with a column for each feature.
        target: the name of the column to predict, such as "runtime_s".
        features: the names of the columns to predict it from. By default they are chosen as in `fit`,
            from the columns that both tables have.
        job: the name of the column that tells jobs apart. The candidates must then be of one job, which
            need have no runs yet.
        goal: "accuracy" to improve the model, "fastest" to find the lowest target, or "cheapest" to find
            the lowest product of the target and the column `cluster_usd_per_hour`.
        seed: fixes every random choice.
        nodes: as for `fit`.
        instance_types: as for `fit`.
        columns: as for `fit`.

    Returns:
        A copy of the candidates with their index, the best next run first, and with four more columns.
        `predicted` is the target, and is blank until the job has a succeeded run. `success_chance` is the
        chance that the run does not fail. `gain` is, for "accuracy", the expected reduction of the relative
        error. For the other goals it is the chance that this run is within 10% of the best while no
        earlier run is. `worth_running` tells whether the gain is large enough.

    Raises:
        InputError: if the goal is unknown, there are no candidates, or a column is missing or has a bad value.

    Example:
        runs = pd.DataFrame({"nodes": [2, 4], "runtime_s": [400, 210]})
        candidates = pd.DataFrame({"nodes": [3, 8, 16]})
        next_run = repro.suggest(runs, candidates, "runtime_s").iloc[0]
    """
    if goal not in GOALS:
        raise InputError(f'There is no goal "{goal}". {choices(goal, GOALS)}')
    require_table(runs)
    table = pd.DataFrame(candidates).copy()
    if table.empty:
        raise InputError("There are no candidates to choose from.")
    if runs.empty and attached(runs, JOB) is None:
        runs = table[:0].assign(**{target: np.nan})
    runs = interpret(runs, columns, nodes)
    if features is None:
        shared = [name for name in table if name in runs and name not in (PRICE, target, *ADDED_COLUMNS)]
        settings = pd.concat([runs[shared], table[shared]])
        settle(settings, settled_roles(runs))
        features = chosen_features(settings, target, None, job)
    features = chosen_features(runs, target, features, job)
    refuse_clash(features, ADDED_COLUMNS)

    runs, _ = as_of_today(runs, target, features, job)
    settings = table
    if job is None and (with_others := with_other_jobs(runs, target, features)) is not None:
        runs, job, settings = with_others, "job", table.assign(job=job_name(runs))

    space = _SearchSpace(
        runs, settings, features, Auto(job, seed, target, settled_roles(runs), instance_types)
    )
    ranking = (
        _rank_for_accuracy(space, seed) if goal == "accuracy" else _rank_for_best(space, table, goal, seed)
    )
    if ranking.reason_to_stop is not None:
        message = f"More runs are unlikely to pay: {ranking.reason_to_stop}."
        warnings.warn(message, EnoughRunsWarning, stacklevel=3)

    table["predicted"] = space.predicted()[space.setting_of_candidate]
    table["success_chance"] = space.success[space.setting_of_candidate]
    table["gain"] = ranking.gain
    table["worth_running"] = ranking.worth_running
    return table.iloc[ranking.order]


def _rank_for_accuracy(space: _SearchSpace, seed: int) -> _Ranking:
    """Rank a shortlist by the reduction of the error, and the other settings by the width of their interval."""
    widths = space.prediction.quantile(0.9) - space.prediction.quantile(0.1)
    widest_first = np.argsort(-widths, kind="stable")
    shuffled = np.random.default_rng(seed).permutation(len(space.Z))
    shortlist = np.union1d(widest_first[:N_WIDEST], shuffled[:SHORTLIST_SIZE])
    batch, reductions = _error_reductions(
        space.model.posterior, space.Z[shortlist], space.discounted_success[shortlist]
    )

    setting_rank = len(shortlist) + np.argsort(widest_first)
    setting_rank[shortlist[batch]] = np.arange(len(shortlist))
    setting_gain = np.zeros(len(space.Z))
    setting_gain[shortlist] = reductions

    # If several candidates have one setting, the first gets the gain, and the others come last.
    settings = space.setting_of_candidate
    is_duplicate = pd.Series(settings).duplicated().to_numpy()
    order = _sort_by(is_duplicate, setting_rank[settings])
    gain = np.where(is_duplicate, 0, setting_gain[settings])

    worth_running = gain >= MIN_ERROR_REDUCTION if space.has_enough_runs_to_stop() else gain > 0
    reason_to_stop = None
    if not worth_running.any():
        reason_to_stop = f"the best would lower the error by {100 * gain.max():.2g} percentage points"
    return _Ranking(order, gain, worth_running, reason_to_stop)


def _rank_for_best(space: _SearchSpace, candidates: pd.DataFrame, goal: str, seed: int) -> _Ranking:
    """Rank a shortlist by the chance of finding a near-best setting, and the rest by an optimistic cost."""
    if not space.target_is_positive:
        raise InputError(f"To find the {goal} run, the target must be above 0 in every run.")
    price = cluster_prices(candidates, above_zero=True) if goal == "cheapest" else np.ones(len(candidates))
    settings = space.setting_of_candidate
    success = space.discounted_success[settings]
    optimistic_y = space.prediction.quantile(OPTIMISTIC_QUANTILE)[settings]
    optimistic_log_cost = optimistic_y + np.log(price) - np.log(success + MIN_SUCCESS)
    shortlist = _sort_by(optimistic_log_cost, settings)[:SHORTLIST_SIZE]

    incumbent_Z, incumbent_price = _incumbents(space, price, goal)
    is_near_best = _draw_near_best(
        space.model.posterior,
        Z=np.vstack([space.Z[settings[shortlist]], incumbent_Z]),
        price=np.append(price[shortlist], incumbent_price),
        success=np.append(success[shortlist], np.ones(len(incumbent_Z))),
        seed=seed,
    )
    is_found = is_near_best[:, len(shortlist) :].any(axis=1, keepdims=True)  # by a run already made
    gain = np.zeros(len(candidates))
    gain[shortlist] = (is_near_best[:, : len(shortlist)] & ~is_found).mean(axis=0)
    order = _sort_by(-gain, space.is_tried[settings], optimistic_log_cost, settings)

    if is_found.mean() >= STOP_CHANCE and space.has_enough_runs_to_stop():
        # The model's own chance is not quoted. It leaves out cliffs that no run has reached, so it is too high.
        reason = f"one already made is more likely than not within {NEAR:.0%} of the {goal}, but that is not certain"
        return _Ranking(order, gain, np.zeros(len(gain), dtype=bool), reason)
    worth_running = gain >= min(MIN_FINDING_CHANCE, gain.max())
    return _Ranking(order, gain, worth_running, reason_to_stop=None)


def _incumbents(space: _SearchSpace, candidate_price: np.ndarray, goal: str) -> tuple[np.ndarray, np.ndarray]:
    """The best of the settings at which the job has succeeded, encoded, and their prices."""
    price_of_setting = _prices_of_run_settings(space, candidate_price, goal)
    priced = sorted(setting for setting, price in price_of_setting.items() if price > 0)
    n_unpriced = len(price_of_setting) - len(priced)
    if n_unpriced:
        warnings.warn(
            f"{n_unpriced} of the settings already run have no {PRICE}, so they do not count as the cheapest so far.",
            DataWarning,
            stacklevel=5,
        )
    if not priced:
        return space.Z[:0], np.empty(0)
    Z = np.array(priced)
    price = np.array([price_of_setting[setting] for setting in priced])
    log_cost = space.model.posterior.predict(Z).quantile(0.5) + np.log(price)
    best = np.argsort(log_cost)[:MAX_INCUMBENTS]
    return Z[best], price[best]


def _prices_of_run_settings(
    space: _SearchSpace, candidate_price: np.ndarray, goal: str
) -> dict[tuple[float, ...], float]:
    """The price of each comparable run's setting: that of its cheapest candidate, or else the run's own, or NaN."""
    is_comparable = _comparable_runs(space)
    if goal != "cheapest":
        run_price = np.ones(is_comparable.sum())
    elif PRICE in space.runs:
        run_price = numbers(space.runs[PRICE][is_comparable], "Give dollars an hour for the whole cluster.")
    else:
        run_price = np.full(is_comparable.sum(), np.nan)

    lowest_price = pd.Series(candidate_price).groupby(space.setting_of_candidate).min()
    offered = {tuple(z): price for z, price in zip(space.Z, lowest_price, strict=True)}
    run_settings = [tuple(z) for z in space.run_Z[is_comparable]]
    return {
        setting: offered.get(setting, price) for setting, price in zip(run_settings, run_price, strict=True)
    }


def _comparable_runs(space: _SearchSpace) -> np.ndarray:
    """Whether each run may count as the best so far.

    It must be a succeeded run of this job. If all candidates share a number, such as the size of the input,
    the run must not have less of it. Otherwise a run on a sample of the input would seem the fastest.
    """
    is_comparable = space.is_own & space.succeeded
    if len(space.Z) == 1:
        return is_comparable
    is_shared_number = (np.ptp(space.Z, axis=0) == 0) & ~space.model.encoder.categorical
    is_full_size = (space.run_Z[:, is_shared_number] >= space.Z[0, is_shared_number]).all(axis=1)
    return is_comparable & is_full_size


def _sort_by(*keys: np.ndarray) -> np.ndarray:
    """The indices that sort by the first key, with ties broken by the next ones."""
    return np.lexsort(keys[::-1])


def _error_reductions(
    posterior: JobPosterior, Z: np.ndarray, success: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rank settings greedily by how much a run reduces the mean predictive variance (Cohn et al. 1996).

    A run at j reduces the variance at i by cov(i, j)^2 / (cov(j, j) + sigma^2), whatever its result is. A setting's
    chance of `success` weights both the error there and the gain of a run there.

    Returns:
        The order, and each setting's reduction of the root mean square error of y. Each of the first BATCH_SIZE
        assumes that those before it have been run.
    """
    # The law of total covariance: that around each component's mean, plus that of the means.
    prediction = posterior.predict(Z)
    covariance = posterior.covariance(Z) + np.cov(prediction.means.T, aweights=prediction.weights, bias=True)
    reductions = np.zeros(len(Z))
    batch = []
    is_waiting = np.ones(len(Z), dtype=bool)
    for _ in range(min(BATCH_SIZE, len(Z))):
        variances = covariance.diagonal().clip(0) + posterior.noise_variance
        mse_before = np.average(variances, weights=success)
        mse_reductions = np.average(covariance**2, axis=0, weights=success) / variances
        mse_after = (mse_before - mse_reductions).clip(0)
        expected = success * (np.sqrt(mse_before) - np.sqrt(mse_after))
        reductions[is_waiting] = expected[is_waiting]

        best = int(np.where(is_waiting, reductions, -np.inf).argmax())
        batch.append(best)
        is_waiting[best] = False
        covariance = covariance - np.outer(covariance[best], covariance[best]) / variances[best]

    rest = np.flatnonzero(is_waiting)
    rest = rest[np.argsort(-reductions[rest], kind="stable")]
    return np.concatenate([batch, rest]).astype(int), reductions


def _draw_near_best(
    posterior: JobPosterior, Z: np.ndarray, price: np.ndarray, success: np.ndarray, seed: int
) -> np.ndarray:
    """Tell for N_DRAWS draws of f which settings succeed, and are within NEAR of the lowest price times target.

    A draw is the mean of a random component, plus a deviation that follows Student's t. Each setting has its own
    factor on the normal deviation, because a surprise, such as a cliff, is local.
    """
    rng = np.random.default_rng(seed)
    prediction = posterior.predict(Z)
    means = rng.choice(prediction.means, N_DRAWS, p=prediction.weights)
    L = np.linalg.cholesky(posterior.covariance(Z) + JITTER * np.eye(len(Z)))
    t_factors = np.sqrt(DRAW_DF / rng.chisquare(DRAW_DF, means.shape))
    log_targets = means + t_factors * (rng.normal(size=means.shape) @ L.T)
    log_costs = np.where(rng.random(means.shape) < success, log_targets + np.log(price), np.inf)
    return np.isfinite(log_costs) & (log_costs <= log_costs.min(axis=1, keepdims=True) + np.log1p(NEAR))


def _job_of_candidates(candidates: pd.DataFrame, X: pd.DataFrame, job: str) -> Hashable:
    """The job that the candidates name. They need not name it if the runs, X, are of one job."""
    if job not in candidates and X[job].nunique() == 1:
        return X[job].iloc[0]
    names = feature_table(candidates, [job], names=[job])[job].unique()
    if len(names) > 1:
        raise InputError(f"The candidates are of {len(names)} jobs. Ask for one job at a time.")
    return names[0]
