"""Turn a campaign or a plain table into the runs and the design of a study."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from repro.errors import InputError, MissingRunsError
from repro.models.tables import is_amount, numbers, refuse_clash
from repro.papers.study_columns import choose_target, named_features, runs_by_job
from repro.papers.uchampion import study_features
from repro.papers.uchampion.study_design import (
    AD_HOC_JOB,
    CLASSES,
    CONFIGURATION,
    JOBS,
    PARAMETERS,
    PARTS,
    Design,
)
from repro.papers.uchampion.uchampion_runs import fastest_first, succeeded_runs
from repro.plan.question import match_name
from repro.runs.interpreting import interpret
from repro.runs.meanings import column_with
from repro.runs.roles import Role
from repro.runs.trace_reader import Traces

USUAL_TARGETS = ["runtime_s", "cpu_s", "cpu_cycles"]
# Choosing these leaves a job's work the same. Any other column, such as `iterations`, may change it.
USUAL_PARAMETERS = ["mappers", *PARAMETERS, "partitions"]
ONE_CLASS = "one machine"
POOL_SHARE = 1 / 3  # of a job's configurations, in a table that has no parts
MIN_TRAINING_CONFIGURATIONS = 3  # An SVR needs them.
MAX_JOBS = 24  # Each takes several fits, and a panel in most figures.


def prepare_study(
    traces: Traces,
    target: str = "",
    features: str | Sequence[str] = "",
    *,
    tune: str | Sequence[str] = "",
    new_job: str = "",
    corrected: bool = True,
    seed: int = 0,
) -> tuple[pd.DataFrame, Design]:
    """Decide what to study in some traces, and which runs to test on.

    Args:
        traces: a campaign or a plain table, from `read_traces`.
        target: the column to predict. By default `runtime_s`, or else `cpu_s` or `cpu_cycles`.
        features: the columns to predict it from, with commas between them. By default, those that look like
            settings. The input's size and the machine are always added.
        tune: the features that the optimizer may choose, besides the machine. By default, Hadoop's parameters,
            `mappers` and `partitions`. With none of those and one kind of machine, the number of nodes.
        new_job: the job that the estimator treats as new. By default TeraSort, or else the job that shares
            the most settings with the others.
        corrected: whether a campaign's times are corrected for the host's drifting speed.
        seed: the seed of the pool, for a job that has no parts "training" and "pool".

    Returns:
        The succeeded runs, each with a `part`, and the design.

    Raises:
        InputError: a named column or job is not in the traces, or cannot play that role.
        MissingRunsError: the runs are too few, or are of one job on one kind of machine.
    """
    if traces.is_table:
        runs = runs_by_job(replace(traces, runs=interpret(traces.runs)), JOBS)
    else:
        runs = succeeded_runs(traces, corrected)
    machine = study_features.machine_column(runs)
    if machine is None and runs["job"].nunique() == 1:
        raise MissingRunsError(
            "U-CHAMPION compares CPU models and jobs, and these runs have one of each. Measure a second job at "
            "the same settings, or this job on a second cpu_model or instance_type."
        )

    target = choose_target(runs, target, USUAL_TARGETS)
    named = named_features(runs, features, target)
    refuse_clash(named, study_features.ADDED_COLUMNS)
    runs, configuration = _choose_configuration(runs, target, named, machine, traces.is_table)
    if machine is None:
        machine = "cpu_model"
        runs = runs.assign(cpu_model=ONE_CLASS)
    design = Design(target, configuration, machine)

    runs, notes = _usable_runs(runs, design)
    runs, part_notes = _with_parts(runs, design, seed)
    runs, job_notes = _usable_jobs(runs, design)
    classes = _classes(runs, design)
    design = replace(design, classes=classes)
    is_judged_campaign = traces.record.get("campaign") == "uchampion"
    follows_paper = is_judged_campaign and target == "runtime_s" and not named and not tune
    return runs, replace(
        design,
        parameters=_choose_parameters(runs, design, tune),
        new_job=_choose_new_job(runs, design, new_job),
        judged_jobs=_complete_paper_jobs(runs, design) if follows_paper else [],
        evidence="emulated" if set(classes) <= set(CLASSES) else "measured",
        notes=[*notes, *part_notes, *job_notes],
    )


def _choose_configuration(
    runs: pd.DataFrame, target: str, named: list[str], machine: str | None, is_table: bool
) -> tuple[pd.DataFrame, list[str]]:
    if not is_table:
        chosen = ["input_share", "cores", *named] if named else CONFIGURATION
        chosen = [name for name in chosen if name in runs and name not in ("input_mb", "input_bytes")]
    else:
        chosen = named or study_features.default_features(runs, target, machine)
        size = study_features.size_column(runs)
        if size and size != target:
            runs, size_feature = study_features.with_input_share(runs, size)
            chosen = [size_feature, *(name for name in chosen if name != size)]
    not_configuration = ("job", "cpu_model", machine, target)
    configuration = [name for name in dict.fromkeys(chosen) if name not in not_configuration]
    if not configuration:
        raise MissingRunsError(
            "No setting varies within a job. Measure several, such as numbers of nodes or reducers, or name "
            "their columns with the parameter features."
        )
    return runs, configuration


def _usable_runs(runs: pd.DataFrame, design: Design) -> tuple[pd.DataFrame, list[str]]:
    """The runs that have every feature, and a target of which the models can take the logarithm."""
    runs = study_features.fill_unused_features(runs, design.features)
    runs[design.machine] = runs[design.machine].map(str, na_action="ignore")
    runs[design.target] = numbers(runs[design.target], "The target must be a number.")
    is_usable = runs[design.features].notna().all(axis="columns") & (runs[design.target] > 0)
    if not is_usable.any():
        raise MissingRunsError(
            f"No run has a {design.target} above 0 and all of {', '.join(design.features)}. Fill them in, or name "
            "other features."
        )
    left_out = (~is_usable).sum()
    notes = (
        [f"Runs left out for a blank feature, or no {design.target} above 0: {left_out}."] if left_out else []
    )
    return runs[is_usable].reset_index(drop=True), notes


def _with_parts(runs: pd.DataFrame, design: Design, seed: int) -> tuple[pd.DataFrame, list[str]]:
    """Keep the parts of each job that has them. Of any other job, hold out whole configurations at random."""
    part = runs["part"].astype(object) if "part" in runs else pd.Series("", runs.index, dtype=object)
    number = runs.groupby(design.configuration).ngroup()
    # One order for all jobs, so that jobs with the same configurations hold out the same ones.
    order = np.random.default_rng(seed).permutation(number.max() + 1)
    rank = pd.Series(order[number], runs.index)

    notes = []
    jobs = []
    for _, rows in runs.assign(part=part).groupby("job", observed=True):
        if not {"training", "pool"} <= set(rows["part"]):
            rows = _hold_out(rows, rank, design)
            notes = ["The pool, on which the models are tested, is a random third of a job's configurations."]
        rows = rows[rows["part"].isin(PARTS)]
        is_test = rows["part"].isin(["default", "pool"])
        at_test_configuration = number[rows.index].isin(number[rows.index][is_test])
        jobs.append(rows[is_test | ~at_test_configuration])
    return pd.concat(jobs).sort_index(), notes


def _hold_out(runs: pd.DataFrame, rank: pd.Series, design: Design) -> pd.DataFrame:
    """Split one job's runs, other than those labelled "default" or "profile", into "training" and "pool"."""
    is_labelled = runs["part"].isin(["default", "profile"])
    free = runs[~is_labelled]
    position = rank[free.index].rank(method="dense")
    in_pool = position <= max(1, round(POOL_SHARE * position.nunique()))

    # An SVR cannot predict a category that it has not met, or the first 0 of a feature.
    for name in design.features:
        learned = free.loc[~in_pool, name]
        is_new = (free[name] <= 0) & (learned > 0).all() if is_amount(learned) else ~free[name].isin(learned)
        in_pool &= ~position.isin(position[is_new])
    return pd.concat([runs[is_labelled], free.assign(part=np.where(in_pool, "pool", "training"))])


def _usable_jobs(runs: pd.DataFrame, design: Design) -> tuple[pd.DataFrame, list[str]]:
    usable = []
    too_small = []
    for job, rows in runs.groupby("job", observed=False):
        training = rows[rows["part"] == "training"].drop_duplicates(design.configuration)
        if len(training) >= MIN_TRAINING_CONFIGURATIONS and (rows["part"] == "pool").any():
            usable.append(job)
        else:
            too_small.append(job)
    advice = (
        f"A job needs at least {MIN_TRAINING_CONFIGURATIONS + 1} configurations of "
        f"{', '.join(design.configuration)}, so that one can be held out."
    )
    if not usable:
        raise MissingRunsError(f"{advice} Measure more, or name other features.")

    notes = [f"Left out: {', '.join(too_small)}. {advice}"] if too_small else []
    if len(usable) > MAX_JOBS:
        notes.append(f"Of {len(usable)} jobs, the {MAX_JOBS} with the most runs are studied.")
        usable = list(runs["job"].value_counts()[usable].nlargest(MAX_JOBS).index)
    runs = runs[runs["job"].isin(usable)]
    return runs.assign(job=runs["job"].cat.remove_unused_categories()), notes


def _classes(runs: pd.DataFrame, design: Design) -> list[str]:
    present = set(runs[design.machine])
    if present <= set(CLASSES):
        return [name for name in CLASSES if name in present]
    return fastest_first(runs, design)


def _choose_parameters(runs: pd.DataFrame, design: Design, tune: str | Sequence[str]) -> list[str]:
    named = [name for name in named_features(runs, tune, design.target) if name != design.machine]
    for name in named:
        if name not in design.configuration:
            features = ", ".join(design.configuration)
            raise InputError(
                f"tune names {name}, which is not one of the features ({features}). Add it to them."
            )
    if tune:
        return named
    usual = [name for name in design.configuration if name in USUAL_PARAMETERS]
    if usual or design.has_classes:
        return usual
    return [name for name in design.configuration if name == column_with(runs, Role.NODES)]


def _choose_new_job(runs: pd.DataFrame, design: Design, typed: str) -> str:
    jobs = list(runs["job"].cat.categories)
    if typed:
        named = match_name(JOBS.get(typed.lower(), typed), jobs, kind="job")
        return named if len(jobs) > 1 else ""
    if len(jobs) == 1:
        return ""
    cells = runs.drop_duplicates(["job", *design.features])
    is_shared = cells.duplicated(design.features, keep=False)
    shared_counts = is_shared.groupby(cells["job"], observed=True).sum()
    return AD_HOC_JOB if shared_counts.get(AD_HOC_JOB, 0) else str(shared_counts.idxmax())


def _complete_paper_jobs(runs: pd.DataFrame, design: Design) -> list[str]:
    """The paper's jobs that have every part on every class."""
    present = runs.drop_duplicates(["job", "part", design.machine])["job"].value_counts()
    needed = len(PARTS) * len(design.classes)
    return [job for job in JOBS.values() if design.has_classes and present.get(job, 0) == needed]
