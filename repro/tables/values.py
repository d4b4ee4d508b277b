"""Take the rows and the features that a model needs out of a runs table, or say why they cannot be used."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from repro.errors import AssumptionWarning, DataWarning, InputError, choices, option
from repro.tables.columns import STATUSES, USUAL_FEATURES
from repro.tables.meanings import (
    column_with,
    columns_with,
    feature_with,
    holds_mostly_numbers,
    is_amount,
    is_profile,
    is_running_time,
    job_like_columns,
    may_be_setting,
    settled_roles,
)
from repro.tables.roles import Role, header_of, kind_of

CLUSTER_AND_INPUT = (Role.SIZE, Role.NODES, Role.MACHINE)
MIN_FILLED = 0.8  # A feature with more blanks would cost too many runs.
MIN_RUNS_FOR_REMARK = 4  # In fewer runs, a real category may also have no value twice.
# Arguments, addresses and sentences are no categories, and may hold a password.
FREE_TEXT = r"\w=|://|(?:^|\s)--?[a-zA-Z]\S*\s|(?:\S+\s+){5}|.{60}"
# A real setting never explains the target this well, as a share of it, since runs have noise.
MAX_ROUNDING_ERROR = 0.02
MIN_WHOLE_RESULT = 1000  # Smaller results, such as a speedup, have fractions.
# Runs of one setting whose typical times differ by this factor are not the same job with noise.
DIFFERENT_JOB_FACTOR = 1.5
USER_STACK_LEVEL = 4


def numbers(column: pd.Series, advice: str) -> np.ndarray:
    """Convert a column to floats, with NaN for a blank. Any other value is an error that ends with the `advice`."""
    if column.dtype.kind in "mM":
        raise InputError(f"{column.name} holds dates or durations, not plain numbers. {advice}")
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    is_wrong = column.notna().to_numpy() & ~np.isfinite(values)
    if is_wrong.any():
        position = is_wrong.argmax()
        row = column.index[position]
        value = column.iloc[position]
        raise InputError(f'{column.name} is "{value}" in row {row}, which is not a finite number. {advice}')
    return values


def require_table(runs: object) -> None:
    """Check that the user gave a table, and not, for example, the name of a file."""
    if not isinstance(runs, pd.DataFrame):
        raise InputError(
            f"runs must be a table, not {type(runs).__name__}. Read a file with repro.read_runs."
        )


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> None:
    """Check that a table has each of some columns exactly once."""
    for name in names:
        if name not in table:
            raise InputError(f'The table has no column "{name}". {choices(name, table.columns)}')
        if list(table.columns).count(name) > 1:
            raise InputError(f'The table has two columns named "{name}". Rename one.')


def feature_table(
    table: pd.DataFrame, features: Sequence[str], *, names: Sequence[object] = (), blanks: bool = False
) -> pd.DataFrame:
    """Copy some columns, and refuse values that are infinite, text among numbers, or blank unless `blanks` allows it.

    Text or objects that hold numbers, as `pd.concat` can leave them, become floats. The columns in `names` never do.
    """
    require_columns(table, features)
    result = table[list(features)].copy()
    for name in features:
        column = result[name]
        if not blanks and column.isna().any():
            raise InputError(
                f"{name} is blank in row {column.isna().idxmax()}. Fill it in, or drop that row."
            )
        is_categorical = column.dtype == "category" or name in names
        if pd.api.types.is_numeric_dtype(column):
            numbers(column, "Correct it, or drop that row.")  # This refuses infinite values.
        elif not is_categorical and holds_mostly_numbers(column):
            result[name] = numbers(
                column, 'Most of its values are. Correct it, or use .astype("category") on it.'
            )
    return result


def rows_by_job(table: pd.DataFrame, job: str | None) -> dict[Hashable, np.ndarray]:
    """Find the positions of each job's rows. If `job` names no column, all are of one job, whose name is None."""
    if job is None:
        return {None: np.arange(len(table))}
    return table.groupby(job, observed=True).indices


def statuses(runs: pd.DataFrame) -> pd.Series:
    """Get the status of each run. A blank status, or a table without the column, means "succeeded"."""
    column = runs.get("status", pd.Series("", index=runs.index))
    text = column.astype("string").fillna("").str.strip().str.lower()
    status = text.replace("", "succeeded").astype(object)
    unknown = set(status) - set(STATUSES)
    if unknown:
        raise InputError(f'"{min(unknown)}" is not a status. Write one of: {", ".join(STATUSES)}.')
    return status


def has_failed(runs: pd.DataFrame) -> np.ndarray:
    """Tell for each run whether it failed or was killed. The outcome of an incomplete run is unknown."""
    return statuses(runs).isin(["failed", "killed"]).to_numpy()


def failed_settings(runs: pd.DataFrame, inputs: pd.DataFrame) -> pd.DataFrame:
    """Take the columns of `inputs` from each failed run that has a usable value in all of them."""
    failed = runs.loc[has_failed(runs), list(inputs)].copy()
    for name in inputs:
        if is_amount(inputs[name]):
            values = pd.to_numeric(failed[name], errors="coerce").astype(float)
            failed[name] = values.where(np.isfinite(values))
    return failed.dropna()


def measured(runs: pd.DataFrame, target: str, advice: str) -> np.ndarray:
    """Convert the target to floats, as `numbers` does. A time of 0 or less was not measured, so it is NaN."""
    values = numbers(runs[target], advice)
    return np.where(values > 0, values, np.nan) if _is_time(runs, target) else values


def refuse_clash(features: Sequence[str], added: Sequence[str]) -> None:
    """Check that no feature has the name of a column that an answer adds, which would hide its values."""
    for name in features:
        if name in added:
            raise InputError(
                f'The answer has its own column "{name}", so no feature can be called that. Rename it.'
            )


def usable_runs(runs: pd.DataFrame, target: str) -> pd.DataFrame:
    """Select the succeeded runs whose target is known. A `DataWarning` counts the others."""
    require_table(runs)
    require_columns(runs, [target])
    succeeded = runs[(statuses(runs) == "succeeded").to_numpy()]
    usable = succeeded[~np.isnan(measured(succeeded, target, "The target must be numeric."))]
    if usable.empty:
        raise InputError(f"No succeeded run has a value of {target}, so there is nothing to learn from.")
    if len(usable) < len(runs):
        has_zeros = (pd.to_numeric(succeeded[target]) <= 0).any() and _is_time(runs, target)
        about_zeros = " A time of 0 or less was not measured." if has_zeros else ""
        about_failures = " The failures lower the chance of success." if has_failed(runs).any() else ""
        warnings.warn(
            f"Left out {len(runs) - len(usable)} of {len(runs)} runs: {len(runs) - len(succeeded)} did not "
            f"succeed, and {len(succeeded) - len(usable)} have no {target}.{about_zeros}{about_failures}",
            DataWarning,
            stacklevel=3,
        )
    return usable


def chosen_features(
    runs: pd.DataFrame, target: str, features: Sequence[str] | None, job: str | None
) -> list[str]:
    """Check the features that the user named, or choose the default ones. The `job` column is never one.

    An `AssumptionWarning` says if several jobs are taken as one.
    """
    if features is None:
        require_columns(runs, runs.columns)
        job_columns = [job, *job_like_columns(runs)] if job == "job" else [job]
        candidates = runs.drop(columns=job_columns, errors="ignore")
        features = default_features(candidates, target)
    elif isinstance(features, str):
        features = [features]
    features = [name for name in features if name != job]
    if not features or target in features or len(set(features)) < len(features):
        raise InputError(f"Name at least one feature, each once, and not the target {target} itself.")

    for name in columns_with(runs.loc[:, runs.columns.isin(features)], Role.DATE):
        if not is_amount(runs[name]):
            raise InputError(
                f"{name} holds dates, which are neither amounts nor categories, so it cannot be a feature. "
                "For a trend, add a column that counts the days."
            )
    warn_if_jobs_are_pooled(runs, target, features, job)
    return features


def _is_time(runs: pd.DataFrame, target: str) -> bool:
    return target == "cpu_s" or is_running_time(runs, target)


def default_features(runs: pd.DataFrame, target: str) -> list[str]:
    """List the usual features that vary or, in a table with no usual feature, the user's own settings that do."""
    usual = usual_features(runs)
    varying = [name for name in usual or may_be_setting(runs) if name != target and runs[name].nunique() > 1]
    if not usual:
        varying = [name for name in varying if not _is_remark(runs, name)]
        computed = _computed_from_target(runs, target, varying)
        varying = [name for name in varying if name not in computed]
    if not varying:
        raise InputError(
            f"Found no feature that varies to predict {target} from. Name them with {option('features')}."
        )
    return varying


def usual_features(runs: pd.DataFrame) -> list[str]:
    """List the features that a table has by their standard names or roles. A table in its user's own terms has none."""
    if is_profile(runs):  # Its grid is in its user's terms, whatever else was recorded.
        return []
    present = [name for name in USUAL_FEATURES if name in runs and runs[name].notna().any(axis=None)]
    export = header_of(runs).export
    if export.parameters:
        present += list(runs.filter(regex=export.parameters))
    if not present and not export.headers:
        return []
    wanted = list(CLUSTER_AND_INPUT)
    nodes = column_with(runs, Role.NODES)
    if not present and (nodes is None or runs[nodes].nunique() == 1):
        wanted.append(Role.CORES)  # Many jobs under Slurm get more cores on one node.
    for role in (*CLUSTER_AND_INPUT, Role.CORES, Role.MEMORY):
        name = feature_with(runs, role)
        if name is None or name in present:
            continue
        if role.value in settled_roles(runs) or (role in wanted and runs[name].notna().mean() >= MIN_FILLED):
            present.append(name)
    return present


def _is_remark(runs: pd.DataFrame, name: str) -> bool:
    """Whether a column is free text, or is text that is sometimes blank or never repeats."""
    column = runs[name]
    if is_amount(column) or holds_mostly_numbers(column):
        return False
    if column.isna().any() or (column.is_unique and len(column) >= MIN_RUNS_FOR_REMARK):
        return True
    # A profile's settings may be flags, and a column such as `cpu` has long names.
    is_category = is_profile(runs) or kind_of(name) in ("cores", "machine", "processor")
    return not is_category and bool(column.astype(str).str.contains(FREE_TEXT).any())


def _computed_from_target(runs: pd.DataFrame, target: str, names: list[str]) -> list[str]:
    """The columns that are the target, or its inverse, times powers of the settings, as a speedup or a cost is."""
    table = runs.filter([target, *names]).select_dtypes("number").astype(float)
    table = table.loc[:, (table > 0).any()]
    logs = np.log(table.where(table > 0)).dropna()
    # Such a column seldom has a small whole number, or the same value twice.
    suspects = [
        name
        for name in names
        if name in logs
        and not kind_of(name)
        and ((table[name] % 1 > 0) | (table[name] > MIN_WHOLE_RESULT)).any()
        and logs[name].nunique() > len(logs) / 2
    ]
    settings = logs.drop(columns=[target, *suspects], errors="ignore").assign(_constant=1.0).to_numpy()
    if target not in logs or suspects == names or len(logs) < settings.shape[1] + 2:
        return []
    rest = logs - settings @ np.linalg.lstsq(settings, logs)[0]
    most = min(MAX_ROUNDING_ERROR, rest[target].std() / 4)
    return [
        name for name in suspects if any((rest[name] + sign * rest[target]).std() < most for sign in (1, -1))
    ]


def warn_if_jobs_are_pooled(
    runs: pd.DataFrame, target: str, features: Sequence[str], job: str | None
) -> None:
    """Give an `AssumptionWarning` if runs of several jobs are about to be fitted as one."""
    job_columns = {job, *job_like_columns(runs)}
    if "job" in runs and runs["job"].nunique() > 1 and {job, *features}.isdisjoint(job_like_columns(runs)):
        message = f"These runs of {runs['job'].nunique()} different jobs are fitted as one."
        warnings.warn(
            f'{message} Select one, or pass job="job".', AssumptionWarning, stacklevel=USER_STACK_LEVEL
        )
    if (
        not runs.columns.is_unique
        or not {target, *features} <= set(runs)
        or settled_roles(runs).get(Role.JOB.value) == []
    ):
        return
    header = header_of(runs)
    names = header.named("task") if job or "job" in runs else may_be_setting(runs) + header.named("text")
    for name in names:
        if name not in (target, *features, *job_columns) and _parts_jobs(runs, name, target, features):
            warnings.warn(
                f"Runs that differ in {name} are fitted as one job, but they may be several. If it names the job, "
                f"give {option('columns', f'job={name}')}. If it is a setting, name it among the features.",
                AssumptionWarning,
                stacklevel=USER_STACK_LEVEL,
            )


def _parts_jobs(runs: pd.DataFrame, name: str, target: str, features: Sequence[str]) -> bool:
    """Whether a column is text that may be the job: by its name, or unless its values take about equally long."""
    column = runs[name]
    if is_amount(column) or column.nunique() < 2:
        return False
    if kind_of(name) == "label" or (kind_of(name) == "task" and not column.is_unique):
        return True
    if column.is_unique or not is_amount(runs[target]):
        return False
    medians = runs.groupby([*features, name], observed=True)[target].median()
    by_setting = medians[medians > 0].groupby(list(features), observed=True).agg(["min", "max", "count"])
    shared = by_setting[by_setting["count"] > 1]
    if shared.empty:  # Nothing compares them, so each that has several runs may be a job.
        return bool(column.notna().all() and column.value_counts().min() > 1)
    return bool(np.median(shared["max"] / shared["min"]) >= DIFFERENT_JOB_FACTOR)
