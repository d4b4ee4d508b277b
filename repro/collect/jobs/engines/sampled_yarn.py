"""A campaign on a YARN cluster. A run's samples come from its tasks' counters."""

import contextlib
import statistics
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from repro.collect.jobs.benchmarks.benchmark_jobs import task_count_error
from repro.collect.jobs.benchmarks.generators import WITHOUT_INPUT
from repro.collect.jobs.engines.engine import Conditions, SamplingEngine
from repro.collect.jobs.engines.yarn import YarnEngine
from repro.collect.jobs.hadoop.loopback_cluster import LoopbackCluster
from repro.collect.jobs.hadoop.properties import hadoop_properties
from repro.collect.jobs.hadoop.task_samples import NO_PROBE_US, STEP_S, record_probes, samples_from_tasks
from repro.collect.jobs.job import Job, RunResult, Settings
from repro.collect.logs.history_server import HistoryServer
from repro.collect.protocols.setting import CPU_CLASSES
from repro.errors import InputError, ReproError
from repro.tables.columns import HADOOP_NAMES

WARM_UP_TIMEOUT_S = 3600
MAX_ATTEMPTS = 3
RETRY_DELAY_S = 60
# Grep is two jobs. The counters of the second, which sorts the matches, get a prefix.
COUNTER_PREFIXES = ("", "Sort.")


class SampledYarnEngine(SamplingEngine):
    """Runs benchmarks through `YarnEngine`, and adds their samples and counters to the result.

    Args:
        job_history: the JobHistory Server's URL. By default it is looked for.
        loopback_nodes: if above 0, a cluster with this many NodeManagers is started on this machine. Otherwise
            the jobs go to the cluster that `hadoop` reaches.
    """

    def __init__(self, job_history: str | None = None, loopback_nodes: int = 0) -> None:
        self.uses_this_machine = loopback_nodes > 0
        self._cluster: LoopbackCluster | None = None
        with contextlib.ExitStack() as resources:
            if loopback_nodes:
                self._cluster = resources.enter_context(LoopbackCluster(loopback_nodes))
                resources.enter_context(self._cluster.in_use())
            self._yarn = YarnEngine(job_history)
            resources.callback(self._yarn.close)
            if not isinstance(self._yarn.history, HistoryServer):
                raise InputError(
                    "A campaign reads its tasks from the JobHistory Server. Give its URL as HISTORY."
                )
            self._server = self._yarn.history
            self._resources = resources.pop_all()
        self.store = self._yarn.store
        self.place = self._yarn.place

    def warm_up(self, runs: Sequence[tuple[Job, Settings]], cpu_models: Collection[str | None]) -> Conditions:
        probes_us = []
        for job, settings in runs:
            result = self.run(job, settings, WARM_UP_TIMEOUT_S)
            if not result.succeeded:
                raise InputError(f"The cluster could not run {job.name} to warm up: {result.error}")
            probes_us += [sample.probe_us for sample in result.samples]
        where = "on loopback" if self._cluster else f"of {self._yarn.count_nodes()} NodeManagers"
        return Conditions(
            versions={"hadoop": self._yarn.client.version(), "runner": f"a YARN cluster {where}"},
            reference_probe_us=statistics.median(probes_us or [NO_PROBE_US]),
            sample_interval_s=STEP_S,
            jvm_flags={name: CPU_CLASSES[name] for name in sorted(filter(None, cpu_models))},
        )

    def close(self) -> None:
        self._resources.close()

    def _run(self, job: Job, settings: Settings, timeout_s: float, scratch: Path) -> RunResult:
        # A short outage must not end a campaign of weeks, whose inputs take hours to make again.
        for _ in range(MAX_ATTEMPTS - 1):
            with contextlib.suppress(ReproError):
                return self._try_run(job, settings, timeout_s)
            time.sleep(RETRY_DELAY_S)
        return self._try_run(job, settings, timeout_s)

    def _try_run(self, job: Job, settings: Settings, timeout_s: float) -> RunResult:
        properties = _job_properties(job, settings)
        if self._cluster and "nodes" in settings:
            self._cluster.resize(int(settings["nodes"]))
        else:
            slots = str(int(settings["cores"]) * self._yarn.count_nodes())
            properties["mapreduce.job.running.map.limit"] = slots
            properties["mapreduce.job.running.reduce.limit"] = slots
        with self._watch() as watched:
            result = self._yarn.run(job, properties, timeout_s)
        if result.status == "incomplete":
            raise ReproError(f"A run's history was not found. {result.diagnostic}")
        if not result.succeeded:
            return RunResult(result.status, error=f"{result.error}. {result.diagnostic}".strip())
        counters = self._read_counters(result)
        error = task_count_error(job, settings, counters)
        if error or not result.cpu_s:
            return RunResult("failed", error=error or "Hadoop measured no CPU time")
        return replace(self._with_samples(result, watched), counters=counters)

    def _watch(self) -> contextlib.AbstractContextManager[list[Any]]:
        """Record, while a job runs, what `_with_samples` needs."""
        return record_probes() if self.uses_this_machine else contextlib.nullcontext([])

    def _read_counters(self, result: RunResult) -> dict[str, int]:
        """The run's counters, under the names that the local runner gives them."""
        counters = {"Tasks.MAPS": result.columns["mappers"], "Tasks.REDUCES": result.columns["reducers"]}
        for prefix, job_id in zip(COUNTER_PREFIXES, result.columns["job_id"].split(), strict=False):
            for (group, name), value in self._server.counters(job_id).items():
                class_name = group.rpartition(".")[2]
                counters[f"{prefix}{class_name}.{name}"] = value
        return counters

    def _with_samples(self, result: RunResult, watched: Sequence[Any]) -> RunResult:
        job_ids = result.columns["job_id"].split()
        first_job, _ = self._server.job(job_ids[0])
        assert first_job.window and result.runtime_s is not None
        start_s = first_job.window[0]
        tasks = self._server.tasks(job_ids[0])
        map_end_s = max(task.end_s for task in tasks if task.is_map) - start_s
        for job_id in job_ids[1:]:
            tasks += self._server.tasks(job_id)
        samples = samples_from_tasks(tasks, start_s, result.runtime_s, watched)
        return replace(result, columns={"map_end_s": round(map_end_s, 3)}, samples=samples)


def _job_properties(job: Job, settings: Settings) -> dict[str, str]:
    properties = hadoop_properties(job, settings)
    if job.name in WITHOUT_INPUT:  # it has no reducers, which would look like an overruled setting
        del properties[HADOOP_NAMES["reducers"]]
    flags = CPU_CLASSES[settings["cpu_model"]] if "cpu_model" in settings else []
    if flags:
        properties["repro.java.opts"] = " ".join(["-XX:+IgnoreUnrecognizedVMOptions", *flags])
    return properties
