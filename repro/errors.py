"""The package's exceptions and warnings. Each message says what is wrong, and how to fix it."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

MAX_LISTED_CHOICES = 30
IN_A_COMMAND = ContextVar("in_a_command", default=False)  # whether the user gives flags, and not arguments


class ReproError(Exception):
    """The base of every error that the package raises on purpose."""


class InputError(ReproError, ValueError):
    """A file, table or argument cannot be used as it is."""


class MissingRunsError(InputError):
    """The runs that an analysis needs were not measured. A paper's notebook that raises this is skipped."""

    def _render_traceback_(self) -> list[str]:
        """In a notebook, IPython shows these lines in place of a traceback."""
        return [f"The rest of this notebook is skipped. {self}"]


class ReproWarning(UserWarning):
    """The base of every warning that the package gives."""


class DataWarning(ReproWarning):
    """Part of a table, log or recording was left out, is incomplete, or is in doubt."""


class AssumptionWarning(ReproWarning):
    """Something was not given, so the package assumed it, such as an effect that no run shows."""


class ExtrapolationWarning(ReproWarning):
    """A prediction is for a value that the runs do not cover."""


class TooFewRunsWarning(ReproWarning):
    """The runs are too few for part of the answer, such as an interval, so that part is blank."""


class EnoughRunsWarning(ReproWarning):
    """More runs are unlikely to improve the model, or to find a better configuration."""


class DeadlineWarning(ReproWarning):
    """No candidate is likely enough to meet the deadline."""


class RunWarning(ReproWarning):
    """A run or a launch did not go as asked, and the work went on."""


class CleanupWarning(ReproWarning):
    """A job, machine or file could not be removed, and may still cost money."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap imports that only an optional extra of the package provides, to say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ReproError(
            f'This needs {error.name}, which comes with the extra "{extra}". Install it as you installed this '
            f'package, as in: pip install ".[{extra}]" or "mapreduce-repro[{extra}] @ git+URL"'
        ) from None


def option(name: str, value: str = "", *, argument: str = "") -> str:
    """Name an option in a message as the user would type it: as a flag in a command, and else as an argument.

    That is `--columns time=Took:min` or `columns="time=Took:min"`. Give `argument` if Python has another name or value.
    """
    if IN_A_COMMAND.get():
        return f"--{name} {shlex.quote(value)}" if value else f"--{name}"
    name = name.replace("-", "_")
    return argument or (f'{name}="{value}"' if value else f"{name}=")


def choices(name: object, known: Iterable[object]) -> str:
    """The sentence that follows an unknown name in an error: the nearest valid name, or else a list of them."""
    names = [str(each) for each in known]
    nearest = get_close_matches(str(name), names, n=1)
    if nearest:
        return f'Did you mean "{nearest[0]}"?'
    listed = ", ".join(names[:MAX_LISTED_CHOICES])
    if len(names) > MAX_LISTED_CHOICES:
        listed += f" and {len(names) - MAX_LISTED_CHOICES} more"
    return f"Choose from: {listed}."
