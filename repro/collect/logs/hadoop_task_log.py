"""Make the `TaskLog` that a replay needs from the attempts in a Hadoop job's history."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from repro.advise.models.replay.task_log import StageTasks, TaskLog, most_at_once
from repro.collect.logs.records import LoggedRun


@dataclass
class Attempts:
    """The attempts at one job's map and reduce tasks. Times are in milliseconds since the epoch."""

    _start_ms: dict[str, int] = field(default_factory=dict)  # of those that have not ended
    _spans_ms: dict[str, dict[str, tuple[int, int]]] = field(
        default_factory=lambda: {"MAP": {}, "REDUCE": {}}
    )
    _last_map_ms: int = 0  # the end of the last map that succeeded
    _hosts: set[str] = field(default_factory=set)

    def add(self, fields: Mapping[str, Any]) -> None:
        """Take in the start or the end of an attempt. The fields have the names of a .jhist."""
        kind = fields.get("taskType")
        if kind not in self._spans_ms:  # the job's set-up and clean-up count as the driver's time
            return
        attempt_id = fields["attemptId"]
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

    def add_task_log(self, run: LoggedRun) -> None:
        """Give a run that succeeded its `task_log`, if it has tasks."""
        if run.window is None or not run.window.length_s or run.row["status"] != "succeeded":
            return
        maps_end_s = self._last_map_ms / 1000 - run.window.start_s
        stages = []
        slots = 1
        for kind, spans_ms in self._spans_ms.items():
            if not spans_ms:
                continue
            launch_s, finish_s = np.array(sorted(spans_ms.values())).T / 1000 - run.window.start_s
            slots = max(slots, most_at_once(launch_s, finish_s))
            if kind == "REDUCE":  # A reducer may start early, but it cannot reduce until the last map ends.
                launch_s = np.maximum(launch_s, maps_end_s)
            elif self._last_map_ms:  # Nothing waits for a spare attempt.
                finish_s = np.minimum(finish_s, maps_end_s)
            duration_s = np.maximum(finish_s - launch_s, 0)
            name = kind.lower()
            stages.append(StageTasks(name, launch_s[0], launch_s, duration_s, splits_input=kind == "MAP"))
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
