"""A short file of new rows reads as the training file did, and comes back whole."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from python_calamine import CalamineWorkbook

from kelm_models import load_model, predict_table, tune_table


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(frame, target="y", options=None, **form):
    frame.to_csv("train.csv", index=False, **form)
    settings = {"model": "kelm", "trials": 8, "test_size": 0} | (options or {})
    tune_table("train.csv", target=target, out="run", **settings)
    return load_model("run")


def predicted(model, text, encoding="utf-8"):
    Path("new.csv").write_bytes(text.encode(encoding))
    return model.predict("new.csv")


def rows(**columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.uniform(20, 80, 60).round(), "z": rng.uniform(1, 9, 60).round(1)}
    )
    return frame.assign(y=frame["x"] + frame["z"]).assign(**columns)


def test_the_decimal_mark_is_remembered_and_can_be_overruled():
    model = trained(rows(x=lambda t: t["x"].map("{:.0f}.000".format)), sep=";", decimal=",")
    expected = model.predict(pd.DataFrame({"x": [50_000], "z": [3]}))
    for text in ("x;z\n50.000;3\n", 'x,z\n"50,000",3.0\n', "x;z\n50.000;3.0\n", "x,z\n50000,3\n"):
        assert predicted(model, text) == pytest.approx(expected)


@pytest.mark.parametrize("form", ["{:.0f}%", "{:.0f}"])
def test_percent_signs_may_come_and_go(form):
    model = trained(rows(x=lambda t: t["x"].map(form.format)))
    found = [predicted(model, f"x,z\n{cell},3\n")[0] for cell in ("50%", "50")]
    assert found[0] == found[1] == pytest.approx(53, abs=3)


def test_the_encoding_is_remembered_and_unicode_overrules_it():
    model = trained(rows(k=["铝", "钢"] * 30, y=lambda t: t["y"] + [0, 90] * 30), encoding="gbk")
    for encoding in ("gbk", "utf-8", "utf-16"):
        assert predicted(model, "x,z,k\n50,3,钢\n", encoding) > 120


def test_the_order_of_dates_and_their_zone_are_remembered():
    hours = pd.date_range("2021-03-10", periods=60, freq="5h")
    frame = rows(time=hours.strftime("%d/%m/%Y %H:%M+08:00"), y=np.sin(hours.hour / 24 * 2 * np.pi))
    model = trained(frame.drop(columns=["x", "z"]))
    spellings = ("02/03/2021 06:00", "2021-03-02 06:00+08:00", "2021-03-01T22:00Z")
    found = [predicted(model, f"time\n{cell}\n")[0] for cell in spellings]
    assert found[0] == found[1] == found[2] > 0.5


def test_gap_markers_and_codes_are_remembered():
    frame = rows(zip=["01234", "02139", "90210"] * 20, y=lambda t: t["y"] + [90, 0, 0] * 20)
    frame.loc[::9, "z"] = -999
    model = trained(frame)
    gap = pd.DataFrame({"x": [np.nan], "z": np.nan, "zip": 1234})
    assert predicted(model, "x,z,zip\n-999,-999,01234\n") == model.predict(gap) > 110


def test_a_header_of_numbers_is_a_header_in_new_rows():
    model = trained(rows().rename(columns={"x": "400", "z": "410"}))
    assert len(predicted(model, "400,410\n50,3\n")) == 1


def test_numbered_columns_may_come_without_the_target():
    model = trained(rows()[["y", "x", "z"]], "1", header=False)
    assert predicted(model, "50,3\n") == predicted(model, "0,50,3\n") == pytest.approx(53, abs=3)
    with pytest.raises(ValueError, match="no header and 4 columns"):
        predicted(model, "9,0,50,3\n")


def test_every_row_is_written_as_it_was():
    trained(rows(k=["Good", "Average"] * 30, y=lambda t: (t["y"] > 55).astype(int)))
    lines = [
        "k,x,z,code",
        "Good,30.0,3, 007",
        ",,,",
        "Good,7e1,3.50,NA",
        "",
        "Average,50,3.25,12E3",
    ]
    Path("new.csv").write_text("\n".join(["Title", *lines, "", ",,,", ""]))
    predict_table("run", "new.csv", out="p.csv")
    written = [line.split(",") for line in Path("p.csv").read_text().splitlines()]
    assert [",".join(cells[:4]) for cells in written] == [line or ",,," for line in lines]
    assert [cells[4] for cells in written[1:5]] == ["0", "", "1", ""]


def test_a_workbook_keeps_codes_as_text_and_dates_as_dates():
    trained(rows())
    Path("new.csv").write_text("x,z,code,lot,n\n50,3.50,12E3,1.250,7\n60,4,15,2.5,8.5\n")
    predict_table("run", "new.csv", out="p.xlsx")
    cells = (
        CalamineWorkbook.from_path("p.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert [row[:5] for row in cells[1:]] == [
        [50, 3.5, "12E3", "1.250", 7],
        [60, 4, "15", "2.5", 8.5],
    ]
    kept = [50, 3, "1.250", datetime.date(2024, 1, 5), True, "=1+1"]
    pd.DataFrame([kept], columns=list("xzabcd")).to_excel(
        "new.xlsx", index=False, engine_kwargs={"options": {"strings_to_formulas": False}}
    )
    predict_table("run", "new.xlsx", out="p.xlsx")
    sheet = CalamineWorkbook.from_path("p.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1][:6] == kept


def test_predictions_never_replace_the_training_file():
    trained(rows())
    before = Path("train.csv").read_bytes()
    with pytest.raises(ValueError, match="would overwrite"):
        predict_table("run", rows().head(), out="train.csv")
    assert Path("train.csv").read_bytes() == before
    for out in ("p.csv", "p.csv", "p.xlsx", "p.xlsx"):
        predict_table("run", "train.csv", out=out)


def test_the_newest_forecast_of_a_file_that_runs_backwards():
    frame = pd.DataFrame({"year": range(2024, 1964, -1), "y": np.arange(60.0)[::-1] * 1.5})
    found = trained(frame, options={"lags": 3}).predict_frame("train.csv")
    assert found["target_time"][0] == "2025"
    assert_allclose(found["prediction"][0], 90, atol=0.1)


def test_an_empty_study_does_not_free_the_folder():
    trained(rows())
    before = Path("run/model.skops").read_bytes()
    Path("run/study.db").write_bytes(b"")
    with pytest.raises(ValueError, match="the data has changed"):
        trained(rows(y=np.arange(60) % 7 / 3))
    assert Path("run/model.skops").read_bytes() == before
