"""What a subclass can replace: moves, the first population, and values carried to selection."""

import inspect
import re

import numpy as np
import optuna
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optuna_swarm
from optuna_swarm import SAMPLERS, Algorithm, DungBeetles, SwarmSampler, minimize
from optuna_swarm.algorithms.registry import ALGORITHMS
from tests.environment import ROOT

BOUNDS = [(-5, 5)] * 3
MOVES = {
    "DungBeetles": ["roll", "dance", "breed", "forage", "steal"],
    "Goshawks": ["attack", "chase"],
    "Whales": ["encircle", "spiral"],
    "CulturalWhales": ["encircle", "spiral", "mutate_early", "mutate_late"],
    "AdaptiveEvolution": ["mutate", "cross", "restart"],
}


def objective(trial):
    return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xyz")


def points(study):
    return np.array([[trial.params[name] for name in "xyz"] for trial in study.trials])


def through_a_study(algorithm, n_trials, **options):
    study = optuna.create_study(sampler=SwarmSampler(algorithm, n_trials=n_trials, **options))
    study.optimize(objective, n_trials)
    return points(study)


def through_minimize(algorithm, n_trials, **options):
    seen = []
    options |= {"n_trials": n_trials, "vectorized": True}
    minimize(lambda x: seen.extend(x) or ((x - 1) ** 2).sum(1), BOUNDS, algorithm, **options)
    return np.array(seen)


DRIVERS = pytest.mark.parametrize("drive", [through_a_study, through_minimize])


@pytest.mark.parametrize("name", SAMPLERS)
def test_an_algorithm_has_its_samplers_defaults(name):
    _, _, _, _, *constants = inspect.signature(SAMPLERS[name]).parameters.values()
    assert vars(ALGORITHMS[name]()) == {constant.name: constant.default for constant in constants}


@DRIVERS
@pytest.mark.parametrize(("kind", "move"), [(k, move) for k in MOVES for move in MOVES[k]])
def test_each_move_can_be_replaced(kind, move, drive):
    def marked(self, *arguments):
        return np.full(arguments[-1].shape, 3.21)

    subclass = type("Marked", (getattr(optuna_swarm, kind),), {move: marked})
    own = subclass(restart_after=2) if move == "restart" else subclass()
    assert (drive(own, 200, variant="published", population_size=5, seed=1) == 3.21).any()


@DRIVERS
def test_confine_sees_every_move(drive):
    class Positive(DungBeetles):
        def confine(self, points, box):
            return np.abs(points)

    visited = drive(Positive(), 100, variant="published", population_size=10, seed=0)
    assert visited[:10].min() < 0 <= visited[10:].min()


class Opposed(DungBeetles):
    """The second half of the first population mirrors the first half."""

    def first_population(self, draws):
        half = draws.vector()[: draws.count // 2]
        return np.concatenate([half, 1 - half])


@DRIVERS
@pytest.mark.parametrize("variant", ["published", "unbiased"])
def test_the_first_population_is_the_hooks(drive, variant):
    first = drive(Opposed(), 40, variant=variant, population_size=10, seed=0)[:10]
    # A study draws its very first trial before it knows the parameters.
    known = int(drive is through_a_study)
    assert_allclose(first[known:5], -first[5 + known :], atol=1e-12)


def test_trials_asked_before_any_result_come_from_the_hook_too():
    study = optuna.create_study(sampler=SwarmSampler(Opposed(), population_size=10, seed=0))
    for trial in [study.ask() for _ in range(10)]:
        objective(trial)
    assert_allclose(points(study)[:5], -points(study)[5:], atol=1e-12)
    assert len(np.unique(points(study))) == 30


@DRIVERS
def test_a_first_population_in_the_wrong_units_is_refused(drive):
    class InUnits(DungBeetles):
        def first_population(self, draws):
            return 10 * draws.vector() - 5

    with pytest.raises(ValueError, match="shares of each range"):
        drive(InUnits(), 40, seed=0)


def test_a_latin_hypercube_without_a_study():
    hawks = optuna_swarm.Goshawks(latin_hypercube=True)
    first = through_minimize(hawks, 100, population_size=10, seed=0)[:10]
    assert_array_equal(np.sort(np.floor(first + 5), axis=0), np.indices((10, 3))[0])


class Adaptive(Algorithm):
    """Remembers the step size that last succeeded, as SHADE remembers its F."""

    def start(self, members, iterations):
        super().start(members, iterations)
        self.scale = 0.3

    def move(self, slot, draws):
        scale = self.scale * np.exp(draws.rng.normal(0, 0.3, (draws.count, 1)))
        point = draws.box.clip(self.leader + scale * draws.rng.standard_normal(draws.shape))
        draws.carry(scale=scale, point=point, slot=slot, generation=self.iteration)
        return point

    def select(self, slot, point, score):
        if self.carried:
            assert (self.carried["slot"], self.carried["generation"]) == (slot, self.iteration)
            assert type(self.carried["scale"]) is float and self.carried["point"].shape == (3,)
            assert self.guided or np.allclose(self.carried["point"], point)
            if score < self.members.scores[slot]:
                self.scale = self.carried["scale"]
        super().select(slot, point, score)


@DRIVERS
@pytest.mark.parametrize("variant", ["published", "unbiased", "guided"])
def test_a_carried_value_reaches_its_own_selection(drive, variant):
    class Forgetful(Adaptive):
        select = Algorithm.select

    options = {"variant": variant, "population_size": 5, "seed": 0}
    assert (drive(Adaptive(), 30, **options) != drive(Forgetful(), 30, **options)).any()


def test_the_guide_carries_the_value_of_the_candidate_that_it_picked():
    class Tagged(Algorithm):
        def move(self, slot, draws):
            draws.carry(point=(point := draws.point()))
            return point

    study = optuna.create_study(sampler=SwarmSampler(Tagged(), population_size=5, seed=0))
    study.optimize(objective, 25)
    carried = [trial.system_attrs["optuna_swarm:carried"]["point"] for trial in study.trials[5:]]
    # The guide varies a move, so the point only leans towards the one that was drawn.
    assert len(np.unique(carried, axis=0)) == 20
    assert np.corrcoef(np.ravel(carried), np.ravel(points(study)[5:] - 1))[0, 1] > 0


@pytest.mark.parametrize("variant", ["unbiased", "guided"])
def test_a_rule_that_carries_values_resumes_exactly(variant, tmp_path):
    options = {"variant": variant, "population_size": 5, "seed": 0}
    for n_trials in (12, 1, 17):
        study = optuna.create_study(
            sampler=SwarmSampler(Adaptive(), n_trials=30, **options),
            storage=f"sqlite:///{tmp_path}/study.db",
            study_name="study",
            load_if_exists=True,
        )
        study.optimize(objective, n_trials)
    assert_array_equal(points(study), through_a_study(Adaptive(), 30, **options))
    study.enqueue_trial({"x": 0, "y": 0, "z": 0})
    study.optimize(objective, 3)


@pytest.mark.parametrize("value", ["text", np.zeros(77)])
def test_only_numbers_by_candidate_can_be_carried(value):
    class Careless(Algorithm):
        def move(self, slot, draws):
            draws.carry(value=value)
            return draws.point()

    with pytest.raises(ValueError, match=r"carry\(value=...\) takes a number"):
        through_minimize(Careless(), 50)


def test_an_algorithm_needs_a_rule():
    with pytest.raises(TypeError, match="needs a method move or propose"):
        SwarmSampler(Algorithm())


def opposite_start():
    """The class as the manual gives it."""
    manual, names = (ROOT / "docs/extending.md").read_text("utf-8"), {"Algorithm": Algorithm}
    exec(re.search(r"class OppositeStart.*?\n\n\n", manual, re.DOTALL)[0], names)
    return names["OppositeStart"]


@DRIVERS
@pytest.mark.parametrize("variant", ["published", "unbiased"])
@pytest.mark.parametrize("kind", MOVES)
def test_the_manuals_opposite_start_keeps_the_better_of_each_pair(kind, variant, drive):
    kept = []

    class Watched(opposite_start(), getattr(optuna_swarm, kind)):
        def advance(self):
            kept.append(self.members.points.copy())
            super().advance()

    visited = drive(Watched(), 30, variant=variant, population_size=8, seed=0)
    first = visited[:8]
    # Each opposite is evaluated exactly once.
    assert np.isclose(visited[:, None], -first).all(axis=2).sum(axis=0).tolist() == [1] * 8
    better = np.minimum(((first - 1) ** 2).sum(1), ((-first - 1) ** 2).sum(1))
    assert (((kept[1] - 1) ** 2).sum(1) <= better + 1e-9).all()


@DRIVERS
@pytest.mark.parametrize("variant", ["published", "guided"])
@pytest.mark.parametrize("kind", MOVES)
def test_a_further_slot_starts_from_the_leader_and_may_give_one_point(kind, variant, drive):
    base, selected = getattr(optuna_swarm, kind), []
    extra = base().slots(4)

    class Further(base):
        def slots(self, size):
            return super().slots(size) + 1

        def move_for(self, slot):
            return (lambda *_: np.full(3, 3.21)) if slot == extra else super().move_for(slot)

        def select(self, slot, point, score):
            if slot < extra:
                return super().select(slot, point, score)
            assert_array_equal(self.position(slot), self.leader)
            return selected.append(point)

    drive(Further(), 18, variant=variant, population_size=4, seed=0)
    assert selected and (variant == "guided" or (np.array(selected) == 3.21).all())


@pytest.mark.parametrize(
    ("slip", "hook"), [("first_populaton", "first_population"), ("steel", "steal")]
)
def test_a_near_miss_of_a_hook_is_warned_of(slip, hook):
    slipped = type("Slipped", (DungBeetles,), {slip: lambda self, *arguments: None})
    with pytest.warns(UserWarning, match=f"Slipped.{slip} .* mean {hook}") as caught:
        SwarmSampler(slipped())
    assert caught[0].filename == __file__


def test_a_helper_may_have_a_name_like_a_hooks(recwarn):
    class Helped(DungBeetles):
        def steal(self, slot, draws):
            return self.rolls(draws)

        def rolls(self, draws):
            return draws.point()

    SwarmSampler(Helped())
    assert not recwarn


@pytest.mark.parametrize(
    ("kind", "name"), [("Whales", "convergence_factor"), ("DungBeetles", "area_size")]
)
def test_a_property_written_as_a_method_is_refused(kind, name):
    plain = type("Plain", (getattr(optuna_swarm, kind),), {name: lambda self: 1.0})
    with pytest.raises(TypeError, match=f"Plain.{name} .* @property"):
        through_minimize(plain(), 50)
