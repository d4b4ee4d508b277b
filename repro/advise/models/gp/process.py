"""The Gaussian process: its kernel, the fit of its hyperparameters, and its posterior.

The kernel is the prior covariance of f at two settings (R&W, section 4.2):

    k(z, z') = LEVEL_VARIANCE
             + sum over the columns j of   a_j^2 z_j z'_j                              (linear)
                                         + b_j^2 Matérn52(|z_j - z'_j| / SMOOTH_LENGTH) (smooth)
             + g^2 Matérn52(sqrt(sum over j of (z_j - z'_j)^2 / l_j^2))                (interaction)

The linear and smooth terms are the additive terms. For a category, the linear
term is 1 if the values are equal and 0 if not.

theta is the logarithm of (a_1..a_d, b_1..b_d, 1/l_1..1/l_d, g, tau).
Its maximum a posteriori (MAP) value is used (R&W, section 5.4.1).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from repro.advise.models.gp.encoding import Encoder, MeasuredRange, Settings
from repro.tables.roles import Role

# The variance of a job's overall level. It is so large that the runs alone decide the level.
LEVEL_VARIANCE = 9
# Tuned: the length of the smooth term, in standard deviations of the feature. It bends the whole curve.
SMOOTH_LENGTH = 3.0
# A variance that keeps K invertible when the runs have no noise.
JITTER = 1e-7
# The most numbers in an array of distances. It bounds the memory.
MAX_DISTANCES = 200_000

# The prior's medians. A column's linear and smooth amplitudes are its effect (encoding.py), times these factors.
# Tuned: for what the law has nearly all of: the slope of its columns, and the bend of a size.
EXPLAINED_FACTOR = 0.01
# Tuned: the law may miss the bend of any other column.
BEND_FACTOR = 0.4
# Tuned: tau. Runs differ by a few percent.
SCATTER_SD = 0.04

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


class Kernel:
    """The kernel above, at one theta. Call it with two arrays of settings to get their covariance.

    Args:
        categorical: whether each column of Z is a category, d.
        theta: the hyperparameters.

    Attributes:
        additive_variances: a^2 and b^2, 2d.
        inverse_squared_lengths: 1 / l^2, d.
        interaction_variance: g^2.
        scatter_variance: tau^2.
    """

    def __init__(self, categorical: np.ndarray, theta: np.ndarray) -> None:
        self._categorical = categorical
        squares = np.exp(2 * theta)
        self.additive_variances, self.inverse_squared_lengths = np.split(squares[:-2], [2 * len(categorical)])
        self.interaction_variance, self.scatter_variance = squares[-2:]

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        if len(A) > 1 and A.size * len(B) > MAX_DISTANCES:
            return np.vstack([self(half, B) for half in np.array_split(A, 2)])
        return self._broadcast(A[:, None], B[None])

    def diagonal(self, Z: np.ndarray) -> np.ndarray:
        """Return the diagonal of k(Z, Z)."""
        return self._broadcast(Z, Z)

    def _broadcast(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        terms, squared = kernel_terms(A, B, self._categorical)
        matern, _ = matern52(np.tensordot(self.inverse_squared_lengths, squared, 1))
        return (
            LEVEL_VARIANCE
            + np.tensordot(self.additive_variances, terms, 1)
            + self.interaction_variance * matern
        )


def squared_distances(A: np.ndarray, B: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Compute the squared distance between settings in each column, which moves from the last axis to the first.

    That of two categories is 2, which is also its mean between two random values of a standardised number.
    """
    squared = (np.moveaxis(A, -1, 0) - np.moveaxis(B, -1, 0)) ** 2
    squared[categorical] = 2 * (squared[categorical] > 0)
    return squared


def kernel_terms(A: np.ndarray, B: np.ndarray, categorical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the parts of k that theta does not change: the 2d additive terms, and the `squared_distances`."""
    squared = squared_distances(A, B, categorical)
    linear = np.moveaxis(A, -1, 0) * np.moveaxis(B, -1, 0)
    linear[categorical] = squared[categorical] == 0
    smooth, _ = matern52(squared / SMOOTH_LENGTH**2)
    return np.concatenate([linear, smooth]), squared


def matern52(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Matérn 5/2 kernel at these squared distances, and its derivative with respect to them."""
    scaled = np.sqrt(5 * squared)
    decay = np.exp(-scaled)
    value = (1 + scaled + scaled**2 / 3) * decay
    derivative = -5 / 6 * (1 + scaled) * decay
    return value, derivative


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
