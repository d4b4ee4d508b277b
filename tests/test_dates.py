"""A table's dates: ISO 8601, or one order of day, month and year for the rest of the column."""

import pandas as pd
import pytest

import repro
from repro.tables.meanings import run_dates

NIGHTS = pd.date_range("2026-11-26 14:30", periods=30)


def table(dates, name="started_at"):
    return pd.DataFrame({name: list(dates), "runtime_s": 5}).to_csv(index=False)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%d %H:%M:%S.000 UTC",
        "%d.%m.%Y %H:%M",
        "%d.%m.%y, %H:%M",
        "%d/%m/%y %H:%M",
        "%y/%m/%d %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%A, %B %d, %Y %H:%M",
        "%a %b %d %H:%M:%S PST %Y",
        "%Y年%m月%d日 %H:%M",
    ],
)
@pytest.mark.parametrize("name", ["started_at", "when"])
def test_a_column_is_read_in_the_one_order_that_fits_it(read, form, name):
    dates = run_dates(read(table(NIGHTS.strftime(form), name)))
    assert (dates.name, list(dates)) == (name, list(NIGHTS))


@pytest.mark.parametrize(
    "text", ["2026-03-13T04:00+02:00", "13/03/2026 04:00 GMT+2", "Mar 12, 2026 9:00 PM -0500"]
)
def test_an_offset_gives_utc(read, text):
    assert list(run_dates(read(table([text])))) == [pd.Timestamp("2026-03-13 02:00")]


def test_iso_dates_that_were_added_to_a_day_first_table_keep_their_order(read):
    runs = read(table(["03.12.2026 02:00", "2026-12-04T02:00:00Z"]))
    assert list(run_dates(runs)) == [pd.Timestamp("2026-12-03 02:00"), pd.Timestamp("2026-12-04 02:00")]


def test_runs_that_were_added_under_another_name_have_their_dates_too(read):
    runs = read("day,runtime_s,started_at\n13/11/2026,5,\n,6,2026-11-14T00:00:00Z\n")
    assert list(run_dates(runs).dt.day) == [13, 14]


def test_some_rows_have_the_dates_that_they_have_in_the_whole_table(read):
    runs = read(table(NIGHTS.strftime("%d/%m/%Y %H:%M")))
    assert list(run_dates(runs[5:8])) == list(NIGHTS[5:8])  # 1 to 3 December


def test_a_runs_date_is_its_start_in_a_table_from_pandas_too():
    local = NIGHTS.tz_localize("UTC").tz_convert("Europe/Berlin")
    runs = pd.DataFrame({"end": local + pd.Timedelta(hours=1), "start": local}, index=[7] * 30)
    assert list(run_dates(runs).items()) == [(7, night) for night in NIGHTS]
    assert (
        run_dates(pd.DataFrame({"spark": ["3.5.1", "3.4.2"], "date": [1, 2], "Start": ["09:15"] * 2})) is None
    )


@pytest.mark.parametrize(
    ("texts", "orders", "days"),
    [
        (["01/02/2024", "01/03/2024"], ["dmy", "mdy"], ["2024-02-01", "2024-01-02"]),
        (["26/11/26", "26/11/27"], ["dmy", "ymd"], ["2026-11-26", "2026-11-26"]),
    ],
)
def test_an_order_that_the_dates_do_not_show_is_a_question_with_an_answer(cli, read, texts, orders, days):
    for order, day in zip(orders, days, strict=True):
        assert run_dates(read(table(texts), columns=f"date=started_at:{order}"))[0] == pd.Timestamp(day)
        assert f"--columns date=started_at:{order}" in cli("review runs.csv").error


@pytest.mark.parametrize(
    ("form", "wrong"),
    [
        ("%Y-%m-%d", "2026-11-31"),
        ("%Y-%m-%d", "yesterday"),
        ("%d/%m/%y", "31/11/26"),
        ("%d/%m/%Y", "11/29/2026"),
        ("%Y%m%d", "20261131"),
        ("%s", "#VALUE!"),
    ],
)
def test_a_date_that_cannot_be_read_is_named_by_its_line(read, form, wrong):
    texts = [str(night.value // 10**9) if form == "%s" else night.strftime(form) for night in NIGHTS]
    texts[3] = wrong
    with pytest.raises(repro.InputError, match=f'line 5: started_at is "{wrong}", which is not a date'):
        read(table(texts))
    assert run_dates(read(table(texts), columns="date=")) is None


def test_dates_in_another_language_are_not_passed_over(read):
    with pytest.raises(repro.InputError, match=r'line 2: Datum is "13\. März 2024"'):
        read(table(["13. März 2024", "14. März 2024"], "Datum"))


@pytest.mark.parametrize(
    ("name", "dates"),
    [("day", ["3/1/24", "3/13/24"]), ("date", ["20240301", "20240313"]), ("Start", ["09:15", "10:15"])],
)
def test_a_date_is_no_feature(read, name, dates):
    runs = read(
        f"{name},Workers,Minutes\n" + "".join(f"{date},{n},{8 / n}\n" for date in dates for n in (1, 2))
    )
    assert repro.fit(runs, "Minutes", model="constant").features == ["Workers"]


def test_a_date_cannot_be_named_as_a_feature(read):
    with pytest.raises(repro.InputError, match="day holds dates"):
        repro.fit(read(table(NIGHTS, "day")), "runtime_s", ["day"])
