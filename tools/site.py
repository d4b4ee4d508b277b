"""`make site`: build the docs, the results and the executed notebooks into static HTML, with Sphinx.

The current folder must be a checkout. docs/conf.py has Sphinx's settings.
"""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from repro import files
from repro.errors import InputError, ReproError, needs_extra
from repro.reproduce import Task, run_notebooks
from tools import lessons

SOURCE = Path("build/site-source")  # it has the layout of the checkout, so that the pages' links work
SITE = Path("build/site")
PAPERS = Path("build/shipped")  # where `make reproduce` leaves the executed notebooks
# The headings of the site's menu, each with its pages. Sphinx fails if one is missing. Any other page of docs/
# is added to the last heading.
MENU = {
    "For a researcher": ["figures/RESULTS", "figures/small/*/RESULTS", "docs/papers", "docs/measuring"],
    "Rizvandi et al. 2012": ["notebooks/papers/cpu_usage/*"],
    "Pettijohn et al. 2014": ["notebooks/papers/uchampion/*", "notebooks/papers/neighbours/*"],
    "For an engineer": [
        "docs/replay",
        "docs/your_job",
        "notebooks/your_job",
        "docs/runs",
        "docs/clusters",
        "docs/aws",
    ],
    "For a teacher": ["docs/teaching", "notebooks/lessons/*"],
    "Data": ["data/README", "data/published/README", "data/logs/README"],
    "Reference": ["docs/api", "docs/auto", "docs/accuracy", "docs/architecture", "CHANGELOG"],
}


def build_site(jobs: int | None) -> Path:
    """Build the site from the results of `make reproduce`, and return its first page.

    `jobs` notebooks run at once, or one for each core.
    """
    with needs_extra("site"):
        import myst_nb  # noqa: F401

    shutil.rmtree(SOURCE, ignore_errors=True)
    _copy_pages()
    write_notebook_pages(jobs)
    _run_sphinx()
    first_page = SITE / "index.html"
    shutil.copy(SITE / "README.html", first_page)
    return first_page


def _copy_pages() -> None:
    """Copy the pages and the files that they link to, and add the menu to the README."""
    for folder in ("docs", "figures", "data/published", "data/logs"):
        shutil.copytree(folder, SOURCE / folder)
    for name in ("data/README.md", "CHANGELOG.md", "LICENSE", "CITATION.cff", "environment.yml"):
        shutil.copy(name, SOURCE / name)

    listed = {page for pages in MENU.values() for page in pages}
    other_docs = sorted({f"docs/{page.stem}" for page in Path("docs").glob("*.md")} - listed)
    blocks = [Path("README.md").read_text(encoding="utf-8")]
    for heading, pages in (MENU | {"Reference": MENU["Reference"] + other_docs}).items():
        lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {heading}", *pages, "```"]
        blocks.append("\n".join(lines))
    files.replace(SOURCE / "README.md", "\n\n".join(blocks))


def write_notebook_pages(jobs: int | None) -> None:
    """Copy the papers' executed notebooks, and run the lessons and the notebook for your own job."""
    for executed in PAPERS.glob("*/*.ipynb"):
        _publish(executed, SOURCE / "notebooks/papers" / executed.relative_to(PAPERS))

    # Anyone's answers may be saved in the checkout's copies, so the pages are of fresh ones.
    # A lesson may read a file that lies beside it.
    not_data = shutil.ignore_patterns("*.ipynb", "*.md", "solutions", ".*")
    shutil.copytree(lessons.LESSONS, SOURCE / lessons.LESSONS, ignore=not_data)
    copies = lessons.write_copies(SOURCE / lessons.LESSONS)
    your_job = Path("notebooks/your_job.ipynb")
    run_notebooks([Task(your_job, SOURCE / your_job), *(Task(copy, copy) for copy in copies)], jobs)
    for copy in copies:
        _publish(copy, copy)


def _publish(executed: Path, page: Path) -> None:
    """Copy an executed notebook, without the cells that are of no use on a page."""
    notebook = json.loads(executed.read_bytes())
    notebook["cells"] = [cell for cell in notebook["cells"] if _is_for_readers(cell)]
    files.replace(page, json.dumps(notebook))


def _is_for_readers(cell: dict[str, Any]) -> bool:
    """papermill's own cell holds this machine's paths, and an exercise's check has no answer to check."""
    is_injected = "injected-parameters" in cell["metadata"].get("tags", [])
    return not is_injected and not "".join(cell["source"]).startswith("course.check(")


def _run_sphinx() -> None:
    shutil.rmtree(SITE, ignore_errors=True)
    # -W turns a warning, such as one about a broken link, into a failure.
    options = ["-q", "-W", "-c", "docs", "-d", str(SOURCE / ".doctrees")]
    sphinx = subprocess.run([sys.executable, "-m", "sphinx", *options, str(SOURCE), str(SITE)], check=False)
    if sphinx.returncode != 0:
        raise ReproError("Sphinx found the faults above.")


def _read_jobs() -> int | None:
    """Read make's variable JOBS, if it is set."""
    text = os.environ.get("REPRO_JOBS", "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise InputError(f'JOBS is "{text}". Give a whole number above 0.')
    return int(text) if text else None


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("repro").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the kernels end too
    try:
        print(f"Open {build_site(_read_jobs())}.")
    except (ReproError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("\nStopped.")
