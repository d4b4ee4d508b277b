"""`repro.ask`, the one function that answers a question about a job, and `repro.fleet` and `repro.review`.

`ask` makes the same calls as the your-job notebook: `select_runs`, `fit`, `candidates_for`, `priced` and `recommend`.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from repro.advise.loading import Prices, instance_types_in, load_runs, priced
from repro.advise.models.fitted import Fitted
from repro.advise.models.fitting import fit
from repro.advise.models.history import History, all_jobs
from repro.advise.models.replay.replayed import FEATURES, Replayed
from repro.advise.plan.answer import ANSWER_COLUMNS, Answer
from repro.advise.plan.prices import units_of_one_price
from repro.advise.plan.question import (
    Deadline,
    candidates_for,
    candidates_from_table,
    configuration,
    deadline_in_seconds,
    in_seconds,
    job_names,
    matching_jobs,
    runs_of_job,
    select_runs,
    without_job_if_feature,
)
from repro.advise.plan.recommendation import ADDED_COLUMNS, predictions, recommend
from repro.advise.report.history_review import review_runs
from repro.cost import require_amount
from repro.errors import (
    AssumptionWarning,
    DataWarning,
    ExtrapolationWarning,
    InputError,
    ReproWarning,
    option,
)
from repro.tables.columns import PRICE, folded
from repro.tables.interpreting import interpret
from repro.tables.meanings import column_with, job_name, run_dates
from repro.tables.roles import Columns, Role
from repro.tables.values import refuse_clash, require_table


def ask(
    runs: pd.DataFrame | str | Path,
    target: str = "runtime_s",
    features: Sequence[str] | None = None,
    *,
    job: str | None = None,
    choices: Mapping[str, Any] | None = None,
    candidates: pd.DataFrame | None = None,
    deadline_s: Deadline = None,
    confidence: float = 0.9,
    goal: str | None = None,
    prices: Prices = None,
    billing: str = "second",
    startup_s: float = 0,
    today: Mapping[str, Any] | None = None,
    runs_per_month: float | None = None,
    model: Any = "auto",
    seed: int = 0,
    nodes: str | None = None,
    columns: Columns = None,
) -> Answer:
    """Choose a cluster for one job, as it is today. `repro recommend`, `report` and `submit` get their answer here.

    Args:
        runs: a runs table, or the path of a table or of logs.
        target: the column to predict. If it is no running time, the candidates are ranked by its lowest value.
        features: the columns to predict it from. The default ones are those that vary, and the count of nodes.
        job: which job, if the runs are of several. A pattern such as "etl*" takes several as one.
        choices: a value, or a list of values, for any of the features. The others keep the settings that were run.
        candidates: the whole table of candidates. `choices` then gives one value of each feature that it names.
        deadline_s: the longest that the job may take: seconds, a time such as "1h", or the name of a column.
        confidence: the chance of meeting the deadline that a candidate needs.
        goal: "cheapest" or "fastest". The default is the cheapest if there are prices.
        prices: as for `with_prices`.
        billing: as for `recommend`.
        startup_s: as for `recommend`.
        today: values of today's cluster, such as {"nodes": 8}, in place of those of the latest runs.
        runs_per_month: how often the job runs, in place of the rate that its dates show.
        model: as for `fit`.
        seed: as for `fit`.
        nodes: as for `fit`.
        columns: as for `read_runs`.

    Returns:
        The answer. Print it, or call its `table`.

    Raises:
        InputError: the runs or an argument cannot be used.

    Example:
        answer = repro.ask("nightly.csv", deadline_s="2h", prices=0.2)
        print(answer, answer.best["saving_usd"])
    """
    with _collected_warnings() as caught:
        runs = _read(runs, columns)
        asked = [*(choices or {}), *(today or {}), *settings_in(candidates, runs)]
        runs, target, features = select_runs(runs, target, features, job, choices=asked, nodes=nodes)
        refuse_clash(features, ANSWER_COLUMNS)
        deadline_s = deadline_in_seconds(deadline_s, runs)
        try:
            in_seconds(runs, target)
            target = "runtime_s"
        except InputError:
            if deadline_s or goal or isinstance(prices, int | float):
                raise

        machines = instance_types_in(prices)
        if candidates is None:
            table = candidates_for(runs, features, choices, instance_types=machines)
        else:
            table = candidates_from_table(runs, features, candidates, choices)
        source = ""
        if target == "runtime_s":
            table, source = _priced_for(goal, table, runs, prices)
        fitted = fit(runs, target, features, model=model, seed=seed, instance_types=machines)

        history = History.of(runs, features)
        todays_row = None
        if target != "runtime_s":
            goal = "lowest"
            ranked = predictions(fitted, table).sort_values("predicted")
        else:
            goal = goal or ("cheapest" if source else "fastest")
            terms: dict[str, Any] = {
                "deadline_s": deadline_s,
                "billing": billing,
                "confidence": confidence,
                "startup_s": startup_s,
            }
            with warnings.catch_warnings():
                if candidates is None and not choices and not isinstance(fitted, Replayed):
                    # The untried sizes are our own idea, and the answer says if it takes one.
                    warnings.simplefilter("ignore", ExtrapolationWarning)
                    warnings.filterwarnings("ignore", ".* would settle it", AssumptionWarning)
                ranked = recommend(fitted, table, goal=goal, **terms)
            todays_row = _today(fitted, ranked, runs, history, today or {}, prices, source, terms)

    if runs_per_month is None:
        runs_per_month = history.runs_per_month(run_dates(all_jobs(runs)))
    require_amount("The runs of a month", runs_per_month or 0)
    return Answer(
        job=job_name(runs),
        runs=runs,
        features=features,
        fitted=fitted,
        ranked=ranked,
        goal=goal,
        deadline_s=deadline_s,
        confidence=confidence,
        billing=billing,
        prices=source,
        today=todays_row,
        runs_per_month=runs_per_month,
        warnings=list(
            dict.fromkeys(str(each.message) for each in caught if issubclass(each.category, ReproWarning))
        ),
    )


def fleet(
    runs: pd.DataFrame | str | Path, job: str = "*", *, columns: Columns = None, **question: Any
) -> pd.DataFrame:
    """Ask about each job of a table: where the money goes, what can be saved, and which deadline is missed first.

    Args:
        runs: a runs table, or the path of a table or of logs.
        job: a pattern such as "etl*", to take only some jobs.
        columns: as for `read_runs`.
        **question: the other arguments of `ask`. The deadline may be a column, such as "sla_minutes".

    Returns:
        The first row of each job's `Answer.table`, the costliest job first. `answer` has its sentences, and `warnings`
        a list of its doubts and warnings. A job that cannot be answered has only those two, and gives a `DataWarning`.

    Raises:
        InputError: no job matches, or none can be answered.

    Example:
        table = repro.fleet("airflow.csv", deadline_s="sla_minutes")
        print(table["month_usd"].sum(), table["saving_usd"].sum())
    """
    runs = _read(runs, columns)
    names = matching_jobs(runs, job)
    if not names:
        raise InputError(
            f'No run is of a job like "{job}". If a column names the jobs, give {option("columns", "job=COLUMN")}'
        )
    machine = column_with(runs, Role.MACHINE)
    if machine and isinstance(question.get("prices"), int | float):
        units_of_one_price(runs, runs[machine][runs["job"].isin(names)].dropna())
    goal = question.pop("goal", None)  # a job with no price still has a time and a deadline
    rows = []
    errors = {}
    price_sources: dict[str, None] = {}
    for name in names:
        try:
            with _collected_warnings(prefix=f"{name}: "):
                answer = ask(runs, job=name, goal=None if goal == "cheapest" else goal, **question)
            in_seconds(answer.runs, answer.fitted.target)
        except InputError as error:
            errors[name] = error
            continue
        notes = list(dict.fromkeys([*answer.doubts(), *answer.warnings]))
        rows.append({**answer.best, "answer": " ".join(answer.sentences()), "warnings": notes})
        price_sources[answer.prices] = None
    if not rows:
        raise errors[names[0]]
    for name, reason in errors.items():
        warnings.warn(f"{name} has no answer. {reason}", DataWarning, stacklevel=2)
        rows.append({"job": name, "recommended": False, "answer": f"No answer. {reason}", "warnings": []})

    table = pd.DataFrame(rows)
    figures = [PRICE, *ADDED_COLUMNS, *ANSWER_COLUMNS, "answer", "warnings"]
    table = table[["job", *table.columns.drop(["job", *figures]), *figures]]
    table["saving_usd"] = table["saving_usd"].where(table["recommended"])
    table.attrs["one_offs"] = int((runs["job"].value_counts()[names] == 1).sum())
    table.attrs["prices"] = "; ".join(filter(None, price_sources))
    return table.sort_values("month_usd", ascending=False, kind="stable", ignore_index=True)


def review(
    runs: pd.DataFrame | str | Path,
    features: Sequence[str] | None = None,
    *,
    job: str | None = None,
    deadline_s: Deadline = None,
    columns: Columns = None,
) -> pd.DataFrame:
    """Judge each run by what the earlier runs of its job predicted for its input and cluster.

    Args:
        runs: a runs table with dates and running times, or the path of a table or of logs. Without dates, the rows
            are taken to be in order, with an `AssumptionWarning`.
        features: the columns that explain a run's time. The default is those that give its input and its cluster.
        job: which job to review. The default is each job by itself. A pattern such as "etl*" takes several as one.
        deadline_s: the longest that the job may take: seconds, a time such as "1h", or a column. With it, the
            result says when that will be missed.
        columns: the column of any role that its name does not show, as for `read_runs`.

    Returns:
        The runs with their index, job by job and the oldest first. The added columns are `predicted_s`, its interval
        `low_s` and `high_s`, and `unusual`, which depend on the earlier runs only; and `finding`, `change_pct` and
        `explanation`, which use the later runs too. docs/your_job.md lists the findings. With a deadline, each job's
        last row also has:

        - `is_missing`: whether the last run missed it, or a typical run on the slowest weekday now does;
        - `miss_expected`, from when a typical run misses it, and the 90% range `miss_earliest` to `miss_latest`;
        - `nodes_needed` and `nodes_chance`: the cluster that would then do, and its chance to meet the deadline;
        - `outlook`: the same as sentences.

    Raises:
        InputError: the runs have no running time, or a column or the job is unknown.

    Example:
        reviewed = repro.review(repro.read_runs("nightly.csv"), deadline_s=7200)
        print(reviewed.query("unusual")["explanation"], reviewed["outlook"].iloc[-1])
    """
    runs = _read(runs, columns)
    if job:
        runs = runs_of_job(runs, job)
    if isinstance(features, str):
        features = [features]
    return review_runs(runs, features, deadline_s)


def is_fleet(runs: pd.DataFrame, job: str | None, features: Sequence[str]) -> bool:
    """Tell whether a command is about several jobs. Those of a pattern are one, unless they ran side by side."""
    runs = without_job_if_feature(runs, features)
    if not job:
        return len(job_names(runs)) > 1
    dates = run_dates(runs)
    if dates is None or "job" not in runs:
        return False
    spans = (
        dates.groupby(runs["job"].to_numpy())
        .agg(["min", "max"])
        .loc[matching_jobs(runs, job)]
        .sort_values("min")
    )
    overlaps = pd.concat([spans["max"].cummax().shift(), spans["max"]], axis="columns").min(
        axis="columns", skipna=False
    )
    return bool((overlaps - spans["min"] >= pd.Timedelta(days=1)).any())


def _read(runs: pd.DataFrame | str | Path, columns: Columns) -> pd.DataFrame:
    if isinstance(runs, str | Path):
        return load_runs(runs, columns=columns)
    require_table(runs)
    return interpret(runs, columns)


def settings_in(candidates: pd.DataFrame | None, runs: pd.DataFrame) -> list[str]:
    """List the candidates' columns that are a size of the cluster, or a setting that varies in the runs."""
    if candidates is None:
        return []
    known = {folded(name) for name in runs if name in FEATURES or runs[name].nunique() > 1} - {PRICE, "job"}
    return [name for name in candidates if folded(name) in known]


def _priced_for(
    goal: str | None, table: pd.DataFrame, runs: pd.DataFrame, prices: Prices
) -> tuple[pd.DataFrame, str]:
    with warnings.catch_warnings():
        if goal == "fastest":  # it needs no prices, so their absence is no news
            warnings.filterwarnings("ignore", "There are no costs")
        return priced(table, runs, prices, required=goal == "cheapest")


def _today(
    fitted: Fitted,
    ranked: pd.DataFrame,
    runs: pd.DataFrame,
    history: History,
    given: Mapping[str, Any],
    prices: Prices,
    source: str,
    terms: Mapping[str, Any],
) -> pd.Series | None:
    """Predict and price today's cluster, for the input of the first candidate. None if it is not known."""
    features = history.features
    known = history.today | {name: ranked[name].iloc[0] for name in history.sizes}
    values = {name: value for name, value in known.items() if folded(name) not in map(folded, given)}
    values |= given
    if len(values) < len(features) and not given:
        return None
    setting = configuration(runs, features, values)
    is_todays = (ranked[features] == setting.iloc[0]).all(axis="columns")
    if is_todays.any():
        return ranked[is_todays].astype(object).iloc[0]
    with warnings.catch_warnings(action="ignore"):  # they would be taken for warnings about the candidates
        try:
            with_price, todays_source = priced(setting, runs, prices)
        except InputError:
            with_price, todays_source = setting, ""
        row = recommend(fitted, with_price if todays_source == source else setting, goal="fastest", **terms)
    if source and todays_source != source:
        message = f"Today's cluster has no price in {source}, so the saving is not known."
        warnings.warn(message, AssumptionWarning, stacklevel=3)
    return row.astype(object).iloc[0]


@contextmanager
def _collected_warnings(prefix: str = "") -> Iterator[list[warnings.WarningMessage]]:
    """Record the warnings of a block, and then give each once."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ReproWarning)
            yield caught
    finally:
        for text, category in dict.fromkeys((str(each.message), each.category) for each in caught):
            warnings.warn(prefix + text, category, stacklevel=4)
