"""A sampler class for each algorithm, and building samplers by name."""

from collections.abc import Callable
from typing import Literal

from optuna.samplers import BaseSampler, CmaEsSampler, NSGAIISampler, RandomSampler, TPESampler

from optuna_swarm.adapter.sampler import SwarmSampler
from optuna_swarm.algorithms.acode import AdaptiveEvolution
from optuna_swarm.algorithms.base import Variant
from optuna_swarm.algorithms.cultural_woa import CulturalWhales
from optuna_swarm.algorithms.dbo import DungBeetles
from optuna_swarm.algorithms.de import DifferentialEvolution
from optuna_swarm.algorithms.ga import Genetic
from optuna_swarm.algorithms.gwo import Wolves
from optuna_swarm.algorithms.ngo import Goshawks
from optuna_swarm.algorithms.pso import Particles
from optuna_swarm.algorithms.woa import Whales

# The baselines are there to measure the other methods against, so they have no guided variant.
_BASELINE_VARIANTS = ("published", "unbiased")


class DBOSampler(SwarmSampler):
    """The dung beetle optimiser (Xue and Shen 2022).

    Each beetle has one role: it rolls or dances, breeds, forages, or steals. :class:`SwarmSampler`
    describes the budget and the variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"guided"``, ``"unbiased"`` or ``"published"``.
        light_weight: How far a roller moves with its distance from the worst beetle (b).
        deflection: How far a roller's earlier position deflects it (k).
        theft_scale: The spread of the thieves around the best point (S).

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=DBOSampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "DBOSampler"

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Variant = "guided",
        light_weight: float = DungBeetles.light_weight,
        deflection: float = DungBeetles.deflection,
        theft_scale: float = DungBeetles.theft_scale,
    ) -> None:
        algorithm = DungBeetles(
            light_weight=light_weight, deflection=deflection, theft_scale=theft_scale
        )
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


class NGOSampler(SwarmSampler):
    """Northern goshawk optimisation (Dehghani, Hubálovský and Trojovský 2021).

    A generation has two trials for each member: an attack on another member, and a local chase.
    :class:`SwarmSampler` describes the budget and the variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"guided"``, ``"unbiased"`` or ``"published"``.
        chase_radius: The first radius of the local step, which falls to zero.
        latin_hypercube: Whether to draw the first population from a Latin hypercube.
        perturbation: Whether to redraw the worst fifth of the members after every fifth generation.
        shrinking: Whether the last fifth of a cycle stays within a tenth of each range of the best
            point.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=NGOSampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "NGOSampler"

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Variant = "guided",
        chase_radius: float = Goshawks.chase_radius,
        latin_hypercube: bool = Goshawks.latin_hypercube,
        perturbation: bool = Goshawks.perturbation,
        shrinking: bool = Goshawks.shrinking,
    ) -> None:
        algorithm = Goshawks(
            chase_radius=chase_radius,
            latin_hypercube=latin_hypercube,
            perturbation=perturbation,
            shrinking=shrinking,
        )
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


class WOASampler(SwarmSampler):
    """The whale optimisation algorithm (Mirjalili and Lewis 2016).

    A whale encircles the best point or another whale, or spirals in on the best point.
    :class:`SwarmSampler` describes the budget and the variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"guided"``, ``"unbiased"`` or ``"published"``.
        spiral_shape: The constant b of the logarithmic spiral.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=WOASampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "WOASampler"

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Variant = "guided",
        spiral_shape: float = Whales.spiral_shape,
    ) -> None:
        algorithm = Whales(spiral_shape=spiral_shape)
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


class CulturalWOASampler(SwarmSampler):
    """Cultural whale optimisation (Yan and Cao).

    The whales trade points with a belief set of good points, which is mutated. A generation has a
    trial for each whale and for each belief. :class:`SwarmSampler` describes the budget and the
    variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"guided"``, ``"unbiased"`` or ``"published"``.
        spiral_shape: The constant b of the logarithmic spiral.
        acceptance_rate: The size of the belief set, as a share of the population, in (0, 1].

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=CulturalWOASampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "CulturalWOASampler"

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Variant = "guided",
        spiral_shape: float = CulturalWhales.spiral_shape,
        acceptance_rate: float = CulturalWhales.acceptance_rate,
    ) -> None:
        algorithm = CulturalWhales(spiral_shape=spiral_shape, acceptance_rate=acceptance_rate)
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


class ACODESampler(SwarmSampler):
    """Adaptive differential evolution (Wang et al.).

    The mutation moves from rand/1 to best/1 over a cycle, and members that are stuck restart.
    :class:`SwarmSampler` describes the budget and the variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"guided"``, ``"unbiased"`` or ``"published"``.
        mutation_factor: The scale F at the start and at the end of a cycle.
        crossover_rate: The crossover rate CR at the start and at the end of a cycle.
        restart_after: The trials without gain after which a member is redrawn, or ``None`` for
            never.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=ACODESampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "ACODESampler"

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Variant = "guided",
        mutation_factor: tuple[float, float] = AdaptiveEvolution.mutation_factor,
        crossover_rate: tuple[float, float] = AdaptiveEvolution.crossover_rate,
        restart_after: int | None = AdaptiveEvolution.restart_after,
    ) -> None:
        algorithm = AdaptiveEvolution(
            mutation_factor=mutation_factor,
            crossover_rate=crossover_rate,
            restart_after=restart_after,
        )
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


class PSOSampler(SwarmSampler):
    """Particle swarm optimisation with an inertia weight, as a baseline.

    Each particle is pulled towards its own best point and towards the swarm's.
    :class:`SwarmSampler` describes the budget and the variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"unbiased"`` or ``"published"``.
        inertia: The share of its velocity that a particle keeps.
        cognitive_weight: The pull towards the particle's own best point.
        social_weight: The pull towards the swarm's best point.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=PSOSampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "PSOSampler"
    variants = _BASELINE_VARIANTS

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Literal["published", "unbiased"] = "unbiased",
        inertia: float = Particles.inertia,
        cognitive_weight: float = Particles.cognitive_weight,
        social_weight: float = Particles.social_weight,
    ) -> None:
        algorithm = Particles(
            inertia=inertia, cognitive_weight=cognitive_weight, social_weight=social_weight
        )
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


class GWOSampler(SwarmSampler):
    """The grey wolf optimiser (Mirjalili, Mirjalili and Lewis 2014), as a baseline.

    Each wolf moves to the mean of three points, one drawn around each of the three best.
    :class:`SwarmSampler` describes the budget and the variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"unbiased"`` or ``"published"``.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=GWOSampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "GWOSampler"
    variants = _BASELINE_VARIANTS

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Literal["published", "unbiased"] = "unbiased",
    ) -> None:
        algorithm = Wolves()
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


class GASampler(SwarmSampler):
    """A real-coded genetic algorithm, as a baseline.

    It has binary tournaments, arithmetic crossover, uniform mutation and one elite.
    :class:`SwarmSampler` describes the budget and the variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"unbiased"`` or ``"published"``.
        crossover_rate: The chance that a pair of parents is blended.
        mutation_rate: The chance that a coordinate is redrawn.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=GASampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "GASampler"
    variants = _BASELINE_VARIANTS

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Literal["published", "unbiased"] = "unbiased",
        crossover_rate: float = Genetic.crossover_rate,
        mutation_rate: float = Genetic.mutation_rate,
    ) -> None:
        algorithm = Genetic(crossover_rate=crossover_rate, mutation_rate=mutation_rate)
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


class DESampler(SwarmSampler):
    """Differential evolution (Storn and Price 1997), as a baseline.

    It uses the rand/1 mutation with binomial crossover. :class:`SwarmSampler` describes the budget
    and the variants in full.

    Args:
        n_trials: How many trials the study is to hold in all. Without it, the search runs in
            cycles.
        population_size: The number of members, at least 4. By default it suits the budget.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"unbiased"`` or ``"published"``.
        mutation_factor: The scale F of the difference between two members.
        crossover_rate: The chance CR that a coordinate comes from the mutant.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=DESampler(n_trials=60, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=60)
        >>> round(study.best_params["x"])
        2
    """

    _tag = "DESampler"
    variants = _BASELINE_VARIANTS

    def __init__(
        self,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Literal["published", "unbiased"] = "unbiased",
        mutation_factor: float = DifferentialEvolution.mutation_factor,
        crossover_rate: float = DifferentialEvolution.crossover_rate,
    ) -> None:
        algorithm = DifferentialEvolution(
            mutation_factor=mutation_factor, crossover_rate=crossover_rate
        )
        super().__init__(
            algorithm,
            n_trials=n_trials,
            population_size=population_size,
            seed=seed,
            variant=variant,
        )


#: The sampler classes of this package, by the names that :func:`make_sampler` takes.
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
    "nsga2": NSGAIISampler,
    "random": RandomSampler,
}


def make_sampler(
    name: str,
    *,
    variant: str | None = None,
    n_trials: int | None = None,
    population_size: int | None = None,
    seed: int | None = None,
) -> BaseSampler:
    """Build a sampler from its name.

    Args:
        name: A key of :data:`SAMPLERS`, or ``"tpe"``, ``"cmaes"``, ``"nsga2"`` or ``"random"`` for
            one of Optuna's samplers. Case does not matter.
        variant: A swarm sampler's variant. By default, the sampler's own default.
        n_trials: A swarm sampler's budget. Optuna's samplers do not use it.
        population_size: A swarm sampler's number of members. Optuna's samplers do not use it.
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
        return SAMPLERS[key](
            n_trials=n_trials, population_size=population_size, seed=seed, **options
        )
    if key not in OPTUNA_SAMPLERS:
        known = ", ".join([*SAMPLERS, *OPTUNA_SAMPLERS])
        raise ValueError(f"Unknown sampler {name!r}. Choose from {known}.")
    if variant:
        raise ValueError(f"variant applies only to the sampler names {', '.join(SAMPLERS)}.")
    return OPTUNA_SAMPLERS[key](seed=seed)
