"""Jobs with a log at each of several cluster sizes, and the plain replay that ours is compared with."""

import hashlib
import heapq
import tarfile
from pathlib import Path

import pandas as pd

from benchmarks.validation.downloads import Source
from repro import files
from repro.errors import MissingRunsError, ReproError

# Each job is a program and its number of input records. It has one application for each size, named by its start.
USP_STARTS = {
    "kmeans-2048000": (
        "20151119050835 20151119085510 20151119124703 20151119144340 20151119182815 "
        "20151122220850 20151123015421 20151123071651"
    ),
    "kmeans-4096000": (
        "20151119091521 20151119111400 20151119130454 20151119184610 20151122202825 "
        "20151122221831 20151123054747 20151123073135"
    ),
    "kmeans-16384000": ("20151120022732 20151120035923 20151120044640 20151120051623 20151120071051"),
    "kmeans-65536000": ("20151121074829 20151121093110 20151121105339 20151121123517 20151121145745"),
    "sort-410017": ("20151105072903 20151106052217"),
    "sort-819698": ("20151105080509 20151106055754 20151106073444"),
    "sort-1637904": ("20151106045430 20151106064402 20151106080305 20151106093146"),
    "sort-3277104": ("20151106071520 20151106083946 20151106095623"),
    "sort-4885137": (
        "20151104210617 20151104222135 20151104230235 20151104233458 20151104235625 20151105004139"
    ),
    "sort-48832041": ("20151106103254 20151106123405 20151106163041 20151107054323 20151107094329"),
    "wikipedia-52304": ("20150821071727 20150821082737 20151005093429 20151005101508"),
    "wikipedia-15347649": ("20150606164447 20150606195323 20150606222519 20150607004540 20150607022859"),
}
# The replay's constants were chosen on these. The others were scored only afterwards.
USP_TUNING_JOBS = {
    "kmeans-2048000",
    "kmeans-16384000",
    "sort-410017",
    "sort-1637904",
    "sort-4885137",
    "wikipedia-52304",
}
# The other queries were set aside before any of these logs was recorded.
TUNING_QUERIES = {"join", "skewed_join", "spill"}
USP_DIGEST = (
    "502b202824e648968f4fdbd576597e86596226baf953731e905d4004d26a8157"  # of all the logs, in the order above
)
USP_ARCHIVE = "logs.tar.xz"  # a mirror may hold the logs in this one file, in any folders
WIKIPEDIA_FOLDER_BY_MONTH = {
    "201506": "target",
    "201508": "profiling/strong_scaling1",
    "201510": "profiling/strong_scaling2",
}


def _upstream_path(job: str, start: str) -> str:
    program = job.partition("-")[0]
    folder = f"hibench/{program}"
    if program == "wikipedia":
        folder = f"wikipedia/{WIKIPEDIA_FOLDER_BY_MONTH[start[:6]]}"
    return f"data/{folder}/app-{start}-0000"


USP_JOB_BY_PATH = {
    _upstream_path(job, start): job for job, starts in USP_STARTS.items() for start in starts.split()
}
USP = Source(
    name="usp",
    repository="cemsbr/phd_notebook",
    commit="dfbb7c215e3c82e385df34bb551c416291c1c125",
    credit="Carlos Eduardo Moreira dos Santos, University of São Paulo, CC BY-NC-SA 4.0",
    digests=dict.fromkeys(USP_JOB_BY_PATH),
)


def usp_logs() -> pd.DataFrame:
    """Get the Spark 1.3 and 1.5 event logs of the University of São Paulo: 12 jobs on 2 to 256 cores.

    Returns:
        A row for each log, with its `job`, its `path`, and `is_tuning`, which says whether the replay's constants
        were chosen on that job. `attrs["credit"]` says who made them.

    Raises:
        MissingRunsError: they cannot be downloaded, or differ from the pinned version.
    """
    archive = USP.folder() / USP_ARCHIVE
    try:
        paths = _unpack(archive) if archive.is_file() else USP.fetch()
    except (ReproError, tarfile.TarError, EOFError) as error:
        raise MissingRunsError(f"The USP logs cannot be had. {error}") from None
    if hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest() != USP_DIGEST:
        raise MissingRunsError(f"The logs in {USP.folder()} differ from the pinned version. Get them again.")
    logs = pd.DataFrame({"job": list(USP_JOB_BY_PATH.values()), "path": paths})
    logs["is_tuning"] = logs["job"].isin(USP_TUNING_JOBS)
    logs.attrs["credit"] = f"{USP.credit}, from github.com/{USP.repository}, {USP.commit[:7]}"
    return logs


def sleeping_logs() -> pd.DataFrame:
    """List the `job` and `path` of our logs whose tasks sleep. data/logs/README.md describes them."""
    paths = sorted((files.ROOT / "data/logs").glob("*/*.xz"))
    return pd.DataFrame({"job": [path.parent.name for path in paths], "path": paths})


def query_logs(folder: str = "queries") -> pd.DataFrame:
    """List the `job`, `path` and `is_tuning` of our logs of real queries. Those in "fixed" ran with the advised fix."""
    paths = sorted((files.ROOT / "data/logs" / folder).glob("*/*.xz"))
    logs = pd.DataFrame({"job": [path.parent.name for path in paths], "path": paths})
    return logs.assign(is_tuning=logs["job"].isin(TUNING_QUERIES))


def yarn_logs() -> pd.DataFrame:
    """List the `job`, `recording` and `path` of the histories of `yarn_large` on 1 and on 2 NodeManagers.

    Those on 4 are left out, since four NodeManagers had only the machine's two cores.
    """
    rows = []
    for folder in sorted((files.ROOT / "data/yarn_large").glob("*/histories")):
        runs = pd.read_csv(folder.parent / "runs.csv").query("part == 'nodes' and nodes <= 2")
        rows += [(run.job, folder.parent.name, folder / run.run_id) for run in runs.itertuples()]
    return pd.DataFrame(rows, columns=["job", "recording", "path"])


def plain_replay_s(tasks: pd.DataFrame, runtime_s: float, slots: int) -> float:
    """Replay a log's tasks unchanged, stage after stage, and add the time in which none ran.

    This is our own version of the method of Sparklens, and not that program.

    Args:
        tasks: the `stage`, `launch_s` and `duration_s` of each task.
        runtime_s: the time of the logged run.
        slots: the number of tasks that can run at once.

    Returns:
        The predicted time, in seconds.
    """
    tasks = tasks.sort_values("launch_s", kind="stable")
    busy_until_s = (tasks["launch_s"] + tasks["duration_s"]).cummax()
    total_s = (tasks["launch_s"] - busy_until_s.shift(fill_value=0)).clip(lower=0).sum()
    total_s += runtime_s - busy_until_s.iloc[-1]
    for _, durations_s in tasks.groupby("stage")["duration_s"]:
        free_s = [0.0] * slots
        for duration_s in durations_s:
            heapq.heapreplace(free_s, free_s[0] + duration_s)
        total_s += max(free_s)
    return float(total_s)


def _unpack(archive: Path) -> list[Path]:
    """Copy the logs of a mirror's archive into the user's cache."""
    folder = files.cache_folder() / "datasets" / USP.name
    paths = {Path(name).name: folder / name for name in USP_JOB_BY_PATH}
    missing = set(paths)
    with tarfile.open(archive) as tar:
        for member in tar:
            name = Path(member.name).name
            content = tar.extractfile(member) if name in missing and member.isfile() else None
            if content:
                files.replace(paths[name], content.read())
                missing.remove(name)
    if missing:
        raise ReproError(f"{archive} lacks {min(missing)}.")
    return list(paths.values())
