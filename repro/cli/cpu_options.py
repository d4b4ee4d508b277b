"""The flags that give the speed of each CPU model, and its share of launches."""

import argparse
from collections.abc import Sequence
from typing import Any

from repro.errors import InputError

METAVAR = "MODEL=N,..."


def add_to(parser: Any) -> None:
    """Add --speeds, --shares and --survey to a parser, or to a group of its flags."""
    add = parser.add_argument
    add(
        "--speeds",
        action="append",
        metavar=METAVAR,
        help="each CPU model's speed on your job; more is faster",
    )
    add("--shares", action="append", metavar=METAVAR, help="each model's share of launches, as 0.25 or 25%%")
    add("--survey", metavar="CSV", help="take the shares from a table of `repro survey`")


def speeds(args: argparse.Namespace) -> dict[str, float]:
    """Return each CPU model's speed from --speeds. The result is empty without that flag."""
    return numbers_by_model("--speeds", args.speeds)


def shares(args: argparse.Namespace) -> dict[str, float]:
    """Return each CPU model's fraction of launches from --shares or --survey. The result is empty without them."""
    if not args.survey:
        return numbers_by_model("--shares", args.shares, allow_percent=True)
    if args.shares:
        raise InputError("Give --shares or --survey, but not both.")
    from repro.collect.aws.survey_table import read_shares

    return read_shares(args.survey)


def numbers_by_model(flag: str, texts: Sequence[str] | None, allow_percent: bool = False) -> dict[str, float]:
    """Parse the values of a flag that is written as MODEL=NUMBER,MODEL=NUMBER.

    Args:
        flag: the flag's name, for errors.
        texts: one text for each use of the flag, or None if it was not used.
        allow_percent: whether "25%" may stand for 0.25.

    Returns:
        The number of each CPU model.
    """
    if not texts:
        return {}
    values: dict[str, float] = {}
    for item in ",".join(texts).split(","):
        model, _, text = item.rpartition("=")
        model = model.strip()
        if model in values:
            raise InputError(f"{flag} names {model} twice.")
        number = _parse_number(text.strip(), allow_percent)
        if not model or number is None:
            raise InputError(
                f'{flag} has "{item}". Write MODEL=NUMBER with a decimal point, and commas between.'
            )
        values[model] = number
    return values


def _parse_number(text: str, allow_percent: bool) -> float | None:
    try:
        if allow_percent and text.endswith("%"):
            return float(text[:-1]) / 100
        return float(text)
    except ValueError:
        return None
