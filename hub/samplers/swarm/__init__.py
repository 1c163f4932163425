from optuna_swarm import (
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

__all__ = [
    "ACODESampler",
    "CulturalWOASampler",
    "DBOSampler",
    "DESampler",
    "GASampler",
    "GWOSampler",
    "NGOSampler",
    "PSOSampler",
    "WOASampler",
]
