"""A copy of the checkout in which a test can run make, and small notebooks to put in it."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
MAKE_TIMEOUT_S = 900

# A cell that saves a table and judges a claim. Its notebook needs the parameter `scale`.
CLAIM_CELL = """
import numpy as np
import pandas as pd
from repro.metrics import Estimate
from repro.report import Report
report = Report(out, "cpu_usage/a", "A")
report.table("table1", pd.DataFrame({"value": [scale * 1.234]}), "A table.")
ours = {"it": Estimate(scale * 1.5, np.full(100, scale * 1.5))}
report.claim("small", "It is small", ours, below=2, paper="1", rule="r", settle="s")
"""
# A cell that saves the path of its traces as a figure, so that a test can read what it was given.
FIGURE_CELL = """
from pathlib import Path
Path(out, "fig1.png").write_text(traces)
"""


def write_notebook(root, name, *cells, parameters="", folder="papers/cpu_usage"):
    """Write a notebook that declares `traces`, `out` and these parameters, and return its path."""
    parameters_cell = nbformat.v4.new_code_cell(
        f'traces = ""\nout = ""\n{parameters}', metadata={"tags": ["parameters"]}
    )
    code_cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
    notebook = nbformat.v4.new_notebook(cells=[parameters_cell, *code_cells])
    notebook.metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    path = root / f"notebooks/{folder}/{name}.ipynb"
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)
    return path


class Checkout:
    def __init__(self, root, folders=("repro", "benchmarks", "data", "notebooks")):
        self.root = root
        for name in folders:
            shutil.copytree(ROOT / name, root / name)
        for name in ("Makefile", "README.md", "pyproject.toml", "requirements.lock", "requirements-dev.lock"):
            shutil.copy2(ROOT / name, root)
        # The copy uses the tests' own environment.
        python = root / ".venv/bin/python"
        python.parent.mkdir(parents=True)
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        python.chmod(0o755)
        for name in ("ready", "ready-dev"):
            (root / ".venv" / name).touch()

    def start(self, *arguments):
        """Start make as a terminal would, in a process group of its own."""
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MAKE", "REPRO_")) or name == "REPRO_DATASETS"
        }
        # Under `make test &` this process ignores SIGINT, and make must not inherit that.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return subprocess.Popen(
                ["make", *arguments],
                cwd=self.root,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                process_group=0,
            )
        finally:
            signal.signal(signal.SIGINT, handler)

    def make(self, *arguments, fails=False):
        """Run make, check that it succeeds or fails as expected, and return what it printed."""
        process = self.start(*arguments)
        output, _ = process.communicate(timeout=MAKE_TIMEOUT_S)
        assert (process.returncode != 0) == fails, output
        assert "Traceback" not in output, output
        return output

    def files(self, folder):
        """Return the content of every file below a folder, by path."""
        return {path: path.read_bytes() for path in (self.root / folder).rglob("*") if path.is_file()}
