"""The names under which studies and comparisons store our samplers and algorithms.

Each of our classes has a ``_tag``, which must never change. The class itself can then be renamed,
and its ``repr`` changed, without losing any stored study.
"""

import dataclasses
import re
from collections.abc import Mapping

from optuna_swarm.algorithms.base import Algorithm


def tag_of(instance: object) -> str:
    """Return the tag of one of our classes, or the name of a user's. Tags are not inherited."""
    kind = type(instance)
    if "_tag" in vars(kind):
        return vars(kind)["_tag"]
    if any(vars(base).get("_tag") == kind.__name__ for base in kind.__mro__):
        return f"{kind.__module__}.{kind.__name__}"  # The subclass has taken its parent's name.
    return kind.__name__


def without_addresses(text: str) -> str:
    """Drop the memory addresses that a default ``repr`` shows, which differ in every process."""
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", text)


def identity(instance: object, arguments: Mapping[str, str]) -> str:
    """Return ``Tag(name=value, ...)``, or the ``repr`` that a user has given to their own class."""
    author = next(kind for kind in type(instance).__mro__ if "__repr__" in vars(kind))
    if author.__module__.partition(".")[0] not in ("builtins", "optuna_swarm"):
        return repr(instance)
    return f"{tag_of(instance)}({', '.join(f'{k}={v}' for k, v in arguments.items())})"


def algorithm_identity(algorithm: Algorithm) -> str:
    """Return the tag and the constants of an algorithm that has not been started."""
    if dataclasses.is_dataclass(algorithm):
        names = [field.name for field in dataclasses.fields(algorithm)]
    else:
        names = [name for name in vars(algorithm) if name not in ("published", "guided")]
    return identity(algorithm, {name: repr(getattr(algorithm, name)) for name in names})
