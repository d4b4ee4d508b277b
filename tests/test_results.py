"""What notebooks report, the pages that are made of it, and the comparison with the kept results."""

import csv
import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from fontTools.ttLib import TTFont
from matplotlib import font_manager

from repro import InputError, plots
from repro.article import OutdatedArticleError, Results, article, as_csv, markdown_table, short_page
from repro.metrics import Estimate
from repro.report import Report
from repro.reproduce import find_differences


@pytest.mark.parametrize(
    ("fresh", "kept", "agree"),
    [
        ("a,2.345", "a,2.344", True),
        ("a,2.345", "a,2.34", False),
        ("1", "0.9999", True),
        ("1", "0.9", False),
        ("MAPE 2.3%", "MAPE 2.4%", False),
        ("3180 runs", "3181 runs", False),
        ("1.234e-05", "1.235e-05", True),
        ("1.234e-05", "1.234e-04", False),
        ("0.5", "-0.5", False),
        ("7 reproduced", "8 reproduced", False),
        ("1.5,reproduced", "1.5,not reproduced", False),
        ("a\nb", "a", False),
    ],
)
def test_only_rounding_may_differ(fresh, kept, agree):
    differences = find_differences({"t.csv": fresh.encode()}, {"t.csv": kept.encode()})
    assert len(differences) == (0 if agree else 1)


def test_a_picture_must_exist_and_a_stray_file_must_not():
    differences = find_differences({"a.png": b"1", "b.png": b"1"}, {"a.png": b"2", "old.csv": b""})
    assert differences == ["b.png is missing", "old.csv is made by no notebook: delete it"]


def test_text_in_a_table_stays_text():
    table = markdown_table(pd.DataFrame({"mape_pct": ["a|b <img src=x> [c](d) *e*\nf", float("nan"), 1 / 3]}))
    assert table.splitlines() == [
        "| mape_pct |",
        "| --- |",
        r"| a\|b &lt;img src=x&gt; \[c\](d) \*e\* f |",
        "|  |",
        "| 0.3333 |",
    ]


def estimate(value, low, high):
    return Estimate(value, np.repeat([low, high], 50))


@pytest.fixture
def results(tmp_path):
    report = Report(tmp_path / "cpu_usage/a", "cpu_usage/a", "A")
    report.note("We ran <b>one</b> job.")
    report.finding("shape", "The job *etl* is curved.")
    texts = {"below": 8, "paper": "8%", "rule": "a rule", "settle": "more runs"}
    report.claim("a", "A is small", {"one": estimate(3, 2, 4), "another": estimate(5, 4, 6)}, **texts)
    report.claim("b", "B is small", {"MAPE": estimate(8.9, 4, 14)}, **texts)
    report.claim("c", "=C is small", {}, **texts)
    report.table(
        "jobs", pd.DataFrame({"error": {"=etl": estimate(-1.23456, -2, 0)}}).rename_axis("job"), "Errors."
    )
    results = Results()
    results.add(report.out)
    return results


def test_the_short_page_has_the_verdicts_and_then_each_piece(results):
    verdicts, pieces = short_page(results).split("## A")
    assert "| A is small | another is 5.0% (4.0 to 6.0) | measured | reproduced |" in verdicts
    assert "We ran &lt;b&gt;one&lt;/b&gt; job." in verdicts
    assert r"The job \*etl\* is curved." in pieces
    assert "Undecided because the interval holds the bound. It needs more runs." in pieces
    assert "[CSV](cpu_usage/jobs.csv)" in pieces


def test_the_csv_files_keep_their_columns_and_hold_no_formula(results):
    rows = list(csv.DictReader(io.StringIO(as_csv(results.claims_table()))))
    header = (
        "id,paper,claim,paper_value,our_value,evidence,verdict,notebook,rule,low,high,primary,value,quantity"
    )
    assert ",".join(rows[0]) == f"{header},doubt,settle,changed"
    assert [(row["id"], row["low"], row["high"], row["verdict"], row["settle"]) for row in rows] == [
        ("cpu_usage.a", "4", "6", "reproduced", ""),
        ("cpu_usage.b", "4", "14", "inconclusive", "more runs"),
        ("cpu_usage.c", "", "", "not testable", ""),
    ]
    assert rows[2]["claim"].startswith("'=")
    assert results.files["cpu_usage/jobs.csv"] == b"job,error,error_low,error_high\n'=etl,-1.235,-2,0\n"


def test_the_article_takes_its_numbers_from_the_tables_and_refuses_words_that_are_untrue(results):
    row = 'results.tables["cpu_usage/jobs"].loc["=etl"]'
    text = "{{ holds(ROW.error < 0, 'It fell') }} by {{ ROW | estimate('error', digits=4) }}.".replace(
        "ROW", row
    )
    assert article(text, results, {}) == "It fell by -1.2346% (-2.0000 to 0.0000)."
    with pytest.raises(OutdatedArticleError, match='words "It fell"'):
        article(text.replace("< 0", "> 0"), results, {})
    with pytest.raises(OutdatedArticleError, match="no notebook reports"):
        article(text.replace("jobs", "gone"), results, {})


def test_two_notebooks_cannot_report_under_one_name(results, tmp_path):
    with pytest.raises(InputError, match=r"Two notebooks report cpu_usage\.a"):
        results.add(tmp_path / "cpu_usage/a")
    Report(tmp_path / "cpu_usage/b", "cpu_usage/b", "B").table("jobs", pd.DataFrame({"x": [1]}), "Another.")
    with pytest.raises(InputError, match=r"Two notebooks report cpu_usage/jobs\.csv"):
        results.add(tmp_path / "cpu_usage/b")


@pytest.mark.parametrize(("jobs", "columns"), [(1, 1), (4, 2), (5, 3)])
def test_each_job_gets_a_panel_whatever_its_name(jobs, columns):
    table = pd.DataFrame({"job": [f"$\\nosuch{number}$" for number in range(jobs)]})
    figure = plots.job_canvas(table)
    panels = [ax for ax, _ in plots.by_job(figure, table, "x", "y")]
    assert len(panels) == len(figure.axes) == jobs
    assert panels[0].get_gridspec().ncols == columns
    assert plots.as_png(figure, "$\\nosuch$", "").startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error:Glyph")
def test_a_chinese_name_is_drawn_with_an_installed_font_and_others_do_not_change(tmp_path, monkeypatch):
    font = TTFont(font_manager.findfont("DejaVu Serif"))
    for name in font["name"].names:
        name.string = "Planted"
    font.getBestCmap().update({ord(letter): "A" for letter in "任务"})
    font.save(tmp_path / "planted.ttf")
    (tmp_path / "broken.ttf").write_text("no font")
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    monkeypatch.setattr(plots, "_fallback_fonts", plots._fallback_fonts.__wrapped__)  # look again each time

    def picture(name, installed):
        monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, installed)))
        with plt.rc_context():
            return plots.as_png(plots.canvas(columns=1, height=1), name, "")

    fonts = list(tmp_path.iterdir())
    with pytest.warns(match="Glyph"):
        boxes = picture("任务", [])
    assert picture("任务", fonts) != boxes
    assert picture("WordCount", fonts) == picture("WordCount", [])
