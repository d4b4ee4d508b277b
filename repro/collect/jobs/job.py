"""What an engine is given (a `Job`, and settings from a `Grid`), and what it returns (a `RunResult`)."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, product
from typing import Any

from repro.collect.jobs.sampler import Sample
from repro.collect.jobs.stores import Input
from repro.errors import InputError
from repro.tables.cells import typed
from repro.tables.columns import NEVER_FEATURES, Status, folded

# The value of each setting in one run, as text, such as {"reducers": "8"}.
Settings = Mapping[str, str]

INPUT = "input"
OUTPUT = "output"
# {name} is a placeholder. {{name}} stands for the text {name}, and a shell's ${name} is left alone.
PLACEHOLDER = re.compile(r"\{\{(?P<escaped>\w+)\}\}|(?<!\$)\{(?P<name>[A-Za-z_]\w*)\}")
MAX_RUNS = 100_000


@dataclass(frozen=True)
class Job:
    """A program and its data. A benchmark is a job like any other jar.

    Attributes:
        name: the job's name in the runs table.
        arguments: the command, or the arguments of the jar or of spark-submit. They may hold the
            placeholders {input}, {output} and {NAME} for each setting. No shell reads them.
        jar: the Hadoop jar to run, if the job is one.
        input: the files for {input}.
        output: the path for {output}. Without it, each run writes to a temporary path that is then removed.
    """

    name: str
    arguments: Sequence[str]
    jar: str | None = None
    input: Input | None = None
    output: str | None = None

    def placeholders(self) -> set[str]:
        """The names of the placeholders in the arguments."""
        matches = [match for argument in self.arguments for match in PLACEHOLDER.finditer(argument)]
        return {match["name"] for match in matches if match["name"]}

    def fill_arguments(self, settings: Settings, temporary_output: str) -> list[str]:
        """The arguments of one run. `temporary_output` is for {output} if the job has no output of its own."""
        values = {OUTPUT: self.output or temporary_output}
        if self.input:
            values[INPUT] = self.input.path
        values.update(settings)

        def value_of(match: re.Match[str]) -> str:
            if match["escaped"]:
                return "{" + match["escaped"] + "}"
            return values[match["name"]]

        return [PLACEHOLDER.sub(value_of, argument) for argument in self.arguments]

    def writes_temporary_output(self) -> bool:
        """Whether a run leaves an output that the engine must remove."""
        return OUTPUT in self.placeholders() and not self.output


@dataclass(frozen=True)
class RunResult:
    """How one run went. A run that fails or hangs has a result too, with no times.

    Attributes:
        status: "incomplete" means that the outcome is unknown, so the run should be made again.
        runtime_s: the elapsed time, in seconds.
        cpu_s: the CPU time of all the job's processes, in seconds.
        error: why the run did not succeed. It is stored in the runs table.
        diagnostic: what the job itself said about that. It may hold a secret, so it is shown and not stored
            in a user's table.
        window: the start and the end of a succeeded run, in seconds since the epoch.
        columns: further columns of the runs table that the engine knows, such as `job_id`.
        samples: the run's time series, from an engine that records one.
        counters: Hadoop's counters, from the same engines.
        granted: the settings of which the run got less than it asked for, with the values in its log. The
            runs table has these values in place of those asked for.
    """

    status: Status
    runtime_s: float | None = None
    cpu_s: float | None = None
    error: str = ""
    diagnostic: str = ""
    window: tuple[float, float] | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    samples: Sequence[Sample] = ()
    counters: Mapping[str, int] = field(default_factory=dict)
    granted: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def timed_out(cls, timeout_s: float) -> "RunResult":
        """The result of a run that was killed after `timeout_s` seconds."""
        return cls("killed", error=f"still running after {timeout_s:g} s")

    @classmethod
    def from_log(cls, row: Mapping[str, Any], window: tuple[float, float] | None) -> "RunResult":
        """The result of a succeeded run, from the row that its log gave, and the start and end of its process."""
        not_columns = ("run_id", "job", "status", "runtime_s", "cpu_s")
        columns = {
            name: value for name, value in row.items() if name not in not_columns and value is not None
        }
        return cls("succeeded", row.get("runtime_s"), row.get("cpu_s"), window=window, columns=columns)

    @property
    def succeeded(self) -> bool:
        return self.status == "succeeded"

    def with_columns(self, columns: Mapping[str, Any]) -> "RunResult":
        """A copy that has these columns too."""
        return replace(self, columns={**self.columns, **columns})


class Grid:
    """The values of each setting, or its one value. They are kept as text, which is how a job gets them.

    `repeats` is how often each combination may be run, and counts towards the limit on a grid's size.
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
    """One setting's distinct values, in the order given."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    texts = ["" if value is None else str(value) for value in islice(values, MAX_RUNS + 1)]
    if len(texts) > MAX_RUNS:
        raise InputError(f"The grid gives {name} more than {MAX_RUNS:,} values, which is the limit.")
    if not texts:
        raise InputError(f"The grid gives {name} no values. Give it one or more.")
    if not all(map(str.strip, texts)):
        raise InputError(f"The grid gives {name} a blank value. Leave that value out.")
    return list(dict.fromkeys(texts))
