"""Peers that are not Optuna samplers. They run their own loop, so it is cut off from inside."""

from contextlib import suppress

import numpy as np


class OutOfTrials(Exception):
    pass


def lq_cmaes(function, dimensions, trials, seed):
    import cma

    start = np.random.default_rng(seed).uniform(-4, 4, dimensions)
    options = {"bounds": [-5, 5], "seed": seed, "verbose": -9}
    cma.fmin_lq_surr2(function, start, 2, options, restarts=9)


def mealpy_search(method, evaluations_per_member, function, dimensions, trials, seed):
    import mealpy

    size = 10
    epochs = -(-trials // (size * evaluations_per_member))
    bounds = mealpy.FloatVar(lb=[-5] * dimensions, ub=[5] * dimensions)
    problem = {"obj_func": function, "bounds": bounds, "minmax": "min", "log_to": None}
    optimiser = getattr(getattr(mealpy, method), f"Original{method}")
    optimiser(epoch=epochs, pop_size=size).solve(problem, seed=seed)


SEARCHES = {
    "lq-cmaes": lq_cmaes,
    "mealpy-woa": lambda *arguments: mealpy_search("WOA", 1, *arguments),
    "mealpy-ngo": lambda *arguments: mealpy_search("NGO", 2, *arguments),
}


def search(name, problem, trials):
    function, values = problem.function(), []

    def counted(point):
        if len(values) == trials:
            raise OutOfTrials
        values.append(function(point))
        return values[-1]

    with suppress(OutOfTrials):
        SEARCHES[name](counted, problem.group, trials, problem.seed)
    return np.pad(np.minimum.accumulate(values), (0, trials - len(values)), mode="edge")
