import pytest

import repro

CLEAN = "run_id,job,status,runtime_s,mappers,note\n007,NA,succeeded,1.5,4,=SUM(A1)\n008,sort,failed,,8,\n"


def read(tmp_path, content):
    path = tmp_path / "runs.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return repro.read_runs(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n0", "\n,,,,,\n0") + "\n\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("status,runtime_s", "Status,RUNTIME_S").replace("failed", "FAILED"),
    ],
)
def test_numbers_are_numbers_text_is_text_and_blanks_are_unknown(tmp_path, content):
    runs = read(tmp_path, content)
    first = {"run_id": "007", "job": "NA", "status": "succeeded", "runtime_s": 1.5, "mappers": 4}
    assert runs.iloc[0].to_dict() == {**first, "note": "=SUM(A1)"}
    assert runs.iloc[1].dropna().to_dict() == {
        "run_id": "008",
        "job": "sort",
        "status": "failed",
        "mappers": 8,
    }


def test_a_users_own_columns_are_a_runs_table(tmp_path):
    runs = read(tmp_path, "Workers,Minutes\n1,9\n2,4e0\n4,-.5\n")
    assert runs.to_dict("list") == {"Workers": [1, 2, 4], "Minutes": [9, 4, -0.5]}


def test_an_index_saved_by_pandas_is_no_feature(tmp_path):
    runs = read(tmp_path, ",workers,minutes\n0,1,9\n1,2,5\n2,4,3\n")
    assert repro.fit(runs, "minutes").features == ["workers"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("1.5", "3 min"), 'line 2: runtime_s is "3 min", which is not a plain number'),
        (CLEAN.replace("1.5", '"1,500"'), 'line 2: runtime_s is "1,500"'),
        (CLEAN.replace("1.5", "inf"), 'line 2: runtime_s is "inf"'),
        (CLEAN.replace("1.5", "-1"), "negative"),
        (CLEAN.replace("1.5", "1,5"), "line 2: 7 values"),
        (CLEAN + "Total,,,1.5,12,\n", 'line 4: "Total" looks like a summary'),
        (CLEAN[:-4], "line 3: 4 values"),
        (CLEAN.replace("failed", "lost"), 'line 3: status is "lost"'),
        (CLEAN.replace("note", "Job"), "a different name for each column"),
        (CLEAN.replace("sort", '"sort'), "line 3: unexpected end of data"),
        (CLEAN.replace(",", ";"), "does not separate its columns with commas"),
        ("My runs,,,,,\n" + CLEAN, "line 1: this must be the header"),
        ("1,2\n3,4\n", "line 1: this must be the header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "holds no runs"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_place(tmp_path, content, cause):
    with pytest.raises(repro.InputError, match=cause):
        read(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(repro.InputError, match=r"nowhere\.csv: No such file"):
        repro.read_runs(tmp_path / "nowhere.csv")
