"""The answer about one job: its candidates ranked, beside today's cluster. The commands and the page only show it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from repro.advise.models.assumptions import SAME_VALUE
from repro.advise.models.fitted import Fitted
from repro.advise.models.history import History, features_with, succeeded_runs
from repro.advise.plan.deadline_outlook import Forecast, is_long_enough
from repro.advise.plan.prices import driver_nodes, held_share
from repro.advise.plan.question import Deadline, deadline_in_seconds, has_few_sizes
from repro.advise.plan.recommendation import MIN_SUCCESS_CHANCE, why_none_is_recommended
from repro.advise.words import chance_text, cluster_text, duration_text, input_text, usd_text, value_text
from repro.cost import job_cost
from repro.tables.columns import PRICE
from repro.tables.meanings import column_with, is_amount
from repro.tables.roles import Role
from repro.tables.values import statuses

# What `Answer.table` adds to the columns of `repro.recommend`.
ANSWER_COLUMNS = [
    "untried",
    "recommended",
    "choice",
    "saving_usd",
    "misses_on",
    "today",
    "month_usd",
    "today_misses_on",
    "last_run",
]
DEFAULT_RUNS_PER_MONTH = 30
# With a larger ratio between the bounds of its interval, a candidate cannot be told from the others.
MAX_WIDTH = 4
MIN_RELIABLE_CHANCE = 0.9  # of success. If runs fail more often, one on another cluster settles nothing
MAX_SEARCHED = 20  # of the best candidates, for a run to make
MIN_SAVING = 0.005  # a smaller share of today's cost is no saving
MAX_PRICED_INPUTS = 14  # of the recent inputs, this many stand for all
LARGER_INPUT = 1.25  # the step at which a cluster's sensitivity to its input is taken


@dataclass(frozen=True, eq=False, repr=False)
class _Decision:
    """A ranking of one job's candidates, and what can be said from that alone. `Answer` describes the fields."""

    ranked: pd.DataFrame
    runs: pd.DataFrame
    features: list[str]
    deadline_s: float | None

    def _headline(self, confidence: float | None = None) -> str:
        """Name the first candidate with its time. If it is not recommended, first say why, or which run would tell."""
        row = self._first if self._trial is None else self._trial
        cluster = self._cluster_text(row)
        size = input_text(row, self.features, self.runs)
        for_input = f" for {size}" if size else ""
        time = f"about {duration_text(row['predicted_s'])}"
        deadline = self.deadline_s and f"your {duration_text(self.deadline_s)}"
        if self._trial is not None:
            against = f", against {deadline}" if deadline else ""
            time = _interval_text(row) or time
            return f"Cannot tell yet: make one run on {cluster}. It may take {time}{for_input}{against}."
        if objection := why_none_is_recommended(self.ranked, self.deadline_s, confidence):
            return f"{objection} The nearest is {cluster}: {time}{for_input}."
        within = f", within {deadline}" if deadline else ""
        return f"{cluster}: {time}{for_input}{within}."

    def _untried_text(self) -> list[str]:
        names = self._untried(self._first)
        if not names or self._trial is not None:
            return []
        subject = names[0] if len(names) == 1 else "setting"
        if set(names) <= set(features_with(self.runs, names, Role.NODES, Role.CORES)):
            subject = "size"
        interval = _interval_text(self._first)
        return [
            f"That {subject} is untried{interval and f', so it may take {interval}'}. One run on it settles that."
        ]

    def _untried(self, candidate: pd.Series) -> list[str]:
        """Name the features in which a candidate is beyond the job's succeeded runs, or whose effect is assumed."""
        runs = self._succeeded
        assumed = candidate["assumed"].split(", ") if pd.notna(candidate["assumed"]) else []
        counters = features_with(runs, self.features, Role.NODES)

        def is_untried(name: str) -> bool:
            if not is_amount(runs[name]) or (name in counters and has_few_sizes(runs, name)):
                return not (runs[name] == candidate[name]).any()
            margin = SAME_VALUE * abs(candidate[name])
            return not runs[name].min() - margin <= candidate[name] <= runs[name].max() + margin

        return [name for name in self.features if name in assumed or is_untried(name)]

    def _cluster_text(self, candidate: pd.Series) -> str:
        return cluster_text(candidate, self.features, self.runs)

    @cached_property
    def _trial(self) -> pd.Series | None:
        """The untried candidate that must be run before any can be chosen, if there is one."""
        ranked = self.ranked
        if self.deadline_s is None:
            is_open = (ranked.index == ranked.index[0]) & ~(ranked["high_s"] <= MAX_WIDTH * ranked["low_s"])
        else:  # it would do, but for the width of its interval
            is_open = ranked["predicted_s"] <= min(self.deadline_s, self._first["predicted_s"])
            is_open &= not ranked["meets_deadline"].any()
        rows = _rows(ranked[is_open & (ranked["success_chance"] >= MIN_RELIABLE_CHANCE)].head(MAX_SEARCHED))
        return next(filter(self._untried, rows), None)

    @cached_property
    def _first(self) -> pd.Series:
        return _rows(self.ranked.head(1))[0]

    @cached_property
    def _succeeded(self) -> pd.DataFrame:
        return succeeded_runs(self.runs)


@dataclass(frozen=True, eq=False)
class Answer(_Decision):
    """What `repro.ask` returns. Printed, it is the answer in a few sentences.

    Attributes:
        job: the job's name, or None.
        runs: its runs, as they were measured.
        features: the columns that describe a candidate.
        fitted: the model that ranked the candidates.
        ranked: all the candidates, best first, with the columns of `repro.recommend`. If the target is no running time,
            they have `predicted`, `low` and `high` instead.
        goal: "cheapest", "fastest" or, for such a target, "lowest".
        deadline_s: the deadline, or None.
        confidence: the chance of meeting it that a candidate needed.
        billing: "second" or "hour".
        prices: the words that name the source of the prices, or "" if there are none.
        today: today's cluster as a row like those of `ranked`, or None if it is not known.
        runs_per_month: how often the job runs, or None if that is not known. It is then taken to run 30 times.
        warnings: the text of each warning that was given.
    """

    job: str | None
    fitted: Fitted
    goal: str
    confidence: float
    billing: str
    prices: str
    today: pd.Series | None
    runs_per_month: float | None
    warnings: list[str]

    def __repr__(self) -> str:
        return "\n".join([*self.sentences(), *self.doubts()])

    @cached_property
    def best(self) -> pd.Series:
        """The first row of `table`. Its whole numbers stay whole."""
        return self.table(1).astype(object).iloc[0]

    @cached_property
    def history(self) -> History:
        """The job's runs by date."""
        recent = self.fitted.recents.get(self.fitted.own_job)
        is_same = recent is not None and recent.history.features == self.features
        return recent.history if recent and is_same else History.of(self.runs, self.features)

    def table(self, count: int = 10) -> pd.DataFrame:
        """List the best candidates. The columns are the same for any job, except for its features.

        Args:
            count: how many.

        Returns:
            The columns of `ranked`, `job`, and those that docs/your_job.md describes. What is not known is blank.
        """
        rows = self.ranked.head(count).drop(columns="job", errors="ignore")
        rows["job"] = self.job
        if self.goal == "lowest":
            return rows
        others = [
            name for role in (Role.NODES, Role.MACHINE, Role.SIZE) if (name := column_with(self.runs, role))
        ]
        todays = History.of(self.runs, others).today
        rows = rows.assign(**{name: todays.get(name) for name in others if name not in rows})
        if PRICE not in rows:
            rows.insert(rows.columns.get_loc("predicted_s"), PRICE, np.nan)
        candidates = _rows(rows)
        is_recommended = self._trial is None and not why_none_is_recommended(self.ranked, self.deadline_s)
        return rows.assign(
            untried=[", ".join(self._untried(row)) or None for row in candidates],
            recommended=[is_recommended and position == 0 for position in range(len(rows))],
            choice=[self._cluster_text(row) for row in candidates],
            saving_usd=[self._todays_month_usd - self.month_usd(row) for row in candidates],
            misses_on=[self._misses_on(row) for row in candidates],
            today=None if self.today is None else self._cluster_text(self.today),
            month_usd=self._todays_month_usd,
            today_misses_on=None if self.today is None else self._misses_on(self.today),
            last_run=None if self.history.dates is None else self.history.name_of(-1),
        )

    def month_usd(self, cluster: pd.Series) -> float:
        """Price a month on a cluster, at the recent inputs and with the recent share of failed tries."""
        if pd.isna(cluster["cost_usd"]):
            return np.nan
        run_usd = cluster["cost_usd"]
        inputs = self.history.month_inputs
        if len(inputs) and self._is_for_todays_input:
            count = min(len(inputs), MAX_PRICED_INPUTS)
            inputs = inputs.iloc[((np.arange(count) + 0.5) * len(inputs) / count).astype(int)]
            run_usd = job_cost(self._predict(cluster, inputs), cluster[PRICE], self.billing).mean()
        runs = DEFAULT_RUNS_PER_MONTH if self.runs_per_month is None else self.runs_per_month
        return float(runs * run_usd * self._time_with_failures)

    def sentences(self) -> list[str]:
        """Say which cluster to take, what that costs, and how long it will do."""
        if self.goal == "lowest":
            best = self.best
            cluster = self._cluster_text(best)
            return [f"{cluster}: the lowest {self.fitted.target}, about {value_text(best['predicted'])}."]
        first = self._headline(self.confidence)
        return list(filter(None, [first, self._cost_text(), self._date_text()]))

    def doubts(self) -> list[str]:
        """Say why the reader should not rely on those sentences yet."""
        doubts = [] if self.goal == "lowest" else self._untried_text()
        if self.today is not None and not self.is_todays(self.best):
            best = self.best
            if pd.notna(best["untried"]) and best["saving_usd"] > 0 and self._trial is None:
                slow_usd = job_cost(np.nan_to_num(best["high_s"]), best[PRICE], self.billing)
                if slow_usd >= self.today["cost_usd"]:
                    doubts.append("At the slow end of that range, it saves nothing.")
            if set(self._untried(self.today)) - set(self.history.sizes):
                doubts.append(
                    "No run shows today's cluster at this input, so the saving is an extrapolation."
                )
        doubts += self._break_even_text()
        return doubts + [doubt for recent in self.fitted.recents.values() for doubt in recent.doubts]

    def is_todays(self, cluster: pd.Series) -> bool:
        """Tell whether a candidate is today's cluster."""
        return self.today is not None and list(self.today[self.features]) == list(cluster[self.features])

    def _cost_text(self) -> str:
        best = self.best
        if not self.prices:
            return ""
        if self._trial is not None:
            return f"That run costs about {usd_text(self._trial['cost_usd'])}."
        if self.runs_per_month == 0:
            return f"A run costs {usd_text(best['cost_usd'])}. The job has not run since {self.history.name_of(-1)}."
        rate = f" of {DEFAULT_RUNS_PER_MONTH} runs" if self.runs_per_month is None else ""
        text = (
            f"A run costs {usd_text(best['cost_usd'])}, and a month{rate} {usd_text(self.month_usd(best))}."
        )
        if self.is_todays(best) and best["saving_usd"] == 0:
            return f"{text} That is today's cluster."
        if self.today is None or pd.isna(best["saving_usd"]):
            return text
        today = f"today's {best['today']}, which takes {duration_text(self.today['predicted_s'])}"
        if self.deadline_s and not self.today["meets_deadline"] and pd.notna(self.today["deadline_chance"]):
            today += f" and has a chance of {chance_text(self.today['deadline_chance'])} to be in time"
        saving_usd = best["saving_usd"]
        if abs(saving_usd) <= MIN_SAVING * best["month_usd"]:
            return f"{text} That is as much as on {today}."
        text += (
            f" That is {usd_text(abs(saving_usd))} {'less' if saving_usd > 0 else 'more'} than on {today}."
        )
        is_better = (
            saving_usd < 0
            and self.goal == "cheapest"
            and (not self.deadline_s or self.today["meets_deadline"])
        )
        return f"{text} So keep that if you can." if is_better else text

    def _break_even_text(self) -> list[str]:
        """For a type of machine that was never run, say at which speed it costs as much as one that was."""
        machine = column_with(self.runs, Role.MACHINE)
        if machine is None or machine not in self.features or self.goal != "cheapest":
            return []
        is_known = self.ranked[machine].isin(self._succeeded[machine])
        rivals = _rows(self.ranked[is_known].head(1))
        rivals += [] if self.today is None else [self.today]
        if is_known.all() or not rivals or not self.ranked[PRICE].gt(0).all():
            return []
        new = self.ranked[~is_known].astype(object).iloc[0]
        slower = rivals[0][PRICE] / new[PRICE] - 1
        new_text, rival_text = map(self._cluster_text, (new, rivals[0]))
        condition = (
            f"unless it is over {slower:.0%} slower"
            if slower > 0
            else f"only if it takes {-slower:.0%} less time"
        )
        return [f"{new_text} is cheaper than {rival_text} {condition}."]

    def _date_text(self) -> str:
        best = self.best
        if not best["recommended"] or pd.isna(best["misses_on"]):
            return ""
        return f"The job is growing: on this cluster, a typical run misses the deadline from about {best['misses_on']}."

    @cached_property
    def _todays_month_usd(self) -> float:
        if self.today is None:
            return np.nan
        month_usd = self.month_usd(self.today)
        nodes = self.history.runs.reindex(columns=["nodes"])["nodes"].iloc[-1]
        drivers = driver_nodes(self.runs)
        workers_share = nodes / (nodes + drivers) if drivers and pd.notna(nodes) else 1
        return month_usd * (1 - workers_share * (1 - held_share(self.history.runs)))

    @cached_property
    def _is_for_todays_input(self) -> bool:
        return all((self.ranked[name] == self.history.today.get(name)).all() for name in self.history.sizes)

    @cached_property
    def _time_with_failures(self) -> float:
        """The billed time of a run of the last month, failed tries included, over that of one that succeeded."""
        history = self.history
        if not history.spans_days:
            return 1
        runs = history.runs.iloc[history.last_month[0] :]
        runs = runs[(statuses(runs) != "incomplete").to_numpy()]
        ratio = runs["runtime_s"].sum() / len(history.last_month) / succeeded_runs(runs)["runtime_s"].mean()
        return max(ratio, 1) if pd.notna(ratio) else 1

    @cached_property
    def _forecast(self) -> Forecast | None:
        return Forecast(self.history) if is_long_enough(self.history) else None

    def _misses_on(self, cluster: pd.Series) -> str | None:
        """The day from which a typical run on a cluster misses the deadline, if the runs show one."""
        if self.deadline_s is None or not self.history.spans_days or not self._is_for_todays_input:
            return None
        is_unlikely = (
            cluster["deadline_chance" if self.is_todays(cluster) else "success_chance"] < MIN_SUCCESS_CHANCE
        )
        if cluster["predicted_s"] > self.deadline_s or is_unlikely:
            return self.history.name_of(-1)
        if self._forecast is None or not set(self.features) <= set(self.history.today):
            return None
        inputs = pd.DataFrame(
            {name: cluster[name] * np.array([1, LARGER_INPUT]) for name in self.history.sizes}, [0, 1]
        )
        seconds = self._predict(cluster, inputs)
        todays_seconds = self._predict(pd.Series(self.history.today), inputs)
        growth, todays_growth = np.log([seconds[1] / seconds[0], todays_seconds[1] / todays_seconds[0]])
        sensitivity = growth / todays_growth if todays_growth > SAME_VALUE else 1
        date = self._forecast.misses_on(self.deadline_s, seconds[0] / todays_seconds[0], sensitivity)
        return None if date is None else f"{date:%Y-%m-%d}"

    def _predict(self, cluster: pd.Series, inputs: pd.DataFrame) -> np.ndarray:
        """Predict a cluster's time for other inputs."""
        settings = {name: cluster[name] for name in self.features if name not in inputs}
        with warnings.catch_warnings(action="ignore"):  # those about this cluster have been given
            return self.fitted.predict(inputs.reset_index(drop=True).assign(**settings))


def decision(
    ranked: pd.DataFrame, runs: pd.DataFrame, features: Sequence[str], deadline_s: Deadline = None
) -> str:
    """Put the first row of a ranking in words, as the commands do.

    Args:
        ranked: the result of `repro.recommend`.
        runs: the job's runs.
        features: the columns that describe a candidate.
        deadline_s: the deadline that `repro.recommend` was given.

    Returns:
        Sentences that name the first candidate, say why it is not recommended if it is not, and say what is untried.
    """
    decided = _Decision(ranked, runs, list(features), deadline_in_seconds(deadline_s, runs))
    return " ".join([decided._headline(), *decided._untried_text()])


def _interval_text(candidate: pd.Series) -> str:
    if pd.isna(candidate["high_s"]):
        return ""
    return f"{duration_text(candidate['low_s'])} to {duration_text(candidate['high_s'])}"


def _rows(table: pd.DataFrame) -> list[pd.Series]:
    """List a table's rows. Their whole numbers stay whole."""
    return [row for _, row in table.astype(object).iterrows()]
