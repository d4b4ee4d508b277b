"""The kernel k(z, z'): the prior covariance of f at two settings (R&W, section 4.2).

    k(z, z') = LEVEL_VARIANCE
             + sum over the columns j of   a_j^2 z_j z'_j                              (linear)
                                         + b_j^2 SE(|z_j - z'_j| / SMOOTH_LENGTH)      (smooth)
                                         + c_j^2 Matérn32(|z_j - z'_j| / ROUGH_LENGTH) (rough)
             + e^2 [z = z']                                                            (same setting)
             + g^2 Matérn52(sqrt(sum over j of (z_j - z'_j)^2 / l_j^2))                (interaction)

SE is the squared exponential. The linear, smooth, rough and same-setting terms are the additive terms.
For a category, the linear term is 1 if the values are equal and 0 if not.

theta is the logarithm of (a_1..a_d, b_1..b_d, c_1..c_d, e, g, 1/l_1..1/l_d, sigma).
"""

import numpy as np

# The variance of a job's overall level. It is so large that the runs alone decide the level.
LEVEL_VARIANCE = 9
# Tuned: the length of the smooth term, in standard deviations of the feature. It bends the whole curve.
SMOOTH_LENGTH = 3.0
# Tuned: the length of the rough term, in the same unit. It follows local changes.
ROUGH_LENGTH = 1.0
# The mean squared distance between two random values of a standardised number. Two categories get the same.
CATEGORY_SQUARED_DISTANCE = 2
# A variance that keeps K invertible when the runs have no noise.
JITTER = 1e-7
# The most numbers in an array of distances. It bounds the memory.
MAX_DISTANCES = 200_000


def squared_distances(A: np.ndarray, B: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Compute the squared distance between settings, separately in each column.

    Args:
        A: encoded settings, with the d columns on the last axis.
        B: more settings, which are broadcast against A.
        categorical: whether each column is a category, d.

    Returns:
        The squared distances, with the d columns on the first axis.
    """
    squared = (np.moveaxis(A, -1, 0) - np.moveaxis(B, -1, 0)) ** 2
    squared[categorical] = np.where(squared[categorical] > 0, CATEGORY_SQUARED_DISTANCE, 0)
    return squared


def additive_terms(A: np.ndarray, B: np.ndarray, squared: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Compute the additive terms of k, each with an amplitude of 1.

    Args:
        A: encoded settings, with the d columns on the last axis.
        B: more settings, which are broadcast against A.
        squared: their `squared_distances`.
        categorical: whether each column is a category, d.

    Returns:
        The 3d + 1 terms on the first axis, in the order of theta.
    """
    equal = squared == 0
    linear = np.moveaxis(A, -1, 0) * np.moveaxis(B, -1, 0)
    linear[categorical] = equal[categorical]
    smooth = np.exp(-squared / (2 * SMOOTH_LENGTH**2))
    scaled = np.sqrt(3 * squared) / ROUGH_LENGTH
    rough = (1 + scaled) * np.exp(-scaled)
    same_setting = equal.all(axis=0, keepdims=True)
    return np.concatenate([linear, smooth, rough, same_setting])


def matern52(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Matérn 5/2 kernel at these squared distances, and its derivative with respect to them."""
    scaled = np.sqrt(5 * squared)
    decay = np.exp(-scaled)
    value = (1 + scaled + scaled**2 / 3) * decay
    derivative = -5 / 6 * (1 + scaled) * decay
    return value, derivative


class ZeroMeanGPs:
    """C Gaussian processes with a mean of 0 and the kernel above.

    Args:
        categorical: whether each column of Z is a category, d.
        theta: a row of hyperparameters for each GP, or one vector for a single GP.

    Attributes:
        additive_variances: a^2, b^2, c^2 and e^2, C x (3d + 1).
        interaction_variance: g^2, C.
        inverse_squared_lengths: 1 / l^2, C x d.
        noise_variance: sigma^2, C.
    """

    def __init__(self, categorical: np.ndarray, theta: np.ndarray) -> None:
        self.categorical = categorical
        self.theta = np.atleast_2d(theta)
        n_additive = 3 * len(categorical) + 1
        squares = np.exp(2 * self.theta)
        self.additive_variances = squares[:, :n_additive]
        self.interaction_variance = squares[:, n_additive]
        self.inverse_squared_lengths = squares[:, n_additive + 1 : -1]
        self.noise_variance = squares[:, -1] + JITTER

    def take(self, indices: np.ndarray) -> "ZeroMeanGPs":
        """Return the GPs with these indices."""
        return ZeroMeanGPs(self.categorical, self.theta[indices])

    def with_run_noise(self, run_variance: np.ndarray) -> "ZeroMeanGPs":
        """Return these GPs with less noise. The same-setting term takes the rest, so a new setting is as uncertain.

        Args:
            run_variance: the new sigma^2 of each GP. It is ignored where it is above the present one.
        """
        run_variance = np.minimum(run_variance, self.noise_variance)
        same_setting = 3 * len(self.categorical)
        theta = self.theta.copy()
        theta[:, same_setting] = (
            np.log(self.additive_variances[:, -1] + self.noise_variance - run_variance) / 2
        )
        theta[:, -1] = np.log(run_variance) / 2
        return ZeroMeanGPs(self.categorical, theta)

    def covariance(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """Return k(A, B), C x len(A) x len(B)."""
        if len(A) > 1 and A.size * len(B) > MAX_DISTANCES:
            halves = [self.covariance(half, B) for half in np.array_split(A, 2)]
            return np.concatenate(halves, axis=1)
        squared = squared_distances(A[:, None], B[None], self.categorical)
        terms = additive_terms(A[:, None], B[None], squared, self.categorical)
        matern, _ = matern52(np.tensordot(self.inverse_squared_lengths, squared, 1))
        interaction = self.interaction_variance[:, None, None] * matern
        return LEVEL_VARIANCE + np.tensordot(self.additive_variances, terms, 1) + interaction

    def variance(self, Z: np.ndarray) -> np.ndarray:
        """Return the diagonal of k(Z, Z), C x len(Z)."""
        squared = squared_distances(Z, Z, self.categorical)
        terms = additive_terms(Z, Z, squared, self.categorical)
        return LEVEL_VARIANCE + self.additive_variances @ terms + self.interaction_variance[:, None]
