import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import cross_val_predict, train_test_split

from kelm_models import (
    AutoKELMClassifier,
    AutoKELMRegressor,
    TunedClassifier,
    TunedRegressor,
    make_objective,
    tune_table,
)
from tests.models.tables import wavy


def test_the_plain_estimator_is_the_first_trial_of_a_study_and_takes_its_shares():
    (X, y), (new, _) = wavy(100), wavy(50, seed=1)
    first, later = (TunedRegressor(n_trials=n).fit(X, y) for n in (1, 16))
    assert_allclose(AutoKELMRegressor().fit(X, y).predict(new), first.predict(new))
    plain = AutoKELMRegressor(members=later.best_estimator_.shares_).fit(X, y)
    assert_allclose(plain.predict(new), later.predict(new))
    assert_allclose(plain.feature_weights_, later.feature_weights_)


def test_small_weights_are_left_out_and_wrong_ones_refused():
    X, y = wavy(40)
    members = {"extra_trees": 3, "smooth_kernel": 1, "boosted_trees": 0.3}
    model = AutoKELMRegressor(members=members).fit(X, y)
    assert model.shares_ == {"smooth_kernel": 0.25, "extra_trees": 0.75}
    for wrong, cause in [
        ({"softmax_kernel": 1}, "must be one of steps_kernel"),
        ({"extra_trees": -1}, "from 0 up"),
        ({"extra_trees": 0}, "one is above 0"),
        (["extra_trees"], "a dict of weights"),
    ]:
        with pytest.raises(ValueError, match=cause):
            AutoKELMRegressor(members=wrong).fit(X, y)
    with pytest.raises(ValueError, match="from 0 up"):
        make_objective("auto", X, y, params={"extra_trees": "many"})
    with pytest.raises(ValueError, match="a weight above 0"):
        make_objective("auto", X, y, params=dict.fromkeys(make_objective("auto", X, y).start, 0))


@pytest.mark.parametrize("classifies", [False, True])
def test_no_member_sees_the_targets_that_it_is_scored_on(classifies):
    X, y = wavy(60)
    y = (y > 100).astype(int) if classifies else np.exp(y - 100)
    folds = [(np.arange(40), np.arange(40, 60)), (np.arange(20), np.arange(20, 40))]
    other = np.append(y[:40], y[40:][::-1])
    options = {"cv": folds[: 2 - classifies], "metric": "brier" if classifies else "rmse"}
    objectives = [make_objective("auto", X, own, **options) for own in (y, other)]
    every = dict.fromkeys(objectives[0].distributions, 1.0)
    assert_array_equal(*(objective.fold_outputs(every, blind=True)[0] for objective in objectives))


def test_few_rows_pull_the_searched_weights_towards_the_members_own_errors():
    X, y = wavy(100)
    others = make_objective("auto", X, y).distributions.keys() - {"smooth_kernel", "extra_trees"}
    objective = make_objective("auto", X, y, params=dict.fromkeys(others, 0))
    errors = {}
    for name in objective.distributions:
        model = AutoKELMRegressor(members={name: 1})
        errors[name] = rmse(y, cross_val_predict(model, X, y, cv=objective.folds))
    prior = 1 / (1 + (errors["extra_trees"] / errors["smooth_kernel"]) ** 8)
    found = objective.estimator({"smooth_kernel": 0, "extra_trees": 0.5}).members
    assert found["extra_trees"] == pytest.approx((100 + 500 * prior) / 600)


def test_one_trial_has_members_even_if_the_usual_ones_are_kept_out():
    X, y = wavy(60)
    usual = [name for name, weight in make_objective("auto", X, y).start.items() if weight]
    model = TunedRegressor(n_trials=1, params=dict.fromkeys(usual, 0)).fit(X, y)
    assert model.best_estimator_.shares_.keys().isdisjoint(usual)
    assert model.score(*wavy(60, seed=1)) > 0.5


def steps(X):
    return 2.0 * (X[:, 0] > 0.2) * (X[:, 1] < 0.4) + (X[:, 2] > -0.5)


@pytest.mark.parametrize(
    ("truth", "kinds"),
    [(steps, ("_trees", "steps_kernel")), (lambda X: X[:, 0] * X[:, 1] + X[:, 2] ** 2, "_kernel")],
    ids=["steps", "polynomial"],
)
def test_the_study_picks_the_members_that_suit_the_target(truth, kinds):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1200, 4))
    y = truth(X) + 0.02 * rng.normal(size=1200)
    model = TunedRegressor().fit(X[:200], y[:200])
    shares = model.best_estimator_.shares_
    assert sum(share for name, share in shares.items() if name.endswith(kinds)) > 0.6
    trees = ExtraTreesRegressor(50, random_state=0).fit(X[:200], y[:200])
    assert rmse(y[200:], model.predict(X[200:])) < rmse(y[200:], trees.predict(X[200:]))


def test_probabilities_of_the_plain_classifier_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3300, 2))
    chances = 1 / (1 + np.exp(-2 * X[:, 0] * X[:, 1] - X[:, 0]))
    y = rng.random(3300) < chances
    found = AutoKELMClassifier().fit(X[:300], y[:300]).predict_proba(X[300:])
    assert_allclose(found.sum(axis=1), 1)
    assert log_loss(y[300:], found) < 1.1 * log_loss(y[300:], chances[300:])


@pytest.mark.slow
def test_a_table_without_noise_is_learned_from_all_its_rows(shared_data, tmp_path):
    found = tune_table(shared_data / "tables/anneal.csv", target="last", out=tmp_path, test_size=0)
    assert found["cv"]["accuracy"] > 0.97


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
    assert "log_target_kernel" in make_objective("auto", X, y).distributions
    objective = make_objective("auto", X, y, params={"log_target_kernel": 1})
    model = objective.estimator(params := objective.start)
    errors = [rmse(y[v], model.fit(X[t], y[t]).predict(X[v])) for t, v in objective.folds]
    assert objective.evaluate(params) == pytest.approx(np.mean(errors))
    assert np.abs(model.predict(X + 100 * X.std(axis=0))).max() < 1000 * y.max()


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
