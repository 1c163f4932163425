"""Judging designs: by the limits that they break, their chance of meeting them, and their aims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from kelm_models.arrays import Array, Labels
from kelm_models.design.expressions import Expression, Limit

# Each design's inputs and results, by their column names.
type Quantities = dict[str, Labels]

# This quantity is a design's distance from the data, in units of the one that brings a warning.
REMOTENESS = "\0remoteness"
# A design's fault is the worst of these that it has, plus up to 1 for how bad that is.
UNSURE, MISSED, UNSUPPORTED, BROKEN = 2, 4, 6, 8
# A target that is to equal a value may be off by this many deviations of its measurements.
_NEAR_ENOUGH = 0.02
# A design to explore counts as this many standard deviations better than predicted.
_OPTIMISM = 1.0
_MARGIN_IN_DEVIATIONS = ndtri(0.95)


class Aim(NamedTuple):
    """``sign`` is 1 to minimise the expression, and -1 to maximise it."""

    expression: Expression
    sign: int


class Verdict(NamedTuple):
    """For each design: its fault or 0, a loss for each aim, and its chance to meet the limits."""

    faults: Array
    losses: Array
    chances: Array


@dataclass(frozen=True)
class Goals:
    """What designs are to do.

    Attributes:
        bounds: For the key of each predicted number, the keys of its interval's ends.
        results: The keys of all quantities that a model gives.
        measured: The quantities of the measured rows, which give each expression its scale.
        least_chance: The chance that a design needs of meeting all limits on numeric targets.
        tolerance: By how much of its size an equality of inputs may be off.
    """

    aims: Sequence[Aim]
    limits: Sequence[Limit]
    bounds: Mapping[str, tuple[str, str]]
    results: frozenset[str]
    measured: Quantities
    least_chance: float
    tolerance: float

    @cached_property
    def _scales(self) -> dict[Expression, float]:
        expressions = [*(aim.expression for aim in self.aims), *(own.slack for own in self.limits)]
        return {own: _scale(own(self.measured)) for own in expressions}

    @property
    def keys(self) -> list[str]:
        """The results that the aims and the limits use."""
        used = (key for own in self._scales for key in own.keys)
        return [key for key in dict.fromkeys(used) if key in self.results]

    @property
    def needs_intervals(self) -> bool:
        ends = {end for pair in self.bounds.values() for end in pair}
        limited = {key for limit in self.limits for key in limit.slack.keys}
        return bool(limited & self.bounds.keys() or ends & set(self.keys))

    @property
    def has_chance(self) -> bool:
        """Whether limits on results give a design a chance. No measurement equals a value."""
        return bool(self._predicted) and not any(own.is_equality for own in self._predicted)

    @cached_property
    def _predicted(self) -> list[Limit]:
        return [own for own in self.limits if not self.results.isdisjoint(own.slack.keys)]

    def judge(self, designs: Quantities, ignorance: Mapping[str, Array] | None = None) -> Verdict:
        """With each result's standard deviation as ``ignorance``, designs are judged hopefully."""
        n_designs = len(next(iter(designs.values())))
        broken, missed = np.zeros((2, n_designs))
        for limit in self.limits:
            (missed if limit in self._predicted else broken)[:] += self.excess(
                limit, designs, ignorance
            )
        of_numbers, of_classes = self._chances(designs)
        unsure = np.zeros(n_designs) if ignorance else self.least_chance - of_numbers
        excesses = broken, designs.get(REMOTENESS, np.zeros(n_designs)) - 1, missed, unsure
        kinds = zip((BROKEN, UNSUPPORTED, MISSED, UNSURE), excesses, strict=True)
        faults = np.select(
            [own > 0 for own in excesses], [kind + squashed(own) for kind, own in kinds]
        )
        losses = [
            (aim.sign * aim.expression(designs) - _hope(aim.expression, designs, ignorance))
            / self._scales[aim.expression]
            for aim in self.aims
        ]
        if not losses and ignorance:
            shares = [own / _scale(self.measured[key]) for key, own in ignorance.items()]
            losses = [-np.sum(shares, axis=0)]
        elif not losses:
            losses = [-of_numbers * of_classes]
        chances = of_numbers * of_classes * (broken == 0)
        if self._predicted and not self.has_chance:
            chances = np.full(n_designs, np.nan)
        return Verdict(
            faults, np.nan_to_num(np.column_stack(losses), nan=1e100).clip(-1e100, 1e100), chances
        )

    def excess(
        self, limit: Limit, designs: Quantities, ignorance: Mapping[str, Array] | None = None
    ) -> Array:
        """How far each design is from meeting a limit, in deviations of the measured rows."""
        slack, scale = limit.slack(designs), self._scales[limit.slack]
        if limit.is_equality:
            linear = limit.slack.linear
            allowed: Array | float = _NEAR_ENOUGH * scale
            if linear and self.results.isdisjoint(limit.slack.keys):
                sizes = (np.abs(weight * designs[key]) for key, weight in linear[0].items())
                allowed = self.tolerance * sum(sizes)
            slack = allowed - np.abs(slack)
        slack = (
            slack
            + _hope(limit.slack, designs, ignorance)
            + (-1e-9 if limit.is_strict else 1e-9) * scale
        )
        return np.nan_to_num(np.maximum(-slack, 0) / scale, nan=1e100, posinf=1e100)

    def _chances(self, designs: Quantities) -> tuple[Array, Array]:
        """The chance of meeting the limits on numbers, and that of the wanted classes.

        Each side of an interval is taken to be normal, and different targets to be independent.
        """
        risks: dict[frozenset[str], Array] = {}
        of_classes = np.ones(len(next(iter(designs.values()))))
        for limit in (own for own in self.limits if not own.is_equality):
            slack, linear = limit.slack(designs), limit.slack.linear
            if keys := frozenset(limit.slack.keys).intersection(self.bounds):
                changes = np.array(
                    [
                        [
                            limit.slack(designs | {key: designs[end]}) - slack
                            for end in self.bounds[key]
                        ]
                        for key in sorted(keys)
                    ]
                )
                margin = np.linalg.norm(
                    np.where(slack >= 0, changes.min(axis=1), changes.max(axis=1)), axis=0
                )
                with np.errstate(all="ignore"):
                    risk = ndtr(-_MARGIN_IN_DEVIATIONS * slack / margin)
                risks[keys] = risks.get(keys, 0) + np.where(np.isnan(risk), ~(slack >= 0), risk)
            elif (
                linear
                and len(linear[0]) == 1
                and (key := limit.slack.keys[0]).startswith("probability_")
                and key in self.results
            ):
                of_classes *= designs[key] if linear[0][key] > 0 else 1 - designs[key]
        of_numbers = np.ones(len(of_classes))
        for risk in risks.values():
            of_numbers *= np.maximum(1 - risk, 0)
        return of_numbers, of_classes


def squashed(values: Array) -> Array:
    """Any numbers between -1 and 1, in the same order."""
    return values / (1 + np.abs(values))


def _hope(
    expression: Expression, designs: Quantities, ignorance: Mapping[str, Array] | None
) -> Array | float:
    """By how much an expression could be better than predicted."""
    keys = [key for key in expression.keys if key in (ignorance or {})]
    if not ignorance or not keys:
        return 0.0
    changes = [
        expression(designs | {key: designs[key] + ignorance[key]}) - expression(designs)
        for key in keys
    ]
    return _OPTIMISM * np.linalg.norm(changes, axis=0)


def _scale(values: Array) -> float:
    finite = values[np.isfinite(values)]
    spread = float(finite.std()) if len(finite) else 0.0
    # The rows of a mixture have one sum, apart from rounding.
    return spread if spread > 1e-9 else 1.0
