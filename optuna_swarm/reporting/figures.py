"""The colours and the layout that all Plotly figures share."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"]
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#8c96a0"
_AXIS = {"gridcolor": "#e8ebee", "zeroline": False, "automargin": True, "linecolor": GREY}


def as_text(label: object) -> str:
    """Escape a label, in which Plotly would otherwise render HTML tags such as links."""
    return html.escape(str(label), quote=False)


def translucent(colour: str, opacity: float = 0.18) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def band(x: Sequence[Any], lower: Any, upper: Any, colour: str, **options: Any) -> go.Scatter:
    return go.Scatter(
        x=[*x, *reversed(x)],
        y=[*upper, *reversed(lower)],
        mode="none",
        fill="toself",
        fillcolor=translucent(colour),
        hoverinfo="skip",
        **options,
    )


def figure(title: str, x_title: str, y_title: str, traces: Sequence[Any]) -> go.Figure:
    layout = {
        "template": {},
        "title": {"text": as_text(title), "x": 0.02, "y": 0.97, "font": {"size": 16}},
        "font": {"family": "system-ui, sans-serif", "color": "#1c2630"},
        "xaxis": _AXIS | {"title": {"text": as_text(x_title)}},
        "yaxis": _AXIS | {"title": {"text": as_text(y_title)}},
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        "margin": {"l": 60, "r": 20, "t": 70, "b": 50},
    }
    return go.Figure(list(traces), layout)
