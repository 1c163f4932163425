"""The figures of a run's report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from kelm_models.arrays import Array, Labels
from kelm_models.metrics import confusion, encoded
from optuna_swarm.reporting.figures import BLUE, GREY, ORANGE, as_text, band, figure

MOST_POINTS = 5000
_FIRST_SHOWN_ROWS = 200
_MOST_BARS = 30
_MOST_LABELLED_CLASSES = 20
_DOTS = {
    "mode": "markers",
    "marker": {"color": BLUE, "size": 5, "opacity": 0.6},
    "showlegend": False,
}
_GUIDE = {"mode": "lines", "line": {"color": GREY, "width": 1}, "showlegend": False}


def _thinned(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[:: -(-len(frame) // MOST_POINTS)]


def scatter(results: pd.DataFrame, target: str) -> go.Figure:
    rows = _thinned(results)
    ends = np.array([results["prediction"].min(), results["prediction"].max()])
    margin = rows["upper_90"].iloc[0] - rows["prediction"].iloc[0]
    interval = band(ends.tolist(), ends - margin, ends + margin, BLUE, name="90% interval")
    interval.x, interval.y = interval.y, interval.x
    traces = [
        interval,
        go.Scatter(x=ends, y=ends, **_GUIDE),
        go.Scatter(x=rows["actual"], y=rows["prediction"], **_DOTS),
    ]
    drawn = figure("Predicted against actual", f"Actual {target}", "Predicted", traces)
    return drawn.update_layout(showlegend=True)


def residuals(results: pd.DataFrame) -> go.Figure:
    rows = _thinned(results)
    zero = go.Scatter(x=[rows["prediction"].min(), rows["prediction"].max()], y=[0, 0], **_GUIDE)
    dots = go.Scatter(x=rows["prediction"], y=rows["actual"] - rows["prediction"], **_DOTS)
    return figure("Residuals", "Predicted", "Actual - predicted", [zero, dots])


def curves(results: pd.DataFrame, places: Sequence[Any], place_name: str, target: str) -> go.Figure:
    rows, x = results.iloc[:MOST_POINTS], list(places[:MOST_POINTS])
    traces = [
        band(x, rows["lower_90"].tolist(), rows["upper_90"].tolist(), BLUE, name="90% interval"),
        go.Scatter(
            x=x, y=rows["actual"], name="Actual", mode="lines", line={"color": ORANGE, "width": 1.5}
        ),
        go.Scatter(
            x=x,
            y=rows["prediction"],
            name="Predicted",
            mode="lines",
            line={"color": BLUE, "width": 1.5},
        ),
    ]
    drawn = figure("Test rows in order", place_name, target, traces)
    if len(x) > _FIRST_SHOWN_ROWS:
        drawn.update_xaxes(range=[x[0], x[_FIRST_SHOWN_ROWS]], rangeslider={"thickness": 0.08})
    return drawn


def confusion_matrix(actual: Labels, predicted: Labels) -> go.Figure:
    task, targets, outputs = encoded(actual, predicted)
    counts: Array = confusion(targets, outputs, np.ones(len(actual)))
    labels = [as_text(label) for label in np.asarray(task.classes)]
    cells = go.Heatmap(
        x=labels,
        y=labels,
        z=(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).tolist(),
        text=counts.astype(int).tolist(),
        texttemplate="%{text}" if len(labels) <= _MOST_LABELLED_CLASSES else None,
        hovertemplate="%{y} as %{x}: %{text}<extra></extra>",
        colorscale=[[0, "white"], [1, BLUE]],
        zmin=0,
        zmax=1,
        colorbar={"title": {"text": "Share of row"}, "tickformat": ".0%"},
    )
    drawn = figure("Confusion matrix", "Predicted", "Actual", [cells])
    drawn.update_xaxes(type="category").update_yaxes(type="category", autorange="reversed")
    return drawn.update_layout(height=min(900, 300 + 25 * len(labels)))


def feature_weights(weights: Mapping[str, float]) -> go.Figure:
    names = sorted(weights, key=weights.__getitem__)[-_MOST_BARS:]
    bars = go.Bar(
        x=[weights[n] for n in names], y=[*map(as_text, names)], orientation="h", marker_color=BLUE
    )
    title = "Feature weights" + (f": the largest {_MOST_BARS}" if len(weights) > _MOST_BARS else "")
    drawn = figure(title, "Share", "", [bars]).update_xaxes(tickformat=".0%")
    return drawn.update_yaxes(type="category", dtick=1).update_layout(
        height=max(400, 130 + 17 * len(names))
    )
