"""Tell a student whether an answer is right, and if not, what to look at."""

from typing import Any

import numpy as np

from repro.course.answers import EXERCISES, Cases
from repro.errors import InputError, choices

CORRECT, BLANK, WRONG = "✓ Correct.", "Not answered yet: replace the ... above.", "✗ Not yet."


def check(exercise: str, answer: Any) -> None:
    if exercise not in EXERCISES:
        raise InputError(f'There is no exercise "{exercise}". {choices(exercise, EXERCISES)}')
    expected, hint = EXERCISES[exercise]
    if isinstance(expected, Cases):
        fault = _of_function(answer, expected)
    else:
        fault = _of_value(answer, expected() if callable(expected) else expected)
    print(
        CORRECT
        if fault is None
        else BLANK
        if fault == BLANK
        else " ".join(filter(None, [WRONG, fault, f"Hint: {hint}"]))
    )


def _of_function(function: Any, cases: Cases) -> str | None:
    for arguments, expected in cases:
        asked = f"For {', '.join(map(repr, arguments))}"
        try:
            given = function(*(np.copy(each) if isinstance(each, np.ndarray) else each for each in arguments))
        except Exception as error:  # the student's own, which is theirs to read
            return f"{asked}, it raises {error!r}."
        if (fault := _of_value(given, expected)) is not None:
            return fault if fault == BLANK else f"{asked}, it gives {given}, and should give {expected}."
    return None


def _of_value(given: Any, expected: Any) -> str | None:
    """None if it is right. A number may be rounded to three digits."""
    if given is ...:
        return BLANK
    if isinstance(expected, str):
        return None if str(given).strip().casefold() == expected.casefold() else ""
    try:
        numbers = np.squeeze(np.asarray(given, dtype=float))
    except (TypeError, ValueError):
        return "That is not a number."
    if numbers.shape != np.shape(np.squeeze(expected)):
        return "Give one number."
    slips = {
        1: None,
        100: "It is 100 times too large.",
        0.01: "It is 100 times too small.",
        -1: "Its sign is wrong.",
    }
    return next(
        (
            slip
            for factor, slip in slips.items()
            if np.allclose(numbers, factor * np.squeeze(expected), rtol=0.005, atol=1e-9)
        ),
        "",
    )
