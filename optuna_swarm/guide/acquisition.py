"""Acquisition functions: a candidate's expected improvement, or its gain in hypervolume."""

from collections.abc import Callable

import numpy as np

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.guide.gaussian_process import GaussianProcess
from optuna_swarm.guide.hyperparameters import Hyperparameters, warped
from optuna_swarm.guide.pareto import Front

# This takes candidates and a factor on each one's uncertainty. Higher results are better.
type Acquisition = Callable[[Array, Array], Array]

# With several losses, this share of the trials works on one alone, to find the ends of the front.
_ENDS_SHARE = 0.15
_RAYS = 200
# A candidate's losses are taken to be this many standard deviations below their predictions.
_OPTIMISM = 0.5
# The mean rank of the result that a trial borrows parameters from.
_DONOR_RANK = 2


class LossModel:
    """The Gaussian process of one loss. ``points`` ends with the pending ones, without values.

    Attributes:
        losses: The values, scaled from 0 to 1.
    """

    def __init__(self, hyper: Hyperparameters, points: Array, values: Array) -> None:
        self.hyper, self._targets = hyper, warped(values, hyper.warp)[0]
        self.process = GaussianProcess(hyper, points, self._targets)
        gaps = values / 2 - values.min() / 2
        self.losses = gaps / gaps.max()

    def as_losses(self, targets: Array) -> Array:
        """Undo the warp. Below the best value, it goes on as it does through the best quarter."""
        losses, known = np.sort(self.losses), np.sort(self._targets)
        far = max(len(known) // 4, int(known.searchsorted(known[0], "right")))
        slope = losses[far] / (known[far] - known[0])
        return np.interp(targets, known, losses) + slope * np.minimum(targets - known[0], 0)


def choose_acquisition(
    models: list[LossModel], rng: np.random.Generator
) -> tuple[Acquisition, int]:
    """Return one trial's acquisition function, and the index of a result that does well by it."""
    if not models:
        return lambda candidates, _: np.zeros(len(candidates)), 0
    if len(models) > 1 and rng.random() >= _ENDS_SHARE:
        return _hypervolume_gain(models, rng)
    model = models[rng.integers(len(models))]
    ranking = model.process.fitted[: len(model.losses)].argsort(kind="stable")
    rank = min(int(rng.exponential(_DONOR_RANK)), len(ranking) - 1)
    return model.process.log_expected_improvement, ranking[rank]


def _hypervolume_gain(models: list[LossModel], rng: np.random.Generator) -> tuple[Acquisition, int]:
    n_known = len(models[0].losses)
    losses = np.column_stack(
        [np.append(m.losses, m.as_losses(m.process.fitted[n_known:])) for m in models]
    )
    front = Front(losses)
    rays = front.rays(_RAYS, rng)
    covered = front.reach(front.losses, rays).max(axis=0)
    areas = covered ** (len(models) - 1)

    def gain(candidates: Array, exploration: Array) -> Array:
        optimistic = []
        for model in models:
            mean, deviation = model.process.predict(candidates)
            optimistic.append(model.as_losses(mean - _OPTIMISM * exploration * deviation))
        lead = front.reach(np.column_stack(optimistic), rays)
        lead -= covered
        # Candidates that gain nothing are ranked by how near they come to the front.
        return np.maximum(lead, 0) @ areas + np.minimum(lead.max(axis=1), 0)

    return gain, int(front.reach(losses[:n_known], rays[:, :1]).argmax())
