"""The page that shows designs among the measured rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from kelm_models.arrays import Array
from kelm_models.design.expressions import Expression
from kelm_models.design.goals import Goals, Quantities
from kelm_models.io.columns import extremes
from kelm_models.messages import Message, joined, translated
from optuna_swarm.reporting.figures import GREY, ORANGE, as_text, figure
from optuna_swarm.reporting.page import Page

_MOST_POINTS, _MOST_NUMBERED, _MOST_PAIRS = 2000, 20, 6
_LABEL_SIZE = 0.06  # of an axis
_MOST_LISTED, _SIDE_BY_SIDE = 100, 5


def design_page(
    goals: Goals,
    limits: Sequence[str],
    designs: Quantities,
    labels: Mapping[str, str],
    inputs: Mapping[str, Callable[[Any], Any]],
    frame: pd.DataFrame,
    notes: Sequence[str],
    language: str,
) -> bytes:
    """``labels`` name the results to draw, and ``inputs`` write the values of those inputs."""
    page = Page(Message("Designs"), language)
    wishes = [
        (Message("Minimise {aim}.", aim=text) if sign > 0 else Message("Maximise {aim}.", aim=text))
        for text, sign in ((aim.expression.text, aim.sign) for aim in goals.aims)
    ]
    if limits:
        wishes.append(Message("Limits: {limits}.", limits=", ".join(limits)))
    page.paragraph(joined(wishes, " "), "lead")
    for note in notes:
        page.paragraph(note, "caution")
    _add_tables(page, frame[:_MOST_LISTED].drop(columns=[] if goals.has_chance else "chance"))
    page.heading(Message("Among the measured rows"))
    drawn = {aim.expression.tree: aim.expression for aim in goals.aims}
    drawn |= {key: Expression(label, key) for key, label in labels.items() if key not in drawn}
    figures = [
        _figure(goals, designs, x.text, x, y, language)
        for y, x in list(combinations(drawn.values(), 2))[:_MOST_PAIRS]
    ]
    main = next(own for own in drawn.values() if not goals.results.isdisjoint(own.keys))
    for name, write in inputs.items():
        if name not in drawn:
            figures.append(
                _figure(goals, designs, name, partial(_written, name, write), main, language)
            )
    page.figures(*figures)
    return page.to_bytes()


def _written(name: str, write: Callable[[Any], Any], rows: Quantities) -> Any:
    return write(rows[name])


def _add_tables(page: Page, frame: pd.DataFrame) -> None:
    headers = {
        "prediction": Message("Predicted"),
        "lower_90": Message("90% interval, from"),
        "upper_90": Message("90% interval, to"),
        "chance": Message("Chance of meeting the limits"),
        "nearest_row": Message("Source"),
    }

    def header(name: str) -> str:
        for key, words in headers.items():
            if name == key or (name.endswith(f"_{key}") and key not in ("chance", "nearest_row")):
                return joined(filter(None, [name.removesuffix(key)[:-1], words]), ": ")
        return name.removeprefix("nearest_")

    cut = frame.columns.get_loc("nearest_row")
    own, nearest = frame.iloc[:, :cut].drop(columns="warning"), frame.iloc[:, cut:]
    if "chance" in own:
        own = own.assign(chance=own["chance"].map("{:.0%}".format))
    for part in (own, nearest):
        if part is nearest:
            page.heading(Message("The nearest measured rows"))
        # The designs stand side by side, since there are more columns than fit a page.
        for first in range(0, len(part), _SIDE_BY_SIDE):
            some = part[first : first + _SIDE_BY_SIDE]
            numbers = (str(first + 1 + place) for place in range(len(some)))
            rows = ([header(name), *column.tolist()] for name, column in some.items())
            page.table([Message("Design"), *numbers], rows)
        for number, warning in enumerate(frame["warning"] if part is own else (), 1):
            if warning:
                page.paragraph(
                    Message("Design {n}: {warning}.", n=number, warning=warning), "caution"
                )


def _figure(
    goals: Goals,
    designs: Quantities,
    name: str,
    x: Callable[[Quantities], Any],
    y: Expression,
    language: str,
) -> go.Figure:
    def places(own: Quantities) -> list[Any]:
        return [as_text(v) if isinstance(v, str) else v for v in np.asarray(x(own)).tolist()]

    step = 1 + len(y(goals.measured)) // _MOST_POINTS
    measured = go.Scatter(
        x=places(goals.measured)[::step],
        y=y(goals.measured)[::step],
        name=translated(Message("Measured"), language),
        mode="markers",
        marker={"color": GREY, "size": 5, "opacity": 0.5},
    )
    numbers = [str(n) for n in range(1, len(y(designs)) + 1)]
    n_measured = len(measured.y)
    points = zip(
        _shares([*measured.x, *places(designs)]), _shares([*measured.y, *y(designs)]), strict=True
    )
    own = go.Scatter(
        x=places(designs),
        y=y(designs),
        text=_legible(numbers, np.array([*points])[n_measured:]),
        hovertext=numbers,
        name=translated(Message("Designs, with 90% intervals"), language),
        mode="markers+text",
        textposition="middle right",
        marker={"color": ORANGE, "size": 9},
    )
    for axis, quantity in (("error_x", x), ("error_y", y)):
        if (
            isinstance(quantity, Expression)
            and isinstance(key := quantity.tree, str)
            and key in goals.bounds
        ):
            lower, upper = (np.abs(designs[end] - designs[key]) for end in goals.bounds[key])
            own[axis] = {"array": upper, "arrayminus": lower, "thickness": 1, "width": 0}
    title = Message("{y} against {x}", y=y.text, x=name)
    drawn = figure(translated(title, language), name, y.text, [measured, own])
    return drawn.update_xaxes(type="category") if isinstance(places(designs)[0], str) else drawn


def _shares(values: Sequence[Any]) -> Array:
    """Each value's place along its axis, from 0 to 1."""
    own = pd.Series(values)
    places = own.to_numpy(float) if own.dtype.kind in "iuf" else pd.factorize(own)[0]
    low, high = extremes(np.where(np.isfinite(places), places, np.nan))
    return (places - low) / (high - low or 1)


def _legible(labels: Sequence[str], points: Array) -> list[str]:
    """The first few labels, without those that would cover an earlier one."""
    shown: list[int] = []
    for place in range(min(len(labels), _MOST_NUMBERED)):
        if (np.abs(points[shown] - points[place]).max(axis=1) > _LABEL_SIZE).all():
            shown.append(place)
    return [label if place in shown else "" for place, label in enumerate(labels)]
