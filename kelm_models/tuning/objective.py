"""A model's cross-validation error as an Optuna objective."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from optuna import Study, Trial
from optuna.study import StudyDirection
from optuna.trial import BaseTrial
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_X_y

from kelm_models.arrays import Array, Labels
from kelm_models.estimators.checks import require, require_count
from kelm_models.estimators.kelm import SOLVER_SETTINGS, KernelModel
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.scores import METRICS, Metric, metric_named
from kelm_models.estimators.tasks import Task, looks_like_classes
from kelm_models.options import SEARCH_ROWS
from kelm_models.tuning.fingerprints import digest
from kelm_models.tuning.folds import MAX_SEARCH_ROWS, Folds
from kelm_models.tuning.recipes import recipe_for
from kelm_models.tuning.recipes.base import Material
from optuna_swarm.claims import claim, differences

MetricLike: TypeAlias = str | Callable[[Labels, Labels], float] | None


class Objective:
    """The mean loss over folds; lower is better. A setting that is ill-conditioned scores ``inf``.

    Attributes:
        distributions: The searched parameters.
        folds: Pairs of training and held-out rows.
        fingerprint: What a study must have been made with for this objective to add to it.
        n_trials: A budget that suits the model and the data.
        start: Parameters worth trying first, if any are known.
    """

    def __init__(
        self,
        model: str | BaseEstimator,
        task: Task,
        sample: Sample,
        folds: Folds,
        metric: Metric,
        params: Mapping[str, Any],
        seed: int,
    ) -> None:
        self.task, self.sample, self.metric = task, sample, metric
        self.folds, self.rehearsal = folds.pairs, folds.rehearsal
        self.rows = folds.used_rows()
        self._held_out = [Sample(None, sample.targets[v], sample.weights[v]) for _, v in self.folds]
        # Tells two losses of the same name apart, such as two lambdas.
        probe = sum(self._loss(part, 1.5 * np.roll(part.targets, 1, 0)) for part in self._held_out)
        if math.isnan(probe):
            raise ValueError(f"The metric {metric.name} is not defined on these targets.")
        place = np.cumsum(np.isin(np.arange(len(sample)), self.rows)) - 1
        own_folds = [(place[train], place[held_out]) for train, held_out in self.folds]
        material = Material(
            model, task.classes is not None, sample, sample[self.rows], own_folds, seed
        )
        self.recipe = recipe_for(model, sparse.issparse(sample.rows))(material)
        solves = issubclass(self.recipe.estimators[0], KernelModel)
        self._space = self.recipe.space().changed(params, SOLVER_SETTINGS * solves)
        if solves:  # an exact fit that cannot be is refused before the search, not after it
            own = {name: params[name] for name in SOLVER_SETTINGS if name in params}
            KernelModel(**own).approximates(len(sample))
        self.distributions = dict(self._space.searched)
        self.n_trials = self.recipe.n_trials if self.distributions else 1
        self.start = {name: v for name, v in self.recipe.start().items() if name not in params}
        y = sample.targets[:, 0] if task.is_flat and task.classes is None else sample.targets
        weights = [sample.weights] if (sample.weights != 1).any() else []
        self.fingerprint = {
            "data": digest([sample.rows, y, *weights]),
            "folds": digest(rows for fold in self.folds for rows in fold),
            "metric": metric.name if metric in METRICS.values() else f"{metric.name} {probe:.6g}",
            "search space": self._space.description() | self.recipe.hidden_settings(),
        }
        self._joined: Study | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_joined": None}

    def __call__(self, trial: BaseTrial) -> float:
        if isinstance(trial, Trial) and trial.study is not self._joined:
            self.claim(trial.study)
        return self.evaluate(self.suggest(trial))

    def suggest(self, trial: BaseTrial) -> dict[str, Any]:
        return self._space.suggest(trial)

    def evaluate(self, params: Mapping[str, Any]) -> float:
        """The score of given parameters. Several threads may call this at once."""
        try:
            outputs = self.recipe.held_out(self._space.settings(params))
        except np.linalg.LinAlgError:
            return math.inf
        loss = sum(map(self._loss, self._held_out, outputs)) / len(outputs)
        return math.inf if math.isnan(loss) else loss

    def scores(self, params: Mapping[str, Any]) -> dict[str, float]:
        """The mean over folds of each metric that is defined on them."""
        folds = list(
            zip(self._held_out, self.recipe.held_out(self._space.settings(params)), strict=True)
        )
        means = {
            name: sum(
                metric.measure(part.targets, outputs, part.weights) for part, outputs in folds
            )
            / len(folds)
            for name, metric in METRICS.items()
            if metric.classifies == self.metric.classifies
        }
        return {name: mean for name, mean in means.items() if math.isfinite(mean)}

    def estimator(self, params: Mapping[str, Any]) -> BaseEstimator:
        """The unfitted model that was scored for ``params``, with its preprocessing."""
        return self.recipe.estimator(self._space.settings(params))

    def out_of_fold(self, params: Mapping[str, Any]) -> tuple[Sample, Array]:
        """Held-out rows, and outputs for them that are about as good as the final model's."""
        settings = self._space.settings(params)
        if self.rehearsal is None:
            rows = np.concatenate([held_out for _, held_out in self.folds])
            return self.sample[rows], np.concatenate(self.recipe.unflattered(settings))
        train, held_out = (self.recipe.scaled(self.sample[rows]) for rows in self.rehearsal)
        outputs = self.recipe.model(settings).solve(train)(held_out.rows)
        return self.sample[self.rehearsal[1]], outputs

    def claim(self, study: Study) -> None:
        """Mark a study as this objective's, or raise ``ValueError`` if it cannot be."""
        if study.directions != [StudyDirection.MINIMIZE]:
            raise ValueError(
                "This objective is an error: create the study with direction='minimize'."
            )
        if changed := differences(claim(study, "objective", self.fingerprint), self.fingerprint):
            raise ValueError(
                f"Study {study.study_name!r} was made with other {' and '.join(changed)}, so "
                "its trials do not compare with new ones. Use another study name."
            )
        self.recipe.join(study)
        self._joined = study

    def _loss(self, actual: Sample, outputs: Array) -> float:
        return self.metric.flipped(self.metric.measure(actual.targets, outputs, actual.weights))


def make_objective(
    model: str | BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    task: Literal["regression", "classification"] | None = None,
    metric: MetricLike = None,
    params: Mapping[str, Any] | None = None,
    search_rows: int = SEARCH_ROWS,
    random_state: int = 0,
) -> Objective:
    """The objective for ``study.optimize``.

    Args:
        model: ``"auto"``, ``"elm"``, ``"kelm"``, ``"hkelm"``, ``"dhkelm"``, ``"dhkelm-ae"``,
            ``"cbr"``, ``"svm"``, or a scikit-learn estimator whose ranges are in ``params``.
        X: Features, of shape (rows, features). They are scaled once, on all of these rows.
        y: Labels, or targets of shape (rows,) or (rows, targets).
        cv: A scikit-learn splitter, pairs of row indices, or a number of shuffled folds. Those
            keep each of ``groups`` together, or else rows with identical features.
        groups: A label for each row.
        sample_weight: Weighs the rows in the fits and in a named metric.
        task: By default the metric's; or classification for words and for a few whole numbers
            that count up from 0 or 1.
        metric: ``"rmse"``, ``"mse"``, ``"mae"``, ``"mape"``, ``"max_error"`` or ``"r2"``;
            ``"accuracy"``, ``"balanced_accuracy"``, ``"f1_macro"`` or ``"brier"``; or a loss
            ``f(actual, predicted)``. A metric that is best at 1 is scored as 1 minus itself.
        params: By name, a value to fix, a range ``(low, high)`` or an Optuna distribution.
        search_rows: The folds of a longer table cover a sample of this many rows; those of a
            ``TimeSeriesSplit`` cover the latest.
        random_state: Seeds the folds, the sample and random layers.

    Example:
        >>> import optuna, sklearn.datasets
        >>> X, y = sklearn.datasets.load_diabetes(return_X_y=True)
        >>> objective = make_objective("hkelm", X, y, params={"degree": 2})
        >>> study = optuna.create_study()
        >>> study.optimize(objective, n_trials=5)
        >>> model = objective.estimator(study.best_params).fit(X, y)
    """
    rows, labels = check_X_y(X, y, "csr", dtype=np.float64, order="C", multi_output=True)
    if groups is not None and np.shape(groups) != (len(labels),):
        raise ValueError(f"groups needs one label for each of the {len(labels)} rows.")
    require_count(search_rows=search_rows)
    require(
        search_rows <= MAX_SEARCH_ROWS, "search_rows", search_rows, f"at most {MAX_SEARCH_ROWS}"
    )
    classifies = _classifies(task, metric, model, labels)
    own_task = Task.of(labels, classifies)
    sample = own_task.sample(rows, labels, sample_weight)
    folds = Folds.draw(
        cv,
        sample,
        labels,
        None if groups is None else np.asarray(groups),
        classifies=classifies,
        search_rows=search_rows,
        seed=random_state,
    )
    if metric is None and classifies:
        metric = recipe_for(model, sparse.issparse(rows)).classification_metric
    measure = _as_metric(metric, own_task) if callable(metric) else metric_named(metric, classifies)
    return Objective(model, own_task, sample, folds, measure, params or {}, random_state)


def _classifies(task: str | None, metric: MetricLike, model: object, y: Labels) -> bool:
    if task is not None:
        require(
            task in ("regression", "classification"), "task", task, "regression or classification"
        )
        return task == "classification"
    if isinstance(model, BaseEstimator):
        return is_classifier(model)
    if isinstance(metric, str) and metric in METRICS:
        return METRICS[metric].classifies
    return looks_like_classes(y)


def _as_metric(loss: Callable[[Labels, Labels], float], task: Task) -> Metric:
    def measure(targets: Array, outputs: Array, weights: Array) -> float:
        return float(loss(task.decode(targets), task.decode(outputs)))

    name = getattr(loss, "__name__", type(loss).__name__)
    return Metric(name, name, measure, task.classes is not None)
