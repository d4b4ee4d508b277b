"""The commands that run or copy notebooks. The package carries those and the traces, so most need no clone."""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from repro import files
from repro.cli import flags
from repro.cli.flags import Flag, command
from repro.cli.output import note
from repro.errors import InputError

JOB_NOTEBOOK = "notebooks/your_job.ipynb"
# How that notebook names its example table, in the package and in a user's copy.
EXAMPLE_TABLE = "../data/uchampion/runs.csv"
EXAMPLE_TABLE_COPY = "example_runs.csv"


@command(
    "reproduce",
    "regenerate the papers' results, and print the verdicts",
    Flag("--out DIR", "a new folder, or one of an earlier run (in a clone, as `make reproduce`)", type=Path),
    Flag("--traces PATH", "your own campaigns or runs table, in place of the shipped traces", type=Path),
    flags.TABLE,
    flags.PARAMETERS,
    flags.JOBS,
    Flag("--work DIR", "another folder for the executed notebooks and the results of each", type=Path),
    Flag("--notebooks-only", "leave the results of the notebooks unmerged in that folder"),
)
def reproduce(args: Namespace) -> None:
    from repro.reproduce import reproduce

    summary = reproduce(
        args.out,
        args.work,
        args.traces,
        flags.table_options(args),
        flags.parameters(args),
        "--params" if args.params else "--param",
        args.jobs,
        args.notebooks_only,
    )
    print(summary)


@command("check", "in a clone, fail if figures/ or the README differs from a fresh run", flags.JOBS)
def check(args: Namespace) -> None:
    from repro.reproduce import check

    print(check(args.jobs))


@command(
    "new",
    "copy the students' lessons (--lessons), or the notebook for your own job",
    Flag("folder DIR", "where the copies go", type=Path),
    Flag("--lessons", "copy the students' lessons, in place of the notebook for a job"),
)
def new(args: Namespace) -> None:
    if args.lessons:
        sources = {lesson.name: lesson for lesson in sorted(files.ROOT.glob("notebooks/lessons/*.ipynb"))}
    else:
        notebook = files.ROOT / JOB_NOTEBOOK
        sources = {notebook.name: notebook, EXAMPLE_TABLE_COPY: notebook.parent / EXAMPLE_TABLE}
    copies = {}
    for name, source in sources.items():
        content = source.read_bytes().replace(EXAMPLE_TABLE.encode(), EXAMPLE_TABLE_COPY.encode())
        copies[args.folder.expanduser() / name] = content
    _create_all(copies)
    print(f"Open {next(iter(copies))} in Jupyter.")
    if not find_spec("jupyterlab"):
        note('JupyterLab comes with the extra "lab", or by: pip install jupyterlab')


def _create_all(contents: dict[Path, bytes]) -> None:
    """Write all the files or none. One that has its content already may be from a try that was killed."""
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists already, and is left as it is. Choose another folder.")
    missing = [path for path in contents if not path.exists()]
    try:
        for path in missing:
            files.replace(path, contents[path])
    except BaseException:
        for path in missing:
            path.unlink(missing_ok=True)
        raise
