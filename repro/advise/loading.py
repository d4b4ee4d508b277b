"""Turn what a user names, such as a file, a folder of logs or "aws", into runs and prices."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from repro.advise.models.fitting import replay_of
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
    require_one_type,
    units_of_one_price,
)
from repro.collect.logs.formats import is_log
from repro.collect.logs.importing import import_runs
from repro.errors import AssumptionWarning, InputError
from repro.tables.columns import PRICE, folded
from repro.tables.interpreting import interpret
from repro.tables.meanings import settled_roles
from repro.tables.reading import read_runs, read_table
from repro.tables.roles import Columns, Role
from repro.tables.values import require_columns

if TYPE_CHECKING:
    from repro.collect.aws.account import Account

# The ways in which a user can give prices: see `with_prices`.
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
    is_named_as_table = path.is_file() and not TABLE_SUFFIXES.isdisjoint(map(str.lower, path.suffixes))
    if is_log(path) and not is_named_as_table:
        return interpret(import_runs(path), columns)
    return read_runs(path, decimal=decimal, encoding=encoding, columns=columns)


def ec2_prices(prices: Prices, instance_types: Sequence[str], account: "Account") -> dict[str, float]:
    """Get the USD an hour of one node of each type that is about to be launched.

    The built-in list may be too old for a real bill, so the default here is today's prices in the account's region.
    """
    nodes = pd.DataFrame({"instance_type": instance_types, "nodes": 1})
    nodes = _with_prices(nodes, AWS if prices is None else prices, account)
    return dict(zip(instance_types, cluster_prices(nodes, above_zero=True).tolist(), strict=True))


def with_prices(candidates: pd.DataFrame, prices: Prices = None) -> pd.DataFrame:
    """Price each candidate as its `nodes` times the price of its `instance_type`.

    Args:
        candidates: has the column `nodes`, and `instance_type` unless `prices` is a number.
        prices: a table or file with the columns `instance_type` and `usd_per_hour`; one price for a node, in USD
            an hour; or "aws" for today's prices in the configured region. The default is the built-in list.

    Returns:
        A copy of the candidates with the column `cluster_usd_per_hour`.

    Raises:
        InputError: a column is missing or has a blank, an instance type has no price or two prices, or one price
            is given for several types.

    Example:
        candidates = pd.DataFrame({"nodes": [2, 4], "instance_type": "m4.large"})
        repro.with_prices(candidates)["cluster_usd_per_hour"]  # 0.2 and 0.4
    """
    return _with_prices(pd.DataFrame(candidates), prices)


def _with_prices(clusters: pd.DataFrame, prices: Prices, account: "Account | None" = None) -> pd.DataFrame:
    if isinstance(prices, int | float) and "instance_type" in clusters:
        require_one_type(clusters["instance_type"])
    return add_prices(clusters, _load_prices(prices, clusters, account))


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
        price_list = _load_prices(prices, clusters)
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


def _ask_aws(instance_types: Iterable[str], account: "Account | None") -> PriceList:
    # Imported here, because boto3 is an optional extra.
    from repro.collect.aws.account import Account
    from repro.collect.aws.pricing import on_demand

    if account is None:
        account = Account()
    return PriceList.from_table(on_demand(account, instance_types), AWS_SOURCE)


def _load_prices(prices: Prices, clusters: pd.DataFrame, account: "Account | None" = None) -> PriceList:
    """Get the price list that a user names. Only AWS needs the clusters, to be asked for their types."""
    if isinstance(prices, int | float):
        return PriceList.for_any_node(prices)
    if isinstance(prices, pd.DataFrame):
        return PriceList.from_table(prices)
    if not prices:
        return built_in_prices()
    if prices == AWS:
        return _ask_aws(instance_types_of(clusters), account)
    return PriceList.from_table(read_table(prices).rename(columns=folded), str(prices))
