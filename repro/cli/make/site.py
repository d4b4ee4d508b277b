"""The entry point of `make site`: build the docs, the results and the executed notebooks into static HTML."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from repro import files
from repro.cli.exits import command_context
from repro.cli.make.figures import README, SHIPPED_WORK, read_jobs, reproduce
from repro.errors import ReproError, needs_extra
from repro.reproduce import Task, run_notebooks

SOURCE = Path("build/site-source")  # it has the layout of the checkout, so that the pages' links work
SITE = Path("build/site")
# The headings of the site's menu, each with its pages.
MENU = {
    "Results": ["figures/RESULTS", "figures/small/*/RESULTS"],
    "Lessons": ["notebooks/lessons/*"],
    "Manual": ["docs/*", "notebooks/your_job"],
    "Rizvandi et al. 2012": ["notebooks/papers/cpu_usage/*"],
    "Pettijohn et al. 2014": ["notebooks/papers/uchampion/*", "notebooks/papers/neighbours/*"],
    "Data": ["data/published/README", "data/logs/README"],
}


def build_site() -> Path:
    """Bring the results up to date, and build the site. The current folder must be a checkout.

    Returns:
        The site's first page.

    Raises:
        ReproError: the extra "site" is not installed, a notebook failed, or Sphinx gave a warning.
    """
    with needs_extra("site"):
        import myst_nb  # noqa: F401

    reproduce(traces=None, parameters={})
    shutil.rmtree(SOURCE, ignore_errors=True)
    _copy_pages()
    _copy_paper_notebooks()
    # The lessons are the students' copies, which have no solutions.
    notebooks = [Path("notebooks/your_job.ipynb"), *sorted(Path("notebooks/lessons").glob("*.ipynb"))]
    run_notebooks([Task(notebook, SOURCE / notebook) for notebook in notebooks], read_jobs())
    _run_sphinx()
    first_page = SITE / "index.html"
    shutil.copy(SITE / "README.html", first_page)
    return first_page


def _copy_pages() -> None:
    """Copy the pages and the files that they link to, and add the menu to the README."""
    for folder in ("docs", "figures", "data/published", "data/logs"):
        shutil.copytree(folder, SOURCE / folder)
    for name in ("LICENSE", "CITATION.cff", "environment.yml"):
        shutil.copy(name, SOURCE)

    blocks = [README.read_text(encoding="utf-8")]
    for heading, pages in MENU.items():
        lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {heading}", *pages, "```"]
        blocks.append("\n".join(lines))
    files.replace(SOURCE / README, "\n\n".join(blocks))


def _copy_paper_notebooks() -> None:
    """Copy the executed notebooks, without the cell in which papermill set this machine's paths."""
    for executed in SHIPPED_WORK.glob("*/*.ipynb"):
        notebook = json.loads(executed.read_bytes())
        notebook["cells"] = [
            cell
            for cell in notebook["cells"]
            if "injected-parameters" not in cell["metadata"].get("tags", [])
        ]
        files.replace(SOURCE / "notebooks/papers" / executed.relative_to(SHIPPED_WORK), json.dumps(notebook))


def _run_sphinx() -> None:
    shutil.rmtree(SITE, ignore_errors=True)
    # -W turns a warning, such as one about a broken link, into a failure.
    options = ["-q", "-W", "-c", "docs", "-d", str(SOURCE / ".doctrees")]
    sphinx = subprocess.run([sys.executable, "-m", "sphinx", *options, str(SOURCE), str(SITE)], check=False)
    if sphinx.returncode != 0:
        raise ReproError("Sphinx found the faults above.")


if __name__ == "__main__":
    with command_context():
        print(f"Open {build_site()}.")
