"""Learning a kernel's weights by stochastic gradient steps on the marginal likelihood.

Each step takes a block of mostly neighbouring rows, so its cost does not grow with the table. The
likelihood prefers simple kernels, and priors hold the weights of a variable's columns together.
That keeps hundreds of free numbers from fitting the noise of a small table.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from kelm_models.arrays import Array, Rows
from kelm_models.estimators.auto.columns import INDICATOR, N_KINDS, RAMP, Columns, Part
from kelm_models.estimators.auto.likelihoods import Gaussian
from kelm_models.linalg import blas
from kelm_models.linalg.pairs import Pairs
from kelm_models.linalg.systems import mirror
from kelm_models.linalg.term_kernels import STEEPNESS, Family, Term, radial

_NEIGHBOURS_SHARE = 0.8
_MOMENTUM, _SQUARE_DECAY, _EPSILON = 0.7, 0.9, 0.3  # of Adam
_ROWS_PER_VARIABLE, _LEAST_TRUST, _LONG_ROWS = 1.5, 0.3, 4000
_LEAST_NOISE = 1e-9
# Each block has its own scale, since noise differs by place. This many rows pull it towards 1.
_SCALE_PRIOR_ROWS = 60
# Single precision takes half the time. It will do while the noise is this share of the kernel.
_LEAST_SINGLE_PRECISION_NOISE = 2e-4


@dataclass(frozen=True)
class Shape:
    """A kernel's terms, and the standard deviations of its weights' logarithms.

    Attributes:
        variable_spread: Between variables.
        term_spread: Between the terms, for one variable; and between a variable's categories.
        curve_spread: Between a number and its logarithm.
        ramp_spread: Between the ramps of a number.
        kind_spread: Between all numbers, all logarithms, all categories and all ramps.
        block_rows: The rows in one step.
        rate: The longest step. A short one also holds back a kernel with many weights.
    """

    terms: tuple[tuple[Family, Part], ...]
    variable_spread: float = 1.0
    term_spread: float = 0.5
    curve_spread: float = 1.2
    ramp_spread: float = 0.3
    kind_spread: float = 0.2
    block_rows: int = 256
    n_steps: int = 50
    rate: float = 0.18

    def for_table(self, n_rows: int, n_variables: int) -> Shape:
        """Few rows cannot tell many variables apart, and many rows can afford more work."""
        trust = min(max(n_rows / (_ROWS_PER_VARIABLE * n_variables), _LEAST_TRUST), 1)
        effort = 1 + (n_rows > _LONG_ROWS)
        return replace(
            self,
            variable_spread=trust * self.variable_spread,
            term_spread=trust * self.term_spread,
            curve_spread=trust * self.curve_spread,
            ramp_spread=trust * self.ramp_spread,
            block_rows=effort * self.block_rows,
            n_steps=effort * self.n_steps,
        )


class Parameters:
    """A kernel and its noise as a vector of logarithms, whose prior is Gaussian about zero.

    A column's weight in a term is the product of five: one for the term, one for its kind of
    column in this term, one for its variable, one for its variable in this term, and its own.
    """

    def __init__(self, shape: Shape, columns: Columns, likelihood: Gaussian) -> None:
        self._likelihood = likelihood
        n_variables = columns.variables.max() + 1
        spreads = [4.0, *[shape.variable_spread] * n_variables]
        by_kind = np.full(N_KINDS, shape.curve_spread)
        by_kind[[INDICATOR, RAMP]] = shape.term_spread, shape.ramp_spread
        self._terms: list[tuple[Term, int, Rows]] = []
        for family, name in shape.terms:
            part, first = columns.part(name), len(spreads)
            variables, kinds = columns.variables[part], columns.kinds[part]
            own, places = np.arange(len(variables)), [1 + variables]
            spreads.append(3)  # the amplitude
            for groups, count, spread in (
                (0 * own, 1, 2),
                (kinds, N_KINDS, shape.kind_spread),
                (variables, n_variables, shape.term_spread),
                (own, len(own), by_kind[kinds]),
            ):
                places.append(len(spreads) + groups)
                spreads += [*np.broadcast_to(spread, count)]
            # At the start, two random rows are moderately alike at any number of variables.
            weights = np.full(len(own), (0.3 if family == "linear" else 0.6) / n_variables**0.5)
            if name == "all":
                weights *= np.where(kinds != RAMP, 0.8, 0.5)
            self._terms.append((Term(family, part.start, weights, 1), first, np.array(places)))
        self.spreads = np.array(spreads)

    def unpack(self, logs: Array) -> tuple[list[Term], float]:
        """The terms and the noise."""
        terms = [
            Term(
                start.family,
                start.start,
                start.weights * np.exp(logs[places].sum(axis=0)),
                self._likelihood.amplitude * math.exp(logs[first] * (start.family != "linear")),
            )
            for start, first, places in self._terms
        ]
        return terms, math.exp(logs[0] - 2) + _LEAST_NOISE if self._likelihood.has_noise else 1.0

    def pack(self, by_noise: float, by_term: list[tuple[float, Array]]) -> Array:
        """The gradient, from those by the logarithms of the noise, amplitudes and weights."""
        gradient = np.zeros(len(self.spreads))
        gradient[0] = by_noise * self._likelihood.has_noise
        for (_, first, places), (by_amplitude, by_weight) in zip(self._terms, by_term, strict=True):
            gradient += np.bincount(places.ravel(), np.tile(by_weight, len(places)), len(gradient))
            gradient[first] = by_amplitude
        return gradient


def learn_kernel(
    shape: Shape, columns: Columns, rows: Array, likelihood: Gaussian, chosen: Rows, seed: int
) -> tuple[list[Term], float]:
    """The terms and the noise that suit the ``chosen`` rows. The likelihood is updated too."""
    expanded, parameters = columns.basis(rows[chosen]), Parameters(shape, columns, likelihood)
    blocks = _Blocks(expanded, shape.block_rows, seed)
    logs, mean, square = np.zeros((3, len(parameters.spreads)))
    rates = shape.rate * np.minimum(parameters.spreads / 1.5, 1)
    rates[0] = 2 * shape.rate
    for step in range(1, shape.n_steps + 1):
        terms, noise = parameters.unpack(logs)
        block = blocks.draw(terms)
        try:
            slopes = block_gradient(terms, noise, expanded[block], likelihood, chosen[block])
        except np.linalg.LinAlgError:
            logs[0] += 1  # more noise mends the matrix
            continue
        gradient = parameters.pack(*slopes) * len(chosen) / len(block)
        gradient += logs / parameters.spreads**2
        mean += (1 - _MOMENTUM) * (gradient - mean)
        square += (1 - _SQUARE_DECAY) * (gradient**2 - square)
        size = np.sqrt(square / (1 - _SQUARE_DECAY**step)) + _EPSILON
        slowing = min(1, 2 - 2 * (step - 1) / shape.n_steps)
        logs -= slowing * rates * mean / (1 - _MOMENTUM**step) / size
    return parameters.unpack(logs)


class _Blocks:
    """Draws the neighbours of a row under the current kernel, and a few rows from elsewhere.

    The rows that were drawn least go first, so that outlying ones have their say too.
    """

    def __init__(self, expanded: Array, size: int, seed: int) -> None:
        self._rows, self._size = expanded.astype(np.float32), size
        self._squares, self._rng = self._rows**2, np.random.default_rng(seed)
        self._draws = np.zeros(len(expanded))

    def draw(self, terms: list[Term]) -> Rows:
        n_rows = len(self._rows)
        if n_rows <= self._size:
            return np.arange(n_rows)
        slopes = column_slopes([t for t in terms if t.family != "linear"], self._rows.shape[1])
        turns = self._draws + self._rng.random(n_rows)
        if slopes.any():
            slopes, centre = (slopes / slopes.max()).astype(np.float32), self._rows[turns.argmin()]
            distances = self._squares @ slopes - self._rows @ (2 * slopes * centre)
            turns[distances.argsort(kind="stable")[: int(_NEIGHBOURS_SHARE * self._size)]] = -1
        block = np.sort(turns.argpartition(self._size)[: self._size])
        self._draws[block] += 1
        return block


def column_slopes(terms: list[Term], n_columns: int) -> Array:
    """How fast the kernel falls with the squared difference in each column."""
    slopes = np.zeros(n_columns)
    for term in terms:
        slopes[term.columns] += term.amplitude * STEEPNESS[term.family] * term.weights**2
    return slopes


def block_gradient(
    terms: list[Term], noise: float, expanded: Array, likelihood: Gaussian, rows: Rows
) -> tuple[float, list[tuple[float, Array]]]:
    """The derivatives of a block's negative log likelihood, as ``Parameters.pack`` takes them.

    The likelihood's observations of these rows are updated on the way.
    """
    variances, observations = noise / likelihood.precisions[rows], likelihood.observations[rows]
    views = [term.view(expanded) for term in terms]
    size = likelihood.amplitude + sum(
        term.amplitude * (np.vdot(view, view) / len(view) if term.family == "linear" else 1)
        for term, view in zip(terms, views, strict=True)
    )
    kind = np.float32 if variances.min() > _LEAST_SINGLE_PRECISION_NOISE * size else np.float64
    system = np.full((len(rows), len(rows)), likelihood.amplitude, kind)
    parts: list[tuple[Array, ...]] = []
    for term, view in zip(terms, views, strict=True):
        if term.family == "linear":
            view = view.astype(kind)
            system += (view * term.amplitude) @ view.T
            parts.append((view,))
        else:
            view = (view - view.mean(axis=0)).astype(kind)
            values, falloff = radial(term.family, Pairs(view).distances(view))
            system += term.amplitude * values
            parts.append((view, values, falloff))
    system[np.diag_indices(len(rows))] += variances
    blas.factorise(system.T)
    blas.invert(system.T)
    mirror(system.T)
    coefficients = system @ observations.astype(kind)
    likelihood.update(rows, noise, coefficients.astype(float), system.diagonal().astype(float))

    # The inverse becomes twice the derivative by each entry of the system, over the outputs.
    scale = 1.0
    if likelihood.has_noise:
        misfit, count = np.vdot(coefficients, observations), likelihood.n_outputs * len(rows)
        scale = float((max(misfit, 0) + _SCALE_PRIOR_ROWS) / (count + _SCALE_PRIOR_ROWS))
    slopes, half = system, likelihood.n_outputs / 2
    slopes -= np.dot(coefficients / (scale * likelihood.n_outputs), coefficients.T)
    by_term = []
    for term, (view, *matrices) in zip(terms, parts, strict=True):
        factor = half * term.amplitude
        if not matrices:
            by_term.append((0.0, 2 * factor * np.einsum("ij,ij->j", slopes @ view, view)))
            continue
        values, falloff = matrices
        by_amplitude = factor * float(np.vdot(slopes, values))
        pull = np.multiply(falloff, slopes, out=falloff)
        spread = np.einsum("ij,ij->j", pull @ view - pull.sum(axis=1)[:, None] * view, view)
        by_term.append((by_amplitude, 2 * factor * STEEPNESS[term.family] * spread))
    return half * float(slopes.diagonal() @ variances), by_term
