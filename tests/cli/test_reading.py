"""One table, as people save it."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from kelm_models.io.columns import Column
from kelm_models.io.dates import as_moments
from kelm_models.io.frames import read_frame
from kelm_models.io.numbers import to_number
from kelm_models.io.reading import read_table
from kelm_models.io.roles import infer_column
from kelm_models.io.table import as_text
from kelm_models.options import FileOptions

CLEAN = "温度,flow rate,y\n1.5,-2,1200\n0.25,3e2,7\n4,5,6\n"
NAMES = ["温度", "flow rate", "y"]
VALUES = [[1.5, -2, 1200], [0.25, 300, 7], [4, 5, 6]]
HEADER, BODY = CLEAN.split("\n", 1)


def numbers(table):
    return table.names, np.transpose(
        [Column(n, "number").read(table) for n in table.names]
    ).tolist()


def read(tmp_path, text, saved_as="utf-8", **options):
    path = tmp_path / "表.csv"
    path.write_bytes(text.encode(saved_as))
    return numbers(read_table(path, FileOptions(**options)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("flow rate", '"flow rate"').replace(",", "   "),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("1200", "$1 200").replace("-2", "(2)").replace("0.25", "25%"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        "," + CLEAN.replace("\n", "\n,"),
        "Results of March\n\n" + CLEAN,
        "Results,,\nby,me,\nrate,100,\n" + CLEAN,
        f"{HEADER}\n°C,m3/h,MPa\n{BODY}",
        f"{HEADER}\n[K],,\n{BODY}",
        CLEAN + "Total,303,1213\n\nMeasured in the lab\n",
        CLEAN.replace("4,5,6", f"{HEADER}\n4,5,6"),
    ],
)
def test_spellings_of_one_table(tmp_path, text):
    assert read(tmp_path, text) == (NAMES, VALUES)


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("oddity", ["", "\n", ",,\n", "a,b,y\n", '"600",0,1\n'])
def test_a_long_file_with_an_odd_row_in_the_middle(tmp_path, separator, oddity):
    lines = [f"{k},{k / 8},{k % 7}\n" for k in range(1200)]
    lines[600] = oddity if '"' in oddity else oddity + "600,0,1\n"
    text = "Title\na,b,y\n" + "".join(lines) + "Total,1,1\n"
    expected = [[600, 0, 1] if k == 600 else [k, k / 8, k % 7] for k in range(1200)]
    assert read(tmp_path, text.replace(",", separator)) == (["a", "b", "y"], expected)
    with pytest.raises(ValueError, match="line 403, column 'b'"):
        read(tmp_path, text.replace(",50.0,", ",jam,").replace(",", separator))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_encodings(tmp_path, encoding):
    assert read(tmp_path, CLEAN, encoding) == (NAMES, VALUES)


def test_western_and_named_encodings(tmp_path):
    text = CLEAN.replace("温度", "Température °C")
    assert read(tmp_path, text, "cp1252")[0][0] == "Température °C"
    assert read(tmp_path, text, "cp850", encoding="cp850")[0][0] == "Température °C"
    with pytest.raises(ValueError, match="--encoding ascii"):
        read(tmp_path, text, encoding="ascii")


def test_headers_that_are_absent_or_numbers(tmp_path):
    assert read(tmp_path, BODY) == (["1", "2", "3"], VALUES)
    assert read(tmp_path, "0,1,2\n" + BODY) == (["0", "1", "2"], VALUES)
    assert read(tmp_path, "850.5,900,fat\n" + BODY) == (["850.5", "900", "fat"], VALUES)


def test_a_table_of_words_with_and_without_a_header(tmp_path):
    for header, names in (("A,grade\n", ["A", "grade"]), ("", ["1", "2"])):
        (tmp_path / "t.csv").write_text(header + "A,good\nB,bad\n" * 5)
        table = read_table(tmp_path / "t.csv")
        assert (table.names, len(table)) == (names, 10)


def test_workbooks(tmp_path):
    rows = [["Results"], [], NAMES, ["°C", "m3/h", "-"], *VALUES]
    old = xlwt.Workbook()
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as new:
        new.add_worksheet("Notes").write_column(0, 0, ["About", "these data"])
        for sheet in (new.add_worksheet("数据"), old.add_sheet("Sheet1")):
            for line, row in enumerate(rows):
                for place, cell in enumerate(row):
                    sheet.write(line + 1, place + 1, cell)
    old.save(tmp_path / "t.xls")
    assert numbers(read_table(tmp_path / "t.xls")) == (NAMES, VALUES)
    for options in ({"sheet": "数据"}, {"sheet": "2"}, {}):
        table = read_table(tmp_path / "t.xlsx", FileOptions(**options), needs=["Y"])
        assert (numbers(table), table.lines.tolist()) == ((NAMES, VALUES), [6, 7, 8])
    with pytest.raises(ValueError, match="Choose one with --sheet"):
        read_table(tmp_path / "t.xlsx")
    (tmp_path / "t.xlsx").write_bytes((tmp_path / "t.xlsx").read_bytes()[:-99])
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.replace("3e2", "broken"), "line 3, column 'flow rate': 'broken' is not a number"),
        (CLEAN.replace("-2", "broken"), "line 2, column 'flow rate'"),
        (CLEAN.replace("3e2", "inf"), "line 3, column 'flow rate'"),
        (CLEAN.replace("0.25", '"2,5"'), "line 3, column '温度'"),
        (CLEAN + "1,2,3,4\n", "line 5: 4 cells"),
        (CLEAN.replace("3e2", '"3e2'), "quotation mark in line 3"),
        ("a;b\n1,234;2\n", "--decimal point or --decimal comma"),
        (("1," * 6000 + "\n") * 3, "limit of 5,000 columns"),
        ("1\n" * 2_100_000, "limit of 2,000,000 rows"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_a_cell_merged_down_holds_for_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["alloy", "y"])
        sheet.write_column(1, 1, [1, 2, 3])
        sheet.merge_range(1, 0, 2, 0, "steel")
    assert read_table(tmp_path / "t.xlsx").column("alloy").tolist() == ["steel", "steel", ""]


@given(st.floats(-1e100, 1e100))
def test_a_written_number_reads_back(value):
    assert to_number(as_text(value), ".") == value


def column_of(cells, name="c", **options):
    table = read_frame(pd.DataFrame({name: cells}), "t", FileOptions(**options))
    column = infer_column(table, name)
    return column.role, column.read(table, learns=True)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%Y年%m月%d日 %H:%M"),
        *("%d/%m/%Y %H.%M.%S", "%d.%m.%y %H:%M", "%m/%d/%Y %I:%M %p", "%d-%b-%Y %H:%M"),
        "%B %d, %Y %H:%M",
    ],
)
def test_spellings_of_dates(form):
    moments = [
        datetime.datetime(2021, 2, 1, 0, 30) + datetime.timedelta(hours=17 * k) for k in range(30)
    ]
    role, seconds = column_of([moment.strftime(form) for moment in moments])
    assert role == "date"
    assert as_moments(seconds).tolist() == moments


@pytest.mark.parametrize("cell", ["20240105", "45296", "45296,0", "1704412800", "1704412800000"])
def test_a_number_is_a_date_if_its_column_says_so(cell):
    (role, seconds), (other, _) = column_of([cell], "Date"), column_of([cell], "load")
    assert (role, other, as_moments(seconds)[0]) == ("date", "number", pd.Timestamp(2024, 1, 5))


def test_an_ambiguous_date_needs_an_order():
    with pytest.raises(ValueError, match=r"'01/02/2024' may have .* --date-order"):
        column_of(["01/01/2024", "01/02/2024"])
    assert as_moments(column_of(["01/02/2024"], date_order="mdy")[1])[0] == pd.Timestamp(2024, 1, 2)
    with pytest.raises(ValueError, match="'02/13/2024' is not a date"):
        column_of(["13/02/2024", "14/02/2024", "02/13/2024"])


def test_gaps_and_categories():
    role, values = column_of(
        ["1,5", "N/A", "", "-200,0", "#DIV/0!", "offline", "3"], missing=["-200", "Offline"]
    )
    assert role == "number"
    np.testing.assert_array_equal(values, [1.5, *[np.nan] * 5, 3])
    assert column_of(["Steel", " steel", "None", "n/a"])[1].tolist() == [
        "steel",
        "steel",
        "none",
        "",
    ]
    with pytest.raises(ValueError, match="'0 kg' is not a number"):
        column_of([f"{k} kg" for k in range(40)])
