"""Optuna's distributions as a box of floats.

Coordinates are in a parameter's own units (log10 on a log scale), so they keep their meaning when
bounds change, and zero is where the published rules expect it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from optuna_swarm.algorithms.base import Array, Box

# Parameter values as Optuna stores them: a number, or the index of a choice.
Values: TypeAlias = dict[str, float]


class NumberAxis:
    """One coordinate. A stepped range gains half a step at each end, so no value is short."""

    columns = 1

    def __init__(self, distribution: FloatDistribution | IntDistribution) -> None:
        self.distribution = distribution
        self.step = distribution.step
        margin = (self.step or 0) / 2
        self.low = self._coordinate(distribution.low - margin)
        self.high = self._coordinate(distribution.high + margin)
        span = distribution.high - distribution.low
        self.size = round(span / self.step) + 1 if self.step else math.inf

    def _coordinate(self, value: float) -> float:
        return math.log10(value) if self.distribution.log else value

    def encode(self, value: float) -> list[float]:
        return [self._coordinate(value)]

    def decode(self, coordinates: list[float]) -> float:
        (coordinate,) = coordinates
        low, high = self.distribution.low, self.distribution.high
        if not self.low < coordinate < self.high:
            return high if coordinate >= self.high else low
        # Rounding undoes the error of log10, so that a point that stood still is seen as a repeat.
        value = float(f"{10.0**coordinate:.13g}") if self.distribution.log else coordinate
        if self.step:
            return self.nth(round((value - low) / self.step))
        return min(max(value, low), high)

    def rounded(self, coordinates: Array) -> Array:
        """The coordinates of the values that a stepped parameter would take."""
        low, step, log = self.distribution.low, self.step or 1, self.distribution.log
        steps = np.rint(((10.0**coordinates if log else coordinates) - low) / step)
        values = low + steps.clip(0, self.size - 1) * step
        return np.log10(values) if log else values

    def nth(self, index: int) -> float:
        value = self.distribution.low + max(index, 0) * (self.step or 0)
        return min(value, self.distribution.high)

    def at(self, fraction: float) -> float:
        return self.decode([self.low + fraction * (self.high - self.low)])

    def fraction(self, value: float) -> float:
        return (self._coordinate(value) - self.low) / (self.high - self.low)

    def near(self, value: float, reach: float, rng: np.random.Generator) -> float:
        """A random value about ``reach`` of the range away."""
        return self.at(self.fraction(value) + max(reach, 1 / self.size) * rng.standard_normal())


class ChoiceAxis:
    """One coordinate per choice, so that no order among the choices is implied."""

    low, high = 0.0, 1.0

    def __init__(self, distribution: CategoricalDistribution) -> None:
        self.distribution = distribution
        self.columns = self.size = len(distribution.choices)

    def encode(self, value: float) -> list[float]:
        return [float(index == value) for index in range(self.size)]

    def decode(self, coordinates: list[float]) -> float:
        return coordinates.index(max(coordinates))

    def nth(self, index: int) -> float:
        return index

    def at(self, fraction: float) -> float:
        return int(fraction * self.size)

    def near(self, value: float, reach: float, rng: np.random.Generator) -> float:
        return (value + int(rng.integers(1, self.size))) % self.size


Axis: TypeAlias = NumberAxis | ChoiceAxis


def make_axis(distribution: BaseDistribution) -> Axis:
    if isinstance(distribution, CategoricalDistribution):
        return ChoiceAxis(distribution)
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return NumberAxis(distribution)
    raise ValueError(f"Only float, int and categorical parameters are searched: {distribution}.")


def to_param(axis: Axis, value: float) -> Any:
    """A value as the objective receives it."""
    if isinstance(axis.distribution, FloatDistribution):
        return float(value)
    return axis.distribution.to_external_repr(value)


class Space:
    """Parameters side by side, sorted by name so that the order of suggestion does not matter."""

    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self.distributions = dict(distributions)
        self.axes = {name: make_axis(distributions[name]) for name in sorted(distributions)}
        widths = [axis.columns for axis in self.axes.values()]
        edges = pairwise(accumulate(widths, initial=0))
        self.columns = {name: slice(*edge) for name, edge in zip(self.axes, edges, strict=True)}
        self.choices = [name for name, axis in self.axes.items() if isinstance(axis, ChoiceAxis)]
        self.stepped = {
            name: axis
            for name, axis in self.axes.items()
            if isinstance(axis, NumberAxis) and axis.step
        }
        # For each coordinate: its parameter's index, and 1 if that is a choice.
        self.owners = np.repeat(np.arange(len(widths)), widths)
        self.is_choice = np.repeat([float(name in self.choices) for name in self.axes], widths)
        self.size = math.prod(float(axis.size) for axis in self.axes.values())
        self.box = Box(
            np.repeat([float(axis.low) for axis in self.axes.values()], widths),
            np.repeat([float(axis.high) for axis in self.axes.values()], widths),
        )

    def encode(self, values: Values, unrounded: Mapping[str, float]) -> Array:
        """The point of a trial, with NaN for the parameters that it did not use."""
        coordinates: list[float] = []
        for name, axis in self.axes.items():
            if name not in values:
                coordinates += [math.nan] * axis.columns
            elif name in unrounded:
                coordinates.append(unrounded[name])
            else:
                coordinates += axis.encode(values[name])
        return np.array(coordinates, dtype=float)

    def rounded(self, points: Array) -> Array:
        points = points.copy()
        for name, axis in self.stepped.items():
            points[:, self.columns[name]] = axis.rounded(points[:, self.columns[name]])
        return points

    def decode(self, point: Array) -> Values:
        coordinates = point.tolist()
        return {
            name: axis.decode(coordinates[self.columns[name]]) for name, axis in self.axes.items()
        }
