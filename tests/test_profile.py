"""`repro profile`, on real processes."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pandas as pd
import psutil
import pytest

import repro
from repro.collect.jobs.benchmarks.build import build

REPRO = [sys.executable, "-m", "repro", "profile"]
BURN = "import time\nwhile time.process_time() < 0.3: pass"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


@pytest.fixture
def profile(cli):
    """Runs the command, and returns its messages."""

    def run(options, *words, fails=False):
        options = options.split() if isinstance(options, str) else options
        result = cli("profile", *options, "--", *words)
        assert bool(result.error) == fails, result
        return result.err + (result.error or "")

    return run


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_cpu_of_children_counts_even_if_nobody_waits_for_them():
    waited = f"import subprocess; subprocess.run({python(BURN)!r})"
    orphaned = f"import subprocess; subprocess.Popen({python(BURN)!r})"  # its pipe stays open until it ends
    both = f"{waited}; subprocess.run({python(orphaned)!r}, capture_output=True)"
    assert repro.profile(python(both), grid={}, repeats=1)["cpu_s"].item() >= 0.6


def test_a_hung_command_is_killed_with_all_that_it_started(tmp_path):
    code = """import pathlib, subprocess, time
pathlib.Path('pid').write_text(str(subprocess.Popen(['sleep', '99'], start_new_session=True).pid))
time.sleep(99)"""
    with pytest.raises(repro.ReproError, match="No run succeeded"):
        repro.profile(python(code), grid={}, repeats=1, timeout_s=2)
    (run,) = pd.read_csv("runs.csv").itertuples()
    assert (run.status, run.error) == ("killed", "still running after 2 s")
    assert np.isnan([run.runtime_s, run.cpu_s]).all()
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_values_are_arguments_failures_are_recorded_and_a_larger_grid_adds_only_its_new_runs(
    profile, tmp_path
):
    value = "$(touch made); `touch made` {n}"
    code = "import sys; print(*sys.argv[1:], file=open('seen', 'a')); sys.exit('hunter2' if sys.argv[1] == '2' else 0)"
    words = python(code, "{n}", "{text}", "{{kept}}")
    said = profile(["--grid", "n=1,2", "--grid", f"text={value}", "--repeats", "2"], *words)
    assert "failed: exit status 1. hunter2" in said
    assert "4 succeeded, 2 failed" in profile(
        ["--grid", "n=1,2,3", "--grid", f"text={value}", "--repeats", "2"], *words
    )
    assert Counter((tmp_path / "seen").read_text().splitlines()) == {
        f"{n} {value} {{kept}}": 2 for n in (1, 2, 3)
    }
    runs = repro.read_runs("runs.csv").sort_values("n")
    assert list(runs["status"]) == ["succeeded"] * 2 + ["failed"] * 2 + ["succeeded"] * 2
    assert list(runs["runtime_s"].isna()) == list(runs["n"] == 2)
    assert set(runs["text"]) == {value}
    assert "hunter2" not in (tmp_path / "runs.csv").read_text()
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_a_stop_leaves_no_process_and_no_false_run_and_it_resumes(profile, tmp_path, stop):
    code = """import os, time
if os.path.exists('runs.csv') and not os.path.exists('pid'):
    open('pid', 'w').write(str(os.getpid()))
    time.sleep(99)"""
    words, pid = python(code, "{n}"), tmp_path / "pid"
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*REPRO, "--grid", "n=1", "--", *words], process_group=0)
    signal.signal(signal.SIGINT, inherited)
    wait_until(lambda: pid.exists() and pid.read_text())
    assert "Another command" in profile("--grid n=1", *words, fails=True)
    os.killpg(process.pid, stop)
    process.wait()
    wait_until(lambda: not psutil.pid_exists(int(pid.read_text())))
    assert len(repro.read_runs("runs.csv")) == 1
    assert "3 succeeded." in profile("--grid n=1", *words)


def test_a_budget_is_spent_on_settings_far_apart_and_holds_over_repeats_of_the_command(profile):
    options = f"--grid n={','.join(map(str, range(1, 41)))} --budget 3"
    for _ in range(2):
        profile(options, "true", "{n}")
    chosen = repro.read_runs("runs.csv")["n"]
    assert len(set(chosen)) == len(chosen) == 3
    assert chosen.max() >= 4 * chosen.min()


@pytest.mark.parametrize(
    ("options", "words", "cause"),
    [
        ("--grid mappers=1", ["true", "{maper}"], 'Did you mean "mappers"'),
        ("--grid n=1", ["true"], "the command has no {n}"),
        ("--grid n=1", ["true {n}"], 'Cannot run "true 1"'),
        ("--grid status=1", ["true", "{status}"], "a column of the results"),
        ("--grid n=1 --jar nowhere.jar", ["{n}"], "no nowhere.jar"),
    ],
)
def test_a_mistake_is_named_and_records_nothing(profile, tmp_path, options, words, cause):
    assert cause in profile(options, *words, fails=True)
    assert not (tmp_path / "runs.csv").exists()


def test_the_function_returns_its_runs_as_the_table_holds_them_and_resumes(tmp_path):
    (source := tmp_path / "in put").write_text("b\na\n")
    command = ["head", "-n", "{lines}", "{input}"]
    first = repro.profile(
        command, grid={"lines": np.array([1, 2])}, input=source, repeats=1, to=tmp_path / "t.csv"
    )
    runs = repro.profile(command, grid={"lines": range(1, 4)}, input=source, repeats=1, to="t.csv")
    assert list(runs["run_id"][:2]) == list(first["run_id"])
    assert sorted(runs["lines"]) == [1, 2, 3]
    assert set(runs["input_bytes"]) == {4}
    stored = repro.read_runs("t.csv")
    for column in ("run_id", "job", "status", "lines", "runtime_s", "cpu_s", "ran_on"):
        assert list(runs[column]) == list(stored[column])
    assert repro.fit(first, "runtime_s", model="constant").features == ["lines"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"command": "true {n}"}, "list of words"),
        ({"grid": {"n": []}}, "no values"),
        ({"grid": {"n": [1, None]}}, "blank value"),
        ({"grid": {"n": range(10**12)}}, "limit"),
        ({"grid": [1, 2]}, "must be a dict"),
        ({"repeats": 0}, "repeats must be"),
        ({"budget": 1.5}, "budget must be"),
        ({"goal": "fast"}, 'Did you mean "fastest"'),
        ({"timeout_s": 0}, "timeout"),
        ({"on": "sparc"}, 'Did you mean "spark"'),
        ({"inputs": "in"}, 'Did you mean "input"'),
        ({"jar": "a.jar", "benchmark": "grep"}, "not both"),
        ({"xen": "https://127.0.0.1:1"}, "xen_password"),
    ],
)
def test_the_function_names_a_wrong_argument_and_writes_nothing(tmp_path, arguments, cause):
    with pytest.raises(repro.InputError, match=cause):
        repro.profile(**{"command": ["true", "{n}"], "grid": {"n": 1}} | arguments)
    assert list(tmp_path.iterdir()) == []


def test_a_command_that_leaves_a_process_running_gets_a_warning_of_its_own_class():
    with pytest.warns(repro.RunWarning, match="left processes running"):
        repro.profile(["sh", "-c", "sleep {s} &"], grid={"s": 99}, repeats=1)


@pytest.mark.hadoop
def test_a_real_jar_gets_its_mappers_and_reducers(profile, tmp_path):
    (jar,) = build().glob("dependency/hadoop-mapreduce-examples*.jar")
    (tmp_path / "in").write_text("a b c\n" * 6000)
    options = ["--jar", str(jar), *["--input", "in", "--grid", "mappers=3,reducers=2", "--repeats", "1"]]
    profile(options, "wordcount", "in", "out")
    assert sorted(
        line for part in tmp_path.glob("out/part-r-0000[01]") for line in part.read_text().splitlines()
    ) == [f"{word}\t6000" for word in "abc"]
    assert len(list(tmp_path.glob("out/part-*"))) == 2
    options = ["--jar", str(jar), *["--input", "in", "--grid", "mappers=3,reducers=0", "--repeats", "1"]]
    profile(options, "wordcount", "in", "maps")
    assert len(list(tmp_path.glob("maps/part-m-*"))) == 3
    assert (repro.read_runs("runs.csv")["cpu_s"] > 0.5).all()
