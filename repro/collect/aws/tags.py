"""The tags that mark what we launch, and the search for instances and clusters that have them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from repro.collect.aws.account import Account
from repro.collect.aws.ec2_calls import describe_instances

PROJECT = "mapreduce-repro"
RUN_TAG = f"{PROJECT}:run"  # Its value is the id of the command that made the launch.
ROLE_TAG = f"{PROJECT}:role"  # Its value is one of the four roles below.

SURVEY = "survey"  # an instance that is launched only to read its CPU model
CANDIDATE = "candidate"  # an instance that may join a fleet
FLEET = "fleet"  # an instance that has joined a fleet
JOB = "job"  # an EMR cluster, and its machines, which end with it

ACTIVE_INSTANCE_STATES = ["pending", "running", "stopping", "stopped"]
ACTIVE_CLUSTER_STATES = ["STARTING", "BOOTSTRAPPING", "RUNNING", "WAITING"]


@dataclass(frozen=True)
class Resource:
    """An EC2 instance or an EMR cluster that has our tags."""

    id: str
    role: str
    run_id: str
    launched: datetime

    @property
    def handed_over(self) -> bool:
        """Whether it has joined a fleet. It then belongs to the user, and no clean-up terminates it."""
        return self.role == FLEET


def tags_of(description: Mapping[str, Any]) -> dict[str, str]:
    """Return the tags in AWS's description of an instance or a cluster."""
    return {tag["Key"]: tag.get("Value", "") for tag in description.get("Tags", [])}


def find_instances(account: Account, run_id: str | None = None) -> list[Resource]:
    """Find our instances that are not terminated, except for those of EMR clusters.

    Args:
        account: where to search.
        run_id: if given, only the instances of this command are found.
    """
    filters = [
        {"Name": f"tag:{ROLE_TAG}", "Values": [SURVEY, CANDIDATE, FLEET]},
        {"Name": "instance-state-name", "Values": ACTIVE_INSTANCE_STATES},
    ]
    resources = []
    for instance in describe_instances(account, Filters=filters):
        tags = tags_of(instance)
        if _is_ours(tags, run_id) and tags[ROLE_TAG] != JOB:
            launched = instance["LaunchTime"]
            resources.append(Resource(instance["InstanceId"], tags[ROLE_TAG], tags[RUN_TAG], launched))
    return resources


def find_clusters(account: Account, run_id: str | None = None) -> list[Resource]:
    """Find our EMR clusters that are not terminated.

    EMR cannot list clusters by tag. So the name narrows the search, and the tags decide.

    Args:
        account: where to search.
        run_id: if given, only the clusters of this command are found.
    """
    prefix = f"{PROJECT}-{run_id or ''}"
    resources = []
    for summary in account.listed("emr", "list_clusters", "Clusters", ClusterStates=ACTIVE_CLUSTER_STATES):
        if not summary["Name"].startswith(prefix):
            continue
        cluster = account.call("emr", "describe_cluster", ClusterId=summary["Id"])["Cluster"]
        tags = tags_of(cluster)
        if _is_ours(tags, run_id):
            launched = cluster["Status"]["Timeline"]["CreationDateTime"]
            resources.append(Resource(cluster["Id"], JOB, tags[RUN_TAG], launched))
    return resources


def _is_ours(tags: Mapping[str, str], run_id: str | None) -> bool:
    if RUN_TAG not in tags or ROLE_TAG not in tags:
        return False
    return run_id is None or tags[RUN_TAG] == run_id
