"""Inferring what each column is, and which say nothing about new rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels
from kelm_models.io import dates, names
from kelm_models.io.columns import Column, Role, extremes, is_missing
from kelm_models.io.numbers import (
    NO_LABEL,
    NO_VALUE,
    lone_number,
    marks_that_fit,
    with_suffix,
)
from kelm_models.io.table import (
    Table,
    as_text,
    distinct_cells,
    first_few,
    holds_numbers,
    plain,
    tidy,
)
from kelm_models.messages import Message

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_SAMPLE_CELLS = 400
_FEWEST_WORDS = 3
_MOST_SHORT_CATEGORIES = 20
_WITH_UNIT = re.compile(r"([-+]?[\d.,]+) ?[^\d\s.,:/-]([^\d\s]|(?<=m)[23]){0,7}")
# People type these in any letter case, so short as they are, their case means nothing.
_ANSWERS = ({"m", "f"}, {"y", "n"}, {"t", "f"}, {"l", "r"})
_SHORT_WORDS = {"no", "ok", "ng", "on", "up", "ja"}
_UNIQUE_SAMPLE = 5000
# Why a column is left out
CONSTANT, _EMPTY = Message("constant"), Message("empty")
IDENTIFIER, ROW_NUMBER = Message("identifier"), Message("row number")


def infer_column(table: Table, name: str, role: Role | None = None) -> Column:
    """A column with the given or the inferred role, ready to be read."""
    place, raw = table.find(name), table.column(name)
    aliases = table.aliases[place] if table.aliases else ()
    column = Column(name, role or "number", [*table.options.missing], aliases=[*aliases])
    cells = [] if raw.dtype.kind in "iufmM" else _sample(raw, column)
    if role in (None, "number") and name not in table.declared:
        column.unit = _unit(name, cells, table.decimal or ".", is_number=role == "number")
    column.role = role or ("number" if column.unit else _role(table, name, raw, cells))
    return column


def _unit(name: str, cells: list[str], mark: str, is_number: bool) -> str:
    """``"s"`` if the cells are durations, ``"K"`` if they end in multiples, or else nothing."""
    clocks = list(filter(dates.looks_like_clock, cells))
    if 2 * len(clocks) > len(cells) and len(clocks) > sum(map(dates.looks_like_date, cells)):
        seconds = dates.DateFields.of(pd.Series(clocks, dtype=object), True).seconds()[0]
        return "s" if is_number or (seconds > dates.DAY).any() else ""
    multiples = [cell.strip() for cell in cells if not np.isnan(with_suffix(cell, mark))]
    suffixes = {cell[-1] for cell in multiples}
    # K alone may be kelvin, and M alone molar. A few values such as 4K and 1M may be names.
    are_multiples = len(suffixes) > 1 or not suffixes <= set("KMB") or "vol" in names.words(name)
    return "K" if are_multiples and len(set(multiples)) > _MOST_SHORT_CATEGORIES else ""


def _sample(raw: pd.Series, column: Column) -> list[str]:
    """Cells from all over the column that are not gaps."""
    gaps = NO_VALUE | set(map(plain, column.missing))
    size = _SAMPLE_CELLS if raw.dtype.kind != "S" else 20  # bytes are known to look like dates
    for cells in (raw.iloc[:: max(1, len(raw) // size)].tolist(), None):
        texts = map(as_text, distinct_cells(raw)[1] if cells is None else cells)
        if present := [text for text in texts if plain(text[:80]) not in gaps]:
            return present
    return []


def _role(table: Table, name: str, raw: pd.Series, cells: list[str]) -> Role:
    """Most of the cells decide, so that a stray one becomes an error and changes no role."""
    if name in table.declared:
        return "category"
    if raw.dtype.kind in "mM":
        return "date" if raw.dtype.kind == "M" else "number"
    if holds_numbers(raw):
        sample = raw.to_numpy()[:: max(1, len(raw) // _SAMPLE_CELLS)].astype(float)
        return "date" if _are_dates(name, sample[~np.isnan(sample)]) else "number"
    counts = Counter(cells)

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(count for cell, count in counts.items() if test(cell)) > len(cells)

    # Measurements stay numbers even if most read, say, "below limit".
    numbers = [cell for cell in counts if marks_that_fit(cell)]
    if mostly(marks_that_fit) or len(numbers) > max(_MOST_SHORT_CATEGORIES, len(counts) / 2):
        if _are_dates(name, np.array([lone_number(cell) for cell in numbers])):
            return "date"
        is_identifier = re.fullmatch(f"{names.IDENTIFIER}|{names.PERSON}", names.words(name))
        has_letters = is_identifier and len(numbers) < len(counts)  # as in 207 and 207a
        return "category" if has_letters or _are_codes(name, counts) else "number"
    # 10.03.04 is a date or a time, and a column of times has many that are no date.
    n_clocks = sum(map(dates.looks_like_clock, counts))
    if 2 * n_clocks > len(counts) and n_clocks > sum(map(dates.looks_like_date, counts)):
        return "clock"
    if mostly(dates.looks_like_date):
        return "date"
    if len(counts) > _MOST_SHORT_CATEGORIES and mostly(lambda c: _WITH_UNIT.fullmatch(c.strip())):
        return "number"  # so that reading it fails, and points at the first cell with a unit
    is_varied = len(counts) > min(0.3 * len(cells), 100)
    return "text" if is_varied and np.mean([*map(n_words, cells)]) >= _FEWEST_WORDS else "category"


def _are_dates(name: str, numbers: Array) -> bool:
    """Numbers such as 20240105 are dates by themselves. Counts of days or seconds need a name."""
    if not len(numbers) or np.median(numbers) < 100:
        return False
    if re.search(names.DATE, names.words(name)):
        has_short_year = (
            not np.isnan(dates.from_digits(numbers, True)).any() and numbers.max() > 9999
        )
        is_mostly_dates = np.isnan(dates.from_numbers(numbers)).mean() < 0.5
        return bool(has_short_year or is_mostly_dates or dates.ends_in_year(numbers))
    is_identifier = re.fullmatch(names.IDENTIFIER, names.words(name))
    is_varied = len(np.unique(numbers)) > (12 if numbers.max() < 1e6 else 6)
    return is_varied and not is_identifier and not np.isnan(dates.from_digits(numbers)).any()


def _are_codes(name: str, counts: Counter[str]) -> bool:
    """Whole numbers with leading zeros are codes, unless they count, as months or hours do."""
    cells = [cell.strip().lstrip("'") for cell in counts]
    if not all(map(str.isdecimal, cells)) or not any(c[0] == "0" and len(c) > 1 for c in cells):
        return False
    if re.search(names.CODE, names.words(name)):
        return True
    numbers = np.array([float(cell) for cell in cells])
    if names.time_part(name) or np.ptp(numbers) < 2 * len(numbers):
        return False
    return len(cells) <= min(_MOST_SHORT_CATEGORIES, counts.total() / 3)


def n_words(text: str) -> float:
    """In scripts without spaces, two characters count as a word."""
    unspaced = sum(map(len, UNSPACED_RUN.findall(text)))
    return len(UNSPACED_RUN.sub(" ", text).split()) + unspaced / 2


def settle_spellings(column: Column, table: Table) -> None:
    """Decide which categories keep their spelling, and note what letter case did."""
    codes, cells = table.distinct(column.name)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
        text = tidy(as_text(cell))
        spellings[text.casefold()][text] += count
    for marker in ("", *column.missing):
        spellings.pop(plain(marker), None)
    mixed = {word for word, counts in spellings.items() if len(counts) > 1}
    if column.name in table.declared:  # the user's own categories all differ, and none is a gap
        apart = mixed | (spellings.keys() & NO_LABEL)
    else:
        mixed -= NO_VALUE
        cased = {word for word in spellings if word != word.upper()} - NO_VALUE
        apart = _told_apart_by_case(mixed, cased)
        column.dotted = sorted(w for w in cased if w.endswith(".") and w[:-1] in cased)
        if column.dotted:
            listed = first_few([next(iter(spellings[word])) for word in column.dotted], 8)
            table.notes.append(
                Message(
                    "{column}: the full stop after {words} was ignored.",
                    column=column.name,
                    words=listed,
                )
            )
        _note_letter_case(column.name, spellings, apart, mixed - apart, table)
        # Na is sodium, and NA among other codes of two capitals is one more of those.
        are_codes = len(cased) > 1 and all(
            t.isupper() and len(t) == 2 for w in cased for t in spellings[w]
        )
        column.verbatim = [t for t in spellings.get("na", ()) if t in ("Na", "NA" * are_codes)]
    padded = {word for word in spellings if re.fullmatch(r"0\d+", word)}
    column.verbatim = [*column.verbatim, *(t for w in sorted(apart | padded) for t in spellings[w])]


def _told_apart_by_case(mixed: set[str], cased: set[str]) -> set[str]:
    """Of the words that a column writes in several ways, those where each way means another thing.

    Case tells genotypes apart (AA, Aa, aa), and symbols (Co, CO) unless the column is careless with
    it elsewhere. ``cased`` holds all of the column's words that have a case.
    """
    genotypes = {word for word in mixed if re.fullmatch(r"(([a-z])/?\2)+", word)}
    symbols = {word for word in mixed if word.isalpha() and len(word) <= 2} - _SHORT_WORDS
    is_all_mixed = len(cased) > 1 and cased <= mixed
    is_careless = mixed - symbols - genotypes or cased in _ANSWERS or is_all_mixed
    return genotypes if is_careless else genotypes | symbols


def _note_letter_case(
    name: str, spellings: dict[str, Counter[str]], apart: set[str], merged: set[str], table: Table
) -> None:
    if apart:
        listed = first_few([text for word in sorted(apart) for text in spellings[word]], 8)
        table.notes.append(
            Message(
                "{column}: letter case tells these values apart: {words}.",
                column=name,
                words=listed,
            )
        )
    if merged:
        n_cells = sum(spellings[word].total() - max(spellings[word].values()) for word in merged)
        first, second = [*spellings[min(merged)]][:2]
        table.notes.append(
            Message(
                "{column}: {n:,} cell(s) differ from others only in letter case, as {first} and "
                "{second} do, and count as the same.",
                column=name,
                n=n_cells,
                first=first,
                second=second,
            )
        )


def is_all_different(raw: pd.Series) -> bool:
    """Whether a long column of words names its rows. It is then left out without being read.

    Repeats would show in a run of rows if the table is sorted, and in a spread of rows if not.
    """
    if len(raw) < 4 * _UNIQUE_SAMPLE:
        return False
    spread = np.random.default_rng(0).choice(len(raw), 2 * _UNIQUE_SAMPLE, replace=False)
    return raw.iloc[:_UNIQUE_SAMPLE].is_unique and raw.iloc[spread].is_unique


def reason_to_drop(column: Column, values: Labels) -> str | None:
    """Why a column should be left out, if it should."""
    if not column.holds_words:
        low, high = extremes(values)
        if not low < high:
            return CONSTANT if low == low else _EMPTY
        if column.role != "number" or (values[:_SAMPLE_CELLS] % 1 > 0).any():
            return None
        return _numbering(column.name, values[~np.isnan(values)], high - low)
    # A short stretch shows that most columns are neither constant nor all different.
    top = pd.unique(values[: 10 * _SAMPLE_CELLS])
    if 2 < len(top) < _SAMPLE_CELLS < len(values) / 10 and "" not in top:
        return None
    distinct = pd.unique(values)
    if len(distinct) < 2 + (column.role == "text" and "" in distinct[:2]):
        return _EMPTY if list(distinct) == [""] else CONSTANT
    n_gaps = int(is_missing(values).sum())
    if n_gaps > 0.9 * len(values) and _are_stray_remarks(column, values[values != ""]):
        return Message("nearly empty")
    if len(distinct) < 10 or column.role != "category":
        return None
    return (
        IDENTIFIER
        if len(distinct) - bool(n_gaps) >= max(10, 0.95 * (len(values) - n_gaps))
        else None
    )


def _are_stray_remarks(column: Column, filled: Labels) -> bool:
    """Whether the few words in a column are too rare for a model to learn anything from them."""
    return max(Counter(filled).values()) < 3 and (column.role != "text" or len(filled) < 10)


def _numbering(name: str, values: Array, span: float) -> str | None:
    """Whether whole numbers name or count the rows. A dose of 1 to 60 mg does neither."""
    if len(values) < 10 or span < 0.95 * len(values) - 1 or (values % 1).any():
        return None
    steps, words = np.diff(values), names.words(name)
    is_counting = bool((steps == 1).all() or (steps == -1).all())
    is_named = bool(re.fullmatch(names.IDENTIFIER, words))
    # "Sample no" names rows, but "Reynolds no" and "price index" are quantities.
    is_named |= bool(re.fullmatch(names.NUMBERING, words)) and (
        span < 2 * len(values) or bool((steps > 0).all())
    )
    if is_named:
        return IDENTIFIER if is_counting or len(pd.unique(values)) >= 0.95 * len(values) else None
    starts_at_top = values.min() in (0, 1) or name.isdigit()
    return ROW_NUMBER if is_counting and starts_at_top and not names.is_quantity(name) else None


def nearly_copies(values: Labels, target: Labels, classifies: bool) -> bool:
    """Whether a column gives the target away."""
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
