"""Plots of a user's own job. Their text is never read as a formula."""

import pandas as pd
from matplotlib.figure import Figure

from repro.models.comparison import Comparison
from repro.models.tables import is_amount
from repro.report import plots


def plain(text: object) -> str:
    return str(text).replace("$", r"\$")


def against_features(runs: pd.DataFrame, target: str, features: list[str]) -> Figure:
    rows = -(-len(features) // 3)
    figure = plots.canvas(min(3, len(features)), rows, height=3.2 * rows, sharey=True)
    for ax, name in zip(figure.axes, features, strict=False):
        known = runs.dropna(subset=[name, target])
        ax.plot(
            known[name] if is_amount(known[name]) else known[name].map(plain), known[target], "o", alpha=0.6
        )
        ax.set(xlabel=plain(name), ylabel=plain(target))
        ax.tick_params(axis="x", labelrotation=0 if is_amount(known[name]) else 20)
    for ax in figure.axes[len(features) :]:
        ax.set_visible(False)
    figure.suptitle(f"{len(runs)} runs, against each feature")
    return figure


def models(comparison: Comparison, target: str) -> Figure:
    figure, best = plots.canvas(columns=2), comparison.best
    left, right = figure.axes
    plots.bars(left, comparison.table["mape_pct"].dropna())
    left.set(xlabel="MAPE on held-out settings (%)")
    actual = comparison.held_out["actual"]
    right.plot(actual, comparison.held_out[best], "o", alpha=0.6)
    right.axline((actual.min(),) * 2, slope=1, color="black", lw=0.8)
    right.set(xlabel=f"Actual {plain(target)}", ylabel=f"Predicted by {best}, held out")
    figure.suptitle(comparison.verdict())
    return figure


def cost_against_time(ranked: pd.DataFrame, deadline_s: float | None, prices: str) -> Figure:
    figure = plots.canvas(columns=1, height=4.5)
    ax, first = figure.axes[0], ranked.iloc[0]
    spread = [
        (ranked["predicted_s"] - ranked["low_s"]).clip(lower=0),
        (ranked["high_s"] - ranked["predicted_s"]).clip(lower=0),
    ]
    ax.errorbar(
        ranked["predicted_s"],
        ranked["cost_usd"],
        xerr=spread,
        fmt="o",
        alpha=0.5,
        lw=0.8,
        label="candidate, with its 90% interval",
    )
    ax.plot(
        first["predicted_s"], first["cost_usd"], "*", ms=16, color=plots.RED, zorder=3, label="recommended"
    )
    if deadline_s:
        ax.axvline(deadline_s, color="black", ls="--", lw=1, label="deadline")
    ax.set(
        xlabel="Predicted time (s)",
        ylabel="Cost (USD)",
        xlim=(0, None),
        ylim=(0, 1.3 * ranked["cost_usd"].max() or 1),
    )
    ax.legend()
    figure.suptitle(
        f"The recommended cluster takes {first['predicted_s']:,.4g} s, for {first['cost_usd']:,.3g} USD"
    )
    figure.supxlabel(f"Prices: {plain(prices)}.", x=0.008, ha="left", fontsize=8, color="0.35")
    return figure
