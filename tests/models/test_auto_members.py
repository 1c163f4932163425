"""The parts of ``auto``, each against an independent answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize_scalar
from scipy.special import expit, log_softmax, softmax
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse

from kelm_models import AutoKELMClassifier, AutoKELMRegressor
from kelm_models.estimators.auto import kernel_learning
from kelm_models.estimators.auto.columns import Columns, category_effects, variables
from kelm_models.estimators.auto.kernel_learning import Parameters, Shape, block_gradient
from kelm_models.estimators.auto.likelihoods import Gaussian, Multinomial
from kelm_models.estimators.auto.members import member_names
from kelm_models.estimators.auto.network_member import gradients
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.term_kernels import Term, TermKernel
from kelm_models.predictors.calibration import Sharpening
from tests.models.tables import wavy


def alone(name, X, y, **options):
    return AutoKELMRegressor(members={name: 1}, **options).fit(X, y)


def test_the_kernel_is_the_sum_of_scikit_learns():
    rng = np.random.default_rng(0)
    rows, a, b, c = rng.normal(size=(30, 5)), rng.random(3), rng.random(2), rng.random(5)
    expected = 2 * RBF(1 / a)(rows[:, :3]) + 3 * Matern(1 / b, nu=1.5)(rows[:, 3:])
    expected += 5 * DotProduct(0)(rows * c) + 7
    terms = [Term("rbf", 0, a, 2), Term("matern", 3, b, 3), Term("linear", 0, c, 5)]
    kernel = TermKernel(np.asarray, terms, 7, np.ones(5))
    assert_allclose(kernel.gram(rows)(rows), expected, atol=1e-7)
    assert_allclose(kernel.gram(rows)(rows[:4], 10), expected[:4, 10:], atol=1e-7)


@pytest.mark.parametrize(("least_noise", "tolerance"), [(np.inf, 1e-3), (0, 2e-2)])
def test_the_gradient_in_double_and_in_single_precision(least_noise, tolerance, monkeypatch):
    monkeypatch.setattr(kernel_learning, "_LEAST_SINGLE_PRECISION_NOISE", least_noise)
    X, y = wavy(50, n_targets=2)
    rng = np.random.default_rng(0)
    X = np.column_stack([X[:, :2], np.eye(3)[rng.integers(3, size=50)]])
    likelihood, columns = Gaussian(y, rng.uniform(1, 3, 50)), Columns.expanding(X, True)
    shape = Shape((("matern", "curves"), ("rbf", "ramps"), ("linear", "all")))
    parameters = Parameters(shape, columns, likelihood)

    def by_scipy(logs):
        terms, noise = parameters.unpack(logs)
        covariance = TermKernel(columns.basis, terms, 1, None).gram(X)(X)
        covariance += np.diag(noise / likelihood.precisions)

        def loss(log_scale):
            density = multivariate_normal(cov=covariance * np.exp(log_scale))
            prior = kernel_learning._SCALE_PRIOR_ROWS / 2 * (log_scale + np.exp(-log_scale))
            return prior - density.logpdf(likelihood.observations.T).sum()

        return loss

    logs = rng.normal(size=len(parameters.spreads)) / 4
    scale = minimize_scalar(by_scipy(logs)).x
    expected = approx_fprime(logs, lambda own: by_scipy(own)(scale), 1e-6)
    found = block_gradient(*parameters.unpack(logs), columns.basis(X), likelihood, np.arange(50))
    assert np.abs(expected).max() > 1
    assert_allclose(parameters.pack(*found), expected, atol=tolerance)


@pytest.mark.parametrize("copies", [1, 6])
def test_the_softmax_likelihood_finds_the_posterior_mean(copies):
    rng = np.random.default_rng(0)
    kernel = 2 * RBF(1.0)(np.linspace(0, 2, 4)[:, None])
    shares = np.array([1, 1, 0, 0]) if copies == 1 else np.array([5, 4, 2, 1]) / 6
    likelihood = Multinomial(np.column_stack([shares, 1 - shares]), np.full(4, float(copies)))
    for _ in range(30):
        inverse = np.linalg.inv(kernel + np.diag(1 / likelihood.precisions))
        coefficients = inverse @ likelihood.observations
        likelihood.update(np.arange(4), 1, coefficients, inverse.diagonal())
    odds = rng.multivariate_normal(np.zeros(4), 2 * kernel, 400_000)
    weights = np.prod((expit(odds) ** shares * expit(-odds) ** (1 - shares)) ** copies, axis=1)
    assert_allclose(kernel @ coefficients @ [1, -1], weights @ odds / weights.sum(), atol=0.08)


@pytest.mark.parametrize("classifies", [False, True])
def test_the_gradient_of_the_networks(classifies):
    rng = np.random.default_rng(0)
    sizes = [(1, 3), (3, 4), (1, 4), (4, 4), (1, 4), (4, 2), (1, 2)]
    arrays = [rng.normal(size=(1, *size)) for size in sizes]
    rows, targets = rng.normal(size=(1, 9, 3)), np.eye(2)[rng.integers(2, size=(1, 9))]

    def loss(flat):
        parts = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
        s, a, b, c, d, e, f = map(np.reshape, parts, sizes, strict=True)
        out = ((rows[0] * s @ a + b).clip(0) @ c + d).clip(0) @ e + f
        errors = -targets[0] * log_softmax(out, 1) if classifies else (out - targets[0]) ** 2 / 2
        return errors.sum(axis=1).mean()

    expected = approx_fprime(np.concatenate(arrays, axis=None), loss, 1e-7)
    found = np.concatenate(gradients(arrays, rows, targets, classifies), axis=None)
    assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_sharpening_finds_the_power_of_least_log_loss():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3))
    labels = np.argmax(1.8 * logits + rng.gumbel(size=logits.shape), axis=1)
    best = minimize_scalar(lambda power: log_loss(labels, softmax(power * logits, axis=1)), (1, 2))
    found = Sharpening.fit(softmax(logits, axis=1), np.eye(3)[labels], np.ones(5000), 5000)
    assert found.power == pytest.approx(best.x, rel=0.02)


def test_categories_are_recognised_and_ordered_by_their_effect():
    alloy, flag = np.eye(3)[[0, 1, 2, 0, 1, 2]], [1, 1, 0, 0, 0, 1]
    X = np.column_stack([np.arange(6), alloy, flag, alloy[:, :2], np.arange(6) / 5])
    assert_array_equal(variables(X), [0, 1, 1, 1, 2, 3, 3, 4])
    targets = np.array([[1.0], [9], [2], [1], [9], [2]])
    effects = category_effects(Sample(X, targets, np.ones(6)))(X)[:, 8:]
    assert_allclose(effects / effects[0], (targets - 4) / -3, atol=1e-5)


def test_the_stored_forest_puts_every_training_row_in_its_own_leaf():
    rng = np.random.default_rng(0)
    close = 1e9 + np.spacing(1e9) * rng.integers(3, size=200)
    X = np.column_stack([np.exp(9 * rng.normal(size=200)), close, np.eye(5)[np.arange(200) % 5]])
    y = rng.normal(size=(200, 2)) * [1, 1e6]
    assert_allclose(alone("extra_trees", X, y).predict(X), y)


def test_the_robust_kernel_ignores_glitches():
    (X, y), (new, actual) = wavy(300), wavy(300, seed=1)
    spoiled = y + 30 * (np.arange(300) % 25 == 0)
    clean, robust, plain = (
        rmse(actual, alone(name, X, own).predict(new))
        for name, own in [
            ("smooth_kernel", y),
            ("robust_kernel", spoiled),
            ("smooth_kernel", spoiled),
        ]
    )
    assert robust < 2 * clean < plain


def test_a_logarithm_of_the_target_keeps_its_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (400, 1))
    y = np.exp(X[:, 0] + rng.normal(size=400))
    assert alone("log_target_kernel", X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.03)


def awkward_tables():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    glitch = X.copy()
    glitch[0] = 1e12
    return {
        "exact": (X, X[:, 0]),
        "nearly equal rows": (np.vstack([X[:150], X[:150] + 1e-13]), np.tile(X[:150, 0], 2)),
        "constant and equal columns": (np.column_stack([X[:, 0], X[:, 0], np.ones(300)]), X[:, 0]),
        "huge and tiny": (X * [1e-100, 1e100, 1], X[:, 0] * 1e100),
        "a glitch": (glitch, X[:, 0]),
        "only categories": (np.eye(4)[np.arange(300) % 4], np.arange(300) % 4 - 1.5),
        "two rows": (X[:2], np.array([-1.0, 1])),
        "wide": (wide := rng.normal(size=(12, 60)), wide[:, 0]),
    }


@pytest.mark.parametrize("name", awkward_tables())
def test_every_member_fits_an_awkward_table(name):
    X, y = awkward_tables()[name]
    sizes = y - y.min()
    for classifies, kind, own in [
        (False, AutoKELMRegressor, sizes),
        (True, AutoKELMClassifier, y > 0),
    ]:
        model = kind(members=dict.fromkeys(member_names(classifies), 1)).fit(X, own)
        assert model.score(X, own) > (0.5 if len(X) < 20 else 0.8)
        assert model.feature_weights_.sum() == pytest.approx(1)


def test_one_kind_of_row_gives_the_mean():
    assert_allclose(AutoKELMRegressor().fit(np.ones((3, 2)), [1, 2, 6]).predict([[0, 5]]), 3)
