"""From which date a job will miss its deadline if it goes on growing, and how many nodes would then do.

The forecast draws many futures. Each has its own coefficients of the running time, and its own growth: at the rate
of the whole window or of its second half, and by a fixed amount or a fixed share each day. All are for today's
cluster, on the slowest day of the week.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from repro.advise.models.fitting import fit
from repro.advise.models.history import History, features_with
from repro.advise.models.run_series import (
    DAYS_PER_WEEK,
    DAYS_PER_YEAR,
    DRIFT,
    WEEKDAYS,
    run_series,
)
from repro.advise.models.tracking import Tracker
from repro.advise.models.window_regression import NOISE_DOF, Regression
from repro.advise.plan.question import succeeded_runs
from repro.advise.plan.recommendation import recommend
from repro.errors import ReproWarning
from repro.tables.columns import PRICE
from repro.tables.roles import Role

MIN_RUNS = 14
MIN_DAYS = 13  # 14 nightly runs
# A forecast reaches this many times as far ahead as its runs reach back, and at most MAX_HORIZON_DAYS.
HORIZON_FACTOR = 6
MAX_HORIZON_DAYS = 730
DRAWS = 400  # of each kind of growth
GROWTH_SD = 0.1  # the relative amount by which future growth may differ from that so far
MIN_GROWTH_CHANCE = 0.99  # growth is clear if the time grows in this share of the futures
RANGE_QUANTILES = (0.05, 0.95)
CONFIDENCE = 0.9  # a cluster will do if this share of its runs meet the deadline
MAX_WEEKDAY_P_VALUE = 0.01  # with a weaker weekly pattern, no day is taken for the slowest
MAX_EXPONENT = 1.1  # of the size, unless the runs show more: a sort takes about that
GROWTH_DAYS = 30  # growth is stated for a month
MAX_NODES_FACTOR = 8
MAX_CANDIDATES = 100
CLUSTER_LASTS_DAYS = 30  # the cluster is sized for this long after the expected date


@dataclass(frozen=True)
class Cluster:
    """The smallest cluster that is CONFIDENCE sure to meet the deadline.

    From runs at one size, often none is. It is then the smallest that would be, if its prediction were exact.

    Attributes:
        feature: the column that counts its nodes or cores.
        count: the value of that column.
        today: its value in the last run.
        date: the day that it is sized for.
        setting: the size of the input on that day.
        predicted_s: the time of a typical run.
        chance: that a run meets the deadline.
        will_do: False if no candidate would do. This is then the likeliest one.
        is_assumed: whether no run shows what that number of nodes does.
    """

    feature: str
    count: int
    today: float
    date: pd.Timestamp
    setting: pd.Series
    predicted_s: float
    chance: float
    will_do: bool
    is_assumed: bool


@dataclass(frozen=True)
class Outlook:
    """The result of `Forecast.outlook`. A date is None if it is beyond the horizon, or if there is no growth.

    Attributes:
        weekday: the name of the slowest day of the week, which the rest is about. None if no day stands out.
        typical_s: the time of a typical run now.
        miss_chance: the chance that a run now takes longer than the deadline.
        horizon: the last day of the forecast.
        grows: whether the time clearly grows.
        monthly_growth: by which share the time grows in the next 30 days.
        monthly_input_growth: the same for the input, or None if its size is not known.
        at_risk: from when one run in ten is expected to miss the deadline.
        earliest: the start of the 90% range of `expected`.
        expected: from when a typical run misses the deadline.
        latest: the end of that range.
        cluster: what would then do, or None if none is needed or the runs do not count their nodes.
    """

    weekday: str | None
    typical_s: float
    miss_chance: float
    horizon: pd.Timestamp
    grows: bool
    monthly_growth: float
    monthly_input_growth: float | None
    at_risk: pd.Timestamp | None = None
    earliest: pd.Timestamp | None = None
    expected: pd.Timestamp | None = None
    latest: pd.Timestamp | None = None
    cluster: Cluster | None = None


class Forecast:
    """The futures of a job on today's cluster, from the day of its last succeeded run.

    Args:
        history: one for which `is_long_enough` holds.
    """

    def __init__(self, history: History) -> None:
        tracker = history.tracker
        assert tracker.fit is not None and history.dates is not None
        self._history = history
        days = tracker.series.days[tracker.rows]
        self._ahead = np.arange(min(round(HORIZON_FACTOR * (days[-1] - days[0])), MAX_HORIZON_DAYS) + 1)
        self._today = history.dates.iloc[tracker.rows[-1]].normalize()
        weekdays = tracker.series.weekdays[tracker.rows]
        slowest = _slowest_weekday(tracker)
        self._weekday = None
        mix = np.bincount(weekdays, minlength=DAYS_PER_WEEK) / len(weekdays)
        if slowest is not None:
            self._weekday = history.dates.iloc[tracker.rows[weekdays == slowest]].dt.day_name().mode()[0]
            mix = np.eye(DAYS_PER_WEEK)[slowest]
        self._futures = _draw_futures(history, mix, self._ahead)
        log_s = self._futures.log_s
        self._typical = np.median(log_s, axis=0)
        self._noise = np.hypot(tracker.fit.scale, self._futures.size_noise)
        self._grows = bool((log_s[:, GROWTH_DAYS] > log_s[:, 0]).mean() >= MIN_GROWTH_CHANCE)

    def misses_on(
        self, deadline_s: float, slowdown: float = 1, sensitivity: float = 1
    ) -> pd.Timestamp | None:
        """Tell from when a typical run misses a deadline. That is today if it does already.

        Args:
            deadline_s: the longest that the job may take.
            slowdown: the time on some cluster over that on today's.
            sensitivity: how much a larger input slows that cluster, over how much it slows today's.
        """
        log_s = self._typical + np.log(slowdown) + (sensitivity - 1) * self._futures.by_size
        (day,) = _first_days_over(log_s[None], np.log(deadline_s))
        return self._date_of(day) if self._grows or day == 0 else None

    def outlook(self, deadline_s: float) -> Outlook:
        """Forecast when the job will miss a deadline, and find the cluster that would then do."""
        futures = self._futures
        log_deadline = np.log(deadline_s)
        margin = self._noise * stats.t.ppf(CONFIDENCE, NOISE_DOF)
        outlook = Outlook(
            weekday=self._weekday,
            typical_s=float(np.exp(self._typical[0])),
            miss_chance=float(
                stats.t.sf((log_deadline - futures.log_s[:, 0]) / self._noise, NOISE_DOF).mean()
            ),
            horizon=self._today + pd.Timedelta(days=int(self._ahead[-1])),
            grows=self._grows,
            monthly_growth=_monthly_growth(self._typical),
            monthly_input_growth=None if futures.log_size is None else _monthly_growth(futures.log_size),
        )
        sized_for = 0 if outlook.miss_chance > 1 - CONFIDENCE else None
        if self._grows:
            miss_days = _first_days_over(futures.log_s, log_deadline)
            earliest, latest = map(self._date_of, np.quantile(miss_days, RANGE_QUANTILES, method="nearest"))
            expected = self.misses_on(deadline_s)
            at_risk = self.misses_on(deadline_s / np.exp(margin))
            outlook = replace(outlook, at_risk=at_risk, earliest=earliest, expected=expected, latest=latest)
            if expected is not None or sized_for is not None:
                days = ((expected or outlook.horizon) - self._today).days
                sized_for = int(min(days + CLUSTER_LASTS_DAYS, self._ahead[-1]))
        if sized_for is None:
            return outlook
        return replace(outlook, cluster=self._cluster(sized_for, deadline_s, margin))

    def _date_of(self, day: float) -> pd.Timestamp | None:
        return self._today + pd.Timedelta(days=day) if day <= self._ahead[-1] else None

    def _cluster(self, day: int, deadline_s: float, margin: float) -> Cluster | None:
        """Ask `recommend` for the fewest nodes of today's type that meet the deadline on a day ahead.

        `margin` is the logarithm of the factor that CONFIDENCE of the runs stay within, over the typical one.
        """
        history = self._history
        features = [name for name in history.features if name in history.today]
        counters = [
            name for role in (Role.NODES, Role.CORES) for name in features_with(history.runs, features, role)
        ]
        if not counters or history.today[counters[0]] < 1:
            return None
        counter = counters[0]
        today = history.today[counter]
        counts = np.unique(np.geomspace(today, MAX_NODES_FACTOR * today, MAX_CANDIDATES).round().astype(int))
        candidates = pd.DataFrame(history.today, range(len(counts))).assign(
            **{counter: counts, PRICE: counts}
        )
        log_size = self._futures.log_size
        if log_size is not None:
            candidates[history.sizes] *= np.exp(log_size[day] - log_size[0])
        with warnings.catch_warnings(
            action="ignore", category=ReproWarning
        ):  # the result says what is assumed
            fitted = fit(succeeded_runs(history.runs), "runtime_s", features, nodes=counter)
            # What the input does not explain, such as a drift, slows every cluster by the same factor.
            growth = np.exp(self._typical[day]) / fitted.predict(candidates[:1])[0]
            ranked = recommend(fitted, candidates, deadline_s=deadline_s / growth, confidence=CONFIDENCE)
        enough = ranked[ranked["meets_deadline"].astype(bool)]
        if enough.empty:
            enough = ranked[growth * ranked["predicted_s"] * np.exp(margin) <= deadline_s]
        best = (enough.sort_values(counter) if len(enough) else ranked).iloc[0]
        return Cluster(
            feature=counter,
            count=int(best[counter]),
            today=today,
            date=self._today + pd.Timedelta(days=day),
            setting=best[history.sizes],
            predicted_s=growth * best["predicted_s"],
            chance=best["deadline_chance"],
            will_do=len(enough) > 0,
            is_assumed=not history.runs[counter].min() <= best[counter] <= history.runs[counter].max(),
        )


def is_long_enough(history: History) -> bool:
    """Tell whether a history has the dates, the runs and the days that a forecast needs."""
    if not history.spans_days:
        return False
    days = history.tracker.series.days[history.tracker.rows]
    return len(days) >= MIN_RUNS and round(days[-1] - days[0]) >= MIN_DAYS


@dataclass(frozen=True)
class _Futures:
    log_s: np.ndarray  # the typical time, for each future and each day ahead
    log_size: np.ndarray | None  # the median over the futures of the term of the size, for each day ahead
    by_size: np.ndarray | float  # what the growth of that size adds to the time
    size_noise: float  # what the scatter of the input adds to the scale of the time


def _slowest_weekday(tracker: Tracker) -> int | None:
    """Find the weekday with the longest runs, through its input or by itself, if the weekdays clearly differ."""
    rows = tracker.rows
    log_s = pd.Series(tracker.series.y[rows], pd.to_datetime(tracker.series.days[rows], unit="D"))
    deviations = log_s - log_s.rolling(f"{DAYS_PER_WEEK}D", center=True).median()
    by_weekday = deviations.groupby(tracker.series.weekdays[rows])
    if not 1 < by_weekday.ngroups < len(rows):
        return None
    with warnings.catch_warnings(action="ignore"):  # of runs that all took the same time
        p_value = stats.f_oneway(*(group for _, group in by_weekday)).pvalue
    return int(by_weekday.median().idxmax()) if p_value < MAX_WEEKDAY_P_VALUE else None


def _size_trackers(tracker: Tracker, size_term: int) -> list[Tracker]:
    """Follow the size over the window and over its second half. A single jump is then not taken for growth."""
    series = tracker.series
    windows = [tracker.rows, tracker.rows[len(tracker.rows) // 2 :]]
    trackers = []
    for rows in windows:
        sizes = np.exp(series.X[rows, size_term])
        trackers.append(Tracker(run_series(series.days[rows], sizes, pd.DataFrame(index=rows), {})))
    return trackers


def _draw_futures(history: History, mix: np.ndarray, ahead: np.ndarray) -> _Futures:
    """Draw the futures of an average day. `mix` is the share of each weekday in that average."""
    tracker = history.tracker
    assert tracker.fit is not None
    # The paths go on from the last run, which may have been a trial of another cluster.
    cluster_terms = tracker.series.terms_of([name for name in history.features if name not in history.sizes])
    last_cluster, todays_cluster = tracker.series.X[[tracker.rows[-1], history.todays_run]][:, cluster_terms]
    to_todays = (todays_cluster - last_cluster) @ tracker.fit.coefficients[cluster_terms]
    rng = np.random.default_rng(0)
    size_term = tracker.series.size_term
    sizes = [] if size_term is None else _size_trackers(tracker, size_term)
    times = []
    size_paths = []
    for is_linear in (False, True):
        for size_tracker in sizes or [tracker]:
            coefficients, log_s = _draw_paths(tracker, mix, ahead, is_linear, rng)
            if size_term is not None:
                _, log_size = _draw_paths(size_tracker, mix, ahead, is_linear, rng)
                last = tracker.series.X[tracker.rows[-1], size_term]
                slope, curvature = coefficients[:, size_term : size_term + 2].T[:, :, None]
                exponent_now = slope + 2 * curvature * last
                growth = log_size - last
                exponent = (exponent_now + curvature * growth).clip(0, np.maximum(exponent_now, MAX_EXPONENT))
                log_s = log_s + exponent * growth
                size_paths.append(log_size)
            times.append(log_s + to_todays)
    if not sizes:
        return _Futures(np.vstack(times), None, 0.0, 0.0)
    assert sizes[0].fit is not None
    typical_exponent = max(float(np.median(exponent_now)), 0)
    log_size = np.median(np.vstack(size_paths), axis=0)
    by_size = typical_exponent * (log_size - log_size[0])
    return _Futures(np.vstack(times), log_size, by_size, typical_exponent * sizes[0].fit.scale)


def _draw_paths(
    tracker: Tracker, mix: np.ndarray, ahead: np.ndarray, is_linear: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw coefficients, and the value that each draw gives to the last run's features on each day ahead."""
    regression = tracker.fit
    assert regression is not None
    coefficients = _draw_coefficients(regression, rng)
    (terms,) = tracker.terms(tracker.rows[-1:])
    terms[WEEKDAYS] = mix
    now = coefficients @ terms + mix @ _weekday_residuals(tracker, mix)

    days = tracker.series.days[tracker.rows]
    rate = coefficients[:, [DRIFT]] / DAYS_PER_YEAR
    future_rate = rate * rng.lognormal(0, GROWTH_SD, rate.shape)
    if not is_linear:
        return coefficients, now[:, None] + future_rate * ahead
    # A fixed amount a day has the fitted rate in the middle of the window. What shrinks, shrinks by a share.
    so_far = rate * (days[-1] - days.mean())
    linear = np.log1p((so_far + future_rate * ahead).clip(min=0)) - so_far
    return coefficients, now[:, None] + np.where(rate > 0, linear, future_rate * ahead)


def _weekday_residuals(tracker: Tracker, mix: np.ndarray) -> np.ndarray:
    """What the slowest weekday adds to the fit, which has no weekdays of its own in the first weeks."""
    assert tracker.fit is not None
    residuals = np.zeros(DAYS_PER_WEEK)
    is_on_it = tracker.series.weekdays[tracker.rows] == mix.argmax()
    if mix.max() == 1 and is_on_it.any():
        residuals[mix.argmax()] = np.median(tracker.fit.residuals[is_on_it])
    return residuals


def _draw_coefficients(regression: Regression, rng: np.random.Generator) -> np.ndarray:
    covariance = regression.covariance * regression.inflation() ** 2
    deviations = rng.multivariate_normal(np.zeros(len(covariance)), covariance, DRAWS, check_valid="ignore")
    tails = np.sqrt(regression.dof / rng.chisquare(regression.dof, (DRAWS, 1)))
    return regression.coefficients + tails * deviations


def _monthly_growth(log_values: np.ndarray) -> float:
    return float(np.expm1(log_values[GROWTH_DAYS] - log_values[0]))


def _first_days_over(log_s: np.ndarray, limit: float) -> np.ndarray:
    """For each future, the first day over the limit, or infinity."""
    is_over = log_s > limit
    return np.where(is_over.any(axis=1), is_over.argmax(axis=1), np.inf)
