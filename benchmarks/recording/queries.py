"""Six Spark SQL queries that really compute, on made-up orders.

    python queries.py FOLDER                               writes the tables
    python queries.py FOLDER QUERY EXECUTORS [FIX]         runs a query, and leaves its log in FOLDER/events

A fix is what `repro replay` advises for the query's log.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from pyspark.sql import SparkSession

ORDERS = 16_000_000
CUSTOMERS = 2_000_000
FILES = 16
COMMON = {
    "spark.eventLog.enabled": "true",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.executor.cores": "1",
    "spark.executor.memory": "2g",
    "spark.sql.shuffle.partitions": "16",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.files.minPartitionNum": str(FILES),
    "spark.scheduler.minRegisteredResourcesRatio": "1",
}


@dataclass(frozen=True)
class Query:
    """Statements to run in turn, with their properties, and the properties that mend what is wrong with them."""

    statements: list[str]
    properties: dict[str, str] = field(default_factory=dict)
    fix: dict[str, str] = field(default_factory=dict)


JOIN = """SELECT region, count(*), sum(cents), max(sha2(concat(note, name), 256))
    FROM orders JOIN customers ON {} = id GROUP BY region"""
RANKS = """SELECT max(sha2(note, 256)), sum(rank)
    FROM (SELECT note, rank() OVER (PARTITION BY customer ORDER BY cents) AS rank FROM orders)"""
QUERIES = {
    "join": Query([JOIN.format("customer")]),
    "aggregate": Query(
        [
            "SELECT day, count(DISTINCT customer), avg(cents), max(length(sha2(note, 512))) FROM orders GROUP BY day"
        ]
    ),
    "skewed_join": Query(
        [JOIN.format("skewed_customer")],
        fix={
            "spark.sql.adaptive.enabled": "true",
            "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "16m",
            "spark.sql.adaptive.advisoryPartitionSizeInBytes": "16m",
        },
    ),
    "few_tasks": Query([RANKS], {"spark.sql.shuffle.partitions": "2"}, {"spark.sql.shuffle.partitions": "8"}),
    "spill": Query(
        ["SELECT * FROM orders DISTRIBUTE BY day SORT BY note"],
        {"spark.executor.memory": "480m", "spark.sql.shuffle.partitions": "4"},
        {"spark.executor.memory": "2g"},
    ),
    "cache": Query(
        ["CACHE TABLE kept AS SELECT customer, day, cents, md5(note) AS digest FROM orders"]
        + [
            f"SELECT day, sum(cents), max(sha1(digest)) FROM kept WHERE customer % 3 = {rest} GROUP BY day"
            for rest in range(3)
        ]
    ),
}


def write_tables(spark: SparkSession, folder: Path) -> None:
    """In the column skewed_customer, one customer has three orders in five."""
    customer = f"pmod(hash(id), {CUSTOMERS})"
    spark.range(0, ORDERS, 1, FILES).selectExpr(
        f"{customer} AS customer",
        f"if(id % 5 < 3, 0, {customer}) AS skewed_customer",
        "pmod(hash(id, 1), 365) AS day",
        "pmod(hash(id, 2), 100000) AS cents",
        "md5(string(id)) AS note",
    ).write.parquet(str(folder / "orders"))
    customers = spark.range(0, CUSTOMERS, 1, FILES).selectExpr(
        "id", "id % 25 AS region", "md5(string(-id)) AS name"
    )
    customers.write.parquet(str(folder / "customers"))


def run(spark: SparkSession, folder: Path, query: Query) -> None:
    for name in ("orders", "customers"):
        spark.read.parquet(str(folder / name)).createTempView(name)
    for statement in query.statements:
        spark.sql(statement).write.format("noop").mode("overwrite").save()


def main(folder: Path, name: str = "", executors: str = "", fix: str = "") -> None:
    builder = SparkSession.builder.appName(name or "tables")
    if not name:
        with (
            builder.master("local[2]")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .getOrCreate() as spark
        ):
            write_tables(spark, folder)
        return
    query = QUERIES[name]
    (folder / "events").mkdir(exist_ok=True)
    properties = (
        COMMON
        | {"spark.eventLog.dir": str(folder / "events")}
        | query.properties
        | (query.fix if fix else {})
    )
    with builder.master(f"local-cluster[{executors},1,2048]").config(map=properties).getOrCreate() as spark:
        run(spark, folder, query)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
