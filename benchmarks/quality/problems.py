"""The problems to develop on, and the others to report on."""

import zlib
from dataclasses import dataclass

import ioh
import numpy as np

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


@dataclass(frozen=True)
class Problem:
    """``group`` is a family of tasks, or for BBOB the dimension; ``case`` a table or function."""

    suite: str
    group: str | int
    case: str | int
    instance: int

    @property
    def name(self):
        return f"{self.suite}-{self.group}-{self.case}-{self.instance}"

    @property
    def seed(self):
        return zlib.crc32(self.name.encode()) % 2**31

    def function(self):
        """The true error at a point of [-5, 5]^d."""
        bbob = ioh.get_problem(self.case, self.instance, self.group)
        return lambda x: max(bbob(list(x)) - bbob.optimum.y, SOLVED)

    def objective(self, data):
        """Gives the value that the sampler sees, and the one that it is judged by."""
        if self.suite == "real":
            task = make_task(data, self.group, self.case, self.instance)
            return lambda trial: (task(trial),) * 2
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
    return synthetic + real + awkward
