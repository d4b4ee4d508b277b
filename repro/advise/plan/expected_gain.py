"""The acquisition functions of `suggest`: what one more run of each setting is expected to gain.

The notation is that of repro/advise/models/gp. As y is a logarithm, an error in y is about a relative error.
"""

from dataclasses import dataclass

import numpy as np

from repro.advise.models.gp.borrowing import JobPosterior
from repro.advise.models.gp.kernel import JITTER

# This many runs are chosen as a batch, each given those before it. Each costs an update of the covariance.
BATCH_SIZE = 20

# A setting within this fraction of the best one counts as near-best, which is good enough.
NEAR = 0.1
# With this many draws, the standard error of an estimated chance is under one percentage point.
N_DRAWS = 4000
# The degrees of freedom of the draws. With normal tails, a setting far from all runs would never be tried.
DRAW_DF = 3


@dataclass(frozen=True)
class ErrorReductions:
    """The result of `error_reductions`.

    Attributes:
        order: the indices of the settings, with the best next run first.
        reductions: each setting's expected reduction of the root mean square error of y.
    """

    order: np.ndarray
    reductions: np.ndarray


@dataclass(frozen=True)
class NearBestChances:
    """The result of `near_best_chances`.

    Attributes:
        by_setting: the chance that each setting is near-best while no tried setting is.
        already_found: the chance that a tried setting is near-best.
    """

    by_setting: np.ndarray
    already_found: float


def error_reductions(posterior: JobPosterior, Z: np.ndarray, success: np.ndarray) -> ErrorReductions:
    """Rank settings greedily by how much a run reduces the mean predictive variance (Cohn et al. 1996).

    A run at j reduces the variance at i by cov(i, j)^2 / (cov(j, j) + sigma^2), whatever its result is.

    Args:
        posterior: the job's model.
        Z: the encoded settings. They are both the possible runs and the places where the error counts.
        success: the chance that a run of each succeeds. It weights the error there, and the gain of a run there.

    Returns:
        The order and the gains. Each of the first BATCH_SIZE assumes that those before it have been run.
    """
    # The law of total covariance: that around each component's mean, plus that of the means.
    prediction = posterior.predict(Z)
    covariance = posterior.covariance(Z) + np.cov(prediction.means.T, aweights=prediction.weights, bias=True)
    reductions = np.zeros(len(Z))
    batch = []
    is_waiting = np.ones(len(Z), dtype=bool)
    for _ in range(min(BATCH_SIZE, len(Z))):
        variances = covariance.diagonal().clip(0) + posterior.noise_variance
        mse_before = np.average(variances, weights=success)
        mse_reductions = np.average(covariance**2, axis=0, weights=success) / variances
        mse_after = (mse_before - mse_reductions).clip(0)
        expected = success * (np.sqrt(mse_before) - np.sqrt(mse_after))
        reductions[is_waiting] = expected[is_waiting]

        best = int(np.where(is_waiting, reductions, -np.inf).argmax())
        batch.append(best)
        is_waiting[best] = False
        covariance = covariance - np.outer(covariance[best], covariance[best]) / variances[best]

    rest = np.flatnonzero(is_waiting)
    rest = rest[np.argsort(-reductions[rest], kind="stable")]
    return ErrorReductions(np.concatenate([batch, rest]).astype(int), reductions)


def near_best_chances(
    posterior: JobPosterior,
    Z: np.ndarray,
    price: np.ndarray,
    success: np.ndarray,
    tried: np.ndarray,
    seed: int,
) -> NearBestChances:
    """Estimate by Monte Carlo how likely each setting is to be within NEAR of the lowest cost.

    Args:
        posterior: the job's model. Its y must be the logarithm of the target.
        Z: the encoded settings that compete.
        price: the cost of each is its target times this. Give ones to find the lowest target.
        success: the chance that a run of each succeeds. A setting that fails cannot be the best.
        tried: whether each has been run.
        seed: fixes the draws.

    Returns:
        The chances.
    """
    rng = np.random.default_rng(seed)
    log_targets = _draw_f(posterior, Z, rng)
    succeeds = rng.random(log_targets.shape) < success
    log_costs = np.where(succeeds, log_targets + np.log(price), np.inf)
    threshold = log_costs.min(axis=1, keepdims=True) + np.log1p(NEAR)
    is_near_best = np.isfinite(log_costs) & (log_costs <= threshold)
    is_found = is_near_best[:, tried].any(axis=1)
    would_find = is_near_best & ~is_found[:, None]
    return NearBestChances(would_find.mean(axis=0), is_found.mean())


def _draw_f(posterior: JobPosterior, Z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """N_DRAWS rows of f: the mean of a random component, plus a deviation that follows Student's t.

    Each setting has its own factor on the normal deviation, because a surprise, such as a cliff, is local.
    """
    prediction = posterior.predict(Z)
    means = rng.choice(prediction.means, N_DRAWS, p=prediction.weights)
    L = np.linalg.cholesky(posterior.covariance(Z) + JITTER * np.eye(len(Z)))
    t_factors = np.sqrt(DRAW_DF / rng.chisquare(DRAW_DF, means.shape))
    return means + t_factors * (rng.normal(size=means.shape) @ L.T)
