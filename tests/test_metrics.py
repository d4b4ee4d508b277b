import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from repro import InputError
from repro.metrics import mape, pred, r2, rmse

# The misses are 10, -50, 0 and 150: relative errors of 0.1, 0.25, 0 and 0.3.
ACTUAL, PREDICTED = [100, 200, 400, 500], [110, 150, 400, 650]


def test_mape_by_hand():
    assert mape(ACTUAL, PREDICTED) == pytest.approx(0.65 / 4)


def test_pred_counts_errors_strictly_under_a_quarter():
    assert pred(ACTUAL, PREDICTED) == 0.5


def test_rmse_by_hand():
    assert rmse(ACTUAL, PREDICTED) == pytest.approx(math.sqrt((100 + 2_500 + 22_500) / 4))


def test_r2_by_hand():
    # The mean is 300, so the squared deviations are 40,000 + 10,000 + 10,000 + 40,000.
    assert r2(ACTUAL, PREDICTED) == pytest.approx(1 - 25_100 / 100_000)


def test_r2_is_zero_for_the_mean_negative_for_worse_and_unknown_without_variation():
    assert r2([1, 2, 3], [2, 2, 2]) == pytest.approx(0)
    assert r2([1, 2, 3], [3, 2, 1]) == pytest.approx(-3)
    assert math.isnan(r2([0.1, 0.1, 0.1], [1, 2, 3]))


@given(
    st.lists(st.tuples(st.integers(1, 10**6), st.integers(0, 10**6)), min_size=2, unique_by=lambda p: p[0])
)
def test_agrees_with_scikit_learn(pairs):
    actual, predicted = zip(*pairs, strict=True)
    assert mape(actual, predicted) == pytest.approx(sk.mean_absolute_percentage_error(actual, predicted))
    assert rmse(actual, predicted) == pytest.approx(sk.root_mean_squared_error(actual, predicted))
    assert r2(actual, predicted) == pytest.approx(sk.r2_score(actual, predicted), abs=1e-9)


@pytest.mark.parametrize(
    ("actual", "predicted", "cause"),
    [([1, 2], [1], "one prediction for each"), ([], [], "one prediction"), ([1, math.nan], [1, 2], "blank")],
)
@pytest.mark.parametrize("measure", [mape, pred, rmse, r2])
def test_unpaired_or_blank_values_are_refused(measure, actual, predicted, cause):
    with pytest.raises(InputError, match=cause):
        measure(actual, predicted)


def test_an_actual_value_of_zero_has_no_relative_error():
    with pytest.raises(InputError, match="is 0"):
        mape([0, 1], [1, 1])
