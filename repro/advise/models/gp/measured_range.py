"""The values that a job's runs cover, and the uncertainty that grows beyond them."""

import numpy as np

from repro.advise.models.gp.encoding import Encoder


class MeasuredRange:
    """One job's measured range. Beyond it, y may drift away from the scaling law by a random amount.

    Args:
        encoder: gives each column's drift.
        Z: the encoded settings that were run. With none, every value counts as covered.
    """

    def __init__(self, encoder: Encoder, Z: np.ndarray) -> None:
        self._Z = Z
        self._drifts = encoder.drifts
        self._categories: list[int] = np.flatnonzero(encoder.categorical).tolist() if len(Z) else []
        self.low = np.full(encoder.n_columns, -np.inf)
        self.high = np.full(encoder.n_columns, np.inf)
        if len(Z):
            is_bounded = ~encoder.categorical & (encoder.drifts > 0)
            self.low[is_bounded] = Z.min(axis=0)[is_bounded]
            self.high[is_bounded] = Z.max(axis=0)[is_bounded]

    def clip(self, Z: np.ndarray) -> np.ndarray:
        """Move each setting to the nearest one in the range. Only numbers with a drift are moved."""
        return Z.clip(self.low, self.high)

    def drift_covariance(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """Return the covariance of the drift, len(A) x len(B). It is 0 for a setting inside the range."""
        covariance = self._excess(A) @ self._excess(B).T
        for column in self._categories:
            is_same = A[:, [column]] == B[:, column]
            covariance += self._drifts[column] ** 2 * is_same * self._is_new(B, column)
        return covariance

    def drift_variance(self, Z: np.ndarray) -> np.ndarray:
        """Return the diagonal of `drift_covariance`."""
        variance = (self._excess(Z) ** 2).sum(axis=1)
        for column in self._categories:
            variance += self._drifts[column] ** 2 * self._is_new(Z, column)
        return variance

    def _excess(self, Z: np.ndarray) -> np.ndarray:
        """The drift's standard deviation above and below the range, in each column."""
        excess = self._drifts * (Z - self.clip(Z))
        return np.hstack([excess.clip(min=0), excess.clip(max=0)])

    def _is_new(self, Z: np.ndarray, column: int) -> np.ndarray:
        return ~np.isin(Z[:, column], self._Z[:, column])
