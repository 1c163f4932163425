"""Completing docstrings, so that a parameter which many public names share is described once."""

import inspect
import re
from collections.abc import Iterable

_SECTIONS = ("Args", "Attributes", "Returns", "Raises", "Example")
_HEADING = re.compile(rf"^({'|'.join(_SECTIONS)}):\n", re.MULTILINE)
_ENTRY = re.compile(r"^    (\w+):.*(?:\n        .*)*", re.MULTILINE)


def with_entries_of(docstring: str | None, classes: Iterable[type]) -> str:
    """``docstring``, with the ``Args`` and ``Attributes`` of ``classes`` after its own."""
    summary, sections = _split(docstring)
    for heading in ("Args", "Attributes"):
        entries: dict[str, str] = {}
        for source in (sections, *(_split(cls.__doc__)[1] for cls in classes)):
            for entry in _ENTRY.finditer(source.get(heading, "")):
                entries.setdefault(entry[1], entry[0])
        sections[heading] = "\n".join(entries.values())
    blocks = (f"{name}:\n{sections[name].rstrip()}" for name in _SECTIONS if sections.get(name))
    return "\n\n".join([summary.rstrip(), *blocks])


def _split(docstring: str | None) -> tuple[str, dict[str, str]]:
    summary, *parts = _HEADING.split(inspect.cleandoc(docstring or ""))
    return summary, dict(zip(parts[::2], parts[1::2], strict=True))
