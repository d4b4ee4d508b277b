"""Correct a GP with trees that are fitted to its residuals. Trees can learn a threshold, which a GP smooths."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from repro.advise.models.gp.encoding import rows_in
from repro.advise.models.gp.repeats import Settings

# Enough trees that every setting is out of bag for many of them. More would slow down a large fit.
N_TREES = 50
# A leaf with one setting would copy that setting's noise.
MIN_LEAF_SIZE = 2
# The factors on the trees' prediction that are tried. With 0, trees that learnt only noise are ignored.
SHRINKAGES = (0, 0.25, 0.5, 0.75, 1)


class TreeCorrection:
    """Extremely randomised trees that predict a GP's residual from z and the GP's own prediction.

    Args:
        settings: all of the job's settings.
        held_out_means: the GP's prediction for each of them, made without that setting.
        gp_Z: the settings that the GP is conditioned on.
        seed: fixes the trees.

    Attributes:
        weight: the factor on the trees' prediction with the least mean absolute error out of bag.
        out_of_bag: the correction for each setting, from the trees that did not see it.
    """

    def __init__(self, settings: Settings, held_out_means: np.ndarray, gp_Z: np.ndarray, seed: int) -> None:
        self._gp_Z = gp_Z
        self._forest = ExtraTreesRegressor(
            N_TREES, min_samples_leaf=MIN_LEAF_SIZE, bootstrap=True, oob_score=True, random_state=seed
        )
        residuals = settings.y - held_out_means
        self._forest.fit(np.column_stack([settings.Z, held_out_means]), residuals)
        predicted = self._forest.oob_prediction_
        self.weight = min(SHRINKAGES, key=lambda factor: np.abs(residuals - factor * predicted).mean())
        self.out_of_bag = self.weight * predicted

    def predict(self, Z: np.ndarray, gp_means: np.ndarray) -> np.ndarray:
        """Return what to add to the GP's prediction at each row of Z."""
        correction = self.weight * self._forest.predict(np.column_stack([Z, gp_means]))
        # At its own settings, the GP has those residuals only when the setting is left out.
        return np.where(rows_in(Z, self._gp_Z), 0, correction)
