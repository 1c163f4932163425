"""Command lines for people to copy."""

from __future__ import annotations

import os
import shlex
import subprocess
from dataclasses import fields
from pathlib import Path
from typing import Any

from kelm_models.data import demo
from kelm_models.data.reading import Source
from kelm_models.data.table import Table


def quoted(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def command_line(verb: str, data: Source, target: str, out: Path, *all_options: Any) -> str:
    """The command that repeats a run, with the flags that differ from their defaults."""
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else "DATA.csv"
    words = [verb, path, *_flag("target", target)]
    if isinstance(data, Table) and data.source == demo.SOURCE:
        words = ["demo"]
    for options in all_options:
        for field in fields(options):
            if (value := getattr(options, field.name)) != field.default and field.name != "jobs":
                words += _flag(field.name.replace("_", "-"), value)
    return quoted(["kelm", *words, *_flag("out", out)])


def _flag(name: str, value: Any) -> list[str]:
    if value is True:
        return [f"--{name}"]
    values = list(map(str, value if isinstance(value, tuple) else [value]))
    if any(text.startswith("-") for text in values):
        return [f"--{name}={text}" for text in values]
    return [f"--{name}", *values]
