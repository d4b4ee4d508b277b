"""`repro.fit`, which turns a runs table and the name of a model into a fitted model."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from repro.advise.models.adapter import as_model, copy_regressor
from repro.advise.models.failures import Failures
from repro.advise.models.fitted import Fitted
from repro.advise.models.per_job import PerJob
from repro.advise.models.registry import DEFAULT_MODEL, model_class
from repro.errors import InputError
from repro.model import TrainingData
from repro.tables.column_option import Columns
from repro.tables.interpreting import interpret
from repro.tables.meanings import settled_roles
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
    those that failed, it learns the chance of success.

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
    all_runs = interpret(runs, columns, nodes)
    runs = usable_runs(all_runs, target)
    features = chosen_features(runs, target, features, job)
    job_columns = [] if job is None else [job]
    inputs = feature_table(runs, job_columns + features, names=job_columns)
    if nodes is not None:
        require_columns(inputs, [nodes])
    data = TrainingData(
        runs=runs,
        target=target,
        features=features,
        job=job,
        seed=seed,
        X=inputs,
        failed=failed_settings(all_runs, inputs),
        roles=settled_roles(all_runs),
        instance_types=instance_types,
    )

    if isinstance(model, str):
        name = model
        estimator = _create_named_model(name, data)
    else:
        name = type(model).__name__
        estimator = _for_each_job(copy_regressor(model, inputs[features]), job)

    X = as_model(estimator).training_table(data).reset_index(drop=True)
    y = pd.Series(numbers(runs[target], ""), name=target)
    return Fitted(name, estimator.fit(X, y), X, y, features, job, seed, Failures(data), runs)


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
