"""Everything else that Optuna lets a user do to a sampler."""

import json
import math
from collections import Counter

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna_integration import OptunaSearchCV
from sklearn.base import BaseEstimator

from examples.own_algorithm import Jaya
from optuna_swarm import DBOSampler, EarlyStopping, NGOSampler, SwarmSampler
from optuna_swarm.visualization import plot_convergence
from tests.swarm.studies import (
    make,
    mixed,
    new_study,
    points,
    record,
    run,
    sphere,
    two_samplers,
    typical_best,
)

SPACE = {f"x{i}": FloatDistribution(-5, 5) for i in range(4)}


def generations(study):
    return Counter(trial.user_attrs["generation"] for trial in study.trials)


@pytest.mark.parametrize(
    ("name", "first", "later"),
    [("dbo", 30, 30), ("ngo", 20, 40), ("woa", 30, 30), ("cwoa", 100, 130), ("acode", 20, 20)],
)
def test_generations_have_the_sources_sizes(name, first, later):
    total = first + 2 * later
    study = run(name, sphere, total, variant="published", n_trials=total)
    assert generations(study) == {0: first, 1: later, 2: later}


def test_generations_count_on_through_cycles():
    study = run("dbo", sphere, 400, n_trials=50)
    numbers = [trial.user_attrs["generation"] for trial in study.trials]
    assert set(np.diff(numbers)) == {0, 1}
    assert study.ask().user_attrs["generation"] >= numbers[-1]


@pytest.mark.parametrize(
    "options", [{"population_size": 12}, {"variant": "published"}, {"n_trials": 500}]
)
def test_latin_hypercube_start(options):
    study = optuna.create_study(sampler=NGOSampler(latin_hypercube=True, **options))
    batch = [study.ask(SPACE) for _ in range(8)]
    for trial in batch:
        study.tell(trial, sphere(trial))
    study.optimize(sphere, n_trials=20)
    size = generations(study)[0]
    for name in SPACE:
        strata = [int((trial.params[name] + 5) / 10 * size) for trial in study.trials[:size]]
        assert sorted(strata) == list(range(size))


@two_samplers
def test_known_parameters_never_fall_back_to_independent_sampling(name, monkeypatch):
    study = run(name, mixed, 30)
    monkeypatch.delattr(SwarmSampler, "sample_independent")
    monkeypatch.setattr(optuna.samplers.BaseSampler, "sample_independent", None)
    study.optimize(mixed, n_trials=200)
    assert {type(trial.params["depth"]) for trial in study.trials} == {int}


@two_samplers
def test_a_range_that_depends_on_another_parameter(name):
    def objective(trial):
        a = trial.suggest_float("a", 1, 10)
        b = trial.suggest_float("b", 0, a)
        assert 0 <= b <= a
        return (a - 7) ** 2 + (b - 3) ** 2

    assert typical_best(name, objective, 200) < typical_best("random", objective, 200) / 2


@pytest.mark.parametrize(
    "pruner", [optuna.pruners.MedianPruner, lambda: optuna.pruners.HyperbandPruner(1, 9)]
)
@two_samplers
def test_pruners(name, pruner):
    def objective(trial):
        value = sphere(trial)
        for step in range(9):
            trial.report(value + 1 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    ours, random = (run(each, objective, 200, pruner=pruner()) for each in (name, "random"))
    assert ours.get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert ours.best_value < random.best_value / 2


@two_samplers
def test_partial_fixed_sampler(name):
    study = run(name, sphere, 10)
    study.sampler = optuna.samplers.PartialFixedSampler({"x0": 1.7}, study.sampler)
    study.optimize(sphere, n_trials=200)
    assert {trial.params["x0"] for trial in study.trials[10:]} == {1.7}
    assert study.best_value < typical_best("random", lambda t: sphere(t, 3), 200) / 2


class Bowl(BaseEstimator):
    def __init__(self, x0=0, x1=0, x2=0, x3=0):
        self.x0, self.x1, self.x2, self.x3 = x0, x1, x2, x3

    def fit(self, X, y=None):
        return self

    def score(self, X, y=None):
        return -sphere(optuna.trial.FixedTrial(self.get_params()))


@two_samplers
def test_optuna_search_cv(name):
    study = new_study(name, direction="maximize")
    search = OptunaSearchCV(Bowl(), SPACE, study=study, n_trials=200, cv=2).fit(np.eye(4))
    assert -search.best_score_ < typical_best("random", sphere, 200) / 2


@pytest.mark.parametrize("source", ["enqueued", "added", "another sampler"])
@pytest.mark.parametrize("name", ["dbo unbiased", "woa unbiased"])
def test_outside_trials_join_the_population(name, source):
    def after_the_hint(seed, hint):
        study = run(
            "random" if source == "another sampler" else name, sphere, 25, seed=seed, n_trials=100
        )
        params = dict.fromkeys(SPACE, hint)
        if source == "added":
            value = sphere(optuna.trial.FixedTrial(params))
            study.add_trial(optuna.create_trial(params=params, distributions=SPACE, value=value))
        else:
            study.enqueue_trial(params)
            study.optimize(sphere, n_trials=1)
        study.sampler = make(name, seed=seed, n_trials=100)
        study.optimize(sphere, n_trials=24)
        return min(trial.value for trial in study.trials[26:])

    good, useless = (
        np.median([after_the_hint(seed, hint) for seed in range(5)]) for hint in (1.71, -5)
    )
    assert good < useless / 2


@two_samplers
def test_a_queued_value_out_of_range_does_not_lead_others_out(name):
    study = new_study(name)
    study.enqueue_trial({"x0": 9})
    with pytest.warns(UserWarning, match="out of range"):
        study.optimize(lambda trial: sphere(trial, 2, 9), n_trials=80)
    assert all(trial.params["x0"] <= 5 for trial in study.trials[1:])


@pytest.mark.parametrize("suggests_late", [False, True])
@two_samplers
def test_many_pending_trials_told_in_any_order(name, suggests_late):
    study, rng = new_study(name, population_size=8), np.random.default_rng(0)
    for _ in range(20):
        pending = [study.ask(None if suggests_late else SPACE) for _ in range(20)]
        for index in rng.permutation(20):
            study.tell(pending[index], sphere(pending[index]))
    assert len(set(points(study))) == 400
    assert study.best_value < typical_best("random", sphere, 400) / 2


@two_samplers
def test_threads_never_share_a_point_even_at_a_corner(name):
    study = new_study(name)
    study.optimize(lambda trial: sphere(trial, 2, 9), n_trials=300, n_jobs=2)
    assert len(set(points(study))) == 300


def test_workers_that_cannot_see_each_others_points_still_differ():
    study = run(
        "de unbiased", lambda trial: sphere(trial, 1, 9), 5, population_size=4, mutation_factor=1e6
    )
    for _ in range(20):
        study.ask()
    proposals = [
        study.sampler.sample_relative(study, t, {"x0": SPACE["x0"]}) for t in study.trials[5:]
    ]
    assert len({proposal["x0"] for proposal in proposals}) == 20


@two_samplers
def test_when_everything_fails_the_search_keeps_looking(name):
    study = run(name, lambda trial: sphere(trial) * math.nan, 60)
    assert len(set(points(study))) == 60
    study.optimize(sphere, n_trials=200)
    assert study.best_value < typical_best("random", sphere, 200) / 2


@two_samplers
def test_objectives_with_nothing_to_search(name):
    assert run(name, lambda trial: trial.suggest_int("one", 1, 1), 10).best_value == 1


def test_settings_may_change_on_resume():
    study = run("dbo", sphere, 30, n_trials=1000, population_size=6)
    for options in ({"n_trials": 50}, {"population_size": 9}, {"n_trials": 300}):
        study.sampler = DBOSampler(**options)
        study.optimize(sphere, n_trials=50)
    assert list(Counter(t.user_attrs["generation"] for t in study.trials[80:98]).values()) == [9, 9]
    assert study.best_value < typical_best("random", sphere, 180) / 2


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("name", ["dbo", "woa unbiased"])
def test_floats_come_near_their_bounds_and_never_onto_them(name, direction):
    ranges = {"share": (0, 1, False), "rate": (1e-8, 1, True), "far": (1e9, 1e9 + 1, False)}

    def objective(trial):
        values = [trial.suggest_float(n, a, b, log=log) for n, (a, b, log) in ranges.items()]
        return values[0] + math.log(values[1]) / 18 + values[2] - 1e9

    study = run(name, objective, 150, direction=direction)
    assert all(a < t.params[n] < b for t in study.trials for n, (a, b, _) in ranges.items())
    assert study.best_value == pytest.approx(2 if direction == "maximize" else -1.023, abs=0.01)
    assert 0 in [t.params["share"] for t in run("woa published", objective, 150).trials]


@pytest.mark.parametrize("seed", range(3))
@two_samplers
def test_dependent_ranges_are_exhausted_before_any_repeat(name, seed):
    def objective(trial):
        a = trial.suggest_int("a", 1, 6)
        b = trial.suggest_int("b", 1, a)
        return (a - 4) ** 2 + b + trial.suggest_int("c", b, 2 * b, step=b)

    assert len(set(points(run(name, objective, 42, seed=seed)))) == 42


@pytest.mark.parametrize("is_queued", [False, True])
@two_samplers
def test_fixed_parameters_leave_no_repeats(name, is_queued):
    def objective(trial):
        value = trial.suggest_float("x", 0, 1) + trial.suggest_categorical("k", [3, 4])
        return value + trial.suggest_int("a", 0, 5) + trial.suggest_int("b", 0, 5)

    study, fixed = run(name, objective, 5), {"x": 0.5, "k": 4}
    for _ in range(36 * is_queued):
        study.enqueue_trial(fixed)
    if not is_queued:
        study.sampler = optuna.samplers.PartialFixedSampler(fixed, study.sampler)
    study.optimize(objective, 36)
    assert len(set(points(study)[5:])) == 36


def test_a_budget_of_under_two_generations_is_warned_of(recwarn):
    run("ngo published", sphere, 2, n_trials=60)
    run("dbo", sphere, 2, n_trials=8)
    assert not recwarn
    with pytest.warns(UserWarning, match="first 20 are random, and two generations take 60"):
        run("ngo published", sphere, 2, n_trials=59)


def test_a_users_own_generation_is_kept_and_misleads_nothing():
    study = new_study("dbo", population_size=4)
    for label in ("F2", 7):
        study.enqueue_trial({}, user_attrs={"generation": label})
    study.optimize(sphere, 8)
    assert [t.user_attrs["generation"] for t in study.trials] == ["F2", 7, 0, 0, 1, 1, 1, 1]
    assert plot_convergence(study).data[0].x == (0, 1)


@pytest.mark.parametrize(
    "options", [{"n_trials": 0}, {"population_size": 3}, {"seed": 1.5}, {"variant": "best"}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        DBOSampler(**options)


@two_samplers
def test_work_and_stored_bytes_per_trial_stay_flat(name, monkeypatch):
    study = new_study(name)
    algorithm = type(study.sampler._settings.algorithm)
    select, calls = algorithm.select, []
    monkeypatch.setattr(algorithm, "select", lambda *a: calls.append(select(*a)))
    study.ask()  # stays running for ever, as after a kill
    study.optimize(lambda trial: sphere(trial) + trial.suggest_int("n", 0, 9), n_trials=2000)
    assert len(calls) <= 2000
    assert max(len(json.dumps(trial.system_attrs)) for trial in study.get_trials(False)) < 80
    assert len(json.dumps(study._storage.get_study_system_attrs(0))) < 1000


def test_an_outside_algorithm_resumes_and_searches():
    unbroken, resumed = (
        optuna.create_study(sampler=SwarmSampler(Jaya(), seed=0)) for _ in range(2)
    )
    unbroken.optimize(sphere, n_trials=200)
    for _ in range(8):
        resumed.optimize(sphere, n_trials=25)
        resumed.sampler = SwarmSampler(Jaya())
    assert record(resumed) == record(unbroken)
    assert unbroken.best_value < typical_best("random", sphere, 200) / 2


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("first_leg", [1, 17, 22])
def test_early_stopping_counts_across_a_resume(direction, first_leg):
    def objective(trial):
        """The last gain above the tolerance is trial 12, in generation 2."""
        value = 0 * sphere(trial) - min(trial.number, 12) - 1e-3 * trial.number
        return value if direction == "minimize" else -value

    study = new_study("woa", population_size=5, direction=direction)
    for n_trials in (first_leg, 100):
        study.optimize(objective, n_trials, callbacks=[EarlyStopping(patience=3, tolerance=0.1)])
    assert len(study.trials) == 6 * 5 + 1


def test_a_trial_that_is_missing_from_one_reading_is_picked_up_later(monkeypatch):
    study, unbroken = (run("de unbiased", sphere, 20) for _ in range(2))
    pending = [each.ask() for each in (study, unbroken)]
    with monkeypatch.context() as patch:
        trials = study.get_trials(deepcopy=False)
        patch.setattr(study._storage, "get_all_trials", lambda *a, **k: trials[:15] + trials[16:])
        study.sampler = make("de unbiased")
        study.sampler.infer_relative_search_space(study, trials[-1])
    for each, trial in zip((study, unbroken), pending, strict=True):
        each.tell(trial, 99.0)
        each.optimize(sphere, n_trials=30)
    assert record(study) == record(unbroken)


@pytest.mark.parametrize("label", [lambda number: 7 * number, lambda number: "F2"])
def test_a_generation_that_the_objective_sets_misleads_nothing(label):
    def objective(trial):
        trial.set_user_attr("generation", label(trial.number))
        return 0 * sphere(trial)

    study = new_study("dbo unbiased", population_size=5)
    study.optimize(objective, 100, callbacks=[EarlyStopping(patience=3)])
    assert [t.user_attrs["generation"] for t in study.trials] == [*map(label, range(4 * 5 + 1))]
    assert plot_convergence(study).data[0].x == (0, 1, 2, 3, 4)


@pytest.mark.parametrize("n_objectives", [1, 2])
def test_early_stopping_skips_generations_that_failed(n_objectives):
    def objective(trial):
        """Generations 2 to 7 fail."""
        return [0 * sphere(trial) + (math.nan if 10 <= trial.number < 40 else 1)] * n_objectives

    sampler = make("dbo unbiased", population_size=5, seed=0)
    study = optuna.create_study(directions=["minimize"] * n_objectives, sampler=sampler)
    study.optimize(objective, 100, callbacks=[EarlyStopping(patience=3)])
    assert len(study.trials) == (1 + 6 + 3) * 5 + 1


def test_an_added_trial_is_no_generation_of_its_own():
    study = run("dbo unbiased", lambda trial: 0 * sphere(trial), 12, population_size=5)
    study.add_trial(optuna.trial.create_trial(value=0))
    study.optimize(lambda trial: 0 * sphere(trial), 100, callbacks=[EarlyStopping(patience=3)])
    assert len(study.trials) == 4 * 5 + 1
