"""Objectives and short-cuts shared by the sampler tests."""

import html
import json
import re
import statistics

import optuna
import pytest

from optuna_swarm import SAMPLERS

GUIDED = ["dbo", "ngo", "woa", "cwoa", "acode"]
UNBIASED = [f"{name} unbiased" for name in SAMPLERS]
every_sampler = pytest.mark.parametrize("name", GUIDED + UNBIASED)
# For what concerns the adapter alone: a method that keeps its best, and one that always moves.
two_samplers = pytest.mark.parametrize("name", ["ngo", "woa unbiased"])


def sphere(trial, dimensions=4, centre=1.7):
    return sum((trial.suggest_float(f"x{i}", -5, 5) - centre) ** 2 for i in range(dimensions))


def mixed(trial):
    """Every kind of parameter, a branch, failures and pruning."""
    value = sphere(trial, 2) + abs(trial.suggest_float("rate", 1e-5, 1, log=True) - 0.01)
    value += abs(trial.suggest_int("depth", 1, 64, log=True) - 9) / 10
    value += trial.suggest_float("step", 0, 1, step=0.1) + trial.suggest_int("one", 3, 3)
    if trial.suggest_categorical("kind", ["a", "b", None]) == "b":
        value += trial.suggest_int("extra", -5, 5) / 5
    if trial.number % 7 == 3:
        return float("nan")
    if trial.number % 11 == 5:
        trial.report(value, 0)
        raise optuna.TrialPruned
    return value


def make(name, **options):
    """A sampler from its name, which a variant may follow."""
    if name == "random":
        return optuna.samplers.RandomSampler(options["seed"])
    method, _, variant = name.partition(" ")
    return SAMPLERS[method](**({"variant": variant} if variant else {}), **options)


def new_study(name, seed=0, storage=None, direction=None, pruner=None, **options):
    sampler = make(name, seed=seed, **options)
    return optuna.create_study(
        sampler=sampler,
        storage=storage,
        study_name="s",
        direction=direction,
        pruner=pruner,
        load_if_exists=True,
    )


def run(name, objective, budget, **options):
    study = new_study(name, **options)
    study.optimize(objective, n_trials=budget)
    return study


def typical_best(name, objective, budget, **options):
    """The median over several seeds."""
    seeds = range(3 if name in GUIDED else 5)
    studies = (run(name, objective, budget, seed=seed, **options) for seed in seeds)
    return statistics.median(study.best_value for study in studies)


def record(study):
    return [(trial.params, trial.user_attrs) for trial in study.get_trials(deepcopy=False)]


def figures_in(report):
    """The JSON of each figure on a page, read without a browser."""
    plots = re.findall('data-plot="(.*?)"', report.read_text("utf-8"))
    return [json.loads(html.unescape(plot)) for plot in plots]


def points(study):
    return [tuple(sorted(trial.params.items())) for trial in study.get_trials(deepcopy=False)]
