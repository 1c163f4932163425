import pickle

import numpy as np
import optuna
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsRegressor

from kelm_models import TunedRegressor
from kelm_models.estimators.auto.members import member_names
from optuna_swarm import Algorithm, BatchedSQLiteStorage, NGOSampler, SwarmSampler
from tests.models.tables import wavy


def quick_auto(**options):
    """``auto`` with three of its members and two folds, for tests that are about its study."""
    searched = ("smooth_kernel", "components_kernel", "extra_trees")
    unused = {name: 0 for name in member_names(classifies=False) if name not in searched}
    return TunedRegressor(params=unused, cv=2, **options)


def trials(model):
    return [(trial.params, trial.value) for trial in model.study_.trials]


def stop_at(n_trials):
    def progress(study):
        if len(study.trials) >= n_trials:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("sampler", ["dbo", "ngo", "woa", "cwoa", "acode"])
@pytest.mark.slow
def test_airfoil_on_the_articles_split(airfoil, sampler):
    table = pd.read_csv(airfoil)
    y = table.pop("sound_pressure_level_db")
    y = (y - y.min()) / (y.max() - y.min())
    X_train, X_test, y_train, y_test = train_test_split(table, y, test_size=0.3, random_state=42)
    model = TunedRegressor("hkelm", sampler=sampler, n_trials=300).fit(X_train, y_train)
    assert root_mean_squared_error(y_test, model.predict(X_test)) <= 0.075


@pytest.mark.parametrize("model", ["auto", "hkelm", "svm"])
def test_results_do_not_depend_on_jobs(model):
    X, y = wavy(400)
    one, three = (TunedRegressor(model, n_trials=16, n_jobs=n).fit(X, y) for n in (1, 3))
    assert trials(one) == trials(three)
    assert_array_equal(one.predict(X), three.predict(X))


@pytest.mark.parametrize("sampler", ["dbo", "cwoa", "de", "tpe", "cmaes", "random"])
def test_resume_equals_an_unbroken_fit(sampler, tmp_path):
    model = quick_auto(sampler=sampler, n_trials=45, storage=f"sqlite:///{tmp_path}/s.db")
    for stop in (8, 24):
        with pytest.raises(KeyboardInterrupt):
            model.fit(*wavy(), progress=stop_at(stop))
    unbroken = quick_auto(sampler=sampler, n_trials=45).fit(*wavy())
    assert trials(model.fit(*wavy())) == trials(unbroken)


def test_an_interrupt_while_telling_leaves_no_half_batch(tmp_path, monkeypatch):
    unbroken = quick_auto(n_trials=40).fit(*wavy())
    tell = optuna.Study.tell

    def interrupted(study, trial, *args, **options):
        if trial.number == 20:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return tell(study, trial, *args, **options)

    with BatchedSQLiteStorage(tmp_path / "s.db") as storage:
        model = quick_auto(n_trials=40, storage=storage)
        monkeypatch.setattr(optuna.Study, "tell", interrupted)
        with pytest.raises(KeyboardInterrupt):
            model.fit(*wavy())
        assert trials(model.fit(*wavy())) == trials(unbroken)


def test_a_seeded_optuna_sampler_does_not_repeat_itself_on_resume(tmp_path):
    sampler = optuna.samplers.RandomSampler(seed=0)
    model = TunedRegressor("kelm", sampler=sampler, storage=tmp_path / "s.db")
    for n_trials in (8, 16):
        model.set_params(n_trials=n_trials).fit(*wavy())
    assert len({params["C"] for params, _ in trials(model)}) == 16


def test_clones_in_nested_validation_get_studies_of_their_own(tmp_path):
    model = quick_auto(sampler=NGOSampler(seed=0), n_trials=30, storage=tmp_path / "s.db")
    stored = cross_val_score(model, *wavy(), cv=3)
    assert_array_equal(stored, cross_val_score(model.set_params(storage=None), *wavy(), cv=3))
    summaries = optuna.get_all_study_summaries(f"sqlite:///{tmp_path}/s.db")
    assert [summary.n_trials for summary in summaries] == [30] * 3


def test_a_stored_fit_can_be_pickled(tmp_path):
    X, y = wavy(n_targets=2)
    model = TunedRegressor(n_trials=9, storage=tmp_path / "s.db").fit(X, y)
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.predict(X), model.predict(X))
    assert trials(restored) == trials(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"C": (1e15, 1e16)}}, "ill-conditioned"),
        ({"sampler": "bees"}, "Unknown sampler"),
        ({"sampler": "tpe", "variant": "published"}, "variant applies only"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        TunedRegressor("hkelm", n_trials=8, **options).fit(*wavy())


def test_patience_and_timeout_end_the_search(tmp_path):
    patient = TunedRegressor("hkelm", n_trials=400, patience=1, storage=tmp_path / "s.db")
    stopped = trials(patient.fit(*wavy()))
    assert len(stopped) < 400
    assert trials(patient.fit(*wavy())) == stopped
    assert len(trials(TunedRegressor("kelm", timeout=1e-9).fit(*wavy()))) == 8


def test_a_list_is_a_choice_unless_it_is_two_numbers():
    params = {"n_neighbors": [1, 4, 16], "weights": ["uniform", "distance"], "p": [1.0, 2.0]}
    model = TunedRegressor(KNeighborsRegressor(), params=params, n_trials=24).fit(*wavy(60))
    tried = {name: {trial.params[name] for trial in model.study_.trials} for name in params}
    assert (tried["n_neighbors"], tried["weights"]) == ({1, 4, 16}, {"uniform", "distance"})
    assert len(tried["p"]) > 2


def test_a_stored_study_of_an_edited_algorithm_is_refused(tmp_path):
    def fit(reach):
        class Mine(Algorithm):
            def move(self, slot, draws):
                return self.leader + reach * (draws.vector() - 0.5)

        sampler = SwarmSampler(Mine(), seed=0)
        model = TunedRegressor("kelm", sampler=sampler, n_trials=16, storage=tmp_path / "s.db")
        return model.fit(*wavy(40))

    assert fit(1).study_.trials == fit(1).study_.trials
    with pytest.raises(ValueError, match="before your algorithm was changed"):
        fit(2)


def test_many_rows_are_predicted_on_threads_as_a_few_are():
    model, rows = TunedRegressor("kelm", n_trials=8, n_jobs=2).fit(*wavy(300)), wavy(600)[0]
    threaded = model.predict(rows)
    assert threaded.tolist() == model.set_params(n_jobs=1).predict(rows).tolist()
    few = np.concatenate([model.predict(part) for part in np.array_split(rows, 20)])
    assert threaded == pytest.approx(few)
