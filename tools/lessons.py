"""`make lessons`: make the students' copy of each lesson from its solution."""

import json
import sys
from pathlib import Path
from typing import Any

from repro import files
from repro.errors import InputError, ReproError

LESSONS = Path("notebooks/lessons")
EXERCISE_TAG = "exercise"
SOLUTION_MARK = "# Solution"


def write_copies(folder: Path) -> list[Path]:
    """Write the students' copies to a folder, and return their paths. None is written if a solution is faulty."""
    solutions = sorted(LESSONS.glob("solutions/*.ipynb"))
    copies = {folder / solution.name: student_copy(solution) for solution in solutions}
    for path, text in copies.items():
        files.replace(path, text)
    return list(copies)


def student_copy(solution: Path) -> str:
    """The text of a lesson's file, without its outputs and with a blank in place of each solution."""
    try:
        notebook = json.loads(solution.read_bytes())
    except ValueError as error:
        raise InputError(f"{solution} is damaged: {error}.") from None
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
            _remove_solution(cell, solution)
    return json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


def _remove_solution(cell: dict[str, Any], notebook: Path) -> None:
    """In a cell tagged "exercise", replace everything from the line "# Solution" on."""
    question, mark, _ = "".join(cell["source"]).partition(SOLUTION_MARK)
    if bool(mark) != (EXERCISE_TAG in cell["metadata"].get("tags", [])):
        raise InputError(
            f'In {notebook}, a cell needs both the tag "{EXERCISE_TAG}" and the line "{SOLUTION_MARK}", or neither.'
        )
    if mark:
        is_in_function = question.endswith(" ")  # the mark is indented
        blank = "return ..." if is_in_function else "answer = ..."
        cell["source"] = (question + blank).splitlines(keepends=True)


if __name__ == "__main__":
    try:
        write_copies(LESSONS)
    except (ReproError, OSError) as error:
        sys.exit(f"Error: {error}")
    print(f"The students' copies are in {LESSONS}/.")
