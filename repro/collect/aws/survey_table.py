"""The table of a survey: how many launches landed on each CPU model. It needs no access to AWS."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from repro.errors import InputError
from repro.tables.columns import folded
from repro.tables.reading import read_table
from repro.tables.values import feature_table, numbers

COLUMNS = ["region", "instance_type", "cpu_model", "vms", "share_pct"]


def count_models(models: Sequence[str | None], region: str, instance_type: str) -> pd.DataFrame:
    """Count the instances of each CPU model, as in Table 1 of Pettijohn et al. 2014.

    Args:
        models: each instance's CPU model, or None if it could not be read.
        region: where the instances ran.
        instance_type: their type.

    Returns:
        One row for each model, the most common first. The shares are of the instances whose CPU was read.
        The others have a row with no model and no share.
    """
    counts = pd.Series(models, dtype=object).value_counts(dropna=False)
    table = counts.rename_axis("cpu_model").reset_index(name="vms")
    known_vms = table["vms"].where(table["cpu_model"].notna())
    share_pct = (100 * known_vms / known_vms.sum()).round(2)
    return table.assign(region=region, instance_type=instance_type, share_pct=share_pct)[COLUMNS]


def read_shares(path: str | Path) -> dict[str, float]:
    """Read the shares of launches from the table of a survey.

    Args:
        path: a table with the columns `cpu_model` and `vms`. Rows with no model are left out.

    Returns:
        Each CPU model's fraction of the instances.

    Raises:
        InputError: if a model has two rows, or the table counts no instance.
    """
    table = read_table(path).rename(columns=folded)
    table = feature_table(table, ["cpu_model", "vms"], blanks=True).dropna(subset="cpu_model")
    counts = numbers(table["vms"], "Give the number of instances.")
    if table["cpu_model"].duplicated().any() or not counts.sum() > 0:
        raise InputError(f"{path} must have one count of vms for each CPU model, and a total above 0.")
    return dict(zip(table["cpu_model"], counts / counts.sum(), strict=True))
