"""`repro reacquire`: whether to swap slow VMs for fast ones. It touches no cloud."""

import argparse
import json
import math
from dataclasses import asdict
from typing import Any

from repro.cli.options import command
from repro.errors import InputError

LIST = "MODEL=N,..."


def add_to(commands: Any) -> None:
    parser = command(
        commands, "reacquire", "plan which slow VMs to swap for fast ones; touches no cloud", run
    )
    for flag, meaning in {
        "--fleet": "the nodes that you have of each CPU model",
        "--shares": "each model's share of launches, as 0.25 or 25%%",
        "--speeds": "each model's speed on your job, in any unit; more is faster",
    }.items():
        parser.add_argument(flag, required=True, action="append", metavar=LIST, help=meaning)
    add = parser.add_argument
    add("--price", required=True, type=float, metavar="USD", help="dollars an hour for one node")
    add("--hours", required=True, type=float, help="how long the work takes on the fleet as it is")
    add(
        "--billing", choices=["second", "hour"], default="second", help="default: second, with a 60 s minimum"
    )
    add(
        "--boot-s",
        type=float,
        default=60,
        metavar="S",
        help="billed seconds until a launch shows its CPU (60)",
    )
    add("--max-launches", type=int, metavar="N", help="a cap on all launches together")
    add("--at-once", type=int, default=1, metavar="N", help="launches in each round (1)")
    add("--waits-for-slowest", action="store_true", help="nodes get equal work, not shares by their speed")
    add("--format", choices=["text", "json"], default="text")


def run(options: argparse.Namespace) -> None:
    from repro.plan.lottery import Lottery, Terms  # here, so that --help does not wait for numpy
    from repro.plan.reacquire import Hunt

    fleet, shares, speeds = (
        _by_model(name, getattr(options, name)) for name in ("fleet", "shares", "speeds")
    )
    rest = (options.billing, options.boot_s, options.max_launches, options.waits_for_slowest, options.at_once)
    hunt = Hunt(fleet, Lottery(shares, speeds), Terms(options.price, options.hours, *rest))
    best = asdict(hunt.best())
    policy, owned = best.pop("policy"), {model: int(count) for model, count in fleet.items() if count}
    plan = {
        "keep": {model: count for model, count in owned.items() if model not in policy["replace"]},
        "replace": {model: owned[model] for model in policy["replace"]},
        "accept": list(policy["accept"]),
        **best,
        "keep_cost_usd": best["cost_usd"] + best["saving_usd"],
        "break_even_hours": hunt.break_even_hours(),
    }
    if options.format == "json":
        print(
            json.dumps({key: None if value == math.inf else value for key, value in plan.items()}, indent=2)
        )
    else:
        print("\n".join(f"{label:<10}{text}" for label, text in _lines(plan, options).items()))


def _by_model(flag: str, lists: list[str]) -> dict[str, float]:
    values = {}
    for item in ",".join(lists).split(","):
        model, _, text = (part.strip() for part in item.rpartition("="))
        if model in values:
            raise InputError(f"--{flag} names {model} twice.")
        percent = flag == "shares" and text.endswith("%")
        try:
            values[model] = float(text[:-1]) / 100 if percent else float(text)
        except ValueError:
            model = ""
        if not model:
            raise InputError(
                f'--{flag} has "{item}". Write MODEL=NUMBER with a decimal point, and commas between.'
            )
    return values


def _lines(plan: dict[str, Any], options: argparse.Namespace) -> dict[str, str]:
    def nodes(counts: dict[str, int]) -> str:
        return ", ".join(f"{count} x {model}" for model, count in counts.items()) or "none"

    cost = f"${plan['cost_usd']:,.2f}, billed by the {options.billing}"
    if not plan["replace"]:
        if (hours := plan["break_even_hours"]) == math.inf:
            capped = " within the cap" * (options.max_launches is not None)
            why = f"no launches{capped} can speed this fleet up"
        elif hours > options.hours:
            why = f"swapping pays only from about {hours:,.1f} hours of work"
        else:
            why = "the time saved is lost when the bill is rounded up"
        return {"Keep": nodes(plan["keep"]), "Replace": f"none: {why}", "Cost": cost}
    capped = "" if options.max_launches is None else f" and {options.max_launches} at most"
    return {
        "Keep": nodes(plan["keep"]),
        "Replace": nodes(plan["replace"]) + (", as far as the launches go" if capped else ""),
        "Accept": " or ".join(plan["accept"]),
        "Launches": f"{plan['launches']:,.1f} expected{capped}, over {60 * plan['hunt_hours']:,.0f} minutes, "
        f"for ${plan['overhead_usd']:,.2f}",
        "Work": f"{plan['work_hours']:,.2f} hours in place of {options.hours:,g}",
        "Cost": f"{cost}; keeping all ${plan['keep_cost_usd']:,.2f}",
        "Saving": f"${plan['saving_usd']:,.2f} ({plan['saving_usd'] / plan['keep_cost_usd']:.1%}) expected",
        "Payback": f"from {plan['payback_hours']:,.1f} hours of work",
    }
