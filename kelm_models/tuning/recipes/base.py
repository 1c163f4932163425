"""What a recipe provides. The defaults suit any model, by fitting it fold by fold."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from kelm_models.arrays import Array, Labels, Matrix
from kelm_models.estimators.base import Model
from kelm_models.estimators.kelm import KernelModel
from kelm_models.estimators.preprocessing import FixedScaler
from kelm_models.features.folds import Folds
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.calibration import Calibration, Calibrator
from kelm_models.predictors.layers import Chain, Predictor, Scaling
from kelm_models.predictors.tasks import Task
from kelm_models.tuning.spaces import SearchSpace

# A trial's parameters, together with the fixed ones.
type Settings = Mapping[str, Any]


class Recipe:
    """One model's search on one set of rows and folds.

    A subclass names its ``estimators`` and writes ``space``. For speed, it may also write
    ``prepare`` and ``fold_outputs``.

    Attributes:
        estimators: The model's regressor and classifier.
        constants: Parameters of those that are neither searched nor the user's to set.
        standardises: Whether the model needs standardised features.
        extrapolates: Whether its predictions can run away outside the training rows.
        is_random: Whether its score depends on the seed.
        prefers_topics: Whether text should be reduced to topics although it takes sparse rows.
        classification_metric: Its default metric for classes.
        calibrator: What turns its outputs for classes into probabilities.
        only_combines: Whether its trials only combine held-out outputs that they all share.
        takes_all_rows: Whether it is quick enough to be searched on all rows of a long table.
        version: Counts the recipes of this model. A study of an earlier one cannot go on.
        n_trials: Its default budget.
        given: The model's name, or the user's own estimator.
        training: All training rows, as they were given.
        sample: The rows that the folds cover, as the model takes them.
        folds: Pairs of training and held-out rows of ``sample``.
        working_bytes: What one evaluation holds at its peak.
    """

    estimators: ClassVar[tuple[type[Model], ...]] = ()
    constants: ClassVar[Settings] = {}
    standardises: ClassVar[bool] = True
    extrapolates: ClassVar[bool] = True
    is_random: ClassVar[bool] = False
    prefers_topics: ClassVar[bool] = False
    classification_metric: ClassVar[str] = "accuracy"
    calibrator: ClassVar[type[Calibrator]] = Calibration
    only_combines: ClassVar[bool] = False
    takes_all_rows: ClassVar[bool] = False
    version: ClassVar[int] = 1
    n_trials = 300

    def __init__(self, given: Any, task: Task, training: Sample, folds: Folds, seed: int) -> None:
        self.given, self.task, self.training, self.seed = given, task, training, seed
        self.folds = folds.renumbered()
        self.n_features = training.rows.shape[1]
        self.working_bytes = 2 * 8 * len(folds.rows) ** 2
        self.scaling = None
        # Centring would make sparse rows dense. They come from text, and are on one scale already.
        if self.standardises and not sparse.issparse(training.rows):
            self.scaling = Scaling.standardising(training.rows, training.weights)
        self.sample = self.scaled(training[folds.rows])
        self.prepare()

    @classmethod
    def accepts_sparse(cls, given: Any) -> bool:
        return cls.estimators[0](**cls.constants).accepts_sparse()

    @classmethod
    def has_solver(cls) -> bool:
        """Whether the model takes the parameters ``solver`` and ``memory_budget``."""
        return any(issubclass(kind, KernelModel) for kind in cls.estimators)

    @classmethod
    def kept(cls, metrics: Mapping[str, Any], then: list[str], now: list[str]) -> dict[str, Any]:
        """The parameters of a tuned run, for an update whose features have the names ``now``."""
        return dict(metrics["best_params"])

    def scaled(self, sample: Sample) -> Sample:
        return replace(sample, rows=self.scaling(sample.rows)) if self.scaling else sample

    def prepare(self) -> None:
        """Compute once whatever does not depend on the parameters."""

    def space(self) -> SearchSpace:
        """The default search space."""
        raise NotImplementedError

    def hidden_settings(self) -> dict[str, str]:
        """Whatever else a score depends on. It goes into the objective's fingerprint."""
        return {"seed": str(self.seed)} if self.is_random else {}

    def adopt(self, space: SearchSpace) -> None:
        """Take note of the space as the user has changed it, or refuse it."""

    def start(self) -> dict[str, float]:
        """Parameters that are known to be good, to be tried first."""
        return {}

    def untuned(self) -> dict[str, Any]:
        """The searched parameters as the estimator has them by default, for an ablation."""
        defaults = self.estimators[self.task.classifies](**self.constants).get_params()
        # Standardised features each add to a distance, while sparse rows have a length of 1.
        return defaults | {"gamma": 1 / self.n_features if self.scaling else 1.0} | self.start()

    def model(self, settings: Settings) -> Any:
        """The unfitted estimator, which takes scaled rows."""
        return self.estimators[self.task.classifies](**self.constants, **settings)

    def estimator(self, settings: Settings) -> BaseEstimator:
        """The unfitted estimator behind its scaling, which takes rows as they were given."""
        if self.scaling is None:
            return self.model(settings)
        # The model is fitted on arrays, whatever the user has set as the output of transformers.
        scaler = FixedScaler(self.scaling).set_output(transform="default")
        return Pipeline([("scale", scaler), ("model", self.model(settings))])

    def fit(
        self, settings: Settings, rows: Matrix, y: Labels, weights: Array
    ) -> tuple[BaseEstimator, Predictor]:
        """:meth:`estimator`, fitted, and the predictor that gives its outputs."""
        estimator = self.estimator(settings)
        if self.scaling is None:
            return estimator, self._fit_model(estimator, rows, y, weights)
        # The steps are fitted one by one, since how a Pipeline passes on weights depends on
        # scikit-learn's global setting for metadata routing.
        estimator["scale"].fit(rows)
        predictor = self._fit_model(estimator["model"], self.scaling(rows), y, weights)
        return estimator, Chain([self.scaling, predictor])

    def _fit_model(self, model: Any, rows: Matrix, y: Labels, weights: Array) -> Predictor:
        return model.fit(rows, y, weights).predictor_

    def solve(self, settings: Settings, sample: Sample) -> Predictor:
        """Fit scaled rows that are already validated."""
        return self.model(settings).solve(sample)

    def prepare_trials(self, trials: Iterable[Settings]) -> None:
        """Compute, on all threads, whatever a batch of trials shares."""

    def refreshed(self, settings: Settings, earlier: Predictor, sample: Sample) -> Predictor | None:
        """A quick fit of a few more rows than ``earlier`` has learned, if the model has one."""
        return None

    def fold_outputs(self, settings: Settings) -> list[Array]:
        """Each fold's held-out outputs. Raises ``LinAlgError`` if rounding could decide them."""
        sample = self.sample
        return [self.solve(settings, sample[t])(sample.rows[v]) for t, v in self.folds]

    def blind_outputs(self, settings: Settings) -> list[Array]:
        """The same, where nothing that the settings stand for was chosen on a fold's own rows."""
        return self.fold_outputs(settings)
