"""A run's settings as Hadoop's properties. A jar gets them as configuration, so it need not parse them."""

from collections.abc import Mapping, Sequence

from repro.collect.jobs.job import Job, Settings
from repro.errors import InputError
from repro.tables.columns import HADOOP_NAMES

MAPS = "mapreduce.job.maps"
MIN_SPLIT = "mapreduce.input.fileinputformat.split.minsize"
BOOLEANS = {"0": "false", "1": "true"}


def is_hadoop_setting(name: str) -> bool:
    """Whether `hadoop_properties` passes the setting with this name on to Hadoop."""
    return name == "mappers" or _is_property(name)


def hadoop_properties(job: Job, settings: Settings) -> dict[str, str]:
    """The properties that make Hadoop run the job with these settings.

    The number of mappers is set through the size of a split. The new API takes that from a lower and an upper
    bound. The old API, which Streaming uses, has no upper bound, and divides the input by mapreduce.job.maps.
    """
    properties = {
        HADOOP_NAMES.get(name, name): value for name, value in settings.items() if _is_property(name)
    }
    if settings.get("compress") in BOOLEANS:
        properties[HADOOP_NAMES["compress"]] = BOOLEANS[settings["compress"]]
    if "mappers" in settings and job.input and job.input.bytes:
        split_bytes = str(job.input.split_bytes(settings["mappers"]))
        properties[MIN_SPLIT] = split_bytes
        properties["mapreduce.input.fileinputformat.split.maxsize"] = split_bytes
        properties[MAPS] = settings["mappers"]
    return properties


def check_mappers(job: Job, grid: Mapping[str, Sequence[str]]) -> None:
    """Raise InputError if the job's input cannot be split among each number of mappers in the grid."""
    if "mappers" not in grid:
        return
    if job.input and job.input.bytes:
        for mappers in grid["mappers"]:
            job.input.split_bytes(mappers)
    elif "mappers" not in job.placeholders():
        raise InputError(
            "Hadoop sets the mappers by the size of its splits, so name the job's input with --input."
        )


def _is_property(name: str) -> bool:
    return name in HADOOP_NAMES or "." in name
