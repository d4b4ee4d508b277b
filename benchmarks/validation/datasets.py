"""The public data sets as runs tables. Those that are not in data/published are downloaded on first use."""

import ast
import re
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import numpy as np
import pandas as pd

from benchmarks.validation import data_sources
from repro.advise.plan.prices import add_prices, built_in_prices
from repro.files import ROOT
from repro.tables.instance_types import built_in_instance_types

PUBLISHED = ROOT / "data/published"

C3O_COLUMNS = {"instance_count": "nodes", "machine_type": "instance_type", "gross_runtime": "runtime_s"}
# The columns that describe each job's input and arguments. The first is the size of the input.
C3O_INPUTS = {
    "sort": ["data_size_MB", "line_length"],
    "grep": ["data_size_MB", "p_occurrence"],
    "sgd": ["observations", "features", "iterations"],
    "kmeans": ["observations", "features", "k"],
    "pagerank": ["links", "pages", "convergence_criterion"],
}
# The runs that C3O's own evaluation uses.
C3O_EVALUATED = {
    "sort": "instance_type == 'c4.2xlarge' and line_length == 100",
    "grep": "instance_type == 'm4.2xlarge'",
    "sgd": "instance_type == 'r4.2xlarge' and nodes > 2",
    "kmeans": "instance_type == 'r4.2xlarge' and nodes > 2",
    "pagerank": "instance_type == 'r4.2xlarge'",
}

ALOJA_HARDWARE = ["cluster", "net", "disk"]
ALOJA_FEATURES = [*ALOJA_HARDWARE, "maps", "iosf", "replication", "iofilebuf", "codec", "blk_size"]
ALOJA_CODECS = {0: "none", 1: "zlib", 2: "bzip2", 3: "snappy"}
ALOJA_MIN_RUNS = 401  # of a job, so that most are left to test on after learning from 100
ALOJA_INSERT = "INSERT INTO `execs` VALUES "

SCOUT_FEATURES = ["nodes", "vcpus", "memory_gib", "family"]


@dataclass(frozen=True)
class JobData:
    """One job of a data set.

    Args:
        runs: its runs table.
        features: the columns to predict `runtime_s` from.
        size_feature: the feature that measures the input, if there is one.
    """

    runs: pd.DataFrame
    features: list[str]
    size_feature: str | None = None


def c3o() -> dict[str, JobData]:
    """Read C3O: every run of five Spark jobs on EC2.

    Returns:
        Each job's `runs` and `features`. The runs have `cluster_usd_per_hour`, at the built-in prices.
    """
    paths = {path.stem: path for path in data_sources.C3O.fetch()}
    jobs = {}
    for job, inputs in C3O_INPUTS.items():
        runs = pd.read_csv(paths[job], sep="\t").rename(columns=C3O_COLUMNS)
        jobs[job] = JobData(_with_hardware_and_prices(runs), ["nodes", *inputs, "instance_type"], inputs[0])
    return jobs


def c3o_medians() -> dict[str, JobData]:
    """Read C3O as its own evaluation does: one instance type for each job, and the median of the repeats.

    Returns:
        Each job's `runs`, one for each setting, and the `features` that vary among them.
    """
    jobs = {}
    for job, data in c3o().items():
        runs = data.runs.query(C3O_EVALUATED[job])
        features = [name for name in data.features if runs[name].nunique() > 1]
        medians = runs.groupby(features, as_index=False)["runtime_s"].median()
        jobs[job] = JobData(medians, features, data.size_feature)
    return jobs


def bell() -> dict[str, JobData]:
    """Read Bell: six Spark and Flink jobs on 4 to 60 nodes.

    Returns:
        Each job's `runs` and `features`. The only feature is `nodes`.
    """
    jobs = {}
    for path in data_sources.BELL.fetch():
        table = pd.read_csv(path)
        runtime_s = table["Runtime"] / 1000  # the files give no unit, but appear to hold milliseconds
        jobs[path.stem] = JobData(pd.DataFrame({"nodes": table["Nodes"], "runtime_s": runtime_s}), ["nodes"])
    return jobs


def aloja() -> dict[str, JobData]:
    """Read ALOJA: the runs that it marks as valid, of its Hadoop jobs with over 400 of them.

    Returns:
        Each job's `runs` and `features`. Some outliers remain among the runs.
    """
    (archive,) = data_sources.ALOJA.fetch()
    runs = _read_aloja_dump(archive).query("valid == 1 and exe_time > 0")
    runs = runs.assign(
        runtime_s=runs["exe_time"],
        cluster="cluster " + runs["id_cluster"].astype(str),
        codec=runs["comp"].map(ALOJA_CODECS),
    )
    return {
        job: JobData(rows, ALOJA_FEATURES)
        for job, rows in runs.groupby("bench")
        if len(rows) >= ALOJA_MIN_RUNS
    }


def _read_aloja_dump(path: Path) -> pd.DataFrame:
    """The table in ALOJA's archive of a MySQL dump."""
    with tarfile.open(path) as archive:
        file = cast(IO[bytes], archive.extractfile("execs.sql"))
        dump = file.read().decode("latin-1")
    columns = re.findall(r"\n +`(\w+)` ", dump)  # from the lines of CREATE TABLE
    rows = []
    for line in dump.splitlines():
        if line.startswith(ALOJA_INSERT):
            # With None for NULL, the values "(1,'a'),(2,'b')" are Python's tuples.
            values = line.removeprefix(ALOJA_INSERT).rstrip(";")
            values = re.sub(r"(?<=,)NULL(?=[,)])", "None", values)
            rows += ast.literal_eval(f"[{values}]")
    return pd.DataFrame(rows, columns=columns)


def scout() -> pd.DataFrame:
    """Read Scout: 18 jobs, each run once on each of 69 EC2 clusters.

    Returns:
        One runs table, with `job`, `status`, `runtime_s`, SCOUT_FEATURES and `cluster_usd_per_hour`. Jobs with the
        same `program` are too alike for a fair test, so a model must not learn about one from another.
    """
    runs = pd.read_csv(PUBLISHED / "scout2018_times.csv")
    runs["program"] = runs["job"].str.partition(" ")[0]
    runs["family"] = runs["instance_type"].str.partition(".")[0]
    runs["status"] = np.where(runs["runtime_s"].isna(), "failed", "succeeded")
    columns = ["job", "program", "nodes", "instance_type", "family", "status", "runtime_s"]
    return _with_hardware_and_prices(runs[columns])


def scout_jobs() -> dict[str, JobData]:
    """Read Scout job by job.

    Returns:
        Each job's `runs` and `features`. The features are `nodes` and `instance_type`.
    """
    return {job: JobData(runs, ["nodes", "instance_type"]) for job, runs in scout().groupby("job")}


def hadoop_scaling() -> pd.DataFrame:
    """Read Jayant Golhar's runs of WordCount and TeraSort on Hadoop 0.21, with five workers and 5 to 50 GB.

    Returns:
        One runs table, with `job`, Hadoop's `setting`, `input_gb`, `runtime_s` and `cpu_s`. `cpu_s` is only a
        proxy: the workers' mean %CPU, times the duration.
    """
    runs = pd.read_csv(PUBLISHED / "hadoop021_scaling.csv")
    return runs.assign(job=runs["job"].map({"wordcount": "WordCount", "terasort": "TeraSort"}))


def credits_table() -> pd.DataFrame:
    """Who made each data set, and where it comes from.

    Returns:
        A table of text with a row for each data set.
    """
    rows = {
        name: {"made by": source.credit, "from": f"github.com/{source.repository}, {source.commit[:7]}"}
        for name, source in data_sources.SOURCES.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("data")


def _with_hardware_and_prices(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs with the `vcpus` and `memory_gib` of their instance type, and the price of their cluster."""
    instance_types = built_in_instance_types().set_index("instance_type")
    return add_prices(runs.join(instance_types, on="instance_type"), built_in_prices())
