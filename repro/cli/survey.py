"""`repro survey`: launch EC2 instances, and count their CPU models."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from repro.cli import aws_options, options
from repro.errors import InputError, ReproError


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    parser = options.command(commands, "survey", "launch EC2 instances, and count their CPU models", run)
    parser.add_argument("type", metavar="TYPE", help="such as m5.large")
    parser.add_argument("--count", required=True, type=options.positive(int), metavar="N")
    parser.add_argument("--to", type=Path, metavar="CSV", help="also save the table, in a new file")
    aws_options.add_ec2_launching(parser)


def run(args: argparse.Namespace) -> None:
    """Run the survey, and print its table."""
    from repro.advise.loading import ec2_prices
    from repro.collect.aws.cpu_survey import survey_cpus

    if args.to and args.to.exists():
        raise InputError(f"{args.to} exists already. Choose a new file.")
    launch_options = aws_options.launch_options(args)
    models: list[str | None] = []
    with aws_options.lease(args) as lease:
        usd_per_hour = ec2_prices(args.price or args.prices, [args.type], lease.account)[args.type]
        try:
            for model in survey_cpus(lease, args.type, args.count, usd_per_hour, launch_options):
                models.append(model)
        finally:  # The models read so far have been paid for, so they are shown even after an error.
            if models:
                _write_table(models, lease.account.region, args.type, args.to)

    print(
        f"Surveyed {len(models)} of {args.count}, for about ${lease.budget.spent_usd:,.2f}.", file=sys.stderr
    )
    if not any(models):
        raise ReproError("No CPU model was read, as no instance started.")


def _write_table(models: Sequence[str | None], region: str, instance_type: str, path: Path | None) -> None:
    from repro import files
    from repro.collect.aws.survey_table import count_models
    from repro.tables.writing import as_csv

    text = as_csv(count_models(models, region, instance_type))
    print(text, end="")
    if path:
        files.replace(path, text)
