"""A campaign on this machine: Hadoop's local runner in a JVM that stays warm, sampled while each job runs."""

import errno
import os
import shutil
import statistics
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from repro.collect.jobs.benchmarks.benchmark_jobs import task_count_error
from repro.collect.jobs.engines.engine import Conditions, SamplingEngine
from repro.collect.jobs.hadoop.jvm import JVM_FOLDER, Jvm
from repro.collect.jobs.hadoop.properties import hadoop_properties
from repro.collect.jobs.job import Job, RunResult, Settings
from repro.collect.jobs.neighbours import beside
from repro.collect.jobs.sampler import INTERVAL_S, Sample, Sampler
from repro.collect.jobs.stores.disk import DiskStore
from repro.collect.protocols.setting import jvm_flags
from repro.errors import ReproError

WARM_UP_TIMEOUT_S = 600
MAX_ATTEMPTS = 3
# Spills, their merge and the output each take about the input's size. The rest is a margin.
FREE_BYTES_PER_INPUT_BYTE = 5
MIN_FREE_BYTES = 16e6


class WarmHadoopEngine(SamplingEngine):
    """Runs benchmarks one at a time, with one JVM for each emulated CPU model.

    Args:
        folder: where it keeps the inputs and the last run's output. It is removed on closing.
        sample_interval_s: the time between two samples.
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
