"""Finding rows of totals and other summaries, by their labels and by their arithmetic."""

import re

import numpy as np

from kelm_models.arrays import Array, Mask, Rows
from kelm_models.io.header import Header
from kelm_models.io.numbers import decimal_mark, to_numbers
from kelm_models.io.table import Table, as_text, distinct_cells, holds_numbers, is_blank, plain

_SUM = r"(grand[ _]?|sub[- _]?)?totals?|totale|sums?|summe|gesamt|合计|总计|小计|总和|累计"
_STATISTIC = (
    r"averages?|avg|means?|median|min(imum)?|max(imum)?|std\.? ?(dev(iation)?)?|stdev|sd|count|"
    r"standard deviation|mittelwert|平均值?|均值|最大值|最小值|标准差|中位数"
)
_SUM_LABEL = re.compile(rf"(.{{1,30}}[ _(-])?({_SUM})([ _:(-].{{0,30}}|\))?|.{{1,10}}(合计|小计)")
_STATISTIC_LABEL = re.compile(rf"(.{{1,30}} )?({_STATISTIC})\.?:?")
# A longer column of text, such as timestamps, is searched for labels only at its end.
_MOST_SEARCHED_LABELS = 20_000
_LAST_ROWS = 12


def is_summary(cell: str) -> bool:
    """Whether a cell is a label such as "Total" or "Mean"."""
    text = plain(cell[:80])
    return bool(_SUM_LABEL.fullmatch(text) or _STATISTIC_LABEL.fullmatch(text))


def find_totals(table: Table, header: Header) -> Mask:
    """The rows that sum up others. A label alone is no proof, since "Average" may be a grade."""
    is_total = np.zeros(len(table), dtype=bool)
    if len(table) < 3 or not header.value_columns:
        return is_total
    is_sum, is_statistic, is_misplaced, is_unlabelled = _labels(table, header)
    # A word such as "Total" in a column of numbers or dates cannot be data.
    is_total |= is_misplaced
    is_labelled = is_sum | is_statistic
    numbers = _numbers(table, header)
    if not numbers:
        return is_total
    for candidates in (is_sum, is_statistic, is_unlabelled & ~is_labelled):
        if 1 < candidates.sum() <= len(table) / 3 + 1:
            adds_up = _adds_up(numbers, np.flatnonzero(candidates), is_labelled | candidates)
            # The last of them may be a grand total, which is found below.
            if candidates is is_sum or adds_up[:-1].mean() >= 0.8:
                is_total[np.flatnonzero(candidates)[adds_up]] = True
    # Other summaries stand at the bottom, or a single one at the top.
    bottom = len(table) - 1
    while bottom > max(2, len(table) - _LAST_ROWS) and is_labelled[bottom - 1]:
        bottom -= 1
    for row in [*range(bottom, len(table)), 0]:
        is_rest = ~is_total
        is_rest[slice(bottom, None) if row else row] = False
        label = "sum" if is_sum[row] else "statistic" if is_statistic[row] else ""
        # A label that other rows have too is a category, and a gap that they have is just a gap.
        if not (label and (is_rest & (is_sum if is_sum[row] else is_statistic)).any()):
            lacks_label = bool(is_unlabelled[row]) and not (is_unlabelled & is_rest).any()
            is_total[row] |= _summarises(numbers, row, is_rest, label, lacks_label)
    return is_total


def _labels(table: Table, header: Header) -> tuple[Mask, Mask, Mask, Mask]:
    """Which rows are labelled as sums or other statistics, in a value's place, or not at all."""
    is_sum, is_statistic, is_misplaced = np.zeros((3, len(table)), dtype=bool)
    first = next((c for c in table.columns if not is_blank(c.iloc[:50]).all()), table.columns[0])
    is_unlabelled = np.zeros(len(table), dtype=bool)
    for place, column in enumerate(table.columns):
        if column.dtype.kind in "iufmM":
            if column is first:
                is_unlabelled = is_blank(column)
            continue
        is_varied = len(table) > _MOST_SEARCHED_LABELS and (
            column.dtype.kind == "S" or column.iloc[:2000].nunique() > 500
        )
        rows = slice(-_LAST_ROWS, None) if is_varied else slice(None)
        codes, cells = distinct_cells(column.iloc[rows]) if is_varied else table.distinct_in(column)
        texts = [plain(as_text(cell)[:80]) for cell in cells]
        for mask, pattern in ((is_sum, _SUM_LABEL), (is_statistic, _STATISTIC_LABEL)):
            if any(found := [bool(pattern.fullmatch(text)) for text in texts]):
                mask[rows] |= np.array(found)[codes]
                if place in header.value_columns and column is first:
                    is_misplaced[rows] |= np.array(found)[codes]
        if column is first and "" in texts:
            is_unlabelled[rows] = np.array([not text for text in texts])[codes]
    return is_sum, is_statistic, is_misplaced, is_unlabelled


def _numbers(table: Table, header: Header) -> list[Array]:
    """The columns of numbers, as far as they can be read yet."""
    found = []
    for column in (table.columns[j] for j in header.value_columns if j < len(table.columns)):
        if holds_numbers(column):
            found.append(column.to_numpy())
        elif column.dtype.kind not in "mMS":
            codes, cells = table.distinct_in(column)
            found.append(to_numbers(cells, decimal_mark(cells) or table.decimal or ".")[codes])
    return found


def _adds_up(numbers: list[Array], rows: Rows, is_excluded: Mask) -> Mask:
    """Whether each of ``rows`` holds the sums or means of the rows since the one before it."""
    n_filled, n_matching = np.zeros((2, len(rows)))
    for column in numbers:
        is_counted = ~is_excluded & ~np.isnan(column)
        sums = np.diff(np.where(is_counted, column, 0).cumsum()[rows], prepend=0)
        counts = np.diff(is_counted.cumsum()[rows], prepend=0)
        own, means = column[rows], sums / np.maximum(counts, 1)
        is_match = np.isclose(own, sums, rtol=2e-3) | np.isclose(own, means, rtol=2e-3, atol=0.006)
        varies = np.fmax.reduce(column) > np.fmin.reduce(column)
        n_filled += ~np.isnan(own) & varies & (own != 0)
        n_matching += is_match & (counts > 1) & varies & (own != 0)
    return (n_matching >= min(2, len(numbers))) & (n_matching >= 0.6 * n_filled)


def _summarises(
    numbers: list[Array], row: int, is_rest: Mask, label: str, lacks_label: bool
) -> bool:
    """Whether a row at the top or bottom holds a statistic of the rest."""
    n_filled = n_matching = 0
    for column in numbers:
        if np.isnan(value := column[row]) or value == 0:
            continue
        n_filled += 1
        # An unlabelled sum is larger than the first few numbers, which rules out most rows at once.
        if not (label or lacks_label) and abs(value) <= np.abs(column[1:-1][:200]).max(initial=0):
            continue
        rest = column[is_rest]
        rest = rest[~np.isnan(rest)]
        if len(rest) < 2:
            continue
        is_largest = abs(value) > np.abs(rest).max()
        is_match = is_largest and (label == "sum" or np.isclose(value, rest.sum(), rtol=2e-3))
        if label == "statistic" or lacks_label:
            statistics = [rest.mean()]
            if label:
                statistics += [np.median(rest), rest.min(), rest.max(), np.float64(len(rest))]
                statistics += [rest.std(), rest.std(ddof=1)]
            decimals = len(as_text(value).partition(".")[2])
            slack = min(0.51 * 10.0**-decimals, 0.2 * rest.std())
            is_match |= bool(np.isclose(value, statistics, rtol=1e-4, atol=slack).any())
        n_matching += bool(is_match)
    least = 1 if label or (lacks_label and is_rest.sum() >= 10 and n_filled == 1) else 2
    return bool(
        n_matching >= least and n_matching >= 0.6 * n_filled and (bool(label) or is_rest.sum() >= 5)
    )
