"""Fit the model of a job that borrows from other jobs.

The job is assumed to resemble one known job, its template. Each possible template is one component of the
posterior: a GP whose mean m(z) is the template's curve, perhaps shifted along one feature. Its kernel says
how the job may differ from the template:

    k(z, z') = LEVEL_VARIANCE
             + BLEND_SD^2 * the mean over the other jobs of d_job(z) d_job(z')
             + OWN_DEVIATION_SD^2 * the template's variance factor * the kernel of the deviations
             + TEMPLATE_DEVIATION_SD^2 * d(z) d(z')
             + STEEPNESS_SD^2 * m(z) m(z')

Here d_job is a job's curve minus the shared curve, and d is m minus the shared curve. One more component
stands for a job that resembles no single other. Its mean is the shared curve, and its BLEND_SD and
OWN_DEVIATION_SD are 1. borrowing.py adds the possibility that the job is unlike all of them.

As in UV decomposition, a job is a blend of known jobs. Here each known job is a curve and not a row of a
matrix, so the model also predicts configurations that no job ran.
"""

import copy
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from repro.advise.models.gp.job_curves import JobCurves
from repro.advise.models.gp.kernel import LEVEL_VARIANCE
from repro.advise.models.gp.posterior import Posterior
from repro.advise.models.gp.predictive import Tails
from repro.advise.models.gp.repeats import Settings

# The curve of a job with fewer settings says too little to be a template.
MIN_TEMPLATE_SETTINGS = 5

# Tuned: how far a job may move from its template towards the other jobs.
BLEND_SD = 0.25
# Tuned: how far it may differ in ways of its own, as a fraction of the template's deviation.
OWN_DEVIATION_SD = 0.2
# Tuned: how much more or less it may have of what sets the template apart from the shared curve.
TEMPLATE_DEVIATION_SD = 0.15
# Tuned: how much steeper or flatter its whole curve may be.
STEEPNESS_SD = 0.1
# Tuned: its sigma over that of the template.
NOISE_RATIO = 1.2

# Tuned: a template may be shifted by these numbers of standard deviations, as a larger input would shift it.
SHIFTS = (1, -1, 2, -2)
# Only this many numeric columns are shifted along, because each multiplies the number of components.
MAX_SHIFTED_COLUMNS = 10
# Tuned: the prior weight of a shifted template, over that of an unshifted one.
SHIFTED_WEIGHT = 0.6
# Tuned: the prior weight of resembling no other job, over that of all templates together.
NO_TEMPLATE_WEIGHT = 0.15

# Tuned: the prior on a component's overall variance counts as much as this many settings.
PRIOR_DF = 3
# Tuned: the tails of a prediction. They are not calibrated on the job's own runs.
TAILS = Tails(df=4, width=1.04)

# With fewer settings, an outlier cannot be told from the shape of the curve.
MIN_SETTINGS_FOR_OUTLIERS = 8
# A setting is an outlier if its leave-one-out residual is over this many times the median one.
OUTLIER_RATIO = 8

# The mean, the variance and the covariance ask for the curves at the same few arrays of settings.
CACHED_EVALUATIONS = 4


@dataclass(frozen=True)
class _Curves:
    """The curves that the mean and the kernel are made of, at m settings."""

    means: np.ndarray  # m(z), C x m
    template_basis: np.ndarray  # TEMPLATE_DEVIATION_SD d(z) and STEEPNESS_SD m(z), C x 2 x m
    blend_basis: np.ndarray  # d_job(z) over the square root of the number of other jobs, jobs x m


class TemplateGPs:
    """The `Components` described above: one for each shift and template, and then the one with no template.

    Args:
        curves: the curves of the known jobs.
        job: the job to predict. It is not its own template.
        shifts: by how many standard deviations a template may be shifted.

    Attributes:
        log_weights: the logarithm of each component's prior weight, up to a constant.
    """

    def __init__(self, curves: JobCurves, job: Hashable, shifts: tuple[int, ...]) -> None:
        self._job_curves = curves
        self._templates = [
            index
            for index, name in enumerate(curves.names)
            if name != job and len(curves.jobs[index]) >= MIN_TEMPLATE_SETTINGS
        ]
        steps = curves.unit_steps[:MAX_SHIFTED_COLUMNS]
        no_shift = np.zeros(steps.shape[1])
        self._shifts = np.vstack([no_shift, *(shift * steps for shift in shifts)])
        self._cached_shifted_curves = lru_cache(CACHED_EVALUATIONS)(self._shifted_curves)

        shift_weights = np.full(len(self._shifts), SHIFTED_WEIGHT)
        shift_weights[0] = 1
        template_weights = np.repeat(shift_weights, len(self._templates))
        template_weights /= template_weights.sum()
        self.log_weights = np.log([*template_weights, NO_TEMPLATE_WEIGHT])

        self._indices = np.arange(len(self.log_weights))
        has_template = self._indices < len(template_weights)
        variance_factors = np.full(len(self._indices), curves.variance_factors.mean())
        variance_factors[has_template] = np.tile(curves.variance_factors[self._templates], len(self._shifts))
        # Each component's factors on two kernels: the blend and the deviations.
        self._kernel_factors = np.column_stack(
            [
                np.where(has_template, BLEND_SD**2, 1),
                variance_factors * np.where(has_template, OWN_DEVIATION_SD**2, 1),
            ]
        )
        self.noise_variance = NOISE_RATIO**2 * variance_factors * curves.deviation_gp.noise_variance

    def take(self, indices: np.ndarray) -> "TemplateGPs":
        """Return the components with these indices."""
        subset = copy.copy(self)
        subset._indices = self._indices[indices]
        subset._kernel_factors = self._kernel_factors[indices]
        subset.log_weights = self.log_weights[indices]
        subset.noise_variance = self.noise_variance[indices]
        return subset

    def mean(self, Z: np.ndarray) -> np.ndarray:
        """Return m(Z), C x 1 x len(Z)."""
        return self._curves(Z).means[:, None]

    def covariance(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """Return k(A, B), C x len(A) x len(B)."""
        at_A = self._curves(A)
        at_B = self._curves(B)
        kernels = [
            at_A.blend_basis.T @ at_B.blend_basis,
            self._job_curves.deviation_gp.covariance(A, B)[0] - LEVEL_VARIANCE,
        ]
        template_terms = at_A.template_basis.transpose(0, 2, 1) @ at_B.template_basis
        return LEVEL_VARIANCE + np.tensordot(self._kernel_factors, kernels, 1) + template_terms

    def variance(self, Z: np.ndarray) -> np.ndarray:
        """Return the diagonal of k(Z, Z), C x len(Z)."""
        at_Z = self._curves(Z)
        kernels = [
            (at_Z.blend_basis**2).sum(axis=0),
            self._job_curves.deviation_gp.variance(Z)[0] - LEVEL_VARIANCE,
        ]
        template_terms = (at_Z.template_basis**2).sum(axis=1)
        return LEVEL_VARIANCE + self._kernel_factors @ kernels + template_terms

    def _curves(self, Z: np.ndarray) -> _Curves:
        by_shift = self._cached_shifted_curves(Z.tobytes())
        unshifted = by_shift[0]
        shared = unshifted[-1]
        template_means = [curves[self._templates] for curves in by_shift]
        means = np.vstack([*template_means, shared])[self._indices]
        template_basis = np.stack([TEMPLATE_DEVIATION_SD * (means - shared), STEEPNESS_SD * means], axis=1)
        blend_basis = (unshifted[self._templates] - shared) / np.sqrt(max(len(self._templates), 1))
        return _Curves(means, template_basis, blend_basis)

    def _shifted_curves(self, Z_bytes: bytes) -> list[np.ndarray]:
        """All jobs' curves at Z, once for each shift. Z comes as bytes because a cache cannot hash an array."""
        Z = np.frombuffer(Z_bytes).reshape(-1, self._shifts.shape[1])
        shifted_Z = np.vstack([Z + shift for shift in self._shifts])
        return np.split(self._job_curves.evaluate(shifted_Z), len(self._shifts), axis=1)


def fit_from_other_jobs(curves: JobCurves, job: Hashable, settings: Settings) -> Posterior:
    """Fit one job, with the other jobs as templates.

    Args:
        curves: the curves of the known jobs.
        job: the name of the job to fit.
        settings: its own runs. There may be none.

    Returns:
        The job's posterior.
    """
    # Only the job's own runs can show a shift.
    gps = TemplateGPs(curves, job, SHIFTS if len(settings) else ())

    def posterior_with(noise: np.ndarray) -> Posterior:
        return Posterior(
            gps, gps.log_weights[:, None], settings, noise, prior_df=PRIOR_DF, tempering=1, tails=TAILS
        )

    noise = np.outer(gps.noise_variance, 1 / settings.n_runs)
    posterior = posterior_with(noise)
    if len(settings) < MIN_SETTINGS_FOR_OUTLIERS:
        return posterior

    held_out_means, _ = posterior.leave_one_out()
    squared_residuals = (settings.y - held_out_means) ** 2
    is_outlier = squared_residuals > OUTLIER_RATIO**2 * np.median(squared_residuals)
    if not is_outlier.any():
        return posterior
    # An outlier's whole residual is counted as noise, so it hardly moves the curve.
    return posterior_with(noise + np.where(is_outlier, squared_residuals, 0))
