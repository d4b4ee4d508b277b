"""One visual style, safe for colour-blind readers, and the plots that several figures share."""

from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
STYLE = {
    "figure.dpi": 110,
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, RED, PURPLE, SKY, '#777777']})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "grid.color": "0.92",
    "lines.markersize": 4,
    "legend.frameon": False,
}


def canvas(columns: int = 3, rows: int = 1, height: float = 3.9, **options: object) -> Figure:
    """A figure of panels, in our style whatever the user's matplotlibrc says."""
    plt.style.use(["default", STYLE])
    figure = plt.figure(figsize=(11.5, height))
    figure.subplots(rows, columns, **options)  # type: ignore[call-overload]
    return figure


def by_job(
    figure: Figure, table: pd.DataFrame, xlabel: str, ylabel: str
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Each job's labelled panel with its rows. The panels then share one legend."""
    for ax, (job, rows) in zip(figure.axes, table.groupby("job", observed=True), strict=True):
        ax.set(title=job, xlabel=xlabel, ylabel=ylabel if ax is figure.axes[0] else "")
        yield ax, rows
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if labels:
        figure.legend(handles, labels, loc="outside right center")


def lines(ax: Axes, runs: pd.DataFrame, x: str, y: str, by: str) -> None:
    """A line of means for each value of `by`, dark to light, with bars of one standard error."""
    groups = runs.groupby(by)
    for (value, rows), colour in zip(
        groups, plt.get_cmap("viridis")(np.linspace(0, 0.9, len(groups))), strict=True
    ):
        means = rows.groupby(x)[y].agg(["mean", "sem"])
        ax.errorbar(
            means.index, means["mean"], means["sem"], color=colour, marker="o", lw=1, label=f"{value} {by}"
        )
    ax.set_xticks(runs[x].unique())


def bars(ax: Axes, values: pd.Series, label_format: str = "%.1f") -> None:
    """Labelled horizontal bars, the first on top. Only the first panel names them."""
    ax.bar_label(ax.barh(list(values.index), values.to_numpy(), color=BLUE), fmt=label_format, padding=3)
    ax.set(xmargin=0.15, ylim=(len(values) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0, labelleft=ax is ax.figure.axes[0])
    ax.grid(axis="y", visible=False)


def grouped_bars(ax: Axes, table: pd.DataFrame, ylabel: str, spread: pd.DataFrame | None = None) -> None:
    """A group of bars for each row, and a colour for each column. `spread` has the same shape."""
    table.plot.bar(ax=ax, yerr=spread, rot=0, width=0.8, xlabel="", ylabel=ylabel, error_kw={"lw": 0.8})
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(table.columns), columnspacing=1.2)
    ax.grid(axis="x", visible=False)


def learning_curves(ax: Axes, summary: pd.DataFrame, ylabel: str, colours: Sequence[str] = ()) -> None:
    """Each model's `mean` ± `se` against the number of runs, on log scales. `colours` lists models in palette order."""
    order = list(colours) or list(summary.index.unique("model"))
    for model, rows in summary.dropna(subset="mean").groupby("model", observed=True):
        style: dict[str, Any] = {"color": f"C{order.index(model)}", "lw": 2.2 if model == order[0] else 1}
        ax.errorbar(
            rows.index.get_level_values("runs"), rows["mean"], rows["se"], marker="o", label=model, **style
        )
    ax.set(xscale="log", yscale="log", xlabel="Runs to learn from", ylabel=ylabel)
    ax.set_xticks(sizes := summary.index.unique("runs"), [f"{size:g}" for size in sizes])
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
