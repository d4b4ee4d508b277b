"""U-CHAMPION's light profiling (Pettijohn et al. 2014, section 3.3): try a new job on samples of its input."""

import logging
import uuid
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from repro.advise.plan.suggestion import suggest
from repro.collect.jobs.engines.engine import Engine
from repro.collect.jobs.grid import Grid, describe_settings
from repro.collect.jobs.history import History
from repro.collect.jobs.job import INPUT, OUTPUT, Job, Settings
from repro.collect.jobs.job_options import JobOptions, write_benchmark_input
from repro.collect.jobs.recording import RunRecorder
from repro.collect.jobs.stores.input import Input
from repro.collect.jobs.stores.sampling import SAMPLE_SHARES, sample_input
from repro.errors import InputError, ReproError

logger = logging.getLogger(__name__)

MAX_FAILURES_AT_START = 2  # if this many sample runs fail before any succeeds, the job is broken


def run_on_samples(
    job: Job,
    recorder: RunRecorder,
    history: History,
    min_runs: int,
    get_samples: Callable[[], Sequence[Input]],
    seed: int,
) -> None:
    """Run a job on samples until its history has enough runs. `suggest` chooses each sample and setting.

    Args:
        job: the job, with its whole input.
        recorder: makes and saves the runs.
        history: the past runs. The new ones are added to it.
        min_runs: how many runs of the job the history must have.
        get_samples: gives the small inputs. It is called only if runs are needed.
        seed: fixes the choices of `suggest`.
    """
    run_count = min_runs - len(history.own)
    if run_count <= 0:
        return
    if not job.input or not {INPUT, OUTPUT} <= job.placeholders():
        raise InputError(
            f"{history.table} has {len(history.own)} runs of {job.name} with {', '.join(history.features)}, "
            "so it must be tried on samples. Give it {input} and {output}, with --input, or lower --profile-runs."
        )
    purpose = f"{job.name} is new, so {run_count} runs on samples of its input come first."
    recorder.engine.confirm_spending(purpose, recorder.grid.combinations, run_count)

    trials = _possible_trials(job, recorder, get_samples())
    rows = [candidate_row(sample_job, recorder.grid, settings) for sample_job, settings in trials]
    candidates = pd.DataFrame(rows)
    for number in range(1, run_count + 1):
        with warnings.catch_warnings(action="ignore"):
            ranked = suggest(history.runs, candidates, "runtime_s", history.features, job="job", seed=seed)
        best = ranked.index[0]
        features = {name: rows[best][name] for name in history.features}
        logger.info(f"Sample run {number} of {run_count}: {describe_settings(features)}")
        sample_job, settings = trials[best]
        row = recorder.run(new_run_id(), sample_job, settings, {})
        if row["status"] == "incomplete":
            raise ReproError(f"A sample run is incomplete: {row['error']}.")
        history.add(row)
        if number >= MAX_FAILURES_AT_START and history.own_succeeded.empty:
            raise ReproError(
                f"The first {number} sample runs failed. "
                f"Fix the cause, and delete the failed rows from {history.table}."
            )


def make_samples(
    job: Job,
    engine: Engine,
    options: JobOptions,
    paths: Sequence[str],
    shares: Sequence[float] = SAMPLE_SHARES,
) -> list[Input]:
    """Inputs of other sizes for a job: those at `paths` or, if there are none, these shares of its own."""
    assert job.input
    if paths:
        return [engine.store.find_input(path) for path in paths]
    if options.input_mb:
        return [write_benchmark_input(options, engine, share) for share in shares]
    return [sample_input(engine.store, job.input, share, options.seed, max(shares)) for share in shares]


def candidate_row(job: Job, grid: Grid, settings: Settings) -> dict[str, Any]:
    """The job's name and the features of one run of it, as a model is asked about them."""
    row: dict[str, Any] = {"job": job.name}
    if job.input:
        row["input_bytes"] = job.input.bytes
    return row | grid.cells(settings)


def new_run_id() -> str:
    """A new id for a run that `submit` makes."""
    return f"submit-{uuid.uuid4().hex[:12]}"


def _possible_trials(job: Job, recorder: RunRecorder, samples: Sequence[Input]) -> list[tuple[Job, Settings]]:
    """Each sample with each setting that it can run with. A small input may not split among many mappers."""
    trials: list[tuple[Job, Settings]] = []
    for sample in samples:
        sample_job = replace(job, input=sample, output=None)
        for settings in recorder.grid.combinations:
            if can_run(recorder.engine, sample_job, settings):
                trials.append((sample_job, settings))
    if not trials:
        raise InputError("No setting of the grid suits a sample of the input. Name another with --sample.")
    return trials


def can_run(engine: Engine, job: Job, settings: Settings) -> bool:
    """Whether the engine accepts these settings for the job and its input."""
    try:
        engine.check(job, {name: [value] for name, value in settings.items()})
    except InputError:
        return False
    return True
