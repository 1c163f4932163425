"""Checks that an output folder is unused, or holds earlier work with the same settings."""

import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in one of our JSON files, or name the file if it is damaged."""
    try:
        return {**json.loads(path.read_bytes())}
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged ({error}). Restore it, or choose another --out."
        ) from None


def check_format(version: int, newest: int, source: Path) -> None:
    """Refuse a file or folder whose format ``version`` is beyond the ``newest`` that we read."""
    if version > newest:
        raise ValueError(f"{source} was written by a newer optuna-swarm. Upgrade to open it.")


def check_unused(out: Path, names: Iterable[str], reason: str) -> None:
    """Refuse ``out`` if it is a file, or a folder that holds a file with one of the ``names``.

    ``reason`` says why those files cannot be resumed. It completes "... has a.csv, but".
    """
    if out.is_file():
        raise ValueError(f"--out must be a folder, and {out} is a file.")
    if present := [name for name in names if (out / name).exists()]:
        raise ValueError(
            f"{out} has {', '.join(present)}, but {reason}. "
            "Choose another --out, so that nothing is overwritten."
        )


def changed_settings(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    """Return the names of the settings that differ. A missing one counts as ``None``."""
    return [name for name in {**settings, **stored} if stored.get(name) != settings.get(name)]


def check_same_settings(
    stored: Mapping[str, Any],
    settings: Mapping[str, Any],
    out: Path,
    *,
    kind: str,
    ignore: Collection[str] = (),
) -> None:
    """Refuse to resume the work in ``out`` with other settings than it was started with.

    Args:
        stored: The settings that the folder holds.
        settings: The present settings. Their ``format_version`` is the newest that can be read,
            and the stored one may be older.
        out: The folder, for the message.
        kind: What the folder holds, for the message: ``"run"`` or ``"comparison"``.
        ignore: The names of settings that may differ.

    Raises:
        ValueError: If the stored format is newer, or a setting differs.
    """
    check_format(stored.get("format_version", 0), settings["format_version"], out)
    details = [
        "the data has changed"
        if name == "data"
        else f"{name}: {stored.get(name)} then, {settings.get(name)} now"
        for name in changed_settings(stored, settings)
        if name != "format_version" and name not in ignore
    ]
    if details:
        raise ValueError(
            f"{out} holds a {kind} with other settings ({'; '.join(details)}). "
            "Repeat the earlier command to resume it, or choose another --out."
        )
