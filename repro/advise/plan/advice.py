"""Answer a question with predictions, or with a ranking of candidates."""

import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

from repro.advise.models.fitted import Fitted
from repro.advise.plan.question import Question
from repro.advise.plan.recommendation import printable_interval, recommend, why_none_is_recommended
from repro.advise.plan.todays_speed import at_todays_speed
from repro.errors import ExtrapolationWarning
from repro.tables.columns import PRICE
from repro.tables.values import is_amount, refuse_clash


@dataclass(frozen=True)
class Advice:
    """The result of `advise`.

    Attributes:
        ranked: the candidates, best first, with their index kept and the columns that `repro.recommend` adds.
        goal: what they are ranked by, "cheapest" or "fastest".
        objection: why the first candidate is not recommended, or "" if it is.
        fitted: the model of the running time that ranked them.
    """

    ranked: pd.DataFrame
    goal: str
    objection: str
    fitted: Fitted


def advise(
    question: Question,
    candidates: pd.DataFrame,
    *,
    model: Any = "auto",
    seed: int = 0,
    goal: str | None = None,
    deadline_s: float | None = None,
    billing: str = "second",
    confidence: float | None = 0.9,
    startup_s: float = 0,
) -> Advice:
    """Fit a model of the running time, and rank the candidates with it.

    `repro recommend`, `repro report` and `submit` all get their recommendation here. If a scheduled job's
    speed has changed, the model is fitted to its runs at today's speed.

    Args:
        question: its target is a running time, with the unit in its name.
        candidates: has the features, `job` if the question has a job, and `cluster_usd_per_hour` if the
            prices are known.
        model: a model's name or a scikit-learn regressor, as for `repro.fit`.
        seed: fixes the folds of cross-validation, and whatever the model draws at random.
        goal: "cheapest" or "fastest". None means the cheapest if the candidates have prices, and else the
            fastest.
        deadline_s: the longest that the job may take, in seconds.
        billing: "second" or "hour".
        confidence: the chance of meeting the deadline that a candidate needs. With None, the prediction
            alone decides.
        startup_s: the seconds that are billed before the job starts.

    Returns:
        The ranked candidates, and the goal that was used.

    Raises:
        InputError: the target is not a running time, the model cannot be fitted, or `repro.recommend`
            refuses an argument.
    """
    if goal is None:
        goal = "cheapest" if PRICE in candidates else "fastest"
    fitted = at_todays_speed(question.in_seconds()).fit(model, seed)
    ranked = recommend(
        fitted,
        candidates,
        goal=goal,
        deadline_s=deadline_s,
        billing=billing,
        confidence=confidence,
        startup_s=startup_s,
    )
    return Advice(ranked, goal, why_none_is_recommended(ranked, deadline_s, confidence), fitted)


def predict_with_intervals(
    question: Question, fitted: Fitted, configs: pd.DataFrame, level: float = 0.9
) -> pd.DataFrame:
    """Predict the target of each configuration, with the interval of one run.

    Args:
        question: gives the ranges that the job was measured in.
        fitted: the model, from `question.fit`.
        configs: has the features, and `job` if the question has a job.
        level: the share of runs that the interval should hold.

    Returns:
        A copy of `configs` with the columns `predicted`, `low` and `high`, in the target's unit. It also has
        `success_chance` if runs have failed, and `assumed` if a row depends on something that no run shows.
    """
    refuse_clash(question.features, ["predicted", "low", "high", "success_chance", "assumed"])
    warn_outside_own_range(question, configs)
    predicted = fitted.predict(configs)
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):  # predict has given them
        low, high = printable_interval(fitted, configs, level).T
        success_chance = fitted.success_chance(configs)
        assumed = fitted.assumed(configs)
    table = configs.assign(predicted=predicted, low=low, high=high)
    if (success_chance < 1).any():
        table["success_chance"] = success_chance
    if any(assumed):
        table["assumed"] = assumed
    return table


def warn_outside_own_range(question: Question, configs: pd.DataFrame) -> None:
    """Warn of values that only the runs of other jobs cover.

    The model itself warns outside the range of all jobs. Inside that range, this job may still never have run.

    Args:
        question: gives the job and the runs.
        configs: has the features.
    """
    if not question.job:
        return
    for name in question.features:
        all_values = question.runs[name]
        if not is_amount(all_values):
            continue
        low = question.own[name].min()
        high = question.own[name].max()
        in_own_range = configs[name].between(low, high)
        in_range_of_all_jobs = configs[name].between(all_values.min(), all_values.max())
        if (in_range_of_all_jobs & ~in_own_range).any():
            warnings.warn(
                f"{name} is outside its measured range for {question.job}, {low:g} to {high:g}. "
                "The prediction is an extrapolation.",
                ExtrapolationWarning,
                stacklevel=3,
            )
