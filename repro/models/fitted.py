"""`fit`, and the fitted model that it returns."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from repro.errors import InputError, choices
from repro.models import metrics
from repro.models.quadratic import Quadratic
from repro.models.tables import default_features, feature_table, numbers, usable_runs

MODELS = {"constant": DummyRegressor, "quadratic": Quadratic}
FOLDS = 10


def fit(
    runs: pd.DataFrame,
    target: str,
    features: Sequence[str] | None = None,
    *,
    model: Any = "quadratic",
    seed: int = 0,
) -> "Fitted":
    """Learn `target` from `features` on the succeeded runs, with a warning that counts any left out.

    `model` is "quadratic", "constant" (the mean) or a scikit-learn regressor, which is copied.
    `seed` deals the settings into folds for cross-validation.
    """
    if not isinstance(runs, pd.DataFrame):
        raise InputError(
            f"runs must be a table, not {type(runs).__name__}. Read a file with repro.read_runs."
        )
    usable = usable_runs(runs, target)
    if features is None:
        features = default_features(usable, target)
    features = [features] if isinstance(features, str) else list(features)
    if not features or target in features or len(set(features)) < len(features):
        raise InputError(f"Name at least one feature, each once, and not the target {target} itself.")
    if "job" in usable and "job" not in features and (jobs := usable["job"].nunique()) > 1:
        warnings.warn(f"These runs of {jobs} different jobs are fitted as one. Select one job.", stacklevel=2)
    X, y = feature_table(usable, features), numbers(usable[target], "")
    name = model if isinstance(model, str) else type(model).__name__
    return Fitted(name, _estimator(model, X).fit(X, y), X, pd.Series(y, X.index, name=target), seed)


def _estimator(model: Any, X: pd.DataFrame) -> Any:
    if isinstance(model, str):
        if model not in MODELS:
            raise InputError(f'There is no model "{model}". {choices(model, MODELS)}')
        return MODELS[model]()
    if isinstance(model, type) or not all(hasattr(model, name) for name in ("fit", "predict", "get_params")):
        raise InputError(f"model must be a name or a scikit-learn regressor such as Ridge(), not {model!r}.")
    categories = list(X.select_dtypes(exclude=["number", "bool"]))
    if not categories or isinstance(model, Quadratic | Pipeline):  # a pipeline does its own encoding
        return clone(model)
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        make_column_transformer((one_hot, categories), remainder="passthrough"), clone(model)
    )


class Fitted:
    """A model of `target` given `features`, made by `fit`. `estimator` is the scikit-learn one inside.

    `configs` is a table, a list of dicts or one dict. Outside the measured range of a numeric feature
    the model extrapolates, with a warning. A category that no run had is an error.
    """

    def __init__(self, name: str, estimator: Any, X: pd.DataFrame, y: pd.Series, seed: int) -> None:
        self.estimator, self.target, self.features = estimator, y.name, list(X.columns)
        self._name, self._X, self._y, self._seed = name, X, y, seed
        self._settings = X.groupby(self.features, observed=True, sort=False).ngroup()

    def predict(self, configs: Any) -> np.ndarray:
        """The expected target of each configuration."""
        return self.estimator.predict(self._configs(configs))

    def interval(self, configs: Any, level: float = 0.9, *, of: str = "run") -> np.ndarray:
        """Low and high bounds, n x 2, for one new run; with of="mean", for the mean of many."""
        _require_level(level)
        if of not in ("run", "mean"):
            raise InputError(f'of must be "run" or "mean", not {of!r}.')
        X = self._configs(configs)
        if hasattr(self.estimator, "interval"):
            return self.estimator.interval(X, level, of)
        if of == "mean":
            raise InputError(f'The {self._name} model has no interval of the mean. Use model="quadratic".')
        # The rank that covers a new residual with at least this chance, as in conformal prediction.
        rank = int(np.ceil(level * (len(self._y) + 1) - 1e-9))
        if rank > len(self._y):
            raise InputError(f"{len(self._y)} runs are too few for a {level:.0%} interval. Lower the level.")
        width = np.sort(np.abs(self._y - self._held_out))[rank - 1]
        return self.estimator.predict(X)[:, None] + [-width, width]

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's coefficient, standard error, confidence interval (low, high) and p-value."""
        _require_level(level)
        if not hasattr(self.estimator, "coefficients"):
            raise InputError(f'The {self._name} model has no table of coefficients. Use model="quadratic".')
        return self.estimator.coefficients(level)

    def cross_validate(self) -> pd.DataFrame:
        """Errors of the model and of the mean on held-out settings. Repeats are held out together."""
        predictions = {"model": self._held_out, "mean": self._cross_predict(DummyRegressor())}
        measures = {"mape": metrics.mape, "pred25": metrics.pred, "rmse": metrics.rmse, "r2": metrics.r2}
        return pd.DataFrame(
            {
                key: {of: measure(self._y, p) for of, p in predictions.items()}
                for key, measure in measures.items()
            }
        )

    def summary(self) -> str:
        """The model, and its cross-validated error beside that of the mean."""
        try:
            model, mean = self.cross_validate()["mape"]
        except InputError as error:
            return f"{self!r}\n{error}"
        return f"{self!r}\nMAPE on held-out settings: {model:.1%}, against {mean:.1%} for the mean."

    def __repr__(self) -> str:
        head = f"{self._name} model from {len(self._y)} runs at {self._settings.nunique()} settings"
        if hasattr(self.estimator, "formula"):
            return f"{head}\n{self.target} = {self.estimator.formula()}"
        return f"{head}\n{self.target} from {', '.join(map(str, self.features))}"

    @cached_property
    def _held_out(self) -> np.ndarray:
        return self._cross_predict(self.estimator)

    def _cross_predict(self, estimator: Any) -> np.ndarray:
        if (count := self._settings.nunique()) < 2:
            raise InputError("Cross-validation needs at least 2 distinct settings.")
        folds = GroupKFold(min(FOLDS, count), shuffle=True, random_state=self._seed)
        try:
            return cross_val_predict(estimator, self._X, self._y, groups=self._settings, cv=folds)
        except InputError as error:
            raise InputError(f"Too few settings to cross-validate. With some held out: {error}") from None

    def _configs(self, configs: Any) -> pd.DataFrame:
        if isinstance(configs, dict | pd.Series) and all(np.isscalar(v) for v in dict(configs).values()):
            configs = [dict(configs)]
        X = feature_table(pd.DataFrame(configs), self.features).copy()
        if X.empty:
            raise InputError("There are no configurations to predict.")
        for name, seen in self._X.items():
            if pd.api.types.is_numeric_dtype(seen):
                X[name] = numbers(X[name], "It was a number in the runs.")
                if not X[name].between(seen.min(), seen.max()).all():
                    message = f"{name} is outside its measured range, {seen.min():g} to {seen.max():g}."
                    warnings.warn(f"{message} The prediction is an extrapolation.", stacklevel=3)
            elif not hasattr(self.estimator, "formula") and not (known := X[name].isin(seen)).all():
                value = X[name][~known].iloc[0]
                raise InputError(f'No run had {name} "{value}". {choices(value, seen.unique())}')
        return X


def _require_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.9, not {level}.")
