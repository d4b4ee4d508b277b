"""Markdown in which values stay text."""

import html
import math
import re
from collections.abc import Iterable, Sequence


def text(value: object) -> str:
    """A value as it should read on a page: numbers to four digits, a blank for NaN, markup disarmed."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.4g}"
    plain = html.escape(" ".join(str(value).split()), quote=False)
    return re.sub(r"([\\`*|\[\]$]|(?<!\w)_|_(?!\w))", r"\\\1", plain)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        [text(name) for name in header],
        ["---"] * len(header),
        *([text(v) for v in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
