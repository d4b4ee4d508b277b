"""Combine what other jobs suggest about a job with what its own runs and its scaling law say.

The two posteriors are averaged, each weighted by how well it predicts the job's own runs. The other jobs
are used only within the range in which they show something. From the edge of that range, the job's own scaling
law continues the curve. The sizes of different jobs' inputs are not comparable, so for a size that range is
the job's own.
"""

import numpy as np
from scipy import special

from repro.advise.models.gp.encoding import Encoder
from repro.advise.models.gp.measured_range import MeasuredRange
from repro.advise.models.gp.posterior import JointPosterior, Posterior
from repro.advise.models.gp.predictive import PredictiveDistribution
from repro.tables.roles import Role

# Tuned: the prior probability that a job is unlike all the others.
CHANCE_OF_BEING_UNLIKE = 0.2


class BorrowingPosterior:
    """The posterior of a job that borrows from other jobs. It has the predicting methods of `Posterior`.

    Args:
        encoder: the encoder that made the settings.
        alone: the posterior from the job's own runs.
        borrowed: the posterior with the other jobs as templates.
        other_jobs: the encoded configurations of each other job's runs.

    Attributes:
        settings: the job's own runs.
        weight_of_alone: the probability that the job is unlike the others.
    """

    def __init__(
        self, encoder: Encoder, alone: Posterior, borrowed: Posterior, other_jobs: list[np.ndarray]
    ) -> None:
        self.settings = alone.settings
        self._alone = alone
        self._borrowed = borrowed
        log_odds = special.logit(CHANCE_OF_BEING_UNLIKE) + alone.log_evidence - borrowed.log_evidence
        # A job with no runs has no curve of its own, so its first run goes where the other jobs suggest.
        self.weight_of_alone = special.expit(log_odds) if len(self.settings) else 0.0

        self._steps = encoder.unit_steps()[: encoder.n_feature_columns]
        self._own_range = MeasuredRange(encoder, self.settings.Z)
        self._low = self._own_range.low.copy()
        self._high = self._own_range.high.copy()
        is_size = np.isin(np.arange(encoder.n_columns), encoder.with_role(Role.SIZE))
        for Z in other_jobs:
            is_shown = (np.ptp(Z, axis=0) > 0) & ~is_size
            self._low[is_shown] = np.minimum(self._low, Z.min(axis=0))[is_shown]
            self._high[is_shown] = np.maximum(self._high, Z.max(axis=0))[is_shown]
        self._all_runs = MeasuredRange(encoder, np.vstack([self.settings.Z, *other_jobs]))

    def predictive(self, Z: np.ndarray) -> PredictiveDistribution:
        """Predict one new run of each setting, as `Posterior.predictive` does."""
        edge = self._nearest_shown(Z)
        borrowed = self._borrowed.predictive(edge)
        alone = self._alone.predictive(Z).with_df(borrowed.df)
        changes = self._changes_by_law(edge, Z)
        drift = (self._own_range.drift_variance(Z) - self._own_range.drift_variance(edge)).clip(0)
        added_variance = changes.var(axis=0) + drift + self._all_runs.drift_variance(edge)
        return PredictiveDistribution(
            self._weights(alone.weights, borrowed.weights),
            np.vstack([alone.location, borrowed.location + np.median(changes, axis=0)]),
            np.vstack([alone.scale, np.sqrt(borrowed.scale**2 + added_variance)]),
            borrowed.df,
        )

    def joint(self, Z: np.ndarray) -> JointPosterior:
        """Predict f at several settings together, as `Posterior.joint` does."""
        edge = self._nearest_shown(Z)
        borrowed = self._borrowed.joint(edge)
        alone = self._alone.joint(Z)
        changes = self._changes_by_law(edge, Z)
        return JointPosterior(
            self._weights(alone.weights, borrowed.weights),
            np.vstack([alone.means, borrowed.means + np.median(changes, axis=0)]),
            np.vstack([alone.covariances, borrowed.covariances + np.cov(changes, rowvar=False)]),
            np.concatenate([alone.noise_variances, borrowed.noise_variances]),
        )

    def _weights(self, alone: np.ndarray, borrowed: np.ndarray) -> np.ndarray:
        return np.concatenate([self.weight_of_alone * alone, (1 - self.weight_of_alone) * borrowed])

    def _nearest_shown(self, Z: np.ndarray) -> np.ndarray:
        """Move each setting into the range that the other jobs show. Its products move with it."""
        moves = Z.clip(self._low, self._high) - Z
        return Z + moves[:, : len(self._steps)] @ self._steps

    def _changes_by_law(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """How much y changes from each start to its end, with a row for each of the job's laws."""
        laws = self._alone.components
        return (laws.mean(end) - laws.mean(start)).reshape(-1, len(end))


JobPosterior = Posterior | BorrowingPosterior
