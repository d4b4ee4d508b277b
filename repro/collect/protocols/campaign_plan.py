"""The plan of a campaign: which runs it makes, with which settings, and in what order."""

import hashlib
import platform
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from repro.errors import InputError, choices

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

DIGEST_LENGTH = 16  # in hexadecimal digits, as stored in campaign.json
# The fields of a setting that `Plan.digest` always writes. Write a new one only where it differs from its default,
# so that the plans that do not use it keep their digests.
DIGEST_FIELDS = (
    "job",
    "input_mb",
    "mappers",
    "reducers",
    "cores",
    "cpu_model",
    "sort_mb",
    "spill_percent",
    "sort_factor",
    "compress",
    "buffer_bytes",
)
ProtocolT = TypeVar("ProtocolT")


@dataclass(frozen=True)
class Setting:
    """Everything that is chosen about one run.

    The fields are columns of a campaign's runs.csv, with these names and in this order. The defaults of the
    Hadoop parameters are Hadoop's own, except for `sort_mb`: zeroing 100 MB in each mapper would take most of
    the time of a small job with many mappers.

    Attributes:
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
    """The setting of a run on the YARN cluster on loopback, of which `nodes` NodeManagers may take work."""

    nodes: int = 1


@dataclass(frozen=True)
class NeighbourSetting(Setting):
    """The setting of a run that shares its machine with `neighbour`, which is a key of NEIGHBOURS."""

    neighbour: str = "none"


@dataclass(frozen=True)
class Run:
    """One repeat of a setting, counted from 1, in a part of the protocol such as "grid"."""

    part: str
    repeat: int
    setting: Setting


@dataclass(frozen=True)
class Plan:
    """Every run that is measured into one folder.

    Attributes:
        campaign: the campaign's name, such as "cpu_usage".
        protocol: the numbers that the plan was made from. They are stored in campaign.json.
        runs: the runs by their run_id, in the order of measuring.
        warm_up: what the JVM of each CPU class runs first, without measuring it.
        seed: the seed of the generated input.
        timeout_s: the seconds after which a run is killed.
        sample_interval_s: the time between two samples on the local runner.
        samples_processes: whether a cluster's samples come from its processes, and not from its tasks' counters.
        parts_with_histories: the parts whose runs keep their job histories.
        suits_any_cluster: whether it can be measured on the user's cluster too.
        is_per_cpu: whether it is measured again and again, into folders named after the machine's CPU model.
    """

    campaign: str
    protocol: dict[str, Any]
    runs: dict[str, Run]
    warm_up: Sequence[Setting] = ()
    seed: int = 0
    timeout_s: float = 120
    sample_interval_s: float = 0.025
    samples_processes: bool = False
    parts_with_histories: Sequence[str] = ()
    suits_any_cluster: bool = False
    is_per_cpu: bool = False

    def settings(self) -> list[Setting]:
        """The setting of each run, in the order of measuring."""
        return [run.setting for run in self.runs.values()]

    def digest(self) -> str:
        """A hash of the runs, the warm-up and the seed.

        A half-finished campaign resumes only under the digest in its campaign.json. So the text that is hashed
        is a stored format: keep every character of it, even when a class or a field gets another name.
        """
        runs = ", ".join(
            f"{run_id!r}: Run(part={run.part!r}, repeat={run.repeat}, setting={_digest_text(run.setting)})"
            for run_id, run in self.runs.items()
        )
        warm_up = ", ".join(map(_digest_text, self.warm_up))
        text = f"({{{runs}}}, [{warm_up}], {self.seed})"
        return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def _digest_text(setting: Setting) -> str:
    fields = ", ".join(f"{name}={getattr(setting, name)!r}" for name in DIGEST_FIELDS)
    if isinstance(setting, ClusterSetting):
        return f"ClusterSetting({fields}, nodes={setting.nodes})"
    if isinstance(setting, NeighbourSetting):
        return f"NeighbourSetting({fields}, neighbour={setting.neighbour!r})"
    return f"Setting({fields})"


def jvm_flags(cpu_model: str | None) -> list[str]:
    """The flags of the JVM of a CPU class, or of the machine as it is. Of two that clash, the later one counts."""
    if cpu_model is None:
        return JVM_FLAGS
    return [*JVM_FLAGS, *SMALL_HEAP_FLAGS, *CPU_CLASSES[cpu_model]]


def find_protocol(name: str, protocols: Mapping[str, ProtocolT]) -> ProtocolT:
    """The protocol that `make measure SETTING=name` asks for."""
    if name not in protocols:
        raise InputError(f'There is no setting "{name}". {choices(name, protocols)}')
    return protocols[name]


def repeat_settings(part: str, settings: Iterable[Setting], repeats: int) -> list[Run]:
    """The runs of one part of a protocol: each setting, `repeats` times."""
    return [Run(part, repeat, setting) for setting in settings for repeat in range(1, repeats + 1)]


def shuffle_runs(runs: Sequence[Run], rng: random.Random) -> dict[str, Run]:
    """The runs by run_id, in random order, so that the host's slow periods affect all settings alike."""
    return number_runs(rng.sample(runs, len(runs)))


def number_runs(runs: Sequence[Run]) -> dict[str, Run]:
    """The runs by run_id, in the given order."""
    return {f"r{number:04d}": run for number, run in enumerate(runs, start=1)}
