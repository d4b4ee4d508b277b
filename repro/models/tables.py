"""Take the columns that a model needs out of a runs table, or say why they cannot be used."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from repro.errors import InputError, choices
from repro.runs.columns import NEVER_FEATURES, STATUSES, USUAL_FEATURES


def numbers(column: pd.Series, mend: str) -> np.ndarray:
    """The column as floats, with NaN for a blank."""
    if column.dtype.kind in "mM":
        raise InputError(f"{column.name} holds dates or durations, not plain numbers. {mend}")
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    wrong = column.notna().to_numpy() & ~np.isfinite(values)
    if wrong.any():
        row, value = column.index[wrong.argmax()], column.iloc[wrong.argmax()]
        raise InputError(f'{column.name} is "{value}" in row {row}, which is not a finite number. {mend}')
    return values


def is_amount(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def require_table(runs: object) -> None:
    if not isinstance(runs, pd.DataFrame):
        raise InputError(
            f"runs must be a table, not {type(runs).__name__}. Read a file with repro.read_runs."
        )


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> None:
    for name in names:
        if name not in table:
            raise InputError(f'The table has no column "{name}". {choices(name, table.columns)}')
        if list(table.columns).count(name) > 1:
            raise InputError(f'The table has two columns named "{name}". Rename one.')


def feature_table(
    table: pd.DataFrame, features: Sequence[str], *, names: Sequence[object] = (), blanks: bool = False
) -> pd.DataFrame:
    """The features' columns, with no value infinite, nor blank unless `blanks` allows it.

    A column of objects or text becomes numbers if it holds them, unless it is among `names`.
    """
    require_columns(table, features)
    table = table[list(features)].copy()
    for name in features:
        if not blanks and (blank := table[name].isna()).any():
            raise InputError(f"{name} is blank in row {blank.idxmax()}. Fill it in, or drop that row.")
        if pd.api.types.is_numeric_dtype(table[name]):
            numbers(table[name], "Correct it, or drop that row.")
        elif table[name].dtype == "category" or name in names:
            continue
        elif _share_of_numbers(table[name]) >= 0.5:  # pd.concat can leave numbers in a column of objects
            table[name] = numbers(
                table[name], 'Most of its values are. Correct it, or use .astype("category") on it.'
            )
    return table


def _share_of_numbers(column: pd.Series) -> float:
    """Of the distinct values; 0 unless several are numbers, since a lone "0" among names is a name."""
    if column.dtype.kind in "mM" or pd.api.types.infer_dtype(column) == "boolean":
        return 0
    numeric = pd.to_numeric(column.drop_duplicates(), errors="coerce").notna()
    return (
        numeric.mean()
        if numeric.sum() > 1 or pd.api.types.infer_dtype(column) in ("integer", "floating")
        else 0
    )


def statuses(runs: pd.DataFrame) -> pd.Series:
    """Each run's status, one of STATUSES."""
    status = runs.get("status", pd.Series("", index=runs.index)).astype("string").fillna("")
    status = status.str.strip().str.lower().replace("", "succeeded").astype(object)
    if unknown := sorted(set(status) - set(STATUSES)):
        raise InputError(f'"{unknown[0]}" is not a status. Write one of: {", ".join(STATUSES)}.')
    return status


def usable_runs(runs: pd.DataFrame, target: str) -> pd.DataFrame:
    """The succeeded runs whose target is known, with a warning that counts the others."""
    require_table(runs)
    require_columns(runs, [target])
    succeeded = runs[(statuses(runs) == "succeeded").to_numpy()]
    usable = succeeded[~np.isnan(numbers(succeeded[target], "The target must be numeric."))]
    if usable.empty:
        raise InputError(f"No succeeded run has a value of {target}, so there is nothing to learn from.")
    if len(usable) < len(runs):
        warnings.warn(
            f"Left out {len(runs) - len(usable)} of {len(runs)} runs: {len(runs) - len(succeeded)} did not "
            f"succeed, and {len(succeeded) - len(usable)} have no {target}.",
            stacklevel=3,
        )
    return usable


def chosen_features(
    runs: pd.DataFrame, target: str, features: Sequence[str] | None, job: str | None
) -> list[str]:
    """The features as the user named them, or else the default ones. The job's column is not among them."""
    if features is None:
        features = default_features(runs.drop(columns=[] if job is None else [job], errors="ignore"), target)
    features = [name for name in ([features] if isinstance(features, str) else features) if name != job]
    if not features or target in features or len(set(features)) < len(features):
        raise InputError(f"Name at least one feature, each once, and not the target {target} itself.")
    if "job" in runs and "job" not in [job, *features] and (jobs := runs["job"].nunique()) > 1:
        message = f'These runs of {jobs} different jobs are fitted as one. Select one, or pass job="job".'
        warnings.warn(message, stacklevel=3)
    return features


def _is_remark(column: pd.Series) -> bool:
    """Text that is sometimes blank or never repeats, such as notes and dates."""
    return (column.isna().any() or (column.is_unique and len(column) > 3)) and _share_of_numbers(column) < 0.5


def default_features(runs: pd.DataFrame, target: str) -> list[str]:
    """The usual features that vary; in a table with none of those, every other column that varies."""
    usual = [name for name in USUAL_FEATURES if name in runs and runs[name].notna().any(axis=None)]
    if (
        "ran_on" in runs and len(runs[usual].drop_duplicates()) == 1
    ):  # a profile notes them even if they are fixed
        usual = []
    require_columns(runs, names := usual or [name for name in runs if name not in NEVER_FEATURES])
    names = usual or [name for name in names if is_amount(runs[name]) or not _is_remark(runs[name])]
    if varying := [name for name in names if name != target and runs[name].nunique() > 1]:
        return varying
    raise InputError(f"Found no feature that varies to predict {target} from. Name them with features=.")
