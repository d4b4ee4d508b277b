"""U-CHAMPION's search (Pettijohn et al. 2014, section 3.4): the fastest or cheapest of some candidates."""

import warnings

import numpy as np
import pandas as pd

from repro.advise.models.fitted import Fitted, is_too_wide, require_level
from repro.advise.models.registry import DEFAULT_MODEL
from repro.advise.models.replay.replayed import Replayed
from repro.advise.plan.prices import cluster_prices, warn_if_peak_is_priced
from repro.advise.plan.question import Deadline, deadline_in_seconds
from repro.advise.words import duration_text, value_text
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
from repro.tables.meanings import column_with
from repro.tables.roles import Role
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
GUESS_WIDTH = 2  # the ratio of an interval's bounds from which a chance is a guess
GUESS_SHARE = 0.8  # of the best guess. Such a chance is as good
MAX_EXPLAINED = 10  # the assumptions are named for this many of the best candidates that have any
TIE_DECIMALS = 9  # values that differ only by floating-point error are a tie


def recommend(
    fitted: Fitted,
    candidates: pd.DataFrame,
    *,
    goal: str = "cheapest",
    deadline_s: Deadline = None,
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
        deadline_s: the longest that the job may take: seconds, a time such as "1h", or a column of the runs.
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
        InputError: an argument is out of range, a price is missing, or the model is not of `runtime_s`, ignores what
            the candidates differ in, or predicts a time of 0 or less.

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
    require_billing(billing)
    require_amount("The time to start", startup_s)
    refuse_clash(fitted.features, ADDED_COLUMNS)

    table = _rankable(fitted, pd.DataFrame(candidates)).copy()
    # The assumptions are named after the ranking, so that they are about the best candidates.
    with warnings.catch_warnings(action="ignore", category=AssumptionWarning):
        table["predicted_s"] = fitted.predict(table)
    if (impossible := table["predicted_s"] <= 0).any():
        raise InputError(
            f"The model predicts a time of 0 or less for candidate {impossible.idxmax()}, so it cannot be "
            "trusted there. Drop that candidate, or use the default model."
        )
    runs = fitted.runs_of(table)
    deadline_s = deadline_in_seconds(deadline_s, runs)

    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):  # predict has given them
        table[["low_s", "high_s", "deadline_chance"]] = np.nan
        if confidence is not None:
            table[["low_s", "high_s"]] = _printable_interval(fitted, table, INTERVAL_LEVEL).clip(min=0)
        success_chance = fitted.success_chance(table)
        if deadline_s is not None and (
            table["high_s"].notna().any() or (confidence and fitted.name == DEFAULT_MODEL)
        ):
            table["deadline_chance"] = success_chance * fitted.chance_below(table, deadline_s)
        only_failed = fitted.only_failed(table)
        assumed = fitted.assumed(table)

    table["cost_usd"] = np.nan
    if goal == "cheapest" or PRICE in table:
        warn_if_peak_is_priced(runs)
        table["cost_usd"] = job_cost(startup_s + table["predicted_s"], cluster_prices(table), billing)
    table["success_chance"] = success_chance
    table["meets_deadline"] = _meets_deadline(table, deadline_s, confidence)
    table["assumed"] = [names or None for names in assumed]

    sort_keys = [only_failed.astype(float), _risk(table, deadline_s, confidence)]
    sort_keys += [table[name].to_numpy() for name in SORT_COLUMNS[goal]]
    # lexsort is stable, and sorts by its last key first.
    ranked = table.iloc[np.lexsort([key.round(TIE_DECIMALS) for key in reversed(sort_keys)])]

    ranked.attrs["deadline_s"] = deadline_s  # a plot has no runs in which to look up a column

    objection = why_none_is_recommended(ranked, deadline_s, confidence)
    if objection:
        warnings.warn(objection, DeadlineWarning if deadline_s else DataWarning, stacklevel=2)
    best_assumed = ranked.dropna(subset="assumed")[:MAX_EXPLAINED]
    if len(best_assumed):
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
            fitted.predict(best_assumed)
    return ranked


def predictions(fitted: Fitted, configs: pd.DataFrame, level: float = INTERVAL_LEVEL) -> pd.DataFrame:
    """Add `predicted`, `low` and `high` in the unit of any target, `success_chance` and `assumed`, to a copy."""
    refuse_clash(fitted.features, ["predicted", "low", "high", "success_chance", "assumed"])
    require_level(level)
    table = configs.assign(predicted=fitted.predict(configs))
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):  # predict has given them
        table[["low", "high"]] = _printable_interval(fitted, configs, level)
        table["success_chance"] = fitted.success_chance(configs)
        table["assumed"] = [names or None for names in fitted.assumed(configs)]
    return table


def why_none_is_recommended(
    ranked: pd.DataFrame, deadline_s: float | None, confidence: float | None = None
) -> str:
    """Say why the first row of a ranking is not to be called recommended, or give "" if it is."""
    first = ranked.iloc[0]
    if deadline_s is not None and ranked["meets_deadline"].any():
        return ""
    if ranked["success_chance"].max() < MIN_SUCCESS_CHANCE:
        return f"No candidate is likely to succeed. The best chance is {ranked['success_chance'].max():.0%}."
    if deadline_s is None:
        return ""
    if not (ranked["predicted_s"] <= deadline_s).any():
        return f"No candidate is predicted to meet the deadline of {duration_text(deadline_s)}."
    if pd.isna(first["deadline_chance"]):
        return "No candidate that is likely to succeed is predicted to meet the deadline."
    chance = "is likely enough" if confidence is None else f"has a chance of {confidence:.0%}"
    best_chance = ranked["deadline_chance"].max()
    rounds_to_enough = confidence is not None and round(best_chance, 2) >= confidence
    decimals = 1 if rounds_to_enough else 0
    best = f"{best_chance:.{decimals}%}"
    sentence = f"No candidate {chance} to meet the deadline. The best chance is {best}"
    if first["success_chance"] < 1:
        return f"{sentence}, counting a chance of {1 - first['success_chance']:.0%} that the run fails."
    return f"{sentence}."


def _rankable(fitted: Fitted, candidates: pd.DataFrame) -> pd.DataFrame:
    """A model cannot rank what it ignores. If the runs had one value of that, only the candidates with it are kept."""
    used = [name for name in fitted.features if name in candidates and name not in fitted.ignored()]
    if isinstance(fitted, Replayed) or candidates.empty:
        return candidates
    runs = fitted.runs_of(candidates)
    machines = [
        column_with(table, role) for table in (runs, candidates) for role in (Role.NODES, Role.MACHINE)
    ]
    for name in dict.fromkeys([*fitted.ignored(), *machines]):
        if name is None or name in used or name not in candidates:
            continue
        alike = candidates.groupby(used or np.zeros(len(candidates)), observed=True)[name]
        if alike.nunique().max() <= 1:
            continue
        fact = f"The {fitted.name} model does not know the effect of {name}"
        values = runs[name].dropna().unique() if name in runs else []
        if len(values) != 1 or not (candidates[name] == values[0]).any():
            raise InputError(
                f"{fact}, so it cannot rank candidates that differ in it. Use the default model with {name} among its "
                "features, or fit only the runs that have one value of it."
            )
        message = f"{fact}, so only the candidates with {value_text(values[0])} are ranked."
        warnings.warn(message, AssumptionWarning, stacklevel=3)
        candidates = candidates[candidates[name] == values[0]]
    return candidates


def _printable_interval(fitted: Fitted, configs: pd.DataFrame, level: float) -> np.ndarray:
    """Compute `fitted.interval`, with blanks and a warning where the runs cannot answer."""
    try:
        bounds = fitted.interval(configs, level)
    except InputError as error:
        warnings.warn(f"The intervals and chances are left blank. {error}", TooFewRunsWarning, stacklevel=3)
        return np.full((len(configs), 2), np.nan)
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
    # Where the intervals are wide, one chance is as much a guess as another, and the goal decides which to try.
    is_guess = (table["high_s"] > GUESS_WIDTH * table["low_s"]) & (late_s == 0) & (shortfall > 0)
    is_guess &= chance >= GUESS_SHARE * chance[is_guess].max()
    shortfall = shortfall.mask(is_guess, shortfall[is_guess].min())
    return shortfall.mask(chance < MIN_MEANINGFUL_CHANCE, 1 + unreliability + late_s).to_numpy()
