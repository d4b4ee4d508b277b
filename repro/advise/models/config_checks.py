"""Checks of the configurations that a user asks a fitted model to predict."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from repro.errors import ExtrapolationWarning, InputError, choices
from repro.model import Model
from repro.tables.values import feature_table, is_amount, numbers, rows_by_job

# From the function that warns, past `check_coverage` and two methods of `Fitted`, to the user's call.
USER_STACK_LEVEL = 5


def config_table(
    configs: pd.DataFrame, training: pd.DataFrame, features: list[str], job: str | None
) -> pd.DataFrame:
    """Turn configurations into a table with the columns that a model predicts from.

    Args:
        configs: a table.
        training: the runs that the model learnt from.
        features: the names of the features.
        job: the name of the column that tells jobs apart, if there is one.

    Returns:
        A row for each configuration. A feature that held numbers in the runs holds floats.

    Raises:
        InputError: if there is no configuration, or if a value is missing or of the wrong kind.
    """
    columns = features if job is None else [job, *features]
    categorical = [name for name in columns if not is_amount(training[name])]
    table = feature_table(configs, columns, names=categorical)
    if table.empty:
        raise InputError("There are no configurations to predict.")
    for name in features:
        if is_amount(training[name]):
            table[name] = numbers(table[name], "It was a number in the runs.")
    return table


def as_table(configs: Any) -> pd.DataFrame:
    """Turn a table, a list of dicts, or one dict or row into a table."""
    return pd.DataFrame([dict(configs)] if _is_one_config(configs) else configs)


def check_coverage(
    configs: pd.DataFrame, training: pd.DataFrame, model: Model, features: list[str], job: str | None
) -> None:
    """Give an `ExtrapolationWarning` for each feature in which the runs do not cover the configurations.

    Args:
        configs: the configurations to predict.
        training: the runs that the model learnt from.
        model: the fitted model.
        features: the names of the features.
        job: the name of the column that tells jobs apart, if there is one.

    Raises:
        InputError: for a job that no run had, or for a new category if the model does not take one.
    """
    if job is not None:
        _require_known_jobs(configs[job], training[job])
    runs_of_job = rows_by_job(training, job)
    for name, rows in rows_by_job(configs, job).items():
        own = _Group(
            configs.iloc[rows], training.iloc[runs_of_job[name]], "" if job is None else f" of {name}"
        )
        source = None if job is None else model.source_job(name)
        lender = _Group(own.configs, training)
        if source is not None:
            lender = _Group(own.configs, training.iloc[runs_of_job[source]], f" of {source}")
        for feature in features:
            if not is_amount(training[feature]):
                _check_categories(lender, feature, model)
                continue
            _check_range(own, feature)
            if source not in (None, name):
                _check_range(lender, feature)


@dataclass(frozen=True)
class _Group:
    """Some configurations, and the runs that they are predicted from."""

    configs: pd.DataFrame
    runs: pd.DataFrame
    of_job: str = ""  # Such as " of sort", for messages. It is empty if the runs are those of all jobs.


def _is_one_config(configs: Any) -> bool:
    if not isinstance(configs, dict | pd.Series):
        return False
    return all(np.isscalar(value) for value in dict(configs).values())


def _require_known_jobs(asked: pd.Series, seen: pd.Series) -> None:
    unknown = asked[~asked.isin(seen)]
    if not unknown.empty:
        job = unknown.iloc[0]
        hint = choices(job, seen.unique())
        raise InputError(f'No run had {asked.name} "{job}". Profile that job first. {hint}')


def _check_range(group: _Group, feature: str) -> None:
    low = group.runs[feature].min()
    high = group.runs[feature].max()
    if not group.configs[feature].between(low, high).all():
        warnings.warn(
            f"{feature} is outside its measured range{group.of_job}, {low:g} to {high:g}. "
            "The prediction is an extrapolation.",
            ExtrapolationWarning,
            stacklevel=USER_STACK_LEVEL,
        )


def _check_categories(group: _Group, feature: str, model: Model) -> None:
    asked = group.configs[feature]
    seen = group.runs[feature]
    unknown = asked[~asked.isin(seen)]
    if unknown.empty:
        return
    category = unknown.iloc[0]
    message = f'No run{group.of_job} had {feature} "{category}".'
    hint = choices(category, seen.unique())
    if not model.takes_new_categories:
        raise InputError(f"{message} {hint}")
    description = model.describe_new_category(feature, category)
    if description is None:
        description = f"{hint} It is predicted as a typical one, with a wider interval."
    warnings.warn(f"{message} {description}", ExtrapolationWarning, stacklevel=USER_STACK_LEVEL)
