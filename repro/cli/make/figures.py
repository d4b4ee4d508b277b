"""The entry point of `make reproduce`, `make check` and `make notebooks`. Its argument names the target.

They work in a checkout, which must be the current folder. No result is written unless every notebook has succeeded.
"""

import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from repro.cli.exits import command_context
from repro.cli.make.differences import find_differences
from repro.cli.reproduce import summary, write_files
from repro.errors import InputError, ReproError
from repro.reproduce import ARTICLE, Reproduction, Task, gather, paper_tasks, run_notebooks

CHECKOUT = Path()
README = Path("README.md")
README_BLOCK = re.compile(r"(?s)(?<=<!-- verdicts: written by make reproduce -->\n).*?(?=<!-- end -->)")
FIGURES = Path("figures")
VALIDATION_FIGURES = FIGURES / "validation"  # `make validate` writes these

# A work folder holds the executed notebooks, and the results of each before they are gathered.
SHIPPED_WORK = Path("build/shipped")
CHECK_WORK = Path("build/check")
WORK_DIGEST_LENGTH = 6  # enough to tell one user's work folders apart


def read_path(variable: str) -> Path | None:
    """Read a make variable that names a file or a folder. The result is None if it is not set."""
    text = os.environ.get(f"REPRO_{variable}")
    return Path(text) if text else None


def read_parameters() -> dict[str, str]:
    """Read PARAMS, as the text of each notebook parameter by name."""
    text = os.environ.get("REPRO_PARAMS", "")
    try:
        return dict(word.split("=", 1) for word in shlex.split(text))
    except ValueError:
        example = "PARAMS=\"seed=1 terms='mappers + reducers'\""
        raise InputError(f'PARAMS is "{text}". Write it like {example}.') from None


def read_jobs() -> int | None:
    """Read JOBS, the number of notebooks that run at once. The result is None if it is not set."""
    text = os.environ.get("REPRO_JOBS", "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) == 0:
        raise InputError(f'JOBS is "{text}". Give a whole number above 0.')
    return int(text)


def work_folder(traces: Path | None, parameters: Mapping[str, str]) -> Path:
    """Name a folder below build/ for a choice of traces and parameters, so that none overwrites another's results."""
    if not traces and not parameters:
        return SHIPPED_WORK
    source = (traces or Path("data")).expanduser().resolve()
    choice = repr((source, sorted(parameters.items())))
    digest = hashlib.sha256(choice.encode()).hexdigest()[:WORK_DIGEST_LENGTH]
    name = re.sub(r"[^a-zA-Z0-9_]+", "-", source.name)
    return Path("build", f"{name}-{digest}")


def run_papers(work: Path, traces: Path | None, parameters: Mapping[str, str]) -> list[Task]:
    """Run those of the papers' notebooks that are not up to date, and return the tasks of all."""
    names = ("decimal", "encoding", "columns")
    table_options = {name: os.environ.get(f"REPRO_{name.upper()}") or None for name in names}
    tasks = paper_tasks(CHECKOUT, work, traces, table_options, parameters, "PARAMS")
    run_notebooks(tasks, read_jobs())
    return tasks


def reproduce(traces: Path | None, parameters: Mapping[str, str]) -> str:
    """Bring figures/ and the README up to date or, with other traces or parameters, a folder below build/."""
    work = work_folder(traces, parameters)
    tasks = run_papers(work, traces, parameters)
    if work == SHIPPED_WORK:
        figures = FIGURES
        reproduction = gather(tasks, Path(ARTICLE))
        write_files(CHECKOUT, _checkout_files(reproduction))
    else:
        figures = work / "figures"
        reproduction = gather(tasks, template=None)
        shutil.rmtree(figures, ignore_errors=True)  # or a figure that the traces no longer give would stay
        write_files(figures, reproduction.files)
    return summary(reproduction, figures, work, with_findings=traces is not None)


def check() -> str:
    """Run all the papers' notebooks again, and compare their results with figures/ and the README.

    Raises:
        ReproError: they differ by more than rounding, or no longer bear out the article.
    """
    if not README_BLOCK.search(README.read_text(encoding="utf-8")):
        raise ReproError(f"{README} has lost the comments that mark its block of verdicts.")
    shutil.rmtree(CHECK_WORK, ignore_errors=True)
    reproduction = gather(run_papers(CHECK_WORK, None, {}), Path(ARTICLE))
    if reproduction.outdated:
        raise ReproError(reproduction.outdated)

    fresh = _checkout_files(reproduction)
    kept = {str(README): README.read_bytes()}
    for path in FIGURES.rglob("[!.]*"):
        if path.is_file() and path.parent != VALIDATION_FIGURES:
            kept[str(path)] = path.read_bytes()
    differences = find_differences(fresh, kept)
    if differences:
        lines = "\n".join(differences)
        raise ReproError(f"The kept results differ from a fresh run. `make reproduce` renews them.\n{lines}")
    return f"{FIGURES}/ and {README} agree with a fresh run ({len(fresh)} files)."


def _checkout_files(reproduction: Reproduction) -> dict[str, bytes]:
    """Lay out figures/ and the README by their paths in the checkout."""
    block = f"{reproduction.results.verdicts()}\n"
    readme = README_BLOCK.sub(lambda _: block, README.read_text(encoding="utf-8"))  # so that backslashes stay
    contents = {f"{FIGURES}/{name}": content for name, content in reproduction.files.items()}
    return contents | {str(README): readme.encode()}


def main(target: str) -> None:
    """Do the work of one of the three targets."""
    if target == "check":
        print(check())
        return
    traces = read_path("TRACES")
    parameters = read_parameters()
    if target == "reproduce":
        print(reproduce(traces, parameters))
    else:
        run_papers(read_path("WORK") or work_folder(traces, parameters), traces, parameters)


if __name__ == "__main__":
    with command_context():
        main(sys.argv[1])
