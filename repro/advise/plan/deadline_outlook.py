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
from repro.advise.models.run_series import (
    DAYS_PER_WEEK,
    DAYS_PER_YEAR,
    DRIFT,
    WEEKDAYS,
    run_series,
    without_zero_sizes,
)
from repro.advise.models.tracking import Tracker
from repro.advise.models.window_regression import NOISE_DOF, Regression
from repro.advise.plan.dated_runs import DatedRuns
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
RANGE_QUANTILES = (0.05, 0.5, 0.95)
CONFIDENCE = 0.9  # a cluster will do if this share of its runs meet the deadline
MAX_WEEKDAY_P_VALUE = 0.01  # with a weaker weekly pattern, no day is taken for the slowest
MAX_EXPONENT = 1.1  # of the size, unless the runs show more: a sort takes about that
GROWTH_DAYS = 30  # growth is stated for a month
MAX_NODES_FACTOR = 8
MAX_CANDIDATES = 100
MAX_FITTED_RUNS = 60  # more would make the default model slower, and hardly better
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
        setting: the features that it is predicted from, with their values on that day.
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
    """The result of `deadline_outlook`. A date is None if it is beyond the horizon, or if there is no growth.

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


def is_long_enough(history: DatedRuns) -> bool:
    """Tell whether a history has the dates, the runs and the days that a forecast needs."""
    days = history.tracker.series.days[history.tracker.rows]
    return history.dates is not None and len(days) >= MIN_RUNS and round(days[-1] - days[0]) >= MIN_DAYS


def deadline_outlook(history: DatedRuns, deadline_s: float) -> Outlook:
    """Forecast when a job will miss a deadline.

    Args:
        history: one for which `is_long_enough` holds.
        deadline_s: the longest that the job may take.

    Returns:
        The forecast, which starts on the day of the last succeeded run.
    """
    tracker = history.tracker
    assert tracker.fit is not None and history.dates is not None
    days = tracker.series.days[tracker.rows]
    ahead = np.arange(min(round(HORIZON_FACTOR * (days[-1] - days[0])), MAX_HORIZON_DAYS) + 1)
    today = history.dates.iloc[tracker.rows[-1]].normalize()
    weekdays = tracker.series.weekdays[tracker.rows]
    slowest = _slowest_weekday(tracker)
    weekday_name = None
    mix = np.bincount(weekdays, minlength=DAYS_PER_WEEK) / len(weekdays)
    if slowest is not None:
        weekday_name = history.dates.iloc[tracker.rows[weekdays == slowest]].dt.day_name().mode()[0]
        mix = np.eye(DAYS_PER_WEEK)[slowest]
    futures = _draw_futures(tracker, mix, ahead)

    typical = np.median(futures.log_s, axis=0)
    log_deadline = np.log(deadline_s)
    noise = np.hypot(tracker.fit.scale, futures.size_noise)
    margin = noise * stats.t.ppf(CONFIDENCE, NOISE_DOF)
    outlook = Outlook(
        weekday=weekday_name,
        typical_s=float(np.exp(typical[0])),
        miss_chance=float(stats.t.sf((log_deadline - futures.log_s[:, 0]) / noise, NOISE_DOF).mean()),
        horizon=today + pd.Timedelta(days=int(ahead[-1])),
        grows=bool((futures.log_s[:, -1] > futures.log_s[:, 0]).mean() >= MIN_GROWTH_CHANCE),
        monthly_growth=_monthly_growth(typical),
        monthly_input_growth=None if futures.log_size is None else _monthly_growth(futures.log_size),
    )

    def date_of(day: float) -> pd.Timestamp | None:
        return today + pd.Timedelta(days=day) if day <= ahead[-1] else None

    sized_for = 0 if outlook.miss_chance > 1 - CONFIDENCE else None
    if outlook.grows:
        miss_days = _first_days_over(futures.log_s, log_deadline)
        earliest, expected, latest = np.quantile(miss_days, RANGE_QUANTILES, method="nearest")
        at_risk = np.quantile(_first_days_over(futures.log_s, log_deadline - margin), 0.5, method="nearest")
        outlook = replace(
            outlook,
            at_risk=date_of(at_risk),
            earliest=date_of(earliest),
            expected=date_of(expected),
            latest=date_of(latest),
        )
        if outlook.expected is not None or sized_for is not None:
            sized_for = int(min(expected + CLUSTER_LASTS_DAYS, ahead[-1]))
    if sized_for is None:
        return outlook
    date = today + pd.Timedelta(days=sized_for)
    return replace(outlook, cluster=_cluster(history, futures, sized_for, date, deadline_s, margin))


@dataclass(frozen=True)
class _Futures:
    log_s: np.ndarray  # the typical time, for each future and each day ahead
    log_size: np.ndarray | None  # the median over the futures of the term of the size, for each day ahead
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


def _draw_futures(tracker: Tracker, mix: np.ndarray, ahead: np.ndarray) -> _Futures:
    """Draw the futures of an average day. `mix` is the share of each weekday in that average."""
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
            times.append(log_s)
    if not sizes:
        return _Futures(np.vstack(times), None, 0.0)
    assert sizes[0].fit is not None
    size_noise = sizes[0].fit.scale * max(float(np.median(exponent_now)), 0)
    return _Futures(np.vstack(times), np.median(np.vstack(size_paths), axis=0), size_noise)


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


def _cluster(
    history: DatedRuns, futures: _Futures, day: int, date: pd.Timestamp, deadline_s: float, margin: float
) -> Cluster | None:
    """Ask `recommend` for the fewest nodes of today's type that meet the deadline on a day ahead.

    `margin` is the logarithm of the factor that CONFIDENCE of the runs stay within, over the typical one.
    """
    count = history.feature_with(Role.NODES) or history.feature_with(Role.CORES)
    size = None if futures.log_size is None else history.feature_with(Role.SIZE)
    if count is None:
        return None
    tracker = history.tracker
    assert tracker.fit is not None
    features = [name for name in (size, count) if name]
    known = without_zero_sizes(history.runs[features], history.roles).astype(float).ffill().bfill()
    setting = known.iloc[tracker.rows[-1]].copy()
    today = setting[count]
    if today < 1:
        return None

    # The runs are restated as if they had been made on that day, with their own input and nodes.
    terms = tracker.terms(tracker.rows)
    own_terms = tracker.series.terms_of(features)
    own_effect = terms[:, own_terms] @ tracker.fit.coefficients[own_terms]
    target_terms = terms[-1].copy()
    if size and futures.log_size is not None:
        size_term = tracker.series.size_term
        assert size_term is not None
        setting[size] = known[size].iloc[tracker.rows[-1]] * np.exp(
            futures.log_size[day] - target_terms[size_term]
        )
        target_terms[size_term : size_term + 2] = futures.log_size[day], futures.log_size[day] ** 2
    target_effect = target_terms[own_terms] @ tracker.fit.coefficients[own_terms]
    log_s = np.median(futures.log_s[:, day]) + own_effect - target_effect + tracker.fit.residuals
    runs = known.iloc[tracker.rows].assign(runtime_s=np.exp(log_s))
    by_count = runs.groupby(count)
    runs = by_count.tail(max(MAX_FITTED_RUNS // by_count.ngroups, 1))

    counts = np.unique(np.geomspace(today, MAX_NODES_FACTOR * today, MAX_CANDIDATES).round().astype(int))
    candidates = pd.DataFrame([setting] * len(counts)).assign(**{count: counts, PRICE: counts})
    with warnings.catch_warnings(action="ignore", category=ReproWarning):  # the result says what is assumed
        fitted = fit(runs, "runtime_s", features, nodes=count)
        ranked = recommend(fitted, candidates, deadline_s=deadline_s, confidence=CONFIDENCE)
    enough = ranked[ranked["meets_deadline"].astype(bool)]
    if enough.empty:
        enough = ranked[ranked["predicted_s"] * np.exp(margin) <= deadline_s]
    best = (enough.sort_values(count) if len(enough) else ranked).iloc[0]
    return Cluster(
        feature=count,
        count=int(best[count]),
        today=today,
        date=date,
        setting=best[features],
        predicted_s=best["predicted_s"],
        chance=best["deadline_chance"],
        will_do=len(enough) > 0,
        is_assumed=not runs[count].min() <= best[count] <= runs[count].max(),
    )
