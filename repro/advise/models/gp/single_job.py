"""Fit the model of one job to its own runs."""

import numpy as np

from repro.advise.models.gp.calibration import calibrate_tails
from repro.advise.models.gp.encoding import Encoder
from repro.advise.models.gp.forest_average import ForestAverage
from repro.advise.models.gp.law_fit import fit_laws_and_gps
from repro.advise.models.gp.measured_range import MeasuredRange
from repro.advise.models.gp.posterior import BATCH_SIZE, Posterior
from repro.advise.models.gp.predictive import Tails
from repro.advise.models.gp.repeats import Settings, merge_repeats
from repro.advise.models.gp.scaling_law import ScalingLaws
from repro.advise.models.gp.tree_correction import TreeCorrection

# The time of a GP grows with n^3. With more settings than this, it sees a random sample.
MAX_GP_SETTINGS = 400
# The memory of the likelihood grows with n^2 d, so n sqrt(d) is kept below this. It matters above 25 columns.
MAX_GP_SIZE = 2000

# With fewer settings, those that remain when one is left out do not show a trend.
MIN_SETTINGS_FOR_CALIBRATION = 3
# Tuned: with fewer settings, the residuals are too few for trees to learn from.
MIN_SETTINGS_FOR_TREES = 80
# The calibration evaluates every residual on a large grid, so it takes a sample of this many runs.
MAX_CALIBRATION_RUNS = 5000
# Tuned: choosing among many parameters makes the held-out residuals too small, so intervals are this much wider.
SELECTION_MARGIN = 0.12


def fit_single_job(encoder: Encoder, Z: np.ndarray, y: np.ndarray, seed: int, *, y_is_log: bool) -> Posterior:
    """Fit one job.

    Args:
        encoder: the encoder that made Z.
        Z: the encoded configuration of each run. There may be none.
        y: the transformed target of each run.
        seed: fixes every random choice.
        y_is_log: whether y is a logarithm. If not, there is no scaling law.

    Returns:
        The job's posterior.
    """
    settings, setting_of_run = merge_repeats(Z, y)
    max_settings = min(MAX_GP_SETTINGS, int(MAX_GP_SIZE / np.sqrt(encoder.n_columns)))
    gp_rows = settings.sample_rows(max_settings, seed)
    laws = ScalingLaws(encoder, settings) if y_is_log else None
    posterior = fit_laws_and_gps(
        encoder, laws, settings.take(gp_rows), MeasuredRange(encoder, settings.Z), seed
    )
    if len(gp_rows) < MIN_SETTINGS_FOR_CALIBRATION:
        return posterior

    means, variances = _held_out_predictions(posterior, settings, gp_rows)
    trees: TreeCorrection | ForestAverage | None = None
    if len(gp_rows) >= MIN_SETTINGS_FOR_TREES:
        trees = TreeCorrection(settings, means, posterior.settings.Z, seed)
    elif encoder.has_many_parameters:
        trees = ForestAverage(settings, means, posterior.prior_mean, encoder.categorical, seed)
    if trees is not None and trees.weight > 0:
        posterior.correction = trees.predict
        means = means + trees.out_of_bag
        variances = variances + trees.out_of_bag**2

    residuals = (y - means[setting_of_run]) / np.sqrt(variances[setting_of_run])
    weights = 1 / settings.n_runs[setting_of_run]
    sample = np.random.default_rng(seed).permutation(len(y))[:MAX_CALIBRATION_RUNS]
    tails = calibrate_tails(residuals[sample], weights[sample])
    if encoder.has_many_parameters:
        tails = Tails(tails.df, tails.width * (1 + SELECTION_MARGIN))
    posterior.tails = tails
    return posterior


def _held_out_predictions(
    posterior: Posterior, settings: Settings, gp_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of one run of each setting, each predicted without that setting."""
    means = np.empty(len(settings))
    variances = np.empty(len(settings))
    means[gp_rows], variances[gp_rows] = posterior.leave_one_out(fitted_means=True)
    other_rows = np.setdiff1d(np.arange(len(settings)), gp_rows)
    for start in range(0, len(other_rows), BATCH_SIZE):
        rows = other_rows[start : start + BATCH_SIZE]
        predictive = posterior.predictive(settings.Z[rows])
        means[rows] = predictive.mean()
        variances[rows] = predictive.weights @ (predictive.scale / posterior.tails.scale) ** 2
    return means, variances
