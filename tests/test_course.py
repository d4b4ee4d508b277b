"""The lessons, their checks and their sliders."""

import json
import warnings
from types import SimpleNamespace

import ipywidgets
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from checkout import ROOT

from repro import course
from repro.course.answers import EXERCISES, FunctionExercise, ValueExercise
from repro.course.copies import student_copy
from repro.course.grader import BLANK, CORRECT, WRONG
from repro.errors import DataWarning, EnoughRunsWarning, InputError
from repro.reproduce import UNATTENDED, execute

SOLUTIONS = sorted(ROOT.glob("notebooks/lessons/solutions/*.ipynb"))
EXERCISES_PER_LESSON = 3  # as docs/teaching.md says
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
WORD_EXERCISES = ["4.3", "6.3"]
NUMBER_EXERCISES = [
    name for name, task in EXERCISES.items() if isinstance(task, ValueExercise) and name not in WORD_EXERCISES
]
for_each_lesson = pytest.mark.parametrize("solution", SOLUTIONS, ids=lambda path: path.stem)


def cells_of(notebook):
    return json.loads(notebook.read_bytes())["cells"]


def test_there_are_nine_lessons_with_three_exercises_each():
    assert len(SOLUTIONS) == 9
    assert len(EXERCISES) == 9 * EXERCISES_PER_LESSON


@pytest.mark.notebook
@for_each_lesson
def test_a_solution_runs_draws_and_passes_all_its_checks(solution, tmp_path):
    executed = tmp_path / "executed.ipynb"
    execute(solution, executed, {})
    printed = ""
    html = ""
    n_pictures = 0
    for cell in cells_of(executed):
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            printed += "".join(output.get("text", []))
            html += "".join(data.get("text/html", []))
            if "image/png" in data:
                n_pictures += 1
    assert printed.count(CORRECT) == EXERCISES_PER_LESSON
    assert n_pictures >= 3
    assert "Warning" not in printed + html


# What a lesson's text says about the default model's results, as conditions on the lesson's variables.
STATEMENTS = {
    "7_uncertainty": [
        "0.8 < coverages[1] < 0.97",
        "0.78 < coverages.mean() < 0.95 and coverages.min() < 0.75",
        "answers['high_over_low'].is_monotonic_increasing",
        "answers['measured_s'].between(answers['low_s'], answers['high_s']).all()",
        "any('cores is assumed' in str(note.message) for note in notes)",
    ],
    "8_cpu_lottery": [
        "ranked['deadline_chance'].iloc[0] >= 0.9",
        "ranked.query('predicted_s < @DEADLINE_S')['cost_usd'].min() < ranked['cost_usd'].iloc[0]",
    ],
    "9_replay": [
        "results.loc[32, '1 / slots'] < 0.6 * results.loc[32, 'measured']",
        "(results['replay'] / results['measured']).between(0.75, 1.15).all()",
        "longest_s > driver_s",
    ],
}


@pytest.mark.notebook
@pytest.mark.parametrize("lesson", STATEMENTS)
def test_a_lesson_reads_the_default_models_results_correctly(lesson, tmp_path):
    notebook = nbformat.read(ROOT / f"notebooks/lessons/solutions/{lesson}.ipynb", as_version=4)
    notebook.cells += [nbformat.v4.new_code_cell(f"assert {condition}") for condition in STATEMENTS[lesson]]
    nbformat.write(notebook, tmp_path / "lesson.ipynb")
    execute(tmp_path / "lesson.ipynb", tmp_path / "executed.ipynb", {})


@for_each_lesson
def test_the_students_copy_is_current_and_has_only_blanks(solution):
    copy = solution.parents[1] / solution.name
    assert copy.read_bytes() == student_copy(solution), "run `make lessons`"
    assert copy.read_bytes().count(b"course.check") == EXERCISES_PER_LESSON
    exercises = [cell for cell in cells_of(copy) if cell["metadata"].get("tags") == ["exercise"]]
    assert len(exercises) == EXERCISES_PER_LESSON
    for cell in exercises:
        assert cell["source"][-1].strip() in ("answer = ...", "return ...")


def test_a_solution_in_a_cell_without_the_tag_is_refused(tmp_path):
    cell = {"cell_type": "code", "metadata": {}, "source": ["# Solution\n", "answer = 1"]}
    solution = tmp_path / "lesson.ipynb"
    solution.write_text(json.dumps({"cells": [cell]}))
    with pytest.raises(InputError, match='needs both the tag "exercise" and the line'):
        student_copy(solution)


@pytest.mark.parametrize("exercise", EXERCISES)
def test_a_blank_and_a_wrong_answer_do_not_pass(exercise, capsys):
    def feedback(value):
        if isinstance(EXERCISES[exercise], FunctionExercise):
            course.check(exercise, lambda *_: value)
        else:
            course.check(exercise, value)
        return capsys.readouterr().out.strip()

    assert feedback(...) == BLANK
    for wrong in (0.123, "what", None):
        assert feedback(wrong).startswith(WRONG)


@pytest.mark.parametrize(
    ("exercise", "answer", "feedback"),
    [
        ("8.1", 3.19, CORRECT),
        ("7.2", 0.46, CORRECT),
        ("7.2", 0.457, CORRECT),
        ("7.2", 0.45, WRONG),
        ("7.2", 0.47, WRONG),
        ("7.2", 0.5, "two or more significant digits"),  # what the interval promises, and not what it covers
        ("7.2", 46, "100 times too large"),
        ("7.3", 4.25, WRONG),  # the end of the 95% interval
        ("7.3", 4.2, WRONG),
        ("2.2", 24, WRONG),
        ("5.1", lambda a, b, gamma: round(np.exp(-gamma * np.sum((a - b) ** 2)), 2), CORRECT),
        ("8.3", lambda p, chance: np.log(1 - chance) / np.log(1 - p), WRONG),
        ("8.1", 319, "100 times too large"),
        ("8.1", [3.19, 3.19], "one number"),
        ("4.3", " Jobs", CORRECT),
        ("2.1", lambda values: np.std(values, ddof=1) / len(values) ** 0.5, CORRECT),
        ("2.1", lambda values: np.std(values) / len(values) ** 0.5, "ddof=1"),
        ("2.1", lambda values: values.std(), "raises AttributeError"),
    ],
)
def test_the_feedback_fits_the_answer(exercise, answer, feedback, capsys):
    course.check(exercise, answer)
    assert feedback in capsys.readouterr().out


@pytest.mark.parametrize("exercise", NUMBER_EXERCISES)
def test_every_number_may_be_rounded_but_a_near_miss_is_wrong(exercise, capsys):
    expected = EXERCISES[exercise].expected()
    for digits in (2, 3, 4):
        course.check(exercise, round(expected, digits - 1 - int(np.floor(np.log10(expected)))))
        assert capsys.readouterr().out.strip() == CORRECT
    for factor in (0.9, 0.98, 1.02, 1.1):
        course.check(exercise, factor * expected)
        assert capsys.readouterr().out.startswith(WRONG)


def test_a_lesson_hides_only_the_advice_to_stop(monkeypatch):
    shown = []
    monkeypatch.setattr("repro.advise.report.display.display", lambda html: shown.append(html.data))
    with plt.rc_context(), warnings.catch_warnings():
        warnings.simplefilter("always")
        course.begin()
        warnings.warn("Stop here.", EnoughRunsWarning, stacklevel=1)
        warnings.warn("A run was left out.", DataWarning, stacklevel=1)
    assert len(shown) == 1
    assert "A run was left out." in shown[0]


@pytest.fixture
def page(monkeypatch):
    """What a live notebook is given: the `outputs` of its cell, and the `widgets`."""
    page = SimpleNamespace(outputs=[], widgets=[])
    monkeypatch.delenv(UNATTENDED, raising=False)
    monkeypatch.setattr("repro.course.pictures.display", lambda bundle, raw: page.outputs.append(bundle))
    monkeypatch.setattr(ipywidgets.Widget, "_widget_construction_callback", page.widgets.append)
    return page


def box_of(page):
    return next(widget for widget in page.widgets if isinstance(widget, ipywidgets.VBox))


def test_a_slider_redraws_and_its_still_picture_is_an_output_that_needs_no_widget(page):
    course.slider(lambda power: plt.plot(np.arange(5) ** power), "<Power>", [1, 2], start=1)
    live, still = page.outputs
    assert WIDGET_VIEW in live
    assert WIDGET_VIEW not in still
    (widget_class,) = box_of(page)._dom_classes
    assert f":has(.{widget_class})" in still["text/html"]
    assert "<Power>" not in still["text/html"]

    control, image = box_of(page).children
    assert bytes(image.value) == still["image/png"]
    control.value = 2
    assert bytes(image.value) != still["image/png"]


def test_a_slider_keeps_its_variables_and_leaves_the_students_alone(page):
    notebook = {"seen": []}
    exec("x, y = 1, 2\ndef helper(): return x + y\ndef draw(value): seen.append(helper() * value)", notebook)
    course.slider(notebook["draw"], "Value", [1, 10], start=1)
    exec("x = 'mine'\ndel y\ndef helper(): pass", notebook)
    box_of(page).children[0].value = 10
    assert notebook["seen"] == [3, 30]
    assert notebook["x"] == "mine"
    assert "y" not in notebook


def test_lesson_1_describes_its_slider_correctly():
    runs = course.cpu_runs().query("job == 'WordCount' and part == 'grid' and mappers == reducers")
    areas = runs.groupby("mappers")["cpu_s"].min()
    assert areas.loc[8:].is_monotonic_increasing
    assert areas[4] > areas[8]
