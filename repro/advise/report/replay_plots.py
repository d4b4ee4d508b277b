"""The picture that `repro replay --plot` saves."""

import heapq

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from repro import plots
from repro.advise.models.replay.replayed import Replayed
from repro.advise.models.replay.task_log import TaskLog
from repro.advise.report import replay_text

MAX_DRAWN_TASKS = 20_000  # more would be thinner than a pixel, so the busy slots are drawn in their place
MAX_OUTLINED_TASKS = 1000
TIME_STEPS = 1000
BAR_HEIGHT = 0.8  # of a task, where its slot has 1
MAX_LINEAR_RANGE = 15  # values that span a larger factor get a logarithmic axis
STAGE_COLOURS = [
    plots.BLUE,
    plots.ORANGE,
    plots.GREEN,
    plots.RED,
    plots.PURPLE,
    plots.SKY,
    "#F0E442",
    "black",
]
OTHER_COLOUR = "0.55"
WAITING_COLOUR = "0.8"


def overview(fitted: Replayed, table: pd.DataFrame, finding: str) -> Figure:
    """Draw time and cost against the cluster's size, and below them the latest log's tasks and where its time went.

    Args:
        fitted: the replay.
        table: a row for each size, with `predicted_s`, `low_s`, `high_s`, and `cost_usd` or a column of hours.
        finding: a sentence for the title.

    Returns:
        The figure.
    """
    figure = plots.canvas(columns=2, rows=2, height=7.6)
    time_ax, cost_ax, timeline_ax, spent_ax = figure.axes
    size = replay_text.size_column(table)
    cost = next(name for name in table if name == "cost_usd" or name.endswith("_hours"))
    cost_label = "Cost of a run ($)" if cost == "cost_usd" else cost.replace("_", " ").capitalize()
    _against_size(time_ax, table, size, table["predicted_s"], "Running time (s)")
    _against_size(cost_ax, table, size, table[cost], cost_label)
    if "input_bytes" not in table and getattr(fitted.log, size):
        time_ax.plot(
            getattr(fitted.log, size), fitted.log.runtime_s, "*", color="black", ms=12, label="the log"
        )
    time_ax.legend()

    spent = replay_text.time_table(fitted.log)
    colours = dict(zip(spent.index[spent.index >= 0], STAGE_COLOURS, strict=False))
    _timeline(timeline_ax, fitted.log, colours)
    _time_spent(spent_ax, spent, colours)

    title = f"{replay_text.logged_run(fitted)}\n{finding}"
    figure.suptitle(title, x=0.008, ha="left", fontsize=11, fontweight="bold", parse_math=False)
    footer = "Above: simulated from the logged tasks. Below: measured, from one log."
    figure.supxlabel(footer, x=0.008, ha="left", fontsize=8, color="0.35")
    return figure


def _against_size(ax: Axes, table: pd.DataFrame, size: str, values: pd.Series, ylabel: str) -> None:
    """The band of a cost is that of the time, in proportion."""
    ax.plot(table[size], values, "o-", label="replay")
    low, high = (values * table[bound] / table["predicted_s"] for bound in ("low_s", "high_s"))
    ax.fill_between(table[size], low, high, alpha=0.2, lw=0, label="90% interval of one run")
    ax.set(xscale="log", xlabel=size.capitalize(), ylabel=ylabel)
    if high.max() > MAX_LINEAR_RANGE * low.min():
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
    else:
        ax.set_ylim(bottom=0)
    ax.set_xticks(table[size], [f"{each:g}" for each in table[size]])
    ax.minorticks_off()


def _timeline(ax: Axes, log: TaskLog, colours: dict[int, str]) -> None:
    launch_s = np.concatenate([stage.launch_s for stage in log.stages])
    finish_s = np.concatenate([stage.finish_s for stage in log.stages])
    if len(launch_s) > MAX_DRAWN_TASKS:
        times_s = np.linspace(0, log.runtime_s, TIME_STEPS)
        running = np.searchsorted(np.sort(launch_s), times_s) - np.searchsorted(np.sort(finish_s), times_s)
        ax.fill_between(times_s, running, color=OTHER_COLOUR, lw=0)
        ax.set(title="Tasks running in the log", ylabel="Busy slots", ylim=(0, 1.05 * log.slots))
    else:
        rows = _rows(launch_s, finish_s, log.slots)
        low = rows - BAR_HEIGHT / 2
        high = rows + BAR_HEIGHT / 2
        corners = np.array([[launch_s, low], [finish_s, low], [finish_s, high], [launch_s, high]])
        faces = [
            colours.get(number, OTHER_COLOUR)
            for number, stage in enumerate(log.stages)
            for _ in stage.launch_s
        ]
        outline = 0.4 if len(rows) <= MAX_OUTLINED_TASKS else 0
        ax.add_collection(PolyCollection(list(corners.transpose(2, 0, 1)), fc=faces, ec="white", lw=outline))
        ax.set(title="Each task in the log", ylabel="Slot", ylim=(0.4, log.slots + 0.6))
        ax.grid(axis="y", visible=False)
    ax.set(xlabel="Time since the start (s)", xlim=(0, log.runtime_s))
    ax.locator_params(axis="y", integer=True, min_n_ticks=1)


def _rows(launch_s: np.ndarray, finish_s: np.ndarray, slots: int) -> np.ndarray:
    """A log does not number the slots, so each task gets the row that is free first, from 1 on."""
    rows = np.zeros(len(launch_s), dtype=int)
    free: list[tuple[float, int]] = []
    for task in np.argsort(launch_s, kind="stable"):
        # Spark launches a slot's next task a moment before it records the end of the last.
        is_free = len(free) == slots or (bool(free) and free[0][0] <= launch_s[task])
        rows[task] = heapq.heappop(free)[1] if is_free else len(free) + 1
        heapq.heappush(free, (finish_s[task], rows[task]))
    return rows


def _time_spent(ax: Axes, spent: pd.DataFrame, colours: dict[int, str]) -> None:
    is_waiting = spent["part"].isin([replay_text.DRIVER, replay_text.IDLE])
    faces = np.where(
        is_waiting, WAITING_COLOUR, [colours.get(number, OTHER_COLOUR) for number in spent.index]
    )
    positions = np.arange(len(spent))
    ax.barh(positions, spent["seconds"], height=0.4, color=faces)
    for position, part in zip(positions, spent.itertuples(), strict=True):
        ax.text(
            0, position - 0.25, f" {part.part}: {part.share}", va="bottom", fontsize=8.5, parse_math=False
        )
    ax.set(title="Where the time went", xlabel="Seconds of the whole cluster", yticks=[])
    ax.set_ylim(len(spent) - 0.6, -0.8)
