"""The record of all that one command has launched, and the clean-up that terminates it."""

import contextlib
import logging
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Literal

from repro.collect.aws.account import Account, CloudError
from repro.collect.aws.budget import Budget
from repro.collect.aws.ec2_calls import terminate_instances
from repro.collect.aws.tags import ROLE_TAG, RUN_TAG, find_clusters, find_instances
from repro.collect.aws.waiting import polls
from repro.errors import ReproError

logger = logging.getLogger(__name__)

TERMINATION_TIMEOUT_S = 300  # for AWS to accept a termination
MIN_TERMINATION_ATTEMPTS = 3  # Even a refusal is tried again, because a machine left running costs money.
LOST_LAUNCH_TIMEOUT_S = 60  # for a launch whose reply was lost to appear in AWS's lists
LOST_LAUNCH_INTERVAL_S = 15
RUN_ID_LENGTH = 12


class Lease:
    """All that one command has launched. Leaving the `with` block terminates it, whatever the reason.

    Args:
        account: where the machines run.
        budget: the user's consent and caps.

    Attributes:
        run_id: a random id. It is the value of the run tag on all that this lease launches.
        instances: the ids of the EC2 instances that must be terminated.
        clusters: the ids of the EMR clusters that must be terminated.
        released: the ids that were terminated or handed over to the user. AWS may not show that yet.
        cleanup_command: what the user is told to run if the clean-up fails.
    """

    def __init__(self, account: Account, budget: Budget) -> None:
        self.account = account
        self.budget = budget
        self.run_id = uuid.uuid4().hex[:RUN_ID_LENGTH]
        self.instances: set[str] = set()
        self.clusters: set[str] = set()
        self.released: set[str] = set()
        self.cleanup_command = cleanup_command(account.region, self.run_id)
        self._unconfirmed: list[str] = []  # the service of each launch whose outcome is not known

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *_: object) -> None:
        self.end_all()

    def tags(self, role: str) -> list[dict[str, str]]:
        """Return the tags, in AWS's format, for a launch in one of the roles of `repro.collect.aws.tags`."""
        return [{"Key": RUN_TAG, "Value": self.run_id}, {"Key": ROLE_TAG, "Value": role}]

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
                message = f"Machines may still be running. {failure} End them with: {self.cleanup_command}"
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
            # A transient failure is raised first, because it makes the caller try for longer.
            transient = [failure for failure in failures if failure.transient]
            raise (transient or failures)[0]

    def _end_unconfirmed(self) -> None:
        """Search by tag for machines whose ids we never received, and terminate them."""
        if not self._unconfirmed:
            return
        for _ in polls(LOST_LAUNCH_TIMEOUT_S, LOST_LAUNCH_INTERVAL_S):
            if "ec2" in self._unconfirmed:
                instance_ids = {instance.id for instance in find_instances(self.account, self.run_id)}
                self.instances |= instance_ids - self.released
            if "emr" in self._unconfirmed:
                cluster_ids = {cluster.id for cluster in find_clusters(self.account, self.run_id)}
                self.clusters |= cluster_ids - self.released
            self._end_known()
        self._unconfirmed.clear()


def cleanup_command(region: str, run_id: str | None) -> str:
    """Return the command that terminates our machines in a region, or only those of one run."""
    command = f"repro cleanup --region {region}"
    return f"{command} --run {run_id}" if run_id else command


def candidates_meter(cluster_id: str) -> str:
    """Return the budget's name for the extra nodes that an EMR cluster has during a round of swaps."""
    return f"{cluster_id} candidates"


def _retry(step: Callable[[], None]) -> CloudError | None:
    """Repeat a step of the clean-up until it works. Return the last failure if it never does."""
    failure = None
    for attempt, _ in enumerate(polls(TERMINATION_TIMEOUT_S), start=1):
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
