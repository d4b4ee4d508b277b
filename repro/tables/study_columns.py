"""Which columns of a runs table the papers' notebooks take as the target, the settings, the input and the CPU."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Sequence

import pandas as pd

from repro.errors import InputError, MissingRunsError
from repro.tables.cells import base_amount, is_size_unit
from repro.tables.columns import HADOOP_NAMES, match_name
from repro.tables.meanings import (
    column_with,
    columns_with,
    is_amount,
    job_like_columns,
    may_be_setting,
    unit_of,
)
from repro.tables.roles import Role, header_of
from repro.tables.values import MIN_FILLED, numbers, usual_features

CLUSTER_ROLES = (Role.NODES, Role.MACHINE, Role.CORES, Role.MEMORY)
# A campaign's runs.csv has these besides its settings.
CAMPAIGN_COLUMNS = [
    *(
        "part",
        "recording",
        "samples",
        "probe_us",
        "map_end_s",
        "map_cycles",
        "reduce_cycles",
        "cpu_cycles_raw",
    ),
    *(
        "runtime_corrected_s",
        "cpu_corrected_s",
        "read_bytes",
        "write_bytes",
        "peak_heap_bytes",
        "peak_rss_bytes",
    ),
]
BYTES_PER_MB = 1e6


def total_cpu_columns(runs: pd.DataFrame) -> list[str]:
    """List the columns of a run's total CPU. Cycles by the paper's formula come first."""
    named = header_of(runs).named("total_cpu")
    return [name for name in dict.fromkeys(["cpu_cycles_raw", "cpu_cycles", "cpu_s", *named]) if name in runs]


def choose_target(runs: pd.DataFrame, typed: str, usual: Sequence[str]) -> str:
    """Find the column that the user named, or else the first of the usual ones that most runs have."""
    if typed:
        name = match_name(typed, runs.columns)
        numbers(runs[name], "The target must be a number.")
        return name
    filled = runs.filter(usual).notna().mean()
    if not filled.any():
        raise MissingRunsError(
            "The runs have no column runtime_s, cpu_s or cpu_cycles. Measure one, or name yours with the "
            "parameter target, as in target=seconds."
        )
    return str(filled.clip(upper=1 / 2).idxmax())


def named_columns(runs: pd.DataFrame, typed: str | Sequence[str], target: str) -> list[str]:
    """Find the table's spelling of the features in a list, or in a text such as "executors,partitions"."""
    items = typed.split(",") if isinstance(typed, str) else typed
    names = [match_name(name.strip(), runs.columns) for name in items if name.strip()]
    if target in names or len(set(names)) < len(names):
        raise InputError(f"Name each feature once, and not the target {target} itself.")
    return names


def size_column(runs: pd.DataFrame, target: str) -> str | None:
    """Name the column of the input's size. A campaign's input_mb is the planned size, which its repeats share."""
    names = [name for name in columns_with(runs, Role.SIZE) if name != target]
    filled = [name for name in names if (runs[name] > 0).mean() >= MIN_FILLED]
    return min(filled, key=lambda name: name != "input_mb", default=None)


def input_sizes(runs: pd.DataFrame, size: str | None) -> tuple[pd.Series, str]:
    """Give each run's input size, in MB if its unit is known, and the label for an axis."""
    if size is None:
        return pd.Series(1.0, index=runs.index), "Input"
    unit = unit_of(runs, size)
    if unit and is_size_unit(unit):
        return runs[size] * (base_amount(unit) / BYTES_PER_MB), "Input (MB)"
    return runs[size].astype(float), size


def cpu_column(runs: pd.DataFrame) -> str | None:
    """Name the column of CPU models or, if those do not vary, of instance types. None if neither varies."""
    names = ["cpu_model", column_with(runs, Role.MACHINE)]
    return next((name for name in names if name in runs and runs[name].nunique() > 1), None)


def cluster_columns(runs: pd.DataFrame, target: str, features: Sequence[str]) -> list[str]:
    """List the columns that describe the machines and vary within a job, unless they only restate a feature."""
    names = dict.fromkeys(["cpu_model", *(column_with(runs, role) for role in CLUSTER_ROLES)])
    varying = [name for name in names if name and name in runs and name != target and varies(runs, name)]
    return [name for name in varying if not any(restates(runs, name, [feature]) for feature in features)]


def setting_columns(runs: pd.DataFrame, target: str) -> list[str]:
    """List the columns that vary within a job and look like settings, other than the input's size.

    A setting has a known name or values that repeat, as a measured result seldom does. If no column has either,
    as when each value of one setting was run once, every column of numbers that varies is taken.
    """
    others = {target, *CAMPAIGN_COLUMNS, *columns_with(runs, Role.SIZE), *job_like_columns(runs)}
    candidates = [name for name in may_be_setting(runs) if name not in others and varies(runs, name)]
    known = {
        "mappers",
        *HADOOP_NAMES,
        *usual_features(runs),
        *(column_with(runs, role) for role in CLUSTER_ROLES),
    }
    filled = [name for name in candidates if _is_filled(runs, name)]
    likely = [name for name in filled if name in known or _repeats(runs, [name])]
    return likely or [name for name in filled if is_amount(runs[name])]


def varies(runs: pd.DataFrame, name: str) -> bool:
    """Tell whether a column has several values within some job."""
    return bool(runs.groupby("job", observed=True)[name].nunique().max() > 1)


def restates(runs: pd.DataFrame, name: str, others: Sequence[str]) -> bool:
    """Tell whether a column follows from some others, as the total memory does from the nodes and their type."""
    if name in others:
        return True
    return _repeats(runs, others) and runs.groupby(["job", *others], observed=True)[name].nunique().max() <= 1


def _repeats(runs: pd.DataFrame, names: Sequence[str]) -> bool:
    """Whether at least half of the runs repeat their job's earlier values of these columns."""
    return bool(runs.dropna(subset=names).duplicated(["job", *names]).mean() >= 1 / 2)


def _is_filled(runs: pd.DataFrame, name: str) -> bool:
    """Whether most runs have a value, among the jobs that use the column at all."""
    is_used = runs.groupby("job", observed=True)[name].transform("count") > 0
    return bool(runs.loc[is_used, name].notna().mean() >= MIN_FILLED)


def formula_names(names: Sequence[str], taken: Collection[str]) -> dict[str, str]:
    """Give each column a name that is not `taken` and can stand in a formula, so no user's text is read as code.

    The result has the columns by their new names, such as "spark.executor.cores" by "spark_executor_cores".
    """
    renamed: dict[str, str] = {}
    for name in names:
        word = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name)).strip("_")
        word = word if word.isidentifier() else re.sub(r"\W", "", f"x_{word}", flags=re.ASCII)
        while word in taken or word in renamed or keyword.iskeyword(word):
            word += "_"
        renamed[word] = name
    return renamed
