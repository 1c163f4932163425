"""The figures of a comparison."""

from __future__ import annotations

from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from optuna_swarm.comparison.paired_tests import PairedTests
from optuna_swarm.comparison.runs import RunResult
from optuna_swarm.comparison.statistics import critical_difference
from optuna_swarm.reporting.figures import COLOURS, GREY, as_text, band, figure

_MOST_POINTS = 400


def convergence_bands(runs: list[RunResult], y_title: str, *, is_linear: bool) -> go.Figure:
    labels = dict.fromkeys(result.run.entrant.label for result in runs)
    traces, lows, highs = [], [], []
    for label, colour in zip(labels, cycle(COLOURS)):
        curves = pd.DataFrame(r.curve for r in runs if r.run.entrant.label == label)
        shown = np.unique(np.linspace(0, curves.shape[1] - 1, _MOST_POINTS).astype(int))
        curves = curves[shown].replace([np.inf, -np.inf], np.nan).dropna(axis=1)
        lower, median, upper = curves.quantile([0.25, 0.5, 0.75]).to_numpy()
        trials, name = (curves.columns + 1).tolist(), as_text(label)
        traces.append(band(trials, lower, upper, colour, legendgroup=name, showlegend=False))
        traces.append(
            go.Scatter(
                x=trials, y=median, name=name, legendgroup=name, mode="lines", line_color=colour
            )
        )
        # The axis leaves out the first tenth of the trials, whose poor values would dwarf the rest.
        lows.append(lower[len(lower) // 10 :].min())
        highs.append(upper[len(upper) // 10 :].max())
    drawn = figure("Convergence: median and quartiles", "Trials", y_title, traces)
    low, high = min(lows), max(highs)
    if not is_linear and 0 < 20 * low < high:
        return drawn.update_yaxes(type="log", exponentformat="e")
    margin = (high - low) / 20
    return drawn.update_yaxes(range=[low - margin, high + margin] if margin else None)


def boxes(paired: PairedTests, score_name: str, *, is_linear: bool) -> go.Figure:
    traces = [
        go.Box(y=scores, name=as_text(name), boxpoints="all", pointpos=0, marker_color=colour)
        for (name, scores), colour in zip(paired.scores.items(), cycle(COLOURS))
    ]
    drawn = figure("Final scores by seed", "", score_name, traces).update_xaxes(type="category")
    if not is_linear and 0 < 100 * paired.scores.min(axis=None) < paired.scores.max(axis=None):
        drawn.update_yaxes(type="log", exponentformat="e")
    return drawn.update_layout(showlegend=False)


def rank_diagram(paired: PairedTests) -> go.Figure:
    """Draw a critical-difference diagram (Demšar 2006). A bar joins ranks that do not differ."""
    ranks = paired.ranks.sort_values(kind="stable")
    critical, n = critical_difference(*paired.scores.shape), len(ranks)
    reaches = np.searchsorted(ranks, ranks + critical, side="right") - 1
    cliques = [(i, j) for i, j in enumerate(reaches) if j > i and (i == 0 or j > reaches[i - 1])]
    colours = dict(zip(paired.scores, cycle(COLOURS)))
    traces = []
    for place, (name, rank) in enumerate(ranks.items()):
        depth = -(len(cliques) + 1) / 2 - place - 0.5
        line = {"line_color": colours[name], "textfont_color": colours[name], "mode": "lines+text"}
        text = ["", f"{as_text(name)}: {rank:.2f} "]
        traces.append(
            go.Scatter(x=[rank, rank], y=[0, depth], text=text, textposition="middle left", **line)
        )
    for level, (first, last) in enumerate(cliques, 1):
        ends = [ranks.iloc[first] - 0.04, ranks.iloc[last] + 0.04]
        traces.append(
            go.Scatter(x=ends, y=[-level / 2] * 2, mode="lines", line={"color": GREY, "width": 6})
        )
    drawn = figure(f"Critical difference: {critical:.2f}", "Mean rank", "", traces)
    drawn.update_xaxes(
        side="top",
        range=[min(0.7, ranks.iloc[0] - n / 2), n + 0.3],
        tickvals=[*range(1, n + 1)],
        showgrid=False,
        ticks="outside",
    )
    drawn.update_yaxes(visible=False, range=[depth - 1, 0])
    return drawn.update_layout(showlegend=False, hovermode=False, margin_t=90)
