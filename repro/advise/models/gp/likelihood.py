"""The marginal likelihood of one job's runs, with its derivatives (R&W, section 5.4.1).

It has two factors. The settings' means, y, are normal with covariance K. The deviations of the repeats from
those means are independent of y, and depend only on sigma.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from repro.advise.models.gp.kernel import (
    JITTER,
    LEVEL_VARIANCE,
    ZeroMeanGPs,
    additive_terms,
    matern52,
    squared_distances,
)
from repro.advise.models.gp.repeats import Settings

# The repeats constrain sigma if its square is less than this many times their variance.
NEAR_LOWER_LIMIT = 1.5


@dataclass
class Loss:
    """Minus the log marginal likelihood, up to a constant, and its gradients with respect to theta and log(s)."""

    value: float
    theta_gradient: np.ndarray
    outlier_gradient: np.ndarray


@dataclass
class _Covariance:
    """K at one theta and s, with the parts that its derivatives need."""

    gp: ZeroMeanGPs
    inverse: np.ndarray
    log_determinant: float
    interaction: np.ndarray  # the interaction term, flattened
    interaction_slope: np.ndarray  # its derivative with respect to the scaled squared distance
    noise: np.ndarray  # sigma^2 s / r


class MarginalLikelihood:
    """The likelihood of theta and s, with f integrated out.

    Args:
        settings: the runs.
        categorical: whether each column of Z is a category, d.
        residuals: y minus the GP's mean, centred on 0. By default it is the settings' y. With a row for each
            of several means, the loss is the average over them, as in the EM algorithm.
    """

    def __init__(
        self, settings: Settings, categorical: np.ndarray, residuals: np.ndarray | None = None
    ) -> None:
        residuals = np.atleast_2d(settings.y if residuals is None else residuals)
        self._residuals = residuals.T / np.sqrt(len(residuals))
        self.settings = settings
        self.categorical = categorical
        # These do not depend on theta. Each n x n matrix is flattened, so a sum over them is one product.
        Z = settings.Z
        squared = squared_distances(Z[:, None], Z[None], categorical)
        terms = additive_terms(Z[:, None], Z[None], squared, categorical)
        self._squared = squared.reshape(len(squared), -1)
        self._terms = terms.reshape(len(terms), -1)

    def loss(self, theta: np.ndarray, log_outlier_scale: np.ndarray) -> Loss:
        """Return (y^T alpha + log|K|) / 2 plus the loss of the repeats, with its gradients.

        The derivative with respect to any parameter p is trace((K^-1 - alpha alpha^T) dK/dp) / 2. An element
        of theta is the logarithm of a number that K has squared, so dK/dp has a factor 2 that cancels the half.
        """
        K = self._covariance(theta, log_outlier_scale)
        y = self._residuals
        noise_variance = K.gp.noise_variance[0]
        alpha = K.inverse @ y
        repeats_value, repeats_gradient = repeats_loss(self.settings, noise_variance)
        value = (np.vdot(y, alpha) + K.log_determinant) / 2 + repeats_value

        W = K.inverse - alpha @ alpha.T
        flat_W = W.ravel()  # trace(W M) is flat_W @ M.ravel() for a symmetric M
        additive_gradient = K.gp.additive_variances[0] * (self._terms @ flat_W)
        interaction_gradient = K.interaction @ flat_W
        length_gradient = K.gp.inverse_squared_lengths[0] * (self._squared @ (K.interaction_slope * flat_W))
        outlier_gradient = np.diagonal(W) * K.noise / 2
        share_without_jitter = 1 - JITTER / noise_variance
        noise_gradient = (2 * outlier_gradient.sum() + repeats_gradient) * share_without_jitter
        gradients = [additive_gradient, [interaction_gradient], length_gradient, [noise_gradient]]
        return Loss(value, np.concatenate(gradients), outlier_gradient)

    def fisher_information(self, theta: np.ndarray, log_outlier_scale: np.ndarray) -> np.ndarray:
        """Return the Fisher information about theta: trace(K^-1 dK/dp K^-1 dK/dq) / 2 for each p and q."""
        K = self._covariance(theta, log_outlier_scale)
        half_derivatives = np.vstack(
            [
                K.gp.additive_variances.T * self._terms,
                K.interaction,
                K.gp.inverse_squared_lengths.T * self._squared * K.interaction_slope,
                np.diag(K.noise).ravel(),
            ]
        )
        products = K.inverse @ half_derivatives.reshape(len(theta), *K.inverse.shape)
        information = 2 * np.einsum("pij,qji->pq", products, products, optimize=True)
        if self.settings.repeat_variance > K.gp.noise_variance[0] / NEAR_LOWER_LIMIT:
            information[-1, -1] += 2 * self.settings.repeats_df  # what the repeats tell about log(sigma)
        return information

    def _covariance(self, theta: np.ndarray, log_outlier_scale: np.ndarray) -> _Covariance:
        n = len(self.settings)
        gp = ZeroMeanGPs(self.categorical, theta)
        matern, matern_slope = matern52(gp.inverse_squared_lengths[0] @ self._squared)
        interaction = gp.interaction_variance * matern
        noise = gp.noise_variance * np.exp(log_outlier_scale) / self.settings.n_runs
        kernel = LEVEL_VARIANCE + gp.additive_variances[0] @ self._terms + interaction
        K = kernel.reshape(n, n) + np.diag(noise + JITTER)
        # This is the inner loop of the fit, so it calls LAPACK without scipy's checks.
        L, _ = lapack.dpotrf(K, lower=True)
        L_inverse, _ = lapack.dtrtri(L, lower=True)
        return _Covariance(
            gp=gp,
            inverse=L_inverse.T @ L_inverse,
            log_determinant=2 * np.log(np.abs(L.diagonal())).sum(),
            interaction=interaction,
            interaction_slope=gp.interaction_variance * matern_slope,
            noise=noise,
        )


def repeats_loss(settings: Settings, noise_variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return minus the log likelihood of the repeats' deviations, and its derivative with respect to log(sigma).

    The repeats are only a lower limit on sigma: the loss is flat above their own variance. That they agree
    does not show that the curve between the settings is smooth, but the prior would conclude just that.

    Args:
        settings: the runs.
        noise_variance: one value of sigma^2, or an array of them.
    """
    df = settings.repeats_df
    sum_of_squares = settings.sum_of_squares.sum()
    if df:
        noise_variance = np.minimum(noise_variance, settings.repeat_variance + JITTER)
    chi_squared = sum_of_squares / noise_variance
    loss = (df * np.log(noise_variance) + chi_squared) / 2
    return loss, np.minimum(df - chi_squared, 0)
