"""What a user's question is about: the runs, the target, the features, the deadline and the candidates.

A configuration has one value for each feature. The choices map a feature's name to one value or to several.
"""

import fnmatch
import math
import statistics
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import product
from numbers import Real
from typing import Any, TypeAlias

import pandas as pd

from repro.advise.models.fitting import replay_of
from repro.advise.models.history import History, all_jobs, features_with, has_succeeded, succeeded_runs
from repro.advise.models.replay.replayed import SIZES
from repro.cost import require_amount
from repro.errors import AssumptionWarning, DataWarning, InputError, choices, option
from repro.tables.cells import (
    SECONDS_PER_UNIT,
    base_amount,
    in_unit,
    is_time_unit,
    parse_duration,
    typed,
    value_key,
)
from repro.tables.columns import folded, match_name
from repro.tables.instance_types import built_in_instance_types, names_machines, specifications
from repro.tables.interpreting import interpret
from repro.tables.meanings import (
    JOB,
    attach,
    attached,
    column_of_machine_count,
    column_with,
    is_amount,
    is_running_time,
    job_like_columns,
    settle,
    settled_roles,
    unit_of,
)
from repro.tables.roles import Role, feature_role, kind_of, may_be_running_time, names_memory, unit_in_name
from repro.tables.values import (
    MIN_FILLED,
    chosen_features,
    has_failed,
    numbers,
    require_table,
    usual_features,
)

Deadline: TypeAlias = float | timedelta | str | None  # seconds, a time such as "1h", or the name of a column

# With fewer runs, a job shows too little of what varies, so the default features come from all jobs.
MIN_RUNS_FOR_OWN_FEATURES = 3

# A number of bytes that is this far below all runs was meant in another unit.
MAX_UNIT_RATIO = 1_000_000
MAX_FEW_SIZES = 2
SIZE_RATIOS = (0.25, 0.375, 0.5, 0.75, 1.5, 2, 3)  # of an untried number of nodes to the nearest that was run
MAX_CANDIDATES = 100_000  # a larger grid is probably a mistake, and would take much time and memory


def select_runs(
    runs: pd.DataFrame,
    target: str,
    features: Sequence[str] | None = None,
    job: str | None = None,
    *,
    choices: Iterable[str] | None = None,
    nodes: str | None = None,
    allow_new_job: bool = False,
) -> tuple[pd.DataFrame, str, list[str]]:
    """Select one job's runs, the target and the features, as `repro.notebook.select_runs` describes.

    Runs of several jobs need `job`, which may be a pattern such as "etl*". With `allow_new_job`, it need have no runs.
    """
    require_table(runs)
    named = [features] if isinstance(features, str) else list(features or [])
    asked = list(choices or [])
    if nodes:
        nodes = _match_feature(nodes, runs)
        asked.append(nodes)
    runs = interpret(runs, nodes=nodes)
    target = _match_target(runs, target)
    with suppress(InputError):  # the target need not be a time
        runs = in_seconds(runs, target)
    if not job:
        runs = without_job_if_feature(runs, named or asked)
    own = runs_of_job(runs, job, allow_new_job=allow_new_job)
    if "run_id" in own and (is_copy := own.duplicated() & own["run_id"].notna()).any():
        message = (
            f"Left out {is_copy.sum()} rows that repeat another with its run_id, as exports that overlap do."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
        own = own[~is_copy]

    names = [name for each in named or asked if (name := _match_feature(each, runs)) != "job"]
    if target == "runtime_s" and (replayed := _for_replay(own, names, are_all=bool(named))):
        return replayed[0], target, replayed[1]
    for name in names:
        match_name(name, own.columns)
    return own, target, names if named else _default_features(own, target, names)


def features_for_prediction(runs: pd.DataFrame, defaults: list[str], asked: Iterable[str]) -> list[str]:
    """Keep the default features that are asked about or have a value today. Without dates, the others have none."""
    history = History.of(runs, defaults)
    known = [name for name in history.today if history.spans_days or runs[name].nunique() == 1]
    return [name for name in defaults if name in known or folded(name) in map(folded, asked)]


def runs_of_job(runs: pd.DataFrame, job: str | None, *, allow_new_job: bool = False) -> pd.DataFrame:
    """Select the runs of one job, as `select_runs` does."""
    known_jobs = job_names(runs)
    if not job and len(known_jobs) > 1:
        raise InputError(
            f"These are runs of {len(known_jobs)} jobs, so name the job. {choices('', known_jobs)} "
            "A pattern such as etl* takes several as one."
        )
    if job and not known_jobs:
        raise InputError(
            f'No run is of the job "{job}". The runs name none. '
            f"If a column does, give {option('columns', 'job=COLUMN')}"
        )
    matches = matching_jobs(runs, job) if job else known_jobs
    if job and not matches and not allow_new_job:
        raise InputError(f'No run is of the job "{job}". {choices(job, known_jobs)}')

    has_others = len(matches) < len(known_jobs)
    if known_jobs and runs["job"].isna().any():
        fate = "are left out" if has_others else "are taken for runs of the only job that is named"
        message = f"{runs['job'].isna().sum()} of {len(runs)} runs name no job, and {fate}. Write the job in each row."
        warnings.warn(message, DataWarning, stacklevel=3)
    name = matches[0] if len(matches) == 1 else job
    if len(matches) > 1:
        runs = runs.assign(job=runs["job"].astype(object).mask(runs["job"].isin(matches), name))
    if not has_others:
        return runs
    own = runs[runs["job"] == name]
    attach(own, JOB, str(name), runs)
    return own


def job_names(runs: pd.DataFrame) -> list[str]:
    """List the jobs that the runs name, in the order of the table."""
    return list(runs["job"].dropna().unique()) if "job" in runs else []


def matching_jobs(runs: pd.DataFrame, pattern: str) -> list[str]:
    """List the job of that name, in any case, or else those that match it as a pattern."""
    names = job_names(runs)
    if pattern in names:
        return [pattern]
    same = [name for name in names if value_key(name) == value_key(pattern)]
    return same[:1] or [name for name in names if fnmatch.fnmatchcase(value_key(name), value_key(pattern))]


def without_job_if_feature(runs: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Drop `job` if it came from a column such as `benchmark` that is a feature, and so tells its jobs apart itself."""
    sources = [folded(name) for name in job_like_columns(runs) if name != "job"]
    if not sources or not set(sources) <= {folded(name) for name in names}:
        return runs
    runs = runs.drop(columns="job")
    settle(runs, {Role.JOB.value: []})
    return runs


def in_seconds(runs: pd.DataFrame, target: str) -> pd.DataFrame:
    """Put a running time into `runtime_s`, which costs and deadlines need. Any other target is an `InputError`."""
    if target == "runtime_s":
        return runs
    unit = unit_of(runs, target)
    if is_running_time(runs, target) and unit is None:
        raise InputError(_unknown_unit_message(target))
    if (
        not unit
        or not is_time_unit(unit)
        or not (is_running_time(runs, target) or may_be_running_time(target))
    ):
        raise InputError(
            f"A cost needs the running time, and {target} is not named as one with its unit. "
            f"Name it like runtime_s, time_ms or minutes, or give {option('columns', f'time={target}:s')}"
        )
    runs = runs.assign(runtime_s=SECONDS_PER_UNIT[unit] * numbers(runs[target], "It is a time."))
    settle(runs, {Role.TIME.value: [target]}, {target: unit, "runtime_s": "s"})
    return runs


def deadline_in_seconds(deadline: Deadline, runs: pd.DataFrame | None = None) -> float | None:
    """Read seconds, a time such as "1h", or the name of a column of one job's runs, whose latest value counts."""
    if isinstance(deadline, str):
        seconds = pd.to_numeric(deadline, errors="coerce")
        seconds = parse_duration(deadline) if pd.isna(seconds) else seconds
        deadline = _deadline_in_column(deadline, runs) if seconds is None else seconds
    if deadline is None:
        return None
    if isinstance(deadline, timedelta):
        return deadline_in_seconds(deadline.total_seconds())
    if not isinstance(deadline, Real):
        raise InputError(f'The deadline is seconds, a time such as "1h" or a column, and not {deadline!r}.')
    require_amount("The deadline", float(deadline), above_zero=True)
    return float(deadline)


def _deadline_in_column(text: str, runs: pd.DataFrame | None) -> float | None:
    if runs is None or folded(text) not in map(folded, runs.columns):
        raise InputError(
            f'The deadline "{text}" is no time and no column. Write it like 600, 10min, 2h or 1:30:00.'
        )
    name = match_name(text, runs.columns)
    unit = unit_of(runs, name)
    if not unit or not is_time_unit(unit):
        raise InputError(
            f"Nothing shows the unit of the deadlines in {name}. Name it like {name}_minutes or {name}_s."
        )
    latest = numbers(History.of(runs, []).runs[name].dropna()[-1:], "It is a deadline.")
    return latest[0] * SECONDS_PER_UNIT[unit] if len(latest) else None


def _for_replay(
    runs: pd.DataFrame, names: list[str], *, are_all: bool
) -> tuple[pd.DataFrame, list[str]] | None:
    """Give the runs and the features for a replay, if the question is about the size of a job that ran at one size."""
    has_size = not set(SIZES).isdisjoint(names)
    settings = [name for name in usual_features(runs) if name != "input_bytes"]
    if not has_size and (are_all or (succeeded_runs(runs)[settings].nunique() > 1).any()):
        return None
    replayed = replay_of(runs, names)
    if replayed is None:
        return None
    features = names if has_size else [replayed.unit, *names]
    if not are_all and "input_bytes" in replayed.features and replayed.runs["input_bytes"].nunique() > 1:
        features = [*features, "input_bytes"]
    logged = replayed.runs.iloc[-1]  # a Hadoop job's own row has no size
    sizes: Mapping[str, Any] = {name: logged[name] for name in SIZES if pd.notna(logged[name])}
    return runs.assign(**sizes), list(dict.fromkeys(features))


def _default_features(runs: pd.DataFrame, target: str, asked: list[str]) -> list[str]:
    """Choose the features as `repro.fit` would, and add those that are asked about and the count of nodes."""
    examples = all_jobs(runs) if len(runs) < MIN_RUNS_FOR_OWN_FEATURES else runs
    if has_succeeded(examples).any():  # or the fit says that none did
        examples = succeeded_runs(examples)
    counter = column_of_machine_count(examples)
    try:
        with warnings.catch_warnings(action="ignore", category=AssumptionWarning):  # the fit gives them
            features = chosen_features(examples, target, None, "job" if "job" in runs else None)
    except InputError:  # Nothing varies, but the runs still tell the time of their one setting.
        features = [] if asked or counter else usual_features(examples)
        if not (features or asked or counter):
            raise
    # A question in the user's own terms, such as input_gb, takes the place of our column for the same thing.
    features = [name for name in features if name not in _standard_names_of(asked)]
    features = [name for name in [*features, *asked] if name not in job_like_columns(runs) or name in asked]
    is_sized = features_with(runs, features, Role.NODES, Role.CORES)
    if counter and counter != target and not is_sized and examples[counter].notna().mean() >= MIN_FILLED:
        features.append(counter)
    return list(dict.fromkeys(features))


def _standard_names_of(names: list[str]) -> set[str]:
    kinds = {kind_of(name) for name in names}
    return {name for name in ("input_bytes", "nodes", "instance_type") if kind_of(name) in kinds} - set(names)


def _match_feature(name: str, runs: pd.DataFrame) -> str:
    """A replay knows sizes that the rows of its logs may lack."""
    return match_name(
        name, [*runs.columns, *(size for size in SIZES if size not in map(folded, runs.columns))]
    )


def _match_target(runs: pd.DataFrame, target: str) -> str:
    time = column_with(runs, Role.TIME)
    if target == "runtime_s" and target not in runs and time:
        raise InputError(
            f"{_unknown_unit_message(time)} Or predict it as it is, with {option('target', time)}"
        )
    try:
        return match_name(target, runs.columns)
    except InputError as error:
        if target != "runtime_s":
            raise
        raise InputError(
            f"{error} Name the running time and its unit, as in {option('columns', 'time=Took:min')}, "
            f"or give {option('target')}"
        ) from None


def _unknown_unit_message(name: str) -> str:
    return (
        f"{name} is the running time, but nothing shows its unit. "
        f"Give it, as in {option('columns', f'time={name}:s')}, with ms, s, min or h."
    )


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
    """Give a copy of a table of candidates the column names and types that the runs have.

    `fixed` gives one value for any feature, in place of the table's. One that neither gives is today's.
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
            table[name] = _spelled_as_in_runs(table[name].astype(str), all_jobs(runs).get(name, runs[name]))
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
