"""Find the files that the plans of Spark SQL read and write, and their sizes, which Spark logs from 3.0 on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import msgspec

from repro.collect.logs.spark_schema import PlanMetric, PlanNode

SIZE_METRIC = "size of files read"
ROWS_METRIC = "number of output rows"
# Such a scan reads only the columns that it needs, so its bytes say little about the size of its files.
COLUMNAR_SCAN = re.compile(r"Scan (parquet|orc)|BatchScan", re.IGNORECASE)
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
    """

    has_unsized_columnar_scan: bool = False
    _scans: dict[int | None, _Scan] = field(default_factory=dict)  # by the id of their size's metric
    _metric_values: dict[int | None, int] = field(default_factory=dict)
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
                    self._first_writers.setdefault(plain_path(write["path"]), query_id)

    def add_metric_values(self, values: Iterable[tuple[int, int]]) -> None:
        """Take in the values of metrics, each with its id. They may come before the plan that names them."""
        self._metric_values.update(values)

    def extend(self, later: Self) -> None:
        """Add what a later file of a rolled log says."""
        self.has_unsized_columnar_scan |= later.has_unsized_columnar_scan
        self._scans = later._scans | self._scans
        self._metric_values |= later._metric_values
        self._first_writers = later._first_writers | self._first_writers

    @property
    def has_sizes(self) -> bool:
        return any(metric_id in self._metric_values for metric_id in self._scans)

    def sized_row_metric_ids(self) -> set[int | None]:
        """List the metrics that count the rows of the scans whose size is known."""
        return {
            scan.rows_metric_id for size_id, scan in self._scans.items() if size_id in self._metric_values
        }

    def writes(self, path: str) -> bool:
        """Tell whether some query writes to this path, or to a folder above it."""
        return any(folder in self._first_writers for folder in enclosing_paths(path))

    def inputs(self) -> set[FileSet]:
        """List the files of each scan that ran, without those that the application wrote earlier."""
        inputs = set()
        for metric_id, scan in self._scans.items():
            if metric_id in self._metric_values and TABLE_METADATA not in scan.location:
                files = _file_set(scan, self._metric_values[metric_id])
                if not all(self._was_written(path, before=scan.query_id) for path in files.paths):
                    inputs.add(files)
        return inputs

    def _add_scan(self, query_id: int, node: PlanNode) -> None:
        metrics = msgspec.json.decode(node.metrics_json, type=list[PlanMetric])
        ids = {metric.name: metric.accumulator_id for metric in metrics}
        if SIZE_METRIC in ids:
            location = node.metadata.location if node.metadata else None
            filters = node.metadata.partition_filters if node.metadata else None
            scan = _Scan(query_id, location or "", filters or "", ids.get(ROWS_METRIC))
            self._scans.setdefault(ids[SIZE_METRIC], scan)
        elif COLUMNAR_SCAN.search(node.name):
            self.has_unsized_columnar_scan = True

    def _was_written(self, path: str, before: int) -> bool:
        return any(self._first_writers.get(folder, before) < before for folder in enclosing_paths(path))


def plain_path(text: str) -> str:
    """Spell a path in one way, so that file:///a/ and /a are equal."""
    return re.sub(r"^file:/+", "/", text.strip()).rstrip("/")


def enclosing_paths(path: str) -> list[str]:
    """List a path and the folders above it, up to the unknown path ""."""
    paths = [path]
    while path:
        path = path.rpartition("/")[0]
        paths.append(path)
    return paths


def are_other_partitions(selection: str, other: str) -> bool:
    """Tell whether two selections from one table have no file in common, as (day = 5) and (day = 6) do."""
    values = dict(ONE_PARTITION.findall(selection))
    return any(values.get(column, value) != value for column, value in ONE_PARTITION.findall(other))


def _file_set(scan: _Scan, size: int) -> FileSet:
    location = LOCATION.fullmatch(scan.location)
    if not location or not location["paths"]:
        return FileSet(("",), selection=f"{size} bytes", size=size)
    paths = [plain_path(path) for path in location["paths"].split(", ")]
    selection = COLUMN_ID.sub("", scan.partition_filters).strip("[]")
    if location["cut"]:  # Spark lists only the first few of many paths
        paths = [path.rpartition("/")[0] for path in paths]
        selection = f"{size} bytes"
    return FileSet(tuple(sorted(set(paths))), selection, size)
