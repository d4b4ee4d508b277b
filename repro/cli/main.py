"""The `repro` command."""

import argparse
from collections.abc import Sequence

from repro.cli import reacquire
from repro.cli.exits import plainly


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("repro", description="Predict what a MapReduce job will cost.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    reacquire.add_to(commands)
    options = parser.parse_args(arguments)
    with plainly():
        options.run(options)
