"""Study attributes that are written once, and may be longer than a database column."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from optuna import Study

# Optuna stores an attribute as ASCII JSON in a TEXT column, which holds this many bytes on MySQL.
_COLUMN_BYTES = 65_535
# A part is stored as a JSON string, and escaping can double its length.
_PART_LENGTH = 32_000
# A long value is replaced by a head, {_PARTS: the keys' common prefix, "count": their number}.
_PARTS = "optuna_swarm:parts"


def setdefault_attr(study: Study, key: str, make: Callable[[], Any]) -> Any:
    """Return a user attribute of a study, and first store ``make()`` if the study lacks it.

    Use it to tie a study to the settings that it was started with. A value that is too long for
    MySQL is split over several attributes, and only this function puts it together again.
    Workers that race may each store a value. The last one stays, and parts are never mixed.

    Args:
        study: The study that holds the attribute.
        key: The attribute's name.
        make: A function without arguments that returns a JSON value of any length. It is called
            only if the study lacks the attribute.

    Returns:
        The value as the study now holds it.

    Example:
        >>> import optuna
        >>> study = optuna.create_study()
        >>> setdefault_attr(study, "folds", lambda: 5)
        5
        >>> setdefault_attr(study, "folds", lambda: 10)
        5
    """
    if key not in (attrs := study.user_attrs):
        _store(study, key, make())
        attrs = study.user_attrs
    value = attrs[key]
    if not _is_head(value):
        return value
    return json.loads("".join(attrs[f"{value[_PARTS]}:{i}"] for i in range(value["count"])))


def _store(study: Study, key: str, value: Any) -> None:
    text = json.dumps(value)
    if len(text) > _COLUMN_BYTES or _is_head(value):
        # The digest keeps the parts of different values apart, and the head is written last, so
        # a reader that finds a head finds all of its parts.
        prefix = f"{key}:{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        starts = range(0, len(text), _PART_LENGTH)
        for index, start in enumerate(starts):
            study.set_user_attr(f"{prefix}:{index}", text[start : start + _PART_LENGTH])
        value = {_PARTS: prefix, "count": len(starts)}
    study.set_user_attr(key, value)


def _is_head(value: Any) -> bool:
    return isinstance(value, dict) and _PARTS in value
