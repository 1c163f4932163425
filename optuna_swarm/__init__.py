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
    from optuna_swarm.algorithms.base import Algorithm, Draws
    from optuna_swarm.callbacks import EarlyStopping
    from optuna_swarm.comparison.compare import compare, run_comparison
    from optuna_swarm.comparison.results import Comparison
    from optuna_swarm.comparison.runs import ComparisonRun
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
    "Algorithm",
    "BatchedSQLiteStorage",
    "Comparison",
    "ComparisonRun",
    "CulturalWOASampler",
    "DBOSampler",
    "DESampler",
    "DashboardPlot",
    "Draws",
    "EarlyStopping",
    "GASampler",
    "GWOSampler",
    "NGOSampler",
    "PSOSampler",
    "SwarmSampler",
    "WOASampler",
    "compare",
    "make_sampler",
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
    "Algorithm": "algorithms.base",
    "BatchedSQLiteStorage": "storage.batched",
    "Comparison": "comparison.results",
    "ComparisonRun": "comparison.runs",
    "DashboardPlot": "visualization",
    "Draws": "algorithms.base",
    "EarlyStopping": "callbacks",
    "SwarmSampler": "adapter.sampler",
    "compare": "comparison.compare",
    "open_storage": "storage.opening",
    "run_comparison": "comparison.compare",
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
