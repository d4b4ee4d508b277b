"""Reading a runs table as people save it, and adding to one."""

import codecs
import csv
import gzip
import io
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import repro
from repro import files
from repro.tables.cells import value_key
from repro.tables.sheets import PADDING
from repro.tables.writing import add_runs, as_csv

CLEAN = "run_id,job,status,runtime_s,mappers,note\n007,NA,succeeded,1234.5,4,=SUM(A1)\n008,tri é,failed,,8,\n"
GERMAN = CLEAN.replace(",", ";").replace("1234.5", "1.234,5")


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


CELLS = [
    CLEAN.split()[0].split(","),
    ["007", "NA", "succeeded", 1234.5, 4, "=SUM(A1)"],
    ["008", "tri é", "failed", None, 8],
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.csv"


def read(path, content, **options):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return repro.read_runs(path, **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n0", "\n,,,,,\n0") + "\n\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        "," + CLEAN.replace("\n0", "\n,0"),
        CLEAN.replace("status,runtime_s", "Status,Runtime S").replace("failed", "FAILED"),
        CLEAN.replace("failed,", "failed,N/A"),
        "My runs,,,,,\nExported,2024\n\n" + CLEAN,
        CLEAN.replace("\n008", "\n" + CLEAN.split()[0] + "\n008"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("1234.5", '"1234,5"'),
        GERMAN.encode("cp1252"),
        "sep=;\n" + GERMAN.replace("1.234", "1\N{NARROW NO-BREAK SPACE}234"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        workbook([["Read me"]], [["My runs"], [], *CELLS]),
    ],
    ids=range(17),
)
@pytest.mark.filterwarnings("error")
def test_each_way_of_saving_gives_the_clean_table(path, content):
    runs = read(path, content)
    assert [row.dropna().to_dict() for _, row in runs.iterrows()] == [
        {
            "run_id": "007",
            "job": "NA",
            "status": "succeeded",
            "runtime_s": 1234.5,
            "mappers": 4,
            "note": "=SUM(A1)",
        },
        {"run_id": "008", "job": "tri é", "status": "failed", "mappers": 8},
    ]
    pd.testing.assert_frame_equal(runs, read(path, CLEAN))


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("a,b\n1,1.234\n", {}, [1.234]),
        ("a;b;c\n2;1,5;10,5\n4;2,5;8,5\n8;3,5;6,5\n", {}, [1.5, 2.5, 3.5]),
        ("Job,wordcount\na,b,c\n1,2,3\n4,5,6\n", {}, [2, 5]),
        ("a,nodes\n12.345,4.000\n", {}, [4]),
        ("a,status\n1,OK\n2,Failure\n", {}, ["succeeded", "failed"]),
        ("a;b\n1;1.234\n2;0,5\n", {}, [1234, 0.5]),
        ("a;b\n1,5;1.234\n", {}, [1234]),
        ("a;b\n1.5;1.234\n", {}, [1.234]),
        ("a;b\n1;1,234\n", {"decimal": ","}, [1.234]),
        ('a,nodes\n1,"1,234"\n', {}, [1234]),
        ('a,b\n1,"12,34,567"\n2,$0.10\n3,-.5\n4,4e0\n', {}, [1234567, 0.1, -0.5, 4]),
        ("a,b\n1,1.5 GB\n2,\N{FULLWIDTH DIGIT EIGHT}gb\n", {}, [1.5, 8]),
        ("a,b\n1,2xlarge\n2,4xlarge\n", {}, ["2xlarge", "4xlarge"]),
        ("a,b\n1,007\n2,12\n", {}, ["007", "12"]),
        (workbook([["a", "b"], ["1,5", 1.234], [2, "2,5"]]), {}, [1.234, 2.5]),
    ],
    ids=range(15),
)
def test_a_number_takes_the_decimal_mark_that_the_table_shows(path, content, options, values):
    assert list(read(path, content, **options).iloc[:, 1]) == values


@pytest.mark.parametrize("last", ["Total,,,1234.5,12,", "Source: our cluster"])
def test_a_total_or_a_note_is_left_out_with_a_warning(path, last):
    with pytest.warns(match="line 4: .* is not a run"):
        assert len(read(path, CLEAN + last)) == 2


def test_an_index_saved_by_pandas_is_no_feature(path):
    assert repro.fit(read(path, ",Workers,Minutes\n0,1,9\n1,2,5\n2,4,3\n"), "Minutes").features == ["Workers"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("1234.5", "soon"), 'line 2: runtime_s is "soon", which is not a time'),
        (
            CLEAN.replace("1234.5", '"1,500"'),
            'line 2: runtime_s is "1,500", which may have decimals or thousands',
        ),
        (GERMAN.replace("1.234,5", "1.500"), 'line 2: runtime_s is "1.500", which may have'),
        ("spark;runtime_s\n3.5;1,234\n", "may have decimals or thousands"),
        (CLEAN.replace("1234.5", "inf"), 'line 2: runtime_s is "inf"'),
        (CLEAN.replace(",4,", ",-4,"), "negative"),
        (CLEAN.replace("1234.5", "1,5"), "line 2: 7 values"),
        (CLEAN[:-4], "line 3: 4 values.*may be cut short"),
        ("nodes;spark;runtime_s\n2;3.5;12.400\n4;3.4;6.300\n", "decimal="),
        ("nodes;load;runtime_s\n2;0.5;12.400\n32;0.25;950\n", "decimal="),
        (CLEAN.replace("note", "Job"), 'has "job" twice'),
        (CLEAN.replace("tri", '"tri'), "line 3: unexpected end of data"),
        ("1,2\n3,4\n", "line 1: this must be the header"),
        ("size,time\nGB,s\n1,2\n3,4\n", 'line 2: time is "s"'),
        (workbook([["nodes", "runtime_s"], [1, "=A2*2"]]), 'runtime_s is "=A2\\*2"'),
        (workbook(CELLS)[:-99], "cannot be read as an xlsx workbook.*It is cut short"),
        (b"\xd0\xcf\x11\xe0\0\0", "an old Excel workbook"),
        (bytes(range(32)) * 9, "neither text nor an xlsx"),
        (gzip.compress(CLEAN.encode()), "compressed. Unpack it"),
        (b"PAR1\x15\x04", "Parquet"),
        ('[\n {"nodes": 2, "runtime_s": 5}]', "JSON, not a table"),
        ("<!DOCTYPE html>\n<title>Sign in</title>", "a web page"),
        ("nodes runtime_s\n2 10\n4 6 s\n", "line 3: 3 values"),
        ("", "holds no runs"),
        (CLEAN.split()[0], "holds no runs"),
    ],
    ids=range(25),
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_place(path, content, cause):
    with pytest.raises(repro.InputError, match=cause):
        read(path, content)


@pytest.mark.parametrize(
    ("header", "row", "count", "limit"),
    [
        pytest.param("nodes,runtime_s", "2,5", 200_000, "200,000 rows", marks=pytest.mark.slow),
        pytest.param("nodes,runtime_s", "", 2_000_000, "2,000,000 lines", marks=pytest.mark.slow),
        (",".join(f"c{n}" for n in range(2001)), "," * 2000, 1, "2,000 columns"),
        (",".join(f"c{n}" for n in range(2000)), "1", 2500, "5,000,000 cells"),
    ],
    ids=["rows", "lines", "columns", "cells"],
)
def test_a_table_past_a_limit_is_refused(path, header, row, count, limit):
    with pytest.raises(repro.InputError, match=f"over {limit}"):
        read(path, f"{header}\n" + f"{row}\n" * count + row)


def test_a_file_past_the_limit_is_refused(path):
    with path.open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(repro.InputError, match="over 100,000,000 bytes"):
        repro.read_runs(path)


@pytest.mark.slow
def test_blank_rows_take_little_memory(path):
    """A spreadsheet may save a million of them."""
    read(path, CLEAN)  # so that imports are not counted
    path.write_text(CLEAN + ",,,,,\r\n" * 200_000)
    tracemalloc.start()
    try:
        assert len(repro.read_runs(path)) == 2
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "text", ["instance_type,usd_per_hour\nm5.xlarge,0.192\n", "name,status\nAnn,done\n", "Buy milk\n"]
)
def test_runs_are_not_added_to_a_table_of_something_else(cli, path, text):
    path.write_text(text)
    assert "runs.csv" in cli("profile --grid n=1 --repeats 1 -- echo {n}").error
    assert path.read_text() == text


@pytest.mark.parametrize(
    "flags",
    [
        "--input runs.csv -- head -n{n} {input}",
        "--input runs.csv --to link.csv -- head -n{n} {input}",
        "--input logs --to logs/new.csv -- ls -{n} {input}",
        "-- head -n{n} ./runs.csv",
    ],
)
def test_runs_are_not_added_to_the_jobs_input(cli, path, tmp_path, flags):
    path.write_text(CLEAN)
    (tmp_path / "link.csv").symlink_to(path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a.txt").write_text("a")
    assert "is among the job's input" in cli(f"profile --grid n=1 {flags}").error
    assert path.read_text() == CLEAN
    assert not (tmp_path / "logs/new.csv").exists()


def test_a_question_about_dates_does_not_stop_runs_from_being_added(cli, path):
    path.write_text("day,runtime_s\n01/02/2026,5\n")
    assert cli("profile --grid n=1 --repeats 1 -- echo {n}").error is None
    assert len(repro.read_runs(path, columns="date=day:dmy")) == 2


def test_blank_rows_stay_where_they_are(path):
    path.write_text("run_id,job,status,runtime_s\n\na,,incomplete,\n,,,\nb,x,failed,2")
    add_runs(path, pd.concat([run("a", job="x"), run("c", job="x")]))
    assert path.read_text().split("\n")[1:] == [
        "",
        "a,x,succeeded,1.234",
        ",,,",
        "b,x,failed,2",
        "c,x,succeeded,1.234",
        "",
    ]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(repro.InputError, match=r"nowhere\.csv: No such file"):
        repro.read_runs(tmp_path / "nowhere.csv")


def run(run_id, status="succeeded", runtime_s=1.234, **more):
    return pd.DataFrame([{"run_id": run_id, "job": "=1+1", "status": status, "runtime_s": runtime_s, **more}])


TEXTS = st.text(
    st.sampled_from("=+-@#'\",;|\t\r\n a1é\x00\x1b") | st.characters(codec="utf-8"), min_size=1, max_size=8
)
NAMES = TEXTS.filter(lambda text: text == text.strip(PADDING) and value_key(text))


@given(NAMES)
def test_any_job_name_stays_text_in_a_spreadsheet(name):
    (_, row) = csv.reader(io.StringIO(as_csv(run("a").assign(job=name)), newline=""))
    assert row[1][0] not in "=+-@\t\r"


@given(
    jobs=st.lists(
        NAMES | st.sampled_from(["Total", "007", "8 GB", "2024-01-01"]),
        min_size=1,
        max_size=3,
        unique_by=value_key,
    ),
    runtime_s=st.floats(0.001, 1e9),
    start=st.sampled_from(["", "run_id;job;runtime_s\r\n", "run_id\tjob\n", '\ufeff"run_id","job"']),
)
def test_whatever_is_added_reads_back_the_same(tmp_path_factory, jobs, runtime_s, start):
    path = tmp_path_factory.mktemp("table") / "runs.csv"
    path.write_bytes(start.encode())
    for number, job in enumerate(jobs):
        before = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        assert add_runs(path, run(f"r{number}", runtime_s=runtime_s, job=job)) == (1, 0)
        assert number == 0 or path.read_bytes().removeprefix(codecs.BOM_UTF8).startswith(before)
    runs = repro.read_runs(path)
    assert list(runs["job"]) == jobs
    assert list(runs["runtime_s"]) == [runtime_s] * len(jobs)


def test_a_setting_with_a_comma_does_not_change_the_time_beside_it(path):
    add_runs(path, run("a", runtime_s=1.234, fields="1,5"))
    assert list(repro.read_runs(path)["runtime_s"]) == [1.234]


RUSSIAN = 'run_id;job;runtime_s;примечание\nr1; "Отчёт";12,50;ночью\r\nr2;Отчёт ;13,5;"днём"\n'


@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "cp1251"), (b"", "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_old_rows_keep_their_bytes(path, mark, encoding):
    path.write_bytes(mark + RUSSIAN.encode(encoding))
    add_runs(path, run("r3", runtime_s=14.5, job="Отчёт"))
    expected = (
        'run_id;job;runtime_s;примечание;status\nr1; "Отчёт";12,50;ночью;\r\nr2;Отчёт ;13,5;"днём";\n'
        "r3;Отчёт;14,5;;succeeded\n"
    )
    assert path.read_bytes() == mark + expected.encode(encoding)
    assert list(repro.read_runs(path)["job"]) == ["Отчёт"] * 3


def test_a_letter_that_the_encoding_lacks_is_refused(path):
    path.write_bytes(RUSSIAN.encode("cp1251"))
    with pytest.raises(repro.InputError, match=r"cp1251, which lacks .* save it as UTF-8"):
        add_runs(path, run("r3", job="日報"))
    assert path.read_bytes() == RUSSIAN.encode("cp1251")


def test_a_given_encoding_overrides_the_guess(path):
    content = RUSSIAN.encode("cp866")
    assert list(read(path, content, encoding="cp866")["job"]) == ["Отчёт"] * 2
    with pytest.raises(repro.InputError, match="line 1: this is not utf-8"):
        read(path, content, encoding="utf-8")
    with pytest.raises(repro.InputError, match='no encoding "russian"'):
        read(path, content, encoding="russian")


def test_runs_added_to_an_export_join_its_own(path):
    path.write_text("Id,JobName,JobRunState,ExecutionTime\njr_1,etl,SUCCEEDED,100\njr_2,etl,FAILED,5\n")
    add_runs(path, run("new", job="etl", runtime_s=90))
    for columns in (None, "status=JobRunState,job=JobName,time=ExecutionTime"):
        assert repro.read_runs(path, columns=columns)[["job", "status", "runtime_s"]].to_numpy().tolist() == [
            ["etl", "succeeded", 100],
            ["etl", "failed", 5],
            ["etl", "succeeded", 90],
        ]


def test_a_total_stays_one_when_runs_are_added_below_it(path):
    path.write_text("nodes,runtime_s\n2,620\n4,330\n8,180\n14,1130\n")
    for run_id in "abc":
        add_runs(path, run(run_id, nodes=16))
    with pytest.warns(match="line 5: .* a total"):
        assert list(repro.read_runs(path)["nodes"]) == [2, 4, 8, 16, 16, 16]


def test_adding_keeps_the_users_file_as_they_made_it(path):
    mine = (
        "Meine Läufe\r\nRun ID;Notiz;Status;runtime_s\r\na;007;incomplete;\r\nb;schön;succeeded;1.234,5\r\n"
    )
    path.write_bytes(mine.encode("cp1252"))
    path.chmod(0o640)
    with pytest.warns(match="1 runs, such as b, have other times"):
        assert add_runs(path, pd.concat([run("a"), run("b"), run("c")])) == (1, 2)
    assert path.read_bytes().decode("cp1252").split("\r\n") == [
        "Meine Läufe",
        "Run ID;Notiz;Status;runtime_s;job",
        "a;007;succeeded;1,2340;'=1+1",
        "b;schön;succeeded;1.234,5;'=1+1",
        "c;;succeeded;1,2340;'=1+1",
        "",
    ]
    assert path.stat().st_mode & 0o777 == 0o640
    assert add_runs(path, run("c")) == (0, 0)
    assert list(repro.read_runs(path)["runtime_s"]) == [1.234, 1234.5, 1.234]


def test_a_comment_stays_one_and_a_column_is_found_in_any_case(path):
    path.write_text("run_id,nodes,runtime_s\na,1,2\n# rerun, see ticket\n")
    add_runs(path, run("b", Nodes=4))
    with pytest.warns(match="is not a run"):
        assert list(repro.read_runs(path)["nodes"]) == [1, 4]


def test_writers_at_once_lose_nothing(path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add_runs(path, run(f"r{n % 20}", runtime_s=np.nan)), range(40)))
    assert sorted(repro.read_runs(path)["run_id"]) == sorted(f"r{n}" for n in range(20))


def test_a_file_is_left_whole_if_the_disk_fills_or_it_cannot_be_read(path, monkeypatch):
    def full(partial, data):
        partial.write_bytes(data[:9])
        raise OSError("No space left on device")

    monkeypatch.setattr(files, "write_durably", full)
    for content, error in [
        (CLEAN.encode(), OSError),
        (CLEAN[:-4].encode(), repro.InputError),
        (workbook(CELLS), repro.InputError),
    ]:
        path.write_bytes(content)
        with pytest.raises(error):
            add_runs(path, run("new"))
        assert path.read_bytes() == content
