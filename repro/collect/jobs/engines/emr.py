"""`--on emr`: a jar or a Spark application as a step on EMR. Each run has a new cluster, which ends with it.

Its inputs are in S3. So are the logs against which a step is checked, as a run on one's own cluster is.
"""

import contextlib
import gzip
import logging
import re
import tempfile
import uuid
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from repro.advise.plan.prices import EMR_PRIMARY_NODES, emr_cluster_price
from repro.advise.plan.swapping import Odds
from repro.collect.aws import emr
from repro.collect.aws.account import Account, CloudError
from repro.collect.aws.lease import Lease
from repro.collect.aws.swaps import in_best_rounds, plan_reacquisition, swap
from repro.collect.jobs.engines.engine import Engine, GridValues, InterruptedAfterRun
from repro.collect.jobs.engines.local import require_jar
from repro.collect.jobs.engines.spark import (
    MASTER,
    SIZE_PROPERTIES,
    SparkSetup,
    conf_flags,
    event_log_properties,
    is_spark_setting,
    read_event_log,
    result_from_event_log,
)
from repro.collect.jobs.engines.yarn import result_from_histories
from repro.collect.jobs.hadoop.client import read_history
from repro.collect.jobs.hadoop.conf import (
    check_mappers,
    group_by_site_file,
    hadoop_properties,
    is_hadoop_setting,
)
from repro.collect.jobs.job import Job, RunResult, Settings
from repro.collect.jobs.stores import Store
from repro.collect.logs.hadoop import JOB_ID
from repro.errors import CleanupWarning, InputError, ReproError, RunWarning
from repro.lottery import Terms
from repro.tables.columns import PRICE

logger = logging.getLogger(__name__)

FOLDER_MARKERS = ("/", "_$folder$")  # the endings of the empty objects that stand for folders

CLUSTER_SETTINGS = ("instance_type", "nodes")
UNCHECKED = "Nothing shows that the job ran with its settings."
MAX_STEP_CHARACTERS = 10_240  # EMR's limit
TEMPORARY_OUTPUT = "hdfs:///tmp/repro-output"  # it disappears with the cluster
# EMR chooses an executor's cores by the instance type.
SPARK_ON_EMR = SparkSetup(defaults={MASTER: "yarn"}, default_executor_cores=None)
# By default, EMR merges the executors of a node into larger ones.
UNIFORM_EXECUTORS = {"spark.yarn.heterogeneousExecutors.enabled": "false"}
SPARK_FILE = re.compile(r"[^=:]+\.(py|jar|zip)")

HISTORY_FOLDER = "hadoop-mapreduce/history"  # below a cluster's folder of logs


class S3Store(Store):
    """The objects that an AWS account can read. Temporary files go to the s3:// folder `staging`, if there is one."""

    def __init__(self, account: Account, staging: str | None) -> None:
        self._account = account
        self.staging = staging and staging.rstrip("/")
        self._written: list[str] = []
        if staging:
            _split_url(staging)  # refuses a path that is not in S3

    def sizes(self, path: str) -> dict[str, int]:
        bucket, prefix = _split_url(path.rstrip("/"))
        objects = self._account.listed("s3", "list_objects_v2", "Contents", Bucket=bucket, Prefix=prefix)
        sizes = {}
        for each in objects:
            key = each["Key"]
            # The prefix "in" also lists "input-of-another".
            is_below_path = not prefix or f"{key}/".startswith(f"{prefix}/")
            if is_below_path and not key.endswith(FOLDER_MARKERS):
                sizes[f"s3://{bucket}/{key}"] = each["Size"]
        return sizes

    def read_start(self, file: str, byte_count: int) -> bytes:
        reply = self._call("get_object", file, Range=f"bytes=0-{max(byte_count, 1) - 1}")
        with contextlib.closing(reply["Body"]) as body:
            return body.read()

    def write(self, name: str, chunks: Iterable[bytes]) -> str:
        self.require_staging(name)
        return self._upload(f"{self.staging}/{uuid.uuid4().hex[:12]}/{name}", chunks)

    def make_folder(self, path: str) -> None:
        """Make a folder exist for Hadoop until `close`. In S3 it does so only while it holds an object."""
        self._upload(f"{path}/.keep", [])

    def download(self, folder: str, copies: Path) -> None:
        """Copy the files below a folder, except the hidden ones, to a new local folder."""
        copies.mkdir()
        for file in self.sizes(folder):
            parts = file.removeprefix(f"{folder}/").split("/")
            if any(part.startswith(".") for part in parts):
                continue
            copy = copies.joinpath(*parts)
            copy.parent.mkdir(parents=True, exist_ok=True)
            self._call("download_file", file, Filename=str(copy))

    def _call(self, operation: str, path: str, **parameters: Any) -> Any:
        bucket, key = _split_url(path)
        return self._account.call("s3", operation, Bucket=bucket, Key=key, **parameters)

    def _upload(self, path: str, chunks: Iterable[bytes]) -> str:
        self._written.append(path)  # noted first, so that an upload whose reply is lost is removed too
        with tempfile.TemporaryFile() as file:
            file.writelines(chunks)
            file.seek(0)
            # One request takes 5 GB at most. This sends a large file in parts, and removes them after a failure.
            self._call("upload_fileobj", path, Fileobj=file)
        return path

    def close(self) -> None:
        while self._written:
            path = self._written.pop()
            try:
                self._call("delete_object", path)
            except CloudError as error:
                warnings.warn(f"{path} is left in S3. {error}", CleanupWarning, stacklevel=2)

    def require_staging(self, name: str) -> None:
        """Raise InputError if there is no staging folder to write the file with this name to."""
        if not self.staging:
            raise InputError(
                f"EMR reads from S3, so name a folder there for {name}: --staging s3://BUCKET/FOLDER."
            )


def _split_url(path: str) -> tuple[str, str]:
    """The bucket and the key of an s3:// path."""
    scheme, _, rest = path.partition("://")
    if scheme != "s3" or not rest:
        raise InputError(
            f'"{path}" is not in S3. An EMR cluster starts empty, so write it like s3://BUCKET/FOLDER.'
        )
    bucket, _, key = rest.partition("/")
    return bucket, key


@dataclass(frozen=True)
class EmrOptions:
    """How each cluster is set up.

    Attributes:
        release: EMR's release label.
        service_role: the role that EMR itself takes.
        instance_profile: the role of the cluster's machines.
        subnet: the subnet to launch in, or None for that of the default VPC.
        staging: a folder in S3 for the jar, the samples and EMR's logs.
    """

    release: str
    service_role: str
    instance_profile: str
    subnet: str | None
    staging: str | None


class EmrEngine(Engine):
    """Runs a job's jar. For a job with no jar, it runs spark-submit with the job's arguments.

    `node_prices` has the price of each instance type, in USD an hour, with EMR's fee.
    """

    store: S3Store
    place = "emr"
    startup_s = emr.START_S
    rents_machines = True

    def __init__(self, lease: Lease, options: EmrOptions, node_prices: Mapping[str, float]) -> None:
        self.store = S3Store(lease.account, options.staging)
        self._lease = lease
        self._options = options
        self._log_folder = f"{self.store.staging}/logs"
        self._node_prices = node_prices
        self._uploaded_jars: dict[str, str] = {}
        self._longest_run_s = 0.0
        self._predicted_s = 0.0
        self._high_s = 0.0
        self._odds: Odds | None = None
        self._has_read_cpu = False

    def check(self, job: Job, grid: GridValues) -> None:
        super().check(job, grid)
        for nodes in grid["nodes"]:
            if not nodes.isdecimal() or int(nodes) == 0:
                raise InputError(f'nodes is a whole number above 0, not "{nodes}".')
        if not job.jar:
            _refuse_local_files(job.arguments)
            SPARK_ON_EMR.check(job, grid)
            return
        check_mappers(job, grid)
        if not _is_in_s3(job.jar):
            require_jar(job.jar)
            self.store.require_staging(job.jar)

    def applies_setting(self, job: Job, name: str) -> bool:
        if name in CLUSTER_SETTINGS:
            return True
        return is_hadoop_setting(name) if job.jar else is_spark_setting(name)

    def identity(self, job: Job) -> list[str]:
        return [self.place, self._options.release, Path(job.jar or "spark").name, *super().identity(job)]

    def release_machines(self) -> None:
        self._lease.end_all()

    def close(self) -> None:
        try:
            self.release_machines()
        finally:
            super().close()

    def cluster_price(self, settings: Settings) -> float:
        return emr_cluster_price(self._node_prices[settings["instance_type"]], int(settings["nodes"]))

    def confirm_spending(self, purpose: str, settings: Sequence[Settings], run_count: int) -> None:
        machines = max(int(each["nodes"]) for each in settings) + EMR_PRIMARY_NODES
        usd_per_hour = max(self.cluster_price(each) for each in settings)
        self._lease.budget.require(machines, usd_per_hour / machines, self.startup_s + self._budgeted_s())
        if self._needs_trial():
            self._lease.budget.require(machines + 1, usd_per_hour / machines, self.startup_s)
        startup_usd = run_count * usd_per_hour * self.startup_s / 3600
        message = (
            f"{purpose} A run starts an EMR cluster in {self._lease.account.region}, of up to {machines} machines "
            f"and ${usd_per_hour:,.2f} an hour. Starting {run_count} costs up to about ${startup_usd:,.2f}."
        )
        if self._swapping_may_pay():
            message += " While nodes are swapped, there may be twice as many."
        if self._needs_trial():
            message += " A cluster of one machine comes first, to check that CPU models can be read."
        self._lease.budget.confirm(message)

    def expect(self, predicted_s: float, high_s: float, odds: Odds | None) -> None:
        self._predicted_s = predicted_s
        self._high_s = high_s
        self._odds = odds

    def spent_usd(self) -> float:
        return self._lease.budget.spent_usd

    def _run(self, job: Job, settings: Settings, timeout_s: float, scratch: Path) -> RunResult:
        instance_type = settings["instance_type"]
        cluster = emr.Cluster(
            self._lease, instance_type, int(settings["nodes"]), self._node_prices[instance_type]
        )
        is_checked = self._will_check_settings(job, settings)
        event_folder = None
        if is_checked and not job.jar:
            event_folder = f"{self._log_folder}/{cluster.name}"
            self.store.make_folder(event_folder)
        jar, arguments = self._make_step(job, settings, event_folder)
        request = self._cluster_request(job, settings)
        if self._needs_trial():
            self._try_one_machine(instance_type, request)
        budgeted_s = min(self._budgeted_s(), timeout_s)
        swaps = self._swapping_may_pay()
        cluster.start(request, self._options.subnet, budgeted_s, timeout_s, swaps)
        if swaps:
            self._swap_slow_nodes(cluster)
        cluster.add_step(jar, arguments)
        cpu_model = cluster.cpu_model()  # read while the job runs, so that it costs no time
        if cpu_model:
            self._has_read_cpu = True
        step = cluster.wait_for_step(timeout_s)
        self._longest_run_s = max(self._longest_run_s, step.runtime_s or 0)
        result = RunResult(
            step.status,
            runtime_s=step.runtime_s,
            error=step.error,
            diagnostic=step.details,
            columns={
                "job_id": cluster.id,
                "cpu_model": cpu_model,
                PRICE: round(self.cluster_price(settings), 6),
            },
        )
        if not (is_checked and result.succeeded):
            return result

        logger.info("The step took %g s. Its logs reach S3 as the cluster shuts down.", step.runtime_s)
        folder = event_folder or f"{self._log_folder}/{cluster.id}/{HISTORY_FOLDER}"
        applied = settings if job.jar else SPARK_ON_EMR.applied_settings(job, settings)
        try:
            cluster.end_and_wait()
            logged = result_from_logs(self.store, folder, job, applied, scratch)
        except ReproError as error:  # The run has been paid for, so it is kept.
            warnings.warn(f"{UNCHECKED} {error}", RunWarning, stacklevel=2)
            return result
        except KeyboardInterrupt:
            warnings.warn(f"{UNCHECKED} The wait for its logs was stopped.", RunWarning, stacklevel=2)
            raise InterruptedAfterRun(result) from None
        if not logged.succeeded:
            return logged.with_columns(result.columns)
        return replace(result, cpu_s=logged.cpu_s, granted=logged.granted)

    def _will_check_settings(self, job: Job, settings: Settings) -> bool:
        """Whether the run has settings of Hadoop or Spark, and a place for the logs that show them."""
        if not any(self.applies_setting(job, name) for name in settings.keys() - CLUSTER_SETTINGS):
            return False
        if not self._options.staging:
            warnings.warn(f"{UNCHECKED} Give --staging, so that its logs are kept.", RunWarning, stacklevel=2)
        return bool(self._options.staging)

    def _make_step(self, job: Job, settings: Settings, event_folder: str | None) -> tuple[str, list[str]]:
        """The step's jar and its arguments."""
        arguments = job.fill_arguments(settings, TEMPORARY_OUTPUT)
        if job.jar:
            jar = self._jar_in_s3(job.jar)
        else:
            jar = "command-runner.jar"
            properties = SPARK_ON_EMR.properties(job, settings)
            if SIZE_PROPERTIES & properties.keys():
                properties = UNIFORM_EXECUTORS | properties
            if event_folder:
                properties = event_log_properties(event_folder) | properties
            arguments = ["spark-submit", *conf_flags(properties), *arguments]
        length = len(jar) + sum(len(argument) for argument in arguments)
        if length > MAX_STEP_CHARACTERS:
            raise InputError(f"The step has {length:,} characters, and EMR takes {MAX_STEP_CHARACTERS:,}.")
        return jar, arguments

    def _jar_in_s3(self, jar: str) -> str:
        if _is_in_s3(jar):
            return jar
        if jar not in self._uploaded_jars:
            self._uploaded_jars[jar] = self.store.write(Path(jar).name, [Path(jar).read_bytes()])
        return self._uploaded_jars[jar]

    def _cluster_request(self, job: Job, settings: Settings) -> dict[str, Any]:
        """The parameters of RunJobFlow that follow from the user's choices."""
        applications = ["Hadoop"] if job.jar else ["Hadoop", "Spark"]
        properties = hadoop_properties(job, settings) if job.jar else {}
        request = {
            "ReleaseLabel": self._options.release,
            "Applications": [{"Name": name} for name in applications],
            "Configurations": [
                {"Classification": name, "Properties": group}
                for name, group in group_by_site_file(properties).items()
                if group
            ],
            "ServiceRole": self._options.service_role,
            "JobFlowRole": self._options.instance_profile,
        }
        if self._options.staging:
            request["LogUri"] = f"{self._log_folder}/"
        return request

    def _budgeted_s(self) -> float:
        """The time that the budget must cover: the prediction's upper bound, or else the longest run so far."""
        return self._high_s or self._longest_run_s

    def _swapping_may_pay(self) -> bool:
        """Whether even the luckiest swap would save more time than one round of swapping takes."""
        if not self._odds:
            return False
        speeds = self._odds.speeds.values()
        max_saving_s = self._predicted_s * (1 - min(speeds) / max(speeds))
        return bool(max_saving_s > emr.ROUND_S)

    def _needs_trial(self) -> bool:
        """Whether nodes will be swapped, and no cluster has yet shown that their CPU models can be read."""
        return self._swapping_may_pay() and not self._has_read_cpu

    def _try_one_machine(self, instance_type: str, request: Mapping[str, Any]) -> None:
        """Read the CPU model of a cluster of one machine, or raise UnreadCpuError.

        The job's own cluster cannot start small and grow, because EMR sets HDFS's replication by its first size.
        """
        trial = emr.Cluster(self._lease, instance_type, 0, self._node_prices[instance_type])
        trial.start(request, self._options.subnet, need_s=0, most_s=emr.CPU_TIMEOUT_S, swaps_nodes=False)
        trial.fleet()
        self._lease.end_all()
        self._has_read_cpu = True

    def _swap_slow_nodes(self, cluster: emr.Cluster) -> None:
        assert self._odds
        fleet = cluster.fleet()
        budget = self._lease.budget
        terms = Terms(
            usd_per_hour=cluster.usd_per_hour,
            hours=self._predicted_s / 3600,
            billing="second",
            boot_s=emr.ROUND_S,
            max_launches=budget.max_launches - budget.launches,
            idles=True,
        )
        reacquisition = plan_reacquisition(self._odds, fleet, terms)
        if reacquisition:
            reacquisition = in_best_rounds(reacquisition)
            logger.info(f"Swapping is expected to save ${reacquisition.best().saving_usd:,.2f}.")
            swap(self._odds, reacquisition, fleet, cluster)


def _is_in_s3(path: str) -> bool:
    return path.startswith("s3://")


def _refuse_local_files(arguments: Sequence[str]) -> None:
    for argument in arguments:
        if SPARK_FILE.fullmatch(argument) and Path(argument).is_file():
            raise InputError(f"EMR cannot see {argument} on this machine. Copy it to S3, and give that path.")


def result_from_logs(store: S3Store, folder: str, job: Job, settings: Settings, scratch: Path) -> RunResult:
    """What a completed step's folder in S3 says: a jar's history files, or a Spark application's event log.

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
