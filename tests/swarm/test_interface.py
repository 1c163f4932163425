"""The top-level names, and the modules that other packages may import."""

import inspect
import json
import re
import subprocess
import sys

import optuna
import pytest

import optuna_swarm
from optuna_swarm import (
    SAMPLERS,
    BatchedSQLiteStorage,
    Comparison,
    make_sampler,
    open_storage,
    run_comparison,
    seed_sampler,
    setdefault_attr,
    visualization,
)
from optuna_swarm.reporting.folders import check_same_settings, check_unused
from tests.environment import ROOT
from tests.swarm.studies import points, sphere

PUBLIC = [getattr(optuna_swarm, name) for name in optuna_swarm.__all__]
PUBLIC = [*filter(callable, PUBLIC), visualization.plot_convergence, visualization.plot_diversity]


def test_reporting_loads_no_heavy_library():
    script = (
        "import sys, optuna_swarm\n"
        "from optuna_swarm.reporting import files, folders, passwords, tables\n"
        "assert set(optuna_swarm.__all__) <= set(dir(optuna_swarm))\n"
        "assert not {'optuna', 'plotly', 'sqlalchemy', 'numpy'} & set(sys.modules)\n"
        "optuna_swarm.storage.StorageError\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_every_parameter_is_documented(public):
    assert ">>> " in public.__doc__
    if inspect.isclass(public) and issubclass(public, Exception):
        return
    methods = inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else []
    for function in [public, *(f for name, f in methods if not name.startswith("_"))]:
        if function.__module__.startswith("optuna_swarm"):
            documented = re.findall(r"^    (\w+):", inspect.getdoc(function), re.MULTILINE)
            assert set(inspect.signature(function).parameters) <= {"self", *documented}, function


@pytest.mark.parametrize("name", SAMPLERS)
def test_signatures_show_the_real_keywords(name):
    parameters = inspect.signature(SAMPLERS[name]).parameters
    assert list(parameters)[:4] == ["n_trials", "population_size", "seed", "variant"]
    assert {p.kind for p in parameters.values()} == {inspect.Parameter.KEYWORD_ONLY}


@pytest.mark.parametrize("name", ["tpe", "cmaes", "nsga2", "random"])
def test_seeding_for_each_batch_equals_building_anew(name):
    reseeded = optuna.create_study(sampler=make_sampler(name))
    rebuilt = optuna.create_study()
    for seed in (0, 2**32 - 1, 5, 6, 7):
        seed_sampler(reseeded.sampler, seed)
        rebuilt.sampler = make_sampler(name, seed=seed)
        for study in (reseeded, rebuilt):
            trials = [study.ask() for _ in range(8)]
            values = [sphere(t, 2) + t.suggest_categorical("c", [0, 1]) for t in trials]
            for trial, value in zip(trials, values, strict=True):
                study.tell(trial, value)
    assert points(reseeded) == points(rebuilt)


@pytest.mark.parametrize(
    "value",
    [None, {"a": [1]}, "x" * 65_533, "x" * 65_534, '"\\温' * 50_000],
    ids=["none", "short", "longest plain", "shortest split", "escaped"],
)
def test_attributes_of_any_length_fit_mysqls_column(value, tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    assert setdefault_attr(optuna.create_study(storage=url), "key", lambda: value) == value
    study = optuna.load_study(study_name=None, storage=url)
    assert setdefault_attr(study, "key", pytest.fail) == value
    assert max(len(json.dumps(part)) for part in study.user_attrs.values()) <= 65_535
    assert (study.user_attrs == {"key": value}) == (len(json.dumps(value)) <= 65_535)


def test_a_long_plain_attribute_still_reads():
    study = optuna.create_study()
    study.set_user_attr("key", list(range(50_000)))
    assert setdefault_attr(study, "key", pytest.fail) == list(range(50_000))


@pytest.mark.parametrize("writes_before_the_rival", range(5))
def test_racing_workers_never_mix_parts(writes_before_the_rival, monkeypatch):
    study = optuna.create_study()
    rival = optuna.load_study(study_name=None, storage=study._storage)
    seen, writes, write = [], [], study.set_user_attr

    def write_in_turn(key, value):
        if len(writes) == writes_before_the_rival:
            seen.append(setdefault_attr(rival, "key", lambda: "b" * 100_000))
        writes.append(write(key, value))

    monkeypatch.setattr(study, "set_user_attr", write_in_turn)
    assert setdefault_attr(study, "key", lambda: "a" * 100_000) == "a" * 100_000
    assert seen == ["b" * 100_000]


def test_a_shared_storage_takes_several_writers(tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    with open_storage(url) as storage:
        assert isinstance(storage, BatchedSQLiteStorage)
    for location in (url, tmp_path / "study.log"):
        with open_storage(location, shared=True) as one, open_storage(location, shared=True) as two:
            optuna.create_study(storage=one, study_name="s")
            assert optuna.get_all_study_names(two) == ["s"]
    for location in (None, tmp_path / "study.db"):
        with pytest.raises(ValueError, match="database URL"), open_storage(location, shared=True):
            pass


def test_a_folder_is_resumed_only_with_the_same_settings(tmp_path):
    stored = {"format_version": 1, "data": "a", "folds": 5}
    now = {"format_version": 2, "data": "b", "folds": 3}
    check_same_settings(stored, now, tmp_path, kind="run", ignore=("data", "folds"))
    with pytest.raises(ValueError, match=r"a run .*\(the data has changed; folds: 5 then, 3 now\)"):
        check_same_settings(stored, now, tmp_path, kind="run")
    with pytest.raises(ValueError, match="newer optuna-swarm"):
        check_same_settings(now, stored, tmp_path, kind="run")
    (tmp_path / "a.csv").touch()
    check_unused(tmp_path, ["b.csv"], "no study")
    with pytest.raises(ValueError, match=r"has a\.csv, but no study"):
        check_unused(tmp_path, ["a.csv", "b.csv"], "no study")
    with pytest.raises(ValueError, match="is a file"):
        check_unused(tmp_path / "a.csv", [], "no study")


def test_a_comparison_of_models_shows_scores_in_place_of_losses(tmp_path):
    def optimize(run, study, storage):
        for loss in (0.5, {"good": 0.125, "poor": 0.25}[run.model]):
            study.tell(study.ask(), loss)
        return {"accuracy": 0.5 + run.seed / 100}

    counts = []
    comparison = run_comparison(
        optimize,
        ["woa:published"],
        models=["poor", "good"],
        seeds=[3, 4],
        n_trials=2,
        settings={"data": "a"},
        out=tmp_path,
        n_jobs=1,
        order="seed",
        progress=lambda *count: counts.append(count),
        to_score=lambda loss: 1 - loss,
        higher_is_better=True,
        test_metric="accuracy",
        notes=["One table."],
        command="repeat <it>",
    )
    assert [
        (r.run.entrant.name, r.run.entrant.variant, r.run.seed) for r in comparison.runs[:3]
    ] == [
        ("woa", "published", 3),
        ("random", None, 3),
        ("woa", "published", 4),
    ]
    assert [r.curve for r in comparison.runs] == [[0.5, 0.75]] * 4 + [[0.5, 0.875]] * 4
    assert counts == [(done, 8) for done in range(1, 9)]
    assert comparison.model_contests[0].ranks.idxmin() == "good"
    assert comparison.summary["test_accuracy_mean"].tolist() == pytest.approx([0.535] * 4)
    assert {path.name for path in tmp_path.iterdir()} == {*Comparison.FILES, "studies"}
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "One table." in page and '<p class="code">repeat &lt;it&gt;</p>' in page
