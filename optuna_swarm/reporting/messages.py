"""Sentences for the user that a report can show in another language."""

import tomllib
from collections.abc import Iterable
from functools import cache, partial
from importlib.resources import files
from typing import Any, ClassVar, Self

LANGUAGES = ("en", "zh")


class Message(str):
    """English text that remembers its template and values.

    The template is the key of its translation in the catalogue, which is ``<language>.toml`` in
    the ``package``.
    """

    package: ClassVar[str] = "optuna_swarm"
    template: str
    values: dict[str, Any]

    def __new__(cls, template: str, /, **values: Any) -> Self:
        message = super().__new__(cls, template.format(**values))
        message.template, message.values = template, values
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.template, **self.values), ()


def joined(parts: Iterable[str], separator: str = ", ") -> Message:
    """``separator.join(parts)``, such that each part is still translated."""
    values = {f"part{place}": part for place, part in enumerate(parts)}
    return Message(separator.join(f"{{{name}}}" for name in values), **values)


def translated(text: Any, language: str) -> Any:
    """A message in ``language``. Anything else, such as a column's name, stays as it is."""
    if not isinstance(text, Message) or language == "en":
        return text
    values = {name: translated(value, language) for name, value in text.values.items()}
    return catalogue(text.package, language).get(text.template, text.template).format(**values)


@cache
def catalogue(package: str, language: str) -> dict[str, str]:
    return tomllib.loads((files(package) / f"{language}.toml").read_text("utf-8"))
