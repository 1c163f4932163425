"""Reading tables, and storing models."""

from functools import partial

import numpy as np
import pandas as pd
import skops.io
import xlwt
from sklearn.kernel_ridge import KernelRidge

from benchmarks.interfaces.cases import FRESH_PATHS, frame, measured, table
from kelm_models import load_model, tune_table
from kelm_models.io.dataset import Dataset
from kelm_models.options import DataOptions


def save_xls(rows, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for line, cells in enumerate([list(rows), *rows.to_numpy().tolist()]):
        for place, cell in enumerate(cells):
            sheet.write(line, place, cell)
    book.save(path)


def logged(n_rows):
    """A table with a timestamp and a category, as a logger writes it."""
    kinds = np.random.default_rng(0).choice(["north", "south", "east"], n_rows)
    return frame(n_rows).assign(time=pd.date_range("2020", periods=n_rows, freq="min"), kind=kinds)


def reading(data):
    def case(suffix, save, load, make, strings, n_rows):
        path = next(FRESH_PATHS).with_suffix(suffix)
        save(make(n_rows), path)
        # pandas keeps text in Arrow arrays if pyarrow is installed, which makes it much faster.
        setting = pd.option_context("mode.string_storage", strings)
        return setting(partial(Dataset.read, path, "y", DataOptions())), setting(
            partial(load, path)
        )

    def text(suffix, make=frame, strings="python", **form):
        save = partial(pd.DataFrame.to_csv, index=False, **form)
        return partial(case, suffix, save, partial(pd.read_csv, **form), make, strings)

    def workbook(suffix, save, make=frame):
        return partial(
            case, suffix, save, partial(pd.read_excel, engine="calamine"), make, "python"
        )

    to_xlsx, excel = partial(pd.DataFrame.to_excel, index=False), "read_excel, calamine"
    return measured(
        [
            ("CSV", "read_csv", 50_000, text(".csv")),
            ("CSV, decimal commas", "read_csv", 50_000, text(".csv", sep=";", decimal=",")),
            ("Spaces", "read_csv", 50_000, text(".dat", sep=" ")),
            ("CSV with times and words", "read_csv", 50_000, text(".csv", logged)),
            ("The same with pyarrow", "read_csv", 50_000, text(".csv", logged, "pyarrow")),
            ("xlsx", excel, 5000, workbook(".xlsx", to_xlsx)),
            ("xlsx with times and words", excel, 5000, workbook(".xlsx", to_xlsx, logged)),
            ("xls", excel, 5000, workbook(".xls", save_xls)),
        ]
    )


def storing(data):
    def loading(n_rows):
        tune_table(
            frame(n_rows), target="y", out=(out := next(FRESH_PATHS)), model="kelm", trials=8
        )
        skops.io.dump(KernelRidge(kernel="rbf").fit(*table(n_rows * 4 // 5)), out / "peer.skops")
        return partial(load_model, out), partial(skops.io.load, out / "peer.skops")

    return measured([("load_model", "skops, KernelRidge", 400, loading)])
