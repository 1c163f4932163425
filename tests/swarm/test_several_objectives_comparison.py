"""Comparisons that rank their runs by hypervolume."""

import json

import numpy as np
import optuna
import pytest
from numpy.testing import assert_allclose
from optuna.visualization._hypervolume_history import _get_hypervolume_history_info

from optuna_swarm import compare, run_comparison

MIXED = ["minimize", "maximize"]
OPTIONS = {"directions": MIXED, "n_trials": 15, "seeds": 2, "n_jobs": 1}


def trade_off(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    trial.set_constraint("limit", 0.1 - y)
    return 1000 * x, x**0.5 - y


def compare_points(points, **options):
    """Compare models whose trials are given."""

    def optimize(run, study, storage):
        study.optimize(lambda trial: points[run.model][trial.number], 2)
        return {}

    options = {"directions": MIXED, "seeds": 1, "n_trials": 2, "n_jobs": 1} | options
    return run_comparison(optimize, ["random"], models=list(points), settings={}, **options)


def test_hypervolumes_by_hand():
    points = {"good": [(1, 1), (3, 4)], "poor": [(5, 1), (99, 2)], "none": [(0, np.inf)] * 2}
    given = compare_points(points, reference_point=[6, 0])
    assert [run.curve for run in given.runs] == [[5, 14], [1, 1], [0, 0]]
    derived = compare_points(points)
    assert_allclose([derived.reference_point, derived.ideal_point], [(5.4, 0.7), (1, 4)])
    volumes = np.array([2 * 0.3 + 2.4 * 3.3, 0.4 * 0.3, 0])
    assert_allclose(derived.results["hypervolume"], volumes / (4.4 * 3.3))
    assert [len(run.front) for run in derived.runs] == [2, 2, 0]
    assert derived.contests[-1].title.endswith("on hypervolume")
    assert derived.contests[-1].ranks.to_dict() == {"good": 1, "poor": 2, "none": 3}
    with pytest.raises(ValueError, match="No run has a feasible trial"):
        compare_points({"none": points["none"]})


def test_curves_and_fronts_equal_optunas(tmp_path):
    ours = compare(trade_off, ["dbo", "nsga2"], out=tmp_path, **OPTIONS)
    box = np.prod(np.abs(np.subtract(ours.reference_point, ours.ideal_point)))
    for result in ours.runs:
        url = f"sqlite:///{tmp_path}/studies/{result.run.name}.db"
        study = optuna.load_study(study_name=None, storage=url)
        theirs = _get_hypervolume_history_info(study, np.array(ours.reference_point))
        assert_allclose(np.array(result.curve) * box, theirs.values)
        assert [t.params for t in result.front] == [t.params for t in study.best_trials]
    assert ours.summary["sampler"].tolist() == ["dbo", "nsga2", "random"]
    assert ours.summary["best"][0] == ours.results["hypervolume"][:2].max()
    for name in set(ours.FILES) - {"comparison.json"}:
        assert "hypervolume" in (tmp_path / name).read_text("utf-8")
    assert "Higher is better" in ours.caption and "reference point" in ours.caption


def test_a_folder_that_grows_equals_one_call(tmp_path):
    calls = []

    def objective(trial):
        calls.append(trial.number)
        if len(calls) == 11:
            raise KeyboardInterrupt
        return trade_off(trial)

    small = {"nsga2": optuna.samplers.NSGAIISampler(population_size=4)}
    with pytest.raises(KeyboardInterrupt):
        compare(objective, small, out=tmp_path, **OPTIONS)
    compare(objective, small, out=tmp_path, **OPTIONS | {"seeds": 1})
    grown = compare(objective, small | {"de": "de"}, out=tmp_path, **OPTIONS)
    compare(objective, small, out=tmp_path, reference_point=[1000, -1], **OPTIONS)
    # Each call evaluates two trials of each stored run again, and it finds 1, 2 and 4 of them.
    assert len(calls) == 3 * 2 * 15 + 1 + 2 * (1 + 2 + 4)
    whole = compare(objective, small | {"de": "de"}, **OPTIONS | {"n_jobs": 2})
    assert [run.curve for run in grown.runs] == [run.curve for run in whole.runs]
    for other in (MIXED[::-1], ["minimize"], None):
        with pytest.raises(ValueError, match=r"other settings .*directions"):
            compare(objective, small, out=tmp_path, **OPTIONS | {"directions": other})


def test_one_direction_in_a_list_is_a_direction(tmp_path):
    options = {"directions": ["maximize"], "out": tmp_path}
    assert compare_points({"a": [1, 2]}, **options).results["validation"][0] == 2
    assert json.loads((tmp_path / "comparison.json").read_text()) == {"format_version": 2}
    with pytest.raises(ValueError, match=r"other directions \(maximize\)"):
        compare_points({"a": [1, 2]}, **options | {"directions": ["minimize"]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samplers": ["tpe", "cmaes"]}, r"cmaes \(stock\) cannot search 2 objectives"),
        ({"samplers": {"mine": optuna.samplers.CmaEsSampler()}}, "mine .* cannot search"),
        ({"direction": "minimize"}, "not both"),
        ({"directions": "minimize"}, "directions must be a list"),
        ({"directions": []}, "directions must be a list"),
        ({"reference_point": [1, 2, 3]}, "2 finite numbers"),
        ({"directions": None, "reference_point": [1]}, "only to several"),
        ({"validates": True}, "ranked by hypervolume"),
        ({"to_score": abs}, "ranked by hypervolume"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(options, message, tmp_path):
    options = OPTIONS | {"samplers": ["de"], "models": ["a"], "settings": {}} | options
    with pytest.raises(ValueError, match=message):
        run_comparison(pytest.fail, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
