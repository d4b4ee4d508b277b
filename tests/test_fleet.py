"""One table for all of a team's jobs. benchmarks/fleet.py makes the jobs, and knows their laws."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from test_report import Page
from test_today import nightly

import repro
from benchmarks.fleet import beside_the_truth

pytestmark = pytest.mark.filterwarnings("ignore::repro.ReproWarning")

MARKUP = "<b>=etl $x_$"
NODES = np.array([4, 8, 16] * 2 + [16] * 24)
# At a dollar for each node's hour, a night costs $16 and $4. The first takes 2 h on 8 nodes, and the second is late.
BIG = nightly(57_600 / NODES, nodes=NODES, job="big", sla_minutes=150)
SMALL = nightly([3600.0] * 30, nodes=4, job=MARKUP, sla_minutes=1)


@pytest.fixture
def run(cli):
    pd.concat([SMALL, BIG]).to_csv("fleet.csv", index=False)
    return lambda command, flags="": cli(f"{command} fleet.csv --price 1 --deadline sla_minutes {flags}")


def test_the_figures_of_a_made_up_fleet_are_near_its_laws():
    table = beside_the_truth(jobs=6, seed=0)
    assert list(table["today"]) == list(table["true_today"])
    assert list(table["month_usd"]) == pytest.approx(list(table["true_month_usd"]), rel=0.06)
    assert table["month_usd"].is_monotonic_decreasing
    chosen = table[table["recommended"]]
    assert len(chosen) >= 4
    assert (chosen["true_chance"] > 0.9).all()
    assert chosen["true_s"].between(chosen["low_s"], chosen["high_s"]).all()
    soon = table[table["true_today_miss_day"] < 160]
    assert len(soon) >= 2
    assert list(soon["today_miss_day"]) == pytest.approx(list(soon["true_today_miss_day"]), abs=30)


def test_the_text_opens_with_the_bill_and_ends_with_a_total(run):
    result = run("recommend")
    assert result.status == 0
    lines = result.out.splitlines()
    assert lines[0].startswith("The bill for 2 jobs is $60")
    assert f"Already missing the deadline: {MARKUP}." in lines
    assert lines[-2].split()[0] == "Total"


@pytest.mark.parametrize("flags", ["", "--job *"])
def test_a_program_gets_a_row_for_each_job_and_no_total(run, flags):
    table = pd.read_csv(io.StringIO(run("recommend", f"--format csv {flags}").out))
    assert list(table["job"]) == ["big", MARKUP]
    assert list(table["month_usd"]) == pytest.approx([16 * 30.44, 4 * 30.44], rel=0.02)
    assert (table["nodes"][0], list(table["recommended"])) == (8, [True, False])
    assert list(table["misses_on"].fillna("")) == ["", "2026-01-30"]


def test_json_has_the_same_keys_for_a_fleet_and_for_any_job(run, cli):
    rows = json.loads(run("recommend", "--format json").out)
    (alone,) = json.loads(run("recommend", "--job big --count 1 --format json").out)
    assert alone == {name: rows[0][name] for name in alone}
    pd.DataFrame({"nodes": [2, 4], "runtime_s": [9, 5], "status": ["ok", "failed"]}).to_csv(
        "bare.csv", index=False
    )
    bare = json.loads(cli("recommend bare.csv --goal fastest --format json").out)[0]
    assert set(rows[1]) == set(alone) == set(bare) > {"cost_usd", "month_usd", "saving_usd", "misses_on"}
    assert any("did not succeed" in warning for warning in bare["warnings"])


def test_bad_input_and_no_cluster_have_different_exit_statuses(run):
    assert run("recommend", "--job big --strict").status == 0
    assert run("recommend", "--strict").status == 1
    assert run("recommend", "--strict --job nobody").status == 2
    assert run("recommend", "--strict --deadline soon").status == 2


def test_without_a_deadline_a_healthy_job_passes_a_strict_check_though_a_smaller_size_is_untried(cli):
    result = cli("recommend --strict", ROOT / "docs/examples/nightly.csv")
    assert result.out.startswith("Cannot tell yet")
    assert result.status == 0


def test_a_strict_review_fails_while_a_deadline_is_missed(run, cli):
    assert cli("review fleet.csv --strict").status == 0
    assert cli("review fleet.csv --strict --deadline 2h").status == 0
    result = cli("review fleet.csv --strict --deadline sla_minutes")
    assert (result.status, result.error) == (1, f"Error: {MARKUP} is missing its deadline.")


def test_the_page_has_the_same_sums_and_a_chart(run, tmp_path):
    first_line = run("report").out.splitlines()[0]
    page = Page(tmp_path / "report.html")
    assert first_line in page.text
    assert f"{MARKUP} 4 nodes $12" in page.text
    assert [tag for tag, _ in page.tags if tag in ("img", "b")] == ["img"]


def test_a_job_that_has_stopped_or_has_no_answer_keeps_its_row_and_adds_nothing_to_the_bill():
    stopped = BIG[:10].assign(job="stopped")
    broken = SMALL.assign(job="broken", status="failed")
    with pytest.warns(repro.DataWarning, match="broken has no answer. No succeeded run"):
        table = repro.fleet(pd.concat([broken, stopped, BIG]), prices=1).set_index("job")
    assert table["month_usd"].to_dict() == pytest.approx(
        {"big": 487, "stopped": 0, "broken": np.nan}, 0.02, nan_ok=True
    )


@pytest.mark.parametrize(("frequency", "runs_a_month"), [("6h", 121.8), ("B", 21.7), ("7D", 4.35)])
def test_a_month_has_as_many_runs_as_the_schedule(frequency, runs_a_month):
    runs = nightly([3600.0] * 60, nodes=1).assign(
        started_at=pd.date_range("2026-01-01", periods=60, freq=frequency)
    )
    assert repro.ask(runs, prices=1).best["month_usd"] == pytest.approx(runs_a_month, rel=0.02)


def test_a_pattern_takes_a_renamed_job_as_one(cli):
    BIG.assign(job=["etl_v1"] * 15 + ["etl_v2"] * 15).to_csv("runs.csv", index=False)
    (row,) = json.loads(cli("recommend runs.csv --job etl* --price 1 --count 1 --format json").out)
    assert (row["job"], row["month_usd"]) == ("etl*", pytest.approx(487, rel=0.02))


NIGHTS = pd.date_range("2026-01-01 23:59", periods=60)


@pytest.mark.parametrize(
    ("dates", "runs_a_month"),
    [
        (NIGHTS + pd.to_timedelta([0, 2] * 30, unit="min"), 30.4),  # some begin after midnight
        (NIGHTS[:36].append(NIGHTS[54:]), 30.4),  # a pause
        (NIGHTS.append(pd.date_range(NIGHTS[-3], periods=20, freq="10min")), 30.4),  # a catch-up
        (NIGHTS.append(pd.date_range(NIGHTS[-1], periods=240, freq="h")), 730),
        (NIGHTS.append([NIGHTS[::7] + pd.Timedelta(hours=1)] * 7), 60.9),  # 14 runs a week, 8 on one night
    ],
)
def test_a_month_has_the_present_rate(dates, runs_a_month):
    runs = pd.DataFrame({"started_at": dates, "runtime_s": 3600, "nodes": 1})
    assert repro.ask(runs, prices=1).best["month_usd"] == pytest.approx(runs_a_month, rel=0.02)


def test_a_job_that_ran_once_is_billed_once_and_a_row_that_is_there_twice_too():
    big = BIG.assign(run_id=range(30))
    table = repro.fleet(
        pd.concat([big, big[-10:], big[-3:-2].assign(job="once")], ignore_index=True), prices=1
    )
    assert list(table["month_usd"]) == pytest.approx([487, 16 * 30.44 / 28], rel=0.05)


def test_a_job_that_has_stopped_fails_no_strict_check(cli):
    pd.concat([SMALL[:15], BIG]).to_csv("fleet.csv", index=False)
    assert cli("recommend fleet.csv --price 1 --deadline sla_minutes --strict").status == 0
    assert cli("review fleet.csv --deadline sla_minutes --strict").status == 0


def test_a_row_has_its_own_type_of_machine_and_a_job_with_no_price_still_has_a_deadline():
    runs = pd.concat([BIG.assign(instance_type="m5.large"), SMALL.assign(instance_type="blade")])
    table = repro.fleet(runs, deadline_s="sla_minutes", goal="cheapest")
    assert list(table["instance_type"]) == ["m5.large", "blade"]
    assert (list(table["month_usd"].isna()), table["today_misses_on"][1]) == ([False, True], "2026-01-30")
