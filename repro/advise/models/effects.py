"""How much each feature matters: the partial dependence of a model's prediction on it (Friedman 2001)."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from repro.advise.models.assumptions import moved_together, never_varied
from repro.tables.values import is_amount

# The other features take their values from this many settings. More would only take longer.
MAX_BASE_SETTINGS = 20
# A number with more distinct values is tried at this many of them, evenly spaced by rank.
MAX_VALUES = 7
# A smaller effect is not worth a user's attention, however sure it is.
MIN_EFFECT = 0.05
# The chance that any feature seems to matter by luck. It is shared among them (Bonferroni's correction).
SIGNIFICANCE_LEVEL = 0.05


def partial_dependence(
    predict: Callable[[pd.DataFrame], np.ndarray],
    runs: pd.DataFrame,
    features: list[str],
    noise: float,
    seed: int,
) -> pd.DataFrame:
    """Measure each feature's effect: set it to each value that was run, and average the predictions.

    Args:
        predict: gives a value above 0 for each row of a table like `runs`.
        runs: the columns that the model predicts from, for the runs that it learnt from.
        features: the columns to measure.
        noise: the typical error of a prediction, as a fraction.
        seed: fixes the sample of settings.

    Returns:
        The table that `Fitted.effects` describes.
    """
    settings = runs.drop_duplicates()
    base = settings.sample(min(len(settings), MAX_BASE_SETTINGS), random_state=seed)
    standard_error = noise * np.sqrt(12 / len(settings))  # of a line's rise over evenly spread values
    threshold = max(MIN_EFFECT, standard_error * special.ndtri(1 - SIGNIFICANCE_LEVEL / 2 / len(features)))
    partners: dict[str, str] = {}
    for first, second in moved_together(settings[features]):
        partners.setdefault(first, second)
        partners.setdefault(second, first)

    rows: dict[str, dict[str, object]] = {}
    for name in features:
        if never_varied(settings[name]):
            rows[name] = {"note": "never varied"}
            continue
        values = _values_to_try(settings[name])
        configs = pd.concat([base.assign(**{name: value}) for value in values], ignore_index=True)
        log_means = np.log(predict(configs)).reshape(len(values), len(base)).mean(axis=1)
        rows[name] = {
            "effect_pct": 100 * np.expm1(np.ptp(log_means)),
            "lowest_at": values[log_means.argmin()],
            "highest_at": values[log_means.argmax()],
            "matters": None if name in partners else bool(np.ptp(log_means) >= threshold),
            "note": f"moved together with {partners[name]}" if name in partners else None,
        }
    columns = ["effect_pct", "lowest_at", "highest_at", "matters", "note"]
    table = pd.DataFrame(list(rows.values()), pd.Index(features, name="feature"), columns, dtype=object)
    table = table.astype({"effect_pct": float, "matters": "boolean"})
    return table.sort_values("effect_pct", ascending=False, kind="stable")


def mixed_settings(runs: pd.DataFrame, features: list[str], seed: int) -> pd.DataFrame:
    """Make settings from the values that were run, in new combinations. A model's error is measured at them."""
    rng = np.random.default_rng(seed)
    base = runs.iloc[rng.integers(len(runs), size=MAX_BASE_SETTINGS)].reset_index(drop=True)
    return base.assign(**{name: rng.permutation(base[name].to_numpy()) for name in features})


def _values_to_try(column: pd.Series) -> list:
    values = column.drop_duplicates()
    if not is_amount(column):
        return values.tolist()
    positions = np.unique(np.linspace(0, len(values) - 1, MAX_VALUES).round().astype(int))
    return values.sort_values().iloc[positions].tolist()
