"""Average the GPs with a forest. Trees find the few parameters that matter, and can use any number of runs."""

from collections.abc import Callable

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from repro.advise.models.gp.repeats import Settings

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
