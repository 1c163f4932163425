"""Tying a study to what it was made with, so that unlike trials are never mixed."""

from collections.abc import Mapping
from typing import Any, TypeVar

from optuna import Study

_Settings = TypeVar("_Settings")


def claim(study: Study, key: str, settings: _Settings) -> _Settings:
    """The settings that the study was made with. A study that has none takes these."""
    if (stored := study.user_attrs.get(key)) is not None:
        return stored
    study.set_user_attr(key, settings)
    return settings


def differences(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    return [name for name in {**settings, **stored} if stored.get(name) != settings.get(name)]
