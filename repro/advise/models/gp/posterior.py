"""A weighted mixture of Gaussian-process posteriors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special, stats

from repro.advise.models.gp.kernel import JITTER
from repro.advise.models.gp.measured_range import MeasuredRange
from repro.advise.models.gp.predictive import PredictiveDistribution, Tails
from repro.advise.models.gp.repeats import Settings

# Only this many of the heaviest components are kept. It bounds the time of a prediction.
MAX_COMPONENTS = 128
# A component is dropped if the heaviest has over this many times its weight, because it changes nothing.
MAX_WEIGHT_RATIO = 500
# The number of settings to give `predictive` at once. It bounds the memory.
BATCH_SIZE = 1000
# A setting's leverage on the scaling law is capped, so that its held-out residual stays finite.
MAX_LEVERAGE = 0.9
# One wild run must not make an interval absurd. So where nothing is assumed, the standard deviation of y is at
# most this, or this many times that of the runs themselves, if that is more.
MAX_SD = 0.75
MAX_SD_OVER_RUNS = 1.3


class Components(Protocol):
    """Prior Gaussian processes: C kernels, each with L means. The first axis of an array is for the kernels.

    Attributes:
        noise_variance: sigma^2, C.
    """

    noise_variance: np.ndarray

    def take(self, indices: np.ndarray) -> "Components":
        """Return the kernels with these indices."""

    def mean(self, Z: np.ndarray) -> np.ndarray:
        """Return m(Z), C x L x len(Z)."""

    def covariance(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """Return k(A, B), C x len(A) x len(B)."""

    def variance(self, Z: np.ndarray) -> np.ndarray:
        """Return the diagonal of k(Z, Z), C x len(Z)."""


@dataclass(frozen=True)
class JointPosterior:
    """The posterior of f at m settings together, as a mixture of normals.

    Attributes:
        weights: the weight of each component, C.
        means: C x m.
        covariances: C x m x m.
        noise_variances: the variance of one run around f, C.
    """

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    noise_variances: np.ndarray


class Posterior:
    """Several GPs, each conditioned on one job's settings and weighted by its marginal likelihood.

    Each GP's covariance is multiplied by an unknown factor with an inverse-gamma prior, which makes it a
    Student-t process (Shah et al. 2014). With e = y - m(Z), centred on 0, and beta = e^T K^-1 e, the estimate
    of the factor is (prior_df + beta) / (prior_df + n - 1). One degree of freedom goes to the level.

    Args:
        components: the prior GPs.
        log_weights: the logarithm of each one's weight before y is seen, up to a constant, C x L.
        settings: the runs. There may be none.
        noise: the variance of the noise in each setting's y, under each kernel, C x n.
        prior_df: the degrees of freedom of the factor's prior. It counts as much as this many settings.
        tempering: the weights are raised to this power. Below 1, it makes them more equal.
        tails: the distribution of a standardised residual.
        measured: if given, its drift is added to each prediction. Neither the factor nor the tails scale it.

    Attributes:
        weights: the weight of each GP that is kept, C x L.
        log_evidence: the logarithm of the GPs' mean likelihood under their prior weights.
        correction: None, or a function of Z and the mixture's mean there. Its result is added to every mean,
            and its square to every variance.
    """

    def __init__(
        self,
        components: Components,
        log_weights: np.ndarray,
        settings: Settings,
        noise: np.ndarray,
        *,
        prior_df: float,
        tempering: float,
        tails: Tails,
        measured: MeasuredRange | None = None,
    ) -> None:
        self.measured = measured
        self.settings = settings
        self.tails = tails
        self.correction: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
        n = len(settings)
        spread = stats.median_abs_deviation(settings.y, scale="normal") if n else 0
        self._max_sd = max(MAX_SD, MAX_SD_OVER_RUNS * np.hypot(spread, np.sqrt(settings.repeat_variance)))

        noise = noise + JITTER
        K = components.covariance(settings.Z, settings.Z) + noise[:, :, None] * np.eye(n)
        L_inverse = np.linalg.inv(np.linalg.cholesky(K))
        residuals = settings.y - components.mean(settings.Z)
        levels = residuals.sum(axis=-1, keepdims=True) / max(n, 1)
        whitened = (residuals - levels) @ L_inverse.transpose(0, 2, 1)  # L^-1 e
        beta = (whitened**2).sum(axis=-1)
        log_likelihoods = student_t_log_likelihood(L_inverse, beta, prior_df)
        self.log_evidence = special.logsumexp(log_weights + log_likelihoods) - special.logsumexp(log_weights)
        weights = special.softmax(tempering * (log_weights + log_likelihoods))

        kept = _heaviest(weights.sum(axis=1))
        self.weights = weights[kept] / weights[kept].sum()
        self.components = components.take(kept)
        self._noise = noise[kept]
        self._L_inverse = L_inverse[kept]
        self._levels = levels[kept]
        self._whitened = whitened[kept]
        df = prior_df + max(n - 1, 0)
        self._variance_factor = (prior_df + beta[kept]) / df
        # Repeats measure the noise directly, so the more there are, the less the factor applies to it.
        noise_factor = (df * self._variance_factor + settings.repeats_df) / (df + settings.repeats_df)
        self._run_noise = noise_factor * self.components.noise_variance[:, None]

    def predictive(self, Z: np.ndarray) -> PredictiveDistribution:
        """Predict one new run of each setting.

        Args:
            Z: encoded settings, m x d, with m at least 1. The memory grows with C L m.

        Returns:
            The distribution at each setting, taken alone.
        """
        means, v = self._condition(Z)
        shift = self._shift(Z, means)
        f_variances = (self.components.variance(Z) - (v**2).sum(axis=1)).clip(0)
        variances = self.tails.width**2 * (self._run_variance(f_variances) + shift**2)
        variances = np.minimum(variances, self._max_sd**2)
        if self.measured is not None:
            variances = variances + self.measured.drift_variance(Z)
        scale = self.tails.scale / self.tails.width * np.sqrt(variances)
        location = (means + shift).reshape(-1, len(Z))
        return PredictiveDistribution(
            self.weights.ravel(), location, scale.reshape(-1, len(Z)), self.tails.df
        )

    def joint(self, Z: np.ndarray) -> JointPosterior:
        """Predict f at several settings together.

        Args:
            Z: encoded settings, m x d. The memory grows with the square of m.

        Returns:
            The posterior, with one normal for each kernel. It includes the spread of that kernel's means.
        """
        means, v = self._condition(Z)
        means = means + self._shift(Z, means)
        kernel_weights = self.weights.sum(axis=1)
        shares = (self.weights / kernel_weights[:, None])[:, :, None]
        kernel_means = (shares * means).sum(axis=1)
        deviations = np.sqrt(shares) * (means - kernel_means[:, None])
        factor = (shares[:, :, 0] * self._variance_factor).sum(axis=1) * self.tails.width**2
        covariances = self.components.covariance(Z, Z) - v.transpose(0, 2, 1) @ v
        covariances *= factor[:, None, None]
        covariances += deviations.transpose(0, 2, 1) @ deviations
        if self.measured is not None:
            covariances += self.measured.drift_covariance(Z, Z)
        return JointPosterior(
            kernel_weights, kernel_means, covariances, factor * self.components.noise_variance
        )

    def leave_one_out(self, *, fitted_means: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Predict each setting from the others, in closed form (R&W, section 5.4.2).

        The hyperparameters and the weights stay as they were fitted to all settings.

        Args:
            fitted_means: whether the means were drawn given y. A setting's pull on them is then undone, as
                for a linear model: its residual is divided by 1 minus its leverage.

        Returns:
            The mixture's mean of y at each setting, and its variance for one run there.
        """
        y_variances = 1 / (self._L_inverse**2).sum(axis=1)  # 1 / diagonal(K^-1)
        residuals = y_variances[:, None] * (self._whitened @ self._L_inverse)
        residual = self._average(residuals)
        spread = self._average((residuals - residual) ** 2)
        if fitted_means:
            y_variance = self._average(self._variance_factor[:, :, None] * y_variances[:, None])
            leverage = np.minimum(spread / y_variance, MAX_LEVERAGE)
            residual = residual / (1 - leverage)
            spread = spread / (1 - leverage)
        variances = self._run_variance((y_variances - self._noise).clip(0))
        return self.settings.y - residual, self._average(variances) + spread

    def prior_mean(self, Z: np.ndarray) -> np.ndarray:
        """Return the weighted mean of m(Z), with its level. For one job, that is its scaling law alone."""
        return self._average(self._levels + self.components.mean(Z))

    def _average(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean over the first two axes, C x L."""
        return np.tensordot(self.weights, values, 2)

    def _condition(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each GP's posterior mean at Z, and v = L^-1 k(settings, Z) (R&W, Algorithm 2.1)."""
        v = self._L_inverse @ self.components.covariance(self.settings.Z, Z)
        means = self._levels + self.components.mean(Z) + self._whitened @ v
        return means, v

    def _shift(self, Z: np.ndarray, means: np.ndarray) -> np.ndarray:
        """What the correction adds to the GPs' means at each setting."""
        if self.correction is None:
            return np.zeros(len(Z))
        return self.correction(Z, self._average(means))

    def _run_variance(self, f_variances: np.ndarray) -> np.ndarray:
        """The variance of one run under each GP, C x L x m, given that of f under each kernel."""
        return self._variance_factor[:, :, None] * f_variances[:, None] + self._run_noise[:, :, None]


def student_t_log_likelihood(L_inverse: np.ndarray, beta: np.ndarray, prior_df: float) -> np.ndarray:
    """Compute the log marginal likelihood of Student-t processes, up to a constant that depends only on n.

    Args:
        L_inverse: the inverse of the Cholesky factor of each K, C x n x n.
        beta: e^T K^-1 e for each kernel and mean, C x L.
        prior_df: the degrees of freedom of the prior on the factor of K.

    Returns:
        A value for each kernel and mean, C x L.
    """
    n_residuals = max(L_inverse.shape[-1] - 1, 0)
    df = prior_df + n_residuals
    constant = special.gammaln(df / 2) - special.gammaln(prior_df / 2) - n_residuals / 2 * np.log(prior_df)
    log_determinant = np.log(L_inverse.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    return constant + log_determinant - df / 2 * np.log1p(beta / prior_df)


def _heaviest(weights: np.ndarray) -> np.ndarray:
    """The indices of the components to keep, heaviest first."""
    indices = np.argsort(-weights, kind="stable")[:MAX_COMPONENTS]
    return indices[weights[indices] >= weights.max() / MAX_WEIGHT_RATIO]
