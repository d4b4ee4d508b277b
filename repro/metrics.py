"""The four measures of Rizvandi et al. 2012 (section 4.2), and the bootstrap that gives any figure its interval.

The measures are fractions: 0.08 is 8%. Input for which one has no meaning is an `InputError`.
"""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike
from scipy import special
from sklearn.metrics import mean_absolute_percentage_error, r2_score, root_mean_squared_error

from repro.article import with_interval
from repro.errors import InputError

TAIL = 0.025  # on each side of a 95% interval
RESAMPLES = 2000
MIN_RESAMPLES = 100  # With fewer, only one or two would lie beyond each end of the interval.
MAX_RESAMPLED_VALUES = 4_000_000  # A long table gets fewer resamples, which bounds the memory.
MIN_SAMPLE_SIZE = 5  # The resamples of fewer things cannot reach far enough for a 95% interval.


def relative_errors(actual: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Compute |actual - predicted| / |actual| for each observation.

    Args:
        actual: the measured values.
        predicted: one prediction for each, in the same unit.

    Returns:
        The errors, as fractions.

    Raises:
        InputError: if the two differ in length, if a value is blank or infinite, or if an actual value is 0.
    """
    actual, predicted = _as_paired_arrays(actual, predicted)
    _require_nonzero(actual)
    return np.abs((actual - predicted) / actual)


def mape(actual: ArrayLike, predicted: ArrayLike) -> float:
    """Compute the mean absolute percentage error.

    Args:
        actual: the measured values.
        predicted: one prediction for each, in the same unit.

    Returns:
        The mean of the relative errors, as a fraction.

    Raises:
        InputError: if the two differ in length, if a value is blank or infinite, or if an actual value is 0.
    """
    actual, predicted = _as_paired_arrays(actual, predicted)
    _require_nonzero(actual)
    return float(mean_absolute_percentage_error(actual, predicted))


def pred(actual: ArrayLike, predicted: ArrayLike, within: float = 0.25) -> float:
    """Compute PRED(25), the share of the observations whose relative error is under 25%.

    Args:
        actual: the measured values.
        predicted: one prediction for each, in the same unit.
        within: the bound on the relative error, as a fraction.

    Returns:
        The share, from 0 to 1.

    Raises:
        InputError: if the two differ in length, if a value is blank or infinite, or if an actual value is 0.
    """
    return float((relative_errors(actual, predicted) < within).mean())


def rmse(actual: ArrayLike, predicted: ArrayLike) -> float:
    """Compute the root mean squared error.

    Args:
        actual: the measured values.
        predicted: one prediction for each, in the same unit.

    Returns:
        The error, in the unit of the values.

    Raises:
        InputError: if the two differ in length, or if a value is blank or infinite.
    """
    actual, predicted = _as_paired_arrays(actual, predicted)
    return float(root_mean_squared_error(actual, predicted))


def r2(actual: ArrayLike, predicted: ArrayLike) -> float:
    """Compute R² = 1 - sum((actual - predicted)²) / sum((actual - mean actual)²).

    The paper prints the denominator without its square, and with the predictions in it. That sum is about
    zero for any unbiased model, so we take it for a misprint of the usual formula.

    Args:
        actual: the measured values.
        predicted: one prediction for each, in the same unit.

    Returns:
        1 for exact predictions, 0 for the mean, and less for worse. NaN if the actual values are all equal.

    Raises:
        InputError: if the two differ in length, or if a value is blank or infinite.
    """
    actual, predicted = _as_paired_arrays(actual, predicted)
    if np.ptp(actual) == 0:
        return np.nan
    return float(r2_score(actual, predicted))


def _as_paired_arrays(actual: ArrayLike, predicted: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    actual = np.asarray(actual, dtype=float)
    predicted = np.asarray(predicted, dtype=float)
    if actual.ndim != 1 or actual.shape != predicted.shape or actual.size == 0:
        raise InputError(
            f"Give one prediction for each actual value, not {predicted.shape} for {actual.shape}."
        )
    if not np.isfinite([actual, predicted]).all():
        raise InputError("An actual or predicted value is blank or infinite. Leave that observation out.")
    return actual, predicted


def _require_nonzero(actual: np.ndarray) -> None:
    if (actual == 0).any():
        raise InputError("An actual value is 0, so there is no relative error. Use RMSE for such a target.")


@dataclass(frozen=True, eq=False)
class Estimate(NDArrayOperatorsMixin):
    """A figure with its 95% interval. Arithmetic on estimates, such as `a - b` or `100 * a`, gives another.

    In an f-string, `{estimate}` is a percentage with its interval, and `{estimate:.1f}` the value alone.

    Attributes:
        value: the figure, from the runs as they are.
        draws: the same figure in each resample. They are NaN if the runs are too few for an interval.
        sample_size: how many things were drawn with replacement, or infinity if none were.
    """

    value: float
    draws: np.ndarray
    sample_size: float = math.inf

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Estimate":
        estimates = [each for each in inputs if isinstance(each, Estimate)]
        count = min(len(each.draws) for each in estimates)
        value = ufunc(*(each.value if isinstance(each, Estimate) else each for each in inputs))
        draws = ufunc(*(each.draws[:count] if isinstance(each, Estimate) else each for each in inputs))
        return Estimate(value, draws, min(each.sample_size for each in estimates))

    @property
    def interval(self) -> tuple[float, float]:
        """The low and the high end, or NaN twice.

        The central 95% of the draws is too narrow for a small sample, so it is widened as Student's t widens
        a normal interval. That is the expanded percentile interval of Hesterberg (2014).
        """
        draws = self.draws[np.isfinite(self.draws)]
        if self.sample_size < MIN_SAMPLE_SIZE or not len(draws):
            return math.nan, math.nan
        widening = 1 / math.sqrt(1 - 1 / self.sample_size)
        tail = special.ndtr(widening * special.stdtrit(self.sample_size - 1, TAIL))
        low, high = np.quantile(draws, [tail, 1 - tail])
        return min(low, self.value), max(high, self.value)  # a maximum can lie outside its own draws

    def text(self, unit: str = "%", digits: int = 1) -> str:
        """Write the figure as in "3.1% (2.5 to 3.8)", with `digits` decimal places."""
        return with_interval(self.value, *self.interval, unit, digits)

    def __format__(self, form: str) -> str:
        return format(self.value, form) if form else self.text()

    def __repr__(self) -> str:
        return self.text(unit="", digits=2)


def largest(estimates: Iterable[Estimate]) -> Estimate:
    """Take the largest of some estimates, in each resample."""
    return reduce(np.maximum, estimates)  # type: ignore[arg-type]


def average(estimates: Collection[Estimate]) -> Estimate:
    """Take the mean of some estimates, in each resample."""
    return reduce(np.add, estimates) / len(estimates)  # type: ignore[arg-type]


def bootstrap(
    table: pd.DataFrame,
    statistic: Callable[[Any], Any],
    *,
    over: str | None = None,
    noise: bool = False,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Estimate:
    """Compute a figure from a table, and again from many tables that the experiment might have given.

    It fits nothing. To judge a model, put its predictions in the table.

    Args:
        table: a row for each thing that was measured. Two tables with the same index get the same resamples,
            so that their figures can be subtracted. If it has a column `draw`, which tells repeats of the
            analysis with other seeds apart, the figure is the mean over the draws, and they are resampled too.
        statistic: computes the figure from the table's columns, as `lambda rows: rows["error"].mean()` does.
            For the resamples, `rows[name]` is a DataFrame with a column for each, so use pandas' methods.
        over: the column whose values were sampled, such as "setting". They are drawn with replacement, each with
            all its rows. A setting brings its own noise along, so for a mean this covers the repeats too.
        noise: whether each `actual` also gets fresh noise, as large as its `relative_se`. This covers the
            repeats where the settings are fixed, or where one row decides the figure.
        resamples: how many tables to draw, at least 100.
        seed: the seed of the resamples.

    Returns:
        The figure with its interval. It has none with under five values of `over`, or with unknown noise.

    Raises:
        InputError: there are too few resamples.
    """
    if resamples < MIN_RESAMPLES:
        raise InputError(f"resamples must be at least {MIN_RESAMPLES}, not {resamples}.")
    if "draw" in table:
        by_draw = [
            bootstrap(
                rows.drop(columns="draw"), statistic, over=over, noise=noise, resamples=resamples, seed=seed
            )
            for _, rows in table.groupby("draw")
        ]
        return _mean_over_draws(by_draw, seed)

    value = float(statistic(table))
    resamples = min(resamples, max(MAX_RESAMPLED_VALUES // len(table), MIN_RESAMPLES))
    if noise and table["relative_se"].isna().any():
        return Estimate(value, np.full(resamples, np.nan))
    rng = np.random.default_rng([seed, *pd.util.hash_pandas_object(table.index)])
    draws = np.asarray(statistic(_Resamples(table, over, noise, resamples, rng)), dtype=float)
    if (
        noise
    ):  # The means hold noise already. More of it shows their spread, but would also raise every error.
        lowest = 0 if (draws >= 0).all() else -np.inf  # such as an absolute error
        draws = np.maximum(draws - np.median(draws) + value, lowest)
    return Estimate(value, draws, table[over].nunique() if over else math.inf)


class _Resamples:
    """Many resamples of a table. Each of its columns is a DataFrame, with a column for each resample."""

    def __init__(
        self, table: pd.DataFrame, over: str | None, noise: bool, count: int, rng: np.random.Generator
    ) -> None:
        self._table = table
        self._count = count
        self._positions = None
        if over:
            # A value with fewer rows than the others is padded with -1, which selects a last row of blanks.
            rows_by_value = table.groupby(over, observed=True).indices.values()
            padded = np.array(list(zip_longest(*rows_by_value, fillvalue=-1))).T
            drawn = rng.integers(len(padded), size=(count, len(padded)))
            self._positions = padded[drawn].reshape(count, -1).T
        self._factors = np.ones((len(table), count))
        if noise:
            self._factors = np.exp(table[["relative_se"]].to_numpy() * rng.normal(size=(len(table), count)))

    def __getitem__(self, name: str) -> pd.DataFrame:
        values = self._table[name].to_numpy(dtype=float)[:, None]
        values = values * self._factors if name == "actual" else values.repeat(self._count, axis=1)
        if self._positions is None:
            return pd.DataFrame(values, self._table.index)
        with_blanks = np.vstack([values, np.full(self._count, np.nan)])
        return pd.DataFrame(np.take_along_axis(with_blanks, self._positions, axis=0))


def _mean_over_draws(estimates: list[Estimate], seed: int) -> Estimate:
    """The mean of one figure's estimates. Each resample takes them with replacement."""
    count = min(len(each.draws) for each in estimates)
    figures = np.array([each.draws[:count] for each in estimates])
    drawn = np.random.default_rng(seed).integers(len(estimates), size=figures.shape)
    return Estimate(
        value=float(np.mean([each.value for each in estimates])),
        draws=np.take_along_axis(figures, drawn, axis=0).mean(axis=0),
        sample_size=min(each.sample_size for each in estimates),
    )


def noise_floor(cells: pd.DataFrame, error: Callable[[Any], Any]) -> float:
    """Find the error that a perfect model would typically get, because the measured means are noisy too.

    Args:
        cells: means of repeats, with `actual` and `relative_se`.
        error: computes an error from `actual` and `predicted`, as a statistic of `bootstrap` does.

    Returns:
        The error's median over fresh noise. It is NaN without repeats.
    """
    perfect = cells.assign(predicted=cells["actual"])
    return float(np.median(error(_Resamples(perfect, None, True, RESAMPLES, np.random.default_rng(0)))))
