"""Write a job's settings, times and costs for a reader."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from repro.advise.report.phrases import number
from repro.cost import SECONDS_PER_HOUR
from repro.tables.meanings import column_with, settled_roles
from repro.tables.roles import Role, feature_role

SECONDS_PER_MINUTE = 60
MIN_USD_IN_CENTS = 0.1
MIN_WHOLE_USD = 100
MAX_STATED_CHANCE = 0.99  # no model knows its tails well enough to promise more


def setting_text(row: pd.Series, names: Iterable[str]) -> str:
    """Describe a setting, as in "nodes 8, disk ssd".

    Args:
        row: a run or a candidate.
        names: the features to name.

    Returns:
        Each name with its value.
    """
    return ", ".join(f"{name} {value_text(row[name])}" for name in names)


def cluster_text(candidate: pd.Series, features: Sequence[str], runs: pd.DataFrame) -> str:
    """Describe a candidate in full: its features, and the nodes and instance type if those never varied.

    Args:
        candidate: has the features.
        features: their names.
        runs: the job's runs.

    Returns:
        Each name with its value.
    """
    roles = {feature_role(name, settled_roles(runs)) for name in features}
    has_count = not roles.isdisjoint([Role.NODES, Role.CORES])
    parts = [setting_text(candidate, features)]
    for role in [Role.MACHINE] if has_count else [Role.NODES, Role.MACHINE]:
        name = column_with(runs, role)
        if name and name not in features and runs[name].nunique() == 1:
            parts.append(f"{name} {value_text(runs[name].dropna().iloc[0])}")
    return ", ".join(parts)


def value_text(value: object) -> str:
    """Write a feature's value. A whole number has no decimals, and a blank is empty."""
    if pd.isna(value):
        return ""
    return number(value) if isinstance(value, float) else str(value)


def duration_text(seconds: float) -> str:
    """Write a time as people say it, such as "42 s", "12 min 5 s" or "2 h 10 min". A blank is empty."""
    if pd.isna(seconds):
        return ""
    if seconds < SECONDS_PER_MINUTE:
        return f"{seconds:.3g} s"
    if round(seconds) < SECONDS_PER_HOUR:
        minutes, rest_s = divmod(round(seconds), SECONDS_PER_MINUTE)
        return f"{minutes} min {rest_s} s" if rest_s else f"{minutes} min"
    hours, minutes = divmod(round(seconds / SECONDS_PER_MINUTE), SECONDS_PER_HOUR // SECONDS_PER_MINUTE)
    return f"{hours:,} h {minutes} min" if minutes else f"{hours:,} h"


def chance_text(chance: float) -> str:
    """Write a chance in percent, and never as a certainty. A blank is empty."""
    if pd.isna(chance):
        return ""
    if chance < 1 - MAX_STATED_CHANCE:
        return f"under {1 - MAX_STATED_CHANCE:.0%}"
    return f"over {MAX_STATED_CHANCE:.0%}" if chance > MAX_STATED_CHANCE else f"{chance:.0%}"


def usd_text(usd: float) -> str:
    """Write an amount of dollars: with cents, or with two significant digits if it is only a few cents."""
    if 0 < usd < MIN_USD_IN_CENTS:
        return f"${np.format_float_positional(usd, precision=2, fractional=False)}"
    return f"${usd:,.0f}" if usd >= MIN_WHOLE_USD else f"${usd:,.2f}"
