"""A stored run is used again only if the objective and the rule would still give it."""

import importlib
import json
import os
import shutil
import sys
import types
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor

from optuna_swarm import (
    Algorithm,
    DungBeetles,
    Problem,
    StaleError,
    SwarmSampler,
    compare,
    run_comparison,
)
from optuna_swarm.comparison.fingerprints import digest

BOUNDS = [(-5, 5)] * 2
SHIFT, CONFIG, PENALTY, STEP, VERBOSE = 1.0, {"shift": 1.0}, 0.0, 0.5, False
OPTIONS = {"n_trials": 40, "seeds": 2, "n_jobs": 1, "variant": "unbiased"}
settings = types.ModuleType("users_settings")
settings.shift = 1.0


def as_trials(f):
    return partial(by_trial, f)


def by_trial(f, trial):
    return f(np.array([trial.suggest_float(name, -5, 5) for name in "xy"]))


def as_problem(f):
    return Problem(f, BOUNDS)


FORMS = pytest.mark.parametrize("form", [as_trials, as_problem])


def bowl(x, shift=1.0):
    return float(((x - shift) ** 2).sum())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def numbers(comparison):
    return comparison.results[["validation", "seconds"]].to_numpy().tolist()


def change_global(patch, name, value):
    patch.setattr(sys.modules[__name__], name, value)


def in_a_global(patch, folder):
    return lambda x: bowl(x, SHIFT), lambda: change_global(patch, "SHIFT", 2.0)


def in_a_dict(patch, folder):
    return lambda x: bowl(x, CONFIG["shift"]), lambda: patch.setitem(CONFIG, "shift", 2.0)


def in_a_module(patch, folder):
    return lambda x: bowl(x, settings.shift), lambda: patch.setattr(settings, "shift", 2.0)


def in_a_closure(patch, folder):
    shift = 1.0

    def change():
        nonlocal shift
        shift = 2.0

    return lambda x: bowl(x, shift), change


def in_a_partials_array(patch, folder):
    shift = np.ones(2)
    return partial(bowl, shift=shift), lambda: shift.fill(2)


def in_a_file(patch, folder):
    (path := folder / "shift.txt").write_text("1")
    return lambda x: bowl(x, float(path.read_text())), lambda: path.write_text("2")


@FORMS
@pytest.mark.parametrize(
    "place", [in_a_global, in_a_dict, in_a_module, in_a_closure, in_a_partials_array, in_a_file]
)
def test_a_changed_objective_is_refused_and_nothing_is_lost(place, form, monkeypatch, tmp_path):
    (f, change), out = place(monkeypatch, tmp_path), tmp_path / "out"
    first = compare(form(f), ["de"], out=out, **OPTIONS)
    assert numbers(compare(form(f), ["de"], out=out, **OPTIONS)) == numbers(first)
    before = contents(out)
    change()
    with pytest.raises(StaleError, match=r"objective has changed since .* gave .* then"):
        compare(form(f), ["pso", "de"], out=out, **OPTIONS | {"seeds": 3})
    assert contents(out) == before


@FORMS
def test_a_change_that_touches_one_point_in_a_run_is_found(form, monkeypatch, tmp_path):
    seen, special = [], []

    def f(x):
        seen.append(tuple(x))
        return bowl(x) - PENALTY * (tuple(x) in special)

    compare(form(f), ["de"], out=tmp_path, **OPTIONS)
    stored, seen[:] = seen[:40], []
    compare(form(f), ["de"], out=tmp_path, **OPTIONS)
    special.append(next(point for point in stored[20:] if point not in seen))
    change_global(monkeypatch, "PENALTY", 100.0)
    with pytest.raises(StaleError, match=r"changed: .*PENALTY"):
        compare(form(f), ["de"], out=tmp_path, **OPTIONS)


@FORMS
def test_counters_and_harmless_changes_do_not_stop_a_resume(form, monkeypatch, tmp_path):
    calls = []

    def f(x):
        calls.append(VERBOSE)
        return bowl(x)

    first, counts = compare(form(f), ["de"], out=tmp_path, **OPTIONS), []
    for verbose in (False, True, True):
        change_global(monkeypatch, "VERBOSE", verbose)
        calls.clear()
        assert numbers(compare(form(f), ["de"], out=tmp_path, **OPTIONS)) == numbers(first)
        counts.append(len(calls))
    # After a change, all 160 trials are done again once. Otherwise a tenth or so is checked.
    assert counts[0] == counts[2] <= 20 and counts[1] == 160 + counts[0]


@pytest.mark.parametrize("limit", ["bounds", "constraint"])
def test_other_bounds_or_constraints_are_a_change(limit, tmp_path):
    (path := tmp_path / "limits.json").write_text('{"bounds": 5, "constraint": 9}')

    def objective(trial):
        limits = json.loads(path.read_text())
        x = trial.suggest_float("x", -5, limits["bounds"])
        trial.set_constraint("small", x - limits["constraint"])
        return x**2

    compare(objective, ["de"], out=tmp_path / "out", **OPTIONS)
    path.write_text(json.dumps({"bounds": 5, "constraint": 9} | {limit: 6}))
    with pytest.raises(StaleError):
        compare(objective, ["de"], out=tmp_path / "out", **OPTIONS)


@pytest.mark.parametrize("bounds", [[(-5, 6)] * 2, [(-5, 5)] * 3])
def test_a_problem_with_other_bounds_is_refused(bounds, tmp_path):
    compare(Problem(bowl, BOUNDS), ["de"], out=tmp_path, **OPTIONS)
    with pytest.raises(StaleError, match="bounds"):
        compare(Problem(bowl, bounds), ["de"], out=tmp_path, **OPTIONS)


def test_an_objective_may_depend_on_the_trials_number_and_prune_or_fail(tmp_path):
    def objective(trial):
        x = trial.suggest_float("x", -5, 5)
        trial.report(x**2, 0)
        if trial.should_prune():
            raise optuna.TrialPruned
        return np.nan if x > 3 else x**2 + np.random.default_rng(trial.number).random()

    first = compare(objective, ["de"], out=tmp_path, **OPTIONS)
    assert numbers(compare(objective, ["de"], out=tmp_path, **OPTIONS)) == numbers(first)


class Mine(Algorithm):
    def __init__(self):
        self.distance = lambda a, b: a - b

    def move(self, slot, draws):
        step = float(os.environ.get("STEP_OF_MINE", STEP))
        x = self.previous.points[slot]
        return x + step * draws.vector() * self.distance(self.leader, x)


def edit_the_method(patch):
    patch.setattr(Mine, "move", lambda self, slot, draws: draws.point())


def add_a_method_that_acts_late(patch):
    def confine(self, points, box):
        return points / 2 if self.iteration == self.iterations == 9 else points

    patch.setattr(Mine, "confine", confine)


@FORMS
@pytest.mark.parametrize(
    "change",
    [
        edit_the_method,
        add_a_method_that_acts_late,
        lambda patch: change_global(patch, "STEP", 1.5),
        lambda patch: patch.setenv("STEP_OF_MINE", "1.5"),
    ],
)
def test_ones_own_rule_resumes_until_it_changes(form, change, monkeypatch, tmp_path):
    def compared():
        sampler = SwarmSampler(Mine(), variant="unbiased", population_size=4)
        return numbers(compare(form(bowl), [sampler], out=tmp_path, **OPTIONS))

    assert compared() == compared()
    change(monkeypatch)
    with pytest.raises(StaleError, match=r"SwarmSampler \(unbiased\) on objective .*changed"):
        compared()


@FORMS
def test_the_options_of_optunas_samplers_count(form, tmp_path):
    def compared(n_startup_trials):
        sampler = optuna.samplers.TPESampler(n_startup_trials=n_startup_trials)
        return numbers(compare(form(bowl), [sampler], out=tmp_path, **OPTIONS | {"n_trials": 12}))

    assert compared(3) == compared(3)
    with pytest.raises(StaleError, match="tpe"):
        compared(9)


@FORMS
def test_a_noisy_objective_resumes_when_it_is_declared_unchanged(form, monkeypatch, tmp_path):
    rng = np.random.default_rng()
    objective = form(lambda x: bowl(x, SHIFT) + rng.random())
    first = compare(objective, [Mine()], out=tmp_path, **OPTIONS | {"n_jobs": 2})
    with pytest.raises(StaleError, match="pass noisy=True"):
        compare(objective, [Mine()], out=tmp_path, **OPTIONS)
    assert numbers(compare(objective, [Mine()], out=tmp_path, noisy=True, **OPTIONS)) == numbers(
        first
    )
    change_global(monkeypatch, "SHIFT", 2.0)
    with pytest.raises(StaleError, match="SHIFT"):
        compare(objective, [Mine()], out=tmp_path, noisy=True, **OPTIONS)


def test_a_shared_storage_gives_a_new_folder_new_numbers(monkeypatch, tmp_path):
    objective = as_trials(lambda x: bowl(x, SHIFT))
    options = OPTIONS | {"storage": str(tmp_path / "studies.log"), "n_trials": 12}
    first = compare(objective, ["de"], out=tmp_path / "first", **options)
    change_global(monkeypatch, "SHIFT", 2.0)
    for out in (tmp_path / "first", None):
        with pytest.raises(StaleError):
            compare(objective, ["de"], out=out, **options)
    second = compare(objective, ["de"], out=tmp_path / "second", **options)
    fresh = compare(objective, ["de"], **options | {"storage": None})
    assert second.results["validation"].equals(fresh.results["validation"])
    assert numbers(compare(objective, ["de"], out=tmp_path / "second", **options)) == numbers(
        second
    )
    change_global(monkeypatch, "SHIFT", 1.0)
    assert numbers(compare(objective, ["de"], out=tmp_path / "first", **options)) == numbers(first)


def test_the_function_that_runs_the_studies_is_checked_too(monkeypatch, tmp_path):
    def optimize(run, study, storage):
        study.sampler = run.make_sampler(8)
        study.optimize(as_trials(bowl), 8)
        return {"error": SHIFT}

    def compared():
        options = {"models": ["a"], "seeds": 1, "n_trials": 8, "settings": {}, "n_jobs": 1}
        return numbers(run_comparison(optimize, ["de"], out=tmp_path, **options))

    assert compared() == compared()
    change_global(monkeypatch, "SHIFT", 2.0)
    with pytest.raises(StaleError, match="SHIFT"):
        compared()


@FORMS
def test_results_keep_the_rows_of_earlier_calls(form, tmp_path):
    problems = {"=F1": form(bowl), "F2": form(lambda x: abs(x).sum())}
    apart = [compare(f, ["de"], name=n, out=tmp_path, **OPTIONS) for n, f in problems.items()]
    assert apart[1].results["model"].unique().tolist() == ["F2"]
    assert "also keeps 4 run(s) of earlier calls" in (tmp_path / "summary.md").read_text()
    rows = pd.read_csv(tmp_path / "results.csv")
    assert rows["problem"].tolist() == ["'=F1"] * 4 + ["F2"] * 4
    together = compare(problems, ["de"], out=tmp_path, **OPTIONS)
    assert numbers(together) == numbers(apart[0]) + numbers(apart[1])
    assert numbers(together) == rows[["validation", "seconds"]].to_numpy().tolist()
    assert not together.cautions() and (tmp_path / "suite.csv").exists()
    compare(problems["F2"], ["pso"], name="F2", out=tmp_path, **OPTIONS)
    assert len(pd.read_csv(tmp_path / "results.csv")) == 10
    assert not (tmp_path / "suite.csv").exists()


@pytest.mark.parametrize("name", ["comparison.json", "runs/objective-de-unbiased-0.json"])
@pytest.mark.parametrize("content", [b"", b'{"format_version": 1, "tri', b"[1]", b"\xff\xfe"])
def test_a_damaged_file_is_named(name, content, tmp_path):
    compare(as_problem(bowl), ["de"], out=tmp_path, **OPTIONS)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{Path(name).name} is damaged"):
        compare(as_problem(bowl), ["de"], out=tmp_path, **OPTIONS)


class Stored:
    """The objective of the stored comparisons. Its fingerprint stands for its text."""

    fingerprint = "stored"

    def __call__(self, trial):
        return by_trial(partial(bowl, shift=SHIFT), trial)


class Bold(DungBeetles):
    def propose(self, slot, draws):
        return self.leader + STEP * (draws.point() - self.leader)


def stored_call(version, out):
    """The call that made each stored comparison."""
    rule = Bold(light_weight=0.3, deflection=0.1, theft_scale=0.5)
    samplers = {"bold": SwarmSampler(rule, variant="unbiased")}
    objective = Stored() if version == 1 else {"trials": Stored(), "plain": as_problem(bowl)}
    return compare(objective, samplers, n_trials=12, seeds=1, n_jobs=1, out=out)


@pytest.mark.parametrize("changed", [None, "SHIFT", "STEP"])
@pytest.mark.parametrize("version", [1, 2])
def test_each_stored_format_resumes_unless_it_is_stale(version, changed, monkeypatch, tmp_path):
    folder = Path(__file__).parent / "stored" / f"comparison_format_{version}"
    out = shutil.copytree(folder, tmp_path / "out")
    if changed:
        change_global(monkeypatch, changed, 0.7)
        with pytest.raises(StaleError):
            stored_call(version, out)
        return
    before = pd.read_csv(out / "results.csv")
    for _ in range(2):
        after = stored_call(version, out)
        assert numbers(after) == before[["validation", "seconds"]].to_numpy().tolist()
        assert "earlier release" in str(after)


@pytest.fixture
def users_module(tmp_path, monkeypatch):
    """Writes and loads a module that workers can import too."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    name = f"helper_{digest(str(tmp_path))}"

    def write(text):
        (tmp_path / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.reload(importlib.import_module(name))

    get_reusable_executor().shutdown()  # Workers take the module path when they start.
    return write


@FORMS
@pytest.mark.parametrize("holds_a_lock", [False, True])
def test_workers_use_a_module_as_the_caller_has_it(form, holds_a_lock, users_module):
    def lowest(module):
        options = OPTIONS | {"n_trials": 12, "n_jobs": 2}
        return compare(form(module.f), ["de"], **options).results["validation"].min()

    text = f"import threading\nLOCK = {'threading.Lock()' if holds_a_lock else 1}\nLIFT = 0\n"
    text += "def f(x):\n    return LOCK and abs(x).sum() + LIFT"
    first = lowest(users_module(text))
    module = users_module(text + " + 100")
    assert lowest(module) == pytest.approx(first + 100)
    module.LIFT = 1000
    assert lowest(module) == pytest.approx(first + 1100)


def test_a_module_that_is_imported_within_the_objective_counts(users_module, tmp_path):
    module, made = users_module("def penalty(x):\n    return 0"), {"__name__": "__main__"}
    exec(f"def f(x):\n from {module.__name__} import penalty\n return x[0] + penalty(x)", made)
    compare(as_problem(made["f"]), ["de"], out=tmp_path / "out", noisy=True, **OPTIONS)
    users_module("def penalty(x):\n    return 1000 * (x[0] == 0.123)")
    with pytest.raises(StaleError, match="penalty"):
        compare(as_problem(made["f"]), ["de"], out=tmp_path / "out", noisy=True, **OPTIONS)


@pytest.mark.parametrize("storage", [None, "studies.log"])
def test_an_objective_may_be_renamed_and_commented(storage, tmp_path):
    def before(trial):
        return trial.suggest_float("x", -5, 5) ** 2

    def after(trial):
        # This is the same function.
        return trial.suggest_float("x", -5, 5) ** 2

    options = OPTIONS | {"out": tmp_path / "out", "storage": storage and str(tmp_path / storage)}
    assert numbers(compare(before, ["de"], **options)) == numbers(compare(after, ["de"], **options))
