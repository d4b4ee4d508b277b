"""Real jobs on a real YARN cluster on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from checkout import Checkout

import repro
from repro.collect.jobs.benchmarks.build import build, class_path, java
from repro.collect.jobs.campaigns import measure_plan
from repro.collect.jobs.hadoop.task_samples import Probe, samples_from_tasks
from repro.collect.logs.history_server import Task
from repro.collect.logs.web import fetch
from repro.collect.protocols import cpu_protocol, uchampion_protocol
from repro.collect.protocols.campaign_plan import Plan, Run
from repro.collect.protocols.setting import Setting
from repro.traces import read_traces

hadoop = pytest.mark.hadoop


def fs(*words, **options):
    return subprocess.run(
        ["hadoop", "fs", *words], capture_output=True, text=True, check=True, **options
    ).stdout


def applications(yarn, states):
    return json.loads(fetch(f"{yarn.url}/ws/v1/cluster/apps?states={states}"))["apps"]


@pytest.fixture
def examples():
    return next(build().glob("dependency/hadoop-mapreduce-examples*.jar"))


OLD_API_JOB = """
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapred.*;

public class Copy {
  public static void main(String[] paths) throws Exception {
    JobConf conf = new JobConf(Copy.class);
    FileInputFormat.setInputPaths(conf, paths[0]);
    FileOutputFormat.setOutputPath(conf, new Path(paths[1]));
    conf.setNumReduceTasks(0);
    JobClient.runJob(conf);
  }
}
"""


@pytest.fixture(scope="module")
def old_api_jar(tmp_path_factory):
    """A job on org.apache.hadoop.mapred, as every Streaming job is. It sets its own number of reducers."""
    folder = tmp_path_factory.mktemp("old_api")
    (folder / "Copy.java").write_text(OLD_API_JOB)
    subprocess.run([java("javac"), "-cp", class_path(build()), "Copy.java"], cwd=folder, check=True)
    with zipfile.ZipFile(folder / "copy.jar", "w") as jar:
        jar.write(folder / "Copy.class", "Copy.class")
    return folder / "copy.jar"


@hadoop
def test_a_jar_gets_its_settings_its_row_is_its_historys_and_nothing_listens_beyond_loopback(
    yarn, cli, examples, tmp_path
):
    (tmp_path / "logs").mkdir()
    fs("-put", "-", "/text/in", input="a b c\n" * 6000)
    heard, done = {}, threading.Event()

    def listen():
        while not done.wait(1):
            for process in psutil.process_iter(["cwd", "name"]):
                with contextlib.suppress(psutil.Error):
                    if process.info["name"] == "java" and str(yarn.folder) in (process.info["cwd"] or ""):
                        ips = {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"}
                        heard.setdefault(process.cmdline()[-1].rpartition(".")[2], set()).update(ips)

    threading.Thread(target=listen).start()
    line = "profile --on hadoop --input /text --grid mappers=3,reducers=2,sort_mb=7 --repeats 1 --jar"
    result = cli(line, examples, "--", "wordcount", "{input}", "{output}")
    done.set()
    assert result.error is None
    assert heard["MRAppMaster"] == heard["NodeManager"] == set.union(*heard.values()) == {"127.0.0.1"}
    (row,) = repro.read_runs("runs.csv").to_dict("records")
    assert [row[name] for name in ("input_bytes", "nodes", "ran_on")] == [36000, 2, "hadoop 127.0.0.1"]
    assert "repro-" not in fs("-ls", "/tmp")

    fs("-get", f"/tmp/hadoop-yarn/staging/history/done/*/*/*/*/{row['job_id']}*", tmp_path / "logs")
    from_files = repro.import_runs("logs").iloc[0]
    assert list(from_files[["mappers", "reducers", "sort_mb", "runtime_s", "cpu_s"]]) == [
        3,
        2,
        7,
        row["runtime_s"],
        row["cpu_s"],
    ]
    assert repro.import_runs(f"{yarn.history_url}/jobhistory/job/{row['job_id']}").iloc[0].equals(from_files)
    replayed = repro.replay("logs")
    assert (replayed.tasks().groupby("stage").size() >= [3, 2]).all()  # YARN may preempt a reducer
    assert replayed.predict(replayed.runs[["cores"]]) == pytest.approx([row["runtime_s"]])
    cli("import --to runs.csv", yarn.history_url)
    cli("import --to runs.csv", yarn.url)
    app_id = row["job_id"].replace("job", "application")
    assert not {row["job_id"], app_id} & set(repro.read_runs("runs.csv")["run_id"])
    listed = repro.import_runs(f"{yarn.url}/cluster/app/{app_id}").iloc[0]
    assert list(listed[["run_id", "job", "status"]]) == [app_id, "word count", "succeeded"]
    assert listed["runtime_s"] > row["runtime_s"]  # it includes the start of the application master


@hadoop
def test_the_old_api_gets_its_mappers_an_overruled_setting_is_no_measurement_and_history_files_serve_too(
    yarn, cli, old_api_jar
):
    fs("-put", "-", "/old/in", input="a b c\n" * 6000)
    line = "profile --on hadoop --job-history /tmp/hadoop-yarn/staging/history --input /old/in --repeats 1"
    result = cli(
        f"{line} --grid mappers=3,reducers=3 --jar", old_api_jar, "--", "Copy", "{input}", "/old/out"
    )
    assert "it ran with another mapreduce.job.reduces than 3: 0" in result.err
    assert repro.read_runs("runs.csv")["runtime_s"].isna().all()
    assert fs("-ls", "/old/out").count("part-") == 3


@hadoop
def test_submit_samples_an_input_in_hdfs_and_keeps_only_the_real_output(yarn, cli):
    Path("whole").mkdir()
    Path("whole/a[1].txt").write_text("a b c\n" * 8000)
    fs("-put", "whole", "/whole")
    line = (
        "submit --on hadoop --benchmark wordcount --input /whole --output /counts --grid mappers=1 --price 1"
    )
    assert "at $2.00 an hour" in cli(f"{line} --profile-runs 1").out
    assert list(repro.read_runs("runs.csv")["input_bytes"]) in ([6000, 48000], [12000, 48000])
    assert fs("-cat", "/counts/part-*").split() == ["a", "8000", "b", "8000", "c", "8000"]
    assert "repro-" not in fs("-ls", "/tmp")
    assert "exists already" in cli(line).error


@hadoop
def test_the_local_runner_gives_the_old_api_its_mappers_and_shows_what_it_overruled(cli, old_api_jar):
    Path("in").write_text("a b c\n" * 6000)
    line = "profile --input in --grid mappers=3,reducers=2 --repeats 1 --jar"
    assert "another reducers than 2: 0" in cli(line, old_api_jar, "--", "Copy", "{input}", "out").err
    assert len(list(Path("out").glob("part-*"))) == 3


@hadoop
def test_spark_runs_on_yarn_with_its_cores_and_its_files_in_hdfs(yarn, cli, monkeypatch):
    import spark  # here, since the quick tests are collected without Spark

    for name in ("SPARK_HOME", "SPARK_LOCAL_IP", "PYSPARK_PYTHON"):
        monkeypatch.setenv(name, spark.ENVIRONMENT[name])
    fs("-put", "-", "/spark/in", input="a b c\n" * 6000)
    Path("job.py").write_text(
        "import pyspark, sys\n"
        "with pyspark.SparkContext() as spark:\n"
        "    spark.textFile(sys.argv[1]).saveAsTextFile(sys.argv[2])\n"
    )
    line = "profile --on spark --master yarn --input /spark/in --grid cores=1 --repeats 1"
    result = cli(line, "--", "job.py", "{input}", "{output}")
    assert result.error is None, result.err
    (row,) = repro.read_runs("runs.csv").to_dict("records")
    # Left alone, YARN would start two executors.
    assert [row[name] for name in ("cores", "executors", "input_bytes", "ran_on")] == [
        1,
        1,
        36000,
        "spark yarn",
    ]
    assert row["cpu_s"] > 0
    listed = json.loads(fetch(f"{yarn.url}/ws/v1/cluster/apps/{row['job_id']}"))["app"]
    assert (listed["applicationType"], listed["finalStatus"]) == ("SPARK", "SUCCEEDED")
    assert "repro-" not in fs("-ls", "/tmp")


@hadoop
def test_a_job_that_passes_its_timeout_is_killed_on_the_cluster(yarn, cli, examples):
    """One mapper is quick to submit even on a busy machine, and its samples would take hours."""
    cli("profile --on hadoop --grid n=1 --repeats 1 --timeout 40 --jar", examples, "--", "pi", "{n}", 10**12)
    assert list(repro.read_runs("runs.csv")["status"]) == ["killed"]
    assert applications(yarn, "KILLED")
    assert set(repro.import_runs(f"{yarn.url}/ws/v1/cluster/apps?states=KILLED")["status"]) == {"killed"}
    assert not applications(yarn, "ACCEPTED,RUNNING")


@hadoop
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("import {rm}/ws/v1/cluster/apps?user=nobody", "Found no runs"),
        ("import {rm}/jobhistory", "ws/v1/history"),
        ("import http://127.0.0.1:1", "cannot be reached"),
        ("import {history}/ws/v1/history/mapreduce/jobs?user=nobody", "Found no runs"),
        ("import {history}/jobhistory/job/job_1_0001", "status 404"),
        ("profile --on hadoop --benchmark grep --input /nowhere --grid reducers=1", "no input at /nowhere"),
        ("profile --on hadoop --benchmark grep --input-mb 1 --grid nodes=1", "the command has no {nodes}"),
        (
            "profile --on hadoop --benchmark grep --input-mb 1 --grid reducers=1 --job-history {rm}",
            "--job-history",
        ),
    ],
)
def test_a_mistake_is_named(yarn, cli, line, cause):
    assert cause in cli(line.format(rm=yarn.url, history=yarn.history_url)).error


@hadoop
def test_runs_of_both_campaigns_give_traces_that_open(yarn, tmp_path):
    first = next(each for each in cpu_protocol.plan("tiny").settings() if each.job == "terasort")
    second = next(
        each
        for each in uchampion_protocol.plan("tiny").settings()
        if (each.job, each.cpu_model) == ("grep", "emulated-basic")
    )
    settings = [
        replace(first, mappers=3, reducers=2),
        replace(second, mappers=2, reducers=1),
        Setting("randomwriter", 1, 1, 1),
    ]
    plan = Plan(
        "mixed", {}, {f"r{n}": Run("grid", 1, each) for n, each in enumerate(settings)}, timeout_s=300
    )
    assert set(measure_plan(plan, tmp_path, 2e9, "hadoop").values()) == {"succeeded"}
    traces = read_traces(tmp_path)
    counters = traces.counters().fillna(0)
    assert list(counters["JobCounter.TOTAL_LAUNCHED_MAPS"]) == [3, 2, 1]
    cpu_ms = counters["TaskCounter.CPU_MILLISECONDS"] + counters["Sort.TaskCounter.CPU_MILLISECONDS"]
    assert list(traces.runs["cpu_cycles"]) == pytest.approx(list(cpu_ms * 2e6), rel=1e-4)


def test_the_papers_sizes():
    grid = [run.setting for run in cpu_protocol.plan("paper").runs.values() if run.part == "grid"]
    assert (len(grid), {each.input_mb for each in grid}) == (3 * 640, {12_000})
    assert {
        run.setting.input_mb for run in uchampion_protocol.plan("paper").runs.values() if run.part == "pool"
    } == {20_000}


def test_a_tasks_cpu_is_spread_over_its_time():
    tasks = [
        Task(True, 100.5, 102.5, {("TaskCounter", "CPU_MILLISECONDS"): 4000}),
        Task(False, 102, 109, {("TaskCounter", "CPU_MILLISECONDS"): 7000}),
    ]
    samples = samples_from_tasks(tasks, 100, 3.5, [Probe(100.2, 10), Probe(100.7, 20), Probe(103.1, 60)])
    assert [(each.t_s, each.cpu_s, each.probe_us) for each in samples] == [
        (1, 1, 15),
        (2, 2, 30),
        (3, 2, 30),
        (3.5, 6, 60),
    ]


@hadoop
def test_make_cluster_runs_until_it_is_stopped_and_leaves_nothing(tmp_path):
    checkout = Checkout(tmp_path / "my checkout")
    assert "whole number" in checkout.make("cluster", "NODES=two", fails=True)
    process = checkout.start("cluster", "NODES=1")
    try:
        assert any("cluster.env" in line for line in process.stdout)
        shell = [". build/cluster.env && yarn node -list && echo $HADOOP_CONF_DIR"]
        said = subprocess.run(
            shell, shell=True, cwd=checkout.root, capture_output=True, text=True, check=True
        ).stdout
        started = psutil.Process(process.pid).children(recursive=True)
    finally:
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)
    assert "Total Nodes:1" in said
    assert not psutil.wait_procs(started, 10)[1]
    assert not Path(said.split()[-1]).exists()
