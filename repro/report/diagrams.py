"""The papers' diagrams, drawn anew from their text."""

from collections.abc import Sequence
from itertools import pairwise

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.text import Text

from repro.report.plots import BLUE, ORANGE

GREY = "0.5"


def box(ax: Axes, x: float, y: float, text: str, colour: str = GREY) -> Text:
    frame = {"boxstyle": "round,pad=0.55", "facecolor": to_rgba(colour, 0.15), "edgecolor": colour}
    return ax.text(x, y, text, ha="center", va="center", bbox=frame)


def arrow(ax: Axes, start: Text, end: Text) -> None:
    style = {
        "arrowstyle": "-|>",
        "color": "0.3",
        "patchA": start.get_bbox_patch(),
        "patchB": end.get_bbox_patch(),
    }
    ax.annotate("", end.get_position(), start.get_position(), arrowprops=style)


def workflow(ax: Axes) -> None:
    """WordCount on three lines, with three mappers and two reducers."""
    splits, keys = ["to be or", "not to", "be"], [["be", "not"], ["or", "to"]]
    words = " ".join(splits).split()

    def column(x: float, title: str, texts: Sequence[str], colour: str = GREY) -> list[Text]:
        ax.text(x, 1.62, title, ha="center", fontweight="bold")
        return [box(ax, x, (len(texts) - 1) / 2 - row, text, colour) for row, text in enumerate(texts)]

    (source,) = column(0, "Input", ["\n".join(splits)])
    parts = column(1, "Split", splits)
    mappers = column(
        2, "Map (M = 3)", ["\n".join(f"({w}, 1)" for w in split.split()) for split in splits], BLUE
    )
    grouped = ["\n".join(f"{key}: {[1] * words.count(key)}" for key in own) for own in keys]
    shuffles = column(3.3, "Shuffle and sort", grouped, ORANGE)
    counted = ["\n".join(f"({key}, {words.count(key)})" for key in own) for own in keys]
    reducers = column(4.4, "Reduce (R = 2)", counted, ORANGE)
    outputs = column(5.5, "Output", ["part-r-00000", "part-r-00001"])
    links = [(source, part) for part in parts] + [(m, s) for m in mappers for s in shuffles]
    links += zip([*parts, *shuffles, *reducers], [*mappers, *reducers, *outputs], strict=True)
    for start, end in links:
        arrow(ax, start, end)
    ax.set(xlim=(-0.45, 6), ylim=(-1.35, 1.85))
    ax.set_axis_off()


def job_flow(ax: Axes) -> None:
    """A job's stages, with the moments at which sampling starts and stops."""
    stages = {
        "Submit the job": GREY,
        "Split the input": BLUE,
        "Run M map tasks": BLUE,
        "Shuffle and sort": ORANGE,
        "Run R reduce tasks": ORANGE,
        "Commit the output": ORANGE,
    }
    boxes = [box(ax, 0, -row, text, colour) for row, (text, colour) in enumerate(stages.items())]
    for start, end in pairwise(boxes):
        arrow(ax, start, end)
    for y, note in ((0, "sampling starts"), (-2.5, "map phase ends"), (-5, "sampling stops")):
        ax.annotate(note, (0.52, y), (0.8, y), va="center", arrowprops={"arrowstyle": "->", "color": GREY})
    ax.set(xlim=(-0.6, 1.65), ylim=(-5.5, 0.5))
    ax.set_axis_off()


def cpu_trace(ax: Axes, samples: pd.DataFrame, map_end_s: float) -> None:
    """One run's busy cores over time, stacked by machine. The area is its CPU seconds."""
    used = samples.pivot(index="t_s", columns="machine", values="cpu_s")
    lengths = samples.pivot(index="t_s", columns="machine", values="dt_s")
    busy = (used / lengths).bfill().sum(axis="columns")
    edges = pd.Index([0.0, *busy.index, map_end_s]).unique().sort_values()
    busy = busy.reindex(edges[1:], method="bfill")
    for name, colour, phase in (
        ("map", BLUE, busy.index <= map_end_s),
        ("reduce", ORANGE, busy.index > map_end_s),
    ):
        ax.stairs(busy * phase, edges, fill=True, color=colour, alpha=0.75, label=f"{name} phase")
    ax.set(
        xlabel="Time since launch (s)",
        ylabel="Busy cores (CPU s per s)",
        xmargin=0,
        ylim=(0, 1.2 * busy.max()),
    )
    ax.legend(ncols=2, loc="upper right")


def architecture(ax: Axes) -> None:
    """U-CHAMPION's parts, as section 3 of Pettijohn et al. 2014 describes them."""
    history = box(ax, 0, 1, "Past runs of\nbenchmark jobs")
    modeler = box(ax, 1.2, 1, "Modeler (offline)\nan SVR for each job", BLUE)
    job = box(ax, 0, 0, "A new job\nand its input")
    profile = box(ax, 1.2, 0, "Light profiling\na sample, on two CPU models")
    estimator = box(ax, 2.5, 0.5, "Estimator\nUV decomposition of\njobs × configurations", BLUE)
    optimizer = box(ax, 3.75, 0.5, "Optimizer\nparameters, cluster\nsize and CPU model", BLUE)
    cluster = box(ax, 5, 1, "Run the job on\nthe cluster", ORANGE)
    swap = box(ax, 5, 0, "Launch VMs; swap slow\nones where it pays", ORANGE)
    for path in ((history, modeler, estimator), (job, profile, estimator, optimizer, swap, cluster)):
        for start, end in pairwise(path):
            arrow(ax, start, end)
    ax.set(xlim=(-0.5, 5.6), ylim=(-0.35, 1.35))
    ax.set_axis_off()
