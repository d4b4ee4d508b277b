"""`measure`: take a user's job through the first paper's protocol, into a table that its notebooks read."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from repro.collect.jobs import job_protocol
from repro.collect.jobs.grid import Grid, describe_settings
from repro.collect.jobs.job import INPUT, Job
from repro.collect.jobs.job_options import JobOptions, open_job, require_count
from repro.collect.jobs.recording import RunRecorder
from repro.collect.jobs.runs_file import RunsFile
from repro.collect.jobs.sample_runs import make_samples
from repro.collect.jobs.series import Series, lock_table, require_run_options, without_repeat
from repro.collect.jobs.xen_recording import XenOptions, open_pool
from repro.collect.protocols.cpu_protocol import Protocol
from repro.errors import DataWarning, InputError, ReproError, TooFewRunsWarning
from repro.traces import RECORD, RUNS

logger = logging.getLogger(__name__)

DEFAULT_SETTINGS = ("mappers", "reducers")
MIN_VALUES = 3  # of a setting, to fit a quadratic in it
MAX_TRIALS = 3  # configurations that are tried before the job is taken to be broken
MAX_FAILURES_IN_A_ROW = 10  # in a shuffled order, so many suggest a broken cluster or a full disk
MIN_GROWTH = 1.25  # of the cost from the smallest input to the largest; less is hard to tell from noise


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
    protocol = _protocol(quick, repeats)
    xen_names = [field.name for field in fields(XenOptions) if field.name in options]
    xen_options = XenOptions(**{name: options.pop(name) for name in xen_names})
    job_options = JobOptions.from_arguments(command, options)
    require_run_options(job_options, timeout_s)
    settings_grid = _grid(grid or {}, protocol, job_options)
    _warn_if_no_quadratic_fits(settings_grid)
    unseen_values = Grid(unseen or {}).values
    sample_paths = [str(samples)] if isinstance(samples, str | Path) else [str(path) for path in samples]
    table = _table_in(Path(to).expanduser())

    with open_pool(xen_options) as watch_pool, open_job(job_options, settings_grid) as (job, engine):
        other_inputs = []
        if _has_input_to_vary(job, sample_paths):
            other_inputs = make_samples(job, engine, job_options, sample_paths, job_protocol.INPUT_SHARES)
        chosen = job_protocol.configurations(
            protocol, job, engine, settings_grid, unseen_values, other_inputs, job_options.seed
        )
        planned = job_protocol.plan_runs(protocol, chosen, engine.identity(job))
        with lock_table(table):
            recorder = RunRecorder(engine, RunsFile(table), settings_grid, timeout_s, watch_pool)
            recorder.table.require_apart_from(job)
            series = Series(job.name, planned, recorder)
            _refuse_other_runs(series, job.name)
            _warn_if_other_jobs_lack_settings(series)
            logger.info(f"{job.name} has {len(planned)} runs: {job_protocol.describe_parts(planned)}.")
            _make_waiting_runs(series, job, job_options.seed)

    runs = series.result()
    _warn_of_gaps(runs)
    _warn_if_size_hardly_matters(runs)
    return runs


def _protocol(quick: bool, repeats: int | None) -> Protocol:
    protocol = job_protocol.QUICK if quick else job_protocol.FULL
    if repeats is None:
        return protocol
    require_count("repeats", repeats, minimum=1)
    return replace(protocol, repeats=repeats, repeats_at_other_sizes=repeats)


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


def _has_input_to_vary(job: Job, sample_paths: Sequence[str]) -> bool:
    if job.input and INPUT in job.placeholders():
        return True
    if job.input or sample_paths:
        raise InputError(
            "To run on other sizes, the job needs --input, and {input} in place of that path in its command."
        )
    message = "The job has no --input, so only the grid and the unseen configurations are measured."
    warnings.warn(message, TooFewRunsWarning, stacklevel=3)
    return False


def _refuse_other_runs(series: Series, job_name: str) -> None:
    """The notebooks take all the runs of one name for one experiment, so two must not mix."""
    stored = series.stored.reindex(columns=["run_id", "job", "status"])
    own = stored[(stored["job"] == job_name) & (stored["status"] == "succeeded")]
    planned = {without_repeat(run_id) for run_id in series.planned}
    other_count = sum(without_repeat(str(run_id)) not in planned for run_id in own["run_id"])
    if other_count:
        raise InputError(
            f"{series.recorder.table.path} has {other_count} runs of {job_name} with another command, input, "
            "engine, grid, seed or choice of --quick. Repeat those to resume, or give another --job or --to."
        )


def _warn_if_other_jobs_lack_settings(series: Series) -> None:
    names = series.recorder.grid.varied_names
    if series.stored.reindex(columns=names).isna().any(axis=None):
        warnings.warn(
            f"{series.recorder.table.path} has runs without {', '.join(names)}. A report studies the same "
            "settings for all its jobs, so give this job another --to, or name the features for each report.",
            DataWarning,
            stacklevel=3,
        )


def _make_waiting_runs(series: Series, job: Job, seed: int) -> None:
    waiting = series.waiting(seed)
    if not waiting:
        return
    is_new = not (series.done["status"] == "succeeded").any()
    run_count = len(waiting) + (MAX_TRIALS if is_new else 0)
    all_settings = [run.settings for run in series.planned.values()]
    series.recorder.engine.confirm_spending(
        f"Measuring makes up to {run_count} runs.", all_settings, run_count
    )
    if is_new:
        _try_out(job, series.recorder)
    series.make(_until_it_keeps_failing(series, waiting), len(series.planned))


def _try_out(job: Job, recorder: RunRecorder) -> None:
    """Make one run that is not saved. It warms the caches, and a mistyped command then leaves no rows."""
    combinations = job_protocol.from_the_middle(recorder.grid)
    trials = [combinations[0], *combinations[:0:-1]][:MAX_TRIALS]
    for settings in trials:
        logger.info(f"Trying {job.name} with {describe_settings(settings)}.")
        try:
            result = recorder.engine.run(job, settings, recorder.timeout_s)
        finally:
            recorder.engine.release_machines()
        if result.succeeded:
            return
    raise ReproError(
        f"{job.name} succeeded with none of {len(trials)} configurations, so nothing was measured. "
        f"The last: {result.error}. {result.diagnostic}".strip()
    )


def _until_it_keeps_failing(series: Series, run_ids: Sequence[str]) -> Iterator[str]:
    """Each id is given once the run before it is done."""
    failures_in_a_row = 0
    for run_id in run_ids:
        if failures_in_a_row == MAX_FAILURES_IN_A_ROW:
            raise ReproError(
                f"The last {MAX_FAILURES_IN_A_ROW} runs all failed. If their settings are the cause, repeat the "
                f"command to go on. If not, fix the cause and delete their rows from {series.recorder.table.path}."
            )
        yield run_id
        has_succeeded = series.done["status"].iloc[-1] == "succeeded"
        failures_in_a_row = 0 if has_succeeded else failures_in_a_row + 1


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
