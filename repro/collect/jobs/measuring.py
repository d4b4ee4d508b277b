"""`measure`: take a user's job through the protocol of Rizvandi et al. 2012, into a table that its notebooks read.

The parts are those of `cpu_protocol`, without "cores", for any job and any settings. The grid runs on the whole input.
"""

import logging
import random
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from repro.collect.jobs.engines.engine import Engine
from repro.collect.jobs.job import INPUT, Grid, Job, Settings, describe_settings
from repro.collect.jobs.job_options import (
    JobOptions,
    as_paths,
    can_run,
    make_samples,
    measuring_options,
    open_job,
    require_count,
)
from repro.collect.jobs.series import (
    PlannedRun,
    RunsFile,
    Series,
    describe_counts,
    lock_table,
    plan_repeats,
    shuffled,
    without_repeat,
)
from repro.collect.jobs.stores import Input
from repro.collect.protocols.cpu_protocol import PROTOCOLS, Protocol
from repro.errors import DataWarning, InputError, ReproError, TooFewRunsWarning, choices
from repro.traces import RECORD, RUNS

logger = logging.getLogger(__name__)

DEFAULT_SETTINGS = ("mappers", "reducers")
MIN_VALUES = 3  # of a setting, to fit a quadratic in it
MAX_TRIALS = 3  # configurations that are tried before the job is taken to be broken
MAX_FAILURES_IN_A_ROW = 10  # in a shuffled order, so many suggest a broken cluster or a full disk
MIN_GROWTH = 1.25  # of the cost from the smallest input to the largest; less is hard to tell from noise
# The other sizes, as shares of the whole input. `_split_inputs` holds 3/8 and 3/4 out.
INPUT_SHARES = (1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4)
MIN_SCALING_SIZES = 4
MIN_UNSEEN = 5
MAX_DRAWS = 10_000  # enough to find every unseen configuration when there are only a few

# A user's job starts cold in every run, which takes seconds, so this has fewer runs than a quick campaign.
QUICK = replace(PROTOCOLS["quick"], repeats=1, unseen=MIN_UNSEEN)


def measure(
    command: Sequence[object] = (),
    *,
    to: str | Path,
    grid: Mapping[str, Any] | None = None,
    unseen: Mapping[str, Any] | None = None,
    samples: Sequence[str | Path] = (),
    quick: bool = False,
    repeats: int | None = None,
    timeout_s: float = 3600,
    **options: Any,
) -> pd.DataFrame:
    """Take a job through the protocol of Rizvandi et al. 2012, as `repro measure` does.

    It runs a grid of configurations, random ones off the grid, and other sizes of the input. Each run is saved
    as it ends. Calling it again makes only the runs that the table lacks, and another job's runs are added.

    Args:
        command: as for `profile`.
        to: the folder whose runs.csv gets the runs, or the name of a CSV file. It need not exist.
        grid: the values of each setting, such as {"executors": [2, 4, 8]}. If no setting has several, mappers
            and reducers get the paper's.
        unseen: the values that a setting may have off the grid. By default, any number within its range.
        samples: four or more inputs of other sizes. By default, parts of the input are taken.
        quick: whether to make about 20 runs, in place of the paper's thousand.
        repeats: how often each configuration is run, in place of the protocol's numbers.
        timeout_s: the seconds after which a run is killed.
        **options: the job, where it runs, and a Xen pool to record, as for `profile`.

    Returns:
        This job's rows of the table, including failed runs and those of earlier calls. `part` is "grid",
        "unseen", "scaling" or "unseen_size".

    Raises:
        InputError: the arguments do not describe a job that can go through the protocol, or the table holds
            other runs under this job's name.
        ReproError: the job keeps failing, or the outcome of a run is unknown.

    Example:
        runs = repro.measure(["wordmean", "{input}", "{output}"], jar="examples.jar", input="words.txt", to="mine")
        fitted = repro.fit(runs.query("part == 'grid'"), "cpu_s", ["mappers", "reducers"])
    """
    protocol = QUICK if quick else PROTOCOLS["full"]
    if repeats is not None:
        require_count("repeats", repeats, minimum=1)
        protocol = replace(protocol, repeats=repeats, repeats_at_other_sizes=repeats)
    job_options, xen = measuring_options(command, options, timeout_s)
    settings_grid = _grid(grid or {}, protocol, job_options)
    _warn_if_no_quadratic_fits(settings_grid)
    draws = _draw_off_grid(settings_grid, Grid(unseen or {}).values, random.Random(job_options.seed))
    path = _table_in(Path(to).expanduser())

    with xen.open_pool() as watch_pool, open_job(job_options, settings_grid) as (job, engine):
        other_inputs = _other_inputs(job, engine, job_options, as_paths(samples))
        planned = _plan_runs(protocol, job, engine, settings_grid, draws, other_inputs)
        with lock_table(path):
            table = RunsFile(path, job, settings_grid, engine.place)
            _check_stored_runs(table, job, planned)
            parts = Counter(run.columns["part"] for run in planned)
            logger.info(f"{job.name} has {len(planned)} runs: {describe_counts(parts)}.")
            series = Series(engine, table, timeout_s, shuffled(planned, job_options.seed), watch_pool)
            series.make(_waiting_runs(series, table, job))

    runs = table.report(planned)
    _warn_of_gaps(runs)
    _warn_if_size_hardly_matters(runs)
    return runs


def _grid(values: Mapping[str, Any], protocol: Protocol, options: JobOptions) -> Grid:
    """The user's grid. If it varies nothing, the paper's settings are added."""
    grid = Grid(values, protocol.repeats)
    if "part" in grid.names:
        raise InputError("part is a column of the results, so the grid cannot have it.")
    if grid.varied_names:
        return grid
    placeholders = Job("", options.command).placeholders()
    is_hadoop = bool(options.jar or options.benchmark)
    defaults = {name: protocol.grid for name in DEFAULT_SETTINGS if is_hadoop or name in placeholders}
    grid = Grid(defaults | grid.values, protocol.repeats)
    if not grid.varied_names:
        raise InputError(
            "Name the settings to study, with three or more values each, as in: --grid executors=1,4,8. "
            "The default, mappers and reducers, is for a Hadoop jar or a command with {mappers} and {reducers}."
        )
    return grid


def _warn_if_no_quadratic_fits(grid: Grid) -> None:
    for name in grid.varied_names:
        if name in grid.text_names or len(grid.values[name]) < MIN_VALUES:
            warnings.warn(
                f"The paper's quadratic needs {MIN_VALUES} or more plain numbers for {name}, so its figures may "
                "count that setting as noise. Give it such numbers, or one value.",
                TooFewRunsWarning,
                stacklevel=3,
            )


def _table_in(place: Path) -> Path:
    """The runs table for `to`. A campaign's files have checksums, so nothing may be added to them."""
    table = place if place.suffix.lower() == ".csv" else place / RUNS
    if table.parent.is_file():
        raise InputError(f"{table.parent} is a file. Name a folder, or a file that ends in .csv.")
    folder = table.parent
    if table.name == RUNS and ((folder / RECORD).exists() or any(folder.glob(f"*/{RECORD}"))):
        raise InputError(f"{folder} holds a campaign of `make measure`. Choose another folder.")
    return table


def _other_inputs(job: Job, engine: Engine, options: JobOptions, sample_paths: Sequence[str]) -> list[Input]:
    """The inputs of other sizes. There are none if the job has no input."""
    if job.input and INPUT in job.placeholders():
        return make_samples(job, engine, options, sample_paths, INPUT_SHARES)
    if job.input or sample_paths:
        raise InputError(
            "To run on other sizes, the job needs --input, and {input} in place of that path in its command."
        )
    message = "The job has no --input, so only the grid and the unseen configurations are measured."
    warnings.warn(message, TooFewRunsWarning, stacklevel=3)
    return []


def _plan_runs(
    protocol: Protocol,
    job: Job,
    engine: Engine,
    grid: Grid,
    draws: Iterator[Settings],
    other_inputs: Sequence[Input],
) -> list[PlannedRun]:
    """The runs of every part. The unseen configurations are the first of `draws` that the engine can run."""

    def runs_of(
        part: str, sized_job: Job, combinations: Sequence[Settings], repeats: int = protocol.repeats
    ) -> list[PlannedRun]:
        # A sample's path is temporary, so its size stands for it.
        identity = [*engine.identity(job), part, str(sized_job.input.bytes if sized_job.input else 0)]
        return plan_repeats(sized_job, identity, combinations, repeats, part=part)

    unseen = list(islice((each for each in draws if can_run(engine, job, each)), protocol.unseen))
    if len(unseen) < MIN_UNSEEN:
        raise InputError(
            f"The model must be tested on {MIN_UNSEEN} or more configurations that are off the grid, and this "
            f"grid leaves {len(unseen)} that can run. Leave gaps between its numbers, as in --grid level=1,5,9, "
            "or name values for the test with --unseen."
        )
    planned = runs_of("grid", job, grid.combinations) + runs_of("unseen", job, unseen)
    if not job.input:
        return planned

    fitted_inputs, held_out_inputs = _split_inputs(job.input, other_inputs)
    sized_jobs = [replace(job, input=each) for each in fitted_inputs]
    middle = _middle_that_runs(grid, engine, sized_jobs)
    for sized_job in sized_jobs:
        planned += runs_of("scaling", sized_job, [middle])
    for held_out in held_out_inputs:
        sized_job = replace(job, input=held_out)
        suitable = [settings for settings in unseen if can_run(engine, sized_job, settings)]
        if not suitable:
            message = f"No unseen configuration can run on the input of {held_out.bytes:,} bytes, so it is left out."
            warnings.warn(message, TooFewRunsWarning, stacklevel=3)
        tested = suitable[: protocol.unseen_at_other_sizes]
        planned += runs_of("unseen_size", sized_job, tested, protocol.repeats_at_other_sizes)
    return planned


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
    for settings in _from_the_middle(grid):
        if all(can_run(engine, job, settings) for job in jobs):
            return settings
    raise InputError(
        "No configuration of the grid can run at every input size. Name other inputs with --sample, "
        "or give the grid other values."
    )


def _from_the_middle(grid: Grid) -> list[dict[str, str]]:
    """The grid's combinations, those nearest to the middle value of each setting first."""
    steps = {}
    for name, texts in grid.values.items():
        in_order = texts if name in grid.text_names else sorted(texts, key=Decimal)
        steps[name] = {text: abs(position - len(texts) // 2) for position, text in enumerate(in_order)}
    return sorted(grid.combinations, key=lambda settings: sum(steps[name][settings[name]] for name in steps))


def _check_stored_runs(table: RunsFile, job: Job, planned: Sequence[PlannedRun]) -> None:
    """The notebooks take all the runs of one name for one experiment, and one table for one set of settings."""
    names = table.grid.varied_names
    stored = table.stored.reindex(columns=["run_id", "job", "status", *names])
    own = stored[(stored["job"] == job.name) & (stored["status"] == "succeeded")]
    configurations = {without_repeat(run.run_id) for run in planned}
    other_count = sum(without_repeat(str(run_id)) not in configurations for run_id in own["run_id"])
    if other_count:
        raise InputError(
            f"{table.path} has {other_count} runs of {job.name} with another command, input, "
            "engine, grid, seed or choice of --quick. Repeat those to resume, or give another --job or --to."
        )
    if stored[names].isna().any(axis=None):
        warnings.warn(
            f"{table.path} has runs without {', '.join(names)}. A report studies the same "
            "settings for all its jobs, so give this job another --to, or name the features for each report.",
            DataWarning,
            stacklevel=3,
        )


def _waiting_runs(series: Series, table: RunsFile, job: Job) -> Iterable[PlannedRun]:
    """The runs that the table lacks, once the user has agreed to their cost and a new job has been tried out."""
    waiting = series.waiting()
    if waiting:
        is_new = "succeeded" not in set(table.rows_of(series.planned)["status"])
        run_count = len(waiting) + (MAX_TRIALS if is_new else 0)
        settings = [run.settings for run in series.planned]
        series.engine.confirm_spending(f"Measuring makes up to {run_count} runs.", settings, run_count)
        if is_new:
            _try_out(job, table.grid, series)
    return _until_it_keeps_failing(waiting, table)


def _try_out(job: Job, grid: Grid, series: Series) -> None:
    """Make one run that is not saved. It warms the caches, and a mistyped command then leaves no rows."""
    combinations = _from_the_middle(grid)
    trials = [combinations[0], *combinations[:0:-1]][:MAX_TRIALS]
    for settings in trials:
        logger.info(f"Trying {job.name} with {describe_settings(settings)}.")
        try:
            result = series.engine.run(job, settings, series.timeout_s)
        finally:
            series.engine.release_machines()
        if result.succeeded:
            return
    raise ReproError(
        f"{job.name} succeeded with none of {len(trials)} configurations, so nothing was measured. "
        f"The last: {result.error}. {result.diagnostic}".strip()
    )


def _until_it_keeps_failing(runs: Iterable[PlannedRun], table: RunsFile) -> Iterator[PlannedRun]:
    """Each run is given once the one before it is done."""
    failures_in_a_row = 0
    for run in runs:
        if failures_in_a_row == MAX_FAILURES_IN_A_ROW:
            raise ReproError(
                f"The last {MAX_FAILURES_IN_A_ROW} runs all failed. If their settings are the cause, repeat the "
                f"command to go on. If not, fix the cause and delete their rows from {table.path}."
            )
        yield run
        failures_in_a_row = 0 if table.done[run.run_id] == "succeeded" else failures_in_a_row + 1


def _warn_of_gaps(runs: pd.DataFrame) -> None:
    """Name the parts in which a configuration has only failed, since a model then knows nothing of it."""
    has_succeeded = runs["status"] == "succeeded"
    for part, rows in runs.groupby("part"):
        by_configuration = has_succeeded[rows.index].groupby(rows["run_id"].map(without_repeat)).any()
        if not by_configuration.all():
            warnings.warn(
                f"In the part {part}, {(~by_configuration).sum()} of {len(by_configuration)} configurations have "
                "no run that succeeded. Delete a failed run's row to have it made again.",
                TooFewRunsWarning,
                stacklevel=3,
            )


def _warn_if_size_hardly_matters(runs: pd.DataFrame) -> None:
    scaling = runs[(runs["part"] == "scaling") & (runs["status"] == "succeeded")]
    if scaling.empty:
        return
    cost = "cpu_s" if "cpu_s" in scaling and scaling["cpu_s"].notna().all() else "runtime_s"
    by_size = scaling.groupby("input_bytes")[cost].median()
    if len(by_size) > 1 and by_size.iloc[-1] < MIN_GROWTH * by_size.iloc[0]:
        warnings.warn(
            f"{cost} is {by_size.iloc[0]:.3g} on the smallest input and {by_size.iloc[-1]:.3g} on the largest, "
            "so these runs measure mostly the job's start-up. Give it a larger input.",
            DataWarning,
            stacklevel=3,
        )
