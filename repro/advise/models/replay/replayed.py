"""The fitted model that `repro.replay` returns."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repro.advise.models.assumptions import USER_STACK_LEVEL, Assumption, as_table
from repro.advise.models.fitted import Fitted
from repro.advise.models.replay.findings import Finding, findings
from repro.advise.models.replay.replay_model import SIMULATION, ReplayModel, cache_is_at_risk
from repro.advise.models.replay.scheduling import Scenario, Simulation
from repro.advise.models.replay.task_log import TaskLog
from repro.errors import AssumptionWarning, ExtrapolationWarning, InputError
from repro.tables.values import feature_table, numbers

SIZES = ["cores", "executors", "nodes"]  # of those that a configuration has, the first counts
FEATURES = [*SIZES, "input_bytes"]
MAX_RATIO = 16  # between the asked and the logged cores; beyond it, the replay has hardly been tested
MIN_NOTED_RATIO = 1.1  # an assumption that changes the time or the input by less is not worth a warning
# The sizes to try reach from the logged one over this ratio to the logged one times it,
GRID_RATIO = 8
GRID_STEPS = 13  # in this many steps, less those that round to the same size.

CACHE_RISK = (
    "At some of these sizes the job's cached data may not fit in memory, which can make it many times slower. "
    "In the log it took {fill:.0%} of the memory for caching, on {cores} cores. Those intervals are wider. "
    "Run such a size once before you rely on it."
)
CACHE_OVERFLOWED = (
    "In the log, the job's cached data took {fill:.0%} of the memory for caching, so some was probably computed "
    "again. With more memory the job may be much faster than predicted, and with less much slower. "
    "Replay a run in which it fits."
)
REPARTITIONED = (
    "Some stages had about one task for each core or executor, so their number of tasks is assumed to follow the "
    "cluster. If the job fixes that number, change it with the cluster. The interval covers both cases."
)
NO_ROOM = (
    "At some of these sizes the job cannot run: a barrier stage needs a slot for each of its tasks at once."
)
OTHER_INPUT = (
    "No log has that input_bytes, so every stage's work is assumed to grow in proportion to the input. "
    "A log of a run on such an input would settle it."
)


class Replayed(Fitted):
    """A `Fitted` that predicts `runtime_s` by replaying logs.

    A configuration gives `cores`, `executors` or `nodes`, which are like those of the latest log. It may give
    `input_bytes`, which is otherwise that of the latest log.

    Args:
        runs: a row of the runs table for each log, the latest last.
        logs: the logs, in the same order.

    Attributes:
        log: the latest log.
        runs: the rows of all the logs.
    """

    def __init__(self, runs: pd.DataFrame, logs: Sequence[TaskLog]) -> None:
        self.log = logs[-1]
        runs = runs.reset_index(drop=True)
        for name in SIZES:  # a Hadoop job's row has none of them
            runs[name] = pd.to_numeric(pd.Series([getattr(log, name) for log in logs]))
        X = runs[["cores"]].copy()
        if (runs["input_bytes"] > 0).all():
            X["input_bytes"] = runs["input_bytes"]
        features = list(X)
        X[SIMULATION] = [Simulation(log) for log in logs]
        self._simulation = X[SIMULATION].iloc[-1]
        y = runs["runtime_s"]
        self.runs = runs
        super().__init__("replay", ReplayModel().fit(X, y), X, y, features, job=None, seed=0, runs=runs)

    @property
    def unit(self) -> str:
        """The name of what is rented: "nodes", or "executors" if the log does not tell their machines apart."""
        log = self.log
        if log.executors and (not log.nodes or log.nodes == 1 < log.executors):
            return "executors"
        return "nodes" if log.nodes else "cores"

    def sizes(self) -> list[int]:
        """List the sizes that are worth comparing, in `unit`. The logged one is among them."""
        ratios = np.geomspace(1 / GRID_RATIO, GRID_RATIO, GRID_STEPS)
        sizes = sorted({max(1, round(getattr(self.log, self.unit) * ratio)) for ratio in ratios})
        return [size for size in sizes if self._simulation.can_run(size * self._cores_for_each(self.unit))]

    def count(self, configs: pd.DataFrame, name: str) -> np.ndarray:
        """Count the whole "cores", "executors" or "nodes" that each configuration needs."""
        if name in configs:
            return _positive(configs, name)
        return np.ceil((self._cores(configs) / self._cores_for_each(name)).round(6))

    def findings(self) -> pd.DataFrame:
        """List what is worth changing in the latest log's job, the largest saving first. A healthy job has no row.

        Returns:
            The `kind` of each finding, its `stage`, the `fact` in the log, the `change` that was replayed, the
            `saving_s` that it gave, and the `advice` on how to make it. None holds any text of the log.
        """
        return pd.DataFrame(findings(self._simulation), columns=list(Finding._fields))

    def only_failed(self, configs: Any) -> np.ndarray:
        """Tell which clusters have too few slots for a barrier stage, which can then never start."""
        return np.array([not self._simulation.can_run(cores) for cores in self._cores(as_table(configs))])

    def success_chance(self, configs: Any) -> np.ndarray:
        """Compute the chance that one new run does not fail. It is 0 on such a cluster."""
        return np.where(self.only_failed(configs), 0, super().success_chance(configs))

    def notes(self) -> list[str]:
        """Say that the answer is a replay."""
        return ["The tasks in the job's logs are replayed."]

    def tasks(self) -> pd.DataFrame:
        """List the tasks of the latest log, with their `stage`, `launch_s` since the start, and `duration_s`."""
        stages = self.log.stages
        columns = {
            "stage": np.repeat(np.arange(len(stages)), [len(stage.launch_s) for stage in stages]),
            "launch_s": np.concatenate([stage.launch_s for stage in stages]),
            "duration_s": np.concatenate([stage.duration_s for stage in stages]),
        }
        return pd.DataFrame(columns)

    def _cores_for_each(self, name: str) -> float:
        count = getattr(self.log, name)
        if not count:
            raise InputError(f"The log does not show its {name}. Give the size in {self.unit}, or in cores.")
        return self.log.cores / count

    def _cores(self, configs: pd.DataFrame) -> np.ndarray:
        given = [name for name in SIZES if name in configs]
        if not given:
            raise InputError("Give the size of the cluster as cores, executors or nodes.")
        return _positive(configs, given[0]) * self._cores_for_each(given[0])

    def _checked_configs(self, configs: Any) -> pd.DataFrame:
        asked = as_table(configs)
        table = pd.DataFrame({"cores": self._cores(asked)})
        if table.empty:
            raise InputError("There are no configurations to predict.")
        if "input_bytes" in self.features:
            is_given = "input_bytes" in asked
            table["input_bytes"] = (
                _positive(asked, "input_bytes") if is_given else self._X["input_bytes"].iloc[-1]
            )
        elif "input_bytes" in asked:
            raise InputError("A log does not show the size of its input, so leave out input_bytes.")
        self._check_machines(asked)

        low, high = self._X["cores"].agg(["min", "max"])
        if not table["cores"].between(low / MAX_RATIO, high * MAX_RATIO).all():
            warnings.warn(
                f"A cluster is over {MAX_RATIO} times as large or as small as that of any log. "
                "The prediction is an extrapolation.",
                ExtrapolationWarning,
                stacklevel=USER_STACK_LEVEL - 2,
            )
        return table

    def _check_machines(self, asked: pd.DataFrame) -> None:
        """Otherwise the smallest instance type would seem as fast as the largest, and be recommended."""
        logged_type = self.runs.get("instance_type", pd.Series()).dropna()[-1:]
        has_other_types = len({*asked.get("instance_type", []), *logged_type}) > 1
        given = [name for name in SIZES if name in asked and getattr(self.log, name)]
        ratios = [_positive(asked, name) / getattr(self.log, name) for name in given]
        if not has_other_types and np.allclose(ratios, ratios[0]):
            return
        if has_other_types and "cores" not in asked:
            raise InputError(
                "A replay knows only the machines of its log. To compare instance types, give the cores of each "
                "cluster too."
            )
        warnings.warn(
            f"These machines are not like those of the log. Only their {given[0]} count, and each is assumed to be "
            "as fast as in the log, with as much memory.",
            AssumptionWarning,
            stacklevel=USER_STACK_LEVEL - 1,
        )

    def _assumptions(self, X: pd.DataFrame) -> list[tuple[np.ndarray, Assumption]]:
        rows_by_text: dict[tuple[str, str], list[int]] = {}
        for row, (_, config) in enumerate(X.iterrows()):
            nearest = self.estimator.scenarios(config)[0]
            for feature_and_message in _assumed_in(*nearest):
                rows_by_text.setdefault(feature_and_message, []).append(row)
        return [
            (np.array(rows), Assumption([feature], np.isin(np.arange(len(X)), rows), message))
            for (feature, message), rows in rows_by_text.items()
        ]


def _assumed_in(simulation: Simulation, scenario: Scenario) -> list[tuple[str, str]]:
    """Each feature whose effect the log does not show, with a message that says why."""
    log = simulation.log
    assumed = []
    if not simulation.can_run(scenario.cores):
        assumed.append(("cores", NO_ROOM))
    if cache_is_at_risk(simulation, scenario):
        message = CACHE_OVERFLOWED if log.cache_fill > 1 else CACHE_RISK
        assumed.append(("cores", message.format(fill=log.cache_fill, cores=log.cores)))
    if any(stage.follows_cluster for stage in log.stages):
        fixed_s = simulation.runtime_s(replace(scenario, repartitions=False))
        if _is_notable(fixed_s / simulation.runtime_s(scenario)):
            assumed.append(("cores", REPARTITIONED))
    if _is_notable(scenario.input_ratio):
        assumed.append(("input_bytes", OTHER_INPUT))
    return assumed


def _is_notable(ratio: float) -> bool:
    return abs(math.log(ratio)) > math.log(MIN_NOTED_RATIO)


def _positive(configs: pd.DataFrame, name: str) -> np.ndarray:
    values = numbers(feature_table(configs, [name])[name], "Give a number above 0.")
    if (values <= 0).any():
        raise InputError(f"{name} cannot be {values.min():g}. Give a number above 0.")
    return values
