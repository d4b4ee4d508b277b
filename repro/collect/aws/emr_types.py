"""The instance types that EMR runs on. They are fewer than EC2's, and differ by release and region."""

import warnings
from collections.abc import Iterable

from repro.collect.aws.account import Account, CloudError
from repro.errors import AssumptionWarning, InputError, choices


def require_emr_types(account: Account, release: str, instance_types: Iterable[str]) -> None:
    """Check that EMR offers each of these instance types, or warn that the user may not ask.

    Args:
        account: its region is the one that is checked.
        release: EMR's release label, such as "emr-7.5.0".
        instance_types: such as "m5.xlarge".

    Raises:
        InputError: if it does not offer one, or does not know the release.
    """
    try:
        supported = _supported_types(account, release)
    except CloudError as error:
        if error.code in ("InvalidRequestException", "ValidationException"):
            raise InputError(f"{error} Check --release, which is written like emr-7.5.0.") from None
        if not error.denied:
            raise
        warnings.warn(
            f"EMR is assumed to offer every instance type. {error}", AssumptionWarning, stacklevel=2
        )
        return
    for name in instance_types:
        if name not in supported:
            family = name.partition(".")[0]
            same_family = [each for each in supported if each.partition(".")[0] == family]
            raise InputError(
                f'{release} does not run on "{name}" in {account.region}. '
                f"{choices(name, same_family or supported)}"
            )


def _supported_types(account: Account, release: str) -> list[str]:
    names = []
    page: dict[str, str] = {}
    while True:  # botocore has no paginator for this call.
        reply = account.call("emr", "list_supported_instance_types", ReleaseLabel=release, **page)
        names += [each["Type"] for each in reply.get("SupportedInstanceTypes", [])]
        if not reply.get("Marker"):
            return names
        page = {"Marker": reply["Marker"]}
