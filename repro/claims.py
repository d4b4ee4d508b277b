"""A figure, its interval and the paper's bound give a verdict. docs/papers.md has the rules."""

import math
from dataclasses import dataclass

from repro.metrics import Estimate

REPRODUCED = "reproduced"
NOT_REPRODUCED = "not reproduced"
INCONCLUSIVE = "inconclusive"
NOT_TESTABLE = "not testable"


@dataclass(frozen=True)
class Comparison:
    """One of our figures, against the paper's bound.

    Attributes:
        quantity: what the figure is, such as "WordCount's MAPE".
        ours: the figure.
        above: the claim holds above this bound.
        below: the claim holds below this bound. With both bounds, it holds between them.
        noise_floor: the error that noise would leave to a perfect model.
    """

    quantity: str
    ours: Estimate
    above: float = -math.inf
    below: float = math.inf
    noise_floor: float = math.nan

    @property
    def verdict(self) -> str:
        """One of "reproduced", "not reproduced" and "inconclusive"."""
        if self.doubt:
            return INCONCLUSIVE
        return REPRODUCED if self.margin > 0 else NOT_REPRODUCED

    @property
    def doubt(self) -> str:
        """Why the verdict is inconclusive, or "" if it is not."""
        low, high = self.ours.interval
        if math.isnan(low):
            return "the runs are too few for an interval"
        if self.above < low and high < self.below:
            return ""
        if self.noise_floor > self.below:
            return f"noise would keep even a perfect model at about {self.noise_floor:.1f}%"
        if high < self.above or self.below < low:
            return ""
        return "the interval holds the bound"

    @property
    def margin(self) -> float:
        """How far our figure lies on the paper's side of the nearest bound. It is negative on the other side."""
        return min(self.ours.value - self.above, self.below - self.ours.value)


def deciding(comparisons: list[Comparison]) -> Comparison:
    """Find the comparison that decides a claim which needs all of them to pass, such as one for each job.

    Args:
        comparisons: at least one.

    Returns:
        One that is not reproduced if there is one, or else an inconclusive one if there is one. Among those,
        it is the one whose figure is least on the paper's side.
    """
    order = [NOT_REPRODUCED, INCONCLUSIVE, REPRODUCED]
    return min(comparisons, key=lambda each: (order.index(each.verdict), each.margin))
