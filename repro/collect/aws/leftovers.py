"""Terminate the machines that a killed command left on AWS. This is the work of `repro cleanup`."""

import sys
from collections.abc import Callable, Sequence

from repro.collect.aws.account import Account, CloudError
from repro.collect.aws.budget import Budget, ask_for_consent
from repro.collect.aws.lease import Lease, cleanup_command
from repro.collect.aws.tags import JOB, Resource, find_clusters, find_instances
from repro.errors import ReproError


def clean_up(account: Account, *, run_id: str | None, yes: bool, show: Callable[[Resource], None]) -> None:
    """Terminate the instances and clusters that have our tags, except for fleets that were handed over.

    Args:
        account: where to search.
        run_id: if given, only the machines of this command are terminated.
        yes: whether the user has agreed in advance. If not, the user is asked.
        show: is called with each resource that is found, before the user is asked.

    Raises:
        ReproError: if the user does not agree, or if anything could not be listed or terminated.
    """
    resources: list[Resource] = []
    failures = []
    for kind, find in (("instances", find_instances), ("clusters", find_clusters)):
        try:
            resources += find(account, run_id)
        except CloudError as error:  # A user who may use only EC2 must still be able to clean up there.
            failures.append(f"The {kind} could not be listed. {error}")
    for resource in resources:
        show(resource)

    leftovers = [resource for resource in resources if not resource.handed_over]
    if leftovers:
        print(f"This ends {len(leftovers)} of them, even if their command is still running.", file=sys.stderr)
        ask_for_consent(yes)
        _terminate(account, leftovers, run_id)
    if failures:
        raise ReproError(" ".join(failures))


def _terminate(account: Account, resources: Sequence[Resource], run_id: str | None) -> None:
    """Give the resources to a lease, whose clean-up has the retries and is safe from signals."""
    with Lease(account, Budget(max_usd=0, max_launches=0, yes=False)) as lease:
        lease.cleanup_command = cleanup_command(account.region, run_id)
        for resource in resources:
            if resource.role == JOB:
                lease.clusters.add(resource.id)
            else:
                lease.instances.add(resource.id)
