"""Which runs, target and features a user's question is about.

The commands, the your-job notebook and `submit` all start from a `Question`.
"""

import fnmatch
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from repro.advise.models.fitted import Fitted
from repro.advise.models.fitting import fit
from repro.advise.models.registry import model_class
from repro.advise.models.replay.replayed import FEATURES, SIZES, Replayed
from repro.errors import AssumptionWarning, DataWarning, InputError, choices
from repro.tables.cells import value_key
from repro.tables.column_option import Columns
from repro.tables.columns import folded, match_name
from repro.tables.interpreting import interpret
from repro.tables.meanings import column_with, is_running_time, job_like_columns, settle, unit_of
from repro.tables.quantities import SECONDS_PER_UNIT, is_time_unit
from repro.tables.roles import Role, may_be_running_time
from repro.tables.values import chosen_features, numbers, require_table, statuses

# With fewer runs, a job shows too little of what varies, so the default features come from all jobs.
MIN_RUNS_FOR_OWN_FEATURES = 3


@dataclass(frozen=True)
class Question:
    """The runs to learn from, and what to predict from what.

    Attributes:
        runs: the runs table. It includes other jobs' runs, from which some models borrow.
        target: the column to predict.
        features: the columns to predict it from.
        job: the job's name in the column `job`, or None if all the runs are of one job.
        nodes: the feature that counts the nodes, if the user named one.
        instance_types: the user's own price list, which may also describe its instance types.
        replayed: the replay of the job's logs, if that stands in for the default model.
        left_out: the runs in which a feature is blank. No model sees them, but they belong to the job's history.
    """

    runs: pd.DataFrame
    target: str
    features: list[str]
    job: str | None
    nodes: str | None = None
    instance_types: pd.DataFrame | None = None
    replayed: Replayed | None = None
    left_out: pd.DataFrame | None = None

    @classmethod
    def about(
        cls,
        runs: pd.DataFrame,
        target: str,
        features: Sequence[str] = (),
        job: str | None = None,
        *,
        also: Iterable[str] = (),
        allow_new_job: bool = False,
        columns: Columns = None,
    ) -> Self:
        """Make a question from names as a user typed them.

        Column names match in any case, and with spaces for underscores. Runs in which a feature is blank are
        left out, with a warning.

        Args:
            runs: the runs table.
            target: the column to predict.
            features: the columns to predict it from. With none, the default ones are used, with a warning.
            job: which job, if the runs are of several. A pattern such as "etl*" takes several jobs as one.
            also: columns to add to the default features. It is ignored if `features` are given.
            allow_new_job: whether the job may have no runs yet.
            columns: the column of any role that its name does not show, as for `repro.read_runs`.

        Returns:
            The question, with every name spelled as in the table.

        Raises:
            InputError: a column or the job is unknown, the runs are of several jobs and none is named, or no
                run has all the features.

        Example:
            question = Question.about(runs, "runtime_s", ["input_mb", "cores"], job="terasort")
        """
        require_table(runs)
        runs = interpret(runs, columns)
        target = _match_target(runs, target)
        also = list(also)
        if not job:
            runs = _without_job_if_feature(runs, features or also)
        runs, job = _select_job(runs, job, allow_new_job)
        names = [match_name(name, runs.columns) for name in features]
        if not names:
            names = _default_features(runs, target, job, also)
            warnings.warn(
                f"No features were named, so these are used: {', '.join(names)}.",
                AssumptionWarning,
                stacklevel=2,
            )
        names = [name for name in names if name != "job"]
        has_blank = _find_runs_with_blanks(runs, names)
        left_out = runs[has_blank] if has_blank.any() else None
        return cls(runs[~has_blank], target, names, job, left_out=left_out)

    @classmethod
    def for_replay(cls, replayed: Replayed, features: Iterable[str]) -> Self:
        """Make a question that a replay of logs answers.

        Args:
            replayed: the replay.
            features: names as a user typed them. If none is a size of the cluster, the log's own unit is added.

        Raises:
            InputError: a replay does not know one of the features.
        """
        names = [match_name(name, FEATURES, "feature") for name in features]
        if set(names).isdisjoint(SIZES):
            names.insert(0, replayed.unit)
        return cls(replayed.runs, "runtime_s", list(dict.fromkeys(names)), job=None, replayed=replayed)

    @property
    def own(self) -> pd.DataFrame:
        """The job's own runs, without those of other jobs."""
        if not self.job:
            return self.runs
        return self.runs[self.runs["job"] == self.job]

    def own_with_left_out(self) -> pd.DataFrame:
        """List the job's own runs, and then those of them that were left out. The rows are numbered from 0."""
        if self.left_out is None:
            return self.own.reset_index(drop=True)
        runs = pd.concat([self.own, replace(self, runs=self.left_out).own], ignore_index=True)
        runs.attrs = self.runs.attrs  # the roles of the columns
        return runs

    def in_seconds(self) -> Self:
        """Convert the target to seconds, which costs and deadlines need.

        Returns:
            The same question with the target `runtime_s`.

        Raises:
            InputError: the target is not a running time, or its unit is unknown.
        """
        seconds_per_unit = _seconds_per_unit(self.runs, self.target)
        runs = self.runs.assign(runtime_s=seconds_per_unit * numbers(self.runs[self.target], "It is a time."))
        settle(runs, {Role.TIME.value: ["runtime_s"]}, {"runtime_s": "s"})
        left_out = self.left_out
        if left_out is not None:
            times = pd.to_numeric(left_out[self.target], errors="coerce")
            left_out = left_out.assign(runtime_s=seconds_per_unit * times.where(times > 0))
        return replace(self, runs=runs, target="runtime_s", left_out=left_out)

    def fit(self, model: Any = "auto", seed: int = 0) -> Fitted:
        """Fit a model of the target. A model that can borrow from other jobs learns from their runs too.

        Args:
            model: a model's name or a scikit-learn regressor, as for `repro.fit`.
            seed: fixes the folds of cross-validation, and whatever the model draws at random.

        Returns:
            The fitted model.

        Example:
            question.fit("quadratic").summary()
        """
        if self.replayed is not None and model == "auto":
            return self.replayed
        borrows = isinstance(model, str) and model_class(model).borrows_from_other_jobs
        runs = self.runs if borrows else self.own
        job = "job" if self.job and borrows else None
        return fit(runs, self.target, self.features, model=model, job=job, seed=seed, **self.cluster_terms())

    def cluster_terms(self) -> dict[str, Any]:
        """Return the arguments `nodes` and `instance_types` for `repro.fit` and `repro.suggest`."""
        nodes = self.nodes if self.nodes in self.features else None
        return {"nodes": nodes, "instance_types": self.instance_types}


def succeeded_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Select the runs that succeeded."""
    return runs[(statuses(runs) == "succeeded").to_numpy()]


def runs_of_job(runs: pd.DataFrame, job: str | None) -> pd.DataFrame:
    """Select the runs of one job. Its name or pattern is as for `Question.about`, and so are the errors."""
    runs, job = _select_job(runs, job, allow_new_job=False)
    return runs[runs["job"] == job] if job else runs


def _select_job(runs: pd.DataFrame, job: str | None, allow_new_job: bool) -> tuple[pd.DataFrame, str | None]:
    """Return the runs and the job's name. The name is None if there is no other job to tell it from."""
    known_jobs = list(runs["job"].dropna().unique()) if "job" in runs else []
    if not job:
        if len(known_jobs) > 1:
            raise InputError(
                f"These are runs of {len(known_jobs)} jobs, so name the job. {choices('', known_jobs)} "
                "A pattern such as etl* takes several as one."
            )
        _warn_of_unnamed_runs(runs, known_jobs, "are taken for runs of the only job that is named")
        return runs, None
    if not known_jobs:
        raise InputError(
            f'No run is of the job "{job}". The runs name none. If a column does, give --columns job=COLUMN'
        )

    if job not in known_jobs:
        same = [name for name in known_jobs if value_key(name) == value_key(job)]
        matches = [name for name in known_jobs if fnmatch.fnmatchcase(value_key(name), value_key(job))]
        if same:
            job = same[0]
        elif matches:
            runs = runs.assign(job=runs["job"].mask(runs["job"].isin(matches), job))
        elif not allow_new_job:
            raise InputError(f'No run is of the job "{job}". {choices(job, known_jobs)}')

    other_jobs = set(runs["job"].dropna()) - {job}
    if not other_jobs:
        _warn_of_unnamed_runs(runs, known_jobs, "are taken for runs of the only job that is named")
        return runs, None
    _warn_of_unnamed_runs(runs, known_jobs, "are left out")
    return runs.dropna(subset="job"), job


def _warn_of_unnamed_runs(runs: pd.DataFrame, known_jobs: list[str], consequence: str) -> None:
    if known_jobs and runs["job"].isna().any():
        warnings.warn(
            f"{runs['job'].isna().sum()} of {len(runs)} runs name no job, and {consequence}. "
            "Write the job in each row.",
            DataWarning,
            stacklevel=4,
        )


def _default_features(runs: pd.DataFrame, target: str, job: str | None, also: Iterable[str]) -> list[str]:
    """Choose the features as `repro.fit` would, and add those in `also`."""
    examples = runs
    if job:
        own_runs = runs[runs["job"] == job]
        if len(own_runs) >= MIN_RUNS_FOR_OWN_FEATURES:
            examples = own_runs
    job_column = "job" if job else None
    added = [match_name(name, runs.columns) for name in also]
    try:
        with warnings.catch_warnings(action="ignore", category=AssumptionWarning):  # The fit gives them.
            defaults = chosen_features(succeeded_runs(examples), target, None, job_column)
    except InputError:  # Nothing varies, but the question may be about just that.
        if not added:
            raise
        defaults = []
    defaults = [name for name in defaults if name not in job_like_columns(runs)]
    return list(dict.fromkeys([*defaults, *added]))


def _find_runs_with_blanks(runs: pd.DataFrame, features: list[str]) -> pd.Series:
    """Tell which runs have a blank feature, and warn that they are left out."""
    has_blank = runs[features].isna().any(axis="columns")
    if has_blank.any():
        blank_features = " or ".join(name for name in features if runs[name].isna().any())
        if has_blank.all():
            raise InputError(f"Every run lacks {blank_features}. Name other features.")
        warnings.warn(
            f"Left out {has_blank.sum()} of {len(runs)} runs, which have no {blank_features}.",
            DataWarning,
            stacklevel=3,
        )
    return has_blank


def _seconds_per_unit(runs: pd.DataFrame, target: str) -> float:
    unit = unit_of(runs, target)
    if is_running_time(runs, target) and unit is None:
        raise InputError(_unknown_unit_message(target))
    if (
        not unit
        or not is_time_unit(unit)
        or not (is_running_time(runs, target) or may_be_running_time(target))
    ):
        raise InputError(
            f"A cost needs the running time, and {target} is not named as one with its unit. "
            f"Name it like runtime_s, time_ms or minutes, or give --columns time={target}:s"
        )
    return SECONDS_PER_UNIT[unit]


def _unknown_unit_message(name: str) -> str:
    return (
        f"{name} is the running time, but nothing shows its unit. "
        f"Give it, as in --columns time={name}:s, with ms, s, min or h."
    )


def _match_target(runs: pd.DataFrame, target: str) -> str:
    time = column_with(runs, Role.TIME)
    if target == "runtime_s" and target not in runs and time:
        raise InputError(f"{_unknown_unit_message(time)} Or predict it as it is, with --target {time}")
    try:
        return match_name(target, runs.columns)
    except InputError as error:
        if target != "runtime_s":
            raise
        advice = "Name the running time and its unit, as in --columns time=Took:min, or give a --target."
        raise InputError(f"{error} {advice}") from None


def _without_job_if_feature(runs: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """A column such as `benchmark` that is asked about as a feature tells its jobs apart by itself."""
    sources = [folded(name) for name in job_like_columns(runs) if name != "job"]
    if not sources or not set(sources) <= {folded(name) for name in names}:
        return runs
    runs = runs.drop(columns="job")
    settle(runs, {Role.JOB.value: []})
    return runs
