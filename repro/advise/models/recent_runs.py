"""Make a model of all a job's runs answer for today.

The earlier runs are restated at today's speed. What has not lasted long enough to be a change of speed, such as a few
slow or failed nights, weighs on the chances.
"""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from repro.advise.models.history import History, is_retried
from repro.advise.models.run_series import DAYS_PER_YEAR, DRIFT, MAX_CATEGORIES
from repro.advise.models.tracking import MIN_RUNS_OF_CHANGE, WINDOW_RUNS
from repro.errors import DataWarning, InputError
from repro.tables.meanings import run_dates
from repro.tables.roles import Role
from repro.tables.values import has_failed, is_amount, numbers, require_columns, rows_by_job

# Following a history takes a fit for each run. So a long one is thinned to its latest runs and some older ones.
LATEST_RUNS = 150
OLDER_RUNS = 250
MIN_DRIFT_T_VALUE = 3
MIN_SHARE_ON_ONE_CLUSTER = 0.5  # of the window's days. With less, a drift may be the effect of the clusters.

# A job is in one of these states, each with its share of bad runs, and with the share of jobs that are in it.
BAD_SHARES = np.array([0.01, 0.03, 0.1, 0.3, 0.6, 0.95])
STATE_PRIOR = np.array([0.6, 0.2, 0.08, 0.04, 0.03, 0.05])
# The chance that its state is drawn anew before a run. The worse it is, the sooner somebody mends it.
SWITCH_CHANCES = 0.01 + 0.1 * BAD_SHARES**2
PLAUSIBLE_EXPONENTS = (-1.25, -0.1)  # of the time in the nodes. At -1, twice the nodes take half the time
NEW_TROUBLE_RATIO = (
    2  # failures that are now this many times as likely as they were are not due to the cluster
)


@dataclass(frozen=True)
class Recent:
    """What one job's latest runs add to a model of all its runs.

    Attributes:
        history: the runs as they were measured.
        speed_ratio: today's time over that of the first run, for the same input and cluster.
        slow_chance: that the next run is as slow as the last few were, if those were unusual.
        slow_ratio: their time over the usual one.
        retry_chance: that the next run needs another try.
        retry_s: the seconds that it then loses.
        failure_chance: that the next run on today's cluster fails for good, or None if its runs show no change in that.
        doubts: sentences on how the latest runs contradict the earlier ones.
    """

    history: History
    speed_ratio: float
    slow_chance: float
    slow_ratio: float
    retry_chance: float
    retry_s: float
    failure_chance: float | None
    doubts: list[str]

    def limits(self, limit: float) -> list[tuple[float, float]]:
        """List what a usual run's time must be under for the next run to meet a limit, with the chance of each case."""
        speeds = [(1.0, 1 - self.slow_chance), (self.slow_ratio, self.slow_chance)]
        delays = [(0.0, 1 - self.retry_chance), (self.retry_s, self.retry_chance)]
        return [
            ((limit - delay_s) / ratio, speed_chance * delay_chance)
            for ratio, speed_chance in speeds
            for delay_s, delay_chance in delays
            if speed_chance * delay_chance > 0 and (delay_s == 0 or delay_s < limit)
        ]


def as_of_today(
    runs: pd.DataFrame, target: str, features: Sequence[str], job: str | None
) -> tuple[pd.DataFrame, dict[Hashable, Recent]]:
    """Prepare runs for a model of each job as it is today.

    Args:
        runs: a runs table.
        target: the column to predict.
        features: the columns to predict it from.
        job: the column that tells jobs apart, or None if the runs are of one.

    Returns:
        The runs with the target at today's speed, and the `Recent` of each job whose dates span days. Left out are
        tries that were retried, runs in which a feature is blank, and outdated runs on an earlier cluster.

    Raises:
        InputError: a column is missing, or no run has every feature.
    """
    require_columns(runs, [target, *features, *([job] if job else [])])
    factors = np.ones(len(runs))
    recents = {}
    if run_dates(runs) is not None:
        followed = [
            name for name in features if is_amount(runs[name]) or runs[name].nunique() <= MAX_CATEGORIES
        ]
        numbered = runs.reset_index(drop=True)
        for name, rows in rows_by_job(numbered, job).items():
            history = History.of(numbered.iloc[rows], followed, target)
            if history.spans_days and history.is_over.any():
                factors[history.runs.index], recents[name] = _follow(history)
    if np.nan_to_num(factors - 1).any():
        runs = runs.assign(**{target: factors * numbers(runs[target], "The target must be numeric.")})
    return _with_every_feature(runs[~is_retried(runs) & ~np.isnan(factors)], features), recents


def chance_of_another(is_bad: np.ndarray) -> float:
    """Compute the chance that the next run is bad, by the forward filter of a hidden Markov model (Rabiner 1989).

    After many good runs, one bad run is most likely a stray, and three in a row are most likely the new state.
    """
    belief = STATE_PRIOR
    for bad in is_bad[-WINDOW_RUNS:]:
        belief = belief * (BAD_SHARES if bad else 1 - BAD_SHARES)
        belief /= belief.sum()
        belief = belief * (1 - SWITCH_CHANCES) + belief @ SWITCH_CHANCES * STATE_PRIOR
    return float(belief @ BAD_SHARES)


def _with_every_feature(runs: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    is_blank = runs[list(features)].isna()
    has_blank = is_blank.any(axis="columns")
    if has_blank.any():
        names = " or ".join(map(str, is_blank.columns[is_blank.any()]))
        if has_blank.all():
            raise InputError(f"Every run lacks {names}. Name other features.")
        message = f"Left out {has_blank.sum()} of {len(runs)} runs, which have no {names}."
        warnings.warn(message, DataWarning, stacklevel=4)
    return runs[~has_blank.to_numpy()]


def _follow(history: History) -> tuple[np.ndarray, Recent]:
    """Give each run's factor to today's speed, or NaN if that is unknown, and sum up the latest runs."""
    positions = np.arange(len(history.runs))
    older = positions[:-LATEST_RUNS]
    followed = np.append(older[:: max(-(-len(older) // OLDER_RUNS), 1)], positions[-LATEST_RUNS:])
    thinned = history if len(followed) == len(positions) else history.only(followed)
    # A run that was not followed takes the factor of the last one before it that was.
    factors = np.exp(_log_factors(thinned))[np.searchsorted(followed, positions, side="right") - 1]

    tracker = thinned.tracker
    is_timed = ~np.isnan(tracker.series.y)
    is_new = np.arange(len(is_timed)) > max((change.found_at for change in tracker.changes), default=-1)
    is_new &= (
        pd.Series(thinned.clusters).duplicated().to_numpy()
    )  # a first run on a cluster shows that cluster
    ratios = np.exp(tracker.series.y - tracker.predicted)[is_timed]
    is_slow = ((tracker.series.y > tracker.high) & is_new)[is_timed]
    is_fast = ((tracker.series.y < tracker.low) & is_new)[is_timed]
    unusual = _count_at_end(is_slow) or _count_at_end(is_fast)
    ratio = float(np.median(ratios[-unusual:])) if unusual else 1.0

    doubts = []
    if unusual:
        subject = "The last run" if unusual == 1 else f"The last {unusual} runs"
        counted = (
            "The chances and intervals allow for it." if ratio > 1 else "These figures do not count on it."
        )
        doubts.append(
            f"{subject} took {ratio:.2g} times as long as the earlier ones predict. It is too soon to tell whether "
            f"that lasts. {counted}"
        )
    failures = _count_at_end(has_failed(history.runs)[history.is_over])
    if failures > 1:
        doubts.append(
            f"The last {failures} runs failed or were killed. Find out why before you rely on any cluster."
        )
    for size in history.sizes:
        blanks = _count_at_end(thinned.runs[size].isna().to_numpy()[is_timed])
        if blanks >= MIN_RUNS_OF_CHANGE:
            doubts.append(
                f"The last {blanks} runs have no {size}, so today's input and speed are known only roughly."
            )
    speed_ratio = factors[0]
    is_outdated, reason = _outdated_runs(history, thinned)
    factors[is_outdated] = np.nan
    doubts += filter(None, [reason])
    for size in history.sizes[:1]:
        last_size = history.runs[size][history.is_over].iloc[-1]
        if last_size > history.today.get(size, np.inf):
            doubts.append(
                f"The last run had a far larger {size}. It is taken for a one-off, until it comes again."
            )
    for doubt in doubts:
        warnings.warn(doubt, DataWarning, stacklevel=4)

    slow_chance = chance_of_another(is_slow) if ratio > 1 else 0.0
    retry_chance, retry_s = _retries(history)
    recent = Recent(
        history, speed_ratio, slow_chance, ratio, retry_chance, retry_s, _failure_chance(history), doubts
    )
    return factors, recent


def _log_factors(history: History) -> np.ndarray:
    """Give the logarithm of today's time over that of each run's own day."""
    tracker = history.tracker
    days = tracker.series.days
    log_factors = np.zeros(len(days))
    fit = tracker.fit
    if fit is None:
        return log_factors
    for change in tracker.changes:
        if history.is_like_for_like(change):
            log_factors[: change.start] += change.log_ratio

    drift = fit.coefficients[DRIFT]
    is_clear = abs(drift) > MIN_DRIFT_T_VALUE * np.sqrt(fit.covariance[DRIFT, DRIFT]) * fit.inflation()
    window_days = pd.Series(days[tracker.rows])
    longest_stay = window_days.groupby(history.clusters[tracker.rows]).agg(np.ptp).max()
    if is_clear and longest_stay >= MIN_SHARE_ON_ONE_CLUSTER * np.ptp(window_days):
        log_factors += drift * (days[-1] - days.clip(min=window_days.iloc[0])) / DAYS_PER_YEAR
    return log_factors


def _outdated_runs(history: History, thinned: History) -> tuple[np.ndarray, str]:
    """Find the succeeded runs on clusters that were left because, or when, the job changed. Say why in a sentence."""
    failed = has_failed(history.runs)
    is_left = history.clusters != history.clusters[history.todays_run]
    is_left &= np.arange(len(failed)) < history.todays_run
    is_outdated = np.full(len(failed), False)
    if not (~failed & ~is_left & history.is_over).any():
        return is_outdated, ""
    for cluster in np.unique(history.clusters[is_left & failed]):
        is_on_it = history.clusters == cluster
        if chance_of_another(failed[is_on_it & history.is_over]) > 0.5:
            is_outdated |= is_on_it & ~failed
    if is_outdated.any():
        return (
            is_outdated,
            "The last runs on an earlier cluster failed, so the ones that succeeded there are set aside.",
        )

    # After a single move, a change of the job cannot be told from the effect of the nodes, unless that is implausible.
    counters = [name for name, role in thinned.roles.items() if role is Role.NODES]
    fit = thinned.tracker.fit
    if (
        fit is None
        or list(set(thinned.roles) - set(thinned.sizes)) != counters
        or np.count_nonzero(np.diff(history.clusters)) != 1
    ):
        return is_outdated, ""
    (exponent,) = fit.coefficients[thinned.tracker.series.terms_of(counters)]
    if PLAUSIBLE_EXPONENTS[0] < exponent < PLAUSIBLE_EXPONENTS[1] or not is_left.any():
        return is_outdated, ""
    reason = (
        f"The time did not follow the change of {counters[0]} on {history.name_of(is_left.sum())}, so the job may have "
        "changed then too. The runs before that are set aside."
    )
    return is_left & ~failed, reason


def _failure_chance(history: History) -> float | None:
    """Only runs on today's cluster count, since failures on another may be that cluster's fault."""
    failed = has_failed(history.runs)[
        history.is_over & (history.clusters == history.clusters[history.todays_run])
    ]
    if failed.all() or not has_failed(history.runs)[history.is_over].any():
        return None
    chance = chance_of_another(failed)
    is_as_ever = failed.mean() <= chance <= NEW_TROUBLE_RATIO * failed.mean()
    return None if is_as_ever else chance


def _retries(history: History) -> tuple[float, float]:
    """Give the share of the last month's runs that were retried, and the usual time until their last try."""
    if history.dates is None or history.target != "runtime_s" or not is_retried(history.runs).any():
        return 0.0, 0.0
    run_ids = history.runs["run_id"].to_numpy()
    waited_s = (history.dates - history.dates.groupby(run_ids).transform("min")).dt.total_seconds()
    failed_s = history.runs["runtime_s"].where(is_retried(history.runs)).groupby(run_ids).transform("sum")
    lost_s = np.fmax(waited_s, failed_s).iloc[history.last_month]  # dates with no time of day show no wait
    return float((lost_s > 0).mean()), float(lost_s[lost_s > 0].median()) if lost_s.any() else 0.0


def _count_at_end(flags: np.ndarray) -> int:
    """Count the last values that are all true."""
    return int(np.logical_and.accumulate(flags[::-1]).sum())
