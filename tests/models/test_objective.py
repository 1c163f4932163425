import math
import tracemalloc

import numpy as np
import optuna
import pytest
from sklearn import model_selection as splitters
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import root_mean_squared_error
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.preprocessing import scale

from kelm_models import make_objective
from kelm_models.linalg.cross_validation import FoldOrder
from tests.models.tables import wavy

PARAMS = {"C": 30.0, "gamma": 0.4, "mix": 0.8, "degree": 3}
N_ROWS = 263
GROUPS = np.random.default_rng(1).integers(17, size=N_ROWS)
BOOTSTRAP = np.random.default_rng(2).integers(N_ROWS, size=N_ROWS)

SPLITTERS = [
    *((splitters.KFold(k, shuffle=True, random_state=0), "partition") for k in (2, 3, 4, 5, 10)),
    (splitters.GroupKFold(5), "partition"),
    (splitters.LeaveOneGroupOut(), "partition"),
    (splitters.LeaveOneOut(), "partition"),
    (splitters.TimeSeriesSplit(5), "expanding"),
    (splitters.TimeSeriesSplit(4, gap=7), "expanding"),
    (splitters.ShuffleSplit(1, train_size=0.5, test_size=0.2, random_state=0), "expanding"),
    (splitters.TimeSeriesSplit(4, max_train_size=50), "separate"),
    (splitters.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), "separate"),
    (splitters.GroupShuffleSplit(3, random_state=0), "separate"),
    ([(BOOTSTRAP, np.arange(40))], "separate"),
]


def slow_loop(X, y, folds):
    Z = scale(X)
    kernel = 0.8 * rbf_kernel(Z, gamma=0.4) + 0.2 * polynomial_kernel(Z, degree=3, gamma=1 / 3)
    errors = []
    for train, test in folds:
        mean = y[train].mean(axis=0)
        ridge = KernelRidge(alpha=1 / 30, kernel="precomputed")
        ridge.fit(kernel[np.ix_(train, train)], y[train] - mean)
        predicted = ridge.predict(kernel[np.ix_(test, train)]) + mean
        errors.append(root_mean_squared_error(y[test], predicted))
    return np.mean(errors)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("n_targets", [None, 2])
@pytest.mark.parametrize(("cv", "kind"), SPLITTERS, ids=lambda value: str(value)[:30])
def test_equals_the_slow_loop(cv, kind, n_targets):
    X, y = wavy(N_ROWS, n_targets)
    objective = make_objective("hkelm", X, y, cv=cv, groups=GROUPS)
    folds = cv if isinstance(cv, list) else cv.split(X, y, GROUPS)
    assert FoldOrder.of(objective.folds).kind == kind
    assert objective.evaluate(PARAMS) == pytest.approx(slow_loop(X, y, folds), rel=1e-10)


@pytest.mark.parametrize(
    ("model", "fixed"),
    [("kelm", {}), ("hkelm", {"poly_scale": "gamma"}), ("hkelm", {"fit_intercept": False})],
)
def test_the_estimator_is_the_model_that_was_scored(model, fixed):
    X, y = wavy()
    objective = make_objective(model, X, y, params=fixed)
    params = {name: PARAMS[name] for name in objective.distributions}
    scores = splitters.cross_val_score(
        objective.estimator(params), X, y, cv=objective.folds, scoring="neg_root_mean_squared_error"
    )
    assert objective(optuna.trial.FixedTrial(params)) == pytest.approx(-scores.mean(), rel=1e-10)


def test_drawn_folds_keep_copies_and_groups_together():
    X, y = wavy(30)
    copies = np.tile(np.arange(30), 3)
    for labels, objective in [
        (copies, make_objective("kelm", X[copies], y[copies])),
        (GROUPS, make_objective("kelm", *wavy(N_ROWS), groups=GROUPS)),
    ]:
        assert len(objective.folds) == 5
        assert not any(set(labels[a]) & set(labels[b]) for a, b in objective.folds)


def test_every_score_is_infinite_or_stable_under_rounding():
    X, y = wavy(120)
    X[:20] = X[20:40]
    folds = list(splitters.KFold(5).split(X))
    order = np.random.default_rng(0).permutation(120)
    reordered = [(np.argsort(order)[a], np.argsort(order)[b]) for a, b in folds]
    one = make_objective("hkelm", X, y, cv=folds)
    other = make_objective("hkelm", X[order], y[order], cv=reordered)
    scores = []
    for C in np.logspace(0, 18, 19):
        for gamma in (1e-4, 1e-2, 1):
            params = {"C": C, "gamma": gamma, "mix": 0.5, "degree": 5}
            scores.append(one.evaluate(params))
            assert scores[-1] == pytest.approx(other.evaluate(params), rel=1e-4)
    assert 10 < sum(map(math.isinf, scores)) < len(scores) - 10


def test_peak_memory_is_under_four_matrices():
    X, y = wavy(1000)
    for cv in (5, splitters.TimeSeriesSplit(), splitters.ShuffleSplit(2)):
        tracemalloc.start()
        make_objective("hkelm", X, y, cv=cv).evaluate(PARAMS)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 4 * 8 * 1000**2


def test_a_study_of_something_else_is_refused():
    X, y = wavy()
    study = optuna.create_study()
    study.optimize(make_objective("kelm", X, y), n_trials=1)
    study.optimize(make_objective("kelm", X.tolist(), y), n_trials=1)
    for objective, what in [
        (make_objective("kelm", X, y + 1), "data"),
        (make_objective("kelm", X, y, cv=3), "folds"),
        (make_objective("hkelm", X, y), "search space"),
    ]:
        with pytest.raises(ValueError, match=f"other {what},"):
            study.optimize(objective, n_trials=1)
    with pytest.raises(ValueError, match="minimize"):
        optuna.create_study(direction="maximize").optimize(objective, n_trials=1)


def test_parameters_can_be_fixed_or_given_a_range():
    objective = make_objective("hkelm", *wavy(), params={"degree": 2, "C": (1, 10)})
    assert list(objective.distributions) == ["gamma", "mix", "C"]
    assert objective.distributions["C"] == optuna.distributions.FloatDistribution(1, 10, log=True)
    assert objective.estimator({"C": 2, "gamma": 1, "mix": 1})["model"].degree == 2


@pytest.mark.parametrize(
    ("n_rows", "model", "options", "message"),
    [
        (4, "kelm", {}, "Too few rows"),
        (100_001, "svm", {}, "svm takes up to"),
        (20, "kelm", {"metric": "f2"}, "must be one of rmse"),
        (20, "kelm", {"params": {"C": (0, 1)}}, "C cannot range"),
        (20, "forest", {}, "Unknown model"),
        (20, "kelm", {"params": {"mix": 1}}, "no parameter 'mix'"),
        (20, "kelm", {"cv": []}, "at least one fold"),
    ],
)
def test_bad_input(n_rows, model, options, message):
    with pytest.raises(ValueError, match=message):
        make_objective(model, *wavy(n_rows), **options)
