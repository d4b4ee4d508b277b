"""The settings of one benchmark run, and how each of them reaches Hadoop or the JVM."""

import math
import platform
from dataclasses import dataclass

from repro.tables.columns import HADOOP_NAMES

JVM_FLAGS = ["-XX:+UseSerialGC", "-Xms2g", "-Xmx2g", "-Xmn1g", "-XX:+AlwaysPreTouch"]
# Each CPU class has a JVM of its own. With this heap, all of them fit in a laptop's memory.
SMALL_HEAP_FLAGS = ["-Xms1g", "-Xmx1g", "-Xmn512m"]
# Only a JVM on x86 knows this flag.
NO_AVX_FLAGS = ["-XX:UseAVX=0"] if platform.machine() == "x86_64" else []

# A CPU class emulates a CPU model by limiting the code that the JVM generates. The work is really done.
CPU_CLASSES = {
    "emulated-full": [],
    "emulated-scalar": [
        *NO_AVX_FLAGS,
        "-XX:-UseSuperWord",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:-UseCRC32Intrinsics",
        "-XX:-UseCRC32CIntrinsics",
    ],
    "emulated-shallow": ["-XX:MaxInlineLevel=1", "-XX:FreqInlineSize=20"],
    "emulated-basic": ["-XX:TieredStopAtLevel=1"],
}

# The arguments of stress-ng that make each noisy neighbour.
NEIGHBOURS = {
    "none": [],
    "cpu": ["--cpu", "1", "--cpu-method", "int64"],
    "memory": ["--stream", "1", "--stream-l3-size", "64M"],
    "disk": ["--hdd", "1", "--hdd-bytes", "256M", "--hdd-write-size", "1M", "--hdd-opts", "direct,fsync"],
}
DEFAULT_SORT_MB = 100  # Hadoop's own


@dataclass(frozen=True)
class Setting:
    """Everything that is chosen about one run.

    The fields are columns of a campaign's runs.csv, with these names and in this order. The defaults of the
    Hadoop parameters are Hadoop's own, except for `sort_mb`: zeroing 100 MB in each mapper would take most of
    the time of a small job with many mappers.

    Args:
        job: the benchmark, such as "wordcount".
        input_mb: the size of the input, in MB. For RandomWriter, the size of what it writes.
        mappers: the number of map tasks.
        reducers: the number of reduce tasks. RandomWriter ignores it.
        cores: the cores of each node. The job gets one task slot for each core of each node.
        cpu_model: a key of CPU_CLASSES, or None for the machine as it is.
        sort_mb: the size of a mapper's sort buffer, in MB.
        spill_percent: the fraction of that buffer at which a mapper spills to disk, from 0 to 1.
        sort_factor: the number of files that are merged at once.
        compress: 1 to compress the output of the mappers, or else 0.
        buffer_bytes: the size of the buffer for reading and writing files.
    """

    job: str
    input_mb: float
    mappers: int
    reducers: int
    cores: int = 2
    cpu_model: str | None = None
    sort_mb: int = 16
    spill_percent: float = 0.8
    sort_factor: int = 10
    compress: int = 0
    buffer_bytes: int = 4096


@dataclass(frozen=True)
class ClusterSetting(Setting):
    """The setting of a run on the YARN cluster on loopback.

    Args:
        nodes: the number of NodeManagers that may take work.
    """

    nodes: int = 1


@dataclass(frozen=True)
class NeighbourSetting(Setting):
    """The setting of a run that shares its machine.

    Args:
        neighbour: a key of NEIGHBOURS.
    """

    neighbour: str = "none"


def jvm_flags(cpu_model: str | None) -> list[str]:
    """The flags of the JVM that runs the jobs of one CPU class.

    Args:
        cpu_model: a key of CPU_CLASSES, or None for the machine as it is.

    Returns:
        The flags, in order. Where two of them set the same thing, the JVM takes the later one.
    """
    if cpu_model is None:
        return JVM_FLAGS
    return [*JVM_FLAGS, *SMALL_HEAP_FLAGS, *CPU_CLASSES[cpu_model]]


def hadoop_conf(setting: Setting, input_bytes: int) -> dict[str, object]:
    """A setting as Hadoop's properties.

    Args:
        setting: the run's setting.
        input_bytes: the real size of its input.

    Returns:
        The value of each property, by its name in Hadoop.
    """
    properties = {name: getattr(setting, column) for column, name in HADOOP_NAMES.items()}
    properties[HADOOP_NAMES["compress"]] = "true" if setting.compress else "false"

    # Hadoop starts one mapper for each split, so the size of a split sets the number of mappers.
    split_bytes = math.ceil(input_bytes / setting.mappers)
    properties["mapreduce.input.fileinputformat.split.minsize"] = split_bytes
    properties["mapreduce.input.fileinputformat.split.maxsize"] = split_bytes

    # RandomWriter has no input to split.
    properties["repro.mappers"] = setting.mappers
    properties["mapreduce.randomwriter.bytespermap"] = split_bytes
    return properties
