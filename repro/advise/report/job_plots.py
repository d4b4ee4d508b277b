"""Plots of a user's own job. The user's text is escaped, so that matplotlib never reads it as a formula."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from repro import plots
from repro.advise.models.fitting import Comparison
from repro.advise.models.history import has_succeeded
from repro.advise.plan.question import Deadline, deadline_in_seconds
from repro.advise.plan.recommendation import ADDED_COLUMNS, why_none_is_recommended
from repro.advise.words import duration_text, usd_text, value_text
from repro.tables.cells import SECONDS_PER_UNIT
from repro.tables.columns import PRICE
from repro.tables.meanings import is_amount
from repro.tables.values import has_failed

MAX_PANELS_PER_ROW = 3  # more would be too narrow to read
ROW_HEIGHT_IN = 3.2
CATEGORY_LABEL_DEGREES = 20  # long names, such as those of CPU models, overlap if they are level
FAILURE_HEIGHT = 0.97  # of a panel
MAX_EFFECTS = 15  # the rest are too small to see
BAR_HEIGHT_IN = 0.35
MAX_LINEAR_RATIO = 15  # on a linear axis, a wider range of times would squeeze the fast candidates together
COST_AXIS_HEADROOM = 1.3  # leaves space for the label above the most expensive candidate
MAX_LABELLED = 8  # with more points, their labels would overlap
MIN_LABEL_DISTANCE = 0.04  # between two numbered points, as a share of the axes' ranges
MIN_OF_UNIT = 3  # an axis is in minutes or hours from this many of them
MAX_JOBS = 20  # of a fleet
TOP_JOBS = 3
MAX_NAME_CHARS = 24
MAX_LABEL_LINES = 4  # one for each setting


def against_features(
    runs: pd.DataFrame, target: str, features: list[str], panels_per_row: int = MAX_PANELS_PER_ROW
) -> Figure:
    """Plot the target against each feature, with a point for each run. Failed runs are crosses at the top.

    Args:
        runs: the job's runs.
        target: the column on the vertical axis.
        features: the columns on the horizontal axes, with one panel for each.
        panels_per_row: the most panels side by side.

    Returns:
        The figure.

    Example:
        show(job_plots.against_features(runs, "runtime_s", ["input_gb", "nodes"]))
    """
    columns = min(panels_per_row, len(features))
    rows = math.ceil(len(features) / panels_per_row)
    figure = plots.canvas(columns, rows, height=ROW_HEIGHT_IN * rows, sharey=True)
    for ax, name in zip(figure.axes, features, strict=False):
        _plot_runs(ax, runs.dropna(subset=name), name, target)
    for unused_ax in figure.axes[len(features) :]:
        unused_ax.set_visible(False)
    failures = has_failed(runs).sum()
    failed = f", of which {failures} failed (crosses)" if failures else ""
    figure.suptitle(f"{len(runs)} runs{failed}, against each feature")
    return figure


def _plot_runs(ax: Axes, runs: pd.DataFrame, feature: str, target: str) -> None:
    """A failed run's target says nothing about the job, so it is drawn along the top of the panel."""
    values = runs[feature]
    if not is_amount(values):
        values = values.astype(object).map(_escape)
        ax.tick_params(axis="x", labelrotation=CATEGORY_LABEL_DEGREES)
    is_measured = has_succeeded(runs) & runs[target].notna().to_numpy()
    ax.plot(values[is_measured], runs[target][is_measured], "o", alpha=0.6, label="succeeded")
    _mark_failures(ax, values[has_failed(runs)])
    ax.set(xlabel=_escape(feature), ylabel=_escape(target), ymargin=0.12)


def _mark_failures(ax: Axes, positions: pd.Series) -> None:
    if len(positions):
        heights = [FAILURE_HEIGHT] * len(positions)
        ax.plot(
            positions, heights, "x", ms=7, color=plots.RED, transform=ax.get_xaxis_transform(), label="failed"
        )


def held_out(table: pd.DataFrame, target: str, model: str) -> Figure:
    """Plot one model's held-out predictions against the actual values, and label the worst.

    Args:
        table: the result of `Fitted.held_out`.
        target: the name of the predicted column, for the axes.
        model: the model's name, for the title.

    Returns:
        The figure.

    Example:
        show(job_plots.held_out(fitted.held_out(), fitted.target, "auto"))
    """
    table = table.dropna()
    actual = table["actual"]
    errors = (table["predicted"] - actual).abs() / actual.abs()
    figure, ax = _panel()
    _plot_predictions(ax, actual, table["predicted"], target)
    worst = table.loc[errors.idxmax()]
    _write_above(ax, f"off by {errors.max():.0%}", worst["actual"], worst["predicted"])
    ax.set(ylabel="Predicted, with the run's setting held out", ymargin=0.1)
    ax.legend()
    figure.suptitle(
        f"The {_escape(model)} model misses {len(table)} held-out runs by {errors.mean():.1%} on average",
        wrap=True,
    )
    return figure


def models(comparison: Comparison, target: str) -> Figure:
    """Plot each model's error, and the best model's held-out predictions against the actual values.

    Args:
        comparison: the result of `compare`.
        target: the name of the predicted column, for the axis.

    Returns:
        The figure.

    Example:
        show(job_plots.models(compare(runs, "runtime_s", ["nodes"]), "runtime_s"))
    """
    figure = plots.canvas(columns=2)
    errors_ax, predictions_ax = figure.axes
    plots.bars(errors_ax, comparison.table["mape_pct"].dropna())
    errors_ax.set(xlabel="MAPE on held-out settings (%)")

    table = comparison.held_out
    _plot_predictions(predictions_ax, table["actual"], table[comparison.best], target)
    predictions_ax.set(ylabel=f"Predicted by {comparison.best}, held out")
    figure.suptitle(comparison.verdict())
    return figure


def effects(table: pd.DataFrame, target: str) -> Figure:
    """Plot how much each feature matters.

    Args:
        table: the result of `Fitted.effects`.
        target: the name of the predicted column, for the axis.

    Returns:
        The figure, with the largest effects.

    Example:
        show(job_plots.effects(fitted.effects(), fitted.target))
    """
    largest = table.dropna(subset="effect_pct").head(MAX_EFFECTS)[::-1]
    figure, ax = _panel(height=max(ROW_HEIGHT_IN, BAR_HEIGHT_IN * len(largest)))
    colours = [plots.BLUE if matters else "0.75" for matters in largest["matters"].fillna(False)]
    bars = ax.barh([_escape(name) for name in largest.index], largest["effect_pct"], color=colours)
    ax.bar_label(bars, fmt="{:,.0f}%", padding=3)
    ax.margins(x=0.12)
    ax.set(xlabel=f"Rise in {_escape(target)} from the feature's best value to its worst (%)")
    figure.suptitle(f"{table['matters'].sum()} of {len(table)} features clearly matter")
    figure.supxlabel(
        "Grey: too small to matter, or the runs cannot tell.", x=0.008, ha="left", fontsize=8, color="0.35"
    )
    return figure


def cost_against_time(
    ranked: pd.DataFrame, deadline_s: Deadline, prices: str, today: pd.Series | None = None
) -> Figure:
    """Plot each candidate's cost against its predicted time, and mark the first one.

    Args:
        ranked: priced candidates, best first, as `repro.recommend` returns them.
        deadline_s: where to draw the deadline, in seconds, or None.
        prices: the words that name the source of the prices, for the footer.
        today: the cluster that the job runs on now, as a row like those of `ranked`, to mark it too.

    Returns:
        The figure.

    Example:
        show(job_plots.cost_against_time(ranked, 600, "our contract"))
    """
    deadline_s = deadline_in_seconds(deadline_s and (ranked.attrs.get("deadline_s") or deadline_s))
    figure, ax = _panel(height=4.8)
    unit = _time_unit(ranked["predicted_s"].median())
    unit_s = SECONDS_PER_UNIT[unit]
    predicted_s = ranked["predicted_s"]
    cost_usd = ranked["cost_usd"]
    below_s = (predicted_s - ranked["low_s"]).clip(lower=0)
    above_s = (ranked["high_s"] - predicted_s).clip(lower=0)
    label = "candidate, with its 90% interval"
    errors = [below_s / unit_s, above_s / unit_s]
    ax.errorbar(predicted_s / unit_s, cost_usd, xerr=errors, fmt="o", alpha=0.5, lw=0.8, label=label)

    objection = why_none_is_recommended(
        ranked, deadline_s if ranked["meets_deadline"].notna().any() else None
    )
    best_s = predicted_s.iloc[0]
    best_usd = cost_usd.iloc[0]
    ax.plot(
        best_s / unit_s,
        best_usd,
        "*",
        ms=16,
        color=plots.RED,
        zorder=3,
        label="nearest, but not good enough" if objection else "recommended",
    )
    ranks = _label_candidates(ax, ranked, unit_s)
    if today is not None:
        position = (today["predicted_s"] / unit_s, today["cost_usd"])
        ax.plot(*position, "s", ms=13, mfc="none", color="black", label="today's cluster")
        cost_usd = pd.Series([*cost_usd, today["cost_usd"]])
    if deadline_s:
        _draw_deadline(ax.axvline, deadline_s, unit_s)

    top_usd = (
        COST_AXIS_HEADROOM * cost_usd.max() or 1
    )  # if every candidate is free, the axis still needs a range
    ax.set(xlabel=f"Predicted time ({unit})", ylabel="Cost of a run (USD)", ylim=(0, top_usd))
    if predicted_s.max() > MAX_LINEAR_RATIO * predicted_s.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,g}")
    else:
        ax.set_xlim(left=0)
    figure.legend(loc="outside lower center", ncols=2)
    finding = _escape(f"The recommended cluster takes {duration_text(best_s)}, for {usd_text(best_usd)}")
    figure.suptitle(objection.partition(". ")[0] or finding, wrap=True)
    ax.set_title(f"Prices: {_escape(prices)}.{ranks}", loc="left", fontsize=8, color="0.35", wrap=True)
    return figure


def fleet(table: pd.DataFrame) -> Figure:
    """Plot what a month of each job costs, on today's cluster and on the recommended one.

    Args:
        table: the result of `repro.fleet`. Only its costliest jobs are drawn.

    Returns:
        The figure.
    """
    jobs = table.dropna(subset="month_usd").head(MAX_JOBS)[::-1]
    figure, ax = _panel(height=ROW_HEIGHT_IN / 2 + BAR_HEIGHT_IN * len(jobs))
    rows = np.arange(len(jobs))
    new_usd = jobs["month_usd"] - jobs["saving_usd"].astype(float)
    is_untried = jobs["untried"].notna()
    for label, usd, offset, colour in [
        ("today", jobs["month_usd"], 0.2, plots.NO_MODEL),
        ("recommended", new_usd.mask(is_untried), -0.2, plots.BLUE),
        ("recommended, but untried", new_usd.where(is_untried), -0.2, plots.SKY),
    ]:
        if usd.notna().any():
            bars = ax.barh(rows + offset, usd.fillna(0), height=0.4, color=colour, label=label)
            ax.bar_label(bars, [_escape(usd_text(each)) for each in usd], padding=2, fontsize=7.5)
    ax.set_yticks(
        rows,
        [
            _escape(name if len(name) <= MAX_NAME_CHARS else f"…{name[-MAX_NAME_CHARS:]}")
            for name in jobs["job"]
        ],
    )
    ax.set(xlabel="Cost of a month (USD)", xmargin=0.12, ymargin=0.02)
    ax.grid(axis="y", visible=False)
    figure.legend(loc="outside lower center", ncols=3)
    share = jobs["month_usd"].tail(TOP_JOBS).sum() / max(table["month_usd"].sum(), np.finfo(float).tiny)
    figure.suptitle(
        f"The costliest {min(TOP_JOBS, len(jobs))} of {len(table)} jobs make {share:.0%} of the bill"
    )
    return figure


def history(review: pd.DataFrame, dates: pd.Series | None, deadline_s: Deadline = None) -> Figure:
    """Plot one job's times against their dates, with the intervals, the unusual runs and the lasting changes.

    Args:
        review: the job's rows of the result of `repro.review`.
        dates: the date of each row. With None, the runs are numbered.
        deadline_s: where to draw the deadline, in seconds, or None.

    Returns:
        The figure.

    Example:
        reviewed = repro.review(runs)
        show(job_plots.history(reviewed, pd.to_datetime(reviewed["started_at"])))
    """
    figure, ax = _panel()
    deadline_s = deadline_in_seconds(deadline_s, review)
    unit = _time_unit(review["runtime_s"].median())
    times = review[["runtime_s", "low_s", "high_s"]].astype(float) / SECONDS_PER_UNIT[unit]
    x = np.arange(1, len(review) + 1) if dates is None else dates.to_numpy()
    times = times.assign(x=x)
    failed = has_failed(review)
    is_unusual = review["unusual"].to_numpy() & ~failed
    usual = times[has_succeeded(review) & ~is_unusual]
    unusual = times[is_unusual]

    label = "what the earlier runs predicted"
    ax.fill_between(
        x, times["low_s"], times["high_s"], step="mid", color=plots.SKY, alpha=0.25, lw=0, label=label
    )
    ax.plot(usual["x"], usual["runtime_s"], "o", label="usual")
    if len(unusual):
        ax.plot(unusual["x"], unusual["runtime_s"], "D", ms=6, color=plots.ORANGE, label="unusual")
    _mark_failures(ax, times["x"][failed])
    single = times[is_unusual & (review["finding"] != "change").to_numpy()]
    for run in single.tail(MAX_LABELLED).itertuples():
        _write_above(ax, f"run {run.x}" if dates is None else f"{run.x:%Y-%m-%d}", run.x, run.runtime_s)
    starts = x[review["change_pct"].notna().to_numpy()]
    if len(starts):
        ax.vlines(
            starts, 0, 1, plots.PURPLE, lw=1, transform=ax.get_xaxis_transform(), label="lasting change"
        )
    if deadline_s:
        _draw_deadline(ax.axhline, deadline_s, SECONDS_PER_UNIT[unit])

    if dates is not None:
        locator = AutoDateLocator()
        ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    ax.set(xlabel="Run" if dates is None else "", ylabel=f"Running time ({unit})", ymargin=0.12)
    ax.set_ylim(bottom=0)
    figure.legend(loc="outside lower center", ncols=2)
    figure.suptitle(
        f"Of {len(review)} runs, {review['unusual'].sum()} unusual. Lasting changes: {len(starts)}"
    )
    return figure


def _panel(**size: Any) -> tuple[Figure, Axes]:
    figure = plots.canvas(columns=1, **size)
    return figure, figure.axes[0]


def _plot_predictions(ax: Axes, actual: pd.Series, predicted: pd.Series, target: str) -> None:
    ax.plot(actual, predicted, "o", alpha=0.6, label="a run")
    ax.axline((actual.min(), actual.min()), slope=1, color="black", lw=0.8, label="an exact prediction")
    ax.set(xlabel=f"Actual {_escape(target)}")


def _time_unit(seconds: float) -> str:
    return next((unit for unit in ("h", "min") if seconds >= MIN_OF_UNIT * SECONDS_PER_UNIT[unit]), "s")


def _draw_deadline(draw_line: Callable[..., object], deadline_s: float, unit_s: float) -> None:
    draw_line(
        deadline_s / unit_s, color="black", ls="--", lw=1, label=f"deadline, {duration_text(deadline_s)}"
    )


def _points_apart(ranked: pd.DataFrame, distance: float) -> list[int]:
    """The positions of the best candidates that are not hidden by a better one."""
    points = ranked[["predicted_s", "cost_usd"]].to_numpy()
    points = points / points.max(axis=0).clip(min=np.finfo(float).tiny)
    apart: list[int] = []
    for position, point in enumerate(points):
        if len(apart) == MAX_LABELLED:
            break
        if all(np.abs(point - points[other]).max() >= distance for other in apart):
            apart.append(position)
    return apart


def _label_candidates(ax: Axes, ranked: pd.DataFrame, unit_s: float) -> str:
    """Write the settings that differ above each candidate, or else the ranks of the best. Return a note on that."""
    settings = ranked.drop(columns=[*ADDED_COLUMNS, PRICE], errors="ignore")
    settings = settings.loc[:, settings.nunique() > 1]
    lines = settings.shape[1]
    is_apart = len(_points_apart(ranked, MIN_LABEL_DISTANCE * max(lines, 1))) == len(ranked)
    has_room = is_apart and lines <= MAX_LABEL_LINES
    for position in _points_apart(ranked, MIN_LABEL_DISTANCE / 2):
        text = str(position + 1)
        if has_room and lines:
            text = "\n".join(f"{name} {value_text(settings[name].iloc[position])}" for name in settings)
        row = ranked.iloc[position]
        _write_above(ax, text, row["predicted_s"] / unit_s, row["cost_usd"])
    return "" if has_room else " A number is a candidate's rank."


def _write_above(ax: Axes, text: str, x: Any, y: float) -> None:
    ax.annotate(_escape(text), (x, y), (0, 9), textcoords="offset points", ha="center", fontsize=8)


def _escape(text: object) -> str:
    return str(text).replace("$", r"\$")
