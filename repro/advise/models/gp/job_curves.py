"""Fit a curve over the features to each known job, with a hierarchical GP.

    y of a job = the shared curve + that job's deviation + noise

The shared curve is fitted first, and then the deviations are fitted to its residuals. Each curve is a
posterior mean, so it is k(z, Z) alpha for some weights alpha on the jobs' settings Z.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from repro.advise.models.gp.encoding import Encoder, distinct_rows
from repro.advise.models.gp.hyperparameters import MAX_ROUGH_ITERATIONS, map_estimate
from repro.advise.models.gp.kernel import ZeroMeanGPs
from repro.advise.models.gp.likelihood import MarginalLikelihood
from repro.advise.models.gp.prior import Prior
from repro.advise.models.gp.repeats import Settings

# Only this many jobs get a curve, those with the most settings. Each adds components to every posterior.
MAX_JOBS = 30
# The shared curve solves a system with a row for each distinct setting of all jobs. This bounds its time.
MAX_DISTINCT_SETTINGS = 1200
# A deviation solves a system with a row for each setting of one job. This bounds its time.
MAX_SETTINGS_PER_JOB = 400
# The kernel of the deviations is fitted to this many jobs, which bounds the time of the optimiser.
MAX_KERNEL_JOBS = 12
# It sees this many settings of each, for the same reason.
MAX_KERNEL_SETTINGS = 50

# A job's own variance is shrunk towards that of all jobs, which counts as much as this many settings.
POOLED_VARIANCE_DF = 5
# Keeps that variance above 0 when the shared curve fits exactly.
MIN_POOLED_VARIANCE = 1e-6
# A job's factor on the kernel is shrunk towards 1, which counts as much as this many settings.
VARIANCE_FACTOR_DF = 3
# Tuned: a curve smooths out only this fraction of the noise variance. The rest is often the edge of a sudden
# change, which similar jobs share.
SMOOTHED_NOISE_FRACTION = 0.2


class JobCurves:
    """The curves of the known jobs.

    Args:
        encoder: the encoder that made the settings.
        jobs: the settings of each job, by name.
        seed: fixes the samples of settings.

    Attributes:
        names: the J jobs that have a curve.
        jobs: the settings that were used of each.
        unit_steps: the encoder's `unit_steps` for the numbers that vary.
        typical_gp: one GP with the prior's median hyperparameters. It is the prior of the shared curve.
        deviation_gp: one GP with hyperparameters fitted to the deviations.
        variance_factors: each job's factor on the covariance of `deviation_gp`, J.
    """

    def __init__(self, encoder: Encoder, jobs: Mapping[Hashable, Settings], seed: int) -> None:
        largest_first = sorted(jobs, key=lambda name: (-len(jobs[name]), repr(name)))
        self.names = largest_first[:MAX_JOBS]
        sample_size = _settings_per_job([jobs[name] for name in self.names])
        self.jobs = [jobs[name].sample(sample_size, seed) for name in self.names]
        varies = np.array([column.varies for column in encoder.columns])
        self.unit_steps = encoder.unit_steps()[varies & ~encoder.categorical]

        self._Z, index = distinct_rows(np.vstack([job.Z for job in self.jobs]))
        job_ends = np.cumsum([len(job) for job in self.jobs])
        self._rows_of_jobs = np.split(index, job_ends[:-1])

        prior = Prior.of_whole_curve(encoder)
        self.typical_gp = prior.gps(np.zeros(prior.size))
        self._shared_alpha, residuals = self._fit_shared_curve()
        self.deviation_gp = _fit_deviation_gp(prior, self.jobs, residuals, seed)
        self._deviation_alphas, self.variance_factors = self._fit_deviations(residuals)
        self._levels = self._uncentred(self._Z).mean(axis=1, keepdims=True)

    def evaluate(self, Z: np.ndarray) -> np.ndarray:
        """Return the curves at Z: a row for each job, and a last row for the shared curve.

        Each curve has a mean of 0 over the settings of all jobs.
        """
        return self._uncentred(Z) - self._levels

    def _uncentred(self, Z: np.ndarray) -> np.ndarray:
        shared = self._shared_alpha @ self.typical_gp.covariance(self._Z, Z)[0]
        deviations = self._deviation_alphas @ self.deviation_gp.covariance(self._Z, Z)[0]
        return shared + deviations

    def _fit_shared_curve(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The shared curve's alpha, and each job's residuals from that curve, centred on 0.

        Each job observes the curve with an error of covariance K_job, from its deviation and its noise. With
        P the sum of K_job^-1 and b the sum of K_job^-1 y, the posterior mean is k (I + P k)^-1 b.
        """
        k = self.typical_gp.covariance(self._Z, self._Z)[0]
        P = np.zeros_like(k)
        b = np.zeros(len(k))
        for job, rows in zip(self.jobs, self._rows_of_jobs, strict=True):
            block = np.ix_(rows, rows)
            K_inverse = np.linalg.inv(k[block] + np.diag(self.typical_gp.noise_variance / job.n_runs))
            P[block] += K_inverse
            b[rows] += K_inverse @ (job.y - job.y.mean())
        alpha = np.linalg.solve(np.eye(len(k)) + P @ k, b)

        curve = k @ alpha
        residuals = [job.y - curve[rows] for job, rows in zip(self.jobs, self._rows_of_jobs, strict=True)]
        return alpha, [residual - residual.mean() for residual in residuals]

    def _fit_deviations(self, residuals: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each job's alpha, with a last row of zeros for the shared curve, and each job's variance factor."""
        k = self.deviation_gp.covariance(self._Z, self._Z)[0]
        alphas = np.zeros((len(self.jobs) + 1, len(k)))
        variance_factors = np.empty(len(self.jobs))
        for index, job in enumerate(self.jobs):
            rows = self._rows_of_jobs[index]
            residual = residuals[index]
            k_job = k[np.ix_(rows, rows)]
            noise = np.diag(self.deviation_gp.noise_variance / job.n_runs)
            alphas[index, rows] = np.linalg.solve(k_job + SMOOTHED_NOISE_FRACTION * noise, residual)
            # The same estimate as in Posterior.
            beta = residual @ np.linalg.solve(k_job + noise, residual)
            variance_factors[index] = (VARIANCE_FACTOR_DF + beta) / (VARIANCE_FACTOR_DF + len(job) - 1)
        return alphas, variance_factors


def _settings_per_job(jobs: list[Settings]) -> int:
    """How many settings each job may have, so that the distinct ones stay within MAX_DISTINCT_SETTINGS."""
    distinct, _ = distinct_rows(np.vstack([job.Z for job in jobs]))
    if len(distinct) <= MAX_DISTINCT_SETTINGS:
        return MAX_SETTINGS_PER_JOB
    return min(MAX_SETTINGS_PER_JOB, MAX_DISTINCT_SETTINGS // len(jobs))


def _fit_deviation_gp(
    prior: Prior, jobs: list[Settings], residuals: list[np.ndarray], seed: int
) -> ZeroMeanGPs:
    """One MAP kernel for all jobs. Their residuals are first scaled to about the same variance."""
    pooled_variance = np.concatenate(residuals).var() + MIN_POOLED_VARIANCE
    likelihoods = []
    for job, residual in zip(jobs[:MAX_KERNEL_JOBS], residuals[:MAX_KERNEL_JOBS], strict=True):
        df = len(job) + POOLED_VARIANCE_DF
        sum_of_squares = residual @ residual + POOLED_VARIANCE_DF * pooled_variance
        factor = np.sqrt(pooled_variance * df / sum_of_squares)
        scaled = replace(job, y=factor * residual, sum_of_squares=factor**2 * job.sum_of_squares)
        likelihoods.append(MarginalLikelihood(scaled.sample(MAX_KERNEL_SETTINGS, seed), prior.categorical))
    return prior.gps(map_estimate(prior, likelihoods, MAX_ROUGH_ITERATIONS).u)
