"""Fit a job's scaling laws and the GP around them, in turn.

The laws are first drawn with the prior's typical GP. The GP's hyperparameters are then fitted to what those
laws leave, and the laws are drawn again with the fitted GP.
"""

import numpy as np

from repro.advise.models.gp.calibration import DEFAULT_TAILS
from repro.advise.models.gp.encoding import Encoder
from repro.advise.models.gp.hyperparameters import importance_sample, map_estimate
from repro.advise.models.gp.kernel import JITTER, ZeroMeanGPs
from repro.advise.models.gp.law_gps import LawGPs
from repro.advise.models.gp.likelihood import MarginalLikelihood, repeats_loss
from repro.advise.models.gp.measured_range import MeasuredRange
from repro.advise.models.gp.particles import Particles, draw_particles
from repro.advise.models.gp.posterior import Posterior, student_t_log_likelihood
from repro.advise.models.gp.prior import Prior
from repro.advise.models.gp.repeats import Settings
from repro.advise.models.gp.scaling_law import ScalingLaws

# Up to this many settings, theta is uncertain, so GPs with several values of it are averaged.
MAX_SETTINGS_FOR_AVERAGING = 60
# The number of antithetic pairs of theta that are drawn. Each draw adds to the time of a prediction.
N_DRAW_PAIRS = 10
# The number of laws in the mixture. They are shared out among the values of theta.
N_LAWS = 128
# theta is fitted to the residuals of this many laws.
N_LAWS_FOR_THETA = 24
# Tuned: the prior on a GP's overall variance counts as much as this many settings.
PRIOR_DF = 10
# Tuned: the power to which the importance weights are raised, so that no single draw takes all the weight.
TEMPERING = 0.5
# The fitted sigma counts as much as this many repeats, when the repeats show less noise.
NOISE_PRIOR_DF = 3


def fit_laws_and_gps(
    encoder: Encoder, laws: ScalingLaws | None, settings: Settings, measured: MeasuredRange, seed: int
) -> Posterior:
    """Fit one job, without trees and without calibration.

    Args:
        encoder: the encoder that made the settings.
        laws: the job's possible laws, or None to fit a GP alone.
        settings: the runs. There may be none.
        measured: the range of the runs.
        seed: fixes every random choice.

    Returns:
        The posterior. Its evidence is estimated with the typical GP or the fitted one, whichever is better.
    """
    prior = Prior.of_whole_curve(encoder) if laws is None else Prior.of_residuals(encoder, laws.columns)
    is_averaged = len(settings) <= MAX_SETTINGS_FOR_AVERAGING
    # Until two settings can differ, the posterior of u is its standard normal prior.
    mode = np.zeros(prior.size)
    precision = np.eye(prior.size)
    log_outlier_scale = np.zeros(len(settings))
    particles = _draw_laws(laws, settings, prior.gps(mode), log_outlier_scale, seed)
    log_evidence = particles.log_evidence
    if len(settings) > 1 or settings.repeats_df:
        residuals = _centred_residuals(laws, particles.points[:N_LAWS_FOR_THETA], settings)
        likelihood = MarginalLikelihood(settings, prior.categorical, residuals)
        estimate = map_estimate(prior, [likelihood])
        mode = estimate.u
        log_outlier_scale = estimate.log_outlier_scales[0]
        particles = _draw_laws(laws, settings, prior.gps(mode), log_outlier_scale, seed)
        log_evidence = max(log_evidence, particles.log_evidence - float(mode @ mode) / 2)
        if is_averaged:
            information = likelihood.fisher_information(prior.theta(mode), log_outlier_scale)
            precision += prior.cholesky.T @ information @ prior.cholesky

    u, log_ratios = importance_sample(mode, precision, N_DRAW_PAIRS if is_averaged else 0, seed)
    gps = prior.gps(u)
    laws_of_gp = np.arange(len(u) * (N_LAWS // len(u))).reshape(len(u), -1)
    # Posterior multiplies each weight by the likelihood of the settings' means. The laws were drawn with
    # such a factor already, so it is divided out here.
    loss_of_repeats, _ = repeats_loss(settings, gps.noise_variance)
    log_weights = (log_ratios - loss_of_repeats)[:, None] - particles.log_likelihoods[laws_of_gp]

    gps, noise = _split_noise(gps, settings, np.exp(log_outlier_scale))
    posterior = Posterior(
        LawGPs(gps, laws, particles.points[laws_of_gp], measured),
        log_weights,
        settings,
        noise,
        prior_df=PRIOR_DF,
        tempering=TEMPERING,
        tails=DEFAULT_TAILS,
        measured=measured,
    )
    posterior.log_evidence = log_evidence
    return posterior


def _draw_laws(
    laws: ScalingLaws | None, settings: Settings, gp: ZeroMeanGPs, log_outlier_scale: np.ndarray, seed: int
) -> Particles:
    """Draw scaling laws from their posterior, given one GP."""
    noise_variance = max(gp.noise_variance[0], settings.repeat_variance)
    noise = noise_variance * np.exp(log_outlier_scale) / settings.n_runs
    K = gp.covariance(settings.Z, settings.Z) + np.diag(noise + JITTER)
    L_inverse = np.linalg.inv(np.linalg.cholesky(K))

    def log_likelihood(points: np.ndarray) -> np.ndarray:
        whitened = _centred_residuals(laws, points, settings) @ L_inverse[0].T
        return student_t_log_likelihood(L_inverse, (whitened**2).sum(axis=1), PRIOR_DF)[0]

    return draw_particles(log_likelihood, 1 if laws is None else laws.n_parameters, seed)


def _centred_residuals(laws: ScalingLaws | None, points: np.ndarray, settings: Settings) -> np.ndarray:
    """y minus each law, centred on 0, with a row for each law."""
    means = np.zeros((len(points), 1)) if laws is None else laws.evaluate(points, settings.Z)
    residuals = settings.y - means
    return residuals - residuals.sum(axis=1, keepdims=True) / max(len(settings), 1)


def _split_noise(
    gps: ZeroMeanGPs, settings: Settings, outlier_scale: np.ndarray
) -> tuple[ZeroMeanGPs, np.ndarray]:
    """Lower sigma to what the repeats show, and count the rest as each setting's own effect.

    So repeats narrow the interval at their own setting, and at no other.

    Returns:
        The GPs, and the variance of the noise in each setting's y under each of them, C x n.
    """
    sum_of_squares = NOISE_PRIOR_DF * gps.noise_variance + settings.sum_of_squares.sum()
    split = gps.with_run_noise(sum_of_squares / (NOISE_PRIOR_DF + settings.repeats_df))
    own_effect = (gps.noise_variance - split.noise_variance).clip(0)
    noise = np.outer(split.noise_variance, outlier_scale / settings.n_runs)
    return split, noise + np.outer(own_effect, (outlier_scale - 1).clip(0) / settings.n_runs)
