"""The papers' diagrams, redrawn from their text."""

from collections.abc import Sequence
from itertools import pairwise, product

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.text import Text

from repro.plots import BLUE, ORANGE

GREY = "0.5"
LEGEND_HEADROOM = 1.2  # the height of a trace's panel, over its peak


def workflow(ax: Axes) -> None:
    """Draw how MapReduce counts the words of three lines, with three mappers and two reducers.

    Args:
        ax: the panel to draw in.
    """
    lines = ["to be or", "not to", "be"]
    keys_by_reducer = [["be", "not"], ["or", "to"]]
    words = " ".join(lines).split()

    mapped = []
    for line in lines:
        mapped.append("\n".join(f"({word}, 1)" for word in line.split()))
    grouped = []
    counted = []
    for keys in keys_by_reducer:
        grouped.append("\n".join(f"{key}: {[1] * words.count(key)}" for key in keys))
        counted.append("\n".join(f"({key}, {words.count(key)})" for key in keys))

    inputs = _column(ax, 0, "Input", ["\n".join(lines)])
    splits = _column(ax, 1, "Split", lines)
    mappers = _column(ax, 2, "Map (M = 3)", mapped, BLUE)
    shuffles = _column(ax, 3.3, "Shuffle and sort", grouped, ORANGE)
    reducers = _column(ax, 4.4, "Reduce (R = 2)", counted, ORANGE)
    outputs = _column(ax, 5.5, "Output", ["part-r-00000", "part-r-00001"])
    links = [
        *product(inputs, splits),
        *product(mappers, shuffles),
        *zip(splits, mappers, strict=True),
        *zip(shuffles, reducers, strict=True),
        *zip(reducers, outputs, strict=True),
    ]
    for start, end in links:
        _arrow(ax, start, end)
    ax.set(xlim=(-0.45, 6), ylim=(-1.35, 1.85))
    ax.set_axis_off()


def job_flow(ax: Axes) -> None:
    """Draw the stages of a job, with the moments at which sampling starts and stops.

    Args:
        ax: the panel to draw in.
    """
    stages = {
        "Submit the job": GREY,
        "Split the input": BLUE,
        "Run M map tasks": BLUE,
        "Shuffle and sort": ORANGE,
        "Run R reduce tasks": ORANGE,
        "Commit the output": ORANGE,
    }
    boxes = [_box(ax, 0, -row, text, colour) for row, (text, colour) in enumerate(stages.items())]
    for start, end in pairwise(boxes):
        _arrow(ax, start, end)
    note_heights = {"sampling starts": 0, "map phase ends": -2.5, "sampling stops": -5}
    for note, y in note_heights.items():
        ax.annotate(note, (0.52, y), (0.8, y), va="center", arrowprops={"arrowstyle": "->", "color": GREY})
    ax.set(xlim=(-0.6, 1.65), ylim=(-5.5, 0.5))
    ax.set_axis_off()


def cpu_trace(ax: Axes, samples: pd.DataFrame, map_end_s: float) -> None:
    """Draw one run's busy cores over time, summed over its machines. The area is its CPU seconds.

    Args:
        ax: the panel to draw in.
        samples: that run's rows of `Traces.samples`.
        map_end_s: the end of the map phase, in seconds since the launch. The colour changes there.
    """
    cpu_s = samples.pivot(index="t_s", columns="machine", values="cpu_s")
    length_s = samples.pivot(index="t_s", columns="machine", values="dt_s")
    # A sample describes the time before it, so a gap takes the value of the next sample.
    busy_cores = (cpu_s / length_s).bfill().sum(axis="columns")
    edges_s = pd.Index([0.0, *busy_cores.index, map_end_s]).unique().sort_values()
    busy_cores = busy_cores.reindex(edges_s[1:], method="bfill")

    in_map_phase = busy_cores.index <= map_end_s
    map_cores = busy_cores.where(in_map_phase, 0)
    reduce_cores = busy_cores.mask(in_map_phase, 0)
    ax.stairs(map_cores, edges_s, fill=True, color=BLUE, alpha=0.75, label="map phase")
    ax.stairs(reduce_cores, edges_s, fill=True, color=ORANGE, alpha=0.75, label="reduce phase")
    ax.set(
        xlabel="Time since launch (s)",
        ylabel="Busy cores (CPU s per s)",
        xmargin=0,
        ylim=(0, LEGEND_HEADROOM * busy_cores.max()),
    )
    ax.legend(ncols=2, loc="upper right")


def architecture(ax: Axes) -> None:
    """Draw the parts of U-CHAMPION (Pettijohn et al. 2014, section 3).

    Args:
        ax: the panel to draw in.
    """
    history = _box(ax, 0, 1, "Past runs of\nbenchmark jobs")
    modeler = _box(ax, 1.2, 1, "Modeler (offline)\nan SVR for each job", BLUE)
    job = _box(ax, 0, 0, "A new job\nand its input")
    profile = _box(ax, 1.2, 0, "Light profiling\na sample, on two CPU models")
    estimator = _box(ax, 2.5, 0.5, "Estimator\nUV decomposition of\njobs × configurations", BLUE)
    optimizer = _box(ax, 3.75, 0.5, "Optimizer\nparameters, cluster\nsize and CPU model", BLUE)
    cluster = _box(ax, 5, 1, "Run the job on\nthe cluster", ORANGE)
    swap = _box(ax, 5, 0, "Launch VMs; swap slow\nones where it pays", ORANGE)
    offline_path = [history, modeler, estimator]
    online_path = [job, profile, estimator, optimizer, swap, cluster]
    for start, end in [*pairwise(offline_path), *pairwise(online_path)]:
        _arrow(ax, start, end)
    ax.set(xlim=(-0.5, 5.6), ylim=(-0.35, 1.35))
    ax.set_axis_off()


def _column(ax: Axes, x: float, title: str, texts: Sequence[str], colour: str = GREY) -> list[Text]:
    """Draw a title, and below it a box for each text. The boxes are centred on y = 0."""
    ax.text(x, 1.62, title, ha="center", fontweight="bold")
    top = (len(texts) - 1) / 2
    return [_box(ax, x, top - row, text, colour) for row, text in enumerate(texts)]


def _box(ax: Axes, x: float, y: float, text: str, colour: str = GREY) -> Text:
    frame = {"boxstyle": "round,pad=0.55", "facecolor": to_rgba(colour, 0.15), "edgecolor": colour}
    return ax.text(x, y, text, ha="center", va="center", bbox=frame)


def _arrow(ax: Axes, start: Text, end: Text) -> None:
    """Draw an arrow from the edge of one box to the edge of another."""
    style = {
        "arrowstyle": "-|>",
        "color": "0.3",
        "patchA": start.get_bbox_patch(),
        "patchB": end.get_bbox_patch(),
    }
    ax.annotate("", end.get_position(), start.get_position(), arrowprops=style)
