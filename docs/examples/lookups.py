"""A Spark job of 24 tasks. Each waits as if for a remote store, so more task slots help even on a small machine."""

import time

from pyspark import SparkContext


def look_up(key: int) -> int:
    time.sleep(1.5)
    return key


with SparkContext(appName="lookups") as spark:
    print("The total is", spark.parallelize(range(24), 24).map(look_up).sum())
