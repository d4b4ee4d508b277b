"""`submit`: U-CHAMPION from end to end. Profile a new job, choose its settings, run it, and save the run."""

import logging
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from repro.advise.asking import ask
from repro.advise.models.fitting import fit
from repro.advise.plan.prices import PriceList, add_prices
from repro.advise.plan.question import Deadline, deadline_in_seconds
from repro.advise.plan.suggestion import suggest
from repro.collect.aws.swaps import cpu_odds
from repro.collect.jobs.engines.engine import Engine
from repro.collect.jobs.job import INPUT, OUTPUT, Grid, Job, Settings, describe_settings
from repro.collect.jobs.job_options import (
    JobOptions,
    as_paths,
    can_run,
    make_samples,
    open_job,
    require_choice,
    require_count,
)
from repro.collect.jobs.series import PlannedRun, RunsFile, Series, with_rows
from repro.collect.jobs.stores import Input
from repro.cost import job_cost, require_amount
from repro.errors import DataWarning, InputError, ReproError, choices
from repro.tables.cells import base_amount, is_size_unit, value_key
from repro.tables.columns import PRICE, folded
from repro.tables.interpreting import STANDARD_COLUMNS
from repro.tables.meanings import settle, settled_roles, unit_of
from repro.tables.old_sizes import HOW_TO_RENEW, has_old_size
from repro.tables.roles import Columns, Role
from repro.tables.values import has_failed, statuses

logger = logging.getLogger(__name__)

MAX_FAILURES_AT_START = 2  # if this many sample runs fail before any succeeds, the job is broken
WEEK_S = 7 * 24 * 3600
GOALS = ["cheapest", "fastest"]


@dataclass(frozen=True)
class Submission:
    """What `submit` chose and, once the job has run, what happened.

    Attributes:
        job: the job's name.
        goal: "cheapest" or "fastest".
        settings: the chosen value of each setting of the grid.
        forecast: that choice's row of `recommend`, with `predicted_s`, `low_s`, `high_s` and `cost_usd`.
        own_runs: how many succeeded runs of this job the forecast rests on.
        other_runs: how many runs of other jobs it borrows from.
        startup_s: the seconds that a new cluster takes to start. They are billed, but not part of the forecast time.
        swaps_nodes: on EMR, whether slow nodes are swapped where that pays. Elsewhere it is None.
        run: the run's row of the runs table, or None if the job has not run.
        spent_usd: what the run cost, if a price is known. On EMR it includes sample runs and swaps.
        log: the file with what the job printed, if it printed anything.
    """

    job: str
    goal: str
    settings: dict[str, Any]
    forecast: pd.Series
    own_runs: int
    other_runs: int
    startup_s: float
    swaps_nodes: bool | None = None
    run: dict[str, Any] | None = None
    spent_usd: float | None = None
    log: Path | None = None


class JobFailedError(ReproError):
    """The submitted job did not succeed. `submission` has its saved run."""

    def __init__(self, message: str, submission: Submission) -> None:
        super().__init__(message)
        self.submission = submission


def submit(
    command: Sequence[object] = (),
    *,
    grid: Mapping[str, Any] | None = None,
    history: str | Path = "runs.csv",
    output: str | Path | None = None,
    deadline_s: Deadline = None,
    confidence: float = 0.9,
    goal: str | None = None,
    nodes: str | None = None,
    profile_runs: int = 6,
    samples: Sequence[str | Path] = (),
    plan_only: bool = False,
    timeout_s: float = WEEK_S,
    speeds: Mapping[str, float] | None = None,
    shares: Mapping[str, float] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    columns: Columns = None,
    on_plan: Callable[[Submission], object] | None = None,
    **options: Any,
) -> Submission:
    """Choose a job's settings from its history, run it, and save the run, as `repro submit` does.

    Args:
        command: the command as a list of words, or the arguments of the jar or of spark-submit. They may hold
            {input}, {output}, and {NAME} for each name in the grid. No shell reads them.
        grid: the values to choose from for each setting, such as {"reducers": [2, 4, 8]}.
        history: the CSV file of past runs, which gets the new ones. It need not exist.
        output: the path for {output}. It must not exist.
        deadline_s: the seconds, or a time such as "1h", within which the job itself should finish.
        confidence: the least chance of meeting the deadline.
        goal: "cheapest" or "fastest". The default is the cheapest if there is a price.
        nodes: the name in the grid that counts the nodes, for `price`, if it is not called nodes.
        profile_runs: a job with fewer runs in the history is first run on samples of its input.
        samples: small inputs for those runs, in place of parts of the whole input.
        plan_only: stop after choosing the settings. Sample runs are still made.
        timeout_s: the seconds after which a run is killed.
        speeds: on EMR, each CPU model's speed on this job, for swapping slow nodes. By default the speeds are
            learnt from the history.
        shares: on EMR, each CPU model's fraction of launches.
        decimal: the table's decimal mark, "." or ",", if its numbers do not show it.
        encoding: the table's encoding. By default it is detected.
        columns: the column of any role that its name in the history does not show, as for `read_runs`.
        on_plan: is called with the plan before the job runs.
        **options: the job and where it runs, such as `input`, `jar`, `benchmark`, `job`, `on`, `price` and
            `seed`. docs/api.md lists them.

    Returns:
        The choice, its forecast, and the run.

    Raises:
        InputError: the arguments do not describe a job that can run.
        ReproError: the job did not succeed. Its run is saved all the same.

    Example:
        submission = repro.submit(
            ["sort", "--parallel={threads}", "-o", "{output}", "{input}"],
            grid={"threads": [1, 2]},
            input="big.txt",
            output="sorted.txt",
        )
        print(submission.settings, submission.forecast["predicted_s"], submission.run["runtime_s"])
    """
    settings_grid = Grid(grid or {})
    job_options = JobOptions.from_arguments(command, options)
    deadline_s = deadline_in_seconds(deadline_s)
    # These are checked first, so that a mistake costs no sample runs.
    if goal is not None:
        require_choice("goal", goal, GOALS)
    if confidence is None or not 0 < confidence < 1:
        raise InputError(f"--confidence must be between 0 and 1, such as 0.9, not {confidence}.")
    require_amount("The timeout", timeout_s, above_zero=True)
    require_count("profile_runs", profile_runs, minimum=0)
    if job_options.on != "emr" and (speeds or shares):
        raise InputError("VMs are swapped only with --on emr.")
    odds = cpu_odds(speeds or {}, shares or {})
    path = Path(history).expanduser()
    output_path = str(output) if output else None
    sample_paths = as_paths(samples)
    seed = job_options.seed

    with open_job(job_options, settings_grid, output_path, sample_paths) as (job, engine):
        features = _features(job, settings_grid)
        _check_output(job, engine)
        table = RunsFile(
            path, job, settings_grid, engine.place, decimal, encoding, columns=columns, to_learn_from=True
        )
        if job_options.price and not nodes:
            given = settled_roles(table.stored).get(Role.NODES.value, [])
            nodes = next((name for name in settings_grid.names if folded(name) in map(folded, given)), None)
        candidates = _make_candidates(job, engine, settings_grid, job_options, nodes)
        if goal == "cheapest" and PRICE not in candidates:
            raise InputError("To find the cheapest, give a node's dollars an hour with --price.")
        past = History(table, job, features)
        series = Series(engine, table, timeout_s)

        # 1. Profile a new job.
        run_count = profile_runs - len(past.own)
        if run_count > 0:
            if not job.input or not {INPUT, OUTPUT} <= job.placeholders():
                raise InputError(
                    f"{path} has {len(past.own)} runs of {job.name} with {', '.join(features)}, so it must be "
                    "tried on samples. Give it {input} and {output}, with --input, or lower --profile-runs."
                )
            purpose = f"{job.name} is new, so {run_count} runs on samples of its input come first."
            engine.confirm_spending(purpose, settings_grid.combinations, run_count)
            inputs = make_samples(job, engine, job_options, sample_paths)
            series.make(_sample_runs(job, engine, inputs, past, run_count, seed))

        # 2. Choose its settings.
        if past.own_succeeded.empty:
            raise ReproError(
                f"No run of {job.name} in {path} has succeeded. "
                f"Fix the cause, and delete the failed rows from {path}."
            )
        only_failed = past.has_only_failed(candidates, settings_grid.names)
        if not only_failed.all():
            candidates = candidates[~only_failed]
        answer = ask(
            past.runs,
            features=features,
            job=job.name,
            candidates=candidates,
            nodes=nodes,
            seed=seed,
            goal=goal or ("cheapest" if PRICE in candidates else "fastest"),
            deadline_s=deadline_s,
            confidence=confidence,
            startup_s=engine.startup_s,
        )
        settings = settings_grid.combinations[answer.ranked.index[0]]
        if engine.rents_machines and not odds:
            odds = cpu_odds(
                _learn_speeds(past, _candidate_row(job, settings_grid, settings), seed), shares or {}
            )
        plan = Submission(
            job=job.name,
            goal=answer.goal,
            settings=settings_grid.cells(settings),
            forecast=answer.ranked.iloc[0],
            own_runs=len(past.own_succeeded),
            other_runs=len(past.succeeded) - len(past.own_succeeded) if answer.fitted.own_job else 0,
            startup_s=engine.startup_s,
            swaps_nodes=bool(odds) if engine.rents_machines else None,
        )
        if on_plan:
            on_plan(plan)
        if plan_only:
            return plan

        # 3. Run it, and save the run.
        predicted_s = float(plan.forecast["predicted_s"])
        high_s = float(plan.forecast[["predicted_s", "high_s"]].max())  # the interval may be blank
        engine.expect(predicted_s, high_s, odds)
        return _run(plan, job, settings, series, table)


class History:
    """The runs of a table that a submitted job can learn from. The table is read once.

    A run is usable if its outcome is known, it has every feature, and it did not run in another place. In a table
    with no other job, every run is of this job.
    """

    def __init__(self, table: RunsFile, job: Job, features: Sequence[str]) -> None:
        self.table = table
        self.job = job.name
        self.features = features
        runs = _with_feature_names(_with_given_roles(table.stored, features), features)
        needed = pd.Index(["job", "ran_on", "runtime_s", *features])
        runs = runs.reindex(columns=runs.columns.union(needed, sort=False))
        is_this_job = runs["job"].map(value_key) == value_key(job.name)
        if (is_this_job | runs["job"].isna()).all():
            is_this_job[:] = True
        runs["job"] = runs["job"].astype(object).mask(is_this_job, job.name)
        runs["status"] = statuses(runs).to_numpy()
        has_time = (runs["status"] == "succeeded") & (runs["runtime_s"] > 0)
        ran_here = runs["ran_on"].isna() | (runs["ran_on"] == table.place)
        is_usable = (
            (has_time | has_failed(runs)) & ran_here & runs[["job", *features]].notna().all(axis="columns")
        )
        self.runs = runs[is_usable]
        unused = (is_this_job | runs["job"].isna()) & ~is_usable
        if unused.any():
            warnings.warn(
                f"Left out {unused.sum()} runs in {table.path}. They are unfinished, ran in another place, "
                f"or lack one of job, runtime_s, {', '.join(features)}.",
                DataWarning,
                stacklevel=3,
            )
        if job.input:
            self._keep_real_sizes(job.input.bytes)

    def _keep_real_sizes(self, input_bytes: int) -> None:
        """Leave out the runs whose size cannot be compared with that of the submitted input, in bytes."""
        is_old = has_old_size(self.runs, input_bytes)
        if is_old.any():
            warnings.warn(
                f"Left out {is_old.sum()} Spark runs in {self.table.path} from release 1.0.0, whose input_bytes may be "
                f"the bytes that their tasks read and not the input's size. {HOW_TO_RENEW}.",
                DataWarning,
                stacklevel=4,
            )
        self.runs = self.runs[~is_old]

    @property
    def succeeded(self) -> pd.DataFrame:
        """The succeeded runs of all jobs."""
        return self.runs[self.runs["status"] == "succeeded"]

    @property
    def own(self) -> pd.DataFrame:
        """The runs of the submitted job."""
        return self.runs[self.runs["job"] == self.job]

    @property
    def own_succeeded(self) -> pd.DataFrame:
        """The succeeded runs of the submitted job."""
        return self.own[self.own["status"] == "succeeded"]

    def has_only_failed(self, candidates: pd.DataFrame, names: Sequence[str]) -> pd.Series:
        """Whether the job has been run with each candidate's values of these columns, and never with success."""

        def values_in(table: pd.DataFrame) -> list[tuple[Any, ...]]:
            return [tuple(row) for row in table[list(names)].to_numpy()]

        only_failed = set(values_in(self.own)) - set(values_in(self.own_succeeded))
        return pd.Series([values in only_failed for values in values_in(candidates)], index=candidates.index)


def _with_given_roles(runs: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """The runs, with features such as input_bytes filled in from the columns that were given their roles."""
    for role in (Role.SIZE, Role.NODES, Role.MACHINE):
        standard = STANDARD_COLUMNS[role]
        for name in settled_roles(runs).get(role.value, []):
            if standard not in features or folded(name) in map(folded, features):
                continue
            values = runs[name]
            if role is Role.SIZE:
                unit = unit_of(runs, name)
                if not unit or not is_size_unit(unit):
                    raise InputError(
                        f"To compare {name} with the input, give its unit, as in --columns size={name}:GB"
                    )
                values = values * base_amount(unit)
            runs = runs.assign(**{standard: values.fillna(runs[standard]) if standard in runs else values})
            settle(runs, {role.value: [standard]})
    return runs


def _with_feature_names(runs: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """The runs, with a column such as "Sort MB" renamed to the grid's sort_mb."""
    missing = {folded(feature): feature for feature in features if feature not in runs}
    new_names = {name: missing.get(folded(name), name) for name in runs}
    renamed = runs.rename(columns=new_names)
    settle(
        renamed, {role: [new_names[name] for name in names] for role, names in settled_roles(runs).items()}
    )
    return renamed


def _sample_runs(
    job: Job, engine: Engine, inputs: Sequence[Input], past: History, run_count: int, seed: int
) -> Iterator[PlannedRun]:
    """Light profiling (Pettijohn et al. 2014, section 3.3). `suggest` chooses each run once the last is done."""
    grid = past.table.grid
    sample_jobs = [replace(job, input=each, output=None) for each in inputs]
    trials = [trial for trial in product(sample_jobs, grid.combinations) if can_run(engine, *trial)]
    if not trials:
        raise InputError("No setting of the grid suits a sample of the input. Name another with --sample.")
    rows = [_candidate_row(sample_job, grid, settings) for sample_job, settings in trials]
    candidates = pd.DataFrame(rows)
    for number in range(1, run_count + 1):
        with warnings.catch_warnings(action="ignore"):
            best = suggest(past.runs, candidates, "runtime_s", past.features, job="job", seed=seed).index[0]
        features = {name: rows[best][name] for name in past.features}
        logger.info(f"Sample run {number} of {run_count}: {describe_settings(features)}")
        yield _new_run(*trials[best])
        past.runs = with_rows(past.runs, past.table.added[-1:])
        if number >= MAX_FAILURES_AT_START and past.own_succeeded.empty:
            raise ReproError(
                f"The first {number} sample runs failed. "
                f"Fix the cause, and delete the failed rows from {past.table.path}."
            )


def _new_run(job: Job, settings: Settings, **columns: Any) -> PlannedRun:
    """A run with a new id, since a submitted job is run again each time."""
    return PlannedRun(f"submit-{uuid.uuid4().hex[:12]}", job, settings, columns)


def _candidate_row(job: Job, grid: Grid, settings: Settings) -> dict[str, Any]:
    """The job's name and the features of one run of it, as a model is asked about them."""
    row: dict[str, Any] = {"job": job.name}
    if job.input:
        row["input_bytes"] = job.input.bytes
    return row | grid.cells(settings)


def _features(job: Job, grid: Grid) -> list[str]:
    """What the time is predicted from: the grid's settings, and the size of the input."""
    features = list(grid.names)
    if job.input and "input_bytes" not in features:
        features.append("input_bytes")
    if not features:
        raise InputError("Give the settings to choose from with --grid, or the input with --input.")
    return features


def _check_output(job: Job, engine: Engine) -> None:
    if (OUTPUT in job.placeholders()) != bool(job.output):
        raise InputError("Give the job both an {output} among its arguments and --output PATH, or neither.")
    if job.output and engine.store.sizes(job.output):
        raise InputError(f"{job.output} exists already. Remove it, or choose another --output.")


def _make_candidates(
    job: Job, engine: Engine, grid: Grid, options: JobOptions, nodes: str | None
) -> pd.DataFrame:
    """A row for each combination of the grid, with its cluster's price if that is known."""
    candidates = pd.DataFrame([_candidate_row(job, grid, settings) for settings in grid.combinations])
    if engine.rents_machines:
        return candidates.assign(**{PRICE: [engine.cluster_price(each) for each in grid.combinations]})
    if options.prices is not None:
        raise InputError("--prices is for --on emr. Give a node's dollars an hour with --price.")
    if nodes and (nodes not in grid.names or not options.price):
        raise InputError(f"--nodes needs --price, and a name of the grid. {choices(nodes, grid.names)}")
    if not options.price:
        return candidates
    nodes = nodes or "nodes"
    for text in grid.values.get(nodes, []):
        if not text.isdecimal():
            raise InputError(f'{nodes} counts the nodes, so it cannot be "{text}".')
    if nodes in grid.names:
        node_counts = [int(settings[nodes]) for settings in grid.combinations]
    else:
        node_counts = [engine.count_nodes()] * len(candidates)
    clusters = add_prices(pd.DataFrame({"nodes": node_counts}), PriceList.for_any_node(options.price))
    return candidates.assign(**{PRICE: clusters[PRICE]})


def _learn_speeds(history: History, chosen: Mapping[str, Any], seed: int) -> dict[str, float]:
    """Each CPU model's speed at the chosen features. There are none unless the job has run on two models or more."""
    if "cpu_model" not in history.runs:
        return {}
    runs = history.own_succeeded.dropna(subset="cpu_model")
    cpu_models = list(runs["cpu_model"].unique())
    if len(cpu_models) < 2:
        return {}
    with warnings.catch_warnings(action="ignore"):  # choosing the settings has given the same warnings
        fitted = fit(runs, "runtime_s", [*history.features, "cpu_model"], seed=seed)
        seconds = fitted.predict([{**chosen, "cpu_model": cpu_model} for cpu_model in cpu_models])
    return dict(zip(cpu_models, 1 / seconds, strict=True))


def _run(plan: Submission, job: Job, settings: Settings, series: Series, table: RunsFile) -> Submission:
    """Run the job as planned, and add what happened to the plan."""
    series.engine.confirm_spending("That runs the job.", [settings], 1)
    run = _new_run(job, settings, predicted_s=round(float(plan.forecast["predicted_s"]), 3))
    log = table.path.with_name(f"{run.run_id}.log")
    log.parent.mkdir(parents=True, exist_ok=True)
    result = series.run(run, log)
    row = table.added[-1]
    spent_usd = series.engine.spent_usd()
    if spent_usd is None and result.succeeded and PRICE in plan.forecast:
        spent_usd = float(job_cost(row["runtime_s"], plan.forecast[PRICE], "second"))
    submission = replace(plan, run=row, spent_usd=spent_usd, log=log if log.exists() else None)
    if not result.succeeded:
        raise JobFailedError(f"The job did not succeed: {result.error}.", submission)
    return submission
