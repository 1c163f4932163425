"""The sampler for each batch of trials, from a name or from the user's own object."""

from __future__ import annotations

import copy

import numpy as np
from optuna import Study, Trial
from optuna.samplers import BaseSampler

from optuna_swarm import SAMPLERS, SwarmSampler
from optuna_swarm.named import OPTUNA_SAMPLERS, identity_of, sampler_named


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
        if not isinstance(sampler, BaseSampler):
            self._sampler = sampler_named(sampler, variant, n_trials, seed)
            self.name = sampler.lower()
        elif variant:
            raise ValueError(f"variant applies only to the sampler names {', '.join(SAMPLERS)}.")
        else:
            self._sampler = copy.deepcopy(sampler)
            self.name = identity_of(sampler)
        self.variant = self._sampler.variant if isinstance(self._sampler, SwarmSampler) else None

    def start_batch(self, study: Study) -> Trial:
        """Ask for a batch's first trial, whose number no other worker has, and seed by it."""
        study.sampler = self._sampler
        trial = study.ask()
        if self.name in OPTUNA_SAMPLERS:
            (seed,) = np.random.SeedSequence([self._seed, trial.number]).generate_state(1)
            study.sampler = OPTUNA_SAMPLERS[self.name](seed=int(seed))
        elif self._is_unused and trial.number:
            self._sampler.reseed_rng()
        self._is_unused = False
        return trial
