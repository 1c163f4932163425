"""The figures of a run's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from optuna import Study

from kelm_models.arrays import Labels, Mask
from kelm_models.messages import Message, translated
from kelm_models.metrics import Outcomes, ranked_counts
from kelm_models.report.effects import Curve, Surface
from optuna_swarm.reporting.figures import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    as_text,
    band,
    figure,
    wrapped,
)
from optuna_swarm.visualization import plot_convergence

MOST_POINTS, CLOSE_UP_ROWS = 5000, 150
_MOST_BARS = 20
_MOST_LABELLED_CLASSES = 12
_CURVE_POINTS = 300
_DOT = {"size": 5, "opacity": 0.6}
_GUIDE = {"mode": "lines", "line": {"color": GREY, "width": 1}, "showlegend": False}
_ACTUAL, _PREDICTED, _INTERVAL = Message("Actual"), Message("Predicted"), Message("90% interval")
_SHARE = {"range": [-0.02, 1.02], "tickformat": ".0%"}


class Figures:
    """Draws in one language. A frame of ``results`` also has the column ``actual``."""

    def __init__(self, target: str, language: str) -> None:
        self._target, self._language = target, language

    def scatter(self, results: pd.DataFrame) -> go.Figure:
        values = results[["actual", "prediction"]].to_numpy()
        margin = 0.05 * np.ptp(values) or 1
        ends = [values.min() - margin, values.max() + margin]
        traces = [
            go.Scatter(x=ends, y=ends, **_GUIDE),
            *self._dots(results, "actual", "prediction"),
        ]
        actual = Message("Actual {target}", target=self._target)
        drawn = self._figure(Message("Predicted against actual"), actual, _PREDICTED, traces)
        return drawn.update_layout(
            xaxis={"range": ends, "constrain": "domain"},
            yaxis={"range": ends, "constrain": "domain", "scaleanchor": "x"},
        )

    def residuals(self, results: pd.DataFrame) -> go.Figure:
        """Against the prediction, with a band for the running mean of the intervals."""
        rows = _thinned(results).sort_values("prediction")
        rows = rows.assign(residual=rows["actual"] - rows["prediction"])
        margins = pd.DataFrame({n: rows[n] - rows["prediction"] for n in ("lower_90", "upper_90")})
        smooth = margins.rolling(1 + len(rows) // 10, center=True, min_periods=1).mean()
        x, name = rows["prediction"].tolist(), self._text(Message("Usual 90% interval"))
        traces = [
            band(x, smooth["lower_90"].tolist(), smooth["upper_90"].tolist(), BLUE, name=name),
            go.Scatter(x=[x[0], x[-1]], y=[0, 0], **_GUIDE),
            *self._dots(rows, "prediction", "residual"),
        ]
        drawn = self._figure(
            Message("Residuals"), _PREDICTED, Message("Actual - predicted"), traces
        )
        return drawn.update_layout(showlegend=True)

    def series(self, title: str, results: pd.DataFrame, x_title: str) -> go.Figure:
        """Rows in order, along ``place``. Lines break before each row where ``follows_gap``."""
        starts = np.flatnonzero(results["follows_gap"])

        outline: tuple[list[Any], list[Any]] = [], []
        columns = (
            np.split(results[n].to_numpy(), starts) for n in ("place", "lower_90", "upper_90")
        )
        for x, lower, upper in zip(*columns, strict=True):
            outline[0].extend([*x, *x[::-1], None])
            outline[1].extend([*upper, *lower[::-1], None])
        interval = band([], [], [], BLUE, name=self._text(_INTERVAL))
        traces = [interval.update(x=np.array(outline[0]), y=np.array(outline[1]))]
        lines = {
            "previous": (Message("Persistence"), {"color": GREY, "width": 1, "dash": "dot"}),
            "actual": (_ACTUAL, {"color": ORANGE, "width": 1.3}),
            "prediction": (_PREDICTED, {"color": BLUE, "width": 1.3}),
        }
        x = _broken(results, "place")
        traces += [
            go.Scatter(x=x, y=_broken(results, key), name=self._text(name), mode="lines", line=line)
            for key, (name, line) in lines.items()
            if key in results
        ]
        return self._in_time(title, x_title, traces)

    def fan(self, title: str, known: pd.DataFrame, ahead: pd.DataFrame) -> go.Figure:
        """The latest rows, as for :meth:`series`, and a forecast with its 50% and 90% intervals."""
        past, last = [_broken(known, name) for name in ("place", "actual")], known.iloc[-1]
        x = [last["place"], *ahead["place"]]

        def from_origin(name: str) -> list[float]:
            return [last["actual"], *ahead[name]]

        bands = [
            band(
                x, from_origin(f"lower_{n}"), from_origin(f"upper_{n}"), BLUE, name=self._text(name)
            )
            for n, name in ((90, _INTERVAL), (50, Message("50% interval")))
        ]
        bands[1].update(opacity=1, fillcolor="rgba(0, 114, 178, 0.35)")
        style = {"mode": "lines+markers", "marker_size": 4}
        lines = [
            go.Scatter(
                x=x,
                y=from_origin("prediction"),
                name=self._text(_PREDICTED),
                line_color=BLUE,
                **style,
            ),
            go.Scatter(x=past[0], y=past[1], name=self._text(_ACTUAL), line_color=ORANGE, **style),
        ]
        return self._in_time(title, Message("Time"), [*bands, *lines])

    def by_step(self, label: str, steps: list[int], curves: Mapping[str, list[float]]) -> go.Figure:
        traces = [
            go.Scatter(x=steps, y=y, name=self._text(name), mode="lines+markers", line_color=colour)
            for (name, y), colour in zip(curves.items(), (BLUE, GREY, ORANGE), strict=False)
        ]
        drawn = self._figure(Message("Error by step"), Message("Steps ahead"), label, traces)
        ticks = {"dtick": 1} if len(steps) <= 24 else {}
        return drawn.update_layout(yaxis_rangemode="tozero", xaxis=ticks)

    def confusion_matrix(self, outcomes: Outcomes) -> go.Figure:
        order = outcomes.class_order()
        counts = outcomes.confusion()[np.ix_(order, order)]
        labels = np.asarray(outcomes.task.classes)[order].tolist()
        cells = go.Heatmap(
            x=[*map(as_text, labels)],
            y=[*map(as_text, labels)],
            z=(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).tolist(),
            text=counts.astype(int).tolist(),
            texttemplate="%{text}" if len(labels) <= _MOST_LABELLED_CLASSES else None,
            hovertemplate="%{y} → %{x}: %{text}<extra></extra>",
            colorscale=[[0, "white"], [1, BLUE]],
            zmin=0,
            zmax=1,
            showscale=False,
        )
        drawn = self._figure(Message("Confusion matrix"), _PREDICTED, _ACTUAL, [cells])
        ticks = _named_ticks(labels) | {"showgrid": False}
        crowded = {"tickangle": -90, "tickfont": {"size": max(5, min(12, 200 // len(labels)))}}
        return drawn.update_layout(
            xaxis=ticks | (crowded if len(labels) > 6 else {}),
            yaxis=ticks | {"autorange": "reversed"},
            height=min(1200, 340 + 25 * len(labels)),
        )

    def thresholds(self, outcomes: Outcomes, places: Sequence[int]) -> list[go.Figure]:
        """The ROC and precision-recall curves of the classes at these places."""
        assert outcomes.probabilities is not None
        assert outcomes.task.classes is not None
        roc, precise = [go.Scatter(x=[0, 1], y=[0, 1], **_GUIDE)], []
        for place, colour in zip(places, COLOURS, strict=False):
            is_class, chances = outcomes.targets[:, place], outcomes.probabilities[:, place]
            hits, others = ranked_counts(is_class, chances, np.ones(len(chances)))
            kept = np.unique(np.searchsorted(hits, np.linspace(0, hits[-1], _CURVE_POINTS)))
            kept = np.union1d(np.union1d(kept, np.maximum(kept - 1, 0)), [len(hits) - 1])
            recall, style = hits[kept] / hits[-1], {"mode": "lines", "line_color": colour}
            style["name"] = wrapped(outcomes.task.classes[place], 30)
            roc.append(go.Scatter(x=[0, *others[kept] / others[-1]], y=[0, *recall], **style))
            precision = (hits / (hits + others))[kept]
            precise.append(go.Scatter(x=[0, *recall], y=[precision[0], *precision], **style))
        recall_name = Message("Recall")
        drawn = (
            self._figure(Message("ROC curve"), Message("False alarm rate"), recall_name, roc),
            self._figure(
                Message("Precision against recall"), recall_name, Message("Precision"), precise
            ),
        )
        return [one.update_layout(xaxis=_SHARE, yaxis=_SHARE, showlegend=True) for one in drawn]

    def importance(self, shares: Mapping[str, float]) -> go.Figure:
        names = list(shares)[:_MOST_BARS][::-1]
        bars = go.Bar(
            x=[shares[name] for name in names],
            y=[*map(as_text, names)],
            orientation="h",
            marker_color=BLUE,
        )
        title = Message("Importance")
        if len(shares) > _MOST_BARS:
            title = Message("Importance: the largest {n}", n=_MOST_BARS)
        ticks = _named_ticks(names, 24)
        row_height = 8 + 15 * max(1 + text.count("<br>") for text in ticks["ticktext"])
        return self._figure(title, Message("Share of the effect"), "", [bars]).update_layout(
            xaxis_tickformat=".0%", yaxis=ticks, height=max(300, 130 + row_height * len(names))
        )

    def effects(self, curves: Sequence[Curve], lines: Mapping[int, str]) -> list[go.Figure]:
        """All on one scale, so that steepness compares. ``lines`` names the classes to show."""
        values = np.concatenate([curve.predictions[:, list(lines) or [0]] for curve in curves])
        margin = 0.05 * np.ptp(values) or 0.05
        y_range = [values.min() - margin, values.max() + margin]
        return [self._effect(curve, lines).update_layout(yaxis_range=y_range) for curve in curves]

    def _effect(self, curve: Curve, lines: Mapping[int, str]) -> go.Figure:
        are_words = isinstance(curve.values[0], str)
        x = [as_text(word or "-") for word in curve.values] if are_words else curve.values
        traces = [
            go.Scatter(
                x=x,
                y=curve.predictions[:, place],
                name=wrapped(label, 30),
                mode="markers" if are_words else "lines+markers",
                marker={"color": colour, "size": 9 if are_words else 4},
            )
            for (place, label), colour in zip((lines or {0: ""}).items(), COLOURS, strict=False)
        ]
        title = Message("Effect of {column}", column=curve.name)
        drawn = self._figure(title, curve.name, self._output_name(lines), traces)
        ticks = _named_ticks([word or "-" for word in curve.values]) if are_words else {}
        return drawn.update_layout(xaxis=ticks, height=340 + 60 * (are_words or len(lines) > 1))

    def pair(self, surface: Surface, lines: Mapping[int, str]) -> go.Figure:
        x, y = ([f"{value:.4g}" for value in values] for values in surface.values)
        name = wrapped(self._text(self._output_name(lines)), 36)
        cells = go.Heatmap(
            z=surface.predictions,
            colorscale="Viridis",
            hoverongaps=False,
            hovertemplate="%{x}, %{y}: %{z:.4g}<extra></extra>",
            colorbar={"title": {"text": name, "side": "right"}, "thickness": 12},
        )
        drawn = self._figure(Message("The strongest pair"), *surface.names, [cells])
        return drawn.update_layout(
            xaxis={"tickvals": list(range(len(x))), "ticktext": x, "showgrid": False},
            yaxis={"tickvals": list(range(len(y))), "ticktext": y, "showgrid": False},
        )

    def convergence(self, study: Study, loss_name: str) -> go.Figure:
        drawn = plot_convergence(study, value_name=self._text(loss_name))
        names = Message("Generation's median"), Message("Best so far")
        for trace, name in zip(drawn.data, names, strict=True):
            trace.name = self._text(name)
        title, x_title = self._text(Message("Convergence")), self._text(Message("Generation"))
        return drawn.update_layout(title_text=title, xaxis_title_text=x_title)

    def _output_name(self, lines: Mapping[int, str]) -> str:
        if len(lines) == 1:
            return Message("Probability of {label}", label=next(iter(lines.values())))
        return Message("Probability") if lines else self._target

    def _dots(self, results: pd.DataFrame, x: str, y: str) -> list[go.Scatter]:
        """The rows, with those outside the data marked."""
        rows = _thinned(results)
        is_outside: Mask = (rows["warning"] != "").to_numpy()
        usual, outside = rows[~is_outside], rows[is_outside]
        plain = {"marker": _DOT | {"color": BLUE}, "showlegend": False}
        marked = {"marker": {"color": ORANGE, "symbol": "x", "size": 7}, "showlegend": True}
        name = self._text(Message("Outside the data"))
        dots = [go.Scatter(x=usual[x], y=usual[y], mode="markers", **plain)]
        if len(outside):
            dots.append(go.Scatter(x=outside[x], y=outside[y], mode="markers", name=name, **marked))
        return dots

    def _in_time(self, title: str, x_title: str, traces: Sequence[Any]) -> go.Figure:
        drawn = self._figure(title, x_title, self._target, traces)
        # A year such as 1959.5 must not get a thousands mark.
        are_dates = isinstance(traces[-1].x[0], str)
        return drawn if are_dates else drawn.update_xaxes(tickformat=".10~g")

    def _text(self, text: str) -> str:
        return translated(text, self._language)

    def _figure(self, title: str, x_title: str, y_title: str, traces: Sequence[Any]) -> go.Figure:
        return figure(self._text(title), self._text(x_title), self._text(y_title), traces)


def _broken(rows: pd.DataFrame, name: str) -> Labels:
    """A column with a ``None`` before each row that follows a gap, where Plotly breaks a line."""
    starts = np.flatnonzero(rows["follows_gap"])
    return np.array(np.insert(rows[name].to_numpy(object), starts, np.array(None)).tolist())


def _thinned(frame: pd.DataFrame) -> pd.DataFrame:
    if "step" in frame:  # evenly spaced forecasts could all be of one step
        return frame.sample(min(len(frame), MOST_POINTS), random_state=0)
    return frame.iloc[:: -(-len(frame) // MOST_POINTS)]


def _named_ticks(names: Sequence[str], width: int = 14) -> dict[str, Any]:
    """An axis of categories, whose long names run over several lines."""
    ticks = {"tickvals": [*map(as_text, names)], "ticktext": [wrapped(n, width) for n in names]}
    return {"type": "category", **ticks}
