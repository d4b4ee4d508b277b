"""The logs that the real Spark writes for spark_programs.py, against the sizes of the files that they read."""

import contextlib
import importlib
import os
import subprocess
import sys
import warnings

import pandas as pd
import pytest
from checkout import ROOT

import repro
from repro.collect.logs.web import fetch

pytestmark = [pytest.mark.hadoop, pytest.mark.filterwarnings("ignore::repro.DataWarning")]


@pytest.fixture(scope="module")
def spark():
    """Imported late, since the quick tests are collected without Spark."""
    return importlib.import_module("spark")


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    command = [sys.executable, ROOT / "tests/spark_programs.py", folder]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | spark.ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def runs(folder):
    with warnings.catch_warnings(action="ignore"):
        return repro.import_runs(folder / "events").set_index("job")


def size(folder, pattern):
    return sum(path.stat().st_size for path in (folder / "data").glob(pattern))


def test_the_input_is_the_size_of_the_files_however_they_are_read(runs, folder):
    expected = {
        "repeated_scans": size(folder, "a.csv"),
        "two_files": size(folder, "[ab].csv"),
        "one_column_of_parquet": size(folder, "parquet/part-*"),
        "folder_with_a_header": size(folder, "csv/*"),
        "own_output_read_back": size(folder, "b.csv"),
        "records_that_span_lines": size(folder, "a.csv"),
        "two_partitions": size(folder, "by_day/day=[12]/part-*"),
        "cached_generated_rows": 0,
    }
    assert runs.loc[list(expected), "input_bytes"].to_dict() == expected


@pytest.mark.parametrize(
    ("job", "files"), [("rdd_scans", "[ab].csv"), ("rdd_with_itself", "a.csv"), ("retried_tasks", "a.csv")]
)
def test_the_input_of_an_rdd_is_one_pass_over_its_files(runs, folder, job, files):
    """Tasks read a little past the end of their splits."""
    assert runs.loc[job, "input_bytes"] == pytest.approx(size(folder, files), rel=0.05)


def test_the_bytes_read_are_kept_beside_it(runs, folder):
    assert runs.loc["repeated_scans", "spark_bytes_read"] > 4 * size(folder, "a.csv")
    assert runs.loc["one_column_of_parquet", "spark_bytes_read"] < size(folder, "parquet/part-*") / 10


@pytest.mark.parametrize("job", ["database", "scan_with_no_plan", "saved_rdd_read_back"])
def test_a_size_that_the_log_does_not_show_is_blank(runs, job):
    assert pd.isna(runs.loc[job, "input_bytes"])


def test_only_a_failure_that_ends_the_program_fails_it(runs):
    assert list(runs.index[runs["status"] != "succeeded"]) == ["last_job_fails", "output_exists"]
    assert runs.loc[["repeated_scans", "caught_failure"], "failed_jobs"].to_list() == [0, 1]
    assert runs.loc["cancelled_by_adaptive_execution", "failed_jobs"] == 1


def test_a_setting_that_the_program_changed_is_the_one_that_it_ran_with(runs):
    assert runs.loc[["two_files", "changed_setting"], "shuffle_partitions"].to_list() == [4, 7]


def test_a_history_server_gives_the_rows_of_its_files(spark, folder, runs):
    with spark.history_server(folder / "events", len(runs)) as url:
        pd.testing.assert_frame_equal(repro.import_runs(url).set_index("job"), runs)
        page = f"{url}/history/{runs.loc['two_files', 'run_id']}/jobs/"
        assert list(repro.import_runs(page)["job"]) == ["two_files"]
        (folder / "list.json").write_bytes(fetch(f"{url}/api/v1/applications"))
    columns = ["run_id", "started_at", "runtime_s"]
    pd.testing.assert_frame_equal(
        repro.import_runs(folder / "list.json").set_index("job")[columns], runs[columns]
    )


def test_each_log_replays_to_its_own_time_and_shows_its_cached_data(runs, folder):
    fills = {}
    for path in (folder / "events").iterdir():
        with contextlib.suppress(repro.InputError):
            fitted = repro.replay(path)
            job = fitted.runs["job"].iloc[0]
            assert fitted.predict({"cores": 2}) == pytest.approx([runs.loc[job, "runtime_s"]])
            fills[job] = fitted.log.cache_fill
    assert set(fills) == set(runs.index[runs["status"] == "succeeded"])
    caching = {job for job, fill in fills.items() if fill}
    assert caching == {"rdd_scans"}  # a cached DataFrame may use the disk, so it is never computed again


DYNAMIC_JOB = """
from pyspark.sql import SparkSession
flags = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
properties = {
    "spark.eventLog.enabled": "true", "spark.eventLog.dir": "events", "spark.ui.enabled": "false",
    "spark.dynamicAllocation.enabled": "true", "spark.executor.cores": 4, "spark.executor.memory": "600m",
    "spark.driver.extraJavaOptions": flags, "spark.executor.extraJavaOptions": flags,
}
with SparkSession.builder.master("local-cluster[2,4,600]").config(map=properties).getOrCreate() as spark:
    rows = spark.range(0, 16, 1, 16).where("reflect('java.lang.Thread', 'sleep', 4000 + id) = 'null'")
    rows.selectExpr("id % 3 as k").groupBy("k").count().collect()
"""


def test_a_log_of_dynamic_allocation_and_adaptive_execution_replays_its_waits(spark, tmp_path):
    """Its 16 tasks sleep for 4 s each, which a busy machine cannot shorten though it lengthens their warm-up."""
    (tmp_path / "events").mkdir()
    subprocess.run(
        [sys.executable, "-c", DYNAMIC_JOB], cwd=tmp_path, env=os.environ | spark.ENVIRONMENT, check=True
    )
    fitted = repro.replay(tmp_path / "events")
    assert fitted.runs["dynamic_allocation"].iloc[0] == 1
    assert list(fitted.tasks().groupby("stage").size()) == [16, 1]  # the shuffle's 200 are coalesced
    one, two = fitted.predict({"cores": [1, 2]})
    # A second slot saves half the sleeps at least, and half the tasks' whole time at most.
    assert 0.7 * 8 * 4 < one - two < 1.1 * fitted.tasks()["duration_s"].sum() / 2
