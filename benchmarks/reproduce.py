"""The speed of `make reproduce` and of `repro --help`, as ratios to baselines in the same run. It uses two cores."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
LIBRARIES = "import matplotlib.pyplot, numpy, pandas, scipy.stats, sklearn.svm, statsmodels.api"


def seconds(*command: object, cwd: Path = ROOT) -> float:
    environment = {name: value for name, value in os.environ.items() if not re.match("MAKE|REPRO_", name)}
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=cwd, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def copy_of_checkout(folder: Path) -> Path:
    """It borrows this environment, and leaves the real figures alone."""
    for name in ("repro", "data", "notebooks", "figures"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("Makefile", "README.md", "pyproject.toml", "requirements.lock"):
        shutil.copy2(ROOT / name, folder)
    (folder / ".venv").symlink_to(sys.prefix)
    return folder


def empty_notebooks_s(folder: Path, count: int) -> float:
    """One papermill process runs them one after another."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(LIBRARIES)])
    nbformat.write(notebook, folder / "empty.ipynb")
    run = "papermill.execute_notebook('empty.ipynb', 'ran.ipynb', kernel_name='python3', language='python')"
    return seconds(sys.executable, "-c", f"import papermill\nfor _ in range({count}): {run}", cwd=folder)


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as name:
        folder = copy_of_checkout(Path(name))
        baseline_s = empty_notebooks_s(folder, len(list(folder.glob("notebooks/papers/*/*.ipynb"))))
        full_s, again_s = (seconds("make", "reproduce", "JOBS=2", cwd=folder) for _ in range(2))
    commands = [Path(sys.executable).with_name("repro"), "--help"], [sys.executable, "-c", "import pandas"]
    help_s, pandas_s = (statistics.median(seconds(*command) for _ in range(7)) for command in commands)
    rows = [
        ("make reproduce / empty notebooks", full_s, baseline_s, 4),
        ("with nothing changed / a full run", again_s, full_s, 0.05),
        ("repro --help / import pandas", help_s, pandas_s, 1),
    ]
    for what, ours, baseline, limit in rows:
        print(f"{what}: {ours:.2f} s / {baseline:.2f} s = {ours / baseline:.3f} (limit {limit})")
    sys.exit(any(ours / baseline > limit for _, ours, baseline, limit in rows))


if __name__ == "__main__":
    main()
