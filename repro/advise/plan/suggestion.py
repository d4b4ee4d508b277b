"""`suggest`: rank candidates by what one more run of each is expected to gain."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from repro.advise.models.attached import with_other_jobs
from repro.advise.models.gp.estimator import Auto, one_blas_thread
from repro.advise.models.recent_runs import as_of_today
from repro.advise.plan.expected_gain import NEAR, error_reductions, near_best_chances
from repro.advise.plan.prices import cluster_prices
from repro.advise.plan.search_space import SearchSpace
from repro.errors import DataWarning, EnoughRunsWarning, InputError, choices
from repro.tables.attachments import JOB, attached, job_name
from repro.tables.column_option import Columns
from repro.tables.columns import PRICE
from repro.tables.interpreting import interpret
from repro.tables.meanings import settle, settled_roles
from repro.tables.values import chosen_features, numbers, refuse_clash, require_table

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


@dataclass(frozen=True)
class _Ranking:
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
    if job is None and (all_jobs := with_other_jobs(runs, target, features)) is not None:
        runs, job, settings = all_jobs, "job", table.assign(job=job_name(runs))

    space = SearchSpace(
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


def _rank_for_accuracy(space: SearchSpace, seed: int) -> _Ranking:
    """Rank a shortlist by the reduction of the error, and the other settings by the width of their interval."""
    widths = space.prediction.quantile(0.9) - space.prediction.quantile(0.1)
    widest_first = np.argsort(-widths, kind="stable")
    shuffled = np.random.default_rng(seed).permutation(len(space.Z))
    shortlist = np.union1d(widest_first[:N_WIDEST], shuffled[:SHORTLIST_SIZE])
    result = error_reductions(space.model.posterior, space.Z[shortlist], space.discounted_success[shortlist])

    setting_rank = len(shortlist) + np.argsort(widest_first)
    setting_rank[shortlist[result.order]] = np.arange(len(shortlist))
    setting_gain = np.zeros(len(space.Z))
    setting_gain[shortlist] = result.reductions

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


def _rank_for_best(space: SearchSpace, candidates: pd.DataFrame, goal: str, seed: int) -> _Ranking:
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
    chances = near_best_chances(
        space.model.posterior,
        Z=np.vstack([space.Z[settings[shortlist]], incumbent_Z]),
        price=np.append(price[shortlist], incumbent_price),
        success=np.append(success[shortlist], np.ones(len(incumbent_Z))),
        tried=np.repeat([False, True], [len(shortlist), len(incumbent_Z)]),
        seed=seed,
    )
    gain = np.zeros(len(candidates))
    gain[shortlist] = chances.by_setting[: len(shortlist)]
    order = _sort_by(-gain, space.is_tried[settings], optimistic_log_cost, settings)

    if chances.already_found >= STOP_CHANCE and space.has_enough_runs_to_stop():
        # The model's own chance is not quoted. It leaves out cliffs that no run has reached, so it is too high.
        reason = f"one already made is more likely than not within {NEAR:.0%} of the {goal}, but that is not certain"
        return _Ranking(order, gain, np.zeros(len(gain), dtype=bool), reason)
    worth_running = gain >= min(MIN_FINDING_CHANCE, gain.max())
    return _Ranking(order, gain, worth_running, reason_to_stop=None)


def _incumbents(space: SearchSpace, candidate_price: np.ndarray, goal: str) -> tuple[np.ndarray, np.ndarray]:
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
    space: SearchSpace, candidate_price: np.ndarray, goal: str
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


def _comparable_runs(space: SearchSpace) -> np.ndarray:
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
