"""The style of the lessons' plots, the pictures that several lessons share, and a slider."""

import base64
import html
import io
import os
import warnings
from collections.abc import Callable, Iterable
from string import Template
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from repro import diagrams
from repro.advise.report.display import say, warn_plainly
from repro.course.data import samples
from repro.errors import EnoughRunsWarning, ReproError, needs_extra
from repro.plots import STYLE
from repro.reproduce import UNATTENDED

# Sized for a notebook's column of text.
LESSON_STYLE = STYLE | {"figure.figsize": (7, 3.8), "figure.dpi": 100}
# The top of a trace's axis, in busy cores. It is the same for all traces, so that they can be compared.
TRACE_AXIS_TOP = 2.6
# A widget lives in its kernel, so a saved lesson also needs a still picture. The first rule hides that picture
# while the widget is on the page. The second hides the error that JupyterLab shows in place of a lost widget.
STILL_HTML = Template("""<style>
body:has(.$widget_class) .$widget_class-still { display: none; }
.jp-OutputArea-child:has(+ * .$widget_class-still):not(:has(.$widget_class)) { display: none; }
</style>
<div class="$widget_class-still">
<img src="data:image/png;base64,$png" alt="$caption">
<p>$caption. To get the slider, run the lesson up to this cell.</p>
</div>""")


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
    plt.style.use(LESSON_STYLE)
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
    """Show a figure that is drawn again whenever a slider moves.

    Where nobody can move a slider, as on a web page or in a saved lesson, the figure for `start` is shown.
    Later cells may reuse the names of the variables that `draw` reads.

    Args:
        draw: a function that takes one value and draws a figure with pyplot.
        label: the text beside the slider.
        values: the positions of the slider.
        start: the one of `values` that is shown first.

    Example:
        course.slider(lambda power: plt.plot(np.arange(5) ** power), "Power", [1, 2, 3], start=2)
    """
    png = _render(draw, start)
    still: dict[str, Any] = {"image/png": png, "text/plain": f"{label}: {start}"}
    if not os.environ.get(UNATTENDED):
        try:
            widget = _widget(_with_present_variables(draw), label, list(values), start, png)
        except ReproError as error:
            say(f"There is no slider. {error}")
        else:
            widget_class = f"slider-{widget.model_id}"
            widget.add_class(widget_class)
            display(widget._repr_mimebundle_() | {"text/plain": ""}, raw=True)
            still["text/html"] = STILL_HTML.substitute(
                widget_class=widget_class,
                png=base64.b64encode(png).decode(),
                caption=html.escape(still["text/plain"]),
            )
    display(still, raw=True)


def _with_present_variables(draw: Callable[[Any], None]) -> Callable[[Any], None]:
    """`draw`, made to see the notebook's variables as they are now, even if a later cell reuses their names."""
    variables = getattr(draw, "__globals__", {})
    # The names that start with an underscore are IPython's own.
    kept = {name: value for name, value in variables.items() if not name.startswith("_")}

    def draw_as_before(value: Any) -> None:
        latest = {name: variables[name] for name in kept if name in variables}
        variables.update(kept)
        try:
            draw(value)
        finally:
            for name in kept.keys() - latest.keys():
                variables.pop(name, None)
            variables.update(latest)

    return draw_as_before


def _render(draw: Callable[[Any], None], value: Any) -> bytes:
    """The figure for one value as a PNG file, without showing it."""
    png = io.BytesIO()
    with plt.ioff():
        try:
            draw(value)
            plt.savefig(png, format="png")
        finally:
            plt.close()
    return png.getvalue()


def _widget(draw: Callable[[Any], None], label: str, values: list[Any], start: Any, png: bytes) -> Any:
    with needs_extra("lab"):
        import ipywidgets

    control = ipywidgets.SelectionSlider(
        options=values,
        value=start,
        description=label,
        continuous_update=False,
        style={"description_width": "initial"},
    )
    image = ipywidgets.Image(value=png, format="png", layout={"width": "fit-content"})

    def redraw(change: Any) -> None:
        image.value = _render(draw, change.new)

    control.observe(redraw, "value")
    return ipywidgets.VBox([control, image])
