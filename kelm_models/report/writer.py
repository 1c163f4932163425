"""A page that is written in one language."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from kelm_models.messages import Message, translated
from optuna_swarm.reporting.page import Page


class Writer(Page):
    """Translates each :class:`Message` that is written to it."""

    def __init__(self, language: str, title: str = "") -> None:
        self.language = language
        super().__init__(self._said(title), language, self._said(Message("Save as")))

    def heading(self, text: str) -> None:
        super().heading(self._said(text))

    def paragraph(self, text: str, style: str = "") -> None:
        super().paragraph(self._said(text), style)

    def table(
        self, names: Sequence[str], rows: Iterable[Sequence[Any]], stressed: int = -1
    ) -> None:
        cells = ([*map(self._said, row)] for row in rows)
        super().table([*map(self._said, names)], cells, stressed)

    def _said(self, text: Any) -> Any:
        return translated(text, self.language)
