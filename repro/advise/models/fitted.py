"""A fitted model: its predictions, their uncertainty, its features' effects, and its error on held-out settings."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from repro import metrics
from repro.advise.models.assumptions import (
    Assumption,
    as_table,
    check_coverage,
    config_table,
    find_assumptions,
    moved_together,
    never_varied,
)
from repro.advise.models.cross_validation import ConformalIntervals, predict_held_out, setting_ids
from repro.advise.models.failures import Failures
from repro.advise.models.history import Recent
from repro.advise.models.registry import DEFAULT_MODEL, Constant, PerJob, Regressor
from repro.errors import AssumptionWarning, InputError, TooFewRunsWarning, choices
from repro.model import Model
from repro.tables.columns import PRICE
from repro.tables.meanings import is_amount
from repro.tables.values import rows_by_job

METRICS = {"mape": metrics.mape, "pred25": metrics.pred, "rmse": metrics.rmse, "r2": metrics.r2}
# An interval whose high bound is more than this many times its low one tells the user nothing.
MAX_BOUND_RATIO = 100
ONE_SD_LEVEL = 0.68  # An interval of this level reaches about one standard deviation to each side.

# The other features take their values from this many settings. More would only take longer.
MAX_BASE_SETTINGS = 20
# A number with more distinct values is tried at this many of them, evenly spaced by rank.
MAX_VALUES = 7
# A smaller effect is not worth a user's attention, however sure it is.
MIN_EFFECT = 0.05
# The chance that any feature seems to matter by luck. It is shared among them (Bonferroni's correction).
SIGNIFICANCE_LEVEL = 0.05


class Fitted:
    """A model that has learnt from runs. `repro.fit` returns it.

    A number outside the measured range of its feature gives an `ExtrapolationWarning`. A job that no run
    had is an `InputError`. So is a new category, except in the default model, which warns. Where the runs
    do not show a feature's effect at all, `predict` also gives an `AssumptionWarning`.

    Attributes:
        target: the name of the column that it predicts.
        features: the names of the columns that it predicts from.
        estimator: the fitted scikit-learn estimator.
        name: the model's name.
        recents: for each job whose dates span days, what its latest runs add. The only job's name is None.
        own_job: the job that it is about, if the other jobs' runs are only borrowed from.

    Example:
        >>> import repro
        >>> runs = pd.DataFrame({"nodes": [1, 2, 3, 4, 5], "runtime_s": [91, 59, 41, 29, 30]})
        >>> fitted = repro.fit(runs, "runtime_s", ["nodes"], model="quadratic")
        >>> fitted.predict({"nodes": 3}).round()
        array([40.])
        >>> fitted.interval({"nodes": 3}).round()
        array([[37., 43.]])
    """

    def __init__(
        self,
        name: str,
        model: Model,
        X: pd.DataFrame,
        y: pd.Series,
        features: list[str],
        job: str | None,
        seed: int,
        failures: Failures | None = None,
        runs: pd.DataFrame | None = None,
    ) -> None:
        self.estimator: Any = model.regressor if isinstance(model, Regressor) else model
        self.target = y.name
        self.features = features
        self.name = name
        self.recents: dict[Hashable, Recent] = {}
        self.own_job: str | None = None
        self._model = model
        self._X = X
        self._y = y
        self._job = job
        self._seed = seed
        self._failures = failures
        self._runs = X if runs is None else runs
        self._input_columns = features if job is None else [job, *features]
        self._settings = setting_ids(X[self._input_columns])

    def runs_of(self, configs: pd.DataFrame) -> pd.DataFrame:
        """Select the runs from which the model learnt about some jobs.

        Args:
            configs: a table of configurations. It has the job's column if `fit` was given one.

        Returns:
            The runs of the jobs in it, with all their columns.
        """
        if self._job is None or self.own_job is not None or self._job not in configs:
            return self._runs[self._is_own]
        return self._runs[self._runs[self._job].isin(configs[self._job])]

    def predict(self, configs: Any) -> np.ndarray:
        """Predict the target: its median in a model of logarithms, and its mean in any other.

        Args:
            configs: a table, a list of dicts or one dict. It has each feature, and the job's column if
                `fit` was given one. If the runs' dates span days, a feature that it lacks has today's value.

        Returns:
            One value for each configuration, in the unit of the target.

        Raises:
            InputError: if a value is missing, or if the model cannot predict a configuration.
        """
        X = self._checked_configs(configs)
        for _, assumption in self._assumptions(X):
            if assumption.message:
                warnings.warn(assumption.message, AssumptionWarning, stacklevel=2)
        return self._model.predict(X)

    def interval(self, configs: Any, level: float = 0.9, *, of: str = "run") -> np.ndarray:
        """Compute an interval around each prediction.

        Args:
            configs: the configurations, as for `predict`.
            level: the probability that the interval holds the true value, between 0 and 1.
            of: "run" for the prediction interval of one new run, or "mean" for the confidence interval of
                the mean of many runs.

        Returns:
            The low and high bound of each configuration, as an n x 2 array in the unit of the target. If they
            are over 100 times apart, a `TooFewRunsWarning` says that the runs cannot answer. If no run and no
            prediction is negative, neither is the interval of a run.

        Raises:
            InputError: if the runs are too few for this level, or if the model has no interval of the mean.
        """
        require_level(level)
        if of not in ("run", "mean"):
            raise InputError(f'of must be "run" or "mean", not {of!r}.')
        X = self._checked_configs(configs)
        if of == "mean":
            return self._model.mean_interval(X, level)
        bounds = np.array(self._uncertainty.interval(X, level))
        for rows, recent in self._recents_of(X):
            if recent.slow_chance > (1 - level) / 2:
                bounds[rows, 1] *= recent.slow_ratio
        if count := is_too_wide(bounds).sum():
            warnings.warn(
                f"The runs cannot answer for {count} of {len(bounds)} configurations: the result could be over "
                f"{MAX_BOUND_RATIO} times as large at one end of its interval as at the other. "
                "Make a run nearer to them.",
                TooFewRunsWarning,
                stacklevel=2,
            )
        if self._y.min() >= 0 and (bounds < 0).any():
            # No run was negative, so the next will not be. A negative prediction keeps the interval around it.
            is_plausible = self._model.predict(X) >= 0
            bounds = np.where(is_plausible[:, None], bounds.clip(min=0), bounds)
        return bounds

    def chance_below(self, configs: Any, limit: float) -> np.ndarray:
        """Compute the chance that one new run stays under a limit, such as a deadline, if it succeeds.

        Args:
            configs: the configurations, as for `predict`.
            limit: a value in the unit of the target.

        Returns:
            One probability for each configuration.

        Raises:
            InputError: if the runs are too few to show the uncertainty.
        """
        X = self._checked_configs(configs)
        chances = np.array(self._uncertainty.chance_below(X, limit))
        for rows, recent in self._recents_of(X):
            chances[rows] = sum(
                weight * self._uncertainty.chance_below(X.iloc[rows], usual_limit)
                for usual_limit, weight in recent.limits(limit)
            )
        return chances

    def success_chance(self, configs: Any) -> np.ndarray:
        """Compute the chance that one new run does not fail.

        Args:
            configs: the configurations, as for `predict`.

        Returns:
            One probability for each configuration. All are 1 if no run has failed: the runs then show nothing
            about failures.
        """
        X = self._checked_configs(configs)
        chances = self._success_by_setting(X)
        for rows, recent in self._recents_of(X):
            if recent.failure_chance is not None:
                # The latest runs give the chance on today's cluster, and all the runs how the others differ from it.
                today = X.iloc[rows[:1]].assign(**recent.history.today)[list(X)]
                level = 1 - recent.failure_chance
                scaled = chances[rows] * level / self._success_by_setting(today)
                chances[rows] = np.minimum(scaled, np.maximum(chances[rows], level))
        return chances

    def only_failed(self, configs: Any) -> np.ndarray:
        """Tell where the job has been run, and never with success.

        Args:
            configs: the configurations, as for `predict`.

        Returns:
            One boolean for each configuration.
        """
        X = self._checked_configs(configs)
        return np.zeros(len(X), dtype=bool) if self._failures is None else self._failures.only_failed(X)

    def assumed(self, configs: Any) -> list[str]:
        """Name the features whose effect is assumed, because no run shows it.

        That is so for a number that never varied, a category that the job has not run with, and features that
        always moved together. `predict` warns of each, and names the run that would settle it.

        Args:
            configs: the configurations, as for `predict`.

        Returns:
            A text for each configuration, such as "nodes, instance_type". It is empty if nothing is assumed.
        """
        X = self._checked_configs(configs)
        is_assumed = pd.DataFrame(False, range(len(X)), self.features)
        for rows, assumption in self._assumptions(X):
            is_assumed.loc[rows, assumption.features] = True
        names = np.array([str(name) for name in self.features])
        return [", ".join(names[row]) for row in is_assumed.to_numpy()]

    def ignored(self) -> list[str]:
        """Name the features whose effect the model has no way to know.

        Returns:
            Those that its form has no place for, or that never varied. The default model has none.
        """
        if self.name == DEFAULT_MODEL:
            return []
        constant = [name for name in self.features if self._X[name].nunique() == 1]
        return list(dict.fromkeys([*self._model.ignored_features(self.features), *constant]))

    def effects(self) -> pd.DataFrame:
        """Tell which features matter, and by how much, within the values that were run.

        Returns:
            A row for each feature, the largest effect first. `effect_pct` is how much higher the predicted
            target is at the feature's value `highest_at` than at `lowest_at`, averaged over the other
            features. `matters` is True if that is at least 5%, and more than the model's error could explain.
            It is blank if the runs cannot tell, and `note` then says why.

        Raises:
            InputError: if the target is not always above 0, or there are too few settings.
        """
        if not (self._y > 0).all():
            raise InputError(f"Effects are in percent, so {self.target} must be above 0 in every run.")
        # A model of the target itself, such as the quadratic, can predict 0 or less.
        floor = self._y.min() / 2
        runs = self._X.loc[self._is_own, self._input_columns]
        # The model's error is taken at new combinations of the values that were run.
        rng = np.random.default_rng(self._seed)
        mixed = runs.iloc[rng.integers(len(runs), size=MAX_BASE_SETTINGS)].reset_index(drop=True)
        mixed = mixed.assign(**{name: rng.permutation(mixed[name].to_numpy()) for name in self.features})
        low, high = self._uncertainty.interval(mixed, ONE_SD_LEVEL).clip(min=floor).T
        noise = float(np.median(np.log(high / low))) / 2
        return _partial_dependence(
            lambda X: self._model.predict(X).clip(min=floor), runs, self.features, noise, self._seed
        )

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """List the coefficients of the model.

        Args:
            level: the confidence level of their intervals, between 0 and 1.

        Returns:
            A row for each term, with the columns `coefficient`, `std_error`, `low`, `high` and `p_value`.

        Raises:
            InputError: if the model has no coefficients, or if the runs are too few.
        """
        require_level(level)
        return self._model.coefficients(level)

    def cross_validate(self) -> pd.DataFrame:
        """Measure the error on held-out settings. The repeats of a setting are held out together.

        Returns:
            The columns `mape` (a fraction), `pred25`, `rmse` and `r2`. The row "model" is for this model,
            and the row "mean" for predicting the mean of each job.

        Raises:
            InputError: if there are too few settings, or if a run's target is 0.
        """
        baseline = Constant() if self._job is None else PerJob(Constant(), self._job)
        predictions = pd.DataFrame({"model": self._held_out, "mean": self._predict_held_out(baseline)})
        predictions = predictions[self._is_own].dropna()
        if predictions.empty:
            raise InputError("Cross-validation needs at least 2 distinct settings.")
        actual = self._y[predictions.index]
        scores = {}
        for name, metric in METRICS.items():
            scores[name] = {row: metric(actual, predicted) for row, predicted in predictions.items()}
        return pd.DataFrame(scores)

    def held_out(self) -> pd.DataFrame:
        """List the predictions of the cross-validation.

        Returns:
            A row for each run: the number of its `setting`, its `actual` target, and what is `predicted`
            while that setting is held out. `predicted` is blank if the other runs cannot predict it.

        Raises:
            InputError: if there are too few settings.
        """
        table = pd.DataFrame({"setting": self._settings, "actual": self._y, "predicted": self._held_out})
        return table[self._is_own]

    def summary(self) -> str:
        """Describe the model.

        Returns:
            Its formula, and its cross-validated error beside that of the mean. If the error cannot be
            measured, the text says why.
        """
        try:
            mape = self.cross_validate()["mape"]
        except InputError as error:
            return f"{self!r}\n{error}"
        errors = f"MAPE on held-out settings: {mape['model']:.1%}, against {mape['mean']:.1%} for the mean."
        return f"{self!r}\n{errors}"

    def __repr__(self) -> str:
        settings = self._settings[self._is_own]
        heading = f"{self.name} model from {len(settings)} runs at {settings.nunique()} settings"
        if self.own_job is not None:
            heading += f", and {len(self._y) - len(settings)} runs of other jobs"
        formula = self._model.formula()
        law = f"from {', '.join(map(str, self._input_columns))}" if formula is None else f"= {formula}"
        return "\n".join([heading, f"{self.target} {law}", *self.notes()])

    def notes(self) -> list[str]:
        """Say what was done to the runs.

        Returns:
            A sentence for each job whose earlier runs are scaled to its speed today.
        """
        return [
            f"For the same input and cluster, {job or 'the job'} now takes {recent.speed_ratio:.2f} times as long as "
            "at first, so the earlier runs are scaled to its speed today."
            for job, recent in self.recents.items()
            if recent.speed_ratio != 1
        ]

    @cached_property
    def _is_own(self) -> np.ndarray:
        if self.own_job is None:
            return np.full(len(self._X), True)
        return (self._X[self._job] == self.own_job).to_numpy()

    def _recents_of(self, X: pd.DataFrame) -> Iterator[tuple[np.ndarray, Recent]]:
        """The positions of each job's configurations, with its latest runs."""
        for job, rows in rows_by_job(X, self._job).items():
            if job in self.recents:
                yield rows, self.recents[job]

    def _success_by_setting(self, X: pd.DataFrame) -> np.ndarray:
        return np.ones(len(X)) if self._failures is None else self._failures.success_chance(X)

    @cached_property
    def _uncertainty(self) -> Model | ConformalIntervals:
        """The object that answers `interval` and `chance_below`."""
        if self._model.has_own_intervals:
            return self._model
        return ConformalIntervals(self._model, self._X, self._y, self._held_out, self._job)

    @cached_property
    def _held_out(self) -> pd.Series:
        return self._predict_held_out(self._model)

    def _predict_held_out(self, model: Model) -> pd.Series:
        return predict_held_out(model, self._X, self._y, self._input_columns, self._seed)

    def _assumptions(self, X: pd.DataFrame) -> list[tuple[np.ndarray, Assumption]]:
        """Each assumption, with the positions of the configurations that depend on it."""
        found = []
        runs = self._X[self.features]
        runs_of_job = rows_by_job(self._X, self._job)
        for job, rows in rows_by_job(X, self._job).items():
            own_runs = runs.iloc[runs_of_job[job]]
            for assumption in find_assumptions(X[self.features].iloc[rows], own_runs):
                found.append((rows[assumption.applies], assumption))
        return found

    def _checked_configs(self, configs: Any) -> pd.DataFrame:
        table = as_table(configs)
        if self.own_job is not None and self._job is not None:
            table = table.assign(**{self._job: self.own_job})
        if self.own_job in self.recents and not set(self.features).isdisjoint(table):
            history = self.recents[self.own_job].history
            left_out = {name: value for name, value in history.today.items() if name not in table}
            unknown = [name for name in table if name not in (*history.runs, PRICE, self._job)]
            if unknown and not left_out.keys().isdisjoint(self.features):  # It may be a feature, misspelt.
                raise InputError(f'There is no feature "{unknown[0]}". {choices(unknown[0], self.features)}')
            table = table.assign(**left_out)
        table = config_table(table, self._X, self.features, self._job)
        check_coverage(table, self._X, self._model, self.features, self._job)
        return table


def is_too_wide(bounds: np.ndarray) -> np.ndarray:
    """Tell for each row of low and high bounds whether they are too far apart to mean anything."""
    low, high = bounds.T
    return (low > 0) & (high > MAX_BOUND_RATIO * low)


def require_level(level: float) -> None:
    """Refuse the level of an interval unless it is a probability."""
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.9, not {level}.")


def _partial_dependence(
    predict: Callable[[pd.DataFrame], np.ndarray],
    runs: pd.DataFrame,
    features: list[str],
    noise: float,
    seed: int,
) -> pd.DataFrame:
    """Set each feature to each value that was run, and average the predictions (Friedman 2001).

    `predict` must give values above 0, and `noise` is its typical error, as a fraction.
    """
    settings = runs.drop_duplicates()
    base = settings.sample(min(len(settings), MAX_BASE_SETTINGS), random_state=seed)
    standard_error = noise * np.sqrt(12 / len(settings))  # of a line's rise over evenly spread values
    threshold = max(MIN_EFFECT, standard_error * special.ndtri(1 - SIGNIFICANCE_LEVEL / 2 / len(features)))
    partners: dict[str, str] = {}
    for first, second in moved_together(settings[features]):
        partners.setdefault(first, second)
        partners.setdefault(second, first)

    rows: dict[str, dict[str, object]] = {}
    for name in features:
        if never_varied(settings[name]):
            rows[name] = {"note": "never varied"}
            continue
        values = _values_to_try(settings[name])
        configs = pd.concat([base.assign(**{name: value}) for value in values], ignore_index=True)
        log_means = np.log(predict(configs)).reshape(len(values), len(base)).mean(axis=1)
        rows[name] = {
            "effect_pct": 100 * np.expm1(np.ptp(log_means)),
            "lowest_at": values[log_means.argmin()],
            "highest_at": values[log_means.argmax()],
            "matters": None if name in partners else bool(np.ptp(log_means) >= threshold),
            "note": f"moved together with {partners[name]}" if name in partners else None,
        }
    columns = ["effect_pct", "lowest_at", "highest_at", "matters", "note"]
    table = pd.DataFrame(list(rows.values()), pd.Index(features, name="feature"), columns, dtype=object)
    table = table.astype({"effect_pct": float, "matters": "boolean"})
    return table.sort_values("effect_pct", ascending=False, kind="stable")


def _values_to_try(column: pd.Series) -> list:
    values = column.drop_duplicates()
    if not is_amount(column):
        return values.tolist()
    positions = np.unique(np.linspace(0, len(values) - 1, MAX_VALUES).round().astype(int))
    return values.sort_values().iloc[positions].tolist()
