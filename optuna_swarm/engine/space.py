"""A search space: parameters of any kind, encoded as a box of floats.

Coordinates are in a parameter's own units (log10 on a log scale), so they keep their meaning when
bounds change, and zero is where the published rules expect it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from optuna_swarm.algorithms.draws import Array, Box

# Parameter values by name. Each is a number, or the index of a choice.
type Values = dict[str, float]

# This share of a range is too small for an objective to notice, and too large to be rounded away.
EPSILON = 1e-9


@dataclass
class NumberAxis:
    """A float or integer parameter from ``minimum`` to ``maximum``, as one coordinate.

    Attributes:
        low: The lower bound of the coordinate. A stepped range gains half a step at each end, so
            that its first and last values are as likely as the others.
        high: The upper bound of the coordinate.
        size: The number of values, which is infinite without a step.
    """

    minimum: float
    maximum: float
    step: float | None = None
    log: bool = False
    columns = 1

    def __post_init__(self) -> None:
        minimum, maximum, step = self.minimum, self.maximum, self.step
        margin = (step or 0) / 2
        self.low = self._coordinate(minimum - margin)
        self.high = self._coordinate(maximum + margin)
        self.size = round((maximum - minimum) / step) + 1 if step else math.inf

    def _coordinate(self, value: float) -> float:
        return math.log10(value) if self.log else value

    def encode(self, value: float) -> list[float]:
        return [self._coordinate(value)]

    def decode(self, coordinates: list[float]) -> float:
        (coordinate,) = coordinates
        low, high = self.minimum, self.maximum
        if not self.low < coordinate < self.high:
            return high if coordinate >= self.high else low
        # Rounding undoes the error of log10, so that a point that stood still is seen as a repeat.
        value = float(f"{10.0**coordinate:.13g}") if self.log else coordinate
        if self.step:
            return self.nth(round((value - low) / self.step))
        return min(max(value, low), high)

    def holds(self, value: float) -> bool:
        """Return whether this is one of a stepped parameter's values."""
        nearest = self.decode(self.encode(value))
        return abs(nearest - value) <= EPSILON * (self.step or 0)

    def inside(self, value: float) -> float:
        """Keep a float off its bounds, which an objective may exclude, as a probability does 0."""
        if self.step:
            return value
        low, high = self.minimum, self.maximum
        below, above = (low, high) if self.log else (high - low, high - low)
        first = max(low + EPSILON * min(below, high - low), math.nextafter(low, high))
        last = min(high - EPSILON * min(above, high - low), math.nextafter(high, low))
        return min(max(value, first), last)

    def rounded(self, coordinates: Array) -> Array:
        """Return the coordinates of the values that a stepped parameter would take."""
        low, step, log = self.minimum, self.step or 1, self.log
        steps = np.rint(((10.0**coordinates if log else coordinates) - low) / step)
        values = low + steps.clip(0, self.size - 1) * step
        return np.log10(values) if log else values

    def nth(self, index: int) -> float:
        """Return a stepped parameter's value with this index, counted from 0."""
        value = self.minimum + max(index, 0) * (self.step or 0)
        return min(value, self.maximum)

    def at(self, fraction: float) -> float:
        """Return the value at a fraction of the range. :meth:`fraction` is the inverse."""
        return self.inside(self.decode([self.low + fraction * (self.high - self.low)]))

    def fraction(self, value: float) -> float:
        return (self._coordinate(value) - self.low) / (self.high - self.low)

    def near(self, value: float, reach: float, rng: np.random.Generator) -> float:
        """Return a random value about ``reach`` of the range away."""
        return self.at(self.fraction(value) + max(reach, 1 / self.size) * rng.standard_normal())


class ChoiceAxis:
    """A categorical parameter, one-hot encoded so that no order among the choices is implied."""

    low, high = 0.0, 1.0

    def __init__(self, n_choices: int) -> None:
        self.columns = self.size = n_choices

    def encode(self, value: float) -> list[float]:
        return [float(index == value) for index in range(self.size)]

    def decode(self, coordinates: list[float]) -> float:
        return coordinates.index(max(coordinates))

    def inside(self, value: float) -> float:
        return value

    def nth(self, index: int) -> float:
        return index

    def at(self, fraction: float) -> float:
        return int(fraction * self.size)

    def near(self, value: float, reach: float, rng: np.random.Generator) -> float:
        return (value + int(rng.integers(1, self.size))) % self.size


type Axis = NumberAxis | ChoiceAxis


class Space:
    """Parameters side by side, sorted by name so that the order of suggestion does not matter.

    Attributes:
        axes: Each parameter's axis, by name.
        columns: Each parameter's slice of a point.
        choices: The names of the categorical parameters.
        stepped: The axes of the integer and stepped parameters, by name.
        owners: For each coordinate, the index of its parameter.
        is_choice: For each coordinate, whether its parameter is categorical.
        steps: For each coordinate, the mean distance between its values, or 0 if it is continuous.
        size: The number of different points, which is infinite if a parameter is continuous.
        box: The bounds of the coordinates.
    """

    def __init__(self, axes: Mapping[str, Axis]) -> None:
        self.axes = {name: axes[name] for name in sorted(axes)}
        widths = [axis.columns for axis in self.axes.values()]
        edges = pairwise(accumulate(widths, initial=0))
        self.columns = {name: slice(*edge) for name, edge in zip(self.axes, edges, strict=True)}
        self.choices = [name for name, axis in self.axes.items() if isinstance(axis, ChoiceAxis)]
        self.stepped = {
            name: axis
            for name, axis in self.axes.items()
            if isinstance(axis, NumberAxis) and axis.step
        }
        self.owners = np.repeat(np.arange(len(widths)), widths)
        self.is_choice = np.array([name in self.choices for name in self.axes], bool).repeat(widths)
        self.size = math.prod(float(axis.size) for axis in self.axes.values())
        self.box = Box(
            np.repeat([float(axis.low) for axis in self.axes.values()], widths),
            np.repeat([float(axis.high) for axis in self.axes.values()], widths),
        )
        self.steps = self.box.width / np.repeat([float(a.size) for a in self.axes.values()], widths)

    def __deepcopy__(self, memo: object) -> Space:
        return self  # A space never changes, so the checkpoints of a population share it.

    def encode(self, values: Values, unrounded: Mapping[str, float]) -> Array:
        """Return the point of a trial, with NaN for the parameters that it did not use."""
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

    def inside(self, values: Values) -> Values:
        return {name: self.axes[name].inside(value) for name, value in values.items()}
