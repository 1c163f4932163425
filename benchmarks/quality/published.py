"""Problems that others have published: tabulated tuning tasks, and several objectives.

Each function returns an objective that gives a list of losses.
"""

from functools import cache

import hpo_benchmarks
import numpy as np

# The second metric is the cost of a model.
TABULATED = {
    "HPOLib": ("val_loss", "model_size"),
    "HPOBench": ("val_acc", "train_time"),
    "NASBench201": ("val_acc", "latency"),
}


def tasks(suite, purpose):
    """Every other task is for development."""
    names = getattr(hpo_benchmarks, suite).available_dataset_names
    return names[purpose == "develop" :: 2]


@cache
def _table(suite, task):
    return getattr(hpo_benchmarks, suite)(task, metric_names=list(TABULATED[suite]))


def tabulated(suite, task, seed, n_objectives):
    """Ordered values are suggested by their index. A lookup draws one of the recorded runs."""
    table = _table(suite, task)
    table.reseed(seed)
    signs = {name: 1 if way == "minimize" else -1 for name, way in table.directions.items()}

    def objective(trial):
        params = {
            name: trial.suggest_categorical(name, values)
            if table.param_types[name] is str
            else values[trial.suggest_int(name, 0, len(values) - 1)]
            for name, values in table.search_space.items()
        }
        found = table(params)
        return [signs[name] * found[name] for name in TABULATED[suite][:n_objectives]]

    return objective


def biobjective(dimensions, function, instance):
    import cocoex

    cocoex.log_level("error")
    options = f"dimensions:{dimensions} function_indices:{function} instance_indices:{instance}"
    problem = cocoex.Suite("bbob-biobj", "", options).get_problem(0)
    return lambda trial: [
        *problem([trial.suggest_float(f"x{i}", -5, 5) for i in range(dimensions)])
    ]


def from_pymoo(name, **options):
    from pymoo.problems import get_problem

    problem = get_problem(name, **options)
    bounds = list(zip(*problem.bounds(), strict=True))

    def objective(trial):
        x = [trial.suggest_float(f"x{i}", *ends) for i, ends in enumerate(bounds)]
        losses, constraints = problem.evaluate(np.array(x), return_values_of=["F", "G"])
        for i, value in enumerate(constraints):
            trial.set_constraint(f"g{i}", value)
        return [*losses]

    return objective
