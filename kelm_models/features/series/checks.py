"""The ways in which the rows before a forecast are unlike those that its model learned from."""

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Mask, Rows
from kelm_models.features.domain import USUAL_GAPS, Domain, Findings, inputs_of
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.features.series.history import Cases, Grid
from kelm_models.features.series.recognition import SHORTEST_FREEZE, frozen_stretches
from kelm_models.io.columns import Values, is_missing
from kelm_models.predictors.limits import REACH, Clamp

NOT_PLANNED = "is not given for the time that is forecast"
_RECENT_STEPS = 32
# A history is thin if it has less than this share of the rows that the training rows had.
_THIN = 0.4


def without_glitches(steps: Preprocessor, domain: Domain, values: Values) -> tuple[Values, Mask]:
    """A series may drift anywhere, but a lone jump far from the training range is a glitch."""
    assert steps.forecast is not None
    target, order = steps.columns[0].name, np.argsort(steps.timeline.times(values), kind="stable")
    levels, labels = values[target], steps.timeline.labels(values)[order]
    known = pd.Series(levels).iloc[order].groupby(labels).ffill()
    before = known.groupby(labels).shift().sort_index().to_numpy()
    span = domain.span[:, domain.names.index(target)]
    usual = np.fmax(np.ptp(span), 4 * np.abs(before)) if steps.forecast.unit else np.ptp(span)
    held = Clamp.around(span)(levels)
    is_glitch = np.abs(levels - before) > np.maximum(REACH * usual, np.abs(held - before))
    stand_ins = held if steps.forecast.is_earlier else before
    return {**values, target: np.where(is_glitch, stand_ins, levels)}, is_glitch


def history_at(steps: Preprocessor, values: Values, grid: Grid, rows: Rows) -> tuple[Rows, Rows]:
    """Of the latest steps up to each row, how many have data, and how many were looked at."""
    assert steps.forecast is not None
    numbers, words = steps.input_columns
    columns = steps.columns[:1] if steps.forecast.last else numbers + words
    has_data = np.any([~is_missing(values[column.name]) for column in columns], axis=0)
    counts = np.cumsum((grid.rows >= 0) & (has_data[grid.rows] if columns else True))
    lengths = np.minimum(grid.ages[rows] + 1, min(steps.forecast.memory, _RECENT_STEPS))
    return counts[grid.places[rows]] - counts[grid.places[rows] - lengths], lengths


def findings_for(
    steps: Preprocessor,
    domain: Domain,
    density: float,
    values: Values,
    grid: Grid,
    cases: Cases,
    features: Array,
) -> tuple[Findings, Labels]:
    """How the cases stand to the training rows, and for each any known input that it lacks."""
    rows, own = grid.targets(cases), {name: values[name][cases.origins] for name in domain.names}
    lacks = np.full(len(rows), "", object)
    for name in (name for name in steps.known_names()[::-1] if name in own):
        own[name] = values[name][rows]
        # In a column such as the names of holidays, a blank is an answer.
        has_blanks = domain.gap_rates[domain.names.index(name)] >= USUAL_GAPS
        is_gap = is_missing(own[name]) & (not (has_blanks and own[name].dtype == object))
        lacks[(rows < 0) | is_gap] = f"{name} {NOT_PLANNED}"
    found = domain.check(inputs_of(steps, own, np.arange(len(rows))), features)
    counts, lengths = history_at(steps, values, grid, cases.origins)
    for case in np.flatnonzero(counts < _THIN * density * lengths).tolist():
        words = f"only {counts[case]} of the last {lengths[case]} steps have data"
        found.reasons[case] = "; ".join(filter(None, [found.reasons[case], words]))
        found.doubts[case] = max(found.doubts[case], 1 - counts[case] / (density * lengths[case]))
    return found, lacks


def table_faults(steps: Preprocessor, values: Values, grid: Grid, origins: Rows) -> Labels:
    """For each origin, a warning if a sensor has frozen or the table is too short."""
    assert steps.forecast is not None
    faults, order = np.full(len(grid.times), "", object), grid.rows[grid.rows >= 0]
    ages, memory = grid.ages[origins], steps.forecast.memory
    is_newest = ages == pd.Series(ages).groupby(grid.series[origins]).transform("max").to_numpy()
    for row in np.unique(origins[is_newest & (ages + 1 < memory / 2)]):
        faults[row] = (
            f"only {grid.ages[row] + 1:,} of the {memory:,} steps that the model reads are given"
        )
    plans = steps.known_names()
    for name in (c.name for c in steps.input_columns[0] if c.role == "number"):
        for run in () if name in plans else frozen_stretches(values[name][order]):
            words = f"{name} stays at {values[name][order[run.start]]:g}, as a frozen sensor does"
            faults[order[run[SHORTEST_FREEZE - 1 :]]] = words
    return faults[origins]
