"""Today's on-demand prices, from AWS's Pricing API."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from repro.advise.plan.prices import emr_node_price
from repro.collect.aws.account import Account, CloudError
from repro.errors import AssumptionWarning, InputError

# The API has many products for each instance type. These filters select Linux with no extras.
PLAIN_LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
}
PLAIN_EMR = {"softwareType": "EMR"}  # and not another vendor's Hadoop


def on_demand(account: Account, instance_types: Iterable[str]) -> pd.DataFrame:
    """Fetch a price list.

    Args:
        account: its region is the one whose prices are fetched.
        instance_types: such as "m5.large". A type may appear more than once.

    Returns:
        One row for each type, with the columns `instance_type` and `usd_per_hour`.

    Raises:
        InputError: if AWS does not list exactly one price for a type.
        CloudError: if the API cannot be reached, or refuses.
    """
    rows = [(name, _fetch_price(account, name)) for name in dict.fromkeys(instance_types)]
    return pd.DataFrame(rows, columns=["instance_type", "usd_per_hour"])


def with_emr_fees(account: Account, ec2_prices: Mapping[str, float]) -> dict[str, float]:
    """Add the fee that EMR charges for each instance type. One that cannot be fetched is assumed, with a warning.

    Args:
        account: its region is the one whose fees are fetched.
        ec2_prices: EC2's price for each type, in USD an hour.

    Returns:
        The price of one node of each type in an EMR cluster, in USD an hour.
    """
    node_prices = {}
    for instance_type, ec2_price in ec2_prices.items():
        try:
            fees = _listed_prices(account, "ElasticMapReduce", PLAIN_EMR, instance_type)
            reason = f"AWS lists {len(fees) or 'no'} fees for it."
        except CloudError as error:
            fees = set()
            reason = str(error)
        fee = fees.pop() if len(fees) == 1 else None
        if fee is None:
            message = f"EMR's fee for {instance_type} is taken as a quarter of its price. {reason}"
            warnings.warn(message, AssumptionWarning, stacklevel=2)
        node_prices[instance_type] = emr_node_price(ec2_price, fee)
    return node_prices


def _fetch_price(account: Account, instance_type: str) -> float:
    try:
        prices = _listed_prices(account, "AmazonEC2", PLAIN_LINUX, instance_type)
    except CloudError as error:
        raise CloudError(f"{error} Give --price or --prices to do without the Pricing API.") from None
    if len(prices) != 1:
        raise InputError(
            f"AWS lists {len(prices) or 'no'} prices for {instance_type} in {account.region}. "
            "Check the name, or give --price or --prices."
        )
    return prices.pop()


def _listed_prices(
    account: Account, service: str, attributes: Mapping[str, str], instance_type: str
) -> set[float]:
    wanted = {**attributes, "instanceType": instance_type, "regionCode": account.region}
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
    prices: set[float] = set()
    for product in account.listed(
        "pricing", "get_products", "PriceList", ServiceCode=service, Filters=filters
    ):
        prices.update(_on_demand_prices(json.loads(product)))
    prices.discard(0)  # A capacity block is listed at no charge.
    return prices


def _on_demand_prices(product: dict[str, Any]) -> Iterator[float]:
    for term in product["terms"].get("OnDemand", {}).values():
        for dimension in term["priceDimensions"].values():
            yield float(dimension["pricePerUnit"].get("USD", 0))
