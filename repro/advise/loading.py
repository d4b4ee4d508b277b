"""Turn what a user names, such as a file, a folder of logs or "aws", into runs and prices."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import pandas as pd

from repro.advise.models.replay.replayed import SIZES
from repro.advise.plan.prices import (
    PricedCandidates,
    PriceList,
    add_prices,
    built_in_prices,
    cluster_prices,
    clusters_of,
    instance_types_of,
    recorded_prices,
)
from repro.advise.plan.question import Question, runs_of_job, succeeded_runs
from repro.collect.logs.formats import is_log
from repro.collect.logs.importing import import_runs
from repro.collect.logs.replaying import replay
from repro.errors import DataWarning, InputError
from repro.tables.column_option import Columns
from repro.tables.columns import PRICE, folded, match_name
from repro.tables.default_features import usual_features
from repro.tables.interpreting import interpret
from repro.tables.reading import read_runs, read_table
from repro.tables.values import require_columns

if TYPE_CHECKING:
    from repro.collect.aws.account import Account

# The ways in which a user can give prices: see `load_prices`.
Prices: TypeAlias = str | Path | pd.DataFrame | float | None
SomeQuestion = TypeVar("SomeQuestion", bound=Question)

# Such a file is no archive of logs, even if it is compressed. The reader of tables says what to do with it.
TABLE_SUFFIXES = {".csv", ".tsv", ".ods", ".xlsx"}
AWS = "aws"  # in place of a file of prices, this word asks for today's from the Pricing API
AWS_SOURCE = "AWS's Pricing API, today"

logger = logging.getLogger(__name__)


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


def replay_question(
    source: str | Path, runs: pd.DataFrame, features: Sequence[str], job: str | None
) -> Question | None:
    """Replay a job's logs, if it ran at one size and the question is about another.

    The rows of such runs say nothing of the cluster's size, but their tasks do.

    Args:
        source: as for `load_runs`.
        runs: what `load_runs` made of it.
        features: those to which the user gives values. If none is a size, no other setting may have varied.
        job: which job, if the runs are of several.

    Returns:
        The question, or None if it is one for a model of the rows.
    """
    path = Path(source).expanduser()
    names = {folded(name) for name in features} - {"input_bytes"}
    if not names <= set(SIZES) or not _holds_logs(path):
        return None
    with warnings.catch_warnings(action="ignore"):  # the replay or the question gives them
        own_runs = succeeded_runs(runs_of_job(runs, job))
    constant = ["cores"] if names else ["cores", *usual_features(own_runs)]
    if own_runs.reindex(columns=list({*constant} - {"input_bytes"})).nunique().max() > 1:
        return None
    try:
        replayed = replay(path, job=job)
    except InputError as error:
        warnings.warn(f"{error} So only the runs' totals are used.", DataWarning, stacklevel=2)
        return None
    logger.info("The job ran at one size, so the tasks in its logs are replayed.")
    question = Question.for_replay(replayed, features)
    if "input_bytes" not in question.features and replayed.runs["input_bytes"].nunique() > 1:
        logger.info(
            "The input is taken to be that of the latest run. For another, give --at input_bytes=SIZE."
        )
    return question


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


def with_cluster_terms(question: SomeQuestion, prices: Prices, nodes_column: str | None) -> SomeQuestion:
    """Tell a question what the user's price list says of its instance types, and which feature counts nodes.

    Args:
        question: any question.
        prices: as for `load_prices`. Only a table or a file can describe instance types.
        nodes_column: the column that counts the nodes, as the user typed it, or None.

    Returns:
        The question with its `instance_types` and `nodes`.
    """
    table = None
    if isinstance(prices, pd.DataFrame):
        table = prices
    elif isinstance(prices, str | Path) and prices and prices != AWS:
        table = read_table(prices).rename(columns=folded)
    if table is not None:
        require_columns(table, ["instance_type"])
    nodes = match_name(nodes_column, question.runs.columns) if nodes_column else None
    return replace(question, instance_types=table, nodes=nodes)


def price_candidates(
    question: Question, candidates: pd.DataFrame, prices: Prices = None, nodes_column: str | None = None
) -> PricedCandidates:
    """Price a question's candidates from the first source that applies.

    The order is: the prices that the user gives, a column `cluster_usd_per_hour` in the candidates or in the
    runs, and the built-in list.

    Args:
        question: gives the features and the runs.
        candidates: has the features.
        prices: as for `load_prices`.
        nodes_column: the feature that counts the nodes, if it is not called `nodes`.

    Returns:
        The candidates with the column `cluster_usd_per_hour`, and the words that name the source.

    Raises:
        InputError: a candidate's number of nodes, its instance type or the price of that type is unknown.
    """
    if prices is None:
        recorded = recorded_prices(question, candidates)
        if recorded is not None:
            return recorded
    is_one_price = isinstance(prices, int | float)
    clusters = candidates
    priced_as = ""
    if question.replayed is not None:  # any one of its sizes gives the others
        nodes_column = match_name(nodes_column or question.replayed.unit, SIZES)
        clusters = candidates.assign(**{nodes_column: question.replayed.count(candidates, nodes_column)})
        if nodes_column != "nodes":
            priced_as = f", with each {nodes_column.removesuffix('s')} as one node"
    clusters = clusters_of(question, clusters, nodes_column, needs_instance_type=not is_one_price)
    price_list = _price_list_for(clusters, prices)
    usd_per_hour = add_prices(clusters, price_list)[PRICE]
    return PricedCandidates(candidates.assign(**{PRICE: usd_per_hour}), price_list.source + priced_as)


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
