"""A model's cross-validation error as an Optuna objective."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from optuna import Study, Trial
from optuna.study import StudyDirection
from optuna.trial import BaseTrial
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.validation import check_X_y

from kelm_models.arrays import Array, Labels, Matrix, Rows
from kelm_models.checks import require, require_count
from kelm_models.estimators.base import row_weights, task_of
from kelm_models.estimators.kelm import SOLVER_SETTINGS, solver_of
from kelm_models.features.folds import MAX_SEARCH_ROWS, Folds
from kelm_models.linalg.samples import Sample, row_labels
from kelm_models.linalg.threads import reproducible_threads, thread_map
from kelm_models.metrics import METRICS, Metric, metric_named
from kelm_models.options import SEARCH_ROWS
from kelm_models.predictors.calibration import Calibrator
from kelm_models.predictors.intervals import RowInterval
from kelm_models.predictors.layers import Predictor
from kelm_models.predictors.limits import Clamp, bounded
from kelm_models.predictors.neighbourhood import Neighbourhood
from kelm_models.predictors.tasks import Task, looks_like_classes
from kelm_models.tuning.error_model import learn_interval
from kelm_models.tuning.recipes import RECIPES, accepts_sparse, recipe_for
from kelm_models.tuning.recipes.base import Recipe
from optuna_swarm import setdefault_attr
from optuna_swarm.reporting.folders import changed_settings

type MetricLike = str | Callable[[Labels, Labels], float] | None


class Objective:
    """A model's mean loss over folds, as a function for ``study.optimize``. Lower is better.

    :func:`make_objective` builds it. Parameters that make the model ill-conditioned score ``inf``.

    Args:
        recipe: The model's search space and its way of evaluating folds.
        folds: The folds.
        metric: What is measured on each fold.
        params: The user's changes to the search space.

    Attributes:
        distributions: The searched parameters, by name.
        folds: Pairs of training and held-out rows.
        rows: The rows that the folds cover. On a long table they are a sample.
        is_series: Whether the folds go forward in time.
        fingerprint: What a study must have been made with for this objective to add to it.
        n_trials: A budget that suits the model and the data.
        start: Parameters worth trying first, if any are known.

    Example:
        >>> import sklearn.datasets
        >>> objective = make_objective("kelm", *sklearn.datasets.load_diabetes(return_X_y=True))
        >>> round(objective.evaluate({"C": 1, "gamma": 0.03}))
        54
    """

    def __init__(
        self, recipe: Recipe, folds: Folds, metric: Metric, params: Mapping[str, Any]
    ) -> None:
        self.recipe, self.task, self.metric = recipe, recipe.task, metric
        self.sample = sample = recipe.training
        self.params = params
        self.folds, self.rows = folds.pairs, folds.rows
        self.calibration_fold = folds.calibration_fold
        self.is_series, self.units = folds.is_series, folds.units
        self.held_out = [Sample(None, sample.targets[v], sample.weights[v]) for _, v in self.folds]
        # The loss of made-up predictions tells apart two losses of one name, such as two lambdas.
        probe = sum(metric.loss(part, 1.5 * np.roll(part.targets, 1, 0)) for part in self.held_out)
        if math.isnan(probe):
            raise ValueError(f"The metric {metric.name} is not defined on these targets.")
        is_named = metric in METRICS.values()
        if not is_named and probe < sum(metric.loss(part, part.targets) for part in self.held_out):
            raise ValueError(
                f"The metric {metric.name} is higher for better predictions, and a function must "
                "be a loss. Pass its negative, or a metric's name."
            )
        self._space = recipe.space().changed(params, SOLVER_SETTINGS * recipe.has_solver())
        if recipe.has_solver():  # a fit that the memory cannot hold is refused before the search
            solver_of(params).approximates(len(sample))
        recipe.adopt(self._space)
        self.distributions = dict(self._space.searched)
        self.n_trials = recipe.n_trials if self.distributions else 1
        self.start = {name: v for name, v in recipe.start().items() if name not in params}
        is_vector = self.task.is_flat and not self.task.classifies
        y = sample.targets[:, 0] if is_vector else sample.targets
        weights = [sample.weights] if (sample.weights != 1).any() else []
        self.fingerprint = {
            "data": digest([sample.rows, y, *weights]),
            "folds": digest(rows for fold in self.folds for rows in fold),
            "metric": metric.name if is_named else f"{metric.name} {probe:.6g}",
            "search space": self._space.description() | recipe.hidden_settings(),
        }
        self._claimed: Study | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_claimed": None}

    def __call__(self, trial: BaseTrial) -> float:
        if isinstance(trial, Trial) and trial.study is not self._claimed:
            self.claim(trial.study)
        return self.evaluate(self.suggest(trial))

    def suggest(self, trial: BaseTrial) -> dict[str, Any]:
        """Ask a trial for the searched parameters.

        Args:
            trial: The trial.

        Returns:
            The parameters by name.
        """
        return self._space.suggest(trial)

    def evaluate(self, params: Mapping[str, Any]) -> float:
        """Cross-validate given parameters. Several threads may call this at once.

        Args:
            params: A value for each searched parameter.

        Returns:
            The mean loss over the folds.
        """
        try:
            outputs = self.fold_outputs(params)
        except np.linalg.LinAlgError:
            return math.inf
        loss = sum(map(self.metric.loss, self.held_out, outputs, strict=True)) / len(outputs)
        return math.inf if math.isnan(loss) else loss

    def evaluate_batch(self, batch: Sequence[Mapping[str, Any]]) -> list[float]:
        """Cross-validate several sets of parameters, on the threads of a tuned estimator.

        Args:
            batch: For each, a value for each searched parameter.

        Returns:
            What :meth:`evaluate` gives for each.
        """
        with suppress(np.linalg.LinAlgError):  # the trials that it concerns raise it again
            self.recipe.prepare_trials(map(self._space.settings, batch))
        return list((map if self.recipe.only_combines else thread_map)(self.evaluate, batch))

    def scores(self, params: Mapping[str, Any]) -> dict[str, float]:
        """Cross-validate given parameters by every metric of the task.

        ``roc_auc`` and ``log_loss`` are left out unless one of them is the objective's metric.

        Args:
            params: A value for each searched parameter.

        Returns:
            The mean over the folds of each metric that is defined on them.
        """
        return self.metric.fold_scores(self.held_out, self.fold_outputs(params, blind=True))

    def fold_outputs(self, params: Mapping[str, Any], *, blind: bool = False) -> list[Array]:
        """Predict each fold's held-out rows.

        Args:
            params: A value for each searched parameter.
            blind: Whether to keep each fold's own errors out of the shares of ``auto``.

        Returns:
            For each fold, a matrix with a column for each target or class. Those of classes are
            scores, or probabilities if the metric needs them.
        """
        predict = self.recipe.blind_outputs if blind else self.recipe.fold_outputs
        outputs = predict(self._space.settings(params))
        if not self.metric.needs_probabilities:
            return outputs
        actual = self.sample[np.concatenate([held_out for _, held_out in self.folds])]
        calibration = self.recipe.calibrator.fit(
            np.concatenate(outputs), actual.targets, actual.weights, len(self.rows)
        )
        return list(map(calibration, outputs))

    def estimator(self, params: Mapping[str, Any]) -> BaseEstimator:
        """Build the model that given parameters stand for.

        Args:
            params: A value for each searched parameter, such as ``study.best_params``.

        Returns:
            An unfitted estimator. If the model needs scaled features, it is a ``Pipeline`` with
            the steps ``"scale"`` and ``"model"``.
        """
        return self.recipe.estimator(self._space.settings(params))

    def fit(
        self, params: Mapping[str, Any], data: tuple[Matrix, Labels, Array] | None = None
    ) -> tuple[BaseEstimator, Predictor]:
        """Fit :meth:`estimator`.

        Args:
            params: A value for each searched parameter.
            data: Rows, targets and weights. By default the objective's own.

        Returns:
            The fitted estimator, and a function from rows to its outputs. That function follows
            the estimator for half a range beyond the training rows and targets, and no further.
        """
        own = self.sample
        rows, y, weights = data or (own.rows, self.task.decode(own.targets), own.weights)
        estimator, predictor = self.recipe.fit(self._space.settings(params), rows, y, weights)
        if self.recipe.extrapolates:
            known = Sample(rows, self.task.encode(y), weights).with_weight()
            predictor = bounded(
                predictor, known.rows, None if self.task.classifies else known.targets
            )
        return estimator, predictor

    def refit(
        self,
        params: Mapping[str, Any],
        earlier: Predictor,
        data: tuple[Matrix, Labels, Array] | None = None,
    ) -> Predictor:
        """Fit the model, reusing what it has learned from all but a few of these rows.

        Args:
            params: A value for each searched parameter.
            earlier: The function that :meth:`fit` gave for the same parameters and features.
            data: Rows, targets and weights. By default the objective's own.

        Returns:
            A function from rows to outputs.
        """
        sample = Sample(data[0], self.task.encode(data[1]), data[2]) if data else self.sample
        quick = self.recipe.refreshed(self._space.settings(params), earlier, sample)
        return quick or self.fit(params, data)[1]

    def held_out_outputs(self, params: Mapping[str, Any]) -> tuple[Rows, Array]:
        """Predict rows by models that have not learned them, and are nearly as good as the final.

        Args:
            params: A value for each searched parameter.

        Returns:
            The rows, and a matrix of their outputs.
        """
        settings, recipe = self._space.settings(params), self.recipe
        if self.calibration_fold is None:
            rows = np.concatenate([held_out for _, held_out in self.folds])
            return rows, np.concatenate(recipe.blind_outputs(settings))
        train, rows = self.calibration_fold
        predictor = recipe.solve(settings, recipe.scaled(self.sample[train]))
        return rows, predictor(recipe.scaled(self.sample[rows]).rows)

    def uncertainty(
        self, params: Mapping[str, Any]
    ) -> tuple[RowInterval | Calibrator, Neighbourhood | None]:
        """Learn from held-out errors how far the model of given parameters can be trusted.

        Args:
            params: A value for each searched parameter.

        Returns:
            Intervals for numbers, or the calibration of probabilities for classes; and the measure
            of a row's distance from the training rows, unless those are sparse.
        """
        sample, (rows, outputs) = self.sample, self.held_out_outputs(params)
        actual, neighbourhood, distances = sample[rows], None, np.zeros(len(rows))
        if not sparse.issparse(sample.rows):
            # A held-out row is only as near to the data as it was to its own fold's training rows.
            apart = np.arange(self.units.max() + 1)
            for fold, (_, held_out) in enumerate(() if self.is_series else self.folds):
                apart[self.units[held_out]] = -1 - fold
            neighbourhood, distances = Neighbourhood.fit(
                sample, apart[self.units], self.is_series, rows
            )
        if self.task.classifies:
            n_distinct = int(row_labels(actual.rows).max()) + 1
            calibration = self.recipe.calibrator.fit(
                outputs, actual.targets, actual.weights, n_distinct
            )
            return calibration, neighbourhood
        outputs = Clamp.around(sample.targets[sample.weights > 0])(outputs)
        return learn_interval(actual, outputs, distances, self.units[rows]), neighbourhood

    def claim(self, study: Study) -> None:
        """Mark a study as this objective's.

        Args:
            study: A new study, or one that was made with an equal objective.

        Raises:
            ValueError: If the study maximises, or has other data, folds, metric or search space.
        """
        if study.directions != [StudyDirection.MINIMIZE]:
            raise ValueError(
                "This objective is an error: create the study with direction='minimize'."
            )
        stored = setdefault_attr(study, "objective", lambda: self.fingerprint)
        if changed := changed_settings(stored, self.fingerprint):
            raise ValueError(
                f"Study {study.study_name!r} was made with other {' and '.join(changed)}, so "
                "its trials do not compare with new ones. Use another study name."
            )
        self._claimed = study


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
    """Build a model's cross-validation error on given data, for ``study.optimize``.

    Args:
        model: ``"auto"``, ``"elm"``, ``"kelm"``, ``"hkelm"``, ``"dhkelm"``, ``"dhkelm-ae"``,
            ``"cbr"``, ``"svm"``, or a scikit-learn estimator whose ranges are in ``params``.
        X: Numbers without gaps, of shape (rows, features). They are scaled once, on all rows.
        y: Labels, or targets of shape (rows,) or (rows, targets).
        cv: A scikit-learn splitter, pairs of row indices, or a number of shuffled folds. Those
            keep each of ``groups`` together, or else rows with identical features.
        groups: A label for each row.
        sample_weight: Weighs the rows in the fits and in a named metric.
        task: By default the metric's; or classification for words and for a few whole numbers
            that count up from 0 or 1.
        metric: ``"rmse"``, ``"mse"``, ``"mae"``, ``"mape"``, ``"max_error"`` or ``"r2"``;
            ``"accuracy"``, ``"balanced_accuracy"``, ``"f1_macro"``, ``"brier"``, ``"roc_auc"`` or
            ``"log_loss"``; or a loss ``f(actual, predicted)``. A named metric that is best at 1 is
            scored as 1 minus itself.
        params: By name, a value to fix, a range ``(low, high)`` or an Optuna distribution.
        search_rows: The folds of a longer table cover a sample of this many rows; those of a
            ``TimeSeriesSplit`` cover the latest.
        random_state: Seeds the folds, the sample and random layers.

    Returns:
        An :class:`Objective`, to be minimised.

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
    if groups is not None and pd.isna(np.asarray(groups)).any():
        raise ValueError("groups has a gap. Give every row a label.")
    require_count(search_rows=search_rows)
    require(
        search_rows <= MAX_SEARCH_ROWS, "search_rows", search_rows, f"at most {MAX_SEARCH_ROWS}"
    )
    kind = recipe_for(model, sparse.issparse(rows))
    if sparse.issparse(rows) and not accepts_sparse(model):
        able = ", ".join(filter(accepts_sparse, RECIPES))
        raise ValueError(f"{model} takes no sparse input. Choose from {able}.")
    classifies = _classifies(task, metric, model, labels)
    if isinstance(model, BaseEstimator) and (is_regressor if classifies else is_classifier)(model):
        own, other = ("classes", "regressor") if classifies else ("numbers", "classifier")
        raise ValueError(f"The task is to predict {own}, and {type(model).__name__} is a {other}.")
    own_task = task_of(labels, classifies)
    sample = Sample(rows, own_task.encode(labels), row_weights(labels, sample_weight))
    own_groups = None if groups is None else np.asarray(groups)
    search_rows = len(labels) if kind.takes_all_rows else search_rows
    folds = Folds.draw(cv, sample, labels, own_groups, classifies, search_rows, random_state)
    if metric is None and classifies:
        metric = kind.classification_metric
    measure = _as_metric(metric, own_task) if callable(metric) else metric_named(metric, classifies)
    with reproducible_threads():
        recipe = kind(model, own_task, sample, folds, random_state)
        return Objective(recipe, folds, measure, params or {})


def digest(arrays: Iterable[Matrix]) -> str:
    """A short hash by which a study recognises its data. It is the same on every platform."""
    summary = hashlib.sha256()
    for array in arrays:
        summary.update(f"{array.shape}".encode())
        for part in sparse.find(array) if sparse.issparse(array) else [array]:
            summary.update(np.ascontiguousarray(part, dtype="<f8").data)
    return summary.hexdigest()[:16]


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
    if "Scorer" in type(loss).__name__:
        raise ValueError("metric takes a name or a loss f(actual, predicted), and not a scorer.")

    def measure(targets: Array, outputs: Array, weights: Array) -> float:
        return float(loss(task.decode(targets), task.decode(outputs)))

    name = getattr(loss, "__name__", type(loss).__name__)
    return Metric(name, name, measure, task.classifies)
