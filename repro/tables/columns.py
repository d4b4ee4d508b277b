"""The columns of a runs table that have a fixed meaning. docs/runs.md describes each one."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, get_args

from repro.errors import InputError, choices

Status = Literal["succeeded", "failed", "killed", "incomplete"]
STATUSES = list(get_args(Status))
PRICE = "cluster_usd_per_hour"
EXACT_INTEGER_LIMIT = 2**53  # From here on, a float cannot hold every integer.

# The columns by their role in a model.
USUAL_FEATURES = ["input_bytes", "mappers", "reducers", "nodes", "instance_type", "cpu_model"]
RESULT_COLUMNS = ["runtime_s", "cpu_s", "cpu_cycles"]
METADATA_COLUMNS = [
    "started_at",
    "repeat",
    "error",
    "ran_on",
    "job_id",
    "predicted_s",
    "machine_cpu_s",
    "unknown_vm_s",
    "estimated",
    "dynamic_allocation",
    "driver_nodes",
]
COUNTER_COLUMNS = [
    "hdfs_bytes_read",
    "map_input_bytes",
    "spark_bytes_read",
    "spark_records_read",
    "failed_jobs",
    "executor_s",
    "yarn_vcore_s",
    "yarn_memory_mb_s",
]
# These are features only if the user names them.
NEVER_FEATURES = ["row", "run_id", "job", "status", *METADATA_COLUMNS, *COUNTER_COLUMNS, *RESULT_COLUMNS]

# The columns by the type of their values. An amount is a number that is never negative.
TEXT_COLUMNS = ["run_id", "job", "status", "instance_type", "cpu_model"]
COUNT_COLUMNS = ["input_bytes", "mappers", "reducers", "nodes"]
AMOUNT_COLUMNS = [*RESULT_COLUMNS, *COUNT_COLUMNS]

# The columns that stand for a property of Hadoop, with that property's name.
HADOOP_NAMES = {
    "reducers": "mapreduce.job.reduces",
    "sort_mb": "mapreduce.task.io.sort.mb",
    "spill_percent": "mapreduce.map.sort.spill.percent",
    "sort_factor": "mapreduce.task.io.sort.factor",
    "compress": "mapreduce.map.output.compress",
    "buffer_bytes": "io.file.buffer.size",
}


def folded(name: object) -> str:
    """Normalise a column's name, so that "Runtime S" and "runtime_s" compare as equal."""
    text = unicodedata.normalize("NFKC", str(name))
    return re.sub(r"[\s_-]+", "_", text.strip().casefold())


def standard_name(name: str) -> str:
    """Give the package's spelling of a text, amount or price column, and any other name unchanged."""
    normalised = folded(name)
    if normalised in [*TEXT_COLUMNS, *AMOUNT_COLUMNS, PRICE, "try_number"]:
        return normalised
    return name


def match_name(name: str, known: Iterable[str], kind: str = "column") -> str:
    """Find the one known name that the user typed, in any case. If there is none, the error calls it a `kind`."""
    known = list(known)
    matches = [each for each in known if each == name]
    if not matches:
        matches = [each for each in known if folded(each) == folded(name)]
    if len(matches) != 1:
        raise InputError(f'There is no {kind} "{name}". {choices(name, known)}')
    return matches[0]
