"""`repro replay`: time and cost on other clusters, and where the time went, from a job's log."""

import argparse
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro.cli import exits, options
from repro.cli.question_output import print_table, require_room_for_figure, save_figure
from repro.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from repro.advise.models.replay.replayed import Replayed

DEFAULT_PLOT = Path("replay.png")
TEXT_WIDTH = 110


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    about = "from one log, say what to change, and predict other cluster sizes"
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
        help="csv has the sizes, and json the findings too (text)",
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
    table, price_source, usd_per_hour = _time_and_cost(args, fitted)
    findings = replay_text.what_to_change(fitted, usd_per_hour)
    advice = [
        textwrap.fill(text, TEXT_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for text in findings["text"]
    ]
    if advice:
        advice += filter(None, [replay_text.smaller_cluster(fitted)])

    knee = replay_text.knee(fitted, table)
    notes = [knee]
    if price_source:
        notes.append(f"Prices: {price_source}, billed by the {args.billing}.")
    else:
        notes.append("For the cost in dollars, give --price.")
    if "assumed" in table:
        notes.append('The log does not show the effect of the features under "assumed". See the warnings.')
    opening = [replay_text.logged_run(fitted), "", *(advice or ["Nothing in the log is worth changing."])]
    heading = "\n".join([*opening, "", "On other clusters, with the 90% interval of one run:"])
    if args.format == "json":
        rows = table.assign(findings=[findings.to_dict("records")] * len(table))
        print_table(rows, "json", "", notes, exits.warnings_given)
    else:
        print_table(table, args.format, heading, notes if args.format == "text" else [*advice, *notes])
    if args.format == "text":
        print()
        spent = replay_text.time_table(fitted.log)
        spent["part"] = spent["part"].str.ljust(spent["part"].str.len().max())
        print_table(spent.round(2), "text", "Where the time went:")
    if args.plot:
        from repro.advise.report import replay_plots

        save_figure(replay_plots.overview(fitted, table, knee), args.plot)


def _time_and_cost(args: argparse.Namespace, fitted: "Replayed") -> tuple["pd.DataFrame", str, float | None]:
    """A row for each size, the words that name the prices, and the logged cluster's price, if there are prices."""
    from repro.advise.loading import priced
    from repro.advise.models.replay.replayed import FEATURES, SIZES
    from repro.advise.plan.candidates import candidates_for
    from repro.advise.plan.recommendation import recommend
    from repro.cost import billed_hours
    from repro.tables.attachments import LOGS, attach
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
    usd_per_hour = None
    if prices is not None:
        usd_per_hour = priced(runs[[fitted.unit]], runs, prices)[0][PRICE].iloc[0]
        candidates, price_source = priced(candidates, runs, prices)

    table = recommend(fitted, candidates, goal="fastest", billing=args.billing)
    table = table.sort_values(features).drop(columns=[PRICE, "success_chance"], errors="ignore")
    if not price_source:
        hours = fitted.count(table, fitted.unit) * billed_hours(table["predicted_s"], args.billing)
        table.insert(table.columns.get_loc("cost_usd"), f"{fitted.unit.removesuffix('s')}_hours", hours)
    return table.dropna(axis="columns", how="all"), price_source, usd_per_hour
