"""What a Spark log means, in logs that only a large or managed cluster would write.

test_real_spark_logs.py has those that one machine can make.
"""

import gzip
import shutil
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
from checkout import ROOT
from spark_logs import (
    CRASH,
    end,
    executor,
    imported,
    job,
    job_end,
    job_start,
    read,
    scan,
    sql_event,
    stage,
    start,
    write,
)

import repro

CLUSTER_NAME = "spark.databricks.clusterUsageTags.clusterName"
PARTITIONS = "spark.sql.shuffle.partitions"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


REPLANNED = "Job 1 cancelled Adaptive query execution has replanned the query and cancelled unused stages"
FAILED_QUERY = sql_event("SQLExecutionEnd", executionId=1, errorMessage="[PATH_NOT_FOUND]")
OUTCOMES = {
    "caught": ([job(0, CRASH), job(1), end()], "succeeded", 1),
    "last": ([job(0), job(1, CRASH), end()], "failed", 1),
    "beside one that succeeds": ([job_start(0), job(1, CRASH), job_end(0), end()], "failed", 1),
    "replanned": ([job(0), job(1, REPLANNED), end()], "succeeded", 1),
    "replanned after a crash": ([job(0, CRASH), job(1, REPLANNED), end()], "failed", 2),
    "stopped": ([job(0), job(1, "Job 1 cancelled because SparkContext was shut down"), end()], "killed", 1),
    "a last query with no job": ([job(0), FAILED_QUERY, end()], "failed", 0),
    "a look for a missing file": ([FAILED_QUERY, job(0), end()], "succeeded", 0),
    "exit code": ([job(0), end(ExitCode=1)], "failed", 0),
}


@pytest.mark.parametrize(("events", "status", "failed_jobs"), OUTCOMES.values(), ids=OUTCOMES)
def test_an_application_fails_only_if_it_did_not_go_on(events, status, failed_jobs):
    row, _ = read(start(), *events)
    assert (row["status"], row["failed_jobs"]) == (status, failed_jobs)


INPUTS = {
    "tasks that ran again": ([stage(0, ran=[0, 1, 2, 3, 0, 1])], 400),
    "a second attempt at the rest": (
        [stage(0, ran=[0, 1, 2], failure="FetchFailed"), stage(0, ran=[0], tasks=1, attempt=1)],
        400,
    ),
    "a second attempt at lost results": ([stage(0), stage(0, ran=[0, 1], tasks=2, attempt=1)], 400),
    "two scans": ([stage(0), stage(1, "file:///a/")], 400),
    "two scans with no names": ([stage(0, None), stage(1, None)], 400),
    "two files of one size": ([stage(0), stage(1, "/b")], 800),
    "a folder and a file in it": ([stage(0), stage(1, "/a/x", size=50), stage(2, "/a/*.gz", size=30)], 400),
    "a glance and a scan": ([stage(0, ran=[0], tasks=1), stage(1)], 400),
    "one partition twice": ([scan(0, "s3://b/t", 70, "day#1 = 5"), scan(1, "s3://b/t", 70, "day#9 = 5")], 70),
    "two partitions of one size": ([scan(0, "/t", 70, "(day#1 = 5)"), scan(1, "/t", 70, "(day#9 = 6)")], 140),
    "a table and a partition": ([scan(0, "s3://b/t", 70, "day#1 = 5"), scan(1, "s3://b/t", 900)], 900),
    "a table and its metadata": ([scan(0, "s3://b/t", 70), scan(1, "s3://b/u/_delta_log/0.json", 50)], 70),
    "a file and a small database": ([stage(0, records=1000), stage(1, "JDBCRDD", size=0)], 400),
}


@pytest.mark.parametrize(("events", "size"), INPUTS.values(), ids=INPUTS)
def test_each_part_of_the_input_counts_once(events, size):
    row, said = read(start(), *events, end())
    assert (row["input_bytes"], said) == (size, "")


UNKNOWN_INPUTS = {
    "counts no bytes": [stage(0, None, size=0)],
    "such as a database": [stage(0), stage(1, "JDBCRDD", size=0, records=1000)],
    "read by column": [scan(0, "/t", None)],
    "read the same files": [stage(0, "HadoopRDD"), stage(1, "HadoopRDD", size=60)],
    "which of its scans": [scan(0, "/t", 70, "day#1 > 5"), scan(1, "/t", 60, "day#9 < 9")],
    "the same files, or": [scan(0, "/t", 70, "(day#1 = 5)"), scan(1, "/t", 60, "(hour#9 = 6)")],
    "read them whole": [stage(0, ran=[0], tasks=1)],
}


@pytest.mark.parametrize(("cause", "events"), UNKNOWN_INPUTS.items(), ids=UNKNOWN_INPUTS)
def test_a_size_that_the_log_does_not_show_is_blank(cause, events):
    row, said = read(start(), *events, end())
    assert "input_bytes" not in row
    assert "spark_bytes_read" in row
    assert cause in said


def test_a_stages_totals_make_up_for_dropped_tasks():
    row, said = read(start(), stage(0, ran=[2]), stage(1, "/b"), end())
    assert (row["cpu_s"], row["input_bytes"], row["spark_bytes_read"]) == (80, 800, 800)
    assert "dropped" in said


@pytest.mark.parametrize(
    "events", [stage(0, ran=[2], totals=False), b"".join(stage(0, ran=[2]).splitlines(keepends=True)[:-1])]
)
def test_dropped_tasks_with_no_totals_leave_blanks(events):
    row, said = read(start(), job_start(0, [0]), events, job_end(0), end())
    assert not {"cpu_s", "input_bytes"} & row.keys()
    assert "dropped" in said


@pytest.mark.parametrize(("first_task_id", "cpu_s"), [(4, 80), (50, None)], ids=["skipped", "dropped"])
def test_a_stage_that_is_not_in_the_log_was_dropped_if_its_tasks_took_ids(first_task_id, cpu_s):
    stages = stage(0) + stage(2, first_task_id=first_task_id)
    row, _ = read(start(), job_start(0, [0, 1, 2]), stages, job_end(0), end())
    assert row.get("cpu_s") == cpu_s


@pytest.mark.parametrize(
    "changed",
    [
        job_start(1, [1], {PARTITIONS: "16"}),
        sql_event("SQLExecutionStart", modifiedConfigs={PARTITIONS: "16"}) + job_start(1, [1]),
    ],
)
def test_a_setting_that_the_program_changes_is_the_runs(changed):
    row, said = read(start({PARTITIONS: "200"}), job_start(0, [0]), stage(0), changed, stage(1), end())
    assert (row["shuffle_partitions"], said) == (16, "")


def test_of_several_settings_the_one_that_shuffled_most_is_marked_as_an_estimate():
    first = job_start(0, [0], {PARTITIONS: "800"}) + stage(0, shuffled=700)
    second = job_start(1, [0, 1], {PARTITIONS: "1"}) + stage(1, shuffled=300)
    row, _ = read(start(), first, second, end())
    assert (row["shuffle_partitions"], row["estimated"]) == (800, "shuffle_partitions")


def test_pods_are_not_nodes():
    pods = [executor(number, 0, host=f"10.0.0.{number}")[0] for number in range(3)]
    row, said = read(start({"spark.master": "k8s://https://kubernetes"}), *pods, stage(0), end())
    assert (row.get("nodes"), row["executors"], row["cores"]) == (None, 3, 12)
    assert "pods" in said


def test_executors_that_come_and_go_are_not_priced_in_silence(cli):
    """The log shows it even where no property says so."""
    for extra in range(1, 5):
        added, removed = zip(*(executor(number, 100, 200) for number in range(1, extra + 1)), strict=True)
        events = [
            start(app=f"app-1-{extra}"),
            executor(0, 0)[0],
            *added,
            *removed,
            stage(0),
            end(1000),
        ]
        write({f"logs/{extra}": b"".join(events)})
    assert list(repro.import_runs("logs")["executor_s"]) == [1100, 1200, 1300, 1400]
    # The mean of 1100 / 2000, 1200 / 3000, 1300 / 4000 and 1400 / 5000.
    assert "they held 39% of it" in cli("recommend logs --price 1").err
    fitted = repro.fit(repro.import_runs("logs"), "runtime_s", ["nodes"])
    with pytest.warns(repro.AssumptionWarning, match="only the peak"):
        repro.recommend(fitted, repro.with_prices(pd.DataFrame({"nodes": [2, 3]}), 1))
    cli("import logs --to runs.csv")
    submit = "submit --job etl --grid nodes=2,3 --price 1 --profile-runs 4 --plan-only -- true {nodes}"
    assert "dynamic allocation" in cli(submit).err


def test_dynamic_allocation_is_marked_even_in_a_short_run():
    row, _ = read(start({"spark.dynamicAllocation.enabled": "true"}), executor(0, 5)[0], end(30))
    assert row["dynamic_allocation"] == 1


def test_executors_that_are_slow_to_start_did_not_come_and_go():
    row, _ = read(start(), executor(0, 5)[0], executor(1, 25)[0], end(30))
    assert (row["executor_s"], "dynamic_allocation" in row) == (30, False)


def databricks(cluster="job-11-run-7", folder="cluster"):
    """A stage of 40 CPU s spans the first two of three files, and the last job ends after 280 s."""
    lines = stage(0).splitlines(keepends=True)
    parts = [
        start({CLUSTER_NAME: cluster}, name="Databricks Shell") + executor(0, 80)[0] + b"".join(lines[:3]),
        b"".join(lines[3:]) + job(0, at=100),
        job(1, at=280),
    ]
    header = b'{"Event":"DBCEventLoggingListenerMetadata","Rollover Number":%d,"SparkContext Id":42}\n'
    first, second, last = (header % number + part for number, part in enumerate(parts))
    return {
        f"{folder}/eventlog-2023-11-14--23-00.gz": gzip.compress(first),
        f"{folder}/eventlog-2023-11-15--00-00.gz": gzip.compress(second),
        f"{folder}/eventlog": last,
    }


@pytest.mark.parametrize("path", ["cluster", "cluster/eventlog"])
def test_a_databricks_log_is_read_whole_and_ends_at_its_last_job(path):
    write(databricks())
    (row,), said = imported(path)
    expected = {"job": "job-11", "status": "succeeded", "runtime_s": 280, "estimated": "runtime_s"}
    expected |= {"cpu_s": 40, "input_bytes": 400, "executor_s": 200}
    assert {name: row[name] for name in expected} == expected
    assert "estimated" in said


def test_databricks_clusters_tell_apart_jobs_and_runs_that_share_an_id():
    clusters = ["job-11-run-1", "job-11-run-2", "job-22-run-3-ingest", "shared"]
    for cluster in clusters:
        write(databricks(cluster, f"logs/{cluster}"))
    rows, said = imported("logs")
    assert [row["job"] for row in rows] == ["job-11", "job-11", "job-22-ingest", "shared"]
    assert "shared/eventlog: this is no job cluster" in said


@pytest.mark.parametrize(
    ("name", "content", "status", "cpu_s"),
    [
        ("eventlog-2023-11-15--00-00.gz", None, "succeeded", None),
        ("eventlog", None, "incomplete", 40),
        ("eventlog", job_start(1), "incomplete", 40),
        ("eventlog", job(1) + b'{"Event":"Spark', "incomplete", 40),
        ("eventlog", job(1, CRASH), "failed", 40),
    ],
)
def test_a_databricks_log_that_lacks_a_part_or_ends_badly(name, content, status, cpu_s):
    files = databricks() | {f"cluster/{name}": content}
    write({name: content for name, content in files.items() if content})
    (row,), _ = imported("cluster")
    assert (row["status"], row.get("cpu_s")) == (status, cpu_s)


def old_table():
    """Its input_bytes is four times the real size, which is 1,000 bytes for each second of a run."""
    return Path(shutil.copy(ROOT / "tests/released/spark_import.csv", "runs.csv"))


def test_a_table_of_the_release_opens_unchanged_with_a_warning():
    with pytest.warns(repro.DataWarning, match="6 Spark runs is from release 1.0.0"):
        runs = repro.read_runs(old_table())
    pd.testing.assert_frame_equal(runs, pd.read_csv("runs.csv"), check_dtype=False)


def test_importing_into_it_never_mixes_its_bytes_read_with_real_sizes(cli):
    old_sizes = pd.read_csv(old_table())["input_bytes"].to_list()
    write({f"logs/{app}": start(app=app) + stage(0) + end() for app in ("app-1-1", "app-2-1")})
    assert "left as they are" in cli("import logs --to runs.csv").err
    assert pd.read_csv("runs.csv")["input_bytes"].to_list() == [*old_sizes, 400]
    with pytest.warns(repro.DataWarning, match="taken as spark_bytes_read"):
        runs = repro.read_runs("runs.csv")
    assert runs["input_bytes"].dropna().to_list() == [400]
    assert runs["spark_bytes_read"].to_list() == [*old_sizes, 400]


def plan(**options):
    Path("in").write_text("seven b\n" * 15_000)
    command = [sys.executable, "-c", "", "{input}", "{output}"]
    return repro.submit(command, job="etl", input="in", output="out", plan_only=True, **options)


def test_submit_does_not_learn_from_its_bytes_read():
    old_table()
    with pytest.warns(repro.ReproWarning) as warned:
        assert plan(profile_runs=2).own_runs == 2
    assert "Left out 6 Spark runs" in str(warned[0].message)


def test_submit_plans_from_the_real_sizes_in_logs(cli):
    for seconds in range(40, 160, 20):
        scans = [stage(number, size=250 * seconds) for number in range(4)]
        write({f"logs/{seconds}": b"".join([start(app=f"app-1-{seconds}"), *scans, end(seconds)])})
    cli("import logs --to runs.csv")
    assert plan().forecast["predicted_s"] == pytest.approx(120, rel=0.05)


@pytest.mark.parametrize(
    ("run_id", "predicted_s", "size", "is_kept"),
    [
        ("run-a-1", None, 500, False),
        ("submit-a", 9, 500, False),
        ("submit-a", None, 500, True),
        ("run-a-1", None, 120_000, True),
    ],
)
def test_a_run_that_the_release_launched_counts_only_if_it_was_given_its_input(
    monkeypatch, run_id, predicted_s, size, is_kept
):
    monkeypatch.setattr("repro.collect.jobs.engines.local.LocalEngine.place", "spark local")
    row = {"run_id": run_id, "job": "etl", "status": "succeeded", "predicted_s": predicted_s, "runtime_s": 9}
    pd.DataFrame([row | {"input_bytes": size, "ran_on": "spark local"}]).to_csv("runs.csv", index=False)
    with warnings.catch_warnings(record=True, action="always") as warned:
        plan(profile_runs=3)
    assert any("Left out 1 Spark runs" in str(each.message) for each in warned) != is_kept


@pytest.mark.filterwarnings("error")
def test_a_users_own_sizes_of_spark_runs_are_real():
    Path("runs.csv").write_text("run_id,input_bytes,runtime_s\napplication_1_0001,500,9\n")
    assert repro.read_runs("runs.csv")["input_bytes"].to_list() == [500]
