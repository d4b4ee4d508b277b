"""`profile`: measure a user's job over a grid of settings."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from repro.advise.plan.suggestion import suggest
from repro.collect.jobs.grid import Grid
from repro.collect.jobs.job import Job
from repro.collect.jobs.job_options import JobOptions, open_job, require_count
from repro.collect.jobs.recording import RunRecorder
from repro.collect.jobs.runs_file import RunsFile
from repro.collect.jobs.series import PlannedRun, Series, lock_table, planned_run_id, require_run_options
from repro.collect.jobs.xen_recording import XenOptions, open_pool
from repro.errors import EnoughRunsWarning, InputError, choices

logger = logging.getLogger(__name__)

GOALS = ["accuracy", "fastest"]


def profile(
    command: Sequence[object] = (),
    *,
    grid: Mapping[str, Any],
    to: str | Path = "runs.csv",
    repeats: int = 3,
    budget: int | None = None,
    goal: str = "accuracy",
    timeout_s: float = 3600,
    decimal: str | None = None,
    encoding: str | None = None,
    xen: str | None = None,
    xen_password: str | None = None,
    xen_user: str | None = None,
    xen_vms: str | None = None,
    xen_ca: str | None = None,
    xen_insecure: bool = False,
    clock_ghz: float | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Run a job at each setting of a grid, and add the runs to a table, as `repro profile` does.

    Each run is saved as it ends. Calling it again makes only the runs that the table lacks.

    Args:
        command: the command as a list of words, or the arguments of the jar or of spark-submit. They may hold
            {input}, {output}, and {NAME} for each name in the grid. No shell reads them.
        grid: the values to try for each setting, such as {"reducers": [2, 4, 8]}.
        to: the CSV file that gets the runs. It need not exist.
        repeats: how often each setting is run. With `budget`, how often at most.
        budget: make at most this many runs in all, each chosen by `suggest`.
        goal: what those runs are chosen for: "accuracy" of the model, or finding the "fastest" setting.
        timeout_s: the seconds after which a run is killed.
        decimal: the table's decimal mark, "." or ",", if its numbers do not show it.
        encoding: the table's encoding. By default it is detected.
        xen: the URL of any host of a Xen pool, to record the CPU time of its VMs during each run.
        xen_password: the pool's password.
        xen_user: the pool's user. The default is root, and the read-only role is enough.
        xen_vms: a pattern for the names of the VMs that count. The default is all but the control domains.
        xen_ca: a file of the certificates to trust.
        xen_insecure: whether to skip verifying the hosts' certificates.
        clock_ghz: the clock of a Xen host that does not report its own.
        **options: the job and where it runs, such as `input`, `jar`, `benchmark`, `job`, `on` and `seed`.
            docs/api.md lists them.

    Returns:
        This profile's rows of the table, including failed runs and those of earlier calls.

    Raises:
        InputError: the arguments do not describe a job that can run.
        ReproError: no run succeeded, or the outcome of one is unknown.

    Example:
        runs = repro.profile(["gzip", "-c", "-{level}", "{input}"], grid={"level": [1, 5, 9]}, input="big.txt")
        fitted = repro.fit(runs, "runtime_s", ["level"])
    """
    require_count("repeats", repeats, minimum=1)
    if budget is not None:
        require_count("budget", budget, minimum=1)
    if goal not in GOALS:
        raise InputError(f'There is no goal "{goal}". {choices(goal, GOALS)}')
    job_options = JobOptions.from_arguments(command, options)
    require_run_options(job_options, timeout_s)
    settings_grid = Grid(grid, repeats)
    table = Path(to).expanduser()
    xen_options = XenOptions(xen, xen_password, xen_user, xen_vms, xen_ca, xen_insecure, clock_ghz)

    with (
        open_pool(xen_options) as watch_pool,
        open_job(job_options, settings_grid) as (job, engine),
        lock_table(table),
    ):
        recorder = RunRecorder(
            engine, RunsFile(table, decimal, encoding), settings_grid, timeout_s, watch_pool
        )
        recorder.table.require_apart_from(job)
        series = Series(job.name, _plan_runs(job, recorder, repeats), recorder)
        total = min(budget or len(series.planned), len(series.planned))
        run_count = total - len(series.done)
        waiting = series.waiting(job_options.seed)
        if run_count > 0:
            settings = [series.planned[run_id].settings for run_id in waiting]
            engine.confirm_spending(f"Profiling makes up to {run_count} runs.", settings, run_count)
        order = waiting if budget is None else _suggested_order(series, total, goal, job_options.seed)
        series.make(order, total)
    return series.result()


def _plan_runs(job: Job, recorder: RunRecorder, repeats: int) -> dict[str, PlannedRun]:
    identity = recorder.engine.identity(job)
    planned = {}
    for repeat in range(1, repeats + 1):
        for settings in recorder.grid.combinations:
            run_id = planned_run_id(job, identity, settings, repeat)
            planned[run_id] = PlannedRun(job, settings, {"repeat": repeat})
    return planned


def _suggested_order(series: Series, total: int, goal: str, seed: int) -> Iterator[str]:
    """Each run is chosen once the one before it is done."""
    grid = series.recorder.grid
    cells = [grid.cells(run.settings) for run in series.planned.values()]
    all_runs = pd.DataFrame(cells, index=list(series.planned))
    all_runs["ran_on"] = (
        series.recorder.engine.place
    )  # This marks a profile, whose settings may have any form.
    while len(series.done) < total:
        results = series.done.set_index("run_id").reindex(columns=["status", "runtime_s"])
        runs = all_runs.loc[results.index].join(results)
        candidates = all_runs.drop(results.index).drop_duplicates()
        with warnings.catch_warnings(action="ignore", category=EnoughRunsWarning):
            ranked = suggest(runs, candidates, "runtime_s", grid.names, goal=goal, seed=seed)
        if (runs["status"] == "succeeded").any() and not ranked["worth_running"].any():
            logger.warning(f"Stopping after {len(runs)} runs: more are unlikely to pay.")
            return
        yield ranked.index[0]
