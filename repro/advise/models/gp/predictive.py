"""The predictive distribution of one new run: a mixture of Student-t distributions."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

# The upper end of a central 90% interval, as a probability and as a standard normal value.
UPPER_PROBABILITY = 0.95
NORMAL_UPPER = special.ndtri(UPPER_PROBABILITY)
# Each step halves the bracket around a quantile. The CDF is then nearly straight in what is left of it.
BISECTION_STEPS = 10
# The table of Student's t reaches sinh(14), or 600,000, because the tails can be as heavy as Cauchy's.
T_TABLE_REACH = 14
# With this many points, interpolation is accurate to about a millionth.
T_TABLE_POINTS = 8001


@dataclass(frozen=True)
class Tails:
    """The distribution of a residual over its predicted standard deviation: a scaled Student's t.

    Attributes:
        df: the degrees of freedom. Fewer give heavier tails.
        width: the width of the 90% interval over that of the standard normal distribution.
    """

    df: float
    width: float

    @property
    def scale(self) -> float:
        """The scale parameter that gives that width."""
        return self.width * NORMAL_UPPER / special.stdtrit(self.df, UPPER_PROBABILITY)


@dataclass(frozen=True)
class PredictiveDistribution:
    """The distribution of one new run at each of m settings.

    Its methods take and give the transformed target.

    Attributes:
        weights: the weight of each component, C.
        location: each component's median at each setting, C x m.
        scale: the scale parameter of each Student's t, C x m.
        df: their degrees of freedom.
    """

    weights: np.ndarray
    location: np.ndarray
    scale: np.ndarray
    df: float

    def cdf(self, limit: np.ndarray) -> np.ndarray:
        """Compute the chance that a run stays below a limit.

        Args:
            limit: one transformed value, or one for each setting.

        Returns:
            The chance at each setting.
        """
        points, probabilities = _t_table(self.df)
        component_cdfs = np.interp((limit - self.location) / self.scale, points, probabilities)
        return (self.weights @ component_cdfs).clip(0, 1)

    def quantile(self, probability: float) -> np.ndarray:
        """Compute a quantile by bisection. It lies between the quantiles of the components.

        Args:
            probability: above 0 and below 1.

        Returns:
            The transformed value at each setting.
        """
        component_quantiles = self.location + self.scale * special.stdtrit(self.df, probability)
        low = component_quantiles.min(axis=0)
        high = component_quantiles.max(axis=0)
        for _ in range(BISECTION_STEPS):
            middle = (low + high) / 2
            is_too_low = self.cdf(middle) < probability
            low = np.where(is_too_low, middle, low)
            high = np.where(is_too_low, high, middle)
        cdf_at_low = self.cdf(low)
        rise = np.maximum(self.cdf(high) - cdf_at_low, np.finfo(float).eps)
        return low + (high - low) * ((probability - cdf_at_low) / rise).clip(0, 1)

    def mean(self) -> np.ndarray:
        """Return the weighted mean of the components' medians at each setting."""
        return self.weights @ self.location

    def with_df(self, df: float) -> "PredictiveDistribution":
        """Return this distribution with other degrees of freedom. Each component keeps its 90% interval."""
        ratio = special.stdtrit(self.df, UPPER_PROBABILITY) / special.stdtrit(df, UPPER_PROBABILITY)
        return PredictiveDistribution(self.weights, self.location, ratio * self.scale, df)


@cache
def _t_table(df: float) -> tuple[np.ndarray, np.ndarray]:
    """Points, and the CDF of Student's t at them. Interpolating is many times faster than the function."""
    points = np.sinh(np.linspace(-T_TABLE_REACH, T_TABLE_REACH, T_TABLE_POINTS))
    return points, special.stdtr(df, points)
