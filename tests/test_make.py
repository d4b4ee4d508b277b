"""The Makefile's targets, with two small notebooks in place of the slow real ones."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from checkout import CLAIM_CELL, Checkout, write_notebook

from repro.reproduce import execute

# A cell that saves the path of its traces as a figure, so that a test can read what it was given.
FIGURE_CELL = """
from pathlib import Path
Path(out, "fig1.png").write_text(traces)
"""
KERNEL_START_TIMEOUT_S = 120


@pytest.fixture
def checkout(tmp_path):
    checkout = Checkout(tmp_path / "my checkout")
    shutil.rmtree(checkout.root / "notebooks")
    for campaign in (checkout.root / "data").iterdir():
        if campaign.name not in ("cpu_usage", "published"):
            shutil.rmtree(campaign)
    write_notebook(checkout.root, "a", CLAIM_CELL, parameters="scale = 1")
    write_notebook(checkout.root, "b", FIGURE_CELL)
    return checkout


def add_blank_line(path):
    path.write_text(path.read_text() + "\n")


def notebooks_run(output):
    return sorted(re.findall(r"Running \S+/(\w+)\.ipynb", output))


@pytest.mark.notebook
def test_reproduce_prints_the_verdicts_and_reruns_only_what_a_change_affects(checkout):
    root = checkout.root
    output = checkout.make("reproduce")
    assert notebooks_run(output) == ["a", "b"]
    assert re.search(r"(?s)reproduced +It is small: it is 1\.5.*figures/RESULTS\.md", output)
    assert (
        "| It is small | it is 1.5% (1.5 to 1.5) | measured | reproduced |"
        in (root / "README.md").read_text()
    )
    first_figures = checkout.files("figures")

    shutil.rmtree(root / "figures")
    add_blank_line(root / "repro/collect/jobs/__init__.py")
    assert notebooks_run(checkout.make("reproduce")) == []
    assert checkout.files("figures") == first_figures

    add_blank_line(root / "notebooks/papers/cpu_usage/b.ipynb")
    assert notebooks_run(checkout.make("reproduce")) == ["b"]
    add_blank_line(root / "repro/metrics.py")
    assert notebooks_run(checkout.make("reproduce")) == ["a", "b"]
    assert checkout.files("figures") == first_figures


@pytest.mark.notebook
def test_other_traces_and_parameters_write_under_build_and_no_shell_reads_them(checkout):
    root = checkout.root
    folder = "it's a $(shell touch made) `touch made`; #1"
    shutil.copytree(root / "data", root / folder)
    readme = (root / "README.md").read_bytes()

    output = checkout.make("reproduce", f"TRACES={folder}", "PARAMS=scale=2")

    figures = root / re.search(r"Read (build/\S+)/RESULTS\.md", output)[1]
    assert (figures / "cpu_usage/fig1.png").read_text() == str((root / folder / "cpu_usage").resolve())
    assert (figures / "cpu_usage/table1.csv").read_text() == "index,value\n0,2.468\n"
    assert ",not reproduced," in (figures / "claims.csv").read_text()
    assert not (root / "figures").exists()
    assert not (root / "made").exists()
    assert (root / "README.md").read_bytes() == readme


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("PARAMS=scael=2", 'PARAMS names "scael", which no notebook takes from it. Did you mean "scale"?'),
        ("PARAMS=scale=big", 'PARAMS gives scale "big", but it takes a value like 1'),
        ("PARAMS=scale", "Write it like"),
        ("PARAMS=out=figures", 'PARAMS names "out"'),
        ("TRACE=data", "Unknown variable TRACE"),
        ("SEED=1", "Unknown variable SEED for this target"),
        ("TRACES=nowhere", "nowhere was not found"),
        ("TRACES=repro", "holds no campaign"),
        ("JOBS=0", 'JOBS is "0"'),
    ],
)
def test_a_mistake_stops_reproduce_before_any_notebook_runs(checkout, argument, cause):
    output = checkout.make("reproduce", argument, fails=True)
    assert cause in output
    assert notebooks_run(output) == []


@pytest.mark.notebook
def test_a_failing_cell_or_a_damaged_trace_leaves_the_figures_as_they_were(checkout):
    checkout.make("reproduce")
    figures = checkout.files("figures")
    half_done = FIGURE_CELL + 'Path(out, "fig1.png").write_text("half")'
    for failing_cell, cause in [
        ("1 / 0", "b.ipynb failed in cell [4] with ZeroDivisionError"),
        ("raise SystemExit(0)", "b.ipynb stopped before its last cell"),
        ("import os; os._exit(1)", "The kernel died"),
    ]:
        write_notebook(checkout.root, "b", half_done, failing_cell, "pass")
        assert cause in checkout.make("reproduce", fails=True)
        assert checkout.files("figures") == figures

    write_notebook(checkout.root, "b", FIGURE_CELL)
    (checkout.root / "data/cpu_usage/samples.csv.gz").write_bytes(b"cut")
    assert "samples.csv.gz is damaged" in checkout.make("reproduce", fails=True)
    assert checkout.files("figures") == figures


@pytest.mark.notebook
@pytest.mark.parametrize(
    ("send", "signal_number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["Ctrl-C", "kill"]
)
def test_a_stop_leaves_no_kernel_and_no_results(checkout, send, signal_number):
    folder = checkout.root / "notebooks/papers/cpu_usage"
    for name in ("a", "b", "c"):
        write_notebook(
            checkout.root, name, f"open('{name}.started', 'w').close()", "import time; time.sleep(600)"
        )
    make = checkout.start("reproduce", "JOBS=2")
    try:
        deadline = time.monotonic() + KERNEL_START_TIMEOUT_S
        while len(list(folder.glob("*.started"))) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        processes = psutil.Process(make.pid).children(recursive=True)
    finally:
        send(make.pid, signal_number)
    output, _ = make.communicate(timeout=60)

    assert "Stopped." in output
    assert "Traceback" not in output
    assert notebooks_run(output) == ["a", "b"]
    assert [process for process in processes if process.is_running()] == []
    assert [path for path in (checkout.root / "build/shipped/cpu_usage").iterdir() if path.is_dir()] == []
    assert not (checkout.root / "figures").exists()


# On a busy machine, ipykernel can close a socket just as it sends its last status. This cell makes that send fail.
FAILING_LAST_STATUS = """
import zmq
kernel = get_ipython().kernel
closed = zmq.Context().socket(zmq.PUSH)
closed.close()

def publish_status(status, channel, parent=None, publish=kernel._publish_status, closed=closed):
    if (status, channel) == ("idle", "control"):
        closed.send(b"")
    publish(status, channel, parent)

kernel._publish_status = publish_status
"""


@pytest.mark.notebook
def test_a_kernel_that_closes_its_sockets_too_early_prints_nothing(tmp_path, capfd):
    execute(write_notebook(tmp_path, "early", FAILING_LAST_STATUS), tmp_path / "executed.ipynb", {})
    assert capfd.readouterr().err == ""


@pytest.mark.notebook
def test_with_nothing_changed_reproduce_imports_only_the_method_and_nothing_heavy(checkout):
    checkout.make("reproduce")
    program = """
import sys
from repro.cli.make import figures
figures.main("reproduce")
print(*sys.modules, file=sys.stderr)
"""
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=checkout.root, capture_output=True, text=True, check=True
    )
    modules = set(process.stderr.split())
    assert modules.isdisjoint({"scipy", "papermill", "joblib", "matplotlib", "repro.collect", "repro.advise"})


@pytest.mark.notebook
def test_notebooks_fills_a_work_folder_and_merges_nothing(checkout):
    assert notebooks_run(checkout.make("notebooks", "WORK=my work")) == ["a", "b"]
    assert (checkout.root / "my work/cpu_usage/a/table1.csv").read_text() == "index,value\n0,1.234\n"
    assert not (checkout.root / "figures").exists()


@pytest.mark.notebook
def test_check_fails_on_a_stale_table_or_readme(checkout):
    checkout.make("reproduce")
    assert "agree with a fresh run" in checkout.make("check")
    (checkout.root / "figures/cpu_usage/table1.csv").write_text("index,value\n0,1.334\n")
    readme = checkout.root / "README.md"
    readme.write_text(readme.read_text().replace("it is 1.5", "it is 2.5"))

    output = checkout.make("check", fails=True)

    assert notebooks_run(output) == ["a", "b"]
    assert "figures/cpu_usage/table1.csv, line 2" in output
    assert "README.md, line" in output


@pytest.mark.notebook
def test_an_article_that_is_no_longer_true_is_never_written_and_fails_the_check(checkout):
    template = checkout.root / "notebooks/papers/article.md"
    template.write_text('{{ holds(results.tables["cpu_usage/table1"].value[0] < 2, "It is under two.") }}')
    checkout.make("reproduce")
    assert (checkout.root / "figures/RESULTS.md").read_text() == "It is under two."

    write_notebook(checkout.root, "a", CLAIM_CELL, parameters="scale = 2")
    assert 'words "It is under two."' in checkout.make("reproduce")
    page = (checkout.root / "figures/RESULTS.md").read_text()
    assert "2.468" in page
    assert "under two" not in page
    assert "Rewrite that in notebooks/papers/article.md" in checkout.make("check", fails=True)


@pytest.mark.notebook
@pytest.mark.skipif(not os.environ.get("REPRO_DATASETS"), reason="REPRO_DATASETS names no mirror")
def test_validate_writes_findings_on_public_data_that_reproduce_keeps(checkout):
    root = checkout.root
    cell = """
import pandas as pd
from benchmarks import validation
report = validation.AccuracyReport(out, "validation/v", "V", "public")
report.table("table1", pd.DataFrame({"value": [scale]}), "A table.")
report.headline("Size", f"It is {scale} m.")
"""
    write_notebook(root, "v", cell, parameters="scale = 1", folder="validation")
    assert "Read docs/accuracy.md" in checkout.make("validate")
    assert "(../figures/validation/table1.csv)" in (root / "docs/accuracy.md").read_text()

    assert "It is 2 m." in checkout.make("validate", "PARAMS=scale=2")
    checkout.make("reproduce")
    assert "make validate -->\n- **Size.** It is 1 m.\n<!-- end -->" in (root / "README.md").read_text()
    assert "\n- **Size.** It is 1 m.\n" in (root / "docs/accuracy.md").read_text()
    assert (root / "figures/validation/table1.csv").read_text() == "index,value\n0,1\n"
    assert "agree with a fresh run" in checkout.make("check")


@pytest.mark.parametrize(
    ("quick_status", "slow_status", "fails"),
    [(0, 0, False), (0, 5, False), (5, 0, False), (5, 5, True), (1, 0, True), (0, 1, True)],
)
def test_test_all_accepts_one_empty_set_but_no_failure(checkout, quick_status, slow_status, fails):
    """pytest exits with 1 when a test fails, and with 5 when it selects none."""
    (checkout.root / ".venv/bin/python").write_text(
        f'#!/bin/sh\necho "$@"\ncase "$*" in *"-n auto"*) exit {quick_status} ;; *) exit {slow_status} ;; esac\n'
    )
    output = checkout.make("--assume-old=.venv/ready-spark", "test-all", "ARGS=-k metrics", fails=fails)
    assert output.splitlines()[:2] == [
        "-m pytest -n auto -m not hadoop and not notebook and not slow -k metrics",
        "-m pytest -n 2 --dist loadfile -m hadoop or notebook or slow -k metrics",
    ]
