"""What the notebooks on public data report, beyond what the papers' notebooks do."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from repro.report import Report


class AccuracyReport(Report):
    """A report whose main findings also go to the top of docs/accuracy.md, and some to the README."""

    def headline(self, topic: str, text: str) -> None:
        """Add such a finding, in Markdown. It replaces an earlier one on the same topic."""
        self._save("findings", topic, f"**{topic}.** {text}")


def against_best_rival(errors: pd.Series) -> str:
    """Write the default model's error, and that of the best other model, as in "4.6% (*SVR*: 6.4%)"."""
    rival = errors.drop("auto").idxmin()
    return f"{errors['auto']:.1f}% (*{rival}*: {errors[rival]:.1f}%)"


def learning_curves(ax: Axes, summary: pd.DataFrame, ylabel: str, colours: Sequence[str] = ()) -> None:
    """Draw each model's error against the number of runs that it learned from, on log scales.

    Args:
        ax: the panel to draw in.
        summary: the columns `mean` and `se` (its standard error), indexed by `model` and `runs`.
        ylabel: the label of the y axis.
        colours: the names of the models, in the order in which they take the palette's colours. The
            first also gets a thick line. The default is their order in `summary`.
    """
    models = list(colours) or list(summary.index.unique("model"))
    for model, rows in summary.dropna(subset="mean").groupby("model", observed=True):
        position = models.index(model)
        ax.errorbar(
            rows.index.get_level_values("runs"),
            rows["mean"],
            rows["se"],
            marker="o",
            label=model,
            color=f"C{position}",
            lw=2.2 if position == 0 else 1,
        )
    ax.set(xscale="log", yscale="log", xlabel="Runs to learn from", ylabel=ylabel)
    run_counts = summary.index.unique("runs")
    ax.set_xticks(run_counts, [f"{count:g}" for count in run_counts])
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
