"""Make the `TaskLog` that a replay needs from the attempts in a Hadoop job's history."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from repro.advise.models.replay.task_log import EarlyReducers, StageTasks, TaskLog, most_at_once, running_at
from repro.collect.logs.records import LoggedRun, failure_kind

SIZING_SETTINGS = {"map": "mapreduce.input.fileinputformat.split.maxsize", "reduce": "mapreduce.job.reduces"}
RAMP_UP_SHARE = 0.5  # of the containers, which YARN gives to reducers at most while maps wait


@dataclass
class Attempts:
    """The attempts at one job's map and reduce tasks. Times are in milliseconds since the epoch."""

    _start_ms: dict[str, int] = field(default_factory=dict)  # of those that have not ended
    _spans_ms: dict[str, dict[str, tuple[int, int]]] = field(
        default_factory=lambda: {"MAP": {}, "REDUCE": {}}
    )
    _last_map_ms: int = 0  # the end of the last map that succeeded
    _hosts: set[str] = field(default_factory=set)
    _failed_ids: set[str] = field(default_factory=set)
    _failure: str = ""  # of the last attempt that failed
    _collecting_ms: Counter[str] = field(default_factory=Counter)

    def add(self, fields: Mapping[str, Any], collecting_ms: int = 0) -> None:
        """Take in the start or the end of an attempt. The fields have the names of a .jhist."""
        kind = fields.get("taskType")
        if kind not in self._spans_ms:  # the job's set-up and clean-up count as the driver's time
            return
        attempt_id = fields["attemptId"]
        self._collecting_ms[kind.lower()] += collecting_ms
        if "FAILED" in (fields.get("status"), fields.get("taskStatus")):
            self._failed_ids.add(attempt_id)
            self._failure = f"in a {kind.lower()} task ({failure_kind(str(fields.get('error')))})"
        if "startTime" in fields:
            self._start_ms[attempt_id] = int(fields["startTime"])
        start_ms = self._start_ms.pop(attempt_id, 0) if "finishTime" in fields else 0
        if 0 < start_ms <= int(fields.get("finishTime", 0)):
            finish_ms = int(fields["finishTime"])
            self._spans_ms[kind][attempt_id] = (start_ms, finish_ms)
            if fields.get("taskStatus") in ("SUCCEEDED", "SUCCESS"):
                self._hosts.add(str(fields.get("hostname")))
                if kind == "MAP":
                    self._last_map_ms = max(self._last_map_ms, finish_ms)

    def add_task_log(self, run: LoggedRun, *, is_uber: bool = False) -> None:
        """Give a run that succeeded its `task_log`, if it has tasks."""
        if run.row["status"] == "failed":
            run.failure = self._failure
        if run.window is None or not run.window.length_s or run.row["status"] != "succeeded":
            return
        if is_uber:
            run.why_no_task_log = "it is an uber job, whose tasks all run in one JVM on any cluster"
            return
        maps_end_s = self._last_map_ms / 1000 - run.window.start_s
        spans_s = {
            kind.lower(): np.array(sorted(spans_ms.values())).T / 1000 - run.window.start_s
            for kind, spans_ms in self._spans_ms.items()
            if spans_ms
        }
        at_once = {kind: most_at_once(*spans) for kind, spans in spans_s.items()}
        slots = max(at_once.values(), default=1)
        stages: list[StageTasks] = []
        for kind, (launch_s, finish_s) in spans_s.items():
            if kind == "reduce":  # A reducer may start early, but it cannot reduce until the last map ends.
                launch_s = np.maximum(launch_s, maps_end_s)
            elif self._last_map_ms:  # Nothing waits for a spare attempt.
                finish_s = np.minimum(finish_s, maps_end_s)
            spans = sorted(self._spans_ms[kind.upper()].items(), key=lambda item: item[1])
            has_failed = np.array([attempt_id in self._failed_ids for attempt_id, _ in spans])
            has_queued = (~has_failed).sum() > at_once[kind]
            stage = StageTasks(
                name=kind,
                submitted_s=launch_s[0],
                launch_s=launch_s,
                duration_s=np.maximum(finish_s - launch_s, 0),
                waits_for=tuple(range(len(stages))),
                slot_share=at_once[kind] / slots if has_queued else 1,
                early_reducers=_early_reducers(spans_s) if kind == "map" else None,
                splits_input=kind == "map",
                has_failed=has_failed if has_failed.any() else None,
                collecting_s=self._collecting_ms[kind] / 1000,
                sized_by=SIZING_SETTINGS[kind],
            )
            stages.append(stage)
        if not stages:
            return
        logged = sum(len(stage.launch_s) for stage in stages)
        planned = (run.row["mappers"] or 0) + (run.row["reducers"] or 0)
        run.task_log = TaskLog(
            stages=stages,
            runtime_s=run.window.length_s,
            cores=slots,
            arrivals_s=np.zeros(slots),
            nodes=len(self._hosts) or None,
            missing_share=1 - logged / max(logged, planned),
        )


def _early_reducers(spans_s: Mapping[str, np.ndarray]) -> EarlyReducers | None:
    """See whether fewer maps ran at once after reducers had started, although maps were still waiting."""
    if "reduce" not in spans_s:
        return None
    launch_s, finish_s = spans_s["map"]
    reducers_s = spans_s["reduce"][0]
    early_s = reducers_s[reducers_s < launch_s.max()]
    if len(early_s) == 0:
        return None
    slots = most_at_once(launch_s, finish_s)
    held = slots - running_at(launch_s[launch_s >= early_s.max()], launch_s, finish_s).max()
    if held <= 0:
        return None
    share = held / slots if len(early_s) < len(reducers_s) else max(held / slots, RAMP_UP_SHARE)
    after_maps = max(0, int((launch_s < np.median(early_s)).sum()) - slots)
    return EarlyReducers(after_maps, held * len(reducers_s) / len(early_s), share)
