"""`repro reproduce` and `repro new`, which need no checkout: the package carries the notebooks and traces."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from repro import files
from repro.bundle import ROOT
from repro.cli import options
from repro.errors import InputError

MARK = ".repro-results"  # in a folder that we may write into again
EXAMPLE, EXAMPLE_COPY = "../data/uchampion/runs.csv", "example_runs.csv"


def add_to(commands: Any) -> None:
    add = options.command(
        commands, "reproduce", "regenerate the papers' results, and print the verdicts", reproduce
    ).add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="a new folder, or one of an earlier run")
    add("--traces", type=Path, metavar="DIR", help="your own campaigns, in place of the shipped ones")
    add(
        "--param",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a notebook parameter, such as seed=1",
    )
    add("--jobs", type=options.positive(int), metavar="N", help="notebooks run at once (all cores)")

    add = options.command(
        commands, "new", "make a working copy of the notebook for your own job", new
    ).add_argument
    add("folder", type=Path, metavar="DIR")
    add("--lessons", action="store_true", help="copy the students' lessons instead")


def reproduce(given: argparse.Namespace) -> None:
    from joblib import Parallel, delayed

    from repro.report import requests, results
    from repro.report.notebooks import run_notebook

    out = given.out.expanduser()
    wanted = requests.for_papers(ROOT, given.traces, options.single("--param", given.param), "--param")
    if out.exists() and not (out / MARK).exists() and any(out.iterdir()):
        raise InputError(f"{out} holds other files. Choose a new or empty folder.")
    earlier = (out / MARK).read_text(encoding="utf-8") if (out / MARK).exists() else ""
    files.replace(out / MARK, earlier)
    sections = [out / "notebooks" / notebook.parent.name / notebook.stem for notebook in wanted]
    print(f"Running {len(wanted)} notebooks.", file=sys.stderr)
    Parallel(given.jobs or -1, batch_size=1)(
        delayed(run_notebook)(notebook, section.absolute(), wanted[notebook]["parameters"])
        for notebook, section in zip(wanted, sections, strict=True)
    )
    claims = results.read_claims(sections)
    made = results.merge(sections, claims)
    for name, content in made.items():
        files.replace(out / name, content)
    for stale in set(earlier.splitlines()) - made.keys():
        if (out / stale).resolve().is_relative_to(out.resolve()):
            (out / stale).unlink(missing_ok=True)
    files.replace(out / MARK, "\n".join(made))
    print(results.summary(sections, claims, out, out / "notebooks"))
    print("The claims that rest on public data are judged by `make validate`, in a clone.")


def new(given: argparse.Namespace) -> None:
    folder, notebook = given.folder.expanduser(), ROOT / "notebooks/your_job.ipynb"
    copies = {notebook.name: notebook, EXAMPLE_COPY: notebook.parent / EXAMPLE}
    if given.lessons:
        copies = {path.name: path for path in sorted(ROOT.glob("notebooks/lessons/*.ipynb"))}
    for name in (name for name in copies if (folder / name).exists()):
        raise InputError(f"{folder / name} exists already, and is left as it is. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in copies.items():
        (folder / name).write_bytes(source.read_bytes().replace(EXAMPLE.encode(), EXAMPLE_COPY.encode()))
    print(f"Open {folder / next(iter(copies))} in Jupyter.")
    if not find_spec("jupyterlab"):
        print(
            'JupyterLab comes with the extra "lab", or by: pip install jupyterlab ipywidgets', file=sys.stderr
        )
