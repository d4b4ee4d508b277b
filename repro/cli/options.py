"""The flags that several commands share, and how their text is read."""

import argparse
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from repro.errors import InputError


def command(
    commands: Any, name: str, about: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def add_decimal(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the table's decimal mark, if its numbers do not show it",
    )


def add_grid(parser: argparse.ArgumentParser, about: str, *, required: bool = False) -> None:
    parser.add_argument(
        "--grid", action="append", default=[], required=required, metavar="NAME=A,B,...", help=about
    )


def add_prices(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group().add_argument
    either("--price", type=positive(float), metavar="USD", help="dollars an hour for any node")
    either(
        "--prices", metavar="FILE", help='a table of instance_type and usd_per_hour, or "aws" for today\'s'
    )


def print_lines(lines: Mapping[str, str]) -> None:
    print("\n".join(f"{label:<10}{text}" for label, text in lines.items()), flush=True)


def positive(kind: type) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            if 0 < kind(text) < math.inf:
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f'"{text}" is not a {"whole " * (kind is int)}number above 0')

    return read


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def lists(flag: str, texts: Sequence[str]) -> dict[str, list[str]]:
    """From words like "a=1,2,b=3". An item with no = is one more value for the name before it."""
    found: dict[str, list[str]] = {}
    for text in texts:
        values = None
        for item in text.split(","):
            name, equals, value = (part.strip() for part in item.partition("="))
            if equals and name in found:
                raise InputError(f"{flag} names {name} twice.")
            values = found.setdefault(name, []) if equals and name else values
            if values is None or not (value if equals else name):
                raise InputError(f'{flag} has "{text}". Write it like nodes=4,8 or nodes=4,disk=ssd.')
            values.append(value if equals else name)
    return {name: list(dict.fromkeys(values)) for name, values in found.items()}


def single(flag: str, texts: Sequence[str]) -> dict[str, str]:
    found = lists(flag, texts)
    for name, values in found.items():
        if len(values) > 1:
            raise InputError(
                f'{flag} gives {name} "{",".join(values)}". It takes one value, with a decimal point and no commas.'
            )
    return {name: values[0] for name, values in found.items()}
