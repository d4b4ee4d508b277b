"""The answer and the hint of each exercise.

An answer is worked out on paper, or computed in another way than in the lesson's solution, so each checks the other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.svm import SVR
from statsmodels.formula.api import ols

from repro import metrics
from repro.course import data


@dataclass(frozen=True)
class ValueExercise:
    """An exercise whose answer is a number or a word.

    Attributes:
        answer: the answer, or a function that computes it from the traces when it is needed.
        hint: what a student with a wrong answer is told.
    """

    answer: float | str | Callable[[], float | str]
    hint: str

    def expected(self) -> float | str:
        """Return the right answer."""
        return self.answer() if callable(self.answer) else self.answer


@dataclass(frozen=True)
class Case:
    """One call of a student's function: its arguments, and what it must return."""

    args: tuple[Any, ...]
    expected: Any


@dataclass(frozen=True)
class FunctionExercise:
    """An exercise whose answer is a function.

    Attributes:
        cases: the calls that test the function.
        hint: what a student with a wrong answer is told.
    """

    cases: list[Case]
    hint: str


def _runs(job: str = "WordCount", part: str = "grid", **setting: int) -> pd.DataFrame:
    """The first paper's runs of one job and part. `setting` selects by more columns."""
    runs = data.cpu_runs()
    for column, value in {"job": job, "part": part, **setting}.items():
        runs = runs[runs[column] == value]
    return runs


def _map_phase_cpu_share() -> float:
    run = _runs("TeraSort", mappers=8, reducers=8).iloc[0]
    trace = data.samples(run)
    return np.average(trace["t_s"] <= run["map_end_s"], weights=trace["cpu_s"])


def _welch_t() -> float:
    with_16 = _runs(mappers=16, reducers=16)["gcycles"]
    with_8 = _runs(mappers=8, reducers=16)["gcycles"]
    return stats.ttest_ind(with_16, with_8, equal_var=False).statistic


def _quadratic_predictions(configs: pd.DataFrame, level: float = 0.9) -> pd.DataFrame:
    """The `mean`, `obs_ci_lower` and `obs_ci_upper` of WordCount's quadratic model, from statsmodels."""
    model = ols("gcycles ~ mappers + I(mappers**2) + reducers + I(reducers**2)", _runs()).fit()
    return model.get_prediction(configs).summary_frame(alpha=1 - level).set_axis(configs.index)


def _prediction_at_10_mappers_6_reducers() -> pd.Series:
    return _quadratic_predictions(pd.DataFrame({"mappers": [10], "reducers": [6]})).iloc[0]


def _gcycles_per_mb() -> float:
    runs = _runs(part="scaling")
    return stats.linregress(runs["input_mb"], runs["gcycles"]).slope


def _baseline_error_percent() -> float:
    actual = _runs("TeraSort", "unseen")["gcycles"]
    mean = _runs("TeraSort", "grid")["gcycles"].mean()
    return 100 * metrics.mape(actual, np.full(len(actual), mean))


def _svr_intercept() -> float:
    runs = _runs(reducers=32)
    return SVR(gamma=0.01, epsilon=0.3, C=10).fit(runs[["mappers"]], runs["gcycles"]).intercept_[0]


def _least_correlated_job() -> str:
    pool = data.tuning_runs().query("part == 'pool'")
    times = pool.pivot_table("runtime_s", index="job", columns="configuration")
    correlations = np.corrcoef(np.log(times))
    return times.index[correlations.sum(axis=0).argmin()]


def _coverage_of_50_percent_interval() -> float:
    unseen = _runs(part="unseen")
    bounds = _quadratic_predictions(unseen, level=0.5)
    return unseen["gcycles"].between(bounds["obs_ci_lower"], bounds["obs_ci_upper"]).mean()


EXERCISES: dict[str, ValueExercise | FunctionExercise] = {
    "1.1": FunctionExercise(
        [
            Case(("to be or not",), expected=[(2, 1), (2, 1), (2, 1), (3, 1)]),
            Case(("a word",), expected=[(1, 1), (4, 1)]),
        ],
        "Return a list with a pair for each word. The key is what you want to group by.",
    ),
    "1.2": ValueExercise(1000, "For each machine, multiply the seconds, the busy cores and the gigahertz."),
    "1.3": ValueExercise(
        _map_phase_cpu_share, "Select the samples by t_s, add up their cpu_s, and divide by the whole."
    ),
    "2.1": FunctionExercise(
        [Case(([1, 3],), expected=1), Case(([2, 2, 2, 10],), expected=2)],
        "np.std divides by n unless you give it ddof=1.",
    ),
    "2.2": ValueExercise(25, "Solve 15 / sqrt(n) = 3."),
    "2.3": ValueExercise(_welch_t, 'two.groupby("mappers")["gcycles"] has the methods mean and sem.'),
    "3.1": FunctionExercise(
        [
            Case((np.array([[1, 0], [1, 1], [1, 2]]), np.array([1, 2, 6])), expected=[0.5, 2.5]),
            Case((np.array([[1, 0], [0, 2]]), np.array([3, 8])), expected=[3, 4]),
        ],
        "@ multiplies matrices, and np.linalg.solve(A, b) solves A a = b.",
    ),
    "3.2": ValueExercise(
        lambda: _prediction_at_10_mappers_6_reducers()["mean"],
        "The five terms are 1, M, M², R and R², in that order.",
    ),
    "3.3": ValueExercise(_gcycles_per_mb, "You want the slope, in params."),
    "4.1": FunctionExercise(
        [
            Case((np.array([100, 100, 100, 100]), np.array([110, 76, 130, 60])), expected=0.5),
            Case((np.array([4, 4]), np.array([5, 4])), expected=0.5),
        ],
        "Divide the size of each miss by the actual value. The mean of True and False values is a fraction.",
    ),
    "4.2": ValueExercise(
        _baseline_error_percent, "Take the mean from the grid, and the errors on the unseen runs."
    ),
    "4.3": ValueExercise("jobs", "Hold out the thing that will be new when the model is used."),
    "5.1": FunctionExercise(
        [
            Case((np.array([0, 0]), np.array([3, 4]), 0.04), expected=0.3679),
            Case((np.array([1, 2]), np.array([1, 2]), 5), expected=1),
        ],
        "The squared distance is the sum of the squared differences.",
    ),
    "5.2": FunctionExercise(
        [
            Case((np.array([0.1, -0.5, 1.2]), 0.2), expected=1.3),
            Case((np.array([0.1, -0.1]), 0.2), expected=0),
        ],
        "A miss can be negative, and a loss cannot.",
    ),
    "5.3": ValueExercise(_svr_intercept, "predict takes a list of rows, so write [[1000]]."),
    "6.1": ValueExercise(60, "The first configuration tells you the ratio of the two jobs' sizes."),
    "6.2": FunctionExercise(
        [
            Case((np.array([2, np.nan, 6]), np.array([1, 5, 3])), expected=2),
            Case((np.array([1, 3, np.nan]), np.array([1, 2, 9])), expected=1.4),
        ],
        "Leave the unknown cells out of both sums.",
    ),
    "6.3": ValueExercise(
        _least_correlated_job, "A table's corr compares its columns, so transpose it first."
    ),
    "7.1": ValueExercise(5, "It is the variances that add."),
    "7.2": ValueExercise(_coverage_of_50_percent_interval, "The second argument of interval is its level."),
    "7.3": ValueExercise(
        lambda: _prediction_at_10_mappers_6_reducers()["obs_ci_upper"],
        "Which interval leaves 5% above its upper end?",
    ),
    "8.1": ValueExercise(134 / 42, "A launch succeeds with the sum of the two shares."),
    "8.2": ValueExercise(13.4 / 0.3, "Set the cost of the hunt equal to the saving. The price cancels."),
    "8.3": FunctionExercise(
        [Case((0.5, 0.9), expected=4), Case((0.1, 0.95), expected=29)],
        "All of n launches fail with the chance (1 - p) ** n. Round up.",
    ),
    "9.1": FunctionExercise(
        [Case(([[4, 1, 1, 3], [2, 2]], 2, 10, 1), expected=19), Case(([[4, 1, 1, 3]], 1, 0, 2), expected=11)],
        "Every slot is cold again when a stage begins. Add the driver's time once.",
    ),
    "9.2": FunctionExercise(
        [Case((100, 40, 4), expected=0.2), Case((90, 60, 2), expected=1 / 3)],
        "Divide the law by T(1), and collect the terms with s.",
    ),
    "9.3": ValueExercise(19, "The greatest speed-up is 1 / s. When is the time twice its serial part?"),
}
