"""Turn a campaign, or a user's own table, into a study of the first paper."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from repro.errors import MissingRunsError
from repro.models.tables import numbers
from repro.papers import study_columns
from repro.papers.cpu_usage import table_parts
from repro.papers.cpu_usage.cpu_runs import IN_BILLIONS, succeeded_runs
from repro.papers.cpu_usage.polynomials import Polynomial
from repro.papers.cpu_usage.study import TASKS, TOTAL_CPU, Study
from repro.papers.cpu_usage.table_parts import SIZE, SIZE_GROUP, Design
from repro.runs.meanings import (
    column_with,
    columns_with,
    is_running_time,
    job_like_columns,
    may_be_setting,
    unit_of,
)
from repro.runs.quantities import base_amount, is_size_unit
from repro.runs.roles import Role
from repro.runs.trace_reader import Traces, read_traces

USUAL_TARGETS = ("cpu_cycles", "cpu_s", "runtime_s")
RAW_CYCLES = "cpu_cycles_raw"  # by the paper's formula. Where a table has it, its `cpu_cycles` are corrected.
TOTAL_CYCLES = (RAW_CYCLES, "cpu_cycles")
CLUSTER_ROLES = (Role.NODES, Role.MACHINE, Role.CORES, Role.MEMORY)
# The analysis adds columns of these names, so a user's column of such a name gets another.
ADDED_COLUMNS = (
    *(SIZE, SIZE_GROUP, "actual", "predicted", "low", "high"),
    *("sd", "variance", "runs", "error_pct", "line", "rank"),
)
MAX_CHOSEN_FEATURES = 3
MIN_FILLED = 0.8  # A column with more blanks would cost too many runs.
BYTES_PER_MB = 1e6


def read_study(
    traces: str | Path,
    target: str = "",
    features: str | Sequence[str] = "",
    seed: int = 0,
    **table_options: Any,
) -> Study:
    """Read a campaign or a plain table, and sort its runs into the parts of the paper's protocol.

    docs/papers.md says how the defaults and the parts are chosen.

    Args:
        traces: a campaign's folder, or a runs table.
        target: the column to predict. The default is the first of cpu_cycles_raw, cpu_cycles, cpu_s and runtime_s.
        features: the settings to predict it from, as a list or as in "executors,partitions". The default is
            mappers and reducers, or else the numeric settings that vary.
        seed: the seed by which configurations are held out, if the runs have no `part`.
        table_options: for a table, the `decimal`, `encoding` and `columns` of `repro.read_runs`.

    Returns:
        The study.

    Raises:
        InputError: the traces cannot be read, or a named column is missing or does not hold numbers.
        MissingRunsError: no succeeded run has the target.

    Example:
        >>> study = read_study("data/cpu_usage", target="runtime_s")
    """
    return study_of(read_traces(traces, **table_options), target, features, seed)


def study_of(traces: Traces, target: str = "", features: str | Sequence[str] = "", seed: int = 0) -> Study:
    """Do the work of `read_study` on traces that have been read."""
    runs = succeeded_runs(traces).reset_index(drop=True)
    usual_targets = (RAW_CYCLES, *USUAL_TARGETS) if RAW_CYCLES in runs else USUAL_TARGETS
    target = study_columns.choose_target(runs, target, usual_targets)
    named = study_columns.named_features(runs, features, target)
    for name in named:
        numbers(runs[name], "The paper's quadratic takes numeric features only.")
    size = _size_column(runs, named, target)
    chosen = named or _default_features(runs, target)
    sizes, size_label = _input_sizes(runs, size)
    quantity, unit = _describe_target(runs, target)

    is_complete = (runs[target] > 0) & runs[chosen].notna().all(axis="columns") & (sizes > 0)
    if not is_complete.any():
        raise MissingRunsError(
            f"No succeeded run has {target} above 0, and all of its settings. Record them."
        )
    caveats = []
    if not is_complete.all():
        needed = ", ".join(dict.fromkeys([target, *chosen, *([size] if size else [])]))
        caveats.append(
            f"Left out {(~is_complete).sum()} of {len(runs)} succeeded runs, which lack one of {needed}."
        )

    renamed = {name: f"{name} (own)" for name in ADDED_COLUMNS if name in runs}
    if "part" in runs and not runs["part"].isin(table_parts.PROTOCOL_PARTS).any():
        renamed["part"] = "part (own)"
    cluster = _cluster_columns(runs, target, chosen)
    runs = runs.rename(columns=renamed).assign(**{SIZE: sizes})[is_complete]
    runs[SIZE_GROUP] = runs.groupby("job", observed=True)[SIZE].transform(table_parts.size_groups)
    design = Design(
        [renamed.get(name, name) for name in chosen], renamed.get(size or "", size), cluster, seed
    )
    if not named:
        design = design.with_size_if_needed(runs)

    sorted_jobs = {job: design.sort(rows) for job, rows in runs.groupby("job", observed=True)}
    study = Study(
        traces,
        runs=pd.concat([parts for parts, _ in sorted_jobs.values()], ignore_index=True),
        target=IN_BILLIONS[target] if target in TOTAL_CYCLES else renamed.get(target, target),
        features=design.features,
        quantity=quantity,
        unit=unit,
        size_label=size_label,
        is_split_at_random="part" not in runs,
    )
    caveats += _name_jobs({job: problems for job, (_, problems) in sorted_jobs.items()})
    return replace(study, notes=_describe_choices(study, runs, design, is_named=bool(named)), caveats=caveats)


def _describe_target(runs: pd.DataFrame, target: str) -> tuple[str, str]:
    """The target in words, and its unit."""
    if target in TOTAL_CYCLES:
        return TOTAL_CPU, "10⁹ cycles"
    if target == "cpu_s":
        return TOTAL_CPU, "s"
    quantity = "running time" if target == "runtime_s" or is_running_time(runs, target) else target
    return quantity, unit_of(runs, target) or ""


def _size_column(runs: pd.DataFrame, named: Sequence[str], target: str) -> str | None:
    """The column of the input's size. A campaign's input_mb is the planned size, which its repeats share."""
    sizes = [name for name in columns_with(runs, Role.SIZE) if name != target]
    sizes = [name for name in sizes if (runs[name] > 0).mean() >= MIN_FILLED]
    return min(sizes, key=lambda name: (name not in named, name != "input_mb"), default=None)


def _input_sizes(runs: pd.DataFrame, size: str | None) -> tuple[pd.Series, str]:
    """Each run's input size, in MB if its unit is known, and the label for an axis."""
    if size is None:
        return pd.Series(1.0, index=runs.index), "Input"
    unit = unit_of(runs, size)
    if unit and is_size_unit(unit):
        return runs[size] * (base_amount(unit) / BYTES_PER_MB), "Input (MB)"
    return runs[size].astype(float), size


def _default_features(runs: pd.DataFrame, target: str) -> list[str]:
    """Mappers and reducers if they vary, and otherwise the numeric settings that a quadratic can tell apart."""
    if "part" in runs and (runs["part"] == "grid").any():
        runs = runs[runs["part"] == "grid"]
    candidates = [name for name in _varying_settings(runs, target) if runs[name].dtype.kind in "iuf"]
    candidates = [name for name in candidates if runs[name].notna().mean() >= MIN_FILLED]
    runs = runs.dropna(subset=candidates)
    if set(TASKS) <= set(candidates) and Polynomial(TASKS).can_be_fitted(runs):
        return TASKS
    features: list[str] = []
    for name in candidates:
        if len(features) < MAX_CHOSEN_FEATURES and Polynomial([*features, name]).can_be_fitted(runs):
            features.append(name)
    return features


def _varying_settings(runs: pd.DataFrame, target: str) -> list[str]:
    """The columns that differ among one job's runs and look like settings: a known one, or values that repeat."""
    known = {*TASKS, *(column_with(runs, role) for role in CLUSTER_ROLES)}
    others = {target, "part", SIZE, SIZE_GROUP, *columns_with(runs, Role.SIZE), *job_like_columns(runs)}
    settings = []
    for name in may_be_setting(runs):
        values = runs.groupby("job", observed=True)[name].nunique().max()
        repeats = runs[name].nunique() <= len(runs) / 2
        if name not in others and values > 1 and (name in known or repeats):
            settings.append(name)
    return settings


def _cluster_columns(runs: pd.DataFrame, target: str, features: Sequence[str]) -> list[str]:
    """The columns that describe the machines and vary, apart from those that only follow a feature."""
    found = ["cpu_model", *(column_with(runs, role) for role in CLUSTER_ROLES)]
    names = [
        name for name in dict.fromkeys(found) if name and name in runs and name not in (target, *features)
    ]

    def follows_a_feature(name: str) -> bool:
        return any(runs.groupby(feature)[name].nunique().max() == 1 for feature in features)

    return [name for name in names if runs[name].nunique() > 1 and not follows_a_feature(name)]


def _name_jobs(problems_by_job: Mapping[str, Sequence[str]]) -> list[str]:
    """Write each problem once, after the jobs that have it."""
    jobs: dict[str, list[str]] = {}
    for job, problems in problems_by_job.items():
        for problem in problems:
            jobs.setdefault(problem, []).append(job)
    return [f"For {', '.join(names)}: {problem}." for problem, names in jobs.items()]


def _describe_choices(study: Study, runs: pd.DataFrame, design: Design, *, is_named: bool) -> list[str]:
    """Say what was decided for the user. `runs` are all the complete runs, before they were sorted into parts."""
    notes = []
    if not is_named and design.features and design.features != TASKS:
        notes.append(f"No features were named, so these are used: {', '.join(design.features)}.")
    if study.is_split_at_random and study.has_part("grid"):
        fixed = [name for name in [design.size, *design.cluster] if name and name not in design.features]
        varying = [name for name in fixed if runs[name].nunique() > 1]
        on_grid_or_unseen = study.runs["part"].isin(["grid", "unseen"]).sum()
        if varying and on_grid_or_unseen < len(runs):
            notes.append(
                f"The paper's method keeps the input and the cluster fixed. So the quadratic uses {on_grid_or_unseen} "
                f"of {len(runs)} runs: each job's at the {' and '.join(varying)} with the most configurations."
            )
        notes.append(
            f"The runs have no part, so whole configurations are held out at random (seed {design.seed})."
        )
    if study.has_part("grid"):
        in_use = [*design.features, *design.cluster]
        ignored = [name for name in _varying_settings(study.part("grid"), study.target) if name not in in_use]
        if ignored and study.traces.is_table:
            notes.append(
                f"These columns vary too, and are ignored: {', '.join(ignored)}. If one is a setting, its effect "
                "counts as noise until you name it in the parameter features."
            )
    return notes
