"""The model that averages the replays of a job's logs, and says how far it may be wrong.

The logarithm of the time has Student's t distribution, with its own scale on each side of the median.
"""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from repro.advise.models.replay.scheduling import Scenario, Simulation
from repro.model import Model

SIMULATION = "simulation"  # the column of the training table that holds each run's `Simulation`

DEGREES_OF_FREEDOM = 4  # heavy tails, as a few jobs meet a bottleneck that no log of another size shows
# The parts of the scale, whose squares add up. The noise is that between runs of one setting. The others are
# multiplied by the logarithm of a ratio: of the cores, of the input, and of the predicted to the logged time.
NOISE = 0.05
PER_SIZE = 0.06
PER_INPUT = 0.15
PER_CHANGE = 0.15
PER_MISSING_SHARE = 0.5
# A replay that needed a correction at its own size is in doubt by as much at this many times that size.
FULL_DOUBT_RATIO = 2
# On a full heap, collecting garbage can cost several times as much as computing the lost data again.
WORST_CACHE_COST = 4
RISKY_CACHE_FILL = 0.8  # Data is not spread evenly, and tasks need some of the same memory.
# The 90% interval reaches at least to each other plausible scenario.
REACH = float(stats.t.ppf(0.95, DEGREES_OF_FREEDOM))


class Estimate(NamedTuple):
    """The distribution of the logarithm of a time: its median, and its scale below and above that."""

    median: float
    below: float
    above: float


class ReplayModel(Model):
    """Predicts `runtime_s` from `cores`, and from `input_bytes` if the runs have that column."""

    has_own_intervals = True

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Keep the runs. Each has its `Simulation` in the column `SIMULATION`, which knows its time."""
        self.runs_ = X
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return np.exp(self._estimates(X)[0])

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        median, below, above = self._estimates(X)
        reach = stats.t.ppf((1 + level) / 2, DEGREES_OF_FREEDOM)
        return np.exp(np.column_stack([median - reach * below, median + reach * above]))

    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray:
        if limit <= 0:
            return np.zeros(len(X))
        median, below, above = self._estimates(X)
        distance = math.log(limit) - median
        return stats.t.cdf(distance / np.where(distance < 0, below, above), DEGREES_OF_FREEDOM)

    def scenarios(self, config: pd.Series) -> list[tuple[Simulation, Scenario]]:
        """Say what each log must simulate for a configuration. The log of the nearest one comes first."""
        input_ratios = np.ones(len(self.runs_))
        if "input_bytes" in self.runs_:
            input_ratios = config["input_bytes"] / self.runs_["input_bytes"].to_numpy()
        pairs = [
            (simulation, Scenario(float(config["cores"]), float(ratio)))
            for simulation, ratio in zip(self.runs_[SIMULATION], input_ratios, strict=True)
        ]
        pairs.reverse()  # of two that are equally near, the later counts
        return sorted(pairs, key=lambda pair: math.hypot(*_distances(*pair)))

    def _estimates(self, X: pd.DataFrame) -> np.ndarray:
        """The three fields of `Estimate` as rows, with a column for each configuration."""
        estimates = []
        for _, config in X.iterrows():
            estimates.append(_combined([_estimate(*pair) for pair in self.scenarios(config)]))
        return np.array(estimates).T


def cache_is_at_risk(simulation: Simulation, scenario: Scenario) -> bool:
    """Tell whether the memory for cached data is short, in the scenario or in the log, and differs between them."""
    fills = (simulation.cache_fill(scenario), simulation.log.cache_fill)
    return max(fills) > RISKY_CACHE_FILL and not math.isclose(*fills, rel_tol=0.05)


def _distances(simulation: Simulation, scenario: Scenario) -> tuple[float, float]:
    """How far a scenario is from the log in cores and in input, as the logarithms of their ratios."""
    return abs(math.log(scenario.cores / simulation.log.cores)), abs(math.log(scenario.input_ratio))


def _estimate(simulation: Simulation, scenario: Scenario) -> Estimate:
    """What one log says."""
    log = simulation.log
    median = math.log(simulation.runtime_s(scenario))
    size_distance, input_distance = _distances(simulation, scenario)
    doubt = abs(math.log(max(simulation.correction, 0.1))) + PER_MISSING_SHARE * log.missing_share
    scale = math.hypot(
        NOISE,
        PER_SIZE * size_distance,
        PER_INPUT * input_distance,
        PER_CHANGE * (median - math.log(log.runtime_s)),
        doubt * min(1, size_distance / math.log(FULL_DOUBT_RATIO)) / REACH,
    )

    others = []
    if any(stage.follows_cluster for stage in log.stages):
        others.append(replace(scenario, repartitions=False))
    if cache_is_at_risk(simulation, scenario):
        others.append(replace(scenario, cache_cost=0))
        others.append(replace(scenario, cache_cost=WORST_CACHE_COST, usable_memory=RISKY_CACHE_FILL))
    shifts = [0, *(math.log(simulation.runtime_s(other)) - median for other in others)]
    shifts.append(
        math.log(log.runtime_s / simulation.runtime_s(Scenario(log.cores)))
    )  # executors may be lost again
    return Estimate(median, math.hypot(scale, min(shifts) / REACH), math.hypot(scale, max(shifts) / REACH))


def _combined(estimates: list[Estimate]) -> Estimate:
    """Average the logs' estimates. Where they disagree, the scale grows."""
    medians, belows, aboves = np.array(estimates).T
    # Logs of one size share their error, so many far ones must not outweigh a near one, as they would with
    # the usual weights of 1 / variance.
    weights = (belows * aboves) ** -2
    median = np.average(medians, weights=weights)
    disagreement = np.average((medians - median) ** 2, weights=weights)
    below, above = (
        math.sqrt(np.average(side**2, weights=weights) + disagreement) for side in (belows, aboves)
    )
    return Estimate(float(median), below, above)
