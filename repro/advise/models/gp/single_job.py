"""Fit the model of one job to its own runs: the laws and the kernel in turn, the forest, and the calibration."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from repro.advise.models.gp.encoding import Encoder, MeasuredRange, Settings, merge_repeats
from repro.advise.models.gp.process import (
    NORMAL_UPPER,
    WITH_FEW_PARAMETERS,
    WITH_MANY_PARAMETERS,
    Evidence,
    Posterior,
    Prior,
    map_estimate,
)
from repro.advise.models.gp.scaling_law import N_PARTICLES, ScalingLaws, draw_particles

# The time of a GP grows with n^3. With more settings than this, it sees a sample.
MAX_GP_SETTINGS = 400
# The memory of its fit grows with n^2 d, so n sqrt(d) is kept below this. It matters above 25 columns.
MAX_GP_SIZE = 2000
# The number of settings that are predicted at once. It bounds the memory.
BATCH_SIZE = 1000
# With fewer settings, those that remain when one is left out do not show a trend.
MIN_SETTINGS_TO_HOLD_OUT = 3
# Tuned: the fit has seen the held-out settings, and theta is taken as known, so new runs miss by more. The variance
# is multiplied by 1 + this / sqrt(the number of settings). Choosing among many parameters flatters the fit more.
OPTIMISM = 2
OPTIMISM_WITH_MANY_PARAMETERS = 8
# Tuned: the model's own width counts as much as this many held-out settings.
WIDTH_PRIOR_SETTINGS = 5

N_TREES = 60
# Each tree leaves out one of this many folds, so that each setting has a prediction that was made without it.
N_FOLDS = 10
# Each split chooses among this share of the columns.
COLUMN_SHARE = 0.5
# With more settings than this, a leaf averages several. That bounds the time and the memory.
MAX_LEAVES = 1000
# Tuned: the forest's share of the average before any setting is held out. It counts as much as this many settings,
# because the GP chose its parameters with the held-out ones too, so its errors on them are too small.
PRIOR_SHARE = 0.55
PRIOR_SHARE_SETTINGS = 60


def fit_alone(encoder: Encoder, Z: np.ndarray, y: np.ndarray, seed: int, *, y_is_log: bool) -> Posterior:
    """Fit one job to the Z and y of its runs, of which there may be none. Only a logarithm gets a scaling law."""
    settings = merge_repeats(Z, y)
    max_settings = min(MAX_GP_SETTINGS, int(MAX_GP_SIZE / np.sqrt(len(encoder.columns))))
    sample, rows = settings.sample(max_settings, seed)
    laws = ScalingLaws(encoder, settings.Z, y_is_log)
    expected = WITH_MANY_PARAMETERS if encoder.has_many_parameters else WITH_FEW_PARAMETERS
    prior = Prior(encoder, laws.columns, expected)
    evidence = Evidence(prior.typical, sample)
    law_means, log_evidence = _draw_laws(laws, evidence, seed)
    if len(sample) > 1:
        u, outlier_scales = map_estimate(prior, sample, evidence.residuals(law_means(sample.Z)))
        evidence = Evidence(prior.kernel(u), sample, outlier_scales)
        law_means, fitted_log_evidence = _draw_laws(laws, evidence, seed)
        log_evidence = max(log_evidence, fitted_log_evidence - u @ u / 2)
    weights = np.full(N_PARTICLES, 1 / N_PARTICLES)
    posterior = Posterior(evidence, law_means, weights, MeasuredRange(encoder, settings.Z), log_evidence)
    if len(sample) >= MIN_SETTINGS_TO_HOLD_OUT:
        means, variances = _held_out_predictions(posterior, settings, rows)
        if encoder.has_many_parameters or len(sample) < len(settings):
            law = partial(in_batches, lambda Z: weights @ law_means(Z))
            forest = Forest(settings, means, law, encoder.categorical, seed)
            posterior.correction = forest.shift
            means += forest.held_out_shifts
            variances += forest.held_out_shifts**2
        runs = settings.setting_of_run
        residuals = (y - means[runs]) / np.sqrt(variances[runs])
        posterior.width = _calibrated_width(residuals, weights=1 / settings.n_runs[runs])
    optimism = OPTIMISM_WITH_MANY_PARAMETERS if encoder.has_many_parameters else OPTIMISM
    posterior.variance_factor *= 1 + optimism / np.sqrt(max(len(settings), 1))
    return posterior


def in_batches(function: Callable[[np.ndarray], np.ndarray], Z: np.ndarray) -> np.ndarray:
    """Apply a function that gives a value or a row for each setting, to a bounded number of them at a time."""
    return np.concatenate([function(Z[start : start + BATCH_SIZE]) for start in range(0, len(Z), BATCH_SIZE)])


def _draw_laws(
    laws: ScalingLaws, evidence: Evidence, seed: int
) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
    """Draw laws from their posterior under one kernel. Return them as a function of Z, and the log evidence."""
    points, log_evidence = draw_particles(
        lambda points: evidence.log_likelihoods(laws.evaluate(points, evidence.settings.Z)),
        laws.n_parameters,
        seed,
    )
    return partial(laws.evaluate, points), log_evidence


def _held_out_predictions(posterior: Posterior, settings: Settings, gp_rows: np.ndarray) -> np.ndarray:
    """Two rows: the mean and the variance of one run of each setting, predicted without that setting."""

    def moments(Z: np.ndarray) -> np.ndarray:
        prediction = posterior.predict(Z)
        return np.column_stack([prediction.means.mean(axis=0), prediction.sds[0] ** 2])

    held_out = in_batches(moments, settings.Z).T
    held_out[:, gp_rows] = posterior.leave_one_out()
    return held_out


def _calibrated_width(residuals: np.ndarray, weights: np.ndarray) -> float:
    """The factor on the standard deviations with which the 90% interval holds 90% of the held-out runs."""
    n = weights.sum()
    quantile = np.quantile(np.abs(residuals), 0.9, weights=weights, method="inverted_cdf")
    return max(1, quantile / NORMAL_UPPER) ** (n / (n + WIDTH_PRIOR_SETTINGS))


class Forest:
    """Extremely randomised trees (Geurts et al. 2006) that predict what the scaling law leaves of y.

    The forest's prediction is the median of its trees, so one wild run does not spread to its neighbours. Its
    share of the average is near the one with the least absolute error on held-out settings.

    Args:
        settings: all of the job's settings.
        held_out_means: the GP's prediction for each of them, made without that setting.
        law: gives the scaling law's prediction for each row of a Z.
        categorical: whether each column of Z is a category, d.
        seed: fixes the trees.

    Attributes:
        held_out_shifts: what the average adds to `held_out_means`, from the trees that did not see each setting.
    """

    def __init__(
        self,
        settings: Settings,
        held_out_means: np.ndarray,
        law: Callable[[np.ndarray], np.ndarray],
        categorical: np.ndarray,
        seed: int,
    ) -> None:
        self._law = law
        self._categorical = categorical
        self._categories = {
            column: np.unique(settings.Z[:, column]) for column in np.flatnonzero(categorical)
        }
        n = len(settings)
        rng = np.random.default_rng(seed)
        inputs = self._inputs(settings.Z)
        residuals = settings.y - law(settings.Z)
        is_left_out = np.arange(N_TREES)[:, None] % N_FOLDS == rng.permutation(n) % N_FOLDS
        self._trees = []
        with config_context(skip_parameter_validation=True):
            for left_out in is_left_out:
                tree = ExtraTreeRegressor(
                    max_features=COLUMN_SHARE,
                    min_samples_leaf=1 + n // MAX_LEAVES,
                    random_state=rng.integers(2**32),
                )
                self._trees.append(tree.fit(inputs[~left_out], residuals[~left_out], check_input=False))

        held_out = np.where(is_left_out, self._tree_predictions(settings.Z), np.nan)
        differences = np.nanmedian(held_out, axis=0) - held_out_means
        errors = settings.y - held_out_means
        best = min(np.linspace(0, 1, 11), key=lambda share: np.abs(errors - share * differences).sum())
        self._share = np.average([best, PRIOR_SHARE], weights=[n, PRIOR_SHARE_SETTINGS])
        self.held_out_shifts = self._share * differences

    def shift(self, Z: np.ndarray, gp_means: np.ndarray) -> np.ndarray:
        """Return what to add to the GP's prediction at each row of Z."""
        return self._share * (np.median(self._tree_predictions(Z), axis=0) - gp_means)

    def _tree_predictions(self, Z: np.ndarray) -> np.ndarray:
        inputs = self._inputs(Z)
        return self._law(Z) + np.array([tree.predict(inputs, check_input=False) for tree in self._trees])

    def _inputs(self, Z: np.ndarray) -> np.ndarray:
        """The numbers, and a column of 0 and 1 for each category, in the type that a tree needs."""
        one_hot = [Z[:, [column]] == values for column, values in self._categories.items()]
        return np.column_stack([Z[:, ~self._categorical], *one_hot]).astype(np.float32)
