"""A campaign on the cluster on loopback, with samples of the cluster's processes in place of its counters."""

import lzma
import re
import tempfile
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from repro import files
from repro.collect.jobs.benchmarks.build import jdk_version
from repro.collect.jobs.engines.engine import Conditions
from repro.collect.jobs.engines.sampled_yarn import SampledYarnEngine
from repro.collect.jobs.hadoop.job_history import HistoryFiles
from repro.collect.jobs.hadoop.process_samples import readings_around, record_readings, samples_from_readings
from repro.collect.jobs.hadoop.site_files import write_site
from repro.collect.jobs.job import Job, RunResult, Settings

# The properties that decide how many tasks run at once. The others would name this machine and its folders.
SCHEDULING_PROPERTY = re.compile(
    r"mapreduce\.(map|reduce)\.(memory\.mb|cpu\.vcores|speculative)"
    r"|mapreduce\.job\.(maps|reduces|ubertask\.enable|reduce\.slowstart\.completedmaps)"
    r"|yarn\.app\.mapreduce\.am\.resource\.(mb|cpu-vcores)"
    r"|yarn\.nodemanager\.resource\.(memory-mb|cpu-vcores)"
)


class ProcessSampledYarnEngine(SampledYarnEngine):
    """Starts a cluster with `loopback_nodes` NodeManagers. A run lasts from the start of `hadoop jar` to its end."""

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
