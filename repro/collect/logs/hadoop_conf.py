"""Read a job's parameters from its _conf.xml.

Only the properties in `PARAMETERS` are copied, and only as numbers, so no secret can reach the runs table.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from repro.collect.logs.documents import parse_xml
from repro.collect.logs.streams import Stream
from repro.errors import InputError

# For each column, its property, and then the name that the property had before Hadoop 2.
PARAMETERS = {
    "sort_mb": ("mapreduce.task.io.sort.mb", "io.sort.mb"),
    "sort_factor": ("mapreduce.task.io.sort.factor", "io.sort.factor"),
    "spill_percent": ("mapreduce.map.sort.spill.percent", "io.sort.spill.percent"),
    "compress": ("mapreduce.map.output.compress", "mapred.compress.map.output"),
    "buffer_bytes": ("io.file.buffer.size",),
    "block_bytes": ("dfs.blocksize", "dfs.block.size"),
    "split_min_bytes": ("mapreduce.input.fileinputformat.split.minsize", "mapred.min.split.size"),
    "split_max_bytes": ("mapreduce.input.fileinputformat.split.maxsize", "mapred.max.split.size"),
    "parallel_copies": ("mapreduce.reduce.shuffle.parallelcopies", "mapred.reduce.parallel.copies"),
    "shuffle_buffer_percent": (
        "mapreduce.reduce.shuffle.input.buffer.percent",
        "mapred.job.shuffle.input.buffer.percent",
    ),
    "shuffle_merge_percent": ("mapreduce.reduce.shuffle.merge.percent", "mapred.job.shuffle.merge.percent"),
    "slowstart": ("mapreduce.job.reduce.slowstart.completedmaps", "mapred.reduce.slowstart.completed.maps"),
    "speculative": ("mapreduce.map.speculative", "mapred.map.tasks.speculative.execution"),
    "map_memory_mb": ("mapreduce.map.memory.mb", "mapred.job.map.memory.mb"),
    "reduce_memory_mb": ("mapreduce.reduce.memory.mb", "mapred.job.reduce.memory.mb"),
}
JOB_ID = re.compile(r"job_(?:local)?\d+_\d+")

SIZE = re.compile(r"(?P<count>[0-9]{1,12})(?P<prefix>[kmgt])b?")
BYTES_BY_PREFIX = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
DECIMAL = re.compile(r"[0-9]{1,19}(\.[0-9]*)?f?|\.[0-9]+")  # Java's floats may end in f
BOOLEANS = {"true": 1, "false": 0}


@dataclass(frozen=True)
class JobConf:
    """The parameters of one job, by column of the runs table."""

    job_id: str
    parameters: dict[str, float]


def read_job_conf(stream: Stream) -> list[JobConf]:
    """Read a _conf.xml. The job's id comes from the file's name, or else from its content."""
    conf = values(parse_xml(stream.read_document()))
    file_name = stream.name.rpartition("/")[2]
    for text in (file_name, conf.get("mapreduce.job.id", ""), conf.get("mapreduce.job.dir", "")):
        if job_id := JOB_ID.search(text):
            return [JobConf(job_id[0], parameters(conf))]
    raise InputError("it is a Hadoop configuration, but neither its name nor its content says of which job")


def values(root: Element) -> dict[str, str]:
    """List the properties of a Hadoop configuration.

    Args:
        root: the root element of its XML.

    Returns:
        The value of every property, by name.
    """
    conf = {}
    for element in root.iter("property"):
        name = element.findtext("name", "").strip()
        conf[name] = element.findtext("value", "")
    return conf


def parameters(conf: Mapping[str, str]) -> dict[str, float]:
    """Pick the parameters that the runs table keeps.

    Args:
        conf: the values of a job's properties, by name.

    Returns:
        The value of each of `PARAMETERS` that is set to a number, by column.
    """
    result = {}
    for column, names in PARAMETERS.items():
        texts = [conf[name] for name in names if name in conf]
        value = number(texts[0]) if texts else None
        if value is not None:
            result[column] = value
    return result


def number(text: str, unit: int = 1) -> float | None:
    """Read the value of a Hadoop or Spark property as a number.

    Args:
        text: a number, "true", "false", or a size such as "128m".
        unit: the number of bytes in one unit of the result. It applies only to a size.

    Returns:
        The number, with 1 for true and 0 for false. None for anything else, such as "${a}" or "-1".
    """
    text = text.strip().lower()
    if size := SIZE.fullmatch(text):
        return int(size["count"]) * BYTES_BY_PREFIX[size["prefix"]] / unit
    if DECIMAL.fullmatch(text):
        return float(text.removesuffix("f"))
    return BOOLEANS.get(text)
