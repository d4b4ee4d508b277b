"""Check a step against the logs that it left in S3, as a run on one's own cluster is checked."""

import gzip
import zlib
from pathlib import Path

from repro.collect.jobs.engines.spark import read_event_log, result_from_event_log
from repro.collect.jobs.engines.yarn import result_from_histories
from repro.collect.jobs.hadoop.job_history import read_history
from repro.collect.jobs.job import Job, RunResult, Settings
from repro.collect.jobs.stores.s3 import S3Store
from repro.collect.logs.hadoop_conf import JOB_ID
from repro.errors import ReproError

HISTORY_FOLDER = "hadoop-mapreduce/history"  # below a cluster's folder of logs


def result_from_logs(store: S3Store, folder: str, job: Job, settings: Settings, scratch: Path) -> RunResult:
    """What the logs of a completed step say.

    Args:
        store: reads the logs.
        folder: the folder in S3 with the history files of a jar, or with the event log of a Spark application.
        job: the job that ran.
        settings: those that Hadoop or Spark was to run with.
        scratch: a local folder for copies.

    Raises:
        ReproError: the logs are missing or cannot be read.
    """
    copies = scratch / "logs"
    store.download(folder, copies)
    if job.jar:
        return _hadoop_result(copies, folder, job, settings)
    result = result_from_event_log(read_event_log(copies, needs_input_size=False), settings, None)
    if result.status == "incomplete":
        raise ReproError(f"The event log in {folder} has no end.")
    return result


def _hadoop_result(copies: Path, folder: str, job: Job, settings: Settings) -> RunResult:
    for path in list(copies.rglob("*.gz")):  # EMR compresses each file that it copies to S3.
        try:
            path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise ReproError(f"{path.name} in {folder} is damaged.") from None
    job_ids = sorted({job_id for path in copies.rglob("*.jhist") for job_id in JOB_ID.findall(path.name)})
    histories = [history for job_id in job_ids if (history := read_history(copies, job_id))]
    if not histories or len(histories) < len(job_ids):
        raise ReproError(f"{folder} has no whole history of the job.")
    return result_from_histories(job, settings, histories, None)
