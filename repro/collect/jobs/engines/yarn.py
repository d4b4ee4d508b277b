"""`--on hadoop`: a jar on an existing YARN cluster. The run's times come from its job history."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from repro.collect.jobs.engines.engine import LOG_NAME, Engine, GridValues
from repro.collect.jobs.engines.local import require_jar
from repro.collect.jobs.hadoop.client import (
    SUBMITTED_APPLICATION,
    HadoopClient,
    HdfsStore,
    find_history,
    wait_for_job,
)
from repro.collect.jobs.hadoop.conf import (
    MAPS,
    check_mappers,
    group_by_site_file,
    hadoop_properties,
    is_hadoop_setting,
    write_site,
)
from repro.collect.jobs.job import OUTPUT, Job, RunResult, Settings
from repro.collect.jobs.processes import read_log, run_process
from repro.collect.logs.records import LoggedRun, number
from repro.errors import InputError, ReproError

# What the client logs just before it submits a job, and when the job has ended.
ANNOUNCED_JOB = re.compile(r"Submitting tokens for job: job_(\d+_\d+)")
ENDED_JOB = re.compile(r"Job job_(\d+_\d+) (?:completed successfully|failed with state)")


class YarnEngine(Engine):
    """Runs a jar with `hadoop jar`. `job_history` is a server's URL or a folder, and by default is looked for."""

    store: HdfsStore

    def __init__(self, job_history: str | None = None) -> None:
        self.client = HadoopClient()
        self.store = HdfsStore(self.client)
        self.history = find_history(self.client, job_history)
        file_system = self.client.read_conf("core-site.xml").get("fs.defaultFS", "")
        host = urlsplit(file_system.strip()).hostname
        self.place = f"hadoop {host}" if host else "hadoop"

    def check(self, job: Job, grid: GridValues) -> None:
        require_jar(_jar_of(job))
        super().check(job, grid)
        check_mappers(job, grid)

    def applies_setting(self, job: Job, name: str) -> bool:
        return is_hadoop_setting(name)

    def identity(self, job: Job) -> list[str]:
        return [self.place, Path(_jar_of(job)).name, *super().identity(job)]

    def count_nodes(self) -> int:
        return self.client.count_nodes()

    def _run(self, job: Job, settings: Settings, timeout_s: float, scratch: Path) -> RunResult:
        nodes = self.client.count_nodes()
        work_folder = self.store.new_path("run")
        log = scratch / LOG_NAME
        try:
            conf_folder = self._write_conf(hadoop_properties(job, settings), scratch / "conf")
            command = [self.client.hadoop, "--config", str(conf_folder), "jar", _jar_of(job)]
            command += job.fill_arguments(settings, f"{work_folder}/{OUTPUT}")
            result = run_process(command, timeout_s, log)
        finally:
            self._kill_unfinished_jobs(read_log(log))
            if job.writes_temporary_output():
                self.store.remove(work_folder)
        job_ids = [f"job_{each}" for each in SUBMITTED_APPLICATION.findall(read_log(log))]
        if result.succeeded:
            result = self._result_from_history(job, settings, job_ids, result.window)
        return result.with_columns({"nodes": nodes or None, "job_id": " ".join(job_ids) or None})

    def _write_conf(self, properties: Mapping[str, str], folder: Path) -> Path:
        """Make a copy of the client's configuration, with the run's properties added."""
        original = self.client.conf_folder
        folder.mkdir()
        for name, group in group_by_site_file(properties).items():
            write_site(folder / f"{name}.xml", group, base=original / f"{name}.xml")
        # The cluster's own hadoop-env.sh could undo --config, or silence the lines that name the job.
        original_script = shlex.quote(str(original / "hadoop-env.sh"))
        (folder / "hadoop-env.sh").write_text(
            f"if [ -f {original_script} ]; then . {original_script}; fi\n"
            f"export HADOOP_CONF_DIR={shlex.quote(str(folder))} HADOOP_ROOT_LOGGER=INFO,console\n"
        )
        for path in original.iterdir():
            if not (folder / path.name).exists():
                (folder / path.name).symlink_to(path)
        return folder

    def _kill_unfinished_jobs(self, client_log: str) -> None:
        """A job goes on running on the cluster when its client is killed."""
        started = {*ANNOUNCED_JOB.findall(client_log), *SUBMITTED_APPLICATION.findall(client_log)}
        for job_number in started - set(ENDED_JOB.findall(client_log)):
            self.client.kill(job_number)

    def _result_from_history(
        self, job: Job, settings: Settings, job_ids: Sequence[str], window: tuple[float, float] | None
    ) -> RunResult:
        if not job_ids:
            raise InputError(
                "The jar ended without submitting a job to YARN. Check its arguments, and that "
                f"mapreduce.framework.name is yarn in {self.client.conf_folder}."
            )
        try:
            histories = [wait_for_job(self.history, job_id) for job_id in job_ids]
        except ReproError as error:
            return RunResult("incomplete", error="its history was not found", diagnostic=str(error))
        return result_from_histories(job, settings, histories, window)


def result_from_histories(
    job: Job,
    settings: Settings,
    histories: Sequence[tuple[LoggedRun, Mapping[str, str]]],
    window: tuple[float, float] | None,
) -> RunResult:
    """The result of a program that exited well. It is a failure if its first job did not run with the settings.

    `histories` has the run and the configuration of each job that it submitted, in order.
    """
    first_run, first_conf = histories[0]
    overruled = _find_overruled_setting(job, settings, first_run, first_conf)
    if overruled:
        return RunResult("failed", error=overruled)
    return _combine_jobs([run for run, _ in histories], window)


def _jar_of(job: Job) -> str:
    if not job.jar:
        raise InputError("Name the job with --jar or --benchmark.")
    return job.jar


def _find_overruled_setting(job: Job, settings: Settings, run: LoggedRun, conf: Mapping[str, str]) -> str:
    """Say which setting the job did not run with. The result is empty if it ran with all.

    A job's own code or a final property can overrule a setting, and the run would then mislead a model.
    """
    wanted = hadoop_properties(job, settings)
    # A value with ${...} is not yet expanded, so it cannot be compared.
    actual = {name: conf[name] for name in wanted if name in conf and "${" not in conf[name]}
    for name in wanted:
        if conf and name not in conf and name.startswith("mapreduce."):
            actual[name] = "unset"
    if "mappers" in settings:
        wanted["mappers"] = settings["mappers"]
        actual["mappers"] = str(run.row["mappers"])
        actual.pop(MAPS, None)  # Hadoop overwrites it with the same count, which the user knows as mappers.
    for name, value in actual.items():
        is_number = number(value) is not None
        if value == wanted[name] or (is_number and number(value) == number(wanted[name])):
            continue
        message = f"it ran with another {name} than {wanted[name]}"
        return f"{message}: {value}" if is_number else message  # other text could be a secret
    return ""


def _combine_jobs(runs: Sequence[LoggedRun], window: tuple[float, float] | None) -> RunResult:
    """A program's jobs as one run, from the first launch to the last finish, with the first job's settings."""
    times_s: list[float] = []
    for run in runs:
        if run.row["status"] != "succeeded" or not run.window:
            return RunResult("failed", error=f"{run.row['run_id']} did not succeed")
        times_s += run.window
    cpu_s = [run.row["cpu_s"] for run in runs]
    totals = {
        "runtime_s": round(max(times_s) - min(times_s), 3),
        "cpu_s": round(sum(cpu_s), 3) if all(cpu_s) else None,
    }
    return RunResult.from_log(runs[0].row | totals, window)
