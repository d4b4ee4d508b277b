"""Which files of this package a notebook depends on, so that make reruns it only when one changes."""

import json
import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
IMPORT = re.compile(r"^\s*(?:from (repro[\w.]*) import (\([^)]*\)|.*)|import (repro[\w.]*))", re.MULTILINE)


def package_files(notebook: Path) -> list[Path]:
    """The modules that it imports, directly or not."""
    cells = json.loads(notebook.read_bytes())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    found: set[Path] = set()
    while sources:
        for module, names, whole in IMPORT.findall(sources.pop()):
            for name in re.findall(r"\w+", names) or [""]:
                path = _file(f"{module or whole}.{name}") or _file(module or whole)
                if path and path not in found:
                    found.add(path)
                    sources.append(path.read_text(encoding="utf-8"))
    return sorted(found)


def _file(module: str) -> Path | None:
    stem = PACKAGE.joinpath(*module.split(".")[1:])
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)
