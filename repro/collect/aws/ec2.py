"""Plain EC2 instances: a survey of their CPU models, and a fleet whose slow nodes are swapped.

This is the work of `repro survey` and `repro reacquire --apply`.
"""

import base64
import logging
import uuid
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from repro.advise.plan.swapping import Node, Odds
from repro.collect.aws import cpus
from repro.collect.aws.account import (
    NEW_ID_TIMEOUT_S,
    NOT_FOUND,
    Account,
    CloudError,
    Description,
    describe_instances,
    retried,
)
from repro.collect.aws.cpus import CPU_LINE
from repro.collect.aws.lease import CANDIDATE, FLEET, ROLE_TAG, RUN_TAG, SURVEY, Lease, OverBudget, tags_of
from repro.collect.aws.swaps import plan_reacquisition, swap
from repro.collect.aws.waiting import polls
from repro.errors import InputError, ReproError, RunWarning
from repro.lottery import KEEP, Reacquisition, Terms

logger = logging.getLogger(__name__)

# With an architecture at its end, this is the SSM parameter that holds the id of the latest image.
AMAZON_LINUX_PARAMETER = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-"

LaunchSpec = dict[str, Any]  # the parameters of RunInstances that say what to launch

BOOT_TIMEOUT_S = 300  # for an instance to leave the state "pending"
TERMINATION_MARGIN_S = 300
# The longest that we hold an instance to learn its CPU model.
MAX_LIFETIME_S = BOOT_TIMEOUT_S + cpus.TIMEOUT_S + TERMINATION_MARGIN_S
MAX_UNREAD_ROUNDS = 2  # in a row, once an instance has been read. One alone may be a faulty host.
NO_CAPACITY_CODES = {"InsufficientInstanceCapacity", "VcpuLimitExceeded", "InstanceLimitExceeded"}

# A survey's instance prints its CPU model on the console. It terminates itself even if this program is killed.
SELF_TERMINATING = {
    "UserData": f"#!/bin/sh\nshutdown -h +{MAX_LIFETIME_S // 60}\n{CPU_LINE}\n",
    "InstanceInitiatedShutdownBehavior": "terminate",
}

LIVE_CPU_TIMEOUT_S = 60  # The nodes of a live fleet have booted already.


@dataclass(frozen=True)
class LaunchOptions:
    """The user's choices for new instances. Each one may be None.

    Attributes:
        image: the id of an AMI.
        subnet: the id of a subnet.
        instance_profile: the name of the instances' IAM profile.
        launch_template: the name of a launch template.
    """

    image: str | None = None
    subnet: str | None = None
    instance_profile: str | None = None
    launch_template: str | None = None


def build_spec(
    account: Account, instance_type: str, options: LaunchOptions, like: Description | None = None
) -> LaunchSpec:
    """The parameters for a launch. If nothing else gives an image, it is Amazon Linux 2023.

    Without a launch template, the image, network, role, key and user data are copied from `like`, but not its disks
    or tags. The user's options override both.
    """
    spec: LaunchSpec = {}
    if options.launch_template:
        spec["LaunchTemplate"] = {"LaunchTemplateName": options.launch_template}
    elif like:
        spec = _copy_spec(account, like)
    elif not options.image:
        spec["ImageId"] = _amazon_linux_image(account, instance_type)

    spec["InstanceType"] = instance_type
    if options.image:
        spec["ImageId"] = options.image
    if options.subnet:
        spec["SubnetId"] = options.subnet
    if options.instance_profile:
        spec["IamInstanceProfile"] = {"Name": options.instance_profile}
    return spec


def printing_cpu(account: Account, spec: LaunchSpec) -> LaunchSpec:
    """Return a spec whose instances also print their CPU model on the console, if their user data allows it."""
    own_user_data = spec.get("UserData", b"")
    if "LaunchTemplate" in spec:  # User data in a launch replaces the template's, so that must be in it too.
        reply = account.call(
            "ec2", "describe_launch_template_versions", **spec["LaunchTemplate"], Versions=["$Default"]
        )
        template = reply["LaunchTemplateVersions"][0]["LaunchTemplateData"]
        own_user_data = base64.b64decode(template.get("UserData", ""))
    user_data = cpus.with_cpu_script(own_user_data)
    return spec | {"UserData": user_data} if user_data else spec


def _amazon_linux_image(account: Account, instance_type: str) -> str:
    reply = account.call("ec2", "describe_instance_types", InstanceTypes=[instance_type])
    supported = reply["InstanceTypes"][0]["ProcessorInfo"]["SupportedArchitectures"]
    architecture = "arm64" if "arm64" in supported else "x86_64"
    reply = account.call("ssm", "get_parameter", Name=AMAZON_LINUX_PARAMETER + architecture)
    return reply["Parameter"]["Value"]


def _copy_spec(account: Account, instance: Description) -> LaunchSpec:
    reply = account.call(
        "ec2", "describe_instance_attribute", InstanceId=instance["InstanceId"], Attribute="userData"
    )
    encoded_user_data = reply.get("UserData", {}).get("Value") or ""

    spec = {name: instance.get(name) for name in ("ImageId", "KeyName", "SubnetId")}
    spec["SecurityGroupIds"] = [group["GroupId"] for group in instance.get("SecurityGroups", [])]
    spec["UserData"] = base64.b64decode(encoded_user_data)  # botocore encodes it again.
    if "IamInstanceProfile" in instance:
        spec["IamInstanceProfile"] = {"Arn": instance["IamInstanceProfile"]["Arn"]}
    return {name: value for name, value in spec.items() if value}


class InstanceSupply:
    """Launches and terminates instances, as a `repro.advise.plan.swapping.Supply`.

    A `live_fleet`, which the user has already, takes each accepted node at once, and only those of its nodes that
    are ours are ever terminated. Without one, the caller hands the nodes over at the end.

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
        """Launch up to `count` instances, and read their CPU models. Until one has been read, only one is launched.

        The list is empty, with a warning, if a cap or EC2's capacity allows no more.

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
        nodes = cpus.read_nodes(self._account, running)
        if nodes:
            self._require_reading(nodes)
        return nodes + [Node(instance_id, None) for instance_id in ids if instance_id not in running]

    def launch_exactly(self, count: int) -> list[Node]:
        """Launch a new fleet of `count` running nodes with known CPU models, in as many rounds as that takes."""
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
        """Finish a round: terminate the rejected nodes, and the old node of each (old, new) pair if it is ours."""
        self._lease.end_instances({node.id for node in rejected})
        for old, new in swaps:
            self._replace(old, new)

    def hand_over(self, ids: Collection[str]) -> None:
        """Give these instances to the user. Once they are tagged so, no clean-up terminates them."""
        fleet_tag = {"Key": ROLE_TAG, "Value": FLEET}
        tag = partial(self._account.call, "ec2", "create_tags", Resources=list(ids), Tags=[fleet_tag])
        retried(tag, NEW_ID_TIMEOUT_S, will_pass=lambda error: error.code == NOT_FOUND)
        self._lease.release(set(ids))
        self.ours.update(ids)

    def _require_reading(self, nodes: Sequence[Node]) -> None:
        if cpus.any_was_read(nodes):
            self._has_read_cpu = True
            self._unread_rounds = 0
            return
        self._unread_rounds += 1
        if not self._has_read_cpu or self._unread_rounds >= MAX_UNREAD_ROUNDS:
            raise cpus.UnreadCpuError(
                f"The CPU model of {nodes[0].id} could not be read in {cpus.TIMEOUT_S // 60} minutes, so no more "
                "are launched. Reading it from the console needs ec2:GetConsoleOutput, an image with cloud-init "
                "such as the default, and any user data of your own in a format of cloud-init. "
                f"Or give --instance-profile {cpus.SSM_ROLE}."
            )

    def _replace(self, old: Node, new: Node) -> None:
        if self._fleet_is_live:
            self.hand_over([new.id])
        change = f"{new.id} ({new.model}) replaces {old.id} ({old.model})"
        if self._fleet_is_live and old.id not in self.ours:
            logger.info("%s, which is yours to drain and terminate.", change)
            self.replaced_but_running.append(old.id)
        else:
            logger.info("%s, which is terminated.", change)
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


def survey_cpus(
    lease: Lease, instance_type: str, count: int, usd_per_hour: float, options: LaunchOptions
) -> Iterator[str | None]:
    """Ask for consent, launch instances, read their CPU models and terminate them.

    One comes first, to show that its model can be read. The others are launched all at once if EC2 allows,
    so that one host is not counted again and again.

    Each model, or None if it could not be read, is yielded at once. So a caller keeps the models that were paid for,
    even if a later call fails. There are fewer than `count` if a cap or EC2's capacity is reached.
    """
    spec = build_spec(lease.account, instance_type, options) | SELF_TERMINATING
    lease.budget.require(count, usd_per_hour, MAX_LIFETIME_S)
    max_cost_usd = count * usd_per_hour * MAX_LIFETIME_S / 3600
    lease.budget.confirm(
        f"This launches {count} x {instance_type} in {lease.account.region}, "
        f"for ${max_cost_usd:,.2f} at most, plus their disks."
    )
    supply = InstanceSupply(lease, spec, usd_per_hour, SURVEY)
    remaining = count
    while remaining > 0 and (nodes := supply.launch(remaining)):
        for node in nodes:
            yield node.model
        supply.settle(swaps=[], rejected=nodes)
        remaining -= len(nodes)


@dataclass(frozen=True)
class FleetRequest:
    """What to launch for a fleet, and how to decide on swaps.

    Attributes:
        instance_type: the type of the new instances.
        options: their image, network and role.
        odds: the speed of each CPU model, and its share of launches.
        terms: the price of one instance, and the length of the work. Its `max_launches` and `idles` are not
            used: the cap is the budget's, and only a new fleet is idle.
    """

    instance_type: str
    options: LaunchOptions
    odds: Odds
    terms: Terms


@dataclass(frozen=True)
class FleetResult:
    """A fleet after the swaps.

    Attributes:
        nodes: the final fleet, which belongs to the user.
        replaced_but_running: the ids of replaced nodes that still run, because this package did not launch them.
    """

    nodes: list[Node]
    replaced_but_running: list[str]


def start_fleet(
    lease: Lease, size: int, request: FleetRequest, show_plan: Callable[[Reacquisition], None]
) -> FleetResult:
    """Ask for consent, start a new fleet, swap its slow nodes where that pays, and hand it over to the user.

    `show_plan` is called before any swap. After an error, the lease terminates the whole fleet.
    """
    usd_per_hour = request.terms.usd_per_hour
    terms = replace(request.terms, max_launches=max(0, lease.budget.max_launches - size), idles=True)
    spec = build_spec(lease.account, request.instance_type, request.options)
    supply = InstanceSupply(lease, printing_cpu(lease.account, spec), usd_per_hour, CANDIDATE)

    lease.budget.require(size, usd_per_hour, MAX_LIFETIME_S)
    lease.budget.confirm(
        f"This starts {size} x {request.instance_type} in {lease.account.region}, and swaps the slow ones. "
        f"The fleet then runs, at ${size * usd_per_hour:,.2f} an hour, until you terminate it."
    )
    nodes = supply.launch_exactly(size)

    if reacquisition := _plan_that_pays(request.odds, nodes, terms, show_plan):
        nodes = swap(request.odds, reacquisition, nodes, supply)
    supply.hand_over([node.id for node in nodes])
    return FleetResult(nodes, supply.replaced_but_running)


def _plan_that_pays(
    odds: Odds, nodes: Sequence[Node], terms: Terms, show_plan: Callable[[Reacquisition], None]
) -> Reacquisition | None:
    """Show the plan, if any node has a known speed. Return it unless it is to keep every node."""
    reacquisition = plan_reacquisition(odds, nodes, terms)
    if not reacquisition:
        return None
    show_plan(reacquisition)
    return None if reacquisition.best().policy == KEEP else reacquisition


def describe_fleet(account: Account, ids: Sequence[str]) -> list[Description]:
    """Look up the instances of a live fleet, which must all be running, and of one type."""
    instances = describe_instances(account, InstanceIds=list(ids))
    running = {instance["InstanceId"] for instance in instances if instance["State"]["Name"] == "running"}
    not_running = set(ids) - running
    if not_running:
        raise InputError(f"{min(not_running)} is not running, so it cannot be part of a fleet.")
    types = {instance["InstanceType"] for instance in instances}
    if len(types) > 1:
        raise InputError(f"A fleet is of one type, and these are {' and '.join(sorted(types))}.")
    return instances


def improve_fleet(
    lease: Lease,
    instances: Sequence[Description],
    request: FleetRequest,
    show_plan: Callable[[Reacquisition], None],
) -> FleetResult:
    """Swap the slow nodes of a live fleet where that pays. Consent is asked for only if there will be launches.

    New nodes copy the first of `instances`. After an error, the lease terminates the nodes not yet accepted.
    """
    terms = replace(request.terms, max_launches=max(0, lease.budget.max_launches), idles=False)
    spec = build_spec(lease.account, request.instance_type, request.options, like=instances[0])
    spec = printing_cpu(lease.account, spec)
    supply = InstanceSupply(lease, spec, terms.usd_per_hour, CANDIDATE, live_fleet=instances)

    ids = [instance["InstanceId"] for instance in instances]
    nodes = cpus.read_nodes(lease.account, ids, LIVE_CPU_TIMEOUT_S)
    if not cpus.any_was_read(nodes):
        raise cpus.UnreadCpuError(
            f"No CPU model of the fleet could be read, so nothing was launched. Attach {cpus.SSM_ROLE} to its "
            f"instances, and allow yourself ssm:SendCommand. Or run this on each: sudo {CPU_LINE}"
        )
    if reacquisition := _plan_that_pays(request.odds, nodes, terms, show_plan):
        lease.budget.confirm(
            f"This launches {request.instance_type} in {lease.account.region}, with the user data of the "
            "template or of the first node, so even a rejected one may join your cluster for a minute. "
            "If this command is killed, `repro cleanup` ends them. Of the fleet, it may terminate the "
            f"{len(supply.ours)} that repro launched; any other that is replaced runs on until you end it."
        )
        nodes = swap(request.odds, reacquisition, nodes, supply)
    return FleetResult(nodes, supply.replaced_but_running)
