"""Real jobs on the real YARN cluster of `make cluster`, which its owner can use, and no other user."""

import contextlib
import getpass
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import zipfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest
from checkout import Checkout
from test_emr import SUBMIT, fill_bucket, stored, write_history

import repro
from repro.collect.jobs.benchmarks.build import build, class_path, java
from repro.collect.jobs.campaigns import measure_plan
from repro.collect.jobs.hadoop.conf import write_site
from repro.collect.jobs.hadoop.samples import Probe, samples_from_tasks
from repro.collect.logs.servers import Task
from repro.collect.logs.web import fetch
from repro.collect.protocols import cpu_protocol, uchampion_protocol
from repro.collect.protocols.campaign_plan import Plan, Run, Setting
from repro.traces import read_traces

hadoop = pytest.mark.hadoop
IS_ROOT = os.geteuid() == 0
needs_root = pytest.mark.skipif(not IS_ROOT, reason="only root can act as a second user")


@pytest.fixture(scope="module")
def made_cluster(tmp_path_factory):
    """One `make cluster` for all tests, as a second terminal finds it. Ctrl-C must then leave nothing of it."""
    checkout = Checkout(tmp_path_factory.mktemp("cluster") / "my checkout")
    process = checkout.start("cluster", "NODES=2")
    try:
        said = ""
        while "cluster.env" not in said:
            line = process.stdout.readline()
            assert line, said
            said += line
        url, history_url = re.findall(r"http://\S+", said)
        names = ["PATH", "HADOOP_CONF_DIR", "SPARK_CONF_DIR"]
        script = f". build/cluster.env && printenv {' '.join(names)}"
        values = subprocess.check_output(script, shell=True, cwd=checkout.root, text=True).splitlines()
        folder = Path(values[1]).parent
        environment = dict(zip(names, values, strict=True))
        yield SimpleNamespace(
            url=url, history_url=history_url, folder=folder, environment=environment, checkout=checkout
        )
        started = psutil.Process(process.pid).children(recursive=True)
    finally:
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)
    assert not psutil.wait_procs(started, 10)[1]
    assert not folder.exists()


@pytest.fixture
def yarn(made_cluster, monkeypatch):
    for name, value in made_cluster.environment.items():
        monkeypatch.setenv(name, value)
    return made_cluster


def reply_to(user, port, request=""):
    """All that a port of the cluster sends to a process of this user."""
    script = 'exec 3<>/dev/tcp/127.0.0.1/$0 || exit 9; printf %s "$1" >&3; cat <&3'
    done = subprocess.run(
        ["bash", "-c", script, str(port), request],
        user=user,
        cwd="/",
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode != 9, done.stderr
    return done.stdout


def admits_only_its_owner(port):
    """A server takes connections in order. So when it has closed the later one, it has judged ours too."""
    with socket.create_connection(("127.0.0.1", port)) as ours:
        reply = reply_to("nobody", port)
        ours.setblocking(False)
        try:
            is_ours_open = bool(ours.recv(1))
        except BlockingIOError:
            is_ours_open = True
    return is_ours_open and not reply


@contextlib.contextmanager
def watch_ports(yarn):
    """Yields the names of the cluster's JVMs that listen during the block. Then checks each of their ports."""
    verdicts = defaultdict(dict)
    done = threading.Event()

    def look():
        for process in psutil.process_iter(["name", "cmdline"]):
            if process.info["name"] != "java" or str(yarn.folder) not in " ".join(
                process.info["cmdline"] or []
            ):
                continue
            name = re.findall(r" org\.apache\.[\w.]+\.(\w+)", " ".join(process.info["cmdline"]))[0]
            with contextlib.suppress(psutil.Error):
                for each in process.net_connections():
                    if each.status == "LISTEN" and each.laddr not in verdicts[name]:
                        is_private = not IS_ROOT or admits_only_its_owner(each.laddr.port)
                        verdicts[name][each.laddr] = is_private and each.laddr.ip == "127.0.0.1"

    def keep_looking():
        while not done.wait(1):
            look()

    with ThreadPoolExecutor() as pool:
        looking = pool.submit(keep_looking)
        try:
            yield verdicts.keys()
        finally:
            done.set()
    looking.result()
    assert all(all(ports.values()) for ports in verdicts.values()), verdicts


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
def test_a_jar_gets_its_settings_its_row_is_its_historys_and_every_port_is_private(
    yarn, cli, examples, tmp_path
):
    (tmp_path / "logs").mkdir()
    fs("-put", "-", "/text/in", input="a b c\n" * 6000)
    line = "profile --on hadoop --input /text --grid mappers=3,reducers=2,sort_mb=7 --repeats 1 --jar"
    with watch_ports(yarn) as listeners:
        assert cli(line, examples, "--", "wordcount", "{input}", "{output}").error is None
    assert listeners >= {
        "NameNode",
        "DataNode",
        "ResourceManager",
        "NodeManager",
        "JobHistoryServer",
        "MRAppMaster",
    }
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
    with watch_ports(yarn) as listeners:
        result = cli(line, "--", "job.py", "{input}", "{output}")
    assert result.error is None, result.err
    assert listeners >= {"SparkSubmit", "YarnCoarseGrainedExecutorBackend"}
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
    cli("profile --on hadoop --grid n=1 --repeats 1 --timeout 25 --jar", examples, "--", "pi", "{n}", 10**12)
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
        ("import http://127.0.0.1:{silent}", "cannot be reached"),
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
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        line = line.format(rm=yarn.url, history=yarn.history_url, silent=silent.getsockname()[1])
        assert cause in cli(line).error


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
def test_make_cluster_names_a_wrong_size(yarn):
    assert "whole number" in yarn.checkout.make("cluster", "NODES=two", fails=True)


@hadoop
@needs_root
def test_a_second_user_who_gives_the_owners_name_gets_nothing_from_the_web_ports_or_the_folder(yarn):
    owner = getpass.getuser()
    hdfs_web = re.search(
        r"namenode.http-address\D+127.0.0.1:(\d+)", (yarn.folder / "conf/hdfs-site.xml").read_text()
    )
    for port, action in [
        (urlsplit(yarn.url).port, "GET /ws/v1/cluster/apps?"),
        (urlsplit(yarn.url).port, "GET /conf?"),
        (urlsplit(yarn.history_url).port, "GET /ws/v1/history/mapreduce/jobs?"),
        (hdfs_web[1], "PUT /webhdfs/v1/by-web?op=MKDIRS&"),
    ]:
        request = f"{action}user.name={owner} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n"
        assert reply_to("nobody", port, request) == ""
        assert " 200 OK" in reply_to(owner, port, request)

    command = ["cat", yarn.folder / "conf/core-site.xml"]
    assert b"Permission denied" in subprocess.run(command, user="nobody", capture_output=True).stderr
    assert b"fs.defaultFS" in subprocess.check_output(command)


@hadoop
@needs_root
def test_a_second_user_with_a_client_of_their_own_and_the_owners_name_can_neither_write_nor_submit(yarn):
    owner = getpass.getuser()
    with tempfile.TemporaryDirectory() as copy:  # The folders of pytest are closed to other users.
        Path(copy).chmod(0o755)
        for name in ("conf", "lib"):
            shutil.copytree(yarn.folder / name, f"{copy}/{name}")

        def client(user, *words):
            command = [java(), "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", "conf:lib/*", *words]
            environment = {"HADOOP_USER_NAME": owner}
            return subprocess.run(
                command, user=user, cwd=copy, env=environment, capture_output=True, text=True
            )

        write = ["org.apache.hadoop.fs.FsShell", "-mkdir", "/by-rpc"]
        no_retries = ["-D", "yarn.resourcemanager.connect.max-wait.ms=1"]
        reach_yarn = ["org.apache.hadoop.yarn.client.cli.NodeCLI", *no_retries, "-list"]
        for words in (write, reach_yarn):
            assert re.search("EOFException|Connection reset|Broken pipe", client("nobody", *words).stderr)
            assert client(owner, *words).returncode == 0  # `mkdir` would fail if the folder had been made


@hadoop
def test_a_step_for_emr_runs_on_a_real_cluster_and_its_history_is_read_back(aws, cli, yarn, tmp_path):
    def on_yarn(request, step):
        """As EMR would, but with HDFS standing in for S3."""
        conf = shutil.copytree(yarn.folder / "conf", tmp_path / request["Name"])
        site = conf / "mapred-site.xml"
        write_site(site, request["Configurations"][0]["Properties"], base=site)
        jar, arguments = step["HadoopJarStep"].values()
        aws.s3.download_file("data", jar.removeprefix("s3://data/"), str(conf / "job.jar"))
        arguments = [each.replace("s3://data", "/emr") for each in arguments]
        began = time.time()
        done = subprocess.run(
            ["hadoop", "--config", conf, "jar", conf / "job.jar", *arguments], capture_output=True, text=True
        )
        if done.returncode:
            return "FAILED", 0
        seconds = time.time() - began
        job_ids.append(re.search(r"Running job: (\w+)", done.stderr)[1])
        fetch(
            f"{yarn.history_url}/ws/v1/history/mapreduce/jobs/{job_ids[0]}"
        )  # This moves its files to done/.
        fs("-get", f"/tmp/hadoop-yarn/staging/history/done/*/*/*/*/{job_ids[0]}*", conf)
        aws.emr.logs = {
            f"hadoop-mapreduce/history/{path.name}": path.read_bytes() for path in conf.glob("job_*")
        }
        return "COMPLETED", seconds

    job_ids = []
    fill_bucket(aws)
    fs("-put", "-", "/emr/in/part-0", input="a b c\n" * 1000)
    write_history(40, job="wordcount", mappers=2)
    aws.emr.work = on_yarn
    line = SUBMIT.replace(
        "--job etl --jar s3://data/etl.jar", "--benchmark wordcount --staging s3://data/staging"
    )
    assert cli(f"{line} --grid mappers=2").error is None
    assert sorted(fs("-cat", "/emr/out/part-r-0000[012]").splitlines()) == ["a\t1000", "b\t1000", "c\t1000"]
    ran = repro.import_runs(f"{yarn.history_url}/jobhistory/job/{job_ids[0]}").iloc[0]
    assert (ran["mappers"], ran["reducers"]) == (2, 3)
    row = repro.read_runs("runs.csv").iloc[-1]
    assert row["runtime_s"] > ran["runtime_s"]
    assert row["cpu_s"] == ran["cpu_s"]
    assert aws.left() == stored(aws) == []
