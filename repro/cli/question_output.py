"""How `repro predict`, `evaluate`, `suggest` and `recommend` print their tables and save their plots."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from repro.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

JSON_DECIMALS = 15  # the most that pandas allows
HEAD_BYTES = 1024  # enough to tell a picture
VECTOR_SUFFIXES = (".svg", ".pdf")


def print_table(
    table: "pd.DataFrame",
    output_format: str,
    heading: str,
    notes: Sequence[str] = (),
    warnings: Sequence[str] | None = None,
) -> None:
    """Print a table for a person, or for a program.

    Args:
        table: what to print, without its index.
        output_format: "text", "csv" or "json". With the last two, only the table goes to standard output. Only text
            leaves out the columns that are empty, and only JSON has the columns `answer` and `warnings`.
        heading: the line above a table in text.
        notes: the lines below a table in text. In the other formats they go to standard error.
        warnings: the list to give each row in JSON.
    """
    from repro.advise.words import number
    from repro.tables.writing import as_csv

    if output_format == "text":
        print(heading)
        table = table.dropna(axis="columns", how="all")
        is_text = [name for name in table if table[name].dtype == object]
        table = table.assign(**{name: table[name].where(table[name].notna(), "") for name in is_text})
        print(table.to_string(index=False, float_format=number, na_rep=""))
    elif output_format == "csv":
        print(as_csv(table.drop(columns=["answer", "warnings"], errors="ignore")), end="")
    else:
        if warnings is not None:
            table = table.assign(warnings=[list(warnings)] * len(table))
        print(table.to_json(orient="records", indent=2, double_precision=JSON_DECIMALS, force_ascii=False))
    notes_file = sys.stdout if output_format == "text" else sys.stderr
    for note in notes:
        print(note, file=notes_file)


def require_room_for_figure(path: Path) -> None:
    """Refuse a path that holds anything but an earlier picture, such as the table of runs."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if (
        head
        and not head.startswith((b"\x89PNG", b"%PDF"))
        and not (head.startswith(b"<") and b"<svg" in head)
    ):
        raise InputError(
            f"{path} exists and is not a picture, so the plot would destroy it. Name another file."
        )


def save_figure(figure: "Figure", path: Path) -> None:
    """Save a figure as SVG or PDF if the path ends so, and else as PNG."""
    require_room_for_figure(path)
    image_format = path.suffix.removeprefix(".") if path.suffix in VECTOR_SUFFIXES else "png"
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format=image_format)
    print(f"Saved {path}.", file=sys.stderr)
