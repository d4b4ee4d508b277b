"""What a cluster costs by the hour.

The only file that this module reads is the price list that comes with the package. `repro.advise.loading` reads a
user's list, or asks AWS.
"""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from repro.advise.models.history import History
from repro.cost import require_amount
from repro.errors import AssumptionWarning, InputError, choices, option
from repro.tables.columns import PRICE
from repro.tables.instance_types import built_in_instance_types, type_keys
from repro.tables.meanings import column_of_machine_count, column_with
from repro.tables.roles import Role, header_of
from repro.tables.values import feature_table, numbers

BUILT_IN_SOURCE = "the built-in list (EC2 on demand, Linux, us-east-1, 20 July 2026)"
LATEST_RUNS = 7
PRICE_DECIMALS = 6  # prices that differ by less are the same

USUAL_EMR_FEE_SHARE = 0.25  # of EC2's price. It is right for m5.xlarge, and too high for the largest sizes.
EMR_PRIMARY_NODES = 1  # an EMR cluster has this many nodes besides its core nodes


@dataclass(frozen=True, eq=False)
class PriceList:
    """What one node costs by the hour.

    Attributes:
        usd_per_hour: one price for any node, or a price for each instance type, indexed by the type.
        source: the words that name the list in output, as in "Prices: <source>."
    """

    usd_per_hour: float | pd.Series
    source: str

    @classmethod
    def for_any_node(cls, usd_per_hour: float) -> "PriceList":
        """Make a list in which every node has the same price."""
        return cls(usd_per_hour, f"${usd_per_hour:g} an hour for each node")

    @classmethod
    def from_table(cls, table: pd.DataFrame, source: str = "the price list") -> "PriceList":
        """Make a list from the columns `instance_type` and `usd_per_hour`."""
        table = feature_table(table, ["instance_type", "usd_per_hour"])
        table = table[~table.assign(instance_type=type_keys(table["instance_type"])).duplicated()]
        instance_types = table["instance_type"]
        repeated = instance_types[type_keys(instance_types).duplicated()]
        if not repeated.empty:
            raise InputError(f"{source} has two prices for {repeated.iloc[0]}. Keep one.")
        usd_per_hour = numbers(table["usd_per_hour"], "Give dollars an hour.")
        return cls(pd.Series(usd_per_hour, index=instance_types), source)

    def node_prices(self, clusters: pd.DataFrame) -> np.ndarray:
        """Look up the USD an hour of one node of each cluster, by its `instance_type` unless all have one price."""
        if not isinstance(self.usd_per_hour, pd.Series):
            return np.full(len(clusters), self.usd_per_hour, dtype=float)
        listed_types = self.usd_per_hour.index
        instance_types = instance_types_of(clusters)
        usd_per_hour = self.usd_per_hour.set_axis(type_keys(listed_types.to_series()))
        keys = type_keys(instance_types)
        unlisted = instance_types[~keys.isin(usd_per_hour.index)]
        if not unlisted.empty:
            first = unlisted.iloc[0]
            raise InputError(
                f'There is no price for "{first}" in {self.source}. Give your own prices. '
                f"{choices(first, listed_types)}"
            )
        return usd_per_hour[keys].to_numpy()


@cache
def built_in_prices() -> PriceList:
    """Read the price list that comes with the package."""
    return PriceList.from_table(built_in_instance_types(), BUILT_IN_SOURCE)


def instance_types_of(clusters: pd.DataFrame) -> pd.Series:
    """Take the column `instance_type`, which must have no blank."""
    return feature_table(clusters, ["instance_type"])["instance_type"]


def add_prices(candidates: pd.DataFrame, price_list: PriceList) -> pd.DataFrame:
    """Add `cluster_usd_per_hour` to a copy of the candidates: their `nodes` times the price of one."""
    nodes = numbers(feature_table(candidates, ["nodes"])["nodes"], "Give the number of machines.")
    if (nodes <= 0).any():
        raise InputError(f"A cluster of {nodes.min():g} nodes has no price. Give candidates of 1 or more.")
    return candidates.assign(**{PRICE: nodes * price_list.node_prices(candidates)})


def cluster_prices(candidates: pd.DataFrame, *, above_zero: bool = False) -> np.ndarray:
    """Read and check the USD an hour that each candidate already has for its whole cluster."""
    column = feature_table(candidates, [PRICE])[PRICE]
    usd_per_hour = numbers(column, "Give dollars an hour for the whole cluster.")
    require_amount("A price", usd_per_hour, above_zero=above_zero)
    return usd_per_hour


def recorded_prices(runs: pd.DataFrame, candidates: pd.DataFrame) -> pd.Series | None:
    """Price the candidates as the runs were priced, or give None if one has no price there or several.

    A cluster that never ran gets the price of a node of its type, if all the runs agree on that.
    """
    if PRICE not in runs:
        return None
    counter = column_with(runs, Role.NODES)
    keys = [name for name in (counter, column_with(runs, Role.MACHINE)) if name and name in candidates]
    paid = _only_prices(runs, runs[PRICE], candidates, keys or [name for name in candidates if name in runs])
    if counter in keys:
        node_prices = _only_prices(
            runs, (runs[PRICE] / runs[counter]).round(PRICE_DECIMALS), candidates, keys[1:]
        )
        paid = paid.fillna(node_prices * candidates[counter])
    return None if paid.isna().any() else paid


def _only_prices(
    runs: pd.DataFrame, prices: pd.Series, candidates: pd.DataFrame, keys: list[str]
) -> pd.Series:
    """The one price of the runs that agree with each candidate in some columns, or NaN."""
    if not keys:
        return pd.Series(prices.min() if prices.nunique() == 1 else np.nan, candidates.index)
    ranges = runs[keys].assign(**{PRICE: prices}).groupby(keys)[PRICE].agg(["min", "max"])
    paid = candidates[keys].join(ranges, on=keys)
    return paid["min"].where(paid["min"] == paid["max"])


def driver_nodes(runs: pd.DataFrame) -> float:
    """Count the machines that a job is billed for besides its workers, such as a driver's."""
    given = runs["driver_nodes"].dropna() if "driver_nodes" in runs else []
    if len(given):
        return float(numbers(given, "Give a count.")[-1])
    header = header_of(runs)
    counts_workers = any("worker" in str(name).lower() for name in header.kinds)
    return header.export.driver_nodes if counts_workers else 0


def units_of_one_price(runs: pd.DataFrame, instance_types: pd.Series) -> np.ndarray | None:
    """Give each machine's DPUs if the runs are Glue's. Otherwise one price needs one type, and this gives None."""
    dpus = instance_types.astype(str).str.upper().map(header_of(runs).export.dpus)
    if len(dpus) and dpus.notna().all():
        return dpus.to_numpy()
    require_one_type(instance_types)
    return None


def require_one_type(instance_types: pd.Series) -> None:
    """Refuse several types of machine, for which one price cannot be right."""
    if instance_types.nunique() > 1:
        raise InputError(
            f"One price cannot be right for {instance_types.nunique()} types of machine. Give a table with "
            f"instance_type and usd_per_hour as {option('prices')}, or no price for EC2's list."
        )


def held_share(runs: pd.DataFrame) -> float:
    """Tell which share of their peak the latest runs held, if their executors came and went. Otherwise it is 1."""
    table = runs.reindex(columns=["dynamic_allocation", "executor_s", "executors", "runtime_s"])
    table = table.apply(pd.to_numeric, errors="coerce")
    shares = (table["executor_s"] / (table["executors"] * table["runtime_s"])).where(
        table["dynamic_allocation"] == 1, 1
    )
    return float(shares.dropna().tail(LATEST_RUNS).mean()) if shares.notna().any() else 1


def clusters_of(runs: pd.DataFrame, candidates: pd.DataFrame, *, needs_instance_type: bool) -> pd.DataFrame:
    """Give each candidate the `nodes` and `instance_type` that `add_prices` needs. One that it lacks is today's."""
    clusters = candidates.copy()
    sources = {"nodes": column_of_machine_count(runs), "instance_type": column_with(runs, Role.MACHINE)}
    today = History.of(runs, [source for source in sources.values() if source]).today
    for standard, source in sources.items():
        if source in clusters:
            clusters[standard] = clusters[source]
        elif source is not None and source in today and standard not in clusters:
            clusters[standard] = today[source]
            if standard == "nodes":
                _warn_if_size_is_free(candidates, today[source])
    if "nodes" not in clusters:
        raise InputError(
            f"To price a cluster, name the feature that counts its nodes with "
            f"{option('nodes', column_with(runs, Role.NODES) or '')}, "
            f"or add a column {PRICE}."
        )
    if needs_instance_type and "instance_type" not in clusters:
        raise InputError("The runs have no instance_type to look up, so give the price of one node.")
    return clusters


def _warn_if_size_is_free(candidates: pd.DataFrame, nodes: float) -> None:
    """Warn if the candidates differ in executors or cores, while all are priced as the same nodes."""
    for name in ("executors", "cores"):
        if name in candidates and candidates[name].nunique() > 1:
            warnings.warn(
                f"The job runs on {nodes:g} as its number of nodes, so each candidate is priced as that many, and more "
                f"{name} cost nothing. If the price is for each of the {name}, give {option('nodes', name)}.",
                AssumptionWarning,
                stacklevel=3,
            )
            return


def warn_if_peak_is_priced(runs: pd.DataFrame) -> None:
    """Warn if the runs' executors came and went, since a price is for a cluster that is held throughout."""
    count = (pd.to_numeric(runs.get("dynamic_allocation", []), errors="coerce") == 1).sum()
    if not count:
        return
    share = held_share(runs)
    held = f" Of late they held {share:.0%} of it, and today's cost is for that." if share < 1 else ""
    warnings.warn(
        f"In {count} of {len(runs)} runs, executors came and went (dynamic allocation), so nodes, executors and "
        f"cores are only the peak.{held} The candidates are priced as fixed clusters, which may take another time.",
        AssumptionWarning,
        stacklevel=3,
    )


def emr_node_price(ec2_usd_per_hour: float, fee_usd_per_hour: float | None = None) -> float:
    """Add EMR's fee to the USD an hour of one node. An unknown fee is taken to be the usual share."""
    if fee_usd_per_hour is None:
        fee_usd_per_hour = USUAL_EMR_FEE_SHARE * ec2_usd_per_hour
    return ec2_usd_per_hour + fee_usd_per_hour


def emr_cluster_price(node_usd_per_hour: float, core_nodes: int) -> float:
    """Give the USD an hour of a whole EMR cluster: its core nodes and its primary node, all of one type."""
    return (core_nodes + EMR_PRIMARY_NODES) * node_usd_per_hour
