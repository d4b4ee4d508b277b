"""Make one row from the files of a Spark application's event log."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from repro.collect.logs.failure_kinds import failure_kind
from repro.collect.logs.records import LoggedRun, run_with_times
from repro.collect.logs.spark_environment import Environment
from repro.collect.logs.spark_events import EventFile
from repro.collect.logs.spark_executors import executor_use
from repro.collect.logs.spark_files import whole_log
from repro.collect.logs.spark_input import input_size
from repro.collect.logs.spark_jobs import JobEnd, JobOutcomes, shuffle_partitions, summarize_jobs
from repro.collect.logs.spark_schema import ApplicationStart
from repro.collect.logs.spark_stages import has_unknown_usage, total_usage
from repro.collect.logs.spark_task_log import spark_task_log
from repro.collect.logs.spark_task_times import TaskTimes
from repro.errors import InputError

DAMAGED_START = "its start is damaged"
NO_JOB_CLUSTER = "this is no job cluster of Databricks, so the run is all that the cluster did"
DATABRICKS_APP_NAME = "Databricks Shell"  # of every application there
# A job with several clusters adds each one's key, as in job-11-run-7-ingest.
DATABRICKS_JOB_CLUSTER = re.compile(r"(?P<job>job-\d+)-run-\d+(?P<key>.*)")
GLUE_APP_NAME = re.compile(r"nativespark-(?P<job>.+)-jr_\w+")  # it ends with the id of the run


def spark_run(files: Sequence[EventFile]) -> LoggedRun:
    """Make an application's row.

    Args:
        files: the files that have the same `log_name`, in any order.

    Returns:
        The run. A value that the log does not show is blank, and a note says why.

    Raises:
        InputError: the start of the application is missing or damaged.
    """
    log, has_gap = whole_log(files)
    if log.start is None:
        raise InputError("it does not hold the start of its application")
    start_ms = log.start.timestamp_ms
    if isinstance(start_ms, msgspec.UnsetType):
        raise InputError(DAMAGED_START)
    environment = log.environment or Environment()
    jobs = summarize_jobs(log.job_events)

    end_ms = log.end_ms
    is_databricks = bool(environment.databricks_cluster) or log.rollover_number is not None
    if is_databricks and not end_ms and not log.is_truncated:  # it stops the cluster before Spark logs an end
        end_ms = jobs.last_end_ms

    try:
        run = run_with_times(_names(log.start, environment), start_ms, end_ms)
        run.notes += log.notes
        run.is_client_mode = environment.is_client_mode
        _add_status(run, log, jobs, end_ms)
        if has_gap:
            run.notes.append(
                "some of its rolled files are missing, cut or compacted, so its CPU time and input are blank"
            )
        else:
            _add_usage(run, log, jobs, environment)
            _add_cluster(run, log, environment, end_ms)
        _add_settings(run, log, environment)
    except (ValueError, ArithmeticError, OSError):  # a number is too large for a date or a float
        raise InputError(DAMAGED_START) from None
    if has_gap:
        run.why_no_task_log = "some of its rolled files are missing, cut or compacted"
    elif log.task_times is not None and run.row["status"] == "failed":
        run.failure = _failure(log, log.task_times)
    elif (
        log.task_times is not None
        and start_ms
        and run.row.get("runtime_s")
        and run.row["status"] == "succeeded"
    ):
        try:
            run.task_log = spark_task_log(log, log.task_times, start_ms, run.row)
        except InputError as error:
            run.why_no_task_log = str(error)
    if environment.databricks_cluster and not DATABRICKS_JOB_CLUSTER.fullmatch(
        environment.databricks_cluster
    ):
        run.notes.append(NO_JOB_CLUSTER)
    return run


def application_run_id(app_id: object, attempt_id: object) -> str:
    """Return the `run_id` of an application, which has that of its attempt too if YARN gave it one."""
    return f"{app_id}_{attempt_id}" if attempt_id else str(app_id)


def _failure(log: EventFile, times: TaskTimes) -> str:
    """Say where and how an application failed, in a clause with none of the log's own text."""
    failed = [
        (key.id, stage.failure)
        for key, stage in times.stages.items()
        if stage.failure not in ("", "cancelled")
    ]
    if failed:
        return "in stage {} ({})".format(*failed[-1])
    errors = [event.error for event in log.job_events if isinstance(event, JobEnd) and event.error]
    return f"in a job ({failure_kind(errors[-1])})" if errors else "in the driver, outside any stage"


def _names(start: ApplicationStart, environment: Environment) -> dict[str, Any]:
    run_id = application_run_id(start.app_id or f"spark-{start.timestamp_ms}", start.attempt_id)
    cluster = environment.databricks_cluster
    if not cluster:
        glue = GLUE_APP_NAME.fullmatch(str(start.app_name))
        return {"run_id": run_id, "job": glue["job"] if glue else start.app_name}
    job = start.app_name
    if job in (DATABRICKS_APP_NAME, None):
        job_cluster = DATABRICKS_JOB_CLUSTER.fullmatch(cluster)
        job = job_cluster["job"] + job_cluster["key"] if job_cluster else cluster
    # Clusters that start in the same second give their applications the same id.
    return {"run_id": f"{cluster}/{run_id}", "job": job}


def _add_status(run: LoggedRun, log: EventFile, jobs: JobOutcomes, end_ms: int | None) -> None:
    run.row["failed_jobs"] = jobs.failed_jobs
    if not end_ms:
        run.row["status"] = "incomplete"
        return
    if log.exit_code:
        run.row["status"] = "failed"
        return
    run.row["status"] = jobs.status
    if jobs.status != "succeeded":
        run.estimates["status"] = (
            "its last job or query failed or was cancelled, so it does not count as succeeded"
        )
    elif jobs.has_survived_failure:
        run.estimates["status"] = "a job failed and the program went on, so it counts as succeeded"
    if not log.end_ms:
        run.estimates["runtime_s"] = "Databricks logs no end, so runtime_s is estimated from its last job's"


def _add_usage(run: LoggedRun, log: EventFile, jobs: JobOutcomes, environment: Environment) -> None:
    if has_unknown_usage(log.stages, jobs.finished_stage_ids):
        run.notes.append(
            "Spark dropped events of its tasks, so its CPU time and input are blank. "
            "Raise spark.scheduler.listenerbus.eventqueue.capacity"
        )
        return
    if any(stage.has_dropped_tasks and stage.reported for stage in log.stages.values()):
        run.notes.append("Spark dropped events of its tasks, so their stages' own totals are used")

    usage = total_usage(log.stages.values())
    # Only a damaged log has a negative total.
    if usage.cpu_ns <= 0:
        run.notes.append("the CPU time is blank, as no task reported any (Spark does from 2.1 on)")
    else:
        run.row["cpu_s"] = usage.cpu_ns / 1e9
        if log.uses_python or environment.uses_python:
            run.notes.append("this is PySpark, and its cpu_s leaves out the CPU time of Python's workers")

    run.row["spark_bytes_read"] = max(0, usage.bytes_read)
    size = input_size(log.stages, log.plans)
    if size.bytes is not None:
        run.row["input_bytes"] = max(0, size.bytes)
    else:
        run.row["spark_records_read"] = max(0, usage.records_read) or None
        run.notes.append(
            f"input_bytes is blank, as {size.why_unknown}. "
            "Fill it in, or name spark_bytes_read or spark_records_read as a feature"
        )


def _add_cluster(run: LoggedRun, log: EventFile, environment: Environment, end_ms: int | None) -> None:
    use = executor_use(log.executor_changes, end_ms)
    run.row.update(executors=use.executors, cores=use.cores, executor_s=use.executor_s)
    run.row["instance_type"] = environment.instance_type
    if environment.is_dynamic or use.came_and_went:
        run.row["dynamic_allocation"] = 1
    if environment.is_on_kubernetes:
        run.notes.append("nodes is blank, as on Kubernetes the log names only pods. Use executors or cores")
    else:
        run.row["nodes"] = use.hosts
        run.row["driver_nodes"] = 1 if environment.has_driver_node else None


def _add_settings(run: LoggedRun, log: EventFile, environment: Environment) -> None:
    shuffled_bytes: Counter[int] = Counter()
    for key, stage in log.stages.items():
        shuffled_bytes[key.id] += stage.shuffled_bytes
    partitions = shuffle_partitions(log.job_events, environment.shuffle_partitions, shuffled_bytes)
    run.row.update(environment.parameters, shuffle_partitions=partitions.value)
    if partitions.is_mixed:
        run.estimates["shuffle_partitions"] = (
            "the program used several values of shuffle_partitions. The row has the one that shuffled most"
        )
