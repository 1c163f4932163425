"""Every sampler must search well wherever users take it. Random search is the yardstick."""

import math
import statistics
from functools import cache

import numpy as np
import optuna
import pytest

from tests.swarm.studies import (
    GUIDED,
    UNBIASED,
    every_sampler,
    make,
    new_study,
    points,
    record,
    run,
    sphere,
    typical_best,
)

COSTS = np.random.default_rng(0).permuted(np.tile(np.arange(20), (4, 1)), axis=1)


def shuffled_order(trial):
    order = np.random.default_rng(trial.number).permutation(4)
    return sum((trial.suggest_float(f"x{i}", -5, 5) - 1.7) ** 2 for i in order)


def kinked(trial):
    return sum(abs(trial.suggest_float(f"x{i}", -5, 5) - 1.7) for i in range(10))


def all_kinds(trial):
    return (
        abs(math.log10(trial.suggest_float("log", 1e-6, 1e2, log=True)) + 4)
        + abs(trial.suggest_int("int", -20, 20) - 11) / 5
        + abs(math.log2(trial.suggest_int("log-int", 1, 1024, log=True)) - 3)
        + abs(trial.suggest_float("stepped", 0, 5, step=0.25) - 3.5)
        + (trial.suggest_categorical("choice", list("abcd")) != "c")
        + trial.suggest_float("single", 0, 0)
    )


def categories(trial):
    return float(sum(COSTS[i, trial.suggest_categorical(f"c{i}", range(20))] for i in range(4)))


def switches(trial):
    return sum(trial.suggest_categorical(f"b{i}", [False, True]) != (i % 3 == 0) for i in range(30))


def conditional(trial):
    branch = trial.suggest_categorical("branch", ["a", "b"])
    centre = {"a": -2, "b": 3}[branch]
    return sum((trial.suggest_float(f"{branch}{i}", -5, 5) - centre) ** 2 for i in range(3))


def unreliable(trial):
    value = sphere(trial)
    if trial.number % 14 == 3:
        raise optuna.TrialPruned
    return math.nan if trial.number % 14 == 10 else value


def sometimes_infinite(trial):
    value = sphere(trial)
    return math.inf if trial.params["x0"] < -1 else value


@pytest.mark.parametrize(
    "objective",
    [
        sphere,
        shuffled_order,
        all_kinds,
        categories,
        switches,
        conditional,
        unreliable,
        sometimes_infinite,
    ],
)
@every_sampler
@pytest.mark.slow
def test_beats_random_search(name, objective):
    assert typical_best(name, objective, 200) < 0.5 * random_best(objective)


@cache
def random_best(objective):
    return typical_best("random", objective, 200)


@pytest.mark.parametrize(
    "transform", [lambda v: v - 1e3, lambda v: v * 1e300, lambda v: v * 1e-300]
)
@pytest.mark.parametrize("name", UNBIASED)
def test_only_the_order_of_values_matters(name, transform):
    moved = run(name, lambda trial: transform(sphere(trial)), 60)
    assert record(moved) == record(run(name, sphere, 60))


@every_sampler
def test_maximising_mirrors_minimising(name):
    mirrored = run(name, lambda trial: -unreliable(trial), 80, direction="maximize")
    assert record(mirrored) == record(run(name, unreliable, 80))


@every_sampler
def test_noise_and_plateaus(name):
    noise = np.random.default_rng(0)
    noisy = run(name, lambda trial: sphere(trial) + noise.normal(), 300, n_trials=300)
    assert sphere(noisy.best_trial) < 4
    assert len(set(points(run(name, lambda trial: 0 * sphere(trial), 150)))) == 150


@pytest.mark.parametrize("centre", [5, -9])
@every_sampler
def test_an_optimum_at_or_beyond_a_corner_is_reached(name, centre):
    study = run(name, lambda trial: sphere(trial, 2, centre), 300)
    assert all(abs(value) <= 5 for point in points(study) for _, value in point)
    assert list(study.best_params.values()) == pytest.approx([np.clip(centre, -5, 5)] * 2, abs=0.1)
    assert len(set(points(study))) == 300


@pytest.mark.parametrize(
    ("suggest", "ends"),
    [
        (lambda trial: trial.suggest_float("x", 1e-4, 10, log=True), (1e-4, 10)),
        (lambda trial: trial.suggest_int("x", 1, 300, log=True), (1, 300)),
        (lambda trial: trial.suggest_int("x", -60, 90, step=3), (-60, 90)),
        (lambda trial: trial.suggest_float("x", 0.1, 7.7, step=0.1), (0.1, 7.7)),
    ],
)
@every_sampler
def test_one_parameter_reaches_both_ends(name, suggest, ends):
    found = [run(name, suggest, 120, direction=d).best_value for d in ("minimize", "maximize")]
    assert found == pytest.approx(ends, rel=0.02)


@every_sampler
@pytest.mark.slow
def test_moving_the_optimum_off_the_origin_changes_little(name):
    centred, moved = (
        typical_best(name, lambda trial, c=centre: sphere(trial, 6, c), 300, n_trials=300)
        for centre in (0, 2.5)
    )
    assert moved < 30 * centred


@pytest.mark.parametrize("name", ["dbo", "ngo", "woa", "gwo"])
def test_published_rules_are_drawn_to_the_parameters_own_zero(name):
    def error(trial, exponent):
        values = (trial.suggest_float(f"x{i}", 1e-3, 1e7, log=True) for i in range(6))
        return sum((math.log10(value) - exponent) ** 2 for value in values)

    options = {"variant": "published", "population_size": 10, "n_trials": 500}
    at_zero, at_centre = (
        typical_best(name, lambda t, e=e: error(t, e), 500, **options) for e in (0, 2)
    )
    assert at_zero < at_centre / 30


@every_sampler
def test_a_failing_region_is_left(name):
    study = run(
        name,
        lambda t: sphere(t) if t.suggest_float("x0", -5, 5) > 0 else math.nan,
        200,
        n_trials=200,
    )
    assert sum(trial.value is None for trial in study.trials[100:]) < 20


@every_sampler
def test_constraints(name):
    def objective(trial, limit):
        value = sphere(trial, 2)
        trial.set_constraint("sum", trial.params["x0"] + trial.params["x1"] - limit)
        return value

    # The nearest feasible point to (1.7, 1.7) is (-3, -3), and 8% of the box is feasible.
    assert typical_best(name, lambda t: objective(t, -6), 250) < 1.05 * 2 * 4.7**2
    hopeless = run(name, lambda t: objective(t, -20), 250)
    assert min(trial.constraints["sum"] for trial in hopeless.trials) < 10.2


@pytest.mark.parametrize("n_trials", [None, 3, 60])
@every_sampler
@pytest.mark.slow
def test_the_search_goes_on_past_any_budget(name, n_trials):
    studies = [run(name, kinked, 500, n_trials=n_trials, seed=seed) for seed in range(3)]
    gains = [min(t.value for t in s.get_trials(False)[:100]) / s.best_value for s in studies]
    assert statistics.median(gains) > 2


@every_sampler
def test_a_wider_bound_and_a_new_parameter_are_searched(name):
    def wider(trial):
        x, n = trial.suggest_float("x", -5, 20), trial.suggest_int("n", 0, 3)
        return (x - 12) ** 2 + (trial.suggest_float("y", -5, 5) - 2) ** 2 + n

    def best(name, seed):
        study = run(
            name,
            lambda t: 200 - t.suggest_float("x", -5, 5) + t.suggest_int("n", 0, 3),
            40,
            seed=seed,
        )
        study.optimize(wider, n_trials=300)
        return study.best_value

    ours, random = (statistics.median(best(n, seed) for seed in range(3)) for n in (name, "random"))
    assert ours < random / 2


@pytest.mark.parametrize("is_conditional", [False, True])
@every_sampler
def test_a_grid_is_exhausted_before_any_repeat(name, is_conditional):
    def objective(trial):
        value = trial.suggest_int("a", 0, 4) + trial.suggest_float("b", 0, 1, step=0.5)
        if trial.suggest_categorical("c", [0, 1]) or not is_conditional:
            value += trial.suggest_int("d", 1, 2)
        return value

    size = 45 if is_conditional else 60
    study = new_study(name)
    study.optimize(objective, n_trials=size + 30)
    assert len(set(points(study)[:size])) == size


def constrained_in_one_branch(trial):
    """The best value is 0, and that of the constrained branch is 12.7."""
    value = sphere(trial, 2)
    if trial.suggest_categorical("device", ["gpu", "cpu"]) == "cpu":
        return value
    trial.set_constraint("memory", trial.params["x0"] + 2)
    return value - 1


def constrained_at_first(trial):
    value = sphere(trial, 2)
    if trial.number < 30:
        trial.set_constraint("sum", trial.params["x0"] + trial.params["x1"])
    return value


def best_choice_fails(trial, until=30):
    kind, value = trial.suggest_categorical("kind", ["a", "b", "c"]), sphere(trial, 2)
    return value + 5 if kind != "c" else math.nan if trial.number < until else value


def best_region_fails(trial):
    value = sphere(trial, 2)
    return math.nan if trial.params["x0"] > 0 and trial.number < 30 else value


PASSING_SETBACKS = pytest.mark.parametrize(
    "objective",
    [constrained_in_one_branch, constrained_at_first, best_choice_fails, best_region_fails],
)


@PASSING_SETBACKS
@pytest.mark.parametrize(("seed", "name"), [*enumerate(GUIDED)])
def test_a_setback_keeps_no_search_from_where_it_does_not_hold(objective, name, seed):
    assert run(name, objective, 80, seed=seed).best_value < 0.01


@PASSING_SETBACKS
def test_passing_setbacks_resume_exactly(objective):
    resumed = new_study("dbo")
    for _ in range(5):
        resumed.optimize(objective, 13)
        resumed.sampler = make("dbo")
    assert record(resumed) == record(run("dbo", objective, 65))


def test_a_choice_that_always_fails_is_retried_seldom():
    study = run("dbo", lambda trial: best_choice_fails(trial, math.inf), 100, n_trials=100)
    # Random search would lose a third of these trials.
    assert 1 <= sum(trial.value is None for trial in study.trials[20:]) <= 8
