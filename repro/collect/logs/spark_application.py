"""Make one row from the files of a Spark application's event log.

A log has no status of the application. A job may fail and the program go on, and adaptive execution cancels jobs
that it no longer needs.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec

from repro.collect.logs.application_lists import application_run_id
from repro.collect.logs.records import LoggedRun, failure_kind, number, run_with_times
from repro.collect.logs.spark_events import ApplicationStart, Environment, Stage, StageKey, Usage
from repro.collect.logs.spark_input import input_size
from repro.collect.logs.spark_log import (
    EventFile,
    Executor,
    JobEnd,
    JobEvent,
    JobStart,
    QueryEnd,
    QueryStart,
    TaskTimes,
    whole_log,
)
from repro.collect.logs.spark_task_log import RAISE_CAPACITY, spark_task_log
from repro.errors import InputError
from repro.tables.columns import Status

HAS_GAP = "some of its rolled files are missing, cut or compacted"
DAMAGED_START = "its start is damaged"
NO_JOB_CLUSTER = "this is no job cluster of Databricks, so the run is all that the cluster did"
DATABRICKS_APP_NAME = "Databricks Shell"  # of every application there
# A job with several clusters adds each one's key, as in job-11-run-7-ingest.
DATABRICKS_JOB_CLUSTER = re.compile(r"(?P<job>job-\d+)-run-\d+(?P<key>.*)")
GLUE_APP_NAME = re.compile(r"nativespark-(?P<job>.+)-jr_\w+")  # it ends with the id of the run

CANCELLED = re.compile(r"Job \d+ cancelled|SPARK_JOB_CANCELLED")
NOT_NEEDED = re.compile(r"adaptive|\bAQE\b|no longer needed|unused stage", re.IGNORECASE)
MAX_SHARE_OF_OTHER_SETTINGS = 0.1  # of the shuffled bytes; with more, no one setting describes the run

MIN_SHARE_OF_TASKS = 0.95  # that a whole log accounts for; a few spare attempts may outlive the application

# Executors of a fixed number also arrive one by one. They came and went only if the cluster was well below
# its peak, for longer than a start takes.
MIN_SHARE_OF_PEAK = 0.8
MAX_STARTUP_S = 60


class JobOutcomes(NamedTuple):
    """How the jobs of an application went.

    Attributes:
        status: "failed" or "killed" if the program did nothing after a job or a query failed, or a job
            was cancelled.
        failed_jobs: the number of jobs that failed or were cancelled, for any reason.
        has_survived_failure: whether the program went on after a job failed.
        last_end_ms: when the last job ended. None if there was no job, or one that is needed is still running.
        finished_stage_ids: the stages of the jobs that succeeded.
    """

    status: Status
    failed_jobs: int
    has_survived_failure: bool
    last_end_ms: int | None
    finished_stage_ids: set[int]


def spark_run(files: Sequence[EventFile]) -> LoggedRun:
    """Make the row of the files that have one `log_name`. What the log does not show is blank, and a note says why."""
    log, has_gap = whole_log(files)
    if log.start is None:
        raise InputError("it does not hold the start of its application")
    start_ms = log.start.timestamp_ms
    if isinstance(start_ms, msgspec.UnsetType):
        raise InputError(DAMAGED_START)
    environment = log.environment or Environment()
    jobs = _summarize_jobs(log.job_events)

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
            run.notes.append(f"{HAS_GAP}, so its CPU time and input are blank")
        else:
            _add_usage(run, log, jobs, environment)
            _add_cluster(run, log, environment, end_ms)
        _add_settings(run, log, environment)
    except (ValueError, ArithmeticError, OSError):  # a number is too large for a date or a float
        raise InputError(DAMAGED_START) from None
    if has_gap:
        run.why_no_task_log = HAS_GAP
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


def _summarize_jobs(events: Sequence[JobEvent]) -> JobOutcomes:
    """Follow the jobs of an application, in the order of its log."""
    running: dict[int | None, JobStart] = {}
    running_at_failure: set[int | None] = set()  # their success does not show that the program went on
    answered_queries: set[str | None] = set()
    finished_stage_ids: set[int] = set()
    status: Status = "succeeded"
    failed_jobs = 0
    has_survived_failure = False
    ends_with_failed_query = False  # a query may fail without a job, as when its output exists already
    last_end_ms = None
    for event in events:
        if isinstance(event, JobStart):
            running[event.job_id] = event
            ends_with_failed_query = False
        elif isinstance(event, QueryEnd):
            ends_with_failed_query = event.has_failed
            if not event.has_failed:
                answered_queries.add(event.query_id)
        elif isinstance(event, JobEnd):
            start = running.pop(event.job_id, JobStart(event.job_id))
            last_end_ms = event.end_ms or last_end_ms
            if event.error is None:
                finished_stage_ids.update(start.stage_ids)
                if status == "failed" and event.job_id in running_at_failure:
                    continue
                has_survived_failure |= status == "failed"
                status = "succeeded"
                continue
            failed_jobs += 1
            if not CANCELLED.search(event.error):
                status = "failed"
                running_at_failure = set(running)
            elif status == "succeeded":
                was_needed = not NOT_NEEDED.search(event.error) and start.query_id not in answered_queries
                status = "killed" if was_needed else status
    if status == "succeeded" and ends_with_failed_query:
        status = "failed"
    if any(start.query_id not in answered_queries for start in running.values()):
        last_end_ms = None
    return JobOutcomes(status, failed_jobs, has_survived_failure, last_end_ms, finished_stage_ids)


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
    if _has_unknown_usage(log.stages, jobs.finished_stage_ids):
        run.notes.append(
            f"Spark dropped events of its tasks, so its CPU time and input are blank. {RAISE_CAPACITY}"
        )
        return
    if any(stage.has_dropped_tasks and stage.reported for stage in log.stages.values()):
        run.notes.append("Spark dropped events of its tasks, so their stages' own totals are used")

    usage = Usage()
    for stage in log.stages.values():
        usage.add(stage.usage)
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


def _has_unknown_usage(stages: dict[StageKey, Stage], finished_ids: Collection[int]) -> bool:
    """Tell whether tasks were dropped that no stage's totals make up for. `finished_ids` are of jobs that succeeded."""
    for key, stage in stages.items():
        # Tasks of an earlier attempt may finish the work of a later one, which then has fewer ends too.
        is_only_attempt = key.attempt == 0 and StageKey(key.id, 1) not in stages
        has_finished = stage.has_succeeded or key.id in finished_ids
        if is_only_attempt and has_finished and stage.lacks_tasks and stage.reported is None:
            return True
    return _lacks_whole_stages(stages, finished_ids)


def _lacks_whole_stages(stages: dict[StageKey, Stage], finished_ids: Collection[int]) -> bool:
    """A stage whose start and end were both dropped looks like one that was skipped, but its tasks took ids."""
    described_ids = {key.id for key, stage in stages.items() if stage.shape}
    if not described_ids or described_ids.issuperset(finished_ids):
        return False
    launched_tasks = 1 + max(stage.last_task_id for stage in stages.values())
    known_tasks = sum(
        max(stage.task_ends, stage.shape.task_count if stage.shape else 0) for stage in stages.values()
    )
    return known_tasks < MIN_SHARE_OF_TASKS * launched_tasks


def _add_cluster(run: LoggedRun, log: EventFile, environment: Environment, end_ms: int | None) -> None:
    """Add the most executors, cores and hosts that were held at once, and the executors' seconds."""
    alive: dict[str | None, Executor] = {}
    executors_by_host: Counter[str | None] = Counter()
    cores = 0
    counts = []  # of executors, cores and hosts, after each change
    steps = []  # the time of each change, and how many executors it added
    for change in log.executor_changes:
        removed = alive.pop(change.executor_id, None)
        if removed:
            cores -= removed.cores
            executors_by_host[removed.host] -= 1
            if not executors_by_host[removed.host]:
                del executors_by_host[removed.host]
        if change.added:
            alive[change.executor_id] = change.added
            cores += change.added.cores
            executors_by_host[change.added.host] += 1
        if removed or change.added:
            counts.append((len(alive), cores, len(executors_by_host)))
            steps.append((change.time_ms or 0, bool(change.added) - bool(removed)))
    executors, most_cores, hosts = map(max, zip(*counts, strict=True)) if counts else (None, None, None)

    executor_s = None
    came_and_went = False
    if executors and end_ms and all(time_ms for time_ms, _ in steps):
        executor_s = max(0, sum(added * max(0, end_ms - time_ms) for time_ms, added in steps)) / 1000
        span_s = (end_ms - steps[0][0]) / 1000
        came_and_went = executor_s / executors < min(MIN_SHARE_OF_PEAK * span_s, span_s - MAX_STARTUP_S)
    run.row.update(
        executors=executors, cores=most_cores, executor_s=executor_s, instance_type=environment.instance_type
    )
    if environment.is_dynamic or came_and_went:
        run.row["dynamic_allocation"] = 1
    if environment.is_on_kubernetes:
        run.notes.append("nodes is blank, as on Kubernetes the log names only pods. Use executors or cores")
    else:
        run.row.update(nodes=hosts, driver_nodes=1 if environment.has_driver_node else None)


def _add_settings(run: LoggedRun, log: EventFile, environment: Environment) -> None:
    """A program may change shuffle_partitions between queries. The row has the value that shuffled most."""
    uncounted_bytes: Counter[int] = (
        Counter()
    )  # a job also lists the stages that it takes over from earlier ones
    for key, stage in log.stages.items():
        uncounted_bytes[key.id] += stage.shuffled_bytes
    at_start = value_of_query = environment.shuffle_partitions
    bytes_by_value = Counter({at_start: 0})
    for event in log.job_events:
        if isinstance(event, QueryStart):
            value_of_query = event.shuffle_partitions or at_start
            bytes_by_value[value_of_query] += 0
        elif isinstance(event, JobStart):
            value = event.shuffle_partitions or value_of_query
            bytes_by_value[value] += sum(uncounted_bytes.pop(stage_id, 0) for stage_id in event.stage_ids)
    chosen = max(reversed(bytes_by_value), key=bytes_by_value.__getitem__)  # the latest, of those that tie
    run.row.update(environment.parameters, shuffle_partitions=number(chosen))

    if total_bytes := bytes_by_value.total():
        is_mixed = total_bytes - bytes_by_value[chosen] > MAX_SHARE_OF_OTHER_SETTINGS * total_bytes
    else:
        is_mixed = len(bytes_by_value.keys() - {at_start}) > 1
    if is_mixed:
        run.estimates["shuffle_partitions"] = (
            "the program used several values of shuffle_partitions. The row has the one that shuffled most"
        )
