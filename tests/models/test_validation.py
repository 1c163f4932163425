"""What is shown as a validation score has not been flattered by the search."""

import numpy as np
import optuna
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_score

from kelm_models import compare_table, make_objective, tune_table
from kelm_models.tuning.validation import validation_scores


def noise(n_rows, n_features, seed=0):
    values = np.random.default_rng(seed).normal(size=(n_rows, n_features + 1))
    return pd.DataFrame(values).add_prefix("x").rename(columns={f"x{n_features}": "y"})


def validated(objective, grid, searched=None):
    def search(own):
        if searched is not None:
            searched.append(own)
        return min(grid, key=own.evaluate)

    study = optuna.create_study()
    for params in grid:
        study.enqueue_trial(params)
    study.optimize(objective, len(grid))
    return validation_scores(objective, study, search), study.best_value


def test_the_score_is_that_of_scikit_learns_nested_validation():
    table = noise(60, 4, seed=2)
    # Each fold is standardised already, so the objective's scaling changes nothing.
    y, X = table.pop("y").to_numpy(), zscore(table.to_numpy().reshape(5, 12, 4), 1).reshape(60, 4)
    y, widths = y + np.sin(2 * X[:, 0]), [0.01, 0.1, 0.2, 0.3, 0.5, 1, 10]
    options = {"metric": "mse", "params": {"C": 1, "fit_intercept": False}, "cv": KFold(5)}
    found, best = validated(make_objective("kelm", X, y, **options), [{"gamma": w} for w in widths])
    scoring = "neg_mean_squared_error"
    inner = KFold(4, shuffle=True, random_state=0)
    search = GridSearchCV(KernelRidge(kernel="rbf"), {"gamma": widths}, cv=inner, scoring=scoring)
    assert found["mse"] == pytest.approx(-cross_val_score(search, X, y, scoring=scoring).mean())
    assert found["mse"] > best


def test_the_searches_of_a_series_see_only_the_past():
    X, searched = np.arange(90.0)[:, None], []
    objective = make_objective("kelm", X, np.sin(X[:, 0]), cv=TimeSeriesSplit(3), params={"C": 1})
    validated(objective, [{"gamma": 0.1}, {"gamma": 1}], searched)
    for own, (_, held_out) in zip(searched, objective.folds, strict=True):
        assert own.sample.rows.max() < held_out.min()
        assert all(train.max() < later.min() for train, later in own.folds)


def test_pure_noise_scores_nothing_with_auto(tmp_path):
    found = tune_table(noise(80, 100), target="y", out=tmp_path, test_size=0)
    assert found["cv"]["r2"] <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("model", ["auto", "cbr", "hkelm", "svm"])
def test_random_labels_are_guessed_no_better_than_by_chance(model, tmp_path):
    shown, best = [], []
    for seed in range(4):
        table = noise(80, 30, seed).assign(y=np.tile(["a", "b"], 40))
        options = {"model": model, "metric": "accuracy", "test_size": 0, "trials": 96}
        out = tmp_path / str(seed)
        shown.append(tune_table(table, target="y", out=out, **options)["cv"]["accuracy"])
        study = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/study.db")
        best.append(1 - study.best_value)
    # A guess of these 320 labels has a standard error of 0.028.
    assert np.mean(shown) < min(0.5 + 2.5 * 0.028, np.mean(best))


@pytest.mark.slow
def test_no_model_is_recommended_on_pure_noise(tmp_path):
    options = {"models": ["kelm", "auto", "cbr"], "samplers": ["random"], "trials": 24, "seeds": 5}
    found = compare_table(noise(80, 100), target="y", out=tmp_path, jobs=1, **options)
    assert "Significantly better" not in " ".join(found.contests[3].findings())
    assert (found.results["validation"] > 0.8).all()
    assert np.mean([run.score - run.curve[-1] for run in found.runs]) > 0.01
