"""Swap the slow nodes of a new or a live fleet on EC2. This is the work of `repro reacquire --apply`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from repro.advise.plan.swapping import Node, Odds
from repro.collect.aws import cpus, live_swaps
from repro.collect.aws.account import Account
from repro.collect.aws.ec2 import MAX_LIFETIME_S, InstanceSupply
from repro.collect.aws.ec2_calls import Description, describe_instances
from repro.collect.aws.launch_spec import LaunchOptions, build_spec, printing_cpu
from repro.collect.aws.lease import Lease
from repro.collect.aws.tags import CANDIDATE
from repro.collect.aws.user_data import CPU_LINE
from repro.errors import InputError
from repro.lottery import KEEP, Reacquisition, Terms

LIVE_CPU_TIMEOUT_S = 60  # The nodes of a live fleet have booted already.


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

    Args:
        lease: a lease whose `with` block is open. After an error, it terminates the whole fleet.
        size: the number of nodes.
        request: what to launch, and how to decide on swaps.
        show_plan: is called with the reacquisition before any swap, if any node has a known speed.

    Returns:
        The fleet, which runs until the user terminates it.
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

    reacquisition = live_swaps.plan_reacquisition(request.odds, nodes, terms)
    if reacquisition:
        show_plan(reacquisition)
        if reacquisition.best().policy != KEEP:
            nodes = live_swaps.swap(request.odds, reacquisition, nodes, supply)
    supply.hand_over([node.id for node in nodes])
    return FleetResult(nodes, supply.replaced_but_running)


def describe_fleet(account: Account, ids: Sequence[str]) -> list[Description]:
    """Look up the instances of a live fleet.

    Args:
        account: where they run.
        ids: their ids.

    Returns:
        EC2's description of each.

    Raises:
        InputError: if one is not running, or they are of several types.
    """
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

    Args:
        lease: a lease whose `with` block is open. After an error, it terminates the nodes not yet accepted.
        instances: the fleet, from `describe_fleet`. New nodes copy the settings of the first instance.
        request: what to launch, and how to decide on swaps.
        show_plan: is called with the reacquisition before any swap, if any node has a known speed.

    Returns:
        The fleet, and the user's own nodes that were replaced.

    Raises:
        UnreadCpuError: if no CPU model of the fleet can be read, or that of the first new instance.
    """
    terms = replace(request.terms, max_launches=max(0, lease.budget.max_launches), idles=False)
    spec = build_spec(lease.account, request.instance_type, request.options, like=instances[0])
    spec = printing_cpu(lease.account, spec)
    supply = InstanceSupply(lease, spec, terms.usd_per_hour, CANDIDATE, live_fleet=instances)

    ids = [instance["InstanceId"] for instance in instances]
    models = cpus.cpu_models(lease.account, ids, LIVE_CPU_TIMEOUT_S)
    if not any(models.values()):
        raise cpus.UnreadCpuError(
            f"No CPU model of the fleet could be read, so nothing was launched. Attach {cpus.SSM_ROLE} to its "
            f"instances, and allow yourself ssm:SendCommand. Or run this on each: sudo {CPU_LINE}"
        )
    nodes = [Node(instance_id, model) for instance_id, model in models.items()]

    reacquisition = live_swaps.plan_reacquisition(request.odds, nodes, terms)
    if reacquisition:
        show_plan(reacquisition)
        if reacquisition.best().policy != KEEP:
            lease.budget.confirm(
                f"This launches {request.instance_type} in {lease.account.region}, with the user data of the "
                "template or of the first node, so even a rejected one may join your cluster for a minute. "
                "If this command is killed, `repro cleanup` ends them. Of the fleet, it may terminate the "
                f"{len(supply.ours)} that repro launched; any other that is replaced runs on until you end it."
            )
            nodes = live_swaps.swap(request.odds, reacquisition, nodes, supply)
    return FleetResult(nodes, supply.replaced_but_running)
