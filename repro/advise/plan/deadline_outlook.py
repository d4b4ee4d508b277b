"""From which date a job will miss its deadline if it goes on growing, and how many nodes would then do.

The forecast draws many futures. Each has its own coefficients of the running time, and its own growth: at the rate
of the whole window or of its second half, and by a fixed amount or a fixed share each day. All are for today's
cluster, on the slowest day of the week.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from repro.advise.models.fitting import fit
from repro.advise.models.history import History, features_with, succeeded_runs
from repro.advise.models.tracking import (
    DAYS_PER_WEEK,
    DAYS_PER_YEAR,
    DRIFT,
    NOISE_DOF,
    WEEKDAYS,
    Tracker,
    run_series,
)
from repro.advise.plan.recommendation import recommend
from repro.advise.words import chance_text, duration_text, setting_text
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
MIN_WHOLE_GROWTH = 0.05  # from here on, a decimal would claim too much
MIN_INPUT_GROWTH = 0.001  # a month; less than this is not worth a word
MAX_NODES_FACTOR = 8
MAX_CANDIDATES = 100
CLUSTER_LASTS_DAYS = 30  # the cluster is sized for this long after the expected date


def outlook_columns(history: History, deadline_s: float) -> dict[str, object]:
    """Give the columns of a review that say when one job will miss a deadline, and what would then do."""
    deadline = f"the deadline of {duration_text(deadline_s)}"
    # The last run that is over counts, and so does any that is still running.
    latest_s = history.runs["runtime_s"].iloc[np.flatnonzero(history.is_over).max(initial=0) :]
    is_missing = bool((latest_s > deadline_s).any())
    if not is_long_enough(history):
        text = (
            f"The runs are too few to tell when the job will miss {deadline}. "
            f"That takes {MIN_RUNS} runs that succeeded, over two weeks or more."
        )
        if history.dates is None:
            text = f"Without dates, the runs cannot tell when the job will miss {deadline}."
        return {
            "is_missing": is_missing,
            "outlook": f"{text} The last run missed it." if is_missing else text,
        }

    forecast = Forecast(history)
    is_late = forecast.typical_s > deadline_s
    is_at_risk = forecast.miss_chance(deadline_s) > 1 - CONFIDENCE
    run = f"A typical run on a {forecast.weekday}, the slowest day," if forecast.weekday else "A typical run"
    relation = (
        "so it already misses" if is_late else "so a slow run already misses" if is_at_risk else "against"
    )
    sentences = [
        f"{run} now takes {duration_text(forecast.typical_s)}, {relation} {deadline}.",
        *_record_text(history, deadline_s),
        forecast.growth_text(),
    ]
    earliest, expected, latest = forecast.miss_dates(deadline_s)
    if forecast.grows and not is_late:
        sentences.append(_dates_text(earliest, expected, latest, forecast.horizon))
        if not is_at_risk and (at_risk := forecast.misses_on(deadline_s / forecast.slow_ratio)):
            sentences.append(f"One run in ten misses it from about {at_risk:%Y-%m-%d}.")
    nodes = chance = np.nan
    if expected is not None or is_at_risk:
        text, nodes, chance = forecast.smallest_cluster(deadline_s, expected)
        sentences.append(text)
    return {
        "is_missing": is_missing or is_late,
        "miss_earliest": earliest,
        "miss_expected": expected,
        "miss_latest": latest,
        "nodes_needed": nodes,
        "nodes_chance": chance,
        "outlook": " ".join(sentences),
    }


class Forecast:
    """The futures of a job on today's cluster, from the day of its last succeeded run. It needs `is_long_enough`.

    Attributes:
        weekday: the name of the slowest day of the week, which the rest is about. None if no day stands out.
        typical_s: the time of a typical run now.
        slow_ratio: the factor on that time which CONFIDENCE of the runs stay within.
        grows: whether the time clearly grows.
        horizon: the last day of the forecast. A date beyond it is None.
    """

    def __init__(self, history: History) -> None:
        tracker = history.tracker
        assert tracker.fit is not None and history.dates is not None
        self._history = history
        days = tracker.series.days[tracker.rows]
        self._ahead = np.arange(min(round(HORIZON_FACTOR * (days[-1] - days[0])), MAX_HORIZON_DAYS) + 1)
        self._today = history.dates.iloc[tracker.rows[-1]].normalize()
        self.horizon = self._today + pd.Timedelta(days=int(self._ahead[-1]))
        weekdays = tracker.series.weekdays[tracker.rows]
        slowest = _slowest_weekday(tracker)
        self.weekday = None
        mix = np.bincount(weekdays, minlength=DAYS_PER_WEEK) / len(weekdays)
        if slowest is not None:
            self.weekday = history.dates.iloc[tracker.rows[weekdays == slowest]].dt.day_name().mode()[0]
            mix = np.eye(DAYS_PER_WEEK)[slowest]

        self._log_s, self._size_growth, self._exponent, size_scale = _draw_futures(history, mix, self._ahead)
        self._typical = np.median(self._log_s, axis=0)
        self._noise = np.hypot(tracker.fit.scale, self._exponent * size_scale)
        self.typical_s = float(np.exp(self._typical[0]))
        self.slow_ratio = np.exp(self._noise * stats.t.ppf(CONFIDENCE, NOISE_DOF))
        self.grows = bool((self._log_s[:, GROWTH_DAYS] > self._log_s[:, 0]).mean() >= MIN_GROWTH_CHANCE)

    def miss_chance(self, deadline_s: float) -> float:
        """Give the chance that a run now takes longer than a deadline."""
        return stats.t.sf((np.log(deadline_s) - self._log_s[:, 0]) / self._noise, NOISE_DOF).mean()

    def misses_on(
        self, deadline_s: float, slowdown: float = 1, sensitivity: float = 1
    ) -> pd.Timestamp | None:
        """Tell from when a typical run misses a deadline. That is today if it does already.

        For another cluster, `slowdown` is its time over that on today's. `sensitivity` is how much a larger input
        slows it, over how much that slows today's.
        """
        log_s = self._typical + np.log(slowdown) + (sensitivity - 1) * self._exponent * self._size_growth
        (day,) = _first_days_over(log_s[None], np.log(deadline_s))
        return self._date_of(day) if self.grows or day == 0 else None

    def miss_dates(self, deadline_s: float) -> list[pd.Timestamp | None]:
        """Give the date of `misses_on` between the ends of its 90% range. Without growth, there are none."""
        if not self.grows:
            return [None] * 3
        days = _first_days_over(self._log_s, np.log(deadline_s))
        earliest, latest = map(self._date_of, np.quantile(days, RANGE_QUANTILES, method="nearest"))
        return [earliest, self.misses_on(deadline_s), latest]

    def growth_text(self) -> str:
        """Say by how much the time and the input grow in the next month."""
        if not self.grows:
            return "The runs show no clear growth of that time, so they give no date for a change."
        growth = np.expm1(self._typical[GROWTH_DAYS] - self._typical[0])
        input_growth = np.expm1(self._size_growth[GROWTH_DAYS])
        text = f"That grows by about {_growth_pct(growth)} a month"
        if self._history.tracker.series.size_term is None:
            return f"{text}; the runs do not give the size of their input."
        if input_growth < MIN_INPUT_GROWTH:
            return f"{text}, though the input does not grow."
        return f"{text}, and the input by {_growth_pct(input_growth)}."

    def smallest_cluster(self, deadline_s: float, expected: pd.Timestamp | None) -> tuple[str, float, float]:
        """Ask `recommend` for the fewest nodes of today's type that still meet the deadline after the expected date.

        From runs at one size, often none is CONFIDENCE sure. It is then the smallest that would be, if its prediction
        were exact. The result is a sentence, the count and its chance. Those two are NaN if none will do.
        """
        history = self._history
        features = [name for name in history.features if name in history.today]
        counters = features_with(history.runs, features, Role.NODES, Role.CORES)
        if not counters or history.today[counters[0]] < 1:
            return (
                "The runs do not count their nodes, so they cannot tell what cluster would do.",
                np.nan,
                np.nan,
            )
        counter = counters[0]
        today = history.today[counter]
        day = 0
        if self.grows:
            day = int(
                min(((expected or self.horizon) - self._today).days + CLUSTER_LASTS_DAYS, self._ahead[-1])
            )
        counts = np.unique(np.geomspace(today, MAX_NODES_FACTOR * today, MAX_CANDIDATES).round().astype(int))
        candidates = pd.DataFrame(history.today, range(len(counts))).assign(
            **{counter: counts, PRICE: counts}
        )
        if history.tracker.series.size_term is not None:
            candidates[history.sizes] *= np.exp(self._size_growth[day])
        with warnings.catch_warnings(action="ignore", category=ReproWarning):  # the text says what is assumed
            fitted = fit(succeeded_runs(history.runs), "runtime_s", features, nodes=counter)
            # What the input does not explain, such as a drift, slows every cluster by the same factor.
            growth = np.exp(self._typical[day]) / fitted.predict(candidates[:1])[0]
            ranked = recommend(fitted, candidates, deadline_s=deadline_s / growth, confidence=CONFIDENCE)
        enough = ranked[ranked["meets_deadline"].astype(bool)]
        if enough.empty:
            enough = ranked[growth * ranked["predicted_s"] * self.slow_ratio <= deadline_s]

        when = f"On {self._date_of(day):%Y-%m-%d}"
        if history.sizes:
            when += f", at {setting_text(ranked.iloc[0], history.sizes)}"
        if enough.empty:
            text = (
                f"{when}, no cluster of up to {MAX_NODES_FACTOR} times today's is predicted to meet the deadline. "
                "Make a run on a larger one, and review again."
            )
            return text, np.nan, np.nan
        best = enough.sort_values(counter).iloc[0]
        count = int(best[counter])
        chance = best["deadline_chance"]
        text = (
            f"{when}, {counter} {count} {'would do' if chance >= CONFIDENCE else 'may do'} (now {today:g}): about "
            f"{duration_text(growth * best['predicted_s'])}, with a chance of {chance_text(chance)} to meet the "
            "deadline."
        )
        if not history.runs[counter].min() <= count <= history.runs[counter].max():
            text += " No recent run had a cluster that large, so its speed is assumed. One run on it would settle that."
        return text, count, chance

    def _date_of(self, day: float) -> pd.Timestamp | None:
        return self._today + pd.Timedelta(days=day) if day <= self._ahead[-1] else None


def is_long_enough(history: History) -> bool:
    """Tell whether a history has the dates, the runs and the days that a forecast needs."""
    if not history.spans_days:
        return False
    days = history.tracker.series.days[history.tracker.rows]
    return len(days) >= MIN_RUNS and round(days[-1] - days[0]) >= MIN_DAYS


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


def _draw_futures(
    history: History, mix: np.ndarray, ahead: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Draw the futures of an average day. `mix` is the share of each weekday in that average.

    Returns:
        The logarithm of the typical time in each future on each day ahead. Then three figures of the input, which are
        0 if its size is not known: the median growth of its logarithm by each day, its exponent, and its scatter.
    """
    tracker = history.tracker
    series = tracker.series
    assert tracker.fit is not None
    # The paths go on from the last run, which may have been a trial of another cluster.
    cluster_terms = series.terms_of([name for name in history.features if name not in history.sizes])
    last_cluster, todays_cluster = series.X[[tracker.rows[-1], history.todays_run]][:, cluster_terms]
    to_todays = (todays_cluster - last_cluster) @ tracker.fit.coefficients[cluster_terms]
    rng = np.random.default_rng(0)
    size_term = series.size_term
    if size_term is None:
        times = [_draw_paths(tracker, mix, ahead, is_linear, rng)[1] for is_linear in (False, True)]
        return np.vstack(times) + to_todays, np.zeros(len(ahead)), 0, 0

    # The size is followed over the window and over its second half. A single jump is then not taken for growth.
    size_trackers = [
        Tracker(
            run_series(series.days[rows], np.exp(series.X[rows, size_term]), pd.DataFrame(index=rows), {})
        )
        for rows in (tracker.rows, tracker.rows[len(tracker.rows) // 2 :])
    ]
    last = series.X[tracker.rows[-1], size_term]
    times = []
    growths = []
    for is_linear, size_tracker in product((False, True), size_trackers):
        coefficients, log_s = _draw_paths(tracker, mix, ahead, is_linear, rng)
        growth = _draw_paths(size_tracker, mix, ahead, is_linear, rng)[1] - last
        slope, curvature = coefficients[:, size_term : size_term + 2].T[:, :, None]
        exponent_now = slope + 2 * curvature * last
        exponent = (exponent_now + curvature * growth).clip(0, np.maximum(exponent_now, MAX_EXPONENT))
        times.append(log_s + exponent * growth)
        growths.append(growth)
    size_fit = size_trackers[0].fit
    assert size_fit is not None
    growth = np.median(np.vstack(growths), axis=0)
    return (
        np.vstack(times) + to_todays,
        growth - growth[0],
        max(float(np.median(exponent_now)), 0),
        size_fit.scale,
    )


def _draw_paths(
    tracker: Tracker, mix: np.ndarray, ahead: np.ndarray, is_linear: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw coefficients, and the value that each draw gives to the last run's features on each day ahead."""
    regression = tracker.fit
    assert regression is not None
    covariance = regression.covariance * regression.inflation() ** 2
    deviations = rng.multivariate_normal(np.zeros(len(covariance)), covariance, DRAWS, check_valid="ignore")
    tails = np.sqrt(regression.dof / rng.chisquare(regression.dof, (DRAWS, 1)))
    coefficients = regression.coefficients + tails * deviations
    (terms,) = tracker.terms(tracker.rows[-1:])
    terms[WEEKDAYS] = mix
    now = coefficients @ terms
    is_on_slowest = mix[tracker.series.weekdays[tracker.rows]] == 1
    if is_on_slowest.any():  # in the first weeks, the fit has no weekdays of its own
        now += np.median(regression.residuals[is_on_slowest])

    days = tracker.series.days[tracker.rows]
    rate = coefficients[:, [DRIFT]] / DAYS_PER_YEAR
    future_rate = rate * rng.lognormal(0, GROWTH_SD, rate.shape)
    if not is_linear:
        return coefficients, now[:, None] + future_rate * ahead
    # A fixed amount a day has the fitted rate in the middle of the window. What shrinks, shrinks by a share.
    so_far = rate * (days[-1] - days.mean())
    linear = np.log1p((so_far + future_rate * ahead).clip(min=0)) - so_far
    return coefficients, now[:, None] + np.where(rate > 0, linear, future_rate * ahead)


def _first_days_over(log_s: np.ndarray, limit: float) -> np.ndarray:
    """For each future, the first day over the limit, or infinity."""
    is_over = log_s > limit
    return np.where(is_over.any(axis=1), is_over.argmax(axis=1), np.inf)


def _record_text(history: History, deadline_s: float) -> list[str]:
    """Count the recent runs that missed the deadline, if any did. It shows cycles that the forecast does not know."""
    rows = history.tracker.rows
    start = max((change.start for change in history.tracker.changes), default=0)
    rows = rows[(rows >= start) & history.is_on_todays_cluster[rows]]
    misses = rows[(history.runs["runtime_s"].iloc[rows] > deadline_s).to_numpy()]
    if not len(misses):
        return []
    latest = history.name_of(misses[-1])
    return [f"Of the last {len(rows)} runs on this cluster, {len(misses)} missed it, the latest on {latest}."]


def _dates_text(
    earliest: pd.Timestamp | None,
    expected: pd.Timestamp | None,
    latest: pd.Timestamp | None,
    horizon: pd.Timestamp,
) -> str:
    subject = "If that goes on, a typical run"
    last_day = f"{horizon:%Y-%m-%d}, which is as far as these runs can tell"
    if earliest is None:
        return f"{subject} still meets the deadline on {last_day}."
    if expected is None:
        return (
            f"{subject} may miss the deadline from {earliest:%Y-%m-%d}, but probably not before {last_day}."
        )
    end = f"{latest:%Y-%m-%d}" if latest else f"some time after {horizon:%Y-%m-%d}"
    return f"{subject} misses the deadline from about {expected:%Y-%m-%d} (90% range: {earliest:%Y-%m-%d} to {end})."


def _growth_pct(share: float) -> str:
    return f"{share:.0%}" if share >= MIN_WHOLE_GROWTH else f"{share:.1%}"
