"""Decide which notebooks to run, on which traces, and with which parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from repro.errors import InputError, choices
from repro.report.notebooks import declared_parameters
from repro.runs.trace_folder import find_campaigns, find_table

# A notebook that compares its own campaign with the first paper's names that one in this parameter.
CPU_USAGE_TRACES = "cpu_usage_traces"
# The package sets these, so a user cannot.
RESERVED_PARAMETERS = {"traces", CPU_USAGE_TRACES, "table_options", "out"}
# A campaign is read by the notebooks in the folder of its name. These have none, and use another's if it is absent.
BORROWED_NOTEBOOKS = {"cpus": "uchampion", "yarn_large": "cpu_usage"}


@dataclass(frozen=True)
class TraceSource:
    """The user's own traces.

    Attributes:
        path: a campaign's folder, the folder above it, or a plain runs table.
        table_options: for a table, the `decimal`, `encoding` and `columns` of `repro.read_runs`.
    """

    path: Path
    table_options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class NotebookTask:
    """A notebook to run.

    Attributes:
        notebook: the .ipynb file.
        executed: where the copy with the outputs goes.
        parameters: values that replace the notebook's defaults.
        traces: each campaign or table that it reads, by the name of the parameter that passes it.
        results_folder: where it saves its results, passed as its parameter `out`. A task without
            one is never up to date, so it always runs.
    """

    notebook: Path
    executed: Path
    parameters: Mapping[str, Any] = field(default_factory=dict)
    traces: Mapping[str, Path] = field(default_factory=dict)
    results_folder: Path | None = None


def paper_tasks(
    root: Path, work: Path, traces: TraceSource | None, parameters: Mapping[str, str], flag: str
) -> list[NotebookTask]:
    """Check the traces and the parameters, and make a task for each of the papers' notebooks.

    Args:
        root: the folder that holds notebooks/ and data/.
        work: the folder for the executed notebooks and their results.
        traces: the user's traces. Only the notebooks of the campaigns found there get a task or, for a plain
            table, those that declare `table_options`. None means the shipped traces, and all notebooks.
        parameters: the user's notebook parameters, as text.
        flag: how the user gave them, such as "PARAMS". Errors use this name.

    Returns:
        The tasks, in the order of the notebooks' paths.

    Raises:
        InputError: a campaign is missing or damaged, or a parameter is unknown or has a wrong value.
    """
    path = (traces.path if traces else root / "data").expanduser().resolve()
    papers = root / "notebooks/papers"
    notebooks = list(papers.glob("*/*.ipynb"))
    table = find_table(path)
    if traces and table:
        notebooks = [notebook for notebook in notebooks if "table_options" in declared_parameters(notebook)]
        tasks = tasks_with_parameters(notebooks, work, parameters, flag)
        return _with_table(tasks, table, traces.table_options)

    campaigns = find_campaigns(path)
    for borrower, owner in BORROWED_NOTEBOOKS.items():
        borrowed = campaigns.pop(borrower, None)
        if traces and borrowed:
            campaigns.setdefault(owner, borrowed)
    for name, folder in campaigns.items():
        if not (papers / name).is_dir():
            raise InputError(f'No notebook reads the "{name}" campaign in {folder}.')
    if traces:
        notebooks = [notebook for notebook in notebooks if notebook.parent.name in campaigns]
    tasks = tasks_with_parameters(notebooks, work, parameters, flag)
    return [_with_campaigns(task, campaigns, root) for task in tasks]


def tasks_with_parameters(
    notebooks: Iterable[Path], work: Path, parameters: Mapping[str, str], flag: str
) -> list[NotebookTask]:
    """Make a task for each notebook, with those of the user's parameters that the notebook declares.

    Args:
        notebooks: .ipynb files that save results.
        work: the folder for the executed notebooks and their results.
        parameters: the user's notebook parameters, as text.
        flag: how the user gave them, such as "PARAMS". Errors use this name.

    Returns:
        The tasks, in the order of the notebooks' paths.

    Raises:
        InputError: no notebook declares one of the parameters, or a value has the wrong type.
    """
    tasks = []
    known_names: set[str] = set()
    for notebook in sorted(notebooks):
        defaults = declared_parameters(notebook)
        settable_names = defaults.keys() - RESERVED_PARAMETERS
        known_names |= settable_names
        values = {}
        for name, text in parameters.items():
            if name in settable_names:
                values[name] = _parse_value(flag, name, text, defaults[name])
        folder = work / notebook.parent.name
        tasks.append(
            NotebookTask(notebook, folder / notebook.name, values, results_folder=folder / notebook.stem)
        )

    for name in parameters:
        if name not in known_names:
            hint = choices(name, sorted(known_names))
            raise InputError(f'{flag} names "{name}", which no notebook takes from it. {hint}')
    return tasks


def _with_table(tasks: Iterable[NotebookTask], table: Path, options: Mapping[str, Any]) -> list[NotebookTask]:
    """Give each task a plain table as its traces."""
    from repro.runs.reading import read_runs  # slow to import, and the shipped traces do not need it

    read_runs(table, **options)  # so that the user sees its errors and warnings once, in the terminal
    return [
        replace(
            task, traces={"traces": table}, parameters={**task.parameters, "table_options": dict(options)}
        )
        for task in tasks
    ]


def _with_campaigns(task: NotebookTask, campaigns: Mapping[str, Path], root: Path) -> NotebookTask:
    """Add the campaign that has the name of the notebook's folder, if the notebook reads traces."""
    declared = declared_parameters(task.notebook)
    if "traces" not in declared:
        return task
    name = task.notebook.parent.name
    if name not in campaigns:
        raise InputError(f"{task.notebook} needs the traces in data/{name}. Restore them.")
    traces = {"traces": campaigns[name]}
    if CPU_USAGE_TRACES in declared:
        traces[CPU_USAGE_TRACES] = campaigns.get("cpu_usage") or (root / "data/cpu_usage").resolve()
        find_campaigns(traces[CPU_USAGE_TRACES])  # which verifies it
    return replace(task, traces=traces)


def _parse_value(flag: str, name: str, text: str, default: Any) -> Any:
    """Convert the text to the type of the parameter's default."""
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.lower()]
        return type(default)(text)
    except (ValueError, KeyError):
        raise InputError(f'{flag} gives {name} "{text}", but it takes a value like {default!r}.') from None
