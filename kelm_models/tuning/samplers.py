"""The sampler for each batch of trials, from a name or from the user's own object."""

from __future__ import annotations

import copy

import numpy as np
from optuna.samplers import BaseSampler, CmaEsSampler, RandomSampler, TPESampler

from optuna_swarm import SAMPLERS, SwarmSampler

_OPTUNA_SAMPLERS = {"tpe": TPESampler, "cmaes": CmaEsSampler, "random": RandomSampler}


class SamplerSource:
    """Optuna's own samplers restart their random stream on resume, and would repeat points.

    Attributes:
        name: Tells this sampler from others in a study's name.
        variant: ``None`` for Optuna's samplers.
    """

    def __init__(
        self, sampler: str | BaseSampler, variant: str | None, n_trials: int, seed: int
    ) -> None:
        self._seed = seed
        self._is_unused = True
        self._sampler: BaseSampler | None = None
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
        if self.name in SAMPLERS:
            options = {"variant": variant} if variant else {}
            self._sampler = SAMPLERS[self.name](n_trials=n_trials, seed=seed, **options)
        elif variant:
            raise ValueError(f"variant applies only to the sampler names {', '.join(SAMPLERS)}.")
        self.variant = self._sampler.variant if isinstance(self._sampler, SwarmSampler) else None

    def for_batch(self, first_number: int) -> BaseSampler:
        if self._sampler is None:
            # Seeded by its place in the study, a batch is the same with or without a resume.
            (seed,) = np.random.SeedSequence([self._seed, first_number]).generate_state(1)
            return _OPTUNA_SAMPLERS[self.name](seed=int(seed))
        if self._is_unused and first_number:
            self._sampler.reseed_rng()
        self._is_unused = False
        return self._sampler
