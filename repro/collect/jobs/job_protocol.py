"""The protocol of Rizvandi et al. 2012 for any job and any settings: which runs `measure` makes.

The parts are those of `cpu_protocol`, without "cores". The grid runs on the job's whole input.
"""

import random
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice

from repro.collect.jobs.engines.engine import Engine
from repro.collect.jobs.grid import Grid
from repro.collect.jobs.job import Job, Settings
from repro.collect.jobs.sample_runs import can_run
from repro.collect.jobs.series import PlannedRun, planned_run_id
from repro.collect.jobs.stores.input import Input
from repro.collect.protocols.cpu_protocol import PROTOCOLS, Protocol
from repro.errors import InputError, TooFewRunsWarning, choices

# The other sizes, as shares of the whole input. `_split_inputs` holds 3/8 and 3/4 out.
INPUT_SHARES = (1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4)
MIN_SCALING_SIZES = 4
MIN_UNSEEN = 5
MAX_DRAWS = 10_000  # enough to find every unseen configuration when there are only a few

FULL = PROTOCOLS["full"]
# A user's job starts cold in every run, which takes seconds, so this has fewer runs than a quick campaign.
QUICK = replace(PROTOCOLS["quick"], repeats=1, unseen=MIN_UNSEEN)


@dataclass(frozen=True)
class Configuration:
    """A job on one input with one value for each setting, and the part of the protocol that runs it."""

    part: str
    job: Job
    settings: Settings


def configurations(
    protocol: Protocol,
    job: Job,
    engine: Engine,
    grid: Grid,
    unseen_values: Mapping[str, Sequence[str]],
    other_inputs: Sequence[Input],
    seed: int,
) -> list[Configuration]:
    """Choose the configurations of every part.

    Args:
        protocol: how many configurations are unseen.
        job: the job, with its whole input.
        engine: says which configurations can run. An input may not split among every number of mappers.
        grid: the configurations that the model is fitted to.
        unseen_values: the values that a setting may have in an unseen configuration, if the user names them.
        other_inputs: inputs of other sizes. Without any, the parts "scaling" and "unseen_size" are left out.
        seed: fixes the unseen configurations.

    Raises:
        InputError: there are too few unseen configurations or input sizes, or no configuration suits all sizes.
    """
    draws = _draw_off_grid(grid, unseen_values, random.Random(seed))
    unseen = list(islice((each for each in draws if can_run(engine, job, each)), protocol.unseen))
    if len(unseen) < MIN_UNSEEN:
        raise InputError(
            f"The model must be tested on {MIN_UNSEEN} or more configurations that are off the grid, and this "
            f"grid leaves {len(unseen)} that can run. Leave gaps between its numbers, as in --grid level=1,5,9, "
            "or name values for the test with --unseen."
        )
    chosen = [Configuration("grid", job, settings) for settings in grid.combinations]
    chosen += [Configuration("unseen", job, settings) for settings in unseen]
    if not job.input or not other_inputs:
        return chosen

    fitted_inputs, held_out_inputs = _split_inputs(job.input, other_inputs)
    scaled_jobs = [replace(job, input=each) for each in fitted_inputs]
    middle = _middle_that_runs(grid, engine, scaled_jobs)
    chosen += [Configuration("scaling", scaled_job, middle) for scaled_job in scaled_jobs]
    for held_out in held_out_inputs:
        scaled_job = replace(job, input=held_out)
        suitable = [settings for settings in unseen if can_run(engine, scaled_job, settings)]
        if not suitable:
            message = f"No unseen configuration can run on the input of {held_out.bytes:,} bytes, so it is left out."
            warnings.warn(message, TooFewRunsWarning, stacklevel=3)
        for settings in suitable[: protocol.unseen_at_other_sizes]:
            chosen.append(Configuration("unseen_size", scaled_job, settings))
    return chosen


def plan_runs(
    protocol: Protocol, chosen: Sequence[Configuration], identity: Sequence[str]
) -> dict[str, PlannedRun]:
    """The repeats of each configuration, by their run_id.

    Args:
        protocol: how often each part is repeated.
        chosen: the result of `configurations`.
        identity: the engine's identity of the job with its whole input. A sample's path is temporary, so its
            size stands for it.
    """
    planned = {}
    for each in chosen:
        input_bytes = each.job.input.bytes if each.job.input else 0
        words = [*identity, each.part, str(input_bytes)]
        repeats = protocol.repeats_at_other_sizes if each.part == "unseen_size" else protocol.repeats
        for repeat in range(1, repeats + 1):
            run_id = planned_run_id(each.job, words, each.settings, repeat)
            planned[run_id] = PlannedRun(each.job, each.settings, {"part": each.part, "repeat": repeat})
    return planned


def describe_parts(planned: Mapping[str, PlannedRun]) -> str:
    """The number of runs in each part, such as "18 grid, 16 unseen"."""
    counts = Counter(run.columns["part"] for run in planned.values())
    return ", ".join(f"{count} {part}" for part, count in counts.items())


def from_the_middle(grid: Grid) -> list[dict[str, str]]:
    """The grid's combinations, those nearest to the middle value of each setting first."""
    steps = {}
    for name, texts in grid.values.items():
        in_order = texts if name in grid.text_names else sorted(texts, key=Decimal)
        steps[name] = {text: abs(position - len(texts) // 2) for position, text in enumerate(in_order)}
    return sorted(grid.combinations, key=lambda settings: sum(steps[name][settings[name]] for name in steps))


def _draw_off_grid(
    grid: Grid, unseen_values: Mapping[str, Sequence[str]], rng: random.Random
) -> Iterator[dict[str, str]]:
    """Distinct random configurations that are not on the grid."""
    for name in unseen_values:
        if name not in grid.names:
            raise InputError(f"--unseen has {name}, but the grid does not. {choices(name, grid.names)}")
    # Cells are compared, and not texts, because 0.50 is 0.5.
    taken = {tuple(grid.cells(settings).values()) for settings in grid.combinations}
    for _ in range(MAX_DRAWS):
        settings = {}
        for name, texts in grid.values.items():
            if name in unseen_values or name in grid.text_names or len(texts) == 1:
                settings[name] = rng.choice(unseen_values.get(name, texts))
            else:
                settings[name] = _draw_number(texts, rng)
        cells = tuple(grid.cells(settings).values())
        if cells not in taken:
            taken.add(cells)
            yield settings


def _draw_number(texts: Sequence[str], rng: random.Random) -> str:
    """A number within the range of these. It is whole if they are, and otherwise has one more decimal."""
    numbers = [Decimal(text) for text in texts]
    decimals = max(-int(number.as_tuple().exponent) for number in numbers)
    step = Decimal(10) ** -(decimals + 1) if decimals > 0 else Decimal(1)
    step_count = int((max(numbers) - min(numbers)) / step)
    return f"{min(numbers) + step * rng.randint(0, step_count):f}"


def _split_inputs(whole: Input, others: Sequence[Input]) -> tuple[list[Input], list[Input]]:
    """The inputs that the scaling law is fitted to, and those that test it.

    The largest of the others is held out, and so is the middle one if enough are left.
    """
    by_size = {each.bytes: each for each in others if each.bytes != whole.bytes}
    fitted = [by_size[size] for size in sorted(by_size)]
    if len(fitted) < MIN_SCALING_SIZES:
        raise InputError(
            f"The scaling law needs {MIN_SCALING_SIZES} or more inputs whose sizes differ from each other and "
            f"from that of {whole.path}, and there are {len(fitted)}. Name each with --sample."
        )
    held_out = [fitted.pop()]
    if len(fitted) >= MIN_SCALING_SIZES:
        held_out.insert(0, fitted.pop(len(fitted) // 2))
    return [*fitted, whole], held_out


def _middle_that_runs(grid: Grid, engine: Engine, jobs: Sequence[Job]) -> Settings:
    for settings in from_the_middle(grid):
        if all(can_run(engine, job, settings) for job in jobs):
            return settings
    raise InputError(
        "No configuration of the grid can run at every input size. Name other inputs with --sample, "
        "or give the grid other values."
    )
