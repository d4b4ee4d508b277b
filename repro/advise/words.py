"""Write a job's clusters, inputs, times and costs for a reader."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from repro.advise.models.history import features_with
from repro.cost import SECONDS_PER_HOUR
from repro.tables.cells import base_amount
from repro.tables.columns import folded
from repro.tables.meanings import column_with, unit_of
from repro.tables.roles import Role

Row: TypeAlias = pd.Series | Mapping[str, Any]

COUNTED = ("core", "cpu", "executor", "worker")  # what a column may count, other than nodes
MIN_WHOLE_NUMBER = 1000  # from here on, the whole part alone has four digits
SECONDS_PER_MINUTE = 60
MIN_WHOLE_MINUTES = 10  # a longer time is written without its seconds
MIN_USD_IN_CENTS = 0.1
MIN_WHOLE_USD = 100
MAX_STATED_CHANCE = 0.99  # no model knows its tails well enough to promise more


def number(value: float) -> str:
    """Write four significant digits, such as "3.142", or a large number's whole part, such as "31,416"."""
    return f"{value:,.0f}" if abs(value) >= MIN_WHOLE_NUMBER else f"{value:.4g}"


def setting_text(row: Row, names: Iterable[str]) -> str:
    """Name some features of a run or a candidate with their values, as in "nodes 8, disk ssd"."""
    return ", ".join(f"{name} {value_text(row[name])}" for name in names)


def cluster_text(row: Row, features: Sequence[str], runs: pd.DataFrame) -> str:
    """Describe a candidate without its input, as in "8 × m5.xlarge with disk ssd" or "8 nodes".

    The runs give the count and the type of the machines, if those are no features and never varied.
    """
    values = {name: row[name] for name in features if not features_with(runs, [name], Role.SIZE)}
    counters = features_with(runs, features, Role.NODES, Role.CORES)
    counter = counters[0] if counters else column_with(runs, Role.NODES)
    machine = column_with(runs, Role.MACHINE)

    def take(name: str | None) -> str:
        if name is not None and name in values:
            return value_text(values.pop(name))
        return value_text(runs[name].dropna().iloc[0]) if name and runs[name].nunique() == 1 else ""

    count = take(counter)
    cluster = take(machine)
    if count:
        noun = next((word for word in COUNTED if word in folded(counter)), "node")
        counted = f"{count} {noun}" if count == "1" else f"{count} {noun}s"
        if cluster and noun in ("node", "worker"):
            cluster = f"{count} × {cluster}"
        else:
            cluster = f"{counted} on {cluster}" if cluster else counted
    return " with ".join(filter(None, [cluster, setting_text(values, values)])) or "The cluster of the runs"


def input_text(row: Row, features: Sequence[str], runs: pd.DataFrame) -> str:
    """Describe a candidate's input, as in "397 GB". It is empty if no feature is a size."""
    texts = []
    for name in features_with(runs, features, Role.SIZE):
        unit = unit_of(runs, name)
        size = row[name]
        if unit == "B":
            unit = next((each for each in ("TB", "GB", "MB") if size >= base_amount(each)), unit)
            size /= base_amount(unit)
        texts.append(f"{number(size)} {unit}" if unit else setting_text(row, [name]))
    return " and ".join(texts)


def value_text(value: object) -> str:
    """Write a feature's value. A whole number has no decimals, and a blank is empty."""
    if pd.isna(value):
        return ""
    return number(value) if isinstance(value, float) else str(value)


def duration_text(seconds: float) -> str:
    """Write a time as people say it, such as "42 s", "2 min 5 s" or "2 h 10 min". A blank is empty."""
    if pd.isna(seconds):
        return ""
    if seconds < SECONDS_PER_MINUTE:
        return f"{seconds:.3g} s"
    if round(seconds) < MIN_WHOLE_MINUTES * SECONDS_PER_MINUTE:
        minutes, rest_s = divmod(round(seconds), SECONDS_PER_MINUTE)
        return f"{minutes} min {rest_s} s" if rest_s else f"{minutes} min"
    hours, minutes = divmod(round(seconds / SECONDS_PER_MINUTE), SECONDS_PER_HOUR // SECONDS_PER_MINUTE)
    return " ".join(f"{count:,} {unit}" for count, unit in [(hours, "h"), (minutes, "min")] if count)


def chance_text(chance: float) -> str:
    """Write a chance in percent, and never as a certainty. A blank is empty."""
    if pd.isna(chance):
        return ""
    if chance < 1 - MAX_STATED_CHANCE:
        return f"under {1 - MAX_STATED_CHANCE:.0%}"
    return f"over {MAX_STATED_CHANCE:.0%}" if chance > MAX_STATED_CHANCE else f"{chance:.0%}"


def usd_text(usd: float) -> str:
    """Write an amount of dollars: with cents, or with two significant digits if it is only a few cents."""
    if pd.isna(usd):
        return ""
    if usd < 0:
        return f"-{usd_text(-usd)}"
    if 0 < usd < MIN_USD_IN_CENTS:
        return f"${np.format_float_positional(usd, precision=2, fractional=False)}"
    return f"${usd:,.0f}" if usd >= MIN_WHOLE_USD else f"${usd:,.2f}"
