"""The public samplers. :class:`SwarmSampler` describes the arguments that they share."""

from collections.abc import Callable
from typing import Unpack

from optuna.samplers import BaseSampler, CmaEsSampler, RandomSampler, TPESampler

from optuna_swarm.adapter import SamplerOptions, SwarmSampler
from optuna_swarm.algorithms.acode import AdaptiveEvolution
from optuna_swarm.algorithms.base import Algorithm
from optuna_swarm.algorithms.cultural_woa import CulturalWhales
from optuna_swarm.algorithms.dbo import DungBeetles
from optuna_swarm.algorithms.de import DifferentialEvolution
from optuna_swarm.algorithms.ga import Genetic
from optuna_swarm.algorithms.gwo import Wolves
from optuna_swarm.algorithms.ngo import Goshawks
from optuna_swarm.algorithms.pso import Particles
from optuna_swarm.algorithms.woa import Whales


class DBOSampler(SwarmSampler):
    """The dung beetle optimiser: beetles roll, dance, breed, forage and steal.

    Args:
        light_weight: How far a roller moves with its distance from the worst beetle (b).
        deflection: How far its earlier position deflects it (k).
        theft_scale: The spread of thieves around the best point (S).
    """

    def __init__(
        self,
        *,
        light_weight: float = 0.3,
        deflection: float = 0.1,
        theft_scale: float = 0.5,
        **options: Unpack[SamplerOptions],
    ) -> None:
        algorithm = DungBeetles(
            light_weight=light_weight, deflection=deflection, theft_scale=theft_scale
        )
        super().__init__(algorithm, **options)


class NGOSampler(SwarmSampler):
    """Northern goshawk optimisation. A generation has two trials per member.

    Args:
        chase_radius: The first radius of the local step, which falls to zero.
        latin_hypercube: Draw the first population from a Latin hypercube.
        perturbation: Redraw the worst fifth of the members after every fifth generation.
        shrinking: In the last fifth of a cycle, stay within a tenth of each range of the best.
    """

    def __init__(
        self,
        *,
        chase_radius: float = 0.02,
        latin_hypercube: bool = False,
        perturbation: bool = False,
        shrinking: bool = False,
        **options: Unpack[SamplerOptions],
    ) -> None:
        algorithm = Goshawks(
            chase_radius=chase_radius,
            latin_hypercube=latin_hypercube,
            perturbation=perturbation,
            shrinking=shrinking,
        )
        super().__init__(algorithm, **options)


class WOASampler(SwarmSampler):
    """The whale optimisation algorithm: whales encircle or spiral in on the best point.

    Args:
        spiral_shape: The constant b of the logarithmic spiral.
    """

    def __init__(self, *, spiral_shape: float = 1.0, **options: Unpack[SamplerOptions]) -> None:
        algorithm = Whales(spiral_shape=spiral_shape)
        super().__init__(algorithm, **options)


class CulturalWOASampler(SwarmSampler):
    """Whales that trade points with a belief set. A generation has a trial for each of both.

    Args:
        spiral_shape: The constant b of the logarithmic spiral.
        acceptance_rate: The size of the belief set, as a share of the population.
    """

    def __init__(
        self,
        *,
        spiral_shape: float = 1.0,
        acceptance_rate: float = 0.3,
        **options: Unpack[SamplerOptions],
    ) -> None:
        algorithm = CulturalWhales(spiral_shape=spiral_shape, acceptance_rate=acceptance_rate)
        super().__init__(algorithm, **options)


class ACODESampler(SwarmSampler):
    """Differential evolution that moves from rand/1 to best/1 and restarts stuck members.

    Args:
        mutation_factor: F at the start and at the end of a cycle.
        crossover_rate: CR at the start and at the end of a cycle.
        restart_after: Trials without gain after which a member is redrawn; ``None`` for never.
    """

    def __init__(
        self,
        *,
        mutation_factor: tuple[float, float] = (0.9, 0.4),
        crossover_rate: tuple[float, float] = (0.3, 0.9),
        restart_after: int | None = 20,
        **options: Unpack[SamplerOptions],
    ) -> None:
        algorithm = AdaptiveEvolution(
            mutation_factor=mutation_factor,
            crossover_rate=crossover_rate,
            restart_after=restart_after,
        )
        super().__init__(algorithm, **options)


class _Baseline(SwarmSampler):
    """A yardstick for the other methods, so it has no guided variant."""

    variants = ("published", "unbiased")

    def __init__(self, algorithm: Algorithm, **options: Unpack[SamplerOptions]) -> None:
        options.setdefault("variant", "unbiased")
        super().__init__(algorithm, **options)


class PSOSampler(_Baseline):
    """Particle swarm optimisation, a baseline.

    Args:
        inertia: The share of its velocity that a particle keeps.
        cognitive_weight: The pull towards its own best point.
        social_weight: The pull towards the swarm's best point.
    """

    def __init__(
        self,
        *,
        inertia: float = 0.7298,
        cognitive_weight: float = 1.49618,
        social_weight: float = 1.49618,
        **options: Unpack[SamplerOptions],
    ) -> None:
        algorithm = Particles(
            inertia=inertia, cognitive_weight=cognitive_weight, social_weight=social_weight
        )
        super().__init__(algorithm, **options)


class GWOSampler(_Baseline):
    """The grey wolf optimiser, a baseline."""

    def __init__(self, **options: Unpack[SamplerOptions]) -> None:
        algorithm = Wolves()
        super().__init__(algorithm, **options)


class GASampler(_Baseline):
    """A real-coded genetic algorithm, a baseline.

    Args:
        crossover_rate: The chance that a pair of parents is blended.
        mutation_rate: The chance that a coordinate is redrawn.
    """

    def __init__(
        self,
        *,
        crossover_rate: float = 0.4,
        mutation_rate: float = 0.05,
        **options: Unpack[SamplerOptions],
    ) -> None:
        algorithm = Genetic(crossover_rate=crossover_rate, mutation_rate=mutation_rate)
        super().__init__(algorithm, **options)


class DESampler(_Baseline):
    """Differential evolution (rand/1/bin), a baseline.

    Args:
        mutation_factor: The scale F of the difference between two members.
        crossover_rate: The chance CR that a coordinate comes from the mutant.
    """

    def __init__(
        self,
        *,
        mutation_factor: float = 0.5,
        crossover_rate: float = 0.9,
        **options: Unpack[SamplerOptions],
    ) -> None:
        algorithm = DifferentialEvolution(
            mutation_factor=mutation_factor, crossover_rate=crossover_rate
        )
        super().__init__(algorithm, **options)


SAMPLERS: dict[str, Callable[..., SwarmSampler]] = {
    "dbo": DBOSampler,
    "ngo": NGOSampler,
    "woa": WOASampler,
    "cwoa": CulturalWOASampler,
    "acode": ACODESampler,
    "pso": PSOSampler,
    "gwo": GWOSampler,
    "ga": GASampler,
    "de": DESampler,
}
OPTUNA_SAMPLERS: dict[str, Callable[..., BaseSampler]] = {
    "tpe": TPESampler,
    "cmaes": CmaEsSampler,
    "random": RandomSampler,
}


def make_sampler(
    name: str, *, variant: str | None = None, n_trials: int | None = None, seed: int | None = None
) -> BaseSampler:
    """Build a sampler from its name.

    Args:
        name: A key of :data:`SAMPLERS`, or ``"tpe"``, ``"cmaes"`` or ``"random"`` for one of
            Optuna's samplers. Case does not matter.
        variant: A swarm sampler's variant. By default, the sampler's own default.
        n_trials: A swarm sampler's budget. Optuna's samplers do not use it.
        seed: The seed of the random numbers.

    Returns:
        A new sampler.

    Raises:
        ValueError: If the name is unknown, or the sampler has no such variant.

    Example:
        >>> make_sampler("woa", variant="published", seed=0).variant
        'published'
        >>> type(make_sampler("tpe")).__name__
        'TPESampler'
    """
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


def sampler_identity(sampler: BaseSampler) -> str:
    """Return a text that tells a sampler from others, to store beside its results."""
    return repr(sampler) if isinstance(sampler, SwarmSampler) else type(sampler).__name__
