"""Simulate the CPU lottery launch by launch, as a check on the closed form in `repro.lottery`."""

import random
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import pandas as pd

from repro.advise.plan.swapping import Node, Supply, carry_out
from repro.cost import job_cost
from repro.lottery import Lottery, Policy, Reacquisition


class _RandomSupply:
    """A supply of imaginary nodes, whose CPU models are independent draws from a lottery."""

    def __init__(self, lottery: Lottery, seed: int) -> None:
        self._random = random.Random(seed)
        self._nodes = [Node("", model) for model in lottery.shares]
        self._cumulative_shares = list(accumulate(lottery.shares.values()))

    def launch(self, count: int) -> list[Node]:
        return self._random.choices(self._nodes, cum_weights=self._cumulative_shares, k=count)

    def settle(self, swaps: Sequence[tuple[Node, Node]], rejected: Sequence[Node]) -> None:
        """Nothing was started, so there is nothing to terminate."""


class _Trial(NamedTuple):
    launches: int
    hunt_hours: float
    work_hours: float


def simulate(reacquisition: Reacquisition, policy: Policy, trials: int, seed: int) -> pd.DataFrame:
    """Carry out a policy many times, with random launches.

    Args:
        reacquisition: the fleet, the lottery and the terms.
        policy: which nodes to replace, and which launches to accept.
        trials: how many times to carry it out.
        seed: the seed of the random draws.

    Returns:
        One row for each trial, with `launches`, `hunt_hours`, `work_hours` and `cost_usd`. Their means
        estimate the fields of the same names in `reacquisition.outlook(policy)`.
    """
    terms = reacquisition.terms
    supply = _RandomSupply(reacquisition.lottery, seed)
    fleet = [Node("", model) for model in reacquisition.lottery.nodes(reacquisition.fleet)]
    rows = [_run_trial(reacquisition, policy, fleet, supply) for _ in range(trials)]
    table = pd.DataFrame(rows, columns=list(_Trial._fields))

    fleet_usd_per_hour = sum(reacquisition.fleet.values()) * terms.usd_per_hour
    fleet_usd = job_cost(table["work_hours"] * 3600, fleet_usd_per_hour, terms.billing)
    return table.assign(cost_usd=table["launches"] * terms.usd_per_launch() + fleet_usd)


def _run_trial(reacquisition: Reacquisition, policy: Policy, fleet: Sequence[Node], supply: Supply) -> _Trial:
    terms = reacquisition.terms
    result = carry_out(reacquisition, policy, fleet, supply)
    search_hours = len(result.launches_by_round) * terms.boot_s / 3600
    worked_hours = 0 if terms.idles else search_hours
    work_left = (terms.hours - worked_hours) * _fleet_speed(reacquisition, fleet)
    total_hours = search_hours + work_left / _fleet_speed(reacquisition, result.nodes)
    return _Trial(sum(result.launches_by_round), search_hours, total_hours)


def _fleet_speed(reacquisition: Reacquisition, nodes: Sequence[Node]) -> float:
    return reacquisition.terms.fleet_speed([reacquisition.lottery.speeds[str(node.model)] for node in nodes])
