"""What VMs cost, and the arithmetic of Pettijohn et al. 2014 (section 3.4)."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from repro.errors import InputError, choices
from repro.models.tables import feature_table, numbers
from repro.runs.columns import PRICE

# The step and the minimum, in seconds. EC2 billed by the hour until October 2017.
BILLING = {"second": (1, 60), "hour": (3600, 3600)}


def billed_hours(seconds: ArrayLike, billing: str) -> np.ndarray:
    """The hours charged for a VM that runs this long."""
    require_billing(billing)
    require_amount("A duration", seconds)
    step, minimum = BILLING[billing]
    steps = np.ceil(np.asarray(seconds, dtype=float) / step * (1 - 1e-12))  # a float's last bit buys no hour
    return np.maximum(steps * step, minimum) / 3600


def job_cost(seconds: ArrayLike, cluster_usd_per_hour: ArrayLike, billing: str) -> np.ndarray:
    """c_job = t_job x n_inst x c_inst, in dollars, where the last two make the cluster's price."""
    require_amount("A price", cluster_usd_per_hour)
    return billed_hours(seconds, billing) * np.asarray(cluster_usd_per_hour, dtype=float)


def prices(candidates: pd.DataFrame, *, above_zero: bool = False) -> np.ndarray:
    usd = numbers(feature_table(candidates, [PRICE])[PRICE], "Give dollars an hour for the whole cluster.")
    require_amount("A price", usd, above_zero=above_zero)
    return usd


def acquisition_cost(usd_per_launch: float, share: float) -> float:
    """e_cpu = c_inst / p_cpu (Eq. 1): the dollars spent, on average, until a launch lands on a CPU model."""
    require_amount("A price", usd_per_launch)
    if not 0 < share <= 1:
        raise InputError(f"To hunt for a CPU model, its share must be above 0 and at most 1, not {share}.")
    return usd_per_launch / share


def worth_reacquiring(hours: float, usd_per_hour: float, speedup: float, acquisition_usd: float) -> bool:
    """The paper's rule for one VM: t_job x c_inst >= t_job x c_inst / alpha + e_cpu."""
    require_amount("A duration or price", [hours, usd_per_hour, acquisition_usd])
    require_amount("A speed-up", speedup, above_zero=True)
    return hours * usd_per_hour >= hours * usd_per_hour / speedup + acquisition_usd


def payback_hours(overhead_usd: float, usd_per_hour: float, time_saved: float) -> float:
    """Hours of work, at the old speed, after which saving this share of the time has repaid the overhead."""
    saved_per_hour = usd_per_hour * time_saved
    return overhead_usd / saved_per_hour if saved_per_hour > 0 else math.inf


def require_billing(billing: str) -> None:
    if billing not in BILLING:
        raise InputError(f'There is no billing by "{billing}". {choices(billing, BILLING)}')


def require_amount(what: str, values: ArrayLike, *, above_zero: bool = False) -> None:
    amounts = np.atleast_1d(np.asarray(values, dtype=float))
    wrong = ~np.isfinite(amounts) | (amounts <= 0 if above_zero else amounts < 0)
    if wrong.any():
        least = "above 0" if above_zero else "of 0 or more"
        raise InputError(f"{what} must be a number {least}, not {amounts[wrong][0]:g}.")
