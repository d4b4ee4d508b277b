"""The style of the lessons' plots, the pictures that several lessons share, and a slider."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from jinja2 import Template

from repro import diagrams, plots
from repro.advise.report.display import warn_plainly
from repro.course.data import samples
from repro.errors import EnoughRunsWarning, InputError

# Sized for a notebook's column of text.
LESSON_STYLE = {"figure.figsize": (7, 3.8), "figure.dpi": 100}
# The top of a trace's axis, in busy cores. It is the same for all traces, so that they can be compared.
TRACE_AXIS_TOP = 2.6
# The page holds a picture for each position, so the slider needs no kernel. Jupyter removes the scripts from a
# notebook that it does not trust. So the slider is hidden until a script shows it in place of the sentence.
# JupyterLab would take the arrow keys for itself.
SLIDER = Template(
    """<div class="repro-slider" data-lm-suppress-shortcuts="true">
<p>To get the slider, run the lesson up to this cell.</p>
<input type="range" aria-label="{{ label }}" max="{{ frames | length - 1 }}" value="{{ first }}" autocomplete="off"
 style="display: none; width: 20em; max-width: 100%" onkeydown="event.stopPropagation()"
 oninput="this.parentNode.querySelectorAll('div').forEach((frame, position) => {
   frame.style.display = position == this.value ? 'block' : 'none' })">
{% for value, png in frames -%}
<div style="display: {{ 'block' if loop.index0 == first else 'none' }}">{{ label }}: {{ value }}<br>
<img src="data:image/png;base64,{{ png }}" alt="{{ label }}: {{ value }}" style="max-width: 100%"
 onload="const [sentence, slider] = this.closest('.repro-slider').children;
   sentence.style.display = 'none'; slider.style.display = 'block'"></div>
{% endfor -%}
</div>""",
    autoescape=True,
)


def begin() -> None:
    """Set up a lesson: the style of its plots, and warnings as plain sentences.

    It hides the warning of `suggest` that more runs are not needed.

    Example:
        from repro import course

        course.begin()
    """
    # Start Jupyter's backend first. Otherwise it would reset the style at the first plot.
    plt.figure()
    plt.close()
    plt.style.use([plots.style(), LESSON_STYLE])
    warn_plainly()
    warnings.filterwarnings("ignore", category=EnoughRunsWarning)


def draw_workflow() -> None:
    """Draw the steps of a MapReduce job, in a new figure.

    Example:
        course.draw_workflow()
    """
    _, ax = plt.subplots(figsize=(10, 3.6))
    diagrams.workflow(ax)


def draw_trace(run: pd.Series, until_s: float | None = None) -> None:
    """Draw the CPU usage of one run over time, in a new figure.

    Args:
        run: a row of `cpu_runs()`.
        until_s: the end of the time axis, in seconds. By default the axis fits the run.

    Example:
        course.draw_trace(course.cpu_runs().iloc[0])
    """
    _, ax = plt.subplots()
    diagrams.cpu_trace(ax, samples(run), run["map_end_s"])
    setting = f"{run['job']} with {run['mappers']} mappers and {run['reducers']} reducers"
    ax.set(xlim=(0, until_s), ylim=(0, TRACE_AXIS_TOP), title=f"{setting}: {run['cpu_s']:.2f} CPU seconds")


def slider(draw: Callable[[Any], None], label: str, values: Iterable[Any], *, start: Any) -> None:
    """Show a slider, and the figure for its position.

    Every figure is drawn at once, so the slider also works in a saved lesson and on a web page.

    Args:
        draw: a function that takes one value and draws a figure with pyplot.
        label: the name of what the slider sets.
        values: the positions of the slider.
        start: the one of `values` that is shown first.

    Raises:
        InputError: `start` is not among `values`.

    Example:
        course.slider(lambda power: plt.plot(np.arange(5) ** power), "Power", [1, 2, 3], start=2)
    """
    values = list(values)
    if start not in values:
        raise InputError(f"The slider has no position {start}. Give one of its values as start.")
    first = values.index(start)
    pngs = []
    for value in values:
        # A warning about a picture that is not shown would puzzle the reader.
        with warnings.catch_warnings(action=None if value == start else "ignore"):
            pngs.append(_as_base64_png(draw, value))
    page = SLIDER.render(label=label, frames=list(zip(values, pngs, strict=True)), first=first)
    # The last two are for a viewer that shows no HTML, such as a PDF.
    display({"text/html": page, "image/png": pngs[first], "text/plain": f"{label}: {start}"}, raw=True)


def _as_base64_png(draw: Callable[[Any], None], value: Any) -> str:
    """The figure for one value, without showing it."""
    png = io.BytesIO()
    with plt.ioff():
        try:
            draw(value)
            plt.gcf().savefig(png, format="png")  # pyplot's own savefig would draw it twice
        finally:
            plt.close()
    return base64.b64encode(png.getvalue()).decode()
