"""Each update rule against a case worked by hand, with the random numbers written out."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from optuna_swarm import SAMPLERS
from optuna_swarm.algorithms.base import Group
from optuna_swarm.algorithms.draws import Box, Draws

BOX = Box(np.array([-10.0, -10.0]), np.array([10.0, 10.0]))
# The mean is (2, 1). Member 1 is the best and member 3 the worst.
POINTS = [[1, 2], [3, -2], [-2, 0], [6, 4]]
SCORES = [2, 1, 3, 4]


class Script:
    """Stands in for a generator: returns the given numbers in turn."""

    def __init__(self, numbers):
        self.numbers = list(numbers)

    def random(self, size=()):
        return np.broadcast_to(self.numbers.pop(0), size).copy()

    def integers(self, *bounds, size):
        return self.random(size)

    standard_normal = standard_cauchy = random


def make(name, variant="published", **constants):
    return SAMPLERS[name](variant=variant, **constants)._settings.algorithm


def started(name, variant="published", iteration=1, iterations=4, **constants):
    algorithm = make(name, variant, **constants)
    algorithm.start(Group(np.array(POINTS, float), [(s,) for s in SCORES]), iterations)
    for _ in range(iteration):
        algorithm.advance()
    return algorithm


def move(algorithm, slot, *numbers, shared=()):
    script = Script(numbers)
    (point,) = algorithm.propose(slot, Draws(BOX, 1, script, lambda key: Script(shared)))
    assert not script.numbers
    return point


def tell(algorithm, slot, point, score):
    algorithm.select(slot, np.array(point, float), (score,))


class TestDungBeetles:
    @pytest.mark.parametrize(
        ("variant", "alpha_draw", "expected"),
        [
            # m + 0.3 |m - w| = (2.5, 2.6), then +-0.1 q with q = (1, 2) or q - mean = (-1, 1)
            ("published", 0.5, [2.6, 2.8]),
            ("published", 0.95, [2.4, 2.4]),
            ("unbiased", 0.5, [2.4, 2.7]),
        ],
    )
    def test_roll(self, variant, alpha_draw, expected):
        assert_allclose(move(started("dbo", variant), 0, alpha_draw, shared=[0.89]), expected)

    @pytest.mark.parametrize(
        ("degrees", "expected"), [(45, [3, 8]), (135, [1, 2]), (90, [2, 5]), (180, [2, 5])]
    )
    def test_dance(self, degrees, expected):
        beetles = started("dbo")
        tell(beetles, 0, [2, 5], 1.5)
        beetles.advance()  # m = (2, 5), q = (1, 2)
        assert_allclose(move(beetles, 0, degrees, shared=[0.91]), expected)

    def test_brood_ball_is_clipped_to_a_sorted_area(self):
        beetles = started("dbo", iteration=3)  # R = 0.5
        tell(beetles, 0, [4, -4], 0)  # the roller becomes c: lo = (2, -2), hi = (6, -6)
        # c + 0.5 (m - lo) + 0.25 (m - hi) = (4, -4) + (0.5, 0) + (-0.75, 1)
        assert_allclose(move(beetles, 1, 0.5, 0.25), [3.75, -3])
        # (4, -4) + 0 + (-3, 4) = (1, 0), outside the area
        assert_allclose(move(beetles, 1, 0, 1), [2, -2])

    def test_unbiased_brood_ball(self):
        # c = m = (3, -2), R |c - mean| = (0.5, 1.5), so m - lo = (0.5, 1.5) = hi - m
        assert_allclose(move(started("dbo", "unbiased", 3), 1, 1, 0.5), [3.25, -1.25])

    @pytest.mark.parametrize(
        ("variant", "expected"),
        [
            # lo = (1.5, -1), hi = (4.5, -3): (-2, 0) + 2 (-3.5, 1) + 0.5 (-6.5, 3)
            ("published", [-12.25, 3.5]),
            # lo = (2.5, -3.5), hi = (3.5, -0.5): (-2, 0) + 2 (-4.5, 3.5) + 0.5 (-5.5, 0.5)
            ("unbiased", [-13.75, 7.25]),
        ],
    )
    def test_small_beetle(self, variant, expected):
        assert_allclose(move(started("dbo", variant, 3), 2, 2, 0.5), expected)

    def test_thief_sees_new_rollers_but_the_old_leader(self):
        beetles = started("dbo")
        tell(beetles, 0, [5, 5], 0)
        tell(beetles, 2, [9, 9], -1)
        # |m - c| + |m - g| = (1, 1) + (3, 6)
        assert_allclose(move(beetles, 3, [1, -2]), [5, -9])

    def test_worst_is_the_latest_position_not_the_memory(self):
        beetles = started("dbo")
        tell(beetles, 1, [-9, 2], 99)
        beetles.advance()
        assert_array_equal(beetles.members.points, POINTS)
        assert_allclose(move(beetles, 0, 0, shared=[0]), [4.1, 2.2])

    def test_roles_at_thirty(self):
        beetles = make("dbo")
        beetles.start(Group(np.zeros((30, 1)), [(0,)] * 30), 1)
        assert (beetles.rollers_end, beetles.brood_end, beetles.small_end) == (6, 12, 19)


# Sorting these picks the first, second and third of the other members.
IN_ORDER = [0.1, 0.2, 0.3]


class TestGoshawks:
    @pytest.mark.parametrize(
        ("variant", "intensity", "expected"),
        [
            ("published", 1, [2, 0]),  # x + 0.5 ((3, -2) - (1, 2))
            ("published", 2, [1.5, -1]),  # x + 0.5 ((3, -2) - (2, 4))
            ("unbiased", 2, [3, -2]),  # x + 0.5 ((0, 0) - 2 (-2, 4))
        ],
    )
    def test_attack_on_better_prey(self, variant, intensity, expected):
        assert_allclose(move(started("ngo", variant), 0, IN_ORDER, intensity, 0.5), expected)

    def test_retreat_from_worse_prey(self):
        assert_allclose(move(started("ngo"), 0, [0.5, 0.1, 0.9], 2, 0.5), [2.5, 3])

    @pytest.mark.parametrize(
        ("variant", "expected"), [("published", [1.01, 1.98]), ("unbiased", [1.2, 1.8])]
    )
    def test_chase(self, variant, expected):
        assert_allclose(move(started("ngo", variant, 3), 1, [1, 0]), expected)  # R = 0.01

    def test_chase_starts_from_an_accepted_attack(self):
        hawks = started("ngo")
        tell(hawks, 0, [5, 5], 2)  # a tie is not accepted
        assert_allclose(move(hawks, 1, 1), [1.02, 2.04])
        tell(hawks, 0, [5, 5], 1.9)
        assert_allclose(move(hawks, 1, 1), [5.1, 5.1])

    def test_perturbation_redraws_the_worst_after_five_iterations(self):
        assert started("ngo", iteration=5, iterations=9, perturbation=True).redrawn_slots == []
        hawks = started("ngo", iteration=6, iterations=9, perturbation=True)
        assert_allclose(move(hawks, 6, [0.25, 1]), [-5, 10])
        tell(hawks, 6, [-5, 10], 99)
        assert_array_equal(hawks.members.points[3], [-5, 10])

    @pytest.mark.parametrize(("iteration", "expected"), [(8, [2.5, 3]), (9, [2.5, 0])])
    def test_shrinking_in_the_last_fifth(self, iteration, expected):
        hawks = started("ngo", iteration=iteration, iterations=10, shrinking=True)
        assert_allclose(move(hawks, 0, [0.5, 0.1, 0.9], 2, 0.5), expected)  # g +- 2


class TestWhales:
    # The draws are for A, C, l, p and the random whales. In the first iteration a = 2.
    def test_encircling(self):
        # A = 0.5, C = 1.5: |C g - x| = (3.5, 5)
        assert_allclose(move(started("woa"), 0, 0.625, 0.75, 0, 0.4, 0), [1.25, -4.5])

    def test_search_takes_each_coordinate_from_another_whale(self):
        # A = -1, C = 0.5, Z = (-2, 4): |C Z - x| = (2, 0)
        assert_allclose(move(started("woa"), 0, 0.25, 0.25, 0, 0.4, [2, 3]), [0, 4])

    def test_spiral(self):
        # s = 0.5: l = 1 - 2.5 * 0.6 = -0.5, and the cosine is -1
        expected = [3 - 2 * math.exp(-0.5), -2 - 4 * math.exp(-0.5)]
        assert_allclose(move(started("woa", iteration=3), 0, 1, 0, 0.6, 0.5, 0), expected)

    def test_unbiased_draws_per_coordinate_and_measures_from_the_anchor(self):
        # A = (0.5, -0.5), C = (1.5, 1), o = (5, 0): |C (g - o) - (x - o)| = (1, 4)
        numbers = [0.625, 0.375], [0.75, 0.5], 0, 0.4, 0, [0.75, 0.5]
        assert_allclose(move(started("woa", "unbiased"), 0, *numbers), [2.5, 0])

    def test_whales_always_move_and_the_leader_is_kept(self):
        whales = started("woa")
        tell(whales, 1, [7, 7], 99)
        whales.advance()
        assert_array_equal(whales.members.points[1], [7, 7])
        assert_array_equal(whales.leader, [3, -2])


class TestCulturalWhales:
    def culture(self, iteration=1):
        return started("cwoa", iteration=iteration, acceptance_rate=0.5)

    def test_source_sizes(self):
        assert make("cwoa").slots(100) == 130
        assert_array_equal(self.culture().beliefs.points, [[3, -2], [1, 2]])

    def test_a_large_step_searches_whatever_the_coin(self):
        assert_allclose(move(self.culture(), 0, 0.25, 0.25, 0, 0.9, [2, 3]), [0, 4])

    def test_non_uniform_mutation(self):
        # Only the forced second coordinate moves, towards 10, by 1 - u^(0.75^2) = 0.5.
        u = 0.5 ** (1 / 0.5625)
        assert_allclose(move(self.culture(2), 4, 0.41, 1, 0.9, u), [3, 4])

    def test_cauchy_mutation(self):
        # The beliefs span (2, 4).
        assert_allclose(move(self.culture(3), 5, 0.49, 0, [5, -10]), [2, -2])

    def test_accept_every_third_and_influence_every_fourth_iteration(self):
        culture = self.culture()
        tell(culture, 2, [8, 8], 0.5)
        tell(culture, 4, [7, 7], 0.1)
        tell(culture, 5, [9, 9], 2)  # not better
        culture.advance()
        assert_array_equal(culture.beliefs.points, [[7, 7], [1, 2]])
        culture.advance()
        assert_array_equal(culture.beliefs.points, [[7, 7], [8, 8]])
        culture.advance()
        assert_array_equal(culture.leader, [8, 8])
        culture.advance()
        assert_array_equal(culture.members.points[3], [7, 7])
        assert_array_equal(culture.leader, [7, 7])


class TestAdaptiveEvolution:
    # At s = 0.5, F = 0.65 and CR = 0.6. The donors are members 2, 3 and 1.
    DONORS = (0.3, 0.1, 0.2)

    def test_rand_1(self):
        # (-2, 0) + 0.65 (3, 6)
        point = move(started("acode", iteration=3), 0, self.DONORS, 0.5, 0.59, 0)
        assert_allclose(point, [-0.05, 3.9])

    def test_best_1_with_only_the_forced_coordinate(self):
        point = move(started("acode", iteration=3), 0, self.DONORS, 0.49, 0.61, 1)
        assert_allclose(point, [1, 1.9])

    def test_restart_counts_setbacks_and_spares_the_best(self):
        evolution = started("acode", restart_after=2)
        for score in (2, 1.5, 9):  # a tie is accepted yet counted; a gain clears nothing
            tell(evolution, 0, [score, 0], score)
            assert evolution.members.points[0, 0] == (1.5 if score == 9 else score)
            tell(evolution, 1, [0, 0], 9)
            evolution.advance()
        assert evolution.restarting == [True, False, False, False]
        assert_allclose(move(evolution, 0, [0, 0.75]), [-10, 5])
        tell(evolution, 0, [-10, 5], 99)
        evolution.advance()
        assert_array_equal(evolution.members.points[0], [-10, 5])
        assert not any(evolution.restarting)


class TestBaselines:
    def test_de_uses_the_previous_generation(self):
        evolution = started("de")
        tell(evolution, 1, [9, 9], 0)
        # (3, -2) + 0.5 ((-2, 0) - (6, 4))
        assert_allclose(move(evolution, 0, IN_ORDER, [0.89, 0.91], 0), [-1, 2])

    def test_pso_stops_at_a_wall_and_limits_its_speed(self):
        swarm = started("pso", inertia=0.5, cognitive_weight=1, social_weight=2)
        tell(swarm, 0, [10, 4], 9)  # v = (9, 2), of which the first is lost at the wall
        swarm.advance()
        # (0, 1) + 0.5 (-9, -2) + 0.5 (-7, -6)
        assert_allclose(move(swarm, 0, 0.5, 0.25), [2, 1])
        assert_allclose(move(swarm, 0, 1, 1), [0, -6])

    def test_gwo_averages_three_pulls(self):
        # A = 1, C = 1, x = (6, 4): the pulls are (0, -8), (-4, 0) and (-10, -4).
        assert_allclose(move(started("gwo"), 3, *[0.75, 0.5] * 3), [-14 / 3, -4])

    def test_gwo_keeps_the_three_best_so_far(self):
        wolves = started("gwo")
        tell(wolves, 1, [7, 7], 9)
        tell(wolves, 3, [8, 8], 0)
        wolves.advance()
        assert sorted(wolves.leaders.scores) == [(0,), (1,), (2,)]

    def test_ga_siblings_share_parents(self):
        # The tournaments give a = (1, 2) and b = (3, -2); the shift is 0.25 (2, -4).
        pair = [[[3, 0], [1, 2]], 0.39, 0.25]
        assert_allclose(move(started("ga"), 0, 0.5, 0, shared=pair), [1.5, 1])
        assert_allclose(move(started("ga"), 1, [0.5, 0.04], 1, shared=pair), [2.5, 10])

    def test_ga_keeps_one_elite(self):
        population = started("ga")
        for slot in range(4):
            tell(population, slot, [slot, slot], 10 + slot)
        population.advance()
        assert_array_equal(population.members.points, [[0, 0], [1, 1], [2, 2], [3, -2]])


def trajectory(name, variant, shift):
    """Every point of a short run on a sphere, with the box and the optimum shifted together."""
    rng = np.random.default_rng(0)
    box = Box(np.full(3, shift - 5.0), np.full(3, shift + 5.0))

    def score(point):
        return (round(float(np.sum((point - shift - 1) ** 2)), 6),)

    points = box.low + 10 * rng.random((10, 3))
    algorithm, visited = make(name, variant), []
    algorithm.start(Group(points, [score(point) for point in points]), 6)
    for iteration in range(6):
        algorithm.advance()
        for slot in range(algorithm.slots(10)):
            draws = Draws(box, 3, rng, lambda key, t=iteration: np.random.default_rng([t, key]))
            candidates = algorithm.propose(slot, draws)
            assert candidates.shape == (3, 3)
            visited.append(box.clip(candidates[0]))
            algorithm.select(slot, visited[-1], score(visited[-1]))
    return np.array(visited) - shift


@pytest.mark.parametrize("variant", ["published", "unbiased"])
@pytest.mark.parametrize("name", SAMPLERS)
def test_only_published_rules_depend_on_where_zero_is(name, variant):
    is_biased = variant == "published" and name in ("dbo", "ngo", "woa", "cwoa", "gwo")
    same = np.allclose(trajectory(name, variant, 0), trajectory(name, variant, 32), atol=1e-8)
    assert same != is_biased
