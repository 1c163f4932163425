"""A paper's benchmark without a study: its speed against mealpy, and its errors on BBOB."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.common import fastest_in_turns, markdown_table, run_chosen, seconds
from benchmarks.quality.problems import bbob_error
from optuna_swarm import SAMPLERS, Problem, compare, minimize

DIMENSIONS, BUDGET, MEMBERS = 30, 15_000, 30
BOUNDS = [(-5, 5)] * DIMENSIONS
FUNCTIONS, VARIANTS = range(1, 25), ("published", "unbiased")
SEEDS_FOR_ERRORS = 5


def sphere(x):
    return np.sum((x - 1) ** 2, axis=-1)


def bbob(number):
    return partial(bbob_error, number, 1, DIMENSIONS)


def mealpy_woa(f, seed, bounds=BOUNDS, budget=BUDGET):
    import mealpy

    low, high = zip(*bounds, strict=True)
    problem = {"obj_func": f, "bounds": mealpy.FloatVar(low, high), "minmax": "min", "log_to": None}
    optimiser = mealpy.WOA.OriginalWOA(epoch=budget // MEMBERS - 1, pop_size=MEMBERS)
    return optimiser.solve(problem, seed=seed).target.fitness


def l_shade(f, seed):
    import minionpy

    def each(points):
        return [f(point) for point in points]

    minionpy.LSHADE(each, BOUNDS, maxevals=BUDGET, seed=seed).optimize()


def cma_es(f, seed):
    import cma

    start = np.random.default_rng(seed).uniform(-4, 4, DIMENSIONS)
    options = {"bounds": [-5, 5], "seed": seed + 1, "verbose": -9, "maxfevals": BUDGET}
    cma.fmin2(f, start, 2, options, restarts=9)


def lowest_value(search, f, seed):
    """Read off the function, since a peer may pass its budget or report only its last restart."""
    values = []

    def recorded(x):
        values.append(f(x))
        return values[-1]

    search(recorded, seed)
    return min(values[:BUDGET])


def ours(method, variant, f, seed, bounds=BOUNDS, budget=BUDGET, vectorized=False):
    options = {"n_trials": budget, "population_size": MEMBERS, "vectorized": vectorized}
    return minimize(f, bounds, method, variant=variant, seed=seed, **options).fun


def one_run(_):
    """How many times faster than mealpy's WOA, at the papers' size and at two others."""
    rows = []
    sizes = [(name, DIMENSIONS, BUDGET) for name in SAMPLERS]
    for name, dimensions, budget in [*sizes, ("dbo", 2, 1500), ("dbo", 300, 150_000)]:
        problem = sphere, 0, [(-5, 5)] * dimensions, budget
        forms = [partial(ours, name, v, *problem, many) for many in (False, True) for v in VARIANTS]
        peer, *own = fastest_in_turns(
            [partial(mealpy_woa, *problem), *forms], 5 if budget <= BUDGET else 1
        )
        rows.append([name, dimensions, budget, peer, *(peer / time for time in own)])
    header = ["method", "dimensions", "trials", "mealpy, s", *VARIANTS]
    return markdown_table([*header, *(f"{variant}, vectorised" for variant in VARIANTS)], rows)


def whole_suite(_):
    """24 functions and 30 seeds on two cores. Our side also runs random search, and reports."""
    runs = [delayed(mealpy_woa)(bbob(number), seed) for number in FUNCTIONS for seed in range(30)]
    peer, rows = seconds(lambda: Parallel(2)(runs)), []
    problems = {f"F{number}": Problem(bbob(number), BOUNDS) for number in FUNCTIONS}
    for sampler in ("woa:unbiased", "dbo:published"):
        with tempfile.TemporaryDirectory() as out:
            options = {"n_trials": BUDGET, "population_size": MEMBERS, "seeds": 30, "n_jobs": 2}
            first, again = (
                seconds(partial(compare, problems, [sampler], out=out, **options)) for _ in range(2)
            )
            megabytes = sum(path.stat().st_size for path in Path(out).rglob("*")) / 1e6
        rows.append([sampler, peer, first, peer / first, megabytes, again])
    return markdown_table(["sampler", "mealpy, s", "compare, s", "faster", "MB", "again, s"], rows)


def errors(_):
    """The median final error on each function, and each optimiser's mean rank among them."""
    methods = list(SAMPLERS)[:5]
    searches = {f"{m} {v}": partial(ours, m, v) for v in VARIANTS[::-1] for m in methods}
    searches |= {"L-SHADE": l_shade, "CMA-ES": cma_es}
    runs = [
        (name, n, seed) for name in searches for n in FUNCTIONS for seed in range(SEEDS_FOR_ERRORS)
    ]
    found = Parallel(2)(
        delayed(lowest_value)(searches[name], bbob(n), seed) for name, n, seed in runs
    )
    by_run = pd.Series(found, pd.MultiIndex.from_tuples(runs))
    medians = by_run.groupby(level=[0, 1]).median().unstack().loc[list(searches)]
    shown = (1, 2, 3, 8, 10, 15, 21, 24)
    table = medians[list(shown)].assign(rank=medians.rank().mean(axis=1))
    for peer in ("L-SHADE", "CMA-ES"):
        table[peer] = (medians < medians.loc[peer]).sum(axis=1)
    header = ["optimiser", *(f"F{n}" for n in shown), "mean rank", "beats L-SHADE", "beats CMA-ES"]
    return markdown_table(header, table.itertuples())


if __name__ == "__main__":
    run_chosen({"one_run": one_run, "whole_suite": whole_suite, "errors": errors}, __doc__)
