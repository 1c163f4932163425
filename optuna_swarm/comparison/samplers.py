"""The samplers of a comparison, in any form that they were given, each with a name and variant."""

import copy
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from optuna.samplers import BaseGASampler, BaseSampler, RandomSampler

from optuna_swarm.adapter.private import seed_qmc, seed_sampler
from optuna_swarm.adapter.sampler import SwarmSampler
from optuna_swarm.algorithms.base import Algorithm, check_variant
from optuna_swarm.comparison.fingerprints import Fingerprint, digest, fingerprint, is_user_defined
from optuna_swarm.engine.schedule import Schedule, Shortfall
from optuna_swarm.optimize import minimize
from optuna_swarm.reporting.messages import Message
from optuna_swarm.samplers import OPTUNA_SAMPLERS, SAMPLERS, make_sampler

type Source = str | BaseSampler | Callable[..., BaseSampler]
type SamplerLike = Source | Algorithm | type[Algorithm]
type Samplers = Mapping[str, SamplerLike] | Iterable[SamplerLike]

# Tables, labels and file names show this word for a sampler that has no variants.
NO_VARIANT = "stock"
# Stored runs carry this number. Raise it whenever our samplers take other steps from a given seed.
REVISION = 2


class Entrant(NamedTuple):
    """A sampler that takes part in a comparison. ``source`` is what it is built from.

    ``is_added`` marks the random search that joins as a baseline without being asked for.
    """

    name: str
    variant: str | None
    source: Source
    is_added: bool = False

    @property
    def is_untuned(self) -> bool:
        """Whether it stands for a model's default settings, and not for a search."""
        return self == UNTUNED

    @property
    def label(self) -> str:
        if self.is_untuned:
            return Message("untuned (defaults)")
        return f"{self.name} ({self.variant or NO_VARIANT})"

    @property
    def is_user_defined(self) -> bool:
        """Whether it has a class of the user's own, as a sampler or as an algorithm."""
        sampler = build_sampler(self.source, 1, 0)
        rule = sampler.settings.algorithm if isinstance(sampler, SwarmSampler) else sampler
        return is_user_defined(type(sampler)) or is_user_defined(type(rule))

    def shortfall(self, n_trials: int) -> Shortfall | None:
        if not isinstance(sampler := build_sampler(self.source, n_trials, 0), SwarmSampler):
            return None
        own = sampler.settings
        size = Schedule(0, own.n_trials, own.population_size).planned_size(own.algorithm)
        return Schedule(0, n_trials, size).shortfall(own.algorithm)


# A model's run with this entrant has one trial, with the model's default settings.
UNTUNED = Entrant(Message("untuned"), Message("defaults"), "random")


def name_samplers(
    samplers: Samplers, n_trials: int, variant: str | None, population_size: int | None
) -> list[Entrant]:
    """Find each sampler's name and variant, and add random search if it is missing.

    ``variant`` and ``population_size`` apply to our samplers' names, and to algorithms.
    """
    names: dict[Any, str] = {kind: name for name, kind in (SAMPLERS | OPTUNA_SAMPLERS).items()}
    if variant is not None:
        check_variant(variant)
    if isinstance(samplers, str | type | BaseSampler | Algorithm):
        samplers = [samplers]
    given = samplers.items() if isinstance(samplers, Mapping) else (("", s) for s in samplers)
    named, has_random = [], False
    for name, original in given:
        if isinstance(original, type) and issubclass(original, Algorithm):
            original = original()
        source = _source(original, variant, population_size)
        sampler = build_sampler(source, n_trials, 0)
        kind = type(original if isinstance(original, Algorithm) else sampler)
        own_variant = sampler.variant if isinstance(sampler, SwarmSampler) else None
        named.append(Entrant(str(name) or names.get(kind, kind.__name__), own_variant, source))
        has_random |= kind is RandomSampler
    if not has_random:
        named.append(Entrant("random", None, "random", is_added=True))
    labels = [entrant.label for entrant in named]
    if repeated := {label for label in labels if labels.count(label) > 1}:
        raise ValueError(f"{min(repeated)} is in the comparison twice. Give each its own name.")
    return named


def _source(given: Any, variant: Any, population_size: int | None) -> Source:
    if isinstance(given, Algorithm):
        return SwarmSampler(given, variant=variant or "guided", population_size=population_size)
    if not isinstance(given, str):
        return _copyable(given)
    name, _, own_variant = given.partition(":")
    if name.lower() not in SAMPLERS:
        return given
    applies = variant in SAMPLERS[name.lower()]().variants
    chosen = own_variant or (variant if applies else None)
    return make_sampler(name, variant=chosen, population_size=population_size)


def _copyable(source: Source) -> Source:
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


def build_sampler(source: Source, n_trials: int, seed: int) -> BaseSampler:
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
    if not isinstance(sampler, BaseSampler):
        raise TypeError(f"{source!r} must give an Optuna sampler, and gave {sampler!r}.")
    seed_qmc(sampler, seed)
    return sampler.for_run(n_trials, seed) if isinstance(sampler, SwarmSampler) else sampler


def sampler_fingerprint(entrant: Entrant, n_trials: int) -> Fingerprint:
    """Return digests of a sampler's settings and, if it is the user's own, of its code."""
    if isinstance(entrant.source, str):
        return {}
    sampler, name = build_sampler(entrant.source, n_trials, 0), entrant.name
    if not isinstance(sampler, SwarmSampler):
        seed_sampler(sampler, 0)
        return fingerprint(name, {"class": type(sampler), **vars(sampler)})
    own = sampler.settings
    found = fingerprint(name, own.algorithm) | fingerprint(f"{name}'s class", type(sampler))
    found[f"{name}'s size or budget"] = digest([own.population_size, own.n_trials])
    if steps := rule_digest(sampler):
        found[f"{name}'s steps"] = steps
    return found


def rule_digest(sampler: BaseSampler) -> str | None:
    """Return a text that changes when you edit the rule of your own algorithm.

    It is a digest of the points that the rule proposes on a quadratic. Store it beside a study, to
    tell whether that study's trials are still this algorithm's.

    Args:
        sampler: Any Optuna sampler.

    Returns:
        A short hash, or ``None`` unless the sampler runs an :class:`Algorithm` of your own.

    Example:
        >>> rule_digest(make_sampler("dbo")) is None
        True
    """
    if not isinstance(sampler, SwarmSampler):
        return None
    if not is_user_defined(type(algorithm := sampler.settings.algorithm)):
        return None
    size, points = sampler.settings.population_size or 10, []

    def bowl(x: Any) -> float:
        points.append(x.tolist())
        return np.square(x - 1).sum()

    variant: Any = "published" if algorithm.published else "unbiased"
    budget = size + 12 * algorithm.slots(size)
    with suppress(Exception):  # The rule may suit only its own problem's number of parameters.
        minimize(
            bowl,
            [(-5, 5)] * 3,
            algorithm,
            variant=variant,
            n_trials=budget,
            population_size=size,
            seed=0,
        )
    return digest(points)
