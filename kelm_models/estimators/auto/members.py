"""The members that ``auto`` can average, and which of them suit a target."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from kelm_models.arrays import Array
from kelm_models.checks import is_number, require
from kelm_models.estimators.auto.kernel_learning import Shape
from kelm_models.estimators.auto.kernel_members import KernelMember
from kelm_models.estimators.auto.network_member import Networks
from kelm_models.estimators.auto.tree_members import Boosting, ExtraTrees
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.solvers import Solver
from kelm_models.linalg.term_kernels import TermKernel
from kelm_models.predictors.layers import Chain, Layer, Member, Predictor
from kelm_models.predictors.limits import bounded


class Learner(Protocol):
    def fit(
        self, sample: Sample, classifies: bool, solver: Solver, C: float, seed: int
    ) -> tuple[Predictor, Array]:
        """The predictor, of probabilities if there are classes; and each feature's weight."""


_STEPS = Shape((("matern", "curves"), ("rbf", "ramps"), ("linear", "all")))
_MIXED = Shape((("rbf", "curves"), ("matern", "curves"), ("rbf", "ramps"), ("linear", "curves")))
_ROUGH = Shape((("rbf", "curves"), ("matern", "ramps"), ("linear", "curves")))
_ADDITIVE = Shape((("linear", "all"),), ramp_spread=0.5, block_rows=200)
_MATERN = Shape((("matern", "curves"), ("linear", "curves")), curve_spread=0.5, rate=0.25)
# Where the targets are nearly exact, the weights and the noise have far to go.
_SMOOTH = Shape(
    (("rbf", "curves"), ("linear", "curves")),
    curve_spread=0.5,
    kind_spread=0.6,
    n_steps=80,
    rate=0.3,
)
_EVEN = Shape(
    (("matern", "all"), ("linear", "all")),
    variable_spread=0.4,
    term_spread=0.25,
    curve_spread=0.6,
    ramp_spread=0.15,
)
_FOR_NUMBERS: dict[str, Learner] = {
    "steps_kernel": KernelMember(replace(_MIXED, kind_spread=0.3, block_rows=384, n_steps=60)),
    "smooth_kernel": KernelMember(_SMOOTH),
    "even_kernel": KernelMember(_EVEN, inputs="effects"),
    "robust_kernel": KernelMember(_MATERN, "student"),
    "components_kernel": KernelMember(_MATERN, inputs="components"),
    "root_target_kernel": KernelMember(_STEPS, power=0.5),
    "log_target_kernel": KernelMember(_ROUGH, power=0),
    "neural_networks": Networks(),
    "extra_trees": ExtraTrees(),
    "boosted_trees": Boosting(n_trees=200, depth=6),
}
_FOR_CLASSES: dict[str, Learner] = {
    "steps_kernel": KernelMember(replace(_STEPS, block_rows=320)),
    "even_kernel": KernelMember(_EVEN, inputs="effects"),
    "softmax_kernel": KernelMember(replace(_STEPS, rate=0.25), "softmax"),
    "additive_kernel": KernelMember(_ADDITIVE, "softmax"),
    "linear_kernel": KernelMember(Shape((("linear", "curves"),), n_steps=30, rate=0.3), "softmax"),
    "components_kernel": KernelMember(_MATERN, "softmax", inputs="components"),
    "neural_networks": Networks(),
    "extra_trees": ExtraTrees(),
    "boosted_trees": Boosting(n_trees=140, depth=5),
}
_DEFAULTS = {
    False: ("steps_kernel", "smooth_kernel", "even_kernel", "root_target_kernel"),
    True: ("steps_kernel", "softmax_kernel", "extra_trees"),
}
# A member with less than this share of the largest weight is left out.
_SMALLEST_WEIGHT = 0.12


def member_names(classifies: bool) -> list[str]:
    return list(_FOR_CLASSES if classifies else _FOR_NUMBERS)


def default_weights(distinct: Sample, classifies: bool) -> dict[str, float]:
    """The members that suit these targets. Those that are used without a search have weight 1."""
    targets, unsuited = distinct.targets, []
    if not classifies:
        # Over a narrow range, a root or a logarithm is nearly a straight line.
        is_size = (
            targets.shape[1] == 1 and targets.min() >= 0 and targets.std() > targets.mean() / 4
        )
        is_skewed = is_size and np.mean((targets - targets.mean()) ** 3) > 0.7 * targets.std() ** 3
        unsuited = ["root_target_kernel"] * (not is_size) + ["log_target_kernel"] * (not is_skewed)
    suited = (name for name in member_names(classifies) if name not in unsuited)
    return {name: float(name in _DEFAULTS[classifies]) for name in suited}


def shares_of(weights: Mapping[str, float], known: Sequence[str]) -> dict[str, float]:
    """Those of the ``known`` members that count, and their shares of 1."""
    require(isinstance(weights, Mapping), "members", weights, "a dict of weights by name")
    for name, weight in weights.items():
        require(name in known, "A member", name, f"one of {', '.join(known)}")
        require(is_number(weight) and 0 <= weight < np.inf, name, weight, "a number from 0 up")
    largest = max(weights.values(), default=0)
    kept = {n: weights[n] for n in known if weights.get(n, 0) >= _SMALLEST_WEIGHT * largest > 0}
    return {name: weight / sum(kept.values()) for name, weight in kept.items()}


def fit_member(
    name: str,
    distinct: Sample,
    classifies: bool,
    solver: Solver,
    C: float,
    earlier: Member | None = None,
) -> Member:
    """Fit rows that all differ. The member stays near them, so that a glitch cannot mislead it.

    If it is a KELM, it takes its kernel from the ``earlier`` member.
    """
    # Weights count rows, so those that were scaled to a sum of 1 would leave only the priors.
    weights = distinct.weights / min(float(np.median(distinct.weights)), 1)
    n_features, n_outputs = distinct.rows.shape[1], distinct.targets.shape[1]
    is_present = distinct.targets.any(axis=0) | (not classifies)  # a fold may lack a rare class
    sample = Sample(distinct.rows, distinct.targets[:, is_present], weights)
    predictor: Predictor = Layer(np.zeros((n_features, is_present.sum())), sample.mean())
    reliance = np.zeros(n_features)
    if np.ptp(sample.targets, axis=0).any():
        learner = (_FOR_CLASSES if classifies else _FOR_NUMBERS)[name]
        if earlier and isinstance(learner, KernelMember) and (kernel := kernel_of(earlier)):
            learner = replace(learner, learned=(kernel, earlier.feature_weights))
        predictor, reliance = learner.fit(sample, classifies, solver, C, zlib.crc32(name.encode()))
        predictor = bounded(predictor, sample.rows, None if classifies else sample.targets)
    if not is_present.all():
        predictor = Chain([predictor, Layer(np.eye(n_outputs)[is_present], np.zeros(n_outputs))])
    reliance = reliance if reliance.any() else np.ones(n_features)
    return Member(name, predictor, reliance / reliance.sum())


def kernel_of(predictor: object) -> TermKernel | None:
    """The learned kernel within a member, if it has one."""
    if isinstance(predictor, Member):
        return kernel_of(predictor.predictor)
    if isinstance(predictor, Chain):
        return next(filter(None, map(kernel_of, predictor.steps)), None)
    return getattr(predictor, "kernel", None)
