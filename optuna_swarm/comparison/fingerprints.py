"""Digests of the code and the data that an objective or a rule can reach.

A stored run keeps the digests that did not change while it ran. The others belong to state, such
as a counter, a cache or a random generator, and say nothing about what was computed.
"""

import dis
import hashlib
import inspect
import json
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib

# Digests by the name under which the user knows each value, such as "objective.SHIFT".
type Fingerprint = dict[str, str]

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range)
# Python and pickle add these to a class, and they do not change what it computes.
_BOOKKEEPING = ("_abc_impl", "_is_protocol")


def digest(value: Any) -> str:
    """Return a short hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def fingerprint(name: str, value: Any) -> Fingerprint:
    """Follow a value through the user's functions, classes and modules, and digest all parts."""
    return dict(_digests(name, value, {}))


def unchanged(before: Fingerprint, after: Fingerprint) -> Fingerprint:
    return {name: found for name, found in before.items() if after.get(name) == found}


def changes(stored: Fingerprint, present: Fingerprint) -> list[str]:
    return [name for name, found in stored.items() if present.get(name) != found]


def is_user_defined(kind: Any) -> bool:
    """Return whether a function, class or module is neither ours nor from an installed library."""
    name = kind.__name__ if isinstance(kind, ModuleType) else getattr(kind, "__module__", None)
    if name == "__main__" or name not in sys.modules:
        return True
    path = getattr(sys.modules[name], "__file__", None)
    is_ours = name.partition(".")[0] in ("optuna_swarm", "kelm_models")
    return bool(path) and not is_ours and not _is_installed(path)


def source_identity(objective: Any) -> Any:
    """Return a JSON value that changes with an objective's own text. It names stored studies."""
    if hasattr(objective, "fingerprint"):
        return objective.fingerprint
    if isinstance(objective, partial):
        arguments = [*objective.args, *objective.keywords.values()]
        return [
            source_identity(objective.func),
            *(a for a in arguments if isinstance(a, str | float | int)),
        ]
    function = objective if inspect.isroutine(objective) else type(objective)
    try:
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:16]
    except OSError, TypeError:  # The function was typed at a prompt, or is compiled.
        return function.__qualname__


@cache
def _is_installed(path: str) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(map(Path(path).is_relative_to, folders))


def _digests(name: str, value: Any, seen: dict[int, Any]) -> Iterator[tuple[str, str]]:
    if isinstance(value, _PLAIN):
        yield name, digest(repr(value))
        return
    if id(value) in seen:
        return
    seen[id(value)] = value  # Holding the value keeps its id from being used again.
    own, parts = _taken_apart(value)
    found = [pair for key, part in parts.items() for pair in _digests(f"{name}.{key}", part, seen)]
    if isinstance(value, dict | list | tuple):
        # A container gets one digest, so that a change in any item marks all of it as state.
        yield name, digest([own, *found])
    else:
        yield from [(name, digest(own)), *found]


def _taken_apart(value: Any) -> tuple[Any, Mapping[Any, Any]]:
    """Return a JSON value for what a value is in itself, and the values that it refers to."""
    if isinstance(value, dict | list | tuple):
        parts = value if isinstance(value, dict) else dict(enumerate(value))
        if all(isinstance(part, _PLAIN) for part in parts.values()):
            return repr(value), {}
        return len(value), parts
    if isinstance(value, ModuleType):
        return value.__name__, {}
    if isinstance(value, FunctionType | type) and not is_user_defined(value):
        return value.__qualname__, {}
    if isinstance(value, FunctionType):
        return _code(value.__code__), _references(value)
    if isinstance(value, type):
        members = {
            key: member
            for kind in filter(is_user_defined, reversed(value.__mro__))
            for key, member in vars(kind).items()
            if isinstance(member, FunctionType) or not key.startswith(("__", *_BOOKKEEPING))
        }
        return [*(kind.__name__ for kind in value.__mro__), *sorted(members)], members
    if isinstance(value, MethodType):
        return "method", {"self": value.__self__, value.__name__: value.__func__}
    if isinstance(value, partial):
        return "partial", {"func": value.func, **dict(enumerate(value.args)), **value.keywords}
    if isinstance(value, property):
        return "property", {"get": value.fget}
    if not callable(declared := getattr(value, "fingerprint", print)):
        return repr(declared), {}
    if hasattr(value, "__wrapped__"):
        return "wrapper", {"wrapped": value.__wrapped__}
    is_ours = type(value).__module__.startswith("optuna_swarm.")
    if hasattr(value, "__dict__") and (is_ours or is_user_defined(type(value))):
        return "object", {"class": type(value), **vars(value)}
    try:
        return joblib.hash(value, coerce_mmap=True), {}
    except Exception:  # A library's object may fail to pickle with any error.
        return type(value).__qualname__, {}


def _code(code: CodeType) -> list[Any]:
    """Return what a function does, without its place in the file or its comments."""

    def constant(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _code(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    return [code.co_code.hex(), code.co_names, *map(constant, code.co_consts)]


def _references(function: FunctionType) -> dict[str, Any]:
    """Return the defaults, the enclosed values and the globals that a function uses."""
    names, code = list(_names(function.__code__)), function.__code__
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            found[name] = cell.cell_contents
    found |= _imported(code, function.__globals__.get("__package__"))
    for name, module in list(found.items()):
        if isinstance(module, ModuleType) and is_user_defined(module):
            found |= {f"{name}.{key}": vars(module)[key] for key in names if key in vars(module)}
    defaults = zip(
        code.co_varnames[: code.co_argcount][::-1],
        (function.__defaults__ or ())[::-1],
        strict=False,
    )
    return found | dict(defaults) | (function.__kwdefaults__ or {})


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _imported(code: CodeType, package: str | None) -> dict[str, ModuleType]:
    """Return the user's modules that a function imports only when it is called."""
    found = {}
    for step in dis.get_instructions(code):
        if step.opname != "IMPORT_NAME":
            continue
        # The name does not show whether the import is relative.
        for name in (step.argval, f"{package}.{step.argval}".strip(".")):
            with suppress(ImportError, ValueError):
                top = find_spec(name.partition(".")[0])
                if top and top.has_location and not _is_installed(top.origin):
                    found[name] = import_module(name)
    for constant in code.co_consts:
        found |= _imported(constant, package) if isinstance(constant, CodeType) else {}
    return found
