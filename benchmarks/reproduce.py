"""Time `make reproduce` and `repro --help` on two cores, as ratios to baselines from the same run."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
CORES = 2
REPEATS = 7  # of a command that takes under a second, whose time varies much
IMPORT_LIBRARIES = "import matplotlib.pyplot, numpy, pandas, scipy.stats, sklearn.svm, statsmodels.api"


@dataclass(frozen=True)
class Comparison:
    """Our time, a baseline's time, and the highest ratio of the two that passes."""

    name: str
    ours_s: float
    baseline_s: float
    max_ratio: float

    @property
    def ratio(self) -> float:
        return self.ours_s / self.baseline_s

    def __str__(self) -> str:
        times = f"{self.ours_s:.2f} s / {self.baseline_s:.2f} s"
        return f"{self.name}: {times} = {self.ratio:.3f} (limit {self.max_ratio})"


def time_command(*command: str | Path, cwd: Path = ROOT) -> float:
    """Return the seconds that a command takes. It does not see the variables of `make benchmark`."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "REPRO_"))
    }
    start = time.perf_counter()
    subprocess.run(command, cwd=cwd, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def median_time(*command: str | Path) -> float:
    """Return the median seconds of several runs of a short command."""
    return statistics.median(time_command(*command) for _ in range(REPEATS))


def copy_checkout(folder: Path) -> None:
    """Copy the checkout, so that the real figures stay as they are. The copy uses this environment."""
    for name in ("repro", "data", "notebooks", "figures"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("Makefile", "README.md", "pyproject.toml", "requirements.lock"):
        shutil.copy2(ROOT / name, folder)
    (folder / ".venv").symlink_to(sys.prefix)


def time_empty_notebooks(folder: Path, count: int) -> float:
    """Return the seconds that one papermill process takes for notebooks that only import the libraries."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(IMPORT_LIBRARIES)])
    nbformat.write(notebook, folder / "empty.ipynb")
    program = f"""
import papermill
for _ in range({count}):
    papermill.execute_notebook("empty.ipynb", "ran.ipynb", kernel_name="python3", language="python")
"""
    return time_command(sys.executable, "-c", program, cwd=folder)


def main() -> None:
    """Print each ratio, and fail if one is over its limit."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copy_checkout(folder)
        full_s = time_command("make", "reproduce", f"JOBS={CORES}", cwd=folder)
        executed = list(
            folder.glob("build/shipped/**/*.ipynb")
        )  # a notebook runs once on each of its campaigns
        empty_s = time_empty_notebooks(folder, len(executed))
        unchanged_s = time_command("make", "reproduce", f"JOBS={CORES}", cwd=folder)
    help_s = median_time(Path(sys.executable).with_name("repro"), "--help")
    pandas_s = median_time(sys.executable, "-c", "import pandas")

    comparisons = [
        Comparison("make reproduce / empty notebooks", full_s, empty_s, max_ratio=1.5),
        Comparison("with nothing changed / a full run", unchanged_s, full_s, max_ratio=0.05),
        Comparison("repro --help / import pandas", help_s, pandas_s, max_ratio=1),
    ]
    for comparison in comparisons:
        print(comparison)
    if any(comparison.ratio > comparison.max_ratio for comparison in comparisons):
        sys.exit(1)


if __name__ == "__main__":
    main()
