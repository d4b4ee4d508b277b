"""Hadoop's configuration files, such as mapred-site.xml."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from repro.collect.logs import hadoop_conf
from repro.errors import InputError


def write_site(path: Path, properties: Mapping[str, object], base: Path | None = None) -> None:
    """Write a configuration file.

    Args:
        path: the file to write.
        properties: each property's value.
        base: a file whose properties come first, if it exists. Of two values for one name, Hadoop takes the later.
    """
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
    ElementTree.ElementTree(root).write(path)


def read_site(path: Path) -> dict[str, str]:
    """The properties of a configuration file. There are none if it is missing or damaged."""
    try:
        return hadoop_conf.values(ElementTree.parse(path).getroot())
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
