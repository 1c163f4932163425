"""Samplers by name: ours, and three of Optuna's."""

from __future__ import annotations

from collections.abc import Callable

from optuna.samplers import BaseSampler, CmaEsSampler, RandomSampler, TPESampler

from optuna_swarm.adapter import SwarmSampler
from optuna_swarm.samplers import SAMPLERS

OPTUNA_SAMPLERS: dict[str, Callable[..., BaseSampler]] = {
    "tpe": TPESampler,
    "cmaes": CmaEsSampler,
    "random": RandomSampler,
}


def sampler_named(name: str, variant: str | None, n_trials: int, seed: int) -> BaseSampler:
    key = str(name).lower()
    if key in SAMPLERS:
        options = {"variant": variant} if variant else {}
        return SAMPLERS[key](n_trials=n_trials, seed=seed, **options)
    if key not in OPTUNA_SAMPLERS:
        known = ", ".join([*SAMPLERS, *OPTUNA_SAMPLERS])
        raise ValueError(f"Unknown sampler {name!r}. Choose from {known}.")
    if variant:
        raise ValueError(f"variant applies only to the sampler names {', '.join(SAMPLERS)}.")
    return OPTUNA_SAMPLERS[key](seed=seed)


def identity_of(sampler: BaseSampler) -> str:
    """Ours show their settings. Optuna's can be told apart only by their class."""
    return repr(sampler) if isinstance(sampler, SwarmSampler) else type(sampler).__name__
