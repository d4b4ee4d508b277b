"""Today's on-demand prices, from AWS's Pricing API."""

import json
import warnings
from collections.abc import Iterable, Mapping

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
    """Fetch a price list for the account's region, with the columns `instance_type` and `usd_per_hour`."""
    rows = [(name, _fetch_price(account, name)) for name in dict.fromkeys(instance_types)]
    return pd.DataFrame(rows, columns=["instance_type", "usd_per_hour"])


def with_emr_fees(account: Account, ec2_prices: Mapping[str, float]) -> dict[str, float]:
    """Add EMR's fee to each type's price, in USD an hour. One that cannot be fetched is assumed, with a warning."""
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
    products = account.listed("pricing", "get_products", "PriceList", ServiceCode=service, Filters=filters)
    prices = set()
    for product in products:
        for term in json.loads(product)["terms"].get("OnDemand", {}).values():
            for dimension in term["priceDimensions"].values():
                prices.add(float(dimension["pricePerUnit"].get("USD", 0)))
    return prices - {0}  # A capacity block is listed at no charge.
