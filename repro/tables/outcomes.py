"""The words in which schedulers and people say how a run ended, and the one status that several columns give."""

import re
from collections.abc import Sequence

import pandas as pd

from repro.tables.cells import is_blank, plain_words
from repro.tables.roles import flag_words, names_exit_code, names_termination_code

# What one cell can say, besides the four statuses.
FINISHED = "finished"  # It ended, and succeeded unless another column objects. YARN says this of crashes too.
TERMINATED = "terminated"  # It ended, and only another column can say how.
UNKNOWN = "unknown"  # a word that is not listed here
BLANK = ""

_WORDS_OF_OUTCOME = {
    "succeeded": "succeeded success successful succeed ok completed complete done passed pass true yes cd",
    "failed": "failed failure fail error errored crashed crash exception oom out_of_memory false no "
    "internal_error success_with_failures succeeded_with_failures completed_with_errors terminated_with_errors "
    "node_fail boot_fail launch_failed special_exit f nf bf",
    "killed": "killed cancelled canceled aborted stopped interrupted timeout timedout timed_out expired "
    "user_canceled preempted deadline revoked shutdown ca to pr dl",
    # These have not ended, or never began, so they tell nothing of the job.
    "incomplete": "incomplete running pending queued waiting new new_saving submitted accepted undefined "
    "starting started stopping terminating cancelling canceling cancel_pending in_progress finishing blocked "
    "waiting_for_retry skipped excluded disabled maximum_concurrent_runs_reached upstream_failed "
    "upstream_canceled scheduled deferred restarting removed up_for_retry up_for_reschedule no_status none "
    "max_concurrent_runs_exceeded max_job_queue_size_exceeded suspended requeued resizing configuring "
    "completing pd r cg rq",
    FINISHED: "finished ended",
    TERMINATED: "terminated",
}
# What people type in German, French, Spanish, Portuguese, Italian, Russian, Chinese, Japanese and Korean.
_TRANSLATED_WORDS = {
    "succeeded": "erfolgreich erfolg réussi succès éxito exitoso sucesso riuscito successo успешно успех 成功 성공",
    "failed": "fehlgeschlagen fehler échec échoué erreur fallido fallo falha falhou erro fallito errore ошибка "
    "сбой 失败 失敗 실패",
    "killed": "abgebrochen annulé cancelado annullato отменено 已取消 취소",
}
OUTCOME_OF_WORD = {
    word: outcome
    for outcome, words in [*_WORDS_OF_OUTCOME.items(), *_TRANSLATED_WORDS.items()]
    for word in words.split()
}
# These stand for an outcome only in a column that is surely one of outcomes. The short ones are Slurm's.
VAGUE_WORDS = {"true", "false", "yes", "no", "none", "new", "disabled", "pass"}
VAGUE_WORDS |= {"cd", "f", "nf", "bf", "ca", "to", "pr", "dl", "pd", "r", "cg", "rq"}
TRUTH_OF_WORD = {
    **dict.fromkeys(["true", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "no", "n", "0", "0.0"], False),
}
EXIT_CODE = re.compile(r"-?[0-9]+(\.0|:[0-9]+)?")  # Slurm adds the signal, as in 0:9.
DETAIL = re.compile(r" by \d+$|\s*[(:].*")
TROUBLE = re.compile(r"fail|error|exception|kill|cancel|abort|timed? ?out|partial|exit\D*[1-9]")


def as_word(cell: object) -> str:
    """Spell a cell as `OUTCOME_OF_WORD` does. "CANCELLED by 1001" and "Failed (exit 1)" lose their detail."""
    text = DETAIL.sub("", plain_words(cell))
    word = re.sub(r"[\W_]+", "_", text).strip("_")
    if text.endswith("+"):  # sacct cuts a long word short, as in OUT_OF_ME+.
        return next((known for known in OUTCOME_OF_WORD if known.startswith(word)), word)
    return word


def outcome_of(name: object, cell: object) -> str:
    """Read one cell of a column of outcomes.

    Args:
        name: the column's name, which tells what a number, true and false mean.
        cell: the value.

    Returns:
        A status, or FINISHED, TERMINATED, UNKNOWN or BLANK.
    """
    text = plain_words(cell)
    if pd.isna(cell) or is_blank(text):
        return BLANK
    if names_exit_code(name) and EXIT_CODE.fullmatch(text):
        return "failed" if re.search("[1-9]", text) else FINISHED
    words = flag_words(name)
    if words and text in TRUTH_OF_WORD:
        if_true, if_false = words
        return if_true if TRUTH_OF_WORD[text] else if_false
    outcome = OUTCOME_OF_WORD.get(as_word(cell), UNKNOWN)
    if outcome == UNKNOWN and names_termination_code(name):
        return "failed"
    if outcome in ("succeeded", FINISHED) and TROUBLE.search(text):  # as in "Finished: FAILURE"
        return UNKNOWN
    return outcome


def read_outcomes(column: pd.Series) -> list[str]:
    """Read each cell of a column of outcomes, as `outcome_of` does."""
    cells = column.astype(object).where(column.notna(), BLANK)
    outcome_of_cell = {cell: outcome_of(column.name, cell) for cell in cells.unique()}
    return [outcome_of_cell[cell] for cell in cells]


def combined_status(outcomes: Sequence[str], blank_is_unfinished: Sequence[bool]) -> str:
    """Decide a run's status from all its columns of outcomes. It failed if any of them says so.

    Args:
        outcomes: the result of `outcome_of` for each column.
        blank_is_unfinished: for each column, whether it is filled in when a run succeeds.

    Returns:
        A status, or UNKNOWN, or BLANK if no column says anything.
    """
    if "killed" in outcomes:  # A killed run also has a failure's exit code, so this comes first.
        return "killed"
    for outcome in ("failed", UNKNOWN, "incomplete", "succeeded"):
        if outcome in outcomes:
            return outcome
    for outcome, is_unfinished in zip(outcomes, blank_is_unfinished, strict=True):
        if outcome == BLANK and is_unfinished:
            return "incomplete"
    if FINISHED in outcomes:
        return "succeeded"
    return UNKNOWN if TERMINATED in outcomes else BLANK
