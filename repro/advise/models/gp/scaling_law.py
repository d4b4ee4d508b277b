"""The scaling law: how a job's time depends on its input, its cluster and its other amounts.

    time = start-up + work * size factor * cluster factor * other factors + coordination * nodes

    size factor    = constant share + (1 - constant share) * size^a
    cluster factor = serial share + (1 - serial share) * nodes^-b * cores^-(b c)        (Amdahl's law)
    other factors  = the product of x^e over memory and the other positive features

Each feature is relative to a reference: the largest size that was run, and the middle of the other features.
Start-up and work add up to 1 there, because the GP supplies the level. Rarely, the size includes a large table
that never changes, and only the rest of it counts.

The prior of each parameter is a table of its quantiles, {probability: value}, with straight lines between
them. A value that stands at two probabilities has the chance between them. For example, a is exactly 1 with a
chance of 85%. So one prior holds several forms: no effect, fixed + size, fixed + size / nodes, a power law.
All the tables were tuned on public data.
"""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.stats import qmc

from repro.advise.models.gp.encoding import Encoder
from repro.tables.roles import Role

Quantiles = dict[float, float]

# The share of start-up. If only the cluster varies, half the nodes then take a median of about 1.7 times as
# long, as they do in the public data (docs/accuracy.md).
START_UP: Quantiles = {0: 0, 0.2: 0.005, 0.4: 0.03, 0.7: 0.2, 0.86: 0.6, 0.99: 0.95, 1: 1}
# a. Time never falls as the input grows. It is usually linear, and a join or a spill can make it steeper.
SIZE_EXPONENT: Quantiles = {0: 0, 0.018: 0, 0.0181: 0.4, 0.035: 1, 0.885: 1, 0.97: 1.45, 1: 2}
# The share of the work that does not grow with the input, though more nodes may speed it up.
CONSTANT_SHARE: Quantiles = {0: 0, 0.8: 0, 1: 0.5}
# The part of the smallest input that does count, over the range of the sizes. The rest is a fixed table.
LOG_COUNTED_SIZE: Quantiles = {0: -4.5, 0.04: 0, 0.0401: 20, 1: 20}
# b. It is above 1 if a larger cluster keeps more of the data in memory.
NODES_EXPONENT: Quantiles = {0: 0, 0.03: 0, 0.0301: 0.3, 0.2: 1, 0.75: 1, 0.93: 1.4, 1: 2.5}
# c, for each measure of the cluster after the first.
CORES_FACTOR: Quantiles = {0: 0, 0.08: 0, 0.2: 0.7, 0.35: 1, 0.8: 1, 1: 1.3}
# The share of the time that more nodes do not shorten, start-up included.
SERIAL_SHARE: Quantiles = {0: 0, 0.3: 0, 0.32: 0.45, 0.55: 0.62, 1: 1}
# The time that grows with the number of nodes, over that of start-up and work. Most jobs have none.
COORDINATION: Quantiles = {0: 0, 0.75: 0, 0.92: 0.05, 0.99: 0.4, 1: 2}
# e. More memory does not slow a job down.
MEMORY_EXPONENT: Quantiles = {0: -1.5, 0.1: -0.4, 0.4: 0, 1: 0}
# e, for a second measure of the input, which may only repeat the first.
SECOND_SIZE_EXPONENT: Quantiles = {0: 0, 0.5: 0, 0.8: 1, 1: 1}
# e. Many features do not matter, and some multiply the work, as a number of iterations does.
OTHER_EXPONENT: Quantiles = {0: -1.5, 0.03: -1, 0.06: -1, 0.22: 0, 0.55: 0, 0.8: 1, 0.95: 1, 1: 2}
# The parameters that every law has. One e for each other factor follows them, and then each c.
SHARED_PRIORS = [
    START_UP,
    SIZE_EXPONENT,
    CONSTANT_SHARE,
    LOG_COUNTED_SIZE,
    NODES_EXPONENT,
    SERIAL_SHARE,
    COORDINATION,
]

# Two features have moved together if their correlation is at least this.
MIN_CORRELATION = 0.98
# The logarithm of a factor is clipped to this size, which keeps every product finite.
MAX_LOG_FACTOR = 50

# Sequential Monte Carlo draws the laws. Its first draws are many, so that they find a form that is rare.
N_FIRST_DRAWS = 1536
N_PARTICLES = 192
# The steps of the power that are tried, as fractions of what is left of it.
STEP_FRACTIONS = np.geomspace(1, 1e-4, 25)
# A bound on the time. The last stage goes to the power 1, however few particles that leaves.
MAX_STAGES = 14
MOVES_PER_STAGE = 5


class ScalingLaws:
    """The laws that one job may follow. A point of the unit cube, taken as quantiles, is one law.

    Args:
        encoder: the encoder that made the settings.
        Z: the job's settings. There may be none.
        y_is_log: whether y is a logarithm. If not, every law is a constant.

    Attributes:
        columns: the indices of the columns of Z that the laws use.
        n_parameters: the dimension of the cube.
    """

    def __init__(self, encoder: Encoder, Z: np.ndarray, y_is_log: bool) -> None:
        self._units = encoder.units() * y_is_log
        if len(Z) == 0:
            Z = np.zeros((1, len(self._units)))
        sizes = encoder.with_role(Role.SIZE)
        self._size = sizes[:1]
        self._cluster = encoder.with_role(Role.NODES) + encoder.with_role(Role.CORES)
        # If the parameters are many, they are left to the GP.
        parameters = (
            [] if encoder.has_many_parameters else [each for each in encoder.parameters if self._units[each]]
        )
        exponents = dict.fromkeys(sizes[1:], SECOND_SIZE_EXPONENT)
        exponents |= dict.fromkeys(encoder.with_role(Role.MEMORY), MEMORY_EXPONENT)
        exponents |= dict.fromkeys(parameters, OTHER_EXPONENT)
        self._others = list(exponents)
        self.columns = self._size + self._cluster + self._others if y_is_log else []
        # Unless the work varies apart from the cluster, no run can single out the serial work.
        work = [each for each in sizes + parameters if encoder.columns[each].varies and np.ptp(Z[:, each])]
        self._has_serial_work = any(not _moved_together(Z[:, [each, *self._cluster[:1]]]) for each in work)

        priors = [*SHARED_PRIORS, *exponents.values(), *[CORES_FACTOR] * len(self._cluster[1:])]
        self._tables = [np.array(list(prior.items())).T for prior in priors]
        self.n_parameters = len(priors)

        self._reference = Z.mean(axis=0)
        self._reference[self._size] = Z[:, self._size].max(axis=0)
        self._smallest_size = np.exp(self._logarithms(Z)[self._size].min(initial=0))

    def evaluate(self, points: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """Return the logarithm of each law's time at each setting, len(points) x len(Z)."""
        values = np.array(
            [np.interp(each, *table) for each, table in zip(points.T, self._tables, strict=True)]
        )
        named, e, c = np.split(values, [len(SHARED_PRIORS), len(SHARED_PRIORS) + len(self._others)])
        start_up, a, constant, log_counted, b, serial, coordination = named[:, :, None]
        log_x = self._logarithms(Z)
        work = _bounded_exp(e.T @ log_x[self._others])
        if self._size:
            size = self._counted_size(np.exp(log_x[self._size[0]]), log_counted)
            work *= constant + (1 - constant) * size**a
        if not self._cluster:
            return np.log(start_up + (1 - start_up) * work)

        log_nodes = log_x[self._cluster[0]]
        speed = _bounded_exp(b * (log_nodes + c.T @ log_x[self._cluster[1:]]))
        serial_work = (serial - start_up).clip(0) * self._has_serial_work
        parallel_work = 1 - start_up - serial_work
        return np.log(
            start_up + work * (serial_work + parallel_work / speed) + coordination * np.exp(log_nodes)
        )

    def _logarithms(self, Z: np.ndarray) -> np.ndarray:
        """The logarithm of each feature over its reference, with a row for each column."""
        return ((Z - self._reference) * self._units).T.clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)

    def _counted_size(self, size: np.ndarray, log_counted: np.ndarray) -> np.ndarray:
        """The size without its fixed table, again relative to the largest run."""
        smallest = self._smallest_size
        fixed_table = np.maximum(smallest - np.exp(log_counted) * (1 - smallest), 0) * (smallest < 1)
        # Below the smallest run, the fixed table shrinks with the input, so that something is left of it.
        return (size - fixed_table * np.minimum(size / smallest, 1)) / (1 - fixed_table)


def _moved_together(pair: np.ndarray) -> bool:
    """Whether both columns varied, and rose as one."""
    return np.ptp(pair, axis=0).all() and np.corrcoef(pair.T).min() >= MIN_CORRELATION


def _bounded_exp(values: np.ndarray) -> np.ndarray:
    return np.exp(values.clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR))


def draw_particles(
    log_likelihood: Callable[[np.ndarray], np.ndarray], n_dimensions: int, seed: int
) -> tuple[np.ndarray, float]:
    """Draw from a posterior by sequential Monte Carlo (Del Moral, Doucet and Jasra 2006).

    The prior is uniform on the unit cube. The likelihood is raised to a power that grows from 0 to 1. At each
    power the particles are weighted, resampled, and moved by a few Metropolis steps.

    Returns:
        N_PARTICLES points, equally weighted and in random order, and the log evidence: the logarithm of the
        likelihood's mean over the prior.
    """
    rng = np.random.default_rng(seed)
    points = rng.random((N_FIRST_DRAWS, n_dimensions))
    values = log_likelihood(points)
    power = 0.0
    log_evidence = 0.0
    for stage in range(1, MAX_STAGES + 1):
        fraction = 1 if stage == MAX_STAGES else _largest_fraction((1 - power) * values)
        log_weights = fraction * (1 - power) * values
        power += fraction * (1 - power)
        log_evidence += special.logsumexp(log_weights) - np.log(len(points))

        chosen = _resample(special.softmax(log_weights), rng)
        points = points[chosen]
        values = values[chosen]
        for _ in range(MOVES_PER_STAGE):
            proposals = _propose(points, rng)
            proposed_values = log_likelihood(proposals)
            accepted = np.log(rng.random(len(points))) < power * (proposed_values - values)
            points[accepted] = proposals[accepted]
            values[accepted] = proposed_values[accepted]
        if fraction == 1:
            break

    # A coordinate that the likelihood ignores gets evenly spread values (a Halton sequence). What is assumed
    # where the runs are silent then hardly depends on the seed.
    trials = [np.where(is_changed, 1 - points, points) for is_changed in np.eye(n_dimensions)]
    is_free = [np.allclose(log_likelihood(trial), values, rtol=0, atol=1e-6) for trial in trials]
    spread = qmc.Halton(n_dimensions, seed=rng).random(N_PARTICLES)
    return np.where(is_free, spread, points), log_evidence


def _largest_fraction(log_weights: np.ndarray) -> float:
    """The largest factor on the log weights that leaves an effective sample of a third of the particles."""
    weights = special.softmax(np.outer(STEP_FRACTIONS, log_weights), axis=1)
    effective_sizes = 1 / (weights**2).sum(axis=1)
    return STEP_FRACTIONS[effective_sizes >= N_PARTICLES / 3].max(initial=STEP_FRACTIONS[-1])


def _resample(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling: the indices of N_PARTICLES particles, shuffled."""
    positions = (np.arange(N_PARTICLES) + rng.random()) / N_PARTICLES
    return rng.permutation(np.searchsorted(weights.cumsum()[:-1], positions))


def _propose(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A symmetric proposal for each particle, in a cube that wraps around. Three kinds are equally likely.

    The first moves by a part of the difference of two particles (ter Braak 2006), which follows a ridge. The
    second does so in about two coordinates. The third draws those afresh, which can switch the law's form.
    """
    n, n_dimensions = points.shape
    kind = rng.integers(3, size=(n, 1))
    first, second = rng.integers(n, size=(2, n))
    steps = rng.random((n, 1)) ** 2 * (points[first] - points[second])
    steps = np.where(kind == 2, rng.random(points.shape), steps)
    changes = (kind == 0) | (rng.random(points.shape) < 2 / n_dimensions)
    return (points + changes * steps) % 1
