"""`repro suggest`: the next runs to make."""

import argparse
from contextlib import suppress
from typing import Any

from repro.cli import exits, question_options
from repro.cli.question_output import print_table
from repro.errors import InputError


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    parser = question_options.add_command(commands, "suggest", "name the next runs to make", _run)
    parser.add_argument(
        "--goal",
        choices=["accuracy", "fastest", "cheapest"],
        default="accuracy",
        help="an accurate model, or the fastest or cheapest configuration (accuracy)",
    )
    question_options.add_candidates(parser, default_count=5)


def _run(args: argparse.Namespace) -> None:
    from repro.advise.asking import settings_in
    from repro.advise.loading import instance_types_in, priced
    from repro.advise.plan.candidates import candidates_for, candidates_from_table
    from repro.advise.plan.question import select_runs
    from repro.advise.plan.suggestion import suggest
    from repro.tables.attachments import job_name
    from repro.tables.columns import PRICE

    runs = question_options.read_runs(args)
    question = question_options.read_question(args, runs)
    choices = question["choices"]
    asked = [*choices, *settings_in(question["candidates"], runs)]
    runs, target, features = select_runs(
        runs, args.target, question["features"], args.job, choices=asked, nodes=args.nodes, allow_new_job=True
    )
    machines = instance_types_in(args.prices)
    if args.candidates:
        candidates = candidates_from_table(runs, features, question["candidates"], choices)
    else:
        candidates = candidates_for(runs, features, choices, instance_types=machines)
    notes = []
    if args.goal == "cheapest":
        candidates, source = priced(candidates, runs, question["prices"], required=True)
        notes.append(f"Prices: {source}.")
        with suppress(InputError):  # so that the runs so far compete with the candidates
            settings, _ = priced(runs[features].dropna(), runs, question["prices"], required=True)
            runs = runs.assign(**{PRICE: settings[PRICE]})

    ranked = suggest(
        runs, candidates, target, features, goal=args.goal, seed=args.seed, instance_types=machines
    )
    table = ranked.head(args.count).assign(job=job_name(runs))
    print_table(table, args.format, "The next runs to make, best first:", notes, exits.warnings_given)
