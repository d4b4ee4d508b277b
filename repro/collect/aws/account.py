"""Calls to AWS, with fixed timeouts and retries. Every failure becomes a `CloudError` with a plain message."""

import re
import socket
import uuid
from collections.abc import Callable, Collection
from functools import cached_property
from os import environ
from pathlib import Path
from typing import Any

from repro import files
from repro.collect.aws.waiting import polls
from repro.errors import InputError, ReproError, needs_extra

with needs_extra("cloud"):
    import boto3
    from boto3.exceptions import Boto3Error
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError, NoCredentialsError
    from botocore.exceptions import ConnectionError as BotoConnectionError
    from botocore.parsers import ResponseParserError

MAX_ATTEMPTS = 5  # for each call, with botocore's backoff between them
CONNECT_TIMEOUT_S = 10
READ_TIMEOUT_S = 60
NOT_IDEMPOTENT = {"run_job_flow", "add_job_flow_steps"}  # A retry after a lost reply would do these twice.
THROTTLING_CODES = {"RequestLimitExceeded", "Throttling", "ThrottlingException"}
PRICING_REGION = "us-east-1"  # one of the three regions that serve the prices of all regions
NOT_FOUND = "InvalidInstanceID.NotFound"  # EC2 is eventually consistent: it may not know a new id at once.
NEW_ID_TIMEOUT_S = 120  # for a new id to be known everywhere in EC2
MAX_IDS_PER_CALL = 1000  # the limit of TerminateInstances
MAX_TAG_CHARACTERS = 256

Description = dict[str, Any]  # one instance or cluster, as AWS describes it


class CloudError(ReproError):
    """A call to AWS failed.

    Attributes:
        code: AWS's error code, or "" if it gave none.
        outcome_unknown: whether AWS may have carried out the call despite the error.
        throttled: whether AWS refused the call because it had too many.
        transient: whether the same call may succeed later.
    """

    def __init__(self, message: str, code: str = "", failed_midway: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.throttled = code in THROTTLING_CODES
        self.outcome_unknown = failed_midway and not self.throttled
        self.transient = failed_midway or self.throttled


class Account:
    """An AWS account in one region, by default that of the user's AWS configuration.

    Credentials come from where boto3 finds them, and never from an argument.
    """

    def __init__(self, region: str | None = None) -> None:
        self._session = _translate_errors("Starting", lambda: boto3.Session(region_name=region))
        if not self._session.region_name:
            raise InputError("Name the AWS region with --region, or in AWS_DEFAULT_REGION.")
        self.region: str = self._session.region_name
        self._clients: dict[tuple[str, int], Any] = {}

    @cached_property
    def caller(self) -> str:
        """Who is calling, as a tag's value, such as "user/ann 3f9c2a1b7d4e".

        AWS's name for the caller is not enough, since people share roles and keys. Nor is the mark of the home
        folder, since people share a login on a gateway.
        """
        name = self.call("sts", "get_caller_identity")["Arn"].rpartition(":")[2]
        name = re.sub(r"\d{10,}$", "", name)  # Tools name each new session of a role after the time.
        return re.sub(r"[^\w ./=+@-]", "_", f"{name} {_mark_of_home()}")[-MAX_TAG_CHARACTERS:]

    def call(self, service: str, operation: str, **parameters: Any) -> Any:
        """Make one call, by boto3's names, and return the reply. It is retried only if it is safe to do twice."""
        attempts = 1 if operation in NOT_IDEMPOTENT else MAX_ATTEMPTS

        def send() -> Any:
            client = self._client(service, attempts)
            return getattr(client, operation)(**parameters)

        return _translate_errors(f"{service} {operation}", send)

    def listed(self, service: str, operation: str, items: str, **parameters: Any) -> list[Any]:
        """Make a call whose reply comes in pages, and collect what the JMESPath `items` finds on all of them."""

        def read_pages() -> list[Any]:
            paginator = self._client(service, MAX_ATTEMPTS).get_paginator(operation)
            pages = paginator.paginate(**parameters)
            return [item for item in pages.search(items) if item is not None]

        return _translate_errors(f"{service} {operation}", read_pages)

    def _client(self, service: str, attempts: int) -> Any:
        if (service, attempts) not in self._clients:
            config = Config(
                connect_timeout=CONNECT_TIMEOUT_S,
                read_timeout=READ_TIMEOUT_S,
                retries={"mode": "standard", "total_max_attempts": attempts},
            )
            region = PRICING_REGION if service == "pricing" else self.region
            self._clients[service, attempts] = self._session.client(service, region, config=config)
        return self._clients[service, attempts]


def _mark_of_home() -> str:
    """A random word that is kept in the user's home folder. If that cannot be written, the machine's name."""
    path = Path(environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "mapreduce-repro/owner")
    try:
        if not path.exists():
            files.replace(path, uuid.uuid4().hex[:12])
        return path.read_text().strip()
    except OSError:
        return socket.gethostname()


def _translate_errors(action: str, call: Callable[[], Any]) -> Any:
    """Return the result of `call`, and turn botocore's errors into a `CloudError` that names the action."""
    try:
        return call()
    except ClientError as error:
        details = error.response.get("Error", {})
        code = details.get("Code", "")
        message = f"AWS refused {action} with {code}: {details.get('Message', '')}"
        server_failed = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500
        raise CloudError(message, code, server_failed) from None
    except ResponseParserError:
        raise CloudError(f"AWS {action} gave a damaged reply.", failed_midway=True) from None
    except NoCredentialsError:
        raise CloudError("No AWS credentials were found. Run `aws configure`, or set AWS_PROFILE.") from None
    except (BotoCoreError, Boto3Error, RuntimeError) as error:  # The last is for expired credentials.
        reason = " ".join(str(error).split())
        network_failed = isinstance(error, HTTPClientError | BotoConnectionError)
        raise CloudError(f"AWS {action} failed: {reason}", failed_midway=network_failed) from None


def retried(call: Callable[[], Any], timeout_s: float, will_pass: Callable[[CloudError], bool]) -> Any:
    """Return the result of `call`, which is repeated until the timeout while its error is one that will pass."""
    for _ in polls(timeout_s):
        try:
            return call()
        except CloudError as error:
            failure = error
            if not will_pass(error):
                break
    raise failure


def describe_instances(account: Account, **selection: Any) -> list[Description]:
    """Return the instances that `InstanceIds` or `Filters` select."""
    return account.listed("ec2", "describe_instances", "Reservations[].Instances[]", **selection)


def terminate_instances(account: Account, ids: Collection[str]) -> None:
    """Terminate instances, or raise CloudError if any of them may still run. With no ids, no call is made."""
    remaining = sorted(ids)

    def terminate(batch: list[str]) -> None:
        account.call("ec2", "terminate_instances", InstanceIds=batch)

    try:
        for start in range(0, len(remaining), MAX_IDS_PER_CALL):
            terminate(remaining[start : start + MAX_IDS_PER_CALL])
        return
    except CloudError as error:
        if error.transient:
            raise

    # One bad id makes EC2 terminate none of the instances in a call, so each now gets a call of its own.
    for _ in polls(NEW_ID_TIMEOUT_S):
        failures = {}
        for instance_id in remaining:
            try:
                terminate([instance_id])
            except CloudError as error:
                failures[instance_id] = error
        remaining = list(failures)
        if not any(failure.code == NOT_FOUND for failure in failures.values()):
            break
    if failures:
        raise failures[remaining[-1]]
