"""Turn what a user names, such as a file, a folder of logs or "aws", into runs and prices."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from repro.advise.models.attached import replay_of
from repro.advise.models.replay.replayed import SIZES
from repro.advise.plan.prices import (
    PriceList,
    add_prices,
    built_in_prices,
    cluster_prices,
    clusters_of,
    driver_nodes,
    instance_types_of,
    recorded_prices,
    units_of_one_price,
)
from repro.collect.logs.formats import is_log
from repro.collect.logs.importing import import_runs
from repro.errors import AssumptionWarning, InputError
from repro.tables.column_option import Columns
from repro.tables.columns import PRICE, folded
from repro.tables.interpreting import interpret
from repro.tables.meanings import settled_roles
from repro.tables.reading import read_runs, read_table
from repro.tables.roles import Role
from repro.tables.values import require_columns

if TYPE_CHECKING:
    from repro.collect.aws.account import Account

# The ways in which a user can give prices: see `load_prices`.
Prices: TypeAlias = str | Path | pd.DataFrame | float | None

# Such a file is no archive of logs, even if it is compressed. The reader of tables says what to do with it.
TABLE_SUFFIXES = {".csv", ".tsv", ".ods", ".xlsx"}
AWS = "aws"  # in place of a file of prices, this word asks for today's from the Pricing API
AWS_SOURCE = "AWS's Pricing API, today"


def load_runs(
    source: str | Path, decimal: str | None = None, *, encoding: str | None = None, columns: Columns = None
) -> pd.DataFrame:
    """Read runs from a table or from logs.

    Args:
        source: a CSV file, an xlsx workbook, or a folder or archive of logs.
        decimal: "." or ",", for a table whose numbers do not show which decimal mark it uses.
        encoding: that of a CSV file. By default it is detected.
        columns: the column of any role that its name does not show, as for `repro.read_runs`.

    Returns:
        The runs table.

    Raises:
        InputError: the source cannot be read as runs.

    Example:
        runs = load_runs("data/uchampion/runs.csv")
    """
    path = Path(source).expanduser()
    if _holds_logs(path):
        return interpret(import_runs(path), columns)
    return read_runs(path, decimal=decimal, encoding=encoding, columns=columns)


def load_prices(
    prices: Prices, instance_types: Iterable[str] = (), account: "Account | None" = None
) -> PriceList:
    """Get the price list that a user names.

    Args:
        prices: None for the built-in list; a number for the price of any node, in USD an hour; a
            table or file with the columns `instance_type` and `usd_per_hour`; or "aws" for today's prices.
        instance_types: with "aws", the types to ask for.
        account: with "aws", the account and region to ask in. The default is that of the AWS configuration.

    Returns:
        The price list.

    Raises:
        InputError: the table or file is not a price list, or AWS has no single price for a type.
    """
    if isinstance(prices, int | float):
        return PriceList.for_any_node(prices)
    if isinstance(prices, pd.DataFrame):
        return PriceList.from_table(prices)
    if not prices:
        return built_in_prices()
    if prices == AWS:
        return _ask_aws(instance_types, account)
    return PriceList.from_table(read_table(prices).rename(columns=folded), str(prices))


def ec2_prices(prices: Prices, instance_types: Sequence[str], account: "Account") -> dict[str, float]:
    """Get the prices of machines that are about to be launched.

    The built-in list may be too old for a real bill, so the default here is today's prices.

    Args:
        prices: the price of the only instance type, in USD an hour; a file of prices; or None or "aws" for
            today's prices from the Pricing API.
        instance_types: the types to price.
        account: the account and region to ask in.

    Returns:
        The price of one node of each type, in USD an hour.

    Raises:
        InputError: one number is given for several types, or a type has no price above 0.
    """
    if isinstance(prices, int | float) and len(instance_types) > 1:
        raise InputError("One --price cannot be right for several instance types. Give --prices, or neither.")
    price_list = load_prices(AWS if prices is None else prices, instance_types, account)
    single_nodes = pd.DataFrame({"instance_type": instance_types, "nodes": 1})
    usd_per_hour = cluster_prices(add_prices(single_nodes, price_list), above_zero=True)
    return dict(zip(instance_types, usd_per_hour.tolist(), strict=True))


def with_prices(candidates: pd.DataFrame, prices: Prices = None) -> pd.DataFrame:
    """Price each candidate as its `nodes` times the price of its `instance_type`.

    Args:
        candidates: has the column `nodes`, and `instance_type` unless `prices` is a number.
        prices: a table or file with the columns `instance_type` and `usd_per_hour`; one price for any node,
            in USD an hour; or "aws" for today's prices in the configured region. The default is the built-in
            list.

    Returns:
        A copy of the candidates with the column `cluster_usd_per_hour`.

    Raises:
        InputError: a column is missing or has a blank, or an instance type has no price or two prices.

    Example:
        candidates = pd.DataFrame({"nodes": [2, 4], "instance_type": "m4.large"})
        repro.with_prices(candidates)["cluster_usd_per_hour"]  # 0.2 and 0.4
    """
    table = pd.DataFrame(candidates)
    return add_prices(table, _price_list_for(table, prices))


def instance_types_in(prices: Prices) -> pd.DataFrame | None:
    """Read what a user's price list says of its instance types.

    Args:
        prices: as for `repro.with_prices`.

    Returns:
        The argument `instance_types` for `repro.fit`. It is None unless `prices` is a table or a file.
    """
    if isinstance(prices, str | Path) and prices and prices != AWS:
        prices = read_table(prices).rename(columns=folded)
    if not isinstance(prices, pd.DataFrame):
        return None
    require_columns(prices, ["instance_type"])
    return prices


def priced(
    candidates: pd.DataFrame, runs: pd.DataFrame, prices: Prices = None, *, required: bool = False
) -> tuple[pd.DataFrame, str]:
    """Price candidates as `repro.with_prices` does, whatever the runs call their nodes and instance types.

    Args:
        candidates: has the features.
        runs: the job's runs. They give the nodes or the instance type if the candidates lack that.
        prices: as for `repro.with_prices`. With None, a column `cluster_usd_per_hour` in the candidates or in the runs
            comes before the built-in list.
        required: whether it is an error if no prices are given and none are found.

    Returns:
        The candidates with `cluster_usd_per_hour`, and the words that name the source of the prices. If there are none,
        a warning says why, and these are the candidates as they were and "".

    Raises:
        InputError: the prices are given or required, and cannot be used.
    """
    if prices is None and PRICE in candidates:
        return candidates, f"the candidates' own {PRICE}"
    if prices is None and (recorded := recorded_prices(runs, candidates)) is not None:
        return candidates.assign(**{PRICE: recorded}), f"the runs' own {PRICE}"
    try:
        clusters, priced_as = _with_replayed_nodes(candidates, runs)
        clusters = clusters_of(runs, clusters, needs_instance_type=not isinstance(prices, int | float))
        price_list = _price_list_for(clusters, prices)
        if driver_nodes(runs):
            clusters["nodes"] = clusters["nodes"] + driver_nodes(runs)
            priced_as += ", with the driver's machine"
        usd_per_hour = add_prices(clusters, price_list)[PRICE]
        if isinstance(prices, int | float) and "instance_type" in clusters:
            dpus = units_of_one_price(runs, clusters["instance_type"])
            if dpus is not None:
                return candidates.assign(**{PRICE: usd_per_hour * dpus}), f"${prices:g} an hour for each DPU"
        return candidates.assign(**{PRICE: usd_per_hour}), price_list.source + priced_as
    except InputError as error:
        if required or prices is not None:
            raise
        warnings.warn(
            f"There are no costs, so the fastest comes first. {error}", AssumptionWarning, stacklevel=2
        )
        return candidates, ""


def _with_replayed_nodes(candidates: pd.DataFrame, runs: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """In a replay, any one size gives the others. Also say what is priced as a node, if that is no machine."""
    with warnings.catch_warnings(action="ignore"):  # the fit gives them
        replayed = replay_of(runs, [name for name in candidates if name in runs])
    if replayed is None or set(SIZES).isdisjoint(candidates):
        return candidates, ""
    unit = next(iter(settled_roles(runs).get(Role.NODES.value, [])), replayed.unit)
    counts = replayed.count(candidates, unit)
    priced_as = "" if unit == "nodes" else f", with each {unit.removesuffix('s')} as one node"
    return candidates.assign(**{unit: counts, "nodes": counts}), priced_as


def _holds_logs(path: Path) -> bool:
    is_named_as_table = path.is_file() and not TABLE_SUFFIXES.isdisjoint(map(str.lower, path.suffixes))
    return is_log(path) and not is_named_as_table


def _price_list_for(clusters: pd.DataFrame, prices: Prices) -> PriceList:
    """Load a price list. Only AWS needs the clusters' instance types, so other lists do without them."""
    if isinstance(prices, str) and prices == AWS:
        return load_prices(prices, instance_types_of(clusters))
    return load_prices(prices)


def _ask_aws(instance_types: Iterable[str], account: "Account | None") -> PriceList:
    # Imported here, because boto3 is an optional extra.
    from repro.collect.aws.account import Account
    from repro.collect.aws.pricing import on_demand

    if account is None:
        account = Account()
    return PriceList.from_table(on_demand(account, instance_types), AWS_SOURCE)
