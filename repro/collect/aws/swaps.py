"""Reacquisition on real machines. The shares of the CPU models come from a survey, and each launch updates them.

This module needs no access to AWS, and so no boto3.
"""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from repro.advise.plan.swapping import Node, Odds, Supply, carry_out
from repro.collect.aws import waiting
from repro.collect.logs.cpuinfo import short_name
from repro.errors import AssumptionWarning, InputError
from repro.lottery import Reacquisition, Terms
from repro.tables.columns import folded
from repro.tables.reading import read_table
from repro.tables.values import feature_table, numbers

logger = logging.getLogger(__name__)

COLUMNS = ["region", "instance_type", "cpu_model", "vms", "share_pct"]


def count_models(models: Sequence[str | None], region: str, instance_type: str) -> pd.DataFrame:
    """Count the instances of each CPU model, the most common first, as in Table 1 of Pettijohn et al. 2014.

    The shares are of the instances whose CPU was read. The others have a row with no model and no share.
    """
    counts = pd.Series(models, dtype=object).value_counts(dropna=False)
    table = counts.rename_axis("cpu_model").reset_index(name="vms")
    known_vms = table["vms"].where(table["cpu_model"].notna())
    share_pct = (100 * known_vms / known_vms.sum()).round(2)
    return table.assign(region=region, instance_type=instance_type, share_pct=share_pct)[COLUMNS]


def read_shares(path: str | Path) -> dict[str, float]:
    """Read each CPU model's fraction of launches from the table of a survey. Rows with no model are left out."""
    table = read_table(path).rename(columns=folded)
    table = feature_table(table, ["cpu_model", "vms"], blanks=True).dropna(subset="cpu_model")
    counts = numbers(table["vms"], "Give the number of instances.")
    if table["cpu_model"].duplicated().any() or not counts.sum() > 0:
        raise InputError(f"{path} must have one count of vms for each CPU model, and a total above 0.")
    return dict(zip(table["cpu_model"], counts / counts.sum(), strict=True))


def cpu_odds(speeds: Mapping[str, float], shares: Mapping[str, float]) -> Odds | None:
    """The prior belief about launches, under the short names that real CPUs are read as. None without speeds.

    A greater speed is faster. Without shares, all models start as equally likely.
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
    """The reacquisition of a real fleet. Nodes with no known speed are kept, with a warning. None if all are such."""
    unknown = {node.model or "an unread CPU" for node in fleet if node.model not in odds.speeds}
    if unknown:
        message = f"No speed is known for {', '.join(sorted(unknown))}, so those nodes are kept."
        warnings.warn(message, AssumptionWarning, stacklevel=2)
    return odds.reacquisition(fleet, _earlier_launches(fleet, terms), terms)


def in_best_rounds(reacquisition: Reacquisition) -> Reacquisition:
    """Choose how many launches to make in each round: the cheapest power of 2 up to the size of the fleet.

    While the fleet is idle, more launches at once can cost less than more rounds.
    """
    fleet_size = int(sum(reacquisition.fleet.values()))
    variants = [reacquisition.on_terms(at_once=2**power) for power in range(fleet_size.bit_length())]
    return min(variants, key=lambda variant: variant.best().cost_usd)


def swap(odds: Odds, reacquisition: Reacquisition, fleet: Sequence[Node], supply: Supply) -> list[Node]:
    """Carry out the best policy, plan again after each round, and return the final fleet."""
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
