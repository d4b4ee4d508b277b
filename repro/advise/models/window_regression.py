"""Bayesian linear regression with heavy-tailed noise, quick enough to be fitted again after every run.

    y = X b + noise,    b ~ Normal(prior_mean, prior_sd²),    noise ~ scale × Student's t with NOISE_DOF

It is fitted by iteratively reweighted least squares (Lange, Little and Taylor 1989). An outlier gets a small
weight, and so hardly moves the coefficients or the scale. Here y is a logarithm, so the scale is a relative error.
"""

from dataclasses import dataclass

import numpy as np

NOISE_DOF = 4  # the usual choice for a robust fit
# The scale starts from PRIOR_SCALE, which counts as much as PRIOR_RUNS runs.
PRIOR_SCALE = 0.03
PRIOR_RUNS = 1
MAX_AUTOCORRELATION = 0.9  # keeps `inflation` finite


@dataclass(frozen=True)
class Window:
    """The runs to fit.

    Attributes:
        X: a row for each run, and a column for each term.
        y: each run's value.
        extra_variance: what each run adds to the variance of the noise, as when its input is not known.
        prior_mean: of each term's coefficient.
        prior_sd: of each term's coefficient.
        min_scale: the noise is taken to be at least this.
    """

    X: np.ndarray
    y: np.ndarray
    extra_variance: np.ndarray
    prior_mean: np.ndarray
    prior_sd: np.ndarray
    min_scale: float


@dataclass(frozen=True)
class Regression:
    """The result of `regress`.

    Attributes:
        coefficients: their posterior mean.
        covariance: their posterior covariance.
        scale: of the noise.
        dof: the degrees of freedom that are left to estimate the scale.
        residuals: each run's value minus its fitted value.
        weights: near 1 for an ordinary run, and near 0 for an outlier.
    """

    coefficients: np.ndarray
    covariance: np.ndarray
    scale: float
    dof: float
    residuals: np.ndarray
    weights: np.ndarray

    def inflation(self) -> float:
        """Compute the factor by which standard errors grow because neighbouring runs have similar residuals."""
        scores = self.weights * self.residuals
        autocorrelation = scores[1:] @ scores[:-1] / max(scores @ scores, np.finfo(float).tiny)
        bias = (len(scores) - self.dof) / len(scores)  # each fitted term hides a little of it
        autocorrelation = np.clip(autocorrelation + bias / 2, 0, MAX_AUTOCORRELATION)
        return float(np.sqrt((1 + autocorrelation) / (1 - autocorrelation)))


def weights_of(errors: np.ndarray) -> np.ndarray:
    """Give the weight of each run, from its error in units of the scale."""
    return (NOISE_DOF + 1) / (NOISE_DOF + errors**2)


def loss_of(errors: np.ndarray) -> np.ndarray:
    """Give the negative log-likelihood of each run, up to a constant, from its error in units of the scale."""
    return (NOISE_DOF + 1) / 2 * np.log1p(errors**2 / NOISE_DOF)


def regress(window: Window, weights: np.ndarray, scale: float, iterations: int) -> Regression:
    """Improve a fit.

    Args:
        window: the runs and the prior.
        weights: those of an earlier fit, or ones.
        scale: that of an earlier fit, or PRIOR_SCALE.
        iterations: how often to reweight the runs, at least once.

    Returns:
        The fit.
    """
    prior_precision = window.prior_sd**-2.0
    for _ in range(iterations):
        noise_variance = scale**2 + window.extra_variance
        weighted = window.X.T * (weights / noise_variance)
        covariance = np.linalg.inv(weighted @ window.X + np.diag(prior_precision))
        coefficients = covariance @ (weighted @ window.y + prior_precision * window.prior_mean)
        residuals = window.y - window.X @ coefficients

        fitted_terms = len(coefficients) - covariance.diagonal() @ prior_precision
        dof = max(len(residuals) - fitted_terms, 0) + PRIOR_RUNS
        errors = residuals / np.sqrt(noise_variance)
        weights = weights_of(errors)
        squares = scale**2 * (weights @ errors**2) + PRIOR_RUNS * PRIOR_SCALE**2
        scale = max(float(np.sqrt(squares / dof)), window.min_scale)
    return Regression(coefficients, covariance, scale, dof, residuals, weights)
