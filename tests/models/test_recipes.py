"""Every fast objective scores the very model that it hands out."""

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit
from sklearn.pipeline import Pipeline

from kelm_models import TunedClassifier, TunedRegressor, make_objective
from kelm_models.tuning.recipes import RECIPES
from tests.models.tables import wavy, wavy_classes

GROUPS = np.arange(120) % 7
WEIGHTS = np.random.default_rng(0).integers(0, 4, 120).astype(float)
# No weight is negligible, and nothing is near ill-conditioned.
TAME = {"C": 2.0, "gamma": 0.3, "degree": 2}


def some_params(objective):
    trial = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask()
    return {name: TAME.get(name, value) for name, value in objective.suggest(trial).items()}


def slow_loop(objective, params, X, y, measure, weights):
    scores = []
    for train, test in objective.folds:
        model = clone(objective.estimator(params))
        key = "model__sample_weight" if isinstance(model, Pipeline) else "sample_weight"
        model.fit(X[train], y[train], **{key: weights[train]})
        scores.append(measure(y[test], model.predict(X[test]), sample_weight=weights[test]))
    return np.mean(scores)


@pytest.mark.parametrize("weights", [np.ones(120), WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(3), GroupKFold(3)], ids=str)
@pytest.mark.parametrize("model", RECIPES)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_regression_and_classification_equal_the_slow_loop(model, cv, weights):
    options = {"cv": cv, "groups": GROUPS, "sample_weight": weights}
    X, y = wavy(120, n_targets=2)
    objective = make_objective(model, X, y, **options)
    params = some_params(objective)
    expected = slow_loop(objective, params, X, y, metrics.root_mean_squared_error, weights)
    assert objective.evaluate(params) == pytest.approx(
        expected, rel=1e-3 if model == "svm" else 1e-7
    )

    X, y = wavy_classes()
    y[-1] = "rare"  # so that a fold lacks a class
    objective = make_objective(model, X, y, metric="accuracy", **options)
    params = some_params(objective)
    expected = slow_loop(objective, params, X, y, metrics.accuracy_score, weights)
    assert objective.evaluate(params) == pytest.approx(1 - expected)


@pytest.mark.parametrize("model", RECIPES)
def test_sparse_input_works_or_is_refused(model):
    X, y = wavy_classes()
    X = sparse.csr_array(np.maximum((X - X.mean(axis=0)) / X.std(axis=0), 0))
    if model in ("cbr", "dhkelm-ae"):
        with pytest.raises(ValueError, match="no sparse input"):
            make_objective(model, X, y)
        return
    objective = make_objective(model, X, y, metric="accuracy")
    params = some_params(objective)
    expected = slow_loop(objective, params, X, y, metrics.accuracy_score, np.ones(120))
    assert objective.evaluate(params) == pytest.approx(1 - expected)


def one_minus(measure, **options):
    return lambda *arguments, **weights: 1 - measure(*arguments, **weights, **options)


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("mse", metrics.mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("mape", lambda *a, **k: 100 * metrics.mean_absolute_percentage_error(*a, **k)),
        ("max_error", lambda *a, **k: metrics.max_error(*a)),
        ("r2", one_minus(metrics.r2_score)),
        ("balanced_accuracy", one_minus(metrics.balanced_accuracy_score)),
        ("f1_macro", one_minus(metrics.f1_score, average="macro")),
        (metrics.median_absolute_error, lambda *a, **k: metrics.median_absolute_error(*a)),
    ],
)
def test_metrics_equal_scikit_learns(name, measure):
    X, y = wavy_classes() if name in ("balanced_accuracy", "f1_macro") else wavy(120)
    objective = make_objective("kelm", X, y, metric=name, sample_weight=WEIGHTS)
    params = some_params(objective)
    assert objective.evaluate(params) == pytest.approx(
        slow_loop(objective, params, X, y, measure, WEIGHTS)
    )


def test_two_unnamed_losses_do_not_share_a_study():
    one, other = (
        make_objective("kelm", *wavy(), metric=lambda a, b, p=p: np.mean(abs(a - b) ** p))
        for p in (1, 3)
    )
    assert one.fingerprint != other.fingerprint


def test_cbr_left_out_one_by_one():
    X, y = wavy(40)
    objective = make_objective("cbr", X, y, cv=LeaveOneOut(), metric="mse")
    params = some_params(objective)
    expected = slow_loop(objective, params, X, y, metrics.mean_squared_error, np.ones(40))
    assert objective.evaluate(params) == pytest.approx(expected)


def test_an_estimator_from_outside():
    X, y = wavy()
    tuned = TunedRegressor(
        Ridge(), params={"alpha": FloatDistribution(1, 99)}, n_trials=8, cv=KFold(3)
    )
    alpha = tuned.fit(X, y).best_params_["alpha"]
    rows = (X - X.mean(axis=0)) / X.std(axis=0)
    np.testing.assert_allclose(tuned.predict(X), Ridge(alpha).fit(rows, y).predict(rows))
    X, y = wavy_classes()
    tuned = TunedClassifier(LogisticRegression(), params={"alpha": (0.1, 9)}, n_trials=4).fit(X, y)
    rows = (X - X.mean(axis=0)) / X.std(axis=0)
    assert (
        tuned.predict(X) == LogisticRegression(**tuned.best_params_).fit(rows, y).predict(rows)
    ).all()


@pytest.mark.parametrize(
    ("y", "metric"),
    [
        ([0, 1] * 10, "accuracy"),
        ([1, 2, 3, 4] * 5, "accuracy"),
        ([10, 20, 35, 70] * 5, "rmse"),
        (range(20), "rmse"),
    ],
)
def test_the_task_is_inferred(y, metric):
    assert make_objective("kelm", wavy(20)[0], list(y)).metric.name == metric
