"""Describe and terminate EC2 instances. EC2 is eventually consistent: it may not know a new id at once."""

from collections.abc import Collection
from typing import Any

from repro.collect.aws.account import Account, CloudError
from repro.collect.aws.waiting import polls

NOT_FOUND = "InvalidInstanceID.NotFound"
NEW_ID_TIMEOUT_S = 120  # for a new id to be known everywhere in EC2
MAX_IDS_PER_CALL = 1000  # the limit of TerminateInstances

Description = dict[str, Any]  # one instance, as DescribeInstances gives it


def describe_instances(account: Account, **selection: Any) -> list[Description]:
    """Return the instances that `InstanceIds` or `Filters` select."""
    return account.listed("ec2", "describe_instances", "Reservations[].Instances[]", **selection)


def terminate_instances(account: Account, ids: Collection[str]) -> None:
    """Terminate instances.

    Args:
        account: where they run.
        ids: their ids. If there are none, no call is made.

    Raises:
        CloudError: if any of them may still run.
    """
    ordered = sorted(ids)
    try:
        for start in range(0, len(ordered), MAX_IDS_PER_CALL):
            account.call("ec2", "terminate_instances", InstanceIds=ordered[start : start + MAX_IDS_PER_CALL])
        return
    except CloudError as error:
        if error.transient:
            raise
    _terminate_one_by_one(account, ordered)  # One bad id makes EC2 terminate none of the instances in a call.


def _terminate_one_by_one(account: Account, ids: list[str]) -> None:
    """Those that fail are tried again for as long as EC2 does not know one of them."""
    failures: dict[str, CloudError] = {}
    for _ in polls(NEW_ID_TIMEOUT_S):
        failures = {}
        for instance_id in ids:
            try:
                account.call("ec2", "terminate_instances", InstanceIds=[instance_id])
            except CloudError as error:
                failures[instance_id] = error
        ids = list(failures)
        if not any(failure.code == NOT_FOUND for failure in failures.values()):
            break
    if failures:
        raise failures[ids[-1]]
