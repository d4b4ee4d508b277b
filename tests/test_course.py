"""The lessons, their checks and their sliders."""

import base64
import contextlib
import io
import json
import re
import warnings
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pytest
from checkout import ROOT, write_notebook

import repro
from repro import course
from tools import lessons, site

CORRECT = "✓ Correct."
WRONG = "✗ Not yet."
LESSONS = range(1, 10)
EXERCISES = [f"{lesson}.{number}" for lesson in LESSONS for number in (1, 2, 3)]  # as docs/teaching.md says


def solution_of(lesson):
    (path,) = ROOT.glob(f"notebooks/lessons/solutions/{lesson}_*.ipynb")
    return path


def feedback(exercise, answer):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        course.check(exercise, answer)
    return printed.getvalue().strip()


@contextlib.contextmanager
def notebook_page():
    """Collect what the code displays, and undo its changes to the style and the warnings."""
    plt.switch_backend("agg")
    plt.close("all")
    shown = []
    shell = SimpleNamespace(
        display_pub=SimpleNamespace(publish=lambda data, **_: shown.append(data)),
        display_formatter=SimpleNamespace(format=lambda thing, **_: ({"text/html": thing.data}, {})),
    )
    with (
        patch("IPython.core.interactiveshell.InteractiveShell.initialized", lambda: True),
        patch("IPython.core.interactiveshell.InteractiveShell.instance", lambda: shell),
        patch.object(plt, "show", lambda: None),
        plt.rc_context(),
        warnings.catch_warnings(),
    ):
        yield shown


@cache
def solved(lesson):
    """Run a lesson's solution in this process. `make site` runs the students' copies in real kernels."""
    run = SimpleNamespace(variables={}, answers={}, figures=0)
    with notebook_page() as run.shown, contextlib.redirect_stdout(io.StringIO()) as printed:
        for cell in json.loads(solution_of(lesson).read_bytes())["cells"]:
            if cell["cell_type"] != "code":
                continue
            source = "".join(cell["source"])
            exec(source, run.variables)
            if check := re.fullmatch(r'course\.check\("(.+)", (\w+)\)', source):
                run.answers[check[1]] = run.variables[check[2]]
            for number in plt.get_fignums():
                plt.figure(number).draw_without_rendering()
                run.figures += 1
            plt.close("all")
    run.printed = printed.getvalue()
    return run


def in_lesson(exercise, code):
    """Evaluate some code where the student would write it, or give anything else back as it is."""
    return eval(code, solved(int(exercise[0])).variables) if isinstance(code, str) else code


@pytest.mark.notebook
@pytest.mark.parametrize("lesson", LESSONS)
def test_a_solution_runs_draws_and_passes_all_its_checks(lesson):
    run = solved(lesson)
    assert list(run.answers) == EXERCISES[3 * lesson - 3 : 3 * lesson]
    assert run.printed.count(CORRECT) == 3
    assert run.figures + sum("image/png" in output for output in run.shown) >= 3
    assert "Warning:" not in run.printed + str(run.shown)


# What a lesson's text says about its results, as conditions on the lesson's variables.
STATEMENTS = {
    7: [
        "coverage(narrow) < 0.3 and 0.85 < coverage(wide) < 0.95",
        "unseen.groupby(TASKS).ngroups == 30 and len(grid) == 640",
        "coverages[1] < 0.85",
        "0.83 < coverages.mean() < 0.95 and coverages.min() < 0.75",
        "answers['high_over_low'].is_monotonic_increasing",
        "answers['measured_s'].between(answers['low_s'], answers['high_s']).all()",
        "answers['predicted_s'][3] > answers['predicted_s'][0]",
        "any('cores is assumed' in str(note.message) for note in notes)",
    ],
    8: [
        "ranked['deadline_chance'].iloc[0] >= 0.9",
        "((ranked['predicted_s'] < DEADLINE_S) & (ranked['cost_usd'] < ranked['cost_usd'].iloc[0])).sum() == 4",
    ],
    9: [
        "0.3 < results.at[32, '1 / slots'] / results.at[32, 'measured'] < 0.37",
        "results['its miss (%)'].between(-25, 15).all()",
        "results['its miss (%)'].abs().idxmax() == 32",
        "longest_s > driver_s",
        "(serial_s + parallel_s / slots > times_s)[1:30].all()",
        "(serial_s + parallel_s / slots < times_s)[32:].all()",
        "compared['measured'].between(compared['low'], compared['high']).all()",
    ],
}


@pytest.mark.notebook
@pytest.mark.parametrize("lesson", STATEMENTS)
def test_a_lesson_reads_its_results_correctly(lesson):
    assert [each for each in STATEMENTS[lesson] if not eval(each, solved(lesson).variables)] == []


def test_lesson_1_describes_its_slider_correctly():
    runs = course.cpu_runs().query("job == 'WordCount' and part == 'grid' and mappers == reducers")
    areas = runs.groupby("mappers")["cpu_s"].min()
    assert areas.loc[8:].is_monotonic_increasing
    assert areas[4] > areas[8]


def first_free(durations_s, slots):
    free_s = [0] * slots
    for duration_s in durations_s:
        free_s[free_s.index(min(free_s))] += duration_s
    return max(free_s)


def replay_by(stage_time):
    """Exercise 9.1, right in all but the time of a stage."""
    return lambda stages, slots, driver_s, warm_up_s: (
        driver_s + sum(stage_time(durations_s, slots) + warm_up_s for durations_s in stages)
    )


WRONG_ANSWERS = {
    "1.1": [
        "mapper",
        "lambda split: [(word, len(word)) for word in split.split()]",
        "lambda split: [(1, len(word)) for word in split.split()]",
        "lambda split: [len(word) for word in split.split()]",
        "lambda split: [(len(split), 1) for word in split.split()]",
        "lambda split: list({len(word): 1 for word in split.split()}.items())",
    ],
    "1.2": ["100 * (4 * 2 + 2 * 3)", "100 * (2 + 3)", "100 * (0.5 * 2 + 3)", "100 * (2 + 2)", 10, 1e12],
    "1.3": [
        "run['map_end_s'] / run['runtime_s']",
        "(trace['t_s'] <= run['map_end_s']).mean()",
        "trace['cpu_s'][trace['t_s'] <= run['map_end_s']].sum()",
        "trace['cpu_s'][trace['t_s'] <= run['map_end_s']].sum() / guess_s",
        "trace['cpu_s'][trace['t_s'] > run['map_end_s']].sum() / used_s",
        "trace['cpu_s'][trace['t_s'] - trace['dt_s'] <= run['map_end_s']].sum() / used_s",
    ],
    "2.1": [
        "lambda values: np.std(values, ddof=1)",
        "lambda values: np.std(values) / len(values) ** 0.5",
        "lambda values: np.std(values, ddof=1) / len(values)",
        "lambda values: np.std(values, ddof=1) / (len(values) - 1) ** 0.5",
        "lambda values: np.var(values, ddof=1) / len(values)",
    ],
    "2.2": [5, 5**0.5, 24, 26, 30],
    "2.3": [
        "pairs.mean().diff()[16] / np.hypot(*pairs.sem())",
        "stats['mean'].diff()[16]",
        "stats['mean'].diff()[16] / stats['sem'].sum()",
        "stats['mean'].diff()[16] / (stats['sem'] ** 2).sum()",
        "stats['mean'].diff()[16] / np.hypot(*two.groupby('mappers')['gcycles'].std())",
        "stats['mean'].diff()[16] / np.hypot(*stats['sem'] * 0.9**0.5)",
    ],
    "3.1": [
        "np.linalg.solve",
        "lambda X, y: X.T @ y",
        "lambda X, y: np.linalg.inv(X.T @ X) * (X.T @ y)",
        "lambda X, y: X @ np.linalg.lstsq(X, y)[0]",
        "lambda X, y: np.polyfit(X[:, 1], y, 1)[::-1]",
        "lambda *_: np.linalg.solve(X.T @ X, X.T @ grid['gcycles'])",
    ],
    "3.2": [
        "model.params @ [1, 6, 6**2, 10, 10**2]",
        "round(model.params @ [1, 6, 6**2, 10, 10**2], 2)",
        "model.params @ [1, 10, 6, 10**2, 6**2]",
        "model.params @ [0, 10, 10**2, 6, 6**2]",
        "model.params @ [1, 10, 10 ^ 2, 6, 6 ^ 2]",
        "crossed.params @ [1, 10, 10**2, 6, 6**2, 60]",
    ],
    "3.3": [
        "ols('gcycles ~ input_mb', sizes).fit().params['Intercept']",
        "ols('input_mb ~ gcycles', sizes).fit().params['gcycles']",
        "ols('gcycles ~ input_mb - 1', sizes).fit().params['input_mb']",
        "(sizes['gcycles'] / sizes['input_mb']).mean()",
    ],
    "4.1": [
        "lambda actual, predicted: np.mean(abs(actual - predicted) / actual <= 0.25)",
        "lambda actual, predicted: np.mean(abs(actual - predicted) / actual >= 0.25)",
        "lambda actual, predicted: np.mean(abs(actual - predicted) / predicted < 0.25)",
        "lambda actual, predicted: np.mean((actual - predicted) / actual < 0.25)",
        "lambda actual, predicted: np.mean((predicted - actual) / actual < 0.25)",
        "lambda actual, predicted: np.mean(abs(actual - predicted) < 25)",
        "lambda actual, predicted: np.sum(abs(actual - predicted) / actual < 0.25)",
    ],
    "4.2": [
        8,
        "100 * mape(actual, 0 * actual + actual.mean())",
        "100 * mape(actual, 0 * actual + terasort['gcycles'].mean())",
        "100 * mape(0 * actual + terasort.query('part == \"grid\"')['gcycles'].mean(), actual)",
        "errors.at['mean', 'new settings']",
    ],
    "4.3": ["'runs'", "'settings'"],
    "5.1": [
        "lambda a, b, gamma: np.exp(-gamma * np.linalg.norm(a - b))",
        "lambda a, b, gamma: np.exp(-gamma * np.sum(a - b) ** 2)",
        "lambda a, b, gamma: np.exp(-gamma * np.sum(b**2 - a**2))",
        "lambda a, b, gamma: np.exp(-gamma * np.mean((a - b) ** 2))",
        "lambda a, b, gamma: np.exp(-gamma * (a - b) ** 2)",
        "lambda a, b, gamma: np.exp(gamma * np.sum((a - b) ** 2))",
    ],
    "5.2": [
        "lambda misses, epsilon: np.maximum(misses - epsilon, 0).sum()",
        "lambda misses, epsilon: (abs(misses) - epsilon).sum()",
        "lambda misses, epsilon: abs(misses)[abs(misses) > epsilon].sum()",
        "lambda misses, epsilon: np.maximum(abs(misses) - epsilon, 0).mean()",
        "lambda misses, epsilon: np.maximum(abs(misses) - epsilon / 2, 0).sum()",
        "lambda misses, epsilon: np.maximum(abs(misses) - 0.2, 0).sum()",
    ],
    "5.3": [
        0,
        "row_gcycles.mean()",
        "SVR().fit(row_mappers, row_gcycles).predict([[1000]])",
        "SVR(gamma=0.01, epsilon=0.3, C=10).fit(row_mappers, row_gcycles).predict([[32]])",
    ],
    "6.1": [45, 30, "40 * 10 / 15"],
    "6.2": [
        "lambda row, v: row @ v / (v @ v)",
        "lambda row, v: np.nansum(row * v) / (v @ v)",
        "lambda row, v: np.nanmean(row / v)",
        "lambda row, v: np.nansum(row) / v[~np.isnan(row)].sum()",
        "lambda row, v: np.nansum(row**2) / np.nansum(row * v)",
    ],
    "6.3": ["np.log(times).corr().mean().idxmin()", "np.log(times).T.corr().mean().idxmax()", "NEW"],
    "7.1": [7, 25, 4, 3.5, 7**0.5],
    "7.2": [
        0.5,
        "coverage(wide)",
        "coverage(quadratic.interval(unseen, 0.5, of='mean'))",
        "grid['gcycles'].between(*quadratic.interval(grid, 0.5).T).mean()",
    ],
    "7.3": [
        "quadratic.predict({'mappers': 10, 'reducers': 6})",
        "quadratic.interval({'mappers': 10, 'reducers': 6}, 0.95)[0, 1]",
        "quadratic.interval({'mappers': 10, 'reducers': 6}, 0.9)[0, 0]",
        "quadratic.interval({'mappers': 10, 'reducers': 6}, 0.9, of='mean')[0, 1]",
        "quadratic.interval({'mappers': 6, 'reducers': 10}, 0.9)[0, 1]",
    ],
    "8.1": [
        2,
        "1 / p",
        "lottery['share'].head(2).sum()",
        "(1 / lottery['share'].head(2)).sum()",
        "1 / lottery['share'].head(2).mean()",
        "1 / lottery['share'].head(2).sum() - 1",
    ],
    "8.2": ["1 / p", "1 / p / slowest", "(1 / p - 1) / (1 - slowest)", "1 / p / (1 / slowest - 1)"],
    "8.3": [
        "lambda p, chance: np.log(1 - chance) / np.log(1 - p)",
        "lambda p, chance: round(np.log(1 - chance) / np.log(1 - p))",
        "lambda p, chance: int(np.log(1 - chance) / np.log(1 - p)) + 1",
        "lambda p, chance: np.ceil(np.log(1 - chance) / np.log(p))",
        "lambda p, chance: np.ceil(chance / p)",
    ],
    "9.1": [
        replay_by(lambda tasks, slots: sum(tasks) / slots),
        replay_by(lambda tasks, slots: max(tasks)),
        replay_by(lambda tasks, slots: max(sum(tasks) / slots, *tasks)),
        replay_by(lambda tasks, slots: np.ceil(max(sum(tasks) / slots, *tasks))),
        replay_by(lambda tasks, slots: max(sum(tasks[slot::slots]) for slot in range(slots))),  # round robin
        replay_by(lambda tasks, slots: sum(max(tasks[n : n + slots]) for n in range(0, len(tasks), slots))),
        replay_by(lambda tasks, slots: first_free(sorted(tasks), slots)),
        replay_by(lambda tasks, slots: first_free(sorted(tasks, reverse=True), slots)),
        replay_by(lambda tasks, slots: first_free(tasks, 2)),
        "lambda stages, n, driver, warm_up: driver + sum(stage_time(each, n) for each in stages)",
        "lambda stages, n, driver, warm_up: driver + warm_up + sum(stage_time(each, n) for each in stages)",
        "lambda stages, n, driver, warm_up: sum(driver + warm_up + stage_time(each, n) for each in stages)",
        "lambda stages, n, driver, warm_up: driver + warm_up + stage_time(np.concatenate(stages), n)",
        "lambda stages, n, driver, warm_up: driver + sum(stage_time(np.add(s, warm_up), n) for s in stages)",
        "lambda stages, n, driver, up: driver + sum(stage_time([s[0] + up, *s[1:]], n) for s in stages)",
    ],
    "9.2": [
        "lambda one, many, n: many / one",
        "lambda one, many, n: many / one - 1 / n",
        "lambda one, many, n: (1 - many / one) / (1 - 1 / n)",
        "lambda one, many, n: (many - one / n) / (1 - 1 / n)",
    ],
    "9.3": [20, 10, 9.5, 21],
}
OTHER_RIGHT_ANSWERS = {
    "2.1": ["lambda values: np.std(values) / (len(values) - 1) ** 0.5"],
    "3.1": ["lambda X, y: np.linalg.pinv(X) @ y"],
    "3.2": ["model.params.round(5) @ [1, 10, 10**2, 6, 6**2]"],  # from the lesson's table
    "4.3": ["' Jobs'"],
    "5.1": ["lambda a, b, gamma: round(rbf(a, b, gamma), 2)"],
    "5.3": ["SVR(gamma=0.01, epsilon=0.3, C=10).fit(row_mappers, row_gcycles).predict([[1000]])"],
    "8.1": ["1 / lottery['share'].round(3).head(2).sum()"],
    "8.3": ["lambda p, chance: next(n for n in range(99) if 1 - (1 - p) ** n >= chance)"],
    "9.1": [replay_by(first_free)],
}


@pytest.mark.notebook
@pytest.mark.parametrize("exercise", EXERCISES)
def test_the_likely_wrong_answers_get_a_hint_and_no_excuse(exercise):
    for number, wrong in enumerate(WRONG_ANSWERS[exercise]):
        told = feedback(exercise, in_lesson(exercise, wrong))
        assert told.startswith(WRONG), (number, wrong)
        assert "Hint: " in told
        assert "rounded" not in told


@pytest.mark.notebook
@pytest.mark.parametrize("exercise", OTHER_RIGHT_ANSWERS)
def test_another_way_to_the_answer_is_right_too(exercise):
    for right in OTHER_RIGHT_ANSWERS[exercise]:
        assert feedback(exercise, in_lesson(exercise, right)) == CORRECT


@pytest.mark.notebook
@pytest.mark.parametrize("exercise", EXERCISES)
def test_a_blank_nonsense_and_a_near_miss_do_not_pass_and_a_rounded_number_does(exercise):
    right = solved(int(exercise[0])).answers[exercise]

    def told(value):
        return feedback(exercise, (lambda *_: value) if callable(right) else value)

    assert told(...).startswith("Not answered yet")
    for wrong in (0.123, "what", None):
        assert told(wrong).startswith(WRONG)
    if not callable(right) and not isinstance(right, str):
        for digits in (2, 3, 4):
            assert told(round(right, digits - 1 - int(np.floor(np.log10(right))))) == CORRECT
        for factor in (0.9, 0.98, 1.02, 1.1):
            assert told(factor * right).startswith(WRONG)


@pytest.mark.parametrize(
    ("exercise", "answer", "told"),
    [
        ("8.1", 3.19, CORRECT),
        ("8.1", 3.1, WRONG),
        ("8.1", 3.3, WRONG),
        ("8.1", 319, "100 times too large"),
        ("8.1", 0.032, "100 times too small"),
        ("8.1", -3.19, "sign is wrong"),
        ("8.1", [3.19, 3.19], "one number"),
        ("2.1", lambda values: np.std(values) / len(values) ** 0.5, "ddof=1"),
        ("2.1", lambda values: values.std(), "raises AttributeError"),
    ],
)
def test_the_feedback_fits_the_answer(exercise, answer, told):
    assert told in feedback(exercise, answer)


def test_an_attempt_that_changes_its_arguments_does_not_spoil_the_next():
    assert feedback("9.1", lambda stages, *_: stages[0].sort()).startswith(WRONG)
    assert feedback("9.1", replay_by(first_free)) == CORRECT


@pytest.mark.parametrize("lesson", LESSONS)
def test_the_students_copy_is_current_and_has_only_blanks(lesson):
    solution = solution_of(lesson)
    text = (solution.parents[1] / solution.name).read_text()
    assert text == lessons.student_copy(solution), "run `make lessons`"
    assert text.count("course.check") == 3
    exercises = [cell for cell in json.loads(text)["cells"] if cell["metadata"].get("tags") == ["exercise"]]
    assert [cell["source"][-1].strip() in ("answer = ...", "return ...") for cell in exercises] == [True] * 3


def test_a_solution_in_a_cell_without_the_tag_is_refused(tmp_path):
    cell = {"cell_type": "code", "metadata": {}, "source": ["# Solution\n", "answer = 1"]}
    solution = tmp_path / "lesson.ipynb"
    solution.write_text(json.dumps({"cells": [cell]}))
    with pytest.raises(repro.InputError, match='needs both the tag "exercise" and the line'):
        lessons.student_copy(solution)


@pytest.mark.notebook
def test_the_site_shows_neither_a_saved_answer_nor_the_solution(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_notebook(tmp_path, "your_job", folder="")
    write_notebook(tmp_path, "1_a", "answer = 'saved'", folder="lessons")
    (tmp_path / "notebooks/lessons/word.txt").write_text("beside")
    cells = ["print(open('word.txt').read())", "# Solution\nanswer = 'solved'"]
    solution = write_notebook(tmp_path, "1_a", *cells, folder="lessons/solutions")
    notebook = json.loads(solution.read_bytes())
    notebook["cells"][-1]["metadata"]["tags"] = ["exercise"]
    solution.write_text(json.dumps(notebook))

    site.write_notebook_pages(jobs=1)

    (page,) = site.SOURCE.glob("notebooks/lessons/**/*.ipynb")
    assert re.findall(r"saved|solved|beside|answer = \.\.\.", page.read_text()) == ["beside", "answer = ..."]


def test_a_lesson_hides_only_the_advice_to_stop():
    with notebook_page() as shown:
        warnings.simplefilter("always")
        course.begin()
        warnings.warn("Stop here.", repro.EnoughRunsWarning, stacklevel=1)
        warnings.warn("A run was left out.", repro.DataWarning, stacklevel=1)
    (output,) = shown
    assert "A run was left out." in output["text/html"]


def test_a_slider_holds_a_picture_for_each_position_and_shows_the_start():
    def draw(power):
        plt.plot(np.arange(5) ** power)

    with notebook_page() as shown:
        course.slider(draw, "<Power>", iter([1, 2, 3]), start=2)
        assert plt.get_fignums() == []
    (output,) = shown
    page = output["text/html"]
    frames = re.findall(r'(?s)<div style="display: (\w+)">&lt;Power&gt;: (\d).*?base64,(.*?)"', page)
    displays, values, pngs = zip(*frames, strict=True)
    assert (displays, values) == (("none", "block", "none"), ("1", "2", "3"))
    assert 'max="2" value="1"' in page
    assert len(set(pngs)) == 3
    assert output["image/png"] == pngs[1]
    assert base64.b64decode(pngs[1]).startswith(b"\x89PNG")
    assert "<Power>" not in page
    with pytest.raises(repro.InputError, match="no position 5"):
        course.slider(draw, "Power", [1, 2], start=5)
