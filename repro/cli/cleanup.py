"""`repro cleanup`: terminate the machines that a killed command left on AWS."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from repro.cli import aws_options, options

if TYPE_CHECKING:
    from repro.collect.aws.tags import Resource


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    parser = options.command(commands, "cleanup", "end the machines that a killed command left on AWS", run)
    parser.add_argument("--run", dest="run_id", metavar="ID", help="only those of this command")
    aws_options.add_account(parser)


def run(args: argparse.Namespace) -> None:
    """List what has our tags, and terminate it."""
    from repro.collect.aws.account import Account
    from repro.collect.aws.leftovers import clean_up

    account = Account(args.region)
    clean_up(account, run_id=args.run_id, yes=args.yes, show=_print_resource)
    print(f"Nothing of ours is left to end in {account.region}.", file=sys.stderr)


def _print_resource(resource: "Resource") -> None:
    line = f"{resource.id}  {resource.role:<9}  run {resource.run_id}  since {resource.launched:%Y-%m-%d %H:%M %Z}"
    if resource.handed_over:
        line += "  (yours, and kept)"
    print(line)
