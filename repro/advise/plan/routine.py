"""What a job's runs show of its routine: the cluster that it runs on today, and how often it runs."""

from dataclasses import dataclass

import pandas as pd

from repro.advise.models.run_series import DAYS_PER_YEAR
from repro.advise.plan.dated_runs import DatedRuns, dates_of, follow, input_and_cluster, number_clusters
from repro.advise.plan.question import Question, succeeded_runs
from repro.tables.meanings import settled_roles
from repro.tables.roles import Role, feature_role

DAYS_PER_MONTH = DAYS_PER_YEAR / 12
LATEST_RUNS = 7  # today's cluster is the one that most of these had
# Runs that are fewer, or closer together, may be an experiment and no schedule.
MIN_RUNS = 4
MIN_DAYS = 3
RECENT_DAYS = 90  # these show how often the job runs


@dataclass(frozen=True)
class Routine:
    """The result of `routine_of`. What the runs do not show is None.

    Attributes:
        today: the last run on today's cluster.
        runs_per_month: how often the job has run of late.
        history: the runs by date, if the job runs on a schedule.
    """

    today: pd.Series | None = None
    runs_per_month: float | None = None
    history: DatedRuns | None = None


def size_features(question: Question) -> list[str]:
    """List the features that give the size of the input."""
    settled = settled_roles(question.runs)
    return [name for name in question.features if feature_role(name, settled) is Role.SIZE]


def routine_of(question: Question) -> Routine:
    """Find a job's routine.

    Args:
        question: its target is `runtime_s`.

    Returns:
        The routine. A job has a schedule if its runs span some days, and most of the latest had one cluster.
    """
    runs = question.own_with_left_out()
    succeeded = succeeded_runs(runs).dropna(subset=question.features)
    if succeeded.empty:
        return Routine()
    clusters = number_clusters(succeeded, question.features, size_features(question))
    routine = Routine(today=succeeded.iloc[-1] if clusters.nunique() == 1 else None)

    dates = dates_of(runs)
    if dates is None:
        return routine
    dates = dates.dropna().sort_values(kind="stable")
    latest = clusters.reindex(dates.index).dropna().tail(LATEST_RUNS)
    counts = latest.value_counts()
    days = (dates.iloc[-1] - dates) / pd.Timedelta(days=1)
    if len(latest) < MIN_RUNS or days.max() < MIN_DAYS or counts.max() <= len(latest) / 2:
        return routine
    recent = days.tail(max((days <= RECENT_DAYS).sum(), MIN_RUNS))
    features = list(dict.fromkeys([*question.features, *input_and_cluster(runs)]))
    return Routine(
        today=runs.loc[latest[latest == counts.idxmax()].index[-1]],
        runs_per_month=DAYS_PER_MONTH * (len(recent) - 1) / recent.max() if recent.max() else None,
        history=follow(runs.loc[dates.index], dates, features),
    )
