"""``minimize``: its contract, and that it takes the steps of a sampler."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import optuna
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, OptimizeResult

from optuna_swarm import (
    SAMPLERS,
    Algorithm,
    DungBeetles,
    Goshawks,
    SmallBudgetWarning,
    SwarmSampler,
    minimize,
)
from optuna_swarm.algorithms.registry import ALGORITHMS
from tests.environment import ROOT

BOUNDS = [(-5, 5), (-4, 6), (0.5, 3), (-9, 2)]
UNGUIDED = ["published", "unbiased"]


def bowl(x):
    return ((x - 1.3) ** 2 * [1, 2, 3, 4]).sum(axis=-1)


def visited(method, **options):
    points = []

    def f(x):
        points.extend(np.atleast_2d(x).copy())
        return bowl(x)

    return minimize(f, BOUNDS, method, **options), np.array(points)


def visited_by_a_study(algorithm, variant, n_trials, **options):
    def objective(trial):
        return bowl(np.array([trial.suggest_float(f"x{j}", *b) for j, b in enumerate(BOUNDS)]))

    sampler = SwarmSampler(algorithm, variant=variant, n_trials=n_trials, **options)
    study = optuna.create_study(sampler=sampler)
    first = algorithm.first_population(None) if hasattr(algorithm, "is_injected") else []
    low, high = np.transpose(BOUNDS)
    for shares in first[:1]:  # The first trial is drawn before the parameters are known.
        study.enqueue_trial({f"x{j}": x for j, x in enumerate(low + shares * (high - low))})
    study.optimize(objective, n_trials)
    return np.array([list(trial.params.values()) for trial in study.trials])


class ByRow:
    """Stands in for a generator. Each row's numbers depend on that row's seed alone."""

    def __init__(self, seeds):
        self.rngs = [np.random.default_rng(seed) for seed in seeds]

    def __getattr__(self, name):
        def draw(*arguments, size=None):
            *bounds, shape = arguments if size is None else (*arguments, size)
            n_rows, *rest = np.atleast_1d(shape)
            each = n_rows // len(self.rngs), *rest
            return np.concatenate([getattr(r, name)(*bounds, size=each) for r in self.rngs])

        return draw


def injected(kind, size, **constants):
    """An algorithm whose draws depend only on the generation and the slot, whoever drives it."""

    class Injected(kind):
        is_injected = True

        def first_population(self, draws):
            return np.random.default_rng(5).random((size, len(BOUNDS)))

        def move_for(self, slot):
            move = super().move_for(slot)
            return self.__dict__.setdefault(move.__name__ + "_", self._injecting(move.__name__))

        def _injecting(self, name):
            def move(slot, draws):
                t, slots = self.iteration, np.broadcast_to(slot, draws.count)

                def shared(key):
                    if kind is not ALGORITHMS["ga"]:
                        return np.random.default_rng([t, key])
                    return ByRow([t, pair, 1] for pair in np.unique(slots // 2))

                own = replace(draws, rng=ByRow([t, s] for s in slots), shared=shared)
                return getattr(self, name)(slot, own)

            return move

    return Injected(**constants)


def in_order(points, size, slots):
    """Sort each generation, since NGO's stages take its slots in another order."""
    parts = np.split(points, range(size, len(points), slots))
    return np.concatenate([part[np.lexsort(part.T.round(9))] for part in parts])


@pytest.mark.parametrize("name", ALGORITHMS)
def test_with_the_same_draws_the_published_variant_takes_a_samplers_steps(name):
    algorithm, options = injected(ALGORITHMS[name], 9), {"population_size": 9, "n_trials": 203}
    _, ours = visited(algorithm, variant="published", **options)
    assert_allclose(ours, visited_by_a_study(algorithm, "published", **options), 1e-12, 1e-12)


def test_the_options_of_ngo_take_a_samplers_steps():
    algorithm = injected(Goshawks, 9, perturbation=True, shrinking=True)
    options = {"population_size": 9, "n_trials": 280}
    _, ours = visited(algorithm, variant="published", **options)
    assert_allclose(ours, visited_by_a_study(algorithm, "published", **options), 1e-12, 1e-12)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("name", ["dbo", "ngo", "woa", "cwoa", "acode", "pso", "gwo", "de"])
def test_with_the_same_draws_the_unbiased_variant_takes_the_steps_of_batches(
    name, vectorized, monkeypatch
):
    """The study is told a stage's results only when all of that stage's trials have been asked."""
    # A repeat is moved by the engine's own draws, so here both drivers leave it where it is.
    monkeypatch.setattr("optuna_swarm.engine.repeats.TriedPoints.__contains__", lambda *_: False)
    monkeypatch.setattr("optuna_swarm.engine.generations._Unguided._remember", lambda *_: [])
    size, algorithm = 10, injected(ALGORITHMS[name], 10)
    slots = algorithm.slots(size)
    options = {"population_size": size, "n_trials": size + 8 * slots}
    _, ours = visited(algorithm, vectorized=vectorized, **options)
    if name in ("woa", "cwoa", "ngo"):

        class FromTheStart(type(algorithm)):
            """Lets every move see the other members as they were when its stage began."""

            def propose(self, slot, draws):
                live = self.members
                is_chase = name == "ngo" and slot % 2
                self.members = live if is_chase else self.previous
                try:
                    return super().propose(slot, draws)
                finally:
                    self.members = live

        algorithm = FromTheStart()
    theirs = visited_by_a_study(algorithm, "unbiased", **options)
    assert_allclose(in_order(ours, size, slots), in_order(theirs, size, slots), 1e-9, 1e-9)


@pytest.mark.parametrize("name", ["dbo", "ngo", "cwoa"])
def test_the_guided_variant_takes_a_samplers_steps_from_the_same_seed(name):
    result, ours = visited(name, variant="guided", n_trials=50, seed=3)
    assert_array_equal(ours, visited_by_a_study(ALGORITHMS[name](), "guided", 50, seed=3))
    assert len(result.history) == result.nit + 1 > 3


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("variant", [*UNGUIDED, "guided"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_budget_is_exact_and_the_result_is_the_best_point(name, variant, vectorized):
    n_trials = 41 if variant == "guided" else 997
    options = {"variant": variant, "n_trials": n_trials, "population_size": 7, "seed": 1}
    result, points = visited(name, vectorized=vectorized, **options)
    low, high = np.transpose(BOUNDS)
    assert isinstance(result, OptimizeResult) and result.success
    assert result.nfev == len(points) == n_trials and ((low <= points) & (points <= high)).all()
    assert result.fun == bowl(result.x) == bowl(points).min()
    ends = [*range(7, n_trials, ALGORITHMS[name]().slots(7)), n_trials]
    assert result.history.tolist() == [bowl(points[:end]).min() for end in ends]
    assert_array_equal(visited(name, vectorized=vectorized, **options)[1], points)
    if variant != "published":
        assert len(np.unique(points, axis=0)) == n_trials
        assert ((low < points) & (points < high)).all()


@pytest.mark.parametrize("name", SAMPLERS)
def test_every_method_finds_an_optimum_off_the_origin(name):
    one, many = (minimize(bowl, BOUNDS, name, seed=2, vectorized=v) for v in (False, True))
    assert one.fun < 1e-3 < minimize(bowl, BOUNDS, "random", seed=2).fun / 10
    assert_array_equal(one.history, many.history)


@pytest.mark.parametrize("variant", UNGUIDED)
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_vectorized_function_is_called_at_most_twice_a_generation(name, variant):
    sizes = []
    options = {"variant": variant, "n_trials": 1000, "population_size": 30, "vectorized": True}
    result = minimize(lambda x: sizes.append(len(x)) or bowl(x), BOUNDS, name, **options)
    assert len(sizes) <= 2 * result.nit + 1


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_rule_for_one_slot_sees_one_slot(vectorized):
    class OneByOne(DungBeetles):
        def propose(self, slot, draws):
            assert type(slot) is int
            return super().propose(slot, draws) if slot % 2 else self.leader + draws.vector() - 0.5

    assert minimize(bowl, BOUNDS, OneByOne, n_trials=2000, seed=0, vectorized=vectorized).fun < 0.01


def test_a_subclass_with_more_slots_has_them_all_run():
    class WithAScout(DungBeetles):
        def slots(self, size):
            return size + 1

        def move_for(self, slot):
            is_scout = slot == len(self.members)
            return (lambda slot, draws: draws.point()) if is_scout else super().move_for(slot)

        def select(self, slot, point, score):
            super().select(min(slot, len(self.members) - 1), point, score)

    assert len(visited(WithAScout(), n_trials=300)[1]) == 300
    assert len(visited(WithAScout(), n_trials=30, variant="guided")[1]) == 30


@pytest.mark.parametrize("variant", ["unbiased", "guided"])
@pytest.mark.parametrize("raises", [False, True])
def test_a_callback_sees_each_generation_and_can_stop(raises, variant):
    seen = []

    def callback(result):
        seen.append((result.nit, result.nfev, result.fun == bowl(result.x)))
        if raises and result.nit == 2:
            raise StopIteration
        return result.nit == 2

    result = minimize(bowl, BOUNDS, variant=variant, population_size=5, callback=callback)
    assert seen == [(0, 5, True), (1, 10, True), (2, 15, True)]
    assert result.nfev == 15 and "callback" in result.message


def test_the_seed_is_drawn_and_reported_and_global_state_is_left_alone():
    np.random.seed(0)  # noqa: NPY002
    first, second = (minimize(bowl, BOUNDS, n_trials=200) for _ in range(2))
    assert first.fun != second.fun
    assert minimize(bowl, BOUNDS, n_trials=200, seed=first.seed).fun == first.fun
    assert np.random.random() == np.random.RandomState(0).random()  # noqa: NPY002


@pytest.mark.parametrize("variant", ["published", "unbiased", "guided"])
def test_failed_points_rank_last(variant):
    def mostly_failing(x):
        return bowl(x) if x[0] > 4.5 else np.nan

    options = {"variant": variant, "n_trials": 150, "population_size": 4, "seed": 4}
    result = minimize(mostly_failing, BOUNDS, **options)
    assert np.isnan(result.history[0]) and result.x[0] > 4.5 and result.fun == bowl(result.x)
    nothing = minimize(lambda x: np.nan, BOUNDS, **options)
    assert not nothing.success and nothing.nfev == 150 and np.isnan(nothing.fun)
    assert not minimize(lambda x: np.inf, BOUNDS, **options).success


def test_a_function_may_change_its_argument_and_return_any_number():
    def careless(x):
        value = bowl(x)
        x[:] = 99
        return np.array([value])

    options = {"n_trials": 300, "seed": 0}
    assert_array_equal(minimize(careless, BOUNDS, **options).x, minimize(bowl, BOUNDS, **options).x)
    assert minimize(lambda x: int(x[0] > 0), BOUNDS, **options).fun == 0
    column = minimize(lambda x: bowl(x)[:, None], BOUNDS, vectorized=True, **options)
    assert column.fun == minimize(bowl, BOUNDS, **options).fun


@pytest.mark.parametrize("variant", ["unbiased", "guided"])
def test_equal_bounds_fix_a_coordinate(variant):
    bounds = Bounds([-5, 2, -5, 7], [5, 2, 5, 7])
    result = minimize(bowl, bounds, variant=variant, n_trials=120, seed=0)
    assert_allclose(result.x, [1.3, 2, 1.3, 7], atol=0.3)
    assert result.x[[1, 3]].tolist() == [2, 7]


def test_a_budget_within_the_first_generation_is_kept_and_warned_of():
    with pytest.warns(SmallBudgetWarning, match="first 100 are random"):
        assert len(visited("ga", variant="published", n_trials=7)[1]) == 7


class Flat(Algorithm):
    def move(self, slot, draws):
        return draws.scalar()


class Lost(Algorithm):
    def move(self, slot, draws):
        return draws.point() * np.nan


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (-5, 5)}, "a pair .* for each coordinate"),
        ({"bounds": [[-5] * 4, [5] * 4]}, "a pair .* for each coordinate"),
        ({"bounds": []}, "a pair .* for each coordinate"),
        ({"bounds": [(0, 1), (None, 1)]}, "a pair .* for each coordinate"),
        ({"bounds": [(0, 1), (3, 2)]}, r"bounds\[1\] must be finite, and have the low end first"),
        ({"bounds": [(0, np.inf)]}, r"bounds\[0\] must be finite"),
        ({"bounds": [(1, 1)]}, "nothing to search"),
        ({"method": "tpe"}, "Unknown method 'tpe'. Choose from dbo"),
        ({"variant": "best"}, "variant must be one of"),
        ({"n_trials": 0}, "n_trials must be a whole number"),
        ({"n_trials": 1e4}, "n_trials must be a whole number"),
        ({"population_size": 3}, "population_size must be a whole number of at least 4"),
        ({"seed": -1}, "seed must be"),
        ({"f": lambda x: None}, "one number for a point, got None"),
        ({"f": lambda x: x}, "one number for a point"),
        ({"f": np.sum, "vectorized": True}, "a number for each of the .* rows"),
        ({"method": Flat()}, "Flat must return shape"),
        ({"method": Lost()}, r"Lost must return points without NaN, but \d+ of \d+ have one[^[]*$"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"f": bowl, "bounds": BOUNDS} | options)


def test_minimize_needs_no_optuna():
    script = (
        "import sys; sys.modules['optuna'] = None\n"
        "from optuna_swarm import minimize\n"
        "assert minimize(lambda x: abs(x[0] - 1), [(0, 3)], n_trials=500, seed=0).fun < 1e-3"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
