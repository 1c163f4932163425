"""What a recipe provides. The defaults suit any model, by fitting it fold by fold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

from optuna import Study
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from kelm_models.arrays import Array, Fold
from kelm_models.estimators.base import Model
from kelm_models.estimators.predictors import Scaling
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.scaling import FixedScaler
from kelm_models.tuning.spaces import SearchSpace

Settings: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Material:
    """What a search works on. ``folds`` count within ``sample``, which is drawn from ``whole``."""

    model: str | BaseEstimator
    classifies: bool
    whole: Sample
    sample: Sample
    folds: list[Fold]
    seed: int


class Recipe:
    """One model's search on one set of rows and folds.

    Attributes:
        sample: The rows of the search, as the model takes them.
        working_bytes: What one evaluation holds at its peak.
    """

    estimators: ClassVar[tuple[type[Model], type[Model]]]
    standardises: ClassVar[bool] = True
    is_random: ClassVar[bool] = False
    classification_metric: ClassVar[str] = "accuracy"
    n_trials = 300

    def __init__(self, material: Material) -> None:
        self.material, self.folds = material, material.folds
        self.n_features = material.sample.rows.shape[1]
        self.working_bytes = 2 * 8 * len(material.sample) ** 2
        self.scaling = None
        # Centring would fill a sparse matrix. Those come from text, and are on one scale already.
        if self.standardises and not sparse.issparse(material.sample.rows):
            self.scaling = Scaling.standardising(material.whole.rows, material.whole.weights)
        self.sample = self.scaled(material.sample)
        self.prepare()

    def scaled(self, sample: Sample) -> Sample:
        return replace(sample, rows=self.scaling(sample.rows)) if self.scaling else sample

    def prepare(self) -> None:
        """Do once whatever does not depend on the parameters."""

    def space(self) -> SearchSpace:
        raise NotImplementedError

    def hidden_settings(self) -> dict[str, str]:
        """What else a score depends on."""
        return {"seed": str(self.material.seed)} if self.is_random else {}

    def start(self) -> dict[str, float]:
        """Parameters that are known to be good, to be tried first."""
        return {}

    def join(self, study: Study) -> None:
        """Take from a study, or store in it, whatever else gives its parameters their meaning."""

    def model(self, settings: Settings) -> Any:
        return self.estimators[self.material.classifies](**settings)

    def estimator(self, settings: Settings) -> BaseEstimator:
        """The model together with its preprocessing."""
        if self.scaling is None:
            return self.model(settings)
        return Pipeline([("scale", FixedScaler(self.scaling)), ("model", self.model(settings))])

    def held_out(self, settings: Settings) -> list[Array]:
        """Each fold's outputs. Raises ``LinAlgError`` if rounding errors could decide them."""
        model, sample = self.model(settings), self.sample
        return [model.solve(sample[train])(sample.rows[rest]) for train, rest in self.folds]

    def unflattered(self, settings: Settings) -> list[Array]:
        """The same, for learning the uncertainty of the final model."""
        return self.held_out(settings)
