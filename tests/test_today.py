"""The default question is about the job as it is today: its speed, its input, its cluster, and its latest runs."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

import repro

pytestmark = pytest.mark.filterwarnings("ignore::repro.ReproWarning")


def nightly(seconds, **features):
    runs = pd.DataFrame({"runtime_s": seconds, **features})
    runs["runtime_s"] *= np.random.default_rng(0).lognormal(0, 0.03, len(runs))
    return runs.assign(started_at=pd.date_range("2026-01-01 02:00", periods=len(runs)))


def predicted(runs, features, config, **options):
    return repro.fit(runs, "runtime_s", features, **options).predict(config)


def on_ten_nodes(runs):
    return repro.ask(runs, choices={"nodes": 10}, deadline_s="90min", prices=1).ranked.iloc[0]


@pytest.mark.parametrize(
    ("command", "column", "expected"),
    [
        ("predict runs.csv --at nodes=8", "predicted", 5400),
        ("predict runs.csv --at nodes=8 --target minutes", "predicted", 90),
        ("recommend runs.csv --at nodes=8 --price 1", "predicted_s", 5400),
    ],
)
def test_the_commands_answer_for_the_new_speed(cli, tmp_path, command, column, expected):
    runs = nightly([3600.0] * 22 + [5400.0] * 8, nodes=8)
    runs.assign(minutes=runs.pop("runtime_s") / 60).to_csv(tmp_path / "runs.csv", index=False)
    result = cli(f"{command} --format csv")
    assert pd.read_csv(io.StringIO(result.out))[column].iloc[0] == pytest.approx(expected, rel=0.03)
    assert "scaled to its speed today" in result.err
    assert "Warning" not in result.err


def test_a_total_such_as_cpu_time_is_todays_too():
    runs = nightly([100.0] * 22 + [150.0] * 8, nodes=8).rename(columns={"runtime_s": "cpu_s"})
    assert repro.fit(runs, "cpu_s", ["nodes"]).predict({"nodes": 8}) == pytest.approx([150], rel=0.03)


def test_each_job_is_at_its_own_speed_in_any_order_of_rows():
    slowed = nightly([100.0] * 22 + [150.0] * 8, nodes=8).assign(job="etl")
    steady = nightly([500.0] * 30, nodes=8).assign(job="other")
    runs = pd.concat([slowed, steady]).sample(frac=1, random_state=0)
    configs = {"job": ["etl", "other"], "nodes": [8, 8]}
    assert predicted(runs, ["nodes"], configs, job="job") == pytest.approx([150, 500], rel=0.03)


def test_every_run_of_a_long_history_is_scaled():
    runs = nightly([100.0] * 1000 + [50.0] * 500, nodes=8)
    assert predicted(runs, ["nodes"], {"nodes": 8}, model="constant") == pytest.approx([50], rel=0.05)


def test_trials_of_other_clusters_do_not_undo_a_slowdown_or_become_todays_cluster():
    nodes = np.array([10] * 56 + [12, 14, 12, 16])
    runs = nightly(36_000 / nodes * np.where(np.arange(60) < 50, 1, 2), nodes=nodes)
    answer = repro.ask(runs, prices=1)
    assert answer.today["nodes"] == 10
    assert answer.today["predicted_s"] == pytest.approx(7200, rel=0.05)


@pytest.mark.parametrize("seed", range(8))
def test_a_slowdown_is_found_in_a_growing_job(seed):
    input_gb = 350 + 2.0 * np.arange(90)
    seconds = (470 + 8.5 * input_gb) * np.where(np.arange(90) < 76, 1, 1.5)
    runs = nightly(seconds * np.random.default_rng(seed).lognormal(0, 0.03, 90), input_gb=input_gb)
    assert repro.review(runs)["change_pct"].dropna().to_list() == pytest.approx([50], abs=12)


NODES = np.repeat([2, 4, 8, 16, 32, 64], 5)
PARTITIONS = np.repeat([50, 200, 800, 400], 8)


@pytest.mark.parametrize(
    ("feature", "values", "seconds"),
    [
        ("nodes", NODES, 100 + 3000 / NODES + 10 * NODES),
        ("partitions", PARTITIONS, 500 + 40_000 / PARTITIONS + PARTITIONS),
        ("input_gb", np.repeat([10, 20, 40, 60], 8), np.repeat([100.0, 200, 400, 2400], 8)),
    ],
)
def test_settings_that_were_tried_one_after_another_show_no_change_of_speed(feature, values, seconds):
    runs = nightly(seconds, **{feature: values})
    assert repro.fit(runs, "runtime_s", [feature]).notes() == []
    changes = repro.review(runs, [feature]).dropna(subset="change_pct")["explanation"]
    assert len(changes) > 0 or feature != "input_gb"  # its cliff cannot be told from a change
    assert changes.str.contains("The input or the cluster changed then too").all()


def test_runs_with_a_blank_size_still_show_a_change():
    runs = nightly([100.0] * 40 + [150.0] * 10, input_gb=[5.0] * 38 + [np.nan] * 12)
    with pytest.warns(repro.DataWarning, match="last 12 runs have no input_gb"):
        assert predicted(runs, ["input_gb"], {"input_gb": 5}) == pytest.approx([150], rel=0.03)


@pytest.mark.parametrize(
    ("input_gb", "todays_gb"),
    [
        ([500] * 5 + [5000] + [500] * 34, 500),  # an old backfill
        ([500] * 38 + [5000, 500], 500),  # a backfill of this week
        ([500] * 35 + [2000] * 3 + [500] * 2, 500),
        ([2000] * 35 + [500] * 5, 500),
        ([2000] * 38 + [500] * 2, 2000),  # a holiday
        ([500] * 37 + [2000] * 3, 2000),
        ([500, 500, 900, 500, 500, 500, 500] * 6, 900),  # the cluster must do for that weekday too
        (range(300, 700, 10), 690),
    ],
)
def test_the_input_that_is_not_named_is_todays(input_gb, todays_gb):
    input_gb = np.array(input_gb)
    runs = nightly(100 + 7.0 * input_gb, input_gb=input_gb, nodes=10)
    best = on_ten_nodes(runs)
    assert (best["input_gb"], best["predicted_s"]) == (
        todays_gb,
        pytest.approx(100 + 7 * todays_gb, rel=0.05),
    )
    assert predicted(runs, ["input_gb", "nodes"], {"nodes": 10}) == pytest.approx([best["predicted_s"]])


def test_the_cluster_that_is_not_named_is_todays(cli):
    nodes = np.array([15] * 37 + [30] * 3)
    input_gb = np.tile([900, 1000, 1100, 1000], 10)
    nightly(60 * input_gb / nodes, input_gb=input_gb, nodes=nodes).to_csv("runs.csv", index=False)
    row = pd.read_csv(io.StringIO(cli("predict runs.csv --at input_gb=1000 --format csv").out)).iloc[0]
    assert (row["nodes"], row["predicted"]) == (30, pytest.approx(2000, rel=0.05))


def test_a_misspelt_feature_is_not_taken_for_one_that_was_left_out():
    runs = nightly([2000.0, 1000.0] * 10 + [1000.0] * 5, workers=[8, 16] * 10 + [16] * 5, input_gb=100)
    with pytest.raises(repro.InputError, match='Did you mean "workers"'):
        predicted(runs, ["workers", "input_gb"], {"wokers": 8, "input_gb": 100})


def test_more_executors_on_the_same_nodes_are_a_feature_and_no_change_of_speed():
    runs = nightly([4000.0] * 15 + [2000.0] * 15, nodes=4, executors=[8] * 15 + [16] * 15)
    assert predicted(runs, None, {"executors": [8, 16]}) == pytest.approx([4000, 2000], rel=0.05)
    assert "change" not in set(repro.review(runs)["finding"])


def test_what_is_no_feature_is_todays_too():
    input_gb = np.linspace(300, 900, 60)
    runs = nightly(7 * input_gb, input_gb=input_gb, nodes=10)
    assert predicted(runs, ["nodes"], {"nodes": 10}) == pytest.approx([6300], rel=0.1)


def test_runs_of_one_day_have_no_today(cli):
    runs = nightly([400.0, 200, 800, 400] * 3, nodes=[2, 4] * 6, input_gb=[1, 1, 2, 2] * 3)
    runs.assign(started_at=pd.date_range("2026-01-01", periods=12, freq="h")).to_csv("runs.csv", index=False)
    assert "input_gb has none" in cli("predict runs.csv --features nodes,input_gb --at nodes=2").error


OK, BAD = "succeeded", "killed"


@pytest.mark.parametrize(
    ("status", "low", "high"),
    [
        ([OK] * 351 + [BAD] * 14, 0, 0.3),
        ([OK] * 57 + [BAD] * 3, 0, 0.6),
        ([OK] * 76 + [BAD, OK] * 7, 0.4, 0.8),  # it has become unreliable
        ([OK] * 46 + [BAD] * 14 + [OK] * 30, 0.95, 1),  # it was mended
        ([OK] * 59 + [BAD], 0.9, 1),
        ([OK] * 30 + [BAD] + [OK] * 29, 0.95, 1),
        ([OK, OK, BAD, OK, OK] * 18, 0.7, 0.9),
    ],
)
def test_recent_failures_weigh_most_on_the_chance(status, low, high):
    input_gb = 500 + np.arange(len(status)) // 10
    best = on_ten_nodes(nightly(7 * input_gb, input_gb=input_gb, nodes=10, status=status))
    assert low <= best["deadline_chance"] <= high


@pytest.mark.parametrize("night", [3, 20, 38, 39])
def test_a_stray_failure_is_no_great_risk_on_any_cluster(night):
    input_gb = np.linspace(400, 600, 40)
    runs = nightly(
        3 * input_gb, input_gb=input_gb, nodes=16, status=np.where(np.arange(40) == night, BAD, OK)
    )
    assert repro.ask(runs, prices=1).ranked["success_chance"].min() > 0.85


def test_a_cluster_that_was_left_while_it_failed_is_not_recommended_again():
    status = [OK] * 42 + [BAD] * 8 + [OK] * 10
    runs = nightly([3000.0] * 42 + [3600] * 8 + [3200] * 10, nodes=[10] * 50 + [20] * 10, status=status)
    best = repro.ask(runs, deadline_s=pd.Timedelta("1h"), prices=1).best
    assert (best["nodes"], best["recommended"]) == (20, True)


@pytest.mark.parametrize("nodes", [[10] * 40 + [20] * 20, [20] * 40 + [10] * 20])
def test_a_move_that_did_nothing_to_the_time_is_no_proof_that_nodes_do_not_matter(nodes):
    answer = repro.ask(nightly([3000.0] * 60, nodes=nodes), choices={"nodes": 5}, prices=1)
    assert answer.best["high_s"] > 3000 * nodes[-1] / 5 * 0.8
    assert "may have changed then too" in str(answer)


def test_failures_on_a_trial_cluster_are_that_clusters():
    runs = nightly([3600.0] * 40, nodes=[10] * 36 + [4] * 4, status=[OK] * 36 + [BAD] * 4)
    answer = repro.ask(runs, deadline_s="3h", prices=1)
    assert answer.ranked["nodes"].min() > 4
    assert on_ten_nodes(runs)["deadline_chance"] > 0.9


@pytest.mark.parametrize(("slow_nights", "low", "high"), [(0, 0.99, 1), (1, 0.85, 0.97), (3, 0, 0.5)])
def test_slow_nights_weigh_on_the_chance_before_they_are_a_change(slow_nights, low, high):
    best = on_ten_nodes(nightly([3600.0] * (60 - slow_nights) + [7200.0] * slow_nights, nodes=10))
    assert low <= best["deadline_chance"] <= high
    assert best["high_s"] > 7200 or slow_nights < 3


@pytest.mark.parametrize(("deadline_s", "chance"), [("3h", 1), ("80min", 0.75)])
def test_a_retried_run_misses_the_deadline_only_if_its_last_try_ends_late(deadline_s, chance):
    runs = nightly([3600.0] * 60, nodes=10, status=OK, try_number=1, run_id=range(60))
    first_tries = runs[3::4].assign(status="failed", runtime_s=1800.0)
    runs.loc[first_tries.index, "try_number"] = 2
    runs.loc[first_tries.index, "started_at"] += pd.Timedelta(minutes=35)
    best = repro.ask(
        pd.concat([runs, first_tries]), choices={"nodes": 10}, deadline_s=deadline_s, prices=1
    ).best
    assert (best["success_chance"], best["deadline_chance"]) == (1, pytest.approx(chance, abs=0.04))
    assert best["month_usd"] == pytest.approx(
        30.44 * 10 * (1 + 0.25 / 2), rel=0.03
    )  # the failed tries are billed


@pytest.mark.parametrize(
    ("seconds", "status", "doubt"),
    [
        ([100.0] * 37 + [200.0] * 3, "succeeded", "The last 3 runs took 2"),
        ([100.0] * 17 + [200.0] * 20 + [100.0] * 3, "succeeded", "The last 3 runs took 0.5"),
        ([100.0] * 40, ["succeeded"] * 36 + ["failed"] * 4, "The last 4 runs failed"),
    ],
)
def test_the_latest_runs_are_named_if_they_contradict_the_answer(seconds, status, doubt):
    assert doubt in str(repro.ask(nightly(seconds, nodes=8, status=status), prices=1))


def test_a_job_with_time_to_spare_is_offered_a_smaller_cluster_that_is_called_untried():
    answer = repro.ask(nightly([1440.0] * 30, nodes=32, instance_type="m5.2xlarge"), deadline_s="2h")
    assert answer.best["nodes"] <= 16
    assert (answer.best["recommended"], answer.best["untried"]) == (True, "nodes")
    assert str(answer).startswith(f"{answer.best['nodes']} × m5.2xlarge: about ")
    assert "That size is untried" in str(answer)
    assert answer.warnings == []


def test_a_late_job_that_ran_at_one_size_is_told_which_run_to_make():
    answer = repro.ask(nightly([4400.0] * 30, nodes=8), deadline_s="1h", prices=1)
    assert str(answer).startswith(f"Cannot tell yet: make one run on {answer.best['nodes']} nodes.")
    assert 8 < answer.best["nodes"] <= 24
    assert not answer.best["recommended"]


def test_untried_sizes_are_priced_as_the_runs_were():
    answer = repro.ask(nightly([1440.0] * 10, nodes=32, cluster_usd_per_hour=16.0))
    assert list(answer.ranked["cluster_usd_per_hour"]) == pytest.approx(list(answer.ranked["nodes"] / 2))


def test_a_saving_against_a_cluster_that_never_ran_is_called_an_extrapolation():
    runs = pd.DataFrame({"nodes": [2, 4, 8, 16], "runtime_s": [900, 500, 300, 200]})
    assert "saving is an extrapolation" in str(repro.ask(runs, prices=1, today={"nodes": 64}))
    assert "extrapolation" not in str(repro.ask(runs, prices=1, today={"nodes": 16}))


def test_the_date_of_a_missed_deadline_is_that_of_each_cluster():
    nodes = np.array([4, 8, 12, 6, 10, 24] * 2 + [16] * 48)
    input_gb = 300 + 1.5 * np.arange(60)
    runs = nightly(600 + 64 * input_gb / nodes, input_gb=input_gb, nodes=nodes)
    table = repro.ask(runs, deadline_s="1h", prices=1).table().set_index("nodes")
    assert table.index[0] == 10
    days = (pd.to_datetime(table["misses_on"]) - pd.Timestamp("2026-01-01")).dt.days
    assert days[10] == pytest.approx(112, abs=15)  # at 469 GB
    assert days[16] == pytest.approx(300, abs=90)  # at 750 GB
    reviewed = repro.review(runs, deadline_s="1h").iloc[-1]
    assert f"{reviewed['miss_expected']:%Y-%m-%d}" == table["today_misses_on"][10] == table["misses_on"][16]


@pytest.mark.parametrize(
    ("stray", "warning"),
    [
        ("1970-01-01", "started_at is 1970-01-01"),
        ("2062-01-05", "started_at is 2062-01-05"),
        ("0000-00-00 00:00:00", "1 of 40 runs have no started_at"),
        ("0001-01-01T00:00:00", "1 of 40 runs have no started_at"),
        ("9999-12-31", "1 of 40 runs have no started_at"),
    ],
)
def test_one_stray_date_does_not_move_today(cli, tmp_path, stray, warning):
    runs = nightly([100.0] * 30 + [150.0] * 10, nodes=8).astype({"started_at": str})
    runs.loc[4, "started_at"] = stray
    runs.to_csv(tmp_path / "runs.csv", index=False)
    with warnings.catch_warnings(action="default"):
        result = cli("review runs.csv --deadline 1h")
    assert result.err.count(warning) == 1
    assert "The last finished run (2026-02-09)" in result.out
    assert "A lasting change: from 2026-01-31" in result.out


def test_a_drift_does_not_go_on_in_a_pause():
    runs = nightly(np.minimum(2000 + 15.0 * np.arange(65), 2900), nodes=8)
    runs.loc[60:, "started_at"] += pd.Timedelta(days=240)
    review = repro.review(runs)
    assert review["change_pct"].isna().all()
    assert review["predicted_s"].tail(5).to_numpy() == pytest.approx(2900, rel=0.1)


def test_the_outlook_counts_the_runs_that_missed():
    runs = nightly([1200.0, 1200, 1200, 5400] * 20, nodes=8)
    runs["started_at"] = pd.date_range("2026-01-01", periods=80, freq="6h")
    outlook = repro.review(runs, deadline_s=3600)["outlook"].iloc[-1]
    assert "Of the last 80 runs on this cluster, 20 missed it, the latest on 2026-01-20." in outlook


def test_a_job_that_is_slow_every_seventh_night_is_not_sure_to_be_in_time():
    fitted = repro.fit(nightly(([3000.0] * 6 + [5400.0]) * 10, nodes=8), "runtime_s", ["nodes"])
    assert fitted.chance_below({"nodes": 8}, 4800) == pytest.approx([6 / 7], abs=0.01)
    assert fitted.interval({"nodes": 8})[0] == pytest.approx([2850, 5400], rel=0.1)
