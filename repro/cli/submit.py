"""`repro submit`."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import repro
from repro.cli import cpu_options, job_flags, options
from repro.tables.columns import PRICE

if TYPE_CHECKING:
    from repro.collect.jobs.submission import Submission

WEEK_S = 7 * 24 * 3600
MIN_USD_IN_CENTS = 0.1  # a smaller amount is printed with two significant digits


def add_to(commands: Any) -> None:
    """Add the command and its flags."""
    parser = options.command(commands, "submit", "choose a job's settings and cluster, and run it", run)
    parser.set_defaults(resume_hint="The finished runs are saved.")
    add = parser.add_argument
    options.add_grid(parser, "the settings and clusters to choose from")
    add(
        "--history",
        type=Path,
        default=Path("runs.csv"),
        metavar="CSV",
        help="the table of past runs, which gets the new ones (runs.csv)",
    )
    add("--output", metavar="PATH", help="for {output}")
    options.add_deadline(parser, "for the job itself")
    add("--goal", choices=["cheapest", "fastest"], help="the default is the cheapest if there are prices")
    add("--nodes", metavar="NAME", help="the name in the grid that counts the nodes, for --price")
    add(
        "--profile-runs",
        type=int,
        default=6,
        metavar="N",
        help="a job with fewer runs is first tried on samples (6)",
    )
    add(
        "--sample",
        action="append",
        default=[],
        metavar="PATH",
        help="a small input, in place of a part of the whole; repeat it for more",
    )
    add("--plan-only", action="store_true", help="make any sample runs, print the plan, and stop")
    add("--timeout", type=options.seconds, default=WEEK_S, metavar="TIME", help="for each run (a week)")
    options.add_columns(parser)
    options.add_table_format(parser)
    job_flags.add_to(parser)
    cpu_options.add_to(parser.add_argument_group("to swap slow VMs, on emr"))


def run(args: argparse.Namespace) -> None:
    from repro.collect.jobs.submission import JobFailedError

    try:
        submission = repro.submit(
            grid=options.lists("--grid", args.grid),
            history=args.history,
            output=args.output,
            deadline_s=args.deadline,
            confidence=args.confidence,
            goal=args.goal,
            nodes=args.nodes,
            profile_runs=max(args.profile_runs, 0),
            samples=args.sample,
            plan_only=args.plan_only,
            timeout_s=args.timeout,
            speeds=cpu_options.speeds(args),
            shares=cpu_options.shares(args),
            decimal=args.decimal,
            encoding=args.encoding,
            columns=",".join(args.columns),
            on_plan=lambda plan: _print_plan(args, plan),
            **job_flags.keywords(args),
        )
    except JobFailedError as error:
        _print_outcome(args, error.submission)
        raise
    _print_outcome(args, submission)


def _print_plan(args: argparse.Namespace, plan: "Submission") -> None:
    from repro.advise.words import number
    from repro.collect.jobs.grid import describe_settings
    from repro.cost import job_cost

    forecast = plan.forecast
    choice = {name: forecast[name] for name in [*plan.settings, "input_bytes"] if name in forecast}
    has_interval = not math.isnan(forecast["low_s"])
    interval = "the runs cannot give an interval"
    if has_interval:
        interval = f"90% interval {number(forecast['low_s'])} to {number(forecast['high_s'])}"
    misses_deadline = args.deadline and not forecast["meets_deadline"]
    reason = "no choice is likely enough to meet the deadline" if misses_deadline else f"the {plan.goal}"
    lines = {
        "Job": f"{plan.job} on {args.on}, known from {plan.own_runs} runs",
        "Choice": f"{describe_settings(choice)} ({reason})",
        "Time": f"{number(forecast['predicted_s'])} s ({interval})",
    }
    if plan.other_runs:
        lines["Job"] += f", and {plan.other_runs} of other jobs"
    if plan.startup_s:
        lines["Time"] += f", after about {plan.startup_s / 60:g} minutes to start the cluster"
    if args.deadline:
        lines["Deadline"] = f"{args.deadline:g} s, with a chance of {forecast['deadline_chance']:.0%}"
    if forecast["success_chance"] < 1:
        lines["Success"] = f"a chance of {forecast['success_chance']:.0%}, as some runs have failed"
    if isinstance(forecast["assumed"], str):
        lines["Assumed"] = f"the effect of {forecast['assumed']}, which no run of this job shows"
    if PRICE in forecast and not has_interval:
        lines["Cost"] = f"{_usd(forecast['cost_usd'])}, at {_usd(forecast[PRICE])} an hour"
    elif PRICE in forecast:
        billed_s = [plan.startup_s + forecast["low_s"], plan.startup_s + forecast["high_s"]]
        low_usd, high_usd = job_cost(billed_s, forecast[PRICE], "second")
        lines["Cost"] = (
            f"{_usd(forecast['cost_usd'])} ({_usd(low_usd)} to {_usd(high_usd)}), at {_usd(forecast[PRICE])} an hour"
        )
    if plan.swaps_nodes:
        lines["Swaps"] = "where they pay, once the CPUs are known"
    elif args.on == "emr":
        lines["Swaps"] = "none, as no speeds of CPU models are known"
    options.print_lines(lines)


def _print_outcome(args: argparse.Namespace, submission: "Submission") -> None:
    if not submission.run:
        return
    lines = {"Actual": submission.run["status"]}
    if submission.run["status"] == "succeeded":
        lines["Actual"] = _compare_with_forecast(
            submission.run["runtime_s"], submission.forecast, args.deadline
        )
    if submission.spent_usd is not None:
        lines["Spent"] = _usd(submission.spent_usd)
        if args.on == "emr":
            lines["Spent"] = (
                f"about {lines['Spent']}, with any sample runs and swaps; the cluster is shut down"
            )
    lines["Saved"] = f"the run in {args.history}"
    if submission.log:
        lines["Saved"] += f", and what the job printed in {submission.log}"
    options.print_lines(lines)


def _compare_with_forecast(actual_s: float, forecast: Any, deadline_s: float | None) -> str:
    from repro.advise.words import number

    where = "inside" if forecast["low_s"] <= actual_s <= forecast["high_s"] else "outside"
    error = forecast["predicted_s"] / actual_s - 1 if actual_s else math.inf
    place = "" if math.isnan(forecast["low_s"]) else f", {where} the interval"
    text = f"{number(actual_s)} s{place}; the prediction was off by {error:+.0%}"
    if deadline_s:
        text += "; the deadline was met" if actual_s <= deadline_s else "; the deadline was missed"
    return text


def _usd(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= MIN_USD_IN_CENTS else f"${amount:.2g}"
