"""`repro suggest`: the next runs to make."""

import argparse
from typing import Any

from repro.cli import question_options
from repro.cli.question_output import print_table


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
    from repro.advise.plan.suggestion import suggest

    runs = question_options.read_runs(args)
    also = question_options.candidate_features(args, runs)
    question = question_options.read_question(args, runs, also, allow_new_job=True)
    candidates = question_options.read_candidates(args, question)
    notes = []
    if args.goal == "cheapest":
        priced = question_options.read_prices(args, question, candidates)
        candidates = priced.table
        notes.append(f"Prices: {priced.source}.")

    ranked = suggest(
        question.runs,
        candidates,
        question.target,
        question.features,
        job="job" if question.job else None,
        goal=args.goal,
        seed=args.seed,
        **question.cluster_terms(),
    )
    print_table(ranked.head(args.count), args.format, "The next runs to make, best first:", notes)
