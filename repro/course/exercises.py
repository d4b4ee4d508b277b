"""The answer and the hint of each exercise, and the check of a student's answer.

An answer is worked out on paper, or computed in another way than in the lesson's solution, so each checks the other.
A student's copy of a lesson names an exercise by its number, so a number keeps its question.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.svm import SVR
from statsmodels.formula.api import ols

from repro import metrics
from repro.course import data
from repro.errors import InputError, choices

CORRECT = "✓ Correct."
BLANK = "Not answered yet: replace the ... above."
WRONG = "✗ Not yet."
# A student may round to so many significant digits. With more, the answer is within the tolerance.
DIGITS = (2, 3)
ABSOLUTE_TOLERANCE = 1e-9  # an expected 0 may be missed by a rounding error
# For an exercise in which a likely mistake, such as swapping M and R, comes within the usual tolerance.
TIGHT_TOLERANCE = 0.001
# The factors by which an answer is often wrong, as when a percentage is taken for a fraction.
COMMON_MISTAKES = {
    100: "It is 100 times too large.",
    0.01: "It is 100 times too small.",
    -1: "Its sign is wrong.",
}


@dataclass(frozen=True)
class Exercise:
    """What an exercise expects.

    Attributes:
        hint: what a student with a wrong answer is told.
        answer: a number or a word, or a function that computes it from the traces when it is needed.
        calls: if the student writes a function, the arguments of each call that tests it, and its right result.
        tolerance: the share by which a student who calculates with rounded numbers may miss.
    """

    hint: str
    answer: Any = None
    calls: Sequence[tuple[tuple[Any, ...], Any]] = ()
    tolerance: float = 0.005


def check(exercise: str, answer: Any) -> None:
    """Print whether an answer is right. For a wrong one, print a hint too.

    Args:
        exercise: the exercise's number, such as "2.2".
        answer: a number, a word or a function, as the exercise asks. `...` means not answered.

    Raises:
        InputError: if there is no such exercise.

    Example:
        course.check("2.2", 25)
    """
    if exercise not in EXERCISES:
        raise InputError(f'There is no exercise "{exercise}". {choices(exercise, EXERCISES)}')
    task = EXERCISES[exercise]
    if task.calls:
        feedback = _grade_function(answer, task)
    else:
        expected = task.answer() if callable(task.answer) else task.answer
        feedback = _grade_value(answer, expected, task.tolerance)
    print(f"{feedback} Hint: {task.hint}" if feedback.startswith(WRONG) else feedback)


def _grade_function(function: Any, task: Exercise) -> str:
    for args, expected in task.calls:
        shown_args = ", ".join(map(repr, args))
        try:
            result = function(*copy.deepcopy(args))  # it may change a list or an array in place
        except Exception as error:  # any error in the student's code is feedback for the student
            return f"{WRONG} For {shown_args}, it raises {error!r}."
        if result is ...:
            return BLANK
        if _grade_value(result, expected, task.tolerance) != CORRECT:
            return f"{WRONG} For {shown_args}, it gives {result}, and should give {expected}."
    return CORRECT


def _grade_value(answer: Any, expected: Any, tolerance: float) -> str:
    if answer is ...:
        return BLANK
    if isinstance(expected, str):
        return CORRECT if str(answer).strip().casefold() == expected.casefold() else WRONG
    try:
        numbers = np.squeeze(np.asarray(answer, dtype=float))
    except (TypeError, ValueError):
        return f"{WRONG} That is not a number."
    expected = np.squeeze(expected)
    if numbers.shape != expected.shape:
        return f"{WRONG} Give one number."
    if _is_close(numbers, expected, tolerance):
        return CORRECT
    for factor, explanation in COMMON_MISTAKES.items():
        if _is_close(numbers, factor * expected, tolerance):
            return f"{WRONG} {explanation}"
    return WRONG


def _is_close(numbers: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    """Whether each number is near the expected one, or is that one rounded."""
    for number, exact in zip(numbers.flat, expected.flat, strict=True):
        is_near = np.isclose(number, exact, rtol=tolerance, atol=ABSOLUTE_TOLERANCE)
        roundings = [float(f"{exact:.{digits}g}") for digits in DIGITS]
        if not is_near and not np.isclose(number, roundings).any():
            return False
    return True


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


EXERCISES = {
    "1.1": Exercise(
        "Return a list with a pair for each word. The key is what you want to group by.",
        calls=[(("to be or not",), [(2, 1), (2, 1), (2, 1), (3, 1)]), (("a word",), [(1, 1), (4, 1)])],
    ),
    "1.2": Exercise("For each machine, multiply the seconds, the busy cores and the gigahertz.", 1000),
    "1.3": Exercise(
        "Select the samples by t_s, add up their cpu_s, and divide by the whole.", _map_phase_cpu_share
    ),
    "2.1": Exercise(
        "np.std divides by n unless you give it ddof=1.", calls=[(([1, 3],), 1), (([2, 2, 2, 10],), 2)]
    ),
    "2.2": Exercise("Solve 15 / sqrt(n) = 3.", 25),
    "2.3": Exercise('two.groupby("mappers")["gcycles"] has the methods mean and sem.', _welch_t),
    "3.1": Exercise(
        "@ multiplies matrices, and np.linalg.solve(A, b) solves A a = b.",
        calls=[
            ((np.array([[1, 0], [1, 1], [1, 2]]), np.array([1, 2, 6])), [0.5, 2.5]),
            ((np.array([[1, 0], [0, 2]]), np.array([3, 8])), [3, 4]),
        ],
    ),
    "3.2": Exercise(
        "The five terms are 1, M, M², R and R², in that order.",
        lambda: _prediction_at_10_mappers_6_reducers()["mean"],
        tolerance=TIGHT_TOLERANCE,
    ),
    "3.3": Exercise("You want the slope, in params.", _gcycles_per_mb),
    "4.1": Exercise(
        "Divide the size of each miss by the actual value. The mean of True and False values is a fraction.",
        calls=[
            ((np.array([100, 100, 100, 100, 100]), np.array([110, 76, 100, 130, 60])), 0.6),
            ((np.array([4, 4]), np.array([5, 4])), 0.5),
        ],
    ),
    "4.2": Exercise(
        "Take the mean from the grid, and the errors on the unseen runs.", _baseline_error_percent
    ),
    "4.3": Exercise("Hold out the thing that will be new when the model is used.", "jobs"),
    "5.1": Exercise(
        "The squared distance is the sum of the squared differences.",
        calls=[
            ((np.array([1, 2]), np.array([4, 6]), 0.04), 0.3679),
            ((np.array([1, 2]), np.array([1, 2]), 5), 1),
            ((np.array([0, 2, 1]), np.array([1, 1, 1]), 1), 0.1353),
        ],
    ),
    "5.2": Exercise(
        "A miss can be negative, and a loss cannot.",
        calls=[((np.array([0.1, -0.5, 1.2]), 0.2), 1.3), ((np.array([0.1, -0.3]), 0.5), 0)],
    ),
    "5.3": Exercise(
        "predict takes a list of rows, so write [[1000]].", _svr_intercept, tolerance=TIGHT_TOLERANCE
    ),
    "6.1": Exercise("The first configuration tells you the ratio of the two jobs' sizes.", 60),
    "6.2": Exercise(
        "Leave the unknown cells out of both sums.",
        calls=[
            ((np.array([2, np.nan, 6]), np.array([1, 5, 3])), 2),
            ((np.array([1, 3, np.nan]), np.array([1, 2, 9])), 1.4),
        ],
    ),
    "6.3": Exercise("A table's corr compares its columns, so transpose it first.", _least_correlated_job),
    "7.1": Exercise("It is the variances that add.", 5),
    "7.2": Exercise(
        "Measure it with coverage. The second argument of interval is its level.",
        _coverage_of_50_percent_interval,
    ),
    "7.3": Exercise(
        "Which interval leaves 5% above its upper end?",
        lambda: _prediction_at_10_mappers_6_reducers()["obs_ci_upper"],
        tolerance=TIGHT_TOLERANCE,
    ),
    "8.1": Exercise("A launch succeeds with the sum of the two shares. A mean need not be whole.", 134 / 42),
    "8.2": Exercise("Set the cost of the hunt equal to the saving. The price cancels.", 13.4 / 0.3),
    "8.3": Exercise(
        "All of n launches fail with the chance (1 - p) ** n. Round up.",
        calls=[((0.5, 0.9), 4), ((0.1, 0.95), 29), ((0.5, 0.75), 2)],
    ),
    "9.1": Exercise(
        "Give each task in turn to the slot that is free first. Every slot is cold again when a stage begins. "
        "Add the driver's time once.",
        # Each call adds one thing: the order of the tasks, then the stages and the driver, then the warm-up.
        calls=[
            (([[3, 1, 1, 6, 2]], 2, 0, 0), 8),
            (([[3, 1, 1, 6, 2], [2, 2]], 2, 10, 0), 20),
            (([[1, 5, 1, 1, 3], [2]], 3, 10, 2), 21),
        ],
    ),
    "9.2": Exercise(
        "Divide the law by T(1), and collect the terms with s.",
        calls=[((100, 40, 4), 0.2), ((90, 60, 2), 1 / 3)],
    ),
    "9.3": Exercise("The greatest speed-up is 1 / s. When is the time twice its serial part?", 19),
}
