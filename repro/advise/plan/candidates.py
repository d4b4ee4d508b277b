"""Build the configurations that a question asks about.

A configuration has one value for each feature. A grid maps a feature's name to one value or to several.
"""

import fnmatch
import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import pandas as pd

from repro.advise.plan.question import Question, succeeded_runs
from repro.errors import InputError, choices
from repro.tables.cells import typed, value_key
from repro.tables.columns import folded, match_name
from repro.tables.instance_types import built_in_instance_types, names_machines, specifications
from repro.tables.meanings import column_with, settled_roles, unit_of
from repro.tables.quantities import base_amount, in_unit, is_time_unit
from repro.tables.roles import Role, feature_role, names_memory, unit_in_name
from repro.tables.values import is_amount

# A number of bytes that is this far below all runs was meant in another unit.
MAX_SIZE_RATIO = 1_000_000
MAX_CANDIDATES = 100_000  # a larger grid is probably a mistake, and would take much time and memory


def candidates_from_grid(question: Question, grid: Mapping[str, Any]) -> pd.DataFrame:
    """Combine the grid's values with each setting that the other features had in the succeeded runs.

    A user cannot choose the size of the input. So unless the grid gives it, it is the largest that was run.

    Args:
        question: gives the features and the runs.
        grid: a value, or a list of values, for any of the features.

    Returns:
        A row for each candidate, with a column for each feature, and `job` if the question has one.

    Raises:
        InputError: the grid does not suit the features, or makes more than MAX_CANDIDATES candidates.
    """
    values = normalize_grid(question, grid)
    runs = _runs_to_take_settings_from(question)
    for name in question.features:
        if name not in values and _role(question, name) is Role.SIZE:
            values[name] = [runs[name].max()]
    other_features = [name for name in question.features if name not in values]
    settings = _distinct_settings(runs, other_features)

    count = len(settings) * math.prod(len(each) for each in values.values())
    if count > MAX_CANDIDATES:
        raise InputError(f"That makes {count:,} candidates, and the limit is {MAX_CANDIDATES:,}.")
    if values:
        combinations = pd.DataFrame(product(*values.values()), columns=list(values))
        settings = combinations.merge(settings, how="cross")
    return candidates_from_table(question, settings[question.features].reset_index(drop=True))


def candidates_from_table(question: Question, table: pd.DataFrame) -> pd.DataFrame:
    """Give a table of candidates the column names and types that the runs have.

    Args:
        question: gives the features and the runs.
        table: has a column for each feature, in any case. Other columns are kept.

    Returns:
        A copy of the table, with the column `job` if the question has a job.

    Raises:
        InputError: a feature has no column.
    """
    features = {folded(name): name for name in question.features}
    units = {features.get(folded(name), name): unit_of(table, name) for name in table}
    table = table.rename(columns=lambda name: features.get(folded(name), name))
    for name in question.features:
        if name not in table:
            raise InputError(f"Give a value for each feature. {name} has none.")
        if not is_amount(question.runs[name]):
            table[name] = _spelled_as_in_runs(table[name].astype(str), question.runs[name])
        else:
            table[name] = _in_unit_of_runs(question, table[name], units[name])
            _require_possible(question, table[name])
    if question.job:
        table = table.assign(job=question.job)
    return table


def single_configuration(question: Question, values: Mapping[str, Any]) -> pd.DataFrame:
    """Make one configuration from a value for every feature.

    Args:
        question: gives the features and the runs.
        values: one value for each feature. A number may be given as text.

    Returns:
        One row: `job` if the question has one, and then the features.

    Raises:
        InputError: a feature has no value, or a name or value does not suit the features.
    """
    table = candidates_from_table(question, pd.DataFrame(normalize_grid(question, values)))
    if question.job:
        return table[["job", *question.features]]
    return table[question.features]


def normalize_grid(question: Question, grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Give a grid the names and types that the runs have.

    Args:
        question: gives the features and the runs.
        grid: a value, or a list of values, for any of the features. Numbers may be text, with a unit. A
            pattern such as "m6i.*" stands for the instance types that it matches in the price list.

    Returns:
        A list of values for each feature in the grid, under the name that the runs use.

    Raises:
        InputError: a name is not a feature, or a numeric feature is given text that is not a number.
    """
    result = {}
    for name, entry in grid.items():
        feature = match_name(name, question.features, "feature")
        values = [entry] if pd.api.types.is_scalar(entry) else list(entry)
        if is_amount(question.runs[feature]) and isinstance(values[0], str):
            values = [_parse_number(question, feature, str(text)) for text in values]
        if feature in ("instance_type", column_with(question.runs, Role.MACHINE)) or names_machines(
            question.runs[feature], specifications(question.instance_types)
        ):
            values = _expand_patterns(question, values)
        result[feature] = values
    return result


def _expand_patterns(question: Question, values: list[Any]) -> list[Any]:
    """Replace each pattern with the instance types that it matches, and drop those named twice."""
    price_list = built_in_instance_types() if question.instance_types is None else question.instance_types
    listed = price_list["instance_type"].dropna().astype(str)
    expanded = []
    for value in values:
        if not isinstance(value, str) or "*" not in value:
            expanded.append(value)
            continue
        matches = [name for name in listed if fnmatch.fnmatchcase(name.lower(), value.lower())]
        if not matches:
            raise InputError(
                f'No instance type in the price list matches "{value}". {choices(value, listed)}'
            )
        expanded += matches
    return list(dict.fromkeys(expanded))


def _parse_number(question: Question, feature: str, text: str) -> float:
    """Read a value such as 12 or "1.6 TB" in the unit that the feature has in the runs."""
    unit = unit_of(question.runs, feature)
    (value,) = typed([text])
    if not isinstance(value, str):
        has_bare_bytes = unit == "B" and unit_in_name(feature) is None
        if has_bare_bytes and 0 < value < question.runs[feature].min() / MAX_SIZE_RATIO:
            raise InputError(
                f'{feature} is in bytes, and no run was nearly as small as {text}. Write it like "{text} GB".'
            )
        return value
    # Without a unit in the runs, only a multiplier has a meaning, as in rows=5M.
    is_multiplied = unit is None and text[-1:] in "kKMG"
    is_memory = names_memory(feature) and unit_in_name(feature) is None
    value = in_unit(text, unit or "B", of_memory=is_memory) if unit or is_multiplied else None
    if value is None:
        in_words = f" ({unit})" if unit else ""
        raise InputError(f'{feature} is a number{in_words} in the runs, so it cannot be "{text}".')
    return int(value) if value == int(value) else value


def _in_unit_of_runs(question: Question, values: pd.Series, own_unit: str | None) -> pd.Series:
    """A file of candidates may give in TB what the runs have in GB."""
    feature = str(values.name)
    unit = unit_of(question.runs, feature)
    if not own_unit or not unit or own_unit == unit or not is_amount(values):
        return values
    if is_time_unit(own_unit) != is_time_unit(unit):
        raise InputError(
            f"{feature} is in {unit} in the runs, so it cannot be in {own_unit} in the candidates."
        )
    return values * base_amount(own_unit) / base_amount(unit)


def _require_possible(question: Question, values: pd.Series) -> None:
    """Refuse a cluster or an input of nothing, unless a run had that: Databricks has 0 workers on one node."""
    name = str(values.name)
    if _role(question, name) is Role.OTHER or not is_amount(values):
        return
    impossible = values[(values <= 0) & ~values.isin(question.runs[name])]
    if len(impossible):
        raise InputError(f"{name} cannot be {impossible.iloc[0]:g}. Give a number above 0.")


def _spelled_as_in_runs(values: pd.Series, seen: pd.Series) -> pd.Series:
    """Values that differ only in case, spaces or Unicode form are one value."""
    known = set(seen.dropna().astype(str))
    spellings = {value_key(value): value for value in sorted(known)}
    return values.map(lambda value: value if value in known else spellings.get(value_key(value), value))


def _runs_to_take_settings_from(question: Question) -> pd.DataFrame:
    """Select the job's succeeded runs or, if it has none, those of all jobs."""
    runs = succeeded_runs(question.runs)
    own_runs = runs[runs.index.isin(question.own.index)]
    return runs if own_runs.empty else own_runs


def _role(question: Question, feature: str) -> Role:
    if not is_amount(question.runs[feature]):
        return Role.OTHER
    return Role.NODES if feature == question.nodes else feature_role(feature, settled_roles(question.runs))


def _distinct_settings(runs: pd.DataFrame, features: list[str]) -> pd.DataFrame:
    """List each combination of these features that was run. With no features, that is one empty row."""
    if not features:
        return pd.DataFrame(index=[0])
    return runs[features].dropna().drop_duplicates().sort_values(features)
