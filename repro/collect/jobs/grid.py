"""The settings that a user wants to try or to choose from."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import product
from typing import Any

from repro.collect.jobs.job import Settings
from repro.errors import InputError
from repro.tables.cells import typed
from repro.tables.columns import NEVER_FEATURES, folded

MAX_RUNS = 100_000


class Grid:
    """The values of each setting. They are kept as text, which is how a job gets them.

    Args:
        values: each setting's name, with its values or with one value.
        repeats: how often each combination may be run. It counts towards the limit on a grid's size.

    Raises:
        InputError: a setting has no value or has the name of a result, or the grid is too large.
    """

    def __init__(self, values: Mapping[str, Any], repeats: int = 1) -> None:
        if not isinstance(values, Mapping):
            raise InputError('The grid must be a dict of values by name, such as {"reducers": [2, 4]}.')
        self.values = {str(name): _as_texts(name, each) for name, each in values.items()}
        self.names = list(self.values)
        run_count = repeats * math.prod(len(texts) for texts in self.values.values())
        if run_count > MAX_RUNS:
            raise InputError(f"That grid makes {run_count:,} runs, and the limit is {MAX_RUNS:,}.")
        for name in self.names:
            if folded(name) in NEVER_FEATURES:
                raise InputError(f"{folded(name)} is a column of the results, so the grid cannot have it.")

    @cached_property
    def combinations(self) -> list[dict[str, str]]:
        """Every combination of the values: the settings of one run each."""
        return [dict(zip(self.names, texts, strict=True)) for texts in product(*self.values.values())]

    @cached_property
    def text_names(self) -> list[str]:
        """The settings whose values are not all numbers."""
        return [name for name, texts in self.values.items() if isinstance(typed(texts)[0], str)]

    @property
    def varied_names(self) -> list[str]:
        """The settings that have several values."""
        return [name for name, texts in self.values.items() if len(texts) > 1]

    def cells(self, settings: Settings) -> dict[str, Any]:
        """The settings as cells of a runs table: numbers if all the grid's values of that setting are numbers."""
        return {
            name: text if name in self.text_names else typed([text])[0] for name, text in settings.items()
        }


def describe_settings(settings: Mapping[str, Any]) -> str:
    """The settings as a user would type them, such as "mappers=4, reducers=2"."""
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _as_texts(name: str, values: Any) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    texts: dict[str, None] = {}  # an ordered set
    for count, value in enumerate(values, start=1):
        if count > MAX_RUNS:
            raise InputError(f"The grid gives {name} more than {MAX_RUNS:,} values, which is the limit.")
        if value is None or not str(value).strip():
            raise InputError(f"The grid gives {name} a blank value. Leave that value out.")
        texts[str(value)] = None
    if not texts:
        raise InputError(f"The grid gives {name} no values. Give it one or more.")
    return list(texts)
