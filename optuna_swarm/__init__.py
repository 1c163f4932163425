"""Population optimisers as Optuna samplers.

Every name is imported on first use. A sampler thus costs little more to import than Optuna, and
the modules of :mod:`optuna_swarm.reporting` can be imported without Optuna.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optuna_swarm import visualization
    from optuna_swarm.adapter.private import seed_sampler
    from optuna_swarm.adapter.sampler import SwarmSampler, sampler_identity
    from optuna_swarm.algorithms.acode import AdaptiveEvolution
    from optuna_swarm.algorithms.base import Algorithm
    from optuna_swarm.algorithms.cultural_woa import CulturalWhales
    from optuna_swarm.algorithms.dbo import DungBeetles
    from optuna_swarm.algorithms.draws import Draws
    from optuna_swarm.algorithms.ngo import Goshawks
    from optuna_swarm.algorithms.woa import Whales
    from optuna_swarm.callbacks import EarlyStopping
    from optuna_swarm.comparison.compare import compare
    from optuna_swarm.comparison.custom import run_comparison
    from optuna_swarm.comparison.problems import Problem
    from optuna_swarm.comparison.results import Comparison
    from optuna_swarm.comparison.runs import ComparisonRun, StaleError
    from optuna_swarm.engine.schedule import SmallBudgetWarning
    from optuna_swarm.optimize import minimize
    from optuna_swarm.samplers import (
        SAMPLERS,
        ACODESampler,
        CulturalWOASampler,
        DBOSampler,
        DESampler,
        GASampler,
        GWOSampler,
        NGOSampler,
        PSOSampler,
        WOASampler,
        make_sampler,
    )
    from optuna_swarm.storage.attributes import setdefault_attr
    from optuna_swarm.storage.batched import BatchedSQLiteStorage, transaction
    from optuna_swarm.storage.opening import open_storage
    from optuna_swarm.visualization import DashboardPlot

__all__ = [
    "SAMPLERS",
    "ACODESampler",
    "AdaptiveEvolution",
    "Algorithm",
    "BatchedSQLiteStorage",
    "Comparison",
    "ComparisonRun",
    "CulturalWOASampler",
    "CulturalWhales",
    "DBOSampler",
    "DESampler",
    "DashboardPlot",
    "Draws",
    "DungBeetles",
    "EarlyStopping",
    "GASampler",
    "GWOSampler",
    "Goshawks",
    "NGOSampler",
    "PSOSampler",
    "Problem",
    "SmallBudgetWarning",
    "StaleError",
    "SwarmSampler",
    "WOASampler",
    "Whales",
    "compare",
    "make_sampler",
    "minimize",
    "open_storage",
    "run_comparison",
    "sampler_identity",
    "seed_sampler",
    "setdefault_attr",
    "transaction",
    "visualization",
]

# The module that defines each public name. Names that are not listed are in `samplers`.
_MODULES = {
    "AdaptiveEvolution": "algorithms.acode",
    "Algorithm": "algorithms.base",
    "BatchedSQLiteStorage": "storage.batched",
    "Comparison": "comparison.results",
    "ComparisonRun": "comparison.runs",
    "CulturalWhales": "algorithms.cultural_woa",
    "DashboardPlot": "visualization",
    "Draws": "algorithms.draws",
    "DungBeetles": "algorithms.dbo",
    "EarlyStopping": "callbacks",
    "Goshawks": "algorithms.ngo",
    "Problem": "comparison.problems",
    "SmallBudgetWarning": "engine.schedule",
    "StaleError": "comparison.runs",
    "SwarmSampler": "adapter.sampler",
    "Whales": "algorithms.woa",
    "compare": "comparison.compare",
    "minimize": "optimize",
    "open_storage": "storage.opening",
    "run_comparison": "comparison.custom",
    "sampler_identity": "adapter.sampler",
    "seed_sampler": "adapter.private",
    "setdefault_attr": "storage.attributes",
    "transaction": "storage.batched",
}
_SUBMODULES = ("callbacks", "samplers", "storage", "visualization")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_MODULES.get(name, 'samplers')}")
    globals()[name] = getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
