"""Turn a campaign, or a user's own table, into what a paper's notebooks study. docs/papers.md has the rules.

A *setting* is one combination of the features' values. A *part* is a group of runs with one purpose, such as the
grid that a model is fitted on. A *cell* is the mean of the repeats of one job at one setting.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from repro import quadratic
from repro.errors import MissingRunsError
from repro.metrics import MIN_SAMPLE_SIZE, TAIL
from repro.tables import study_columns
from repro.tables.columns import HADOOP_NAMES, match_name
from repro.tables.meanings import column_with, is_amount, is_running_time, unit_of
from repro.tables.roles import Role
from repro.tables.values import numbers, statuses
from repro.traces import Traces, read_traces

# The papers' spelling of their jobs, in the order in which the figures show them.
JOBS = {
    "grep": "Grep",
    "wordcount": "WordCount",
    "exim": "Exim",
    "invertedindex": "Inverted Index",
    "randomwriter": "RandomWriter",
    "terasort": "TeraSort",
}
TASKS = ["mappers", "reducers"]
# The notebooks use these as they are, where the runs have them.
KEPT_COLUMNS = ["run_id", "recording", "map_end_s", "runtime_s", "cpu_s", "read_bytes", "write_bytes"]
# A feature cannot have the name of a column that the notebooks add, or of a function in a formula.
TAKEN_NAMES = [
    *(
        "job",
        "part",
        "actual",
        "input_size",
        "cpu",
        "setting",
        "sd",
        "runs",
        "relative_se",
        "recording",
        "run_id",
    ),
    *(
        "predicted",
        "error_pct",
        "low",
        "high",
        "draw",
        "case",
        "column",
        "choice",
        "C",
        "I",
        "Q",
        "np",
        "Intercept",
    ),
]
WHAT_TO_MEASURE = {
    "grid": "The quadratic needs three values of each numeric feature, which do not all change together: five "
    "settings of one feature, or seven of two. Measure those at one input size, as `repro measure` does, or name "
    "your columns with the parameter features.",
    "scaling": "Run one setting at three input sizes or more, and record each in input_bytes.",
}
HELD_OUT_SHARE = 0.3  # Rizvandi et al. test on 30 of their 94 settings.
MAX_CHOSEN_FEATURES = 3  # for the quadratic
SIZE_TOLERANCE = 0.05  # A sample of a file, or the next day's log, is seldom of exactly the same size.
MIN_SIZES = 3  # Two sizes always lie on a line.
MIN_TRAINING_SETTINGS = 3  # An SVR needs them.
MAX_JOBS = 24  # for U-CHAMPION. Each takes several searches, and a panel in most figures.


@dataclass(frozen=True)
class Study:
    """Some jobs' succeeded runs, sorted into the parts of a paper's protocol.

    Attributes:
        traces: the campaign or table that they come from.
        runs: a row for each run, with its `job`, `part`, the features, and the target as `actual`.
        cells: the means of the repeats, as from `cell_means`.
        features: the columns that make a setting, under names that can stand in a formula.
        labels: the text for an axis of each feature, of `actual` and of `input_size`.
        quantity: the target in words, such as "total CPU".
        is_judged: whether the runs ask the paper's own question, so that its claims get verdicts.
        evidence: "measured", or "emulated" if the CPU models are.
        notes: what was chosen or left out, as plain sentences.
    """

    traces: Traces
    runs: pd.DataFrame
    cells: pd.DataFrame
    features: list[str]
    labels: dict[str, str]
    quantity: str
    is_judged: bool
    evidence: str
    notes: list[str]

    def cells_of(self, *parts: str) -> pd.DataFrame:
        """Select the cells of some parts. If there are none, a `MissingRunsError` says what to measure."""
        return _in_parts(self.cells, parts)

    def runs_of(self, *parts: str) -> pd.DataFrame:
        """Select the runs of some parts, as `cells_of` does their cells."""
        return _in_parts(self.runs, parts)

    def job(self, typed: str) -> str:
        """Find the job that the user named. For "" it is TeraSort, or else the one that shares the most settings."""
        jobs = list(self.cells["job"].unique())
        if typed:
            return match_name(JOBS.get(typed.lower(), typed), jobs, kind="job")
        settings = self.cells.drop_duplicates(["job", "setting"])
        shared = settings.duplicated("setting", keep=False).groupby(settings["job"], observed=True).sum()
        return "TeraSort" if "TeraSort" in jobs else shared.idxmax()

    def tunable(self, typed: str) -> list[str]:
        """Find the features that the user lets the optimizer choose. For "", those that leave the work the same."""
        by_label = {self.labels[name]: name for name in self.features}
        if typed:
            return [by_label[match_name(name.strip(), by_label, kind="feature")] for name in typed.split(",")]
        usual = [name for name in self.features if name in ("mappers", "partitions", *HADOOP_NAMES)]
        if usual or self.cells["cpu"].nunique() > 1:
            return usual
        return [
            name for label, name in by_label.items() if label == column_with(self.traces.runs, Role.NODES)
        ]


def _in_parts(table: pd.DataFrame, parts: Sequence[str]) -> pd.DataFrame:
    rows = table[table["part"].isin(parts)]
    if rows.empty:
        raise MissingRunsError(WHAT_TO_MEASURE.get(parts[0], f"There are no runs of the part {parts[0]}."))
    return rows


def cell_means(runs: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Average the repeats of each cell.

    Args:
        runs: runs with `job` and `actual`.
        keys: the other columns in which the repeats of a cell agree.

    Returns:
        A row for each cell, with the mean `actual`, its `sd` and its number of `runs`. `relative_se` is the mean's
        standard error as a fraction of it. A cell has few repeats, so that comes from all of its job's on the same
        CPU model, and is widened as Student's t widens an interval. It is NaN if there are none.
    """
    repeats = runs.groupby(["job", *keys], observed=True)["actual"]
    cells = repeats.agg(actual="mean", sd="std", runs="size").reset_index()
    same_noise = [cells[name] for name in ("job", "cpu") if name in cells]
    degrees = cells["runs"] - 1
    squares = (
        (degrees * (cells["sd"] / cells["actual"]) ** 2).groupby(same_noise, observed=True).transform("sum")
    )
    degrees = degrees.groupby(same_noise, observed=True).transform("sum")
    widening = special.stdtrit(degrees, TAIL) / special.ndtri(TAIL)
    return cells.assign(relative_se=widening * np.sqrt(squares / degrees / cells["runs"]))


def hold_out(runs: pd.DataFrame, design: np.ndarray, seed: int) -> np.ndarray:
    """Choose about 30% of one job's settings to test on, each with all its runs.

    Args:
        runs: the job's runs, with `setting`. Jobs with the same settings hold out the same ones.
        design: a row for each run, with what the model must be able to learn, such as the quadratic's terms.
            Enough settings to fix all of these, and one more, are never held out.
        seed: the seed of the choice. It does not depend on the order of the rows.

    Returns:
        Whether each run is held out.
    """
    positions = runs.groupby("setting").indices
    full_rank = quadratic.rank(design)
    kept = design[:0]
    spare = []
    for setting in np.random.default_rng(seed).permutation(sorted(positions)):
        with_setting = np.vstack([kept, design[positions[setting]]])
        if quadratic.rank(kept) < min(full_rank, quadratic.rank(with_setting)):
            kept = with_setting
        else:
            spare.append(setting)
    wanted = max(round(HELD_OUT_SHARE * len(positions)), min(MIN_SAMPLE_SIZE, len(positions) // 3))
    return runs["setting"].isin(spare[1:][::-1][:wanted]).to_numpy()


def read_cpu_study(
    traces: str | Path,
    target: str = "",
    features: str | Sequence[str] = "",
    seed: int = 0,
    **table_options: Any,
) -> Study:
    """Read runs for Rizvandi et al. 2012, in the parts "grid", "unseen", "scaling" and "unseen_size".

    Args:
        traces: a campaign's folder, or a runs table.
        target: the column to predict. The default is total CPU, or else the running time. Cycles become billions.
        features: the settings to predict it from, as a list or as in "executors,partitions". The default is
            mappers and reducers, or else up to three numeric settings.
        seed: the seed by which settings are held out, if the runs have no `part`.
        table_options: for a table, the `decimal`, `encoding` and `columns` of `repro.read_runs`.

    Returns:
        The study. Its runs and cells have `input_size` too. A campaign keeps its parts "nodes" and "cores".

    Raises:
        InputError: the traces cannot be read, a named column is missing, or the target does not hold numbers.
        MissingRunsError: no run can be used, or a feature holds text. Only this paper's notebooks are then skipped.
    """
    source = read_traces(traces, **table_options)
    table = succeeded_runs(source)
    cpu_columns = study_columns.total_cpu_columns(table)
    target = study_columns.choose_target(table, target, [*cpu_columns, "runtime_s"])
    named = study_columns.named_columns(table, features, target)
    for name in named:
        if not is_amount(table[name]):
            raise MissingRunsError(
                f"The quadratic takes numeric features only, and {name} holds text. Leave it out."
            )
    size = study_columns.size_column(table, target)
    on_grid = table[table["part"] == "grid"] if (table["part"] == "grid").any() else table
    settings = study_columns.setting_columns(on_grid, target)
    chosen = named or _quadratic_features(on_grid, settings)
    table, notes = _usable_runs(source, table, target, [*chosen, *filter(None, [size])])

    # The method keeps the machines and the input fixed. They may vary only if no job has enough runs otherwise.
    sizes, size_label = study_columns.input_sizes(table, size)
    sizes = sizes.groupby(table["job"], observed=True).transform(_merge_near_sizes)
    cluster = study_columns.cluster_columns(table, target, chosen)
    table = table.assign(
        _cluster=_number_groups(table, cluster),
        _size=0 if size in chosen else sizes,
        _setting_but_size=_number_groups(table, [name for name in chosen if name != size]),
    )
    if chosen and not _has_grid(table, chosen):
        if _has_grid(table.assign(_cluster=0), chosen):
            table = table.assign(_cluster=0)
            notes.append(
                f"Runs with different {' and '.join(cluster)} are pooled, since no one value has enough."
            )
        elif size and not named and _has_grid(table.assign(_size=0), [*chosen, size]):
            table = table.assign(_size=0)
            chosen = [*chosen, size]
            notes.append(f"No input size has enough settings, so {size} is a feature too.")

    runs, labels = _study_runs(table, target, chosen)
    runs = runs.astype(dict.fromkeys(labels, float)).assign(input_size=sizes)
    machines = [
        name for name in ("nodes", "cores") if name in table and name not in runs and not source.is_table
    ]
    runs = runs.join(table[["_cluster", "_size", "_setting_but_size", *machines]])
    runs = pd.concat([_cpu_parts(rows, list(labels), seed) for _, rows in runs.groupby("job", observed=True)])
    ignored = [name for name in settings if name not in [*chosen, *cluster]]
    notes += _cpu_notes(
        table, runs, [name for name in [size, *cluster] if name and name not in chosen], ignored
    )

    quantity, unit = _describe_target(table, target)
    if target in ("cpu_cycles_raw", "cpu_cycles"):
        runs["actual"] /= 1e9
        unit = "10⁹ cycles"
    is_judged = target in cpu_columns and sorted(chosen) == TASKS
    if not is_judged:
        notes.append(
            "Rizvandi et al. make their claims about total CPU against mappers and reducers. These runs give "
            f"{quantity} against {' and '.join(chosen) or 'the input'}, so they get findings and no verdict."
        )
    runs = runs.reset_index(drop=True)
    cells = cell_means(runs, ["part", "setting", *labels, "input_size", *machines])
    axes = {"actual": _axis_label(quantity, unit), "input_size": size_label}
    return Study(source, runs, cells, list(labels), labels | axes, quantity, is_judged, "measured", notes)


def _quadratic_features(runs: pd.DataFrame, settings: Sequence[str]) -> list[str]:
    """Mappers and reducers if they vary, and otherwise the numeric settings that a quadratic can tell apart."""
    numeric = [name for name in settings if is_amount(runs[name])]
    if set(TASKS) <= set(numeric) and quadratic.can_be_fitted(runs[TASKS].dropna()):
        return TASKS
    features: list[str] = []
    for name in numeric:
        if len(features) < MAX_CHOSEN_FEATURES and quadratic.can_be_fitted(runs[[*features, name]].dropna()):
            features.append(name)
    return features


def _merge_near_sizes(sizes: pd.Series) -> pd.Series:
    """Give the sizes that are within 5% of a smaller one their mean, going from the smallest up."""
    group_of = {}
    smallest = -np.inf
    for size in np.sort(sizes.unique()):
        if size > smallest * (1 + SIZE_TOLERANCE):
            smallest = size
        group_of[size] = smallest
    return sizes.groupby(sizes.map(group_of)).transform("mean")


def _has_grid(runs: pd.DataFrame, features: Sequence[str]) -> bool:
    """Whether some job has enough settings, on one cluster and input, to fit the quadratic and to test it."""
    groups = runs.groupby(["job", "_cluster", "_size"], observed=True)
    return any(quadratic.can_be_fitted(rows[list(features)], spare=2) for _, rows in groups)


def _cpu_parts(runs: pd.DataFrame, features: list[str], seed: int) -> pd.DataFrame:
    """One job's runs with their parts. A run can be there twice: on the grid, and as a point of the scaling law."""
    is_labelled = runs["part"].isin(["grid", "unseen", "scaling"]).any()
    is_main = runs["part"].isin(["grid", "unseen"])
    if not is_main.any():
        is_main = runs["part"] != "scaling"
    main = _most_varied(runs[is_main], fixed=["_cluster", "_size"], varied="setting")
    grid = main[main["part"] == "grid"]
    unseen = main[(main["part"] == "unseen") & ~main["setting"].isin(grid["setting"])]
    if quadratic.can_be_fitted(grid[features]) and not unseen.empty:
        parts = [grid, unseen]
    elif quadratic.can_be_fitted(main[features], spare=2):
        is_held_out = hold_out(main, quadratic.design_matrix(main[features]), seed)
        parts = [main.assign(part=np.where(is_held_out, "unseen", "grid"))]
    else:
        parts = []
    if is_labelled:
        return pd.concat([*parts, runs[~is_main]]).sort_index()

    if parts:
        runs = runs[runs["_cluster"].isin(main["_cluster"])]
    scaling = _most_varied(runs, fixed=["_cluster", "_setting_but_size"], varied="input_size")
    if scaling["input_size"].nunique() >= MIN_SIZES:
        others = runs[~runs["setting"].isin(scaling["setting"]) & ~runs["_size"].isin(main["_size"])]
        tests = [others.assign(part="unseen_size")] if parts else []
        parts += [scaling.assign(part="scaling"), *tests]
    return pd.concat(parts) if parts else runs[:0]


def _most_varied(runs: pd.DataFrame, fixed: list[str], varied: str) -> pd.DataFrame:
    """Among the groups of runs that agree in the `fixed` columns, the one with the most values of `varied`."""
    groups = (rows for _, rows in runs.groupby(fixed))
    return max(groups, key=lambda rows: (rows[varied].nunique(), len(rows)), default=runs)


def _cpu_notes(table: pd.DataFrame, runs: pd.DataFrame, fixed: list[str], ignored: list[str]) -> list[str]:
    """Say which of a table's runs and columns the quadratic does not use."""
    main = table.loc[runs.index[runs["part"].isin(["grid", "unseen"])]]
    if main.empty:
        return []
    notes = []
    left_out = [job for job in table["job"].unique() if job not in set(main["job"])]
    if left_out:
        notes.append(
            f"The quadratic leaves out {', '.join(left_out)}, with too few settings at one input size."
        )
    usable = table["job"].isin(main["job"]) & ~table["part"].isin(
        ["scaling", "unseen_size", "nodes", "cores"]
    )
    if len(main) < usable.sum():
        firsts = main.drop_duplicates("job")
        kept = "".join(f" Its {name} is {' or '.join(map(str, firsts[name].unique()))}." for name in fixed)
        notes.append(
            f"The quadratic uses {len(main)} of {usable.sum()} runs: each job's at the input size and on the "
            f"machines with the most settings, and no test run at a setting of the grid.{kept}"
        )
    if ignored:
        notes.append(
            f"These columns vary too, and the quadratic ignores them: {', '.join(ignored)}. The effect of a setting "
            "counts as noise until you keep only its runs at one value or, for a number, add it to the features."
        )
    return notes


def read_uchampion_study(
    traces: str | Path,
    target: str = "",
    features: str | Sequence[str] = "",
    seed: int = 0,
    corrected: bool = False,
    **table_options: Any,
) -> Study:
    """Read runs for Pettijohn et al. 2014, in the parts "training", "profile", "pool" and "default".

    Args:
        traces: a campaign's folder, or a runs table.
        target: the column to predict. The default is the running time, or else total CPU.
        features: the settings to predict it from, as a list or as in "executors,partitions". The default is all
            that look like settings. The input's size is always added.
        seed: the seed by which settings are held out, for a job that has no parts "training" and "pool".
        corrected: whether a campaign's times are corrected for the drift of its host's speed.
        table_options: for a table, the `decimal`, `encoding` and `columns` of `repro.read_runs`.

    Returns:
        The study. Its runs and cells have `cpu` too: the CPU model or instance type, as a category that is
        ordered by the training runs, fastest first.

    Raises:
        InputError: the traces cannot be read, or a named column is missing.
        MissingRunsError: the runs are too few, or are of one job on one kind of machine.
    """
    source = read_traces(traces, **table_options)
    table = succeeded_runs(source)
    if corrected and not source.is_table:
        table = table.assign(runtime_s=table["runtime_corrected_s"], cpu_s=table["cpu_corrected_s"])
    cpu = study_columns.cpu_column(table)
    if cpu is None and table["job"].nunique() == 1:
        raise MissingRunsError(
            "U-CHAMPION compares CPU models and jobs, and these runs have one of each. Measure a second job at "
            "the same settings, or this job on a second cpu_model or instance_type."
        )
    target = study_columns.choose_target(
        table, target, ["runtime_s", *study_columns.total_cpu_columns(table)]
    )
    table, chosen = _uchampion_features(table, target, features, cpu)
    table, notes = _usable_runs(source, table, target, [*chosen, *filter(None, [cpu])])

    runs, labels = _study_runs(table, target, chosen)
    runs["cpu"] = table[cpu].astype(str) if cpu else "one machine"
    runs = pd.concat(
        [_uchampion_parts(rows, list(labels), seed) for _, rows in runs.groupby("job", observed=True)]
    )
    advice = (
        f"A job needs at least {MIN_TRAINING_SETTINGS + 1} settings of {', '.join(chosen)}, to test on one."
    )
    if runs.empty:
        raise MissingRunsError(f"{advice} Measure more, or name other features.")
    runs = runs[runs["job"].isin(runs["job"].value_counts().index[:MAX_JOBS])]
    left_out = [job for job in table["job"].unique() if job not in set(runs["job"])]
    if left_out:
        notes.append(f"U-CHAMPION leaves out {', '.join(left_out)}. {advice} It takes up to {MAX_JOBS} jobs.")

    runs["cpu"] = pd.Categorical(runs["cpu"], _fastest_first(runs), ordered=True)
    quantity, unit = _describe_target(table, target)
    is_judged = not source.is_table and target == "runtime_s" and cpu is not None
    if not is_judged:
        notes.append(
            "Pettijohn et al. make their claims about running time in their own protocol, on several CPU models. "
            "So these runs get findings and no verdict."
        )
    evidence = "emulated" if runs["cpu"].str.startswith("emulated-").all() else "measured"
    cells = cell_means(runs, ["part", "setting", *labels, "cpu"])
    axes = {"actual": _axis_label(quantity, unit)}
    return Study(source, runs, cells, list(labels), labels | axes, quantity, is_judged, evidence, notes)


def _uchampion_features(
    runs: pd.DataFrame, target: str, typed: str | Sequence[str], cpu: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Choose the features other than the CPU, and make them comparable between the jobs."""
    size = study_columns.size_column(runs, target)
    nodes = column_with(runs, Role.NODES)
    chosen = study_columns.named_columns(runs, typed, target)
    if not chosen:
        described_by = [[name for name in names if name] for names in ([cpu, nodes], [size])]
        for name in study_columns.setting_columns(runs, target):
            if name == nodes or not any(
                study_columns.restates(runs, name, others) for others in described_by
            ):
                chosen.append(name)
    chosen = [name for name in chosen if name not in ("job", cpu, size)]

    runs = runs.copy()
    if size and study_columns.varies(runs, size):
        largest = runs.groupby("job", observed=True)[size].transform("max")
        runs["input_share"] = (runs[size] / largest).map("{:.3g}".format).astype(float)
        chosen.insert(0, "input_share" if runs["input_share"].nunique() < runs[size].nunique() else size)
    if not chosen:
        raise MissingRunsError(
            "No setting varies within a job. Measure several, such as numbers of nodes or reducers, or name "
            "their columns with the parameter features."
        )
    for name in chosen:  # A job that never has a feature, such as another job's iterations, gets a constant.
        is_unused = runs.groupby("job", observed=True)[name].transform("count") == 0
        if is_amount(runs[name]):
            runs[name] = runs[name].astype(float).mask(is_unused, 0)
        else:
            runs[name] = runs[name].map(str, na_action="ignore").astype(object).mask(is_unused, "none")
    return runs, chosen


def _uchampion_parts(runs: pd.DataFrame, features: list[str], seed: int) -> pd.DataFrame:
    """One job's runs with their parts, or none if they are too few. No setting is both learnt and tested."""
    if not {"training", "pool"} <= set(runs["part"]):
        is_free = ~runs["part"].isin(["default", "profile"])
        free = runs[is_free]
        # An SVR cannot predict a category that it has not met.
        categories = free[[*features, "cpu"]].select_dtypes(exclude="number")
        is_held_out = hold_out(free, pd.get_dummies(categories).to_numpy(dtype=float), seed)
        runs = pd.concat([runs[~is_free], free.assign(part=np.where(is_held_out, "pool", "training"))])
    tests = runs[runs["part"].isin(["default", "pool"])]
    known = runs[runs["part"].isin(["training", "profile"]) & ~runs["setting"].isin(tests["setting"])]
    is_enough = known["setting"].nunique() >= MIN_TRAINING_SETTINGS and (tests["part"] == "pool").any()
    return pd.concat([known, tests]).sort_index() if is_enough else runs[:0]


def _fastest_first(runs: pd.DataFrame) -> list[str]:
    """Order the CPU models by how their training runs compare with the others of the same job and setting."""
    logs = np.log(runs["actual"]).where(runs["part"].isin(["training", "profile"]))
    excess = logs - logs.groupby([runs["job"], runs["setting"]], observed=True).transform("mean")
    return list(excess.groupby(runs["cpu"]).mean().sort_values(kind="stable").index)


def succeeded_runs(traces: Traces) -> pd.DataFrame:
    """Select the runs that succeeded. `job` becomes an ordered category, with the papers' jobs first.

    Raises:
        MissingRunsError: no run succeeded.
    """
    runs = traces.runs[statuses(traces.runs) == "succeeded"].reset_index(drop=True)
    if runs.empty:
        raise MissingRunsError(f"No run in {traces.folder.name} succeeded. Mend the job, and measure again.")
    runs = runs.assign(job=runs.get("job"), part=runs.get("part"))
    names = runs["job"].fillna("the job").astype(str)
    jobs = names.str.lower().map(JOBS).fillna(names)
    order = [job for job in JOBS.values() if job in set(jobs)] + sorted(set(jobs) - set(JOBS.values()))
    return runs.assign(job=pd.Categorical(jobs, order, ordered=True))


def _usable_runs(
    source: Traces, runs: pd.DataFrame, target: str, columns: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The succeeded runs with a target above 0 and all of the columns, and sentences on any others."""
    values = numbers(runs[target], "Correct it, or name another column with the parameter target.")
    is_complete = (values > 0) & runs[columns].notna().all(axis="columns")
    needed = f"{target} above 0, or a value of {' or '.join(dict.fromkeys(columns)) or 'a setting'}"
    if not is_complete.any():
        raise MissingRunsError(f"Every succeeded run lacks {needed}. Record them, or name other features.")

    notes = []
    if len(runs) < len(source.runs):
        notes.append(
            f"Left out {len(source.runs) - len(runs)} of {len(source.runs)} runs, which did not succeed."
        )
    if not is_complete.all():
        notes.append(f"Left out {(~is_complete).sum()} of {len(runs)} succeeded runs, which lack {needed}.")
    setting = "" if source.is_table else source.record["settings"]["protocol"]["setting"]
    if setting in ("quick", "tiny"):
        notes.append(
            f"These traces have the {setting} setting, whose runs are too few and small to trust a verdict."
        )
    return runs[is_complete], notes


def _study_runs(table: pd.DataFrame, target: str, features: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns that the notebooks use, and the table's name for each feature."""
    labels = study_columns.formula_names(features, TAKEN_NAMES)
    runs = table.filter(["job", "part", *KEPT_COLUMNS]).assign(
        **{name: table[labels[name]] for name in labels}
    )
    return runs.assign(actual=table[target].astype(float), setting=_number_groups(table, features)), labels


def _number_groups(runs: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Number the runs so that those which agree in all the columns have the same number."""
    if not columns:
        return pd.Series(0, index=runs.index)
    return runs.groupby(list(columns), dropna=False, observed=True).ngroup()


def _describe_target(runs: pd.DataFrame, target: str) -> tuple[str, str]:
    """The target in words, and its unit."""
    unit = unit_of(runs, target) or ""
    if target in study_columns.total_cpu_columns(runs):
        return "total CPU", unit
    return "running time" if target == "runtime_s" or is_running_time(runs, target) else target, unit


def _axis_label(quantity: str, unit: str) -> str:
    text = quantity[0].upper() + quantity[1:]
    return f"{text} ({unit})" if unit else text
