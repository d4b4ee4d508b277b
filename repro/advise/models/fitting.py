"""`repro.fit`, which turns a runs table and the name of a model into a fitted model."""

import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from repro.advise.models.adapter import as_model, copy_regressor
from repro.advise.models.attached import replay_of, with_other_jobs
from repro.advise.models.failures import Failures
from repro.advise.models.fitted import Fitted
from repro.advise.models.history import features_with
from repro.advise.models.per_job import PerJob
from repro.advise.models.recent_runs import Recent, as_of_today
from repro.advise.models.registry import DEFAULT_MODEL, model_class
from repro.advise.models.replay.replayed import SIZES
from repro.errors import DataWarning, InputError
from repro.model import TrainingData
from repro.tables.attachments import job_name
from repro.tables.column_option import Columns
from repro.tables.interpreting import interpret
from repro.tables.meanings import settled_roles
from repro.tables.roles import Role
from repro.tables.values import (
    chosen_features,
    failed_settings,
    feature_table,
    numbers,
    require_columns,
    require_table,
    usable_runs,
)


def fit(
    runs: pd.DataFrame,
    target: str,
    features: Sequence[str] | None = None,
    *,
    model: Any = DEFAULT_MODEL,
    job: str | None = None,
    seed: int = 0,
    nodes: str | None = None,
    instance_types: pd.DataFrame | None = None,
    columns: Columns = None,
) -> Fitted:
    """Learn to predict one column of a runs table from other columns.

    It learns from the succeeded runs whose target is known. A `DataWarning` counts the other runs. From
    those that failed, it learns the chance of success. If their dates span days, the model is of the job as it is
    today. If they come from logs of one size, it is a replay of those. Every command gets its model here.

    Args:
        runs: a runs table, with one row for each run.
        target: the column to predict, such as "runtime_s".
        features: the columns to predict it from. By default, the usual features that vary in the runs.
        model: the name of a model (docs/api.md lists them), or a scikit-learn regressor, which is copied.
        job: the column that tells jobs apart. A model that can borrow from other jobs then does so. Any
            other model is fitted to each job separately.
        seed: fixes the folds of cross-validation, and everything that the model draws at random.
        nodes: the feature that counts the nodes, if its name does not show that (docs/auto.md lists the names).
        instance_types: a table of `instance_type`, `vcpus`, `memory_gib` and optionally `architecture`, for
            types that are not EC2's.
        columns: the column of any role that its name does not show, as for `read_runs`.

    Returns:
        The fitted model.

    Raises:
        InputError: if a column is missing or holds a wrong value, if there is no such model, or if the
            model cannot use these runs.

    Example:
        >>> runs = pd.DataFrame({"nodes": [1, 2, 4, 8], "runtime_s": [90, 50, 30, 20]})
        >>> fit(runs, "runtime_s", ["nodes"], model="ernest").predict({"nodes": 5}).round()
        array([26.])
    """
    require_table(runs)
    runs = interpret(runs, columns, nodes)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # it is given below
        examples = usable_runs(runs, target)
    features = chosen_features(examples, target, features, job)
    runs, recents = as_of_today(runs, target, features, job)
    usable_runs(runs, target)
    name = model if isinstance(model, str) else type(model).__name__

    if (
        name == DEFAULT_MODEL
        and target == "runtime_s"
        and job is None
        and not set(SIZES).isdisjoint(features)
    ):
        replayed = replay_of(_since_last_change(runs, recents.get(None)), features)
        if replayed is not None:
            replayed.recents = recents
            return replayed

    own_job = None
    if job is None and isinstance(model, str) and model_class(model).borrows_from_other_jobs:
        all_jobs = with_other_jobs(runs, target, features, always=name != DEFAULT_MODEL)
        if all_jobs is not None:
            own_job = job_name(runs)
            recents = {own_job: recents[None]} if recents else {}
            runs, job = all_jobs, "job"

    with warnings.catch_warnings(action="ignore", category=DataWarning):
        usable = usable_runs(runs, target)
    if name != DEFAULT_MODEL:  # only that knows what nodes do where they never varied
        constant = [
            each for each in features_with(usable, features, Role.NODES) if usable[each].nunique() == 1
        ]
        features = [each for each in features if each not in constant] or features
    job_columns = [] if job is None else [job]
    inputs = feature_table(usable, job_columns + features, names=job_columns)
    if nodes is not None:
        require_columns(usable, [nodes])
    data = TrainingData(
        runs=usable,
        target=target,
        features=features,
        job=job,
        seed=seed,
        X=inputs,
        failed=failed_settings(runs, inputs),
        roles=settled_roles(runs),
        instance_types=instance_types,
    )
    if isinstance(model, str):
        estimator = _create_named_model(name, data)
    else:
        estimator = _for_each_job(copy_regressor(model, inputs[features]), job)

    X = as_model(estimator).training_table(data).reset_index(drop=True)
    y = pd.Series(numbers(usable[target], ""), name=target)
    fitted = Fitted(name, estimator.fit(X, y), X, y, features, job, seed, Failures(data), usable)
    fitted.recents = recents
    fitted.own_job = own_job
    return fitted


def _since_last_change(runs: pd.DataFrame, recent: Recent | None) -> pd.DataFrame:
    """A log's tasks cannot be restated at today's speed, so a replay takes only the runs that have it."""
    if recent is None or not recent.history.tracker.changes or "run_id" not in runs:
        return runs
    latest = recent.history.runs.iloc[recent.history.tracker.changes[-1].start :]
    return runs[runs["run_id"].isin(latest["run_id"])]


def _create_named_model(name: str, data: TrainingData) -> Any:
    cls = model_class(name)
    if cls.requires_job and data.job is None:
        raise InputError(f'The {name} model borrows from other jobs. Name their column, as in job="job".')
    model = cls.create(data)
    if model.borrows_from_other_jobs:
        return model
    return _for_each_job(model, data.job)


def _for_each_job(estimator: Any, job: str | None) -> Any:
    return estimator if job is None else PerJob(estimator, job)
