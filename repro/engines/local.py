"""Real Hadoop MapReduce jobs on this machine, in one warm JVM, sampled as they run."""

import errno
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repro.collect.sampler import Sample, Sampler
from repro.engines.jvm import HOME, Jvm
from repro.errors import ReproError
from repro.workloads.inputs import WITHOUT_INPUT, write_input

JVM_FLAGS = ["-XX:+UseSerialGC", "-Xms2g", "-Xmx2g", "-Xmn1g", "-XX:+AlwaysPreTouch"]
HADOOP_SETTINGS = {
    "mapreduce.framework.name": "local",
    "mapreduce.task.io.sort.mb": 16,  # zeroing the default 100 MB in each mapper would swamp a small job
}
WARM_UP_TIMEOUT_S = 600
ATTEMPTS = 3


@dataclass(frozen=True)
class Setting:
    """Everything that is chosen about a run. The job gets one task slot for each core.

    RandomWriter takes 0 reducers, and its `input_mb` is what it writes.
    """

    job: str
    input_mb: float
    mappers: int
    reducers: int
    cores: int = 2


@dataclass
class Outcome:
    """How a run went: its columns of the runs table, its samples and Hadoop's counters."""

    columns: dict[str, Any]
    samples: list[Sample] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)


class LocalHadoop:
    """Runs settings one at a time. It keeps inputs and output in `scratch`, and removes that when closed."""

    def __init__(self, scratch: Path, *, seed: int = 0, warm_up: Sequence[Setting] = ()) -> None:
        self.scratch, self.seed, self.warm_up = scratch.resolve(), seed, warm_up
        self.work = self.scratch / "work"
        self.output = self.work / "output"
        self.warm_up_samples: list[Sample] = []
        self._jvm: Jvm | None = None
        self.close()  # whatever a killed campaign left
        self.scratch.mkdir(parents=True)

    def input(self, setting: Setting) -> Path:
        """The setting's input file, generated when first asked for."""
        path = self.scratch / f"{setting.job}-{setting.input_mb:g}mb"
        if not path.exists():
            write_input(setting.job, path, round(setting.input_mb * 1e6), self.seed)
        return path

    def jvm(self) -> Jvm:
        """The warm JVM, started anew if there is none or the last one died."""
        if self._jvm is None or self._jvm.process.poll() is not None:
            self._stop()
            self._jvm = Jvm(self.scratch, JVM_FLAGS)
            for setting in self.warm_up:
                outcome = self.run(setting, WARM_UP_TIMEOUT_S)
                if error := outcome.columns.get("error"):
                    raise ReproError(f"Hadoop could not run {setting.job} to warm up: {error}")
                self.warm_up_samples += outcome.samples
        return self._jvm

    def run(self, setting: Setting, timeout_s: float) -> Outcome:
        """Run and sample one job. A job that fails or hangs is an outcome; a full disk is an OSError."""
        for _ in range(ATTEMPTS):
            if outcome := self._attempt(setting, timeout_s):
                return outcome
        raise ReproError(f"The sampler was held up in {ATTEMPTS} runs in a row. Resume on a quieter machine.")

    def close(self) -> None:
        self._stop()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _attempt(self, setting: Setting, timeout_s: float) -> Outcome | None:
        """None if a pause of this process spoilt the measurement."""
        cores, source = first_cores(setting.cores), self.input(setting)
        size = round(setting.input_mb * 1e6) if setting.job in WITHOUT_INPUT else source.stat().st_size
        jvm = self.jvm()
        shutil.rmtree(self.work, ignore_errors=True)
        self._require_room(size)
        jvm.pin(cores)
        jvm.reset()
        request = {"job": setting.job, "input": f"{HOME}/{source.name}", "output": f"{HOME}/work/output"}
        request_conf = {name: str(value) for name, value in self._conf(setting, size).items()}
        sampler = Sampler(jvm.process.pid, cores)
        jvm.send({**request, "conf": request_conf})
        ended = sampler.until(jvm.answered, timeout_s)
        reply = jvm.reply()
        if sampler.paused():
            if not reply.get("succeeded"):
                self._stop()
            return None
        error: str | None
        if not ended:
            status, error = "killed", f"still running after {timeout_s:g} s"
        else:
            status = "failed"
            error = wrong_tasks(setting, reply["counters"]) if reply.get("succeeded") else jvm.last_error()
        if error:
            self._stop()  # its stray tasks would be charged to the next run
            self._require_room(size)
            return Outcome({"status": status, "input_bytes": size, "error": error}, sampler.samples)
        measured = {"map_end_s": round(reply["map_end_s"], 5), "peak_heap_bytes": reply["peak_heap_bytes"]}
        columns = {"status": "succeeded", "input_bytes": size, **measured}
        return Outcome(columns, sampler.samples, reply["counters"])

    def _stop(self) -> None:
        jvm, self._jvm = self._jvm, None
        if jvm:
            jvm.stop()

    def _require_room(self, input_bytes: int) -> None:
        """Spills, their merge and the output each take about the input's size."""
        if shutil.disk_usage(self.scratch).free < 5 * input_bytes + 16e6:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.scratch))

    def _conf(self, setting: Setting, input_bytes: int) -> dict[str, object]:
        split_bytes = math.ceil(input_bytes / setting.mappers)
        return {
            **HADOOP_SETTINGS,
            "hadoop.tmp.dir": f"{HOME}/work",
            "mapreduce.jobtracker.staging.root.dir": f"{HOME}/work/staging",
            "mapreduce.input.fileinputformat.split.minsize": split_bytes,
            "mapreduce.input.fileinputformat.split.maxsize": split_bytes,
            "repro.mappers": setting.mappers,  # this and the next are for RandomWriter
            "mapreduce.randomwriter.bytespermap": split_bytes,
            "mapreduce.job.reduces": setting.reducers,
            "mapreduce.local.map.tasks.maximum": setting.cores,
            "mapreduce.local.reduce.tasks.maximum": setting.cores,
        }


def first_cores(count: int) -> list[int]:
    allowed = sorted(os.sched_getaffinity(0))
    if count > len(allowed):
        raise ReproError(f"This campaign needs {count} cores, and only {len(allowed)} can be used here.")
    return allowed[:count]


def wrong_tasks(setting: Setting, counters: Mapping[str, int]) -> str | None:
    """What is wrong if Hadoop's counters do not show the mappers and reducers asked for."""
    asked = (setting.mappers, setting.reducers, setting.mappers * setting.reducers)
    ran = tuple(
        counters.get(name, 0) for name in ("Tasks.MAPS", "Tasks.REDUCES", "TaskCounter.SHUFFLED_MAPS")
    )
    return None if ran == asked else f"mappers, reducers and shuffled maps were {ran}, not {asked}"
