"""`repro measure`. Most tests plant a cost in place of the process; the rest of the engine is real."""

import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from aws import FAST

import repro
from repro.collect.jobs.benchmarks.build import build
from repro.collect.jobs.job import RunResult

LINE = "a b c d e\n"
LINES = 800
WHOLE = LINES * len(LINE)
JOB = ["job", "{mappers}", "{reducers}", "{input}"]
TASKS = ["mappers", "reducers"]
QUICK_RUNS = {"grid": 9, "unseen": 5, "scaling": 4, "unseen_size": 4}


@pytest.fixture(autouse=True)
def in_a_folder_with_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text(LINE * LINES)


class Process:
    """Stands for the job's process. Its last argument is its input, and it costs a second for each kilobyte."""

    def __init__(self):
        self.commands = []
        self.fails = lambda command: False
        self.start_up_s = 1

    def __call__(self, command, *_, **__):
        self.commands.append(command)
        if self.fails(command):
            return RunResult("failed", error="exit status 1", diagnostic="out of memory")
        source = Path(command[-1])
        size = sum(file.stat().st_size for file in [source, *source.glob("*")] if file.is_file())
        return RunResult("succeeded", runtime_s=1, cpu_s=self.start_up_s + size / 1000)


@pytest.fixture
def process(monkeypatch):
    process = Process()
    monkeypatch.setattr("repro.collect.jobs.engines.local.run_process", process)
    return process


@pytest.fixture
def unsaved(process, monkeypatch):
    """As `process`, and no run is written to the file, which takes most of a test's time."""
    monkeypatch.setattr("repro.collect.jobs.series.add_runs", lambda *_: None)
    return process


def measure(command=JOB, **options):
    return repro.measure(command, **{"to": "mine", "input": "in.txt", "quick": True} | options)


def stored():
    return pd.read_csv("mine/runs.csv")


def configurations(runs, part, names=TASKS):
    return set(runs.loc[runs["part"] == part, names].itertuples(index=False, name=None))


def test_the_quick_protocol_has_every_part_and_each_row_is_what_the_job_was_given(process):
    returned = measure()
    runs = stored()
    assert list(returned["run_id"]) == list(runs["run_id"])
    assert runs["part"].value_counts().to_dict() == QUICK_RUNS
    assert list(runs["part"]) != sorted(runs["part"], key=list(QUICK_RUNS).index)

    assert configurations(runs, "grid") == set(itertools.product([4, 16, 32], repeat=2))
    assert len(configurations(runs, "unseen") - configurations(runs, "grid")) == 5
    assert runs[TASKS].stack().between(4, 32).all()
    assert configurations(runs, "scaling") == {(16, 16)}
    assert configurations(runs, "unseen_size") < configurations(runs, "unseen")
    assert runs.groupby("part")["input_bytes"].agg(set).to_dict() == {
        "grid": {8000},
        "unseen": {8000},
        "scaling": {1000, 2000, 4000, 8000},
        "unseen_size": {3000, 6000},
    }

    _trial, *commands = process.commands
    assert [[int(word) for word in command[1:3]] for command in commands] == runs[TASKS].to_numpy().tolist()
    assert np.allclose(runs["cpu_s"], 1 + runs["input_bytes"] / 1000)
    assert not any(Path(command[-1]).exists() for command in commands if command[-1] != "in.txt")


def test_the_full_protocol_is_the_papers(unsaved):
    runs = measure(quick=False, repeats=1)
    assert configurations(runs, "grid") == set(itertools.product(range(4, 33, 4), repeat=2))
    assert len(configurations(runs, "unseen") - configurations(runs, "grid")) == 30


def test_other_settings_keep_their_kind_off_the_grid(unsaved):
    grid = {"executors": [1, 8, 4], "fraction": ["0.50", "0.2"], "memory": "2g", "block": [2, 16, 64]}
    command = ["job", *("{" + name + "}" for name in grid), "{input}"]
    with pytest.warns(repro.TooFewRunsWarning, match="3 or more plain numbers for fraction"):
        runs = measure(command, grid=grid, unseen={"block": [4, 8]})
    unseen = runs.query("part == 'unseen'")
    assert "mappers" not in runs
    assert set(unseen["executors"]) <= set(range(1, 9))
    assert unseen["fraction"].between(0.2, 0.5).all()
    assert not unseen["fraction"].isin([0.2, 0.5]).all()
    assert set(runs["memory"]) == {"2g"}
    assert set(unseen["block"]) <= {4, 8}
    assert configurations(runs, "scaling", ["executors"]) == {(4,)}


@pytest.mark.parametrize("files", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_a_folder_is_cut_to_six_sizes_and_resumes(process, files):
    Path("in").mkdir()
    for number in range(files):
        Path(f"in/{number}").write_text(LINE * LINES)
    runs = measure(input="in")
    assert runs["input_bytes"].nunique() == 6
    assert np.allclose(runs["cpu_s"], 1 + runs["input_bytes"] / 1000)
    process.commands.clear()
    measure(input="in")  # its samples now have other paths
    assert process.commands == []


def test_of_named_inputs_the_largest_tests_the_scaling_law(unsaved):
    for size in (100, 200, 400, 90_000):
        Path(f"{size}.bin").write_bytes(bytes(size))
    runs = measure(samples=sorted(Path().glob("*.bin")))
    assert configurations(runs, "scaling", ["input_bytes"]) == {(100,), (200,), (400,), (WHOLE,)}
    assert configurations(runs, "unseen_size", ["input_bytes"]) == {(90_000,)}


@pytest.mark.slow
def test_a_second_job_and_more_repeats_are_added_but_another_experiment_is_refused(process):
    measure()
    first = Path("mine/runs.csv").read_text()
    assert set(measure(job="other")["job"]) == {"other"}
    assert Path("mine/runs.csv").read_text().startswith(first)
    measure(repeats=2)
    measure()
    assert stored()["job"].value_counts().to_dict() == {"job": 44, "other": 22}
    for change in ({"quick": False}, {"seed": 1}, {"command": ["job", "-x", *JOB[1:]]}):
        with pytest.raises(repro.InputError, match="runs of job with another command"):
            measure(**change)
    assert len(stored()) == 66


def test_a_job_with_other_settings_than_the_tables_gets_a_warning(unsaved):
    Path("old.csv").write_text("job,level,runtime_s\nxz,1,5\n")
    with pytest.warns(repro.DataWarning, match="has runs without mappers, reducers"):
        measure(to="old.csv")


def test_failed_runs_are_rows_that_are_named_and_not_made_again(process):
    process.fails = lambda command: command[1:3] == ["4", "32"]
    for _ in range(2):
        with pytest.warns(repro.TooFewRunsWarning, match="grid, 1 of 9 configurations"):
            measure()
    (failed,) = stored().query("status == 'failed'").to_dict("records")
    assert (failed["mappers"], failed["reducers"], failed["error"]) == (4, 32, "exit status 1")
    assert np.isnan(failed["cpu_s"])
    assert len(process.commands) == 1 + 22


def test_a_job_that_never_works_leaves_no_rows(process):
    process.fails = lambda command: True
    with pytest.raises(repro.ReproError, match=r"none of 3 configurations.*out of memory"):
        measure()
    assert not Path("mine/runs.csv").exists()


def test_a_job_that_stops_working_stops_the_measuring(process):
    process.fails = lambda command: len(process.commands) > 3
    with pytest.raises(repro.ReproError, match="last 10 runs all failed"):
        measure()
    assert stored()["status"].value_counts().to_dict() == {"succeeded": 2, "failed": 10}


def test_runs_that_measure_only_start_up_get_a_warning(unsaved):
    unsaved.start_up_s = 100
    with pytest.warns(repro.DataWarning, match="101 on the smallest input and 108 on the largest"):
        measure()


def test_without_an_input_the_sizes_are_left_out(unsaved):
    with pytest.warns(repro.TooFewRunsWarning, match="no --input"):
        runs = measure([*JOB[:3], "in.txt"], input=None)
    assert set(runs["part"]) == {"grid", "unseen"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"command": ["job", "{input}"]}, "Name the settings to study"),
        ({"command": ["job", "{n}", "{input}"], "grid": {"n": [1, 2, 4]}}, "leaves 1 that can run"),
        ({"command": [*JOB[:3], "in.txt"]}, "in place of that path"),
        ({"grid": {"part": [1, 5, 9]}}, "a column of the results"),
        ({"unseen": {"maper": [5]}}, 'Did you mean "mappers"'),
        ({"samples": ["in.txt"] * 4}, "there are 0"),
        ({"input": "in.bin"}, "not lines of text"),
        ({"repeats": 0}, "repeats must be"),
        ({"to": "in.txt"}, "is a file"),
        ({"to": "theirs"}, "holds a campaign"),
        ({"to": "theirs/cpu_usage/runs.csv"}, "holds a campaign"),
        ({"xen": "https://127.0.0.1:1"}, "xen_password"),
    ],
)
def test_a_mistake_is_named_before_any_run(process, arguments, cause):
    Path("in.bin").write_bytes(bytes(WHOLE))
    Path("theirs/cpu_usage").mkdir(parents=True)
    Path("theirs/cpu_usage/campaign.json").touch()
    with pytest.raises(repro.InputError, match=cause):
        measure(**arguments)
    assert process.commands == []
    assert not Path("mine").exists()


@pytest.mark.slow
def test_a_real_command_resumes_after_a_kill_with_no_run_lost_or_doubled(cli, tmp_path):
    script = 'echo "$1,$(wc -c <"$2")" >>seen; if [ $(wc -l <seen) = 5 ]; then touch hung; sleep 99; fi'
    line = "measure --quick --to mine --input in.txt --grid n=1,5,9 --"
    words = ["sh", "-c", script, "sh", "{n}", "{input}"]
    first = subprocess.Popen(
        [sys.executable, "-m", "repro", *line.split(), *words],
        process_group=0,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    while not Path("hung").exists():
        assert first.poll() is None
        time.sleep(0.02)
    assert "Another command is measuring" in cli(line, *words).error
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    assert len(stored()) == 3  # the first of the five was the trial, and the last was cut short

    result = cli(line, *words)
    assert "16 succeeded" in result.err
    assert "repro reproduce --traces mine" in result.out
    seen = Path("seen").read_text().split()
    assert seen[1:4] + seen[5:] == [f"{run.n},{run.input_bytes}" for run in stored().itertuples()]


@pytest.mark.slow
def test_on_emr_each_run_has_its_cluster_and_nothing_is_left(aws, cli):
    aws.s3.create_bucket(Bucket="measured")
    aws.s3.put_object(Bucket="measured", Key="in", Body=(LINE * LINES).encode())
    aws.emr.work = lambda *_: ("COMPLETED", 50)
    aws.draws = itertools.repeat(FAST)
    where = "--on emr --staging s3://measured/staging --yes --max-usd 100 --max-launches 200"
    line = f"measure --quick --to mine {where} --input s3://measured/in --grid instance_type=m5.xlarge,nodes=1,4,8"
    assert cli(line, "--", "s3://measured/job.py", "{input}").error is None
    runs = stored()
    assert configurations(runs, "unseen", ["nodes"]) == {(2,), (3,), (5,), (6,), (7,)}
    assert runs["input_bytes"].nunique() == 6
    assert len(aws.emr.clusters) == 1 + len(runs)
    assert aws.left() == []
    assert [each["Key"] for each in aws.s3.list_objects_v2(Bucket="measured")["Contents"]] == ["in"]


@pytest.mark.hadoop
def test_a_jar_gets_only_numbers_of_mappers_that_its_files_allow(unsaved):
    (jar,) = build().glob("dependency/hadoop-mapreduce-examples*.jar")
    Path("in").mkdir()
    for name in "abc":
        Path("in", name).write_text(LINE * LINES)
    runs = measure(["wordmean", "{input}"], jar=jar, input="in", grid={"mappers": [3, 12, 30]})
    unseen = set(runs.query("part == 'unseen'")["mappers"])
    assert len(unseen) == 5
    assert unseen <= {6, 9, 15, 18, 21, 24, 27}
