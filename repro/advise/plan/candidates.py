"""Build the configurations that a question asks about.

A configuration has one value for each feature. The choices map a feature's name to one value or to several.
"""

import fnmatch
import math
import statistics
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from repro.advise.models.attached import replay_of
from repro.advise.models.history import History
from repro.advise.models.replay.replayed import SIZES
from repro.advise.plan.question import succeeded_runs
from repro.errors import InputError, choices
from repro.tables.attachments import JOB, attached
from repro.tables.cells import typed, value_key
from repro.tables.columns import folded, match_name
from repro.tables.instance_types import built_in_instance_types, names_machines, specifications
from repro.tables.meanings import column_of_machine_count, column_with, settled_roles, unit_of
from repro.tables.quantities import base_amount, in_unit, is_time_unit
from repro.tables.roles import Role, feature_role, names_memory, unit_in_name
from repro.tables.values import has_failed, is_amount

# A number of bytes that is this far below all runs was meant in another unit.
MAX_UNIT_RATIO = 1_000_000
MAX_FEW_SIZES = 2
SIZE_RATIOS = (0.25, 0.375, 0.5, 0.75, 1.5, 2, 3)  # of an untried number of nodes to the nearest that was run
MAX_CANDIDATES = 100_000  # a larger grid is probably a mistake, and would take much time and memory


def candidates_for(
    runs: pd.DataFrame,
    features: Sequence[str],
    choices: Mapping[str, Any] | None = None,
    *,
    instance_types: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Combine some chosen values with each setting that the other features had in the succeeded runs.

    A user cannot choose the size of the input, so by default it is today's. A job that has run on only one or two
    numbers of nodes also gets smaller and larger ones.

    Args:
        runs: one job's runs.
        features: the columns of the candidates.
        choices: a value, or a list of values, for any of the features. Numbers may be text, with a unit.
        instance_types: the list in which a pattern such as "m6i.*" is looked up. The default is EC2's.

    Returns:
        A row for each candidate.

    Raises:
        InputError: the choices do not suit the features, or make more than MAX_CANDIDATES candidates.

    Example:
        candidates = candidates_for(runs, ["input_gb", "nodes"], {"nodes": [2, 4, 8]})
    """
    values = _read_choices(runs, features, choices or {}, instance_types)
    examples = succeeded_runs(runs)
    if examples.empty and attached(runs, JOB) is not None:  # a new job
        examples = runs = succeeded_runs(attached(runs, JOB))
    history = History.of(runs, features)
    values |= {
        name: [history.today[name]] for name in history.sizes if name in history.today and name not in values
    }

    others = [name for name in features if name not in values]
    settings = examples[others].dropna().drop_duplicates() if others else pd.DataFrame(index=[0])
    untried = {} if not set(SIZES).isdisjoint(values) else _untried_sizes(runs, features)
    for name in untried.keys() & others:
        resized = [settings.assign(**{name: count}) for count in untried[name]]
        settings = pd.concat([settings, *resized]).drop_duplicates()
    settings = settings.sort_values(others)

    count = len(settings) * math.prod(len(each) for each in values.values())
    if count > MAX_CANDIDATES:
        raise InputError(f"That makes {count:,} candidates, and the limit is {MAX_CANDIDATES:,}.")
    if values:
        combinations = pd.DataFrame(product(*values.values()), columns=list(values))
        settings = combinations.merge(settings, how="cross")
    return candidates_from_table(runs, features, settings[list(features)].reset_index(drop=True))


def candidates_from_table(
    runs: pd.DataFrame, features: Sequence[str], table: pd.DataFrame, fixed: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """Give a table of candidates the column names and types that the runs have.

    Args:
        runs: one job's runs.
        features: the columns that the candidates need. If the runs' dates span days, one that is missing is today's.
        table: has columns for the features, in any case. Other columns are kept.
        fixed: one value for any of the features, which replaces the table's.

    Returns:
        A copy of the table.

    Raises:
        InputError: a feature has no value, or one that does not suit it.
    """
    spellings = {folded(name): name for name in features}
    units = {spellings.get(folded(name), name): unit_of(table, name) for name in table}
    table = table.rename(columns=lambda name: spellings.get(folded(name), name))
    for name, values in _read_choices(runs, features, fixed or {}, None).items():
        if len(values) > 1:
            raise InputError(f"Give one value of {name} here, and not several or a pattern.")
        table[name] = values[0]
        units[name] = None

    for name in features:
        if name not in table:
            history = History.of(runs, features)
            if name not in history.today or (name in history.sizes and not history.spans_days):
                raise InputError(f"Give a value for each feature. {name} has none.")
            table[name] = history.today[name]
        elif not is_amount(runs[name]):
            all_jobs = runs if attached(runs, JOB) is None else attached(runs, JOB)
            table[name] = _spelled_as_in_runs(table[name].astype(str), all_jobs.get(name, runs[name]))
        else:
            table[name] = _in_unit_of_runs(runs, table[name], units[name])
            _require_possible(runs, table[name])
    return table


def configuration(runs: pd.DataFrame, features: Sequence[str], values: Mapping[str, Any]) -> pd.DataFrame:
    """Make one row from a value for each feature, as `candidates_from_table` does."""
    return candidates_from_table(runs, features, pd.DataFrame(index=[0]), values)[list(features)]


def has_few_sizes(runs: pd.DataFrame, name: str) -> bool:
    """Tell whether a job has run on too few numbers of nodes to show what another would do."""
    return runs[name].nunique() <= MAX_FEW_SIZES


def _untried_sizes(runs: pd.DataFrame, features: Sequence[str]) -> dict[str, list[int]]:
    """Other numbers of nodes to offer. None is as small as one on which the job has only failed."""
    with warnings.catch_warnings(action="ignore"):  # the fit gives them
        replayed = replay_of(runs, features)
    if replayed is not None and replayed.unit in features:
        return {replayed.unit: replayed.sizes()}
    name = column_of_machine_count(runs)
    if name is None or name not in features or not has_few_sizes(runs, name):
        return {}
    tried = set(succeeded_runs(runs)[name].dropna())
    too_few = max(set(runs[name][has_failed(runs)].dropna()) - tried, default=0)
    counts = {round(ratio * (min(tried) if ratio < 1 else max(tried))) for ratio in SIZE_RATIOS if tried}
    counts.add(round(statistics.fmean(tried or [0])))
    return {name: sorted(count for count in counts if count > too_few)}


def _read_choices(
    runs: pd.DataFrame,
    features: Sequence[str],
    choices: Mapping[str, Any],
    instance_types: pd.DataFrame | None,
) -> dict[str, list[Any]]:
    """Give each chosen feature its name in the runs, and a list of values in their unit."""
    result = {}
    for name, entry in choices.items():
        feature = match_name(name, features, "feature")
        values = [entry] if pd.api.types.is_scalar(entry) else list(entry)
        if is_amount(runs[feature]) and isinstance(values[0], str):
            values = [_parse_number(runs, feature, str(text)) for text in values]
        is_machine = feature in ("instance_type", column_with(runs, Role.MACHINE))
        if is_machine or names_machines(runs[feature], specifications(instance_types)):
            values = _expand_patterns(values, instance_types)
        result[feature] = values
    return result


def _expand_patterns(values: list[Any], instance_types: pd.DataFrame | None) -> list[Any]:
    """Replace each pattern with the instance types that it matches, and drop those named twice."""
    price_list = built_in_instance_types() if instance_types is None else instance_types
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


def _parse_number(runs: pd.DataFrame, feature: str, text: str) -> float:
    """Read a value such as 12 or "1.6 TB" in the unit that the feature has in the runs."""
    unit = unit_of(runs, feature)
    (value,) = typed([text])
    if not isinstance(value, str):
        has_bare_bytes = unit == "B" and unit_in_name(feature) is None
        if has_bare_bytes and 0 < value < runs[feature].min() / MAX_UNIT_RATIO:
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


def _in_unit_of_runs(runs: pd.DataFrame, values: pd.Series, own_unit: str | None) -> pd.Series:
    """A file of candidates may give in TB what the runs have in GB."""
    feature = str(values.name)
    unit = unit_of(runs, feature)
    if not own_unit or not unit or own_unit == unit or not is_amount(values):
        return values
    if is_time_unit(own_unit) != is_time_unit(unit):
        raise InputError(
            f"{feature} is in {unit} in the runs, so it cannot be in {own_unit} in the candidates."
        )
    return values * base_amount(own_unit) / base_amount(unit)


def _require_possible(runs: pd.DataFrame, values: pd.Series) -> None:
    """Refuse a cluster or an input of nothing, unless a run had that: Databricks has 0 workers on one node."""
    name = str(values.name)
    if feature_role(name, settled_roles(runs)) is Role.OTHER or not is_amount(values):
        return
    impossible = values[(values <= 0) & ~values.isin(runs[name])]
    if len(impossible):
        raise InputError(f"{name} cannot be {impossible.iloc[0]:g}. Give a number above 0.")


def _spelled_as_in_runs(values: pd.Series, seen: pd.Series) -> pd.Series:
    """Values that differ only in case, spaces or Unicode form are one value."""
    known = set(seen.dropna().astype(str))
    spellings = {value_key(value): value for value in sorted(known)}
    return values.map(lambda value: value if value in known else spellings.get(value_key(value), value))
