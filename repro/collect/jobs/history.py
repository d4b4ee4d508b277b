"""The past runs that `submit` learns from."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from repro.collect.jobs.recording import with_row
from repro.errors import DataWarning, InputError
from repro.tables.cells import value_key
from repro.tables.columns import folded
from repro.tables.interpreting import STANDARD_COLUMNS
from repro.tables.meanings import settle, settled_roles, unit_of
from repro.tables.old_sizes import HOW_TO_RENEW, has_old_size
from repro.tables.quantities import base_amount, is_size_unit
from repro.tables.roles import Role
from repro.tables.values import has_failed, statuses


class History:
    """The usable runs of a table, which is read once.

    A run is usable if its outcome is known, it has every feature, and it did not run in another place.

    Args:
        table: the CSV file, for messages.
        runs: its runs.
        job: the name of the job that is submitted. In a table with no other job, every run is of this job.
        features: the columns that a run must have.
        place: the engine's `place`.
    """

    def __init__(
        self, table: Path, runs: pd.DataFrame, job: str, features: Sequence[str], place: str
    ) -> None:
        self.table = table
        self.job = job
        self.features = list(features)
        runs = _with_feature_names(_with_given_roles(runs, features), features)
        needed = pd.Index(["job", "ran_on", "runtime_s", *features])
        runs = runs.reindex(columns=runs.columns.union(needed, sort=False))
        is_this_job = runs["job"].map(value_key) == value_key(job)
        if (is_this_job | runs["job"].isna()).all():
            is_this_job[:] = True
        runs["job"] = runs["job"].astype(object).mask(is_this_job, job)
        runs["status"] = statuses(runs).to_numpy()
        has_time = (runs["status"] == "succeeded") & (runs["runtime_s"] > 0)
        ran_here = runs["ran_on"].isna() | (runs["ran_on"] == place)
        is_usable = (
            (has_time | has_failed(runs)) & ran_here & runs[["job", *features]].notna().all(axis="columns")
        )
        self.runs = runs[is_usable]
        unused = (is_this_job | runs["job"].isna()) & ~is_usable
        if unused.any():
            warnings.warn(
                f"Left out {unused.sum()} runs in {table}. They are unfinished, ran in another place, "
                f"or lack one of job, runtime_s, {', '.join(features)}.",
                DataWarning,
                stacklevel=3,
            )

    def keep_real_sizes(self, input_bytes: int) -> None:
        """Leave out the runs whose size cannot be compared with that of the submitted input, in bytes."""
        is_old = has_old_size(self.runs, input_bytes)
        if is_old.any():
            warnings.warn(
                f"Left out {is_old.sum()} Spark runs in {self.table} from release 1.0.0, whose input_bytes may be "
                f"the bytes that their tasks read and not the input's size. {HOW_TO_RENEW}.",
                DataWarning,
                stacklevel=3,
            )
        self.runs = self.runs[~is_old]

    def add(self, row: Mapping[str, Any]) -> None:
        """Take in a run that has just been saved."""
        self.runs = with_row(self.runs, row)

    @property
    def succeeded(self) -> pd.DataFrame:
        """The succeeded runs of all jobs."""
        return self.runs[self.runs["status"] == "succeeded"]

    @property
    def own(self) -> pd.DataFrame:
        """The runs of the submitted job."""
        return self.runs[self.runs["job"] == self.job]

    @property
    def own_succeeded(self) -> pd.DataFrame:
        """The succeeded runs of the submitted job."""
        return self.own[self.own["status"] == "succeeded"]

    def has_only_failed(self, candidates: pd.DataFrame, names: Sequence[str]) -> pd.Series:
        """Whether the job has been run with each candidate's values of these columns, and never with success."""

        def values_in(table: pd.DataFrame) -> list[tuple[Any, ...]]:
            return [tuple(row) for row in table[list(names)].to_numpy()]

        only_failed = set(values_in(self.own)) - set(values_in(self.own_succeeded))
        return pd.Series([values in only_failed for values in values_in(candidates)], index=candidates.index)


def _with_given_roles(runs: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """The runs, with features such as input_bytes filled in from the columns that were given their roles."""
    for role in (Role.SIZE, Role.NODES, Role.MACHINE):
        standard = STANDARD_COLUMNS[role]
        for name in settled_roles(runs).get(role.value, []):
            if standard not in features or folded(name) in map(folded, features):
                continue
            values = runs[name]
            if role is Role.SIZE:
                unit = unit_of(runs, name)
                if not unit or not is_size_unit(unit):
                    raise InputError(
                        f"To compare {name} with the input, give its unit, as in --columns size={name}:GB"
                    )
                values = values * base_amount(unit)
            runs = runs.assign(**{standard: values.fillna(runs[standard]) if standard in runs else values})
            settle(runs, {role.value: [standard]})
    return runs


def _with_feature_names(runs: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """The runs, with a column such as "Sort MB" renamed to the grid's sort_mb."""
    missing = {folded(feature): feature for feature in features if feature not in runs}
    new_names = {name: missing.get(folded(name), name) for name in runs}
    renamed = runs.rename(columns=new_names)
    settle(
        renamed, {role: [new_names[name] for name in names] for role, names in settled_roles(runs).items()}
    )
    return renamed
