"""Restate a scheduled job's earlier runs at its speed today, so that a model does not average old and new."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from repro.advise.models.run_series import DAYS_PER_YEAR, DRIFT
from repro.advise.models.tracking import MIN_RUNS_OF_CHANGE
from repro.advise.plan.dated_runs import DatedRuns, dates_of
from repro.advise.plan.question import Question
from repro.advise.plan.routine import routine_of
from repro.errors import AssumptionWarning, DataWarning, InputError
from repro.tables.roles import Role
from repro.tables.values import has_failed, numbers

# Following a history takes a fit for each run. So a long one is thinned to its latest runs and some older ones.
LATEST_RUNS = 150
OLDER_RUNS = 250
MIN_DRIFT_T_VALUE = 3
MIN_FAILURES_IN_A_ROW = 2
MIN_SHARE_ON_ONE_CLUSTER = 0.5  # of the window's days. With less, a drift may be the effect of the clusters.


def at_todays_speed(question: Question) -> Question:
    """Scale the times of earlier runs, if the job has since become slower or faster for the same input and cluster.

    Args:
        question: any question.

    Returns:
        The question with the scaled times, and a warning. It is unchanged unless its target is the running time
        of a job on a schedule whose speed has clearly changed. There is also a warning if the latest runs failed,
        or were unusual in a way that has not lasted long enough to be a change.
    """
    if question.replayed is not None:
        return question
    try:
        timed = question.in_seconds()
    except InputError:  # the target is not a running time
        return question
    own = timed.own_with_left_out()
    dates = dates_of(own)
    if dates is None:
        return question
    by_date = dates.dropna().sort_values(kind="stable").index
    followed = _thinned(by_date)
    history = routine_of(replace(timed, runs=own.loc[followed], left_out=None)).history
    if history is None:
        return question
    for doubt in _latest_run_doubts(history):
        warnings.warn(doubt, DataWarning, stacklevel=2)
    log_factors = _log_factors(history)
    if not log_factors.any():
        return question

    warnings.warn(
        "The job's time has changed for the same input and cluster, so the earlier runs are scaled to its "
        "speed today. `repro review` shows the change.",
        AssumptionWarning,
        stacklevel=2,
    )
    # A run that was not followed takes the factor of the last one before it that was.
    dated_factors = pd.Series(np.exp(log_factors), followed[history.runs.index]).reindex(by_date).ffill()
    is_own = np.full(len(question.runs), True)
    if question.job:
        is_own = (question.runs["job"] == question.job).to_numpy(dtype=bool, na_value=False)
    factors = np.ones(len(question.runs))
    factors[is_own] = dated_factors.reindex(range(is_own.sum()), fill_value=1)
    times = factors * numbers(question.runs[question.target], "It is a time.")
    return replace(question, runs=question.runs.assign(**{question.target: times}))


def _latest_run_doubts(history: DatedRuns) -> list[str]:
    """Say how the latest runs contradict the earlier ones, from which the answer mostly comes."""
    doubts = []
    tracker = history.tracker
    errors = tracker.series.y - tracker.predicted
    is_timed = ~np.isnan(tracker.series.y)
    failed = has_failed(history.runs)
    failures = _count_at_end(failed[failed | is_timed])
    if failures >= MIN_FAILURES_IN_A_ROW:
        doubts.append(
            f"The last {failures} runs failed. If the job is broken, its chance of success is far "
            "lower than these figures say."
        )

    size = history.feature_with(Role.SIZE)
    blanks = _count_at_end(history.runs[size].isna().to_numpy()[is_timed]) if size else 0
    if blanks >= MIN_RUNS_OF_CHANGE:
        doubts.append(
            f"The last {blanks} runs have no {size}. So the job's speed today is known only roughly, and the "
            "intervals may be too narrow."
        )

    is_new = np.arange(len(errors)) > max((change.found_at for change in tracker.changes), default=-1)
    for is_outside in (tracker.series.y > tracker.high, tracker.series.y < tracker.low):
        count = _count_at_end((is_outside & is_new)[is_timed])
        if count:
            ratio = np.exp(np.median(errors[is_timed][-count:]))
            runs = "The last run" if count == 1 else f"The last {count} runs"
            doubts.append(
                f"{runs} took {ratio:.2g} times as long as the earlier ones predict. It is too soon to tell "
                "whether that lasts, and these figures assume that it does not."
            )
    return doubts


def _count_at_end(flags: np.ndarray) -> int:
    """Count the last values that are all true."""
    return int(np.logical_and.accumulate(flags[::-1]).sum())


def _thinned(by_date: pd.Index) -> pd.Index:
    """Choose the runs to follow, and list them in the table's order."""
    older = by_date[:-LATEST_RUNS]
    step = max(int(np.ceil(len(older) / OLDER_RUNS)), 1)
    return older[::step].append(by_date[-LATEST_RUNS:]).sort_values()


def _log_factors(history: DatedRuns) -> np.ndarray:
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
    longest_stay = window_days.groupby(history.clusters()[tracker.rows]).agg(np.ptp).max()
    if is_clear and longest_stay >= MIN_SHARE_ON_ONE_CLUSTER * np.ptp(window_days):
        log_factors += drift * (days[-1] - days.clip(min=window_days.iloc[0])) / DAYS_PER_YEAR
    return log_factors
