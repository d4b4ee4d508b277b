"""A run's settings as Spark's properties. Each kind of master takes the size of an application differently.

A standalone master counts only cores (spark.cores.max). YARN, EMR and Kubernetes count only executors
(spark.executor.instances). A local master has no executors, and its name gives the number of threads.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from repro.collect.jobs.job import Job, Settings
from repro.collect.logs.hadoop_conf import number
from repro.collect.logs.spark_environment import PARAMETERS
from repro.collect.logs.streams import MIB
from repro.errors import InputError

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
        options = list(_options(job.arguments))
        own = set()
        if _command_properties(options).get(EXECUTOR_CORES) == "{cores}":
            own.add("cores")
        master = self._master(self._configured(job, settings))
        if not master or LOCAL_MASTER.fullmatch(
            master
        ):  # No size can be set here, but the program can take one.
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
        in_command = _command_properties(list(_options(job.fill_arguments(settings, ""))))
        _refuse_contradiction(properties, in_grid, "grid")
        _refuse_contradiction(properties | in_grid, in_command, "command")
        return properties | in_grid

    def _configured(self, job: Job, settings: Settings) -> dict[str, str]:
        """The properties that are given by name: in the configuration, in the grid or in the command."""
        options = list(_options(job.fill_arguments(settings, "")))
        in_files = {**self.defaults, **_properties_file(options)}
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


def _options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each flag of spark-submit with its value. The words from the application's file on are not spark-submit's."""
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            return
        flag, equals, value = word.partition("=")
        if flag not in FLAGS_WITHOUT_VALUE:
            yield flag, value if equals else next(words, "")


def _command_properties(options: Sequence[tuple[str, str]]) -> dict[str, str]:
    properties = {}
    for flag, text in options:
        if flag in ("--conf", "-c"):
            name, _, value = text.partition("=")
            properties[name] = value
    return properties | {PROPERTY_OF_FLAG[flag]: text for flag, text in options if flag in PROPERTY_OF_FLAG}


def _grid_properties(settings: Settings) -> dict[str, str]:
    return {name: value for name, value in settings.items() if name.startswith("spark.")}


def _properties_file(options: Sequence[tuple[str, str]]) -> dict[str, str]:
    path = dict(options).get("--properties-file")
    return _read_properties(Path(path)) if path else {}


def _read_properties(path: Path) -> dict[str, str]:
    try:
        return dict(PROPERTY_LINE.findall(path.read_text(errors="replace")))
    except OSError:
        return {}
