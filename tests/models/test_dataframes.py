"""The tuned estimators and loaded models among scikit-learn's tools, on real kinds of tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_html_repr

from kelm_models import TunedClassifier, TunedRegressor, load_model, tune_table
from kelm_models.tuning.recipes import RECIPES
from tests.models.tables import wavy, wavy_classes


def messy(n_rows=120, seed=0):
    """The target follows `load` and `alloy`; `angle` and `note` are idle."""
    rng = np.random.default_rng(seed)
    words = ["night shift", "all fine", "line two", "see log", "checked again"]
    X = pd.DataFrame(
        {
            "angle": rng.normal(size=n_rows),
            "load": rng.uniform(0, 4, n_rows),
            "alloy": rng.choice(["steel", "brass", "铝"], n_rows),
            "note": [" ".join(rng.choice(words, 4)) for _ in range(n_rows)],
            "rig": 7,
        }
    )
    y = X["load"] + 3 * (X["alloy"] == "brass") + rng.normal(size=n_rows) / 10
    X.loc[::9, "angle"] = np.nan
    return X, y


@pytest.mark.parametrize("has_time", [False, True])
@pytest.mark.parametrize("model", ["kelm", "cbr"])
def test_an_estimator_reads_a_table_as_the_command_does(model, has_time, tmp_path):
    (X, y), (new, _) = messy(), messy(seed=1)
    if has_time:
        days = pd.date_range("2024-01-01", periods=len(X))
        X, new = X.assign(day=days), new.assign(day=days + pd.Timedelta(days=200))
    tuned = TunedRegressor(model, n_trials=16).fit(X, y)
    metrics = tune_table(
        X.assign(y=y), target="y", out=tmp_path, model=model, trials=16, test_size=0
    )
    assert tuned.best_params_ == pytest.approx(metrics["best_params"])
    assert_allclose(tuned.predict(new), load_model(tmp_path).predict(new))
    assert_allclose(tuned.best_estimator_.predict(new), tuned.predict(new))
    assert_allclose(clone(tuned.best_estimator_).fit(X, y).predict(new), tuned.predict(new))


def test_folds_follow_the_time_of_shuffled_rows():
    X, y = messy()
    X = X.drop(columns="note").assign(day=pd.date_range("2024-01-01", periods=len(X)))
    shuffled = X.sample(frac=1, random_state=0).index
    in_order, mixed = (
        TunedRegressor("kelm", n_trials=8, search_rows=60).fit(X.loc[rows], y[rows])
        for rows in (X.index, shuffled)
    )
    assert mixed.study_.best_value == pytest.approx(in_order.study_.best_value)


def test_weights_and_cases_are_told_by_column():
    X, y = messy()
    tuned = TunedRegressor("cbr", n_trials=64).fit(X.drop(columns="note"), y)
    weights = pd.Series(tuned.feature_weights_, tuned.feature_names_in_)
    assert weights["rig"] == 0 and weights["load"] > weights["angle"]
    assert weights.sum() == pytest.approx(1)
    cases = tuned.explain(X.head(1))
    assert_array_equal(cases["alloy=brass"], X["alloy"][cases["case"]] == "brass")


def test_gaps_may_appear_in_any_fold_or_only_in_new_rows():
    X, y = wavy()
    tuned = TunedRegressor("kelm", n_trials=8).fit(X, y)
    gap, filled = np.array([[np.nan, 1000, -3]]), [[np.median(X[:, 0]), 1000, -3]]
    assert tuned.predict(gap) == pytest.approx(tuned.predict(filled))
    X[0, 0] = np.nan
    assert np.isfinite(cross_val_score(tuned, X, y, cv=3, error_score="raise")).all()
    with pytest.raises(ValueError, match="inf"):
        tuned.predict([[np.inf, 0, 0]])


@pytest.mark.filterwarnings("error")
def test_the_best_estimator_ends_in_the_users_own():
    X, y = wavy()
    frame = pd.DataFrame(X, columns=list("abc"))
    tuned = TunedRegressor(Lasso(), params={"alpha": (0.01, 0.1)}, n_trials=8).fit(frame, y)
    assert_allclose(
        tuned.best_estimator_[-1].coef_, Lasso(**tuned.best_params_).fit(scale(X), y).coef_
    )
    assert_allclose(tuned.best_estimator_.predict(frame), tuned.predict(frame))


def test_a_users_estimator_sees_the_users_labels():
    X, y = wavy()
    labels = np.where(y > np.median(y), 2, 1)
    tuned = TunedClassifier(SVC(class_weight={1: 50}), params={"C": (0.1, 0.2)}, n_trials=2)
    alone = SVC(class_weight={1: 50}, **tuned.fit(X, labels).best_params_).fit(scale(X), labels)
    assert_array_equal(tuned.predict(X), alone.predict(scale(X)))
    assert (tuned.predict(X) == 1).mean() > 0.8


@pytest.mark.parametrize("routes", [False, True])
def test_a_users_pipeline_takes_weights(routes):
    X, y = wavy_classes()
    weights = np.where(y == "high", 9.0, 1.0)
    pipeline = make_pipeline(MinMaxScaler(), LogisticRegression())
    tuned = TunedClassifier(pipeline, params={"logisticregression__alpha": (1.0, 2.0)}, n_trials=2)
    with sklearn.config_context(enable_metadata_routing=routes):
        tuned.fit(X, y, weights)
    pipeline.set_params(**tuned.best_params_).fit(X, y, logisticregression__sample_weight=weights)
    assert_allclose(tuned.best_estimator_.predict_proba(X), pipeline.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("model", RECIPES)
def test_metadata_routing_changes_nothing(model):
    X, y = wavy(40)
    tuned = TunedRegressor(model, n_trials=2)
    expected = clone(tuned).fit(X, y).predict(X)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_array_equal(tuned.fit(X, y).predict(X), expected)


def test_the_ends_of_a_range_give_its_type():
    X, y = wavy(40)
    for model, name, ends, kind in [
        (Lasso(alpha=1), "alpha", (0.01, 0.9), float),
        (DecisionTreeRegressor(), "max_depth", (2, 8), int),
    ]:
        best = TunedRegressor(model, params={name: ends}, n_trials=2).fit(X, y).best_params_[name]
        assert type(best) is kind and ends[0] <= best <= ends[1]


def test_a_column_that_varies_only_in_rows_without_weight():
    X, y = wavy()
    X[10:, 2], weights = 1, np.arange(len(y)) >= 10
    weighted = TunedRegressor("kelm", n_trials=8).fit(X, y, weights)
    assert weighted.score(X[10:], y[10:]) > 0.3


def test_a_gap_does_not_cost_a_counting_column():
    X = pd.DataFrame({"k": np.arange(1.0, 61), "noise": [np.nan, *np.sin(np.arange(59) * 7)]})
    assert TunedRegressor("kelm", n_trials=16).fit(X, X["k"] ** 1.5).score(X, X["k"] ** 1.5) > 0.99


@pytest.mark.filterwarnings("error")
def test_transformers_may_be_set_to_give_dataframes():
    X, y = messy()
    with sklearn.config_context(transform_output="pandas"):
        tuned = TunedRegressor("kelm", n_trials=8).fit(X, y)
        assert_allclose(tuned.best_estimator_.predict(X), tuned.predict(X))


@pytest.mark.parametrize(
    ("tuned", "options", "message"),
    [
        (TunedRegressor("kelm", metric=r2_score), {}, "must be a loss"),
        (TunedRegressor("kelm", metric=make_scorer(r2_score)), {}, "not a scorer"),
        (TunedClassifier(Lasso()), {}, "Lasso is a regressor"),
        (TunedRegressor("kelm"), {"groups": ["a", "b", None] * 30}, "groups has a gap"),
    ],
)
def test_settings_that_would_mislead_are_refused(tuned, options, message):
    X, y = wavy()
    with pytest.raises(ValueError, match=message):
        tuned.fit(X, y.round(), **options)


@pytest.mark.parametrize("labels", [[False, True], ["01", "02"], [3, 7]], ids=str)
def test_a_loaded_model_gives_back_the_users_labels(labels, tmp_path):
    X, y = messy()
    target = pd.Series(labels)[(y > 3).astype(int)].to_numpy()
    options = {
        "model": "kelm",
        "trials": 16,
        "param": {"C": (1, 100)},
        "role": {"alloy": "category"},
    }
    tune_table(X.assign(y=target), target="y", out=tmp_path, **options)
    assert load_model(tmp_path).score(X, target) > 0.8


def test_default_folds_of_sorted_classes_are_stratified():
    X = np.random.default_rng(0).normal(size=(50, 2)) + 9 * np.repeat(np.arange(5), 10)[:, None]
    tuned = TunedClassifier("cbr", cv=None, n_trials=1).fit(X, np.repeat(list("abcde"), 10))
    assert tuned.study_.best_value == 0  # each unstratified fold would hold out a whole class


@pytest.mark.parametrize("user", ["me", "me@example.org"])
def test_no_display_of_an_estimator_shows_its_password(user):
    url = f"postgresql://{user}:s3cret@localhost/db"
    tuned = TunedRegressor(storage=url)
    for model in (tuned, clone(tuned), TunedRegressor().set_params(storage=url)):
        pipeline = make_pipeline(StandardScaler(), model)
        views = [model, pipeline, model.get_params(), *map(estimator_html_repr, (model, pipeline))]
        assert "s3cret" not in repr(views)
        assert pickle.loads(pickle.dumps(model)).storage == url


@pytest.mark.parametrize("classifies", [False, True])
def test_a_loaded_model_can_be_inspected(classifies, tmp_path):
    X, y = messy(200)
    X, y = X.drop(columns=["note", "rig"]), np.where(y > 3, "high", "low") if classifies else y
    tune_table(X.assign(y=y), target="y", out=tmp_path, model="kelm", trials=32)
    model = load_model(tmp_path)
    before = pickle.dumps(model)
    assert is_classifier(model) == classifies
    importance = permutation_importance(model, X, y, random_state=0).importances_mean
    assert importance[0] < 0.05 < importance[1:].min()
    curve = partial_dependence(model, X, ["load"], grid_resolution=5)
    if classifies:  # the curve is that of the second class, "low"
        assert_allclose(
            curve["average"][0][[0, -1]], [(X["alloy"] != "brass").mean(), 0], atol=0.05
        )
    else:
        assert_allclose(np.diff(curve["average"][0]), np.diff(curve["grid_values"][0]), atol=0.15)
    by_alloy = partial_dependence(model, X, ["alloy"], categorical_features=["alloy"])
    effects = dict(zip(by_alloy["grid_values"][0], by_alloy["average"][0], strict=True))
    assert (effects["brass"] < effects["steel"]) == classifies
    assert pickle.dumps(model) == before


def test_test_rows_may_be_a_dataframe(tmp_path):
    (X, y), (new, actual) = messy(), messy(30, seed=1)
    options = {"target": "y", "out": tmp_path, "model": "kelm", "trials": 8}
    metrics = tune_table(X.assign(y=y), test_data=new.assign(y=actual), **options)
    assert metrics["rows"] == {"train": 120, "test": 30}
    assert metrics["test"]["r2"] == pytest.approx(load_model(tmp_path).score(new, actual))
