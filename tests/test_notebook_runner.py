"""Which notebooks run, and which are up to date. A stub stands in for papermill and the kernel."""

import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from checkout import ROOT, write_notebook

from repro import InputError, ReproError
from repro.errors import MissingRunsError
from repro.reproduce import Task, gather, paper_tasks, run_notebooks

METHOD_FILES = ["repro/errors.py", "repro/uv.py", "repro/tables/reading.py", "repro/tables/types.csv"]
INPUT_FILES = [*METHOD_FILES, "data/published/paper.csv", "requirements.lock", "traces/SHA256SUMS"]
OTHER_FILES = [
    "repro/collect/jobs/job.py",
    "repro/cli/main.py",
    "repro/tables/__pycache__/reading.pyc",
    "README.md",
]


class StubKernel:
    """Records the notebooks that run, and calls `during_run` in each."""

    def __init__(self):
        self.names = []
        self.during_run = lambda: None

    def execute(self, notebook, executed, parameters):
        self.names.append(notebook.stem)
        executed.write_text("executed")
        Path(parameters["out"], f"{notebook.stem}.csv").write_text(f"run {len(self.names)}")
        self.during_run()

    def run(self, tasks):
        """Run the tasks one at a time, and return the names of those that were not skipped."""
        earlier_count = len(self.names)
        run_notebooks(tasks, jobs=1)
        return self.names[earlier_count:]


@pytest.fixture
def kernel(monkeypatch):
    kernel = StubKernel()
    monkeypatch.setattr("repro.reproduce.execute", kernel.execute)
    return kernel


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """Tasks for the notebooks a and b, in a checkout whose files are empty."""
    for name in [*INPUT_FILES, *OTHER_FILES]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setattr("repro.files.ROOT", tmp_path)
    monkeypatch.setattr("repro.reproduce.PACKAGE", tmp_path / "repro")
    notebooks = [write_notebook(tmp_path, name, parameters="seed = 0") for name in ("a", "b")]
    work = tmp_path / "work/cpu_usage"
    return [Task(each, work / each.name, {}, [tmp_path / "traces"], work / each.stem) for each in notebooks]


def fail():
    raise ReproError("a cell failed")


def test_a_change_to_any_input_reruns_the_notebooks_once(kernel, tasks, tmp_path):
    assert kernel.run(tasks) == ["a", "b"]
    for name in INPUT_FILES:
        (tmp_path / name).write_text("changed")
        assert kernel.run(tasks) == ["a", "b"], name
        assert kernel.run(tasks) == [], name


def test_other_files_and_newer_dates_rerun_nothing(kernel, tasks, tmp_path):
    kernel.run(tasks)
    for name in OTHER_FILES:
        (tmp_path / name).write_text("changed")
    for name in INPUT_FILES:
        (tmp_path / name).touch()
    assert kernel.run(tasks) == []


def test_a_change_to_one_notebook_or_its_parameters_reruns_only_that_one(kernel, tasks, tmp_path):
    first, second = tasks
    kernel.run(tasks)
    write_notebook(tmp_path, "b", "pass", parameters="seed = 0")
    assert kernel.run(tasks) == ["b"]
    assert kernel.run([replace(first, parameters={"seed": 1}), second]) == ["a"]


def test_deleted_results_or_a_deleted_executed_notebook_are_made_again(kernel, tasks):
    first, second = tasks
    kernel.run(tasks)
    shutil.rmtree(first.out)
    second.executed.unlink()
    assert kernel.run(tasks) == ["a", "b"]


@pytest.mark.parametrize("is_undone", [False, True])
def test_an_edit_during_a_run_counts(kernel, tasks, tmp_path, is_undone):
    module = tmp_path / "repro/errors.py"
    kernel.during_run = lambda: module.write_text("edited")
    kernel.run(tasks[:1])
    kernel.during_run = lambda: None
    if is_undone:
        module.write_text("")
    assert kernel.run(tasks[:1]) == ["a"]


def test_a_failure_keeps_the_earlier_results_and_starts_no_other_notebook(kernel, tasks, tmp_path):
    kernel.run(tasks)
    module = tmp_path / "repro/errors.py"
    module.write_text("a bug")
    kernel.during_run = fail
    with pytest.raises(ReproError, match="a cell failed"):
        kernel.run(tasks)
    assert kernel.names == ["a", "b", "a"]
    assert (tasks[0].out / "a.csv").read_text() == "run 1"

    # The executed copy of a holds the traceback, so a runs again even when the edit is undone.
    module.write_text("")
    kernel.during_run = lambda: None
    assert kernel.run(tasks) == ["a"]


def test_two_jobs_run_two_notebooks_at_once(kernel, tasks):
    both_started = threading.Barrier(2, timeout=30)
    kernel.during_run = both_started.wait
    run_notebooks(tasks, jobs=2)
    assert sorted(kernel.names) == ["a", "b"]


def test_a_task_with_a_misspelt_parameter_is_refused(kernel, tasks):
    with pytest.raises(InputError, match='no parameter "sede"'):
        kernel.run([replace(tasks[0], parameters={"sede": 2})])
    assert kernel.names == []


def test_a_notebook_that_lacks_runs_keeps_its_results_and_stops_no_other(kernel, tasks):
    def lack_runs():
        raise MissingRunsError("Measure three sizes.")

    kernel.during_run = lack_runs
    assert kernel.run(tasks) == ["a", "b"]
    assert kernel.run(tasks) == []
    results = gather(tasks, None).results
    assert results.skipped == {"Measure three sizes.": ["cpu_usage/a", "cpu_usage/b"]}
    assert results.files["cpu_usage/a.csv"] == b"run 1"


def test_the_large_campaigns_give_the_main_results_and_a_small_one_does_if_it_is_alone(tmp_path):
    def campaigns(traces):
        tasks = paper_tasks(ROOT, tmp_path, traces, {}, {}, "PARAMS")
        return {(Path(task.parameters["traces"]).name, task.small_campaign) for task in tasks}

    main = {("yarn_large", ""), ("cpus", ""), ("neighbours", "")}
    small = {(name, name) for name in ("cpu_usage", "yarn", "uchampion")}
    assert campaigns(None) == campaigns(ROOT / "data") == main | small
    assert campaigns(ROOT / "data/yarn") == {("yarn", "")}


def test_an_edit_of_a_plain_table_reruns_its_notebooks(kernel, tasks, tmp_path):
    table = tmp_path / "runs.csv"
    table.write_text("one")
    tasks = [replace(tasks[0], inputs=[table])]
    assert kernel.run(tasks) == ["a"]
    table.write_text("two")
    assert kernel.run(tasks) == ["a"]
