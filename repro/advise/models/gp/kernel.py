"""The kernel k(z, z'): the prior covariance of f at two settings (R&W, section 4.2).

    k(z, z') = LEVEL_VARIANCE
             + sum over the columns j of   a_j^2 z_j z'_j                              (linear)
                                         + b_j^2 Matérn52(|z_j - z'_j| / SMOOTH_LENGTH) (smooth)
             + g^2 Matérn52(sqrt(sum over j of (z_j - z'_j)^2 / l_j^2))                (interaction)

The linear and smooth terms are the additive terms. For a category, the linear
term is 1 if the values are equal and 0 if not.

theta is the logarithm of (a_1..a_d, b_1..b_d, 1/l_1..1/l_d, g, tau).
"""

import numpy as np

# The variance of a job's overall level. It is so large that the runs alone decide the level.
LEVEL_VARIANCE = 9
# Tuned: the length of the smooth term, in standard deviations of the feature. It bends the whole curve.
SMOOTH_LENGTH = 3.0
# A variance that keeps K invertible when the runs have no noise.
JITTER = 1e-7
# The most numbers in an array of distances. It bounds the memory.
MAX_DISTANCES = 200_000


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
    """Compute the squared distance between settings, separately in each column.

    That of two categories is 2, which is also its mean between two random values of a standardised number.

    Args:
        A: encoded settings, with the d columns on the last axis.
        B: more settings, which are broadcast against A.
        categorical: whether each column is a category, d.

    Returns:
        The squared distances, with the d columns on the first axis.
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
