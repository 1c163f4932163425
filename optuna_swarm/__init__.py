"""Population optimisers as Optuna samplers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from optuna_swarm.adapter import SwarmSampler
from optuna_swarm.algorithms.base import Algorithm, Draws
from optuna_swarm.callbacks import EarlyStopping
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
)

if TYPE_CHECKING:
    from optuna_swarm import visualization
    from optuna_swarm.comparison.objectives import compare
    from optuna_swarm.storage import BatchedSQLiteStorage
    from optuna_swarm.visualization import DashboardPlot

# Imported on first use, so that a sampler costs little more to import than Optuna.
_HOMES = {
    "BatchedSQLiteStorage": "storage",
    "DashboardPlot": "visualization",
    "compare": "comparison.objectives",
}

__all__ = [
    "SAMPLERS",
    "ACODESampler",
    "Algorithm",
    "BatchedSQLiteStorage",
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
    "visualization",
]


def __getattr__(name: str) -> Any:
    if name == "visualization":
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
