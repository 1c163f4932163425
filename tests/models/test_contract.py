"""Every estimator behaves as scikit-learn expects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optuna.distributions import FloatDistribution
from optuna_integration import OptunaSearchCV
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import kelm_models as km
from tests.models.tables import wavy, wavy_classes

KINDS = ("Regressor", "Classifier")
PLAIN = [
    getattr(km, name + kind)()
    for name in ("ELM", "KELM", "DHKELM", "CBR", "AutoKELM")
    for kind in KINDS
]
PLAIN += [getattr(km, f"DHKELM{kind}")(form="autoencoder") for kind in KINDS]
TUNED = [
    getattr(km, f"Tuned{kind}")(model, n_trials=n_trials, cv=2)
    for model, n_trials in (("auto", 2), ("kelm", 8))
    for kind in KINDS
]


def data_for(estimator):
    X, y = wavy_classes() if is_classifier(estimator) else wavy()
    return scale(X), y


@pytest.mark.slow
@parametrize_with_checks([*PLAIN, *TUNED, km.KELMRegressor(solver="nystroem")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", PLAIN + TUNED, ids=repr)
def test_predicting_changes_nothing(estimator):
    X, y = data_for(estimator)
    model = clone(estimator).fit(pd.DataFrame(X, columns=list("abc")), y)
    before = pickle.dumps(model)
    model.predict(pd.DataFrame(X + 0.1, columns=list("abc")))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("estimator", [e for e in PLAIN if e.accepts_sparse()], ids=repr)
def test_sparse_rows_give_the_dense_result(estimator):
    X, y = data_for(estimator)
    X[X < 0] = 0
    dense, thin = clone(estimator).fit(X, y), clone(estimator).fit(sparse.csr_array(X), y)
    for model in (dense, thin):
        assert_allclose(model._outputs(sparse.csr_matrix(X)), dense._outputs(X), atol=1e-7)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [km.ELMRegressor(), km.DHKELMClassifier()], ids=repr)
def test_in_a_pipeline_in_optuna_search_in_nested_validation(estimator):
    X, _ = wavy(200)
    y = np.where(X[:, 0] > 0, "up", "down") if is_classifier(estimator) else np.tanh(X[:, 0])
    pipeline = make_pipeline(StandardScaler(), estimator)
    space = {f"{pipeline.steps[-1][0]}__C": FloatDistribution(1, 100, log=True)}
    search = OptunaSearchCV(pipeline, space, n_trials=4, cv=2, random_state=0)
    assert cross_val_score(search, X, y, cv=3).mean() > 0.9


@pytest.mark.parametrize("model", ["auto", "kelm", "svm"])
def test_class_weights_are_sample_weights(model):
    X, y = wavy_classes()
    by_class = km.TunedClassifier(model, n_trials=8, class_weight={"high": 9}).fit(X, y)
    by_row = km.TunedClassifier(model, n_trials=8).fit(X, y, np.where(y == "high", 9, 1))
    new, _ = wavy_classes(seed=1)
    assert_array_equal(by_class.predict_proba(new), by_row.predict_proba(new))
    plain = km.TunedClassifier(model, n_trials=8).fit(X, y)
    assert by_class.predict_proba(new)[:, 0].mean() != plain.predict_proba(new)[:, 0].mean()
