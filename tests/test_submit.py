"""`repro submit --on local`, and the samples that a new job is tried on."""

import gzip
import re
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import repro
from repro.collect.jobs import series
from repro.collect.jobs.stores import DiskStore, hadoop_pattern, sample_input

COPY = [
    "--",
    sys.executable,
    "-c",
    "import shutil, sys; shutil.copy(*sys.argv[2:]); print('copied')",
    "{n}",
    "{input}",
    "{output}",
]
SUBMIT = "submit --job copy --grid n=1,2,4 --input in --output out"


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").write_text("seven b\n" * 1000)


def write_history(**more):
    """Four take 30 s, and cost most."""
    n = pd.Series([1, 2, 4] * 3)
    runtime_s = n.map({1: 100, 2: 55, 4: 30}) * 10 * ([0.99] * 3 + [1] * 3 + [1.01] * 3)
    pd.DataFrame({"n": n, "input_bytes": 8000, "runtime_s": runtime_s} | more).to_csv("runs.csv", index=False)


def test_a_new_job_is_tried_on_samples_and_then_run_once_on_the_whole(cli, tmp_path):
    with mock.patch.object(series, "stored_runs", wraps=series.stored_runs) as read_history:
        result = cli(f"{SUBMIT} --profile-runs 3", *COPY)
    assert read_history.call_count == 1  # however many sample runs there are
    assert "known from 3 runs" in result.out
    assert [line.split()[0] for line in result.out.splitlines()] == [
        "Job",
        "Choice",
        "Time",
        "Actual",
        "Saved",
    ]
    runs = repro.read_runs("runs.csv")
    assert (set(runs["input_bytes"][:3]), runs["input_bytes"][3]) == ({1000, 2000}, 8000)
    assert list(runs["predicted_s"].notna()) == [False, False, False, True]
    assert (tmp_path / "out").read_text() == (tmp_path / "in").read_text()
    assert [log.read_text() for log in tmp_path.glob("submit-*.log")] == ["copied\n"]
    assert "exists already" in cli(SUBMIT, *COPY).error
    assert "Sample run" not in cli(f"{SUBMIT}2 --profile-runs 3 --plan-only", *COPY).err


@pytest.mark.parametrize(
    ("flags", "chosen", "cost"),
    [
        ("", 4, None),
        ("--price 3.6 --nodes n", 1, "$1.00"),
        ("--price 3.6 --nodes n --deadline 700", 2, "$1.10"),
    ],
)
def test_the_plan_is_the_one_worked_by_hand(cli, tmp_path, flags, chosen, cost):
    write_history()
    plan = cli(f"{SUBMIT} --plan-only {flags}", *COPY).out
    assert f"n={chosen}," in plan
    assert (re.findall(r"Cost +(\S+)", plan) or [None]) == [cost]
    assert not (tmp_path / "out").exists()


def test_a_spreadsheet_with_no_job_column_stays_this_jobs_history(cli):
    write_history()
    cli(SUBMIT, *COPY)
    assert "known from 10 runs" in cli(f"{SUBMIT}2 --plan-only", *COPY).out


def test_a_profile_with_a_fixed_input_finds_its_own_features(cli):
    cli("profile --grid n=1,2 --repeats 2 --input in", *COPY)
    assert repro.fit(repro.read_runs("runs.csv"), "runtime_s").features == ["n"]


def test_runs_on_another_engine_do_not_count(cli):
    write_history(ran_on="emr")
    assert "known from 2 runs\n" in cli(f"{SUBMIT} --plan-only --profile-runs 2", *COPY).out


def test_a_setting_that_only_failed_is_not_chosen(cli):
    write_history(status=["succeeded", "succeeded", "failed"] * 3)
    assert "n=2," in cli(f"{SUBMIT} --plan-only", *COPY).out


def test_a_job_that_fails_is_recorded_and_is_an_error(cli):
    write_history()
    assert "did not succeed: exit status 1" in cli("submit --grid n=1,2 -- false {n}").error
    assert repro.read_runs("runs.csv")["status"].iloc[-1] == "failed"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--grid n=1 --input in -- cp {n} {input} out", "Give it {input} and {output}"),
        ("--grid n=1 --input in -- cp {n} {input} {output}", "--output PATH"),
        ("--grid n=1 --goal cheapest -- true {n}", "--price"),
        ("--grid n=1 --master local -- true {n}", "--master is not for --on local"),
        ("--grid n=1 --speeds a=1 -- true {n}", "only with --on emr"),
        ("--benchmark wordcuont --input in", 'Did you mean "wordcount"'),
    ],
)
def test_a_mistake_is_named_and_runs_nothing(cli, tmp_path, line, cause):
    assert cause in cli(f"submit {line}").error
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_sample_of_many_files_is_some_of_them_whole(tmp_path):
    (folder := tmp_path / "many").mkdir()
    for name in [*map(str, range(32)), "_SUCCESS", ".0.crc"]:
        (folder / name).write_bytes(b"\0" * 10)
    store = DiskStore()
    whole = store.find_input(str(folder))
    sample = sample_input(store, whole, 1 / 4, 0)
    assert (whole.bytes, sample.bytes) == (320, 80)
    assert [len(path.read_bytes()) for path in Path(sample.path).iterdir()] == [10] * 8
    store.close()
    assert not Path(sample.path).exists()
    assert len(list(folder.iterdir())) == 34


def test_hadoop_is_given_several_files_as_a_pattern():
    assert hadoop_pattern("/in/", ["/in/1/a,b", "/in/2/c*"]) == r"/in/{1/a\,b,2/c\*}"
    with pytest.raises(repro.InputError, match="partitions"):
        hadoop_pattern("/in/", ["/in/day=1/a"])


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("--jar lib/examples.jar -- terasort in", "examples.jar terasort"),
        ("--jar etl.jar -- {input}", "etl.jar"),
        ("-- python -u jobs/a.py", "a.py"),
        ("-- spark-submit --jars dep.jar app.py", "app.py"),
        ("-- /bin/xz -T2", "xz"),
    ],
)
def test_two_programs_do_not_share_a_default_name(cli, line, name):
    Path("lib").mkdir()
    Path("lib/examples.jar").touch()
    Path("etl.jar").touch()
    assert f"has 0 runs of {name} with" in cli(f"submit --input in {line}").error


def test_sample_runs_stop_when_nothing_works(cli):
    assert "first 2 sample runs failed" in cli(f"{SUBMIT} -- false {{n}} {{input}} {{output}}").error
    assert len(repro.read_runs("runs.csv")) == 2


@pytest.mark.parametrize("data", [gzip.compress(b"a b\n" * 9999, 0), b"no end of line" * 99])
def test_what_cannot_be_cut_is_not(tmp_path, data):
    (tmp_path / "in").write_bytes(data)
    with pytest.raises(repro.InputError, match="--sample"):
        sample_input(DiskStore(), DiskStore().find_input(str(tmp_path / "in")), 1 / 4, 0)


def test_the_function_gives_the_plan_worked_by_hand_and_then_the_run(tmp_path):
    write_history()
    plans = []
    submission = repro.submit(
        COPY[1:],
        job="copy",
        grid={"n": [1, 2, 4]},
        input=tmp_path / "in",
        output=tmp_path / "out",
        price=3.6,
        nodes="n",
        deadline_s=700,
        on_plan=lambda plan: plans.append((plan.settings, plan.run, (tmp_path / "out").exists())),
        history=tmp_path / "runs.csv",
    )
    assert plans == [({"n": 2}, None, False)]
    assert (submission.goal, submission.own_runs, submission.other_runs) == ("cheapest", 9, 0)
    assert submission.forecast["predicted_s"] == pytest.approx(550, rel=0.02)
    assert submission.spent_usd == pytest.approx(0.12)  # the least bill, 60 s, of two nodes at $3.60 an hour
    assert submission.log.read_text() == "copied\n"
    assert repro.read_runs("runs.csv")["run_id"].iloc[-1] == submission.run["run_id"]


def test_the_function_raises_if_the_job_fails_and_saves_the_run():
    write_history()
    with pytest.raises(repro.ReproError, match="did not succeed: exit status 1"):
        repro.submit(["false", "{n}"], grid={"n": [1, 2]})
    assert repro.read_runs("runs.csv")["status"].iloc[-1] == "failed"
