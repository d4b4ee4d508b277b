"""What one command may launch, what it has launched, and the clean-ups that terminate it.

A `Budget` has the user's consent and caps. A `Lease` tags each launch, and ends it on the way out. `clean_up`, the
work of `repro cleanup`, finds by their tags the machines that a killed command left.
"""

import contextlib
import logging
import math
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from repro.collect.aws import waiting
from repro.collect.aws.account import (
    Account,
    CloudError,
    Description,
    describe_instances,
    terminate_instances,
)
from repro.cost import job_cost
from repro.errors import InputError, ReproError

logger = logging.getLogger(__name__)

MIN_BILLED_S = 60  # EC2 and EMR bill by the second, but for at least a minute.
TERMINATION_TIMEOUT_S = 300  # for AWS to accept a termination
MIN_TERMINATION_ATTEMPTS = 3  # Even a refusal is tried again, because a machine left running costs money.
LOST_LAUNCH_TIMEOUT_S = 60  # for a launch whose reply was lost to appear in AWS's lists
LOST_LAUNCH_INTERVAL_S = 15
RUN_ID_LENGTH = 12

PROJECT = "mapreduce-repro"
RUN_TAG = f"{PROJECT}:run"  # Its value is the id of the command that made the launch.
ROLE_TAG = f"{PROJECT}:role"  # Its value is one of the four roles below.
OWNER_TAG = f"{PROJECT}:owner"  # Its value is the `Account.caller` who made the launch.

SURVEY = "survey"  # an instance that is launched only to read its CPU model
CANDIDATE = "candidate"  # an instance that may join a fleet
FLEET = "fleet"  # an instance that has joined a fleet
JOB = "job"  # an EMR cluster, and its machines, which end with it

ACTIVE_INSTANCE_STATES = ["pending", "running", "stopping", "stopped"]
ACTIVE_CLUSTER_STATES = ["STARTING", "BOOTSTRAPPING", "RUNNING", "WAITING"]


class OverBudget(ReproError):
    """A launch was not made, because it could pass a cap."""


def ask_for_consent(yes: bool) -> None:
    """Ask on the terminal whether to go on, unless the user has said `yes` in advance. Raise ReproError if not."""
    if yes:
        return
    if not sys.stdin or not sys.stdin.isatty():
        raise InputError("There is no terminal to ask on. Add --yes to agree.")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip().lower()
    if answer not in ("y", "yes"):
        raise ReproError("You did not agree, so it was not done.")


@dataclass(frozen=True)
class _Meter:
    """The running bill of a machine, or of a group of machines."""

    usd_per_hour: float
    started: float

    def usd_so_far(self) -> float:
        return float(job_cost(waiting.now() - self.started, self.usd_per_hour, "second"))


class Budget:
    """Meters each machine from its launch to its end, by the second with a 60 s minimum.

    Attributes:
        launches: the number of machines launched so far.
    """

    def __init__(self, max_usd: float, max_launches: int, yes: bool) -> None:
        self.max_usd = max_usd
        self.max_launches = max_launches
        self.yes = yes
        self.launches = 0
        self._has_consent = False
        self._meters: dict[str, _Meter] = {}
        self._stopped_meters_usd = 0.0

    def confirm(self, what: str) -> None:
        """Tell the user, in whole sentences, what will be launched and what it costs. Then ask for consent."""
        print(f"{what} The caps are ${self.max_usd:,.2f} and {self.max_launches} launches.", file=sys.stderr)
        ask_for_consent(self.yes)
        self._has_consent = True

    @property
    def spent_usd(self) -> float:
        """The dollars spent so far, on machines that have ended and on those that still run."""
        return self._stopped_meters_usd + sum(meter.usd_so_far() for meter in self._meters.values())

    def seconds_left(self, more_usd_per_hour: float = 0) -> float:
        """The seconds until the cap on spending is reached by what runs now, and by machines of this much more."""
        usd_per_hour = more_usd_per_hour + sum(meter.usd_per_hour for meter in self._meters.values())
        if not usd_per_hour:
            return math.inf
        return (self.max_usd - self.spent_usd) / usd_per_hour * 3600

    def require(self, count: int, usd_per_hour: float, seconds: float) -> None:
        """Raise OverBudget unless `count` more machines of this price each, and all that run now, can run so long."""
        if self.launches + count > self.max_launches:
            raise OverBudget(
                f"{count} more would pass the cap of {self.max_launches} launches (--max-launches)."
            )
        if self.seconds_left(count * usd_per_hour) < max(seconds, MIN_BILLED_S):
            raise OverBudget(
                f"{count} more machines for up to {seconds / 60:,.0f} minutes could pass the cap of "
                f"${self.max_usd:,.2f} (--max-usd), of which ${self.spent_usd:,.2f} is spent."
            )

    def authorize(self, count: int, usd_per_hour: float, seconds: float) -> None:
        """Check for consent, and then do as `require`. Every launch calls this first."""
        if not self._has_consent:
            raise ReproError("Nothing is launched without consent.")
        self.require(count, usd_per_hour, seconds)

    def start_meter(self, name: str, usd_per_hour: float, launches: int = 1) -> None:
        """Start to count the cost of machines that have just been launched. The price is of all of them together."""
        self.launches += launches
        self._meters[name] = _Meter(usd_per_hour, waiting.now())

    def stop_meters(self, names: Iterable[str]) -> None:
        """Stop the meters with these names. A name with no meter is ignored."""
        for name in self._meters.keys() & set(names):
            self._stopped_meters_usd += self._meters.pop(name).usd_so_far()


class Lease:
    """All that one command has launched. Leaving the `with` block terminates it, whatever the reason.

    Attributes:
        run_id: a random id. It is the value of the run tag on all that this lease launches.
        instances: the ids of the EC2 instances that must be terminated.
        clusters: the ids of the EMR clusters that must be terminated.
        released: the ids that were terminated or handed over to the user. AWS may not show that yet.
        cleanup_flags: those with which `repro cleanup` finishes a clean-up that fails.
    """

    def __init__(self, account: Account, budget: Budget) -> None:
        self.account = account
        self.budget = budget
        self.run_id = uuid.uuid4().hex[:RUN_ID_LENGTH]
        self.instances: set[str] = set()
        self.clusters: set[str] = set()
        self.released: set[str] = set()
        self.cleanup_flags = f"--run {self.run_id}"
        self._unconfirmed: list[str] = []  # the service of each launch whose outcome is not known

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_all()

    def tags(self, role: str) -> list[dict[str, str]]:
        """The tags, in AWS's format, for a launch in one of the four roles."""
        values = {RUN_TAG: self.run_id, ROLE_TAG: role, OWNER_TAG: self.account.caller}
        return [{"Key": key, "Value": value} for key, value in values.items()]

    @contextlib.contextmanager
    def launching(self, service: Literal["ec2", "emr"]) -> Iterator[None]:
        """Wrap a launch, together with the statement that adds its ids to this lease.

        If the block fails, the clean-up searches this service for machines with our tags. It does so even
        after a refusal, because an earlier attempt of the same call may have succeeded.
        """
        self._unconfirmed.append(service)
        yield
        self._unconfirmed.pop()  # not in a `finally`: after an error, the launch must stay unconfirmed

    def end_instances(self, ids: set[str]) -> None:
        """Terminate those of these instances that this lease holds, and release all of them."""
        terminate_instances(self.account, ids & self.instances)
        self.release(ids)

    def release(self, ids: set[str]) -> None:
        """Stop paying for these machines, and leave them out of the clean-up."""
        self.instances -= ids
        self.clusters -= ids
        self.released |= ids
        self.budget.stop_meters(ids)

    def end_all(self) -> None:
        """Terminate all that this lease holds. A signal that arrives meanwhile waits until that is done.

        Raises:
            ReproError: if machines may still be running. The message gives the command that ends them.
        """
        if not (self.instances or self.clusters or self._unconfirmed):
            return
        cause = sys.exception()
        with _defer_signals():
            logger.info("Ending what was launched.")  # Unlike print, this survives a closed terminal.
            known_failure = _retry(self._end_known)
            unconfirmed_failure = _retry(self._end_unconfirmed)
            failure = known_failure or unconfirmed_failure
            if failure:
                command = f"repro cleanup --region {self.account.region} {self.cleanup_flags}".strip()
                message = f"Machines may still be running. {failure} End them with: {command}"
                if isinstance(cause, CloudError):
                    message = f"{cause} {message}"
                raise ReproError(message)

    def _end_known(self) -> None:
        """Terminate the machines whose ids we have. A cluster that fails does not stop the others."""
        failures = []
        for cluster_id in sorted(self.clusters):
            try:
                self.account.call("emr", "terminate_job_flows", JobFlowIds=[cluster_id])
                self.release({cluster_id, candidates_meter(cluster_id)})
            except CloudError as error:
                failures.append(error)
        self.end_instances(set(self.instances))
        if failures:
            raise max(
                failures, key=lambda failure: failure.transient
            )  # which makes the caller try for longer

    def _end_unconfirmed(self) -> None:
        """Search by tag for machines whose ids we never received, and terminate them."""
        if not self._unconfirmed:
            return
        for _ in waiting.polls(LOST_LAUNCH_TIMEOUT_S, LOST_LAUNCH_INTERVAL_S):
            for service in set(self._unconfirmed):
                self.hold(self.lost(service))
            self._end_known()
        self._unconfirmed.clear()

    def lost(self, service: str) -> list["Resource"]:
        """Search "ec2" or "emr" for what has this lease's tag, and has not been released."""
        found = FINDERS[service](self.account, self.run_id)
        return [resource for resource in found if resource.id not in self.released]

    def hold(self, resources: Iterable["Resource"]) -> None:
        """Add these to what must be terminated."""
        for resource in resources:
            held = self.clusters if resource.role == JOB else self.instances
            held.add(resource.id)


def candidates_meter(cluster_id: str) -> str:
    """Return the budget's name for the extra nodes that an EMR cluster has during a round of swaps."""
    return f"{cluster_id} candidates"


def _retry(step: Callable[[], None]) -> CloudError | None:
    """Repeat a step of the clean-up until it works. Return the last failure if it never does."""
    failure = None
    for attempt, _ in enumerate(waiting.polls(TERMINATION_TIMEOUT_S), start=1):
        try:
            step()
        except CloudError as error:
            failure = error
            if attempt >= MIN_TERMINATION_ATTEMPTS and not error.transient:
                break
        else:
            return None
    return failure


@contextlib.contextmanager
def _defer_signals() -> Iterator[None]:
    """Hold back the signals that stop a program until the block is done, so that they leave no machine running."""
    if threading.current_thread() is not threading.main_thread():  # Only that thread handles signals.
        yield
        return
    received: list[int] = []
    previous_handlers = {}
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):  # Windows has no SIGHUP.
            number = getattr(signal, name)
            previous_handlers[number] = signal.signal(number, lambda caught, _: received.append(caught))
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


@dataclass(frozen=True)
class Resource:
    """An EC2 instance or an EMR cluster that has our tags. One that release 1.0.0 launched has no owner."""

    id: str
    role: str
    run_id: str
    launched: datetime
    owner: str | None

    @property
    def handed_over(self) -> bool:
        """Whether it has joined a fleet. It then belongs to the user, and no clean-up terminates it."""
        return self.role == FLEET


def tags_of(description: Description) -> dict[str, str]:
    """The tags in AWS's description of an instance or a cluster."""
    return {tag["Key"]: tag.get("Value", "") for tag in description.get("Tags", [])}


def _find_instances(account: Account, run_id: str | None) -> Iterator[Resource]:
    """Our instances that are not terminated, of one run or of all. Those of EMR clusters are left out."""
    filters = [
        {"Name": f"tag:{ROLE_TAG}", "Values": [SURVEY, CANDIDATE, FLEET]},
        {"Name": "instance-state-name", "Values": ACTIVE_INSTANCE_STATES},
    ]
    for instance in describe_instances(account, Filters=filters):
        tags = tags_of(instance)
        if _is_ours(tags, run_id) and tags[ROLE_TAG] != JOB:
            launched = instance["LaunchTime"]
            yield Resource(
                instance["InstanceId"], tags[ROLE_TAG], tags[RUN_TAG], launched, tags.get(OWNER_TAG)
            )


def _find_clusters(account: Account, run_id: str | None) -> Iterator[Resource]:
    """As `_find_instances`. EMR cannot list clusters by tag, so the name narrows the search, and the tags decide."""
    for summary in account.listed("emr", "list_clusters", "Clusters", ClusterStates=ACTIVE_CLUSTER_STATES):
        if not summary["Name"].startswith(f"{PROJECT}-{run_id or ''}"):
            continue
        cluster = account.call("emr", "describe_cluster", ClusterId=summary["Id"])["Cluster"]
        tags = tags_of(cluster)
        if _is_ours(tags, run_id):
            launched = cluster["Status"]["Timeline"]["CreationDateTime"]
            yield Resource(cluster["Id"], JOB, tags[RUN_TAG], launched, tags.get(OWNER_TAG))


def _is_ours(tags: dict[str, str], run_id: str | None) -> bool:
    return RUN_TAG in tags and ROLE_TAG in tags and run_id in (None, tags[RUN_TAG])


FINDERS = {"ec2": _find_instances, "emr": _find_clusters}


def clean_up(
    account: Account,
    *,
    run_id: str | None,
    yes: bool,
    show: Callable[[Resource], None],
    everyone: bool = False,
) -> None:
    """Terminate the caller's own instances and clusters, except for fleets that were handed over.

    The others that have our tags are named on standard error, and kept.

    Args:
        account: where to search.
        run_id: terminate the machines of this command, whoever gave it, and no others.
        yes: whether the user has agreed in advance. If not, the user is asked.
        show: is called with each resource that is taken, before the user is asked.
        everyone: also terminate other people's machines, and those with no owner.

    Raises:
        ReproError: if the user does not agree, or if anything could not be listed or terminated.
    """
    found: list[Resource] = []
    failures = []
    for service, find in FINDERS.items():
        try:
            found += find(account, run_id or None)
        except CloudError as error:  # A user who may use only EC2 must still be able to clean up there.
            failures.append(f"The machines of {service.upper()} could not be listed. {error}")

    leftovers = []
    for resource in found:
        if everyone or run_id or resource.owner == account.caller:
            show(resource)
            if not resource.handed_over:
                leftovers.append(resource)
        elif not resource.handed_over:
            whose = f"belongs to {resource.owner}" if resource.owner else "has no owner's tag"
            print(
                f"{resource.id} {whose}, so it keeps running. To end it, add --run {resource.run_id} or --everyone.",
                file=sys.stderr,
            )
    if leftovers:
        print(f"This ends {len(leftovers)}, even if their command is still running.", file=sys.stderr)
        ask_for_consent(yes)
        # A lease's clean-up has the retries, and is safe from signals.
        with Lease(account, Budget(max_usd=0, max_launches=0, yes=False)) as lease:
            whose_flag = "--everyone" if everyone else ""
            lease.cleanup_flags = f"--run {run_id}" if run_id else whose_flag
            lease.hold(leftovers)
    if failures:
        raise ReproError(" ".join(failures))
