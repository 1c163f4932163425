"""The study is the only state."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from optuna_swarm import SAMPLERS, BatchedSQLiteStorage, DBOSampler
from tests.environment import ROOT
from tests.swarm.studies import (
    GUIDED,
    UNBIASED,
    every_sampler,
    make,
    mixed,
    new_study,
    record,
    run,
    sphere,
    two_samplers,
)

NGO_EXTRAS = {"latin_hypercube": True, "perturbation": True, "shrinking": True}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"n_trials": 50}) for name in GUIDED + UNBIASED),
        *((name, {"variant": "published", "population_size": 5}) for name in SAMPLERS),
        ("ngo", {"n_trials": 70, "population_size": 4, **NGO_EXTRAS}),
        ("acode", {"restart_after": 2}),
    ],
)
def test_a_new_sampler_for_every_trial(name, options):
    study = new_study(name, **options)
    for _ in range(125):
        study.sampler = make(name, seed=0, **options)
        study.optimize(mixed, n_trials=1)
    assert record(study) == record(run(name, mixed, 125, **options))


@pytest.mark.slow
def test_resume_from_sqlite_in_a_new_process(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    for name, sampler in SAMPLERS.items():
        study = optuna.create_study(
            storage=url, study_name=name, sampler=sampler(n_trials=22, seed=5)
        )
        study.optimize(mixed, n_trials=13)
    script = f"""
import optuna, optuna_swarm
from tests.swarm.studies import mixed
for name, sampler in optuna_swarm.SAMPLERS.items():
    study = optuna.load_study(storage={url!r}, study_name=name, sampler=sampler())
    study.optimize(mixed, n_trials=12)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True)
    for name in SAMPLERS:
        resumed = optuna.load_study(storage=url, study_name=name)
        assert record(resumed) == record(run(name, mixed, 25, n_trials=22, seed=5))


@every_sampler
def test_copies_go_on_alike(name, tmp_path):
    study = run(name, mixed, 23, seed=None)
    with BatchedSQLiteStorage(tmp_path / "s.db") as storage:
        optuna.create_study(storage=storage).optimize(sphere, n_trials=3)
        optuna.copy_study(from_study_name="s", from_storage=study._storage, to_storage=storage)
    with BatchedSQLiteStorage(tmp_path / "s.db") as storage:
        copied = optuna.load_study(study_name="s", storage=storage, sampler=make(name))
        copies = [pickle.loads(pickle.dumps(study)), copy.deepcopy(study), copied]
        for each in (study, *copies):
            each.optimize(mixed, n_trials=30)
    assert [record(each) for each in copies] == [record(study)] * 3


@two_samplers
def test_one_sampler_serves_several_studies(name):
    sampler, storage = make(name, seed=0), optuna.storages.InMemoryStorage()
    studies = [
        optuna.create_study(sampler=sampler, study_name="s", storage=storage),
        optuna.create_study(sampler=sampler, study_name="t", storage=storage),
        optuna.create_study(sampler=sampler, study_name="s"),
    ]
    objectives = [mixed, sphere, lambda trial: sphere(trial, 2, -1)]
    for _ in range(30):
        for study, objective in zip(studies, objectives, strict=True):
            study.optimize(objective, n_trials=1)
    assert [record(study) for study in studies] == [record(run(name, f, 30)) for f in objectives]
    optuna.delete_study(study_name="s", storage=storage)
    again = optuna.create_study(sampler=sampler, study_name="s", storage=storage)
    again.optimize(sphere, n_trials=30)
    assert record(again) == record(studies[1])


@every_sampler
def test_only_the_seed_matters(name):
    legacy = np.random.get_bit_generator()
    before = pickle.dumps(legacy.state)
    first = record(run(name, mixed, 30, seed=0))
    assert pickle.dumps(legacy.state) == before
    legacy.random_raw(5)
    assert first == record(run(name, mixed, 30, seed=0))
    assert first != record(run(name, mixed, 30, seed=1))
    assert record(run(name, sphere, 2, seed=None)) != record(run(name, sphere, 2, seed=None))


def test_a_study_from_a_newer_version_is_refused():
    study = run("dbo", sphere, 2)
    ((key, plan),) = study._storage.get_study_system_attrs(0).items()
    study._storage.set_study_system_attr(0, key, plan | {"format_version": 99})
    study.sampler = DBOSampler()
    with pytest.raises(ValueError, match="newer optuna-swarm"):
        study.ask()


distributions = st.one_of(
    st.builds(
        lambda low, width: FloatDistribution(low, low + width),
        st.floats(-1e9, 1e9),
        st.sampled_from([0, 1e-3, 1, 1e12]),
    ),
    st.builds(lambda low: FloatDistribution(low, low * 1e4, log=True), st.floats(1e-30, 1e6)),
    st.builds(lambda n: FloatDistribution(-0.5, n / 4, step=0.25), st.integers(0, 9)),
    st.builds(
        lambda low, n: IntDistribution(low, low + 3 * n, step=3),
        st.integers(-99, 99),
        st.integers(0, 5),
    ),
    st.builds(lambda high: IntDistribution(1, high, log=True), st.integers(1, 10**9)),
    st.builds(lambda n: CategoricalDistribution([None, "a", 2.5, False, 7][:n]), st.integers(1, 5)),
)
actions = st.tuples(
    st.sampled_from(["ask", "ask", "ask part", "tell", "tell", "fail", "prune", "enqueue"]),
    st.integers(0, 99),
)


@pytest.mark.slow
@settings(max_examples=80)
@given(
    st.sampled_from(GUIDED + UNBIASED),
    st.sampled_from([None, 9, 30]),
    st.lists(distributions, min_size=1, max_size=4),
    st.lists(actions, min_size=60, max_size=120),
)
def test_any_order_of_events_gives_valid_trials_with_or_without_resume(name, budget, axes, script):
    space = {f"p{index}": distribution for index, distribution in enumerate(axes)}

    def play(resuming):
        study, pending = new_study(name, n_trials=budget), []
        for action, pick in script:
            if resuming:
                study.sampler = make(name, seed=0, n_trials=budget)
            if action.startswith("ask"):
                names = list(space)[pick % len(space) :] if action == "ask part" else space
                pending.append(study.ask({name: space[name] for name in names}))
            elif action == "enqueue":
                study.enqueue_trial({})
            elif pending:
                trial = pending.pop(pick % len(pending))
                state = {"fail": TrialState.FAIL, "prune": TrialState.PRUNED}.get(action)
                study.tell(trial, None if state else pick % 7, state)
        return study

    study = play(resuming=False)
    assert record(play(resuming=True)) == record(study)
    for trial in study.trials:
        for param, value in trial.params.items():
            assert space[param]._contains(space[param].to_internal_repr(value))
