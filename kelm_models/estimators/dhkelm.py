"""The two deep forms of the hybrid KELM."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.utils import check_random_state

from kelm_models.arrays import Array
from kelm_models.checks import require, require_count, require_positive
from kelm_models.estimators.base import Regressor, ScoringClassifier, parameters
from kelm_models.estimators.elm import moments, output_layer
from kelm_models.estimators.kelm import HybridKernelModel
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.layers import Chain, Layer, Predictor, Scaling

_FORMS = ("stacked", "autoencoder")
_STACKINGS = ("out_of_fold", "in_sample")


@parameters
class DHKELM(HybridKernelModel):
    """What the deep regressor and classifier share.

    Args:
        form: With ``"stacked"``, each hidden layer is a KELM that passes on tanh of its scaled
            predictions. With ``"autoencoder"``, each is an ELM autoencoder.
        depth: In the stacked form, the number of KELMs, the last included.
        stacking: In the stacked form, which predictions of a layer the next one learns from:
            ``"out_of_fold"`` (leave-one-out), or ``"in_sample"``, which are over-fitted.
        widths: In the autoencoder form, the width of each layer.
        C_ae: In the autoencoder form, the layers' ridge penalty is ``1 / C_ae``.
        random_state: Seeds the autoencoder's layers.
    """

    kernel: str = "hybrid"
    degree: int = 1
    form: str = "stacked"
    depth: int = 2
    stacking: str = "out_of_fold"
    widths: Sequence[int] = (20, 20)
    C_ae: float = 1.0
    random_state: int | np.random.RandomState | None = 0

    def accepts_sparse(self) -> bool:
        return self.form == "stacked"

    def solve(self, sample: Sample) -> Predictor:
        require(self.form in _FORMS, "form", self.form, f"one of {_FORMS}")
        # Identical rows are merged, or a left-out row would be predicted from its own copy.
        sample = sample.merged()
        steps, features = (self._stack if self.form == "stacked" else self._encode)(sample)
        return Chain([*steps, self._fit_layer(replace(sample, rows=features))])

    def _fit_layer(self, sample: Sample, left_out: Array | None = None) -> Predictor:
        if not self.is_well_conditioned(sample):
            raise np.linalg.LinAlgError
        kernel = self.make_kernel(sample.rows.shape[1])
        return self.make_solver().fit(kernel, self.C, sample, left_out=left_out)

    def _stack(self, sample: Sample) -> tuple[list[Predictor], Array]:
        require_count(depth=self.depth)
        require(self.stacking in _STACKINGS, "stacking", self.stacking, f"one of {_STACKINGS}")
        # tanh would saturate on targets beyond [-1, 1].
        unit = Scaling.to_unit_range(sample.targets)
        ends = unit.offset + sample.targets.max(axis=0)
        squash = Layer(np.diag(2 / unit.spread), -ends / unit.spread, "tanh")
        steps: list[Predictor] = []
        for _ in range(self.depth - 1):
            left_out = np.empty_like(sample.targets) if self.stacking == "out_of_fold" else None
            layer = self._fit_layer(sample, left_out)
            predicted = layer(sample.rows) if left_out is None else left_out
            sample = replace(sample, rows=squash(predicted))
            steps += [layer, squash]
        return steps, sample.rows

    def _encode(self, sample: Sample) -> tuple[list[Predictor], Array]:
        """The ELM autoencoder of Kasun, Zhou, Huang and Vong 2013."""
        require(np.ndim(self.widths) == 1, "widths", self.widths, "a list of whole numbers")
        require_positive(C_ae=self.C_ae)
        generator = check_random_state(self.random_state)
        steps: list[Predictor] = []
        features = sample.rows
        for width in self.widths:
            require_count(widths=width)
            hidden = _orthogonal_layer(features.shape[1], width, generator)
            totals = moments(hidden, Sample(features, features, sample.weights))
            decoder = output_layer(totals, width, self.C_ae, fit_intercept=False)
            steps.append(Layer(decoder.weights.T, np.zeros(width), "tanh"))
            features = steps[-1](features)
        # The paper does not standardise here. We do, so that gamma's range suits any layers.
        scaling = Scaling.standardising(features, sample.weights)
        return [*steps, scaling], scaling(features)


def _orthogonal_layer(n_inputs: int, width: int, generator: np.random.RandomState) -> Layer:
    left, _, right = np.linalg.svd(generator.normal(size=(n_inputs, width)), full_matrices=False)
    bias = generator.normal(size=width)
    return Layer(left @ right, bias / np.linalg.norm(bias), "tanh")


@parameters
class DHKELMRegressor(Regressor, DHKELM):
    """A deep hybrid KELM for numbers: hidden layers, then a KELM with the hybrid kernel.

    Features are used as given, so put them on one scale first. The stacked form takes sparse ones.

    Example:
        >>> X = np.linspace(-2, 2, 50)[:, None]
        >>> DHKELMRegressor(C=1e4).fit(X, np.sin(X[:, 0])).predict([[0.5]]).round(2)
        array([0.48])
    """


@parameters
class DHKELMClassifier(ScoringClassifier, DHKELM):
    """A deep hybrid KELM for classes: a :class:`DHKELMRegressor` on one-hot targets.

    Example:
        >>> X, y = [[-3], [-2], [-1], [1], [2], [3]], list("aaabbb")
        >>> DHKELMClassifier(C=10).fit(X, y).predict([[1.5]]).tolist()
        ['b']
    """
