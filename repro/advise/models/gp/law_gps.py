"""The components of one job's posterior: GPs whose means are scaling laws, and which stop where the runs do."""

import numpy as np

from repro.advise.models.gp.kernel import ZeroMeanGPs
from repro.advise.models.gp.measured_range import MeasuredRange
from repro.advise.models.gp.scaling_law import ScalingLaws


class LawGPs:
    """C kernels, each with L scaling laws as its possible means. They are `Components` of a posterior.

    Beyond the measured range, a GP keeps the value that it has at the edge. So the law alone extrapolates.

    Args:
        gps: the kernels.
        laws: the job's laws, or None for a mean of 0.
        points: the laws of each kernel, C x L x the laws' parameters.
        measured: the range of the runs.
    """

    def __init__(
        self, gps: ZeroMeanGPs, laws: ScalingLaws | None, points: np.ndarray, measured: MeasuredRange
    ) -> None:
        self.gps = gps
        self.laws = laws
        self.points = points
        self.measured = measured
        self.noise_variance = gps.noise_variance

    def take(self, indices: np.ndarray) -> "LawGPs":
        """Return the kernels with these indices, with their laws."""
        return LawGPs(self.gps.take(indices), self.laws, self.points[indices], self.measured)

    def mean(self, Z: np.ndarray) -> np.ndarray:
        """Return m(Z), C x L x len(Z)."""
        n_kernels, n_laws, n_parameters = self.points.shape
        if self.laws is None:
            return np.zeros((n_kernels, n_laws, len(Z)))
        return self.laws.evaluate(self.points.reshape(-1, n_parameters), Z).reshape(n_kernels, n_laws, len(Z))

    def covariance(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """Return k(A, B), C x len(A) x len(B)."""
        return self.gps.covariance(self.measured.clip(A), self.measured.clip(B))

    def variance(self, Z: np.ndarray) -> np.ndarray:
        """Return the diagonal of k(Z, Z), C x len(Z)."""
        return self.gps.variance(self.measured.clip(Z))
