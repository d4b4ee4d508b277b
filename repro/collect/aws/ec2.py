"""Plain EC2 instances as a supply of nodes, for a survey or as candidates for a fleet."""

import logging
import uuid
import warnings
from collections.abc import Collection, Mapping, Sequence

from repro.advise.plan.swapping import Node
from repro.collect.aws import cpus
from repro.collect.aws.account import CloudError
from repro.collect.aws.budget import OverBudget
from repro.collect.aws.ec2_calls import NEW_ID_TIMEOUT_S, NOT_FOUND, Description, describe_instances
from repro.collect.aws.launch_spec import LaunchSpec
from repro.collect.aws.lease import Lease
from repro.collect.aws.tags import FLEET, ROLE_TAG, RUN_TAG, tags_of
from repro.collect.aws.waiting import polls
from repro.errors import ReproError, RunWarning

logger = logging.getLogger(__name__)

BOOT_TIMEOUT_S = 300  # for an instance to leave the state "pending"
TERMINATION_MARGIN_S = 300
# The longest that we hold an instance to learn its CPU model.
MAX_LIFETIME_S = BOOT_TIMEOUT_S + cpus.TIMEOUT_S + TERMINATION_MARGIN_S
MAX_UNREAD_ROUNDS = 2  # in a row, once an instance has been read. One alone may be a faulty host.
NO_CAPACITY_CODES = {"InsufficientInstanceCapacity", "VcpuLimitExceeded", "InstanceLimitExceeded"}


class InstanceSupply:
    """Launches and terminates instances, as a `repro.advise.plan.swapping.Supply`.

    Args:
        lease: holds each new instance until it is terminated or handed over.
        spec: what to launch.
        usd_per_hour: the price of one instance.
        role: the value of the new instances' role tag.
        live_fleet: the instances that the user has already. Of these, only ours are ever terminated. A live
            fleet takes each accepted node at once. Without one, the caller hands the nodes over at the end.

    Attributes:
        ours: the ids of the fleet's nodes that this package launched.
        replaced_but_running: the ids of the user's own nodes that were replaced.
    """

    def __init__(
        self,
        lease: Lease,
        spec: LaunchSpec,
        usd_per_hour: float,
        role: str,
        live_fleet: Sequence[Description] = (),
    ) -> None:
        self._lease = lease
        self._account = lease.account
        self._spec = spec | {"DisableApiTermination": False}  # A launch template could turn protection on.
        self._usd_per_hour = usd_per_hour
        self._role = role
        self._fleet_is_live = bool(live_fleet)
        self._has_read_cpu = False
        self._unread_rounds = 0
        self.ours = {instance["InstanceId"] for instance in live_fleet if _was_handed_over(instance)}
        self.replaced_but_running: list[str] = []

    def launch(self, count: int) -> list[Node]:
        """Launch instances, and read their CPU models.

        Args:
            count: how many to ask for. EC2 may give fewer, and until one has been read only one is launched.

        Returns:
            The new nodes. The list is empty, with a warning, if a cap or EC2's capacity allows no more.

        Raises:
            UnreadCpuError: if the first instance does not tell its model, or later ones keep failing to.
        """
        try:
            ids = self._run_instances(count if self._has_read_cpu else 1)
        except (OverBudget, CloudError) as error:
            if isinstance(error, CloudError) and error.code not in NO_CAPACITY_CODES:
                raise
            warnings.warn(f"No more are launched. {error}", RunWarning, stacklevel=2)
            return []
        running = self._wait_until_running(ids)
        models = cpus.cpu_models(self._account, running)
        if running:
            self._require_reading(models)
        return [Node(instance_id, models.get(instance_id)) for instance_id in ids]

    def launch_exactly(self, count: int) -> list[Node]:
        """Launch a new fleet of `count` running nodes with known CPU models, in as many rounds as that takes.

        Raises:
            ReproError: if not enough can be launched.
        """
        nodes: list[Node] = []
        while len(nodes) < count:
            launched = self.launch(count - len(nodes))
            if not launched:
                raise ReproError(f"Only {len(nodes)} of {count} nodes could be launched, so none is kept.")
            running = self._wait_until_running([node.id for node in launched])
            usable = [node for node in launched if node.id in running and node.model]
            self._lease.end_instances({node.id for node in launched if node not in usable})
            nodes += usable
        return nodes

    def settle(self, swaps: Sequence[tuple[Node, Node]], rejected: Sequence[Node]) -> None:
        """Finish a round of launches.

        Args:
            swaps: pairs of an old node and the new one that replaces it. The old one is terminated if it is ours.
            rejected: new nodes to terminate.
        """
        self._lease.end_instances({node.id for node in rejected})
        for old, new in swaps:
            self._replace(old, new)

    def hand_over(self, ids: Collection[str]) -> None:
        """Give these instances to the user. From then on, no clean-up terminates them.

        Raises:
            ReproError: if they cannot be tagged as part of a fleet. The lease then still holds them.
        """
        fleet_tag = {"Key": ROLE_TAG, "Value": FLEET}
        for _ in polls(NEW_ID_TIMEOUT_S):
            try:
                self._account.call("ec2", "create_tags", Resources=list(ids), Tags=[fleet_tag])
            except CloudError as error:
                if error.code != NOT_FOUND:
                    raise
            else:
                self._lease.release(set(ids))
                self.ours |= set(ids)
                return
        raise ReproError(f"EC2 does not know {', '.join(ids)}, so they cannot join the fleet.")

    def _require_reading(self, models: Mapping[str, str | None]) -> None:
        if any(models.values()):
            self._has_read_cpu = True
            self._unread_rounds = 0
            return
        self._unread_rounds += 1
        if not self._has_read_cpu or self._unread_rounds >= MAX_UNREAD_ROUNDS:
            raise cpus.UnreadCpuError(
                f"The CPU model of {min(models)} could not be read in {cpus.TIMEOUT_S // 60} minutes, so no more "
                "are launched. Reading it from the console needs ec2:GetConsoleOutput, an image with cloud-init "
                "such as the default, and any user data of your own in a format of cloud-init. "
                f"Or give --instance-profile {cpus.SSM_ROLE}."
            )

    def _replace(self, old: Node, new: Node) -> None:
        if self._fleet_is_live:
            self.hand_over([new.id])
        swap = f"{new.id} ({new.model}) replaces {old.id} ({old.model})"
        if self._fleet_is_live and old.id not in self.ours:
            logger.info("%s, which is yours to drain and terminate.", swap)
            self.replaced_but_running.append(old.id)
        else:
            logger.info("%s, which is terminated.", swap)
            self._lease.instances.add(old.id)
            self._lease.end_instances({old.id})

    def _run_instances(self, count: int) -> list[str]:
        self._lease.budget.authorize(count, self._usd_per_hour, MAX_LIFETIME_S)
        tags = self._lease.tags(self._role)
        request = {
            **self._spec,
            "MinCount": 1,
            "MaxCount": count,
            "ClientToken": uuid.uuid4().hex,  # It makes botocore's retries of this call safe.
            "TagSpecifications": [{"ResourceType": kind, "Tags": tags} for kind in ("instance", "volume")],
        }
        with self._lease.launching("ec2"):
            reply = self._account.call("ec2", "run_instances", **request)
            ids = [instance["InstanceId"] for instance in reply["Instances"]]
            self._lease.instances |= set(ids)
        for instance_id in ids:
            self._lease.budget.start_meter(instance_id, self._usd_per_hour)
        return ids

    def _wait_until_running(self, ids: Sequence[str]) -> list[str]:
        """Return those that start in time. An instance can go from "pending" straight to "terminated"."""
        states: dict[str, str] = {}
        for _ in polls(BOOT_TIMEOUT_S):
            try:
                instances = describe_instances(self._account, InstanceIds=list(ids))
            except CloudError as error:
                if error.code == NOT_FOUND or error.transient:
                    continue
                raise
            states = {instance["InstanceId"]: instance["State"]["Name"] for instance in instances}
            if all(states.get(instance_id, "pending") != "pending" for instance_id in ids):
                break
        return [instance_id for instance_id in ids if states.get(instance_id) == "running"]


def _was_handed_over(instance: Description) -> bool:
    tags = tags_of(instance)
    return RUN_TAG in tags and tags.get(ROLE_TAG) == FLEET
