"""One job's runs in the order of their dates, and what they show of today: its input, cluster, rate and speed."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from repro.advise.models.tracking import (
    DAYS_PER_WEEK,
    DAYS_PER_YEAR,
    DRIFT,
    MAX_CATEGORIES,
    MIN_RUNS_OF_CHANGE,
    WINDOW_RUNS,
    Change,
    Tracker,
    run_series,
)
from repro.errors import DataWarning, InputError
from repro.tables.meanings import (
    JOB,
    attached,
    feature_with,
    is_amount,
    run_dates,
    settled_roles,
)
from repro.tables.roles import Role, TargetKind, feature_role, feature_roles, target_kind
from repro.tables.values import has_failed, measured, numbers, require_columns, rows_by_job, statuses

ByDay = TypeVar("ByDay", pd.Series, pd.DataFrame)

INPUT_AND_CLUSTER = (Role.SIZE, Role.NODES, Role.MACHINE, Role.CORES, Role.MEMORY)
DAYS_PER_MONTH = DAYS_PER_YEAR / 12
# Runs that are closer together are one experiment, in which the last is no more today's than the first.
MIN_DAYS = 2
MIN_RECENT_RUNS = 3  # for a job that runs less often than daily, these stand for a week
MONTH_WEEKS = 5  # whole weeks that hold a month
RATE_DAYS = 28  # whole weeks, which show how often the job runs
ONE_OFF_RATIO = 1.5  # an input this many times the present level may be a one-off
MIN_RUNS_ON_EACH_SIDE = 2  # of a change, for one cluster to show it
MAX_SIZE_RATIO = 1.25  # between inputs that count as similar
# A gap is a pause if it is longer than this many days, and than this many usual gaps.
MIN_PAUSE_DAYS = 21
MIN_PAUSE_GAPS = 4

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
# Failures that are now this many times as likely as they were are not due to the cluster.
NEW_TROUBLE_RATIO = 2


@dataclass(frozen=True)
class History:
    """One job's runs, the oldest first. `History.of` makes it.

    Attributes:
        runs: the runs, with their index. If some have a date, those without one are left out.
        dates: the date of each, or None if the table has no dates. The rows are then taken to be a day apart.
        target: the column to follow.
        features: the columns that explain it.
    """

    runs: pd.DataFrame
    dates: pd.Series | None
    target: str
    features: list[str]

    @classmethod
    def of(cls, runs: pd.DataFrame, features: Sequence[str], target: str = "runtime_s") -> Self:
        """Sort one job's runs by their dates."""
        dates = run_dates(runs)
        if dates is None or dates.isna().all():
            return cls(runs, None, target, list(features))
        order = np.flatnonzero(dates.notna())
        # If the newest is first, that is so among the runs of one day too.
        if dates.iloc[order[0]] > dates.iloc[order[-1]]:
            order = order[::-1]
        order = order[dates.to_numpy()[order].argsort(kind="stable")]
        return cls(runs.iloc[order], dates.iloc[order], target, list(features))

    def only(self, positions: np.ndarray) -> Self:
        """Keep some of the runs."""
        dates = None if self.dates is None else self.dates.iloc[positions]
        return replace(self, runs=self.runs.iloc[positions], dates=dates)

    @cached_property
    def days(self) -> np.ndarray:
        """The days from the first run to each."""
        if self.dates is None:
            return np.arange(len(self.runs), dtype=float)
        return ((self.dates - self.dates.iloc[0]) / pd.Timedelta(days=1)).to_numpy()

    @property
    def spans_days(self) -> bool:
        """Whether the runs have dates that are days apart. Only then do the later ones stand for today."""
        return self.dates is not None and round(self.days[-1]) >= MIN_DAYS

    @cached_property
    def sizes(self) -> list[str]:
        """The features that give the size of the input."""
        return features_with(self.runs, self.features, Role.SIZE)

    @cached_property
    def clusters(self) -> np.ndarray:
        """A number for each run, which is the same for runs that differ only in their input."""
        settings = [name for name in self.features if name not in self._input_columns]
        if not settings:
            return np.zeros(len(self.runs), dtype=int)
        return self.runs[settings].ffill().groupby(settings, observed=True, dropna=False).ngroup().to_numpy()

    @cached_property
    def is_over(self) -> np.ndarray:
        """Whether each row has a run's outcome. A failed try that was retried has not, nor has a run in progress."""
        return (statuses(self.runs) != "incomplete").to_numpy() & ~is_retried(self.runs)

    @cached_property
    def failed(self) -> np.ndarray:
        """Whether each run failed or was killed."""
        return has_failed(self.runs)

    @cached_property
    def is_on_todays_cluster(self) -> np.ndarray:
        """Whether each run had the cluster of `todays_run`."""
        return self.clusters == self.clusters[self.todays_run]

    @cached_property
    def todays_run(self) -> int:
        """The position of the last run on today's cluster. That is the last one to be used twice in a row."""
        runs = np.flatnonzero(self.is_over)
        repeats = runs[1:][np.diff(self.clusters[runs]) == 0]
        cluster = self.clusters[repeats[-1] if len(repeats) else -1]
        return int(np.flatnonzero(self.clusters == cluster)[-1])

    @cached_property
    def week_inputs(self) -> pd.DataFrame:
        """The inputs of the last week by their day, the smallest first.

        One that is far above the present level is left out, as a backfill is, unless it comes every week.
        """
        if self._inputs.empty:
            return self._inputs
        sizes = self._inputs[self.sizes[0]]
        week = _last_weeks(self._inputs, 1).sort_values(self.sizes[0])
        # The level rises within two runs, and falls within half a week.
        lasting = min(_last_weeks(sizes, 1).median(), _last_weeks(sizes, MONTH_WEEKS).median())
        limit = ONE_OFF_RATIO * max(sizes.tail(MIN_RECENT_RUNS).median(), lasting)

        def is_weekly(day: float) -> bool:
            since = sizes[(sizes.index > day - DAYS_PER_WEEK - 0.5) & (sizes.index < day)]
            a_week_before = since[since.index < day - DAYS_PER_WEEK + 0.5]
            if day < DAYS_PER_WEEK - 0.5:  # the runs are too few to tell, so any two will do
                return (sizes > limit).sum() > 1
            return bool((a_week_before > limit).any() and (since <= limit).any())

        return week[[size <= limit or is_weekly(day) for day, size in week[self.sizes[0]].items()]]

    @cached_property
    def month_inputs(self) -> pd.DataFrame:
        """The inputs of the last five weeks, the smallest first, or the last week's if the input has moved."""
        if self._inputs.empty:
            return self._inputs
        size = self.sizes[0]
        month = _last_weeks(self._inputs, MONTH_WEEKS).sort_values(size)
        has_moved = (
            not 1 / MAX_SIZE_RATIO < self.week_inputs[size].median() / month[size].median() < MAX_SIZE_RATIO
        )
        return (self.week_inputs if has_moved else month)[self.sizes]

    @cached_property
    def today(self) -> dict[str, Any]:
        """Each feature's value today, as far as the runs show it.

        The input is the largest of `week_inputs`, since a cluster must do for every day of the week.
        Without dates that span days, it is the largest that succeeded, and only features that never varied are known.
        """
        if self.spans_days:
            settings = self.runs[self.features].ffill().iloc[[self.todays_run]].dropna(axis="columns")
            values = {name: column.iloc[0] for name, column in settings.items()}
            return values | {
                name: column.iloc[-1] for name, column in self.week_inputs.items() if len(column)
            }
        distinct = {name: self.runs[name].dropna().unique() for name in self.features}
        values = {name: each[0] for name, each in distinct.items() if len(each) == 1}
        succeeded = succeeded_runs(self.runs)
        return values | {name: succeeded[name].max() for name in self.sizes if succeeded[name].notna().any()}

    @cached_property
    def last_month(self) -> np.ndarray:
        """The positions of the runs that are over, from the one nearest to four weeks before the last."""
        runs = np.flatnonzero(self.is_over)
        first = np.abs(self.days[-1] - RATE_DAYS - self.days[runs]).argmin()
        return runs[max(min(first, len(runs) - 1 - MIN_RECENT_RUNS), 0) :]

    def runs_per_month(self, table_dates: pd.Series | None) -> float | None:
        """Tell how often the job runs, given the dates of all the table's runs.

        The result is 0 if the job has stopped, and None if the dates do not span days.
        """
        if self.dates is None or table_dates is None or not self.is_over.any():
            return None
        days_ago = (table_dates.max() - self.dates[self.is_over]) / pd.Timedelta(days=1)
        if not self.spans_days:  # It has no schedule, so only its runs of the last weeks count.
            table_days = min((table_dates.max() - table_dates.min()).days + 1, RATE_DAYS)
            return (
                None
                if table_days <= MIN_DAYS
                else (days_ago < table_days).sum() * DAYS_PER_MONTH / table_days
            )
        # A day begins some hours before the first run's time, so that a run just before midnight keeps its day.
        runs_by_day = pd.Series(np.floor(self.days[self.last_month] + 0.4)).value_counts().sort_index()
        gaps = np.diff(runs_by_day.index)
        if len(gaps) == 0:
            return None
        gaps = gaps[gaps <= MIN_PAUSE_GAPS * np.median(gaps)]
        if days_ago.iloc[-1] > max(MIN_PAUSE_GAPS, 2 * gaps.max()):
            return 0
        # An unusual day is a backfill, or was cut short, unless it came a week earlier too.
        week = _last_weeks(runs_by_day, 1)
        week_before = runs_by_day.reindex(week.index - DAYS_PER_WEEK).fillna(week.median())
        daily_runs = np.median([week, week_before, np.full(len(week), week.median())], axis=0)
        return float(daily_runs.mean() * DAYS_PER_MONTH / gaps.mean())

    @cached_property
    def roles(self) -> dict[str, Role]:
        """The role of each feature that the tracker needs: the input's size, and whatever else varied."""
        settled = settled_roles(self.runs)
        kind = TargetKind.TIME if self.target == "runtime_s" else target_kind(self.target, settled)
        names = [name for name in self.features if name in self.sizes or self.runs[name].nunique() > 1]
        roles = feature_roles(sorted(names, key=str), kind, settled)
        return {name: role if is_amount(self.runs[name]) else Role.MACHINE for name, role in roles.items()}

    @cached_property
    def tracker(self) -> Tracker:
        """What the succeeded runs before each run predicted for it, and the lasting changes."""
        values = measured(self.runs, self.target, "The target must be numeric.")
        values = np.where(has_succeeded(self.runs) & (values > 0), values, np.nan)
        return Tracker(
            run_series(_without_pauses(self.days), values, self.runs[list(self.roles)], self.roles)
        )

    def is_like_for_like(self, change: Change) -> bool:
        """Whether one cluster ran similar inputs before and after a change. If not, they may be its cause."""
        starts = [each.start for each in self.tracker.changes]
        previous = max((start for start in starts if start < change.start), default=0)
        following = min((start for start in starts if start > change.start), default=len(self.runs))
        runs = pd.DataFrame({"cluster": self.clusters, "size": 1.0})
        if self.sizes:
            runs["size"] = self.runs[self.sizes[0]].astype(float).ffill().bfill().to_numpy()
        runs = runs[~np.isnan(self.tracker.series.y)]

        def sizes_by_cluster(first: int, last: int) -> pd.DataFrame:
            sizes = runs.loc[first:last].groupby("cluster")["size"].agg(["count", "min", "max"])
            return sizes[sizes["count"] >= MIN_RUNS_ON_EACH_SIDE]

        before = sizes_by_cluster(previous, change.start - 1)
        after = sizes_by_cluster(change.start, following - 1)
        before, after = before.align(after, join="inner", axis="index")
        has_grown = after["min"] > MAX_SIZE_RATIO * before["max"]
        has_shrunk = before["min"] > MAX_SIZE_RATIO * after["max"]
        return bool((~has_grown & ~has_shrunk).any())

    def name_of(self, position: int) -> str:
        """Name a run in a sentence: by its day, or else as in "run 12"."""
        if self.dates is None:
            return f"run {position + 1}"
        return f"{self.dates.iloc[position]:%Y-%m-%d}"

    @cached_property
    def _inputs(self) -> pd.DataFrame:
        """The known inputs of the runs that are over, by their day. There are none unless the dates span days."""
        inputs = self.runs[self._input_columns].set_axis(self.days)
        return inputs[self.is_over & self.spans_days & (inputs > 0).all(axis="columns").to_numpy()]

    @property
    def _input_columns(self) -> list[str]:
        """Hadoop's number of mappers follows the size of the input."""
        return [*self.sizes, *(name for name in self.features if name == "mappers" and self.sizes)]


def features_with(runs: pd.DataFrame, features: Sequence[str], *roles: Role) -> list[str]:
    """List the numeric features that have one of some roles, in the order of the roles."""
    settled = settled_roles(runs)
    return [
        name
        for role in roles
        for name in features
        if feature_role(name, settled) is role and is_amount(runs[name])
    ]


def has_succeeded(runs: pd.DataFrame) -> np.ndarray:
    """Tell for each run whether it succeeded."""
    return (statuses(runs) == "succeeded").to_numpy()


def succeeded_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Select the runs that succeeded."""
    return runs[has_succeeded(runs)]


def all_jobs(runs: pd.DataFrame) -> pd.DataFrame:
    """Give the table that one job's runs were selected from, or else those runs."""
    table = attached(runs, JOB)
    return runs if table is None else table


def input_and_cluster(runs: pd.DataFrame) -> list[str]:
    """List the columns that give a run's input and cluster, whether or not they vary."""
    return [name for role in INPUT_AND_CLUSTER if (name := feature_with(runs, role))]


def is_retried(runs: pd.DataFrame) -> np.ndarray:
    """Tell which rows are failed tries of a run that has a later `try_number`."""
    if not {"run_id", "try_number"} <= set(runs.columns):
        return np.full(len(runs), False)
    tries = runs.filter(["job", "run_id"]).assign(number=pd.to_numeric(runs["try_number"], errors="coerce"))
    last_tries = tries.groupby(list(tries)[:-1], observed=True)["number"].transform("max")
    return has_failed(runs) & (tries["number"] < last_tries).to_numpy()


def _last_weeks(by_day: ByDay, weeks: int) -> ByDay:
    """Half a day's margin keeps out the run of exactly so many weeks ago, whatever the minute at which it began."""
    is_recent = by_day.index > by_day.index[-1] - weeks * DAYS_PER_WEEK + 0.5
    return by_day.tail(max(is_recent.sum(), weeks * MIN_RECENT_RUNS))


def _without_pauses(days: np.ndarray) -> np.ndarray:
    """Shorten each pause by whole weeks. No run shows that a drift went on in it."""
    gaps = np.diff(days, prepend=days[0])
    usual_gap = np.median(gaps[gaps > 0]) if gaps.any() else 0
    is_pause = gaps > max(MIN_PAUSE_DAYS, MIN_PAUSE_GAPS * usual_gap)
    weeks = np.where(is_pause, (gaps - usual_gap) // DAYS_PER_WEEK, 0)
    return days - DAYS_PER_WEEK * weeks.cumsum()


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
    """Restate each job's target at today's speed, and give the `Recent` of each job whose dates span days.

    What has not lasted long enough to be a change of speed, such as a few slow or failed nights, is in the `Recent`.
    Left out are tries that were retried, runs in which a feature is blank, and outdated runs on an earlier cluster.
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


def _chance_of_another(is_bad: np.ndarray) -> float:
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
    # A first run on a cluster shows that cluster, and is no surprise.
    is_new &= pd.Series(thinned.clusters).duplicated().to_numpy()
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
    failures = _count_at_end(history.failed[history.is_over])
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

    slow_chance = _chance_of_another(is_slow) if ratio > 1 else 0.0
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
    failed = history.failed
    is_left = ~history.is_on_todays_cluster & (np.arange(len(failed)) < history.todays_run)
    is_outdated = np.full(len(failed), False)
    if not (~failed & ~is_left & history.is_over).any():
        return is_outdated, ""
    for cluster in np.unique(history.clusters[is_left & failed]):
        is_on_it = history.clusters == cluster
        if _chance_of_another(failed[is_on_it & history.is_over]) > 0.5:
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
    failed = history.failed[history.is_over & history.is_on_todays_cluster]
    if failed.all() or not history.failed[history.is_over].any():
        return None
    chance = _chance_of_another(failed)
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
