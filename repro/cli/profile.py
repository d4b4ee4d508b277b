"""`repro profile`."""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

from repro.cli import options
from repro.errors import InputError, ReproError

MOST_RUNS = 100_000


def add_to(commands: Any) -> None:
    parser = options.command(
        commands, "profile", "measure your own command or Hadoop jar over a grid of settings", run
    )
    parser.set_defaults(after_a_stop="The finished runs are saved: repeat the command to resume.")
    add = parser.add_argument
    add(
        "words",
        nargs="*",
        metavar="WORD",
        help="after --: the command, or the jar's arguments, with {NAME} and {output}",
    )
    options.add_grid(parser, "the values to try", required=True)
    add(
        "--to",
        type=Path,
        default=Path("runs.csv"),
        metavar="CSV",
        help="the table that each run is added to (runs.csv)",
    )
    add("--job", metavar="NAME", help="its name in the table; the default is the program's")
    add(
        "--repeats",
        type=options.positive(int),
        default=3,
        metavar="N",
        help="of each setting; with --budget, at most (3)",
    )
    add(
        "--budget",
        type=options.positive(int),
        metavar="N",
        help="make at most N runs in all, chosen by suggest",
    )
    add(
        "--goal",
        choices=["accuracy", "fastest"],
        default="accuracy",
        help="what --budget is spent on (accuracy)",
    )
    add("--timeout", type=options.positive(float), default=3600, metavar="S", help="for each run (3600)")
    add("--jar", type=Path, help="run this jar on Hadoop's local runner; needs a JDK and Maven")
    add(
        "--input",
        type=Path,
        metavar="PATH",
        help="the jar's input, whose size turns mappers into a size of split",
    )
    add("--seed", type=int, default=0)


def run(given: argparse.Namespace) -> None:
    from repro.engines.command import Command
    from repro.engines.jar import Jar
    from repro.measure.profile import Profile

    if not given.words and not given.jar:
        raise InputError(
            "Give the command after --, as in: repro profile --grid n=1,2 -- ./job --threads {n}"
        )
    if given.input and not given.jar:
        raise InputError("--input is only for --jar.")
    grid = options.lists("--grid", given.grid)
    if (count := given.repeats * math.prod(map(len, grid.values()))) > MOST_RUNS:
        raise InputError(f"That grid makes {count:,} runs, and the limit is {MOST_RUNS:,}.")
    command = Jar(given.jar, given.words, given.input) if given.jar else Command(given.words)
    job = given.job or Path(given.jar or given.words[0]).name
    runs = Profile(command, job, grid, given.to, given.timeout, given.seed).measure(
        given.repeats, given.budget, given.goal
    )
    counts = runs["status"].value_counts()
    print(
        f"Runs in {given.to}: {', '.join(f'{n} {status}' for status, n in counts.items())}.", file=sys.stderr
    )
    if "succeeded" not in counts:
        raise ReproError(
            f"No run succeeded. Mend the cause, and delete these rows from {given.to} to try them again."
        )
