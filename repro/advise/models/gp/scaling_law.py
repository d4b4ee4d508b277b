"""The scaling law: how a job's time depends on its input, its cluster and its other amounts.

    time = start-up + work * size factor * cluster factor * other factors + coordination * nodes

    size factor    = constant share + (1 - constant share) * size^a
    cluster factor = serial share + (1 - serial share) * nodes^-b * cores^-(b c)        (Amdahl's law)
    other factors  = the product of x^e over memory and the other positive features

Each feature is relative to a reference: the largest size that was run, and the middle of the other features.
Start-up and work add up to 1 there, because the GP supplies the level. Two variants of the size are rare: it
may include a table that never changes, or have no effect until the input fills the cluster.

The prior of each parameter is a table of its quantiles, {probability: value}, with straight lines between
them. A value that stands at two probabilities has the chance between them. For example, a is exactly 1 with a
chance of 85%. So one prior holds several forms: no effect, fixed + size, fixed + size / nodes, a power law.
All the tables were tuned on public data.
"""

import numpy as np

from repro.advise.models.assumptions import MIN_CORRELATION
from repro.advise.models.gp.encoding import Encoder
from repro.advise.models.gp.repeats import Settings
from repro.tables.roles import Role

Quantiles = dict[float, float]
ALWAYS_ZERO: Quantiles = {0: 0, 1: 0}

# The share of start-up. If only the cluster varies, half the nodes then take a median of about 1.7 times as
# long, as they do in the public data (docs/accuracy.md).
START_UP: Quantiles = {0: 0, 0.2: 0.005, 0.4: 0.03, 0.7: 0.2, 0.86: 0.6, 0.99: 0.95, 1: 1}
# a. Time never falls as the input grows. It is usually linear, and a join or a spill can make it steeper.
SIZE_EXPONENT: Quantiles = {0: 0, 0.018: 0, 0.0181: 0.4, 0.035: 1, 0.885: 1, 0.97: 1.45, 1: 2}
# The share of the work that does not grow with the input, though more nodes may speed it up.
CONSTANT_SHARE: Quantiles = {0: 0, 0.8: 0, 1: 0.5}
# The part of the smallest input that does count, over the range of the sizes. The rest is a fixed table.
LOG_COUNTED_SIZE: Quantiles = {0: -4.5, 0.04: 0, 0.0401: 20, 1: 20}
# Where the size starts to count: from 0 at the smallest run to 1 at the largest, on a logarithmic scale.
KNEE: Quantiles = {0: 0, 0.98: 0, 1: 0.9}
# b. It is above 1 if a larger cluster keeps more of the data in memory.
NODES_EXPONENT: Quantiles = {0: 0, 0.03: 0, 0.0301: 0.3, 0.2: 1, 0.75: 1, 0.93: 1.4, 1: 2.5}
# c, for each measure of the cluster after the first.
CORES_FACTOR: Quantiles = {0: 0, 0.08: 0, 0.2: 0.7, 0.35: 1, 0.8: 1, 1: 1.3}
# The share of the time that more nodes do not shorten, start-up included.
SERIAL_SHARE: Quantiles = {0: 0, 0.35: 0, 0.37: 0.42, 0.6: 0.62, 1: 1}
# The time that grows with the number of nodes, over that of start-up and work. Most jobs have none.
COORDINATION: Quantiles = {0: 0, 0.75: 0, 0.92: 0.05, 0.99: 0.4, 1: 2}
# e, for a second measure of the input, which may only repeat the first.
SECOND_SIZE_EXPONENT: Quantiles = {0: 0, 0.5: 0, 0.8: 1, 1: 1}
# e. More memory does not slow a job down.
MEMORY_EXPONENT: Quantiles = {0: -1.5, 0.1: -0.4, 0.4: 0, 1: 0}
# e. Many features do not matter, and some multiply the work, as a number of iterations does.
OTHER_EXPONENT: Quantiles = {0: -1.5, 0.03: -1, 0.06: -1, 0.22: 0, 0.55: 0, 0.8: 1, 0.95: 1, 1: 2}

# The logarithm of a factor is clipped to this size, which keeps every product finite.
MAX_LOG_FACTOR = 50
# Keeps a divisor above 0.
TINY = 1e-12


class ScalingLaws:
    """The laws that one job may follow. A point of the unit cube, taken as quantiles, is one law.

    Args:
        encoder: the encoder that made the settings.
        settings: the job's runs. There may be none.

    Attributes:
        columns: the indices of the columns of Z that the laws use.
    """

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        sizes = encoder.with_role(Role.SIZE)
        self._size = sizes[:1]
        self._cluster = [*encoder.with_role(Role.NODES), *encoder.with_role(Role.CORES)]
        memories = encoder.with_role(Role.MEMORY)
        others = _other_columns(encoder)
        self._others = [*sizes[1:], *memories, *others]
        self.columns = [*self._size, *self._cluster, *self._others]

        self._priors = {"start_up": START_UP}
        if self._size:
            self._priors |= {"a": SIZE_EXPONENT, "counted": LOG_COUNTED_SIZE, "knee": KNEE}
            self._priors["constant"] = CONSTANT_SHARE
        if self._cluster:
            self._priors |= {"b": NODES_EXPONENT, "coordination": COORDINATION}
            # Unless the work varies apart from the cluster, no run can single out the serial work.
            work = [column for column in [*sizes, *others] if encoder.columns[column].varies]
            is_shown = any(not _moved_together(settings.Z, column, self._cluster[0]) for column in work)
            self._priors["serial"] = SERIAL_SHARE if is_shown else ALWAYS_ZERO
        self._priors |= {f"c{column}": CORES_FACTOR for column in self._cluster[1:]}
        self._priors |= {f"e{column}": SECOND_SIZE_EXPONENT for column in sizes[1:]}
        self._priors |= {f"e{column}": MEMORY_EXPONENT for column in memories}
        self._priors |= {f"e{column}": OTHER_EXPONENT for column in others}
        self._tables = [(np.array(list(q)), np.array(list(q.values()))) for q in self._priors.values()]

        self._units = encoder.units()
        Z = settings.Z if len(settings) else np.zeros((1, encoder.n_columns))
        self._reference = Z.mean(axis=0)
        self._reference[self._size] = Z[:, self._size].max(axis=0)
        self._smallest_size = np.exp(self._logarithms(Z)[self._size].min(initial=0))

    @property
    def n_parameters(self) -> int:
        """The dimension of the cube."""
        return len(self._priors)

    def evaluate(self, points: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """Return the logarithm of each law's time at each setting, len(points) x len(Z)."""
        values = {
            name: np.interp(quantile, *table)[:, None]
            for name, table, quantile in zip(self._priors, self._tables, points.T, strict=True)
        }
        log_x = self._logarithms(Z)
        log_others = sum(values[f"e{column}"] * log_x[column] for column in self._others)
        work = (1 - values["start_up"]) * _bounded_exp(log_others + np.zeros(len(Z)))
        overhead = values["start_up"]
        if self._size:
            work = work * self._size_factor(values, np.exp(log_x[self._size[0]]))
        if self._cluster:
            first, *rest = self._cluster
            log_cluster = log_x[first] + sum(values[f"c{column}"] * log_x[column] for column in rest)
            parallel = _bounded_exp(-values["b"] * log_cluster)
            serial = (values["serial"] - values["start_up"]).clip(0) / (1 - values["start_up"] + TINY)
            work = work * (serial + (1 - serial) * parallel)
            overhead = overhead + values["coordination"] * np.exp(log_x[first])
        return np.log(overhead + work)

    def _logarithms(self, Z: np.ndarray) -> np.ndarray:
        """The logarithm of each feature over its reference, with a row for each column."""
        return ((Z - self._reference) * self._units).T.clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)

    def _size_factor(self, values: dict[str, np.ndarray], size: np.ndarray) -> np.ndarray:
        smallest = self._smallest_size
        fixed_table = np.maximum(smallest - np.exp(values["counted"]) * (1 - smallest), 0) * (smallest < 1)
        # Below the smallest run, the fixed table shrinks with the input, so that something is left of it.
        counted = (size - fixed_table * np.minimum(size / smallest, 1)) / (1 - fixed_table)
        knee = np.where(values["knee"] > 0, smallest ** (1 - values["knee"]), 0)
        return values["constant"] + (1 - values["constant"]) * np.maximum(counted, knee) ** values["a"]


def _bounded_exp(values: np.ndarray) -> np.ndarray:
    return np.exp(values.clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR))


def _moved_together(Z: np.ndarray, first: int, second: int) -> bool:
    pair = Z[:, [first, second]].T
    if len(Z) == 0 or np.ptp(pair, axis=1).min() == 0:
        return False
    return bool(np.corrcoef(pair)[0, 1] >= MIN_CORRELATION)


def _other_columns(encoder: Encoder) -> list[int]:
    """The positive features that vary and have no role. If they are many, they are left to the GP."""
    if encoder.has_many_parameters:
        return []
    units = encoder.units()
    return [
        index
        for index in encoder.with_role(Role.OTHER)
        if index < encoder.n_feature_columns and units[index] and encoder.columns[index].varies
    ]
