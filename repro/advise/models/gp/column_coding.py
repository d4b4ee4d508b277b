"""The columns of Z. Each turns the values of one feature into numbers, and says what is assumed about it."""

import numpy as np
import pandas as pd

from repro.tables.roles import Role

# A column's effect is the typical change in y, before any run is seen, when the column changes by 1.
# Tuned: the typical size of the exponent, if the target is a power of a positive feature.
TYPICAL_EXPONENT = 0.7
# Tuned: the effect levels off once the logarithm has this standard deviation, because a feature that
# spans many powers of ten tends to have a smaller exponent.
SATURATION_SD = 0.8
# Tuned: a feature with a narrow range may still matter.
MIN_EFFECT = 0.06
# Tuned: the effect of a category, or of a number that was 0 or negative in some run.
DEFAULT_EFFECT = 0.12

# The runs say nothing about the following standard deviations of y, so no fit changes them.
# Tuned: beyond the measured range, the scaling law may stop holding. These are for each factor of e, so
# 0.15 is about 11% for each doubling.
DRIFT_OF_ROLE = {Role.SIZE: 0.05, Role.NODES: 0.15, Role.CORES: 0.15, Role.MEMORY: 0.15}
# Any other feature that never varied may matter: by about a third for each doubling.
CONSTANT_DRIFT = 0.4
# A category that no run had may differ from those that were run.
NEW_CATEGORY_SD = 0.15

# A feature that varied by less than about 1% says nothing of how the job responds to it.
MIN_LOG_SD = 0.01
# A size may include a large table that never changes, so a much smaller change in it can matter.
MIN_SIZE_LOG_SD = 0.0005
# The logarithm must stay finite, so a value is raised to the smallest one in the runs over this number.
FLOOR_DIVISOR = 100
# Standardised values are clipped to this size, so that the linear kernel stays finite.
MAX_Z = 1000


class NumberColumn:
    """Standardises a number. It takes the logarithm first, unless a value was negative or all were 0.

    Args:
        values: the values in the runs. Each distinct value counts once.
        role: what the number means. It is ignored if there is no logarithm.
        log: False never takes the logarithm.
        drift: replaces the drift of the role. It is for each unit of the number, or of its logarithm.

    Attributes:
        varies: whether the values differ enough to show an effect.
        effect: the prior size of the column's effect on y.
        drift: if above 0, the GP is not extended beyond the measured range. Its standard deviation there
            grows by this much for each unit of the column.
    """

    def __init__(
        self, values: pd.Series, role: Role = Role.OTHER, *, log: bool = True, drift: float | None = None
    ) -> None:
        distinct = np.unique(values.to_numpy(dtype=float))
        smallest = distinct[0]
        self.uses_log = bool(log and smallest >= 0 and distinct[-1] > 0)
        self.role = role if self.uses_log else Role.OTHER
        self.offset = distinct[1] / 2 if self.uses_log and smallest == 0 else 0
        self.floor = (smallest + self.offset) / FLOOR_DIVISOR
        warped = self._warp(distinct)
        self.centre = warped.mean()
        min_log_sd = MIN_SIZE_LOG_SD if self.role is Role.SIZE else MIN_LOG_SD
        self.varies = bool(warped.std() > (min_log_sd if self.uses_log else 0))
        self.unit = warped.std() if self.varies else self._unit_of_constant()
        self.effect = _power_law_effect(self.unit) if self.uses_log and smallest > 0 else DEFAULT_EFFECT
        if drift is None:
            self.drift = DRIFT_OF_ROLE.get(self.role, 0) * self.unit
            if self.role is Role.OTHER and not self.varies:
                self.drift = CONSTANT_DRIFT
        else:
            self.drift = drift * self.unit

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return the standardised values."""
        warped = self._warp(values.to_numpy(dtype=float))
        return ((warped - self.centre) / self.unit).clip(-MAX_Z, MAX_Z)

    def _warp(self, values: np.ndarray) -> np.ndarray:
        if not self.uses_log:
            return values
        return np.log(np.maximum(values + self.offset, self.floor))

    def _unit_of_constant(self) -> float:
        return 1 if self.uses_log or self.centre == 0 else abs(self.centre)


def _power_law_effect(log_sd: float) -> float:
    effect = TYPICAL_EXPONENT * log_sd / np.hypot(1, log_sd / SATURATION_SD)
    return max(effect, MIN_EFFECT)


class CategoryColumn:
    """Numbers the values of a category.

    Args:
        values: the values in the runs.
        drift: the standard deviation that is added to y at a value that no run had.
        effect: the prior size of the column's effect on y.
    """

    role = Role.OTHER

    def __init__(self, values: pd.Series, drift: float | None = None, effect: float | None = None) -> None:
        self.categories = pd.Index(sorted(set(values), key=repr), dtype=object)
        self.varies = len(self.categories) > 1
        self.effect = DEFAULT_EFFECT if effect is None else effect
        self.drift = NEW_CATEGORY_SD if drift is None else drift

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return each value's number, or -1 for a value that no run had."""
        return self.categories.get_indexer(values.astype(object))


Column = NumberColumn | CategoryColumn
