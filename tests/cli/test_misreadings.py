"""Files that could be misread without an error. Each gives its right values, or a question."""

import datetime
import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from kelm_models.io.dataset import Dataset
from kelm_models.io.dates import as_moments
from kelm_models.io.reading import read_table
from kelm_models.options import DataOptions


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(n=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(1, 9, n), "b": rng.uniform(1, 9, n)}).round(2)
    return frame.assign(y=(frame["a"] + 2 * frame["b"]).round(2))


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def read(source, target="y", **options):
    if isinstance(source, str) and "\n" in source:
        Path("t.csv").write_text(source, "utf-8")
        source = "t.csv"
    return Dataset.read(source, target, DataOptions(**options))


def assert_is_rows(dataset, n=60):
    found = [dataset.values[column.name] for column in (*dataset.features, dataset.target)]
    assert_array_equal(np.column_stack(found), rows(n))


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize(
    "top",
    [
        "# a b y\n",
        "#a   b     y\n#m   kg    s\n",
        "Station 7 in May\n% three more words\n\na b y\n- m3/h °C\n",
        "a b y\n- - -\n",
        "".join(f"# note {k} on the data\n" for k in range(150)) + "a b y\n",
    ],
    ids=["comment", "units", "titles", "no units", "long preamble"],
)
def test_headers_of_files_with_spaces(top, n):
    assert_is_rows(read(top + csv(rows(n), sep=" ", header=False)), n)


@pytest.mark.parametrize(
    "top", ["#        level    flow\n", "#       flow rate  level\n", "The level is\n# below\n"]
)
def test_names_that_do_not_fit_are_not_shifted_over_other_columns(top):
    body = "".join(f"{a:5.2f}   {b:9.2f}  {y:5.2f}\n" for a, b, y in rows().to_numpy())
    with pytest.raises(ValueError, match=r"no column 'level'.* called 1 to 3"):
        read(top + body, "level")


def test_a_loggers_names_stand_above_its_units():
    top = '"TOA5","Plot","CR","7","OS"\n"a","b","y"\n"Volts","Deg C","Deg C"\n"","Avg","Avg"\n'
    dataset = read(top + csv(rows(), header=False))
    assert dataset.table.names == ["a", "b", "y"]
    assert_is_rows(dataset)


def test_a_preamble_is_no_header():
    top = "PLACE,Somewhere,1\nSEASONS,Warm,Cold\nGROUND,0\nPERIODS,1,1,Data,Monday\n"
    assert_is_rows(read(top.replace("Warm", "2") + csv(rows(), header=False), "3"))


def test_settings_in_the_shape_of_the_data_are_skipped():
    top = "Samples,60,60\nStart,0,0\nStep,1,1\nRange,5,5\n"
    frame = rows().assign(a=list("uv") * 30)
    assert_array_equal(read(top + csv(frame)).values["y"], frame["y"])


def test_either_header_row_names_a_column():
    text = "温度,压力,产率\n" + csv(rows())
    assert [read(text, name).target.name for name in ("产率", "y")] == ["产率", "y"]
    assert read(text, "y", drop=["温度"]).left_out == {"a": "dropped"}


def test_repeated_names_take_their_groups_or_a_number():
    body = csv(rows(), header=False)
    assert read("inlet,outlet,\nT,T,y\n" + body).table.names[2] == "y"
    assert read("flag,flag,y\n" + body).table.names == ["flag (1)", "flag (2)", "y"]
    with pytest.raises(ValueError, match="2 columns named 'y'"):
        read("a,y,y\n" + body)


@pytest.mark.parametrize(
    "names", [[400, 410, 420, 430, 440], ["land", 1990, 1991, 1992, 1993, 1994]]
)
def test_a_header_of_numbers(names):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(0, 3000, (30, len(names))), columns=names)
    if "land" in names:
        frame["land"] = list("uvw") * 10
    dataset = read(csv(frame), "last")
    assert (dataset.table.names, len(dataset.table)) == (list(map(str, names)), 30)


def test_a_first_row_of_1_2_3_is_data_among_such_numbers():
    assert len(read("1,2,3\n" + "2,1,5\n4,3,1\n1,5,2\n" * 5, "3").table) == 16


@pytest.mark.parametrize("n", [60, 3000])
def test_short_rows_are_refused_or_padded(n):
    lines = csv(rows(n)).splitlines()
    lines[n - 10] = lines[n - 10].partition(",")[2]
    with pytest.raises(ValueError, match=rf"line {n - 9}: 2 cells .* --pad-short-rows"):
        read("\n".join(lines))
    assert np.isnan(read("\n".join(lines), pad_short_rows=True).values["y"]).sum() == 1
    assert_is_rows(read(csv(rows(n)).replace("y\n", "y,Comment\n")), n)


@pytest.mark.parametrize("label", ["Average", "Mean", "Total", "Max"])
def test_a_label_alone_makes_no_total(label):
    frame = rows().assign(grade=["Good"] * 20 + ["Poor"] * 20 + [label] * 20)
    assert len(read(csv(frame)).table) == 60
    assert len(read(csv(frame.sample(frac=1, random_state=0))).table) == 60


@pytest.mark.parametrize("label", ["Total", "{} total", "小计", ""])
def test_subtotals_are_left_out(label):
    parts = []
    for name, part in rows().groupby(np.repeat(list("NSW"), 20)):
        total = part.sum().round(2).to_frame().T
        parts += [part.assign(region=name), total.assign(region=label.format(name))]
    parts.append(rows().sum().round(2).to_frame().T.assign(region=label.format("Grand")))
    text = csv(pd.concat(parts)[["region", "a", "b", "y"]])
    assert_is_rows(read(text, drop=["region"]))
    assert len(read(text, keep_totals=True).table) == 64


@pytest.mark.parametrize(
    "summaries", [{"": "sum"}, {"": "mean"}, {"Mean": "mean", "SD": "std", "Max": "max"}]
)
def test_summaries_below_a_table_are_left_out(summaries):
    below = rows().agg(list(summaries.values())).round(2).set_axis(list(summaries))
    frame = pd.concat([rows().rename(index="S{}".format), below]).reset_index(names="sample")
    frame.to_excel("t.xlsx", index=False)
    for source in ("t.xlsx", csv(frame)):
        assert_is_rows(read(source))


def test_a_total_without_a_label_column_is_left_out():
    assert_is_rows(read(csv(pd.concat([rows(), rows().sum().to_frame().T]))))


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [("T (°C)", "cp1252"), ("µm", "cp1252"), ("收盘", "gbk"), ("\N{MINUS SIGN}x", "utf-8")],
)
def test_few_characters_tell_the_encoding(name, encoding, n):
    Path("t.csv").write_bytes(csv(rows(n).rename(columns={"a": name})).encode(encoding))
    assert read("t.csv").features[0].name == name


def test_the_only_character_beyond_ascii_may_come_late():
    frame = rows(30_000).assign(site=["north"] * 29_999 + ["北方工厂"])
    Path("t.csv").write_bytes(csv(frame).encode("gbk"))
    assert read("t.csv").values["site"][-1] == "北方工厂"


def test_seventeen_digits_are_read_exactly():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["a", "y"])
    assert_array_equal(read(csv(frame)).values["y"], frame["y"])


def test_a_thousands_mark_is_told_by_other_columns_or_asked_about():
    text = "km;y\n" + "76.630;4,8\n950;2,5\n" * 6
    assert read(text).values["km"][:2].tolist() == [76_630, 950]
    text = text.replace(",8", "").replace(",5", "")
    with pytest.raises(ValueError, match="--decimal comma"):
        read(text)
    assert read(text, decimal="comma").values["km"][0] == 76_630


def test_percentages_with_and_without_their_sign():
    cells = [f"{k}%" if k % 5 else str(k) for k in range(20, 80)]
    assert_allclose(read(csv(rows().assign(a=cells))).values["a"], np.arange(20, 80) / 100)


def test_multiples_and_durations_are_numbers():
    frame = rows().assign(a=[f"{k}.5{'KM'[k % 2]}" for k in range(60)])
    dataset = read(csv(frame.assign(b=[f"{k}:30:00" for k in range(60)[::-1]])))
    assert dataset.values["a"][:2].tolist() == [500, 1.5e6]
    assert dataset.values["b"][[0, -1]].tolist() == [59.5 * 3600, 1800]


@pytest.mark.parametrize("marker", [-999, -9999, -99.99, 999.9, 9999, -32768])
def test_plain_markers_are_gaps(marker):
    frame = rows()
    frame.loc[::7, ["a", "y"]] = marker
    dataset = read(csv(frame))
    assert np.isnan(dataset.values["a"]).sum() == np.isnan(dataset.values["y"]).sum() == 9
    assert f"Read {marker} as a gap in y (9), a (9)" in dataset.table.notes[0]
    assert not np.isnan(read(csv(frame), not_missing=[marker]).values["y"]).any()


def test_a_doubtful_marker_is_asked_about_and_a_usual_value_is_not():
    frame = rows()
    frame.loc[::7, "y"] = -200
    with pytest.raises(ValueError, match=r"line 2.*--missing=-200"):
        read(csv(frame))
    assert np.isnan(read(csv(frame), missing=[-200]).values["y"]).sum() == 9
    usual = rows().assign(a=np.linspace(-999, 999, 60), b=[9.99, 19.99, 4.99, 29, 14.9, 99.99] * 10)
    assert not read(csv(usual)).table.notes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Li", "Na", "K", "NA"], ["K", "Li", "Na"]),
        (["EU", "NA", "AS", ""], ["AS", "EU", "NA"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["Co", "CO", "Ni"], ["CO", "Co", "Ni"]),
        (["North", "North", "north", "South", "North."], ["North", "South"]),
        (["M", "M", "m", "F"], ["F", "M"]),
        (["No", "No", "NO", "Yes"], ["No", "Yes"]),
        (["A", "B", "A", "B", "a", "b"], ["A", "B"]),
        (["010", "030", "205"], ["010", "030", "205"]),
        (["01", "02", "03"], ["01", "02", "03"]),
    ],
    ids=str,
)
def test_classes_are_told_apart_as_people_mean_them(cells, expected):
    dataset = read(csv(rows().assign(y=cells * (60 // len(cells)))))
    assert sorted(dataset.spellings[word] for word in set(dataset.values["y"]) - {""}) == expected


@pytest.mark.parametrize(
    ("name", "draw", "classifies"),
    [
        *(("y", lambda r, k=k: r.poisson(k, 500), False) for k in (0.8, 2, 3.5, 6)),
        ("y", lambda r: r.integers(10, size=500), True),
        ("y", lambda r: r.choice(7, 500, p=[0.7, *[0.05] * 6]), True),
        ("fault_code", lambda r: r.choice([101, 205, 310], 500), True),
        ("n_visits", lambda r: r.integers(5, size=500), False),
    ],
)
def test_counts_are_numbers_and_codes_are_classes(name, draw, classifies):
    frame = rows(500).drop(columns="y").assign(**{name: draw(np.random.default_rng(0))})
    assert read(frame, name).classifies == classifies


def test_quantities_that_happen_to_count_are_features():
    shuffled = np.random.default_rng(0).permutation(60) + 1
    columns = {"dose_mg": range(1, 61), "setting": shuffled, "price index": shuffled * 37}
    frame = rows().assign(**columns, line=range(60), sample_no=shuffled, ID=shuffled * 37)
    dataset = read(csv(frame))
    assert [column.name for column in dataset.features] == ["a", "b", *columns]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["Jan-16", "Feb-16", "Mar-16"], "2016-01-01"),
        ([f"Jan-{day}" for day in range(16, 31)], "2000-01-16"),
        (["2021-03-01 08:00 UTC+08:00"], "2021-03-01"),
        (["2021-03-01T00:00:00.250-0130"], "2021-03-01 01:30:00.25"),
        (["01-Jan-70", "01-Jan-99", "01-Jan-05"], "1970-01-01"),
        (["13/01/35", "13/01/45", "13/01/70"], "1935-01-13"),
        (["2023-02-28 24:00"], "2023-03-01"),
        (["13 03 2021 00:10"], "2021-03-13 00:10"),
        (["2023-3-1 0", "2023-3-1 10"], "2023-03-01"),
        (["20180101:0030"], "2018-01-01 00:30"),
        (["1960M02"], "1960-02-01"),
        (["2020 Q3"], "2020-07-01"),
        (["2021-W01"], "2021-01-04"),
        (["Wed Jan  5 10:00:00 2022"], "2022-01-05 10:00"),
        (
            [f"01/{month:02}/{year}" for year in (2020, 2021) for month in (*range(2, 13), 1)],
            "2020-02-01",
        ),
        (pd.date_range("2021-03-05", periods=60).strftime("%y/%m/%d").tolist(), "2021-03-05"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_more_spellings_of_dates(cells, first):
    dataset = read(rows().assign(a=(cells * 60)[:60]), split="random", role=["a=date"])
    assert as_moments(dataset.values["a"])[0] == pd.Timestamp(first)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%-d/%-m/%Y %-H:%M", "%d %B %Y %H:%M"])
def test_dates_of_a_long_file(form):
    moments = pd.date_range("2020-01-01", periods=40_000, freq="17min")
    written = moments.strftime(form.replace("-d", "d").replace("-m/", "m/").replace("-H", "H"))
    written = written.str.replace(r"\b0(?=\d[/:])", "", regex=True) if "%-" in form else written
    dataset = read(csv(rows(40_000).assign(a=written)))
    assert (as_moments(dataset.values["a"]) == moments).all()


def test_a_dataframes_types_are_obeyed():
    frame = rows().assign(
        kind=pd.Categorical([10, 20, 30] * 20),
        case=pd.Categorical(["north", "North"] * 30),
        wait=pd.to_timedelta(np.arange(60) % 7, "h"),
        whole=pd.array([1, None, 3] * 20, "Int64"),
    )
    dataset = read(frame)
    assert [c.role for c in dataset.features[2:]] == ["category", "category", "number", "number"]
    assert (len(set(dataset.values["case"])), dataset.values["wait"][1]) == (2, 3600)
    assert np.shares_memory(dataset.values["a"], frame["a"].to_numpy())


DAYS = pd.date_range("2020-01-01", periods=60)


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.to_period("D"),
        pd.Index(DAYS.date),
        DAYS.tz_localize("UTC"),
        DAYS.astype("timestamp[ms][pyarrow]"),
        pd.Index(DAYS.date, "date32[pyarrow]"),
        pd.MultiIndex.from_arrays([["x"] * 60, DAYS], names=["site", "day"]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_a_dataframes_index_may_be_its_time(index):
    dataset = read(rows().set_axis(index))
    assert (as_moments(dataset.timeline.times(dataset.values)) == DAYS).all()
    assert_is_rows(dataset)


def test_other_formats_and_archives():
    rows().to_parquet("t.parquet")
    savemat("one.mat", {"data": rows().to_numpy()})
    savemat("two.mat", {"Y": rows()["y"].to_numpy(), "X": rows()[["a", "b"]].to_numpy(), "k": 3})
    savemat(
        "turned.mat", {"input": rows()[["a", "b"]].to_numpy().T, "output": rows()["y"].to_numpy()}
    )
    Path("t.csv.gz").write_bytes(gzip.compress(csv(rows()).encode()))
    Path("text.xls").write_text(csv(rows(), sep="\t"))
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("README.txt", "About")
        archive.writestr("data/t.csv", csv(rows()))
    for name in ("t.parquet", "one.mat", "two.mat", "turned.mat", "t.csv.gz", "text.xls", "t.zip"):
        assert_is_rows(read(name, "last"))
    savemat("four.mat", dict.fromkeys(["X_train", "X_test", "Y_train"], rows().to_numpy()))
    with pytest.raises(ValueError, match=r"X_train \(60x3\).*--sheet"):
        read("four.mat", "last")


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("t.arff", b"% a\n@relation t", "ARFF"),
        ("t.csv", b'[{"a": 1}]', "JSON"),
        ("t.xls", b"<html>", "HTML"),
    ],
)
def test_an_unsupported_format_is_named(name, content, kind):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=f"not supported: {kind}"):
        read(name)


def test_a_very_long_cell_is_read():
    frame = rows().assign(note=["word " * 40_000, *(f"note number {k}" for k in range(59))])
    assert len(read(csv(frame)).values["note"][0]) == 199_999


def write_sheet(book, frame, name=None):
    sheet = book.add_worksheet(name)
    for line, cells in enumerate([list(frame), *frame.to_numpy().tolist()]):
        sheet.write_row(line, 0, cells)
    return sheet


def test_hidden_sheets_are_ignored_and_durations_are_numbers():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet, hours = write_sheet(book, rows()), book.add_format({"num_format": "[h]:mm"})
        sheet.write(0, 3, "wait")
        for line in range(60):
            sheet.write_datetime(line + 1, 3, datetime.timedelta(hours=line * 7 % 60), hours)
        write_sheet(book, rows(20), "old").hide()
    assert_allclose(read("t.xlsx").values["wait"], np.arange(60) * 7 % 60 * 3600)


@pytest.mark.parametrize("stored", ["", 0])
def test_formulas_without_values_are_named(stored):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = write_sheet(book, rows())
        sheet.write(0, 3, "twice")
        for line in range(60):
            sheet.write_formula(line + 1, 3, f"=2*A{line + 2}", None, stored)
    with pytest.raises(ValueError, match="'twice' has formulas without stored values"):
        read("t.xlsx")
    assert_is_rows(read("t.xlsx", drop=["twice"]))


def test_a_sheet_past_a_limit_is_not_swapped_for_a_small_one():
    with xlsxwriter.Workbook("t.xlsx") as book:
        write_sheet(book, rows()).write(1_000_000, 90, "far")
        write_sheet(book, rows(20), "small")
    with pytest.raises(ValueError, match="limit of 25,000,000 cells"):
        read("t.xlsx")
    assert len(read("t.xlsx", sheet="small").table) == 20


def test_a_cell_that_is_only_formatted_takes_no_room():
    with xlsxwriter.Workbook("t.xlsx") as book:
        write_sheet(book, rows()).write_blank(1_000_000, 90, None, book.add_format({"bold": 1}))
    assert_is_rows(read("t.xlsx"))


def test_a_workbook_that_expands_is_refused():
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 10_000)
    old, text = xlwt.Workbook(), "x" * 32_000
    sheet = old.add_sheet("data")
    for line in range(10_000):
        sheet.write(line, 0, text)
    old.save("t.xls")
    for name in ("t.xlsx", "t.xls"):
        with pytest.raises(ValueError, match="as text, holds more than the limit"):
            read(name)


def test_the_limit_of_rows_is_exact():
    assert len(read("a,y\n" + "1,2.5\n" * 2_000_000).table) == 2_000_000
    with pytest.raises(ValueError, match="limit of 2,000,000 rows"):
        read("a,y\n" + "1,2.5\n" * 2_000_001)


def test_a_column_that_repeats_its_name_leaves_the_header_one():
    assert read(csv(rows().assign(eor="eor"))).table.names == ["a", "b", "y", "eor"]


def test_merged_names_and_a_footnote():
    body = csv(rows().assign(group="A")[["group", "a", "b", "y"]], header=False)
    dataset = read(f"组别,因素,,强度/MPa\n,温度/℃,压力/MPa,\n{body}注:数据来源于实验,,,\n", "强度")
    assert dataset.table.names == ["组别", "温度/℃", "压力/MPa", "强度/MPa"]
    assert_array_equal(dataset.values["强度/MPa"], rows()["y"])


def test_one_row_below_units():
    Path("t.csv").write_text("a,b\nkg,mm\n55.36,4.03\n")
    table = read_table("t.csv", needs=["a", "b"])
    assert (table.names, len(table), table.row(0)) == (["a", "b"], 1, ["55.36", "4.03"])


def test_codes_that_start_with_a_year_are_no_numbers_with_units():
    plots = [f"{1988 + n % 3}{'FP'[n % 2]}{n % 7}" for n in range(120)]
    assert read(csv(rows(120).assign(plot=plots))).features[-1].role == "category"
