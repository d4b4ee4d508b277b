"""What an engineer would predict with a spreadsheet. Each rule gives a time, in seconds, for a split's test runs."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from benchmarks.validation.data_splits import Split

Rule = Callable[[Split], np.ndarray]


def straight_line(split: Split) -> np.ndarray:
    """time = a + b x + ..., by least squares over the features."""
    return _least_squares(split.train[split.features], split.train["runtime_s"], split.test[split.features])


def power_law(split: Split) -> np.ndarray:
    """time = a x^b ..., by least squares on the logarithms of the features."""
    return _power_law(split.train[split.features], split.train["runtime_s"], split.test[split.features])


def no_change(split: Split) -> np.ndarray:
    """The median time of the training runs that differ only in their nodes."""
    return _median_at_same_setting(split, split.train["runtime_s"])


def inverse_nodes(split: Split) -> np.ndarray:
    """The same node-seconds as the training runs that differ only in their nodes."""
    node_seconds = _median_at_same_setting(split, split.train["runtime_s"] * split.train["nodes"])
    return node_seconds / split.test["nodes"].to_numpy()


def total_vcpus(split: Split) -> np.ndarray:
    """A power law in the cluster's number of vCPUs."""
    train, test = ((runs["nodes"] * runs["vcpus"]).to_frame("total") for runs in (split.train, split.test))
    return _power_law(train, split.train["runtime_s"], test)


def vcpus_and_memory(split: Split) -> np.ndarray:
    """A power law in the nodes, and in the vCPUs and the memory of one node."""
    columns = ["nodes", "vcpus", "memory_gib"]
    return _power_law(split.train[columns], split.train["runtime_s"], split.test[columns])


INPUT_RULES: dict[str, Rule] = {"straight line": straight_line, "power law": power_law}
CLUSTER_RULES: dict[str, Rule] = {"no change": no_change, "1 / nodes": inverse_nodes}
MACHINE_RULES: dict[str, Rule] = {"total vCPUs": total_vcpus, "vCPUs and memory": vcpus_and_memory}


def _least_squares(train: pd.DataFrame, y: pd.Series, test: pd.DataFrame) -> np.ndarray:
    # Without a common scale, the solver takes a feature of 0.001 beside one of 10^8 for rounding error.
    scale = train.abs().max().replace(0, 1)
    return LinearRegression().fit(train / scale, y).predict(test / scale)


def _power_law(train: pd.DataFrame, runtime_s: pd.Series, test: pd.DataFrame) -> np.ndarray:
    """A feature that can be 0 has no logarithm, so it enters as it is."""
    both = pd.concat([train, test])
    logs = both.apply(lambda values: np.log(values) if values.min() > 0 else values)
    return np.exp(_least_squares(logs[: len(train)], np.log(runtime_s), logs[len(train) :]))


def _median_at_same_setting(split: Split, values: pd.Series) -> np.ndarray:
    """For each test run, the median of `values` over the training runs that differ from it only in their nodes."""
    others = [name for name in split.features if name != "nodes"]
    if not others:
        return np.full(len(split.test), values.median())
    medians = split.train[others].assign(median=values).groupby(others, as_index=False).median()
    return split.test[others].merge(medians, how="left")["median"].to_numpy()
