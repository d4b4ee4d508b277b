"""`repro report`. The expected times and costs follow from the law that the runs are made with."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from repro.advise.words import chance_text, duration_text, usd_text
from repro.notebook import job_plots

MARKUP = '<script>alert(1)</script> $x_$ & "it\'s"'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(path.read_text(encoding="utf-8").partition("<body>")[2])
        self.text = " ".join(" ".join(self.texts).split())
        self.decision = self.text.partition("The evidence")[0]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def usd(self, label):
        return float(re.search(rf"{label} \$([\d.]+)", self.decision)[1])


def runs_on(nodes):
    """A run every second day, of 600 s and 24,000 s that the nodes share."""
    runs = pd.DataFrame({"nodes": nodes, "instance_type": "blade"})
    runs["started_at"] = pd.date_range("2026-03-01", periods=len(runs), freq="2D")
    runs["runtime_s"] = 600 + 24_000 / runs["nodes"]
    return runs


@pytest.fixture
def blank_pictures(monkeypatch):
    """Drawing takes longer than the answer, so a test of the words leaves it out."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def report(cli, tmp_path):
    (tmp_path / "prices.csv").write_text("instance_type,usd_per_hour\nblade,0.9\n")

    def write(runs, flags=""):
        runs.to_csv(tmp_path / "etl.csv", index=False)
        result = cli(f"report etl.csv --model ernest {flags}")
        assert result.error is None
        return Page(tmp_path / "report.html")

    return write


def test_the_page_opens_with_the_job_and_the_decision(report):
    runs = runs_on([2, 4, 8, 16, 12, 6] * 2 + [20] * 5).assign(job=MARKUP)
    page = report(runs, "--deadline 65min --prices prices.csv")
    assert page.text.startswith(f"{MARKUP} From 17 runs in etl.csv")
    assert "The deadline is 1 h 5 min." in page.decision
    assert "8 × blade: about 1 h, within your 1 h 5 min. A run costs $7.20" in page.decision
    # 8 nodes for an hour, against 20 for half an hour, and 15.2 runs a month
    assert page.usd("Cost of a month") == 110
    assert page.usd("Saving a month") == pytest.approx(15.22 * (9 - 7.2), abs=0.1)
    assert "today's 20 × blade" in page.decision
    assert "Prices: prices.csv" in page.text.partition("What is assumed")[2]

    assert "script" not in dict(page.tags)
    links = [
        value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")
    ]
    assert len(links) == 4
    assert all(link.startswith("data:image/png;base64,iVBOR") for link in links)


@pytest.mark.usefixtures("blank_pictures")
@pytest.mark.slow
def test_a_deadline_that_nothing_meets_is_said_first(report):
    page = report(runs_on([2, 4, 8, 16]).drop(columns="started_at"), "--deadline 60 --price 1 --name Orders")
    assert page.text.startswith("Orders")
    assert (
        "No candidate is predicted to meet the deadline of 1 min. The nearest is 16 × blade" in page.decision
    )
    assert "do not show which cluster is in use today" in page.decision
    assert "a month of 30 runs" in page.decision


@pytest.mark.usefixtures("blank_pictures")
@pytest.mark.slow
def test_the_user_can_name_todays_cluster_and_the_runs_of_a_month(report):
    page = report(runs_on([2, 4, 8, 16]), "--price 0.9 --grid nodes=8,16 --today nodes=2 --runs-per-month 10")
    assert page.usd("Extra cost a month") == pytest.approx(10 * (7.2 - 6.3), abs=0.05)
    assert "So keep that if you can" in page.decision


@pytest.mark.usefixtures("blank_pictures")
@pytest.mark.slow
def test_after_a_lasting_change_the_decision_is_for_the_new_speed(report):
    runs = runs_on([8] * 30)
    runs["runtime_s"] *= np.where(runs.index < 22, 1, 1.5)
    page = report(runs, "--model auto --price 0.9 --at nodes=8")
    assert "Time 1 h 30 min" in page.decision
    assert "A lasting change: from 2026-04-14, runs take 50% longer" in page.text
    assert "There is only one." in page.text


@pytest.mark.usefixtures("blank_pictures")
@pytest.mark.slow
def test_a_month_is_priced_at_the_recent_inputs_and_not_at_the_largest(report):
    input_gb = np.array([400] * 7 + [100, 100, 100, 100, 100, 100, 200] * 5)
    runs = runs_on([8] * 42).assign(input_gb=input_gb, runtime_s=18.0 * input_gb)
    runs["started_at"] = pd.date_range("2026-03-01", periods=42)
    page = report(runs, "--model auto --price 1 --at nodes=8")
    # 8 nodes for six nights of half an hour and one of an hour
    assert "about 1 h for 200 GB" in page.decision
    assert page.usd("Cost of a month") == pytest.approx(30.44 * (6 * 4 + 8) / 7, rel=0.02)


@pytest.mark.usefixtures("blank_pictures")
@pytest.mark.slow
def test_an_assumed_effect_is_named_beside_the_decision(report):
    page = report(runs_on([8] * 3), "--model auto --price 0.9 --grid nodes=4,8")
    assert "4 × blade: about" in page.decision
    assert "That size is untried" in page.decision


@pytest.mark.usefixtures("blank_pictures")
@pytest.mark.slow
def test_without_prices_or_a_time_the_page_says_what_it_can(report):
    runs = runs_on([2, 4, 8, 16])
    page = report(runs)
    assert "16 × blade: about 35 min" in page.decision
    assert 'There are no costs, so the fastest comes first. There is no price for "blade"' in page.text
    assert (
        "16 × blade: the lowest cpu_s"
        in report(runs.rename(columns={"runtime_s": "cpu_s"}), "--target cpu_s").decision
    )


def test_no_file_but_an_earlier_report_is_replaced(cli, tmp_path):
    runs_on([2, 4]).to_csv(tmp_path / "runs.csv", index=False)
    before = (tmp_path / "runs.csv").read_bytes()
    assert "is not an earlier report" in cli("report runs.csv --out runs.csv").error
    assert (tmp_path / "runs.csv").read_bytes() == before


def test_a_failed_run_is_not_plotted_as_a_time():
    runs = pd.DataFrame(
        {"nodes": [2, 4, 8], "runtime_s": [5, 200, 100], "status": ["failed", "succeeded", None]}
    )
    succeeded, failed = job_plots.against_features(runs, "runtime_s", ["nodes"]).axes[0].lines
    assert list(succeeded.get_ydata()) == [200, 100]
    assert (failed.get_label(), list(failed.get_xdata())) == ("failed", [2])


def test_times_costs_and_chances_are_written_as_people_say_them():
    assert [duration_text(s) for s in (2.345, 60, 3599.9, 7790)] == ["2.35 s", "1 min", "1 h", "2 h 10 min"]
    assert [usd_text(usd) for usd in (0, 0.00167, 7.2, 1234.6)] == ["$0.00", "$0.0017", "$7.20", "$1,235"]
    assert [chance_text(chance) for chance in (0, 0.9, 1)] == ["under 1%", "90%", "over 99%"]
