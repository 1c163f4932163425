"""Finding cells that were typed otherwise than meant: slipped decimal points, and ditto blanks."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from kelm_models.arrays import Array, Labels, Mask
from kelm_models.io.columns import Column, extremes, is_missing
from kelm_models.io.table import Table, as_text, in_lines, is_blank
from kelm_models.messages import Message
from kelm_models.options import shell_line

_FEWEST_ROWS, _FEWEST_VALUES, _ROWS_FOR_A_SLIP, _MOST_SLIPS = 20, 8, 200, 5
# A slip is this many times the value next to it, or that much smaller. In logarithms, that step is
# also so many times the mean step within the tail, which even a power law hardly ever gives.
_LEAST_FACTOR, _LEAST_TAILS = 3, 10
_FEWEST_BLOCKS, _MOST_FILLED, _CHANCE = 4, 0.4, 1e-3


def are_slips(values: Array) -> Mask:
    """The lone numbers that lie far beyond the others, and beyond what their tail makes likely."""
    known, found = values[~np.isnan(values)], np.zeros(len(values), bool)
    if len(known) < _FEWEST_ROWS:
        return found
    sizes, most = np.abs(known), min(1 + len(known) // _ROWS_FOR_A_SLIP, _MOST_SLIPS)
    if (limit := _last_before_a_jump(sizes, most)) < np.inf:
        found |= np.abs(values) > limit
    if known.min() > 0 and (limit := _last_before_a_jump(1 / sizes, most)) < np.inf:
        found |= 1 / values > limit
    if not found.any():
        return found
    if len(np.unique(rest := values[~found & ~np.isnan(values)])) < _FEWEST_VALUES:
        return np.zeros_like(found)
    return found & (np.maximum(rest.min() - values, values - rest.max()) > np.ptp(rest))


def without_slips(values: Array) -> Array:
    """The numbers that are neither gaps nor slips."""
    return values[~(np.isnan(values) | are_slips(values))]


def _last_before_a_jump(sizes: Array, most: int) -> float:
    """The size above which up to ``most`` others stand apart, or infinity if none do."""
    n_tail = min(max(len(sizes) // 10, 8), 50)
    top = np.sort(np.partition(sizes, -n_tail - most)[-n_tail - most :])[::-1]
    for n_apart in range(most, 0, -1) if top[-1] > 0 else ():
        step, tail = top[n_apart - 1] / top[n_apart], np.log(top[n_apart:] / top[-1]).mean()
        if step > _LEAST_FACTOR and np.log(step) > _LEAST_TAILS * tail:
            return float(top[n_apart])
    return np.inf


def without_slipped_targets(
    target: Column, values: Array, table: Table, real: Collection[float]
) -> Array:
    """Turn a target's slips into gaps and say so. One of them would bend the whole model."""
    if not (is_slip := are_slips(values) & ~np.isin(values, [*real])).any():
        return values
    texts, values = [*map(as_text, values[is_slip])], np.where(is_slip, np.nan, values)
    # A later table that repeats these rows must not bring them back.
    target.missing, target.span = [*target.missing, *texts], [*extremes(values)]
    table.notes.append(
        Message(
            "{column} is {value} in {lines}, and otherwise from {low:g} to {high:g}, so that was "
            "left out as a slip. Correct it, or if it is real, add --not-missing={value}.",
            column=target.name,
            value=texts[0],
            lines=in_lines(table.lines[is_slip].tolist()),
            low=target.span[0],
            high=target.span[1],
        )
    )
    return values


def ask_about_dittos(column: Column, values: Labels) -> None:
    """Stop if a column is written only in the first row of each block."""
    starts = np.flatnonzero(~is_missing(values))
    if not _FEWEST_BLOCKS <= len(starts) <= _MOST_FILLED * len(values) or starts[0]:
        return
    lengths, share = np.diff(starts, append=len(values)), len(starts) / len(values)
    is_regular = np.bincount(lengths)[2:].max() >= 0.8 * len(lengths)
    # Scattered measurements would now and then follow each other.
    is_spaced = lengths[:-1].min() > 1 and share * (1 - share) ** len(starts) < _CHANCE
    if (is_regular or is_spaced) and len(set(values[starts])) > 1:
        raise ValueError(
            f"{column.name!r} is written only in the first row of each of {len(starts):,} blocks. "
            f"If a blank means the same as above, add {shell_line(['--fill-down', column.name])}. "
            f"If it is a gap, add {shell_line(['--role', f'{column.name}={column.role}'])}."
        )


def filled_down(table: Table, names: Collection[str]) -> Table:
    """The table with each blank cell of these columns taken from the one above it."""
    columns = list(table.columns)
    for place in map(table.find, names):
        rows = np.arange(len(table))
        above = np.maximum.accumulate(np.where(is_blank(columns[place]), 0, rows))
        columns[place] = columns[place].iloc[above].reset_index(drop=True)
    return replace(table, columns=columns) if names else table
