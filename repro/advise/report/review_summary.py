"""Sum up one job's review in a few lines."""

import pandas as pd

from repro.advise.models.tracking import MIN_RUNS
from repro.advise.report.history_review import NOT_JUDGED, TOO_FEW_RUNS
from repro.advise.words import duration_text


def last_finished_run(review: pd.DataFrame) -> pd.Series | None:
    """Select the last run of one job's review that is over, or is already too slow."""
    finished = review[~review["finding"].isin(["incomplete", "no date"])]
    return finished.iloc[-1] if len(finished) else None


def summary_lines(review: pd.DataFrame, dates: pd.Series | None, count: int) -> list[str]:
    """Say how the last run went, what changed, which runs were unusual, and what is ahead.

    Args:
        review: one job's rows of the result of `repro.review`.
        dates: the date of each row, or None.
        count: the most unusual runs to list. They are the latest ones.

    Returns:
        The lines. Those of a list start with two spaces.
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
