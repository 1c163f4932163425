"""The parts of a report that only a forecast has: its steps, its series and its outlook."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.features.split_data import SplitData
from kelm_models.messages import Message
from kelm_models.report import summary
from kelm_models.report.figures import CLOSE_UP_ROWS, MOST_POINTS, Figures
from optuna_swarm.reporting.page import Page

MOST_DRAWN_SERIES = 4
_MOST_LISTED = 50


def add_breakdown(page: Page, draw: Figures, metrics: Mapping[str, Any]) -> None:
    if len(metrics["by_step"]) > 1:
        page.heading(Message("Error by step"))
        page.figures(draw.by_step(*summary.error_curves(metrics)))
        page.table(*summary.breakdown_table(metrics, "by_step", _MOST_LISTED))
    if "by_series" in metrics:
        page.heading(Message("Error by series"))
        page.table(*summary.breakdown_table(metrics, "by_series", _MOST_LISTED))
        if len(metrics["by_series"]) > _MOST_LISTED:
            page.paragraph(Message("metrics.json has all of the series."), "aside")


def add_test_period(page: Page, draw: Figures, data: SplitData, results: pd.DataFrame) -> None:
    """The first and the last step in time, or of several series the last step of the first few."""
    assert data.history is not None
    grid, rows, steps = data.history.grid, data.rows[data.test], results["step"].to_numpy()
    shown = results.assign(place=_places(data, grid.times[rows]), spot=grid.places[rows])
    if data.previous is not None:
        shown["previous"] = data.previous[data.test]
    for name, own in _each_series(data, rows):
        for step in sorted({steps.max(), steps.max() if name else steps.min()}):
            part = shown.iloc[own[steps[own] == step]][-MOST_POINTS:]
            if not len(part):
                continue
            apart = np.diff(part["spot"], prepend=part["spot"].iloc[0])
            # A soft sensor's target may be measured only now and then.
            part = part.assign(follows_gap=apart > 1.5 * np.quantile(apart, 0.75))
            title = Message("Test rows in order")
            if np.ptp(steps):
                title = Message("{n} step(s) ahead", n=int(step))
            page.figures(draw.series(_titled(name, title), part, Message("Time")))
            if len(part) > 2 * CLOSE_UP_ROWS and step == steps.max() and not name:
                title = Message("The latest test rows")
                page.figures(draw.series(title, part[-CLOSE_UP_ROWS:], Message("Time")))


def add_outlook(page: Page, draw: Figures, data: SplitData, latest: pd.DataFrame) -> None:
    """``latest`` has the newest forecast of each series, indexed by the row of its origin."""
    assert data.history is not None
    grid, y = data.history.grid, data.dataset.values[data.dataset.target.name]
    page.heading(Message("The latest forecast"))
    for name, own in _each_series(data, latest.index.to_numpy()):
        ahead, origin = latest.iloc[own], latest.index[own[0]]
        n_past = min(max(4 * ahead["step"].max(), 36), grid.ages[origin] + 1)
        past = grid.rows[max(grid.places[origin] + 1 - n_past, 0) : grid.places[origin] + 1]
        is_own = (past >= 0) & (grid.series[past] == grid.series[origin])
        follows_gap, past = np.diff(np.flatnonzero(is_own), prepend=-1) > 1, past[is_own]
        measured = {"actual": y[past], "follows_gap": follows_gap}
        known = pd.DataFrame({"place": _places(data, grid.times[past])} | measured)
        ahead = ahead.assign(place=_places(data, ahead["target_time"].to_numpy()))
        page.figures(draw.fan(_titled(name, Message("Forecast")), known, ahead))


def _each_series(data: SplitData, rows: Any) -> Iterator[tuple[str, Any]]:
    """The first few series as the table writes them, and the positions of their ``rows``."""
    labels = data.dataset.timeline.labels(data.dataset.values)[rows]
    for label in pd.unique(labels)[:MOST_DRAWN_SERIES]:
        yield data.dataset.series_names.get(label, label), np.flatnonzero(labels == label)


def _places(data: SplitData, times: Any) -> Any:
    timeline = data.dataset.timeline
    distinct, places = np.unique(times, return_inverse=True)
    return np.array(timeline.written(distinct), object)[places] if timeline.has_dates else times


def _titled(series: str, title: str) -> str:
    return Message("{series}: {title}", series=series, title=title) if series else title
