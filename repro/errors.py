"""What the package raises. Each message names the cause and the mend."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class ReproError(Exception):
    """Base of every error that the package raises on purpose."""


class InputError(ReproError, ValueError):
    """A file, table or argument that cannot be used as it is."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports that only an extra of the package provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ReproError(
            f'This needs {error.name}, which comes with the extra "{extra}". Install it as you installed this '
            f'package, as in: pip install ".[{extra}]" or "mapreduce-repro[{extra}] @ git+URL"'
        ) from None


def choices(name: object, known: Iterable[object]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or else all of them."""
    names = [str(each) for each in known]
    more = f" and {len(names) - 30} more" * (len(names) > 30)
    nearest = get_close_matches(str(name), names, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(names[:30])}{more}."
