"""What `repro replay` says to change, and what that is worth. Each gain is worked by hand."""

import json
import os
from pathlib import Path

import pytest
from spark_logs import end, job, start, write
from test_replay import LOGS, SHUFFLE, executors, in_new_folder, replayed, stage  # noqa: F401
from test_slots import hadoop_job, lost_half_way, waves

import repro

SQL_SHUFFLE = [SHUFFLE[0] | {"Name": "ShuffledRowRDD"}]
HEALTHY = stage(0, 10, [100] * 16)


def only_finding(*events, took):
    (finding,) = replayed(executors(2), *events, took=took).findings().itertuples()
    return finding


def test_a_healthy_job_has_no_finding(cli):
    uneven = stage(1, 215, [80, 120, 95, 105] * 6, rdds=SQL_SHUFFLE, metrics={"JVM GC Time": 4000})
    assert replayed(executors(2), HEALTHY, uneven, took=560).findings().empty
    assert "Nothing in the log is worth changing." in cli("replay log").out


def test_too_few_tasks_are_priced_as_if_they_filled_the_slots(cli):
    finding = only_finding(HEALTHY, stage(1, 210, [400] * 3, rdds=SQL_SHUFFLE), took=610)
    assert (finding.kind, finding.stage, finding.saving_s) == (
        "few tasks",
        "1",
        pytest.approx(400 - 1200 / 8),
    )
    said = " ".join(cli("replay log --price 3.6").out.split())
    assert (
        "Stage 1 has 3 tasks for 8 slots, and takes 66% of the run. With 16 tasks: about 4 min 10 s and $0.50 less"
        in said
    )
    assert "--conf spark.sql.shuffle.partitions=16" in said
    assert said.index("Stage 1 has") < said.index("On other clusters")
    row = json.loads(cli("replay log --price 3.6 --format json").out)[0]
    assert [(each["kind"], each["saving_usd"]) for each in row["findings"]] == [
        ("few tasks", pytest.approx(0.5))
    ]


def test_a_single_task_takes_a_change_of_code():
    assert "change of code" in only_finding(HEALTHY, stage(1, 210, [400], rdds=SQL_SHUFFLE), took=610).advice


def test_skew_is_priced_as_the_same_work_spread_evenly():
    finding = only_finding(stage(0, 0, [500] + [20] * 15, rdds=SQL_SHUFFLE), took=500)
    assert (finding.kind, finding.saving_s) == ("skew", pytest.approx(500 - 800 / 8))


def test_a_slow_task_that_read_no_more_than_the_others_is_no_skew():
    same_records = {"Input Metrics": {"Records Read": 7}}
    finding = only_finding(stage(0, 0, [500] + [20] * 15, metrics=same_records), took=500)
    assert (finding.kind, finding.saving_s) == ("slow tasks", pytest.approx(500 - 40))
    assert "spark.speculation" in finding.advice


@pytest.mark.parametrize(
    ("metrics", "fact", "saving_s"),
    [
        ({"JVM GC Time": 45_000}, "45% of their time", 80),
        ({"Disk Bytes Spilled": 5 * 10**8}, "spill 8,000 MB", 40),
    ],
)
def test_garbage_collection_and_spills_are_priced_as_one_want_of_memory(metrics, fact, saving_s):
    finding = only_finding(stage(0, 0, [100] * 16, metrics=metrics), took=200)
    assert (finding.kind, finding.saving_s) == ("memory", pytest.approx(saving_s))
    assert fact in finding.fact


def test_a_lost_executor_is_priced_and_its_own_words_are_not_shown(cli):
    (finding,) = replayed(*lost_half_way(), took=500).findings().itertuples()
    assert finding.fact.startswith("It lost 1 executor for want of memory")
    assert finding.saving_s == pytest.approx(200)
    assert "hunter2" not in cli("replay log --format json").out


def test_the_drivers_time_counts_but_not_a_usual_start():
    finding = only_finding(HEALTHY, stage(1, 510, [100] * 8, rdds=SHUFFLE), took=610)
    assert (finding.kind, finding.saving_s) == ("driver", pytest.approx(300))


def test_the_largest_saving_comes_first():
    events = [stage(0, 0, [100] * 2), stage(1, 100, [900] + [20] * 15, rdds=SHUFFLE)]
    assert list(replayed(executors(2), *events, took=1000).findings()["kind"]) == ["skew", "few tasks"]


def test_hadoop_gets_its_own_setting():
    (finding,) = hadoop_job(waves(2, 8, 100), [(200, 600)]).findings().itertuples()
    assert (finding.saving_s, finding.advice[:30]) == (pytest.approx(350), "Set -D mapreduce.job.reduces=8")


def test_a_failed_run_is_refused_with_its_stage_and_kind_and_none_of_its_text():
    failed = stage(4, 0, [9], Failure_Reason="java.lang.OutOfMemoryError at jdbc://ann:hunter2@db")
    write({"log": b"".join([start(), executors(2), failed, job(0, "hunter2"), end()])})
    with pytest.raises(repro.InputError, match=r"failed in stage 4 \(out of memory\)") as error:
        repro.replay("log")
    assert "hunter2" not in str(error.value)


@pytest.mark.skipif("REPRO_FORMATS" not in os.environ, reason="REPRO_FORMATS names no folder of public logs")
def test_the_trouble_in_three_public_logs_is_named(cli):
    folder = Path(os.environ["REPRO_FORMATS"], "trouble")
    assert "Stage 7 has 2 tasks for 4 slots, and takes 45%" in cli("replay", folder / "taxi.xz").out
    assert "It lost 2 executors, and 53 tasks" in cli("replay", folder / "lost_executors.zstd").out
    assert "(out of memory)" in cli("replay", folder / "out_of_memory.zstd").error


@pytest.mark.parametrize(
    ("query", "kind"), [("few_tasks", "few tasks"), ("skewed_join", "skew"), ("spill", "memory")]
)
def test_a_real_rerun_with_the_fix_gains_about_what_was_predicted(query, kind):
    before, after = (
        repro.replay(LOGS / folder / query / "4_executors.xz") for folder in ("queries", "fixed")
    )
    largest = before.findings().iloc[0]
    real_gain_s = before.runs["runtime_s"].item() - after.runs["runtime_s"].item()
    assert largest["kind"] == kind
    assert real_gain_s / 2 < largest["saving_s"] < 2 * real_gain_s
    assert after.findings().empty


@pytest.mark.parametrize("query", ["join", "aggregate", "cache"])
def test_a_healthy_real_query_has_no_finding(query):
    for log in (LOGS / "queries" / query).iterdir():
        assert repro.replay(log).findings().empty
