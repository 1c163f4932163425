"""Checks of a user's subclass for slips that Python would let pass, or report obscurely."""

import difflib
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType

# One wrong letter in a name of five reaches this likeness.
_NEAR_MISS = 0.8
_PACKAGE = str(Path(__file__).parents[1])


def check_subclass(kind: type) -> None:
    """Refuse a method in place of a property, and warn of a method that nearly names a hook."""
    ours: dict[str, object] = {}
    theirs: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        is_ours = base.__module__.partition(".")[0] == "optuna_swarm"
        (ours if is_ours else theirs).update(vars(base))
    for name in theirs:
        is_property = any(
            isinstance(vars(base).get(name), property) for base in kind.__mro__ if name in ours
        )
        if is_property and isinstance(getattr(kind, name), FunctionType):
            raise TypeError(
                f"{kind.__name__}.{name} is read as a value, so write @property above its def."
            )
    hooks = [name for name in _codes(ours) if name not in theirs and not name.startswith("_")]
    codes = _codes(theirs)
    for name in codes:
        # A method that another one uses is a helper, whatever its name.
        is_used = any(name in _names(code) for other, code in codes.items() if other != name)
        if name in ours or name.startswith("_") or is_used:
            continue
        for hook in difflib.get_close_matches(name.lower(), hooks, n=1, cutoff=_NEAR_MISS):
            warnings.warn(
                f"{kind.__name__}.{name} replaces nothing, and the search will not call it. "
                f"Did you mean {hook}?",
                skip_file_prefixes=(_PACKAGE,),
                stacklevel=1,
            )


def _codes(members: dict[str, object]) -> dict[str, CodeType]:
    """Return the code of each method and property."""
    functions = {name: getattr(member, "fget", member) for name, member in members.items()}
    return {name: f.__code__ for name, f in functions.items() if isinstance(f, FunctionType)}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
