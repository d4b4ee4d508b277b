"""Draw from a posterior by sequential Monte Carlo (Del Moral, Doucet and Jasra 2006).

The prior is uniform on the unit cube. The likelihood is raised to a power that grows from 0 to 1. At each
power the particles are weighted, resampled, and moved by a few Metropolis steps.
"""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.stats import qmc

# The first draws are many, so that they find a form of the law that the prior makes rare.
N_FIRST_DRAWS = 1536
N_PARTICLES = 192
# The steps of the power that are tried, as fractions of what is left of it.
STEP_FRACTIONS = np.geomspace(1, 1e-4, 25)
# A bound on the time. The last stage goes to the power 1, however few particles that leaves.
MAX_STAGES = 14
MOVES_PER_STAGE = 5


def draw_particles(
    log_likelihood: Callable[[np.ndarray], np.ndarray], n_dimensions: int, seed: int
) -> tuple[np.ndarray, float]:
    """Draw N_PARTICLES points from a posterior.

    Args:
        log_likelihood: gives a value for each row of points.
        n_dimensions: the dimension of the cube.
        seed: fixes the draws.

    Returns:
        The points, equally weighted and in random order, and the log evidence: the logarithm of the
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
