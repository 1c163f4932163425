"""The figures of a comparison."""

from collections.abc import Iterable, Mapping
from itertools import product

import numpy as np
import plotly.graph_objects as go

from optuna_swarm.comparison.paired_tests import PairedTests
from optuna_swarm.comparison.runs import RunResult
from optuna_swarm.comparison.statistics import critical_difference
from optuna_swarm.reporting.figures import COLOURS, GREY, as_text, band, figure, wrapped
from optuna_swarm.reporting.messages import Message, joined, translated

_MOST_POINTS = 200
# More bands than this would hide each other, so they are shown only by a click on the legend.
_MOST_BANDS = 4
_MORE_COLOURS = ["#882255", "#999933", "#332288", "#44aa99", "#8c564b", "#aa4499", "#117733"]
_LOGARITHMIC = {"type": "log", "exponentformat": "e", "nticks": 6}
_DASHES = ("solid", "dash", "dot", "dashdot")


def convergence(
    runs: list[RunResult], y_title: str, language: str, *, is_linear: bool
) -> go.Figure:
    labels = dict.fromkeys(result.run.entrant.label for result in runs)
    length = max(result.steps.length for result in runs)
    shown = np.unique(np.linspace(0, length - 1, _MOST_POINTS).astype(int))
    quartiles = translated(Message("quartiles"), language)
    bands: list[go.Scatter] = []
    lines, lows, highs = [], [], []
    for label, style in _styles(labels).items():
        curves = np.array([r.steps.at(shown) for r in runs if r.run.entrant.label == label])
        if not (is_known := np.isfinite(curves).all(axis=0)).any():
            continue
        lower, median, upper = np.quantile(curves[:, is_known], [0.25, 0.5, 0.75], axis=0)
        trials = (shown[is_known] + 1).tolist()
        visible = True if len(labels) <= _MOST_BANDS else "legendonly"
        group = {"legendgroup": "bands", "showlegend": not bands, "legendrank": 2000}
        bands.append(
            band(trials, lower, upper, style["color"], name=quartiles, visible=visible, **group)
        )
        name = as_text(translated(label, language))
        lines.append(go.Scatter(x=trials, y=median, name=name, mode="lines", line=style))
        # The axis leaves out the first tenth of the trials, whose poor values would dwarf the rest.
        lows.append(lower[len(lower) // 10 :].min())
        highs.append(upper[len(upper) // 10 :].max())
    title = joined([runs[0].run.model, Message("Convergence, as the median over seeds")], ": ")
    titles = title, Message("Trials"), y_title
    drawn = _figure(titles, language, bands + lines)
    if not lines:
        return drawn
    if not is_linear and _suits_logarithm(min(lows), max(highs), [line.y for line in lines]):
        return drawn.update_yaxes(_LOGARITHMIC)
    margin = (max(highs) - min(lows)) / 20
    return drawn.update_yaxes(range=[min(lows) - margin, max(highs) + margin] if margin else None)


def boxes(paired: PairedTests, score_name: str, language: str, *, is_linear: bool) -> go.Figure:
    scores = paired.scores.replace([np.inf, -np.inf], np.nan)
    scores.columns = [translated(name, language) for name in scores]
    options = {"boxpoints": "all", "pointpos": 0, "marker_size": 4}
    traces = [
        go.Box(y=scores[name], name=as_text(name), marker_color=style["color"], **options)
        for name, style in _styles(scores).items()
    ]
    drawn = _figure((Message("Final scores by seed"), "", score_name), language, traces)
    ticks = {
        "tickvals": [*map(as_text, scores)],
        "ticktext": [wrapped(name, 12) for name in scores],
    }
    drawn.update_xaxes(type="category", **ticks)
    if not is_linear and 0 < scores.min(axis=None) < scores.max(axis=None) / 100:
        drawn.update_yaxes(_LOGARITHMIC)
    return drawn.update_layout(showlegend=False)


def _suits_logarithm(low: float, high: float, medians: list[Iterable[float]]) -> bool:
    """Return whether values span decades. A line that reaches exactly 0 then leaves the figure."""
    positive = [value for line in medians for value in line if value > 0]
    return low >= 0 and 20 * (low or min(positive, default=high)) < high


def _styles(names: Iterable[str]) -> Mapping[str, dict[str, str]]:
    """Give each name a line of its own: a new colour, and when those run out, a new dash."""
    pairs = list(product(_DASHES, [*COLOURS, *_MORE_COLOURS]))
    return {
        name: dict(zip(("dash", "color"), pairs[place % len(pairs)], strict=True))
        for place, name in enumerate(names)
    }


def _figure(titles: tuple[str, str, str], language: str, traces: list[go.Scatter]) -> go.Figure:
    title, x_title, y_title = (translated(text, language) for text in titles)
    return figure(title, x_title, y_title, traces)


def rank_diagram(paired: PairedTests, language: str) -> go.Figure:
    """Draw a critical-difference diagram (Demšar 2006). A bar joins ranks that do not differ."""
    ranks = paired.ranks.sort_values(kind="stable")
    critical, n = critical_difference(*paired.scores.shape), len(ranks)
    reaches = np.searchsorted(ranks, ranks + critical, side="right") - 1
    cliques = [(i, j) for i, j in enumerate(reaches) if j > i and (i == 0 or j > reaches[i - 1])]
    colours = {name: style["color"] for name, style in _styles(paired.scores).items()}
    traces = []
    for place, (name, rank) in enumerate(ranks.items()):
        depth = -(len(cliques) + 1) / 2 - place - 0.5
        line = {"line_color": colours[name], "textfont_color": colours[name], "mode": "lines+text"}
        text = ["", f"{wrapped(translated(name, language), 18)}: {rank:.2f} "]
        traces.append(
            go.Scatter(x=[rank, rank], y=[0, depth], text=text, textposition="middle left", **line)
        )
    for level, (first, last) in enumerate(cliques, 1):
        ends = [ranks.iloc[first] - 0.04, ranks.iloc[last] + 0.04]
        traces.append(
            go.Scatter(x=ends, y=[-level / 2] * 2, mode="lines", line={"color": GREY, "width": 6})
        )
    title = Message("Critical difference: {critical:.2f}", critical=critical)
    drawn = _figure((title, Message("Mean rank"), ""), language, traces)
    drawn.update_xaxes(
        side="top",
        range=[min(0.7, ranks.iloc[0] - n / 2), n + 0.3],
        tickvals=[*range(1, n + 1)],
        showgrid=False,
        ticks="outside",
    )
    drawn.update_yaxes(visible=False, range=[depth - 1, 0])
    return drawn.update_layout(showlegend=False, hovermode=False, margin_t=90)
