"""Numbers as they stand in a sentence."""

import pandas as pd


def listed(values: pd.Series, form: str = "{:.1f}%") -> str:
    """Such as "WordCount 1.6%, Exim 2.3%"."""
    return ", ".join(f"{name} {'unknown' if pd.isna(v) else form.format(v)}" for name, v in values.items())


def span(values: pd.Series, form: str = "{:.1f}%") -> str:
    """Such as "1.6% to 2.3%"."""
    if values.isna().all():
        return "unknown"
    return " to ".join(dict.fromkeys(form.format(value) for value in (values.min(), values.max())))


def number(value: float) -> str:
    """To four digits, or to the unit if it has more."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
