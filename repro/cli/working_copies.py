"""Copy notebooks that come with the package into a user's folder."""

from collections.abc import Mapping
from pathlib import Path

from repro import files
from repro.errors import InputError

# How the your-job notebook names its example table, in the package and in a user's copy.
EXAMPLE_TABLE = "../data/uchampion/runs.csv"
EXAMPLE_TABLE_COPY = "example_runs.csv"


def copy_job_notebook(folder: Path) -> Path:
    """Copy the notebook for a user's own job, with its example table.

    Args:
        folder: where the copies go. It is created if needed.

    Returns:
        The copy of the notebook.

    Raises:
        InputError: one of the files exists already. Nothing is copied then.
    """
    notebook = files.ROOT / "notebooks/your_job.ipynb"
    _copy_files({notebook.name: notebook, EXAMPLE_TABLE_COPY: notebook.parent / EXAMPLE_TABLE}, folder)
    return folder / notebook.name


def copy_lessons(folder: Path) -> Path:
    """Copy the students' lessons.

    Args:
        folder: where the copies go. It is created if needed.

    Returns:
        The copy of the first lesson.

    Raises:
        InputError: one of the files exists already. Nothing is copied then.
    """
    lessons = sorted(files.ROOT.glob("notebooks/lessons/*.ipynb"))
    _copy_files({lesson.name: lesson for lesson in lessons}, folder)
    return folder / lessons[0].name


def _copy_files(sources: Mapping[str, Path], folder: Path) -> None:
    """Copy each source to its name in the folder, and point it at the copy of the example table."""
    for name in sources:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already, and is left as it is. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        content = source.read_bytes().replace(EXAMPLE_TABLE.encode(), EXAMPLE_TABLE_COPY.encode())
        (folder / name).write_bytes(content)
