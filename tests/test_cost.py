import math

import pytest

from repro import InputError
from repro.cost import acquisition_cost, billed_hours, job_cost, payback_hours, worth_reacquiring


@pytest.mark.parametrize(("seconds", "hours"), [(0, 1), (1, 1), (3600, 1), (3601, 2), (0.1 * 3 * 36000, 3)])
def test_hourly_billing_charges_each_started_hour(seconds, hours):
    assert billed_hours(seconds, "hour") == hours


@pytest.mark.parametrize(("seconds", "billed"), [(1, 60), (60, 60), (60.2, 61), (5000, 5000)])
def test_billing_by_the_second_has_a_minimum_of_a_minute(seconds, billed):
    assert billed_hours(seconds, "second") * 3600 == pytest.approx(billed)


def test_a_job_costs_its_billed_hours_times_the_clusters_price():
    assert job_cost(5400, 10 * 0.06, "hour") == pytest.approx(1.2)
    assert job_cost(5400, 10 * 0.06, "second") == pytest.approx(0.9)


def test_the_acquisition_cost_is_the_one_that_the_paper_prints():
    assert acquisition_cost(0.06, 0.0746) == pytest.approx(0.804, abs=0.0005)


def test_reacquiring_is_worth_it_from_the_payback_time_on():
    # A speed-up of 1.3 saves 3/13 of 6 cents an hour, which repays 80.4 cents in 58.07 hours.
    assert payback_hours(0.804, 0.06, 3 / 13) == pytest.approx(58.07, abs=0.005)
    assert not worth_reacquiring(58, 0.06, 1.3, 0.804)
    assert worth_reacquiring(59, 0.06, 1.3, 0.804)
    assert worth_reacquiring(4, 1, 2, 2)  # equality counts, as printed


def test_without_a_gain_nothing_is_paid_back():
    assert payback_hours(1, 0.06, 0) == math.inf
    assert payback_hours(1, 0.06, -0.1) == math.inf


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: job_cost(60, -1, "hour"), "price must be a number of 0 or more, not -1"),
        (lambda: job_cost(math.nan, 1, "hour"), "duration must be"),
        (lambda: job_cost(60, 1, "hourly"), 'Did you mean "hour"'),
        (lambda: acquisition_cost(0.06, 0), "above 0 and at most 1"),
        (lambda: acquisition_cost(0.06, 7.46), "above 0 and at most 1"),
        (lambda: worth_reacquiring(1, 1, 0, 1), "speed-up must be a number above 0"),
    ],
)
def test_impossible_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
