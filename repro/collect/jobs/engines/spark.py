"""`--on spark`: an application through spark-submit. The run's times come from its event log.

Each kind of master takes the size of an application differently. A standalone master counts only cores
(spark.cores.max). YARN, EMR and Kubernetes count only executors (spark.executor.instances). A local master has no
executors, and its name gives the number of threads.
"""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product, takewhile
from pathlib import Path
from typing import Any

from repro.collect.jobs.engines.engine import LOG_NAME, Engine, GridValues
from repro.collect.jobs.hadoop.client import SUBMITTED_APPLICATION, HadoopClient, HdfsStore
from repro.collect.jobs.job import OUTPUT, Job, RunResult, Settings
from repro.collect.jobs.processes import find_program, read_log, run_process
from repro.collect.jobs.stores import DiskStore, is_remote
from repro.collect.logs.log_set import LogSet, read_sources, runs_table
from repro.collect.logs.records import number
from repro.collect.logs.spark_events import PARAMETERS
from repro.collect.logs.streams import MIB
from repro.errors import DataWarning, InputError, RunWarning

CLUSTER_MODE = re.compile(r"(--deploy-mode|spark\.submit\.deployMode)[ =]cluster\b")

MASTER = "spark.master"
EXECUTORS = "spark.executor.instances"
CORES = "spark.cores.max"
EXECUTOR_CORES = PARAMETERS["executor_cores"]
EXECUTOR_MEMORY = PARAMETERS["executor_memory_mb"]
DYNAMIC_ALLOCATION = "spark.dynamicAllocation.enabled"
# The settings that stand for a property of Spark, with that property's name.
SPARK_NAMES = {**PARAMETERS, "executors": EXECUTORS, "cores": CORES}
SIZE_PROPERTIES = {EXECUTORS, CORES, EXECUTOR_CORES, EXECUTOR_MEMORY}

LOCAL_MASTER = re.compile(r"local(\[[^,\]]+(?P<retries>,[^\]]+)?\])?")
PROPERTY_OF_FLAG = {
    "--master": MASTER,
    "--num-executors": EXECUTORS,
    "--total-executor-cores": CORES,
    "--executor-cores": EXECUTOR_CORES,
    "--executor-memory": EXECUTOR_MEMORY,
}
FLAGS_WITHOUT_VALUE = {"--verbose", "-v", "--supervise", "--load-spark-defaults"}
PROPERTY_LINE = re.compile(r"^[ \t]*(spark\.[^\s=:]+)[ \t=:]+(.*?)\s*$", re.MULTILINE)
PACKAGED_CONF_FOLDER = "/etc/spark/conf"  # where the distributions of Hadoop keep it


class SparkEngine(Engine):
    """Runs spark-submit with the job's arguments. The driver runs here, so its event log is here on any master.

    `paths` are those that the job will be given. As in Spark, one with no scheme is on Hadoop's file system if Hadoop
    is configured.
    """

    def __init__(self, master: str | None, paths: Sequence[str | None] = ()) -> None:
        how_to_get_it = "Install Spark, as with `pip install pyspark`."
        self._spark_submit = find_program("spark-submit", "SPARK_HOME", how_to_get_it)
        self._setup = SparkSetup(read_defaults(self._spark_submit), master)
        self.place = f"spark {master}" if master else "spark"
        is_on_yarn = (master or self._setup.defaults.get(MASTER)) == "yarn"
        uses_hadoop = is_on_yarn or "HADOOP_CONF_DIR" in os.environ or any(map(is_remote, paths))
        self.store = HdfsStore(HadoopClient()) if uses_hadoop else DiskStore()

    def check(self, job: Job, grid: GridValues) -> None:
        if CLUSTER_MODE.search(" ".join(job.arguments)):
            raise InputError(
                "In cluster mode the event log is not here. Use client mode, or `repro import` the log."
            )
        if Path(job.arguments[0]).name == "spark-submit":
            raise InputError("Leave out spark-submit, and give only its arguments after --.")
        if any(argument.partition("=")[0] == "--master" for argument in job.arguments):
            raise InputError("Give --master before the --.")
        super().check(job, grid)
        self._setup.check(job, grid)

    def applies_setting(self, job: Job, name: str) -> bool:
        return is_spark_setting(name)

    def identity(self, job: Job) -> list[str]:
        return [self.place, *super().identity(job)]

    def _run(self, job: Job, settings: Settings, timeout_s: float, scratch: Path) -> RunResult:
        event_folder = scratch / "events"
        event_folder.mkdir()
        launcher = self._launcher(job, settings, event_folder)
        log = scratch / LOG_NAME
        if isinstance(self.store, HdfsStore):
            result = _run_with_hadoop(self.store, launcher, job, settings, timeout_s, log)
        else:
            arguments = job.fill_arguments(settings, str(scratch / OUTPUT))
            result = run_process([*launcher, *arguments], timeout_s, log)
        if not result.succeeded:
            return result
        row = read_event_log(event_folder, needs_input_size=job.input is None)
        result = result_from_event_log(row, self._setup.applied_settings(job, settings), result.window)
        return result.with_columns({"job_id": row["run_id"]})

    def _launcher(self, job: Job, settings: Settings, event_folder: Path) -> list[str]:
        """The words before the job's own arguments."""
        properties = event_log_properties(event_folder.as_uri()) | self._setup.properties(job, settings)
        master = properties.pop(MASTER, self._setup.master)
        launcher = [self._spark_submit]
        if master:
            launcher += ["--master", master]
        return [*launcher, "--deploy-mode", "client", *conf_flags(properties)]


def event_log_properties(folder_url: str) -> dict[str, str]:
    """The properties that make Spark write its event log to this folder, which must exist."""
    return {"spark.eventLog.enabled": "true", "spark.eventLog.dir": folder_url}


def _run_with_hadoop(
    store: HdfsStore, launcher: Sequence[str], job: Job, settings: Settings, timeout_s: float, log: Path
) -> RunResult:
    """Run the job, and leave neither an application nor a temporary output on the cluster."""
    output = store.new_path(OUTPUT)
    result = None
    try:
        result = run_process([*launcher, *job.fill_arguments(settings, output)], timeout_s, log)
    finally:
        if not (result and result.succeeded):
            for application in SUBMITTED_APPLICATION.findall(read_log(log)):
                store.client.kill(application)
        if job.writes_temporary_output():
            store.remove(output)
    return result


def read_event_log(folder: Path, needs_input_size: bool) -> dict[str, Any]:
    """The run's row of the runs table, without its blanks."""
    logs = list(folder.glob("[!.]*"))
    if len(logs) != 1:
        raise InputError(
            f"The run left {len(logs)} event logs. It must start one session, and set no spark.eventLog.*."
        )
    logs_found = LogSet(read_sources(logs))
    if not logs_found.runs:
        raise InputError(f"The run's event log cannot be read: {'; '.join(logs_found.skipped)}.")
    _, run = logs_found.runs[0]
    run.estimates.pop("status", None)  # the launcher exited with 0, which is surer than the log
    for note in [*run.notes, *run.estimates.values()]:
        if needs_input_size or not note.startswith("input_bytes"):
            warnings.warn(f"The event log says: {note}.", DataWarning, stacklevel=2)
    return runs_table([run]).iloc[0].dropna().to_dict()


def result_from_event_log(
    row: Mapping[str, Any], settings: Settings, window: tuple[float, float] | None
) -> RunResult:
    """The result of a run whose launcher succeeded. It is a failure if the log shows that a setting was overruled."""
    if row["status"] == "incomplete":
        return RunResult("incomplete", error="its event log has no end")
    for name, value in settings.items():
        if name in PARAMETERS and name in row and row[name] != number(value):
            return RunResult("failed", error=f"it ran with another {name} than {value}: {row[name]}")
    granted = {}
    for name, value in settings.items():
        if name not in ("executors", "cores") or row.get(name) == int(value):
            continue
        if row.get(name, 0) > int(value):
            return RunResult("failed", error=f"it ran with another {name} than {value}: {row[name]}")
        # A full cluster grants fewer. The run is then a true measurement of that smaller size.
        granted[name] = row.get(name)
        message = f"A run asked for {value} {name}, and had {row.get(name, 'none')}. Its row has what it had."
        warnings.warn(message, RunWarning, stacklevel=2)
    return replace(RunResult.from_log(row, window), granted=granted)


@dataclass(frozen=True)
class SparkSetup:
    """What spark-submit knows before it is given a run's settings.

    Attributes:
        defaults: the properties of its configuration.
        master: the master that we give it, if any.
        default_executor_cores: an executor's cores on YARN or Kubernetes if nothing sets them, or None if
            that is not known.
    """

    defaults: Mapping[str, str]
    master: str | None = None
    default_executor_cores: int | None = 1

    def check(self, job: Job, grid: Mapping[str, Sequence[str]]) -> None:
        """Raise InputError if a combination of the grid's values cannot be applied."""
        for values in product(*grid.values()):
            self.properties(job, dict(zip(grid, values, strict=True)))

    def applied_settings(self, job: Job, settings: Settings) -> dict[str, str]:
        """The settings that Spark itself must run with. Those that the command uses in its own way are left out."""
        options = _options(job.arguments)
        own = set()
        if _command_properties(options).get(EXECUTOR_CORES) == "{cores}":
            own.add("cores")
        master = self._master(self._configured(job, settings))
        # With no cluster, no size can be set, but the program can take one.
        if not master or LOCAL_MASTER.fullmatch(master):
            option_values = replace(job, arguments=[value for _, value in options])
            own |= job.placeholders() - option_values.placeholders()
        return {name: value for name, value in settings.items() if is_spark_setting(name) and name not in own}

    def properties(self, job: Job, settings: Settings) -> dict[str, str]:
        """The properties that make Spark run the job with these settings.

        Raises:
            InputError: this master would ignore a setting, or the settings or the command contradict each other.
        """
        configured = self._configured(job, settings)
        master = self._master(configured)
        applied = self.applied_settings(job, settings)
        _require_counts(applied)
        _refuse_ignored(applied, master)

        properties = {SPARK_NAMES[name]: value for name, value in settings.items() if name in SPARK_NAMES}
        if EXECUTOR_MEMORY in properties:
            properties[EXECUTOR_MEMORY] += "m"
        local = LOCAL_MASTER.fullmatch(master)
        if not local:
            properties |= self._cluster_size(applied, master, {**configured, **properties})
        elif "cores" in applied:
            properties[MASTER] = f"local[{applied['cores']}{local['retries'] or ''}]"
        if EXECUTORS in properties:  # under dynamic allocation, it would only be the number to start with
            properties[DYNAMIC_ALLOCATION] = "false"

        in_grid = _grid_properties(settings)
        in_command = _command_properties(_options(job.fill_arguments(settings, "")))
        _refuse_contradiction(properties, in_grid, "grid")
        _refuse_contradiction(properties | in_grid, in_command, "command")
        return properties | in_grid

    def _configured(self, job: Job, settings: Settings) -> dict[str, str]:
        """The properties that are given by name: in the configuration, in the grid or in the command."""
        options = _options(job.fill_arguments(settings, ""))
        in_files = dict(self.defaults)
        if path := dict(options).get("--properties-file"):
            in_files |= _read_properties(Path(path))
        return in_files | _grid_properties(settings) | _command_properties(options)

    def _master(self, configured: Mapping[str, str]) -> str:
        return self.master or configured.get(MASTER) or os.environ.get("MASTER", "")

    def _cluster_size(self, settings: Settings, master: str, configured: Mapping[str, str]) -> dict[str, str]:
        """From any two of executors, executor_cores and cores, work out the one that this master needs."""
        executors = int(settings.get("executors", 0))
        cores = int(settings.get("cores", 0))
        each = int(number(configured.get(EXECUTOR_CORES, "")) or 0)
        if executors and cores:
            if "executor_cores" not in settings:
                each = max(1, cores // executors)
            if executors * each != cores:
                raise InputError(
                    f"{executors} executors of {each} cores do not make cores={cores}. Leave one of these "
                    "settings out of the grid, or choose values that fit."
                )
            return {EXECUTOR_CORES: str(each)}
        if executors and not _counts_executors(master):
            if not each:
                raise InputError(
                    f"{master} counts only cores, so to set executors, add executor_cores to the grid."
                )
            return {CORES: str(executors * each)}
        if cores and _counts_executors(master):
            each = each or self.default_executor_cores or 0
            if not each:
                raise InputError(
                    "YARN counts only executors, so to set cores, add executor_cores to the grid."
                )
            return {EXECUTORS: str(_whole_executors(cores, each)), EXECUTOR_CORES: str(each)}
        if cores and each:
            _whole_executors(cores, each)
        return {}


def is_spark_setting(name: str) -> bool:
    """Whether `SparkSetup.properties` passes the setting with this name on to Spark."""
    return name in SPARK_NAMES or name.startswith("spark.")


def conf_flags(properties: Mapping[str, str]) -> list[str]:
    """The properties as arguments of spark-submit."""
    flags = []
    for name, value in properties.items():
        flags += ["--conf", f"{name}={value}"]
    return flags


def read_defaults(spark_submit: str) -> dict[str, str]:
    """The properties in the spark-defaults.conf that this spark-submit reads. There are none if it is not found."""
    if "SPARK_CONF_DIR" in os.environ:
        folder = Path(os.environ["SPARK_CONF_DIR"])
    elif "SPARK_HOME" in os.environ:
        folder = Path(os.environ["SPARK_HOME"], "conf")
    elif Path(spark_submit).parent == Path("/usr/bin"):
        folder = Path(PACKAGED_CONF_FOLDER)
    else:
        folder = Path(spark_submit).resolve().parent.parent / "conf"
    return _read_properties(folder / "spark-defaults.conf")


def _require_counts(settings: Settings) -> None:
    for name, text in settings.items():
        if name in SPARK_NAMES and not (text.isdecimal() and int(text) > 0):
            raise InputError(f'{name} is a whole number above 0, not "{text}".')


def _counts_executors(master: str) -> bool:
    return master.startswith(("yarn", "k8s:"))


def _whole_executors(cores: int, executor_cores: int) -> int:
    if cores % executor_cores:
        raise InputError(
            f"cores={cores} is no whole number of executors of {executor_cores} cores. Give multiples of "
            f"{executor_cores}, or put executors in the grid in place of cores."
        )
    return cores // executor_cores


def _refuse_ignored(settings: Settings, master: str) -> None:
    for name in settings:
        if SPARK_NAMES.get(name, name) not in SIZE_PROPERTIES:
            continue
        if not master:
            raise InputError(
                f"How {name} is set depends on the master, and Spark's configuration names none. "
                "Give --master, such as yarn, spark://HOST:7077 or local."
            )
        if LOCAL_MASTER.fullmatch(master):
            if name != "cores":
                raise InputError(f"The master {master} has no executors, so it ignores {name}. Vary cores.")
        elif name == (CORES if _counts_executors(master) else EXECUTORS):
            raise InputError(f"The master {master} ignores {name}. Put cores or executors in the grid.")


def _refuse_contradiction(wanted: Mapping[str, str], given: Mapping[str, str], where: str) -> None:
    for name in sorted(wanted.keys() & given.keys() - {MASTER}):
        amount = number(wanted[name], unit=MIB)
        if given[name] != wanted[name] and (amount is None or amount != number(given[name], unit=MIB)):
            raise InputError(
                f"The settings need {name}={wanted[name]}, and the {where} gives it another value. "
                f"Take that out of the {where}."
            )


def _options(arguments: Sequence[str]) -> list[tuple[str, str]]:
    """Each flag of spark-submit with its value. The words from the application's file on are not spark-submit's."""
    options = []
    words = iter(arguments)
    for word in takewhile(lambda word: word.startswith("-"), words):
        flag, equals, value = word.partition("=")
        if flag not in FLAGS_WITHOUT_VALUE:
            options.append((flag, value if equals else next(words, "")))
    return options


def _command_properties(options: Sequence[tuple[str, str]]) -> dict[str, str]:
    properties = {}
    for flag, text in options:
        if flag in ("--conf", "-c"):
            name, _, value = text.partition("=")
            properties[name] = value
    return properties | {PROPERTY_OF_FLAG[flag]: text for flag, text in options if flag in PROPERTY_OF_FLAG}


def _grid_properties(settings: Settings) -> dict[str, str]:
    return {name: value for name, value in settings.items() if name.startswith("spark.")}


def _read_properties(path: Path) -> dict[str, str]:
    try:
        return dict(PROPERTY_LINE.findall(path.read_text(errors="replace")))
    except OSError:
        return {}
