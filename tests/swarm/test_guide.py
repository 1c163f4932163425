import math

import numpy as np
import optuna
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from optuna_swarm import SAMPLERS, Algorithm, SwarmSampler
from optuna_swarm.algorithms.draws import Box
from optuna_swarm.guide import covariance
from optuna_swarm.guide.archive import Archive, Observation
from optuna_swarm.guide.covariance import InputScaling, Layout
from optuna_swarm.guide.gaussian_process import GaussianProcess
from optuna_swarm.guide.hyperparameters import (
    ONE_LOSS,
    Hyperparameters,
    Likelihood,
    fit_hyperparameters,
    warped,
)
from tests.swarm.studies import GUIDED, points, run, sphere, two_samplers, typical_best

guided = pytest.mark.parametrize("name", GUIDED)


def sample(function, n=40, d=3):
    X = np.random.default_rng(0).uniform(-1, 1, (n, d))
    X = X[np.argsort(function(X))]
    layout = Layout(Box(-np.ones(d), np.ones(d)), np.zeros(d, bool), np.zeros(d), np.arange(d))
    return InputScaling.around(X, layout), X, function(X)


def ripple(X):
    return np.sin(4 * X[:, 0]) + X[:, 1] ** 2


def test_the_process_equals_scikit_learns():
    scaling, X, y = sample(ripple)
    weights, new = np.array([2.0, 1.0, 0.5]), X[:5] + 0.1
    kernel = Matern(np.sqrt(5) / weights, nu=2.5)
    targets, _ = warped(y, 3.0)
    process = GaussianProcess(Hyperparameters(scaling, weights, 0, 0, 0, 0.01, 3.0), X, targets)
    oracle = GaussianProcessRegressor(kernel, alpha=0.01, optimizer=None)
    mean, deviation = oracle.fit(scaling.inputs(X), targets).predict(
        scaling.inputs(new), return_std=True
    )
    deviation *= np.sqrt(targets @ oracle.alpha_ / len(y))
    assert_allclose(process.predict(new), (mean, deviation), rtol=1e-6)

    lowest = oracle.predict(scaling.inputs(X)).min()
    improvements = [
        integrate.quad(stats.norm(m, s).cdf, lowest - 20 * s, lowest, epsabs=0)[0]
        for m, s in zip(mean, np.minimum(deviation, targets.std() / 2), strict=True)
    ]
    assert_allclose(
        np.exp(process.log_expected_improvement(new)), improvements, rtol=1e-4, atol=1e-10
    )


def test_a_pending_point_is_a_result_that_came_out_as_predicted():
    scaling, X, y = sample(ripple)
    hyper, new = Hyperparameters(scaling, np.ones(3), 0.3, 0.2, 0.1, 1e-3, 3.0), X[:9] + 0.2
    mean, _ = GaussianProcess(hyper, X[:-4], y[:-4]).predict(X[-4:])
    ours, told = (GaussianProcess(hyper, X, own) for own in (y[:-4], np.append(y[:-4], mean)))
    assert_allclose(ours.fitted, told.fitted)
    assert_allclose(ours.predict(new)[0], told.predict(new)[0])
    # Pending points say nothing on the overall variance, which 36 results set and not 40.
    assert_allclose(ours.predict(new)[1], told.predict(new)[1] * np.sqrt(40 / 36))


def test_the_likelihoods_gradient_equals_finite_differences():
    likelihood = Likelihood(*sample(ripple), owners=np.array([0, 1, 1]), prior=ONE_LOSS)
    theta = likelihood.prior_mean + np.linspace(-0.4, 0.4, 6)
    numeric = optimize.approx_fprime(theta, lambda t: likelihood(t)[0], 1e-6)
    assert_allclose(likelihood(theta)[1], numeric, atol=1e-3)


def test_an_irrelevant_parameter_gets_the_lowest_weight():
    data = sample(lambda X: np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 2]), n=80)
    hyper, _ = fit_hyperparameters(*data, np.arange(3), ONE_LOSS)
    assert hyper.weights[1] < min(hyper.weights[[0, 2]]) / 3


def test_the_archive_stays_small_and_keeps_kinds_apart():
    archive, rng = Archive(), np.random.default_rng(0)
    scores = (
        [(2, v) for v in rng.random(50)]
        + [(0, v) for v in rng.random(2000)]
        + [(3,), (0, math.inf)]
    )
    for number, score in enumerate(scores):
        archive.add(Observation(score, number, np.zeros(1), {}))
    kept = [result.score for result in archive.measured()]
    assert kept[:100] == sorted(scores)[:100]
    assert len(kept) <= 125 and kept == sorted(kept) and scores[-3] in kept
    assert [result.number for result in archive.setbacks[-3:]] == [49, 2050, 2051]


def test_defaults():
    variants = [make().variant for make in SAMPLERS.values()]
    assert variants == ["guided"] * 5 + ["unbiased"] * 4
    with pytest.raises(ValueError, match="variant must be"):
        SAMPLERS["pso"](variant="guided")


class Uniform(Algorithm):
    def propose(self, slot, draws):
        return draws.point()


@guided
def test_guidance_beats_no_guidance_and_a_rule_beats_no_rule(name):
    ours = typical_best(name, sphere, 100, n_trials=100)
    assert ours < typical_best(f"{name} unbiased", sphere, 100, n_trials=100) / 10
    uniform = optuna.create_study(sampler=SwarmSampler(Uniform(), seed=0, n_trials=100))
    uniform.optimize(sphere, 100)
    assert ours < uniform.best_value


def test_the_five_make_different_moves():
    moves = [set(points(run(name, sphere, 30, population_size=10))[10:]) for name in GUIDED]
    assert len(set.union(*moves)) > 90


@pytest.mark.parametrize(
    "transform",
    [
        lambda v: v - 1e9,
        lambda v: (v - 90) * 1.9e306,
        lambda v: v * 1e-300,
        lambda v: math.exp(3 * v),
        lambda v: 1e300 if v > 40 else v,
    ],
)
@guided
def test_extreme_values(name, transform):
    assert sphere(run(name, lambda trial: transform(sphere(trial)), 150).best_trial) < 1


@two_samplers
def test_extreme_ranges(name):
    def objective(trial):
        huge, tiny = (
            trial.suggest_float("huge", -1e200, 1e200),
            trial.suggest_float("tiny", 0, 1e-200),
        )
        return (huge / 1e200 - 0.3) ** 2 + (tiny / 1e-200 - 0.3) ** 2

    assert run(name, objective, 150).best_value < 1e-3


@guided
def test_an_optimum_on_the_edge_of_two_constraints(name):
    def objective(trial):
        value, x, y = sphere(trial, 2), trial.params["x0"], trial.params["x1"]
        trial.set_constraint("disc", x * x + y * y - 1)
        trial.set_constraint("left", 1000 * (x + 0.6))
        return value

    # The edges meet at (-0.6, 0.8).
    assert run(name, objective, 150).best_value == pytest.approx(2.3**2 + 0.9**2, abs=0.1)


def test_importances_tell_used_parameters_from_unused_ones():
    def objective(trial):
        x = [trial.suggest_float(f"x{i}", -5, 5) for i in range(5)]
        return 10 * (x[0] - 1) ** 2 + (x[1] + 2) ** 2

    studies = [run(name, objective, 80, seed=seed) for name in GUIDED for seed in (20, 21)]
    found = [optuna.importance.get_param_importances(study) for study in studies]
    assert np.mean([own["x0"] + own["x1"] for own in found]) > 0.75
    assert np.mean([max(own, key=own.get) == "x0" for own in found]) >= 0.7


def test_an_oblique_narrow_valley_is_followed(monkeypatch):
    def objective(trial):
        x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
        return 1e3 * abs(x - 2 * y - 1) ** 1.5 + abs(x + y - 2.5) ** 1.5

    ours = [run(name, objective, 200).best_value for name in GUIDED]
    monkeypatch.setattr(covariance, "_widening", lambda *_: None)
    assert np.median(ours) < np.median([run(n, objective, 200).best_value for n in GUIDED]) / 5


def test_a_search_that_has_stalled_in_the_wrong_basin_leaves_it():
    def objective(trial):
        """The deeper basin opens only after the other has been found, and shares no value."""
        x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
        deeper = (x + 3) ** 2 + (y + 3) ** 2 - 5 if trial.number > 60 else math.inf
        return min(round((x - 3) ** 2 + (y - 3) ** 2, 4), deeper)

    assert typical_best("dbo", objective, 250, n_trials=250) < -4.99


def test_a_trial_keeps_away_from_a_pending_one():
    def proposal(seed, pending):
        study = run("acode", ripples, 12, seed=seed)
        study.enqueue_trial({"x": pending})
        ripples(study.ask())
        return study.ask().suggest_float("x", -5, 5)

    def ripples(trial):
        return math.sin(2 * (x := trial.suggest_float("x", -5, 5))) + x * x / 20

    wanted = [proposal(seed, 5) for seed in range(9)]
    moved = [abs(proposal(seed, x + 1e-6) - x) for seed, x in enumerate(wanted)]
    assert np.median(moved) > 0.02
