"""Show a user's own values in a notebook. Their text is never read as HTML or as a formula."""

import html
import warnings

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, display
from matplotlib.figure import Figure

from repro.advise.words import number

MAX_ROWS = 30  # about one screen
NO_FORMULAS = "tex2jax_ignore mathjax_ignore"  # MathJax 2 and 3 leave dollar signs alone in these CSS classes


def say(text: object) -> None:
    """Show a paragraph of plain text in a notebook.

    Args:
        text: any value. It is shown as `str` gives it.

    Example:
        >>> say("The cheapest cluster costs $0.40.")
    """
    display(HTML(f'<p class="{NO_FORMULAS}">{html.escape(str(text))}</p>'))


def show(thing: Figure | pd.DataFrame) -> None:
    """Show a figure or a table in a notebook.

    Args:
        thing: a figure, which is then closed, or a table. A table is shown without its index and its
            empty columns, and a long one without its middle rows.

    Example:
        >>> show(pd.DataFrame({"nodes": [4, 8], "runtime_s": [610.0, 330.0]}))
    """
    if isinstance(thing, Figure):
        display(thing)
        plt.close(thing)
        return
    table = thing.dropna(axis="columns", how="all")
    markup = table.to_html(
        index=False, na_rep="", max_rows=MAX_ROWS, float_format=number, classes=NO_FORMULAS
    )
    display(HTML(markup))


def warn_plainly() -> None:
    """Show every later warning as a sentence, without the file name and the line of code.

    Example:
        >>> warn_plainly()
    """
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
