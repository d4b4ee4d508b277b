"""A benchmark as a `Job`, and a protocol's `Setting` as that job's settings."""

from collections.abc import Mapping

from repro.collect.jobs.benchmarks.build import JAR_NAME, build
from repro.collect.jobs.benchmarks.generators import WITHOUT_INPUT
from repro.collect.jobs.job import Job, Settings
from repro.collect.jobs.stores.input import Input
from repro.collect.protocols.setting import ClusterSetting, NeighbourSetting, Setting, hadoop_conf
from repro.tables.columns import HADOOP_NAMES

TASK_COUNTERS = ("Tasks.MAPS", "Tasks.REDUCES", "TaskCounter.SHUFFLED_MAPS")


def benchmark_job(name: str, source: Input | None = None) -> Job:
    """The benchmark with this name, on this input. Its jar is built if need be."""
    return Job(name, [name, "{input}", "{output}"], jar=str(build() / JAR_NAME), input=source)


def benchmark_settings(setting: Setting, input_bytes: int) -> dict[str, str]:
    """The settings of one run of a campaign, for an engine that records samples.

    Returns:
        Hadoop's properties and `cores`. If the setting has them, also `cpu_model`, `nodes` and `neighbour`.
    """
    settings = {name: str(value) for name, value in hadoop_conf(setting, input_bytes).items()}
    settings["cores"] = str(setting.cores)
    if setting.cpu_model:
        settings["cpu_model"] = setting.cpu_model
    if isinstance(setting, ClusterSetting):
        settings["nodes"] = str(setting.nodes)
    if isinstance(setting, NeighbourSetting):
        settings["neighbour"] = setting.neighbour
    return settings


def task_count_error(job: Job, settings: Settings, counters: Mapping[str, int]) -> str:
    """What is wrong if Hadoop's counters do not show the mappers and reducers asked for. Empty if they do."""
    mappers = int(settings["repro.mappers"])
    reducers = 0 if job.name in WITHOUT_INPUT else int(settings[HADOOP_NAMES["reducers"]])
    expected = (mappers, reducers, mappers * reducers)
    actual = tuple(counters.get(name, 0) for name in TASK_COUNTERS)
    if actual == expected:
        return ""
    return f"mappers, reducers and shuffled maps were {actual}, not {expected}"
