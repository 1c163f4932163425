import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import LinAlgWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.preprocessing import scale

from kelm_models import KELMRegressor
from kelm_models.linalg import blas
from tests.models.tables import wavy

KERNELS = [
    ({"kernel": "rbf"}, rbf_kernel),
    ({"kernel": "rbf", "gamma": 40.0}, lambda a, b: rbf_kernel(a, b, gamma=40)),
    ({"kernel": "linear"}, lambda a, b: a @ b.T),
    (
        {"kernel": "poly", "degree": 2, "coef0": 0.5, "poly_scale": 0.3},
        lambda a, b: polynomial_kernel(a, b, degree=2, gamma=0.3, coef0=0.5),
    ),
    (
        {"kernel": "hybrid", "mix": 0.7, "gamma": 0.2, "poly_scale": "gamma"},
        lambda a, b: 0.7 * rbf_kernel(a, b, gamma=0.2) + 0.3 * polynomial_kernel(a, b, gamma=0.2),
    ),
]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_targets", [None, 1, 3])
@pytest.mark.parametrize(("params", "kernel"), KERNELS)
def test_equals_kernel_ridge(params, kernel, n_targets, fit_intercept):
    X, y = wavy(600, n_targets)  # enough rows for several blocks
    X = scale(X) + 0.5
    train, new, y = X[:400], X[400:], y[:400]
    mean = y.mean(axis=0) if fit_intercept else 0
    oracle = KernelRidge(alpha=1 / 20, kernel="precomputed").fit(kernel(train, train), y - mean)
    model = KELMRegressor(C=20, fit_intercept=fit_intercept, **params).fit(train, y)
    assert_allclose(model.predict(new), oracle.predict(kernel(new, train)) + mean, atol=1e-7)


def test_rbf_is_unmoved_by_a_huge_offset():
    X, y = wavy()
    near, far = (KELMRegressor().fit(Z, y).predict(Z) for Z in (scale(X), scale(X) + 1e8))
    assert_allclose(near, far, atol=1e-6)


def test_the_model_owns_its_rows():
    X, y = wavy()
    model, new = KELMRegressor().fit(X, y), X.copy()
    before = model.predict(new)
    X[:] = 0
    assert_allclose(model.predict(new), before)
    assert_allclose(model.X_fit_, new)


@pytest.mark.parametrize(
    "params",
    [{"C": 0}, {"gamma": np.nan}, {"mix": 2}, {"degree": 1.5}, {"coef0": -1}, {"kernel": "sine"}],
)
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        KELMRegressor(**params).fit(*wavy())


def test_a_hopeless_system_is_an_error():
    with pytest.warns(LinAlgWarning), pytest.raises(ValueError, match="Scale the features"):
        KELMRegressor(kernel="poly", degree=5, C=1e6).fit(*wavy())


def test_coefficients_that_overflow_are_an_error():
    with pytest.raises(ValueError, match="ill-conditioned"):
        KELMRegressor(C=1e6).fit([[0], [1e-3]], [-1e306, 1e306])


def test_blas_refuses_a_layout_it_would_misread():
    with pytest.raises(TypeError, match="column order"):
        blas.factorise(np.eye(3, order="C"))
