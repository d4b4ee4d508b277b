"""What a stage was asked to read, from the graph of its data sets (RDDs)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from repro.collect.logs.spark_plans import COLUMNAR_SCAN
from repro.collect.logs.spark_schema import RddInfo, StageInfo

# These have no parent, and yet read nothing from outside the application.
NOT_A_SOURCE = re.compile(r"ParallelCollectionRDD|EmptyRDD|\w*CheckpointRDD|\d+")
# These read a shuffle, and do not compute their parents.
AFTER_SHUFFLE = {"ShuffledRDD", "ShuffledRowRDD", "CoGroupedRDD", "SubtractedRDD"}
FORMAT_LABEL = re.compile(r"^\w+File: ")  # as in "JsonFile: s3://b/a.json", for records that span lines


class Source(NamedTuple):
    """A data set that reads from outside. Its name is a path or, if it has none, its class's name."""

    rdd_id: int | None
    name: str

    @property
    def has_path(self) -> bool:
        return bool(self.name) and not self.name.endswith("RDD")


@dataclass(frozen=True, slots=True)
class StageShape:
    """What a stage was asked to do.

    Attributes:
        task_count: the number of its tasks.
        sources: what it reads, or None if the log does not list its data sets.
        cached_ids: those of its data sets that are marked for caching.
        memory_only_ids: those of them that are computed again if they do not fit in memory.
        is_partial: whether it computes only some partitions, as `take` does.
        is_columnar: whether it scans Parquet or the like.
        times_read: how often it reads each source, such as twice in a self-join. None if there is no one number.
    """

    task_count: int
    sources: tuple[Source, ...] | None = None
    cached_ids: tuple[int | None, ...] = ()
    memory_only_ids: tuple[int | None, ...] = ()
    is_partial: bool = False
    is_columnar: bool = False
    times_read: int | None = 1


def stage_shape(info: StageInfo) -> StageShape:
    """Read the start or the end of a stage."""
    task_count = info.task_count or 0
    if not info.rdds:
        return StageShape(task_count)
    rdds = sorted(info.rdds, key=lambda rdd: rdd.id or 0, reverse=True)  # each comes before its parents
    source_rdds = [rdd for rdd in rdds if _is_source(rdd)]
    sources = tuple(Source(rdd.id, FORMAT_LABEL.sub("", rdd.name or "")) for rdd in source_rdds)
    return StageShape(
        task_count,
        sources,
        cached_ids=tuple(rdd.id for rdd in rdds if _is_cached(rdd)),
        memory_only_ids=tuple(
            rdd.id for rdd in rdds if _is_cached(rdd) and not (rdd.storage and rdd.storage.use_disk)
        ),
        is_partial=task_count < (rdds[0].partitions or 0),
        is_columnar=any(COLUMNAR_SCAN.search(rdd.scope or "") for rdd in source_rdds),
        times_read=_times_read(rdds, sources) if sources else 1,
    )


def _times_read(rdds: Sequence[RddInfo], sources: Sequence[Source]) -> int | None:
    """A source is read once for each route to it from the stage's result, which is the first of `rdds`."""
    routes = Counter({rdds[0].id: 1})
    for rdd in rdds:
        if rdd.name == "CartesianRDD" or (routes[rdd.id] > 1 and _is_cached(rdd)):
            return None
        if rdd.name not in AFTER_SHUFFLE:
            for parent_id in rdd.parent_ids or []:
                routes[parent_id] += routes[rdd.id]
    reads: Counter[object] = Counter()
    for source in sources:  # two of them may have the same path
        reads[source.name if source.has_path else source] += max(1, routes[source.rdd_id])
    counts = set(reads.values())
    return counts.pop() if len(counts) == 1 else None


def _is_source(rdd: RddInfo) -> bool:
    return not rdd.parent_ids and not NOT_A_SOURCE.fullmatch(rdd.name or "")


def _is_cached(rdd: RddInfo) -> bool:
    return rdd.storage is not None and bool(rdd.storage.use_memory or rdd.storage.use_disk)
