"""How a command and its flags are declared, the flags that several commands share, and how their text is read."""

import argparse
import math
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro.cli.output import command_context
from repro.errors import InputError

MAX_SEED = 2**32 - 1  # the most that scikit-learn takes
PROTECTED_COMMA = "\0"  # no argument of a command can hold this character
# As in seed=1,level=0.8. A comma in a list of names, or between the brackets of a formula, starts no parameter.
NEXT_PARAMETER = re.compile(r",(?=\s*\w+=)(?![^(]*\))")
REPEATABLE: dict[str, Any] = {"action": "append", "default": []}

Work = Callable[[argparse.Namespace], None]


class Flag:
    """A flag as --help shows it, such as "--to CSV". One that has neither a value nor choices is a switch.

    A name without dashes is a positional argument. The options are those of argparse's `add_argument`.
    """

    def __init__(self, usage: str, about: str, **options: Any) -> None:
        self.usage = usage
        self.about = about
        self.options = options

    def but(self, about: str = "", **options: Any) -> "Flag":
        """The same flag, with the help or the options that differ in one command."""
        return Flag(self.usage, about or self.about, **self.options | options)

    def add_to(self, parser: Any) -> None:
        """Add the flag. Its help ends with its default."""
        name, _, metavar = self.usage.partition(" ")
        options = {"help": self.about, **self.options}
        if metavar:
            options["metavar"] = metavar
        elif "choices" not in options:
            options["action"] = "store_true"
        if options.get("default") not in (None, "", []):
            options["help"] += " (%(default)s)"
        parser.add_argument(name, **options)


class Group:
    """Flags that go together. A title gives them a section of --help. If `exclusive`, only one may be given."""

    def __init__(self, *members: "Flag | Group", title: str = "", exclusive: bool = False) -> None:
        self.members = members
        self.title = title
        self.exclusive = exclusive

    def add_to(self, parser: Any) -> None:
        """Add the flags."""
        if self.title:
            parser = parser.add_argument_group(self.title)
        if self.exclusive:
            parser = parser.add_mutually_exclusive_group()
        for member in self.members:
            member.add_to(parser)


@dataclass(frozen=True)
class Command:
    """A subcommand of `repro`. `resume_hint` is the sentence that it adds when it is interrupted."""

    name: str
    about: str
    flags: Group
    resume_hint: str
    work: Work

    def run(self, args: argparse.Namespace) -> None:
        """Do the work. An error that the user can fix ends it with one sentence."""
        with command_context(self.resume_hint):
            self.work(args)


def command(name: str, about: str, *flags: Flag | Group, resume_hint: str = "") -> Callable[[Work], Command]:
    """Make a command of the decorated function, which is given the parsed flags."""
    return lambda work: Command(name, about, Group(*flags), resume_hint, work)


def _number_type(convert: Callable[[str], Any], low: float, high: float, what: str) -> Callable[[str], Any]:
    """Make an argparse type that takes a number strictly between two bounds. `what` describes it in the error."""

    def parse(text: str) -> Any:
        try:
            value = convert(text)
        except ValueError:
            value = None
        if value is None or not low < value < high:
            raise argparse.ArgumentTypeError(f'"{text}" is not {what}')
        return value

    return parse


def _in_seconds(text: str) -> float | None:
    from repro.tables.cells import parse_duration

    try:
        return float(text)
    except ValueError:
        return parse_duration(text)


count = _number_type(int, 0, math.inf, "a whole number above 0")
amount = _number_type(float, 0, math.inf, "a number above 0")
seconds = _number_type(_in_seconds, 0, math.inf, "a time above 0. Write it like 600, 10min, 2h or 1:30:00")
seed = _number_type(int, -1, MAX_SEED + 1, f"a whole number from 0 to {MAX_SEED}")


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
    """Read each use of a flag such as "a=1,2,b=3", into each name's distinct values in the order given.

    An item with no = is one more value for the name before it. `known` is as for `names`.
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
                name = new_name or name
            if not name or not value:
                raise InputError(f'{flag} has "{text}". Write it like nodes=4,8 or nodes=4,disk=ssd.')
            values = result.setdefault(name, [])
            if value not in values:
                values.append(value)
    return result


def single(flag: str, texts: Sequence[str], known: Sequence[str] = ()) -> dict[str, str]:
    """Read a flag such as "a=1,b=3", which has one value for each name."""
    result = {}
    for name, values in lists(flag, texts, known).items():
        if len(values) > 1:
            raise InputError(
                f'{flag} gives {name} "{",".join(values)}". '
                "It takes one value, with a decimal point and no commas."
            )
        result[name] = values[0]
    return result


def numbers(flag: str, texts: Sequence[str], allow_percent: bool = False) -> dict[str, float]:
    """Read a flag such as "a=1,b=2.5", which has one number for each name. A percentage becomes a fraction."""
    result = {}
    for item in ",".join(texts).split(",") if texts else []:
        name, _, text = (part.strip() for part in item.rpartition("="))
        mistake = InputError(
            f'{flag} has "{item}". Write NAME=NUMBER with a decimal point, and commas between.'
        )
        if not name:
            raise mistake
        if name in result:
            raise InputError(f"{flag} names {name} twice.")
        try:
            result[name] = float(text[:-1]) / 100 if allow_percent and text.endswith("%") else float(text)
        except ValueError:
            raise mistake from None
    return result


def parameters(args: argparse.Namespace) -> dict[str, str]:
    """Read --param and --params, as the text of each notebook parameter by name."""
    try:
        items = shlex.split(args.params)
    except ValueError:
        raise InputError(f'--params has "{args.params}", in which a quotation mark is not closed.') from None
    for text in args.param:
        items += NEXT_PARAMETER.split(text)
    result = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not name or not equals or name in result:
            raise InputError(f'"{item}" does not set a parameter once. Write it like seed=1.')
        result[name] = value
    return result


def table_options(args: argparse.Namespace) -> dict[str, Any]:
    """Turn the flags of `TABLE` into arguments of `repro.read_runs`."""
    return {"decimal": args.decimal, "encoding": args.encoding, "columns": ",".join(args.columns) or None}


# Reading a table
TABLE_FORMAT = Group(
    Flag("--decimal MARK", "the table's decimal mark, if its numbers do not show it", choices=[".", ","]),
    Flag("--encoding NAME", "the table's encoding, such as cp1251 (detected)"),
)
TABLE = Group(
    Flag(
        "--columns ROLE=COLUMN,...",
        "the column of a role: status, job, time, size, nodes, machine, cores, memory or date",
        **REPEATABLE,
    ),
    TABLE_FORMAT,
)

# The job, its candidates and their prices
JOB = Flag("--job NAME", "which job, if the runs are of several")
NODES = Flag("--nodes COLUMN", "the feature that counts the nodes, as --columns nodes=COLUMN")
GRID = Flag(
    "--grid NAME=A,B,...",
    "values to choose from; other features keep the settings that were run",
    **REPEATABLE,
)
GOAL = Flag("--goal", "the default is the cheapest if there are prices", choices=["cheapest", "fastest"])
DEADLINE = Flag("--deadline TIME", "the time limit: seconds, as in 2h, or a column", dest="deadline_s")
CONFIDENCE = Flag("--confidence P", "the required chance of meeting the deadline", type=float, default=0.9)
PRICE_FILE = Flag("--prices FILE", 'a table of instance_type and usd_per_hour, or "aws" for today\'s prices')
PRICES = Group(Flag("--price USD", "dollars an hour for any node", type=amount), PRICE_FILE, exclusive=True)
BILLING = Flag(
    "--billing", "by the second has a minimum of 60 s", choices=["second", "hour"], default="second"
)
SEED = Flag("--seed N", "the seed of the random choices", type=seed, default=0)
CLOCK = Flag("--clock-ghz GHZ", "for a host that does not report its own", type=amount)

# The output
FORMAT = Flag("--format", "how to print the table", choices=["text", "csv", "json"], default="text")
COUNT = Flag("--count N", "candidates to print", type=count, default=10)
TO = Flag("--to CSV", "the table to add the runs to", type=Path)

# Running notebooks
JOBS = Flag("--jobs N", "notebooks run at once (all cores)", type=count)
PARAMETERS = Group(
    Flag(
        "--param NAME=VALUE",
        "a notebook parameter, such as seed=1, kernel=linear or 'terms=mappers * reducers'",
        **REPEATABLE,
    ),
    Flag("--params WORDS", "several of them, as in \"seed=1 terms='mappers * reducers'\"", default=""),
)
