"""`campaign`: measure a paper's protocol into a folder of traces, or resume it there."""

import contextlib
import csv
import fcntl
import gzip
import io
import logging
import os
import platform
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from repro import files
from repro.collect.jobs.benchmarks.build import build, source_digest
from repro.collect.jobs.benchmarks.workloads import BenchmarkInputs
from repro.collect.jobs.engines.engine import Conditions, SamplingEngine
from repro.collect.jobs.engines.sampled import ProcessSampledYarnEngine, SampledYarnEngine, WarmHadoopEngine
from repro.collect.jobs.job import RunResult
from repro.collect.jobs.job_options import require_choice
from repro.collect.jobs.series import PlannedRun, Series, now
from repro.collect.protocols import cpu_protocol, uchampion_protocol
from repro.collect.protocols.campaign_plan import ClusterSetting, NeighbourSetting, Plan
from repro.errors import InputError, ReproError, choices
from repro.traces import (
    CHECKSUMS,
    COUNTERS,
    HISTORIES,
    RECORD,
    RUNS,
    SAMPLE_NUMBER_COLUMNS,
    SAMPLE_TEXT_COLUMNS,
    SAMPLES,
    read_record,
    totals,
    with_cycles,
    write_checksums,
    write_record,
)

logger = logging.getLogger(__name__)

# Each gives one plan, or the passes of several jobs by the names of their folders.
PLANNERS: dict[str, Callable[[str, int], Plan | dict[str, Plan]]] = {
    "cpu_usage": cpu_protocol.plan,
    "uchampion": uchampion_protocol.plan,
    "yarn": cpu_protocol.yarn_plan,
    "neighbours": uchampion_protocol.neighbours_plan,
    "cpus": uchampion_protocol.cpus_plan,
    "yarn_large": cpu_protocol.yarn_large_plans,
}
CLUSTER_TIMEOUT_S = 12 * 3600  # for one run, at the papers' sizes
SCRATCH = ".scratch"
MACHINE = "local"  # the one machine that the samples name. A cluster's tasks count as one machine's.
PACKAGE = "mapreduce-repro"
BASE_FREQUENCY_KHZ = Path("/sys/devices/system/cpu/cpu0/cpufreq/base_frequency")

SAMPLE_COLUMNS = [*SAMPLE_TEXT_COLUMNS, *SAMPLE_NUMBER_COLUMNS]
COUNTER_COLUMNS = ["run_id", "counter", "value"]
# The columns of runs.csv are these, then the fields of a run's setting, then its results.
ID_COLUMNS = ["run_id", "status", "part", "repeat", "started_at"]
RESULT_COLUMNS = [
    "input_bytes",
    "runtime_s",
    "runtime_corrected_s",
    "map_end_s",
    "cpu_s",
    "cpu_corrected_s",
    "cpu_cycles",
    "cpu_cycles_raw",
    "probe_us",
    "read_bytes",
    "write_bytes",
    "peak_rss_bytes",
    "peak_heap_bytes",
    "samples",
    "error",
]

Record = dict[str, Any]  # the content of campaign.json


def campaign(
    name: str,
    setting: str,
    folder: Path,
    *,
    seed: int = 0,
    clock_hz: float | None = None,
    on: str = "local",
    job_history: str | None = None,
    job: str | None = None,
) -> Iterator[tuple[Path, dict[str, str]]]:
    """Measure a paper's protocol, as `make measure` does. Calling it again resumes it.

    Args:
        name: the campaign, such as "cpus".
        setting: the size of the protocol, such as "full" or "quick".
        folder: where the traces go. It must be new, or hold this campaign unfinished.
        seed: fixes the input, the random configurations and the order of runs.
        clock_hz: the nominal clock of the CPUs. By default it is this machine's.
        on: "local", or "hadoop" for the cluster that the `hadoop` command reaches.
        job_history: with "hadoop", the JobHistory Server's URL.
        job: the only job to measure, in the campaign "yarn_large".

    Yields:
        Each folder as it is finished, with the status of every run by its id.
    """
    if on not in ("local", "hadoop"):
        raise InputError(f'ON is "{on}". A campaign runs on local or hadoop.')
    if on == "local" and (setting == "paper" or job_history):
        raise InputError("SETTING=paper and HISTORY are for a cluster. Add ON=hadoop.")
    for path, plan in plans_by_folder(name, setting, folder, seed, job).items():
        if on == "hadoop":
            if not plan.suits_any_cluster:
                raise InputError(f"The {name} campaign runs on this machine alone. Leave out ON.")
            plan = replace(plan, timeout_s=CLUSTER_TIMEOUT_S)
        yield path, measure_plan(plan, path, clock_hz, on, job_history)


def plans_by_folder(name: str, setting: str, folder: Path, seed: int, job: str | None) -> dict[Path, Plan]:
    """What is still to be measured of a campaign, in order. The arguments are those of `campaign`."""
    require_choice("campaign", name, PLANNERS)
    planned = PLANNERS[name](setting, seed)
    if isinstance(planned, dict):
        return _waiting_passes(planned, folder, job)
    if job:
        raise InputError(f"The {name} campaign mixes its jobs' runs. JOB is for CAMPAIGN=yarn_large.")
    return {next_recording(folder) if planned.is_per_cpu else folder: planned}


def next_recording(folder: Path) -> Path:
    """The first folder for a recording of this machine's CPU model that holds no finished one."""
    words = re.findall(r"[a-z0-9]+", hardware()["cpu_model"].lower())
    recordings = (folder / f"{'-'.join(words)}_{number}" for number in count(1))
    return next(recording for recording in recordings if not (recording / CHECKSUMS).exists())


def _waiting_passes(plans: dict[str, Plan], folder: Path, job: str | None) -> dict[Path, Plan]:
    """The passes that are not finished. A job's passes are compared with each other, so they need one CPU model."""
    job_of = {folder / name: plan.settings()[0].job for name, plan in plans.items()}
    jobs = list(dict.fromkeys(job_of.values()))
    if job and job not in jobs:
        raise InputError(f'The campaign has no job "{job}". {choices(job, jobs)}')
    chosen = [path for path in job_of if job in (None, job_of[path])]
    waiting = [path for path in chosen if not (path / CHECKSUMS).exists()]
    if not waiting:
        raise InputError(
            f"{folder} holds these passes, finished. They are never overwritten. Choose another."
        )

    waiting_jobs = {job_of[path] for path in waiting}
    for path in chosen:
        if job_of[path] in waiting_jobs and (path / RECORD).exists():
            cpu_model = read_record(path)["hardware"]["cpu_model"]
            if cpu_model != hardware()["cpu_model"]:
                raise InputError(
                    f"{path} was measured on {cpu_model}, and all of a job's runs need one CPU model. "
                    "Go on with it there, or choose another JOB."
                )
    return {path: plans[path.name] for path in waiting}


def measure_plan(
    plan: Plan, folder: Path, clock_hz: float | None = None, on: str = "local", job_history: str | None = None
) -> dict[str, str]:
    """Make the plan's runs that the folder lacks, and mark it as finished. The rest is as for `campaign`."""
    # A machine that lacks a program is refused before the folder is made.
    build()
    if isinstance(plan.settings()[0], NeighbourSetting) and not shutil.which("stress-ng"):
        raise ReproError(
            "A noisy neighbour needs stress-ng, not found on PATH. On Debian, install stress-ng."
        )
    with _lock_folder(folder), contextlib.closing(_make_engine(plan, folder, on, job_history)) as engine:
        stored = read_record(folder) if (folder / RECORD).exists() else None
        if stored and stored["settings"].get("plan") != plan.digest():
            raise InputError(
                f"{folder} was begun with another setting or seed. Repeat those, or choose another."
            )
        clock_hz = clock_hz or _default_clock_hz(stored, engine)

        logger.info("Generating the inputs and warming Hadoop up.")
        inputs = BenchmarkInputs(engine.store, plan.seed)
        warm_up = [inputs.job_and_settings(setting) for setting in plan.warm_up]
        planned = []
        for run_id, run in plan.runs.items():
            columns = {"part": run.part, "repeat": run.repeat, **asdict(run.setting)}
            planned.append(PlannedRun(run_id, *inputs.job_and_settings(run.setting), columns))
        # On a cluster every task has a new JVM, so one job warms up all that can be warmed up.
        cpu_models = {setting.cpu_model for setting in plan.settings()}
        conditions = engine.warm_up(warm_up[:1] if on == "hadoop" else warm_up, cpu_models)

        record = _new_record(plan, engine, conditions, clock_hz, inputs.digests)
        if stored:
            _require_same_conditions(folder, stored, record)
        else:
            write_record(folder, record)
        traces = TraceFolder(folder, plan, stored or record, engine.save_history)
        series = Series(engine, traces, plan.timeout_s, planned)
        series.make(series.waiting())
        traces.seal()
    return traces.done


class TraceFolder:
    """Records a campaign's runs, so that it can stop at any moment and lose or double none.

    It starts the files, or resumes those that are there. A run's samples and counters are appended first, and its
    line of runs.csv last. That line is the commit: on resuming, whatever follows the last committed run is cut off.
    """

    def __init__(
        self, folder: Path, plan: Plan, record: Record, save_history: Callable[[RunResult, Path], None]
    ) -> None:
        self._folder = folder
        self._plan = plan
        self._record = record
        self._save_history = save_history
        self._columns = [*ID_COLUMNS, *asdict(plan.settings()[0]), *RESULT_COLUMNS]
        # These two stay uncompressed until the campaign is finished.
        self._samples_file = folder / SAMPLES.removesuffix(".gz")
        self._counters_file = folder / COUNTERS.removesuffix(".gz")

        lines = _read_complete_lines(folder / RUNS, self._columns)
        _truncate(folder / RUNS, lines)
        self.done = {row["run_id"]: row["status"] for row in csv.DictReader(map(bytes.decode, lines))}
        self._drop_uncommitted_rows(self._samples_file, SAMPLE_COLUMNS)
        self._drop_uncommitted_rows(self._counters_file, COUNTER_COLUMNS)

    def tell(self, run: PlannedRun, started_at: str, result: RunResult) -> None:
        run_id = run.run_id
        samples = [(run_id, MACHINE, *sample) for sample in result.samples]
        counters = [(run_id, *counter) for counter in result.counters.items()]
        row = {
            "run_id": run_id,
            "status": result.status,
            "started_at": started_at,
            **run.columns,
            "cpu_model": run.columns["cpu_model"] or self._record["hardware"]["cpu_model"],
            **result.columns,
            "samples": len(samples),
            "error": result.error,
        }
        if result.succeeded:
            cycles = with_cycles(pd.DataFrame(samples, columns=SAMPLE_COLUMNS), self._record["machines"])
            for name, value in totals(cycles).iloc[0].items():
                is_count = "bytes" in name or "cycles" in name
                row[name] = round(value) if is_count else round(value, 5)
            if row["part"] in self._plan.parts_with_histories:
                history_folder = self._folder / HISTORIES / run_id
                shutil.rmtree(history_folder, ignore_errors=True)  # of an attempt that was cut short
                self._save_history(result, history_folder)
        else:
            logger.warning(f"{run_id} ({run.job.name}) {result.status}: {result.error}")
        files.write_durably(self._samples_file, _as_csv(samples), "ab")
        files.write_durably(self._counters_file, _as_csv(counters), "ab")
        files.write_durably(self._folder / RUNS, _as_csv([map(row.get, self._columns)]), "ab")
        self.done[run_id] = result.status

    def seal(self) -> None:
        """Compress the samples and the counters, and mark the campaign as finished."""
        write_record(self._folder, {**self._record, "finished": now()})
        for path in (self._samples_file, self._counters_file):
            # Without a date in the header, the same content gives the same checksum.
            files.replace(path.with_suffix(".csv.gz"), gzip.compress(path.read_bytes(), mtime=0))
        write_checksums(self._folder)
        self._samples_file.unlink()
        self._counters_file.unlink()

    def _drop_uncommitted_rows(self, path: Path, columns: Sequence[str]) -> None:
        """Cut off the samples or counters of a run that has no line in runs.csv."""
        if self.done and not path.exists():
            raise InputError(f"{path} is missing, so this campaign cannot resume. Choose a new folder.")
        header, *rows = _read_complete_lines(path, columns)
        run_ids = [row.partition(b",")[0].decode(errors="replace") for row in rows]
        uncommitted_ids = set(run_ids) - self.done.keys()
        if len(uncommitted_ids) > 1:  # a stop can interrupt only one run
            raise InputError(f"{path} has more runs than {RUNS}, so this campaign cannot resume.")
        committed_count = sum(run_id in self.done for run_id in run_ids)
        _truncate(path, [header, *rows[:committed_count]])


def _read_complete_lines(path: Path, columns: Sequence[str]) -> list[bytes]:
    """Read a file's lines, without a last one that was cut short. A missing file is created with its header."""
    header = _as_csv([columns])
    if not path.exists():
        files.replace(path, header)
    with path.open("rb") as file:
        lines = [line for line in file if line.endswith(b"\n")]
    if not lines or lines[0] != header:
        raise InputError(f"{path} was saved by another program, so this campaign cannot resume.")
    return lines


def _truncate(path: Path, first_lines: Sequence[bytes]) -> None:
    """Cut off whatever follows these lines of the file."""
    os.truncate(path, sum(map(len, first_lines)))


def _as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """Write exactly one line for each row, even if a value holds line breaks."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow(" ".join(value.split()) if isinstance(value, str) else value for value in row)
    return text.getvalue().encode()


@contextlib.contextmanager
def _lock_folder(folder: Path) -> Iterator[None]:
    """Hold the folder for this process alone. It must be new, or hold an unfinished campaign."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another campaign is measuring into {folder} right now.") from None
        names = {path.name for path in folder.iterdir()} - {SCRATCH, f".{RECORD}{files.PARTIAL}"}
        if CHECKSUMS in names:
            raise InputError(
                f"{folder} holds a finished campaign, which is never overwritten. Choose another."
            )
        if names and RECORD not in names:
            raise InputError(f"{folder} holds other files. Choose a new or empty folder.")
        yield
    finally:
        os.close(handle)


def _make_engine(plan: Plan, folder: Path, on: str, job_history: str | None) -> SamplingEngine:
    """The engine for a plan. One that asks for nodes gets a cluster on loopback with the most that it needs."""
    settings = [*plan.warm_up, *plan.settings()]
    node_counts = [setting.nodes for setting in settings if isinstance(setting, ClusterSetting)]
    if node_counts:
        engine_class = ProcessSampledYarnEngine if plan.samples_processes else SampledYarnEngine
        return engine_class(loopback_nodes=max(node_counts))
    if on == "hadoop":
        return SampledYarnEngine(job_history)
    return WarmHadoopEngine(folder / SCRATCH, plan.sample_interval_s)


def hardware() -> dict[str, Any]:
    """This machine's CPU model, cores, memory and system, as campaign.json stores them."""
    cpuinfo = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo, flags=re.MULTILINE))
    model = fields.get("model name", platform.machine())
    if "cpu family" in fields:  # a hypervisor may give several generations one name
        model += f" (family {fields['cpu family']}, model {fields['model']})"
    return {
        "cpu_model": model,
        "cores": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "hypervisor": "hypervisor" in fields.get("flags", "").split(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
    }


def _default_clock_hz(stored: Record | None, engine: SamplingEngine) -> float:
    """The clock with which the campaign began, or else the nearest that Linux has to this CPU's base clock."""
    if stored:
        return stored["machines"][MACHINE]["clock_hz"]
    if not engine.uses_this_machine:
        raise InputError("Give the clock of the cluster's machines, as in CLOCK_GHZ=2.5.")
    with contextlib.suppress(OSError, ValueError):
        return float(BASE_FREQUENCY_KHZ.read_text()) * 1e3
    with contextlib.suppress(OSError, NotImplementedError):
        mhz = psutil.cpu_freq()
        if mhz and (mhz.max or mhz.current):
            return round((mhz.max or mhz.current) * 1e6)
    raise InputError("Linux does not report this CPU's clock. Give it, as in `make measure CLOCK_GHZ=2.5`.")


def _new_record(
    plan: Plan,
    engine: SamplingEngine,
    conditions: Conditions,
    clock_hz: float,
    input_digests: Mapping[str, str],
) -> Record:
    """The record of a campaign that begins now. data/README.md describes its fields."""
    return {
        "campaign": plan.campaign,
        "started": now(),
        "hardware": hardware() if engine.uses_this_machine else {"cpu_model": None},
        "versions": {
            **conditions.versions,
            "jobs": source_digest(),
            "python": platform.python_version(),
            PACKAGE: version(PACKAGE),
        },
        "machines": {
            MACHINE: {"clock_hz": clock_hz, "reference_probe_us": round(conditions.reference_probe_us, 1)}
        },
        "settings": {
            "protocol": plan.protocol,
            "seed": plan.seed,
            "plan": plan.digest(),
            "timeout_s": plan.timeout_s,
            "sample_interval_s": conditions.sample_interval_s,
            "jvm_flags": conditions.jvm_flags,
        },
        "input_sha256": dict(sorted(input_digests.items())),
    }


def _require_same_conditions(folder: Path, stored: Record, current: Record) -> None:
    """Raise InputError if new runs would not be comparable with those that the folder holds."""
    before = _conditions_of(stored)
    changed = [name for name, value in _conditions_of(current).items() if before.get(name) != value]
    if changed:
        raise InputError(
            f"{folder} cannot resume: its runs had another {', '.join(changed)}, "
            "and new ones would not be comparable. Choose a new folder."
        )


def _conditions_of(record: Record) -> dict[str, Any]:
    """What must not change during a campaign, under the names that an error uses."""
    conditions = {
        "CPU": record["hardware"]["cpu_model"],
        "clock": record["machines"][MACHINE]["clock_hz"],
        "input": record["input_sha256"],
    }
    for name in ("jvm_flags", "sample_interval_s", "timeout_s"):
        conditions[name] = record["settings"].get(name)
    # Python's version counts, since Python runs the probe. This package's does not: a campaign must resume in a
    # later release, and whatever in the package bears on a measurement is compared on its own.
    for name, value in record["versions"].items():
        if name != PACKAGE:
            conditions[f"version of {name}"] = value
    return conditions
