"""One EMR cluster that runs one step. Before the step, it can swap nodes by resizing its core group."""

import logging
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from repro.advise.plan.swapping import Node
from repro.collect.aws import cpus, waiting
from repro.collect.aws.account import Account, CloudError, retried
from repro.collect.aws.lease import JOB, LOST_LAUNCH_TIMEOUT_S, PROJECT, Lease, OverBudget, candidates_meter
from repro.errors import CleanupWarning, InputError, ReproError, RunWarning, choices
from repro.tables.columns import Status

logger = logging.getLogger(__name__)

# Plans and costs assume these times. They have not been measured on AWS.
START_S = 480  # to start a cluster
ROUND_S = 600  # to grow the core group and shrink it again

POLL_INTERVAL_S = 15
START_TIMEOUT_S = 1800
GROW_TIMEOUT_S = 900
SHRINK_TIMEOUT_S = 1800
END_TIMEOUT_S = 900
THROTTLING_TIMEOUT_S = 60  # for EMR to accept a call that cannot be retried blindly
CPU_TIMEOUT_S = 120  # to read CPU models for a swap: the nodes have booted, and the whole cluster waits
QUICK_CPU_TIMEOUT_S = 30  # to read CPU models only for the runs table
IDLE_TIMEOUT_S = 600  # EMR terminates a cluster that has been idle for this long.
MAX_SWAPPING_S = 7200  # for all rounds of swaps, with a last round that is slow in every way
LAST_ROUND_START_S = MAX_SWAPPING_S / 2  # No round starts later, so that the last one ends in time.

# The status in the runs table, for each state in which a step can end without success.
STATUS_OF_FAILED_STEP: dict[str, Status] = {
    "FAILED": "failed",
    "CANCELLED": "incomplete",
    "INTERRUPTED": "incomplete",
}
MANAGED_POLICIES_TAG = {"Key": "for-use-with-amazon-emr-managed-policies", "Value": "true"}
LACKS_PERMISSIONS = "insufficient EC2 permissions"  # EMR's words, which name no resource


class StepResult(NamedTuple):
    """How a step ended.

    Attributes:
        status: as in the runs table.
        runtime_s: after a success, EMR's time from the step's start to its end.
        error: otherwise, what went wrong.
        details: AWS's own words about that, if it gave any.
    """

    status: Status
    runtime_s: float | None = None
    error: str = ""
    details: str = ""


class Cluster:
    """An EMR cluster of one primary node and some core nodes.

    Call `start`, `add_step` and `wait_for_step`, in that order. Between the first two, the cluster can serve as a
    `repro.advise.plan.swapping.Supply`. The lease terminates it. With 0 `nodes`, the primary node is the whole
    cluster. `usd_per_hour` is the price of one node, with EMR's fee.

    Attributes:
        id: EMR's id of the cluster, which `start` sets.
    """

    id: str

    def __init__(self, lease: Lease, instance_type: str, nodes: int, usd_per_hour: float) -> None:
        self.instance_type = instance_type
        self.core_nodes = nodes
        self.usd_per_hour = usd_per_hour
        self.name = f"{PROJECT}-{lease.run_id}-{uuid.uuid4().hex[:6]}"
        self._lease = lease
        self._account = lease.account
        self._budget = lease.budget
        self._step_id = ""
        self._reserved_s = 0.0  # the part of the budget's time that swapping must leave for the job
        self._last_round_deadline = 0.0
        self._outage: CloudError | None = None  # why the latest poll failed, if it did

    def start(
        self, request: Mapping[str, Any], subnet: str | None, need_s: float, most_s: float, swaps_nodes: bool
    ) -> None:
        """Launch the cluster, and wait until all its nodes are ready for a step.

        The cluster terminates itself when it is idle. In any case it does so when its time is up, or when
        the budget would be spent. The budget must cover `need_s` of the job, which may take `most_s`. `request` has
        the parameters of RunJobFlow that are the user's choice, such as the release and the roles.

        Raises:
            ReproError: if a cap does not allow the cluster, or it does not start.
        """
        machines = self.core_nodes + 1
        cluster_usd_per_hour = machines * self.usd_per_hour
        self._budget.authorize(machines, self.usd_per_hour, START_S + need_s)
        self._reserved_s = need_s

        # A cluster that waits for its step counts as idle, so both timers must allow for the swaps.
        swapping_s = MAX_SWAPPING_S if swaps_nodes else 0
        affordable_s = self._budget.seconds_left(cluster_usd_per_hour)
        lifetime_s = min(START_TIMEOUT_S + swapping_s + most_s, affordable_s)
        parameters = {
            **request,
            "Name": self.name,
            "Instances": self._instances_parameter(subnet),
            "AutoTerminationPolicy": {"IdleTimeout": IDLE_TIMEOUT_S + swapping_s},
            "BootstrapActions": [
                # Each node shuts itself down, even if this program is killed.
                _bootstrap_action("End by itself", ["shutdown", "-h", f"+{round(lifetime_s / 60)}"]),
                _bootstrap_action("Print the CPU model", cpus.CONSOLE_COMMAND),
            ],
            "Tags": [*self._lease.tags(JOB), MANAGED_POLICIES_TAG],
        }

        def create() -> str:
            return self._account.call("emr", "run_job_flow", **parameters)["JobFlowId"]

        def find_created() -> list[str]:
            return [cluster.id for cluster in self._lease.lost("emr")]

        with self._lease.launching("emr"):
            self.id = _create_once(create, find_created)
            self._lease.clusters.add(self.id)
        self._budget.start_meter(self.id, cluster_usd_per_hour, launches=machines)
        logger.info("Starting %s: %d x %s, with the primary node.", self.id, machines, self.instance_type)
        deadline = waiting.now() + START_TIMEOUT_S
        self._wait_until_ready()
        if self.core_nodes:
            self._wait_for_all_nodes(deadline - waiting.now())
        self._last_round_deadline = waiting.now() + LAST_ROUND_START_S

    def add_step(self, jar: str, arguments: Sequence[str]) -> None:
        """Start the job, and tell EMR to terminate the cluster when the job ends.

        The idle timeout is not enough for that, because a cluster with a full HDFS never counts as idle.
        """
        step = {
            "Name": self.name,
            "ActionOnFailure": "TERMINATE_CLUSTER",
            "HadoopJarStep": {"Jar": jar, "Args": list(arguments)},
        }

        def create() -> str:
            reply = self._account.call("emr", "add_job_flow_steps", JobFlowId=self.id, Steps=[step])
            return reply["StepIds"][0]

        def find_created() -> list[str]:
            return self._account.listed("emr", "list_steps", "Steps[].Id", ClusterId=self.id)

        self._step_id = _create_once(create, find_created)
        try:
            self._account.call(
                "emr",
                "set_keep_job_flow_alive_when_no_steps",
                JobFlowIds=[self.id],
                KeepJobFlowAliveWhenNoSteps=False,
            )
        except CloudError as error:
            message = f"If this command is killed, only its timers will end {self.id}. {error}"
            warnings.warn(message, CleanupWarning, stacklevel=2)

    def wait_for_step(self, timeout_s: float) -> StepResult:
        """Wait for the step to end, or for the time or the budget to run out."""
        limited_by_budget = self._affordable_wait_s() < timeout_s
        for status in self._poll_status("Step", timeout_s, StepId=self._step_id):
            state = status["State"]
            if state == "COMPLETED":
                duration = status["Timeline"]["EndDateTime"] - status["Timeline"]["StartDateTime"]
                return StepResult("succeeded", runtime_s=round(duration.total_seconds(), 3))
            if state in STATUS_OF_FAILED_STEP:
                details = " ".join(status.get("FailureDetails", {}).values())
                error = f"EMR's step ended as {state}"
                return StepResult(STATUS_OF_FAILED_STEP[state], error=error, details=details)
        if self._outage:
            return StepResult("incomplete", error="contact with EMR was lost", details=str(self._outage))
        if limited_by_budget:
            return StepResult("incomplete", error=f"ended at the cap of ${self._budget.max_usd:,.2f}")
        return StepResult("killed", error=f"still running after {timeout_s:g} s")

    def end_and_wait(self) -> None:
        """Terminate the cluster, and wait until that is done. Only then has EMR copied all its logs to S3.

        Raises:
            ReproError: if it cannot be terminated, or that takes too long.
        """
        self._lease.end_all()
        for status in self._poll_status("Cluster", END_TIMEOUT_S):
            if status["State"].startswith("TERMINATED"):
                return
        raise ReproError(f"{self.id} was still shutting down after {END_TIMEOUT_S // 60} minutes.")

    def fleet(self) -> list[Node]:
        """Return the core nodes, or the primary node if it is alone, with the CPU models that can be read.

        Raises:
            UnreadCpuError: if none can be read.
        """
        ids = self._running_ids("CORE" if self.core_nodes else "MASTER")
        nodes = cpus.read_nodes(self._account, sorted(ids), CPU_TIMEOUT_S)
        if not cpus.any_was_read(nodes):
            raise cpus.UnreadCpuError(
                f"No CPU model of {self.id} could be read, so slow nodes cannot be swapped and the job was not "
                f"run. Allow yourself ec2:GetConsoleOutput, or give --instance-profile {cpus.SSM_ROLE}. "
                "To run without swapping, give --speeds with one model only."
            )
        return nodes

    def cpu_model(self) -> str | None:
        """Return the CPU model of the core nodes. It is None if they have several or, with a warning, unread."""
        try:
            ids = sorted(self._running_ids())
            models = {node.model for node in cpus.read_nodes(self._account, ids, QUICK_CPU_TIMEOUT_S)}
        except CloudError:
            models = {None}
        if None in models:
            message = "cpu_model is blank, as neither the console nor SSM gave it for every node."
            warnings.warn(message, RunWarning, stacklevel=2)
        return models.pop() if len(models) == 1 else None

    def launch(self, count: int) -> list[Node]:
        """Grow the core group by up to `count`, and read the CPU models of the new nodes.

        The list is empty, with a warning, if time, a cap or EMR's capacity allows no more.
        """
        # If this program is killed, all nodes run until the cluster's idle timeout.
        paid_s = max(ROUND_S + self._reserved_s, MAX_SWAPPING_S + IDLE_TIMEOUT_S)
        try:
            if waiting.now() > self._last_round_deadline:
                raise OverBudget("The time for swapping is up.")
            self._budget.authorize(count, self.usd_per_hour, paid_s)
        except OverBudget as error:
            warnings.warn(f"No more are launched. {error}", RunWarning, stacklevel=2)
            return []

        old_ids = self._running_ids()
        self._budget.start_meter(candidates_meter(self.id), count * self.usd_per_hour, launches=count)
        self._resize(self.core_nodes + count)
        all_ids = self._wait_for_core_ids(lambda ids: len(ids - old_ids) >= count, GROW_TIMEOUT_S)
        new_ids = sorted(all_ids - old_ids)
        if not new_ids:
            warnings.warn("No more are launched: EMR added no node.", RunWarning, stacklevel=2)
            self.settle(swaps=[], rejected=[])
        try:
            return cpus.read_nodes(self._account, new_ids, CPU_TIMEOUT_S)
        except CloudError as error:  # The job can run on unknown CPU models.
            warnings.warn(str(error), RunWarning, stacklevel=2)
            return [Node(instance_id, None) for instance_id in new_ids]

    def settle(self, swaps: Sequence[tuple[Node, Node]], rejected: Sequence[Node]) -> None:
        """Shrink the core group back to its size, without the rejected nodes and the old one of each (old, new) pair.

        Shrinking lets HDFS and YARN decommission the nodes. Terminating them by id would not do that, and
        would not restore the group's count.

        Raises:
            ReproError: if the group does not return to its size in time.
        """
        leaving = {node.id for node in rejected} | {old.id for old, _ in swaps}
        self._resize(self.core_nodes, sorted(leaving))
        remaining = self._wait_for_core_ids(lambda ids: len(ids) == self.core_nodes, SHRINK_TIMEOUT_S)
        if len(remaining) != self.core_nodes:
            raise ReproError(f"{self.id} did not return to {self.core_nodes} nodes.")
        self._budget.stop_meters([candidates_meter(self.id)])

    def _instances_parameter(self, subnet: str | None) -> dict[str, Any]:
        shared = {"InstanceType": self.instance_type, "Market": "ON_DEMAND"}
        groups = [{"InstanceRole": "MASTER", "InstanceCount": 1, **shared}]
        if self.core_nodes:
            groups.append({"InstanceRole": "CORE", "InstanceCount": self.core_nodes, **shared})
        instances: dict[str, Any] = {
            "InstanceGroups": groups,
            "KeepJobFlowAliveWhenNoSteps": True,
            "TerminationProtected": False,
        }
        if subnet:
            instances["Ec2SubnetId"] = subnet
        return instances

    def _wait_until_ready(self) -> None:
        for status in self._poll_status("Cluster", START_TIMEOUT_S):
            if status["State"] == "WAITING":
                return
            if status["State"].startswith(("TERMINATING", "TERMINATED")):
                reason = status.get("StateChangeReason", {}).get("Message", "")
                if LACKS_PERMISSIONS in reason:
                    reason = (
                        f"{reason.rstrip('.')}. A role with AmazonEMRServicePolicy_v2 needs the tag "
                        f"{MANAGED_POLICIES_TAG['Key']}=true on the subnet, its VPC and any security groups "
                        "that EMR made before. Tag them, and name the subnet with --subnet."
                    )
                raise ReproError(f"EMR could not start {self.id}: {reason}")
        raise ReproError(f"{self.id} did not start in the time or money allowed.")

    def _wait_for_all_nodes(self, timeout_s: float) -> None:
        """A cluster is WAITING even while EMR replaces nodes that failed to start, and a step would not wait."""
        joined = len(self._wait_for_core_ids(lambda ids: len(ids) >= self.core_nodes, timeout_s))
        if joined < self.core_nodes:
            raise ReproError(
                f"{self.id} has only {joined} of its {self.core_nodes} core nodes, so the job was not run. "
                "Try again later, or with another instance type or --subnet."
            )

    def _running_ids(self, group_type: str = "CORE") -> set[str]:
        ids = self._account.listed(
            "emr",
            "list_instances",
            "Instances[].Ec2InstanceId",
            ClusterId=self.id,
            InstanceGroupTypes=[group_type],
            InstanceStates=["RUNNING"],
        )
        return set(ids)

    def _resize(self, count: int, leaving: Sequence[str] = ()) -> None:
        """Ask for `count` core nodes. The instances in `leaving` are the ones to remove."""
        (group_id,) = self._account.listed(
            "emr", "list_instance_groups", "InstanceGroups[?InstanceGroupType=='CORE'].Id", ClusterId=self.id
        )
        change = {"InstanceGroupId": group_id, "InstanceCount": count}
        if leaving:
            change["ShrinkPolicy"] = {"InstanceResizePolicy": {"InstancesToTerminate": list(leaving)}}
        self._account.call("emr", "modify_instance_groups", ClusterId=self.id, InstanceGroups=[change])

    def _affordable_wait_s(self) -> float:
        """The seconds that the budget allows, with one poll to spare."""
        return self._budget.seconds_left() - POLL_INTERVAL_S

    def _polls(self, timeout_s: float) -> Iterator[None]:
        return waiting.polls(min(timeout_s, self._affordable_wait_s()), POLL_INTERVAL_S)

    def _wait_for_core_ids(self, is_done: Callable[[set[str]], bool], timeout_s: float) -> set[str]:
        """Return the ids of the core nodes once they satisfy `is_done`, or when the time or the money is up."""
        for _ in self._polls(timeout_s):
            ids = self._running_ids()
            if is_done(ids):
                break
        return ids

    def _poll_status(self, of: str, timeout_s: float, **step: str) -> Iterator[dict[str, Any]]:
        """Yield each status of the "Cluster" or a "Step", until the time or the money is up.

        Polling outlasts an outage, as the job does.
        """
        for _ in self._polls(timeout_s):
            try:
                reply = self._account.call("emr", f"describe_{of.lower()}", ClusterId=self.id, **step)
            except CloudError as error:
                if not error.transient:
                    raise
                self._outage = error
            else:
                self._outage = None
                yield reply[of]["Status"]


def _bootstrap_action(name: str, command: Sequence[str]) -> dict[str, Any]:
    """A command that each node runs as root when it starts, also one that is added later."""
    return {"Name": name, "ScriptBootstrapAction": {"Path": "file:/usr/bin/sudo", "Args": list(command)}}


def _create_once(create: Callable[[], str], find_created: Callable[[], list[str]]) -> str:
    """Create a cluster or a step at most once, and return its id.

    EMR has no idempotency token. So only a throttled call is repeated. After a lost reply, we search for
    what the call may have created.
    """
    try:
        return retried(create, THROTTLING_TIMEOUT_S, will_pass=lambda error: error.throttled)
    except CloudError as error:
        if error.outcome_unknown:
            for _ in waiting.polls(LOST_LAUNCH_TIMEOUT_S):
                if ids := find_created():
                    return ids[0]
        raise


def require_emr_types(account: Account, release: str, instance_types: Iterable[str]) -> None:
    """Raise InputError unless this release of EMR runs on each type. Its types are fewer than EC2's."""
    try:
        supported = _supported_types(account, release)
    except CloudError as error:
        if error.code in ("InvalidRequestException", "ValidationException"):
            raise InputError(f"{error} Check --release, which is written like emr-7.5.0.") from None
        raise
    for name in instance_types:
        if name not in supported:
            family = name.partition(".")[0]
            same_family = [each for each in supported if each.partition(".")[0] == family]
            raise InputError(
                f'{release} does not run on "{name}" in {account.region}. '
                f"{choices(name, same_family or supported)}"
            )


def _supported_types(account: Account, release: str) -> list[str]:
    names = []
    page: dict[str, str] = {}
    while True:  # botocore has no paginator for this call.
        reply = account.call("emr", "list_supported_instance_types", ReleaseLabel=release, **page)
        names += [each["Type"] for each in reply.get("SupportedInstanceTypes", [])]
        if not reply.get("Marker"):
            return names
        page = {"Marker": reply["Marker"]}
