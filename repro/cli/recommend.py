"""`repro recommend`: clusters ranked by cost or time, for a deadline."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro.cli import options, question_options
from repro.cli.question_output import print_table, require_room_for_figure, save_figure
from repro.errors import ReproError

if TYPE_CHECKING:
    from repro.advise.plan.advice import Advice

CHANCE_DECIMALS = 2  # more would claim a precision that the model does not have


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "rank clusters by cost or time, for a deadline"
    parser = question_options.add_command(commands, "recommend", about, _run)
    add = parser.add_argument
    options.add_deadline(parser)
    add("--strict", action="store_true", help="exit with an error if no candidate can be recommended")
    add("--goal", choices=["cheapest", "fastest"], default="cheapest", help="what comes first (cheapest)")
    options.add_billing(parser)
    question_options.add_model(parser)
    add("--plot", type=Path, metavar="PNG", help="save a plot of cost against time")
    question_options.add_candidates(parser, default_count=10)


def _run(args: argparse.Namespace) -> None:
    if args.plot:
        require_room_for_figure(args.plot)
    runs = question_options.read_runs(args)
    also = question_options.candidate_features(args, runs)
    question = question_options.read_replay(
        args, runs, [*also, *question_options.candidate_file_features(args, runs)]
    )
    if question is None:
        # A target that is not a time is refused here, before any problem with the prices.
        question = question_options.read_question(args, runs, also).in_seconds()
    candidates = question_options.read_candidates(args, question)
    price_source = ""
    if args.goal == "cheapest" or args.price or args.prices or args.plot:
        priced = question_options.read_prices(args, question, candidates)
        candidates = priced.table
        price_source = priced.source

    advice = question_options.read_advice(args, question, candidates)
    _print_advice(args, advice, price_source)
    if args.plot:
        from repro.advise.report import job_plots

        save_figure(job_plots.cost_against_time(advice.ranked, args.deadline, price_source), args.plot)
    if args.strict and advice.objection:
        raise ReproError("No candidate is recommended.")


def _print_advice(args: argparse.Namespace, advice: "Advice", price_source: str) -> None:
    condition = ""
    if args.deadline:
        condition = f" with a chance of {args.confidence:.0%} to finish in {args.deadline:g} s"
    notes = []
    if price_source:
        notes.append(f"Prices: {price_source}, billed by the {args.billing}.")
    table = advice.ranked.head(args.count).dropna(axis="columns", how="all")
    if "assumed" in table:
        notes.append(
            'No run shows the effect of the features under "assumed". Measure before you rely on it.'
        )
    if args.format == "text" and (advice.ranked["success_chance"] == 1).all():  # no run has failed
        table = table.drop(columns="success_chance")
    if args.format == "text":
        table = table.round({"deadline_chance": CHANCE_DECIMALS, "success_chance": CHANCE_DECIMALS})
    heading = f"The {advice.goal}{condition} first:"
    if advice.objection:
        heading = f"{advice.objection}\nThe candidates that come nearest:"
    print_table(table, args.format, heading, notes)
