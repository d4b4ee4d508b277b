"""The arithmetic of reacquisition: by hand, against a simulation, and against Pettijohn et al. 2014."""

from itertools import combinations, product
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lottery_simulation import simulate

from repro.advise.plan.swapping import OTHER_MODEL, Node, Odds, carry_out
from repro.lottery import KEEP, Lottery, Policy, Reacquisition, Terms, implied_speeds, papers_shares

THREE_MODELS = Lottery(
    shares={"fast": 0.1, "mid": 0.4, "slow": 0.5}, speeds={"fast": 2, "mid": 1.6, "slow": 1}
)
COIN = Lottery(shares={"fast": 0.5, "slow": 0.5}, speeds={"fast": 2, "slow": 1})
SLOW_FOR_FAST = Policy(replace=("slow",), accept=("fast",))
TABLE_2_FLEET = {"E5-2650": 1, "E5430": 2, "E5645": 2, "E5507": 5}
US_EAST = Lottery(papers_shares().to_dict(), implied_speeds(0.3).to_dict())


@st.composite
def reacquisitions(draw):
    model_count = draw(st.integers(1, 5))
    models = "abcde"[:model_count]

    def draw_for_each_model(numbers):
        by_model = st.fixed_dictionaries(dict.fromkeys(models, numbers))
        return draw(by_model.filter(lambda drawn: any(drawn.values())))

    weights = draw_for_each_model(st.integers(0, 30))
    shares = {model: weight / sum(weights.values()) for model, weight in weights.items()}
    speeds = draw_for_each_model(st.integers(10, 20))
    fleet = draw_for_each_model(st.integers(0, 4))
    terms = st.builds(
        Terms,
        usd_per_hour=st.floats(0.01, 5),
        hours=st.floats(-1, 3).map(lambda power: 10**power),
        billing=st.sampled_from(["hour", "second"]),
        boot_s=st.floats(0, 900),
        max_launches=st.none() | st.integers(0, 40),
        waits_for_slowest=st.booleans(),
        at_once=st.integers(1, 4),
    )
    return Reacquisition(fleet, Lottery(shares, speeds), draw(terms))


def one_slow_node(terms):
    """The outlook of replacing one node, when half of all launches are twice as fast."""
    return Reacquisition({"slow": 1}, COIN, terms).outlook(SLOW_FOR_FAST)


def test_one_node_by_hand():
    # Two launches of an hour each, then 10 hours of work at twice the speed.
    outlook = one_slow_node(Terms(usd_per_hour=1, hours=10, billing="hour", boot_s=0))
    assert (outlook.launches, outlook.cost_usd, outlook.saving_usd) == pytest.approx((2, 7, 3))
    assert outlook.payback_hours == pytest.approx(4)


def test_the_speed_up_counts_from_the_end_of_the_search():
    # Two boots of 0.1 hours, worked at the old speed. The other 9.8 hours then take 4.9.
    outlook = one_slow_node(Terms(usd_per_hour=1, hours=10, boot_s=360))
    assert (outlook.hunt_hours, outlook.work_hours, outlook.overhead_usd) == pytest.approx((0.2, 5.1, 0.2))


def test_launching_two_at_once_shortens_the_search_and_wastes_some():
    # A round succeeds with a chance of 3/4.
    outlook = one_slow_node(Terms(usd_per_hour=1, hours=10, boot_s=360, at_once=2))
    assert (outlook.hunt_hours, outlook.launches) == pytest.approx((0.4 / 3, 8 / 3))


def test_a_search_that_pushes_the_work_into_another_billed_hour_saves_nothing():
    # The swap alone would bring 2.19 hours down to 1.99, but a 10-minute boot comes first.
    lottery = Lottery(shares={"fast": 0.5, "slow": 0.5}, speeds={"fast": 1.1, "slow": 1})
    terms = Terms(usd_per_hour=1, hours=2.19, billing="hour", boot_s=600, waits_for_slowest=True)
    reacquisition = Reacquisition({"fast": 9, "slow": 1}, lottery, terms)
    assert reacquisition.best().policy == KEEP
    assert reacquisition.on_terms(boot_s=0).best().saving_usd == pytest.approx(10 - 2)


def test_no_launch_is_planned_that_cannot_boot_before_the_work_ends():
    assert one_slow_node(Terms(usd_per_hour=1, hours=1, boot_s=2000)).launches == pytest.approx(1)


@pytest.mark.parametrize(
    ("waits_for_slowest", "hours"), [(False, 12 / 4 + 8 / 2 + 6 / 4), (True, 12 * 3 / 4 + 6 / 4)]
)
def test_replacing_one_of_two_nodes_helps_only_if_the_work_is_shared_by_speed(waits_for_slowest, hours):
    # Two launches for two nodes: none, one or both become fast, with chances 1/4, 1/2 and 1/4.
    terms = Terms(usd_per_hour=1, hours=12, boot_s=0, max_launches=2, waits_for_slowest=waits_for_slowest)
    outlook = Reacquisition({"slow": 2}, COIN, terms).outlook(SLOW_FOR_FAST)
    assert (outlook.launches, outlook.work_hours) == pytest.approx((2, hours))


@pytest.mark.parametrize(
    ("minutes", "accept"), [(4, ()), (6, ("fast", "mid")), (79, ("fast", "mid")), (81, ("fast",))]
)
def test_the_longer_the_work_the_fewer_models_the_best_policy_accepts(minutes, accept):
    # A minute and a launch each cost a dollar. Keeping costs t, accepting two models 2 + 0.6 t, and one 10 + 0.5 t.
    reacquisition = Reacquisition(
        {"slow": 1}, THREE_MODELS, Terms(usd_per_hour=60, hours=minutes / 60, boot_s=0)
    )
    assert reacquisition.best().policy.accept == accept
    assert reacquisition.break_even_hours() * 60 == pytest.approx(5)


@pytest.mark.parametrize(
    ("hours", "policy"), [(19, KEEP), (21, SLOW_FOR_FAST), (51, Policy(("slow", "mid"), ("fast",)))]
)
def test_the_papers_rule_replaces_each_node_for_which_its_inequality_holds(hours, policy):
    # A fast node costs $10 to find. It saves half of the hours on a slow node, and a fifth on a middle one.
    terms = Terms(usd_per_hour=1, hours=hours, billing="hour")
    assert Reacquisition({"slow": 1, "mid": 1, "fast": 1}, THREE_MODELS, terms).papers_policy() == policy


def check_that_the_best_policy_is_the_cheapest(reacquisition):
    best_usd = reacquisition.best().cost_usd
    keep = reacquisition.outlook(KEEP)
    assert best_usd <= reacquisition.outlook(reacquisition.papers_policy()).cost_usd * (1 + 1e-9)
    assert best_usd <= keep.cost_usd * (1 + 1e-9)
    assert keep.saving_usd == pytest.approx(0, abs=1e-9)


@given(reacquisitions())
def test_the_best_policy_never_costs_more_than_the_papers_rule_or_than_keeping(reacquisition):
    check_that_the_best_policy_is_the_cheapest(reacquisition)


@pytest.mark.slow
@given(reacquisitions())
@settings(max_examples=200)
def test_the_best_policy_never_costs_more_in_many_more_cases(reacquisition):
    check_that_the_best_policy_is_the_cheapest(reacquisition)


@given(reacquisitions())
def test_no_other_choice_of_models_beats_the_fastest_k(reacquisition):
    reacquisition = reacquisition.on_terms(billing="second", max_launches=None, boot_s=0)
    speeds = reacquisition.lottery.speeds
    subsets = []
    for size in range(1, len(speeds)):
        subsets += combinations(speeds, size)
    best_usd = reacquisition.best().cost_usd
    for replace, accept in product(subsets, subsets):
        if max(speeds[model] for model in replace) < min(speeds[model] for model in accept):
            assert best_usd <= reacquisition.outlook(Policy(replace, accept)).cost_usd * 1.001


def simulation_cases():
    """Every combination of the terms. The three quick ones have each value at least once."""
    quick = [("hour", "capped", "shared"), ("second", "in threes", "waits"), ("second", "no cap", "idles")]
    limits = {"no cap": {}, "capped": {"max_launches": 3}, "in threes": {"max_launches": 17, "at_once": 3}}
    fleets = {"shared": {}, "waits": {"waits_for_slowest": True}, "idles": {"idles": True}}
    for case in product(["hour", "second"], limits, fleets):
        billing, limit, fleet = case
        terms = Terms(
            usd_per_hour=0.5, hours=7.3, billing=billing, boot_s=200, **limits[limit], **fleets[fleet]
        )
        marks = [] if case in quick else [pytest.mark.slow]
        yield pytest.param(terms, id=", ".join(case), marks=marks)


@pytest.mark.parametrize("terms", list(simulation_cases()))
def test_the_closed_form_agrees_with_a_simulation(terms):
    reacquisition = Reacquisition({"slow": 4, "mid": 2, "fast": 1}, THREE_MODELS, terms)
    policies = list(reacquisition.policies())
    assert len(policies) == 4  # keep; slow for fast or mid; slow for fast; slow and mid for fast
    for policy in policies:
        trials = simulate(reacquisition, policy, trials=1500, seed=0)
        outlook = reacquisition.outlook(policy)
        if terms.max_launches is not None:
            assert trials["launches"].max() <= terms.max_launches
        for name in ("launches", "hunt_hours", "work_hours", "cost_usd"):
            tolerance = 4 * trials[name].sem() + 1e-9
            assert getattr(outlook, name) == pytest.approx(trials[name].mean(), abs=tolerance, rel=1e-3)


def test_a_large_fleet_comes_near_the_mean_speed():
    reacquisition = Reacquisition({"slow": 2000}, THREE_MODELS, Terms(usd_per_hour=1, hours=168, boot_s=0))
    outlook = reacquisition.outlook(Policy(replace=("slow",), accept=("fast", "mid")))
    assert outlook.work_hours == pytest.approx(168 / (0.2 * 2 + 0.8 * 1.6), rel=1e-4)


def test_an_accepted_launch_takes_the_place_of_the_slowest_node():
    slow, mid, fast = (Node(name, name) for name in ("slow", "mid", "fast"))
    rounds = iter([[slow, fast], [mid]])
    settled = []
    supply = SimpleNamespace(
        launch=lambda count: next(rounds), settle=lambda swaps, rejected: settled.append((swaps, rejected))
    )
    reacquisition = Reacquisition(
        {"slow": 1, "mid": 1}, THREE_MODELS, Terms(usd_per_hour=1, hours=1, max_launches=3, at_once=2)
    )
    result = carry_out(reacquisition, Policy(replace=("slow", "mid"), accept=("fast",)), [mid, slow], supply)
    assert result.nodes == [mid, fast]
    assert result.launches_by_round == [2, 1]
    assert settled == [([(slow, fast)], [slow]), ([], [mid])]


def test_the_given_shares_count_as_twenty_launches_and_each_real_launch_adds_one():
    odds = Odds(speeds={"a": 2, "b": 1}, shares={"a": 0.5, "b": 0.25, "unrated": 0.25})
    launches = [Node("", model) for model in ["b", "b", "b", "b", None]]
    assert odds.posterior(launches).shares == pytest.approx({"a": 10 / 25, "b": 9 / 25, OTHER_MODEL: 6 / 25})


def test_the_seven_swaps_of_table_2_take_134_over_6_launches():
    reacquisition = Reacquisition(TABLE_2_FLEET, US_EAST, Terms(usd_per_hour=0.06, hours=100, billing="hour"))
    policy = Policy(replace=("E5430", "E5507"), accept=("E5-2650", "E5645"))
    assert reacquisition.outlook(policy).launches == pytest.approx(134 / 6)


def test_the_implied_speeds_give_back_the_papers_savings():
    speeds = implied_speeds(0.3).to_dict()
    # By hand: 32 a + 72 b = 0.87 x 134 - 24, and 2.4 + 2 a + 5 b = 0.855 x (3 + 7 a).
    assert speeds == pytest.approx({"E5-2650": 1, "E5645": 1.0092, "E5507": 0.8373, "E5430": 0.7}, abs=1e-4)


def test_at_the_implied_speeds_the_best_policy_is_table_2():
    terms = Terms(usd_per_hour=0.06, hours=100, billing="hour")
    reacquisition = Reacquisition(TABLE_2_FLEET, US_EAST, terms)
    assert reacquisition.best().policy == Policy(replace=("E5430", "E5507"), accept=("E5645", "E5-2650"))
    # An E5-2650 costs $0.80 to find. It saves an E5507 16% of $6, and an E5645 nothing.
    assert reacquisition.papers_policy("E5-2650") == Policy(replace=("E5430", "E5507"), accept=("E5-2650",))
