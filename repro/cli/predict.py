"""`repro predict`: a value and its interval for each configuration."""

import argparse
from typing import Any

from repro.cli import options, question_options
from repro.cli.question_output import print_table
from repro.errors import InputError


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "predict a configuration's time, or any column, with an interval"
    parser = question_options.add_command(commands, "predict", about, _run)
    parser.add_argument(
        "--at",
        action="append",
        required=True,
        metavar=question_options.AT_METAVAR,
        help="a configuration; repeat it for more",
    )
    question_options.add_model(parser)
    question_options.add_instance_types(parser)
    parser.add_argument("--level", type=float, default=0.9, help="the share of runs in the interval (0.9)")


def _run(args: argparse.Namespace) -> None:
    import pandas as pd

    from repro.advise.models.replay.replayed import SIZES
    from repro.advise.plan.advice import predict_with_intervals
    from repro.advise.plan.candidates import single_configuration
    from repro.advise.plan.todays_speed import at_todays_speed
    from repro.tables.columns import folded
    from repro.tables.meanings import unit_of
    from repro.tables.roles import unit_in_name

    runs = question_options.read_runs(args)
    known = question_options.texts_in(runs)
    points = [options.single("--at", [text], known) for text in args.at]
    args.job = _take_job(points, args.job)
    asked = list(points[0])
    asks_for_size = not set(SIZES).isdisjoint(map(folded, asked))
    question = question_options.read_replay(args, runs, asked) if asks_for_size else None
    if question is None:
        question = question_options.read_question(args, runs, default_features=asked)
    configs = pd.concat([single_configuration(question, point) for point in points])

    fitted = at_todays_speed(question).fit(args.model, args.seed)
    table = predict_with_intervals(question, fitted, configs, args.level)
    unit = unit_of(question.runs, question.target)
    target = question.target if unit == unit_in_name(question.target) else f"{question.target} ({unit})"
    print_table(table, args.format, f"{target}, with the {100 * args.level:g}% interval of one run:")


def _take_job(points: list[dict[str, str]], default_job: str | None) -> str | None:
    """Remove job=NAME from each --at, and return the one job that they are about."""
    jobs = set()
    for point in points:
        jobs.add(point.pop("job", default_job))
    if len(jobs) > 1:
        raise InputError("Ask about one job at a time.")
    return jobs.pop()
