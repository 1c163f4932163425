"""Searching the inputs with our samplers, and choosing designs from all that they tried."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.design.goals import MISSED, UNSURE, Goals, Quantities, Verdict, squashed
from kelm_models.design.ignorance import Ignorance
from kelm_models.design.space import DesignSpace, Input, differences
from optuna_swarm import AdaptiveEvolution, Algorithm, Draws, minimize

# From inputs to those and their results, and to any ignorance of each result.
Predict = Callable[[dict[str, Labels]], Quantities]
Doubt = Callable[[Quantities], Mapping[str, Ignorance]]

# Two designs are distinct if an input differs by this share of its range.
_APART = 0.1
_MOST_RAYS = 12
_MOST_EXPLORED = 4000
_MEASURED_STARTS, _STARTS_AMONG_ISLANDS = 300, 3000
_CULLING_INTERVAL = 8


@dataclass(kw_only=True)
class _FromStarts(AdaptiveEvolution):
    """Up to half of the first population is given."""

    starts: Array = field(default_factory=lambda: np.empty(0))

    def first_population(self, draws: Draws) -> Array:
        points, given = draws.vector(), self.starts[: draws.count // 2]
        points[: len(given)] = given
        return points


@dataclass(kw_only=True)
class _Climbers(Algorithm):
    """Each member takes short steps by itself. Now and then the best quarter replace the worst."""

    starts: Array

    def first_population(self, draws: Draws) -> Array:
        return self.starts

    def move(self, slot: Any, draws: Draws) -> Array:
        steps = 0.1 * 20 ** -draws.scalar() * draws.rng.normal(size=draws.shape)
        return self.previous.points[slot] + steps * draws.mask(0.6)

    def advance(self) -> None:
        members, ranking = self.members, self.members.ranking()
        if self.iteration % _CULLING_INTERVAL == _CULLING_INTERVAL - 1:
            for good, poor in zip(ranking[: len(ranking) // 4], ranking[::-1], strict=False):
                members.put(poor, members.points[good], members.scores[good])
        super().advance()


class Search:
    """Runs the searches for a set of goals, and keeps every design that they try."""

    def __init__(
        self, space: DesignSpace, goals: Goals, predict: Predict, doubt: Doubt | None, seed: int
    ) -> None:
        self._space, self._goals, self._predict, self._doubt = space, goals, predict, doubt
        self._rng = np.random.default_rng(seed)
        # A limit on a result is surely met only close to some of the measured rows. Differences
        # between such islands lead nowhere, so the search first climbs within the best of them.
        self._has_islands = doubt is None and goals.has_chance
        self._seen: list[tuple[Array, Quantities, Verdict]] = []

    def designs(self, n_wanted: int) -> Quantities:
        """All designs that were tried."""
        n_free, measured = len(self._space.free), self._goals.measured
        if not n_free:
            return self._predict(self._space.decode(np.zeros((1, 0))))
        starts = self._space.encode(measured)
        n_starts = _STARTS_AMONG_ISLANDS if self._has_islands else _MEASURED_STARTS
        promise = np.zeros((len(starts), 1))
        if self._goals.aims:
            promise = self._goals.judge(measured).losses
        best = np.argsort(promise, axis=0, kind="stable")[: n_starts // (2 * promise.shape[1])]
        chosen = np.union1d(best, self._rng.permutation(len(starts))[: n_starts // 2])
        n_aims = self._judged(starts[chosen]).losses.shape[1]
        effort = 1 + len(self._goals.limits[:2]) / 2
        n_generations = round(effort * min(28 + 4 * n_free, 120))
        for weights in np.eye(n_aims):
            # A hair of the other aims keeps an end of the front from being needlessly poor in them.
            self._run(lambda losses, weights=weights: losses @ (weights + 1e-4), n_generations)
        if n_aims > 1:
            ideal, extent = _corners(self._all_verdicts())
            n_rays = min(max(n_wanted - n_aims, 1), _MOST_RAYS)
            shares = np.arange(1, n_rays + 1) / (n_rays + 1)
            rays = (
                np.column_stack([shares, 1 - shares])
                if n_aims == 2
                else self._rng.dirichlet([2] * n_aims, n_rays)
            )
            for ray in rays:
                self._run(
                    lambda losses, ray=ray: _reach((losses - ideal) / extent, ray),
                    n_generations // 2,
                )
        found = [own for _, own, _ in self._seen]
        return {key: np.concatenate([own[key] for own in found]) for key in found[0]}

    def _run(self, combine: Callable[..., Array], n_generations: int) -> None:
        def loss(verdict: Verdict) -> Array:
            return np.where(verdict.faults > 0, verdict.faults, squashed(combine(verdict.losses)))

        def ranked() -> Array:
            points = np.concatenate([own for own, _, _ in self._seen])
            return points[np.argsort(loss(self._all_verdicts()), kind="stable")]

        def search(algorithm: Algorithm, n_generations: int) -> None:
            minimize(
                lambda own: loss(self._judged(own)),
                [(0, 1)] * n_free,
                algorithm,
                variant="published",
                n_trials=size * n_generations,
                population_size=size,
                seed=int(self._rng.integers(2**32)),
                vectorized=True,
            )

        n_free = len(self._space.free)
        size = min(20 + 4 * n_free, 60)
        # Points of an earlier search lie close together, so only some of the best are taken.
        points, places = ranked(), np.arange(size // 2) ** (1 + (len(self._seen) > 1))
        starts = points[places % len(points)]
        if self._has_islands:
            firsts = np.sort(np.unique(points, axis=0, return_index=True)[1])
            search(_Climbers(starts=points[np.resize(firsts, size)]), n_generations // 2)
            starts[1::2] = ranked()[np.arange(size // 4) ** 2]
        rates: Any = {"mutation_factor": (0.8, 0.5), "crossover_rate": (0.7, 0.9)}
        search(_FromStarts(starts=starts, restart_after=None, **rates), n_generations)

    def _judged(self, points: Array) -> Verdict:
        designs = self._predict(self._space.decode(points))
        verdict = _hopefully(self._goals, designs, self._doubt(designs) if self._doubt else {})
        self._seen.append((points.copy(), designs, verdict))
        return verdict

    def _all_verdicts(self) -> Verdict:
        return _concatenated(own for _, _, own in self._seen)


def best_designs(
    designs: Quantities, goals: Goals, inputs: Sequence[Input], n_wanted: int, *, are_listed: bool
) -> Rows:
    """The best distinct designs, the front of several aims, or else the nearest miss."""
    verdict = goals.judge(designs)
    order = np.lexsort([*verdict.losses.T[::-1], verdict.faults])
    if verdict.faults[order[0]] >= MISSED:
        return order[:1]
    # A list is worth its rows that meet the limits but are unsure to. A search offers those only
    # if it has no others.
    is_lenient = (are_listed and len(goals.aims) < 2) or verdict.faults[order[0]] >= UNSURE
    order = order[verdict.faults[order] < (MISSED if is_lenient else UNSURE)]
    if len(goals.aims) > 1:
        return _spread_over_front(order, verdict.losses, n_wanted)
    if are_listed:
        return order[:n_wanted]
    chosen, gaps = list[int](), np.full(len(order), np.inf)
    values = {own.name: designs[own.name][order] for own in inputs}
    for apart in (_APART, _APART / 3, _APART / 10):
        while len(chosen) < n_wanted and (far := np.flatnonzero(gaps > apart)).size:
            chosen.append(int(far[0]))
            gaps = np.minimum(gaps, _gaps(inputs, values, chosen[-1]))
    return order[np.sort(chosen)]


def experiments(
    designs: Quantities,
    goals: Goals,
    inputs: Sequence[Input],
    n_wanted: int,
    doubt: Doubt,
    is_spent: Labels | None,
) -> Rows:
    """A batch in which each design is the most hopeful once those before it count as measured.

    ``is_spent`` marks the rows of a list that come last. It is ``None`` for a search's designs.
    """
    rows = np.arange(len(next(iter(designs.values()))))
    if len(rows) > _MOST_EXPLORED:
        parts = [
            _taken(designs, part) for part in np.array_split(rows, -(-len(rows) // _MOST_EXPLORED))
        ]
        verdict = _concatenated(_hopefully(goals, part, doubt(part)) for part in parts)
        ranks = verdict.losses.argsort(axis=0).argsort(axis=0).min(axis=1)
        order = np.lexsort([ranks, verdict.faults > 0])
        rows = np.union1d(
            order[: _MOST_EXPLORED // 2], order[:: 1 + 2 * len(rows) // _MOST_EXPLORED]
        )
    designs = _taken(designs, rows)
    ignorance, chosen = doubt(designs), list[int]()
    lateness = np.zeros(len(rows)) if is_spent is None else is_spent[rows].astype(float)
    rng = np.random.default_rng(0)
    for _ in range(min(n_wanted, len(rows))):
        verdict = _hopefully(goals, designs, ignorance)
        ideal, extent = _corners(verdict)
        losses = _reach((verdict.losses - ideal) / extent, rng.dirichlet(np.ones(len(ideal))))
        best = np.lexsort([losses, lateness, verdict.faults, np.isinf(lateness)])[0]
        if chosen and (verdict.faults[best] or np.isinf(lateness[best])):
            break
        chosen.append(best)
        lateness[best] = np.inf
        if is_spent is None:
            gaps = _gaps(inputs, designs, best)
            lateness = np.maximum(lateness, np.where(gaps > 0, gaps < _APART, np.inf))
        for own in ignorance.values():
            own.expect(best)
    return rows[chosen]


def _hopefully(goals: Goals, designs: Quantities, ignorance: Mapping[str, Ignorance]) -> Verdict:
    # The process has also seen the test rows, and two models of a few rows err less than one.
    blended = {key: (designs[key] + own.means) / 2 for key, own in ignorance.items()}
    return goals.judge(designs | blended, {key: own.deviations for key, own in ignorance.items()})


def _concatenated(verdicts: Iterable[Verdict]) -> Verdict:
    return Verdict(*map(np.concatenate, zip(*verdicts, strict=True)))


def _taken(designs: Quantities, rows: Rows) -> Quantities:
    return {key: own[rows] for key, own in designs.items()}


def _gaps(inputs: Sequence[Input], values: Quantities, row: int) -> Array:
    return differences(inputs, values, {own.name: values[own.name][row] for own in inputs}).max(
        axis=1
    )


def _corners(verdict: Verdict) -> tuple[Array, Array]:
    """The best loss of each aim among the least faulty designs, and the extent of their front."""
    losses = verdict.losses[verdict.faults < verdict.faults.min() // 2 * 2 + 1]
    ends = losses[losses.argmin(axis=0)]
    return ends.min(axis=0), np.maximum(np.ptp(ends, axis=0), 1e-3)


def _reach(losses: Array, ray: Array) -> Array:
    """Chebyshev's scalar for scaled losses, which is least where a ray meets the front."""
    return (losses / ray).max(axis=1) + 0.01 * losses.sum(axis=1)


def _spread_over_front(order: Rows, losses: Array, n_wanted: int) -> Rows:
    """The ends of the front, and then the farthest from those chosen, sorted by the first aim."""
    import moocore

    front = order[moocore.is_nondominated(losses[order])]
    scaled = losses[front] / np.maximum(np.ptp(losses[front], axis=0), 1e-300)
    chosen = list(dict.fromkeys(scaled.argmin(axis=0).tolist()))[:n_wanted]
    gaps = np.linalg.norm(scaled[:, None] - scaled[chosen], axis=2).min(axis=1)
    while len(chosen) < min(n_wanted, len(front)):
        chosen.append(gaps.argmax())
        gaps = np.minimum(gaps, np.linalg.norm(scaled - scaled[chosen[-1]], axis=1))
    return front[chosen][np.argsort(losses[front[chosen], 0], kind="stable")]
