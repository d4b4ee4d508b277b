"""Run the papers' notebooks through papermill, and then gather what they saved into the page of results.

Each notebook computes in its own kernel process. One whose inputs are unchanged since its last run is skipped.
"""

import ast
import contextlib
import hashlib
import json
import logging
import math
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import psutil

from repro import files
from repro.article import SKIPPED_FILE, OutdatedArticleError, Results, article, as_csv, short_page
from repro.errors import InputError, MissingRunsError, ReproError, choices
from repro.tables.reading import read_runs
from repro.traces import find_campaigns, find_table

# The campaigns that each folder of notebooks reads. The first that is there gives the main results.
CAMPAIGNS = {
    "cpu_usage": ["yarn_large", "cpu_usage", "yarn"],
    "uchampion": ["cpus", "uchampion"],
    "neighbours": ["neighbours"],
}
SMALL = "small"  # The results of each other campaign go to a folder of its name, below this one.
ARTICLE = "notebooks/papers/article.md"
RESERVED_PARAMETERS = {"traces", "table_options", "out"}  # These are set for the user.

CHECKOUT = Path()
README = Path("README.md")
README_BLOCK = re.compile(r"(?s)(?<=<!-- verdicts: written by make reproduce -->\n).*?(?=<!-- end -->)")
FIGURES = Path("figures")
VALIDATION_FIGURES = FIGURES / "validation"  # `make validate` writes these
MANIFEST = (
    ".repro-results"  # marks any other folder of results as ours, and lists the files that we wrote there
)
VERDICT_WIDTH = 15  # the longest verdict and a space
# A work folder holds the executed notebooks, and the results of each before they are gathered.
SHIPPED_WORK = Path("build/shipped")
CHECK_WORK = Path("build/check")
WORK_DIGEST_LENGTH = 6  # enough to tell one user's work folders apart
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)")
# Tables have four significant digits, and the last one may be rounded the other way on another machine.
ROUNDING_TOLERANCE = 1.001e-3

PACKAGE = Path(__file__).parent
DIGEST_FILE = "inputs.sha256"  # in a results folder: the digest of the inputs that gave those results
KILL_INTERVAL_S = 0.1  # after Ctrl-C, how often to look for a kernel that was still starting
KERNEL_ENVIRONMENT = {
    # Use this environment's Python, not a kernel that the user once registered.
    "JUPYTER_PREFER_ENV_PATH": "1",
    # Notebooks run side by side, and a sum must not depend on the number of cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Import this copy of the package, even if another one is installed.
    "PYTHONPATH": str(Path(__file__).parents[1]),
}
# ipykernel logs its own shutdown as an error. On a busy machine it may also close its sockets before it has sent its
# last status, and tornado then logs a traceback. An error in a cell reaches us by another way.
QUIET_KERNEL = (
    "--log-level=CRITICAL",
    "--IPKernelApp.exec_lines=__import__('logging').getLogger('tornado').setLevel('CRITICAL')",
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """A notebook to run.

    Attributes:
        notebook: the .ipynb file.
        executed: where the copy with the outputs goes.
        parameters: values that replace the notebook's defaults.
        inputs: the files and folders that it reads, other than the method's code and data/published/.
        out: where it saves its results. A task without one is never up to date, so it always runs.
        small_campaign: the name of its campaign, unless that gives the main results.
    """

    notebook: Path
    executed: Path
    parameters: Mapping[str, Any] = field(default_factory=dict)
    inputs: Sequence[Path] = ()
    out: Path | None = None
    small_campaign: str = ""


@dataclass(frozen=True)
class Reproduction:
    """The outcome of a run of the papers' notebooks.

    Attributes:
        results: the main results.
        files: RESULTS.md, claims.csv and each figure and table, by its path in the folder of results.
        outdated: why RESULTS.md is a short page although it should be the article, or "".
    """

    results: Results
    files: dict[str, bytes]
    outdated: str = ""


def reproduce(
    out: Path | None = None,
    work: Path | None = None,
    traces: Path | None = None,
    table_options: Mapping[str, Any] | None = None,
    parameters: Mapping[str, str] | None = None,
    flag: str = "--param",
    jobs: int | None = None,
    notebooks_only: bool = False,
) -> str:
    """Bring the results up to date, and sum them up. None is written unless every notebook has succeeded.

    The arguments are the flags of `repro reproduce`. Without `out`, the results go to a clone's figures/ and README
    or, with other traces or parameters, to a folder below build/.
    """
    parameters = parameters or {}
    is_shipped = not traces and not parameters
    if out:
        root, figures = files.ROOT, out.expanduser()
        work = work or figures / "notebooks"
    elif files.in_clone():
        root = CHECKOUT
        work = work or work_folder(traces, parameters)
        figures = FIGURES if is_shipped else work_folder(traces, parameters) / FIGURES
    else:
        raise InputError("Name a folder for the results, as in: repro reproduce --out results")
    tasks = paper_tasks(root, work.expanduser(), traces, table_options or {}, parameters, flag)
    if out and not (figures / MANIFEST).exists():
        if figures.exists() and any(figures.iterdir()):
            raise InputError(f"{figures} holds other files. Choose a new or empty folder.")
        files.replace(figures / MANIFEST, "")  # so that the folder can be used again if a notebook fails

    run_notebooks(tasks, jobs)
    whereabouts = f"The executed notebooks are in {work}/."
    if notebooks_only:
        return whereabouts
    reproduction = gather(tasks, root / ARTICLE if is_shipped else None)
    if is_shipped and not out:
        write_files(CHECKOUT, _checkout_files(reproduction))
    else:
        _replace_results(figures, reproduction.files)
    return f"{_summary(reproduction, figures, with_findings=traces is not None)}\n{whereabouts}"


def check(jobs: int | None = None) -> str:
    """Run all the papers' notebooks again, and raise unless a clone's figures/, README and article agree with them."""
    if not files.in_clone():
        raise InputError("This checks the results that a clone keeps, so run it at the top of one.")
    if not README_BLOCK.search(README.read_text(encoding="utf-8")):
        raise ReproError(f"{README} has lost the comments that mark its block of verdicts.")
    shutil.rmtree(CHECK_WORK, ignore_errors=True)
    tasks = paper_tasks(CHECKOUT, CHECK_WORK, None, {}, {}, "")
    run_notebooks(tasks, jobs)
    reproduction = gather(tasks, Path(ARTICLE))
    if reproduction.outdated:
        raise ReproError(reproduction.outdated)

    fresh = _checkout_files(reproduction)
    kept = {
        str(path): path.read_bytes()
        for path in [README, *FIGURES.rglob("[!.]*")]
        if path.is_file() and path.parent != VALIDATION_FIGURES
    }
    if differences := "\n".join(find_differences(fresh, kept)):
        raise ReproError(
            f"The kept results differ from a fresh run. `make reproduce` renews them.\n{differences}"
        )
    return f"{FIGURES}/ and {README} agree with a fresh run ({len(fresh)} files)."


def work_folder(traces: Path | None, parameters: Mapping[str, str]) -> Path:
    """Name a folder below build/ for a choice of traces and parameters, so that none overwrites another's results."""
    if not traces and not parameters:
        return SHIPPED_WORK
    source = (traces or Path("data")).expanduser().resolve()
    choice = repr((source, sorted(parameters.items())))
    digest = hashlib.sha256(choice.encode()).hexdigest()[:WORK_DIGEST_LENGTH]
    name = re.sub(r"[^a-zA-Z0-9_]+", "-", source.name)
    return Path("build", f"{name}-{digest}")


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write each file whole. One that already has its content keeps its date."""
    for name, content in contents.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != content:
            files.replace(path, content)


def _replace_results(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write the results, and delete those of the earlier run that no notebook makes any more."""
    manifest = folder / MANIFEST
    earlier_names = manifest.read_text(encoding="utf-8").splitlines() if manifest.exists() else []
    write_files(folder, contents)
    for name in set(earlier_names) - contents.keys():
        path = folder / name
        if path.resolve().is_relative_to(folder.resolve()):  # the manifest may have been edited
            path.unlink(missing_ok=True)
    files.replace(manifest, "\n".join(contents))


def _checkout_files(reproduction: Reproduction) -> dict[str, bytes]:
    """Lay out figures/ and the README by their paths in the checkout."""
    block = f"{reproduction.results.verdicts()}\n"
    readme = README_BLOCK.sub(lambda _: block, README.read_text(encoding="utf-8"))  # so that backslashes stay
    contents = {f"{FIGURES}/{name}": content for name, content in reproduction.files.items()}
    return contents | {str(README): readme.encode()}


def _summary(reproduction: Reproduction, figures: Path, *, with_findings: bool) -> str:
    """Sum up a run for a terminal. On a user's own jobs, the findings are the main results."""
    results = reproduction.results
    lines = []
    for paper, claims in results.claims_table().groupby("paper", sort=False):
        lines += ["", paper]
        for row in claims.astype(object).fillna("").itertuples():
            doubt = row.doubt and f", but {row.doubt}"
            lines.append(f"  {row.verdict:<{VERDICT_WIDTH}} {row.claim}: {row.our_value}{doubt}")
    if with_findings and results.findings:
        lines += ["", "Findings", *(f"  {finding}" for finding in results.findings)]
    lines += ["", *results.remarks()]
    if reproduction.outdated:
        lines.append(f"{reproduction.outdated} Until then, RESULTS.md is a short page of the new results.")
    lines.append(f"Read {figures}/RESULTS.md. Every verdict and its rule is in {figures}/claims.csv.")
    return "\n".join(lines)


def find_differences(fresh: Mapping[str, bytes], kept: Mapping[str, bytes]) -> list[str]:
    """Name each kept file that is missing, is left over, or differs from a fresh one by more than rounding.

    A picture only has to exist, because its pixels vary between platforms.
    """
    messages = [f"{name} is missing" for name in fresh.keys() - kept.keys()]
    messages += [f"{name} is made by no notebook: delete it" for name in kept.keys() - fresh.keys()]
    for name in fresh.keys() & kept.keys():
        if name.endswith(".png"):
            continue
        texts = (each[name].decode(errors="replace").splitlines() for each in (fresh, kept))
        for number, (fresh_line, kept_line) in enumerate(zip_longest(*texts, fillvalue="(no line)"), start=1):
            if not _lines_agree(fresh_line, kept_line):
                messages.append(f"{name}, line {number}:\n  kept:  {kept_line}\n  fresh: {fresh_line}")
                break
    return sorted(messages)


def _lines_agree(first: str, second: str) -> bool:
    """Tell whether two lines have the same words, and numbers that differ by rounding at most."""
    # The split puts the words at the even positions, and the numbers at the odd ones.
    first_parts = NUMBER.split(first)
    second_parts = NUMBER.split(second)
    if first_parts[::2] != second_parts[::2]:
        return False
    return all(map(_numbers_agree, first_parts[1::2], second_parts[1::2]))


def _numbers_agree(first: str, second: str) -> bool:
    is_count = "." not in first and "." not in second
    if is_count:
        return first == second
    return math.isclose(float(first), float(second), rel_tol=ROUNDING_TOLERANCE)


def paper_tasks(
    root: Path,
    work: Path,
    traces: Path | None,
    table_options: Mapping[str, Any],
    parameters: Mapping[str, str],
    flag: str,
) -> list[Task]:
    """Check the traces and the parameters, and make a task for each notebook on each campaign that it reads.

    `root` holds notebooks/ and data/. `traces` is a campaign, the folder above it, or a plain table, which is read
    with the `table_options`. The `parameters` are text, and errors name them by the `flag` that gave them.
    """
    path = (traces or root / "data").expanduser().resolve()
    table = find_table(path)
    if table:
        read_runs(table, **table_options)  # so that the terminal shows its errors and warnings, once
        sources = {"cpu_usage": table, "uchampion": table}
    else:
        sources = find_campaigns(path)

    tasks = []
    for folder, names in CAMPAIGNS.items():
        for position, name in enumerate(name for name in names if name in sources):
            small_campaign = name if position else ""
            place = work / SMALL / name / folder if small_campaign else work / folder
            given = {"traces": str(sources[name])} | ({"table_options": dict(table_options)} if table else {})
            for notebook in sorted(root.glob(f"notebooks/papers/{folder}/*.ipynb")):
                out = place / notebook.stem
                tasks.append(
                    Task(notebook, place / notebook.name, given, [sources[name]], out, small_campaign)
                )
    if not tasks:
        raise InputError(f"No notebook reads the campaigns in {path}: {', '.join(sources)}.")
    return with_parameters(tasks, parameters, flag)


def with_parameters(tasks: Iterable[Task], parameters: Mapping[str, str], flag: str) -> list[Task]:
    """Give each task those of the user's parameters that its notebook declares. Refuse one that none does."""
    changed = []
    known: set[str] = set()
    for task in tasks:
        defaults = declared_parameters(task.notebook)
        settable = defaults.keys() - RESERVED_PARAMETERS
        known |= settable
        values = {
            name: _parse(flag, name, parameters[name], defaults[name])
            for name in parameters.keys() & settable
        }
        changed.append(replace(task, parameters={**task.parameters, **values}))
    for name in parameters:
        if name not in known:
            raise InputError(
                f'{flag} names "{name}", which no notebook takes from it. {choices(name, sorted(known))}'
            )
    return changed


def _parse(flag: str, name: str, text: str, default: Any) -> Any:
    """Convert the text to the type of the parameter's default. One whose default is None takes a number."""
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.lower()]
        return float(text) if default is None else type(default)(text)
    except (ValueError, KeyError):
        example = 2 if default is None else default
        raise InputError(f'{flag} gives {name} "{text}", but it takes a value like {example!r}.') from None


def gather(tasks: Iterable[Task], template: Path | None) -> Reproduction:
    """Gather what some tasks saved.

    The `template` is the article. That is about the shipped traces at the default parameters, so give None for any
    others, which get a short page.
    """
    small: dict[str, Results] = {}
    results = Results()
    for task in tasks:
        assert task.out is not None
        owner = small.setdefault(task.small_campaign, Results()) if task.small_campaign else results
        owner.add(task.out)

    contents = _files_of(results)
    for name, each in small.items():
        contents |= {f"{SMALL}/{name}/{path}": content for path, content in _files_of(each).items()}
    if template and template.exists():
        try:
            contents["RESULTS.md"] = article(template.read_text(encoding="utf-8"), results, small).encode()
        except OutdatedArticleError as error:
            return Reproduction(results, contents, f"{error} Rewrite that in {ARTICLE}.")
    return Reproduction(results, contents)


def _files_of(results: Results) -> dict[str, bytes]:
    pages = {"RESULTS.md": short_page(results), "claims.csv": as_csv(results.claims_table())}
    return {name: text.encode() for name, text in pages.items()} | results.files


def run_notebooks(tasks: Sequence[Task], jobs: int | None = None) -> None:
    """Run the tasks that are not up to date, in order and `jobs` at a time. The default is one for each core.

    After a failure, the notebooks that are running finish, no other starts, and the first error is raised. After
    Ctrl-C, every kernel is ended before this returns.
    """
    stale_tasks = [task for task in tasks if not _is_up_to_date(task)]
    if not stale_tasks:
        return

    from joblib import cpu_count  # it knows a container's limit, but it is slow to import

    stopping = threading.Event()
    other_processes = set(psutil.Process().children(recursive=True))
    futures = []
    with ThreadPoolExecutor(jobs or cpu_count()) as pool:
        try:
            for task in stale_tasks:
                futures.append(pool.submit(_run_unless_stopping, task, stopping))
            wait(futures)
        except KeyboardInterrupt:
            stopping.set()
            _kill_kernels(futures, other_processes)
            raise
    for future in futures:
        future.result()  # raises the task's error, if it had one


def _is_up_to_date(task: Task) -> bool:
    if task.out is None or not task.executed.exists() or not (task.out / DIGEST_FILE).exists():
        return False
    return (task.out / DIGEST_FILE).read_bytes() == _digest(task)


def _digest(task: Task) -> bytes:
    """A SHA-256 of all that a task's results depend on."""
    sources = [
        *PACKAGE.glob("*.py"),
        PACKAGE / "tables",
        files.ROOT / "data/published",
        task.notebook,
        *task.inputs,
    ]
    paths = [path for source in sources for path in [source, *source.rglob("[!.]*")]]
    checksums = {str(path): files.sha256(path) for path in paths if path.is_file() and path.suffix != ".pyc"}
    inputs = json.dumps([checksums, dict(task.parameters), _library_versions()], sort_keys=True)
    return hashlib.sha256(inputs.encode()).hexdigest().encode()


def _library_versions() -> list[str]:
    """List the locked packages or, without a checkout and its lock file, the installed ones."""
    lock_file = files.ROOT / "requirements.lock"
    if lock_file.exists():
        return lock_file.read_text(encoding="utf-8").splitlines()

    from importlib.metadata import distributions  # slow to import, and a checkout does not need it

    return sorted(f"{package.name}=={package.version}" for package in distributions())


def _run_unless_stopping(task: Task, stopping: threading.Event) -> None:
    if stopping.is_set():
        return
    logger.info("Running %s%s", task.notebook, task.small_campaign and f" on {task.small_campaign}")
    try:
        task.executed.parent.mkdir(parents=True, exist_ok=True)
        if task.out is None:
            execute(task.notebook, task.executed, task.parameters)
        else:
            _run_and_save_results(task, task.out.absolute())
    except Exception:
        stopping.set()
        raise


def _run_and_save_results(task: Task, out: Path) -> None:
    """Run the notebook. Its results replace those in the folder unless a cell fails. Missing runs are no failure."""
    declared = declared_parameters(task.notebook)
    for name in [*task.parameters, "out"]:
        if name not in declared:
            raise InputError(f'{task.notebook} has no parameter "{name}". {choices(name, declared)}')

    # The executed notebook is about to be overwritten, so the earlier run is no longer whole.
    (out / DIGEST_FILE).unlink(missing_ok=True)
    digest_before = _digest(task)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        new_results = Path(scratch, out.name)
        new_results.mkdir()
        try:
            execute(task.notebook, task.executed, {**task.parameters, "out": str(new_results)})
        except MissingRunsError as error:
            (new_results / SKIPPED_FILE).write_text(str(error), encoding="utf-8")
        # If an input was edited during the run, it is unknown which version the notebook used.
        if _digest(task) == digest_before:
            (new_results / DIGEST_FILE).write_bytes(digest_before)
        shutil.rmtree(out, ignore_errors=True)
        new_results.rename(out)


def _kill_kernels(futures: Sequence[Future[None]], other_processes: set[psutil.Process]) -> None:
    """Kill the processes that the tasks started, until every task has ended.

    A kernel has its own process group, so Ctrl-C in the terminal does not reach it.
    """
    while not all(future.done() for future in futures):
        for process in set(psutil.Process().children(recursive=True)) - other_processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        wait(futures, timeout=KILL_INTERVAL_S)


def declared_parameters(notebook: Path) -> dict[str, Any]:
    """Read the default of each parameter from the cell that is tagged "parameters"."""
    defaults = {}
    try:
        for cell in json.loads(notebook.read_bytes())["cells"]:
            if "parameters" in cell["metadata"].get("tags", []):
                assignments: list[Any] = ast.parse("".join(cell["source"])).body
                for assignment in assignments:
                    defaults[assignment.targets[0].id] = ast.literal_eval(assignment.value)
    except (ValueError, LookupError, SyntaxError, AttributeError, TypeError) as error:
        raise InputError(
            f"{notebook} is damaged, or its parameters cell holds more than `name = value` lines: {error}"
        ) from None
    return defaults


def execute(notebook: Path, executed: Path, parameters: Mapping[str, Any]) -> None:
    """Run every cell of a notebook, in a new kernel that starts in the notebook's folder.

    The copy `executed` has the outputs, or the traceback. An `InputError` of a cell is raised again as it is.
    """
    # These are slow to import, and a run in which every notebook is up to date does not need them.
    import papermill
    from nbclient.exceptions import DeadKernelError
    from traitlets.config import Config

    os.environ.update(KERNEL_ENVIRONMENT)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # the errors below say what it would log
    shown_path = os.path.relpath(executed)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "executed.ipynb")  # papermill writes in place, and more than once
        # Kernels that start together can pick the same TCP port, so each gets its own socket files.
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{scratch}/kernel"}})
        try:
            papermill.execute_notebook(
                notebook.absolute(),
                copy,
                dict(parameters),
                kernel_name="python3",
                # The kernel's working folder. papermill's `cwd` would change that of all our threads.
                resources={"metadata": {"path": str(notebook.absolute().parent)}},
                progress_bar=False,
                request_save_on_cell_execute=False,
                config=config,
                extra_arguments=list(QUIET_KERNEL),
            )
        except papermill.PapermillExecutionError as error:
            for kind in (InputError, MissingRunsError):
                if error.ename == kind.__name__:
                    raise kind(error.evalue) from None
            raise ReproError(
                f"{notebook} failed in cell [{error.exec_count}] with {error.ename}: {error.evalue}\n"
                f"The traceback is in {shown_path}."
            ) from None
        except DeadKernelError:
            raise ReproError(
                f"The kernel died while running {notebook}. It may have run out of memory."
            ) from None
        finally:
            if copy.exists():
                files.replace(executed, copy.read_bytes())

    # papermill treats Ctrl-C or sys.exit() in a cell as a normal end, and skips the later cells.
    cells = json.loads(executed.read_bytes())["cells"]
    if any(cell["metadata"]["papermill"]["status"] != "completed" for cell in cells):
        raise ReproError(f"{notebook} stopped before its last cell. See {shown_path}.")
