"""Studies with several objectives."""

import math

import moocore
import numpy as np
import optuna
import pytest
from numpy.testing import assert_array_equal

from examples.own_algorithm import Jaya
from optuna_swarm import BatchedSQLiteStorage, SwarmSampler
from optuna_swarm.guide.archive import Archive, Observation, stack_losses
from optuna_swarm.guide.pareto import Front, count_dominators
from tests.swarm.studies import GUIDED, UNBIASED, make, mixed, points, record, sphere, two_samplers

CORNERS = np.array([[2, 2, 1, -1], [-1, 3, 1, 1], [2, 0, -2, 1], [0, 0, 3, 3]])


def distances(trial, n_objectives=2):
    """The front is the simplex between the corners."""
    x = np.array([trial.suggest_float(f"x{i}", -5, 5) for i in range(4)])
    return np.linalg.norm(x - CORNERS[:n_objectives], axis=1).tolist()


def run(sampler, objective, budget, directions=("minimize",) * 2, **options):
    sampler = make(sampler, seed=0) if isinstance(sampler, str) else sampler
    study = optuna.create_study(sampler=sampler, directions=[*directions])
    study.optimize(objective, budget, **options)
    return study


def volume(study):
    return moocore.hypervolume([trial.values for trial in study.best_trials], ref=5)


# The two corners are sqrt(14) apart, and the front is the line on which the losses sum to that.
BEST_VOLUME = 25 - 14 / 2


def test_dominators_equal_the_slow_loop():
    losses = np.random.default_rng(0).integers(4, size=(60, 3)).astype(float)
    slow = [sum((b <= a).all() and (b < a).any() for b in losses) for a in losses]
    assert_array_equal(count_dominators(losses, losses), slow)


@pytest.mark.parametrize("m", [2, 3, 4])
def test_rays_measure_the_hypervolume(m):
    rng = np.random.default_rng(0)
    front = Front(losses := rng.random((30, m)) * 10.0 ** np.arange(m))
    reach = front.reach(losses, front.rays(100_000, rng)).max(axis=0).clip(0)
    orthant = math.pi ** (m / 2) / math.gamma(m / 2 + 1) / 2**m  # its share of the unit ball
    exact = moocore.hypervolume(front.scaled(front.losses), ref=1 + 0.7 / (m - 1) ** 2)
    assert orthant * np.mean(reach**m) == pytest.approx(exact, rel=0.01)


def test_a_full_archive_keeps_the_ends_of_the_front_and_leaves_no_gap():
    archive, places = Archive(), np.random.default_rng(0).random(1000) ** 2
    for number, x in enumerate(places):
        archive.add(Observation((0, 0), number, np.zeros(1), {}, (x, 1 - x)))
    kept = np.sort(stack_losses(archive.best)[:, 0])
    assert (len(kept), kept[0], kept[-1]) == (100, places.min(), places.max())
    assert np.diff(kept).max() < 0.03


@pytest.mark.parametrize("name", GUIDED)
def test_the_guided_samplers_find_the_front(name):
    assert 0.93 * BEST_VOLUME < volume(run(name, distances, 120)) < BEST_VOLUME


@pytest.mark.parametrize("name", [*UNBIASED, "dbo published", "own"])
def test_every_rule_closes_most_of_the_gap_that_random_search_leaves(name):
    sampler = SwarmSampler(Jaya(), seed=0, variant="unbiased") if name == "own" else name
    ours, random = (volume(run(each, distances, 500)) for each in (sampler, "random"))
    assert BEST_VOLUME - ours < 0.7 * (BEST_VOLUME - random)


@pytest.mark.parametrize("m", [3, 4])
def test_more_objectives_beat_nsga2_with_thrice_the_trials(m):
    ours, theirs = (
        volume(run(sampler, lambda trial: distances(trial, m), budget, ["minimize"] * m))
        for sampler, budget in (("dbo", 100), (optuna.samplers.NSGAIISampler(seed=0), 300))
    )
    assert ours > theirs


def test_losses_that_are_zero_along_the_bounds_do_not_draw_the_search_there():
    def octant(trial):
        """The front is an eighth of the unit sphere."""
        a, b = (trial.suggest_float(name, 0, math.pi / 2) for name in "ab")
        radius = 1 + sphere(trial, 3) / 50
        return [
            radius * math.cos(a) * math.cos(b),
            radius * math.cos(a) * math.sin(b),
            radius * math.sin(a),
        ]

    def near_volume(name):
        study = run(name, octant, 100, ["minimize"] * 3)
        return moocore.hypervolume([trial.values for trial in study.trials], ref=1.1)

    assert np.median([near_volume(name) for name in GUIDED]) > 1.3 * near_volume("random")


@two_samplers
def test_directions_and_scales_do_not_matter(name):
    def mirrored(trial):
        first, second = distances(trial)
        return first, -second * 2.0**900

    assert record(run(name, mirrored, 60, ["minimize", "maximize"])) == record(
        run(name, distances, 60)
    )


def troubled(trial):
    trial.report = lambda *_: None  # Optuna has no intermediate values with several objectives.
    first, second = mixed(trial), sphere(trial, 2, -1)
    trial.set_constraint("left", trial.params["x0"] - 1)
    return first, math.inf if trial.number % 13 == 8 else second


@pytest.mark.parametrize("name", ["dbo", "cwoa", "ngo unbiased"])
def test_a_resumed_study_equals_an_unbroken_one(name, tmp_path):
    options = {"study_name": "s", "directions": ["minimize", "maximize"], "load_if_exists": True}
    for _ in range(4):
        with BatchedSQLiteStorage(tmp_path / "s.db") as storage:
            resumed = optuna.create_study(storage=storage, sampler=make(name, seed=0), **options)
            resumed.optimize(troubled, 29)
            found = record(resumed)
    assert found == record(run(name, troubled, 116, options["directions"]))


@two_samplers
def test_a_front_on_the_edge_of_a_small_feasible_region(name):
    def objective(trial):
        x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
        trial.set_constraint("disc", (x - 3) ** 2 + (y - 3) ** 2 - 1)
        return x, y

    # A quarter of the disc, and the three squares between it and (5, 5).
    assert 0.93 < volume(run(name, objective, 250)) / (math.pi / 4 + 8) < 1


@two_samplers
def test_threads_and_a_constant_objective(name):
    study = run(name, lambda trial: (sphere(trial, 2), 1.0), 150, n_jobs=4)
    assert len(set(points(study))) == 150
    assert study.best_trials[0].values[0] < 0.05
