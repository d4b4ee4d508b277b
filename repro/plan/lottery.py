"""The CPU lottery: the odds, the fleet that we drew, and the terms on which we can draw again."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from repro.errors import InputError, choices
from repro.plan.cost import job_cost, require_amount, require_billing

ROUNDING = 0.01  # how far from 1 the shares of a printed table may add up
RAREST = 1e-4
MOST_NODES = 10_000


class Lottery:
    """Each CPU model's share of launches, and its speed in any unit in which more is faster."""

    def __init__(self, shares: Mapping[str, float], speeds: Mapping[str, float]) -> None:
        for model, speed in speeds.items():
            require_amount(f"The speed of {model}", speed, above_zero=True)
        self.speeds = dict(sorted(speeds.items(), key=lambda pair: -pair[1]))
        self._require_known(shares, "shares")
        for model in self.speeds:
            if model not in shares:
                raise InputError(f"{model} has a speed but no share. Give it 0 if launches never land on it.")
            if not (shares[model] == 0 or shares[model] >= RAREST):
                raise InputError(
                    f"The share of {model} must be 0 or at least {RAREST}, not {shares[model]:g}."
                )
        total = sum(shares.values())
        if not abs(total - 1) <= ROUNDING + 1e-9:
            raise InputError(f"The shares add up to {total:g}, not 1. Write a quarter as 0.25 or 25%.")
        self.shares = {model: shares[model] / total for model in self.speeds}

    def chance(self, models: Collection[str]) -> float:
        """That one launch lands on any of these models."""
        return min(1.0, sum(share for model, share in self.shares.items() if model in models))

    def nodes(self, fleet: Mapping[str, float]) -> list[str]:
        """A fleet, given as a count for each model, as one model for each node, slowest first."""
        self._require_known(fleet, "fleet")
        for model, count in fleet.items():
            if not (count >= 0 and float(count).is_integer()):
                raise InputError(
                    f"The fleet has {count:g} nodes of {model}. Give a whole number of 0 or more."
                )
        if not 1 <= sum(fleet.values()) <= MOST_NODES:
            raise InputError(f"A fleet has 1 to {MOST_NODES:,} nodes, not {sum(fleet.values()):g}.")
        return [model for model in reversed(self.speeds) for _ in range(int(fleet.get(model, 0)))]

    def _require_known(self, models: Collection[str], where: str) -> None:
        for model in models:
            if model not in self.speeds:
                raise InputError(
                    f'"{model}" is in the {where} but has no speed. {choices(model, self.speeds)}'
                )


@dataclass(frozen=True)
class Terms:
    """`hours` is how long the work takes on the fleet as it is, and `usd_per_hour` one node's price.

    Nodes share the work by their speeds, or with `waits_for_slowest` get equal parts of it. With `idles`,
    the work starts only when the hunt is over.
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

    def most_launches(self) -> float:
        """The cap, or as many as can boot before the work is done."""
        rounds = math.floor(self.hours * 3600 / self.boot_s) if self.boot_s >= 1e-3 else math.inf
        return min(rounds * self.at_once, math.inf if self.max_launches is None else self.max_launches)

    def usd_per_launch(self) -> float:
        """A launch is billed until it has booted and shown its CPU."""
        return float(job_cost(self.boot_s, self.usd_per_hour, self.billing))
