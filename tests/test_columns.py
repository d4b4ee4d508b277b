"""What a table's columns mean: units, dates, spellings, rows that are not runs, and --columns."""

import datetime
import io
import re
import sys

import openpyxl
import pandas as pd
import pytest

import repro

PLAIN = "nodes,runtime_s\n2,620\n4,330\n6,231\n8,180\n12,128\n16,101\n"


@pytest.fixture
def ask(cli, tmp_path):
    """Runs a command on a table, and gives the rows that it prints, or its error."""

    def run(text, command, *words):
        (tmp_path / "runs.csv").write_text(text)
        name, _, flags = command.partition(" ")
        result = cli(f"{name} runs.csv {flags} --format csv", *words)
        return result.error or pd.read_csv(io.StringIO(result.out))

    return run


def column(name, *cells):
    return f"nodes;{name}\n" + "".join(f"2;{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("name", "cells", "values", "seconds"),
    [
        ("Duration", ["01:12:05", "1h 12m", "250 ms"], [4325, 4320, 0.25], [4325, 4320, 0.25]),
        ("Elapsed", ["2-01:00:00", "1 day, 0:00:01", "PT1H2M"], [176400, 86401, 3720], [176400, 86401, 3720]),
        ("Took", ["1hrs, 2mins, 3sec", "1,5 h", "0"], [3723, 5400, 0], [3723, 5400]),
        ("Duration", ["16:43", "1:00:00"], [1003, 3600], [1003, 3600]),
        ("Duration (h:mm)", ["1:30"], [5400], [5400]),
        ("Duration (mm:ss)", ["1:30"], [90], [90]),
        ("Duration", ["10 min", "2 min"], [10, 2], [600, 120]),
        ("Duration", ["10m", "2m"], [10, 2], [600, 120]),
        ("Duration", ["1 hour and 5 minutes", "16 Min. 43 Sek."], [3900, 1003], [3900, 1003]),
        ("Duration", ["-00:00:05", "-1", "2 min"], [-5, -1, 120], [120]),
        ("durationms", ["1500"], [1500], [1.5]),
        ("timeInMs", ["1500"], [1500], [1.5]),
        ("elapsed_us", ["1500000"], [1500000], [1.5]),
        ("Duration (days)", ["2"], [2], [172800]),
        ("elapsedMs", ["1500"], [1500], [1.5]),
        ("Laufzeit [min]", ["1,5", "2 h"], [1.5, 120], [90, 7200]),
        ("time_s", ["620 min", "2 min"], [37200, 120], [37200, 120]),
        ("runtime_s", ["180", "3 min", "0:03:00"], [180] * 3, [180] * 3),
    ],
)
def test_a_time_is_read_with_its_unit(read, name, cells, values, seconds):
    runs = read(column(name, *cells))
    assert list(runs[name]) == values
    assert list(runs["runtime_s"].dropna()) == seconds


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("Size", ["800 GB", "2.4 TB", "1 GiB"], [800e9, 2.4e12, 2**30]),
        ("Size", ["800 GB", "2,4 TB"], [800e9, 2.4e12]),
        ("Size", ["800 gigabytes", "1 terabyte"], [800e9, 1e12]),
        ("Size", ["8 GB", "16 GB"], [8, 16]),
        ("input_gb", ["800", "2 TB", "500 MB"], [800, 2000, 0.5]),
        ("input_gb", ["1 TB", "2 TB"], [1000, 2000]),
        ("input_bytes", ["8 MB", "12"], [8e6, 12]),
        ("executor_memory", ["512m", "2g"], [2**29, 2**31]),
        ("Size", ["400G", "1.6T"], [400e9, 1.6e12]),
        ("rows", ["500k", "2M", "900"], [5e5, 2e6, 900]),
    ],
)
def test_a_size_is_read_with_its_unit(read, name, cells, values):
    assert list(read(column(name, *cells))[name]) == values


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        (
            "Duration",
            ["12:05"],
            'line 2: Duration is "12:05", which may be hours and minutes.*time=Duration:h',
        ),
        ("Duration", ["5 min", "20"], 'line 3: Duration is "20", which is not a time'),
        ("Size", ["5 GB", "1 TB", "2 TB", "lots"], 'line 5: Size is "lots", which is not a size'),
        ("Size", ["800 Go", "2 To"], 'line 2: Size is "800 Go"'),
        ("time_s", ["5 GB"], 'line 2: time_s is "5 GB", which is not a time'),
        ("input_gb", ["300", "#DIV/0!", "437"], 'line 3: input_gb is "#DIV/0!".*columns="size="'),
        ("input_gb", ["300", "300", "3OO"], 'line 4: input_gb is "3OO"'),
        ("rows", ["5M", "?", "7M"], 'line 3: rows is "\\?"'),
        ("executor_memory", ["2g", "4g", "default"], 'line 4: executor_memory is "default"'),
    ],
)
def test_a_time_or_a_size_that_cannot_be_read_is_named_by_its_line(read, name, cells, cause):
    with pytest.raises(repro.InputError, match=cause):
        read(column(name, *cells))


def test_each_such_question_can_be_answered(read):
    assert list(read(column("Duration", "12:05"), columns="time=Duration:min")["runtime_s"]) == [725]
    assert list(read(column("Size", "800 Go"), columns="size=")["Size"]) == ["800 Go"]


@pytest.mark.parametrize("cells", [["small", "large"], ["2xlarge", "4xlarge"], ["1.txt", "2.txt"]])
def test_a_size_of_words_is_a_category(read, cells):
    assert list(read(column("size", *cells))["size"]) == cells


def test_a_bad_size_in_a_table_from_pandas_is_named_by_its_row():
    runs = pd.DataFrame({"nodes": [2, 4, 8], "input_gb": [10, "#DIV/0!", 30], "runtime_s": [9, 5, 3]})
    with pytest.raises(repro.InputError, match='Row 1: input_gb is "#DIV/0!"'):
        repro.fit(runs, "runtime_s")


def test_sizes_under_an_unknown_name_get_a_question(read):
    text = "nodes,Volumen,runtime_s\n2,100 GB,9\n4,200 GB,8\n"
    with pytest.warns(repro.DataWarning, match='is Volumen the size of the input.*columns="size=Volumen"'):
        read(text)
    runs = read(text, columns="size=Volumen")
    assert repro.fit(runs, "runtime_s", model="constant").features == ["nodes", "Volumen"]


@pytest.mark.parametrize(
    "names", ["mean,min,max", "s,h,m", "time_mean,time_min,time_max", "sla_minutes,deadline_s,x"]
)
def test_a_name_that_only_looks_like_a_running_time_gets_a_question(ask, names):
    assert "--columns time=" in ask(f"n,{names}\n1,26,25,27\n2,14,13,15\n4,8,7,9\n", "predict --at n=4")


def test_a_time_of_day_beside_its_date_is_no_running_time(read):
    text = "Date,Time,nodes\n2026-03-01,09:15:00,2\n"
    assert "runtime_s" not in read(text)
    assert list(read(text.replace("09:15:00", "2 min"))["runtime_s"]) == [120]
    assert list(read(text, columns="time=Time")["runtime_s"]) == [33300]


def test_a_time_with_no_unit_yields_to_the_span_from_start_to_end(read):
    runs = read("start,end,Duration\n2026-03-01 02:00,2026-03-01 02:30,29\n")
    assert list(runs["runtime_s"]) == [1800]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("speedup", lambda runs: runs["time_s"] ** -0.5),
        ("Beschleunigung", lambda runs: (224.36 / runs["time_s"]).round(3)),
        ("Wirkungsgrad", lambda runs: (224.36 / runs["time_s"] / runs["threads"]).round(3)),
        ("bill", lambda runs: (runs["time_s"] * runs["threads"] / 3600).round(4)),
        ("mb_per_s", lambda runs: (5000 / runs["time_s"]).round()),
        ("Durchsatz", lambda runs: (1e6 / runs["time_s"]).round()),
        ("shuffle_ms", lambda runs: runs["time_s"] * 300),
        ("sla_minutes", lambda runs: [60, 90] * 4),
        ("deadline_s", lambda runs: [60, 90] * 4),
        ("Frist", lambda runs: ["2h", "90 min"] * 4),
        ("Arguments", lambda runs: ["a", "b"] * 4),
        ("Aufruf", lambda runs: ["--conf pw=secret --mode 1", "--conf pw=secret --mode 0"] * 4),
        ("Quelle", lambda runs: ["jdbc:mysql://ann:secret@db/a", "jdbc:mysql://ann:secret@db/b"] * 4),
    ],
)
def test_results_deadlines_and_free_text_are_no_default_features(read, name, values):
    runs = pd.DataFrame({"threads": [1, 2, 3, 4, 6, 8, 12, 16], "disk": ["fast ssd", "hdd"] * 4})
    runs["share"] = [0.31, 0.72, 0.15, 0.93, 0.58, 0.44, 0.86, 0.27]
    runs["time_s"] = [224.36, 145.76, 99.28, 66.71, 51.93, 41.36, 33.46, 29.34]
    runs = read(runs.assign(**{name: values(runs)}).to_csv(index=False))
    assert repro.fit(runs, "runtime_s", model="constant").features == ["threads", "disk", "share"]


def test_the_output_names_the_unit_of_a_converted_column(cli, tmp_path):
    (tmp_path / "runs.csv").write_text("nodes,Duration\n2,0.3 h\n4,8.7 min\n8,4.7 min\n")
    result = cli("predict runs.csv --target Duration --at nodes=4")
    assert "Duration is given in seconds" in result.err
    assert result.out.startswith("Duration (s), with")


def test_excels_durations_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["job", "Duration"])
    book.active.append(["etl", datetime.timedelta(hours=26)])
    book.active.append([None, datetime.time(1, 12, 5)])
    book.active.append(["sort", 1.5])
    book.active["B4"].number_format = "h:mm:ss"
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "runs.xlsx")
    runs = repro.read_runs(tmp_path / "runs.xlsx")
    assert runs[["job", "runtime_s"]].to_numpy().tolist() == [["etl", 93600], ["etl", 4325], ["sort", 129600]]


@pytest.mark.parametrize(
    "sizes", [("400 GB", "800 GB", "1.6 TB"), ("400 GB", "800 GB", "1600 GB"), ("400G", "800G", "1.6T")]
)
def test_a_value_is_asked_for_in_any_unit(ask, sizes):
    text = f"Size,runtime_s\n{sizes[0]},410\n{sizes[1]},810\n{sizes[2]},1610\n"
    table = ask(text, "predict --at 'Size=1.2 TB' --at Size=600GB")
    assert list(table["predicted"]) == pytest.approx([1210, 610], rel=0.05)


def test_a_bare_number_is_not_taken_for_a_few_bytes(ask):
    assert 'Write it like "800 GB"' in ask("Size,runtime_s\n400 GB,4\n1 TB,9\n", "predict --at Size=800")


def test_a_file_of_candidates_may_have_another_unit(ask, tmp_path):
    (tmp_path / "offers.csv").write_text("nodes,Size\n2,1 TB\n")
    text = "nodes,Size,runtime_s\n2,400 GB,400\n4,1000 GB,500\n2,1000 GB,1000\n"
    assert list(ask(text, "recommend --candidates offers.csv --price 1")["Size"]) == [1000]


@pytest.mark.parametrize("time", ["0", "-1"])
def test_a_time_of_0_or_less_was_not_measured(ask, time):
    text = PLAIN + f"2,{time}\n" * 4
    assert ask(text, "recommend --deadline 0.15h --price 1")["nodes"][0] == 4
    assert ask(text, "suggest --grid nodes=2 --goal fastest")["predicted"][0] == pytest.approx(620, rel=0.05)


def test_values_that_differ_only_in_spelling_are_one(read, ask):
    text = "job,disk,runtime_s\nGe\u0301n 1,SSD,5\ng\u00e9n  1,ssd,5\nGe\u0301n 1,ssd ,5\nother,hdd,9\n"
    assert read(text)[["job", "disk"]].to_numpy().tolist()[:3] == [["G\u00e9n 1", "ssd"]] * 3
    assert ask(text, "predict --job 'GE\u0301N 1' --at disk=Ssd")["disk"][0] == "ssd"


def test_an_instance_type_has_its_price_in_any_case(ask):
    table = ask("instance_type,nodes,runtime_s\nM4.Large,2,600\nM4.Large,4,400\n", "recommend")
    assert list(table["cluster_usd_per_hour"]) == pytest.approx(list(0.1 * table["nodes"]))


def test_a_space_tells_values_apart_only_between_digits(read):
    runs = read(column("disk", "fast ssd", "fastssd", "fast\u200b ssd", "1 12x", "11 2x"))
    assert list(runs["disk"]) == ["fast ssd"] * 3 + ["1 12x", "11 2x"]


RUNS = "a,2,100\na,4,55\na,9,31\n"


@pytest.mark.parametrize(
    "rows",
    [
        RUNS + "Total,15,186\n",
        RUNS + "Yhteensä,15,186\n",
        RUNS + ",15,186\n",
        RUNS + "Yhteensä,,186\nAverage,5,62\n",
        "Total (3 runs),15,186\n" + RUNS,
        RUNS + "a Total,15,186\nGrand Total,15,186\n",
        RUNS + "Min,2,31\nMax,9,100\n",
        "a,2,100\na,4,55\nTotal,6,155\na,9,31\nTotal,9,31\n",
        "a,2,0:01:40\na,4,0:00:55\na,9,0:00:31\nToplam,15,0:03:06\n",
        RUNS + "Summa (3 körningar),15,186\n",
        "e1,2,100\ne1,4,55\ne1,9,31\ne1 Summa,15,186\n",
    ],
    ids=range(11),
)
def test_a_total_or_an_average_is_left_out_with_a_warning(read, rows):
    with pytest.warns(repro.DataWarning, match="a total or an average"):
        assert list(read("job,nodes,runtime_s\n" + rows)["runtime_s"]) == [100, 55, 31]


@pytest.mark.parametrize(
    "text",
    [
        "job,size,Duration\na,800 GB,1h 12m\na,2.4 TB,3h 5m\na,1 TB,1h 30m\nSumma,4.2 TB,5h 47m\n",
        "Workers,Minutes\n2,100\n4,55\n9,31\nSum,186\nStd dev,35\nCount,3\n",
        "run_id,nodes,runtime_s\n1,2,100\n2,4,55\n3,9,31\nTotal (3),15,186\n",
    ],
    ids=["units", "further statistics", "a label among ids"],
)
def test_summaries_of_other_shapes_are_left_out(read, text):
    with pytest.warns(repro.DataWarning, match="a total or an average"):
        assert len(read(text)) == 3


@pytest.mark.parametrize(
    "text",
    [
        "input_gb,runtime_s\n10,100\n20,200\n30,300\n",
        "nodes,runtime_s\n2,100\n4,80\n6,60\n4,80\n",
        "nodes,runtime_s\n4,100\n4,100\n4,100\n4,100\n",
        "job,nodes,runtime_s\na,4,100\na,4,102\nb,4,101\n",
        "job,nodes,runtime_s\na,1,10\na,2,20\nb,3,30\nb,4,40\n",
        "job,nodes,runtime_s\nsum,2,10\nsum,4,6\nmean,2,10\nmean,4,6\n",
        "job,nodes,runtime_s,status\na,2,10,ok\na,4,6,ok\na,6,,failed\n",
        "run_id,input_gb,runtime_s\nr1,1,10\nr2,2,20\nr3,3,30\nr4,6,60\n",
        "size,Duration\n100 GB,10 min\n200 GB,20 min\n400 GB,40 min\n1 TB,1 h\n",
        "job,run_id,runtime_s\na,r1,10\nsum,r2,17\n",
    ],
    ids=range(10),
)
@pytest.mark.filterwarnings("error")
def test_a_run_that_happens_to_be_a_sum_or_a_mean_is_kept(read, text):
    assert len(read(text)) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("nodes", ["datanodes", "NumberOfWorkers", "AllocNodes", "NNodes", "cluster size"]),
        ("size", ["input_gb", "dataSizeGB", "Size (GiB)", "rows"]),
        (None, ["allocatedMB", "data_skew", "sort_mb", "DPUSeconds", "max_vms", "node_hours", "cpu_s"]),
    ],
)
def test_a_name_gives_one_role(cli, tmp_path, role, names):
    for name in names:
        (tmp_path / "runs.csv").write_text(f"{name},runtime_s\n2,9\n4,5\n")
        said = cli("predict runs.csv --model constant --at missing=1").err
        assert re.findall(r"Columns of runs.csv: (\w+)=", said) == ([role] if role else []), name


# Every run had one size and one cluster, so only the roles can tell what others would take.
OWN_WORDS = (
    "Aufgabe,Wie,Foo,Bar,Typ,Took\n" + "a,ok,100,4,m4.large,600000\n" * 3 + "a,fail,900,1,m4.large,1\n"
)
ROLES = {
    "job": "Aufgabe",
    "size": "Foo",
    "nodes": "Bar",
    "machine": "Typ",
    "time": "Took:ms",
    "status": "Wie",
}
STANDARD = "job,status,input_gb,nodes,instance_type,time_ms" + OWN_WORDS[OWN_WORDS.index("\n") :]


def test_given_roles_work_as_the_standard_names_do(ask):
    flag = ",".join(f"{role}={name}" for role, name in ROLES.items())
    given = ask(OWN_WORDS, f"recommend --columns {flag} --at Foo=200 --grid Bar=2,8")
    standard = ask(STANDARD, "recommend --at input_gb=200 --grid nodes=2,8")
    pd.testing.assert_frame_equal(
        given.iloc[:, 2:].select_dtypes("number"), standard.iloc[:, 2:].select_dtypes("number")
    )
    assert given.set_index("Bar")["cluster_usd_per_hour"][8] == pytest.approx(0.8)


@pytest.mark.filterwarnings("ignore")
def test_given_roles_reach_the_model_from_python(read):
    def doubled_input(runs, target="Took", **options):
        return repro.fit(runs, target, ["Foo"], **options).predict({"Foo": 200})[0]

    runs = read(OWN_WORDS, columns=ROLES)
    assert doubled_input(runs.query("Bar > 1")) > 1.3 * 600_000
    assert doubled_input(read(OWN_WORDS), columns=ROLES) == doubled_input(runs)
    assert doubled_input(read(OWN_WORDS)) == pytest.approx(600_000, rel=0.05)
    ranked = repro.suggest(runs, pd.DataFrame({"Foo": [200]}), "runtime_s", ["Foo"])
    assert ranked["predicted"][0] > 1.3 * 600


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--columns staus=Wie", 'Did you mean "status"'),
        ("--columns size=Fo", 'Did you mean "Foo"'),
        ("--columns Foo", "Write it like"),
        ("--columns time=Took:weeks", 'no unit "weeks"'),
        ("--columns time=Took", "nothing shows its unit"),
        ("--columns size=Typ", 'line 2: Typ is "m4.large", which is not a size'),
        ("--columns size=Foo,nodes=Foo", "names Foo twice"),
        ("--columns size=Foo --columns size=Bar", "Choose one"),
    ],
)
def test_a_mistake_in_columns_is_named(ask, flags, cause):
    assert cause in ask(OWN_WORDS, f"predict --at Foo=1 {flags}")


@pytest.mark.parametrize("name", ["Size, GB", '"size,gb"'])
def test_a_name_or_a_value_may_hold_a_comma(ask, name):
    text = '"Size, GB",cpu,runtime_s\n10,"Xeon, v4",100\n20,"Xeon, v4",200\n40,"Xeon, v4",400\n'
    table = ask(text, "predict", "--features", f"{name},cpu", "--at", f"cpu=Xeon, v4,{name}=30")
    assert table["predicted"][0] == pytest.approx(300, rel=0.05)


@pytest.mark.parametrize(
    ("text", "command", "cause"),
    [
        ("nodes,low,runtime_s\n2,1,9\n4,2,5\n", "predict --at nodes=8,low=2", 'own column "low"'),
        ("nodes,gain,runtime_s\n2,1,9\n4,2,5\n", "suggest --features nodes,gain", 'own column "gain"'),
        (PLAIN, "recommend --grid nodes=0,2 --price 1", "nodes cannot be 0"),
        (PLAIN, "predict --at nodes=-2", "nodes cannot be -2"),
        (PLAIN, "predict --at nodes=2 --seed -1", "2"),
        (PLAIN, "recommend --price 1 --deadline 1:30", "2"),
    ],
)
def test_a_question_with_no_true_answer_is_refused(ask, text, command, cause):
    assert cause in ask(text, command)


def test_a_plot_replaces_only_a_picture(ask, tmp_path):
    assert "is not a picture" in ask(PLAIN, "recommend --price 1 --plot runs.csv")
    assert (tmp_path / "runs.csv").read_text() == PLAIN
    for _ in range(2):
        assert len(ask(PLAIN, "recommend --price 1 --plot cost.svg")) == 6


def test_submit_takes_the_flags_that_its_history_needs(cli, tmp_path):
    history = "Aufgabe;n;Took\n" + "".join(f"nap;{n};{n}.500\n" for n in (1, 2, 3) * 2)
    (tmp_path / "runs.csv").write_text(history)
    line = "submit --job NAP --grid n=1,2 --columns job=Aufgabe,time=Took:ms"
    command = ["--", sys.executable, "-c", "{n}"]
    assert "--decimal" in cli(line, *command).error
    assert "known from 6 runs" in cli(f"{line} --decimal ,", *command).out
    result = cli(f"{line} --decimal , --plan-only", *command)
    assert "known from 7 runs" in result.out


def test_submit_finds_the_settings_that_it_wrote_with_a_unit(cli):
    command = ["--", sys.executable, "-c", "'{heap}'"]
    assert cli("profile --job nap --grid heap=2g,4g --repeats 1", *command).error is None
    result = cli("submit --job nap --grid heap=2g,4g --profile-runs 2 --plan-only", *command)
    assert "known from 2 runs" in result.out
    assert "Assumed" not in result.out


def test_a_table_with_no_known_time_says_how_to_name_it(cli, tmp_path):
    (tmp_path / "runs.csv").write_text("nodes,Kesto\n2,20\n4,10\n8,5\n")
    assert "--columns time=" in cli("predict runs.csv --at nodes=4").error


def test_a_profile_keeps_its_settings_as_features_when_its_input_varies_too():
    runs = pd.DataFrame({"mb": [1, 8] * 4, "input_bytes": [1e6] * 4 + [2e6] * 4, "ran_on": "local"})
    runs = runs.assign(runtime_s=runs["input_bytes"] / 1e5 / runs["mb"], part=["grid"] * 4 + ["scaling"] * 4)
    fitted = repro.fit(runs, "runtime_s")
    assert fitted.features == ["mb", "input_bytes"]
    assert fitted.predict({"mb": [1, 8], "input_bytes": 2e6}) == pytest.approx([20, 2.5], rel=0.1)


@pytest.mark.parametrize("question", ["input_gb=4,workers=2", "input_bytes=4e9,nodes=2"])
def test_runs_that_were_added_to_a_table_in_other_terms_share_its_size_and_nodes(ask, question):
    typed = "".join(f"{gb},{n},{100 * gb / n},,,\n" for gb in (1, 2) for n in (1, 2, 4))
    added = "".join(f",,,4000000000,{n},{400 / n}\n" for n in (1, 4))
    table = f"input_gb,workers,duration_s,input_bytes,nodes,runtime_s\n{typed}{added}"
    assert ask(table, f"predict --at {question}")["predicted"].item() == pytest.approx(200, rel=0.05)
