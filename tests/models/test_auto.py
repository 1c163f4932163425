import numpy as np
import optuna
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import train_test_split

from kelm_models import AutoKELMRegressor, TunedClassifier, TunedRegressor, make_objective
from kelm_models.estimators.auto.likelihood import MarginalLikelihood, Prior
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.weighted import Embedding, MonotoneCurves, WeightedKernel
from tests.models.tables import wavy


def test_the_kernel_is_the_sum_of_scikit_learns():
    rng = np.random.default_rng(0)
    u, plain, smooth, rough = (
        rng.normal(size=(30, 3)),
        rng.normal(size=(30, 3)),
        rng.random(3),
        rng.random(3),
    )
    expected = 2 * RBF(1 / smooth)(u) + 3 * Matern(1 / smooth, nu=1.5)(u) + 7
    expected += 5 * laplacian_kernel(u * rough, gamma=1) + DotProduct(0)(plain) / 3
    rows = np.hstack([u, plain])
    kernel = WeightedKernel(np.array([2.0, 3, 5, 1, 7]), smooth, rough)
    assert_allclose(kernel.gram(rows)(rows), expected, atol=1e-7)


def test_the_evidence_and_its_gradient():
    X, y = wavy(60)
    sample = Sample(X, (y - y.mean())[:, None], np.random.default_rng(0).uniform(1, 3, 60))
    curves = MonotoneCurves.of(X)
    evidence = MarginalLikelihood(Prior((0, 1, 2, 3), (0, 1, 4), 1), curves, sample)

    def by_scipy(logs):
        mixes, kernel, noise = evidence.unpack(logs)
        rows, targets = Embedding(curves, mixes)(X), sample.targets[:, 0]
        covariance = kernel.gram(rows)(rows) + np.diag(noise / sample.weights)
        covariance *= targets @ np.linalg.solve(covariance, targets) / 60
        prior = np.sum((logs / evidence.spreads) ** 2) / 2
        return prior - multivariate_normal(cov=covariance).logpdf(targets)

    a, b = np.random.default_rng(1).normal(size=(2, len(evidence.spreads))) / 2
    assert evidence(a)[0] - evidence(b)[0] == pytest.approx(by_scipy(a) - by_scipy(b))
    assert_allclose(evidence(a)[1], approx_fprime(a, by_scipy, 1e-6), atol=2e-3)


def test_the_plain_estimator_is_as_good_as_the_first_trial_of_a_study():
    (X, y), (new, actual) = wavy(200), wavy(200, seed=1)
    plain, first = AutoKELMRegressor().fit(X, y), TunedRegressor(n_trials=1).fit(X, y)
    assert rmse(actual, plain.predict(new)) < 1.05 * rmse(actual, first.predict(new))
    assert_allclose(plain.feature_weights_, first.feature_weights_, atol=0.05)


@pytest.mark.slow
def test_five_features_are_found_among_two_hundred():
    X, y = make_friedman1(800, 200, noise=1, random_state=3)
    model = TunedRegressor().fit(X[:300], y[:300])
    assert set(np.argsort(model.feature_weights_)[-5:]) == set(range(5))
    assert model.feature_weights_.sum() == pytest.approx(1)
    trees = ExtraTreesRegressor(30, random_state=0).fit(X[:300], y[:300])
    assert rmse(y[300:], model.predict(X[300:])) < 0.8 * rmse(y[300:], trees.predict(X[300:]))


@pytest.mark.slow
def test_a_small_noisy_table_is_not_overfitted():
    ratios, covered = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(560, 10))
        y = X @ rng.normal(size=10) / 4 + rng.normal(size=560)
        model, oracle = (
            TunedRegressor().fit(X[:60], y[:60]),
            RidgeCV(np.logspace(-1, 3)).fit(X[:60], y[:60]),
        )
        ratios.append(rmse(y[60:], model.predict(X[60:])) / rmse(y[60:], oracle.predict(X[60:])))
        lower, upper = model.predict_interval(X[60:])
        covered.append((lower <= y[60:]) & (y[60:] <= upper))
    assert np.mean(ratios) < 1.07  # of the model that is right for these data
    assert 0.87 <= np.mean(covered) <= 0.95


@pytest.mark.slow
def test_a_skewed_target_equals_the_slow_loop_and_far_rows_stay_finite():
    X, y = wavy(150)
    y = np.exp(y - 100)
    objective = make_objective("auto", X, y)
    model = objective.estimator(objective.start)
    assert any(member.box_cox for member in model.members)
    errors = [rmse(y[v], model.fit(X[t], y[t]).predict(X[v])) for t, v in objective.folds]
    assert objective.evaluate(objective.start) == pytest.approx(np.mean(errors))
    assert np.abs(model.predict(X + 100 * X.std(axis=0))).max() < 1000 * y.max()


def test_a_study_keeps_the_members_that_its_parameters_refer_to(monkeypatch):
    X, y = wavy()
    study = optuna.create_study()
    study.optimize(make_objective("auto", X, y), n_trials=2)
    monkeypatch.setattr("kelm_models.estimators.auto.likelihood._STEPS", 1)
    resumed = make_objective("auto", X, y)
    resumed.claim(study)
    assert resumed.evaluate(study.best_params) == pytest.approx(study.best_value)
    assert make_objective("auto", X, y).evaluate(study.best_params) > study.best_value


def test_airfoil_on_the_articles_split(airfoil):
    table = pd.read_csv(airfoil)
    y = table.pop("sound_pressure_level_db")
    X, new, y, actual = train_test_split(
        table, (y - y.min()) / np.ptp(y), test_size=0.3, random_state=42
    )
    assert rmse(actual, TunedRegressor().fit(X, y).predict(new)) <= 0.028


@pytest.mark.parametrize("model", ["auto", "kelm", "svm", "cbr"])
def test_probabilities_are_near_the_true_ones(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3500, 2))
    y = np.argmax(X @ [[1.5, 0, -1], [0, 1.5, -1]] + rng.gumbel(size=(3500, 3)), axis=1)
    probabilities = TunedClassifier(model, n_trials=16).fit(X[:500], y[:500]).predict_proba(X[500:])
    sure, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y[500:]
    gaps = np.bincount((10 * sure).astype(int), sure - is_right)
    assert np.abs(gaps).sum() / 3000 < 0.05
