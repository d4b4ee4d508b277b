"""Transform the measured target into y, and back."""

import numpy as np

# Stands for 0 under a logarithm.
TINY = 1e-300
# The exponential of a larger number is near the limit of a float.
MAX_LOG = 700
# A target with negative values is divided by this many standard deviations. It then varies about as much
# as the logarithm of a typical job's time, which is what the prior expects.
UNIT_IN_SD = 2


class TargetTransform:
    """The logarithm of the target, with an offset if the target was 0 in some run.

    A target that was negative in some run has no logarithm, so it is only rescaled.

    Args:
        target: the measured target of each run.

    Attributes:
        all_positive: whether the target was above 0 in every run.
        uses_log: whether y is a logarithm.
    """

    def __init__(self, target: np.ndarray) -> None:
        self.all_positive = bool((target > 0).all())
        self.uses_log = bool((target >= 0).all())
        self.offset = 0 if self.all_positive else _smallest_positive(target)
        self.unit = 1.0
        if not self.uses_log and target.std() != 0:
            self.unit = UNIT_IN_SD * target.std()

    def forward(self, target: np.ndarray | float) -> np.ndarray:
        """Transform values of the target.

        Args:
            target: values in the target's own unit.

        Returns:
            y. If that is a logarithm, a negative value gets a y far below that of any run.
        """
        if not self.uses_log:
            return np.divide(target, self.unit)
        shifted = np.where(np.less(target, 0), 0, target + self.offset)
        return np.log(np.maximum(shifted, TINY))

    def inverse(self, y: np.ndarray) -> np.ndarray:
        """Undo `forward`.

        Args:
            y: transformed values.

        Returns:
            Values in the target's own unit. They are 0 or more if the target was in every run.
        """
        if not self.uses_log:
            return y * self.unit
        shifted = np.exp(y.clip(-MAX_LOG, MAX_LOG))
        return (shifted - self.offset).clip(0)


def _smallest_positive(target: np.ndarray) -> float:
    positive = target[target > 0]
    return positive.min() if len(positive) else 1
