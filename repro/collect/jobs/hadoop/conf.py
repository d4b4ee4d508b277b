"""Hadoop's configuration: its files, such as mapred-site.xml, and a run's settings as its properties.

A jar gets the settings as configuration, so it need not parse them.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from repro import files
from repro.collect.jobs.job import Job, Settings
from repro.collect.logs import hadoop
from repro.errors import InputError
from repro.tables.columns import HADOOP_NAMES

MAPS = "mapreduce.job.maps"
MIN_SPLIT = "mapreduce.input.fileinputformat.split.minsize"
BOOLEANS = {"0": "false", "1": "true"}


def write_site(path: Path, properties: Mapping[str, object], base: Path | None = None) -> None:
    """Write a configuration file, after the properties of `base` if that exists. Hadoop takes a name's last value."""
    root = ElementTree.Element("configuration")
    if base and base.exists():
        try:
            root = ElementTree.parse(base).getroot()
        except ElementTree.ParseError as error:
            raise InputError(f"{base} is damaged: {error}.") from None
    for name, value in properties.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    files.replace(path, ElementTree.tostring(root))


def read_site(path: Path) -> dict[str, str]:
    """The properties of a configuration file. There are none if it is missing or damaged."""
    try:
        return hadoop.values(ElementTree.parse(path).getroot())
    except (OSError, ElementTree.ParseError):
        return {}


def group_by_site_file(properties: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """The properties that belong in mapred-site, hdfs-site and yarn-site.

    HDFS and YARN load their defaults late, which would overrule a property of theirs in any other file.
    """
    groups: dict[str, dict[str, str]] = {"mapred-site": {}, "hdfs-site": {}, "yarn-site": {}}
    for name, value in properties.items():
        if name.startswith("dfs."):
            groups["hdfs-site"][name] = value
        elif re.match(r"yarn\.(?!app\.)", name):
            groups["yarn-site"][name] = value
        else:
            groups["mapred-site"][name] = value
    return groups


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
