"""Find which model predicts some runs best, and whether any model beats their mean."""

import logging
import time
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from repro.advise.models import registry
from repro.advise.models.cross_validation import QUIET_S
from repro.advise.models.fitted import Fitted
from repro.advise.models.fitting import fit
from repro.advise.models.registry import BASELINE_MODEL, DEFAULT_MODEL
from repro.errors import InputError
from repro.metrics import relative_errors

SIGNIFICANCE_LEVEL = 0.025  # One-sided, which is the usual 5% of a two-sided test.
MIN_SETTINGS = 6  # With fewer, the signed-rank test cannot reach that level.
ERROR_DECIMALS = 9  # Differences are rounded, so that a rounding error does not count as a win.

logger = logging.getLogger(__name__)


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
        """Say whether a model beats the mean.

        Returns:
            The answer in words, with the error of that model and of the mean.
        """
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


def default_models() -> list[str]:
    """List the models that `compare` tries unless it is given others.

    Returns:
        Their names, in the order of the registry.
    """
    return [name for name, model in registry.MODELS.items() if model.compared_by_default]


def compare(
    runs: pd.DataFrame,
    target: str,
    features: Sequence[str],
    models: Sequence[str] | None = None,
    seed: int = 0,
    **terms: Any,
) -> Comparison:
    """Cross-validate several models on the same folds, which keep the repeats of a setting together.

    Args:
        runs: a runs table of one job.
        target: the column to predict.
        features: the columns to predict it from.
        models: the names of the models to try, by default `default_models()`. The mean is always tried.
        seed: fixes the folds, and everything that a model draws at random.
        **terms: `nodes` and `instance_types`, as for `repro.fit`.

    Returns:
        The models' errors and predictions. A model that cannot use the runs gets a note in place of errors.

    Raises:
        InputError: if there is no model of some name, or if not even the mean can be cross-validated.

    Example:
        >>> runs = pd.DataFrame({"nodes": range(1, 9)})
        >>> runs["runtime_s"] = 10 + 80 / runs["nodes"]
        >>> compare(runs, "runtime_s", ["nodes"], ["quadratic", "ernest"]).best
        'ernest'
    """
    if models is None:
        models = default_models()
    for name in models:
        registry.model_class(name)  # A misspelt name is an error, and not a note in the table.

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
            # The baseline's fit has already given the warnings about the runs.
            with warnings.catch_warnings(action="ignore"):
                fitted = fit(runs, target, features, model=name, seed=seed, **terms)
                held_out[name] = _predict_every_run(fitted)
        except InputError as error:
            notes[name] = str(error)
    return Comparison(_error_table(held_out, notes), held_out)


def _predict_every_run(fitted: Fitted) -> pd.Series:
    predicted = fitted.held_out()["predicted"]
    if predicted.isna().any():
        raise InputError("It cannot predict every held-out setting.")
    return predicted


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
