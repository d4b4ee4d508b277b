"""Find the size of a Spark application's input, in which each file counts once.

The bytes that its tasks read are no such size. They count every scan, every read from the cache and every task
that ran again, and only the needed columns of Parquet. So the size of a SQL scan comes from the plan, which has it
from Spark 3.0 on, and that of any other source from one whole pass over it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import msgspec

from repro.collect.logs.spark_events import (
    COLUMNAR_SCAN,
    ROWS_METRIC,
    Output,
    PlanMetric,
    PlanNode,
    Source,
    Stage,
    StageKey,
    StageShape,
)

MAX_DOUBT = 0.1  # the share of the input that may be unknown; with more, no size is given
MAX_OVERREAD = 0.1  # tasks read checksums too, and a little past the end of their splits
SQL_FILE_SOURCE = "FileScanRDD"

SIZE_METRIC = "size of files read"
WRITE = re.compile(r"InsertIntoHadoopFsRelationCommand (?P<path>[^,]+),")
# As in InMemoryFileIndex(3 paths)[file:/a, file:/b, ...]
LOCATION = re.compile(r"[^\[]*\[(?P<paths>.*?)(?P<cut>,? ?\.\.\.)?\]?", re.DOTALL)
TABLE_METADATA = "/_delta_log"
COLUMN_ID = re.compile(r"#\d+L?")  # as in day#12, which is day#31 in the next query
ONE_PARTITION = re.compile(r"(?:^|, )\((?P<column>\w+) = (?P<value>[\w.:-]+)\)(?=, |$)")  # as in (day = 5)


class FileSet(NamedTuple):
    """Some files, and their size.

    Attributes:
        paths: the files, or folders that hold them. The path "" is unknown, and may hold anything.
        selection: "" for all the files under the paths. Otherwise it stands for some of them.
        size: their size in bytes.
    """

    paths: tuple[str, ...]
    selection: str
    size: int


class _Scan(NamedTuple):
    query_id: int
    location: str
    partition_filters: str
    rows_metric_id: int | None


@dataclass
class Plans:
    """What the plans in a log say about files.

    Attributes:
        has_unsized_columnar_scan: whether a plan reads Parquet or the like, with no metric for its size.
        metric_values: the value of each metric, by its id. It may come before the plan that names it.
    """

    has_unsized_columnar_scan: bool = False
    _scans: dict[int | None, _Scan] = field(default_factory=dict)  # by the id of their size's metric
    metric_values: dict[int | None, int] = field(default_factory=dict)
    _first_writers: dict[str, int] = field(default_factory=dict)  # the id of a query, by the path

    def add_plan(self, query_id: int, root: PlanNode) -> None:
        """Take in a query's plan, or a new version of it from adaptive execution."""
        nodes = [root]
        while nodes:
            node = nodes.pop()
            nodes += node.children
            if "Scan" in node.name:
                self._add_scan(query_id, node)
            elif "InsertInto" in node.name:
                write = WRITE.search(msgspec.json.decode(node.description_json))
                if write:
                    self._first_writers.setdefault(_plain_path(write["path"]), query_id)

    def extend(self, later: Self) -> None:
        """Add what a later file of a rolled log says."""
        self.has_unsized_columnar_scan |= later.has_unsized_columnar_scan
        self._scans = later._scans | self._scans
        self.metric_values |= later.metric_values
        self._first_writers = later._first_writers | self._first_writers

    def sized_row_metric_ids(self) -> set[int | None]:
        """List the metrics that count the rows of the scans whose size is known."""
        return {scan.rows_metric_id for size_id, scan in self._scans.items() if size_id in self.metric_values}

    def writes(self, path: str) -> bool:
        """Tell whether some query writes to this path, or to a folder above it."""
        return any(folder in self._first_writers for folder in _enclosing_paths(path))

    def inputs(self) -> set[FileSet]:
        """List the files of each scan that ran, without those that the application wrote earlier."""
        inputs = set()
        for metric_id, scan in self._scans.items():
            if metric_id in self.metric_values and TABLE_METADATA not in scan.location:
                files = _scanned_files(scan, self.metric_values[metric_id])
                if not all(self._was_written(path, before=scan.query_id) for path in files.paths):
                    inputs.add(files)
        return inputs

    def _add_scan(self, query_id: int, node: PlanNode) -> None:
        metrics = msgspec.json.decode(node.metrics_json, type=list[PlanMetric])
        ids = {metric.name: metric.accumulator_id for metric in metrics}
        if SIZE_METRIC in ids:
            scan = _Scan(
                query_id,
                node.metadata.location or "",
                node.metadata.partition_filters or "",
                ids.get(ROWS_METRIC),
            )
            self._scans.setdefault(ids[SIZE_METRIC], scan)
        elif COLUMNAR_SCAN.search(node.name):
            self.has_unsized_columnar_scan = True

    def _was_written(self, path: str, before: int) -> bool:
        return any(self._first_writers.get(folder, before) < before for folder in _enclosing_paths(path))


class InputSize(NamedTuple):
    """The size in bytes, or None and a clause that says why the log does not show it."""

    bytes: int | None
    why_unknown: str = ""


class _Pass(NamedTuple):
    """One stage's reading of some sources.

    Attributes:
        sources: what it read.
        bytes_read: the bytes of one reading of them.
        records_read: the records of one reading of them.
        is_exact: whether it read them whole, and its bytes include no cached blocks or further readings.
        is_columnar: whether it read only some columns, as of Parquet.
        matches_output: whether an earlier stage wrote as many records and bytes.
        row_metric_ids: as in `Stage`.
    """

    sources: list[Source]
    bytes_read: int
    records_read: int
    is_exact: bool
    is_columnar: bool
    matches_output: bool
    row_metric_ids: tuple[int | None, ...]


def input_size(stages: dict[StageKey, Stage], plans: Plans) -> InputSize:
    """Find the size of an application's input. It is 0 if the application makes its own data."""
    all_passes = list(_passes(stages))
    passes = _beyond_the_plans(all_passes, plans)
    counted_records = sum(each.records_read for each in all_passes if each.bytes_read)
    uncounted_records = sum(each.records_read for each in passes if not each.bytes_read)
    if uncounted_records > MAX_DOUBT * counted_records:
        return InputSize(None, "it read records from a source that counts no bytes, such as a database")
    if plans.has_unsized_columnar_scan or any(each.is_columnar and each.is_exact for each in passes):
        return InputSize(None, "the log lacks the size of a table that it read by column")

    known = plans.inputs()
    doubtful = set()
    for each in passes:
        files = _passed_files(each)
        if each.matches_output and all(map(plans.writes, files.paths)):
            continue
        # The log does not say where an RDD was saved, so what matches its output may be that, or may be input.
        if each.is_exact and not each.matches_output:
            known.add(files)
        else:
            doubtful.add(files)
    sure_bytes, doubtful_bytes = _count_once(known, doubtful)
    if doubtful_bytes > MAX_DOUBT * sure_bytes:
        return InputSize(
            None, "the log does not show which of its scans read the same files, or read them whole"
        )
    return InputSize(sure_bytes)


def _passes(stages: dict[StageKey, Stage]) -> Iterator[_Pass]:
    """Yield a pass for each stage that read from a source, and not only from the cache or a shuffle."""
    attempts_by_id = defaultdict(list)
    for key in sorted(stages):
        attempts_by_id[key.id].append(stages[key])
    cached_ids: set[int | None] = set()
    cached_sources: set[Source] = set()
    outputs: dict[int, Output] = {}  # by their records
    for stage_id, attempts in attempts_by_id.items():
        shape = attempts[0].shape or StageShape(task_count=0)
        bytes_read, has_all_tasks = _bytes_of_each_task_once(attempts, shape.task_count)
        is_whole = has_all_tasks and not shape.is_partial
        reads_cache = not cached_ids.isdisjoint(shape.cached_ids)
        sources = [Source(stage_id, "")] if shape.sources is None else list(shape.sources)
        if reads_cache:
            sources = [source for source in sources if source not in cached_sources]
        if sources:
            bytes_read //= shape.times_read or 1
            records_read = sum(attempt.usage.records_read for attempt in attempts) // (shape.times_read or 1)
            output = outputs.get(records_read)
            yield _Pass(
                sources,
                bytes_read,
                records_read,
                is_exact=is_whole and not reads_cache and shape.times_read is not None,
                is_columnar=shape.is_columnar,
                matches_output=output is not None and _is_about(bytes_read, output.bytes),
                row_metric_ids=attempts[-1].row_metric_ids,
            )
        if is_whole and shape.cached_ids:
            cached_ids.update(shape.cached_ids)
            cached_sources.update(sources)
        if output := attempts[-1].output:
            outputs[output.records] = output


def _bytes_of_each_task_once(attempts: Sequence[Stage], task_count: int) -> tuple[int, bool]:
    """Return what a stage read, and whether all its tasks ran. A later attempt runs only those that are missing."""
    bytes_read = 0
    tasks = 0
    for attempt in attempts:
        if attempt.has_dropped_tasks and attempt.shape:
            bytes_read += attempt.usage.bytes_read
            tasks += attempt.shape.task_count
        else:
            bytes_read += attempt.distinct_bytes
            tasks += attempt.distinct_tasks
        if tasks > task_count > 0:  # some results were lost and made again, and the log does not say which
            return bytes_read * task_count // tasks, True
        if tasks >= task_count:
            return bytes_read, True
    return bytes_read, False


def _beyond_the_plans(passes: Sequence[_Pass], plans: Plans) -> list[_Pass]:
    """Leave out the passes over files whose size a plan has.

    A DataFrame that is used as an RDD is scanned with no plan in the log. That is taken for a second scan if
    a planned one has as many records, or about as many bytes.
    """
    metric_ids = plans.sized_row_metric_ids()
    if not metric_ids:
        return list(passes)
    others = []
    unplanned = []
    planned_records = set()
    for each in passes:
        if not _reads_only_sql_files(each):
            others.append(each)
        elif each.row_metric_ids and metric_ids.isdisjoint(each.row_metric_ids):
            unplanned.append(each)
        else:
            planned_records.add(each.records_read)
    sizes = {files.size for files in plans.inputs()}
    for each in unplanned:
        has_planned_size = any(_is_about(each.bytes_read, size) for size in sizes)
        if each.records_read not in planned_records and not has_planned_size:
            others.append(each)
    return others


def _is_about(bytes_read: int, size: int) -> bool:
    return math.isclose(bytes_read, size, rel_tol=MAX_OVERREAD)


def _reads_only_sql_files(each: _Pass) -> bool:
    """The plans have the sizes of these. A source with no name is taken for one."""
    return all(source.name in (SQL_FILE_SOURCE, "") for source in each.sources)


def _passed_files(each: _Pass) -> FileSet:
    if not all(source.has_path for source in each.sources):
        return FileSet(("",), selection=str(each.sources), size=each.bytes_read)
    paths = {_plain_path(path) for source in each.sources for path in source.name.split(",")}
    if any("*" in path for path in paths):
        folders = {path.partition("*")[0].rpartition("/")[0] if "*" in path else path for path in paths}
        return FileSet(tuple(sorted(folders)), selection=str(sorted(paths)), size=each.bytes_read)
    return FileSet(tuple(sorted(paths)), selection="", size=each.bytes_read)


def _count_once(known: Iterable[FileSet], doubtful: Iterable[FileSet]) -> tuple[int, int]:
    """Return the bytes that surely are distinct input, and those that may or may not add to them.

    The `doubtful` files were read only in part, or their bytes read are not their size.
    """
    counted = _Counted()
    sure_bytes = 0
    doubtful_bytes = 0
    for files in sorted(known, key=_largest_first):
        if counted.includes(files):
            continue
        if counted.may_overlap(files):
            doubtful_bytes += files.size
        else:
            sure_bytes += files.size
        counted.add(files)
    doubtful_bytes += sum(files.size for files in doubtful if not counted.includes(files))
    return sure_bytes, doubtful_bytes


def _largest_first(files: FileSet) -> tuple[int, bool, FileSet]:
    """Of two that are equally large, a folder comes before the files in it."""
    return -files.size, bool(files.selection) or len(files.paths) > 1, files


class _Counted:
    """The files that have been counted so far."""

    def __init__(self) -> None:
        self._selections: dict[str, set[str]] = defaultdict(set)  # by path
        self._selection_by_size: dict[tuple[tuple[str, ...], int], str] = {}  # each size with its paths
        self._folders: set[str] = set()  # that hold any of the paths

    def add(self, files: FileSet) -> None:
        self._selection_by_size[files.paths, files.size] = files.selection
        for path in files.paths:
            self._selections[path].add(files.selection)
            self._folders.update(_enclosing_paths(path)[1:])

    def includes(self, files: FileSet) -> bool:
        """Scans of one place that agree to the byte are taken for scans of the same files."""
        selection = self._selection_by_size.get((files.paths, files.size))
        if selection is not None and not _are_other_partitions(selection, files.selection):
            return True
        return all(self._includes_path(path, files.selection) for path in files.paths)

    def may_overlap(self, files: FileSet) -> bool:
        for path in files.paths:
            if path in self._folders or any(
                folder in self._selections for folder in _enclosing_paths(path)[1:]
            ):
                return True
            if not all(
                _are_other_partitions(files.selection, other) for other in self._selections.get(path, ())
            ):
                return True
        return False

    def _includes_path(self, path: str, selection: str) -> bool:
        if selection in self._selections.get(path, ()):
            return True
        return any("" in self._selections.get(folder, ()) for folder in _enclosing_paths(path))


def _plain_path(text: str) -> str:
    """Spell a path in one way, so that file:///a/ and /a are equal."""
    return re.sub(r"^file:/+", "/", text.strip()).rstrip("/")


def _enclosing_paths(path: str) -> list[str]:
    """List a path and the folders above it, up to the unknown path ""."""
    paths = [path]
    while path:
        path = path.rpartition("/")[0]
        paths.append(path)
    return paths


def _are_other_partitions(selection: str, other: str) -> bool:
    """Tell whether two selections from one table have no file in common, as (day = 5) and (day = 6) do."""
    values = dict(ONE_PARTITION.findall(selection))
    return any(values.get(column, value) != value for column, value in ONE_PARTITION.findall(other))


def _scanned_files(scan: _Scan, size: int) -> FileSet:
    location = LOCATION.fullmatch(scan.location)
    if not location or not location["paths"]:
        return FileSet(("",), selection=f"{size} bytes", size=size)
    paths = [_plain_path(path) for path in location["paths"].split(", ")]
    selection = COLUMN_ID.sub("", scan.partition_filters).strip("[]")
    if location["cut"]:  # Spark lists only the first few of many paths
        paths = [path.rpartition("/")[0] for path in paths]
        selection = f"{size} bytes"
    return FileSet(tuple(sorted(set(paths))), selection, size)
