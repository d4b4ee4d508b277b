"""Average a GP with a forest. Among many parameters, trees find the few that matter from very few runs."""

from collections.abc import Callable

import numpy as np
from scipy import special
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from repro.advise.models.gp.repeats import Settings

N_TREES = 60
# Each tree leaves out one of this many folds, so that each setting has a prediction that was made without it.
N_FOLDS = 10
# Each split chooses among this share of the columns.
COLUMN_SHARE = 0.5
# Tuned: the forest's possible weights in the average, with the prior probability of each.
WEIGHT_PRIOR = {0: 0.2, 0.25: 0.1, 0.5: 0.3, 0.75: 0.4}
# Tuned: the GP chose its parameters with the held-out settings too, so its errors on them are too small. They
# count only from this many settings on, and then each as this fraction of one.
UNCOUNTED_SETTINGS = 8
SETTING_WEIGHT = 0.3


class ForestAverage:
    """Extremely randomised trees (Geurts et al. 2006) that predict what the scaling law leaves of y.

    The forest's prediction is the median of its trees, so one wild run does not spread to its neighbours.

    Args:
        settings: all of the job's settings.
        held_out_means: the GP's prediction for each of them, made without that setting.
        law: gives the scaling law's prediction for each row of a Z.
        categorical: whether each column of Z is a category, d.
        seed: fixes the trees.

    Attributes:
        weight: the forest's share of the average. It is small if the GP predicts held-out settings better.
        out_of_bag: what the average adds to `held_out_means`, from the trees that did not see each setting.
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
        rng = np.random.default_rng(seed)
        inputs = self._inputs(settings.Z)
        residuals = settings.y - law(settings.Z)
        fold_of_setting = rng.permutation(len(settings)) % N_FOLDS
        is_left_out = np.arange(N_TREES)[:, None] % N_FOLDS == fold_of_setting
        self._trees = []
        with config_context(skip_parameter_validation=True):
            for left_out in is_left_out:
                tree = ExtraTreeRegressor(max_features=COLUMN_SHARE, random_state=rng.integers(2**32))
                self._trees.append(tree.fit(inputs[~left_out], residuals[~left_out], check_input=False))

        held_out = np.where(is_left_out, self._tree_predictions(settings.Z), np.nan)
        differences = np.nanmedian(held_out, axis=0) - held_out_means
        self.weight = _posterior_weight(settings.y - held_out_means, differences)
        self.out_of_bag = self.weight * differences

    def predict(self, Z: np.ndarray, gp_means: np.ndarray) -> np.ndarray:
        """Return what to add to the GP's prediction at each row of Z."""
        return self.weight * (np.median(self._tree_predictions(Z), axis=0) - gp_means)

    def _tree_predictions(self, Z: np.ndarray) -> np.ndarray:
        inputs = self._inputs(Z)
        return self._law(Z) + np.array([tree.predict(inputs, check_input=False) for tree in self._trees])

    def _inputs(self, Z: np.ndarray) -> np.ndarray:
        """The numbers, and a column of 0 and 1 for each category, in the type that a tree needs."""
        one_hot = [Z[:, [column]] == values for column, values in self._categories.items()]
        return np.column_stack([Z[:, ~self._categorical], *one_hot]).astype(np.float32)


def _posterior_weight(gp_errors: np.ndarray, differences: np.ndarray) -> float:
    """The mean of the weight's posterior, if the errors of the average follow Laplace's distribution."""
    weights = np.array(list(WEIGHT_PRIOR))
    mean_errors = np.abs(gp_errors - weights[:, None] * differences).mean(axis=1) + np.finfo(float).eps
    n_counted = SETTING_WEIGHT * max(len(gp_errors) - UNCOUNTED_SETTINGS, 0)
    log_posterior = np.log(list(WEIGHT_PRIOR.values())) - n_counted * np.log(mean_errors)
    return float(weights @ special.softmax(log_posterior))
