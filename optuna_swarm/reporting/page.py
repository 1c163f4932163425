"""A report as one HTML file that needs no network. All of its text is escaped here."""

from collections.abc import Iterable, Sequence
from functools import partial
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from optuna_swarm.reporting.messages import Message, translated
from optuna_swarm.reporting.tables import Best, printable, shown


class Page:
    """Translates each :class:`Message` that is written to it."""

    def __init__(self, title: str = "", language: str = "en") -> None:
        self._said = partial(translated, language=language)
        self._texts = {"title": title, "language": language, "save_as": Message("Save as")}
        self._parts: list[str] = []

    @property
    def body(self) -> str:
        return "\n".join(self._parts)

    def include(self, body: str) -> None:
        """Add the :attr:`body` of another page."""
        self._parts.append(body)

    def title(self, text: str) -> None:
        self._parts.append(f'<h1 class="part">{escape(printable(text))}</h1>')

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(printable(self._said(text)))}</h2>")

    def paragraph(self, text: str, style: str = "") -> None:
        """Add a paragraph. ``style`` is ``"lead"``, ``"caution"``, ``"aside"`` or ``"code"``."""
        self._parts.append(f'<p class="{style}">{escape(self._said(text))}</p>')

    def table(
        self, names: Sequence[str], rows: Iterable[Sequence[Any]], stressed: int = -1
    ) -> None:
        body = list(rows)
        is_text = [
            isinstance(next((row[j] for row in body if row[j] is not None), 0), str)
            for j in range(len(names))
        ]

        def text(cell: Any) -> str:
            plain = escape(printable(" ".join(shown(self._said(cell)).split())))
            return f"<b>{plain}</b>" if isinstance(cell, Best) else plain

        def line(tag: str, cells: Sequence[Any], style: str = "") -> str:
            kinds = ("" if is_word else ' class="number"' for is_word in is_text)
            inner = (f"<{tag}{k}>{text(c)}</{tag}>" for k, c in zip(kinds, cells, strict=True))
            return f'<tr class="{style}">{"".join(inner)}</tr>'

        lines = (line("td", row, "stressed" * (at == stressed)) for at, row in enumerate(body))
        self._parts.append(
            f'<div class="wide"><table>{line("th", names)}{"".join(lines)}</table></div>'
        )

    def figures(self, *figures: go.Figure) -> None:
        """Add figures, which stand side by side where there is room."""
        drawn = (f'<figure data-plot="{escape(one.to_json())}"></figure>' for one in figures)
        self._parts.append(f'<div class="figures">{"".join(drawn)}</div>')

    def to_bytes(self) -> bytes:
        template = Template((files(__package__) / "page.html").read_text("utf-8"))
        texts = {name: escape(self._said(text)) for name, text in self._texts.items()}
        return template.substitute(texts, body=self.body, plotly=get_plotlyjs()).encode()
