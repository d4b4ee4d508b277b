"""The command `repro import`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from repro.cli import options
from repro.errors import InputError


def add_to(commands: Any) -> None:
    """Add the command and its flags to the subparsers of `repro`."""
    parser = options.command(
        commands, "import", "turn Hadoop, Spark, sar and Xen logs into a runs table", run
    )
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="files, folders, archives, and the URL of a JobHistory Server, Spark History Server or ResourceManager",
    )
    parser.add_argument(
        "--to", type=Path, metavar="CSV", help="add the new runs to this file; without it, print them"
    )
    parser.add_argument(
        "--join",
        action="store_true",
        help="give each job the CPU time that the recorded machines used while it ran",
    )
    parser.add_argument(
        "--clock-ghz",
        action="append",
        metavar="GHZ",
        help="the machines' clock, which turns CPU time into cycles; or HOST=GHZ,... for each machine",
    )
    parser.add_argument(
        "--timezone", metavar="ZONE", help="the zone of recordings in local time, such as Europe/Berlin"
    )
    parser.add_argument(
        "--cpus",
        type=options.positive(int),
        metavar="N",
        help="the number of CPUs, for recordings that do not state it",
    )
    options.add_table_format(parser)


def run(args: argparse.Namespace) -> None:
    """Import the logs, and print the runs or add them to the file that --to names."""
    # These import pandas, which `repro --help` must not wait for.
    from repro.collect.logs.importing import import_runs
    from repro.collect.logs.table_update import add_imported_runs
    from repro.tables.writing import as_csv

    clock_ghz = _parse_clocks(args.clock_ghz)
    runs = import_runs(
        *args.paths, join=args.join, clock_ghz=clock_ghz, timezone=args.timezone, cpus=args.cpus
    )
    if not args.to:
        print(as_csv(runs), end="")
        return
    update = add_imported_runs(args.to, runs, args.decimal, args.encoding)
    summary = f"Added {update.added} runs to {args.to}"
    if update.completed:
        summary += f", completed {update.completed}"
    print(f"{summary}; {update.unchanged} were there already.", file=sys.stderr)


def _parse_clocks(texts: list[str] | None) -> float | dict[str, float] | None:
    """Read the values of --clock-ghz as one clock, or as a clock for each host."""
    if not texts:
        return None
    try:
        if len(texts) == 1 and "=" not in texts[0]:
            return float(texts[0])
        return {host: float(ghz) for host, ghz in options.single("--clock-ghz", texts).items()}
    except ValueError:
        raise InputError("Write --clock-ghz like 2.5, or like host1=2.5,host2=3.1.") from None
