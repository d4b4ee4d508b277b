"""One visual style that is safe for colour-blind readers, and the plots that several figures share."""

import contextlib
import io
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from repro.article import span
from repro.errors import InputError
from repro.metrics import Estimate

# Okabe and Ito's palette.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
PALETTE = [BLUE, ORANGE, GREEN, RED, PURPLE, SKY, "#777777"]

# In the papers' figures, black is what was measured, orange is the paper's method, and grey needs no model.
# Wine and olive are from Paul Tol's palette.
METHOD_COLOURS = {
    "actual": "0.15",
    "U-CHAMPION": ORANGE,
    "U-CHAMPION, parameters only": "#F5D58C",
    "AROMA": "#882255",
    "CPU-blind SVR": "#999933",
}
NO_MODEL = "0.68"

STYLE = {
    "figure.dpi": 110,
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "grid.color": "0.92",
    "lines.markersize": 4,
    "legend.frameon": False,
}
# Matplotlib's own font lacks these scripts: simplified and traditional Chinese, Japanese and Korean.
OTHER_SCRIPTS = "务務あ한"
FIGURE_WIDTH_INCHES = 11.5  # the same for all figures, so that their text has one size on a page
TITLE_WIDTH = 105  # the characters that fit across a figure
LEFT_MARGIN = 0.008  # of the title and the footer, as a fraction of the figure's width
MAX_PANELS_IN_A_ROW = 3
MAX_JOBS = 30  # Ten rows of panels already fill several screens.
PANEL_TITLE_WIDTH = 30  # the characters that fit across a third of a figure
MIN_TICK_GAP = 0.06  # as a fraction of an axis; labels that are nearer would overlap
MAX_LINES = 8  # in one panel
BANDS = 4
LIGHTEST_SHADE = 0.9  # the last tenth of the colour map viridis is too pale on white


def style() -> dict[str, Any]:
    """Our settings for matplotlib. A letter that its own font lacks is taken from an installed one."""
    return STYLE | {"font.family": ["sans-serif", *_fallback_fonts()]}


@cache
def _fallback_fonts() -> list[str]:
    """Name an installed family of fonts for each of the other scripts that has one."""
    families: dict[str, str] = {}
    # Matplotlib lists the fonts only once, at its first use on a machine, and so misses any that came later.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("Serif" in path, path)):
        with contextlib.suppress(OSError, RuntimeError):  # it cannot read or scale every font
            font = FT2Font(path)
            letters = [letter for letter in OTHER_SCRIPTS if font.get_char_index(ord(letter))]
            if letters and "LastResort" not in path:  # that font of macOS has a box for every letter
                font_manager.fontManager.addfont(path)
                families = dict.fromkeys(letters, font.family_name) | families
    return list(dict.fromkeys(families[letter] for letter in OTHER_SCRIPTS if letter in families))


def canvas(columns: int = 3, rows: int = 1, height: float = 3.9, **options: Any) -> Figure:
    """Make a figure with a grid of empty panels, in our style whatever the user's matplotlibrc says.

    Args:
        columns: the number of panels side by side.
        rows: the number of rows of panels.
        height: the figure's height, in inches.
        **options: passed to matplotlib's `Figure.subplots`, such as `sharey=True`.

    Returns:
        The figure. Its panels are in `figure.axes`.
    """
    plt.style.use(["default", style()])
    figure = plt.figure(figsize=(FIGURE_WIDTH_INCHES, height))
    figure.subplots(rows, columns, **options)
    return figure


def job_canvas(table: pd.DataFrame, height: float = 3.9, **options: Any) -> Figure:
    """Make a figure with one panel for each job, in as many rows as they need.

    Args:
        table: rows with a column `job`.
        height: the figure's height if it has one row, in inches.
        **options: as for `canvas`.

    Returns:
        The figure, for `by_job`.

    Raises:
        InputError: there are more than 30 jobs.
    """
    jobs = table["job"].nunique()
    if jobs > MAX_JOBS:
        raise InputError(
            f"These are runs of {jobs} jobs, and a figure shows at most {MAX_JOBS}. Split the table by job."
        )
    rows = math.ceil(jobs / MAX_PANELS_IN_A_ROW)
    further_row_share = 0.75  # a further row needs no room for the title and the footer
    figure = canvas(math.ceil(jobs / rows), rows, height * (1 + further_row_share * (rows - 1)), **options)
    for spare_panel in figure.axes[jobs:]:
        spare_panel.remove()
    for ax in figure.axes:
        ax.tick_params(labelbottom=True)  # even if the axis is shared, since the panel below may be gone
    return figure


def literal(text: object) -> str:
    """Keep matplotlib from reading a user's text as a formula.

    Args:
        text: a name, or any other value.

    Returns:
        Text that is drawn as it is written.
    """
    return str(text).replace("$", r"\$")


def as_png(figure: Figure, title: str, footer: str) -> bytes:
    """Finish a figure, and close it.

    Args:
        figure: the figure.
        title: the plain text above it.
        footer: the plain text below it, or "".

    Returns:
        The picture.
    """
    wrapped_title = literal(textwrap.fill(title, TITLE_WIDTH))
    figure.suptitle(wrapped_title, x=LEFT_MARGIN, ha="left", fontsize=12, fontweight="bold")
    if footer:
        figure.supxlabel(literal(footer), x=LEFT_MARGIN, ha="left", fontsize=8, color="0.35")
    png = io.BytesIO()
    # Without matplotlib's version in the file, the same pixels give the same bytes.
    figure.savefig(png, format="png", metadata={"Software": None})
    plt.close(figure)
    return png.getvalue()


def by_job(
    figure: Figure, table: pd.DataFrame, xlabel: str, ylabel: str
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Give each job a labelled panel to draw in. When the loop ends, the panels get one shared legend.

    Args:
        figure: a figure from `job_canvas`.
        table: rows with a column `job`.
        xlabel: the label of every x axis.
        ylabel: the label of the first y axis of each row.

    Yields:
        Each job's panel, and that job's rows.
    """
    legend: dict[str, Artist] = {}
    for ax, (job, rows) in zip(figure.axes, table.groupby("job", observed=True), strict=True):
        title = literal(textwrap.fill(str(job), PANEL_TITLE_WIDTH))
        ax.set(title=title, xlabel=literal(xlabel), ylabel=literal(ylabel) if _starts_row(ax) else "")
        yield ax, rows
        handles, labels = ax.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    if legend:
        figure.legend(legend.values(), legend.keys(), loc="outside right center")


def _starts_row(ax: Axes) -> bool:
    position = ax.get_subplotspec()
    return position is None or position.is_first_col()


def bands(values: pd.Series, label: str) -> pd.Series:
    """Name each value's line in a figure, as in "8 reducers". Over eight values are put into four bands."""
    groups = values if values.nunique() <= MAX_LINES else pd.qcut(values, BANDS, duplicates="drop")
    ends = values.groupby(groups, observed=True).agg(lambda band: span(band, "{:.10g}")) + f" {label}"
    return pd.Series(pd.Categorical(groups.map(ends), ends, ordered=True), values.index)


def lines(ax: Axes, runs: pd.DataFrame, x: str, y: str, by: pd.Series) -> None:
    """Draw lines through the means of repeated runs, with bars of one standard error.

    Args:
        ax: the panel to draw in.
        runs: a runs table.
        x: the column on the x axis.
        y: the column whose mean is on the y axis.
        by: each run's line, as a category. Its colour is the same in every panel.
    """
    colours = shades(by.cat.categories)
    for name, rows in runs.groupby(by, observed=True):
        means = rows.groupby(x)[y].agg(["mean", "sem"])
        ax.errorbar(
            means.index,
            means["mean"],
            means["sem"],
            color=colours[name],
            marker="o",
            lw=1,
            label=literal(name),
        )
    ticks = np.sort(runs[x].unique())
    if len(ticks) > 1 and np.diff(ticks).min() >= MIN_TICK_GAP * np.ptp(ticks):
        ax.set_xticks(ticks)


def bars(ax: Axes, values: pd.Series, label_format: str = "%.1f") -> None:
    """Draw horizontal bars, each with its value. Only the first panel of a row shows their names.

    Args:
        ax: the panel to draw in.
        values: the lengths, indexed by name. The first is drawn on top.
        label_format: the format of the value at the end of a bar.
    """
    drawn_bars = ax.barh([literal(name) for name in values.index], values.to_numpy(), color=BLUE)
    ax.bar_label(drawn_bars, fmt=label_format, padding=3)
    ax.set(xmargin=0.15, ylim=(len(values) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0, labelleft=_starts_row(ax))
    ax.grid(axis="y", visible=False)


def interval_bars(ax: Axes, estimates: pd.Series, colours: Mapping[str, Any]) -> None:
    """Draw horizontal bars with their 95% intervals. Only the first panel of a row shows their names.

    Args:
        ax: the panel to draw in.
        estimates: the lengths, indexed by name.
        colours: the colour of each name that any panel has. The bars are drawn in this order, from the top.
    """
    for position, (name, colour) in enumerate(colours.items()):
        if isinstance(estimates.get(name), Estimate):
            ax.barh(position, estimates[name].value, color=colour)
            ax.plot(estimates[name].interval, [position] * 2, color="black", lw=1, marker="|")
    ax.set_yticks(range(len(colours)), [literal(name) for name in colours])
    ax.set_ylim(len(colours) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, labelleft=_starts_row(ax))
    ax.grid(axis="y", visible=False)


def shades(names: Sequence[str]) -> dict[str, Any]:
    """Give each of some ordered things, such as CPU models, a shade from dark to light. No method has one of them."""
    return dict(zip(names, plt.get_cmap("viridis")(np.linspace(0, LIGHTEST_SHADE, len(names))), strict=True))
