"""The flags that `repro predict`, `evaluate`, `suggest`, `recommend` and `report` share, and how they are read.

These commands import the rest of the package inside their functions, so that --help does not wait for pandas.
"""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from repro.cli import options
from repro.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

AT_METAVAR = "NAME=VALUE,..."


def add_command(
    commands: Any, name: str, about: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """Add a command with the flags that say which runs, target and features it is about."""
    parser = options.command(commands, name, about, run)
    add = parser.add_argument
    add("runs", metavar="RUNS", help="a CSV file, an xlsx workbook, or a folder or archive of logs")
    add("--target", default="runtime_s", metavar="COLUMN", help="what to predict (runtime_s)")
    add("--features", default="", metavar="A,B", help="the columns to predict it from")
    add("--job", metavar="NAME", help="which job, if the runs are of several")
    add("--format", choices=["text", "csv", "json"], default="text", help="how to print the table (text)")
    add("--seed", type=options.seed, default=0, help="the seed of the folds and of random draws (0)")
    add("--nodes", metavar="COLUMN", help="the feature that counts the nodes, as --columns nodes=COLUMN")
    options.add_columns(parser)
    options.add_table_format(parser)
    return parser


def add_model(parser: argparse.ArgumentParser) -> None:
    """Add --model."""
    parser.add_argument("--model", default="auto", help="one of the models that docs/api.md lists (auto)")


def add_instance_types(parser: argparse.ArgumentParser) -> None:
    """Add --prices to a command that needs no price, for the instance types that the file describes."""
    about = "a table of instance_type, vcpus and memory_gib, for types that are not EC2's"
    parser.add_argument("--prices", metavar="FILE", help=about)


def add_candidates(parser: argparse.ArgumentParser, default_count: int) -> None:
    """Add the flags that give the candidates, their prices, and how many of them to print."""
    add = parser.add_argument
    options.add_grid(parser, "values to choose from; other features keep the settings that were run")
    about = "values that are fixed, such as the size of the input"
    add("--at", action="append", default=[], metavar=AT_METAVAR, help=about)
    add("--candidates", metavar="FILE", help="a table of candidates, in place of --grid")
    options.add_prices(parser)
    options.add_count(parser, "candidates to print", default_count)


def add_decision(parser: argparse.ArgumentParser, default_goal: str | None) -> None:
    """Add the flags that `recommend` and `report` pass to `repro.ask`."""
    add = parser.add_argument
    options.add_deadline(parser, may_be_column=True)
    add("--goal", choices=["cheapest", "fastest"], default=default_goal, help="what comes first (cheapest)")
    options.add_billing(parser)
    add("--today", metavar=AT_METAVAR, help="the cluster in use today (that of the latest runs)")
    add("--runs-per-month", type=options.positive(float), metavar="N", help="default: from the dates, or 30")
    add_model(parser)
    add_candidates(parser, default_count=10)


def read_runs(args: argparse.Namespace) -> "pd.DataFrame":
    """Load the runs, as --decimal, --encoding and --columns say."""
    from repro.advise.loading import load_runs

    return load_runs(args.runs, args.decimal, encoding=args.encoding, columns=",".join(args.columns))


def texts_in(runs: "pd.DataFrame") -> list[str]:
    """List the names and the text values of a table, so that a flag can hold one that has a comma."""
    texts = list(runs.columns)
    for name in runs.select_dtypes(exclude=["number", "datetime"]):
        texts += [value for value in runs[name].dropna().unique() if isinstance(value, str)]
    return texts


def read_question(args: argparse.Namespace, runs: "pd.DataFrame") -> dict[str, Any]:
    """Turn the flags of `add_command` and `add_candidates` into arguments of `repro.ask`, without the job."""
    from repro.tables.reading import read_table

    if args.grid and args.candidates:
        raise InputError("Give --grid or --candidates, not both.")
    known = texts_in(runs)
    return {
        "target": args.target,
        "features": options.names(args.features, runs.columns),
        "choices": options.lists("--grid", args.grid, known) | options.single("--at", args.at, known),
        "candidates": read_table(args.candidates, decimal=args.decimal) if args.candidates else None,
        "prices": args.prices if args.price is None else args.price,
        "nodes": args.nodes,
        "seed": args.seed,
    }


def read_decision(args: argparse.Namespace, runs: "pd.DataFrame") -> dict[str, Any]:
    """Give the arguments of `read_question`, and those for the flags of `add_decision`."""
    return read_question(args, runs) | {
        "deadline_s": args.deadline,
        "confidence": args.confidence,
        "goal": args.goal,
        "billing": args.billing,
        "today": options.single("--today", [args.today] if args.today else [], texts_in(runs)),
        "runs_per_month": args.runs_per_month,
        "model": args.model,
    }
