import pytest

from repro import InputError
from repro.report import markdown
from repro.report.claims import Claim, as_csv
from repro.report.results import differences


@pytest.mark.parametrize(
    ("fresh", "kept", "alike"),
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
def test_only_rounding_may_differ(fresh, kept, alike):
    assert (differences({"t.csv": fresh.encode()}, {"t.csv": kept.encode()}) == []) == alike


def test_a_picture_must_exist_and_a_stray_file_must_not():
    found = differences({"a.png": b"1", "b.png": b"1"}, {"a.png": b"2", "old.csv": b""})
    assert found == ["b.png is missing", "old.csv is made by no notebook: delete it"]


def test_text_in_a_table_stays_text():
    table = markdown.table(["mape_pct"], [["a|b <img src=x> [c](d) *e*\nf"], [float("nan")], [1 / 3]])
    assert table.splitlines() == [
        "| mape_pct |",
        "| --- |",
        r"| a\|b &lt;img src=x&gt; \[c\](d) \*e\* f |",
        "|  |",
        "| 0.3333 |",
    ]


def test_a_claim_is_judged_once():
    claim = Claim("x", "paper", "claim", "1", "1", "measured", "reproduced", "notebook", "rule")
    with pytest.raises(InputError, match="Two notebooks judge the claim x"):
        as_csv([claim, claim])
