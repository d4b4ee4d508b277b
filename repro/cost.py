"""What VMs cost, and the arithmetic of Pettijohn et al. 2014 (section 3.4).

In the paper's notation, a job runs for t_job hours on n_inst VMs, each of which costs c_inst an hour. A share
p_cpu of launches lands on the wanted CPU model, which is alpha times as fast.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from repro.errors import InputError, choices

SECONDS_PER_HOUR = 3600
# A duration may be over a whole number of steps by this share, so that floating-point error adds no step.
ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True)
class BillingRule:
    """A VM's time is rounded up to whole steps of `step_s` seconds, and to at least `minimum_s` seconds."""

    step_s: int
    minimum_s: int


BILLING = {
    "second": BillingRule(step_s=1, minimum_s=60),
    "hour": BillingRule(step_s=SECONDS_PER_HOUR, minimum_s=SECONDS_PER_HOUR),  # EC2's rule until October 2017
}


def billed_hours(seconds: ArrayLike, billing: str) -> np.ndarray:
    """Compute the hours that are charged for a VM.

    Args:
        seconds: how long the VM runs; one duration or an array.
        billing: "second", with a minimum of 60 s, or "hour", for each hour that is started.

    Returns:
        The hours charged, in the shape of `seconds`.

    Raises:
        InputError: the billing is unknown, or a duration is negative or not finite.
    """
    require_billing(billing)
    require_amount("A duration", seconds)
    rule = BILLING[billing]
    steps = np.ceil(np.asarray(seconds, dtype=float) / rule.step_s * (1 - ROUNDING_TOLERANCE))
    return np.maximum(steps * rule.step_s, rule.minimum_s) / SECONDS_PER_HOUR


def job_cost(seconds: ArrayLike, cluster_usd_per_hour: ArrayLike, billing: str) -> np.ndarray:
    """Compute the bill for a job: c_job = t_job x n_inst x c_inst (Pettijohn et al. 2014, section 3.4).

    Args:
        seconds: how long the cluster runs; one duration or an array.
        cluster_usd_per_hour: the price of the whole cluster, n_inst x c_inst; one price or an array.
        billing: "second" or "hour", as for `billed_hours`.

    Returns:
        The cost in USD.

    Raises:
        InputError: the billing is unknown, or a duration or price is negative or not finite.
    """
    require_amount("A price", cluster_usd_per_hour)
    return billed_hours(seconds, billing) * np.asarray(cluster_usd_per_hour, dtype=float)


def acquisition_cost(usd_per_launch: float, share: float) -> float:
    """Compute the expected spend until a launch lands on a CPU model (Pettijohn et al. 2014, Eq. 1).

    The equation is e_cpu = c_inst / p_cpu.

    Args:
        usd_per_launch: what one launch is billed, even if the VM is rejected.
        share: the fraction of launches that land on that model, above 0 and at most 1.

    Returns:
        The expected spend in USD.

    Raises:
        InputError: the price is negative, or the share is out of range.
    """
    require_amount("A price", usd_per_launch)
    if not 0 < share <= 1:
        raise InputError(f"To acquire a CPU model, its share must be above 0 and at most 1, not {share}.")
    return usd_per_launch / share


def worth_reacquiring(hours: float, usd_per_hour: float, speedup: float, acquisition_usd: float) -> bool:
    """Decide whether to replace one VM with a faster one (Pettijohn et al. 2014, section 3.4).

    The rule is t_job x c_inst >= t_job x c_inst / alpha + e_cpu.

    Args:
        hours: how long the job takes on the VM as it is, t_job.
        usd_per_hour: the VM's price, c_inst.
        speedup: how many times as fast the wanted CPU model is, alpha.
        acquisition_usd: the expected spend to get that model, e_cpu.

    Returns:
        Whether the job costs no more if the VM is replaced.

    Raises:
        InputError: an amount is negative or not finite, or the speed-up is 0.
    """
    require_amount("A duration or price", [hours, usd_per_hour, acquisition_usd])
    require_amount("A speed-up", speedup, above_zero=True)
    usd_if_kept = hours * usd_per_hour
    usd_if_replaced = usd_if_kept / speedup + acquisition_usd
    return usd_if_kept >= usd_if_replaced


def payback_hours(overhead_usd: float, usd_per_hour: float, time_saved: float) -> float:
    """Compute how much work it takes for faster VMs to repay what it cost to get them.

    Args:
        overhead_usd: what it cost to get them.
        usd_per_hour: their price.
        time_saved: the fraction of the running time that they save.

    Returns:
        The hours of work at the old speed, or infinity if nothing is saved.
    """
    saved_usd_per_hour = usd_per_hour * time_saved
    if saved_usd_per_hour > 0:
        return overhead_usd / saved_usd_per_hour
    return math.inf


def require_billing(billing: str) -> None:
    """Check the name of a billing rule.

    Args:
        billing: the name.

    Raises:
        InputError: it is not a key of BILLING.
    """
    if billing not in BILLING:
        raise InputError(f'There is no billing by "{billing}". {choices(billing, BILLING)}')


def require_amount(what: str, values: ArrayLike, *, above_zero: bool = False) -> None:
    """Check that values are finite and not negative.

    Args:
        what: the subject of the error's sentence, such as "A price".
        values: one number or an array.
        above_zero: whether to refuse 0 too.

    Raises:
        InputError: a value is out of range. The error shows the first such value.
    """
    amounts = np.atleast_1d(np.asarray(values, dtype=float))
    too_low = amounts <= 0 if above_zero else amounts < 0
    invalid = too_low | ~np.isfinite(amounts)
    if invalid.any():
        bound = "above 0" if above_zero else "of 0 or more"
        raise InputError(f"{what} must be a number {bound}, not {amounts[invalid][0]:g}.")
