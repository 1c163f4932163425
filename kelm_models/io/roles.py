"""Inferring what each column is, and which say nothing about new rows."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels
from kelm_models.io import dates
from kelm_models.io.columns import Column, Role, is_missing, plain_numbers
from kelm_models.io.header import UNNAMED
from kelm_models.io.numbers import decimal_mark, marks_that_fit, plain
from kelm_models.io.table import Table

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_SAMPLE_CELLS = 500
_FEWEST_WORDS = 3
_MOST_SHORT_CATEGORIES = 20
_NAMES_A_ROW = re.compile(
    rf"(.*[ _.-])?(id|no|nr|index|idx|serial|uuid)\.?|"
    rf"(row|serial|sample|record)[ _]?(number|names?)?|#|"
    rf"{UNNAMED}:? \d+|.*(编号|序号|编码|单号|id号)"
)
_NAMES_A_DATE = re.compile(r"(?<![a-z])(date|timestamp)|日期|^(day|time|时间)$")
_WITH_UNIT = re.compile(r"([-+]?[\d.,]+) ?[^\d\s.,:/-][^\s]{0,7}")


def infer_role(table: Table, column: Column) -> Role:
    """By most of the cells, so that a stray one becomes an error and does not change the role."""
    every = table.cells(column.name)
    spaced = every[:: max(1, len(every) // _SAMPLE_CELLS)]
    may_be_date = _NAMES_A_DATE.search(plain(column.name))
    if (
        not may_be_date
        and any(spaced)
        and plain_numbers(spaced, decimal_mark(spaced) or ".") is not None
    ):
        return "number"
    cells = [cell for cell in spaced if not column.is_gap(cell)]
    cells = cells or [cell for cell in dict.fromkeys(every) if not column.is_gap(cell)]
    counts = Counter(cells)

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(count for cell, count in counts.items() if test(cell)) > len(cells)

    if may_be_date and mostly(dates.is_date_as_number):
        return "date"
    # Measurements stay numbers even if most read, say, "below limit".
    n_numbers = sum(map(bool, map(marks_that_fit, counts)))
    if mostly(marks_that_fit) or n_numbers > max(_MOST_SHORT_CATEGORIES, len(counts) / 2):
        return "number"
    # 10.03.04 is a date or a time, and a column of times has many that are no date.
    n_clocks = sum(not math.isnan(dates.to_clock(cell)) for cell in counts)
    if 2 * n_clocks > len(counts) and n_clocks > sum(map(dates.looks_like_date, counts)):
        return "clock"
    if mostly(dates.looks_like_date):
        return "date"
    if len(counts) > _MOST_SHORT_CATEGORIES and mostly(lambda c: _WITH_UNIT.fullmatch(c.strip())):
        return "number"  # reading it names the first cell with a unit
    is_varied = len(counts) > min(0.3 * len(cells), 100)
    return "text" if is_varied and np.mean([*map(n_words, cells)]) >= _FEWEST_WORDS else "category"


def n_words(text: str) -> float:
    """In scripts without spaces, two characters count as a word."""
    unspaced = sum(map(len, UNSPACED_RUN.findall(text)))
    return len(UNSPACED_RUN.sub(" ", text).split()) + unspaced / 2


def uselessness(column: Column, values: Labels) -> str | None:
    """Why a column should be left out, if it should."""
    is_gap = is_missing(values)
    present = values[~is_gap]
    if column.role == "number" and (present != present.round()).any() and np.ptp(present):
        return None
    distinct = pd.unique(present)
    if len(distinct) < 2 - (column.role == "category" and is_gap.any()):
        return "constant" if len(distinct) else "empty"
    if len(distinct) < 0.95 * len(present) or len(present) < 10:
        return None
    if column.role == "category":
        return "identifier"
    if column.role != "number":
        return None
    if _NAMES_A_ROW.fullmatch(plain(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", column.name))):
        return "identifier"
    is_counting = np.ptp(present) == len(present) - 1 == len(distinct) - 1
    are_years = 1800 <= present.min() <= present.max() <= 2200
    return "row number" if is_counting and not are_years else None


def nearly_copies(values: Labels, target: Labels, classifies: bool) -> bool:
    pairs = pd.DataFrame({"column": values, "target": target}).replace("", np.nan).dropna()
    if len(pairs) < 10 or pairs["column"].nunique() < 2 or pairs["target"].nunique() < 2:
        return False
    if not classifies:
        is_numeric = values.dtype != object
        return is_numeric and max(abs(p.corr().iloc[0, 1]) for p in (pairs, pairs.rank())) > 0.99
    if pairs["column"].nunique() > 2 * pairs["target"].nunique():
        return False
    misses = len(pairs) - pairs.value_counts().groupby(level="column").max().sum()
    return misses <= 0.02 * (len(pairs) - pairs["target"].value_counts().max())
