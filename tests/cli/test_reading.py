import pytest

from kelm_models.data.reading import read_table

CLEAN = "温度,flow rate,y\n1.5,-2,1200\n0.25,3e2,7\n4,5,6\n"
VALUES = [[1.5, -2, 1200], [0.25, 300, 7], [4, 5, 6]]


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "t.csv"
    path.write_bytes(text.encode(encoding))
    table = read_table(path)
    return table.names, table.numbers(table.names).tolist()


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
        CLEAN.replace("flow rate", '"flow rate"').replace(",", "   "),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        "Results of March\n\n" + CLEAN,
        "Results,,\nby,me,\n" + CLEAN,
    ],
)
def test_spellings_of_one_table(tmp_path, text):
    assert read(tmp_path, text) == (["温度", "flow rate", "y"], VALUES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_encodings(tmp_path, encoding):
    assert read(tmp_path, CLEAN, encoding) == (["温度", "flow rate", "y"], VALUES)


def test_without_a_header_columns_go_by_position(tmp_path):
    assert read(tmp_path, CLEAN.split("\n", 1)[1]) == (["1", "2", "3"], VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.replace("3e2", "n/a"), "line 3, column 'flow rate': 'n/a' is not"),
        (CLEAN.replace("3e2", "inf"), "line 3, column 'flow rate'"),
        (CLEAN.replace("3e2", '"2,5"'), "line 3, column 'flow rate'"),
        (CLEAN.replace(",6", ","), "line 4, column 'y': the cell is empty"),
        (CLEAN + "1,2,3,4\n", "line 5: 4 cells"),
        (CLEAN.replace("flow rate", "y"), "2 columns named 'y'"),
        ("a;b\n1,234;2\n", "decimal comma or a thousands comma"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)
