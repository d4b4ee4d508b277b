"""`campaign`: measure a paper's protocol into a folder of traces, or resume it there."""

import contextlib
import fcntl
import logging
import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from repro import files
from repro.collect.jobs import campaign_record
from repro.collect.jobs.benchmarks.benchmark_inputs import BenchmarkInputs
from repro.collect.jobs.benchmarks.build import build
from repro.collect.jobs.campaign_folders import plans_by_folder
from repro.collect.jobs.campaign_record import MACHINE
from repro.collect.jobs.engines.engine import SamplingEngine
from repro.collect.jobs.engines.process_sampled_yarn import ProcessSampledYarnEngine
from repro.collect.jobs.engines.sampled_yarn import SampledYarnEngine
from repro.collect.jobs.engines.warm_hadoop import WarmHadoopEngine
from repro.collect.jobs.neighbours import require_stress_ng
from repro.collect.jobs.progress import now, progress_bar
from repro.collect.jobs.trace_recorder import SAMPLE_COLUMNS, Recorder
from repro.collect.protocols.campaign_plan import Plan
from repro.collect.protocols.setting import ClusterSetting
from repro.errors import InputError
from repro.traces import (
    CHECKSUMS,
    HISTORIES,
    RECORD,
    Machines,
    read_record,
    totals,
    with_cycles,
    write_record,
)

logger = logging.getLogger(__name__)

CAMPAIGNS_FOR_A_CLUSTER = ("cpu_usage", "uchampion")
CLUSTER_TIMEOUT_S = 12 * 3600  # for one run, at the papers' sizes
SCRATCH = ".scratch"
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
    plans = plans_by_folder(name, setting, folder, seed, job)
    if on not in ("local", "hadoop"):
        raise InputError(f'ON is "{on}". A campaign runs on local or hadoop.')
    if on == "hadoop" and name not in CAMPAIGNS_FOR_A_CLUSTER:
        raise InputError(f"The {name} campaign runs on this machine alone. Leave out ON.")
    if on == "local" and (setting == "paper" or job_history):
        raise InputError("SETTING=paper and HISTORY are for a cluster. Add ON=hadoop.")
    if name == "neighbours":
        require_stress_ng()
    for path, plan in plans.items():
        if on == "hadoop":
            plan = replace(plan, timeout_s=CLUSTER_TIMEOUT_S)
        yield path, measure_plan(plan, path, clock_hz, on, job_history)


def measure_plan(
    plan: Plan, folder: Path, clock_hz: float | None = None, on: str = "local", job_history: str | None = None
) -> dict[str, str]:
    """Make the plan's runs that the folder lacks, and mark it as finished. The rest is as for `campaign`."""
    build()  # now, so that a machine without Java is refused before the folder is made
    with _lock_folder(folder), contextlib.closing(_make_engine(plan, folder, on, job_history)) as engine:
        stored = read_record(folder) if (folder / RECORD).exists() else None
        if stored and stored["settings"].get("plan") != plan.digest():
            raise InputError(
                f"{folder} was begun with another setting or seed. Repeat those, or choose another."
            )
        clock_hz = clock_hz or campaign_record.default_clock_hz(stored, engine)

        logger.info("Generating the inputs and warming Hadoop up.")
        inputs = BenchmarkInputs(engine.store, plan.seed)
        for setting in [*plan.warm_up, *plan.settings()]:
            inputs.input_of(setting)
        # On a cluster every task has a new JVM, so one job warms up all that can be warmed up.
        warm_up = plan.warm_up[:1] if on == "hadoop" else plan.warm_up
        cpu_models = {setting.cpu_model for setting in plan.settings()}
        conditions = engine.warm_up([inputs.job_and_settings(setting) for setting in warm_up], cpu_models)

        record = campaign_record.new_record(plan, engine, conditions, clock_hz, inputs.digests)
        if stored:
            campaign_record.require_same_conditions(folder, stored, record)
            record = stored
        else:
            write_record(folder, record)

        recorder = Recorder(folder, [*ID_COLUMNS, *asdict(plan.settings()[0]), *RESULT_COLUMNS])
        waiting = [run_id for run_id in plan.runs if run_id not in recorder.done]
        with progress_bar(waiting, len(recorder.done), len(plan.runs)) as run_ids:
            for run_id in run_ids:
                _run_and_save(plan, run_id, engine, inputs, recorder, record)
        write_record(folder, {**record, "finished": now()})
        recorder.seal()
    return recorder.done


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
    node_counts = [setting.nodes for setting in plan.settings() if isinstance(setting, ClusterSetting)]
    if node_counts:
        engine_class = ProcessSampledYarnEngine if plan.samples_processes else SampledYarnEngine
        return engine_class(loopback_nodes=max(node_counts))
    if on == "hadoop":
        return SampledYarnEngine(job_history)
    return WarmHadoopEngine(folder / SCRATCH, plan.sample_interval_s)


def _run_and_save(
    plan: Plan,
    run_id: str,
    engine: SamplingEngine,
    inputs: BenchmarkInputs,
    recorder: Recorder,
    record: campaign_record.Record,
) -> None:
    run = plan.runs[run_id]
    job, settings = inputs.job_and_settings(run.setting)
    started_at = now()
    result = engine.run(job, settings, plan.timeout_s)
    samples = [(run_id, MACHINE, *sample) for sample in result.samples]
    counters = [(run_id, name, value) for name, value in result.counters.items()]
    row = {
        "run_id": run_id,
        "status": result.status,
        "part": run.part,
        "repeat": run.repeat,
        "started_at": started_at,
        **asdict(run.setting),
        "cpu_model": run.setting.cpu_model or record["hardware"]["cpu_model"],
        **result.columns,
        "samples": len(samples),
        "error": result.error,
    }
    if result.succeeded:
        row.update(_rounded_totals(pd.DataFrame(samples, columns=SAMPLE_COLUMNS), record["machines"]))
        if run.part in plan.parts_with_histories:
            history_folder = recorder.folder / HISTORIES / run_id
            shutil.rmtree(history_folder, ignore_errors=True)  # of an attempt that was cut short
            engine.save_history(result, history_folder)
    else:
        logger.warning(f"{run_id} ({job.name}) {result.status}: {result.error}")
    recorder.add(row, samples, counters)


def _rounded_totals(samples: pd.DataFrame, machines: Machines) -> dict[str, Any]:
    """One run's totals. Bytes and cycles are whole numbers."""
    rounded = {}
    for name, value in totals(with_cycles(samples, machines)).iloc[0].items():
        is_count = "bytes" in name or "cycles" in name
        rounded[name] = round(value) if is_count else round(value, 5)
    return rounded
