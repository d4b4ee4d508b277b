"""`repro.review` and `repro review`, on histories with planted faults. benchmarks/review.py measures the rates."""

import io
import json

import logs
import numpy as np
import pandas as pd
import pytest
from checkout import ROOT

import repro

# Made as 420 s and 9 s a GB, with one bad night. The input starts near 400 GB, and grows by 1.2% a day.
NIGHTLY = ROOT / "docs/examples/nightly.csv"


def history(count=40, seed=0, daily_gb=0, noise=0.03):
    """Nightly runs from Thursday 1 January, of 400 s and 9 s a GB."""
    rng = np.random.default_rng(seed)
    runs = pd.DataFrame({"started_at": pd.date_range("2026-01-01 02:00", periods=count), "nodes": 10})
    runs["input_gb"] = (400 + daily_gb * runs.index) * rng.lognormal(0, 0.02, count)
    runs["runtime_s"] = (400 + 9 * runs["input_gb"]) * rng.lognormal(0, noise, count)
    return runs


def scaled(runs, rows, factor, columns="runtime_s"):
    runs.loc[rows, columns] *= factor
    return runs


def findings(runs, **options):
    reviewed = repro.review(runs, **options)
    return reviewed["finding"][reviewed["unusual"]].to_dict()


def test_the_example_has_one_bad_night_and_misses_two_hours_in_january():
    reviewed = repro.review(NIGHTLY, deadline_s=7200)
    assert list(reviewed["started_at"][reviewed["unusual"]]) == ["2026-12-13T02:00:00Z"]
    assert reviewed["change_pct"].isna().all()
    law_s = 420 + 9 * reviewed["input_gb"]
    assert list(reviewed["predicted_s"][7:]) == pytest.approx(list(law_s[7:]), rel=0.05)
    last = reviewed.iloc[-1]
    # The law reaches 7,200 s at 753 GB: on 18 January at 1.2% a day, and on 28 January at 5.6 GB a day.
    assert pd.Timestamp("2027-01-05") < last["miss_earliest"] <= pd.Timestamp("2027-01-18")
    assert pd.Timestamp("2027-01-28") <= last["miss_latest"] < pd.Timestamp("2027-03-01")
    assert 14 <= last["nodes_needed"] <= 40  # a month later, the law needs 14 if they share all the work
    assert "its speed is assumed" in last["outlook"]


def test_later_runs_never_change_what_was_said_of_earlier_ones():
    runs = scaled(history(), slice(25, None), 1.5)
    columns = ["predicted_s", "low_s", "high_s", "unusual"]
    pd.testing.assert_frame_equal(repro.review(runs[:27])[columns], repro.review(runs)[columns][:27])


@pytest.mark.parametrize("factor", [1.5, 0.6])
def test_a_lasting_change_is_dated_and_then_becomes_usual(factor):
    reviewed = repro.review(scaled(history(daily_gb=3), slice(25, None), factor))
    change_pct = reviewed["change_pct"].dropna()
    assert change_pct.to_dict() == {25: pytest.approx(100 * (factor - 1), abs=6)}
    assert "from 2026-01-26" in reviewed["explanation"][25]
    assert list(reviewed.index[reviewed["finding"] == "change"]) == [25, 26, 27, 28]
    assert reviewed["unusual"][25:29].all()
    assert reviewed["unusual"][29:].sum() <= 1


def test_a_change_that_no_single_run_shows_is_unusual_once():
    reviewed = repro.review(scaled(history(70), slice(45, None), 1.1))
    (start,) = reviewed["change_pct"].dropna().index
    assert abs(start - 45) <= 2
    assert reviewed["unusual"].sum() == 1


def test_a_slow_spell_that_passes_is_no_lasting_change():
    runs = scaled(history(70, noise=0.02), slice(45, 48), 1.09)
    assert repro.review(runs[:49])["change_pct"].count() == 1
    reviewed = repro.review(runs)
    assert reviewed["change_pct"].count() == 0
    assert reviewed["unusual"][48]  # as a scheduler was told on that night
    assert not reviewed["unusual"][49:].any()


def test_three_bad_nights_are_no_change_and_do_not_hide_a_fourth():
    assert findings(scaled(history(50), [20, 21, 22, 45], 2)) == dict.fromkeys([20, 21, 22, 45], "slow")


@pytest.mark.parametrize("columns", ["runtime_s", ["runtime_s", "input_gb"]])
def test_an_early_end_is_unusual_also_if_it_read_little_input(columns):
    assert findings(scaled(history(20), [15], 0.2, columns)) == {15: "early"}


def test_a_larger_input_a_new_cluster_and_slow_sundays_are_usual():
    runs = scaled(history(50), [20], 2, ["input_gb", "runtime_s"])
    scaled(runs, slice(30, None), 2, "nodes")
    scaled(runs, slice(30, None), 0.55)
    scaled(runs, runs["started_at"].dt.day_of_week == 6, 2)
    assert findings(runs) == {}


def test_a_failed_run_is_unusual_and_teaches_nothing():
    runs = scaled(history(20), [10, 11, 12, 13, 19], 0.1).assign(status="succeeded")
    runs.loc[10:13, "status"] = "failed"
    runs.loc[19, "status"] = "RUNNING"
    assert findings(runs) == dict.fromkeys(range(10, 14), "failed")
    assert repro.review(runs)["predicted_s"][14] == pytest.approx(4000, rel=0.1)


def test_each_job_is_judged_by_itself_in_the_order_of_its_dates():
    slow = scaled(history(15, seed=1), [12], 2).assign(job="slow")
    quick = scaled(history(15), slice(None), 0.1).assign(job="quick")
    runs = pd.concat([slow, quick]).sample(frac=1, random_state=0)
    assert findings(runs) == {12: "slow"}
    assert findings(runs, job="quick") == {}


@pytest.mark.slow
@pytest.mark.parametrize("dof", [3, 100])
def test_at_most_one_steady_run_in_fifty_is_unusual(dof):
    rng = np.random.default_rng(dof)
    runs = pd.concat([history(100, seed, daily_gb=2, noise=0).assign(job=str(seed)) for seed in range(20)])
    runs["runtime_s"] *= np.exp(0.08 * rng.standard_t(dof, len(runs)))
    reviewed = repro.review(runs).dropna(subset="predicted_s")
    assert reviewed["unusual"].mean() <= 1 / 50
    assert reviewed["change_pct"].count() <= 1


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        (history(), "no clear growth"),
        (scaled(history(), slice(30, None), 1.4, ["input_gb", "runtime_s"]), "no clear growth"),  # one jump
        (history(10, daily_gb=20), "too few"),
        (history(daily_gb=5).drop(columns="started_at"), "Without dates"),
    ],
)
@pytest.mark.filterwarnings("ignore:The runs have no dates")
def test_a_history_that_cannot_give_a_date_says_why(runs, reason):
    last = repro.review(runs, deadline_s=7200).iloc[-1]
    assert reason in last["outlook"]
    assert last[["miss_earliest", "miss_expected", "miss_latest", "nodes_needed"]].isna().all()


def test_the_slowest_weekday_misses_the_deadline_first():
    runs = history(56, daily_gb=2).drop(columns="nodes")
    scaled(runs, runs["started_at"].dt.day_of_week == 6, 1.5)
    last = repro.review(runs, deadline_s=1.5 * (400 + 9 * 600)).iloc[-1]
    assert "on a Sunday" in last["outlook"]
    assert last["miss_earliest"] <= pd.Timestamp("2026-04-11") <= last["miss_latest"]  # 600 GB on day 100
    assert "cannot tell what cluster" in last["outlook"]


def test_a_size_of_zero_is_taken_as_not_recorded():
    runs = scaled(history(daily_gb=5).drop(columns="nodes"), [8, 17, 26], 0, "input_gb")
    reviewed = repro.review(runs, deadline_s=400 + 9 * 750)
    assert not reviewed["unusual"].any()
    last = reviewed.iloc[-1]
    assert last["miss_earliest"] <= pd.Timestamp("2026-03-12") <= last["miss_latest"]  # 750 GB on day 70


def test_too_few_runs_are_not_judged():
    with pytest.warns(repro.TooFewRunsWarning, match="takes 7 earlier runs"):
        reviewed = repro.review(scaled(history(5), [4], 10))
    assert set(reviewed["finding"]) == {"too few runs"}
    assert not reviewed["unusual"].any()


@pytest.mark.parametrize(
    "written",
    [
        lambda dates: dates.dt.strftime("%Y%m%d"),
        lambda dates: dates.dt.strftime("%Y%m%d%H%M"),
        lambda dates: dates.dt.strftime("%Y%m%d_%H%M%S"),
        lambda dates: dates.dt.strftime("%a %b %e %H:%M:%S PST %Y"),
        lambda dates: dates.dt.strftime("%a %b %e %I:%M:%S %p CEST %Y"),
        lambda dates: (dates - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1),
    ],
    ids=["digits", "with minutes", "with seconds", "date command", "date command, 12 hours", "spreadsheet"],
)
@pytest.mark.parametrize("name", ["run_date", "started_at"])
def test_dates_as_scripts_and_spreadsheets_write_them_put_the_newest_row_last(written, name, tmp_path):
    runs = scaled(history(30), slice(20, None), 1.5)
    dates = written(runs.pop("started_at"))
    runs.assign(**{name: dates})[::-1].to_csv(tmp_path / "newest_first.csv", index=False)
    (change,) = repro.review(tmp_path / "newest_first.csv").dropna(subset="change_pct").itertuples()
    assert change.change_pct == pytest.approx(50, abs=8)
    assert "2026-01-21" in change.explanation


def test_dates_that_can_be_read_in_two_ways_are_not_guessed():
    runs = history(12)
    with pytest.raises(repro.InputError, match="date=started_at:dmy"):
        repro.review(runs.assign(started_at=runs["started_at"].dt.strftime("%d/%m/%Y")))


def test_strict_fails_only_if_the_last_finished_run_is_unusual(cli, tmp_path):
    runs = scaled(history(20), [18], 2)
    runs.to_csv(tmp_path / "recovered.csv", index=False)
    runs.assign(status=["ok"] * 19 + ["RUNNING"]).to_csv(tmp_path / "bad.csv", index=False)
    result = cli("review recovered.csv --strict --plot history.png")
    assert result.error is None
    assert "2026-01-19: It took 2 h" in result.out
    assert (tmp_path / "history.png").read_bytes().startswith(b"\x89PNG")
    assert cli("review bad.csv").error is None
    result = cli("review bad.csv --strict")
    assert result.out.startswith("The last run (2026-01-19) is unusual.")
    assert result.error == "Error: The last run of the job is unusual."


def test_csv_and_json_have_every_run_of_a_schedulers_export(cli, tmp_path):
    runs = scaled(history(20, daily_gb=10), [15], 2)[::-1]
    export = pd.DataFrame(
        {"JobName": "=etl", "StartedOn": runs["started_at"], "Minutes": runs["runtime_s"] / 60}
    )
    export.to_csv(tmp_path / "export.csv", index=False)
    table = pd.read_csv(io.StringIO(cli("review export.csv --format csv").out))
    assert list(table["unusual"]) == [day == 15 for day in range(20)]
    assert set(table["job"]) == {"'=etl"}
    rows = json.loads(cli("review export.csv --format json --deadline 2h").out)
    assert rows[0]["miss_expected"] is None
    assert rows[-1]["miss_expected"].startswith("2026-0")


def test_a_spark_log_of_a_driver_that_ended_early_is_unusual(cli, tmp_path):
    (tmp_path / "logs").mkdir()
    for night, seconds in enumerate([600, 610, 590, 605, 595, 615, 600, 608, 70]):
        start_ms = (logs.T0 + night * 86_400) * 1000
        lines = [
            logs.event("LogStart", Spark_Version="3.5.0"),
            logs.event("ApplicationStart", App_Name="etl", App_ID=f"app-{night}", Timestamp=start_ms),
            logs.event("JobEnd", Job_Result={"Result": "JobSucceeded"}),
            logs.event("ApplicationEnd", Timestamp=start_ms + seconds * 1000),
        ]
        (tmp_path / f"logs/app-{night}").write_bytes(b"\n".join(line.strip() for line in lines) + b"\n")
    result = cli("review logs --strict")
    assert "It ended after 1 min 10 s" in result.out
    assert result.error == "Error: The last run of etl is unusual."


def test_a_table_without_times_gets_an_error_that_says_what_to_give():
    with pytest.raises(repro.InputError, match='columns="time='):
        repro.review(history().drop(columns="runtime_s"))
