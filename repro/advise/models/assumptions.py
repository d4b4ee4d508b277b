"""Check configurations against the runs: what is beyond them, what no run shows, and which run would show it."""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from repro.errors import ExtrapolationWarning, InputError, choices
from repro.model import Model
from repro.tables.meanings import is_amount
from repro.tables.values import feature_table, numbers, rows_by_job

# From the function that warns, past `check_coverage` and two methods of `Fitted`, to the user's call.
USER_STACK_LEVEL = 5

# Numbers that differ by less than this fraction count as the same value.
SAME_VALUE = 0.02
# Two features have moved together if their correlation is at least this, as logarithms if they are positive.
MIN_CORRELATION = 0.98
# A configuration parts them if it is this many times as far from their line as any run is,
MIN_DISTANCE_RATIO = 2
# and at least this many standard deviations of the second feature.
MIN_DISTANCE = 0.15
MAX_NAMED_VALUES = 6  # A run with more features is described by the ones that must change.


def config_table(
    configs: pd.DataFrame, training: pd.DataFrame, features: list[str], job: str | None = None
) -> pd.DataFrame:
    """Take the job's column and the features, each as numbers or as categories, as it was in the runs."""
    columns = features if job is None else [job, *features]
    categorical = [name for name in columns if not is_amount(training[name])]
    table = feature_table(configs, columns, names=categorical)
    if table.empty:
        raise InputError("There are no configurations to predict.")
    for name in features:
        if name not in categorical:
            table[name] = numbers(table[name], "It was a number in the runs.")
    return table


def as_table(configs: Any) -> pd.DataFrame:
    """Turn a table, a list of dicts, or one dict or row into a table."""
    is_one = isinstance(configs, dict | pd.Series) and all(map(np.isscalar, dict(configs).values()))
    return pd.DataFrame([dict(configs)] if is_one else configs)


def check_coverage(
    configs: pd.DataFrame, training: pd.DataFrame, model: Model, features: list[str], job: str | None
) -> None:
    """Warn of each feature in which the runs do not cover the configurations. Refuse what cannot be predicted."""
    runs_of_job = rows_by_job(training, job)

    def seen(feature: str, name: Hashable) -> tuple[pd.Series, str]:
        """Give a feature's values in one job's runs, or in all for None, and the words for that job."""
        if name is None:
            return training[feature], ""
        return training[feature].iloc[runs_of_job[name]], f" of {name}"

    for name, rows in rows_by_job(configs, job).items():
        if name not in runs_of_job:
            raise InputError(
                f'No run had {job} "{name}". Profile that job first. {choices(name, runs_of_job)}'
            )
        source = None if job is None else model.source_job(name)
        for feature in features:
            asked = configs[feature].iloc[rows]
            if not is_amount(training[feature]):
                _check_categories(asked, *seen(feature, source), model)
                continue
            _check_range(asked, *seen(feature, name))
            if source not in (None, name):
                _check_range(asked, *seen(feature, source))


def _check_range(asked: pd.Series, seen: pd.Series, of_job: str) -> None:
    if not asked.between(seen.min(), seen.max()).all():
        warnings.warn(
            f"{asked.name} is outside its measured range{of_job}, {seen.min():g} to {seen.max():g}. "
            "The prediction is an extrapolation.",
            ExtrapolationWarning,
            stacklevel=USER_STACK_LEVEL,
        )


def _check_categories(asked: pd.Series, seen: pd.Series, of_job: str, model: Model) -> None:
    unknown = asked[~asked.isin(seen)]
    if unknown.empty:
        return
    category = unknown.iloc[0]
    message = f'No run{of_job} had {asked.name} "{category}".'
    hint = choices(category, seen.unique())
    if not model.takes_new_categories:
        raise InputError(f"{message} {hint}")
    description = model.describe_new_category(asked.name, category)
    if description is None:
        description = f"{hint} It is predicted as a typical one, with a wider interval."
    warnings.warn(f"{message} {description}", ExtrapolationWarning, stacklevel=USER_STACK_LEVEL)


@dataclass(frozen=True)
class Assumption:
    """One thing that the runs do not show.

    Attributes:
        features: the features whose effect is assumed.
        applies: whether each configuration depends on it.
        message: says what is assumed, and which run would settle it.
    """

    features: list[str]
    applies: np.ndarray
    message: str


def find_assumptions(configs: pd.DataFrame, runs: pd.DataFrame) -> list[Assumption]:
    """List what must be assumed to predict some configurations from one job's succeeded runs.

    That is the effect of a number that never varied, of a category that was never run, and of features that always
    moved together. A message is about the first configuration that it applies to.
    """
    settings = runs.drop_duplicates()

    def assumption(features: list[str], applies: np.ndarray, fact: str) -> Assumption:
        config = configs.iloc[[applies.argmax()]]
        return Assumption(features, applies, fact and f"{fact} {_settling_run(config, settings, features)}")

    assumptions = []
    for name, seen in settings.items():
        applies = _is_unmeasured(configs[name], seen)
        if not applies.any():
            continue
        if is_amount(seen):
            fact = f"Every run of this job had {name} {_text(seen.median())}, so the effect of {name} is assumed."
        else:
            category = configs[name][applies].iloc[0]
            fact = f"This job has not run with {name} {_text(category)}, so its effect is assumed."
        assumptions.append(assumption([name], applies, fact))

    is_first_pair = True  # one sentence on such features is enough
    for first, second in moved_together(settings):
        applies = _is_parted(configs, settings, first, second)
        if applies.any():
            fact = f"{first} and {second} always moved together, so the effect of each alone is assumed."
            assumptions.append(assumption([first, second], applies, fact if is_first_pair else ""))
            is_first_pair = False
    return assumptions


def never_varied(values: pd.Series) -> bool:
    """Tell whether all of a feature's values are the same, or nearly so."""
    if not is_amount(values):
        return values.nunique() == 1
    return bool(values.max() - values.min() <= SAME_VALUE * values.abs().max())


def moved_together(settings: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield each pair of features that varied, but only together."""
    varying = [name for name in settings if not never_varied(settings[name])]
    amounts = [name for name in varying if is_amount(settings[name])]
    correlations = pd.DataFrame({name: _standardised(settings[name]) for name in amounts}).corr()
    for first, second in combinations(varying, 2):
        if first in amounts and second in amounts:
            if abs(correlations.at[first, second]) >= MIN_CORRELATION:
                yield first, second
        elif (
            settings[first].nunique()
            == settings[second].nunique()
            == len(settings[[first, second]].drop_duplicates())
        ):
            yield first, second


def _is_unmeasured(asked: pd.Series, seen: pd.Series) -> np.ndarray:
    if not is_amount(seen):
        return ~asked.isin(seen).to_numpy()
    if not never_varied(seen):
        return np.zeros(len(asked), dtype=bool)
    margin = SAME_VALUE * seen.abs().max()
    return ~asked.between(seen.min() - margin, seen.max() + margin).to_numpy()


def _is_parted(configs: pd.DataFrame, settings: pd.DataFrame, first: str, second: str) -> np.ndarray:
    """Tell in which configurations two features do not move together, as they did in the runs."""
    if not (is_amount(settings[first]) and is_amount(settings[second])):
        pairs = pd.MultiIndex.from_frame(configs[[first, second]])
        return ~pairs.isin(pd.MultiIndex.from_frame(settings[[first, second]]))
    x = _standardised(settings[first])
    y = _standardised(settings[second])
    slope = (x * y).mean()
    limit = max(MIN_DISTANCE_RATIO * np.abs(y - slope * x).max(), MIN_DISTANCE)
    asked_x = _standardised(settings[first], configs[first])
    asked_y = _standardised(settings[second], configs[second])
    return np.abs(asked_y - slope * asked_x) > limit


def _standardised(seen: pd.Series, values: pd.Series | None = None) -> np.ndarray:
    """Standardise the values that were seen, or others by those. If all were positive, take logarithms first."""
    reference = seen.to_numpy(dtype=float)
    amounts = reference if values is None else values.to_numpy(dtype=float)
    if reference.min() > 0:
        amounts = np.log(amounts.clip(min=np.finfo(float).tiny))
        reference = np.log(reference)
    return (amounts - reference.mean()) / reference.std()


def _settling_run(config: pd.DataFrame, settings: pd.DataFrame, changed: list[str]) -> str:
    """Name a run with the asked values of some features, and the others as in the nearest run that was made."""
    distances = np.zeros(len(settings))
    for name in settings:
        if not is_amount(settings[name]):
            distances += (settings[name].astype(object) != config[name].iloc[0]).to_numpy()
        elif not never_varied(settings[name]):
            distances += np.abs(_standardised(settings[name]) - _standardised(settings[name], config[name]))
    nearest = settings.iloc[[distances.argmin()]]
    names = list(settings) if settings.shape[1] <= MAX_NAMED_VALUES else changed
    values = [f"{name}={_text((config if name in changed else nearest)[name].iloc[0])}" for name in names]
    return f"One run with {', '.join(values)} would settle it."


def _text(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
