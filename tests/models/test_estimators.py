"""Each model against an independent answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import MinMaxScaler, StandardScaler, label_binarize, scale
from sklearn.svm import SVC, SVR

import kelm_models as km
from kelm_models.estimators.svm import SVMClassifier, SVMRegressor
from tests.models.tables import wavy, wavy_classes

X, Y = scale(wavy()[0]), wavy()[1]
NEW = scale(wavy(seed=1)[0])
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(Y))


def ridge(rows, y, new, weights=None):
    mean = np.average(y, axis=0, weights=weights)
    return (
        KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5).fit(rows, y - mean, weights).predict(new)
        + mean
    )


def test_weighted_kelm_equals_kernel_ridge():
    model = km.KELMRegressor(C=10, gamma=0.5).fit(X, Y, WEIGHTS)
    assert_allclose(model.predict(NEW), ridge(X, Y, NEW, WEIGHTS))


def test_a_classifier_is_the_regressor_on_one_hot_targets():
    labels = wavy_classes(len(X))[1]
    model = km.KELMClassifier(C=10, gamma=0.5).fit(X, labels)
    scores = ridge(X, label_binarize(labels, classes=model.classes_), NEW)
    assert_allclose(model.decision_function(NEW), scores, atol=1e-10)
    assert_array_equal(model.predict(NEW), model.classes_[scores.argmax(axis=1)])


@pytest.mark.parametrize("C", [5.0, None])
def test_elm_is_least_squares_on_its_hidden_layer(C):
    rows, y = wavy(5000)  # several blocks
    model = km.ELMRegressor(width=8, C=C).fit(scale(rows), y)
    layer = model.predictor_.hidden
    assert 0.8 < np.abs(layer.weights).max() <= 1
    hidden, new = (expit(part @ layer.weights + layer.bias) for part in (scale(rows), NEW))
    oracle = Ridge(1 / C if C else 0, fit_intercept=False, solver="svd").fit(hidden, y - y.mean())
    assert_allclose(model.predict(NEW), oracle.predict(new) + y.mean(), rtol=1e-7)


@pytest.mark.parametrize("stacking", ["in_sample", "out_of_fold"])
def test_stacked_layers_equal_the_slow_loop(stacking):
    def squash(predicted):
        return np.tanh(2 * (predicted[:, None] - Y.min()) / np.ptp(Y) - 1)

    rows, new = X, NEW
    for _ in range(2):
        passed_on = ridge(rows, Y, rows)
        if stacking == "out_of_fold":
            layer = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5)
            passed_on = cross_val_predict(layer, rows, Y - Y.mean(), cv=LeaveOneOut()) + Y.mean()
        rows, new = squash(passed_on), squash(ridge(rows, Y, new))
    model = km.DHKELMRegressor(C=10, gamma=0.5, mix=1, depth=3, stacking=stacking).fit(X, Y)
    assert_allclose(model.predict(NEW), ridge(rows, Y, new))


def test_an_autoencoder_layer_follows_its_equations():
    generator = np.random.RandomState(0)
    left, _, right = np.linalg.svd(generator.normal(size=(3, 7)), full_matrices=False)
    bias = generator.normal(size=7)
    hidden = np.tanh(X @ left @ right + bias / np.linalg.norm(bias))
    decoder = Ridge(alpha=1 / 4, fit_intercept=False).fit(hidden, X).coef_
    scaler = StandardScaler().fit(np.tanh(X @ decoder))
    rows, new = (scaler.transform(np.tanh(part @ decoder)) for part in (X, NEW))
    model = km.DHKELMRegressor(form="autoencoder", widths=[7], C_ae=4, C=10, gamma=0.5, mix=1)
    assert_allclose(model.fit(X, Y).predict(NEW), ridge(rows, Y, new))


@pytest.mark.parametrize(("n_rows", "k"), [(90, 3), (90, 20), (5000, 3)])
def test_cbr_equals_nearest_neighbours(n_rows, k):
    (rows, y), labels, new = wavy(n_rows), wavy_classes(n_rows)[1], wavy(seed=1)[0]
    weights = np.array([3, 0.5, 1])
    place = MinMaxScaler().fit(rows).transform
    points, queries = place(rows) * weights**0.5, place(new) * weights**0.5
    options = {"n_neighbors": k, "feature_weights": weights}
    assert_allclose(
        km.CBRRegressor(**options).fit(rows, y).predict(new),
        KNeighborsRegressor(k).fit(points, y).predict(queries),
    )
    assert_allclose(
        km.CBRClassifier(**options).fit(rows, labels).predict_proba(new),
        KNeighborsClassifier(k).fit(points, labels).predict_proba(queries),
    )


@pytest.mark.parametrize("n_rows", [200, 5000])
def test_equally_similar_cases_go_by_their_order(n_rows):
    grid = np.random.default_rng(0).integers(0, 8, (n_rows, 3))
    distances = ((grid[:50, None] - grid) ** 2).sum(axis=2)
    found = (
        km.CBRRegressor(n_neighbors=12).fit(grid * 0.3, np.ones(n_rows)).explain(grid[:50] * 0.3)
    )
    assert_array_equal(found["case"], np.argsort(distances, kind="stable")[:, :12].ravel())


def test_explain_shows_the_cases_behind_a_prediction():
    frame = pd.DataFrame(X, columns=["a", "case", "c"])
    for model in (km.CBRRegressor(), km.TunedRegressor("cbr", n_trials=8)):
        cases = model.fit(frame, Y, WEIGHTS).explain(frame + 0.1)
        reused = (cases["share"] * cases["outcome"]).groupby(cases["query"]).sum()
        assert_allclose(reused, model.predict(frame + 0.1))
        assert_array_equal(cases[["a", "case (feature)", "c"]], X[cases["case"]])


def test_retain_worked_by_hand():
    model = km.CBRRegressor(n_neighbors=2).fit([[0], [4], [10]], [0, 8, 20])
    model.retain([[5], [6]])  # 5 joins with (8 + 0) / 2, and then 6 with (4 + 8) / 2
    assert model.explain([[6]])["outcome"].tolist() == [6, 4]
    voter = km.CBRClassifier(n_neighbors=1).fit([[0], [4]], ["b", "c"]).retain([[9]], ["another"])
    assert voter.predict([[0], [4], [8]]).tolist() == ["b", "c", "another"]
    tuned = km.TunedRegressor("cbr", n_trials=4).fit(X, Y).retain([[9, 9, 9]] * 3, [1, 2, 3])
    assert tuned.predict([[9, 9, 9]]) == pytest.approx(2)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_svm_equals_scikit_learn(form, n_classes):
    labels = np.random.default_rng(0).integers(n_classes, size=len(X))  # noise makes votes tie
    ours, theirs = (
        kind(C=3, gamma=0.5).fit(form(X), labels, WEIGHTS) for kind in (SVMClassifier, SVC)
    )
    assert_array_equal(ours.predict(form(NEW)), theirs.predict(form(NEW)))
    expected = SVR(C=3, gamma=0.5).fit(X, scale(Y)).predict(NEW) * Y.std() + Y.mean()
    assert_allclose(
        SVMRegressor(C=3, gamma=0.5).fit(form(X), Y).predict(form(NEW)), expected, atol=5e-3
    )
