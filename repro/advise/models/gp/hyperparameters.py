"""Estimate the hyperparameters: the maximum a posteriori (MAP) values, and draws around them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from repro.advise.models.gp.likelihood import MarginalLikelihood
from repro.advise.models.gp.prior import Prior, outlier_prior_loss

# The optimiser's limit. It bounds the time of a fit.
MAX_ITERATIONS = 60
# The limit where a rough optimum will do.
MAX_ROUGH_ITERATIONS = 25
# The optimiser stops at this gradient. It is small beside that of the prior, which is about 1.
GRADIENT_TOLERANCE = 0.01
# It also stops when a step lowers the loss by less than this fraction.
LOSS_TOLERANCE = 1e-6
# In standard deviations of the prior. The bounds keep the line search away from extreme kernels.
U_BOUNDS = (-8, 8)
# A setting's noise may be a little smaller than that of the others, or so large that the setting is ignored.
LOG_OUTLIER_SCALE_BOUNDS = (-3, 20)


@dataclass
class MapEstimate:
    """The mode of the posterior of the hyperparameters.

    Attributes:
        u: theta, in the prior's standard coordinates.
        log_outlier_scales: log(s) for the settings of each job.
        loss: minus the log posterior density at the mode, up to a constant.
    """

    u: np.ndarray
    log_outlier_scales: list[np.ndarray]
    loss: float


def map_estimate(
    prior: Prior, likelihoods: Sequence[MarginalLikelihood], max_iterations: int = MAX_ITERATIONS
) -> MapEstimate:
    """Maximise the marginal likelihood times the prior with L-BFGS-B, starting from the prior's mode.

    Args:
        prior: the prior on theta.
        likelihoods: one for each job. The jobs share theta, and each setting has its own s.
        max_iterations: the optimiser's limit.

    Returns:
        The best values that were found.
    """
    # The optimiser works on one vector: u, and then log(s) for each job in turn.
    n_settings = [len(likelihood.settings) for likelihood in likelihoods]
    job_starts = np.cumsum([prior.size, *n_settings[:-1]])

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        u, *log_outlier_scales = np.split(vector, job_starts)
        theta = prior.theta(u)
        losses = [
            likelihood.loss(theta, log_outlier_scale)
            for likelihood, log_outlier_scale in zip(likelihoods, log_outlier_scales, strict=True)
        ]
        outlier_loss, outlier_prior_gradient = outlier_prior_loss(vector[prior.size :])
        prior_loss = u @ u / 2 + outlier_loss
        value = sum(loss.value for loss in losses) + prior_loss
        u_gradient = u + sum(loss.theta_gradient for loss in losses) @ prior.cholesky
        outlier_gradient = np.concatenate([loss.outlier_gradient for loss in losses]) + outlier_prior_gradient
        return value, np.concatenate([u_gradient, outlier_gradient])

    bounds = [U_BOUNDS] * prior.size + [LOG_OUTLIER_SCALE_BOUNDS] * sum(n_settings)
    options = {"maxiter": max_iterations, "gtol": GRADIENT_TOLERANCE, "ftol": LOSS_TOLERANCE}
    start = np.zeros(len(bounds))
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    u, *log_outlier_scales = np.split(result.x, job_starts)
    return MapEstimate(u, log_outlier_scales, result.fun)


def importance_sample(
    mode: np.ndarray, precision: np.ndarray, n_pairs: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw u from a normal approximation of its posterior (the Laplace approximation).

    Args:
        mode: the MAP value of u.
        precision: the inverse of the approximation's covariance.
        n_pairs: the number of antithetic pairs. The two draws of a pair lie on opposite sides of the mode.
        seed: fixes the draws.

    Returns:
        The values of u, one in each row, with the mode first. Then, for each, the logarithm of the prior's
        density over the approximation's, up to a constant. Adding the log likelihood gives its log weight.
    """
    normal = np.random.default_rng(seed).normal(size=(n_pairs, len(mode)))
    standard = np.vstack([np.zeros(len(mode)), normal, -normal])
    u = mode + standard @ np.linalg.inv(np.linalg.cholesky(precision))
    log_ratios = (standard**2 - u**2).sum(axis=1) / 2
    return u, log_ratios
