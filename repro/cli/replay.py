"""`repro replay`: time and cost on other clusters, and where the time went, from a job's log."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro.cli import options
from repro.cli.question_output import print_table, require_room_for_figure, save_figure
from repro.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from repro.advise.models.replay.replayed import Replayed

DEFAULT_PLOT = Path("replay.png")


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "predict other cluster sizes from one log, and show where its time went"
    parser = options.command(commands, "replay", about, _run)
    add = parser.add_argument
    add(
        "logs",
        nargs="+",
        metavar="LOG",
        help="a Spark event log or a Hadoop job history, or a folder of them",
    )
    add("--job", metavar="NAME", help="which job, if the logs are of several")
    options.add_grid(
        parser, "the sizes, as nodes, executors or cores (from an eighth of the log's to 8 times it)"
    )
    add("--at", action="append", default=[], metavar="input_bytes=SIZE", help="another size of input")
    options.add_prices(parser)
    options.add_billing(parser)
    add(
        "--format",
        choices=["text", "csv", "json"],
        default="text",
        help="csv and json give only the sizes (text)",
    )
    add(
        "--plot", type=Path, nargs="?", const=DEFAULT_PLOT, metavar="PNG", help=f"save plots ({DEFAULT_PLOT})"
    )


def _run(args: argparse.Namespace) -> None:
    from repro.advise.report import replay_text
    from repro.collect.logs.replaying import replay

    if args.plot:
        require_room_for_figure(args.plot)
    fitted = replay(*args.logs, job=args.job)
    table, price_source = _time_and_cost(args, fitted)

    knee = replay_text.knee(fitted, table)
    notes = [knee]
    if price_source:
        notes.append(f"Prices: {price_source}, billed by the {args.billing}.")
    else:
        notes.append("For the cost in dollars, give --price.")
    if "assumed" in table:
        notes.append('The log does not show the effect of the features under "assumed". See the warnings.')
    heading = f"{replay_text.logged_run(fitted)}\n\nOn other clusters, with the 90% interval of one run:"
    print_table(table, args.format, heading, notes)
    if args.format == "text":
        print()
        spent = replay_text.time_table(fitted.log)
        spent["part"] = spent["part"].str.ljust(spent["part"].str.len().max())
        print_table(spent.round(2), "text", "Where the time went:", replay_text.held_up_stages(fitted.log))
    if args.plot:
        from repro.advise.report import replay_plots

        save_figure(replay_plots.overview(fitted, table, knee), args.plot)


def _time_and_cost(args: argparse.Namespace, fitted: "Replayed") -> tuple["pd.DataFrame", str]:
    """A row for each size, and the words that name the prices, or "" if there are none."""
    from repro.advise.loading import priced
    from repro.advise.models.attached import LOGS, attach
    from repro.advise.models.replay.replayed import FEATURES, SIZES
    from repro.advise.plan.candidates import candidates_for
    from repro.advise.plan.recommendation import recommend
    from repro.cost import billed_hours
    from repro.tables.columns import PRICE, match_name

    choices = options.lists("--grid", args.grid) | options.single("--at", args.at)
    features = [match_name(name, FEATURES, "feature") for name in choices]
    if set(SIZES).isdisjoint(features):
        features.insert(0, fitted.unit)
    runs = fitted.runs[-1:].copy()
    attach(runs, LOGS, "these logs", lambda _: fitted)
    candidates = candidates_for(runs, features, choices)
    if "input_bytes" in candidates and candidates["input_bytes"].nunique() > 1:
        raise InputError("Give one size of input, with --at. repro predict compares several.")
    prices = args.prices if args.price is None else args.price
    price_source = ""
    if prices is not None:
        candidates, price_source = priced(candidates, runs, prices)

    table = recommend(fitted, candidates, goal="fastest", billing=args.billing)
    table = table.sort_values(features).drop(columns=[PRICE, "success_chance"], errors="ignore")
    if not price_source:
        hours = fitted.count(table, fitted.unit) * billed_hours(table["predicted_s"], args.billing)
        table.insert(table.columns.get_loc("cost_usd"), f"{fitted.unit.removesuffix('s')}_hours", hours)
    return table.dropna(axis="columns", how="all"), price_source
