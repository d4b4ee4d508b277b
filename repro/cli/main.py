"""The `repro` command, and which of its subcommands is for whom."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version

from repro.cli import notebooks, questions, running

COMMANDS = {
    "For a researcher: check the papers": [
        notebooks.reproduce,
        notebooks.check,
        running.campaign,
        running.measure,
        running.cluster,
    ],
    "For an engineer: predict your own job": [
        questions.recommend,
        questions.report,
        questions.replay,
        questions.review,
        questions.predict,
        questions.evaluate,
        questions.suggest,
        questions.import_logs,
    ],
    "For an engineer: run it": [
        running.profile,
        running.submit,
        running.reacquire,
        running.survey,
        running.cleanup,
    ],
    "For a teacher: give the course": [notebooks.new],
}


def parser() -> argparse.ArgumentParser:
    """Build the parser of `repro` and all its commands."""
    lines = ["Predict what a MapReduce or Spark job will cost."]
    for heading, commands in COMMANDS.items():
        lines += ["", heading, *(f"  {command.name:<11}{command.about}" for command in commands)]
    root = argparse.ArgumentParser(
        "repro",
        usage="repro COMMAND ...",
        description="\n".join(lines),
        epilog="`repro COMMAND --help` lists the flags of a command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"repro {version('mapreduce-repro')}")
    subparsers = root.add_subparsers(prog="repro", metavar="COMMAND", required=True, help=argparse.SUPPRESS)
    for commands in COMMANDS.values():
        for command in commands:
            subparser = subparsers.add_parser(command.name, description=command.about, allow_abbrev=False)
            subparser.set_defaults(run=command.run)
            command.flags.add_to(subparser)
    return root


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. The default for the words after `repro` is the command line of this process."""
    args = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as a runs table is, whatever the locale
    run = vars(args).pop("run")  # so that only the flags are left
    run(args)
