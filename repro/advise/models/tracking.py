"""Follow one job's runs by date: predict each from those before it, and find the lasting changes of its level.

After each run, this Bayesian regression is fitted to a window of recent runs:

    log time = level + drift × years + weekday + b log size + c (log size)² + d log nodes + machine + noise

Each coefficient has a normal prior. So the first run on a new cluster is predicted too, with a wider interval. The
noise is a scale, which is a relative error, times Student's t. The fit is by iteratively reweighted least squares
(Lange, Little and Taylor 1989), in which an outlier gets a small weight. A lasting change becomes one more term,
which is 0 before it and 1 from it on.

The review, the speed of today and the deadline's outlook all read this one fit. benchmarks/review.py measures its
false alarms and its detections.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from repro.errors import InputError
from repro.tables.meanings import is_amount
from repro.tables.roles import Role

# The mean and standard deviation of the exponent of each kind of amount, before any run is seen.
EXPONENT_PRIORS = {
    Role.SIZE: (0.8, 0.3),  # a start-up, and work in proportion to the input
    Role.NODES: (-0.65, 0.25),  # half the nodes take about 1.6 times as long
    Role.CORES: (-0.4, 0.35),
    Role.MEMORY: (0.0, 0.25),
    Role.OTHER: (0.0, 0.5),
}
CURVATURE_PRIOR = (0.04, 0.06)  # for start-up + work × size, the coefficient of (log size)² is from 0 to 1/8
CATEGORY_SD = 0.3
LEVEL_SD = 10.0
WEEKDAY_SD = 0.5
# Of the change in log time over a year. If the size is not known, the drift also stands for its growth.
DRIFT_SD = 0.4
DRIFT_SD_WITHOUT_SIZE = 2.0
FIRST_RUNS = 7  # their median is the origin of each term
MIN_SHARE_OF_USUAL = 0.01  # an amount of 0, such as no workers, counts as this share of the usual one
RECENT_RUNS = 30  # these show how far a blank amount may be from the last known one
RUNS_FOR_BLANK_SIZE = 7
MAX_CATEGORIES = 100
DAYS_PER_YEAR = 365.25
DAYS_PER_WEEK = 7

# The positions of the terms that every series has, after the level. Those of the features follow.
DRIFT = 1
WEEKDAYS = slice(2, 2 + DAYS_PER_WEEK)

NOISE_DOF = 4  # the usual choice for a robust fit
# The scale starts from PRIOR_SCALE, which counts as much as PRIOR_RUNS runs.
PRIOR_SCALE = 0.03
PRIOR_RUNS = 1
MAX_AUTOCORRELATION = 0.9  # keeps `inflation` finite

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
class RunSeries:
    """The result of `run_series`. Each array has a row for each run, or a value for each term.

    Attributes:
        days: the time since the first run.
        weekdays: a number from 0 to 6.
        y: the logarithm of the value, or NaN for a run that is predicted and not learnt from.
        X: the terms.
        prior_mean: of each term's coefficient.
        prior_sd: of each term's coefficient.
        extra_variance: the variance that blank features add.
        term_features: the name of each term's feature, or "" for the terms that every series has.
        size_term: the position of log size, which (log size)² follows. None if the size is not known.
    """

    days: np.ndarray
    weekdays: np.ndarray
    y: np.ndarray
    X: np.ndarray
    prior_mean: np.ndarray
    prior_sd: np.ndarray
    extra_variance: np.ndarray
    term_features: list[str]
    size_term: int | None

    def terms_of(self, features: Sequence[str]) -> np.ndarray:
        """Find the positions of some features' terms."""
        return np.flatnonzero(np.isin(self.term_features, features))


def run_series(
    days: np.ndarray, values: np.ndarray, features: pd.DataFrame, roles: Mapping[str, Role]
) -> RunSeries:
    """Turn runs into terms. A blank size takes the median of the last known ones, and any other blank the last value.

    `days` are in rising order. `values` are amounts above 0, or NaN for a run that is not to be learnt from.
    """
    # Rounding keeps a run on its weekday when it starts just before or after midnight.
    weekdays = np.round(days).astype(int) % DAYS_PER_WEEK
    y = np.log(values)
    # A size of 0 often means that none was recorded, and a run with no input is no usual run.
    sizes = {name: column.where(column > 0) for name, column in features.items() if roles[name] is Role.SIZE}
    known = features.assign(**sizes).dropna(axis="columns", how="all")
    terms = [np.ones(len(days)), days / DAYS_PER_YEAR, *np.eye(DAYS_PER_WEEK)[weekdays].T]
    priors = [(_usual(y), LEVEL_SD), (0.0, DRIFT_SD_WITHOUT_SIZE), *[(0.0, WEEKDAY_SD)] * DAYS_PER_WEEK]
    extra_variance = np.zeros(len(days))
    term_features = [""] * len(terms)
    size_term = None

    for name, column in known.items():
        if not is_amount(column):
            indicators = _indicators(column)
            terms += indicators
            priors += [(0.0, CATEGORY_SD)] * len(indicators)
            term_features += [name] * len(indicators)
            continue
        amounts = _log_ratios(column)
        recent = amounts.dropna()
        if roles[name] is Role.SIZE:
            recent = recent.rolling(RUNS_FOR_BLANK_SIZE, min_periods=1).median()
        filled = amounts.fillna(recent.reindex(amounts.index).ffill()).fillna(0).to_numpy()
        terms.append(filled)
        term_features.append(name)
        priors.append(EXPONENT_PRIORS[roles[name]])
        jumps = amounts.dropna().diff().pow(2).rolling(RECENT_RUNS, min_periods=1).mean()
        extra_variance += jumps.reindex(amounts.index).ffill().fillna(0).where(amounts.isna(), 0).to_numpy()
        if roles[name] is Role.SIZE and size_term is None:
            size_term = len(terms) - 1
            terms.append(filled**2)
            term_features.append(name)
            priors.append(CURVATURE_PRIOR)
            priors[DRIFT] = (0.0, DRIFT_SD)

    prior_mean, prior_sd = np.array(priors).T
    X = np.column_stack(terms)
    return RunSeries(days, weekdays, y, X, prior_mean, prior_sd, extra_variance, term_features, size_term)


def _usual(values: np.ndarray) -> float:
    first = values[~np.isnan(values)][:FIRST_RUNS]
    return float(np.median(first)) if len(first) else 0.0


def _log_ratios(column: pd.Series) -> pd.Series:
    """The logarithm of each amount over the usual one. A count that is usually 0 is first raised by 1."""
    amounts = column.to_numpy(dtype=float, na_value=np.nan)
    amounts = np.where(np.isfinite(amounts), amounts, np.nan)
    if _usual(amounts) <= 0:
        amounts = amounts + 1 - _usual(amounts)
    ratios = amounts / max(_usual(amounts), np.finfo(float).tiny)
    return pd.Series(np.log(np.where(ratios <= 0, MIN_SHARE_OF_USUAL, ratios)))


def _indicators(column: pd.Series) -> list[np.ndarray]:
    codes, categories = pd.factorize(column.ffill().bfill())
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"{column.name} has {len(categories):,} values that are not numbers, and the limit is "
            f"{MAX_CATEGORIES}. Name other features."
        )
    return list(np.eye(len(categories))[codes].T)


@dataclass(frozen=True)
class Regression:
    """The fit to one window of runs.

    Attributes:
        coefficients: their posterior mean.
        covariance: their posterior covariance.
        scale: of the noise.
        dof: the degrees of freedom that are left to estimate the scale.
        residuals: each run's value minus its fitted value.
        weights: near 1 for an ordinary run, and near 0 for an outlier.
    """

    coefficients: np.ndarray
    covariance: np.ndarray
    scale: float
    dof: float
    residuals: np.ndarray
    weights: np.ndarray

    def inflation(self) -> float:
        """Compute the factor by which standard errors grow because neighbouring runs have similar residuals."""
        scores = self.weights * self.residuals
        autocorrelation = scores[1:] @ scores[:-1] / max(scores @ scores, np.finfo(float).tiny)
        bias = (len(scores) - self.dof) / len(scores)  # each fitted term hides a little of it
        autocorrelation = np.clip(autocorrelation + bias / 2, 0, MAX_AUTOCORRELATION)
        return float(np.sqrt((1 + autocorrelation) / (1 - autocorrelation)))


def _weights_of(errors: np.ndarray) -> np.ndarray:
    """Give the weight of each run, from its error in units of the scale."""
    return (NOISE_DOF + 1) / (NOISE_DOF + errors**2)


def _loss_of(errors: np.ndarray) -> np.ndarray:
    """Give the negative log-likelihood of each run, up to a constant, from its error in units of the scale."""
    return (NOISE_DOF + 1) / 2 * np.log1p(errors**2 / NOISE_DOF)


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
        self._weights[run] = _weights_of(error)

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
        """Improve the fit to the window, with a term for each of these changes, by reweighting its runs."""
        X = self.terms(self.rows, changes)
        y = self.series.y[self.rows]
        prior_mean = np.append(self.series.prior_mean, [0.0] * len(changes))
        prior_sd = np.append(self.series.prior_sd, [CHANGE_SD] * len(changes))
        if not self._has_weekdays:
            prior_sd[WEEKDAYS] = NO_EFFECT_SD
        prior_precision = prior_sd**-2.0
        scale = PRIOR_SCALE if self.fit is None else self.fit.scale
        for _ in range(iterations):
            noise_variance = scale**2 + self.series.extra_variance[self.rows]
            weighted = X.T * (weights / noise_variance)
            covariance = np.linalg.inv(weighted @ X + np.diag(prior_precision))
            coefficients = covariance @ (weighted @ y + prior_precision * prior_mean)
            residuals = y - X @ coefficients

            fitted_terms = len(coefficients) - covariance.diagonal() @ prior_precision
            dof = max(len(residuals) - fitted_terms, 0) + PRIOR_RUNS
            errors = residuals / np.sqrt(noise_variance)
            weights = _weights_of(errors)
            squares = scale**2 * (weights @ errors**2) + PRIOR_RUNS * PRIOR_SCALE**2
            scale = max(float(np.sqrt(squares / dof)), MIN_SCALE, self._rounding[self.rows[-1]])
        return Regression(coefficients, covariance, scale, dof, residuals, weights)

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
        extra_loss = _loss_of((from_old_level - log_ratio) / fit.scale) - _loss_of(from_old_level / fit.scale)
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
