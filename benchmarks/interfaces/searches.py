"""Studies, searches without one, and comparisons."""

import itertools
from functools import partial

import numpy as np
import optuna
from optuna.samplers import RandomSampler, TPESampler
from scipy.optimize import differential_evolution

from benchmarks.interfaces.cases import FRESH_PATHS, measured
from optuna_swarm import SAMPLERS, BatchedSQLiteStorage, compare, minimize


def bowl(trial):
    return sum((trial.suggest_float(f"x{j}", -5, 5) - j / 3) ** 2 for j in range(6))


def trade_off(trial):
    return bowl(trial), sum(value**2 for value in trial.params.values())


def samplers(data):
    def optimise(kind, objective, n_trials):
        directions = ["minimize"] * (2 if objective is trade_off else 1)
        study = optuna.create_study(sampler=kind(seed=0), directions=directions)
        study.optimize(objective, n_trials)

    def case(kind, objective, n_trials):
        return [partial(optimise, own, objective, n_trials) for own in (kind, TPESampler)]

    cases = [(name, "TPE", 40, partial(case, kind, bowl)) for name, kind in SAMPLERS.items()]
    two = "dbo, two objectives", "TPE", 40, partial(case, SAMPLERS["dbo"], trade_off)
    return measured([*cases, two])


def searches(data):
    def minimizing(vectorized, n_trials):
        def sphere(x):
            return np.sum((x - 1) ** 2, axis=-1)

        bounds = [(-5, 5)] * 10
        options = {
            "popsize": 3,
            "maxiter": n_trials // 30 - 1,
            "polish": False,
            "tol": 0,
            "atol": -1,
        }
        if vectorized:
            options |= {"vectorized": True, "updating": "deferred"}
        peer = partial(differential_evolution, lambda x: sphere(x.T), bounds, seed=0, **options)
        own = {"n_trials": n_trials, "population_size": 30, "vectorized": vectorized}
        return partial(minimize, sphere, bounds, seed=0, **own), peer

    def resuming(n_trials):
        def resume(storage, sampler):
            optuna.load_study(study_name="s", storage=storage, sampler=sampler).optimize(bowl, 1)

        def ours():
            with BatchedSQLiteStorage(path) as storage:
                resume(storage, SAMPLERS["dbo"](seed=0))

        path, copy = next(FRESH_PATHS), next(FRESH_PATHS)
        with BatchedSQLiteStorage(path) as storage:
            sampler = SAMPLERS["dbo"](seed=0)
            optuna.create_study(study_name="s", storage=storage, sampler=sampler).optimize(
                bowl, n_trials
            )
        copy.write_bytes(path.read_bytes())
        return ours, lambda: resume(f"sqlite:///{copy}", TPESampler(seed=0))

    def comparing(n_trials):
        def peer():
            for kind, seed in itertools.product((SAMPLERS["dbo"], RandomSampler), range(2)):
                url = f"sqlite:///{next(FRESH_PATHS)}"
                optuna.create_study(storage=url, sampler=kind(seed=seed)).optimize(bowl, n_trials)

        options = {"n_trials": n_trials, "seeds": 2, "n_jobs": 1}
        return lambda: compare(bowl, ["dbo"], out=next(FRESH_PATHS), **options), peer

    return measured(
        [
            ("minimize", "differential_evolution", 1500, partial(minimizing, False)),
            ("minimize, vectorised", "the same, vectorised", 1500, partial(minimizing, True)),
            ("Resuming, and one trial", "SQLite and TPE", 200, resuming),
            ("compare, with its report", "a loop over SQLite studies", 8, comparing),
        ]
    )
