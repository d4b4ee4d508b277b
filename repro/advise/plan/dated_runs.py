"""One job's runs in the order of their dates, with what the earlier runs predicted for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from repro.advise.models.run_series import DAYS_PER_WEEK, run_series
from repro.advise.models.tracking import Change, Tracker
from repro.tables.meanings import column_with, run_dates, settled_roles
from repro.tables.roles import Role, feature_role
from repro.tables.values import is_amount, measured, statuses

INPUT_AND_CLUSTER = (Role.SIZE, Role.NODES, Role.MACHINE, Role.CORES, Role.MEMORY)
MIN_RUNS_ON_EACH_SIDE = 2  # of a change, for one cluster to show it
MAX_SIZE_RATIO = 1.25  # between inputs that count as similar
# A gap is a pause if it is longer than this many days, and than this many usual gaps.
MIN_PAUSE_DAYS = 21
MIN_PAUSE_GAPS = 4


@dataclass(frozen=True)
class DatedRuns:
    """The result of `follow`.

    Attributes:
        runs: the job's runs, the oldest first.
        dates: the date of each, or None if the table has no dates.
        roles: the role of each feature.
        tracker: has followed the logarithm of `runtime_s`.
    """

    runs: pd.DataFrame
    dates: pd.Series | None
    roles: dict[str, Role]
    tracker: Tracker

    def feature_with(self, role: Role) -> str | None:
        """Name the first feature that has a role, and a value in some run."""
        names = [name for name, own in self.roles.items() if own is role and self.runs[name].notna().any()]
        return next(iter(names), None)

    def clusters(self) -> np.ndarray:
        """Give each run the number of its cluster."""
        sizes = [name for name, role in self.roles.items() if role is Role.SIZE]
        return number_clusters(self.runs.ffill(), list(self.roles), sizes).to_numpy()

    def is_like_for_like(self, change: Change) -> bool:
        """Whether one cluster ran similar inputs before and after a change. If not, they may be its cause."""
        starts = [each.start for each in self.tracker.changes]
        previous = max((start for start in starts if start < change.start), default=0)
        following = min((start for start in starts if start > change.start), default=len(self.runs))
        size = self.feature_with(Role.SIZE)
        runs = pd.DataFrame({"cluster": self.clusters(), "size": 1.0})
        if size:
            runs["size"] = self.runs[size].astype(float).ffill().bfill().to_numpy()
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


def number_clusters(runs: pd.DataFrame, features: Sequence[str], sizes: Sequence[str]) -> pd.Series:
    """Give one number to the runs that agree in every feature but `sizes` and the mappers, which follow the input."""
    settings = [name for name in features if name not in [*sizes, "mappers"]]
    if not settings:
        return pd.Series(0, runs.index)
    return runs.groupby(settings, observed=True, dropna=False).ngroup()


def input_and_cluster(runs: pd.DataFrame) -> list[str]:
    """List the columns that give a run's input and cluster, whether or not they vary."""
    return [name for role in INPUT_AND_CLUSTER if (name := column_with(runs, role))]


dates_of = run_dates


def _without_pauses(days: np.ndarray) -> np.ndarray:
    """Shorten each pause by whole weeks. No run shows that a drift went on in it."""
    gaps = np.diff(days, prepend=days[0])
    usual_gap = np.median(gaps[gaps > 0]) if gaps.any() else 0
    is_pause = gaps > max(MIN_PAUSE_DAYS, MIN_PAUSE_GAPS * usual_gap)
    weeks = np.where(is_pause, (gaps - usual_gap) // DAYS_PER_WEEK, 0)
    return days - DAYS_PER_WEEK * weeks.cumsum()


def follow(runs: pd.DataFrame, dates: pd.Series | None, features: Sequence[str]) -> DatedRuns:
    """Sort one job's runs, and predict each from the succeeded runs before it.

    Args:
        runs: at least one run, with `runtime_s`.
        dates: the date of each run, with no blank. With None, the rows are taken to be in order, a day apart.
        features: the columns that give the input and the cluster.

    Returns:
        The sorted runs and their predictions.
    """
    days = np.arange(len(runs), dtype=float)
    if dates is not None:
        order = np.arange(len(runs))
        if dates.iloc[0] > dates.iloc[-1]:  # the newest is first, and so it is among the runs of one day
            order = order[::-1]
        order = order[dates.to_numpy()[order].argsort(kind="stable")]
        runs = runs.iloc[order]
        dates = dates.iloc[order]
        days = _without_pauses(((dates - dates.iloc[0]) / pd.Timedelta(days=1)).to_numpy())

    settled = settled_roles(runs)
    roles = {
        name: feature_role(name, settled) if is_amount(runs[name]) else Role.MACHINE for name in features
    }
    seconds = measured(runs, "runtime_s", "It is a time.")
    seconds = np.where(statuses(runs) == "succeeded", seconds, np.nan)
    return DatedRuns(runs, dates, roles, Tracker(run_series(days, seconds, runs[list(features)], roles)))
