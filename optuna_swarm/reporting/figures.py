"""The colours and the layout that all Plotly figures share."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any
from unicodedata import east_asian_width

import plotly.graph_objects as go

# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"]
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#8c96a0"
_AXIS = {"gridcolor": "#e8ebee", "zeroline": False, "automargin": True, "linecolor": GREY}


def as_text(label: object) -> str:
    """Escape a label, in which Plotly would otherwise render HTML tags such as links."""
    return html.escape(str(label), quote=False)


def wrapped(label: object, width: int) -> str:
    """:func:`as_text` in up to four lines of ``width`` letters. A Chinese character is two wide."""
    # A filler makes textwrap count a wide character twice, and another lets it break after "_".
    text = "".join(c + "\0" * (east_asian_width(c) in "WF") for c in str(label))
    lines = textwrap.wrap(text.replace("_", "_ "), width, max_lines=4, placeholder="…")
    return "<br>".join(as_text(line.replace("\0", "").replace("_ ", "_")) for line in lines)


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
    heading = wrapped(title, 38)
    layout = {
        "template": {},
        "title": {"text": heading, "x": 0.02, "y": 1, "yanchor": "top", "pad": {"t": 18}},
        "font": {"family": "system-ui, sans-serif", "color": "#1c2630"},
        "xaxis": _AXIS | {"title": {"text": wrapped(x_title, 36)}},
        "yaxis": _AXIS | {"title": {"text": wrapped(y_title, 32)}},
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
        "margin": {"l": 60, "r": 20, "t": 50 + 22 * heading.count("<br>"), "b": 50},
    }
    return go.Figure(list(traces), layout)
