"""One job's runs in the order of their dates, as the terms of a regression on logarithms.

    log time = level + drift × years + weekday + b log size + c (log size)² + d log nodes + machine + noise

Each coefficient has a prior. So the first run on a new cluster is predicted too, with a wider interval.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from repro.errors import InputError
from repro.tables.roles import Role
from repro.tables.values import is_amount

# The mean and standard deviation of the exponent of each kind of amount, before any run is seen.
EXPONENT_PRIORS = {
    Role.SIZE: (0.8, 0.3),  # a start-up, and work in proportion to the input
    Role.NODES: (-0.65, 0.25),  # half the nodes take about 1.6 times as long
    Role.CORES: (-0.4, 0.35),
    Role.MEMORY: (0.0, 0.25),
    Role.OTHER: (0.0, 0.5),
}
CURVATURE_PRIOR = (0.04, 0.06)  # for start-up + work × size, the coefficient of (log size)² is from 0 to 1/8
CATEGORY_SD = 0.3
LEVEL_SD = 10.0
WEEKDAY_SD = 0.5
# Of the change in log time over a year. If the size is not known, the drift also stands for its growth.
DRIFT_SD = 0.4
DRIFT_SD_WITHOUT_SIZE = 2.0
FIRST_RUNS = 7  # their median is the origin of each term
MIN_SHARE_OF_USUAL = 0.01  # an amount of 0, such as no workers, counts as this share of the usual one
RECENT_RUNS = 30  # these show how far a blank amount may be from the last known one
RUNS_FOR_BLANK_SIZE = 7
MAX_CATEGORIES = 100
DAYS_PER_YEAR = 365.25
DAYS_PER_WEEK = 7

# The positions of the terms that every series has, after the level. Those of the features follow.
DRIFT = 1
WEEKDAYS = slice(2, 2 + DAYS_PER_WEEK)


@dataclass(frozen=True)
class RunSeries:
    """The result of `run_series`. Each array has a row for each run, or a value for each term.

    Attributes:
        days: the time since the first run.
        weekdays: a number from 0 to 6.
        y: the logarithm of the value, or NaN for a run that is predicted and not learnt from.
        X: the terms.
        prior_mean: of each term's coefficient.
        prior_sd: of each term's coefficient.
        extra_variance: the variance that blank features add.
        term_features: the name of each term's feature, or "" for the terms that every series has.
        size_term: the position of log size, which (log size)² follows. None if the size is not known.
    """

    days: np.ndarray
    weekdays: np.ndarray
    y: np.ndarray
    X: np.ndarray
    prior_mean: np.ndarray
    prior_sd: np.ndarray
    extra_variance: np.ndarray
    term_features: list[str]
    size_term: int | None

    def terms_of(self, features: Sequence[str]) -> np.ndarray:
        """Find the positions of some features' terms."""
        return np.flatnonzero(np.isin(self.term_features, features))


def run_series(
    days: np.ndarray, values: np.ndarray, features: pd.DataFrame, roles: Mapping[str, Role]
) -> RunSeries:
    """Turn runs into terms. A blank size takes the median of the last known ones, and any other blank the last value.

    Args:
        days: the time since the first run, in rising order.
        values: each run's time, or any other amount above 0. NaN for a run that is not to be learnt from.
        features: each run's input and cluster.
        roles: the role of each feature.

    Returns:
        The series.

    Raises:
        InputError: a feature has more than MAX_CATEGORIES values that are not numbers.
    """
    # Rounding keeps a run on its weekday when it starts just before or after midnight.
    weekdays = np.round(days).astype(int) % DAYS_PER_WEEK
    y = np.log(values)
    known = without_zero_sizes(features, roles).dropna(axis="columns", how="all")
    terms = [np.ones(len(days)), days / DAYS_PER_YEAR, *np.eye(DAYS_PER_WEEK)[weekdays].T]
    priors = [(_usual(y), LEVEL_SD), (0.0, DRIFT_SD_WITHOUT_SIZE), *[(0.0, WEEKDAY_SD)] * DAYS_PER_WEEK]
    extra_variance = np.zeros(len(days))
    term_features = [""] * len(terms)
    size_term = None

    for name, column in known.items():
        if not is_amount(column):
            indicators = _indicators(column)
            terms += indicators
            priors += [(0.0, CATEGORY_SD)] * len(indicators)
            term_features += [name] * len(indicators)
            continue
        amounts = _log_ratios(column)
        recent = amounts.dropna()
        if roles[name] is Role.SIZE:
            recent = recent.rolling(RUNS_FOR_BLANK_SIZE, min_periods=1).median()
        filled = amounts.fillna(recent.reindex(amounts.index).ffill()).fillna(0).to_numpy()
        terms.append(filled)
        term_features.append(name)
        priors.append(EXPONENT_PRIORS[roles[name]])
        jumps = amounts.dropna().diff().pow(2).rolling(RECENT_RUNS, min_periods=1).mean()
        extra_variance += jumps.reindex(amounts.index).ffill().fillna(0).where(amounts.isna(), 0).to_numpy()
        if roles[name] is Role.SIZE and size_term is None:
            size_term = len(terms) - 1
            terms.append(filled**2)
            term_features.append(name)
            priors.append(CURVATURE_PRIOR)
            priors[DRIFT] = (0.0, DRIFT_SD)

    prior_mean, prior_sd = np.array(priors).T
    X = np.column_stack(terms)
    return RunSeries(days, weekdays, y, X, prior_mean, prior_sd, extra_variance, term_features, size_term)


def without_zero_sizes(features: pd.DataFrame, roles: Mapping[str, Role]) -> pd.DataFrame:
    """Blank each size of 0. It often means that none was recorded, and a run with no input is no usual run."""
    sizes = [name for name in features if roles[name] is Role.SIZE]
    return features.assign(**{name: features[name].where(features[name] > 0) for name in sizes})


def _usual(values: np.ndarray) -> float:
    first = values[~np.isnan(values)][:FIRST_RUNS]
    return float(np.median(first)) if len(first) else 0.0


def _log_ratios(column: pd.Series) -> pd.Series:
    """The logarithm of each amount over the usual one. A count that is usually 0 is first raised by 1."""
    amounts = column.to_numpy(dtype=float, na_value=np.nan)
    amounts = np.where(np.isfinite(amounts), amounts, np.nan)
    if _usual(amounts) <= 0:
        amounts = amounts + 1 - _usual(amounts)
    ratios = amounts / max(_usual(amounts), np.finfo(float).tiny)
    return pd.Series(np.log(np.where(ratios <= 0, MIN_SHARE_OF_USUAL, ratios)))


def _indicators(column: pd.Series) -> list[np.ndarray]:
    codes, categories = pd.factorize(column.ffill().bfill())
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"{column.name} has {len(categories):,} values that are not numbers, and the limit is "
            f"{MAX_CATEGORIES}. Name other features."
        )
    return list(np.eye(len(categories))[codes].T)
