"""Read the lists of applications that the Spark History Server and YARN's ResourceManager give as JSON.

One run has several ids: application_17_0001 in YARN's list, job_17_0001 in a MapReduce history, and
application_17_0001_2 in the log of Spark's second attempt.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from repro.collect.logs.records import Finding, ListedRun, LoggedRun, Unreadable, run_with_times
from repro.collect.logs.streams import Stream, parse_json
from repro.errors import InputError

YARN_STATUSES = {"SUCCEEDED": "succeeded", "FAILED": "failed", "KILLED": "killed"}
ENTRY_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, OSError)

YARN_ID = re.compile(r"(?:application|job)_(?P<number>\d+_\d+)(?:_(?P<attempt>\d{1,9}))?")


def application_id(run_id: str) -> str | None:
    """Return the id that a run has in YARN's list, or None if it did not run on YARN."""
    match = YARN_ID.fullmatch(run_id)
    return f"application_{match['number']}" if match else None


def last_attempts(run_ids: Iterable[str]) -> dict[str, str]:
    """Find the run that decided each YARN application's outcome, and return its id by the application's."""
    attempts = []
    for run_id in run_ids:
        if match := YARN_ID.fullmatch(run_id):
            attempts.append((int(match["attempt"] or 0), run_id, f"application_{match['number']}"))
    return {app_id: run_id for _, run_id, app_id in sorted(attempts)}


def application_run_id(app_id: object, attempt_id: object) -> str:
    """Return the `run_id` of an application, which has that of its attempt too if YARN gave it one."""
    return f"{app_id}_{attempt_id}" if attempt_id else str(app_id)


def read_list(stream: Stream) -> list[ListedRun | Unreadable]:
    """Return a run for each application in a saved list."""
    entries = list_entries(parse_json(stream.read_document()))
    if not entries:
        raise InputError("it is a list of applications that has none")
    return [entry.content for entry in entries]


def list_entries(reply: Any) -> list[Finding]:
    """Read either server's reply, which may be a list or one application. A damaged entry spoils no other."""
    findings = []
    for place, application in enumerate(_applications(reply), start=1):
        app_id = f"application {place}"
        try:
            if not isinstance(application["id"], str) or not application["id"]:
                raise KeyError("id")
            app_id = application["id"]
            if "attempts" in application:
                findings += [Finding(app_id, attempt) for attempt in _spark_attempts(application)]
            else:
                findings.append(Finding(app_id, ListedRun(_yarn_run(application), is_from_yarn=True)))
        except ENTRY_ERRORS as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "a value is of the wrong kind"
            findings.append(Finding(app_id, Unreadable(f"the entry of {app_id} is damaged: {cause}")))
    return findings


def _applications(reply: Any) -> list[Any]:
    """Take off YARN's wrappers. It gives an empty list as null or {}."""
    for wrapper in ("apps", "app"):
        if isinstance(reply, dict) and wrapper in reply:
            reply = reply[wrapper]
    if not reply:
        return []
    return reply if isinstance(reply, list) else [reply]


def _spark_attempts(application: dict[str, Any]) -> Iterator[ListedRun]:
    attempts = application["attempts"]
    if not attempts:
        raise KeyError("attempts")
    last_number = max(int(attempt.get("attemptId") or 0) for attempt in attempts)
    for attempt in attempts:
        attempt_id = str(attempt["attemptId"]) if attempt.get("attemptId") else None
        row = {"run_id": application_run_id(application["id"], attempt_id), "job": application.get("name")}
        is_complete = {"true": True, "false": False}[str(attempt["completed"]).lower()]
        start_ms = _spark_time_ms(attempt, "startTime")
        end_ms = _spark_time_ms(attempt, "endTime") if is_complete else None
        run = run_with_times(row, start_ms, end_ms)
        if int(attempt_id or 0) < last_number:  # YARN starts another attempt only after a failure
            row["status"] = "failed"
        elif is_complete:
            row["status"] = "succeeded"
            run.estimates["status"] = (
                "Spark's list does not say whether an application failed, so one that ended counts as succeeded. "
                "Import its event log or YARN's list with it"
            )
        else:
            row["status"] = "incomplete"
        if is_complete and int(attempt.get("duration") or 0) > 0:
            row["runtime_s"] = int(attempt["duration"]) / 1000
        yield ListedRun(run, is_from_yarn=False, attempt_id=attempt_id)


def _spark_time_ms(attempt: dict[str, Any], name: str) -> int | None:
    """Old releases give a time only as text, such as 2025-06-15T15:06:40.000GMT."""
    if f"{name}Epoch" in attempt:
        return int(attempt[f"{name}Epoch"])
    if not attempt.get(name):
        return None
    time = datetime.fromisoformat(attempt[name].removesuffix("GMT"))
    return round(1000 * time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def _yarn_run(application: dict[str, Any]) -> LoggedRun:
    state = application.get("state")  # FINISHED says only that it ended by itself
    status = YARN_STATUSES.get(
        state if state in ("FAILED", "KILLED") else application["finalStatus"], "incomplete"
    )
    row = {"run_id": application["id"], "job": application.get("name"), "status": status}
    launch_ms = int(application.get("launchTime") or 0)
    submit_ms = int(application.get("startedTime") or 0)
    if status == "incomplete":  # its times and totals are still growing
        return run_with_times(row, launch_ms or submit_ms, None)

    run = run_with_times(row, launch_ms or submit_ms, int(application.get("finishedTime") or 0))
    if "runtime_s" not in row and int(application.get("elapsedTime") or 0) > 0:
        row["runtime_s"] = int(application["elapsedTime"]) / 1000
        launch_ms = 0
    if "runtime_s" in row and not launch_ms and status == "succeeded":
        run.estimates["runtime_s"] = (
            "YARN gives no time of launch, so runtime_s includes the wait in its queue"
        )
    for column, name in (("yarn_vcore_s", "vcoreSeconds"), ("yarn_memory_mb_s", "memorySeconds")):
        if int(application.get(name) or 0) > 0:
            row[column] = int(application[name])
    return run
