"""The flags that several commands share, and how their text is read."""

import argparse
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from repro.errors import InputError

LABEL_WIDTH = 10  # of the first column in print_lines
MAX_SEED = 2**32 - 1  # the most that scikit-learn takes
PROTECTED_COMMA = "\0"  # no argument of a command can hold this character


def command(
    commands: Any, name: str, about: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """Add a command.

    Args:
        commands: the subparsers to add it to.
        name: the word that the user types.
        about: one line of help.
        run: does the command's work, given the parsed arguments.

    Returns:
        The command's parser, to which its flags can be added.
    """
    parser = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def add_table_format(parser: argparse.ArgumentParser) -> None:
    """Add --decimal and --encoding."""
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the table's decimal mark, if its numbers do not show it",
    )
    parser.add_argument("--encoding", metavar="NAME", help="the table's encoding, such as cp1251 (detected)")


def add_columns(parser: argparse.ArgumentParser) -> None:
    """Add --columns. The flag can be repeated."""
    parser.add_argument(
        "--columns",
        action="append",
        default=[],
        metavar="ROLE=COLUMN,...",
        help="the column of a role: status, job, time, size, nodes, machine, cores, memory or date",
    )


def add_grid(parser: argparse.ArgumentParser, about: str, *, required: bool = False) -> None:
    """Add --grid, with `about` as its help. The flag can be repeated, and `lists` reads its values."""
    parser.add_argument(
        "--grid", action="append", default=[], required=required, metavar="NAME=A,B,...", help=about
    )


def add_deadline(
    parser: argparse.ArgumentParser,
    about: str = "the time limit",
    *,
    with_confidence: bool = True,
    may_be_column: bool = False,
) -> None:
    """Add --deadline, whose help starts with `about`, and --confidence. A deadline that may be a column stays text."""
    about += ": seconds, as in 2h, or a column" if may_be_column else ": seconds, or as in 2h"
    parser.add_argument("--deadline", type=str if may_be_column else seconds, metavar="TIME", help=about)
    if with_confidence:
        about_confidence = "the required chance of meeting the deadline (0.9)"
        parser.add_argument("--confidence", type=float, default=0.9, help=about_confidence)


def add_billing(parser: argparse.ArgumentParser) -> None:
    """Add --billing."""
    about = "default: second, with a 60 s minimum"
    parser.add_argument("--billing", choices=["second", "hour"], default="second", help=about)


def add_count(parser: argparse.ArgumentParser, about: str, default: int) -> None:
    """Add --count, for a command that prints only some of its rows."""
    parser.add_argument(
        "--count", type=positive(int), default=default, metavar="N", help=f"{about} ({default})"
    )


def add_prices(parser: argparse.ArgumentParser) -> None:
    """Add --price and --prices, of which a user can give only one."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--price", type=positive(float), metavar="USD", help="dollars an hour for any node")
    group.add_argument(
        "--prices",
        metavar="FILE",
        help='a table of instance_type and usd_per_hour, or "aws" for today\'s prices',
    )


def print_lines(lines: Mapping[str, str]) -> None:
    """Print a line for each label and its text, in two columns."""
    print("\n".join(f"{label:<{LABEL_WIDTH}}{text}" for label, text in lines.items()), flush=True)


def positive(kind: type) -> Callable[[str], Any]:
    """Make an argparse type that accepts a finite number above 0.

    Args:
        kind: int or float.

    Returns:
        The function that converts a flag's text.
    """
    expected = "a whole number" if kind is int else "a number"

    def parse(text: str) -> Any:
        error = argparse.ArgumentTypeError(f'"{text}" is not {expected} above 0')
        try:
            value = kind(text)
        except ValueError:
            raise error from None
        if not 0 < value < math.inf:
            raise error
        return value

    return parse


def seconds(text: str) -> float:
    """Read a flag's text, such as 600, 2h, "1h 30m" or 1:30:00, as seconds above 0. It is an argparse type."""
    from repro.tables.quantities import parse_duration

    try:
        value: float | None = float(text)
    except ValueError:
        value = parse_duration(text)
    if value is None or not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(
            f'"{text}" is not a time above 0. Write it like 600, 10min, 2h or 1:30:00'
        )
    return value


def seed(text: str) -> int:
    """Read a seed. It is an argparse type."""
    if not text.isdecimal() or int(text) > MAX_SEED:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from 0 to {MAX_SEED}')
    return int(text)


def names(text: str, known: Iterable[str] = ()) -> list[str]:
    """Split text such as "a, b" into names. A comma within one of the `known` names is part of it."""
    return [name.strip() for name in _items(text, known) if name.strip()]


def _items(text: str, known: Iterable[str]) -> list[str]:
    """Split a text at its commas, except within a known name or value. That may also be in quotation marks."""
    with_commas = sorted((each for each in known if "," in each), key=len, reverse=True)
    for each in with_commas:
        if each.split(",")[0].casefold() in text.casefold():
            spelling = r",\s*".join(re.escape(part.strip()) for part in each.split(","))
            protected = each.replace(",", PROTECTED_COMMA).replace("\\", r"\\")
            whole_item = rf'(?<![^,=])\s*("?){spelling}\1\s*(?![^,=])'
            text = re.sub(whole_item, protected, text, flags=re.IGNORECASE)
    return [item.replace(PROTECTED_COMMA, ",") for item in text.split(",")]


def lists(flag: str, texts: Sequence[str], known: Sequence[str] = ()) -> dict[str, list[str]]:
    """Read text such as "a=1,2,b=3". An item with no = is one more value for the name before it.

    Args:
        flag: the flag's name, for errors.
        texts: the text of each use of the flag.
        known: names and values whose commas are part of them.

    Returns:
        Each name's distinct values, as text and in the order given.

    Raises:
        InputError: a name is given twice, or a name or value is missing.
    """
    result: dict[str, list[str]] = {}
    for text in texts:
        name = ""
        for item in _items(text, known):
            value = item.strip()
            if "=" in item:
                new_name, value = (part.strip() for part in item.split("=", 1))
                if new_name in result:
                    raise InputError(f"{flag} names {new_name} twice.")
                if new_name:
                    name = new_name
            if not name or not value:
                raise InputError(f'{flag} has "{text}". Write it like nodes=4,8 or nodes=4,disk=ssd.')
            values = result.setdefault(name, [])
            if value not in values:
                values.append(value)
    return result


def single(flag: str, texts: Sequence[str], known: Sequence[str] = ()) -> dict[str, str]:
    """Read text such as "a=1,b=3", with one value for each name.

    Args:
        flag: the flag's name, for errors.
        texts: the text of each use of the flag.
        known: as for `lists`.

    Returns:
        Each name's value, as text.

    Raises:
        InputError: a name has several values, or `lists` refuses the text.
    """
    result = {}
    for name, values in lists(flag, texts, known).items():
        if len(values) > 1:
            raise InputError(
                f'{flag} gives {name} "{",".join(values)}". '
                "It takes one value, with a decimal point and no commas."
            )
        result[name] = values[0]
    return result
