"""What the properties of a Spark application say about its settings and its cluster.

Only numbers, a Databricks cluster's name and its type of node are kept, so no secret can reach the runs table.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from repro.collect.logs.hadoop_conf import number
from repro.collect.logs.spark_schema import SHUFFLE_PARTITIONS
from repro.collect.logs.streams import MIB

# Each column's property.
PARAMETERS = {
    "executor_cores": "spark.executor.cores",
    "executor_memory_mb": "spark.executor.memory",
    "shuffle_partitions": SHUFFLE_PARTITIONS,
    "parallelism": "spark.default.parallelism",
}
PYTHON_COMMAND = re.compile(r"pyspark-shell|\.py(\s|$)")
DATABRICKS_TAG = "spark.databricks.clusterUsageTags."
RENTED_CLUSTER = re.compile(r"^spark\.(databricks\.clusterUsageTags|emr|dataproc|glue)\.|EMR_CLUSTER_ID")
NODE_TYPE = re.compile(r"[\w.-]{1,40}")


@dataclass(frozen=True)
class Environment:
    """The properties with which an application started.

    Attributes:
        parameters: the values of `PARAMETERS` by column.
        shuffle_partitions: that property as text, or "" if it is not set.
        task_cpus: the number of cores that each task takes.
        uses_python: whether this is PySpark.
        is_dynamic: whether dynamic allocation, or Databricks' autoscaling, is on.
        is_on_kubernetes: whether the executors are pods.
        is_client_mode: whether the driver is known to run outside the cluster.
        has_driver_node: whether a service rents it a machine for the driver, or as the cluster's primary.
        databricks_cluster: the name of its Databricks cluster, or "" if it has none.
        instance_type: the type of that cluster's workers.
    """

    parameters: dict[str, float | None] = field(default_factory=dict)
    shuffle_partitions: str = ""
    task_cpus: float = 1
    uses_python: bool = False
    is_dynamic: bool = False
    is_on_kubernetes: bool = False
    is_client_mode: bool = False
    has_driver_node: bool = False
    databricks_cluster: str = ""
    instance_type: str | None = None

    @classmethod
    def from_event(cls, event: Mapping[str, Any]) -> Self:
        """Read a SparkListenerEnvironmentUpdate."""
        spark = {name: str(value) for name, value in dict(event.get("Spark Properties") or {}).items()}
        system = dict(event.get("System Properties") or {})
        master = spark.get("spark.master", "")
        has_kubernetes_properties = any(name.startswith("spark.kubernetes.") for name in spark)
        node_type = spark.get(f"{DATABRICKS_TAG}clusterNodeType", "")
        return cls(
            parameters={column: number(spark.get(name, ""), unit=MIB) for column, name in PARAMETERS.items()},
            shuffle_partitions=spark.get(SHUFFLE_PARTITIONS, ""),
            task_cpus=number(spark.get("spark.task.cpus", "")) or 1,
            uses_python=(
                spark.get("spark.yarn.isPython") == "true"
                or spark.get("spark.kubernetes.resource.type") == "python"
                or PYTHON_COMMAND.search(system.get("sun.java.command", "")) is not None
            ),
            is_dynamic=(
                number(spark.get("spark.dynamicAllocation.enabled", "")) == 1
                or spark.get(f"{DATABRICKS_TAG}clusterScalingType") == "autoscaling"
            ),
            is_on_kubernetes=master.startswith("k8s:") if master else has_kubernetes_properties,
            is_client_mode=spark.get("spark.submit.deployMode") == "client" or master == "yarn-client",
            has_driver_node=not master.startswith("local")
            and any(map(RENTED_CLUSTER.search, [*spark, *system])),
            databricks_cluster=spark.get(f"{DATABRICKS_TAG}clusterName", ""),
            instance_type=node_type if NODE_TYPE.fullmatch(node_type) else None,
        )
