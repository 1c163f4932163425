import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.preprocessing import scale

from kelm_models import DHKELMRegressor, KELMRegressor, TunedRegressor, make_objective
from tests.models.tables import wavy, wavy_classes


def test_nystroem_equals_its_matrix_written_out():
    X, y = wavy(400)
    X, new = scale(X), scale(wavy(50, seed=1)[0])
    model = KELMRegressor(C=30, gamma=2, memory_budget=0.2).fit(X, y)
    fit, points = model.predictor_, np.vstack([X, new])
    assert model.is_approximate_ and len(fit.local) == 8
    cell = np.empty(len(points))
    for number, members in enumerate(fit.cells.sort(points)):
        cell[members] = number
    to_centres = rbf_kernel(points, fit.centres, gamma=2)
    low_rank = to_centres @ np.linalg.solve(rbf_kernel(fit.centres, gamma=2), to_centres.T)
    kernel = np.where(cell[:, None] == cell, rbf_kernel(points, gamma=2), low_rank)[:, :400]
    alpha = np.linalg.solve(kernel[:400] + np.eye(400) / 30, y - y.mean())
    assert_allclose(model.predict(new), kernel[400:] @ alpha + y.mean(), atol=1e-4)


@pytest.mark.parametrize("kind", [KELMRegressor, DHKELMRegressor])
def test_a_budget_is_kept_at_little_cost(kind):
    (X, y), (new, actual) = wavy(3000), wavy(3000, seed=1)
    X, new = scale(X), scale(new)
    exact = kind(C=10).fit(X, y)
    tracemalloc.start()
    approximate = kind(C=10, memory_budget=8).fit(X, y)
    score = approximate.score(new, actual)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * 8 * 2**20 < 8 * 3000**2 / 5
    assert score > exact.score(new, actual) - 0.005


def test_an_impossible_exact_fit_is_refused():
    with pytest.raises(ValueError, match=r"1,000,000 rows needs 7,450\.6 GiB"):
        KELMRegressor(solver="exact").fit(np.zeros((10**6, 1)), np.zeros(10**6))
    with pytest.raises(ValueError, match="An exact fit"):
        make_objective("auto", *wavy(300_000), params={"solver": "exact"})


def test_the_search_takes_a_sample_that_obeys_the_splitter():
    X, y = wavy(2000)
    groups = np.arange(2000) % 11
    grouped = make_objective("kelm", X, y, cv=GroupKFold(4), groups=groups, search_rows=200)
    assert len(grouped.rows) == 200
    assert not any(
        set(groups[a]) & set(groups[b]) for a, b in [*grouped.folds, grouped.calibration_fold]
    )
    recent = make_objective("kelm", X, y, cv=TimeSeriesSplit(4, gap=3), search_rows=200)
    assert recent.rows.min() == 1800
    assert all(a.max() + 3 < b.min() for a, b in [*recent.folds, recent.calibration_fold])
    X, labels = wavy_classes(2000)
    labels[:3] = "rare"
    assert {0, 1, 2} <= set(make_objective("kelm", X, labels, search_rows=50).rows)


def test_intervals_are_those_of_the_model_on_all_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (5000, 3))
    y = np.sin(2 * X).prod(axis=1) + 0.05 * rng.normal(size=5000)
    model = TunedRegressor("kelm", n_trials=24, search_rows=300).fit(X[:2500], y[:2500])
    assert len(model.best_estimator_[-1].X_fit_) == 2500
    lower, upper = model.predict_interval(X[2500:])
    assert 0.87 <= np.mean((lower <= y[2500:]) & (y[2500:] <= upper)) <= 0.95
