"""Reading a runs table as people save it, and adding to one."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import repro
from repro import files
from repro.runs.writing import add_runs, as_csv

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


def test_a_column_of_mixed_units_is_warned_of(path):
    with pytest.warns(match="size mixes gb, tb"):
        assert list(read(path, "nodes,size\n1,500 GB\n2,1 TB\n")["size"]) == ["500 GB", "1 TB"]


def test_an_index_saved_by_pandas_is_no_feature(path):
    assert repro.fit(read(path, ",Workers,Minutes\n0,1,9\n1,2,5\n2,4,3\n"), "Minutes").features == ["Workers"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("1234.5", "3 min"), 'line 2: runtime_s is "3 min", which is not a plain number'),
        (
            CLEAN.replace("1234.5", '"1,500"'),
            'line 2: runtime_s is "1,500", which may have decimals or thousands',
        ),
        (GERMAN.replace("1.234,5", "1.500"), 'line 2: runtime_s is "1.500", which may have'),
        ("spark;runtime_s\n3.5;1,234\n", "may have decimals or thousands"),
        (CLEAN.replace("1234.5", "inf"), 'line 2: runtime_s is "inf"'),
        (CLEAN.replace("1234.5", "-1"), "negative"),
        (CLEAN.replace("1234.5", "1,5"), "line 2: 7 values"),
        (CLEAN[:-4], "line 3: 4 values"),
        (CLEAN.replace("failed", "lost"), 'line 3: status is "lost"'),
        (CLEAN.replace("note", "Job"), 'has "job" twice'),
        (CLEAN.replace("tri", '"tri'), "line 3: unexpected end of data"),
        ("1,2\n3,4\n", "line 1: this must be the header"),
        ("size,time\nGB,s\n1,2\n3,4\n", "line 2: .*row of units"),
        (workbook([["nodes", "runtime_s"], [1, "=A2*2"]]), 'runtime_s is "=A2\\*2"'),
        (workbook(CELLS)[:-99], "cannot be read as an xlsx"),
        (b"\xd0\xcf\x11\xe0\0\0", "neither text nor an xlsx"),
        ("", "holds no runs"),
        (CLEAN.split()[0], "holds no runs"),
    ],
    ids=range(18),
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_place(path, content, cause):
    with pytest.raises(repro.InputError, match=cause):
        read(path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(repro.InputError, match=r"nowhere\.csv: No such file"):
        repro.read_runs(tmp_path / "nowhere.csv")


def run(run_id, status="succeeded", runtime_s=1.234, **more):
    return pd.DataFrame([{"run_id": run_id, "job": "=1+1", "status": status, "runtime_s": runtime_s, **more}])


@given(st.text("=+-@'\",;\ta1é\n", min_size=1, max_size=6).filter(lambda name: name == name.strip()))
def test_any_job_name_stays_text_in_a_spreadsheet_and_comes_back(tmp_path_factory, name):
    text = as_csv(run("a").assign(job=name))
    assert pd.read_csv(io.StringIO(text), dtype=str)["job"][0][0] not in "=+-@\t"
    assert read(tmp_path_factory.getbasetemp() / "name.csv", text)["job"][0] == name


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
