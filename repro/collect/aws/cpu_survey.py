"""Launch instances only to see which CPU models they land on. This is the work of `repro survey`."""

from collections.abc import Iterator

from repro.collect.aws.ec2 import MAX_LIFETIME_S, InstanceSupply
from repro.collect.aws.launch_spec import LaunchOptions, build_spec
from repro.collect.aws.lease import Lease
from repro.collect.aws.tags import SURVEY
from repro.collect.aws.user_data import CPU_LINE

# The instance prints its CPU model on the console. It terminates itself even if this program is killed.
SELF_TERMINATING = {
    "UserData": f"#!/bin/sh\nshutdown -h +{MAX_LIFETIME_S // 60}\n{CPU_LINE}\n",
    "InstanceInitiatedShutdownBehavior": "terminate",
}


def survey_cpus(
    lease: Lease, instance_type: str, count: int, usd_per_hour: float, options: LaunchOptions
) -> Iterator[str | None]:
    """Ask for consent, launch instances, read their CPU models and terminate them.

    One comes first, to show that its model can be read. The others are launched all at once if EC2 allows,
    so that one host is not counted again and again.

    Args:
        lease: a lease whose `with` block is open. After an error, it terminates the instances.
        instance_type: such as "m5.large".
        count: how many instances to launch. There are fewer if a cap or EC2's capacity is reached.
        usd_per_hour: the price of one instance.
        options: the image, network and role of the instances.

    Yields:
        Each instance's CPU model, or None if it could not be read. So a caller keeps the models that were
        paid for, even if a later call fails.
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
    while remaining > 0:
        nodes = supply.launch(remaining)
        if not nodes:
            break
        for node in nodes:
            yield node.model
        supply.settle(swaps=[], rejected=nodes)
        remaining -= len(nodes)
