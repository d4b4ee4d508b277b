"""`repro reacquire`: whether to swap slow VMs for fast ones. It touches a cloud only with --apply.

The functions import the rest of the package when they are called, so that --help does not wait for numpy.
"""

import argparse
import contextlib
import json
import math
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from repro.cli import aws_options, cpu_options, options
from repro.errors import InputError

if TYPE_CHECKING:
    from repro.advise.plan.swap_summary import SwapSummary
    from repro.collect.aws.ec2_fleet import FleetResult
    from repro.lottery import Reacquisition, Terms

ONLY_FOR_APPLY = [
    "instances",
    "start",
    "type",
    "prices",
    "region",
    "max_usd",
    "subnet",
    "instance_profile",
    "image",
    "launch_template",
]


def add_to(commands: Any) -> None:
    """Add the command to the subparsers of `repro`."""
    parser = options.command(
        commands, "reacquire", "plan which slow VMs to swap for fast ones, or do it", run
    )
    add = parser.add_argument
    add(
        "--fleet",
        action="append",
        metavar=cpu_options.METAVAR,
        help="the nodes that you have of each CPU model",
    )
    cpu_options.add_to(parser)
    add("--hours", required=True, type=float, help="how long the work takes on the fleet as it is")
    options.add_billing(parser)
    add(
        "--boot-s",
        type=float,
        default=60,
        metavar="S",
        help="billed seconds until a launch shows its CPU (60)",
    )
    add("--at-once", type=int, default=1, metavar="N", help="launches in each round (1)")
    add("--waits-for-slowest", action="store_true", help="nodes get equal work, not shares by their speed")
    add("--format", choices=["text", "json"], default="text")

    add = aws_options.add_ec2_launching(parser).add_argument
    add("--apply", action="store_true", help="carry the plan out on EC2")
    add("--instances", type=options.names, metavar="ID,...", help="the live fleet")
    add(
        "--start",
        type=options.positive(int),
        metavar="N",
        help="start a new fleet of this size, and of --type",
    )
    add("--type", metavar="TYPE")


def run(args: argparse.Namespace) -> None:
    """Print the plan or, with --apply, carry it out."""
    if args.apply:
        _apply(args)
    else:
        _plan(args)


def _plan(args: argparse.Namespace) -> None:
    from repro.lottery import Lottery, Reacquisition

    for name in ONLY_FOR_APPLY:
        if getattr(args, name):
            raise InputError(f"--{name.replace('_', '-')} is only for --apply.")
    if not (args.fleet and args.speeds and args.price and (args.shares or args.survey)):
        raise InputError("A plan needs --fleet, --speeds, --price, and --shares or --survey.")
    shares = cpu_options.shares(args)
    fleet = cpu_options.numbers_by_model("--fleet", args.fleet)
    lottery = Lottery(shares, cpu_options.speeds(args))
    _print_plan(Reacquisition(fleet, lottery, _terms(args, args.price, args.max_launches)), args.format)


def _apply(args: argparse.Namespace) -> None:
    from repro.advise.loading import ec2_prices
    from repro.collect.aws import ec2_fleet, live_swaps

    fleet_flags = {name for name in ("fleet", "instances", "start", "type") if getattr(args, name)}
    if fleet_flags not in ({"instances"}, {"start", "type"}):
        raise InputError(
            "--apply takes a live fleet as --instances ID,..., or a new one as --start N --type TYPE."
        )
    odds = live_swaps.cpu_odds(cpu_options.speeds(args), cpu_options.shares(args))
    if odds is None:
        raise InputError("Give each CPU model's speed with --speeds.")

    def show_plan(reacquisition: "Reacquisition") -> None:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output is for the final fleet.
            _print_plan(reacquisition, args.format)

    with aws_options.lease(args) as lease:
        instances = ec2_fleet.describe_fleet(lease.account, args.instances) if args.instances else []
        instance_type = args.type or instances[0]["InstanceType"]
        usd_per_hour = ec2_prices(args.price or args.prices, [instance_type], lease.account)[instance_type]
        terms = _terms(args, usd_per_hour, max_launches=None)
        request = ec2_fleet.FleetRequest(instance_type, aws_options.launch_options(args), odds, terms)
        if instances:
            result = ec2_fleet.improve_fleet(lease, instances, request, show_plan)
        else:
            result = ec2_fleet.start_fleet(lease, args.start, request, show_plan)
        _print_fleet(result, args.format)  # inside the block, so that a failed clean-up cannot hide the fleet
    print(f"The launches cost about ${lease.budget.spent_usd:,.2f}.", file=sys.stderr)


def _terms(args: argparse.Namespace, usd_per_hour: float, max_launches: int | None) -> "Terms":
    from repro.lottery import Terms

    return Terms(
        usd_per_hour=usd_per_hour,
        hours=args.hours,
        billing=args.billing,
        boot_s=args.boot_s,
        max_launches=max_launches,
        waits_for_slowest=args.waits_for_slowest,
        at_once=args.at_once,
    )


def _print_fleet(result: "FleetResult", output_format: str) -> None:
    if output_format == "json":
        models = {node.id: node.model for node in result.nodes}
        print(json.dumps({"fleet": models, "replaced_but_running": result.replaced_but_running}, indent=2))
    else:
        for node in result.nodes:
            print(f"{node.id}  {node.model or 'unknown'}")
    if result.replaced_but_running:
        ids = " ".join(result.replaced_but_running)
        print(f"Replaced, but still running and billed, as repro did not launch them: {ids}", file=sys.stderr)


def _print_plan(reacquisition: "Reacquisition", output_format: str) -> None:
    from repro.advise.plan.swap_summary import summarize

    plan = summarize(reacquisition)
    if output_format == "json":
        # JSON has no infinity.
        fields = {name: None if value == math.inf else value for name, value in asdict(plan).items()}
        print(json.dumps(fields, indent=2))
    elif plan.replace:
        options.print_lines(_swap_lines(plan, reacquisition.terms))
    else:
        options.print_lines(_keep_lines(plan, reacquisition.terms))


def _swap_lines(plan: "SwapSummary", terms: "Terms") -> dict[str, str]:
    replace = _format_nodes(plan.replace)
    launches = f"{plan.launches:,.1f} expected"
    if terms.max_launches is not None:
        replace += ", as far as the launches go"
        launches += f" and {terms.max_launches} at most"
    return {
        "Keep": _format_nodes(plan.keep),
        "Replace": replace,
        "Accept": " or ".join(plan.accept),
        "Launches": f"{launches}, over {60 * plan.hunt_hours:,.0f} minutes, for ${plan.overhead_usd:,.2f}",
        "Work": f"{plan.work_hours:,.2f} hours in place of {terms.hours:,g}",
        "Cost": f"{_format_cost(plan, terms)}; keeping all ${plan.keep_cost_usd:,.2f}",
        "Saving": f"${plan.saving_usd:,.2f} ({plan.saving_usd / plan.keep_cost_usd:.1%}) expected",
        "Payback": f"from {plan.payback_hours:,.1f} hours of work",
    }


def _keep_lines(plan: "SwapSummary", terms: "Terms") -> dict[str, str]:
    return {
        "Keep": _format_nodes(plan.keep),
        "Replace": f"none: {_reason_to_keep(plan, terms)}",
        "Cost": _format_cost(plan, terms),
    }


def _reason_to_keep(plan: "SwapSummary", terms: "Terms") -> str:
    if plan.break_even_hours == math.inf:
        launches = "launches" if terms.max_launches is None else "launches within the cap"
        return f"no {launches} can speed this fleet up"
    if plan.break_even_hours > terms.hours:
        return f"swapping pays only from about {plan.break_even_hours:,.1f} hours of work"
    return "the time saved is lost when the bill is rounded up"


def _format_nodes(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} x {model}" for model, count in counts.items()) or "none"


def _format_cost(plan: "SwapSummary", terms: "Terms") -> str:
    return f"${plan.cost_usd:,.2f}, billed by the {terms.billing}"
