"""What the user allows: consent, and the caps on launches and on spending."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from repro.collect.aws import waiting
from repro.cost import job_cost
from repro.errors import InputError, ReproError

MIN_BILLED_S = 60  # EC2 and EMR bill by the second, but for at least a minute.


class OverBudget(ReproError):
    """A launch was not made, because it could pass a cap."""


def ask_for_consent(yes: bool) -> None:
    """Ask on the terminal whether to go on.

    Args:
        yes: whether the user has agreed in advance. If so, nothing is asked.

    Raises:
        ReproError: if the user does not agree, or there is no terminal.
    """
    if yes:
        return
    if not sys.stdin or not sys.stdin.isatty():
        raise InputError("There is no terminal to ask on. Add --yes to agree.")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip().lower()
    if answer not in ("y", "yes"):
        raise ReproError("You did not agree, so it was not done.")


@dataclass(frozen=True)
class _Meter:
    """The running bill of a machine, or of a group of machines."""

    usd_per_hour: float
    started: float

    def usd_so_far(self) -> float:
        return float(job_cost(waiting.now() - self.started, self.usd_per_hour, "second"))


class Budget:
    """Meters each machine from its launch to its end, by the second with a 60 s minimum.

    Args:
        max_usd: the cap on spending, in dollars.
        max_launches: the cap on the number of machines launched.
        yes: whether the user has agreed in advance, so that `confirm` does not ask.

    Attributes:
        launches: the number of machines launched so far.
    """

    def __init__(self, max_usd: float, max_launches: int, yes: bool) -> None:
        self.max_usd = max_usd
        self.max_launches = max_launches
        self.yes = yes
        self.launches = 0
        self._has_consent = False
        self._meters: dict[str, _Meter] = {}
        self._stopped_meters_usd = 0.0

    def confirm(self, what: str) -> None:
        """Tell the user what will be launched, and ask for consent.

        Args:
            what: whole sentences that say what will be launched, and what it costs.

        Raises:
            ReproError: if the user does not agree.
        """
        print(f"{what} The caps are ${self.max_usd:,.2f} and {self.max_launches} launches.", file=sys.stderr)
        ask_for_consent(self.yes)
        self._has_consent = True

    @property
    def spent_usd(self) -> float:
        """The dollars spent so far, on machines that have ended and on those that still run."""
        return self._stopped_meters_usd + sum(meter.usd_so_far() for meter in self._meters.values())

    def seconds_left(self, more_usd_per_hour: float = 0) -> float:
        """Return the seconds until the cap on spending is reached, or infinity if nothing runs.

        Args:
            more_usd_per_hour: the price of machines that would run beside those that run now.
        """
        usd_per_hour = more_usd_per_hour + sum(meter.usd_per_hour for meter in self._meters.values())
        if not usd_per_hour:
            return math.inf
        return (self.max_usd - self.spent_usd) / usd_per_hour * 3600

    def require(self, count: int, usd_per_hour: float, seconds: float) -> None:
        """Check that the caps have room for more machines, beside all that run now.

        Args:
            count: the number of new machines.
            usd_per_hour: the price of one of them.
            seconds: how long they, and all that run now, must be paid for.

        Raises:
            OverBudget: if either cap could be passed.
        """
        if self.launches + count > self.max_launches:
            raise OverBudget(
                f"{count} more would pass the cap of {self.max_launches} launches (--max-launches)."
            )
        if self.seconds_left(count * usd_per_hour) < max(seconds, MIN_BILLED_S):
            raise OverBudget(
                f"{count} more machines for up to {seconds / 60:,.0f} minutes could pass the cap of "
                f"${self.max_usd:,.2f} (--max-usd), of which ${self.spent_usd:,.2f} is spent."
            )

    def authorize(self, count: int, usd_per_hour: float, seconds: float) -> None:
        """Check for consent, and then do as `require`. Every launch calls this first."""
        if not self._has_consent:
            raise ReproError("Nothing is launched without consent.")
        self.require(count, usd_per_hour, seconds)

    def start_meter(self, name: str, usd_per_hour: float, launches: int = 1) -> None:
        """Start to count the cost of machines that have just been launched.

        Args:
            name: the name by which to stop the meter, such as an instance's id.
            usd_per_hour: the price of all these machines together.
            launches: how many machines they are.
        """
        self.launches += launches
        self._meters[name] = _Meter(usd_per_hour, waiting.now())

    def stop_meters(self, names: Iterable[str]) -> None:
        """Stop the meters with these names. A name with no meter is ignored."""
        for name in self._meters.keys() & set(names):
            self._stopped_meters_usd += self._meters[name].usd_so_far()
            del self._meters[name]
