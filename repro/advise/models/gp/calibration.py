"""Calibrate the intervals: fit their width and tails to held-out residuals."""

import numpy as np
from scipy import special

from repro.advise.models.gp.predictive import NORMAL_UPPER, UPPER_PROBABILITY, Tails

# Tuned: the tails before any residual is seen. They are the mode of the prior.
DEFAULT_TAILS = Tails(df=5, width=1.04)
# Tuned: the prior's standard deviation of log(width), below the default. It is small because theta was
# fitted to the held-out runs too, so their residuals are smaller than those of new runs.
NARROWING_SD = 0.04
# Tuned: the same above the default. Large residuals are believed more readily.
WIDENING_SD = 0.25

# The degrees of freedom that are tried: with fewer, the bounds of a 99% interval become absurd.
DF_GRID = np.array([2, 3, 4, 6, 10, 30])
# The widths that are tried, in steps of 5%.
WIDTH_GRID = DEFAULT_TAILS.width * np.geomspace(0.05, 20, 121)

# The interval of this level must hold this fraction of the residuals. It is the level that defines a width.
COVERAGE = 0.9
# With fewer settings, that quantile of the residuals is just the largest or second largest.
MIN_SETTINGS_FOR_COVERAGE = 12
# Tuned: the quantile is raised by this fraction, again because the residuals are too small.
MAX_MARGIN = 0.25
# Tuned: with more residuals than this, the margin shrinks in proportion.
FULL_MARGIN_RESIDUALS = 70


def calibrate_tails(residuals: np.ndarray, weights: np.ndarray) -> Tails:
    """Fit Student's t to held-out residuals.

    Args:
        residuals: each run's residual, over its predicted standard deviation.
        weights: each run's weight, 1 / r, so that each setting counts once.

    Returns:
        The MAP tails on a grid, which are near DEFAULT_TAILS if the residuals are few. Student's t may fit
        badly, so with enough residuals the width is raised until the 90% interval holds 90% of them.
    """
    log_posterior = _log_likelihood(residuals, weights) - _prior_loss()
    row, column = np.unravel_index(np.argmax(log_posterior), log_posterior.shape)
    width = WIDTH_GRID[column]
    if weights.sum() >= MIN_SETTINGS_FOR_COVERAGE:
        width = max(width, _width_for_coverage(residuals, weights))
    return Tails(DF_GRID[row], width)


def _log_likelihood(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted log density of Student's t, up to a constant: a row for each df and a column for each width."""
    df = DF_GRID[:, None]
    scale = WIDTH_GRID * NORMAL_UPPER / special.stdtrit(df, UPPER_PROBABILITY)
    log_normaliser = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(df) / 2 - np.log(scale)
    log_terms = np.log1p((residuals / scale[..., None]) ** 2 / df[..., None])
    return log_normaliser * weights.sum() - (df + 1) / 2 * (log_terms @ weights)


def _prior_loss() -> np.ndarray:
    """Minus the log prior on the same grid. log(df) is normal, and log(width) is a two-piece normal."""
    width_sd = np.where(DEFAULT_TAILS.width > WIDTH_GRID, NARROWING_SD, WIDENING_SD)
    width_loss = (np.log(WIDTH_GRID / DEFAULT_TAILS.width) / width_sd) ** 2 / 2
    df_loss = np.log(DF_GRID[:, None] / DEFAULT_TAILS.df) ** 2
    return width_loss + df_loss


def _width_for_coverage(residuals: np.ndarray, weights: np.ndarray) -> float:
    quantile = np.quantile(np.abs(residuals), COVERAGE, weights=weights, method="inverted_cdf")
    margin = MAX_MARGIN * min(1, FULL_MARGIN_RESIDUALS / len(residuals))
    return quantile / NORMAL_UPPER * (1 + margin)
