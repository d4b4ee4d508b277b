"""Give each run one `status`, from the columns and words in which schedulers and people say how it ended."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from repro.errors import DataWarning, InputError, option
from repro.tables.cells import is_blank, plain_words
from repro.tables.columns import NEVER_FEATURES, STATUSES
from repro.tables.meanings import free_columns, is_amount, named_columns, settle, settled_roles, were_added
from repro.tables.roles import Role, header_of, kind_of_word

# What one cell can say, besides the four statuses.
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


def with_status(runs: pd.DataFrame, *, is_done: bool = False) -> pd.DataFrame:
    """Give a table the column `status`, if any column tells outcomes. A run with an unknown word is left out.

    Args:
        runs: a table. It is not changed.
        is_done: whether `status` was made from the other columns before, so that only it is read.

    Raises:
        InputError: if no run has a known outcome.
    """
    sources = list(runs.filter(["status"])) if is_done else _sources(runs)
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
    """Read one cell of a column of outcomes.

    Args:
        cell: the value.
        kind: that of the column's name, which tells what a number, true and false mean.

    Returns:
        A status, or FINISHED, TERMINATED, UNKNOWN or BLANK.
    """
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


def _sources(runs: pd.DataFrame) -> list[str]:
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
