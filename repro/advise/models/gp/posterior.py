"""Condition a GP on one job's runs, with several possible means, and predict new runs from the mixture."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from scipy.spatial.distance import cdist

from repro.advise.models.gp.encoding import MeasuredRange
from repro.advise.models.gp.hyperparameters import setting_noise
from repro.advise.models.gp.kernel import Kernel
from repro.advise.models.gp.repeats import Settings

# Tuned: the prior on a GP's overall variance counts as much as this many settings.
PRIOR_DF = 10
# One wild run must not make an interval absurd. So inside the measured range, the standard deviation of y is at
# most this, or that of the runs themselves, if that is more.
MAX_SD = 0.75
# The upper end of a central 90% interval, in standard deviations of a normal distribution.
NORMAL_UPPER = special.ndtri(0.95)
# The scale that gives Student's t with 4 degrees of freedom the same 90% interval.
T_SCALE = NORMAL_UPPER / special.stdtrit(4, 0.95)
# A leverage is capped, so that a held-out residual stays finite.
MAX_LEVERAGE = 0.9
# Each step halves the bracket around a quantile.
BISECTION_STEPS = 16


@dataclass(frozen=True)
class Prediction:
    """The y of one new run at each of m settings: a mixture of Student-t distributions with 4 degrees of freedom.

    Attributes:
        weights: the weight of each component, C.
        means: each component's centre at each setting, C x m.
        sds: the standard deviation of the normal distribution that has the component's 90% interval, C x m.
    """

    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    def cdf(self, limit: np.ndarray) -> np.ndarray:
        """Return the chance at each setting that y stays below a limit. With 4 degrees, t has a closed form."""
        t = (limit - self.means) / (T_SCALE * self.sds)
        x = t / np.sqrt(4 + t * t)
        return (0.5 + self.weights @ (x * (3 - x * x)) / 4).clip(0, 1)

    def quantile(self, probability: float) -> np.ndarray:
        """Return a quantile of y at each setting, by bisection. It lies between those of the components."""
        of_components = self.means + T_SCALE * self.sds * special.stdtrit(4, probability)
        low = of_components.min(axis=0)
        high = of_components.max(axis=0)
        for _ in range(BISECTION_STEPS):
            middle = (low + high) / 2
            is_too_low = self.cdf(middle) < probability
            low = np.where(is_too_low, middle, low)
            high = np.where(is_too_low, high, middle)
        return (low + high) / 2


class Evidence:
    """How well one kernel and any mean explain the runs.

    The covariance is multiplied by an unknown factor with an inverse-gamma prior, which makes the GP a Student-t
    process (Shah et al. 2014). With e = y - m(Z), centred on 0, all depends on beta = e^T K^-1 e.

    Args:
        kernel: k.
        settings: the runs. There may be none.
        outlier_scales: s, for each setting or for all.
    """

    def __init__(self, kernel: Kernel, settings: Settings, outlier_scales: np.ndarray | float = 1) -> None:
        self.kernel = kernel
        self.settings = settings
        self.outlier_scales = outlier_scales
        self.noise = outlier_scales * setting_noise(kernel, settings)
        K = kernel(settings.Z, settings.Z) + np.diag(self.noise)
        self.L_inverse = np.linalg.inv(np.linalg.cholesky(K))
        self.df = PRIOR_DF + max(len(settings) - 1, 0)  # one goes to the level

    def levels(self, means: np.ndarray) -> np.ndarray:
        """Return the mean of y - m(Z) for each row of means, C x 1."""
        return (self.settings.y - means).sum(axis=1, keepdims=True) / max(len(self.settings), 1)

    def residuals(self, means: np.ndarray) -> np.ndarray:
        """Return e for each row of means, C x n."""
        return self.settings.y - means - self.levels(means)

    def variance_factors(self, means: np.ndarray) -> np.ndarray:
        """Return the estimate of the factor for each row of means."""
        beta = ((self.residuals(means) @ self.L_inverse.T) ** 2).sum(axis=1)
        return (PRIOR_DF + beta) / self.df

    def log_likelihoods(self, means: np.ndarray) -> np.ndarray:
        """Return the log marginal likelihood of each row of means, up to a constant that depends only on n."""
        return np.log(self.L_inverse.diagonal()).sum() - self.df / 2 * np.log(self.variance_factors(means))


class Posterior:
    """GPs with one kernel and C means, each conditioned on the runs (R&W, Algorithm 2.1).

    Beyond the measured range, a GP keeps the value that it has at the edge. So the mean alone extrapolates.

    Args:
        evidence: the kernel and the runs.
        prior_means: gives m(Z), C x len(Z).
        weights: the posterior probability of each mean, C.
        measured: the range of the runs.
        log_evidence: the logarithm of the marginal likelihood, averaged over the prior of the means.

    Attributes:
        n_columns: d.
        variance_factor: the factor on the kernel and on tau^2. It leaves out the noise that repeats have measured.
        width: a factor on the standard deviation of a run, which calibration sets.
        correction: a function of Z and the mixture's mean there. Its result is added to every mean, and its
            square to every variance.
    """

    def __init__(
        self,
        evidence: Evidence,
        prior_means: Callable[[np.ndarray], np.ndarray],
        weights: np.ndarray,
        measured: MeasuredRange,
        log_evidence: float,
    ) -> None:
        self.evidence = evidence
        self.prior_means = prior_means
        self.weights = weights
        self.measured = measured
        self.log_evidence = log_evidence
        self.n_columns = evidence.settings.Z.shape[1]
        self.width = 1.0
        self.correction: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda Z, _: np.zeros(len(Z))

        settings = evidence.settings
        means = prior_means(settings.Z)
        self._levels = evidence.levels(means)
        self._whitened = evidence.residuals(means) @ evidence.L_inverse.T  # L^-1 e
        self.variance_factor = weights @ evidence.variance_factors(means)
        # Repeats show that a part of the scatter is each setting's own effect. It belongs to f, and so they
        # narrow the interval at their own setting, and at no other.
        self._own_variance = (1 - settings.noise_share) * evidence.kernel.scatter_variance
        spread = stats.median_abs_deviation(settings.y, scale="normal") if len(settings) else 0
        self._max_variance = max(MAX_SD**2, spread**2 + settings.repeat_variance)

    @property
    def noise_variance(self) -> float:
        """The variance of one run around f."""
        settings = self.evidence.settings
        scatter = settings.noise_share * self.evidence.kernel.scatter_variance
        return self.variance_factor * scatter + settings.repeat_variance

    def predict(self, Z: np.ndarray) -> Prediction:
        """Predict one new run of each row of Z, taken alone."""
        v = self._explained(Z)
        means = self._levels + self.prior_means(Z) + self._whitened @ v
        shift = self.correction(Z, self.weights @ means)
        prior_variances = self.evidence.kernel.diagonal(self.measured.clip(Z)) + self._own_variance
        f_variances = prior_variances - (v**2).sum(axis=0)
        variances = self.width**2 * (self._run_variances(f_variances) + shift**2)
        variances = np.minimum(variances, self._max_variance) + (self.measured.drift(Z) ** 2).sum(axis=1)
        return Prediction(self.weights, means + shift, np.broadcast_to(np.sqrt(variances), means.shape))

    def covariance(self, Z: np.ndarray) -> np.ndarray:
        """Return the covariance of f around each component's mean, len(Z) x len(Z)."""
        v = self._explained(Z)
        drift = self.measured.drift(Z)
        return self.width**2 * self.variance_factor * (self._kernel(Z, Z) - v.T @ v) + drift @ drift.T

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance of one run of each setting, given the others (R&W, section 5.4.2).

        The kernel and the means stay as they were fitted to all settings.
        """
        L_inverse = self.evidence.L_inverse
        y_variances = 1 / (L_inverse**2).sum(axis=0)  # 1 / diagonal(K^-1)
        residuals = y_variances * (self._whitened @ L_inverse)
        residual = self.weights @ residuals
        spread = self.weights @ (residuals - residual) ** 2
        f_variances = y_variances - self.evidence.noise + self._own_variance
        # The means were drawn given y. As in a linear model, a setting's pull on them is undone by its leverage.
        kept = 1 - np.minimum(spread / (self.variance_factor * y_variances), MAX_LEVERAGE)
        return self.evidence.settings.y - residual / kept, self._run_variances(f_variances) + spread / kept

    def _kernel(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """k(A, B) inside the measured range, with each setting's own effect."""
        A = self.measured.clip(A)
        B = self.measured.clip(B)
        return self.evidence.kernel(A, B) + self._own_variance * (cdist(A, B, "hamming") == 0)

    def _explained(self, Z: np.ndarray) -> np.ndarray:
        """v = L^-1 k(settings, Z), whose square is the variance that the runs explain."""
        return self.evidence.L_inverse @ self._kernel(self.evidence.settings.Z, Z)

    def _run_variances(self, f_variances: np.ndarray) -> np.ndarray:
        """The variance of one run, given that of f before the factor."""
        return self.variance_factor * f_variances.clip(0) + self.noise_variance
