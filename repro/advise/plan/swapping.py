"""Sum up a reacquisition, and carry it out round by round. Plain EC2 and EMR both use this one loop."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from repro.lottery import KEEP, MIN_SHARE, Lottery, Policy, Reacquisition, Terms

OTHER_MODEL = "another model"  # stands for every CPU model with no known speed
PRIOR_LAUNCHES = 20  # The user's shares count as much as this many observed launches.


class Node(NamedTuple):
    """A VM, with its CPU model. The model is None if it could not be read."""

    id: str
    model: str | None


class Supply(Protocol):
    """A source of new nodes."""

    def launch(self, count: int) -> list[Node]:
        """Return up to `count` new nodes. An empty list means that no more can be launched."""

    def settle(self, swaps: Sequence[tuple[Node, Node]], rejected: Sequence[Node]) -> None:
        """Finish a round: in each swap the second node takes the place of the first, and the rejected are ended."""


class SwapResult(NamedTuple):
    """The final fleet, and the number of launches in each round."""

    nodes: list[Node]
    launches_by_round: list[int]


# Chooses the policy for the next round, from the current fleet and all launches so far.
Replan = Callable[[Sequence[Node], Sequence[Node]], Policy]


def carry_out(
    reacquisition: Reacquisition,
    policy: Policy,
    fleet: Sequence[Node],
    supply: Supply,
    replan: Replan | None = None,
) -> SwapResult:
    """Launch nodes in rounds, and put each accepted one in the place of the slowest node left.

    It stops when no slow node is left, the limit on launches is reached, or the supply has no more. `replan` chooses
    a new policy after each round.
    """
    nodes = list(fleet)
    all_launched: list[Node] = []
    launches_by_round = []
    launches_left = reacquisition.terms.launch_limit()
    slow_positions = _positions_to_replace(nodes, policy, reacquisition.lottery)

    while slow_positions and launches_left > 0:
        launched = supply.launch(int(min(reacquisition.terms.at_once, launches_left)))
        if not launched:
            break
        swaps = []
        rejected = []
        for node in launched:
            if slow_positions and node.model in policy.accept:
                position = slow_positions.pop(0)
                swaps.append((nodes[position], node))
                nodes[position] = node
            else:
                rejected.append(node)
        supply.settle(swaps, rejected)
        launches_by_round.append(len(launched))
        launches_left -= len(launched)
        if replan:
            all_launched += launched
            policy = replan(nodes, all_launched)
            slow_positions = _positions_to_replace(nodes, policy, reacquisition.lottery)
    return SwapResult(nodes, launches_by_round)


def _positions_to_replace(nodes: Sequence[Node], policy: Policy, lottery: Lottery) -> list[int]:
    """The indices of the nodes that the policy replaces, with the slowest first."""
    positions = [position for position, node in enumerate(nodes) if node.model in policy.replace]
    return sorted(positions, key=lambda position: lottery.speeds[str(nodes[position].model)])


class Odds:
    """A prior belief about the lottery, which observed launches update. It is a Dirichlet distribution.

    Args:
        speeds: each CPU model's speed, in any unit in which more is faster.
        shares: each CPU model's fraction of launches. Without them, all models start as equally likely.

    Attributes:
        speeds: the speeds, and the lowest of them for `OTHER_MODEL`, so that such a launch is never accepted.
        shares: the prior shares. Those of models with no speed are added up under `OTHER_MODEL`.
    """

    def __init__(self, speeds: Mapping[str, float], shares: Mapping[str, float] | None = None) -> None:
        if shares:
            self._prior_launches = PRIOR_LAUNCHES
        else:
            self._prior_launches = len(speeds)  # one for each model: the uniform prior
            shares = dict.fromkeys(speeds, 1 / len(speeds))
        self.speeds = {**speeds, OTHER_MODEL: min(speeds.values())}
        pooled_shares = dict.fromkeys(self.speeds, 0.0)
        for model, share in shares.items():
            pooled_shares[self._known_or_other(model)] += share
        self.shares = Lottery(pooled_shares, self.speeds).shares

    def posterior(self, launches: Sequence[Node]) -> Lottery:
        """Return the lottery with the posterior mean shares. Each of these launches adds 1 to its model's count."""
        counts = Counter(self._known_or_other(node.model) for node in launches)
        total = self._prior_launches + len(launches)
        shares = {}
        for model, prior_share in self.shares.items():
            share = (self._prior_launches * prior_share + counts[model]) / total
            shares[model] = share if share >= MIN_SHARE else 0.0
        return Lottery(shares, self.speeds)

    def reacquisition(
        self, fleet: Sequence[Node], launches: Sequence[Node], terms: Terms
    ) -> Reacquisition | None:
        """Set up a fleet's reacquisition after some launches. Only nodes of a known speed count, so it may be None."""
        counts = Counter(str(node.model) for node in fleet if node.model in self.speeds)
        if not counts:
            return None
        return Reacquisition(counts, self.posterior(launches), terms)

    def replanner(
        self, reacquisition: Reacquisition, earlier_launches: Sequence[Node], elapsed_s: Callable[[], float]
    ) -> Replan:
        """Make the `replan` of `carry_out`, which plans for the work and the launches that are left."""
        terms = reacquisition.terms
        speed_at_start = terms.fleet_speed(
            [self.speeds[model] for model in reacquisition.lottery.nodes(reacquisition.fleet)]
        )

        def replan(fleet: Sequence[Node], launches: Sequence[Node]) -> Policy:
            worked_hours = 0 if terms.idles else elapsed_s() / 3600
            node_speeds = [self.speeds[node.model] for node in fleet if node.model in self.speeds]
            time_ratio = speed_at_start / terms.fleet_speed(node_speeds)
            hours_left = (terms.hours - worked_hours) * time_ratio
            if hours_left <= 0:
                return KEEP
            launches_left = None
            if terms.max_launches is not None:
                launches_left = max(0, terms.max_launches - len(launches))
            terms_left = replace(terms, hours=hours_left, max_launches=launches_left)
            remainder = self.reacquisition(fleet, [*earlier_launches, *launches], terms_left)
            return remainder.best().policy if remainder else KEEP

        return replan

    def _known_or_other(self, model: str | None) -> str:
        return model if model in self.speeds else OTHER_MODEL


@dataclass(frozen=True)
class SwapSummary:
    """What to keep and replace, and the expected result. The fields are the keys of the command's JSON.

    Those not listed below are as in `repro.lottery.Outlook`.

    Attributes:
        keep: the number of nodes of each CPU model that stay.
        replace: the number of nodes of each CPU model that are to be replaced.
        accept: the CPU models on which a launch is accepted.
        keep_cost_usd: the cost of the work if all nodes are kept.
        break_even_hours: the fewest hours of work for which any policy pays. It may be infinite.
    """

    keep: dict[str, int]
    replace: dict[str, int]
    accept: list[str]
    launches: float
    hunt_hours: float
    work_hours: float
    overhead_usd: float
    cost_usd: float
    saving_usd: float
    payback_hours: float
    keep_cost_usd: float
    break_even_hours: float


def summarize(reacquisition: Reacquisition) -> SwapSummary:
    """Give the policy with the lowest expected cost, as counts of nodes, with its expected result."""
    best = reacquisition.best()
    owned = {model: int(count) for model, count in reacquisition.fleet.items() if count}
    return SwapSummary(
        keep={model: count for model, count in owned.items() if model not in best.policy.replace},
        replace={model: owned[model] for model in best.policy.replace},
        accept=list(best.policy.accept),
        launches=best.launches,
        hunt_hours=best.hunt_hours,
        work_hours=best.work_hours,
        overhead_usd=best.overhead_usd,
        cost_usd=best.cost_usd,
        saving_usd=best.saving_usd,
        payback_hours=best.payback_hours,
        keep_cost_usd=best.cost_usd + best.saving_usd,
        break_even_hours=reacquisition.break_even_hours(),
    )
