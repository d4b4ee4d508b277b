"""A lesson's copy for students, made from its solution."""

import json
from pathlib import Path

from repro.errors import InputError

MARK = "# Solution"


def student_copy(solution: Path) -> bytes:
    """In a cell tagged "exercise", everything from the line MARK on gives way to a blank."""
    notebook = json.loads(solution.read_bytes())
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
            given, marked, _ = "".join(cell["source"]).partition(MARK)
            if bool(marked) != ("exercise" in cell["metadata"].get("tags", [])):
                raise InputError(
                    f'In {solution}, a cell needs both the tag "exercise" and the line "{MARK}", or neither.'
                )
            if marked:
                blank = "return ..." if given.endswith(" ") else "answer = ..."
                cell["source"] = (given + blank).splitlines(keepends=True)
    return (json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True) + "\n").encode()
