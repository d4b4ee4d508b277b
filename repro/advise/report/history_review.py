"""Judge each run of a history by the runs before it, and explain the findings in sentences."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from repro.advise.models.history import History, input_and_cluster
from repro.advise.models.tracking import MIN_RUNS, Change
from repro.advise.plan.deadline_outlook import outlook_columns
from repro.advise.plan.question import Deadline, deadline_in_seconds
from repro.advise.words import duration_text
from repro.errors import AssumptionWarning, DataWarning, InputError, TooFewRunsWarning, option
from repro.tables.columns import match_name
from repro.tables.meanings import column_with, run_dates
from repro.tables.roles import Role
from repro.tables.values import measured, statuses

REVIEW_COLUMNS = ["predicted_s", "low_s", "high_s", "unusual", "finding", "change_pct", "explanation"]
OUTLOOK_COLUMNS = [
    "is_missing",
    "miss_earliest",
    "miss_expected",
    "miss_latest",
    "nodes_needed",
    "nodes_chance",
    "outlook",
]
# The findings of runs that could not be judged.
TOO_FEW_RUNS = "too few runs"
NOT_JUDGED = (TOO_FEW_RUNS, "incomplete", "no time", "no date")

# A crashed run's log gives the input that it read until then, so its time can suit its input. It is still early if
# both are under this share of the least in the runs before it.
CUT_SHORT_SHARE = 0.5
CUT_SHORT_RUNS = 60


def review_runs(runs: pd.DataFrame, features: Sequence[str] | None, deadline: Deadline) -> pd.DataFrame:
    """Review each job of a table by itself. `repro.review` describes the arguments and the result."""
    _require_times(runs)
    names = [match_name(name, runs.columns) for name in features or input_and_cluster(runs)]
    if "runtime_s" in names:
        raise InputError("runtime_s is what is predicted, so it cannot be a feature.")
    labels = runs.index
    runs = runs.drop(columns=REVIEW_COLUMNS + OUTLOOK_COLUMNS, errors="ignore").reset_index(drop=True)
    dates = run_dates(runs)
    if dates is None:
        message = "The runs have no dates, so the rows are taken to be in order, the oldest first."
        warnings.warn(message, AssumptionWarning, stacklevel=3)
    elif dates.isna().any():
        message = f"{dates.isna().sum()} of {len(runs)} runs have no {dates.name}, so they are not judged."
        warnings.warn(message, DataWarning, stacklevel=3)

    parts = []
    for job_runs in runs_of_each_job(runs):
        has_date = np.full(len(job_runs), True) if dates is None else dates[job_runs.index].notna().to_numpy()
        if not has_date.all():
            parts.append(job_runs[~has_date].assign(unusual=False, finding="no date", explanation=""))
        if has_date.any():
            history = History.of(job_runs[has_date], names)
            parts.append(review_table(history, deadline_in_seconds(deadline, job_runs)))
    added = REVIEW_COLUMNS + (OUTLOOK_COLUMNS if deadline is not None else [])
    table = pd.concat([part.dropna(axis="columns", how="all") for part in parts])
    table = table.reindex(columns=[*runs.columns, *added])
    if table["predicted_s"].isna().all():
        message = f"No run is judged: that takes {MIN_RUNS} earlier runs of the same job that succeeded."
        warnings.warn(message, TooFewRunsWarning, stacklevel=3)
    table.attrs = runs.attrs
    return table.set_axis(labels[table.index])


def runs_of_each_job(runs: pd.DataFrame) -> list[pd.DataFrame]:
    """Split a table by its jobs. Runs that name none are a job of their own, unless only one job is named."""
    if "job" not in runs or runs["job"].nunique() <= 1:
        return [runs]
    return [rows for _, rows in runs.groupby("job", dropna=False, observed=True, sort=False)]


def review_table(history: History, deadline_s: float | None = None) -> pd.DataFrame:
    """Add the columns of a review to one job's runs. With a deadline, the last row gets the outlook."""
    tracker = history.tracker
    runs = history.runs
    seconds = measured(runs, "runtime_s", "It is a time.")
    status = statuses(runs).to_numpy()
    predicted_s, low_s, high_s = np.exp([tracker.predicted, tracker.low, tracker.high])
    is_cut_short = _is_cut_short(history)
    conditions = {
        "failed": history.failed,
        "slow": seconds > high_s,  # also if it is still running
        "incomplete": status == "incomplete",
        "no time": np.isnan(seconds),
        TOO_FEW_RUNS: np.isnan(predicted_s),
        "early": (seconds < low_s) | is_cut_short,
    }
    finding = np.select(list(conditions.values()), list(conditions), "").astype(object)
    unusual = np.isin(finding, ["failed", "slow", "early"])

    explanation = np.full(len(runs), "", dtype=object)
    for run in np.flatnonzero(unusual):
        if finding[run] == "failed":
            explanation[run] = "It failed." if status[run] == "failed" else "It was killed."
        elif is_cut_short[run] and not seconds[run] < low_s[run]:
            explanation[run] = (
                f"It ended after {duration_text(seconds[run])}, with far less input than the runs before it. "
                "Check that it did all its work."
            )
        else:
            explanation[run] = _surprise_text(seconds[run], predicted_s[run]) + _sequel_text(
                finding, int(run)
            )

    for change in tracker.withdrawn:
        if not unusual[change.found_at]:
            unusual[change.found_at] = True
            finding[change.found_at] = "spell"
            explanation[change.found_at] = (
                "The runs up to here looked like a lasting change, but it did not last."
            )

    change_pct = np.full(len(runs), np.nan)
    for change in tracker.changes:
        span = np.arange(change.start, change.found_at + 1)
        span = span[
            (finding[span] == ("slow" if change.log_ratio > 0 else "early")) | np.isin(span, span[[0, -1]])
        ]
        finding[span] = "change"
        explanation[span] = f"It is part of the lasting change from {history.name_of(change.start)}."
        explanation[change.start] = _change_text(history, change)
        change_pct[change.start] = 100 * np.expm1(change.log_ratio)
        unusual[change.found_at] = True  # also for a small change, in which no single run stands out

    table = runs.assign(
        predicted_s=predicted_s,
        low_s=low_s,
        high_s=high_s,
        unusual=unusual,
        finding=finding,
        change_pct=change_pct,
        explanation=explanation,
    )
    if deadline_s is None:
        return table
    last_row = pd.DataFrame([outlook_columns(history, deadline_s)], index=[len(runs) - 1])
    return table.assign(**{name: column.array for name, column in last_row.reindex(range(len(runs))).items()})


def _require_times(runs: pd.DataFrame) -> None:
    if runs.empty:
        raise InputError("There are no runs to review.")
    if "runtime_s" in runs:
        return
    name = column_with(runs, Role.TIME)
    if name:
        raise InputError(
            f"Nothing shows the unit of {name}. Give it, as in {option('columns', f'time={name}:s')}"
        )
    raise InputError(
        f"The runs have no running time. Name it and its unit, as in {option('columns', 'time=Took:min')}"
    )


def _is_cut_short(history: History) -> np.ndarray:
    """Whether each run's time and input are both far below those of all recent runs."""
    series = history.tracker.series
    is_cut_short = np.full(len(series.y), False)
    if series.size_term is None:
        return is_cut_short
    learnt = ~np.isnan(series.y)
    logs = pd.DataFrame({"time": series.y[learnt], "size": series.X[learnt, series.size_term]})
    least = logs.rolling(CUT_SHORT_RUNS, min_periods=MIN_RUNS).min().shift()
    is_cut_short[learnt] = (logs < least + np.log(CUT_SHORT_SHARE)).all(axis="columns")
    return is_cut_short


def _surprise_text(actual_s: float, predicted_s: float) -> str:
    predicted = f"the predicted {duration_text(predicted_s)}"
    ratio = actual_s / predicted_s
    if ratio > 1:
        return f"It took {duration_text(actual_s)}, {ratio - 1:.0%} longer than {predicted}."
    return f"It ended after {duration_text(actual_s)}, {ratio:.0%} of {predicted}. Check that it did all its work."


def _sequel_text(finding: np.ndarray, run: int) -> str:
    """Say whether the later runs came back, which tells one bad run from a change."""
    if "" in finding[run + 1 :]:
        return " Later runs were back within their intervals."
    return " It is too soon to tell whether that will last."


def _change_text(history: History, change: Change) -> str:
    ratio = np.exp(change.log_ratio)
    amount = f"{ratio - 1:.0%} longer" if ratio > 1 else f"{1 - ratio:.0%} less time"
    text = f"A lasting change: from {history.name_of(change.start)}, runs take {amount}"
    if not history.is_like_for_like(change):
        text += " than expected. The input or the cluster changed then too, which may be the cause."
    elif history.features:
        text += " for the same input and cluster."
    else:
        text += "."
    earliest = history.name_of(change.earliest)
    latest = history.name_of(change.latest)
    return text if earliest == latest else f"{text} It may have begun from {earliest} to {latest}."


def last_finished_run(review: pd.DataFrame) -> pd.Series | None:
    """Select the last run of one job's review that is over, or is already too slow."""
    finished = review[~review["finding"].isin(["incomplete", "no date"])]
    return finished.iloc[-1] if len(finished) else None


def summary_lines(review: pd.DataFrame, dates: pd.Series | None, count: int) -> list[str]:
    """Say of one job's review how the last run went, what changed, which runs were unusual, and what is ahead.

    The latest `count` unusual runs are listed, each on a line that starts with two spaces.
    """
    if dates is None:
        names = [f"run {number}" for number in range(1, len(review) + 1)]
    else:
        has_one_run_a_day = dates.dt.normalize().dropna().is_unique
        names = list(dates.dt.strftime("%Y-%m-%d" if has_one_run_a_day else "%Y-%m-%d %H:%M"))
    review = review.assign(name=names)
    lines = [_last_run_text(last_finished_run(review))]

    judged = review[~review["finding"].isin(NOT_JUDGED)]
    if len(judged):
        changes = review.dropna(subset="change_pct")
        lines += list(changes["explanation"]) or ["No lasting change is found."]
        others = judged[judged["unusual"] & (judged["finding"] != "change")]
        label = "Other unusual runs" if len(changes) else "Unusual runs"
        lines.append(f"{label}: {len(others)} of the {len(judged)} that could be judged.")
        if len(others) > count:
            lines.append("  Only the latest are listed.")
        lines += [f"  {run['name']}: {run['explanation']}" for _, run in others.tail(count).iterrows()]
    if "outlook" in review:
        lines += list(review["outlook"].dropna())
    return lines


def _last_run_text(run: pd.Series | None) -> str:
    if run is None:
        return "No run with a date has finished."
    subject = f"The last finished run ({run['name']})"
    if run["unusual"]:
        return f"The last run ({run['name']}) is unusual. {run['explanation']}"
    if run["finding"] == TOO_FEW_RUNS:
        return f"{subject} is not judged: that takes {MIN_RUNS} earlier runs that succeeded."
    if run["finding"] == "no time":
        return f"{subject} is not judged, because it has no time."
    interval = f"{duration_text(run['low_s'])} to {duration_text(run['high_s'])}"
    return f"{subject} is as usual: it took {duration_text(run['runtime_s'])}, within {interval}."
