"""Take the columns that a model needs out of a runs table, or say why they cannot be used."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from repro.errors import InputError, choices

USUAL_FEATURES = ["input_bytes", "mappers", "reducers", "nodes", "instance_type", "cpu_model"]
NEVER_FEATURES = ["row", "run_id", "job", "status", "runtime_s", "cpu_s", "cpu_cycles"]
STATUSES = ["succeeded", "failed", "killed", "incomplete"]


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


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> None:
    for name in names:
        if name not in table:
            raise InputError(f'The table has no column "{name}". {choices(name, table.columns)}')
        if list(table.columns).count(name) > 1:
            raise InputError(f'The table has two columns named "{name}". Rename one.')


def feature_table(table: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """The features' columns, with no value blank or infinite."""
    require_columns(table, features)
    for name in features:
        if (blank := table[name].isna()).any():
            raise InputError(f"{name} is blank in row {blank.idxmax()}. Fill it in, or drop that row.")
        if pd.api.types.is_numeric_dtype(table[name]):
            numbers(table[name], "Correct it, or drop that row.")
        elif table[name].dtype != "category" and 0.5 <= _share_of_numbers(table[name]) < 1:
            numbers(table[name], 'Most of its values are. Correct it, or use .astype("category") on it.')
    return table[list(features)]


def _share_of_numbers(column: pd.Series) -> float:
    """Of the distinct values; 0 unless several are numbers, since a lone "0" among names is a name."""
    numeric = pd.to_numeric(column.drop_duplicates(), errors="coerce").notna()
    return numeric.mean() if numeric.sum() > 1 else 0


def usable_runs(runs: pd.DataFrame, target: str) -> pd.DataFrame:
    """The succeeded runs whose target is known, with a warning that counts the others."""
    require_columns(runs, [target])
    status = runs.get("status", pd.Series("", index=runs.index)).astype("string").fillna("")
    status = status.str.strip().str.lower().replace("", "succeeded")
    if unknown := sorted(set(status) - set(STATUSES)):
        raise InputError(f'"{unknown[0]}" is not a status. Write one of: {", ".join(STATUSES)}.')
    succeeded = runs[(status == "succeeded").to_numpy(dtype=bool)]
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


def default_features(runs: pd.DataFrame, target: str) -> list[str]:
    """The usual features that vary; in a table with none of those, every other column that varies."""
    usual = [name for name in USUAL_FEATURES if name in runs]
    names = usual or [name for name in runs if name not in NEVER_FEATURES]
    require_columns(runs, names)
    if varying := [name for name in names if name != target and runs[name].nunique() > 1]:
        return varying
    raise InputError(f"Found no feature that varies to predict {target} from. Name them with features=.")
