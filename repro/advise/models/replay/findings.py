"""What to change in a logged run, and what that is worth. Each fix is priced by replaying the job with it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from repro.advise.models.replay import time_spent
from repro.advise.models.replay.scheduling import Scenario, Simulation

# A finding must save this share of the run, and this many seconds. Lost executors are named whatever they cost.
MIN_SHARE = 0.05
MIN_SAVING_S = 5
MIN_SKEW_SHARE = 0.1  # some tasks are always slower than others
TASKS_PER_SLOT = 2  # as Spark's guide to tuning advises
SKEWED_RECORDS_RATIO = (
    1.5  # slow tasks that read this many times the usual records are slow because of their data
)
USUAL_COLLECTING_SHARE = 0.05  # of the tasks' time, which garbage collection takes with enough memory too
SPILLED_BYTES_PER_S = 25e6  # at which a task compresses and writes what it spills, and reads it back
MAX_MEMORY_SHARE = 0.6  # of a stage's time
USUAL_START_S = 60  # for the application and its executors
MIN_DRIVER_SHARE = 0.25
MIN_DRIVER_S = 20
CODE = "That takes a change of code"


class Finding(NamedTuple):
    """One thing to change.

    Attributes:
        kind: "few tasks", "skew", "slow tasks", "memory", "repeated work" or "driver".
        stage: the stage's number or, for Hadoop, "map" or "reduce". It is "" for the whole job.
        fact: what the log shows, as a sentence.
        change: the words for the fix that was replayed, such as "With 8 tasks".
        saving_s: how much shorter the run would then be.
        advice: how to make that fix, as a sentence.
    """

    kind: str
    stage: str
    fact: str
    change: str
    saving_s: float
    advice: str


def findings(simulation: Simulation) -> list[Finding]:
    """List what is worth changing in one log's job, the largest saving first."""
    log = simulation.log
    least_s = max(MIN_SHARE * log.runtime_s, MIN_SAVING_S)
    found = [*_memory(simulation), *_driver(simulation)]
    for number, stage in enumerate(log.stages):
        if stage.finish_s.max() - stage.submitted_s >= least_s:
            of_stage = [*_few_tasks(simulation, number), *_skew(simulation, number)]
            found += sorted(of_stage, key=lambda finding: finding.saving_s)[
                -1:
            ]  # either fix has the other's gain
    found = [finding for finding in found if finding.saving_s >= least_s]
    found += [finding for finding in _repeated_work(simulation) if log.losses or finding.saving_s >= least_s]
    return sorted(found, key=lambda finding: -finding.saving_s)


def _few_tasks(simulation: Simulation, number: int) -> Iterator[Finding]:
    log = simulation.log
    stage = log.stages[number]
    tasks_s = simulation.warm_tasks_s[number]
    slots = simulation.slots_of(stage, log.cores)
    if len(tasks_s) >= slots or stage.is_barrier:
        return
    count = slots if log.is_hadoop else TASKS_PER_SLOT * slots  # each of Hadoop's tasks starts a JVM
    share = (stage.finish_s.max() - stage.submitted_s) / log.runtime_s
    advice = f"{CODE}: repartition before this stage, or take out a coalesce."
    if stage.sized_by:
        advice = f"{_setting_for(stage.sized_by, len(tasks_s), count, log.is_hadoop)}."
    yield Finding(
        kind="few tasks",
        stage=stage_label(stage.name),
        fact=f"{_subject(stage.name)} has {_counted(len(tasks_s), 'task')} for {slots:,} slots, "
        f"and takes {share:.0%} of the run.",
        change=f"With {count:,} tasks",
        saving_s=simulation.saving_s({number: np.full(count, tasks_s.sum() / count)}),
        advice=advice,
    )


def _setting_for(name: str, count: int, wanted: int, is_hadoop: bool) -> str:
    """A setting gives either the number of tasks, or the bytes of each."""
    flag = "-D" if is_hadoop else "--conf"
    if "bytes" not in name.lower() and "size" not in name.lower():
        return f"Set {flag} {name}={wanted}, unless the program fixes that number"
    text = f"Make {flag} {name} {math.ceil(wanted / count):,} times as small"
    return (
        f"{text}. A file that cannot be split, as with gzip, must be cut up"
        if "files" in name or is_hadoop
        else text
    )


def _skew(simulation: Simulation, number: int) -> Iterator[Finding]:
    log = simulation.log
    stage = log.stages[number]
    tasks_s = simulation.warm_tasks_s[number]
    is_needed = simulation.is_needed[number]
    is_slow = stage.duration_s[is_needed] > time_spent.usual_limit_s(stage)
    if not is_slow.any() or is_slow.all():
        return
    usual_s = np.median(tasks_s[~is_slow])
    fact = (
        f"{_subject(stage.name)} waits for {is_slow.sum():,} of its {len(tasks_s):,} tasks: the slowest takes "
        f"{tasks_s.max():,.1f} s, and a usual one {usual_s:,.1f} s."
    )
    records = None if stage.records is None else stage.records[is_needed]
    if records is not None and records[is_slow].mean() < SKEWED_RECORDS_RATIO * np.median(records):
        kind, change, fixed_s = (
            "slow tasks",
            "If they were as quick as the others",
            np.where(is_slow, usual_s, tasks_s),
        )
        speculation = (
            "-D mapreduce.map.speculative=true" if log.is_hadoop else "--conf spark.speculation=true"
        )
        advice = f"They read no more than the others. If a slow machine is the cause, set {speculation}."
    else:
        kind, change, fixed_s = "skew", "With its work spread evenly", np.full(len(tasks_s), tasks_s.mean())
        advice = f"{CODE}: salt the commonest keys, or treat them apart."
        if stage.splits_input:
            advice = "Cut up its largest files, or store them in a format that can be split."
        elif stage.sized_by.startswith("spark.sql"):
            advice = (
                "For a join, set --conf spark.sql.adaptive.enabled=true, and lower "
                "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes. "
                "Otherwise it takes a change of code: salt the commonest keys, or treat them apart."
            )
    saving_s = simulation.saving_s({number: fixed_s})
    if saving_s >= MIN_SKEW_SHARE * log.runtime_s:
        yield Finding(kind, stage_label(stage.name), fact, change, saving_s, advice)


def _memory(simulation: Simulation) -> Iterator[Finding]:
    log = simulation.log
    changes = {}
    lost_s = np.zeros(len(log.stages))
    for number, stage in enumerate(log.stages):
        total_s = stage.duration_s.sum()
        collecting_s = max(0, stage.collecting_s - USUAL_COLLECTING_SHARE * total_s)
        lost_s[number] = min(
            collecting_s + stage.spilled_bytes / SPILLED_BYTES_PER_S, MAX_MEMORY_SHARE * total_s
        )
        if lost_s[number] > 0:
            changes[number] = simulation.warm_tasks_s[number] * (1 - lost_s[number] / total_s)
    if not changes:
        return
    worst = log.stages[lost_s.argmax()]
    share = sum(stage.collecting_s for stage in log.stages) / sum(
        stage.duration_s.sum() for stage in log.stages
    )
    spilled_mb = sum(stage.spilled_bytes for stage in log.stages) / 1e6
    facts = [f"spill {spilled_mb:,.0f} MB to disk"] if spilled_mb else []
    if share > USUAL_COLLECTING_SHARE or not facts:
        facts.append(f"spend {share:.0%} of their time collecting garbage")
    advice = "Raise --executor-memory, or give that stage more and smaller tasks."
    if log.is_hadoop:
        advice = f"Raise -D mapreduce.{worst.name}.memory.mb, and the heap with it."
    fact = f"Tasks {' and '.join(facts)}, most of all in {_subject(worst.name).lower()}."
    yield Finding(
        "memory", stage_label(worst.name), fact, "With enough memory", simulation.saving_s(changes), advice
    )


def _repeated_work(simulation: Simulation) -> Iterator[Finding]:
    log = simulation.log
    changes = {}
    count = log.repeated_tasks
    for number, stage in enumerate(log.stages):
        if stage.has_failed is not None:
            has_failed = stage.has_failed[simulation.is_needed[number]]
            changes[number] = np.where(has_failed, 0, simulation.warm_tasks_s[number])
            count += has_failed.sum()
    if not count and not log.losses:
        return
    fact = f"{_counted(count, 'task')} failed or had to run again."
    advice = "Their errors are in the log. Mend the cause."
    if log.losses:
        ((cause, _),) = Counter(log.losses).most_common(1)
        reason = " for want of memory" if "memory" in cause else ""
        fact = f"It lost {_counted(len(log.losses), 'executor')}{reason}, and {fact}"
        advice = "If they were spot machines, set --conf spark.decommission.enabled=true, or take others."
        if reason:
            advice = "Raise --executor-memory or --conf spark.executor.memoryOverhead."
    saving_s = log.runtime_s - simulation.runtime_s(Scenario(log.cores)) + simulation.saving_s(changes)
    yield Finding("repeated work", "", fact, "Without that", max(saving_s, 0), advice)


def _driver(simulation: Simulation) -> Iterator[Finding]:
    log = simulation.log
    idle_s = time_spent.driver_s(log)
    saving_s = idle_s - min(min(stage.launch_s[0] for stage in log.stages), USUAL_START_S)
    if saving_s >= max(MIN_DRIVER_SHARE * log.runtime_s, MIN_DRIVER_S):
        fact = f"No task runs for {idle_s:,.0f} s, {idle_s / log.runtime_s:.0%} of the run."
        advice = f"{CODE}: look for a collect, a listing of files or a loop in the driver."
        if log.is_hadoop:
            advice = "Look for a wait in the queue, or a slow commit of the output."
        elif not log.is_dynamic:
            advice += (
                " Until then, --conf spark.dynamicAllocation.enabled=true gives back the idle executors."
            )
        yield Finding("driver", "", fact, "If tasks ran all the time after the start", saving_s, advice)


def stage_label(name: str) -> str:
    """Take a stage's number from its name. The rest of the name is the log's own text."""
    return name.partition(":")[0]


def _subject(name: str) -> str:
    return f"Stage {stage_label(name)}" if name[0].isdigit() else f"The {name} stage"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
