"""U-CHAMPION's search (Pettijohn et al. 2014, section 3.4): the fastest or cheapest of some candidates."""

import warnings

import numpy as np
import pandas as pd

from repro.advise.models.fitted import Fitted, is_too_wide
from repro.advise.plan.prices import cluster_prices, warn_if_peak_is_priced
from repro.cost import job_cost, require_amount, require_billing
from repro.errors import (
    AssumptionWarning,
    DataWarning,
    DeadlineWarning,
    ExtrapolationWarning,
    InputError,
    TooFewRunsWarning,
    choices,
)
from repro.tables.columns import PRICE
from repro.tables.values import refuse_clash

# For each goal, the column to sort by and the column that breaks a tie.
SORT_COLUMNS = {"cheapest": ["cost_usd", "predicted_s"], "fastest": ["predicted_s", "cost_usd"]}
ADDED_COLUMNS = [
    "predicted_s",
    "low_s",
    "high_s",
    "deadline_chance",
    "cost_usd",
    "success_chance",
    "meets_deadline",
    "assumed",
]
INTERVAL_LEVEL = 0.9  # of the columns low_s and high_s
# A chance of a few in a thousand says more about the model's tails than about the candidate.
MIN_MEANINGFUL_CHANCE = 0.01
# With no deadline, a candidate is reliable if its chance of success is at least this share of the best one's.
# The share is relative, so that a job that fails at random is still ranked by its cost.
RELIABLE_SHARE = 0.9
MIN_SUCCESS_CHANCE = 0.5  # below it, no candidate is called recommended
MAX_EXPLAINED = 10  # the assumptions are named for this many of the best candidates that have any
TIE_DECIMALS = 9  # values that differ only by floating-point error are a tie


def recommend(
    fitted: Fitted,
    candidates: pd.DataFrame,
    *,
    goal: str = "cheapest",
    deadline_s: float | None = None,
    billing: str = "second",
    confidence: float | None = 0.9,
    startup_s: float = 0,
) -> pd.DataFrame:
    """Rank candidates by their predicted cost or time.

    Candidates whose chance of meeting the deadline is under `confidence` come last, the likeliest of them
    first. If that is all of them, there is a `DeadlineWarning`. With no deadline, those that are more likely to
    fail than the others come last. A setting at which the job has only failed comes after all others.

    Args:
        fitted: a model of `runtime_s`.
        candidates: has the model's features, and `cluster_usd_per_hour` unless the goal is "fastest".
        goal: "cheapest" or "fastest". A tie in cost goes to the faster, and a tie in time to the cheaper.
        deadline_s: the longest that the job may take, in seconds.
        billing: "second", with a minimum of 60 s, or "hour", for each hour that is started.
        confidence: the chance of meeting the deadline that a candidate needs. With None, the prediction
            alone decides, and no interval is computed.
        startup_s: the seconds that are billed before the job starts. They do not count towards the deadline.

    Returns:
        The candidates, best first and with their index kept. The added columns are `predicted_s`, its 90%
        interval `low_s` and `high_s`, `deadline_chance`, `cost_usd`, `success_chance`, `meets_deadline`, and
        `assumed`, which names the features whose effect no run shows. `deadline_chance` counts a failure as a
        miss. What cannot be computed is blank.

    Raises:
        InputError: an argument is out of range, a price is missing, or the model is not of `runtime_s` or
            predicts a time of 0 or less.

    Example:
        fitted = repro.fit(runs, "runtime_s", ["nodes"])
        candidates = repro.with_prices(pd.DataFrame({"nodes": [2, 4, 8]}), 0.10)
        best = repro.recommend(fitted, candidates, deadline_s=600).iloc[0]
    """
    if confidence is not None and not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, such as 0.9, not {confidence}.")
    if goal not in SORT_COLUMNS:
        raise InputError(f'There is no goal "{goal}". {choices(goal, SORT_COLUMNS)}')
    if fitted.target != "runtime_s":
        raise InputError(f"recommend needs a model of runtime_s, and this one predicts {fitted.target}.")
    if deadline_s is not None:
        require_amount("The deadline", deadline_s, above_zero=True)
    require_billing(billing)
    require_amount("The time to start", startup_s)
    refuse_clash(fitted.features, ADDED_COLUMNS)

    table = pd.DataFrame(candidates).copy()
    # The assumptions are named after the ranking, so that they are about the best candidates.
    with warnings.catch_warnings(action="ignore", category=AssumptionWarning):
        table["predicted_s"] = fitted.predict(table)
    _require_positive_times(table["predicted_s"])

    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):  # predict has given them
        uncertainty = {} if confidence is None else _uncertainty_columns(fitted, table, deadline_s)
        success_chance = fitted.success_chance(table)
        only_failed = fitted.only_failed(table)
        assumed = fitted.assumed(table)
    for name in ("low_s", "high_s", "deadline_chance"):
        table[name] = uncertainty.get(name, np.nan)
    table["deadline_chance"] *= success_chance

    table["cost_usd"] = np.nan
    if goal == "cheapest" or PRICE in table:
        warn_if_peak_is_priced(fitted.runs_of(table))
        table["cost_usd"] = job_cost(startup_s + table["predicted_s"], cluster_prices(table), billing)
    table["success_chance"] = success_chance
    table["meets_deadline"] = _meets_deadline(table, deadline_s, confidence)
    table["assumed"] = [names or None for names in assumed]

    sort_keys = [only_failed.astype(float), _risk(table, deadline_s, confidence)]
    sort_keys += [table[name].to_numpy() for name in SORT_COLUMNS[goal]]
    # lexsort is stable, and sorts by its last key first.
    ranked = table.iloc[np.lexsort([key.round(TIE_DECIMALS) for key in reversed(sort_keys)])]

    objection = why_none_is_recommended(ranked, deadline_s, confidence)
    if objection:
        warnings.warn(objection, DeadlineWarning if deadline_s else DataWarning, stacklevel=2)
    best_assumed = ranked.dropna(subset="assumed")[:MAX_EXPLAINED]
    if len(best_assumed):
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
            fitted.predict(best_assumed)
    return ranked


def why_none_is_recommended(
    ranked: pd.DataFrame, deadline_s: float | None, confidence: float | None = None
) -> str:
    """Say why the first candidate should not be called recommended.

    Args:
        ranked: the result of `recommend`.
        deadline_s: the deadline that it was given.
        confidence: the confidence that it was given, if the sentence is to name it.

    Returns:
        One or two sentences, or "" if the first candidate is likely to succeed and meets any deadline.
    """
    first = ranked.iloc[0]
    if deadline_s is not None and ranked["meets_deadline"].any():
        return ""
    if ranked["success_chance"].max() < MIN_SUCCESS_CHANCE:
        return f"No candidate is likely to succeed. The best chance is {ranked['success_chance'].max():.0%}."
    if deadline_s is None:
        return ""
    if not (ranked["predicted_s"] <= deadline_s).any():
        return (
            f"No candidate is predicted to meet the deadline of {deadline_s:g} s. "
            f"The fastest takes {ranked['predicted_s'].min():,.4g} s."
        )
    if pd.isna(first["deadline_chance"]):
        return "No candidate that is likely to succeed is predicted to meet the deadline."
    chance = "is likely enough" if confidence is None else f"has a chance of {confidence:.0%}"
    rounds_to_enough = confidence is not None and round(first["deadline_chance"], 2) >= confidence
    decimals = 1 if rounds_to_enough else 0
    best = f"{first['deadline_chance']:.{decimals}%}"
    sentence = f"No candidate {chance} to meet the deadline. The likeliest, which comes first, has {best}"
    if first["success_chance"] < 1:
        return f"{sentence}, counting a chance of {1 - first['success_chance']:.0%} that the run fails."
    return f"{sentence}."


def _require_positive_times(predicted_s: pd.Series) -> None:
    impossible = predicted_s <= 0
    if impossible.any():
        raise InputError(
            f"The model predicts a time of 0 or less for candidate {impossible.idxmax()}, so it cannot be "
            "trusted there. Drop that candidate, or use the default model."
        )


def _uncertainty_columns(
    fitted: Fitted, table: pd.DataFrame, deadline_s: float | None
) -> dict[str, np.ndarray]:
    """Compute the interval, and the chance of finishing in time. With too few runs, return no columns."""
    try:
        low_s, high_s = printable_interval(fitted, table, INTERVAL_LEVEL).T
        columns = {"low_s": low_s.clip(min=0), "high_s": high_s}
        if deadline_s is not None:
            columns["deadline_chance"] = fitted.chance_below(table, deadline_s)
    except InputError as error:
        warnings.warn(f"The intervals and chances are left blank. {error}", TooFewRunsWarning, stacklevel=3)
        return {}
    return columns


def printable_interval(fitted: Fitted, configs: pd.DataFrame, level: float) -> np.ndarray:
    """Compute `fitted.interval`, with blanks where it has warned that the runs cannot answer."""
    bounds = fitted.interval(configs, level)
    return np.where(is_too_wide(bounds)[:, None], np.nan, bounds)


def _meets_deadline(table: pd.DataFrame, deadline_s: float | None, confidence: float | None) -> np.ndarray:
    if deadline_s is None:
        return np.full(len(table), np.nan)
    if confidence is None or table["deadline_chance"].isna().all():
        return (
            (table["predicted_s"] <= deadline_s) & (table["success_chance"] >= MIN_SUCCESS_CHANCE)
        ).to_numpy()
    return (table["deadline_chance"] >= confidence).to_numpy()


def _risk(table: pd.DataFrame, deadline_s: float | None, confidence: float | None) -> np.ndarray:
    """Score each candidate: 0 if it is safe, and higher the less safe it is.

    With a deadline, the score is how far the chance of meeting it falls short of `confidence`, which is less
    than 1. A candidate with almost no chance scores 1 plus the seconds by which it is late. Without a deadline
    or without chances, the score is how far the chance of success falls short of the best one, plus those seconds.
    """
    success = table["success_chance"]
    unreliability = (RELIABLE_SHARE * success.max() - success).clip(lower=0)
    if deadline_s is None:
        return unreliability.to_numpy()
    late_s = (table["predicted_s"] - deadline_s).clip(lower=0)
    chance = table["deadline_chance"]
    if confidence is None or chance.isna().all():
        return (unreliability + late_s).to_numpy()
    shortfall = (confidence - chance).clip(lower=0)
    return shortfall.mask(chance < MIN_MEANINGFUL_CHANCE, 1 + unreliability + late_s).to_numpy()
