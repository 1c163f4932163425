"""The problems to develop on, and the others to report on."""

import zlib
from dataclasses import dataclass
from functools import cache, partial

import ioh
import numpy as np

from benchmarks.quality import published
from benchmarks.quality.tasks import make_task

DIMENSIONS = (2, 5, 10, 20)
# BBOB counts a function as solved from here on, so two such results are a tie.
SOLVED = 1e-8

INSTANCES = {"develop": (1,), "report": (11, 12)}
SEEDS = {"develop": range(4), "report": range(100, 104)}
TASKS = {
    "develop": {
        "weighted_kernel": ("airfoil", "qsar_aquatic", "gas_turbine"),
        "hybrid_kernel": ("concrete",),
        "case_weights": ("concrete", "qsar_aquatic", "air_quality"),
        "svm": ("airfoil", "gas_turbine"),
        "boosting": ("concrete",),
    },
    "report": {
        "weighted_kernel": ("concrete", "slump", "air_quality", "steel_faults"),
        "hybrid_kernel": ("airfoil",),
        "case_weights": ("airfoil", "gas_turbine", "steel_faults"),
        "svm": ("concrete", "steel_faults"),
        "boosting": ("airfoil", "qsar_aquatic"),
    },
}
# With these, a share of all runs has a standard error of at most 3 points.
TABULATED_SEEDS = {"develop": range(20), "report": range(100, 135)}
# pymoo's problems, and their numbers of objectives. All but DTLZ have constraints.
ENGINEERING = {
    "develop": {"osy": 2, "tnk": 2, "truss2d": 2, "dtlz7": 3},
    "report": {"welded_beam": 2, "bnh": 2, "carside": 3, "dtlz2": 4},
}


@cache
def _bbob(number, instance, dimensions):
    """ioh's problems cannot be pickled, so each process builds its own."""
    problem = ioh.get_problem(number, instance, dimensions)
    return problem, problem.optimum.y


def bbob_error(number, instance, dimensions, x):
    problem, optimum = _bbob(number, instance, dimensions)
    return max(problem(np.asarray(x).tolist()) - optimum, SOLVED)


@dataclass(frozen=True)
class Problem:
    """``group`` is a family of tasks, or for BBOB the dimension; ``case`` a table or function."""

    suite: str
    group: str | int
    case: str | int
    instance: int
    n_objectives: int = 1

    @property
    def name(self):
        return f"{self.suite}-{self.group}-{self.case}-{self.instance}"

    @property
    def seed(self):
        return zlib.crc32(self.name.encode()) % 2**31

    def function(self):
        """The true error at a point of [-5, 5]^d."""
        return partial(bbob_error, self.case, self.instance, self.group)

    def objective(self, data):
        """Gives the values that the sampler sees, and those that it is judged by."""
        if self.suite == "real":
            task = make_task(data, self.group, self.case, self.instance)
        elif self.group in published.TABULATED:
            task = published.tabulated(self.group, self.case, self.seed, self.n_objectives)
        elif self.suite == "biobjective":
            task = published.biobjective(self.group, self.case, self.instance)
        elif self.suite == "engineering":
            size = {"n_var": 7, "n_obj": self.n_objectives} if "dtlz" in self.case else {}
            task = published.from_pymoo(self.case, **size)
        else:
            return self._bbob()
        return lambda trial: (task(trial),) * 2

    def _bbob(self):
        function, noise = self.function(), np.random.default_rng(self.seed)

        def objective(trial):
            error = function(trial.suggest_float(f"x{i}", -5, 5) for i in range(self.group))
            if self.suite == "noisy":
                return error * np.exp(0.5 * noise.normal()) + noise.normal(), error
            if self.suite == "plateaus":
                return (np.floor(np.log2(1 + error)),) * 2
            return error, error

        return objective


def problems(purpose):
    instances = INSTANCES[purpose]
    synthetic = [
        Problem("synthetic", d, function, instance)
        for d in DIMENSIONS
        for function in range(1, 25)
        for instance in instances
    ]
    real = [
        Problem("real", family, table, seed)
        for family, tables in TASKS[purpose].items()
        for table in tables
        for seed in SEEDS[purpose]
    ]
    # Schwefel, both of Gallagher's, Katsuura and Lunacek have little or misleading global shape.
    awkward = [
        Problem(suite, d, function, instance)
        for suite, functions in [
            ("noisy", (1, 2, 8, 14, 15)),
            ("plateaus", (1, 2, 8, 14, 15)),
            ("deceptive", range(20, 25)),
        ]
        for function in functions
        for d in (5, 10)
        for instance in (instances[0] + 20, instances[0] + 21, instances[0] + 22)
    ]
    small = [Problem("small", 3, function, i) for function in range(1, 25) for i in instances]
    return synthetic + real + awkward + small + _published(purpose)


def _published(purpose):
    tasks = [(s, task) for s in published.TABULATED for task in published.tasks(s, purpose)]
    found = [Problem("tabulated", *t, seed) for t in tasks for seed in TABULATED_SEEDS[purpose]]
    found += [Problem("two metrics", *t, seed, 2) for t in tasks for seed in SEEDS[purpose]]
    found += [
        Problem("engineering", "pymoo", name, seed, n_objectives)
        for name, n_objectives in ENGINEERING[purpose].items()
        for seed in SEEDS[purpose]
    ]
    # Each of the 55 functions once, in one of the dimensions.
    functions = range(1, 56) if purpose == "report" else range(1, 56, 2)
    shift = purpose == "report"
    return found + [
        Problem("biobjective", (2, 3, 5, 10)[f // 2 % 4], f, 1 + 5 * shift, 2) for f in functions
    ]
