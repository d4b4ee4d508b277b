"""Take the rows and columns that a model needs out of a runs table, or say why they cannot be used."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from repro.errors import DataWarning, InputError, choices
from repro.tables.columns import STATUSES
from repro.tables.default_features import default_features, warn_if_jobs_are_pooled
from repro.tables.meanings import (
    columns_with,
    holds_mostly_numbers,
    is_amount,
    is_running_time,
    job_like_columns,
)
from repro.tables.roles import Role


def numbers(column: pd.Series, advice: str) -> np.ndarray:
    """Convert a column to floats.

    Args:
        column: the column.
        advice: the last sentence of the error, which tells the user what to do.

    Returns:
        The values, with NaN for a blank.

    Raises:
        InputError: if a value is neither blank nor a finite number.
    """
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
    """Check that the user gave a table, and not, for example, the name of a file.

    Args:
        runs: what the user gave as the runs.

    Raises:
        InputError: if it is not a DataFrame.
    """
    if not isinstance(runs, pd.DataFrame):
        raise InputError(
            f"runs must be a table, not {type(runs).__name__}. Read a file with repro.read_runs."
        )


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> None:
    """Check that a table has each of some columns exactly once.

    Args:
        table: the table.
        names: the names of the columns.

    Raises:
        InputError: if a column is missing, or is there twice.
    """
    for name in names:
        if name not in table:
            raise InputError(f'The table has no column "{name}". {choices(name, table.columns)}')
        if list(table.columns).count(name) > 1:
            raise InputError(f'The table has two columns named "{name}". Rename one.')


def feature_table(
    table: pd.DataFrame, features: Sequence[str], *, names: Sequence[object] = (), blanks: bool = False
) -> pd.DataFrame:
    """Copy some columns of a table, and check their values.

    A column of text or objects is converted to floats if it holds numbers. `pd.concat` can leave numbers
    in such a column.

    Args:
        table: the table.
        features: the columns to copy.
        names: the columns that hold names, and so are never converted to numbers.
        blanks: whether a value may be blank.

    Returns:
        A new table with those columns.

    Raises:
        InputError: if a column is missing, if a value is blank or infinite, or if a column of numbers also
            holds some text.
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
    """Get the status of each run. A blank status, or a table without the column, means "succeeded".

    Args:
        runs: a runs table.

    Returns:
        One of `STATUSES` for each run.

    Raises:
        InputError: if a status is none of those.
    """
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
    """Take the settings of the runs that failed.

    Args:
        runs: a runs table.
        inputs: the job's column and the features of its succeeded runs.

    Returns:
        The same columns, for each failed run that has a usable value in all of them.
    """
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
    """Select the runs that a model can learn from. A `DataWarning` counts the others.

    Args:
        runs: a runs table.
        target: the column to predict.

    Returns:
        The succeeded runs whose target is known.

    Raises:
        InputError: if there is no such run, or if the target is not numeric.
    """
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
    """Decide which columns are the features. An `AssumptionWarning` says if several jobs are taken as one.

    Args:
        runs: a runs table.
        target: the column to predict.
        features: the name or names that the user gave, or None for the default features.
        job: the column that tells jobs apart, if the user named one.

    Returns:
        The names of the features. The job's column is not one of them.

    Raises:
        InputError: if there is no feature, if one is named twice, or if one is the target.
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
