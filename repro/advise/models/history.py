"""One job's runs in the order of their dates, and what they show of today: its input, its cluster and its rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from repro.advise.models.run_series import DAYS_PER_WEEK, DAYS_PER_YEAR, run_series
from repro.advise.models.tracking import Change, Tracker
from repro.tables.meanings import column_with, run_dates, settled_roles
from repro.tables.roles import Role, TargetKind, feature_role, feature_roles, target_kind
from repro.tables.values import has_failed, is_amount, measured, statuses

ByDay = TypeVar("ByDay", pd.Series, pd.DataFrame)

INPUT_AND_CLUSTER = (Role.SIZE, Role.NODES, Role.MACHINE, Role.CORES, Role.MEMORY)
DAYS_PER_MONTH = DAYS_PER_YEAR / 12
MIN_DAYS = (
    2  # runs that are closer together are one experiment, in which the last is no more today's than the first
)
MIN_RECENT_RUNS = 3  # for a job that runs less often than daily, these stand for a week
MONTH_WEEKS = 5  # whole weeks that hold a month
RATE_DAYS = 28  # whole weeks, which show how often the job runs
ONE_OFF_RATIO = 1.5  # an input this many times the present level may be a one-off
MIN_RUNS_ON_EACH_SIDE = 2  # of a change, for one cluster to show it
MAX_SIZE_RATIO = 1.25  # between inputs that count as similar
# A gap is a pause if it is longer than this many days, and than this many usual gaps.
MIN_PAUSE_DAYS = 21
MIN_PAUSE_GAPS = 4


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
        if (
            dates.iloc[order[0]] > dates.iloc[order[-1]]
        ):  # the newest is first, and so among the runs of one day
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
        succeeded = self.runs[(statuses(self.runs) == "succeeded").to_numpy()]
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
        return float(_last_weeks(runs_by_day, 1).median() * DAYS_PER_MONTH / gaps.mean())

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
        values = np.where((statuses(self.runs) == "succeeded").to_numpy() & (values > 0), values, np.nan)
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


def features_with(runs: pd.DataFrame, features: Sequence[str], role: Role) -> list[str]:
    """List the numeric features that have a role."""
    settled = settled_roles(runs)
    return [name for name in features if is_amount(runs[name]) and feature_role(name, settled) is role]


def input_and_cluster(runs: pd.DataFrame) -> list[str]:
    """List the columns that give a run's input and cluster, whether or not they vary."""
    return [name for role in INPUT_AND_CLUSTER if (name := column_with(runs, role))]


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
