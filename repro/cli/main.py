"""The `repro` command."""

import argparse
import io
import sys
from collections.abc import Sequence

from repro.cli import asking, fleet, importing, profile, reacquire, submit
from repro.cli.exits import plainly


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("repro", description="Predict what a MapReduce or Spark job will cost.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (importing, profile, asking, submit, reacquire, fleet):
        module.add_to(commands)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as a runs table is, whatever the locale
    with plainly(getattr(options, "after_a_stop", "")):
        options.run(options)
