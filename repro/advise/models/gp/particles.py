"""Draw from a posterior by sequential Monte Carlo (Del Moral, Doucet and Jasra 2006).

The prior is uniform on the unit cube. The likelihood is raised to a power that grows from 0 to 1. At each
power the particles are weighted, resampled, and moved by a few Metropolis steps.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.stats import qmc

# The first draws are many, so that they find a form of the law that the prior makes rare.
N_FIRST_DRAWS = 1536
N_PARTICLES = 192
# Each power is the highest that leaves this effective sample size.
MIN_EFFECTIVE_SIZE = 64
# The steps of the power that are tried, as fractions of what is left of it.
STEP_FRACTIONS = np.geomspace(1, 1e-4, 25)
# A bound on the time. The last stage goes to the power 1, however few particles that leaves.
MAX_STAGES = 14
MOVES_PER_STAGE = 5

# A move is a difference of two particles (ter Braak 2006), times a random factor of up to 1. This share of
# moves changes all coordinates, which follows a ridge. The others change about two.
SHARE_OF_FULL_MOVES = 0.4
COORDINATES_PER_MOVE = 2
# This share draws those coordinates from the prior again, which can switch to another form.
SHARE_OF_REDRAWS = 0.25


@dataclass(frozen=True)
class Particles:
    """Equally weighted draws from a posterior.

    Attributes:
        points: a row for each draw, in the unit cube.
        log_likelihoods: one for each draw.
        log_evidence: the logarithm of the likelihood's mean over the prior.
    """

    points: np.ndarray
    log_likelihoods: np.ndarray
    log_evidence: float


def draw_particles(
    log_likelihood: Callable[[np.ndarray], np.ndarray], n_dimensions: int, seed: int
) -> Particles:
    """Draw N_PARTICLES points from a posterior.

    Args:
        log_likelihood: gives a value for each row of points.
        n_dimensions: the dimension of the cube.
        seed: fixes the draws.

    Returns:
        The draws, in random order.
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
    _spread_free_coordinates(points, values, log_likelihood, rng)
    return Particles(points, values, float(log_evidence))


def _spread_free_coordinates(
    points: np.ndarray,
    values: np.ndarray,
    log_likelihood: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> None:
    """Replace each coordinate that the likelihood ignores with evenly spread values (a Halton sequence).

    What is assumed where the runs are silent then hardly depends on the seed.
    """
    n_dimensions = points.shape[1]
    trials = np.tile(points, (n_dimensions, 1, 1))
    for dimension in range(n_dimensions):
        trials[dimension, :, dimension] = rng.random(len(points))
    trial_values = log_likelihood(trials.reshape(-1, n_dimensions)).reshape(n_dimensions, -1)
    is_free = np.isclose(trial_values, values, rtol=0, atol=1e-6).all(axis=1)
    if is_free.any():
        points[:, is_free] = qmc.Halton(is_free.sum(), seed=rng).random(len(points))


def _largest_fraction(log_weights: np.ndarray) -> float:
    """The largest of STEP_FRACTIONS by which the log weights can be multiplied and leave enough particles."""
    weights = np.exp(np.outer(STEP_FRACTIONS, log_weights - log_weights.max()))
    effective_sizes = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
    return STEP_FRACTIONS[effective_sizes >= MIN_EFFECTIVE_SIZE].max(initial=STEP_FRACTIONS[-1])


def _resample(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling: the indices of N_PARTICLES particles, shuffled."""
    positions = (np.arange(N_PARTICLES) + rng.random()) / N_PARTICLES
    indices = np.searchsorted(weights.cumsum(), positions).clip(max=len(weights) - 1)
    return rng.permutation(indices)


def _propose(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A symmetric proposal for each particle. The cube wraps around."""
    n, n_dimensions = points.shape
    kind = rng.random((n, 1))
    first, second = rng.integers(n, size=(2, n))
    steps = rng.random((n, 1)) ** 2 * (points[first] - points[second])
    steps = np.where(kind > 1 - SHARE_OF_REDRAWS, rng.random(points.shape), steps)
    changes = (kind < SHARE_OF_FULL_MOVES) | (rng.random(points.shape) < COORDINATES_PER_MOVE / n_dimensions)
    return (points + changes * steps) % 1
