"""Each exercise's answer and hint. An answer is worked by hand, or by another route than the solution takes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.svm import SVR
from statsmodels.formula.api import ols

from repro.course import data
from repro.models import metrics


class Cases(list[tuple[tuple[Any, ...], Any]]):
    """For a function: its arguments, with what it must return."""


def _runs(part: str = "grid", job: str = "WordCount", **setting: int) -> pd.DataFrame:
    runs, wanted = data.cpu_runs(), pd.Series({"job": job, "part": part, **setting})
    return runs[(runs[wanted.index] == wanted).all(axis="columns")]


def _map_share() -> float:
    trace = data.samples(run := _runs("grid", "TeraSort", mappers=8, reducers=8).iloc[0])
    return np.average(trace["t_s"] <= run["map_end_s"], weights=trace["cpu_s"])


def _welch() -> float:
    return stats.ttest_ind(
        *(_runs(mappers=m, reducers=16)["gcycles"] for m in (16, 8)), equal_var=False
    ).statistic


def _quadratic(configs: pd.DataFrame, level: float = 0.9) -> pd.DataFrame:
    model = ols("gcycles ~ mappers + I(mappers**2) + reducers + I(reducers**2)", _runs()).fit()
    return model.get_prediction(configs).summary_frame(1 - level).set_axis(configs.index)


def _half_coverage() -> float:
    bounds = _quadratic(unseen := _runs("unseen"), 0.5)
    return unseen["gcycles"].between(bounds["obs_ci_lower"], bounds["obs_ci_upper"]).mean()


def _baseline_pct() -> float:
    actual = _runs("unseen", "TeraSort")["gcycles"]
    return 100 * metrics.mape(actual, np.full(len(actual), _runs("grid", "TeraSort")["gcycles"].mean()))


def _intercept() -> float:
    row = _runs(reducers=32)
    return SVR(gamma=0.01, epsilon=0.3, C=10).fit(row[["mappers"]], row["gcycles"]).intercept_[0]


def _odd_job() -> str:
    times = data.tuning_runs().query("part == 'pool'").pivot_table("runtime_s", "job", "configuration")
    return times.index[np.corrcoef(np.log(times)).sum(axis=0).argmin()]


_ASKED = pd.DataFrame({"mappers": [10], "reducers": [6]})
_ = np.array
EXERCISES: dict[str, tuple[Any, str]] = {
    "1.1": (
        Cases([(("to be or not",), [(2, 1), (2, 1), (2, 1), (3, 1)]), (("a word",), [(1, 1), (4, 1)])]),
        "Return a list with a pair for each word. The key is what you want to group by.",
    ),
    "1.2": (1000, "For each machine, multiply the seconds, the busy cores and the gigahertz."),
    "1.3": (_map_share, "Select the samples by t_s, add up their cpu_s, and divide by the whole."),
    "2.1": (Cases([(([1, 3],), 1), (([2, 2, 2, 10],), 2)]), "np.std divides by n unless you give it ddof=1."),
    "2.2": (25, "Solve 15 / sqrt(n) = 3."),
    "2.3": (_welch, 'two.groupby("mappers")["gcycles"] has the methods mean and sem.'),
    "3.1": (
        Cases(
            [
                ((_([[1, 0], [1, 1], [1, 2]]), _([1, 2, 6])), [0.5, 2.5]),
                ((_([[1, 0], [0, 2]]), _([3, 8])), [3, 4]),
            ]
        ),
        "@ multiplies matrices, and np.linalg.solve(A, b) solves A a = b.",
    ),
    "3.2": (lambda: _quadratic(_ASKED)["mean"][0], "The five terms are 1, M, M², R and R², in that order."),
    "3.3": (
        lambda: stats.linregress(_runs("scaling")["input_mb"], _runs("scaling")["gcycles"]).slope,
        "You want the slope, in params.",
    ),
    "4.1": (
        Cases([((_([100, 100, 100, 100]), _([110, 76, 130, 60])), 0.5), ((_([4, 4]), _([5, 4])), 0.5)]),
        "Divide the size of each miss by the actual value. The mean of True and False values is a fraction.",
    ),
    "4.2": (_baseline_pct, "Take the mean from the grid, and the errors on the unseen runs."),
    "4.3": ("jobs", "Hold out the thing that will be new when the model is used."),
    "5.1": (
        Cases([((_([0, 0]), _([3, 4]), 0.04), 0.3679), ((_([1, 2]), _([1, 2]), 5), 1)]),
        "The squared distance is the sum of the squared differences.",
    ),
    "5.2": (
        Cases([((_([0.1, -0.5, 1.2]), 0.2), 1.3), ((_([0.1, -0.1]), 0.2), 0)]),
        "A miss can be negative, and a loss cannot.",
    ),
    "5.3": (_intercept, "predict takes a list of rows, so write [[1000]]."),
    "6.1": (60, "The first configuration tells you the ratio of the two jobs' sizes."),
    "6.2": (
        Cases([((_([2, np.nan, 6]), _([1, 5, 3])), 2), ((_([1, 3, np.nan]), _([1, 2, 9])), 1.4)]),
        "Leave the unknown cells out of both sums.",
    ),
    "6.3": (_odd_job, "A table's corr compares its columns, so transpose it first."),
    "7.1": (5, "It is the variances that add."),
    "7.2": (_half_coverage, "The second argument of interval is its level."),
    "7.3": (lambda: _quadratic(_ASKED)["obs_ci_upper"][0], "Which interval leaves 5% above its upper end?"),
    "8.1": (134 / 42, "A launch succeeds with the sum of the two shares."),
    "8.2": (13.4 / 0.3, "Set the cost of the hunt equal to the saving. The price cancels."),
    "8.3": (
        Cases([((0.5, 0.9), 4), ((0.1, 0.95), 29)]),
        "All of n launches fail with the chance (1 - p) ** n. Round up.",
    ),
}
