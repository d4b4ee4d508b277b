"""Calls to AWS, with fixed timeouts and retries. Every failure becomes a `CloudError` with a plain message."""

from collections.abc import Callable
from typing import Any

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
DENIED_CODES = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
PRICING_REGION = "us-east-1"  # one of the three regions that serve the prices of all regions


class CloudError(ReproError):
    """A call to AWS failed.

    Args:
        message: what failed, and why.
        code: AWS's error code, or "" if it gave none.
        outcome_unknown: whether AWS may have carried out the call despite the error.
    """

    def __init__(self, message: str, code: str = "", outcome_unknown: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.outcome_unknown = outcome_unknown

    @property
    def throttled(self) -> bool:
        """Whether AWS refused the call because it had too many."""
        return self.code in THROTTLING_CODES

    @property
    def denied(self) -> bool:
        """Whether the user's IAM policy does not allow the call."""
        return self.code in DENIED_CODES

    @property
    def transient(self) -> bool:
        """Whether the same call may succeed later."""
        return self.outcome_unknown or self.throttled


class Account:
    """An AWS account in one region. Credentials come from where boto3 finds them, and never from an argument.

    Args:
        region: such as "us-east-1". The default is the region of the user's AWS configuration.

    Raises:
        InputError: if no region is given or configured.
    """

    def __init__(self, region: str | None = None) -> None:
        self._session = _translate_errors("Starting", lambda: boto3.Session(region_name=region))
        if not self._session.region_name:
            raise InputError("Name the AWS region with --region, or in AWS_DEFAULT_REGION.")
        self.region: str = self._session.region_name
        self._clients: dict[tuple[str, int], Any] = {}

    def call(self, service: str, operation: str, **parameters: Any) -> Any:
        """Make one call. It is retried only if it is safe to do twice.

        Args:
            service: boto3's name of the service, such as "ec2".
            operation: boto3's name of the operation, such as "run_instances".
            **parameters: the operation's parameters.

        Returns:
            AWS's reply.

        Raises:
            CloudError: if the call fails.
        """
        attempts = 1 if operation in NOT_IDEMPOTENT else MAX_ATTEMPTS

        def send() -> Any:
            client = self._client(service, attempts)
            return getattr(client, operation)(**parameters)

        return _translate_errors(f"{service} {operation}", send)

    def listed(self, service: str, operation: str, items: str, **parameters: Any) -> list[Any]:
        """Make a call whose reply comes in pages, and collect the items of all pages.

        Args:
            service: boto3's name of the service.
            operation: boto3's name of the operation.
            items: the JMESPath of the items in a page, such as "Reservations[].Instances[]".
            **parameters: the operation's parameters.

        Returns:
            The items, in AWS's order.

        Raises:
            CloudError: if the call for any page fails.
        """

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


def _translate_errors(action: str, call: Callable[[], Any]) -> Any:
    """Return the result of `call`, and turn botocore's errors into a `CloudError` that names the action."""
    try:
        return call()
    except ClientError as error:
        raise _refusal(action, error.response) from None
    except ResponseParserError:
        raise CloudError(f"AWS {action} gave a damaged reply.", outcome_unknown=True) from None
    except NoCredentialsError:
        raise CloudError("No AWS credentials were found. Run `aws configure`, or set AWS_PROFILE.") from None
    except (
        BotoCoreError,
        Boto3Error,
        RuntimeError,
    ) as error:  # RuntimeError is for credentials that stay expired.
        reason = " ".join(str(error).split())
        network_failed = isinstance(error, HTTPClientError | BotoConnectionError)
        raise CloudError(f"AWS {action} failed: {reason}", outcome_unknown=network_failed) from None


def _refusal(action: str, response: dict[str, Any]) -> CloudError:
    details = response.get("Error", {})
    code = details.get("Code", "")
    message = details.get("Message", "")
    server_failed = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500
    outcome_unknown = server_failed and code not in THROTTLING_CODES
    return CloudError(f"AWS refused {action} with {code}: {message}", code, outcome_unknown)
