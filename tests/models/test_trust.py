"""Intervals, warnings and limits, on tables whose truth is known."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import ExtraTreeRegressor

from kelm_models import OutsideDataWarning, TunedClassifier, TunedRegressor, make_objective
from kelm_models.metrics import Outcomes
from kelm_models.tuning import error_model
from kelm_models.tuning.recipes import RECIPES

pytestmark = pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")


def uniform(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 1, (n_rows, 3)), rng.normal(size=n_rows)


def tuned(X, y, model="kelm", **options):
    return TunedRegressor(model, n_trials=16, **options).fit(X, y)


def covers(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage)
    return (lower <= y) & (y <= upper)


def test_an_interval_follows_the_noise():
    X, noise = uniform(4800)
    deviation = np.where(X[:, 1] > 0.5, 0.5, 0.1)
    y = np.sin(4 * X[:, 0]) + deviation * noise
    model = tuned(X[:800], y[:800])
    lower, upper = model.predict_interval(X[800:])
    for rows in (X[800:, 1] < 0.3, X[800:, 1] > 0.7):
        true_width = 2 * 1.645 * deviation[800:][rows].mean()
        assert 0.75 < (upper - lower)[rows].mean() / true_width < 1.4
    for coverage in (0.5, 0.9, 0.98):
        chance = np.sqrt(coverage * (1 - coverage) * (1 / 800 + 1 / 4000))
        assert abs(covers(model, X[800:], y[800:], coverage).mean() - coverage) < 3 * chance


def test_a_coverage_beyond_the_held_out_errors_goes_on_widening():
    X, noise = uniform(5030)
    y = 5 + X[:, 0] + 0.1 * noise
    model = tuned(X[:30], y[:30])
    widths = [-np.subtract(*model.predict_interval(X[:1], c))[0] for c in (0.9, 0.97, 0.99, 0.999)]
    assert (np.diff(widths) > 0).all()
    misses = [1 - covers(model, X[30:], y[30:], c).mean() for c in (0.97, 0.999)]
    assert misses[1] < misses[0] / 3


def test_a_wrong_sign_and_a_slipped_point_are_flagged():
    X, y = uniform(200)
    X = np.column_stack([190 + 520 * X[:, 0], 90 * X[:, 1] ** 4])
    reasons = tuned(X, y).outside_data([[29.6, 5], [296, -20], [170, 0]])
    assert [reason[:5] for reason in reasons] == ["x0 is", "x1 is", ""]


def test_the_highest_predictions_of_a_skewed_target_are_covered():
    X, noise = uniform(4500)
    y = np.exp(5 * X[:, 0] + X[:, 1] + 0.4 * noise)
    model = tuned(X[:500], y[:500])
    predicted = model.predict(X[500:])
    assert covers(model, X[500:], y[500:])[predicted > np.quantile(predicted, 0.9)].mean() > 0.8
    assert model.predict_interval(X)[0].min() == 0


def test_an_interval_covers_new_groups():
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(600), 8)
    X = rng.normal(size=(600, 3))[who] + 0.01 * rng.normal(size=(4800, 3))
    y = X[:, 0] + rng.normal(size=600)[who]
    model = TunedRegressor("kelm", n_trials=16).fit(X[:800], y[:800], groups=who[:800])
    assert 0.85 < covers(model, X[800:], y[800:]).mean() < 0.96
    assert np.mean(model.outside_data(X[800:]) != "") < 0.02


def test_the_stored_forest_equals_scikit_learns_trees(monkeypatch):
    trees = []

    def recorded(**options):
        trees.append(ExtraTreeRegressor(**options))
        return trees[-1]

    monkeypatch.setattr(error_model, "ExtraTreeRegressor", recorded)
    (X, y), (new, _) = uniform(300), uniform(2000, seed=1)
    forest, _ = error_model._learn_forest(X, 2, y[:, None], np.arange(300))
    expected = np.column_stack([tree.predict(new) for tree in trees])
    assert_allclose(forest.values[forest.leaves(new), 0], expected)


@pytest.mark.parametrize("name", [*RECIPES, LinearRegression()], ids=str)
def test_a_wild_cell_is_flagged_and_cannot_run_away(name):
    X, noise = uniform(120)
    y = 5 * X[:, 0] + X[:, 1] ** 2 - 3 + 0.05 * noise
    model = TunedRegressor(name, n_trials=4).fit(pd.DataFrame(X, columns=[*"abc"]), y)
    wild = pd.DataFrame([[11, 0.5, 0.5], [0.5, -9999, 0.5], [0.5, 0.5, 1e100]], columns=[*"abc"])
    with pytest.warns(
        OutsideDataWarning, match=r"3 of 3 .* a is 11, .* range 0\.0\d+ to 0\.9"
    ) as seen:
        predicted = model.predict(wild)
    assert seen[0].filename == __file__
    assert [reason[0] for reason in model.outside_data(wild)] == [*"abc"]
    assert (np.abs(predicted - predicted.clip(y.min(), y.max())) < np.ptp(y)).all()
    lower, upper = model.predict_interval(wild)
    assert (upper - lower > 3 * y.std()).all()


def test_a_trend_extends_a_little_with_a_widening_interval():
    X, noise = uniform(200)
    model = tuned(X, 10 * X[:, 0] + 0.1 * noise, "hkelm", params={"degree": 1, "mix": 0})
    beyond = np.array([[x, 0.5, 0.5] for x in (0.9, 1.2, 1.4, 3)])
    assert_allclose(model.predict(beyond), [9, 12, 14, 15], atol=0.3)
    assert (np.diff(np.subtract(*model.predict_interval(beyond))) < 0).all()


def test_an_unseen_combination_of_usual_values_is_flagged():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3400, 6))).add_prefix("x")
    X["x4"] = X["x1"] + 0.1 * X["x4"]
    model = tuned(X[:400], X[:400].sum(axis=1))
    assert np.mean(model.outside_data(X[400:]) != "") < 0.01
    (reason,) = model.outside_data(X[:1].assign(x1=1.5, x4=-1.5))
    assert reason.startswith("unseen combination")
    assert {"x1", "x4"} <= set(reason.split())


def test_categories_and_gaps_are_flagged():
    X, _ = uniform(90)
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(alloy=["steel", "brass"] * 45)
    model = TunedClassifier("kelm", n_trials=4).fit(frame, X[:, 0] > 0.5)
    new = frame[:5].copy()
    new.loc[1, "alloy"], new.loc[2, "a"], new.loc[3, [*"abc"]], new.loc[4] = "Tin", None, None, None
    assert model.outside_data(new).tolist() == [
        "",
        "alloy has the unseen category 'tin'",
        "",
        "most inputs are missing: a, b, c",
        "all inputs are missing",
    ]
    with warnings.catch_warnings(action="error"):
        model.predict_proba(frame)


def test_retained_cases_are_inside_the_data():
    X, y = uniform(60)
    model = tuned(X, y, "cbr")
    assert model.outside_data(X[:2] + 9).all()
    assert not model.retain(X[:2] + 9, y[:2]).outside_data(X[:2] + 9).any()


@pytest.mark.parametrize(
    ("lowest", "options", "limits"),
    [
        (0, {}, (0, np.inf)),
        (0.1, {}, (0, np.inf)),
        (-0.1, {}, (-np.inf, np.inf)),
        (0, {"cv": TimeSeriesSplit(3)}, (0, np.inf)),
        (0.1, {"cv": TimeSeriesSplit(3)}, (-np.inf, np.inf)),
        (-0.001, {"cv": TimeSeriesSplit(3)}, (-0.001, np.inf)),
        (0, {"target_range": (None, None)}, (-np.inf, np.inf)),
        (0, {"target_range": (0, 0.4)}, (0, 0.4)),
    ],
)
def test_physical_limits(lowest, options, limits):
    X, noise = uniform(150)
    model = tuned(X, np.maximum(X[:, 0] - 0.5 + 0.1 * noise, 0) + lowest, **options)
    values = np.array([model.predict(X + 0.3), *model.predict_interval(X * 3 - 1)])
    for limit, end in zip(limits, (values.min(), values.max()), strict=True):
        assert end == limit if np.isfinite(limit) else abs(end) > 0.01
    assert (values.min() < 0) == (limits[0] < 0)


def test_a_prediction_that_is_held_at_a_limit_keeps_its_interval():
    X, noise = uniform(100)
    model = tuned(X, 10 * X[:, 0] + 0.1 * noise, LinearRegression(), target_range=(0, 10))
    lower, upper = model.predict_interval([[9, 0.5, 0.5], [-9, 0.5, 0.5]])
    assert (upper - lower > 4).all()


def test_a_wrong_range_is_refused():
    X, y = uniform(40)
    for given, problem in (((3, 1), "LOW below HIGH"), ((50, 60), "Most targets lie outside")):
        with pytest.raises(ValueError, match=problem):
            tuned(X, y, target_range=given)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_metrics_equal_scikit_learns(n_classes):
    rng = np.random.default_rng(0)
    labels = np.array([*"abcd"], dtype=object)[:n_classes]
    chances = rng.integers(1, 5, (300, n_classes)).astype(float)  # with many ties
    chances /= chances.sum(axis=1, keepdims=True)
    actual, predicted = rng.choice(labels, 300), labels[chances.argmax(axis=1)]
    outcomes = Outcomes.of(actual, predicted, pd.DataFrame(chances, columns=labels))
    scores = chances[:, 1] if n_classes == 2 else chances
    assert_allclose(
        outcomes.scores()["roc_auc"], metrics.roc_auc_score(actual, scores, multi_class="ovr")
    )
    assert_allclose(outcomes.scores()["log_loss"], metrics.log_loss(actual, chances))
    precision, recall, _, rows = metrics.precision_recall_fscore_support(
        actual, predicted, average=None
    )
    assert_allclose(pd.DataFrame(outcomes.per_class()), [precision, recall, rows])


def test_a_search_by_probabilities_nears_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    chances = 1 / (1 + np.exp(2 - 2 * X[:, 0]))
    y = rng.random(900) < chances
    best = {
        "log_loss": metrics.log_loss(y, chances),
        "roc_auc": 1 - metrics.roc_auc_score(y, chances),
    }
    for name, loss in best.items():
        found = make_objective("kelm", X, y, metric=name).evaluate({"C": 1, "gamma": 0.05})
        assert found == pytest.approx(loss, abs=0.02)
