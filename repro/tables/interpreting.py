"""`interpret`: the one step that settles what a table's columns mean.

It gives the table one row for each run, and the standard columns `status`, `job` and `runtime_s` from whichever
columns hold those facts. Everything later reads these three, and asks `meanings.py` for any other role.
"""

import re
import warnings
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from repro.errors import DataWarning, InputError, option
from repro.tables.cells import (
    SECONDS_PER_UNIT,
    base_amount,
    is_blank,
    is_size_unit,
    is_time_unit,
    place,
    plain_words,
    refuse_cells,
)
from repro.tables.columns import NEVER_FEATURES, STATUSES
from repro.tables.dates import holds_dates
from repro.tables.meanings import (
    NUMERIC_ROLES,
    columns_with,
    dates_in,
    free_columns,
    is_amount,
    is_profile,
    named_columns,
    read_amounts,
    refuse_unread,
    settle,
    settled_roles,
    unit_of,
    were_added,
    with_dates,
)
from repro.tables.roles import Columns, Role, given_roles, header_of, kind_of_word

STANDARD_COLUMNS = {
    Role.STATUS: "status",
    Role.JOB: "job",
    Role.TIME: "runtime_s",
    Role.SIZE: "input_bytes",
    Role.NODES: "nodes",
    Role.MACHINE: "instance_type",
}

# What one cell of outcomes can say, besides the four statuses.
FINISHED = "finished"  # It ended, and succeeded unless another column objects.
TERMINATED = "terminated"  # It ended, and only another column can say how.
UNKNOWN = "unknown"  # a word that is not listed
BLANK = ""

OUTCOME_OF_WORD = kind_of_word("outcomes")
# These stand for an outcome only in a column that is surely one of outcomes. The short ones are Slurm's.
VAGUE_WORD = re.compile(r"true|false|yes|none|new|disabled|pass|cached|(?!ok)[a-z]{0,2}")
TRUE = re.compile(r"true|yes|y|1(\.0)?")
FALSE = re.compile(r"false|no|n|0(\.0)?")
# What true and false say in each kind of column.
FLAGS = {
    "success_flag": ("succeeded", "failed"),
    "failure_flag": ("failed", FINISHED),
    "finished_flag": (FINISHED, "incomplete"),
}
EXIT_CODE = re.compile(r"-?[0-9]+(\.0|:[0-9]+)?")  # Slurm adds the signal, as in 0:9.
DETAIL = re.compile(r" by \d+$|\s*[(:].*")
TROUBLE = re.compile(r"fail|error|exception|kill|cancel|abort|timed? ?out|partial|exit\D*[1-9]")
MAX_OUTCOME_WORDS = 30  # A column of unknown name with more distinct values does not hold outcomes.
MAX_QUOTED_WORDS = 5
USER_STACK_LEVEL = 5  # from a private function, past `with_status` and `interpret`, to the user's call


def interpret(runs: pd.DataFrame, columns: Columns = None, nodes: str | None = None) -> pd.DataFrame:
    """Settle the roles of a table's columns, in a copy. A second call changes nothing, unless it gives other roles.

    A step of a run, and a run whose outcome is a word that is not known, are left out with a `DataWarning`. `nodes` is
    short for that role in `columns`.
    """
    given = given_roles(columns, runs.columns)
    if nodes is not None and nodes in runs.columns:
        given.roles[Role.NODES.value] = [nodes]
    done = settled_roles(runs).keys() - given.roles.keys()
    runs = runs.copy(deep=False)
    settle(runs, given.roles, given.units)
    for role in NUMERIC_ROLES:
        _require_numbers(runs, role, given.roles.get(role.value, []))

    for standard in ("run_id", "try_number"):
        for name in header_of(runs).named(standard):
            if standard not in runs:
                runs[standard] = runs[name]
    if Role.TIME.value not in done:
        runs = _with_periods_joined(_without_steps(runs))
    if Role.DATE.value not in done:
        runs = with_dates(runs)
    if Role.TIME.value not in done:
        runs = _with_runtime(runs)
    if Role.JOB.value not in done:
        runs = _with_job(runs)
    for role in (Role.SIZE, Role.NODES, Role.MACHINE):
        runs = _with_added_runs(runs, role)
    if is_profile(runs) and "input_bytes" in columns_with(runs, Role.SIZE):
        settle(runs, {Role.SIZE.value: ["input_bytes"]})  # so a setting such as `mb` stays a setting
    return with_status(runs, is_done=Role.STATUS.value in done)


def describe(runs: pd.DataFrame) -> str:
    """Say which roles `interpret` gave to columns without the standard name, as in "status=Result, time=Took:ms"."""
    parts = []
    for role, standard in STANDARD_COLUMNS.items():
        names = settled_roles(runs).get(role.value, [])
        if role in (Role.SIZE, Role.NODES, Role.MACHINE):
            names = columns_with(runs, role)[:1]
        if role is Role.TIME and len(names) > 1:
            parts.append(f"time from {' and '.join(names)}")
        elif names != [standard]:
            for name in names:
                unit = unit_of(runs, name)
                parts.append(f"{role.value}={name}:{unit}" if unit else f"{role.value}={name}")
    return ", ".join(parts)


def _require_numbers(runs: pd.DataFrame, role: Role, given: list[str]) -> None:
    """Refuse a bad cell that would turn the column of a numeric role into text, and so leave it unused."""
    is_open = role.value not in settled_roles(runs) and not is_profile(runs)
    for name in named_columns(runs, role) if is_open else given:
        if is_amount(runs[name]):
            return
        kind = role.value if given else header_of(runs).kinds[name]
        texts = runs[name].dropna().astype(str)
        amounts = read_amounts(texts, kind, unit_of(runs, name))
        if given or (amounts.are_meant_as_amounts(texts) and runs[name].dtype != "category"):
            none = option("columns", f"{role.value}=")
            refuse_unread(amounts.unread(texts), kind, f" To use no such column, give {none}")
        if given:
            refuse_cells(texts[pd.to_numeric(texts, errors="coerce").isna()], "which is no plain number.")
            runs[name] = pd.to_numeric(runs[name])


def _without_steps(runs: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows that an export has for the parts of a run, such as Slurm's 123.batch."""
    header = header_of(runs)
    is_step = pd.Series(False, runs.index)
    for known, pattern in header.export.steps.items():
        for name in header.find(known):
            is_step |= runs[name].map(_as_name).astype(str).str.fullmatch(pattern)
    if not is_step.any() or is_step.all():
        return runs
    warnings.warn(
        f"{place(runs[is_step])}: {is_step.sum()} rows such as this are steps of a run, and are left out. "
        "`sacct -X` lists only the runs.",
        DataWarning,
        stacklevel=4,
    )
    return runs[~is_step]


def _with_periods_joined(runs: pd.DataFrame) -> pd.DataFrame:
    """Make one row of those that an export has for each hour of a run. A row with a result is a try's last."""
    header = header_of(runs)
    if not header.export.periods_of:
        return runs
    results = header.named("status", "cause")
    moments = {name: dates_in(runs, name) for name in header.named("start", "end")}
    runs = runs.assign(**moments).sort_values([*moments, *results], na_position="first", kind="stable")
    run = runs[header.find(header.export.periods_of)[0]]
    has_result = runs[results].notna().any(axis="columns")
    earlier_tries = has_result.groupby(run).cumsum() - has_result
    periods = runs.groupby([run, earlier_tries], dropna=False)
    sums = {name: periods[name].transform("sum") for name in columns_with(runs, Role.TIME)}
    starts = {name: periods[name].transform("min") for name in header.named("start")}
    return runs.assign(**sums, **starts)[periods.cumcount(ascending=False) == 0]


def _with_runtime(runs: pd.DataFrame) -> pd.DataFrame:
    """Give each run its seconds, from the first source that has them."""
    seconds = pd.Series(float("nan"), runs.index)
    used: list[str] = []
    for names in _time_sources(runs):
        if seconds.isna().any():
            times = _seconds(runs, names)
            is_new = seconds.isna() & (times > 0)
            seconds = seconds.mask(is_new, times.round(9))
            used += names if is_new.any() else []
    if not used:
        return runs
    runs = _with_standard_column(runs, Role.TIME, used, seconds)
    settle(runs, units={"runtime_s": "s"})
    return runs


def _time_sources(runs: pd.DataFrame) -> list[list[str]]:
    """List where a table has its running times: each a start and an end, or lengths of time to be added up."""
    times = [[name] for name in columns_with(runs, Role.TIME) if _is_length(runs, name)]
    given = settled_roles(runs).get(Role.TIME.value)
    if given is not None:
        if given and not times and "runtime_s" in runs:
            answer = option("columns", f"time={given[0]}:s")
            raise InputError(f"Nothing shows the unit of {given[0]}. Give it, as in {answer}")
        return times
    if "runtime_s" in runs and runs[["runtime_s"]].notna().all(axis=None):
        return []
    header = header_of(runs)
    listed = [header.find(*names) for names in header.export.time_from if header.find(names[0])]
    listed = [names for names in listed if _is_length(runs, names[0]) or _is_span(runs, names)]
    span = header.named("start")[:1] + header.named("end")[:1]
    return listed or times[:1] or ([span] if _is_span(runs, span) else [])


def _is_length(runs: pd.DataFrame, name: str) -> bool:
    return is_amount(runs[name]) and is_time_unit(unit_of(runs, name))


def _is_span(runs: pd.DataFrame, names: list[str]) -> bool:
    return len(names) == 2 and all(holds_dates(runs[name], is_named=True) for name in names)


def _seconds(runs: pd.DataFrame, names: list[str]) -> pd.Series:
    """The seconds that one of `_time_sources` gives. Two days with no time of day give none."""
    if _is_span(runs, names):
        start, end = (dates_in(runs, name) for name in names)
        moments = pd.concat([start, end]).dropna()
        return (end - start).dt.total_seconds() * (moments != moments.dt.normalize()).any()
    lengths = (runs[name].astype(float) * SECONDS_PER_UNIT[str(unit_of(runs, name))] for name in names)
    return sum(length.fillna(0) for length in lengths)


def _with_added_runs(runs: pd.DataFrame, role: Role) -> pd.DataFrame:
    """Where our runs were added to a user's table, let our column and the user's fill each other's blanks."""
    standard = STANDARD_COLUMNS[role]
    names = columns_with(runs, role)
    own = next((name for name in names if name != standard), None)
    if standard not in names or own is None or not were_added(runs, standard, runs[own]):
        return runs
    ours, theirs = runs[standard], runs[own]
    if role is not Role.SIZE:
        joined = ours.astype(object).where(ours.notna(), theirs.astype(object)).infer_objects()
        return runs.assign(**{standard: joined, own: joined})
    unit = unit_of(runs, own)
    if not unit or not is_size_unit(unit):
        return runs
    joined = ours.astype(float).where(ours.notna(), theirs * base_amount(unit))
    return runs.assign(**{standard: joined, own: joined / base_amount(unit)})


def _with_job(runs: pd.DataFrame) -> pd.DataFrame:
    given = settled_roles(runs).get(Role.JOB.value)
    sources = _job_sources(runs) if given is None else given
    if not sources:
        return runs if given is None else runs.drop(columns="job", errors="ignore")
    job, *tasks = [runs[name].map(_as_name, na_action="ignore").astype(object) for name in sources]
    export = header_of(runs).export
    if export.cut_job and given is None:
        refuse_cells(
            job[job.str.fullmatch(export.cut_job, na=False)],
            "which is cut short, and may stand for several jobs. Export the whole names, as `sacct -P` does. "
            f"If each such name is one job, give {option('columns', f'job={job.name}')}",
        )
    job = job.str.replace(export.job_tag, "", regex=True)
    for task in tasks:
        job = (job + "/" + task).fillna(job)
    return _with_standard_column(runs, Role.JOB, sources, job)


def _job_sources(runs: pd.DataFrame) -> list[str]:
    """The columns with the job's name and, if they vary, the tasks within it. `job` itself is left to the caller."""
    header = header_of(runs)
    # A command holds its parameters, so it is another job only if those are the same.
    if header.export.parameters:
        parameters = runs.filter(regex=header.export.parameters)
        if not parameters.empty and not parameters.duplicated().any():
            return []

    def repeating(kind: str) -> list[str]:
        return [
            name for name in free_columns(runs, header.named(kind)) if runs[name].dropna().duplicated().any()
        ]

    ids = repeating("job_id")
    names = named_columns(runs, Role.JOB) + repeating("label")
    jobs = [name for name in names if name != "job" and not is_amount(runs[name])] + ids
    # Databricks calls the runs of every unnamed job "Untitled". In Slurm, which has no run_id, a job's id is a run's.
    if ids and "run_id" in runs and runs[jobs[0]].nunique() == 1 < runs[ids[0]].nunique():
        jobs = ids
    found = jobs[:1] + [name for name in repeating("task") if not is_amount(runs[name])][:1]
    return [name for name in found if runs[name].nunique() > 1] or found[:1]


def _as_name(value: object) -> str:
    """An id such as 11 is 11.0 in a column that has blanks."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _with_standard_column(
    runs: pd.DataFrame, role: Role, sources: list[str], values: pd.Series
) -> pd.DataFrame:
    """Put values in a role's standard column. One that the table has already yields only to the user's word."""
    standard = STANDARD_COLUMNS[role]
    if were_added(runs, standard, values):
        values = values.where(values.notna(), runs[standard].array)
    elif standard in runs and role.value not in settled_roles(runs):
        return runs
    runs = runs.assign(**{standard: values.array})
    settle(runs, {role.value: sources})
    return runs


def with_status(runs: pd.DataFrame, *, is_done: bool = False) -> pd.DataFrame:
    """Give a table the column `status`, if any column tells outcomes. A run with an unknown word is left out.

    If that `is_done` already, only `status` itself is read.
    """
    sources = list(runs.filter(["status"])) if is_done else _status_sources(runs)
    if not sources:
        has_none = settled_roles(runs).get(Role.STATUS.value) == []
        return runs.drop(columns="status", errors="ignore") if has_none else runs
    outcomes = [_outcomes(runs, name) for name in sources]
    # In our own column a blank is a success. So it is in a column that only ever marks failures.
    blank_is_unfinished = [
        name != "status" and not {"succeeded", FINISHED}.isdisjoint(column)
        for name, column in zip(sources, outcomes, strict=True)
    ]
    by_run = list(zip(*outcomes, strict=True))
    status_of = {each: _combined(each, blank_is_unfinished) for each in set(by_run)}
    status = pd.Series([status_of[each] for each in by_run], index=runs.index, dtype=str)

    is_unknown = (status == UNKNOWN).to_numpy()
    if is_unknown.any():
        _report_unknown_words(runs[is_unknown], sources, len(runs))
    runs = runs.assign(status=status.mask(status == BLANK).array)
    if sources != ["status"]:
        settle(runs, {Role.STATUS.value: sources})
    return runs[~is_unknown] if is_unknown.any() else runs


def outcome_of(cell: object, kind: str = "status") -> str:
    """Read a cell as a status, FINISHED, TERMINATED, UNKNOWN or BLANK. `kind` tells what numbers and flags mean."""
    text = plain_words(cell)
    if pd.isna(cell) or is_blank(text):
        return BLANK
    if kind == "exit_code" and EXIT_CODE.fullmatch(text):
        return "failed" if re.search("[1-9]", text) else FINISHED
    if kind in FLAGS and (TRUE.fullmatch(text) or FALSE.fullmatch(text)):
        if_true, if_false = FLAGS[kind]
        return if_true if TRUE.fullmatch(text) else if_false
    outcome = OUTCOME_OF_WORD.get(_as_word(cell), "failed" if kind == "cause" else UNKNOWN)
    if outcome in ("succeeded", FINISHED) and TROUBLE.search(text):  # as in "Finished: FAILURE"
        return UNKNOWN
    return outcome


def _as_word(cell: object) -> str:
    """A cell as `OUTCOME_OF_WORD` spells it. "CANCELLED by 1001" and "Failed (exit 1)" lose their detail."""
    text = DETAIL.sub("", plain_words(cell))
    word = re.sub(r"[\W_]+", "_", text).strip("_")
    if text.endswith("+"):  # sacct cuts a long word short, as in OUT_OF_ME+.
        return next((known for known in OUTCOME_OF_WORD if known.startswith(word)), word)
    return word


def _outcomes(runs: pd.DataFrame, name: str) -> list[str]:
    kind = header_of(runs).kinds[name]
    cells = runs[name].astype(object).where(runs[name].notna(), BLANK)
    outcome_of_cell = {cell: outcome_of(cell, kind) for cell in cells.unique()}
    return [outcome_of_cell[cell] for cell in cells]


def _combined(outcomes: Sequence[str], blank_is_unfinished: Sequence[bool]) -> str:
    """A run's status from all its columns. It failed if any of them says so."""
    # A killed run also has a failure's exit code, so that comes first.
    for outcome in ("killed", "failed", UNKNOWN, "incomplete", "succeeded"):
        if outcome in outcomes:
            return outcome
    if (BLANK, True) in zip(outcomes, blank_is_unfinished, strict=True):
        return "incomplete"
    if FINISHED in outcomes:
        return "succeeded"
    return UNKNOWN if TERMINATED in outcomes else BLANK


def _status_sources(runs: pd.DataFrame) -> list[str]:
    """The columns that tell outcomes: those that the user gave, or else by their names or their words."""
    given = settled_roles(runs).get(Role.STATUS.value)
    if given is not None:
        return [*given, "status"] if given and were_added(runs, "status", runs[given[0]]) else given
    header = header_of(runs)
    named = named_columns(runs, Role.STATUS)
    sources = [name for name in named if name == "status" or _has_outcomes(runs, name)]
    # Beside a column that says "succeeded", another may be the outcome of something else, or a setting.
    if not any("succeeded" in _outcomes(runs, name) for name in sources):
        unnamed = free_columns(runs, header.named("", "text"))
        sources += [name for name in unnamed if name not in NEVER_FEATURES and _shows_failures(runs[name])]
    for name in [] if sources else free_columns(runs, header.named("status", "error_text")):
        if not is_amount(runs[name]) or set(runs[name].dropna()) == {0, 1}:
            warnings.warn(
                f"{name} has no word that is known as an outcome, so every run counts as succeeded. "
                f"If some did not, add a column status with these words: {', '.join(STATUSES)}.",
                DataWarning,
                stacklevel=USER_STACK_LEVEL,
            )
    return sources


def _has_outcomes(runs: pd.DataFrame, name: str) -> bool:
    """Whether a column's values bear out its name. A `state` may be one of the USA, and `failed` may count tasks."""
    outcomes = set(_outcomes(runs, name)) - {BLANK}
    if header_of(runs).kinds[name] != "status":
        return bool(outcomes - {UNKNOWN}) and not (is_amount(runs[name]) and UNKNOWN in outcomes)
    words = set(map(_as_word, runs[name].dropna().unique()))
    return words <= {"true", "false"} or bool(_sure_words(words))


def _shows_failures(column: pd.Series) -> bool:
    """Whether the words of a column show that it holds outcomes, though its name is not known."""
    if is_amount(column) or column.nunique() > MAX_OUTCOME_WORDS:
        return False
    words = set(map(_as_word, column.dropna().unique())) - {""}
    known = _sure_words(words)
    outcomes = {OUTCOME_OF_WORD[word] for word in known}
    has_both = not outcomes.isdisjoint({"succeeded", FINISHED}) and len(known) > len(words) / 2
    marks_only_failures = known == words and column.isna().any()
    return not outcomes.isdisjoint({"failed", "killed"}) and (has_both or marks_only_failures)


def _sure_words(words: set[str]) -> set[str]:
    return {word for word in words if word in OUTCOME_OF_WORD and not VAGUE_WORD.fullmatch(word)}


def _report_unknown_words(unknown: pd.DataFrame, sources: list[str], run_count: int) -> None:
    words = Counter(
        f'{name} is "{cell}"'
        for name in sources
        for cell, outcome in zip(unknown[name], _outcomes(unknown, name), strict=True)
        if outcome in (UNKNOWN, TERMINATED)
    )
    problem = (
        f"{' or '.join(word for word, _ in words.most_common(MAX_QUOTED_WORDS))}. "
        f"Write one of these in its place: {', '.join(STATUSES)}. Or name the right column, as in "
        f"{option('columns', 'status=Result')}, or none with {option('columns', 'status=')}"
    )
    if len(unknown) == run_count:
        raise InputError(f"No run has a known outcome: {problem}")
    warnings.warn(
        f"Left out {len(unknown)} of {run_count} runs, whose outcome is not known: {problem}",
        DataWarning,
        stacklevel=USER_STACK_LEVEL,
    )
