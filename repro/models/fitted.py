"""A fitted model: its predictions, their uncertainty, and its error on held-out settings."""

import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GroupKFold

from repro.errors import InputError, choices
from repro.models import metrics
from repro.models.per_job import PerJob
from repro.models.quadratic import Quadratic
from repro.models.tables import feature_table, is_amount, numbers

FOLDS = 10
MEASURES = {"mape": metrics.mape, "pred25": metrics.pred, "rmse": metrics.rmse, "r2": metrics.r2}


@runtime_checkable
class Uncertain(Protocol):
    """An estimator that knows its own uncertainty. Any other gets that from its cross-validated misses."""

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray: ...
    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray: ...


class Fitted:
    """A model of `target` given `features`, made by `fit`. `estimator` is the scikit-learn one inside.

    `configs` is a table, a list of dicts or one dict. Outside the measured range of a numeric feature
    the model extrapolates, with a warning. A job that no run had is an error, and so is a new category,
    except in the default model.
    """

    def __init__(
        self,
        name: str,
        estimator: Any,
        X: pd.DataFrame,
        y: pd.Series,
        features: list[str],
        job: str | None,
        seed: int,
    ) -> None:
        self.estimator, self.target, self.features = estimator, y.name, features
        self._name, self._X, self._y, self._job, self._seed = name, X, y, job, seed
        self._keys = features if job is None else [job, *features]
        self._settings = X.groupby(self._keys, observed=True, sort=False).ngroup()

    def predict(self, configs: Any) -> np.ndarray:
        """The target of each configuration: its median in a model of logarithms, and else its mean."""
        return self.estimator.predict(self._configs(configs))

    def interval(self, configs: Any, level: float = 0.9, *, of: str = "run") -> np.ndarray:
        """Low and high bounds, n x 2, for one new run; with of="mean", for the mean of many."""
        _require_level(level)
        if of not in ("run", "mean"):
            raise InputError(f'of must be "run" or "mean", not {of!r}.')
        X = self._configs(configs)
        if of == "mean":
            if not isinstance(self.estimator, Quadratic):
                raise InputError("Only the quadratic model of one job has an interval of the mean.")
            return self.estimator.interval(X, level, of)
        if isinstance(self.estimator, Uncertain):
            return self.estimator.interval(X, level)
        # The rank that covers a new miss with at least this chance, as in conformal prediction.
        rank = max(1, int(np.ceil(level * (len(self._misses) + 1) - 1e-9)))
        if rank > len(self._misses):
            raise InputError(
                f"{len(self._misses)} runs are too few for a {level:.0%} interval. Lower the level."
            )
        predicted, miss = self.estimator.predict(X)[:, None], self._misses[rank - 1] * np.array([-1, 1])
        return predicted * np.exp(miss) if self._relative else predicted + self._units(X)[:, None] * miss

    def chance_below(self, configs: Any, limit: float) -> np.ndarray:
        """The chance that one new run of each configuration stays under the limit."""
        X = self._configs(configs)
        if isinstance(self.estimator, Uncertain):
            return self.estimator.chance_below(X, limit)
        margin = self._miss(X, limit, self.estimator.predict(X))
        within = np.searchsorted(self._misses, np.abs(margin), side="right") / (len(self._misses) + 1)
        return 0.5 + np.sign(margin) * within / 2

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's coefficient, standard error, confidence interval (low, high) and p-value."""
        _require_level(level)
        if not isinstance(self.estimator, Quadratic):
            raise InputError("This model has no table of coefficients. The quadratic of one job has.")
        return self.estimator.coefficients(level)

    def cross_validate(self) -> pd.DataFrame:
        """Errors of the model and of (each job's) mean on held-out settings, with their repeats."""
        mean = DummyRegressor() if self._job is None else PerJob(DummyRegressor(), self._job)
        table = pd.DataFrame({"model": self._held_out, "mean": self._cross_predict(mean)}).dropna()
        actual = self._y[table.index]
        return pd.DataFrame({key: {of: f(actual, table[of]) for of in table} for key, f in MEASURES.items()})

    def held_out(self) -> pd.DataFrame:
        """Each run's `setting`, its `actual` target, and what is `predicted` for it when that setting is held out."""
        return pd.DataFrame({"setting": self._settings, "actual": self._y, "predicted": self._held_out})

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
        return f"{head}\n{self.target} from {', '.join(map(str, self._keys))}"

    @property
    def _relative(self) -> bool:
        """A model of logarithms misses by a factor, and the others by an amount."""
        return getattr(self.estimator, "log_", False)

    def _units(self, X: pd.DataFrame) -> np.ndarray:
        """Each row's job's mean size, so that a short job's interval does not take on a long job's misses."""
        if self._job is None:
            return np.ones(len(X))
        sizes = self._y.abs().groupby(self._X[self._job], observed=True).mean()
        return sizes.replace(0, 1).loc[X[self._job]].to_numpy()

    def _miss(self, X: pd.DataFrame, actual: Any, predicted: Any) -> np.ndarray:
        if self._relative:
            return np.log(np.maximum(actual, 1e-300) / predicted)
        return (actual - predicted) / self._units(X)

    @cached_property
    def _held_out(self) -> pd.Series:
        return self._cross_predict(self.estimator)

    @cached_property
    def _misses(self) -> np.ndarray:
        return np.sort(pd.Series(self._miss(self._X, self._y, self._held_out)).abs().dropna())

    def _cross_predict(self, estimator: Any) -> pd.Series:
        """NaN for a run that cannot be predicted once it is held out, such as a job's only one."""
        if (count := self._settings.nunique()) < 2:
            raise InputError("Cross-validation needs at least 2 distinct settings.")
        folds = GroupKFold(min(FOLDS, count), shuffle=True, random_state=self._seed)
        predicted = pd.Series(np.nan, self._y.index)
        for train, test in folds.split(self._X, groups=self._settings):
            try:
                model, X = clone(estimator).fit(self._X.iloc[train], self._y.iloc[train]), self._X.iloc[test]
            except InputError as error:
                raise InputError(f"Too few settings to cross-validate. With some held out: {error}") from None
            if len(X := X[model.knows(X)] if hasattr(model, "knows") else X):
                predicted[X.index] = model.predict(X[self._keys])
        if predicted.isna().all():
            raise InputError("Too few settings to cross-validate: none can be predicted from the others.")
        return predicted

    def _configs(self, configs: Any) -> pd.DataFrame:
        if isinstance(configs, dict | pd.Series) and all(np.isscalar(v) for v in dict(configs).values()):
            configs = [dict(configs)]
        X = feature_table(
            pd.DataFrame(configs), self._keys, names=[n for n in self._keys if not is_amount(self._X[n])]
        )
        if X.empty:
            raise InputError("There are no configurations to predict.")
        for name in self.features:
            if is_amount(self._X[name]):
                X[name] = numbers(X[name], "It was a number in the runs.")
        if self._job is not None:
            _require_seen(X[self._job], self._X[self._job], "No run", "Profile that job first. ")
        for asked, seen, which in self._by_teacher(X):
            for name in self.features:
                if not is_amount(seen[name]):
                    self._check_category(asked[name], seen[name], f"No run{which}")
                elif not asked[name].between(low := seen[name].min(), high := seen[name].max()).all():
                    message = f"{name} is outside its measured range{which}, {low:g} to {high:g}."
                    warnings.warn(f"{message} The prediction is an extrapolation.", stacklevel=3)
        return X

    def _check_category(self, asked: pd.Series, seen: pd.Series, no_run: str) -> None:
        try:
            _require_seen(asked, seen, no_run)
        except InputError as error:
            if not getattr(self.estimator, "takes_new_categories", False):
                raise
            warnings.warn(f"{error} It is predicted as a typical one, with a wider interval.", stacklevel=4)

    def _by_teacher(self, X: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, str]]:
        """Configurations, with the runs that they are predicted from: all, or those of one job."""
        if not hasattr(self.estimator, "matches_"):
            yield X, self._X, ""
            return
        for job, asked in X.groupby(self._job, observed=True):
            teacher = self.estimator.matches_.get(job, job)
            yield asked, self._X[self._X[self._job] == teacher], f" of {teacher}"


def _require_seen(asked: pd.Series, seen: pd.Series, no_run: str, mend: str = "") -> None:
    if not (known := asked.isin(seen)).all():
        value = asked[~known].iloc[0]
        raise InputError(f'{no_run} had {asked.name} "{value}". {mend}{choices(value, seen.unique())}')


def _require_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.9, not {level}.")
