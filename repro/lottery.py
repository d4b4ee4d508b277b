"""The CPU lottery, and which VMs to swap: the rule of Pettijohn et al. 2014, and the best stopping policy.

The *search* for faster VMs launches them in rounds, each one boot long. An accepted VM takes the place of the
slowest node left. The search ends when all slow nodes are replaced, the cap is reached, or the work is done.
The fleet works during the search, unless the terms say that it idles. Its speed-up counts only from the end
of the search.

    cost = launches x the bill for one boot + the fleet's price x billed(the search + the rest of the work)

Launches are independent draws. So the launches until the last swap are negative binomial, and the swaps made
within a cap are binomial. Every expectation here is a sum over those distributions, with no sampling.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom, nbinom

from repro.cost import (
    acquisition_cost,
    billed_hours,
    job_cost,
    payback_hours,
    require_amount,
    require_billing,
    worth_reacquiring,
)
from repro.errors import InputError, choices
from repro.traces import published

# The paper names the first as the fastest, and the last as the slowest. Its Table 2 keeps the first two.
PAPERS_CPU_MODELS = ["E5-2650", "E5645", "E5507", "E5430"]

SHARES_TOLERANCE = 0.01  # how far from 1 the rounded shares of a printed table may add up
FLOAT_TOLERANCE = 1e-9
# These two limits bound the size of the sums over all the ways in which a reacquisition can end.
MIN_SHARE = 1e-4
MAX_NODES = 10_000
MIN_BOOT_S = 1e-3  # A shorter boot counts as instant.

BINS = 1024  # A distribution is reduced to about this many values, which bounds the work for a large fleet.
MIN_ENDING_PROBABILITY = 1e-14  # A less likely end of the search is left out of the sums.
MIN_VALUE_PROBABILITY = 1e-20  # A less likely value is dropped, so that it does not widen the bins.
TIE_TOLERANCE = 1e-9  # Costs within this fraction of each other are equal.
TIME_SAVED_DECIMALS = 12  # A smaller saving is an error of floating point.
ENDLESS_HOURS = 1e6  # Work that is so long that it never cuts a search short.


class Lottery:
    """The CPU models that a launch can land on.

    Args:
        shares: each model's fraction of launches. They must add up to 1 within 0.01, and are scaled to 1.
        speeds: each model's speed, in any unit in which more is faster.

    Attributes:
        shares: the scaled shares, with the fastest model first.
        speeds: the speeds, with the fastest model first.

    Raises:
        InputError: if a number is impossible, or a model lacks a share or a speed.
    """

    def __init__(self, shares: Mapping[str, float], speeds: Mapping[str, float]) -> None:
        for model, speed in speeds.items():
            require_amount(f"The speed of {model}", speed, above_zero=True)
        fastest_first = sorted(speeds, key=lambda model: -speeds[model])
        self.speeds = {model: speeds[model] for model in fastest_first}

        self._require_speeds(shares, "shares")
        for model in self.speeds:
            if model not in shares:
                raise InputError(f"{model} has a speed but no share. Give it 0 if launches never land on it.")
            share = shares[model]
            if not (share == 0 or share >= MIN_SHARE):
                raise InputError(f"The share of {model} must be 0 or at least {MIN_SHARE}, not {share:g}.")
        total = sum(shares.values())
        if abs(total - 1) > SHARES_TOLERANCE + FLOAT_TOLERANCE:
            raise InputError(f"The shares add up to {total:g}, not 1. Write a quarter as 0.25 or 25%.")
        self.shares = {model: shares[model] / total for model in self.speeds}

    def chance(self, models: Collection[str]) -> float:
        """Return the probability that one launch lands on any of these CPU models."""
        return min(1.0, sum(share for model, share in self.shares.items() if model in models))

    def nodes(self, fleet: Mapping[str, float]) -> list[str]:
        """List the nodes of a fleet.

        Args:
            fleet: the number of nodes of each CPU model.

        Returns:
            Each node's model, with the slowest first.

        Raises:
            InputError: if a model has no speed, or a count is impossible.
        """
        self._require_speeds(fleet, "fleet")
        for model, count in fleet.items():
            if not (count >= 0 and float(count).is_integer()):
                raise InputError(
                    f"The fleet has {count:g} nodes of {model}. Give a whole number of 0 or more."
                )
        size = sum(fleet.values())
        if not 1 <= size <= MAX_NODES:
            raise InputError(f"A fleet has 1 to {MAX_NODES:,} nodes, not {size:g}.")
        nodes = []
        for model in reversed(self.speeds):
            nodes += [model] * int(fleet.get(model, 0))
        return nodes

    def _require_speeds(self, models: Collection[str], where: str) -> None:
        for model in models:
            if model not in self.speeds:
                raise InputError(
                    f'"{model}" is in the {where} but has no speed. {choices(model, self.speeds)}'
                )


def papers_shares() -> pd.Series:
    """Give each CPU model's share of the launches in US East, from the counts of Table 1, fastest first."""
    vms = published("pettijohn2014_table1", ["region", "cpu_model"]).loc["US East", "vms"]
    return vms[PAPERS_CPU_MODELS] / vms.sum()


def implied_speeds(most_saving: float) -> pd.Series:
    """Solve for the speeds of the paper's CPU models, which it does not print (section 4.4).

    It says that the fastest model saves 13% over a typical fleet, and that the swaps of Table 2 save 14.5%. If the
    nodes share the work by their speeds, those are two linear equations in the speeds of the two middle models.

    Args:
        most_saving: the fraction of the E5430's time that the E5-2650 saves, between 0 and 1.

    Returns:
        Each model's speed as a fraction of the E5-2650's.

    Raises:
        InputError: `most_saving` is not between 0 and 1.
    """
    if not 0 < most_saving < 1:
        raise InputError(f"most_saving is a share of the time, between 0 and 1, not {most_saving}.")
    time_left = 1 - published("pettijohn2014_text", "name")["value"] / 100
    fleets = published("pettijohn2014_table2", "cpu_model").loc[PAPERS_CPU_MODELS]
    equations = [
        ([1, 0, 0, 0], 1),
        ([0, 0, 0, 1], 1 - most_saving),
        (papers_shares(), time_left["mean_saving_pct"]),
        (fleets["before"] - time_left["time_saved_pct"] * fleets["after"], 0),
    ]
    weights, totals = zip(*equations, strict=True)
    return pd.Series(np.linalg.solve(np.array(weights), totals), PAPERS_CPU_MODELS)


@dataclass(frozen=True)
class Terms:
    """The price, the work and the limits of a reacquisition.

    Attributes:
        usd_per_hour: the price of one node.
        hours: how long the work takes on the fleet as it is.
        billing: "second" (with a 60 s minimum) or "hour".
        boot_s: the billed seconds from a launch until its CPU model is known. A round takes this long.
        max_launches: a cap on all launches together, or None.
        waits_for_slowest: if true, nodes get equal parts of the work. If false, they share it by their speeds.
        at_once: the number of launches in each round.
        idles: if true, the work starts only after the last round. If false, the fleet works during the rounds.
    """

    usd_per_hour: float
    hours: float
    billing: str = "second"
    boot_s: float = 60
    max_launches: int | None = None
    waits_for_slowest: bool = False
    at_once: int = 1
    idles: bool = False

    def __post_init__(self) -> None:
        require_amount("The price", self.usd_per_hour, above_zero=True)
        require_amount("The hours of work", self.hours, above_zero=True)
        require_amount("The boot time", self.boot_s)
        require_amount("The cap on launches", self.max_launches or 0)
        require_amount("The number of launches at once", self.at_once, above_zero=True)
        require_billing(self.billing)

    def launch_limit(self) -> float:
        """Return the cap or, if fewer, the launches that can boot before the work is done. It may be infinite."""
        cap = math.inf if self.max_launches is None else self.max_launches
        if self.boot_s < MIN_BOOT_S:
            return cap
        rounds = math.floor(self.hours * 3600 / self.boot_s)
        return min(rounds * self.at_once, cap)

    def usd_per_launch(self) -> float:
        """Return the bill for one launch, which runs until it has booted and shown its CPU model."""
        return float(job_cost(self.boot_s, self.usd_per_hour, self.billing))

    def fleet_speed(self, node_speeds: Collection[float]) -> float:
        """Return the speed of a fleet with these nodes. Only its ratio to that of an equally large fleet matters."""
        return min(node_speeds) if self.waits_for_slowest else sum(node_speeds)


@dataclass(frozen=True)
class Policy:
    """A rule for swapping nodes.

    Attributes:
        replace: the CPU models of the nodes to replace.
        accept: the faster CPU models on which a launch is accepted.
    """

    replace: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()


KEEP = Policy()  # replaces nothing


@dataclass(frozen=True)
class Outlook:
    """The expected result of a policy.

    Attributes:
        policy: the policy.
        launches: the number of launches.
        hunt_hours: the length of the search.
        work_hours: the time until the work is done, including the search.
        overhead_usd: the bill for the launches.
        cost_usd: the bill for the launches and the fleet.
        saving_usd: the cost of keeping the fleet as it is, minus `cost_usd`.
        payback_hours: the hours of work from which the time saved pays for the search. It may be infinite.
    """

    policy: Policy
    launches: float
    hunt_hours: float
    work_hours: float
    overhead_usd: float
    cost_usd: float
    saving_usd: float
    payback_hours: float


@dataclass(frozen=True)
class _Distribution:
    """A discrete distribution, or a part of one whose probabilities add up to less than 1."""

    values: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def point(cls, value: float, probability: float = 1.0) -> "_Distribution":
        return cls(np.array([value]), np.array([probability]))

    def is_negligible(self) -> bool:
        return not self.probabilities.sum() > MIN_ENDING_PROBABILITY

    def binned(self) -> "_Distribution":
        """Merge the values in each of BINS equal bins into their mean."""
        likely = self.probabilities > MIN_VALUE_PROBABILITY
        values = self.values[likely]
        probabilities = self.probabilities[likely]
        span = np.ptp(values) or 1
        bins = ((values - values.min()) / span * BINS).astype(int)
        mass = np.bincount(bins, probabilities)
        weighted_sum = np.bincount(bins, probabilities * values)
        used = mass > 0
        return _Distribution(weighted_sum[used] / mass[used], mass[used])

    def combine(self, other: "_Distribution", operation: np.ufunc) -> "_Distribution":
        """The distribution of `operation(x, y)`, for independent x from this one and y from the other."""
        values = operation.outer(self.values, other.values)
        probabilities = np.outer(self.probabilities, other.probabilities)
        return _Distribution(values.ravel(), probabilities.ravel()).binned()


@dataclass(frozen=True)
class _Ending:
    """The ways in which a search can end with one number of swaps. The two distributions are independent."""

    rounds: _Distribution  # Its probabilities add up to the probability of this number of swaps.
    time_ratio: _Distribution  # the time that work takes on the new fleet, divided by that on the old one


class _Means(NamedTuple):
    """The expectations that an `Outlook` is made from, or one ending's part of them."""

    launches: float
    search_hours: float
    total_hours: float
    fleet_usd: float
    time_saved: float  # as a fraction of the time on the old fleet
    delay_hours: float  # how much later the work ends than if the new fleet had been there from the start


@dataclass(frozen=True)
class Reacquisition:
    """A fleet that may search for faster VMs.

    Attributes:
        fleet: the number of nodes of each CPU model.
        lottery: the shares and speeds of the CPU models.
        terms: the price, the length of the work and the limits.
    """

    fleet: Mapping[str, float]
    lottery: Lottery
    terms: Terms

    def papers_policy(self, wanted: str | None = None) -> Policy:
        """Return the policy of Pettijohn et al. 2014 (section 3.4).

        It accepts one CPU model, and replaces each node for which the paper's inequality holds.

        Args:
            wanted: the model to accept. By default, the fastest that launches land on, and any as fast.
        """
        speeds = self.lottery.speeds
        accept: tuple[str, ...]
        if wanted is None:
            top_speed = max(speeds[model] for model, share in self.lottery.shares.items() if share)
            accept = tuple(model for model in speeds if speeds[model] >= top_speed)
        else:
            top_speed = speeds[wanted]
            accept = (wanted,)
        acquisition_usd = acquisition_cost(self.terms.usd_per_launch(), self.lottery.chance(accept))
        hours = float(billed_hours(self.terms.hours * 3600, self.terms.billing))
        slow = []
        for model in self._owned_models():
            speedup = top_speed / speeds[model]
            if worth_reacquiring(hours, self.terms.usd_per_hour, speedup, acquisition_usd):
                slow.append(model)
        return Policy(tuple(slow), accept) if slow else KEEP

    def policies(self) -> Iterator[Policy]:
        """Yield `KEEP`, and then each way to replace the j slowest models by any of the k fastest."""
        speeds = self.lottery.speeds
        owned = self._owned_models()
        yield KEEP
        for max_replaced_speed in sorted({speeds[model] for model in owned}):
            slow = tuple(model for model in owned if speeds[model] <= max_replaced_speed)
            higher_speeds = {speed for speed in speeds.values() if speed > max_replaced_speed}
            for min_accepted_speed in sorted(higher_speeds):
                accept = tuple(model for model in speeds if speeds[model] >= min_accepted_speed)
                if self.lottery.chance(accept):
                    yield Policy(slow, accept)

    def best(self) -> Outlook:
        """Return the outlook of the policy with the lowest expected cost. In a tie, it replaces the least."""
        outlooks = [self.outlook(policy) for policy in self.policies()]
        min_cost_usd = min(outlook.cost_usd for outlook in outlooks)
        return next(outlook for outlook in outlooks if outlook.cost_usd <= min_cost_usd * (1 + TIE_TOLERANCE))

    def break_even_hours(self) -> float:
        """Return the fewest hours of work for which some policy's whole search pays, or infinity.

        This ignores the rounding of the fleet's bill.
        """
        endless = self.on_terms(hours=ENDLESS_HOURS)
        return min(endless.outlook(policy).payback_hours for policy in self.policies())

    def on_terms(self, **changes: Any) -> "Reacquisition":
        """Return a copy in which the named fields of `terms` are changed, as in `on_terms(hours=10)`."""
        return replace(self, terms=replace(self.terms, **changes))

    def outlook(self, policy: Policy) -> Outlook:
        """Work out what a policy brings.

        Args:
            policy: which nodes to replace, and which launches to accept.

        Returns:
            The expectations, as exact sums over the ways in which the search can end.
        """
        totals = np.zeros(len(_Means._fields))
        for ending in self._endings(policy):
            totals += self._means(ending)
        means = _Means(*totals.tolist())

        fleet_price = self._fleet_usd_per_hour()
        keep_usd = float(job_cost(self.terms.hours * 3600, fleet_price, self.terms.billing))
        overhead_usd = means.launches * self.terms.usd_per_launch()
        investment_usd = overhead_usd + fleet_price * means.delay_hours
        time_saved = round(means.time_saved, TIME_SAVED_DECIMALS)
        return Outlook(
            policy=policy,
            launches=means.launches,
            hunt_hours=means.search_hours,
            work_hours=means.total_hours,
            overhead_usd=overhead_usd,
            cost_usd=means.fleet_usd + overhead_usd,
            saving_usd=keep_usd - means.fleet_usd - overhead_usd,
            payback_hours=payback_hours(investment_usd, fleet_price, time_saved),
        )

    def _owned_models(self) -> list[str]:
        """The CPU models in the fleet, with the slowest first."""
        return list(dict.fromkeys(self.lottery.nodes(self.fleet)))

    def _fleet_usd_per_hour(self) -> float:
        return sum(self.fleet.values()) * self.terms.usd_per_hour

    def _means(self, ending: _Ending) -> _Means:
        """One ending's part of the expectations. Arrays have a row for each number of rounds, and a column
        for each time ratio."""
        terms = self.terms
        rounds = ending.rounds.values[:, np.newaxis]
        time_ratio = ending.time_ratio.values

        launches = np.minimum(rounds * terms.at_once, terms.launch_limit())
        search_hours = rounds * terms.boot_s / 3600
        worked_hours = np.zeros_like(search_hours) if terms.idles else search_hours  # during the search
        total_hours = search_hours + (terms.hours - worked_hours) * time_ratio
        fleet_usd = job_cost(total_hours * 3600, self._fleet_usd_per_hour(), terms.billing)

        def expectation(values: np.ndarray) -> float:
            grid = np.broadcast_to(values, total_hours.shape)
            return float(ending.rounds.probabilities @ grid @ ending.time_ratio.probabilities)

        return _Means(
            launches=expectation(launches),
            search_hours=expectation(search_hours),
            total_hours=expectation(total_hours),
            fleet_usd=expectation(fleet_usd),
            time_saved=expectation(1 - time_ratio),
            delay_hours=expectation(search_hours - worked_hours * time_ratio),
        )

    def _endings(self, policy: Policy) -> Iterator[_Ending]:
        """Yield an ending for each number of swaps that the search can end with."""
        speeds = self.lottery.speeds
        nodes = self.lottery.nodes(self.fleet)
        slow_speeds = [speeds[model] for model in nodes if model in policy.replace]
        kept_speeds = [speeds[model] for model in nodes if model not in policy.replace]
        p_accept = self.lottery.chance(policy.accept)
        if not slow_speeds or not p_accept or not self.terms.launch_limit():
            yield _Ending(rounds=_Distribution.point(0.0), time_ratio=_Distribution.point(1.0))
            return

        # This is `Terms.fleet_speed` for arrays. A group of no nodes leaves the speed of a fleet unchanged.
        join = np.minimum if self.terms.waits_for_slowest else np.add
        speed_of_no_nodes = np.inf if self.terms.waits_for_slowest else 0.0

        speed_before = join.reduce(slow_speeds + kept_speeds)
        accepted_speed = _Distribution(
            values=np.array([speeds[model] for model in policy.accept]),
            probabilities=np.array([self.lottery.shares[model] / p_accept for model in policy.accept]),
        )
        new_nodes_speed = _Distribution.point(speed_of_no_nodes)
        for swaps, rounds in enumerate(_rounds_by_swaps(len(slow_speeds), p_accept, self.terms)):
            if not rounds.is_negligible():
                old_nodes_speed = join.reduce([speed_of_no_nodes, *slow_speeds[swaps:], *kept_speeds])
                speed_after = join(old_nodes_speed, new_nodes_speed.values)
                time_ratio = _Distribution(speed_before / speed_after, new_nodes_speed.probabilities)
                yield _Ending(rounds, time_ratio)
            new_nodes_speed = new_nodes_speed.combine(accepted_speed, join)


def _rounds_by_swaps(wanted: int, p_accept: float, terms: Terms) -> Iterator[_Distribution]:
    """Yield the rounds of a search that ends with 0 swaps, with 1 swap, and so on up to all that are wanted."""
    limit = terms.launch_limit()
    # A search ends with fewer swaps only if it uses every launch that it may make.
    all_rounds = np.ceil(limit / terms.at_once)
    p_fewer = binom.pmf(range(wanted), limit, p_accept) if limit < math.inf else np.zeros(wanted)
    for probability in p_fewer:
        yield _Distribution.point(all_rounds, probability)
    yield _rounds_to_succeed(wanted, p_accept, terms.at_once, limit)


def _rounds_to_succeed(swaps: int, p_accept: float, at_once: int, limit: float) -> _Distribution:
    """The rounds until the last swap. The probabilities leave out searches that would pass the limit."""
    if p_accept < 1:
        quantiles = [MIN_ENDING_PROBABILITY, 1 - MIN_ENDING_PROBABILITY]
        min_launches, max_launches = swaps + nbinom.ppf(quantiles, swaps, p_accept)
    else:
        min_launches = max_launches = swaps
    first_round = math.ceil(min(min_launches, limit) / at_once)
    last_round = math.ceil(min(max_launches, limit) / at_once)
    rounds = np.arange(first_round, last_round + 1)

    launches = np.minimum(rounds * at_once, limit)
    p_done_by_round = binom.sf(swaps - 1, launches, p_accept)
    distribution = _Distribution(rounds, np.diff(p_done_by_round, prepend=0))
    return distribution if distribution.is_negligible() else distribution.binned()
