"""The engines of the papers' campaigns, which sample each run: Hadoop's local runner in a warm JVM, and YARN."""

import contextlib
import errno
import lzma
import os
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from repro import files
from repro.collect.jobs.benchmarks.build import jdk_version
from repro.collect.jobs.benchmarks.workloads import WITHOUT_INPUT, task_count_error
from repro.collect.jobs.engines.engine import Conditions, SamplingEngine
from repro.collect.jobs.engines.yarn import YarnEngine
from repro.collect.jobs.hadoop.client import HistoryFiles
from repro.collect.jobs.hadoop.conf import hadoop_properties, write_site
from repro.collect.jobs.hadoop.jvm import JVM_FOLDER, Jvm
from repro.collect.jobs.hadoop.loopback_cluster import LoopbackCluster
from repro.collect.jobs.hadoop.samples import (
    NO_PROBE_US,
    STEP_S,
    readings_around,
    record_probes,
    record_readings,
    samples_from_readings,
    samples_from_tasks,
)
from repro.collect.jobs.job import Job, RunResult, Settings
from repro.collect.jobs.processes import beside
from repro.collect.jobs.sampler import INTERVAL_S, Sample, Sampler
from repro.collect.jobs.stores import DiskStore
from repro.collect.logs.servers import HistoryServer
from repro.collect.protocols.campaign_plan import CPU_CLASSES, jvm_flags
from repro.errors import InputError, ReproError
from repro.tables.columns import HADOOP_NAMES

WARM_UP_TIMEOUT_S = 600
MAX_ATTEMPTS = 3
# Spills, their merge and the output each take about the input's size. The rest is a margin.
FREE_BYTES_PER_INPUT_BYTE = 5
MIN_FREE_BYTES = 16e6

CLUSTER_WARM_UP_TIMEOUT_S = 3600
RETRY_DELAY_S = 60
# Grep is two jobs. The counters of the second, which sorts the matches, get a prefix.
COUNTER_PREFIXES = ("", "Sort.")

# The properties that decide how many tasks run at once. The others would name this machine and its folders.
SCHEDULING_PROPERTY = re.compile(
    r"mapreduce\.(map|reduce)\.(memory\.mb|cpu\.vcores|speculative)"
    r"|mapreduce\.job\.(maps|reduces|ubertask\.enable|reduce\.slowstart\.completedmaps)"
    r"|yarn\.app\.mapreduce\.am\.resource\.(mb|cpu-vcores)"
    r"|yarn\.nodemanager\.resource\.(memory-mb|cpu-vcores)"
)


class WarmHadoopEngine(SamplingEngine):
    """Runs benchmarks on Hadoop's local runner, in one JVM that stays warm for each emulated CPU model.

    `folder` holds the inputs and the last run's output, and is removed on closing.
    """

    place = "local"
    uses_this_machine = True

    def __init__(self, folder: Path, sample_interval_s: float = INTERVAL_S) -> None:
        self.folder = folder.resolve()
        self.sample_interval_s = sample_interval_s
        self.output = self.folder / "work/output"
        self.store = DiskStore(self.folder)
        self._jvms: dict[str | None, Jvm] = {}
        self._warm_up_runs: Sequence[tuple[Job, Settings]] = ()
        self._warm_up_samples: list[Sample] = []
        shutil.rmtree(self.folder, ignore_errors=True)  # whatever a killed campaign left
        self.folder.mkdir(parents=True)

    def warm_up(self, runs: Sequence[tuple[Job, Settings]], cpu_models: Collection[str | None]) -> Conditions:
        self._warm_up_runs = runs
        ordered_models = sorted(cpu_models, key=str)
        jvms = [self.jvm(cpu_model) for cpu_model in ordered_models]
        return Conditions(
            versions=jvms[0].reset(),
            reference_probe_us=statistics.median(sample.probe_us for sample in self._warm_up_samples),
            sample_interval_s=self.sample_interval_s,
            jvm_flags={cpu_model or "default": jvm_flags(cpu_model) for cpu_model in ordered_models},
        )

    def jvm(self, cpu_model: str | None = None) -> Jvm:
        """The CPU model's JVM. A new one is started and warmed up if there is none, or the last one died."""
        if cpu_model in self._jvms and self._jvms[cpu_model].is_alive():
            return self._jvms[cpu_model]
        self._stop_jvm(cpu_model)
        self._jvms[cpu_model] = Jvm(self.folder, jvm_flags(cpu_model))
        for job, settings in self._warm_up_runs:
            own_settings = {**settings, "cpu_model": cpu_model or ""}
            result = self.run(job, own_settings, WARM_UP_TIMEOUT_S)
            if not result.succeeded:
                raise ReproError(f"Hadoop could not run {job.name} to warm up: {result.error}")
            self._warm_up_samples += result.samples
        return self._jvms[cpu_model]

    def close(self) -> None:
        for cpu_model in list(self._jvms):
            self._stop_jvm(cpu_model)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, job: Job, settings: Settings, timeout_s: float, scratch: Path) -> RunResult:
        for _ in range(MAX_ATTEMPTS):
            result = self._try_run(job, settings, timeout_s)
            if result:
                return result
        raise ReproError(
            f"The sampler was held up in {MAX_ATTEMPTS} runs in a row. Resume on a quieter machine."
        )

    def _try_run(self, job: Job, settings: Settings, timeout_s: float) -> RunResult | None:
        """The result, or None if this process was suspended, which spoils the measurement."""
        cpu_model = settings.get("cpu_model") or None
        cores = _first_cores(int(settings["cores"]))
        request = _make_request(job, settings)
        jvm = self.jvm(cpu_model)
        shutil.rmtree(self.folder / "work", ignore_errors=True)
        self._require_free_space(job)
        jvm.pin(cores)
        jvm.reset()

        with beside(settings.get("neighbour", "none"), self.folder / "work/neighbour"):
            sampler = Sampler(jvm.process.pid, cores, self.sample_interval_s)
            jvm.send(request)
            ended = sampler.sample_until(jvm.wait_for_reply, timeout_s)
            was_suspended = sampler.was_suspended()
        reply = jvm.take_reply()

        if was_suspended:
            if not reply.get("succeeded"):
                self._stop_jvm(cpu_model)
            return None
        if not ended:
            error = RunResult.timed_out(timeout_s).error
        elif reply.get("succeeded"):
            error = task_count_error(job, settings, reply["counters"])
        else:
            error = jvm.last_error()
        if error:
            self._stop_jvm(cpu_model)  # or its stray tasks would be charged to the next run
            self._require_free_space(job)  # a full disk is not the job's failure
            return RunResult("failed" if ended else "killed", error=error, samples=sampler.samples)
        return RunResult(
            "succeeded",
            runtime_s=sampler.samples[-1].t_s,
            cpu_s=sum(sample.cpu_s for sample in sampler.samples),
            columns={"map_end_s": round(reply["map_end_s"], 5), "peak_heap_bytes": reply["peak_heap_bytes"]},
            samples=sampler.samples,
            counters=reply["counters"],
        )

    def _stop_jvm(self, cpu_model: str | None) -> None:
        if cpu_model in self._jvms:
            self._jvms.pop(cpu_model).stop()

    def _require_free_space(self, job: Job) -> None:
        assert job.input
        needed_bytes = FREE_BYTES_PER_INPUT_BYTE * job.input.bytes + MIN_FREE_BYTES
        if shutil.disk_usage(self.folder).free < needed_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.folder))


def _make_request(job: Job, settings: Settings) -> dict[str, Any]:
    """What `repro.Runner` is sent. The job's input must be in the JVM's folder."""
    assert job.input
    conf = {
        **hadoop_properties(job, settings),
        "mapreduce.framework.name": "local",
        "hadoop.tmp.dir": f"{JVM_FOLDER}/work",
        "mapreduce.jobtracker.staging.root.dir": f"{JVM_FOLDER}/work/staging",
        "mapreduce.local.map.tasks.maximum": settings["cores"],
        "mapreduce.local.reduce.tasks.maximum": settings["cores"],
    }
    return {
        "job": job.name,
        "input": f"{JVM_FOLDER}/{Path(job.input.path).name}",
        "output": f"{JVM_FOLDER}/work/output",
        "conf": conf,
    }


def _first_cores(count: int) -> list[int]:
    allowed = sorted(os.sched_getaffinity(0))
    if count > len(allowed):
        raise ReproError(f"This campaign needs {count} cores, and only {len(allowed)} can be used here.")
    return allowed[:count]


class SampledYarnEngine(SamplingEngine):
    """Runs benchmarks through `YarnEngine`, and adds their counters, and samples made from those of their tasks.

    With `loopback_nodes`, it starts a cluster of so many NodeManagers here. Otherwise the jobs go to the cluster
    that `hadoop` reaches.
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
            result = self.run(job, settings, CLUSTER_WARM_UP_TIMEOUT_S)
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


class ProcessSampledYarnEngine(SampledYarnEngine):
    """Samples the processes of the cluster on loopback instead. A run lasts as long as `hadoop jar`."""

    def warm_up(self, runs: Sequence[tuple[Job, Settings]], cpu_models: Collection[str | None]) -> Conditions:
        conditions = super().warm_up(runs, cpu_models)
        return replace(conditions, versions={**conditions.versions, "java": str(jdk_version())})

    def save_history(self, result: RunResult, folder: Path) -> None:
        for job_id in result.columns["job_id"].split():
            with tempfile.TemporaryDirectory(prefix="repro-") as copies:
                _, conf = HistoryFiles(self._yarn.client).download(job_id, Path(copies))
                history = next(Path(copies).glob("*.jhist")).read_bytes()
            files.replace(folder / f"{job_id}.jhist.xz", lzma.compress(history))
            kept = {name: value for name, value in conf.items() if SCHEDULING_PROPERTY.fullmatch(name)}
            write_site(folder / f"{job_id}_conf.xml", kept)

    def _watch(self) -> AbstractContextManager[list[Any]]:
        assert self._cluster
        return record_readings(self._cluster.daemons_at_work())

    def _with_samples(self, result: RunResult, watched: Sequence[Any]) -> RunResult:
        assert result.window and self._cluster
        self._cluster.require_live_daemons()  # or the readings have stopped early
        readings = readings_around(watched, *result.window)
        job_ids = result.columns["job_id"]
        tasks = self._server.tasks(job_ids.split()[0])
        map_end_s = max(task.end_s for task in tasks if task.is_map) - readings[0].time_s
        columns = {"job_id": job_ids, "map_end_s": round(map_end_s, 3)}
        return replace(result, columns=columns, samples=samples_from_readings(readings))
