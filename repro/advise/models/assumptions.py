"""Find the parts of a prediction that no run shows, and the one run that would show each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from repro.tables.values import is_amount

# Numbers that differ by less than this fraction count as the same value.
SAME_VALUE = 0.02
# Two features have moved together if their correlation is at least this, as logarithms if they are positive.
MIN_CORRELATION = 0.98
# A configuration parts them if it is this many times as far from their line as any run is,
MIN_DISTANCE_RATIO = 2
# and at least this many standard deviations of the second feature.
MIN_DISTANCE = 0.15
MAX_NAMED_VALUES = 6  # A run with more features is described by the ones that must change.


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
    """List what must be assumed to predict some configurations of one job.

    Args:
        configs: a column for each feature. A message is about the first row that it applies to.
        runs: the same columns, for the job's succeeded runs.

    Returns:
        An assumption for each number that never varied, each category that was never run, and the features
        that always moved together, as far as the configurations depend on them.
    """
    settings = runs.drop_duplicates()
    assumptions = []
    for name in settings:
        applies = _is_unmeasured(configs[name], settings[name])
        if applies.any():
            config = configs.iloc[[applies.argmax()]]
            message = _unmeasured_message(config, settings, name)
            assumptions.append(Assumption([name], applies, message))

    parted = list(_parted_pairs(configs, settings))
    if parted:
        (first, second), applies = parted[0]
        config = configs.iloc[[applies.argmax()]]
        message = (
            f"{first} and {second} always moved together, so the effect of each alone is assumed. "
            f"{_settling_run(config, settings, [first, second])}"
        )
        assumptions.append(Assumption([first, second], applies, message))
        assumptions += [Assumption(list(pair), applies, "") for pair, applies in parted[1:]]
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
    correlations = pd.DataFrame(
        {name: _standardised(settings[name], settings[name]) for name in amounts}
    ).corr()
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


def _unmeasured_message(config: pd.DataFrame, settings: pd.DataFrame, name: str) -> str:
    if is_amount(settings[name]):
        fact = f"Every run of this job had {name} {_text(settings[name].median())}, so the effect of {name} is assumed"
    else:
        fact = f"This job has not run with {name} {_text(config[name].iloc[0])}, so its effect is assumed"
    return f"{fact}. {_settling_run(config, settings, [name])}"


def _parted_pairs(
    configs: pd.DataFrame, settings: pd.DataFrame
) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    """Each pair that moved together, with the configurations in which it does not."""
    for first, second in moved_together(settings):
        if is_amount(settings[first]) and is_amount(settings[second]):
            applies = _is_off_line(configs, settings, first, second)
        else:
            pairs = pd.MultiIndex.from_frame(configs[[first, second]])
            applies = ~pairs.isin(pd.MultiIndex.from_frame(settings[[first, second]]))
        if applies.any():
            yield (first, second), applies


def _is_off_line(configs: pd.DataFrame, settings: pd.DataFrame, first: str, second: str) -> np.ndarray:
    x = _standardised(settings[first], settings[first])
    y = _standardised(settings[second], settings[second])
    slope = (x * y).mean()
    limit = max(MIN_DISTANCE_RATIO * np.abs(y - slope * x).max(), MIN_DISTANCE)
    asked_x = _standardised(configs[first], settings[first])
    asked_y = _standardised(configs[second], settings[second])
    return np.abs(asked_y - slope * asked_x) > limit


def _standardised(values: pd.Series, seen: pd.Series) -> np.ndarray:
    """The values, or their logarithms if all that were seen are positive, in standard deviations of those."""
    numbers = values.to_numpy(dtype=float)
    reference = seen.to_numpy(dtype=float)
    if reference.min() > 0:
        numbers = np.log(numbers.clip(min=np.finfo(float).tiny))
        reference = np.log(reference)
    return (numbers - reference.mean()) / reference.std()


def _settling_run(config: pd.DataFrame, settings: pd.DataFrame, changed: list[str]) -> str:
    """Name a run with the asked values of some features, and the others as in the nearest run that was made."""
    distances = np.zeros(len(settings))
    for name in settings:
        if not is_amount(settings[name]):
            distances += (settings[name].astype(object) != config[name].iloc[0]).to_numpy()
        elif not never_varied(settings[name]):
            distances += np.abs(
                _standardised(settings[name], settings[name]) - _standardised(config[name], settings[name])
            )
    nearest = settings.iloc[[distances.argmin()]]
    names = list(settings) if settings.shape[1] <= MAX_NAMED_VALUES else changed
    values = [f"{name}={_text((config if name in changed else nearest)[name].iloc[0])}" for name in names]
    return f"One run with {', '.join(values)} would settle it."


def _text(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
