"""A digest of everything that a notebook's results depend on. While it is unchanged, they are up to date."""

import hashlib
import json
from pathlib import Path

from repro import bundle, files
from repro.report.notebook_tasks import NotebookTask
from repro.runs.trace_folder import CHECKSUMS

PACKAGE = Path(__file__).parents[1]
# The part of the package that the papers' notebooks can import.
METHOD_MODULES = ("__init__.py", "errors.py", "files.py", "bundle.py")
METHOD_FOLDERS = ("runs", "models", "plan", "report", "papers", "course")
SOURCE_SUFFIXES = (".py", ".csv")  # code, and tables that it reads, such as the price list


def shared_digest() -> str:
    """Digest the inputs that all notebooks share.

    Returns:
        A SHA-256 of the method's source, of data/published/ and of the versions of the libraries.
    """
    paths = [PACKAGE / name for name in METHOD_MODULES]
    for folder in METHOD_FOLDERS:
        paths += [path for path in (PACKAGE / folder).rglob("[!.]*") if path.suffix in SOURCE_SUFFIXES]
    paths += (bundle.ROOT / "data/published").glob("[!.]*.*")
    checksums = {str(path): files.sha256(path) for path in paths}
    return _digest([checksums, _library_versions()])


def task_digest(task: NotebookTask, shared: str) -> str:
    """Digest all the inputs of one task.

    Args:
        task: the notebook, with its parameters and traces.
        shared: the result of `shared_digest`.

    Returns:
        A SHA-256, in hexadecimal.
    """
    inputs = [shared, files.sha256(task.notebook), dict(task.parameters)]
    for path in task.traces.values():
        # A campaign's files were checked against its list of checksums, so the list stands for them.
        checked = sorted(path.rglob(CHECKSUMS)) if path.is_dir() else [path]
        inputs += [{str(each): files.sha256(each) for each in checked}]
    return _digest(inputs)


def _library_versions() -> list[str]:
    """List the locked packages or, without a checkout and its lock file, the installed ones."""
    lock_file = bundle.ROOT / "requirements.lock"
    if lock_file.exists():
        return lock_file.read_text(encoding="utf-8").splitlines()

    from importlib.metadata import distributions  # slow to import, and a checkout does not need it

    return sorted(f"{package.name}=={package.version}" for package in distributions())


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
