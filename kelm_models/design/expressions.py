"""Aims and limits as people write them. They are parsed into a tree of sums and products."""

import ast
import difflib
import operator
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from kelm_models.arrays import Array
from kelm_models.io.table import first_few, plain, tidy, without_unit

# A number, the key of a quantity, or an operation on two trees.
type _Tree = float | str | tuple[Any, _Tree, _Tree]

_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.divide,
}
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "\u2212": "-", "\u00d7": "*", "÷": "/"})
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COMPARISON = re.compile(r"(<=|>=|=<|=>|==|<|>|=)")
_LONGEST = 2000
_LARGEST_FRACTION = 1.5


@dataclass(frozen=True)
class Expression:
    """Arithmetic on quantities, which are a design's inputs and results."""

    text: str
    tree: _Tree

    def __call__(self, quantities: Mapping[str, Any]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(_value(self.tree, quantities), float)

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(_keys(self.tree)))

    @cached_property
    def linear(self) -> tuple[dict[str, float], float] | None:
        """Each quantity's coefficient and the constant, if there is no product of quantities."""
        if _degree(self.tree) > 1:
            return None
        zeros = dict.fromkeys(self.keys, 0.0)
        constant = float(self(zeros))
        return {key: float(self(zeros | {key: 1.0})) - constant for key in zeros}, constant


@dataclass(frozen=True)
class Limit:
    """Holds where ``slack`` is at least 0, or above 0 if it is strict, or 0 for an equality."""

    slack: Expression
    is_equality: bool = False
    is_strict: bool = False


class Parser:
    """Reads expressions whose names may hold spaces, units, brackets or signs.

    Args:
        keys: For each name that a user may write, the key of its quantity.
        refusals: For a name that is no quantity, why not.
        fractions: The keys of the quantities in which 1 stands for 100%.
    """

    def __init__(
        self, keys: Mapping[str, str], refusals: Mapping[str, str], fractions: Collection[str] = ()
    ) -> None:
        self._fractions = set(fractions)
        self._keys = {tidy(name).translate(_SIGNS): key for name, key in keys.items()}
        self._refusals = {plain(name): why for name, why in refusals.items()}
        self._similar: dict[str, set[str]] = {}
        for shorten in (without_unit, str):  # A whole name wins over another without its unit.
            found: dict[str, set[str]] = {}
            for name, key in self._keys.items():
                found.setdefault(plain(shorten(name)), set()).add(key)
            self._similar |= found
        names = sorted({*self._keys, *self._similar, *self._refusals} - {""}, key=len, reverse=True)
        self._names = re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, names))})(?![\w.])", re.I)

    def expression(self, text: str) -> Expression:
        (tree,), comparisons = self._sides(text, most=1)
        assert not comparisons
        return self._checked(Expression(text, tree))

    def limits(self, text: str) -> list[Limit]:
        """One limit, or two for a chain such as ``40<=strength<=50``."""
        sides, comparisons = self._sides(text, most=3)
        if not comparisons:
            raise ValueError(f'A limit needs <=, >= or =, as in "COLUMN>=45", and got {text!r}.')
        found = []
        for sign, (left, right) in zip(comparisons, pairwise(sides), strict=True):
            is_equality = sign in ("=", "==")
            if is_equality and isinstance(left, tuple) and left[0] is np.divide:
                _, left, divisor = left  # A fixed ratio is linear.
                right = operator.mul, right, divisor
            slack = (operator.sub, right, left) if "<" in sign else (operator.sub, left, right)
            found.append(Limit(self._checked(Expression(text, slack)), is_equality, sign in "<>"))
        for limit in found:
            linear, keys = limit.slack.linear, limit.slack.keys
            is_bare = linear and "%" not in text and self._fractions.issuperset(keys)
            if (
                linear
                and is_bare
                and abs(linear[1]) > _LARGEST_FRACTION * sum(map(abs, linear[0].values()))
            ):
                raise ValueError(f"{text!r} compares a share with a large number. Add the sign %.")
        return found

    def _sides(self, text: str, most: int) -> tuple[list[_Tree], list[str]]:
        keys: list[str] = []
        if len(text) > _LONGEST:
            raise ValueError(f"An aim or a limit may have {_LONGEST:,} characters.")

        def mark(match: re.Match[str]) -> str:
            # Columns may be numbered. They are then named before the comparison, and not after.
            if re.fullmatch(_NUMBER, match[0]) and _COMPARISON.search(
                match.string[: match.start()]
            ):
                return match[0]
            keys.append(self._key_of(match[0], text))
            return f" \0{len(keys) - 1}\0 "

        marked = self._names.sub(mark, tidy(text).translate(_SIGNS))
        if word := re.search(r"[^\W\d][\w.]*", re.sub(_NUMBER, " ", marked)):
            raise self._unknown(word[0], text)
        marked = re.sub("\0(\\d+)\0", r"q\1", marked)
        # Beside a column that holds 1.5 for 1.5%, the sign is only its unit.
        is_share = not self._fractions.isdisjoint(keys) or re.search(
            r"/|%\s*\*|\*[\s\d.]+%", marked
        )
        marked = re.sub(rf"({_NUMBER}) ?%", r"(\1/100)" if is_share else r"\1", marked)
        parts = _COMPARISON.split(marked)
        try:
            if len(parts[::2]) > most:
                raise SyntaxError
            trees = [_tree(ast.parse(part.strip(), mode="eval").body, keys) for part in parts[::2]]
        except SyntaxError, RecursionError, OverflowError:
            raise ValueError(
                f"Cannot read {text!r}. Write columns and numbers with + - * / and brackets, a "
                "point before decimals, and in a limit one of <=, >= or =."
            ) from None
        return trees, parts[1::2]

    def _key_of(self, name: str, text: str) -> str:
        if name in self._keys:
            return self._keys[name]
        if not (keys := self._similar.get(plain(name))):
            raise ValueError(f"Cannot use {name!r} in {text!r}: {self._refusals[plain(name)]}")
        if len(keys) > 1:
            raise ValueError(f"{name!r} in {text!r} may be any of {', '.join(sorted(keys))}.")
        return min(keys)

    def _unknown(self, word: str, text: str) -> ValueError:
        nearest = difflib.get_close_matches(word, self._keys, n=1)
        hint = (
            f"Did you mean {nearest[0]!r}?"
            if nearest
            else f"There are {first_few([*self._keys], 20)}."
        )
        return ValueError(f"{word!r} in {text!r} is no input or target of the model. {hint}")

    def _checked(self, expression: Expression) -> Expression:
        if not expression.keys:
            raise ValueError(f"{expression.text!r} names no input or target.")
        return expression


def _tree(node: ast.expr, keys: list[str]) -> _Tree:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return keys[int(name[1:])]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return (
                operator.mul,
                -1.0 if isinstance(sign, ast.USub) else 1.0,
                _tree(node.operand, keys),
            )
        case ast.BinOp() if type(node.op) in _OPERATIONS:
            return _OPERATIONS[type(node.op)], _tree(node.left, keys), _tree(node.right, keys)
    raise SyntaxError


def _value(tree: _Tree, quantities: Mapping[str, Any]) -> Any:
    if isinstance(tree, tuple):
        return tree[0](_value(tree[1], quantities), _value(tree[2], quantities))
    return quantities[tree] if isinstance(tree, str) else tree


def _keys(tree: _Tree) -> list[str]:
    if isinstance(tree, tuple):
        return _keys(tree[1]) + _keys(tree[2])
    return [tree] if isinstance(tree, str) else []


def _degree(tree: _Tree) -> int:
    if not isinstance(tree, tuple):
        return int(isinstance(tree, str))
    left, right = _degree(tree[1]), _degree(tree[2])
    if tree[0] is np.divide:
        return left + 2 * right
    return left + right if tree[0] is operator.mul else max(left, right)
