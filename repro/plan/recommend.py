"""U-CHAMPION's search (Pettijohn et al. 2014, section 3.4): the fastest or cheapest of some candidates."""

import warnings

import numpy as np
import pandas as pd

from repro.errors import InputError, choices
from repro.models.fitted import Fitted
from repro.models.tables import feature_table, numbers
from repro.plan.cost import job_cost, require_amount, require_billing

PRICE = "cluster_usd_per_hour"
ORDER = {"cheapest": ["cost_usd", "predicted_s"], "fastest": ["predicted_s", "cost_usd"]}


def recommend(
    fitted: Fitted,
    candidates: pd.DataFrame,
    *,
    goal: str = "cheapest",
    deadline_s: float | None = None,
    billing: str = "second",
    intervals: bool = True,
) -> pd.DataFrame:
    """The candidates, best first, with their predicted time, its 90% interval, and their cost.

    Those predicted to miss the deadline come last, the fastest of them first. If that is all of them,
    there is a warning. `intervals=False` skips the intervals and chances, which are slow for an SVR.
    """
    if goal not in ORDER:
        raise InputError(f'There is no goal "{goal}". {choices(goal, ORDER)}')
    if fitted.target != "runtime_s":
        raise InputError(f"recommend needs a model of runtime_s, and this one predicts {fitted.target}.")
    if deadline_s is not None:
        require_amount("The deadline", deadline_s, above_zero=True)
    require_billing(billing)
    table = pd.DataFrame(candidates).copy()
    table["predicted_s"] = fitted.predict(table)
    if (impossible := table["predicted_s"] <= 0).any():
        raise InputError(
            f"The model predicts a time of 0 or less for candidate {impossible.idxmax()}, so it cannot be "
            'trusted there. Drop that candidate, or use model="svr".'
        )
    spread = _uncertainty(fitted, table, deadline_s) if intervals else (np.nan,) * 3
    table["low_s"], table["high_s"], table["deadline_chance"] = spread
    table["cost_usd"] = np.nan
    if goal == "cheapest" or PRICE in table:
        prices = numbers(feature_table(table, [PRICE])[PRICE], "Give dollars an hour for the whole cluster.")
        table["cost_usd"] = job_cost(table["predicted_s"], prices, billing)

    late_s = (table["predicted_s"] - (deadline_s or np.inf)).clip(lower=0)
    if late_s.all():
        fastest = f"The fastest, which comes first, takes {table['predicted_s'].min():,.4g} s."
        warnings.warn(
            f"No candidate is predicted to meet the deadline of {deadline_s:g} s. {fastest}", stacklevel=2
        )
    keys = [late_s.round(9), *(table[name].round(9) for name in ORDER[goal])]
    return table.iloc[np.lexsort(keys[::-1])]


def _uncertainty(fitted: Fitted, table: pd.DataFrame, deadline_s: float | None) -> tuple[object, ...]:
    """The interval's two bounds and the chance of meeting the deadline; blank if the runs are too few."""
    try:
        with warnings.catch_warnings(action="ignore"):  # predict has already warned of any extrapolation
            low, high = fitted.interval(table, 0.9).T
            return (
                low.clip(min=0),
                high,
                np.nan if deadline_s is None else fitted.chance_below(table, deadline_s),
            )
    except InputError as error:
        warnings.warn(f"The intervals and chances are left blank. {error}", stacklevel=3)
        return np.nan, np.nan, np.nan
