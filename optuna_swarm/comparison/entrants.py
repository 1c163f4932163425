"""The samplers of a comparison, however they were given, each with its name and variant."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from optuna.samplers import BaseSampler, RandomSampler

from optuna_swarm.adapter import SwarmSampler
from optuna_swarm.named import OPTUNA_SAMPLERS, sampler_named
from optuna_swarm.samplers import SAMPLERS

SamplerLike: TypeAlias = str | BaseSampler | Callable[..., BaseSampler]
Samplers: TypeAlias = Mapping[str, SamplerLike] | Iterable[SamplerLike]

NO_VARIANT = "stock"


@dataclass(frozen=True)
class Entrant:
    name: str
    variant: str
    given: SamplerLike

    @property
    def label(self) -> str:
        return f"{self.name} ({self.variant})"

    def sampler(self, n_trials: int, seed: int) -> BaseSampler:
        return _build(self.given, n_trials, seed)


def entrants_of(samplers: Samplers, n_trials: int) -> list[Entrant]:
    """Random search is always among them."""
    names = {kind: name for name, kind in (SAMPLERS | OPTUNA_SAMPLERS).items()}
    if isinstance(samplers, str | BaseSampler):
        samplers = [samplers]
    named = samplers.items() if isinstance(samplers, Mapping) else (("", s) for s in samplers)
    entrants, has_random = [], False
    for name, given in named:
        sampler = _build(given, n_trials, 0)
        variant = sampler.variant if isinstance(sampler, SwarmSampler) else NO_VARIANT
        kind = type(sampler)
        entrants.append(Entrant(str(name) or names.get(kind, kind.__name__), variant, given))
        has_random |= kind is RandomSampler
    if not has_random:
        entrants.append(Entrant("random", NO_VARIANT, "random"))
    labels = [entrant.label for entrant in entrants]
    if repeated := {label for label in labels if labels.count(label) > 1}:
        raise ValueError(f"{min(repeated)} is in the comparison twice. Give each its own name.")
    return entrants


def reference_of(entrants: list[Entrant], reference: str | None) -> Entrant:
    for entrant in entrants:
        if reference in (None, entrant.name, entrant.label, f"{entrant.name}:{entrant.variant}"):
            return entrant
    known = ", ".join(entrant.name for entrant in entrants)
    raise ValueError(f"The reference must be one of {known}, got {reference!r}.")


def _build(given: SamplerLike, n_trials: int, seed: int) -> BaseSampler:
    if isinstance(given, str):
        name, _, variant = given.partition(":")
        return sampler_named(name, variant, n_trials, seed)
    if isinstance(given, BaseSampler):
        sampler = copy.deepcopy(given)
    else:
        parameters = inspect.signature(given).parameters.values()
        first = next(iter(parameters), None)
        if any(p.name == "seed" or p.kind == p.VAR_KEYWORD for p in parameters):
            sampler = given(seed=seed)
        else:
            sampler = given(seed) if first and first.default is first.empty else given()
    return sampler.for_run(n_trials, seed) if isinstance(sampler, SwarmSampler) else sampler
