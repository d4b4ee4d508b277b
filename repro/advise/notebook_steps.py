"""The steps of the your-job notebook. They prepare the tables that `repro.fit` and `repro.recommend` take."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pandas as pd

from repro.advise.loading import Prices, price_candidates, with_cluster_terms
from repro.advise.models.fitted import Fitted
from repro.advise.plan.advice import Advice, advise, predict_with_intervals
from repro.advise.plan.candidates import candidates_from_grid
from repro.advise.plan.question import Question as BaseQuestion
from repro.advise.plan.recommendation import why_none_is_recommended
from repro.advise.plan.todays_speed import at_todays_speed
from repro.advise.report.display import say
from repro.advise.report.job_words import cluster_text
from repro.errors import AssumptionWarning, InputError
from repro.tables.columns import match_name
from repro.tables.default_features import usual_features
from repro.tables.interpreting import interpret


def select_runs(
    runs: pd.DataFrame,
    target: str,
    features: Sequence[str] | None = None,
    job: str | None = None,
    *,
    choices: Mapping[str, Any] | None = None,
    nodes: str | None = None,
) -> tuple[pd.DataFrame, str, list[str]]:
    """Select one job's runs, and find the table's own spelling of the target and the features.

    Args:
        runs: the runs table.
        target: the column to predict, in any case. If it is a running time, `runtime_s` becomes its seconds.
        features: the columns to predict it from. With none, the default ones are used, with a warning.
        job: which job. With None, the one with the most runs is taken, with a warning if there are several.
        choices: the values that will be asked about. Their columns are added to the default features.
        nodes: the column that counts the nodes. The returned table remembers it.

    Returns:
        The job's runs that have every feature, the target, and the features. If a scheduled job's speed has
        changed, the times of its earlier runs are scaled to today's, with a warning.

    Raises:
        InputError: a column or the job is unknown.

    Example:
        runs, target, features = select_runs(load("runs.csv"), "minutes", ["workers"])
    """
    also = list(choices or {})
    if nodes:
        nodes = match_name(nodes, runs.columns)
        also.append(nodes)
    runs = interpret(runs, nodes=nodes)
    if not job and "job" in runs and runs["job"].nunique() > 1 and "job" not in (features or []):
        job = runs["job"].value_counts().idxmax()
        warnings.warn(
            f'These are runs of {runs["job"].nunique()} jobs. "{job}" has the most, so it is taken. '
            "Set job to take another.",
            AssumptionWarning,
            stacklevel=2,
        )
    try:
        question = BaseQuestion.about(runs, target, features or (), job, also=also)
    except InputError:
        if features or not usual_features(runs):
            raise
        # Nothing may have varied, and the runs then still tell the time of their one setting.
        question = BaseQuestion.about(runs, target, (), job, also=[*also, *usual_features(runs)])
    target = question.target
    question = at_todays_speed(question)
    with suppress(InputError):  # the target need not be a time
        question = question.in_seconds()
    return question.own, target, question.features


def instance_types_in(prices: Prices) -> pd.DataFrame | None:
    """Read what a user's price list says of its instance types.

    Args:
        prices: as for `repro.with_prices`.

    Returns:
        The argument `instance_types` for `repro.fit`. It is None unless `prices` is a table or a file.
    """
    return with_cluster_terms(_question_of(pd.DataFrame(), []), prices, None).instance_types


def candidates_for(
    runs: pd.DataFrame,
    features: Sequence[str],
    choices: Mapping[str, Any] | None = None,
    *,
    instance_types: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Combine some chosen values with each setting that the other features had in the succeeded runs.

    Args:
        runs: one job's runs.
        features: the columns of the candidates.
        choices: a value, or a list of values, for any of the features. If it does not give the size of the
            input, that is the largest that was run.
        instance_types: the list in which a pattern such as "m6i.*" is looked up. The default is EC2's.

    Returns:
        A row for each candidate.

    Raises:
        InputError: the choices do not suit the features, or make too many candidates.

    Example:
        candidates = candidates_for(runs, ["input_gb", "nodes"], {"nodes": [2, 4, 8]})
    """
    return candidates_from_grid(_question_of(runs, features, instance_types), choices or {})


def priced(candidates: pd.DataFrame, runs: pd.DataFrame, prices: Prices = None) -> tuple[pd.DataFrame, str]:
    """Price candidates as `repro.with_prices` does, whatever the runs call their nodes and instance types.

    Args:
        candidates: has the features.
        runs: the job's runs. They give the nodes or the instance type if that never varied.
        prices: as for `repro.with_prices`. With None, a column `cluster_usd_per_hour` is used if there is one.

    Returns:
        The candidates with `cluster_usd_per_hour`, and the words that name the source of the prices. If no
        prices are given and none are found, a warning says why, and these are the candidates as they were and "".

    Raises:
        InputError: `prices` is given and cannot be used.
    """
    question = _question_of(runs, [name for name in candidates if name in runs])
    try:
        result = price_candidates(question, candidates, prices)
    except InputError as error:
        if prices is not None:
            raise
        warnings.warn(
            f"There are no costs, so the fastest comes first. {error}", AssumptionWarning, stacklevel=2
        )
        return candidates, ""
    return result.table, result.source


def decision(
    ranked: pd.DataFrame, runs: pd.DataFrame, features: Sequence[str], deadline_s: float | None = None
) -> str:
    """Put the first row of a ranking in words.

    Args:
        ranked: the result of `repro.recommend`.
        runs: the job's runs. They give the nodes or the instance type if that never varied.
        features: the columns that describe a candidate.
        deadline_s: the deadline that `repro.recommend` was given.

    Returns:
        Sentences that name the first candidate, say why it is not recommended if it is not, and say what is assumed.
    """
    first = ranked.astype(object).iloc[0]
    label = "The recommended cluster" if pd.notna(first["cost_usd"]) else "The fastest"
    objection = why_none_is_recommended(ranked, deadline_s)
    if objection:
        label = f"{objection} The nearest"
    sentences = [f"{label}: {cluster_text(first, features, runs)}."]
    if len(ranked) == 1:
        sentences.append("It is the only candidate. To compare it with others, name them in choices.")
    if pd.notna(first["assumed"]):
        sentences.append(f"No run shows the effect of {first['assumed']} there, so it is assumed.")
    return " ".join(sentences)


@contextmanager
def if_the_runs_allow(step: str) -> Iterator[None]:
    """Let a notebook go on past a step that raises an `InputError`, and show the reason in its place.

    Args:
        step: the step's name, such as "The test".

    Returns:
        The object for a `with` statement.

    Example:
        with if_the_runs_allow("The test"):
            show(fitted.cross_validate())
    """
    try:
        yield
    except InputError as error:
        say(f"{step} is left out. {error}")


def _question_of(
    runs: pd.DataFrame, features: Sequence[str], instance_types: pd.DataFrame | None = None
) -> BaseQuestion:
    return BaseQuestion(runs, "runtime_s", list(features), job=None, instance_types=instance_types)


class ExplainedAdvice(NamedTuple):
    """The result of `Question.advice`.

    Attributes:
        ranked: the candidates, best first.
        prices: the words that name the source of the prices, or "" if there are no prices.
        sentence: names the best candidate, and gives the source of the prices or why there are none.
    """

    ranked: pd.DataFrame
    prices: str
    sentence: str


class Question(BaseQuestion):
    """A question about one job, with a method for each step of the notebook. `Question.about` makes one.

    Attributes:
        runs: the runs table. It includes other jobs' runs, from which some models borrow.
        own: the job's own runs.
        target: the column to predict.
        features: the columns to predict it from.
        job: the job's name, or None if all the runs are of one job.

    Example:
        question = Question.about(load("runs.csv"), "runtime_s", ["nodes", "input_gb"])
        candidates = question.candidates({"input_gb": 500})
        show(question.predictions(question.fit(), candidates))
    """

    def candidates(self, grid: Mapping[str, Any]) -> pd.DataFrame:
        """Combine the grid's values with each setting that the other features had in the succeeded runs.

        Args:
            grid: a value, or a list of values, for any of the features. If it does not give the size of the
                input, that is the largest that was run.

        Returns:
            A row for each candidate.

        Raises:
            InputError: the grid does not suit the features, or makes too many candidates.

        Example:
            candidates = question.candidates({"nodes": [2, 4, 8], "input_gb": 500})
        """
        return candidates_from_grid(self, grid)

    def predictions(self, fitted: Fitted, configs: pd.DataFrame, level: float = 0.9) -> pd.DataFrame:
        """Predict the target of each configuration, with the interval of one run.

        Args:
            fitted: the model, from `fit`.
            configs: the configurations, from `candidates`.
            level: the share of runs that the interval should hold.

        Returns:
            A copy of `configs` with the columns `predicted`, `low` and `high`, in the target's unit.

        Example:
            show(question.predictions(question.fit("auto"), candidates))
        """
        return predict_with_intervals(self, fitted, configs, level)

    def advice(
        self,
        model: str,
        candidates: pd.DataFrame,
        deadline_s: float | None,
        prices: str | float | None,
        nodes: str | None,
    ) -> ExplainedAdvice:
        """Rank the candidates as well as the runs allow.

        The cheapest comes first. Without prices the fastest does, and if the target is not a running time,
        the candidate with the lowest prediction does.

        Args:
            model: a model's name, as for `repro.fit`.
            candidates: the configurations, from `candidates`.
            deadline_s: the longest that the job may take, in seconds, or None.
            prices: the price of any node in USD an hour, a file of prices, or "aws" for today's. With None,
                a column `cluster_usd_per_hour` is used if there is one, and else the built-in list.
            nodes: the feature that counts the nodes, or None if it is called `nodes`.

        Returns:
            The ranked candidates, the source of the prices, and a sentence for the reader.

        Raises:
            InputError: `deadline_s`, `prices` or `nodes` is given and cannot be used.

        Example:
            say(question.advice("auto", candidates, 600, 0.10, None).sentence)
        """
        try:
            self.in_seconds()
        except InputError as error:
            if deadline_s or prices or nodes:
                raise
            ranked = self.predictions(self.fit(model), candidates).sort_values("predicted")
            return self._explain(ranked, f"The lowest {self.target}", note=str(error))

        try:
            priced = price_candidates(self, candidates, prices, nodes)
        except InputError as error:
            if prices or nodes:
                raise
            advice = advise(self, candidates, model=model, goal="fastest", deadline_s=deadline_s)
            return self._explain(advice.ranked, _label(advice, "The fastest"), note=str(error))

        question = with_cluster_terms(self, prices, nodes)
        advice = advise(question, priced.table, model=model, deadline_s=deadline_s)
        label = _label(advice, "The recommended cluster")
        return self._explain(
            advice.ranked, label, note=f"Prices: {priced.source}.", price_source=priced.source
        )

    def _explain(
        self, ranked: pd.DataFrame, label: str, note: str, price_source: str = ""
    ) -> ExplainedAdvice:
        best = ", ".join(f"{name} {ranked[name].iloc[0]}" for name in self.features)
        assumed = ranked["assumed"].fillna("").iloc[0] if "assumed" in ranked else ""
        if assumed:
            note = f"No run shows the effect of {assumed} there, so it is assumed. {note}"
        return ExplainedAdvice(ranked, price_source, f"{label}: {best}. {note}")


def _label(advice: Advice, if_recommended: str) -> str:
    return f"{advice.objection} The nearest" if advice.objection else if_recommended
