"""The algorithms by name, and random search as one of them."""

from dataclasses import dataclass

from optuna_swarm.algorithms.acode import AdaptiveEvolution
from optuna_swarm.algorithms.base import Algorithm
from optuna_swarm.algorithms.cultural_woa import CulturalWhales
from optuna_swarm.algorithms.dbo import DungBeetles
from optuna_swarm.algorithms.de import DifferentialEvolution
from optuna_swarm.algorithms.draws import Array, Draws, Slot
from optuna_swarm.algorithms.ga import Genetic
from optuna_swarm.algorithms.gwo import Wolves
from optuna_swarm.algorithms.ngo import Goshawks
from optuna_swarm.algorithms.pso import Particles
from optuna_swarm.algorithms.woa import Whales


@dataclass
class RandomSearch(Algorithm):
    """Every point is uniform in the box."""

    _tag = "RandomSearch"
    moves_in_turn = False

    def move(self, slot: Slot, draws: Draws) -> Array:
        return draws.point()


ALGORITHMS: dict[str, type[Algorithm]] = {
    "dbo": DungBeetles,
    "ngo": Goshawks,
    "woa": Whales,
    "cwoa": CulturalWhales,
    "acode": AdaptiveEvolution,
    "pso": Particles,
    "gwo": Wolves,
    "ga": Genetic,
    "de": DifferentialEvolution,
    "random": RandomSearch,
}
