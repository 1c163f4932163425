"""Population optimisers as Optuna samplers."""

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
from optuna_swarm.storage import BatchedSQLiteStorage

__all__ = [
    "SAMPLERS",
    "ACODESampler",
    "Algorithm",
    "BatchedSQLiteStorage",
    "CulturalWOASampler",
    "DBOSampler",
    "DESampler",
    "Draws",
    "EarlyStopping",
    "GASampler",
    "GWOSampler",
    "NGOSampler",
    "PSOSampler",
    "SwarmSampler",
    "WOASampler",
]
