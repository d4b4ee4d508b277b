"""Repeat a command with a fault at one of its calls to AWS, for each operation in turn."""

import signal
from typing import Any, NamedTuple
from unittest import mock

from aws import Refusal

from repro.collect.aws import account

FAULT_KINDS = ["refused", "outage", "reply lost", "interrupted"]
OUTAGE_REQUESTS = 12  # more than botocore's retries of one call


class FaultyRun(NamedTuple):
    number: int  # of the request at which the fault came, counted from 1
    operation: str
    result: Any


def with_each_fault(aws, kind, command, only=None):
    """Run `command` once without a fault. Then yield one run after another, each with one request failing.

    Of the requests for one operation, such as the polls of a wait, only the first and the last get the fault. With
    `only`, it comes only at the last request for each of these operations.
    """
    aws.reset()
    assert command().error is None
    operations = dict(enumerate(aws.operations(), start=1))
    last_number = {operation: number for number, operation in operations.items()}
    first_number = {operation: number for number, operation in reversed(operations.items())}
    numbers = sorted({*first_number.values(), *last_number.values()})
    if only:
        numbers = [last_number[operation] for operation in only]
    for number in numbers:
        aws.reset()
        if kind == "interrupted":
            with _signal_after_request(aws, number):
                result = command()
        else:
            aws.fault = _server_fault(kind, number)
            result = command()
        yield FaultyRun(number, operations[number], result)


def _server_fault(kind, first):
    def fault(number, _operation):
        if kind == "refused" and number == first:
            raise Refusal("AccessDenied", 403)
        if kind == "outage" and first <= number < first + OUTAGE_REQUESTS:
            raise Refusal("Unavailable", 503)
        return kind == "reply lost" and first <= number < first + account.MAX_ATTEMPTS

    return fault


def _signal_after_request(aws, number):
    """The signal comes when AWS has acted, and before the product has the reply."""
    translate_errors = account._translate_errors

    def call_and_signal(action, call):
        requests_before = len(aws.calls)
        try:
            return translate_errors(action, call)
        finally:  # The reply may be a refusal, as when a machine has no SSM agent.
            if requests_before < number <= len(aws.calls):
                signal.raise_signal(signal.SIGTERM)

    return mock.patch.object(account, "_translate_errors", call_and_signal)
