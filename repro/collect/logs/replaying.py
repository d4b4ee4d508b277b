"""`repro.replay`, which makes a model of a job's time from the tasks in its logs."""

import statistics
import warnings
from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from repro.advise.models.replay.task_log import TaskLog
from repro.collect.logs.log_set import LogSet, SourcedRun, distinct_runs
from repro.collect.logs.log_table import runs_table, sentences
from repro.collect.logs.records import LoggedRun
from repro.collect.logs.sources import read_sources
from repro.collect.logs.spark_application import NO_JOB_CLUSTER
from repro.collect.logs.spark_task_log import RAISE_CAPACITY
from repro.collect.logs.web import is_url
from repro.errors import DataWarning, InputError

# The models take a second to load, and `repro import` needs none. So they are imported where they are used.
if TYPE_CHECKING:
    from repro.advise.models.replay.replayed import Replayed

MIN_NOTED_MISSING_SHARE = 0.01  # a few spare attempts may outlive an application, and so have no end
CUT_SHORT_SHARE = 0.5
CUT_SHORT = "it is far shorter than the other logs and has fewer stages, as if its driver had crashed"
WHY_BY_STATUS = {
    "incomplete": "it has no end, so the job is still running or has crashed",
    "failed": "its run failed, so its tasks are not the whole job",
    "killed": "its run was killed, so its tasks are not the whole job",
}


def replay(*logs: str | Path, job: str | None = None) -> "Replayed":
    """Predict a job's time on other clusters, by scheduling the tasks of its logs again.

    One log is enough. With several, those nearest to a configuration count most. A log that cannot be replayed
    is named in a `DataWarning`, and the others are still used.

    Args:
        *logs: Spark event logs or Hadoop job histories: files, folders and archives, as for `import_runs`.
        job: which job, if the logs are of several. A pattern such as "etl*" takes several as one.

    Returns:
        A `Fitted` model of `runtime_s`. A configuration gives `cores`, `executors` or `nodes`, and may give
        `input_bytes`. What it leaves out is as in the latest log.

    Raises:
        InputError: no log has the tasks of a run that succeeded, or the logs are of several jobs.

    Example:
        >>> fitted = repro.replay("data/logs/nightly/8_cores.xz")
        >>> fitted.predict({"cores": [4, 16]}), fitted.interval({"cores": [4, 16]})
    """
    from repro.advise.plan.question import runs_of_job

    if any(is_url(log) for log in logs):
        raise InputError("A replay reads files. Download the log from the server's page, and name that file.")
    found = Logs(logs)
    if not found.runs:
        return found.replay(())
    return found.replay(set(runs_of_job(runs_table([run for _, run in found.runs]), job)["run_id"]))


class Logs:
    """The tasks in some files, which are read when they are first needed."""

    def __init__(self, paths: Sequence[str | Path]) -> None:
        self._paths = paths

    @property
    def runs(self) -> list[SourcedRun]:
        """The runs, in the order of their start."""
        return distinct_runs(self._found.runs)

    def replay(self, run_ids: Collection[str]) -> "Replayed":
        """Replay some of the runs, as `repro.replay` does."""
        from repro.advise.models.replay.replayed import Replayed

        skipped = defaultdict(list, deepcopy(self._found.skipped))
        sources_by_doubt = defaultdict(list)
        usable = []
        for source, run in self.runs:
            if run.row["run_id"] not in run_ids:
                continue
            if run.task_log is None or run.row["status"] != "succeeded":
                why = WHY_BY_STATUS.get(run.row["status"], run.why_no_task_log)
                skipped[why.replace("failed", f"failed {run.failure}".strip(), 1)].append(source)
                continue
            usable.append((source, run, run.task_log))
        logs = [log for _, _, log in usable]
        for source, run, log in list(usable):
            if _is_cut_short(log, logs):
                skipped[CUT_SHORT].append(source)
                usable = [each for each in usable if each[2] is not log]
                continue
            for doubt in _doubts(run, log):
                sources_by_doubt[doubt].append(source)
        if not usable:
            places = ", ".join(map(str, self._paths))
            raise InputError(" ".join([f"Found nothing to replay in {places}.", *sentences(skipped)]))
        for sentence in sentences(skipped):
            warnings.warn(f"Skipped {sentence}", DataWarning, stacklevel=3)
        for sentence in sentences(sources_by_doubt):
            warnings.warn(sentence, DataWarning, stacklevel=3)
        return Replayed(runs_table([run for _, run, _ in usable]), [log for _, _, log in usable])

    @cached_property
    def _found(self) -> LogSet:
        return LogSet(read_sources(self._paths, with_tasks=True))


def _is_cut_short(log: TaskLog, logs: Sequence[TaskLog]) -> bool:
    """A driver that crashes between two jobs leaves a log that seems to have succeeded."""
    others = [each for each in logs if each is not log]
    if not others:
        return False
    has_fewer_stages = len(log.stages) < statistics.median(len(each.stages) for each in others)
    # The least that the others could take on this log's cluster.
    least_s = statistics.median(each.runtime_s * min(1, each.cores / log.cores) for each in others)
    return has_fewer_stages and log.runtime_s < CUT_SHORT_SHARE * least_s


def _doubts(run: LoggedRun, log: TaskLog) -> list[str]:
    """Say in clauses why a log's replay is in doubt."""
    doubts = [run.estimates[name] for name in ("status", "runtime_s") if name in run.estimates]
    if NO_JOB_CLUSTER in run.notes:
        doubts.append(NO_JOB_CLUSTER)
    if log.missing_share >= MIN_NOTED_MISSING_SHARE:
        advice = "" if log.is_hadoop else f". {RAISE_CAPACITY}"
        doubts.append(f"{log.missing_share:.0%} of its tasks are missing, so the intervals are wider{advice}")
    if log.is_hadoop and all(len(stage.launch_s) <= log.slots for stage in log.stages):
        doubts.append(
            f"no task waited for a slot, so the cluster may have had more than the {log.slots} that it shows"
        )
    return doubts
