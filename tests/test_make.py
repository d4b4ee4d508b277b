"""The Makefile: what each target runs, and `make reproduce` with two small notebooks in real kernels.

test_installed.py has the rest of `repro reproduce` and `repro check`.
"""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from checkout import CLAIM_CELL, FIGURE_CELL, Checkout, write_notebook

from repro import ReproError
from repro.cli.main import parser
from repro.reproduce import execute

KERNEL_START_TIMEOUT_S = 120
AWKWARD = '-it\'s "a" $(shell touch made) $(touch made) `touch made`; $HOME *, #1 \\\n%'


@pytest.fixture
def checkout(tmp_path):
    checkout = Checkout(tmp_path / "my checkout", ["repro", "benchmarks", "data/cpu_usage", "data/published"])
    write_notebook(checkout.root, "a", CLAIM_CELL, parameters="scale = 1")
    write_notebook(checkout.root, "b", FIGURE_CELL)
    return checkout


@pytest.fixture
def makefile(tmp_path):
    """A checkout with only the Makefile, whose Python prints its arguments."""
    checkout = Checkout(tmp_path, [])
    (tmp_path / ".venv/bin/python").write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"\n")
    return checkout


def flags_of(makefile, *arguments):
    """The flags that a target gives to `repro`, as that reads them."""
    words = makefile.make(*arguments).split("\0")[:-1]
    assert words[:2] == ["-m", "repro"]
    return vars(parser().parse_args(words[2:]))


@pytest.mark.parametrize(
    ("target", "flag_of_variable"),
    [
        ("reproduce", {"TRACES": "traces", "PARAMS": "params", "ENCODING": "encoding", "COLUMNS": "columns"}),
        ("notebooks", {"WORK": "work", "TRACES": "traces"}),
        ("job", {"RUNS": "runs", "TARGET": "target", "FEATURES": "features", "JOB": "job", "AT": "grid"}),
        ("job", {"RUNS": "runs", "DEADLINE": "deadline_s", "PRICES": "prices", "NODES": "nodes"}),
        ("job", {"RUNS": "runs", "ENCODING": "encoding", "COLUMNS": "columns"}),
        ("measure", {"CAMPAIGN": "name", "SETTING": "setting", "OUT": "out", "JOB": "job"}),
        ("measure", {"HISTORY": "job_history"}),
    ],
)
def test_a_variables_text_reaches_its_flag_as_it_was_typed(makefile, target, flag_of_variable):
    texts = {variable: AWKWARD + variable for variable in flag_of_variable}
    flags = flags_of(makefile, target, *(f"{variable}={text}" for variable, text in texts.items()))
    for variable, text in texts.items():
        assert flags[flag_of_variable[variable]] in (text, [text], Path(text))
    assert not (makefile.root / "made").exists()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("reproduce JOBS=3 DECIMAL=,", {"jobs": 3, "decimal": ",", "out": None, "notebooks_only": False}),
        ("notebooks", {"notebooks_only": True, "work": None, "columns": []}),
        ("check JOBS=3", {"jobs": 3}),
        ("job RUNS=a PRICE=0.2 DECIMAL=,", {"price": 0.2, "decimal": ",", "job": None}),
        ("measure", {"name": "cpu_usage", "setting": "full", "seed": 0, "on": "local"}),
        ("measure SEED=4 CLOCK_GHZ=2.5 ON=hadoop", {"seed": 4, "clock_ghz": 2.5, "on": "hadoop"}),
        ("cluster", {"nodes": 2}),
        ("cluster NODES=3", {"nodes": 3}),
    ],
)
def test_the_other_variables_and_the_defaults(makefile, monkeypatch, line, expected):
    monkeypatch.setenv("COLUMNS", "80")  # the terminal's width
    flags = flags_of(makefile, *line.split())
    assert {name: flags[name] for name in expected} == expected


def test_a_variable_may_be_in_the_environment(makefile, monkeypatch):
    monkeypatch.setenv("TRACES", AWKWARD)
    assert flags_of(makefile, "reproduce")["traces"] == Path(AWKWARD)
    assert not (makefile.root / "made").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reproduce TRACE=data", "Unknown variable TRACE"),
        ("reproduce SEED=1", "Unknown variable SEED for this target"),
        ("job TARGET=minutes", "Name your runs too"),
    ],
)
def test_a_wrong_or_missing_variable_runs_nothing(makefile, line, cause):
    output = makefile.make(*line.split(), fails=True)
    assert cause in output
    assert "\0" not in output


@pytest.mark.parametrize(
    ("quick_status", "slow_status", "fails"),
    [(0, 0, False), (0, 5, False), (5, 0, False), (5, 5, True), (1, 0, True), (0, 1, True)],
)
def test_test_all_accepts_one_empty_set_but_no_failure(makefile, quick_status, slow_status, fails):
    """pytest exits with 1 when a test fails, and with 5 when it selects none."""
    (makefile.root / ".venv/bin/python").write_text(
        f'#!/bin/sh\necho "$@"\ncase "$*" in *"-n auto"*) exit {quick_status} ;; *) exit {slow_status} ;; esac\n'
    )
    output = makefile.make("--assume-old=.venv/ready-spark", "test-all", "ARGS=-k metrics", fails=fails)
    assert output.splitlines()[:2] == [
        "-m pytest -n auto -m not hadoop and not notebook and not slow -k metrics",
        "-m pytest -n 2 --dist loadfile -m hadoop or notebook or slow -k metrics",
    ]


def notebooks_run(output):
    return sorted(re.findall(r"Running \S+/(\w+)\.ipynb", output))


@pytest.mark.notebook
def test_reproduce_prints_the_verdicts_and_then_has_nothing_heavy_to_load(checkout):
    output = checkout.make("reproduce")
    assert notebooks_run(output) == ["a", "b"]
    assert re.search(r"(?s)reproduced +It is small: it is 1\.5.*figures/RESULTS\.md", output)

    program = "import sys; from repro.cli.main import main; main(['reproduce']); print(*sys.modules)"
    again = subprocess.run(
        [sys.executable, "-c", program], cwd=checkout.root, capture_output=True, text=True, check=True
    )
    assert notebooks_run(again.stderr) == []
    heavy = {"scipy", "papermill", "joblib", "matplotlib", "repro.collect.jobs", "repro.advise"}
    assert heavy.isdisjoint(again.stdout.split())


@pytest.mark.notebook
@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("1 / 0", "b.ipynb failed in cell [3] with ZeroDivisionError"),
        ("raise SystemExit(0)", "b.ipynb stopped before its last cell"),
        ("import os; os._exit(1)", "The kernel died"),
    ],
)
def test_a_notebook_that_does_not_reach_its_end_is_an_error(tmp_path, cell, cause):
    with pytest.raises(ReproError, match=re.escape(cause)):
        execute(write_notebook(tmp_path, "b", cell, "pass"), tmp_path / "executed.ipynb", {"out": "here"})
    if "ZeroDivisionError" in cause:
        assert "division by zero" in (tmp_path / "executed.ipynb").read_text()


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
@pytest.mark.skipif(not os.environ.get("REPRO_DATASETS"), reason="REPRO_DATASETS names no mirror")
def test_validate_writes_findings_on_public_data(checkout):
    root = checkout.root
    cell = """
import pandas as pd
from benchmarks import validation
report = validation.AccuracyReport(out, "validation/v", "V", "public")
report.table("table1", pd.DataFrame({"value": [scale]}), "A table.")
report.headline("One job", f"It is {scale} m.")
report.headline("Size", "This is only on the page.")
"""
    write_notebook(root, "v", cell, parameters="scale = 1", folder="validation")
    assert "Read docs/accuracy.md" in checkout.make("validate")
    assert "(../figures/validation/table1.csv)" in (root / "docs/accuracy.md").read_text()

    assert "It is 2 m." in checkout.make("validate", "PARAMS=scale=2")
    assert "make validate -->\n- **One job.** It is 1 m.\n<!-- end -->" in (root / "README.md").read_text()
    assert "\n- **One job.** It is 1 m.\n- **Size.** This" in (root / "docs/accuracy.md").read_text()
    assert (root / "figures/validation/table1.csv").read_text() == "index,value\n0,1\n"
