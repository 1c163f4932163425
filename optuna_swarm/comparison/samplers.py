"""The samplers of a comparison, in any form that they were given, each with a name and variant."""

from __future__ import annotations

import copy
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

from optuna.samplers import BaseGASampler, BaseSampler, RandomSampler

from optuna_swarm.adapter.sampler import SwarmSampler
from optuna_swarm.samplers import OPTUNA_SAMPLERS, SAMPLERS, make_sampler

SamplerLike: TypeAlias = str | BaseSampler | Callable[..., BaseSampler]
Samplers: TypeAlias = Mapping[str, SamplerLike] | Iterable[SamplerLike]

# Tables, labels and file names show this word for a sampler that has no variants.
NO_VARIANT = "stock"


class Entrant(NamedTuple):
    """A sampler that takes part in a comparison. ``source`` is what it is built from."""

    name: str
    variant: str | None
    source: SamplerLike

    @property
    def label(self) -> str:
        return f"{self.name} ({self.variant or NO_VARIANT})"


def name_samplers(samplers: Samplers, n_trials: int) -> list[Entrant]:
    """Find each sampler's name and variant, and add random search if it is missing."""
    names = {kind: name for name, kind in (SAMPLERS | OPTUNA_SAMPLERS).items()}
    if isinstance(samplers, str | BaseSampler):
        samplers = [samplers]
    given = samplers.items() if isinstance(samplers, Mapping) else (("", s) for s in samplers)
    named, has_random = [], False
    for name, original in given:
        source = _copyable(original)
        sampler = build_sampler(source, n_trials, 0)
        variant = sampler.variant if isinstance(sampler, SwarmSampler) else None
        kind = type(sampler)
        named.append(Entrant(str(name) or names.get(kind, kind.__name__), variant, source))
        has_random |= kind is RandomSampler
    if not has_random:
        named.append(Entrant("random", None, "random"))
    labels = [entrant.label for entrant in named]
    if repeated := {label for label in labels if labels.count(label) > 1}:
        raise ValueError(f"{min(repeated)} is in the comparison twice. Give each its own name.")
    return named


def _copyable(source: SamplerLike) -> SamplerLike:
    """Optuna's genetic samplers hold a lock, which can be neither copied nor sent to a worker."""
    if not isinstance(source, BaseGASampler):
        return source
    bare = copy.copy(source)
    locks = [name for name, part in vars(bare).items() if isinstance(part, type(threading.Lock()))]
    for name in locks:
        delattr(bare, name)
    return partial(_copy_with_locks, bare, locks)


def _copy_with_locks(bare: BaseSampler, locks: list[str]) -> BaseSampler:
    sampler = copy.deepcopy(bare)
    vars(sampler).update({name: threading.Lock() for name in locks})
    return sampler


def reference_label(samplers: list[Entrant], reference: str | None) -> str:
    """Return the label of the sampler that ``reference`` names, or of the first for ``None``."""
    for entrant in samplers:
        name, variant, label = entrant.name, entrant.variant, entrant.label
        if reference in (None, name, label, f"{name}:{variant or NO_VARIANT}"):
            return label
    known = ", ".join(sampler.name for sampler in samplers)
    raise ValueError(f"The reference must be one of {known}, got {reference!r}.")


def build_sampler(source: SamplerLike, n_trials: int, seed: int) -> BaseSampler:
    """Return a new sampler for one run, from a name, a sampler, a class or a function."""
    if isinstance(source, str):
        name, _, variant = source.partition(":")
        return make_sampler(name, variant=variant or None, n_trials=n_trials, seed=seed)
    if isinstance(source, BaseSampler):
        sampler = copy.deepcopy(source)
    else:
        parameters = inspect.signature(source).parameters.values()
        first = next(iter(parameters), None)
        if any(p.name == "seed" or p.kind == p.VAR_KEYWORD for p in parameters):
            sampler = source(seed=seed)
        else:
            sampler = source(seed) if first and first.default is first.empty else source()
    return sampler.for_run(n_trials, seed) if isinstance(sampler, SwarmSampler) else sampler
