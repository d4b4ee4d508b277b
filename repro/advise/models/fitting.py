"""`repro.fit`, which turns a runs table and the name of a model into a fitted model, and the comparison of models."""

import logging
import time
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from repro.advise.models.cross_validation import QUIET_S
from repro.advise.models.failures import Failures
from repro.advise.models.fitted import Fitted
from repro.advise.models.gp.estimator import is_fitted_alone
from repro.advise.models.history import (
    Recent,
    as_of_today,
    features_with,
    has_succeeded,
    is_retried,
    succeeded_runs,
)
from repro.advise.models.registry import (
    BASELINE_MODEL,
    DEFAULT_MODEL,
    MODELS,
    create_model,
    model_class,
)
from repro.advise.models.replay.replayed import FEATURES, SIZES, Replayed
from repro.errors import DataWarning, InputError
from repro.metrics import relative_errors
from repro.model import TrainingData
from repro.tables.interpreting import interpret
from repro.tables.meanings import JOB, LOGS, attached, job_name, settled_roles
from repro.tables.roles import Columns, Role
from repro.tables.values import (
    chosen_features,
    failed_settings,
    feature_table,
    numbers,
    require_columns,
    require_table,
    usable_runs,
)

SIGNIFICANCE_LEVEL = 0.025  # One-sided, which is the usual 5% of a two-sided test.
MIN_SETTINGS = 6  # With fewer, the signed-rank test cannot reach that level.
ERROR_DECIMALS = 9  # Differences are rounded, so that a rounding error does not count as a win.

logger = logging.getLogger(__name__)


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
    usable = usable_runs(runs, target)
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
        with_others = with_other_jobs(runs, target, features, always=name != DEFAULT_MODEL)
        if with_others is not None:
            own_job = job_name(runs)
            recents = {own_job: recents[None]} if recents else {}
            runs, job = with_others, "job"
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
    estimator = create_model(model, data)
    X = estimator.training_table(data).reset_index(drop=True)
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


def with_other_jobs(
    runs: pd.DataFrame, target: str, features: Sequence[str], *, always: bool = False
) -> pd.DataFrame | None:
    """Put the attached runs of other jobs after a job's own.

    The result is None if no other job has the target and the features. Unless `always`, it is None too if the job has
    so many settings that the default model would ignore the others.
    """
    table = attached(runs, JOB)
    if table is None or not {target, *features} <= set(table.columns):
        return None
    if not always and is_fitted_alone(succeeded_runs(runs)[list(features)]):
        return None
    others = table[table["job"] != job_name(runs)].dropna(subset=["job", *features])
    if not (pd.to_numeric(others[target], errors="coerce")[has_succeeded(others)] > 0).any():
        return None
    combined = pd.concat([runs.assign(job=job_name(runs)), others[~is_retried(others)]], ignore_index=True)
    combined.attrs = runs.attrs
    return combined


def replay_of(runs: pd.DataFrame, features: Sequence[str]) -> Replayed | None:
    """Replay a job's attached logs, if it ran at one size and the features are only sizes.

    The rows of such runs say nothing of the cluster's size, but their tasks do.
    """
    replay = attached(runs, LOGS)
    if replay is None or not set(features) <= set(FEATURES) or "run_id" not in runs:
        return None
    if succeeded_runs(runs).reindex(columns=["job", SIZES[0]]).nunique().max() > 1:
        return None
    try:
        return replay(set(runs["run_id"]))
    except InputError as error:
        warnings.warn(f"{error} So only the runs' totals are used.", DataWarning, stacklevel=3)
        return None


class Comparison(NamedTuple):
    """The result of `compare`.

    Attributes:
        table: a row for each model, with the lowest error first. `mape_pct` and `median_pct` are its errors.
            `beats_mean` and `beats_auto` say whether it is clearly better than those two. For a model that
            could not use the runs, `note` says why.
        held_out: a row for each run, with its `setting`, its `actual` target and each model's prediction.
    """

    table: pd.DataFrame
    held_out: pd.DataFrame

    @property
    def best(self) -> str:
        """The name of the model to use.

        It is the default model unless another is clearly better, because the lowest of several errors is
        partly luck.
        """
        better_than_default = self.table.index[self.table["beats_auto"]]
        if not better_than_default.empty:
            return better_than_default[0]
        if DEFAULT_MODEL in self.held_out:
            return DEFAULT_MODEL
        return self.table.index[0]

    def verdict(self) -> str:
        """Say whether a model beats the mean, with the error of each."""
        winners = self.table.index[self.table["beats_mean"]]
        best = self.best
        if not winners.empty and best not in winners:
            best = winners[0]
        error = self.table["mape_pct"][best]
        mean_error = self.table["mape_pct"][BASELINE_MODEL]
        errors = f'"{best}" misses by {error:.1f}%, and the mean by {mean_error:.1f}%.'
        if self.held_out["setting"].nunique() < MIN_SETTINGS:
            return (
                f"It takes {MIN_SETTINGS} settings to tell whether a model beats the mean. So far, {errors}"
            )
        if winners.empty:
            return f"No model clearly beats predicting the mean: {errors} Add runs, or other features."
        return f'"{best}" beats predicting the mean: it misses by {error:.1f}% against {mean_error:.1f}%.'


def compare(
    runs: pd.DataFrame,
    target: str,
    features: Sequence[str],
    models: Sequence[str] | None = None,
    seed: int = 0,
    **terms: Any,
) -> Comparison:
    """Cross-validate some models and the mean on the same folds. `terms` are further arguments of `fit`."""
    if models is None:
        models = [name for name, model in MODELS.items() if model.compared_by_default]
    for name in models:
        model_class(name)  # A misspelt name is an error, and not a note in the table.

    baseline = fit(runs, target, features, model=BASELINE_MODEL, seed=seed)
    held_out = baseline.held_out().rename(columns={"predicted": BASELINE_MODEL})
    notes = {}
    started = time.monotonic()
    for name in models:
        if name == BASELINE_MODEL:
            continue
        if time.monotonic() - started > QUIET_S:
            logger.info("Trying the %s model.", name)
        try:
            with warnings.catch_warnings(
                action="ignore"
            ):  # the baseline's fit has given those about the runs
                predicted = fit(runs, target, features, model=name, seed=seed, **terms).held_out()[
                    "predicted"
                ]
            if predicted.isna().any():
                raise InputError("It cannot predict every held-out setting.")
            held_out[name] = predicted
        except InputError as error:
            notes[name] = str(error)
    return Comparison(_error_table(held_out, notes), held_out)


def _error_table(held_out: pd.DataFrame, notes: dict[str, str]) -> pd.DataFrame:
    predictions = held_out.drop(columns=["setting", "actual"])
    errors_pct = pd.DataFrame(
        {name: 100 * relative_errors(held_out["actual"], predictions[name]) for name in predictions}
    )
    table = pd.DataFrame({"mape_pct": errors_pct.mean(), "median_pct": errors_pct.median()})
    table = table.sort_values("mape_pct")
    table = table.reindex([*table.index, *notes]).rename_axis("model")
    by_setting = errors_pct.groupby(held_out["setting"]).mean()
    table["beats_mean"] = [_beats(name, BASELINE_MODEL, by_setting) for name in table.index]
    table["beats_auto"] = [_beats(name, DEFAULT_MODEL, by_setting) for name in table.index]
    table["note"] = pd.Series(notes, dtype=str)
    return table


def _beats(model: str, rival: str, errors_by_setting: pd.DataFrame) -> bool:
    """Whether a model's error is lower both on average and by Wilcoxon's signed-rank test over the settings."""
    if model not in errors_by_setting or rival not in errors_by_setting:
        return False
    differences = np.round(errors_by_setting[model] - errors_by_setting[rival], ERROR_DECIMALS)
    if differences.mean() >= 0:
        return False
    return bool(stats.wilcoxon(differences, alternative="less").pvalue < SIGNIFICANCE_LEVEL)
