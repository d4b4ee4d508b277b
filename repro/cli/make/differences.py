"""Compare the results that a checkout keeps with those of a fresh run."""

import math
import re
from collections.abc import Mapping
from itertools import zip_longest

NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)")
# Tables have four significant digits, and the last one may be rounded the other way on another machine.
ROUNDING_TOLERANCE = 1.001e-3


def find_differences(fresh: Mapping[str, bytes], kept: Mapping[str, bytes]) -> list[str]:
    """Find the kept files that are out of date.

    A picture only has to exist, because its pixels vary between platforms.

    Args:
        fresh: the content of each file from a fresh run, by path.
        kept: the content of each kept file, by path.

    Returns:
        A message for each file that is missing, is left over, or differs by more than rounding.
    """
    messages = [f"{name} is missing" for name in fresh.keys() - kept.keys()]
    messages += [f"{name} is made by no notebook: delete it" for name in kept.keys() - fresh.keys()]
    for name in fresh.keys() & kept.keys():
        if name.endswith(".png"):
            continue
        difference = _first_difference(fresh[name], kept[name])
        if difference:
            messages.append(f"{name}, {difference}")
    return sorted(messages)


def _first_difference(fresh: bytes, kept: bytes) -> str | None:
    fresh_lines = fresh.decode(errors="replace").splitlines()
    kept_lines = kept.decode(errors="replace").splitlines()
    pairs = zip_longest(fresh_lines, kept_lines, fillvalue="(no line)")
    for line_number, (fresh_line, kept_line) in enumerate(pairs, start=1):
        if not _lines_agree(fresh_line, kept_line):
            return f"line {line_number}:\n  kept:  {kept_line}\n  fresh: {fresh_line}"
    return None


def _lines_agree(first: str, second: str) -> bool:
    """Tell whether two lines have the same words, and numbers that differ by rounding at most."""
    # The split puts the words at the even positions, and the numbers at the odd ones.
    first_parts = NUMBER.split(first)
    second_parts = NUMBER.split(second)
    if first_parts[::2] != second_parts[::2]:
        return False
    return all(map(_numbers_agree, first_parts[1::2], second_parts[1::2]))


def _numbers_agree(first: str, second: str) -> bool:
    is_count = "." not in first and "." not in second
    if is_count:
        return first == second
    return math.isclose(float(first), float(second), rel_tol=ROUNDING_TOLERANCE)
