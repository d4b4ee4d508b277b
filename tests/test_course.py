"""The lessons, their checks and their sliders."""

import json
import re

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
import pytest
from checkout import ROOT

from repro import course
from repro.course.answers import EXERCISES
from repro.course.checking import BLANK, CORRECT
from repro.course.copies import student_copy
from repro.report.notebooks import UNATTENDED, execute

SOLUTIONS = sorted(ROOT.glob("notebooks/lessons/solutions/*.ipynb"))
each_lesson = pytest.mark.parametrize("solution", SOLUTIONS, ids=lambda path: path.stem)


@each_lesson
def test_a_solution_runs_draws_and_passes_all_its_checks(solution, tmp_path):
    execute(solution, tmp_path / "ran.ipynb", {})
    outputs = [
        each
        for cell in json.loads((tmp_path / "ran.ipynb").read_text())["cells"]
        for each in cell.get("outputs", [])
    ]
    printed = "".join("".join(each.get("text", [])) for each in outputs)
    assert printed.count(CORRECT) == sum(name.startswith(solution.name[0]) for name in EXERCISES) >= 2
    assert sum("image/png" in each.get("data", {}) for each in outputs) >= 3
    assert "Warning" not in json.dumps(
        [each.get("text") or each.get("data", {}).get("text/html") for each in outputs]
    )


@each_lesson
def test_the_students_copy_is_current_and_has_only_blanks(solution):
    copy = (solution.parents[1] / solution.name).read_bytes()
    assert copy == student_copy(solution), "run `make lessons`"
    exercises = [
        cell["source"] for cell in json.loads(copy)["cells"] if cell["metadata"].get("tags") == ["exercise"]
    ]
    assert len(exercises) == len(re.findall(rb"course\.check", copy))
    assert {source[-1].strip() for source in exercises} <= {"answer = ...", "return ..."}


@pytest.mark.parametrize("exercise", EXERCISES)
def test_a_blank_and_a_wrong_answer_do_not_pass(exercise, capsys):
    is_function = isinstance(EXERCISES[exercise][0], list)
    for answer in (..., 0.123, "what", None):
        course.check(exercise, (lambda *_, answer=answer: answer) if is_function else answer)
    blank, *wrong = capsys.readouterr().out.split("✗")
    assert (blank.strip(), len(wrong)) == (BLANK, 3)


@pytest.mark.parametrize(
    ("exercise", "answer", "said"),
    [
        ("8.1", 3.19, CORRECT),
        ("8.1", 319, "100 times too large"),
        ("8.1", [3.19, 3.19], "one number"),
        ("4.3", " Jobs", CORRECT),
        ("2.1", lambda values: np.std(values) / len(values) ** 0.5, "ddof=1"),
        ("2.1", lambda values: values.std(), "raises AttributeError"),
    ],
)
def test_a_slip_is_named(exercise, answer, said, capsys):
    course.check(exercise, answer)
    assert said in capsys.readouterr().out


def test_a_slider_redraws_and_carries_a_still_picture(monkeypatch):
    shown, drawn = [], []
    monkeypatch.delenv(UNATTENDED, raising=False)
    monkeypatch.setattr("repro.course.pictures.display", lambda bundle, raw: shown.append(bundle))
    monkeypatch.setattr(ipywidgets.Widget, "_widget_construction_callback", drawn.append)
    course.slider(lambda power: plt.plot(np.arange(5) ** power), "Power", [1, 2], start=1)
    knob, image = drawn[[type(each) for each in drawn].index(ipywidgets.VBox)].children
    assert bytes(image.value) == shown[0]["image/png"]
    knob.value = 2
    assert bytes(image.value) != shown[0]["image/png"]
