"""Reacquisition on real machines. The shares of the CPU models are updated as launches are seen."""

import logging
import warnings
from collections.abc import Mapping, Sequence

from repro.advise.plan.swapping import Node, Odds, Supply, carry_out
from repro.collect.aws import waiting
from repro.collect.logs.cpuinfo import short_name
from repro.errors import AssumptionWarning
from repro.lottery import Reacquisition, Terms

logger = logging.getLogger(__name__)


def cpu_odds(speeds: Mapping[str, float], shares: Mapping[str, float]) -> Odds | None:
    """Build the prior belief about launches, under the short names that real CPUs are read as.

    Args:
        speeds: each CPU model's speed on the job, in any unit in which more is faster.
        shares: each CPU model's fraction of launches. If it is empty, all models start as equally likely.

    Returns:
        The belief, or None if `speeds` is empty.
    """
    if not speeds:
        return None
    speeds = {short_name(model): speed for model, speed in speeds.items()}
    shares = {short_name(model): share for model, share in shares.items()}
    for model in sorted(shares.keys() - speeds.keys()):
        message = f"{model} has a share but no speed, so a launch on it is rejected."
        warnings.warn(message, AssumptionWarning, stacklevel=2)
    return Odds(speeds, shares)


def plan_reacquisition(odds: Odds, fleet: Sequence[Node], terms: Terms) -> Reacquisition | None:
    """Set up the reacquisition of a real fleet. Nodes with no known speed are kept, with a warning.

    Args:
        odds: the belief about launches.
        fleet: the nodes that run now.
        terms: the price, the length of the work and the limits.

    Returns:
        The reacquisition, or None if no node has a known speed.
    """
    unknown = {node.model or "an unread CPU" for node in fleet if node.model not in odds.speeds}
    if unknown:
        message = f"No speed is known for {', '.join(sorted(unknown))}, so those nodes are kept."
        warnings.warn(message, AssumptionWarning, stacklevel=2)
    return odds.reacquisition(fleet, _earlier_launches(fleet, terms), terms)


def in_best_rounds(reacquisition: Reacquisition) -> Reacquisition:
    """Choose how many launches to make in each round.

    While the fleet is idle, more launches at once can cost less than more rounds.

    Args:
        reacquisition: a reacquisition.

    Returns:
        The same reacquisition with the cheapest `at_once` among the powers of 2 up to the size of the fleet.
    """
    fleet_size = int(sum(reacquisition.fleet.values()))
    variants = [reacquisition.on_terms(at_once=2**power) for power in range(fleet_size.bit_length())]
    return min(variants, key=lambda variant: variant.best().cost_usd)


def swap(odds: Odds, reacquisition: Reacquisition, fleet: Sequence[Node], supply: Supply) -> list[Node]:
    """Carry out the best policy, and plan again after each round.

    Args:
        odds: the belief about launches.
        reacquisition: the result of `plan_reacquisition` for this fleet.
        fleet: the nodes that run now.
        supply: what launches and terminates the nodes.

    Returns:
        The final fleet.
    """
    started = waiting.now()
    replan = odds.replanner(
        reacquisition, _earlier_launches(fleet, reacquisition.terms), lambda: waiting.now() - started
    )
    nodes, launches_by_round = carry_out(reacquisition, reacquisition.best().policy, fleet, supply, replan)
    swapped = len(set(nodes) - set(fleet))
    logger.info("Swapped %d of %d nodes, with %d launches.", swapped, len(fleet), sum(launches_by_round))
    return nodes


def _earlier_launches(fleet: Sequence[Node], terms: Terms) -> Sequence[Node]:
    """An idle fleet has just been launched, so its own nodes are evidence about the shares."""
    return fleet if terms.idles else []
