"""What a command shows: tables, plots, progress, warnings and errors, in plain sentences and with no traceback."""

import contextlib
import io
import logging
import os
import re
import signal
import sys
import textwrap
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from repro import files
from repro.errors import IN_A_COMMAND, InputError, ReproError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FAILED_STATUS = 1  # the input was good, but no cluster fits, a run was unusual, or the work failed
BAD_INPUT_STATUS = 2  # as for a wrong flag
INTERRUPTED_STATUS = 130  # what a shell reports for Ctrl-C
# make passes a signal on, so it can arrive twice. A second one within this time must not interrupt the clean-up.
CLEAN_UP_S = 5

LABEL_WIDTH = 10  # of the first column in print_lines
TEXT_WIDTH = 110
JSON_DECIMALS = 15  # the most that pandas allows
HEAD_BYTES = 1024  # enough to tell what kind of file it is
PICTURE = rb"(?s)\A(\x89PNG|%PDF|(?=<).*<svg)"

warnings_given: list[str] = []  # by the running command, for its JSON and its page


@contextlib.contextmanager
def command_context(resume_hint: str = "") -> Iterator[None]:
    """Wrap the work of a command. An error that the user can fix ends it with one sentence, and a status."""
    _treat_signals_as_interrupts()
    outside = IN_A_COMMAND.set(True)
    try:
        with _progress_and_warnings_on_stderr():
            yield
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except ReproError as error:
        note(f"Error: {error}")
        sys.exit(BAD_INPUT_STATUS if isinstance(error, InputError) else FAILED_STATUS)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"Error: {place}{error.strerror or error}. {resume_hint}".rstrip())
        is_bad_input = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError)
        sys.exit(BAD_INPUT_STATUS if is_bad_input else FAILED_STATUS)
    except KeyboardInterrupt:
        note(f"\nStopped. {resume_hint}".rstrip())
        sys.exit(INTERRUPTED_STATUS)
    finally:
        IN_A_COMMAND.reset(outside)


def _treat_signals_as_interrupts() -> None:
    """Make a request to terminate work as Ctrl-C does, so that the command cleans up."""
    ignore_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal ignore_until
        if time.monotonic() >= ignore_until:
            ignore_until = time.monotonic() + CLEAN_UP_S
            raise KeyboardInterrupt

    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(name) != signal.SIG_IGN:  # nohup ignores SIGHUP, and that must hold
            signal.signal(name, interrupt)


@contextlib.contextmanager
def _progress_and_warnings_on_stderr() -> Iterator[None]:
    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in warnings_given:
            warnings_given.append(str(message))
            note(f"Warning: {message}")

    warnings_given.clear()
    logger = logging.getLogger("repro")
    handler = logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_once
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def note(text: str) -> None:
    """Print a line that is no part of the result, on standard error."""
    print(text, file=sys.stderr)


def for_a_person(output_format: str) -> contextlib.AbstractContextManager[object]:
    """Wrap the printing of sentences. With CSV and JSON, standard output has room for only the table."""
    return contextlib.redirect_stdout(sys.stdout if output_format == "text" else sys.stderr)


def wrapped(text: str, indent: str) -> str:
    """Break a paragraph into lines, and indent all but the first."""
    return textwrap.fill(text, TEXT_WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def print_lines(lines: Mapping[str, str]) -> None:
    """Print a line for each label and its text, in two columns."""
    print("\n".join(f"{label:<{LABEL_WIDTH}}{text}" for label, text in lines.items()), flush=True)


def print_table(
    table: "pd.DataFrame",
    output_format: str,
    heading: str = "",
    notes: Sequence[str] = (),
    warnings: Sequence[str] | None = warnings_given,
) -> None:
    """Print a table without its index, and then the notes.

    Only text has the heading, and leaves out the columns that are empty. Only JSON has the columns `answer` and
    `warnings`, and there each row gets the `warnings` unless they are None.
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
    with for_a_person(output_format):
        for line in notes:
            print(line)


def require_room(path: Path | None, kind: str = "a picture", sign: bytes = PICTURE) -> None:
    """Refuse a path that holds anything but an earlier file of this kind, whose head matches the pattern `sign`."""
    if path is None or not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file.")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head and not re.search(sign, head):
        raise InputError(f"{path} exists and is not {kind}, so it would be destroyed. Name another file.")


def save_figure(figure: "Figure", path: Path) -> None:
    """Save a figure as SVG or PDF if the path ends so, and else as PNG."""
    require_room(path)
    picture = io.BytesIO()
    figure.savefig(picture, format={".svg": "svg", ".pdf": "pdf"}.get(path.suffix, "png"))
    files.replace(path, picture.getvalue())
    note(f"Saved {path}.")
