"""Which model predicts these runs best, and whether any beats their mean."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from repro.errors import InputError, choices
from repro.models import fitting
from repro.models.fitting import fit
from repro.models.metrics import relative_errors

MODELS = ["auto", "quadratic", "svr", "ernest"]
MEAN = "constant"
LEAST_SETTINGS = 6  # for the signed-rank test to reach its level


class Comparison(NamedTuple):
    """`table` has a row for each model, best first, and `held_out` each run's target and each model's prediction."""

    table: pd.DataFrame
    held_out: pd.DataFrame

    @property
    def best(self) -> str:
        """The default model, unless another is clearly better: the least of several errors is partly luck."""
        clear = self.table[self.table["beats_auto"]]
        return clear.index[0] if len(clear) else "auto" if "auto" in self.held_out else self.table.index[0]

    def verdict(self) -> str:
        errors, winners = self.table["mape_pct"], self.table.index[self.table["beats_mean"]]
        best = self.best if self.best in winners or winners.empty else winners[0]
        against = f'"{best}" misses by {errors[best]:.1f}%, and the mean by {errors[MEAN]:.1f}%.'
        if self.held_out["setting"].nunique() < LEAST_SETTINGS:
            return f"It takes {LEAST_SETTINGS} settings to tell whether a model beats the mean. So far, {against}"
        if winners.empty:
            return f"No model clearly beats predicting the mean: {against} Add runs, or other features."
        return f'"{best}" beats predicting the mean: it misses by {errors[best]:.1f}% against {errors[MEAN]:.1f}%.'


def compare(
    runs: pd.DataFrame, target: str, features: Sequence[str], models: Sequence[str] = MODELS, seed: int = 0
) -> Comparison:
    """Cross-validate each model on the same folds, which keep the repeats of a setting together."""
    for name in set(models) - set(fitting.MODELS):
        raise InputError(f'There is no model "{name}". {choices(name, fitting.MODELS)}')
    mean = fit(runs, target, features, model=MEAN, seed=seed)
    held_out, refusals = mean.held_out().rename(columns={"predicted": MEAN}), {}
    for model in (name for name in models if name != MEAN):
        try:
            with warnings.catch_warnings(action="ignore"):  # the mean's fit has given those about the runs
                fitted = fit(runs, target, features, model=model, seed=seed)
                if (predicted := fitted.held_out()["predicted"]).isna().any():
                    raise InputError("It cannot predict every held-out setting.")
            held_out[model] = predicted
        except InputError as error:
            refusals[model] = str(error)
    errors = pd.DataFrame(
        {name: 100 * relative_errors(held_out["actual"], held_out[name]) for name in held_out.columns[2:]}
    )
    by_setting = errors.groupby(held_out["setting"]).mean()
    table = pd.DataFrame({"mape_pct": errors.mean(), "median_pct": errors.median()}).sort_values("mape_pct")
    table = table.reindex([*table.index, *refusals]).rename_axis("model")
    for column, rival in {"beats_mean": MEAN, "beats_auto": "auto"}.items():
        table[column] = [
            {name, rival} <= set(errors) and _is_lower(by_setting[name], by_setting[rival])
            for name in table.index
        ]
    return Comparison(table.assign(note=pd.Series(refusals, dtype=str)), held_out)


def _is_lower(errors: pd.Series, others: pd.Series) -> bool:
    """By a one-sided signed-rank test over the settings, at 2.5%, and in the mean."""
    gaps = np.round(errors - others, 9)
    return bool(gaps.mean() < 0 and stats.wilcoxon(gaps, alternative="less").pvalue < 0.025)
