"""`repro predict`: a value and its interval for each configuration."""

import argparse
from typing import Any

from repro.cli import exits, options, question_options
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

    from repro.advise.loading import instance_types_in
    from repro.advise.models.fitting import fit
    from repro.advise.plan.candidates import configuration
    from repro.advise.plan.question import features_for_prediction, select_runs
    from repro.advise.plan.recommendation import predictions
    from repro.tables.attachments import job_name
    from repro.tables.meanings import unit_of
    from repro.tables.roles import unit_in_name

    runs = question_options.read_runs(args)
    known = question_options.texts_in(runs)
    points = [options.single("--at", [text], known) for text in args.at]
    job = _take_job(points, args.job)
    named = options.names(args.features, runs.columns)
    asked = [name for point in points for name in point]
    runs, target, features = select_runs(runs, args.target, named, job, choices=asked, nodes=args.nodes)
    if not named:
        features = features_for_prediction(runs, features, asked)
    configs = pd.concat([configuration(runs, features, point) for point in points], ignore_index=True)
    fitted = fit(
        runs,
        target,
        features,
        model=args.model,
        seed=args.seed,
        instance_types=instance_types_in(args.prices),
    )

    table = predictions(fitted, configs, args.level)
    table["job"] = job_name(runs)
    if args.format == "text" and (table["success_chance"] == 1).all():  # no run has failed
        table = table.drop(columns="success_chance")
    unit = unit_of(runs, target)
    label = target if unit in (None, unit_in_name(target)) else f"{target} ({unit})"
    heading = f"{label}, with the {100 * args.level:g}% interval of one run:"
    print_table(table, args.format, heading, fitted.notes(), exits.warnings_given)


def _take_job(points: list[dict[str, str]], default_job: str | None) -> str | None:
    """Remove job=NAME from each --at, and return the one job that they are about."""
    jobs = set()
    for point in points:
        jobs.add(point.pop("job", default_job))
    if len(jobs) > 1:
        raise InputError("Ask about one job at a time.")
    return jobs.pop()
