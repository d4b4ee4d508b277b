"""`profile`: measure a user's job over a grid of settings."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from repro.advise.plan.suggestion import suggest
from repro.collect.jobs.job import Grid
from repro.collect.jobs.job_options import measuring_options, open_job, require_choice, require_count
from repro.collect.jobs.series import PlannedRun, RunsFile, Series, lock_table, plan_repeats, shuffled
from repro.errors import EnoughRunsWarning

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
        **options: the job and where it runs, such as `input`, `jar`, `benchmark`, `job`, `on` and `seed`.
            docs/api.md lists them. These record the CPU time of a Xen pool's VMs during each run:
            xen: the URL of any host of the pool.
            xen_password: the pool's password.
            xen_user: the pool's user. The default is root, and the read-only role is enough.
            xen_vms: a pattern for the names of the VMs that count. The default is all but the control domains.
            xen_ca: a file of the certificates to trust.
            xen_insecure: whether to skip verifying the hosts' certificates.
            clock_ghz: the clock of a Xen host that does not report its own.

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
    require_choice("goal", goal, GOALS)
    job_options, xen = measuring_options(command, options, timeout_s)
    settings_grid = Grid(grid, repeats)
    path = Path(to).expanduser()

    with (
        xen.open_pool() as watch_pool,
        open_job(job_options, settings_grid) as (job, engine),
        lock_table(path),
    ):
        planned = plan_repeats(job, engine.identity(job), settings_grid.combinations, repeats)
        table = RunsFile(path, job, settings_grid, engine.place, decimal, encoding)
        series = Series(engine, table, timeout_s, shuffled(planned, job_options.seed), watch_pool)
        waiting = series.waiting()
        total = min(budget or len(planned), len(planned))
        run_count = total - len(table.rows_of(planned))
        if run_count > 0:
            settings = [run.settings for run in waiting]
            engine.confirm_spending(f"Profiling makes up to {run_count} runs.", settings, run_count)
            suggested = _suggested_runs(planned, table, run_count, goal, job_options.seed)
            series.make(suggested if budget else waiting, total)
    return table.report(planned)


def _suggested_runs(
    planned: Sequence[PlannedRun], table: RunsFile, run_count: int, goal: str, seed: int
) -> Iterator[PlannedRun]:
    """Each run is chosen once the one before it is done."""
    by_id = {run.run_id: run for run in planned}
    all_runs = pd.DataFrame([table.grid.cells(run.settings) for run in planned], index=list(by_id))
    all_runs["ran_on"] = table.place  # This marks a profile, whose settings may have any form.
    for _ in range(run_count):
        results = table.rows_of(planned).set_index("run_id").reindex(columns=["status", "runtime_s"])
        runs = all_runs.loc[results.index].join(results)
        candidates = all_runs.drop(results.index).drop_duplicates()
        with warnings.catch_warnings(action="ignore", category=EnoughRunsWarning):
            ranked = suggest(runs, candidates, "runtime_s", table.grid.names, goal=goal, seed=seed)
        if (runs["status"] == "succeeded").any() and not ranked["worth_running"].any():
            logger.warning(f"Stopping after {len(runs)} runs: more are unlikely to pay.")
            return
        yield by_id[ranked.index[0]]
