"""The prior of the kernel's hyperparameters, and their maximum a posteriori (MAP) values (R&W, section 5.4.1).

kernel.py defines the terms and the order of theta.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from repro.advise.models.gp.encoding import Encoder
from repro.advise.models.gp.kernel import JITTER, LEVEL_VARIANCE, Kernel, kernel_terms, matern52
from repro.advise.models.gp.repeats import Settings
from repro.tables.roles import Role

# The prior's medians. A column's linear and smooth amplitudes are its effect (encoding.py), times these factors.
# Tuned: for what the law has nearly all of: the slope of its columns, and the bend of a size.
EXPLAINED_FACTOR = 0.01
# Tuned: the law may miss the bend of any other column.
BEND_FACTOR = 0.4
# Tuned: tau. Runs differ by a few percent.
SCATTER_SD = 0.04


@dataclass(frozen=True)
class Expectation:
    """The part of the prior that depends on the kind of table."""

    effect_factor: float  # on the effect of a feature without a role
    interaction: float  # the median of g
    inverse_length: float  # the median of 1 / l
    relevance_sd: float  # how much the columns may differ in how much they matter


# Tuned: the law has the usual interaction, size / nodes, so little is left.
WITH_FEW_PARAMETERS = Expectation(effect_factor=1, interaction=0.08, inverse_length=0.5, relevance_sd=0.7)
# Tuned: a few matter much and the others hardly at all. Those few interact, as the disk and the network do.
WITH_MANY_PARAMETERS = Expectation(effect_factor=0.1, interaction=0.25, inverse_length=0.12, relevance_sd=1.5)

# Tuned: the standard deviation of a factor on all amplitudes and tau, because some jobs are more irregular.
OVERALL_SD = 1.0
# Tuned: each element of theta also varies on its own. tau does so twice as much.
OWN_SD = 0.45
# Tuned: the degrees of freedom of the noise. With so few, an outlier gets a large s and hardly moves f.
NOISE_DF = 4

# These keep K well conditioned.
THETA_BOUNDS = (-12, 3)
LOG_OUTLIER_SCALE_BOUNDS = (0, 20)
# They bound the time of a fit. The gradient is small beside that of the prior, which is about 1.
OPTIMISER_LIMITS = {"maxiter": 60, "gtol": 0.01, "ftol": 1e-6}


class Prior:
    """The normal prior on theta: theta = mean + cholesky @ u, where u is standard normal.

    Args:
        encoder: the encoder that made the settings.
        law_columns: the columns whose effect a scaling law has already taken out of y.
        expected: what is typical of the rest.

    Attributes:
        typical: the kernel at the prior's median.
    """

    def __init__(self, encoder: Encoder, law_columns: list[int], expected: Expectation) -> None:
        effects = np.array([column.effect for column in encoder.columns])
        effects[encoder.parameters] *= expected.effect_factor
        d = len(effects)
        linear, smooth = np.ones((2, d))
        linear[law_columns] = EXPLAINED_FACTOR
        smooth[law_columns] = BEND_FACTOR
        sizes = encoder.with_role(Role.SIZE)
        smooth[sizes] = linear[sizes]
        # A size alone has nothing to interact with, and a bend would hide the growth that the runs show.
        varying = [index for index, column in enumerate(encoder.columns) if column.varies]
        interaction = EXPLAINED_FACTOR if varying == sizes else expected.interaction
        lengths = np.full(d, expected.inverse_length)
        self.mean = np.log([*(linear * effects), *(smooth * effects), *lengths, interaction, SCATTER_SD])

        # A factor model: one factor for all amplitudes, and one for each column's a, b and 1 / l.
        overall = np.repeat([OVERALL_SD, 0, OVERALL_SD], [2 * d, d, 2])
        relevance = expected.relevance_sd * np.vstack([np.tile(np.eye(d), (3, 1)), np.zeros((2, d))])
        own = np.repeat([OWN_SD, 2 * OWN_SD], [3 * d + 1, 1])
        self.cholesky = np.linalg.cholesky(
            np.outer(overall, overall) + relevance @ relevance.T + np.diag(own**2)
        )
        self.categorical = encoder.categorical
        self.typical = Kernel(self.categorical, self.mean)

    def kernel(self, u: np.ndarray) -> Kernel:
        """Return the kernel at u."""
        return Kernel(self.categorical, (self.mean + self.cholesky @ u).clip(*THETA_BOUNDS))


def setting_noise(kernel: Kernel, settings: Settings) -> np.ndarray:
    """Return the variance of each setting's y around f, if it is no outlier: tau^2 + v / r."""
    return kernel.scatter_variance + settings.repeat_variance / settings.n_runs + JITTER


class NegativeLogPosterior:
    """The loss that the fit minimises. Call it with u and log(s) in one vector to get its value and gradient.

    It is (e^T K^-1 e + log|K|) / 2, plus the priors' terms. Each s is inverse-gamma with shape and scale
    NOISE_DF / 2, which makes the noise follow Student's t.

    Args:
        prior: the prior on theta.
        settings: the runs.
        residuals: e, which is y minus the GP's mean, centred on 0. With a row for each of several means, the
            loss is the average over them, as in the EM algorithm.
    """

    def __init__(self, prior: Prior, settings: Settings, residuals: np.ndarray) -> None:
        self._prior = prior
        self._settings = settings
        self._second_moment = residuals.T @ residuals / len(residuals)  # the mean of e e^T
        # Each n x n matrix is flattened, so that a sum over them is one product.
        terms, squared = kernel_terms(settings.Z[:, None], settings.Z[None], prior.categorical)
        self._terms = terms.reshape(len(terms), -1)
        self._squared = squared.reshape(len(squared), -1)

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        u, log_s = np.split(vector, [len(self._prior.mean)])
        s = np.exp(log_s)
        kernel = self._prior.kernel(u)
        matern, matern_slope = kernel.interaction_variance * np.array(
            matern52(kernel.inverse_squared_lengths @ self._squared)
        )
        noise = s * setting_noise(kernel, self._settings)
        k = LEVEL_VARIANCE + kernel.additive_variances @ self._terms + matern
        # This is the inner loop of the fit, so it calls LAPACK without scipy's checks.
        L, _ = lapack.dpotrf(k.reshape(len(s), -1) + np.diag(noise), lower=True)
        L_inverse, _ = lapack.dtrtri(L, lower=True)
        K_inverse = L_inverse.T @ L_inverse
        loss = np.vdot(K_inverse, self._second_moment) / 2 + np.log(np.abs(L.diagonal())).sum()
        prior_loss = u @ u / 2 + NOISE_DF / 2 * (log_s + 1 / s).sum()

        # The derivative by any p is trace(W dK/dp) / 2. K has the square of exp(theta), which cancels the half.
        W = K_inverse - K_inverse @ self._second_moment @ K_inverse
        by_theta = [
            *(kernel.additive_variances * (self._terms @ W.ravel())),
            *(kernel.inverse_squared_lengths * (self._squared @ (matern_slope * W.ravel()))),
            matern @ W.ravel(),
            kernel.scatter_variance * s @ W.diagonal(),
        ]
        by_log_s = W.diagonal() * noise / 2 + NOISE_DF / 2 * (1 - 1 / s)
        return loss + prior_loss, np.append(u + by_theta @ self._prior.cholesky, by_log_s)


def map_estimate(prior: Prior, settings: Settings, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Minimise `NegativeLogPosterior` with L-BFGS-B, from the prior's mode, and return u and s."""
    size = len(prior.mean)
    bounds = [(None, None)] * size + [LOG_OUTLIER_SCALE_BOUNDS] * len(settings)
    loss = NegativeLogPosterior(prior, settings, residuals)
    result = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options=OPTIMISER_LIMITS)
    return result.x[:size], np.exp(result.x[size:])
