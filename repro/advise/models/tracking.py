"""Follow a series of runs: predict each from those before it, and find the lasting changes of its level.

After each run, the regression of `run_series.py` is fitted to a window of recent runs. A lasting change becomes one
more term, which is 0 before it and 1 from it on. benchmarks/review.py measures the false alarms and the detections.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, stats

from repro.advise.models.run_series import WEEKDAYS, RunSeries
from repro.advise.models.window_regression import (
    NOISE_DOF,
    PRIOR_SCALE,
    Regression,
    Window,
    loss_of,
    regress,
    weights_of,
)

MIN_RUNS = 7  # before the first prediction: a nightly job has then run on every day of the week
# The window has the last WINDOW_RUNS runs. For a job that runs more often, it has those of WINDOW_DAYS days.
WINDOW_RUNS = 120
WINDOW_DAYS = 35
MAX_WINDOW_RUNS = 1000
# Each weekday gets its own level once the window has about four runs of it.
MIN_DAYS_FOR_WEEKDAYS = 27
MAX_DAYS_BETWEEN_RUNS = 2
NO_EFFECT_SD = 1e-4
FULL_ITERATIONS = 12  # for a new fit, or while the runs are so few that one more can change the fit much
FEW_RUNS = 12

# The interval.
NOISE_QUANTILE = float(stats.t.ppf(0.995, NOISE_DOF))
COEFFICIENT_QUANTILE = 3.0  # of a normal distribution
MIN_SCALE = 0.01  # so a run that is within about 5% of its prediction is never unusual
# Tails that are heavier still show in the largest tenth of the residuals, and widen the interval.
MIN_RUNS_FOR_TAILS = 14
DECILE_FACTOR = 2.6  # for normal noise, this gives about the same reach as NOISE_QUANTILE
MAX_TAIL_FACTOR = 1.75
# What happens again and again is usual. So each side of the interval reaches the third largest residual or, in a
# long window, this share of the largest. The latest runs do not count, since they may be the start of a change.
MIN_TAIL_RUNS = 3
TAIL_SHARE = 0.02
LATEST_RUNS = 7
NEIGHBOURING_RUNS = 5  # of bad runs that are this close together, only the worst counts
SAME_WEEKDAY_RUNS = 3  # if these agree that their weekday differs, the interval holds their level too
MIN_WEEKDAY_ERROR = 2.0  # in units of the scale

# A lasting change.
MIN_CHANGE = float(np.log(1.05))
MIN_RUNS_OF_CHANGE = 4
MIN_DAYS_OF_CHANGE = 2.5  # longer than a weekend
MIN_SHARE_OF_WINDOW = 0.15  # a change may be that short, if the whole window lasts less than a few weeks
MIN_SHARE_AT_NEW_LEVEL = 0.7
MIN_SCORE = 2.3  # a cumulative sum of errors that makes a change worth testing
MAX_ERROR = 3.0  # the most that one run adds to that sum
MIN_T_VALUE = 5.0  # high, because many starts are tested after every run
CHANGE_SD = 1.0
SETTLING_RUNS = 20  # for this long after a change is found, later runs may correct its start and size
MIN_KEPT_T_VALUE = 3.5  # or withdraw it, if they bring it below this
MAX_SPELL_RUNS = 6  # a change that is undone after this many runs or fewer is withdrawn too
DATE_LOSS = 3.0  # a start is plausible if it is at least e^-3 times as likely as the best one


@dataclass(frozen=True)
class Change:
    """A lasting change. Runs are given by their position in the series.

    Attributes:
        start: the first run at the new level.
        earliest: the first run that may be that.
        latest: the last run that may be that.
        found_at: the run after which the change was clear.
        log_ratio: the new level over the old one.
    """

    start: int
    earliest: int
    latest: int
    found_at: int
    log_ratio: float


class Tracker:
    """Follows a series to its end when it is made.

    Attributes:
        series: what it follows.
        predicted: the logarithm that the earlier runs predicted for each run, or NaN if they were too few.
        low: the low bound of that prediction.
        high: its high bound.
        changes: the lasting changes, in the order in which they were found.
        withdrawn: those that were found, and that the next runs did not bear out.
        rows: the positions of the runs in the last window.
        fit: the regression on those. It has a term for each change after those of the series.
    """

    def __init__(self, series: RunSeries) -> None:
        count = len(series.y)
        self.series = series
        self.predicted = np.full(count, np.nan)
        self.low = np.full(count, np.nan)
        self.high = np.full(count, np.nan)
        self.changes: list[Change] = []
        self.withdrawn: list[Change] = []
        self.rows = np.array([], dtype=int)
        self.fit: Regression | None = None
        self._weights = np.ones(count)
        self._has_weekdays = False
        self._rounding = _rounding_errors(series.y)

        learnt = np.flatnonzero(~np.isnan(series.y))
        learnt_days = series.days[learnt]
        seen = 0
        for run in range(count):
            if self.fit is not None:
                self._predict(run, self.fit)
            if np.isnan(series.y[run]):
                continue
            seen += 1
            if seen < MIN_RUNS:
                continue
            first = min(seen - WINDOW_RUNS, int(np.searchsorted(learnt_days, series.days[run] - WINDOW_DAYS)))
            self.rows = learnt[max(first, seen - MAX_WINDOW_RUNS, 0) : seen]
            self._learn()

    def terms(self, rows: np.ndarray, changes: list[Change] | None = None) -> np.ndarray:
        """Give the terms of some runs: those of the series, and one for each change."""
        starts = [change.start for change in (self.changes if changes is None else changes)]
        return np.hstack([self.series.X[rows], rows[:, None] >= np.array(starts)])

    def _predict(self, run: int, fit: Regression) -> None:
        (terms,) = self.terms(np.array([run]))
        centre = terms @ fit.coefficients
        noise_variance = fit.scale**2 + self.series.extra_variance[run]
        noise_reach = NOISE_QUANTILE * (1 + 1 / fit.dof) * np.sqrt(noise_variance)
        older = fit.residuals[:-LATEST_RUNS]
        if len(older) >= MIN_RUNS_FOR_TAILS:
            upper_decile = np.sort(np.abs(older))[-max(len(older) // 10, MIN_TAIL_RUNS)]
            noise_reach *= np.clip(DECILE_FACTOR * upper_decile / noise_reach, 1, MAX_TAIL_FACTOR)
        coefficient_reach = COEFFICIENT_QUANTILE * np.sqrt(terms @ fit.covariance @ terms)
        reach = np.hypot(noise_reach, coefficient_reach)
        low = -max(reach, _recurring(-older, reach))
        high = max(reach, _recurring(older, reach))

        # Runs of the same day are no sign of a weekly pattern.
        is_same_weekday = self.series.weekdays[self.rows] == self.series.weekdays[run]
        is_same_weekday &= self.series.days[self.rows] < self.series.days[run] - 1
        same_weekday = np.sort(fit.residuals[is_same_weekday][-SAME_WEEKDAY_RUNS:])
        if len(same_weekday):
            lower_median = same_weekday[(len(same_weekday) - 1) // 2]
            upper_median = same_weekday[len(same_weekday) // 2]
            if lower_median > MIN_WEEKDAY_ERROR * fit.scale:
                high = max(high, lower_median + reach)
            if upper_median < -MIN_WEEKDAY_ERROR * fit.scale:
                low = min(low, upper_median - reach)

        if self.changes and self._runs_since(self.changes[-1].start) < MAX_SPELL_RUNS + MIN_RUNS_OF_CHANGE:
            old_level = -self.changes[-1].log_ratio  # to which the job may still return
            low = min(low, old_level - reach)
            high = max(high, old_level + reach)

        self.predicted[run] = centre
        self.low[run] = centre + low
        self.high[run] = centre + high
        error = (self.series.y[run] - centre) / np.hypot(np.sqrt(noise_variance), coefficient_reach / 2)
        self._weights[run] = weights_of(error)

    def _learn(self) -> None:
        """Fit the window, which has one new run, and look for a change in it."""
        days = self.series.days[self.rows]
        span_days = days[-1] - days[0]
        has_weekdays = MIN_DAYS_FOR_WEEKDAYS <= span_days <= MAX_DAYS_BETWEEN_RUNS * len(days)
        is_new = len(self.rows) <= FEW_RUNS or has_weekdays != self._has_weekdays
        self._has_weekdays = has_weekdays
        if is_new:
            self._weights[self.rows] = 1
        fit = self._regress(self.changes, self._weights[self.rows], FULL_ITERATIONS if is_new else 1)

        if self.changes and self._runs_since(self.changes[-1].found_at) <= SETTLING_RUNS:
            self.changes[-1] = self._located(self.changes, fit)
            if _t_value(fit) < MIN_KEPT_T_VALUE:
                fit = self._withdraw_last_change(fit)
        found = self._new_change(fit)
        if found is not None:
            change, trial = found
            if self._ends_a_spell(change):
                fit = self._withdraw_last_change(trial)
            else:
                self.changes.append(change)
                fit = trial
        self.fit = fit
        self._weights[self.rows] = fit.weights

    def _ends_a_spell(self, change: Change) -> bool:
        """Whether a new change soon undoes the last one."""
        if not self.changes:
            return False
        last = self.changes[-1]
        is_soon = self._runs_since(last.start) - self._runs_since(change.start) <= MAX_SPELL_RUNS
        return is_soon and abs(last.log_ratio + change.log_ratio) < abs(last.log_ratio) / 2

    def _withdraw_last_change(self, fit: Regression) -> Regression:
        self.withdrawn.append(self.changes.pop())
        return self._regress(self.changes, fit.weights, FULL_ITERATIONS)

    def _regress(self, changes: list[Change], weights: np.ndarray, iterations: int) -> Regression:
        prior_sd = np.append(self.series.prior_sd, [CHANGE_SD] * len(changes))
        if not self._has_weekdays:
            prior_sd[WEEKDAYS] = NO_EFFECT_SD
        window = Window(
            X=self.terms(self.rows, changes),
            y=self.series.y[self.rows],
            extra_variance=self.series.extra_variance[self.rows],
            prior_mean=np.append(self.series.prior_mean, [0.0] * len(changes)),
            prior_sd=prior_sd,
            min_scale=max(MIN_SCALE, self._rounding[self.rows[-1]]),
        )
        return regress(window, weights, PRIOR_SCALE if self.fit is None else self.fit.scale, iterations)

    def _runs_since(self, run: int) -> int:
        """Count the runs of the window from this one on."""
        return len(self.rows) - int(np.searchsorted(self.rows, run))

    def _possible_starts(self, earlier: list[Change]) -> slice:
        """The positions in the window at which a change after the earlier ones would have enough runs on each side."""
        first = MIN_RUNS - 1
        if earlier:
            first = max(first, int(np.searchsorted(self.rows, earlier[-1].start)) + MIN_RUNS_OF_CHANGE)
        return slice(first, len(self.rows) - MIN_RUNS_OF_CHANGE + 1)

    def _new_change(self, fit: Regression) -> tuple[Change, Regression] | None:
        """Test the likeliest start of a change. Return the change and the fit with it, if it is clear."""
        starts = np.arange(len(self.rows))[self._possible_starts(self.changes)]
        if len(starts) == 0:
            return None
        errors = (fit.residuals / fit.scale).clip(-MAX_ERROR, MAX_ERROR)
        errors -= errors.mean()  # a robust fit leaves the runs of a new level all on one side
        runs_after = len(errors) - starts
        scores = np.abs(_sums_to_end(errors)[starts]) / np.sqrt(runs_after * starts / len(errors))
        if scores.max() < MIN_SCORE:
            return None

        position = starts[scores.argmax()]
        start = int(self.rows[position])
        change = Change(start, start, start, found_at=int(self.rows[-1]), log_ratio=0.0)
        weights = fit.weights.copy()
        weights[position:] = 1
        trial = self._regress([*self.changes, change], weights, FULL_ITERATIONS // 2)
        if _t_value(trial) < MIN_T_VALUE / 2:
            return None
        change = self._located([*self.changes, change], trial)
        if change.start != start:
            trial = self._regress([*self.changes, change], trial.weights, FULL_ITERATIONS // 2)
        change = replace(change, log_ratio=float(trial.coefficients[-1]))
        return (change, trial) if self._is_clear(change, trial) else None

    def _is_clear(self, change: Change, fit: Regression) -> bool:
        if abs(change.log_ratio) < MIN_CHANGE or _t_value(fit) < MIN_T_VALUE:
            return False
        days = self.series.days[self.rows]
        min_days = min(MIN_DAYS_OF_CHANGE, MIN_SHARE_OF_WINDOW * (days[-1] - days[0]))
        residuals = fit.residuals[self.rows >= change.start]
        is_at_new_level = np.abs(residuals) < np.abs(residuals + change.log_ratio)
        return bool(
            days[-1] - self.series.days[change.start] >= min_days
            and is_at_new_level[-1]
            and is_at_new_level.sum() >= MIN_RUNS_OF_CHANGE
            and is_at_new_level.mean() >= MIN_SHARE_AT_NEW_LEVEL
        )

    def _located(self, changes: list[Change], fit: Regression) -> Change:
        """Move the last change of a fit to the start that explains the runs best."""
        *earlier, change = changes
        log_ratio = float(fit.coefficients[-1])
        from_old_level = fit.residuals + log_ratio * (self.rows >= change.start)
        extra_loss = loss_of((from_old_level - log_ratio) / fit.scale) - loss_of(from_old_level / fit.scale)
        possible = self._possible_starts(earlier)
        losses = _sums_to_end(extra_loss)[possible]
        starts = self.rows[possible]
        plausible = starts[losses <= losses.min() + DATE_LOSS]
        start = int(starts[losses.argmin()])
        return Change(start, int(plausible[0]), int(plausible[-1]), change.found_at, log_ratio)


def _recurring(residuals: np.ndarray, reach: float) -> float:
    """The largest residual that comes again and again, or 0 if too few are beyond the reach."""
    rank = max(MIN_TAIL_RUNS, round(TAIL_SHARE * len(residuals)))
    if np.count_nonzero(residuals > reach) < rank:
        return 0.0
    peaks = np.sort(residuals[residuals == ndimage.maximum_filter1d(residuals, NEIGHBOURING_RUNS)])
    return float(peaks[-rank]) if len(peaks) >= rank else 0.0


def _t_value(fit: Regression) -> float:
    """The size of a fit's last coefficient in standard errors. These are widened if the runs are few."""
    standard_error = np.sqrt(fit.covariance[-1, -1]) * fit.inflation() * (1 + 2 / fit.dof)
    return float(abs(fit.coefficients[-1]) / standard_error)


def _sums_to_end(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum()[::-1]


def _rounding_errors(log_seconds: np.ndarray) -> np.ndarray:
    """The relative error that rounding adds at each run, if the times so far are whole seconds or minutes."""
    is_known = ~np.isnan(log_seconds)
    seconds = np.exp(np.where(is_known, log_seconds, 0))
    errors = np.zeros(len(seconds))
    for step in (1, 60):
        is_whole = np.isclose(seconds / step, np.round(seconds / step), rtol=1e-9) | ~is_known
        usual_s = np.exp(np.nancumsum(log_seconds) / np.maximum(is_known.cumsum(), 1))
        errors = np.where(np.logical_and.accumulate(is_whole), step / usual_s / np.sqrt(12), errors)
    return errors
