"""`--on local`: a command, or a jar on Hadoop's local runner, as a process of this machine."""

import re
from pathlib import Path

from repro.collect.jobs.benchmarks.build import build, class_path, java
from repro.collect.jobs.engines.engine import LOG_NAME, Engine, GridValues
from repro.collect.jobs.hadoop.conf import (
    MAPS,
    MIN_SPLIT,
    check_mappers,
    hadoop_properties,
    is_hadoop_setting,
    write_site,
)
from repro.collect.jobs.job import OUTPUT, Job, RunResult, Settings
from repro.collect.jobs.processes import read_log, run_process
from repro.collect.jobs.stores import DiskStore
from repro.errors import InputError
from repro.tables.columns import HADOOP_NAMES

DEFAULT_SLOTS = 2  # tasks that run at once
POLL_MS = 10  # Hadoop's default would round a run up to whole seconds
# What the local runner logs as it submits a job.
SUBMITTED_JOB = re.compile(r"number of splits:(?P<splits>\d+).*?tokens for job: job_(?P<id>\w+)", re.DOTALL)


class LocalEngine(Engine):
    """Runs a command as it is. A jar runs as under `hadoop jar`, in a new JVM for each run."""

    place = "local"

    def __init__(self) -> None:
        self.store = DiskStore()

    def check(self, job: Job, grid: GridValues) -> None:
        if job.jar:
            require_jar(job.jar)
        super().check(job, grid)
        if job.jar:
            check_mappers(job, grid)

    def applies_setting(self, job: Job, name: str) -> bool:
        return bool(job.jar) and (name == "slots" or is_hadoop_setting(name))

    def identity(self, job: Job) -> list[str]:
        if job.jar:
            return [Path(job.jar).name, *super().identity(job)]
        return super().identity(job)

    def _run(self, job: Job, settings: Settings, timeout_s: float, scratch: Path) -> RunResult:
        command = job.fill_arguments(settings, str(scratch / OUTPUT))
        if job.jar:
            command = [*_jar_launcher(job, settings, scratch), job.jar, *command]
        result = run_process(command, timeout_s, scratch / LOG_NAME)
        if job.jar and result.succeeded:
            overruled = _find_overruled_count(settings, read_log(scratch / LOG_NAME))
            if overruled:
                return RunResult("failed", error=overruled)
        return result


def require_jar(jar: str) -> None:
    """Raise InputError if this machine has no such file."""
    if not Path(jar).is_file():
        raise InputError(f"There is no {jar}.")


def _find_overruled_count(settings: Settings, log: str) -> str:
    """Say which number of tasks the program's first job did not have. The result is empty if the log shows none."""
    submitted = SUBMITTED_JOB.search(log)
    if not submitted:
        return ""
    mappers = int(submitted["splits"])
    reducers = len(set(re.findall(rf"attempt_{submitted['id']}_r_(\d+)", log)))
    counts = {"mappers": mappers, MAPS: mappers, "reducers": reducers, HADOOP_NAMES["reducers"]: reducers}
    for name, count in counts.items():
        if settings.get(name, "").isdecimal() and int(settings[name]) != count:
            return f"it ran with another {name} than {settings[name]}: {count}"
    return ""


def _jar_launcher(job: Job, settings: Settings, scratch: Path) -> list[str]:
    """Write the run's configuration, and return the words that stand for `hadoop jar`."""
    slots = settings.get("slots", DEFAULT_SLOTS)
    properties = {
        "mapreduce.framework.name": "local",
        "fs.file.impl": "repro.NioFileSystem",
        "hadoop.tmp.dir": scratch / "work",
        "mapreduce.jobtracker.staging.root.dir": scratch / "staging",
        "mapreduce.client.completion.pollinterval": POLL_MS,
        "mapreduce.client.progressmonitor.pollinterval": POLL_MS,
        "mapreduce.local.map.tasks.maximum": slots,
        "mapreduce.local.reduce.tasks.maximum": slots,
        **hadoop_properties(job, settings),
    }
    if "mappers" in settings and MIN_SPLIT in properties:
        # The local runner resets mapreduce.job.maps to 1, so the old API's splits are as large as a block.
        properties["fs.local.block.size"] = properties[MIN_SPLIT]
    conf_folder = scratch / "conf"
    conf_folder.mkdir()
    write_site(conf_folder / "core-site.xml", properties)
    write_site(conf_folder / "mapred-site.xml", properties)
    whole_class_path = f"{conf_folder}:{class_path(build())}"
    return [java(), f"-Djava.io.tmpdir={scratch}", "-cp", whole_class_path, "org.apache.hadoop.util.RunJar"]
