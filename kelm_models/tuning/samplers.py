"""The sampler for each batch of trials, from a name or from the user's own object."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
from optuna import Study, Trial
from optuna.samplers import BaseSampler, CmaEsSampler, RandomSampler, TPESampler

from optuna_swarm import SAMPLERS, SwarmSampler

_OPTUNA_SAMPLERS: dict[str, Callable[..., BaseSampler]] = {
    "tpe": TPESampler,
    "cmaes": CmaEsSampler,
    "random": RandomSampler,
}


class SamplerSource:
    """Optuna's own samplers would repeat points on resume, and between workers with one seed.

    Attributes:
        name: Tells this sampler from others in a study's name.
        variant: ``None`` for Optuna's samplers.
    """

    def __init__(
        self, sampler: str | BaseSampler, variant: str | None, n_trials: int, seed: int
    ) -> None:
        self._seed = seed
        self._is_unused = True
        names = [*SAMPLERS, *_OPTUNA_SAMPLERS]
        if isinstance(sampler, BaseSampler):
            self.name = (
                repr(sampler) if isinstance(sampler, SwarmSampler) else type(sampler).__name__
            )
            self._sampler = copy.deepcopy(sampler)
        elif str(sampler).lower() in names:
            self.name = sampler.lower()
        else:
            raise ValueError(f"Unknown sampler {sampler!r}. Choose from {', '.join(names)}.")
        if self.name in _OPTUNA_SAMPLERS:
            self._sampler = _OPTUNA_SAMPLERS[self.name]()
        if self.name in SAMPLERS:
            options = {"variant": variant} if variant else {}
            self._sampler = SAMPLERS[self.name](n_trials=n_trials, seed=seed, **options)
        elif variant:
            raise ValueError(f"variant applies only to the sampler names {', '.join(SAMPLERS)}.")
        self.variant = self._sampler.variant if isinstance(self._sampler, SwarmSampler) else None

    def start_batch(self, study: Study) -> Trial:
        """Ask for a batch's first trial, whose number no other worker has, and seed by it."""
        study.sampler = self._sampler
        trial = study.ask()
        if self.name in _OPTUNA_SAMPLERS:
            (seed,) = np.random.SeedSequence([self._seed, trial.number]).generate_state(1)
            study.sampler = _OPTUNA_SAMPLERS[self.name](seed=int(seed))
        elif self._is_unused and trial.number:
            self._sampler.reseed_rng()
        self._is_unused = False
        return trial
