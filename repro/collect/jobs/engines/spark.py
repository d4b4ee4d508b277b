"""`--on spark`: an application through spark-submit. The run's times come from its event log."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from repro.collect.jobs.engines.engine import LOG_NAME, Engine, GridValues
from repro.collect.jobs.engines.spark_settings import (
    MASTER,
    SparkSetup,
    conf_flags,
    is_spark_setting,
    read_defaults,
)
from repro.collect.jobs.hadoop.client import SUBMITTED_APPLICATION, HadoopClient
from repro.collect.jobs.job import OUTPUT, Job, RunResult, Settings
from repro.collect.jobs.processes import find_program, read_log, run_process
from repro.collect.jobs.stores.disk import DiskStore
from repro.collect.jobs.stores.hdfs import HdfsStore
from repro.collect.jobs.stores.store import is_remote
from repro.collect.logs.hadoop_conf import number
from repro.collect.logs.log_set import LogSet
from repro.collect.logs.log_table import runs_table
from repro.collect.logs.sources import read_sources
from repro.collect.logs.spark_environment import PARAMETERS
from repro.errors import DataWarning, InputError, RunWarning

CLUSTER_MODE = re.compile(r"(--deploy-mode|spark\.submit\.deployMode)[ =]cluster\b")


class SparkEngine(Engine):
    """Runs spark-submit with the job's arguments. The driver runs here, so its event log is here on any master.

    Args:
        master: the master's URL. By default it is that of Spark's configuration.
        paths: the paths that the job will be given. As in Spark, one with no scheme is on Hadoop's file system
            if Hadoop is configured.
    """

    def __init__(self, master: str | None, paths: Sequence[str | None] = ()) -> None:
        how_to_get_it = "Install Spark, as with `pip install pyspark`."
        self._spark_submit = find_program("spark-submit", "SPARK_HOME", how_to_get_it)
        self._setup = SparkSetup(read_defaults(self._spark_submit), master)
        self.place = f"spark {master}" if master else "spark"
        is_on_yarn = (master or self._setup.defaults.get(MASTER)) == "yarn"
        uses_hadoop = is_on_yarn or "HADOOP_CONF_DIR" in os.environ or any(map(is_remote, paths))
        self.store = HdfsStore(HadoopClient()) if uses_hadoop else DiskStore()

    def check(self, job: Job, grid: GridValues) -> None:
        if CLUSTER_MODE.search(" ".join(job.arguments)):
            raise InputError(
                "In cluster mode the event log is not here. Use client mode, or `repro import` the log."
            )
        if Path(job.arguments[0]).name == "spark-submit":
            raise InputError("Leave out spark-submit, and give only its arguments after --.")
        if any(argument.partition("=")[0] == "--master" for argument in job.arguments):
            raise InputError("Give --master before the --.")
        super().check(job, grid)
        self._setup.check(job, grid)

    def applies_setting(self, job: Job, name: str) -> bool:
        return is_spark_setting(name)

    def identity(self, job: Job) -> list[str]:
        return [self.place, *super().identity(job)]

    def _run(self, job: Job, settings: Settings, timeout_s: float, scratch: Path) -> RunResult:
        event_folder = scratch / "events"
        event_folder.mkdir()
        launcher = self._launcher(job, settings, event_folder)
        log = scratch / LOG_NAME
        if isinstance(self.store, HdfsStore):
            result = _run_with_hadoop(self.store, launcher, job, settings, timeout_s, log)
        else:
            arguments = job.fill_arguments(settings, str(scratch / OUTPUT))
            result = run_process([*launcher, *arguments], timeout_s, log)
        if not result.succeeded:
            return result
        row = read_event_log(event_folder, needs_input_size=job.input is None)
        result = result_from_event_log(row, self._setup.applied_settings(job, settings), result.window)
        return result.with_columns({"job_id": row["run_id"]})

    def _launcher(self, job: Job, settings: Settings, event_folder: Path) -> list[str]:
        """The words before the job's own arguments."""
        properties = event_log_properties(event_folder.as_uri()) | self._setup.properties(job, settings)
        master = properties.pop(MASTER, self._setup.master)
        launcher = [self._spark_submit]
        if master:
            launcher += ["--master", master]
        return [*launcher, "--deploy-mode", "client", *conf_flags(properties)]


def event_log_properties(folder_url: str) -> dict[str, str]:
    """The properties that make Spark write its event log to this folder, which must exist."""
    return {"spark.eventLog.enabled": "true", "spark.eventLog.dir": folder_url}


def _run_with_hadoop(
    store: HdfsStore, launcher: Sequence[str], job: Job, settings: Settings, timeout_s: float, log: Path
) -> RunResult:
    """Run the job, and leave neither an application nor a temporary output on the cluster."""
    output = store.new_path(OUTPUT)
    result = None
    try:
        result = run_process([*launcher, *job.fill_arguments(settings, output)], timeout_s, log)
    finally:
        if not (result and result.succeeded):
            for application in SUBMITTED_APPLICATION.findall(read_log(log)):
                store.client.kill(application)
        if job.writes_temporary_output():
            store.remove(output)
    return result


def read_event_log(folder: Path, needs_input_size: bool) -> dict[str, Any]:
    """The run's row of the runs table, without its blanks."""
    logs = list(folder.glob("[!.]*"))
    if len(logs) != 1:
        raise InputError(
            f"The run left {len(logs)} event logs. It must start one session, and set no spark.eventLog.*."
        )
    logs_found = LogSet(read_sources(logs))
    if not logs_found.runs:
        raise InputError(f"The run's event log cannot be read: {'; '.join(logs_found.skipped)}.")
    _, run = logs_found.runs[0]
    run.estimates.pop("status", None)  # the launcher exited with 0, which is surer than the log
    for note in [*run.notes, *run.estimates.values()]:
        if needs_input_size or not note.startswith("input_bytes"):
            warnings.warn(f"The event log says: {note}.", DataWarning, stacklevel=2)
    return runs_table([run]).iloc[0].dropna().to_dict()


def result_from_event_log(
    row: Mapping[str, Any], settings: Settings, window: tuple[float, float] | None
) -> RunResult:
    """The result of a run whose launcher succeeded. It is a failure if the log shows that a setting was overruled.

    Args:
        row: what `read_event_log` gave.
        settings: those that Spark was to run with.
        window: the start and the end of its process.
    """
    if row["status"] == "incomplete":
        return RunResult("incomplete", error="its event log has no end")
    for name, value in settings.items():
        if name in PARAMETERS and name in row and row[name] != number(value):
            return RunResult("failed", error=f"it ran with another {name} than {value}: {row[name]}")
    granted = {}
    for name, value in settings.items():
        if name not in ("executors", "cores") or row.get(name) == int(value):
            continue
        if row.get(name, 0) > int(value):
            return RunResult("failed", error=f"it ran with another {name} than {value}: {row[name]}")
        # A full cluster grants fewer. The run is then a true measurement of that smaller size.
        granted[name] = row.get(name)
        message = f"A run asked for {value} {name}, and had {row.get(name, 'none')}. Its row has what it had."
        warnings.warn(message, RunWarning, stacklevel=2)
    return replace(RunResult.from_log(row, window), granted=granted)
