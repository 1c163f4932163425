"""Estimators that run their own study when they are fitted."""

from collections.abc import Callable, Mapping
from dataclasses import field
from numbers import Integral
from typing import Any, Self

import numpy as np
import optuna
import pandas as pd
from numpy.typing import ArrayLike
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from kelm_models.arrays import Array, Labels, Matrix
from kelm_models.estimators.base import Classifier, Estimator, Regressor, parameters, row_weights
from kelm_models.estimators.preprocessing import FixedScaler, TableEncoder, table_to_encode
from kelm_models.features.domain import Domain, Findings, Inputs, inputs_of, warn_outside
from kelm_models.features.splits import ForwardSplit
from kelm_models.io.columns import Values
from kelm_models.linalg.threads import reproducible_threads, threads_to_predict
from kelm_models.options import SEARCH_ROWS, PathLike, as_range
from kelm_models.predictors.intervals import check_coverage
from kelm_models.predictors.limits import physical_limits
from kelm_models.predictors.neighbourhood import Neighbourhood
from kelm_models.tuning.objective import MetricLike, Objective, make_objective
from kelm_models.tuning.recipes import RECIPES, accepts_sparse, keeps_text_sparse
from kelm_models.tuning.tuner import Tuner, final_step
from optuna_swarm import open_storage
from optuna_swarm.reporting.passwords import hide_passwords


class _URL(str):
    """A storage's URL whose ``repr`` hides the password.

    Pipelines, notebooks and ``get_params`` all show a parameter through its ``repr``.
    """

    def __repr__(self) -> str:
        return repr(hide_passwords(str(self)))


def _is_case_based(tuned: Tuned) -> bool:
    return tuned.model == "cbr"


@parameters
class Tuned(Estimator):
    """What the tuned regressor and classifier share.

    Predicting rows that lie outside the training data gives an :class:`OutsideDataWarning`.

    Args:
        model: ``"auto"``, ``"elm"``, ``"kelm"``, ``"hkelm"``, ``"dhkelm"``, ``"dhkelm-ae"``,
            ``"cbr"``, ``"svm"``, or a scikit-learn estimator whose ranges are in ``params``.
        sampler: Any Optuna sampler, a key of ``optuna_swarm.SAMPLERS``, or ``"tpe"``,
            ``"cmaes"``, ``"nsga2"`` or ``"random"``.
        variant: The variant of one of our samplers that is given by name.
        n_trials: How many complete trials the study is to hold in all. By default it follows the
            model and the data.
        patience: Stop after this many generations without a gain.
        timeout: Start no batch of trials after this many seconds.
        cv: A scikit-learn splitter, pairs of row indices, or a number of folds. Those are
            shuffled, or go forward in time if a DataFrame has a time column.
        metric: A metric's name or a loss function, as in :func:`make_objective`.
        params: By name, a value to fix, a range ``(low, high)``, a list of choices or an Optuna
            distribution. A list of just two numbers is a range.
        search_rows: A longer table is searched on this many rows, and then fitted on all.
        storage: A file's path, a database URL or an Optuna storage. Fitting again with the same
            data and settings resumes the stored study.
        study_name: By default derived from the data and settings, so that clones fitted on other
            rows never resume each other.
        n_jobs: How many trials run at once; -1 uses all cores. Results do not depend on it.
        random_state: Seeds the folds, random layers, and a sampler that is given by name.

    Attributes:
        study_: The Optuna study.
        best_params_: Its best trial's parameters.
        best_estimator_: The fitted model, which takes the same ``X`` but has no limits on its
            predictions. If it needs preprocessing, it is a ``Pipeline`` of ``"encode"``,
            ``"scale"`` or both, and then ``"model"``.
        feature_weights_: For ``"auto"`` and ``"cbr"``, each column's share of 1; else ``None``.
    """

    model: str | BaseEstimator = field(default="auto", kw_only=False)
    sampler: str | BaseSampler = "dbo"
    variant: str | None = None
    n_trials: int | None = None
    patience: int | None = None
    timeout: float | None = None
    cv: Any = 5
    metric: MetricLike = None
    params: Mapping[str, Any] | None = None
    search_rows: int = SEARCH_ROWS
    storage: PathLike | BaseStorage | None = None
    study_name: str | None = None
    n_jobs: int | None = -1
    random_state: int | np.random.RandomState | None = 0

    def __setattr__(self, name: str, value: Any) -> None:
        has_password = name == "storage" and type(value) is str and hide_passwords(value) != value
        super().__setattr__(name, _URL(value) if has_password else value)

    def accepts_sparse(self) -> bool:
        # scikit-learn reads the tags before `fit` has had the chance to refuse an unknown model.
        is_known = isinstance(self.model, BaseEstimator) or self.model in list(RECIPES)
        return is_known and accepts_sparse(self.model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        progress: Callable[[optuna.Study], None] | None = None,
    ) -> Self:
        """Search the parameters, and fit the best on all rows.

        Args:
            X: Numbers without gaps are used as they are. Any other DataFrame is read as ``kelm
                tune`` reads a table, with its gaps, categories, dates and text.
            y: A label or a number for each row. A regressor also takes (rows, targets).
            sample_weight: A weight for each row, in the fits and in a named metric.
            groups: A label for each row. Rows with the same label stay in one fold.
            progress: Called with the study before the first batch of trials and after each.

        Returns:
            This estimator.
        """
        rows, labels, times, values = self._features(X, y, groups)
        seed, class_weight = self._seed(), getattr(self, "class_weight", None)
        objective = make_objective(
            self.model,
            rows,
            labels,
            cv=self.cv if times is None else ForwardSplit(self.cv),
            groups=groups if times is None else times,
            sample_weight=row_weights(labels, sample_weight, class_weight),
            task="classification" if is_classifier(self) else "regression",
            metric=self.metric,
            params=self.params,
            search_rows=self.search_rows,
            random_state=seed,
        )
        self._learn_limits(objective)
        tuner = Tuner(
            objective,
            sampler=self.sampler,
            variant=self.variant,
            n_trials=self.n_trials,
            seed=seed,
            n_jobs=self.n_jobs,
            patience=self.patience,
            timeout=self.timeout,
        )
        with open_storage(self.storage) as storage:
            study = tuner.open_study(storage, self.study_name)
            best = tuner.tune(study, storage, progress=progress)
        model = final_step(best.estimator)
        self.study_, self.best_params_, self.task_ = study, best.params, objective.task
        self.best_estimator_ = self._taking_input(best.estimator)
        self.predictor_ = best.predictor
        self.uncertainty_: Any = best.uncertainty
        self._domain = self._domain_of(values, objective, best.neighbourhood)
        self.is_approximate_ = getattr(model, "is_approximate_", False)
        self.feature_weights_ = self._by_column(getattr(model, "feature_weights_", None))
        return self

    @available_if(_is_case_based)
    def explain(self, X: ArrayLike) -> pd.DataFrame:
        """List the cases behind each prediction of ``"cbr"``.

        Args:
            X: Rows with the columns that ``fit`` was given.

        Returns:
            The table that :meth:`CBRRegressor.explain` describes.
        """
        _, rows = self._inputs(X)
        found = final_step(self.best_estimator_).explain(self._as_cases(rows))
        if self._encoder is None:
            return found
        names = self._encoder.get_feature_names_out()
        return found.rename(columns=dict(enumerate(names)))

    @available_if(_is_case_based)
    def retain(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Add cases to a tuned ``"cbr"``. The feature weights stay as they were tuned.

        Args:
            X: Rows with the columns that ``fit`` was given.
            y: Their outcomes. Without it, each row joins with the outcome predicted for it.

        Returns:
            This estimator.
        """
        inputs, rows = self._inputs(X)
        model = final_step(self.best_estimator_).retain(self._as_cases(rows), y)
        self.predictor_, self.task_ = model.predictor_, model.task_
        self._domain = self._domain.including(inputs, rows)
        return self

    def outside_data(self, X: ArrayLike) -> Labels:
        """Say which rows lie outside the training data, as ``kelm predict`` does under ``warning``.

        Args:
            X: Rows with the columns that ``fit`` was given.

        Returns:
            For each row the reason in words, or an empty string.
        """
        inputs, rows = self._inputs(X)
        return self._domain.check(inputs, rows).reasons

    def _learn_limits(self, objective: Objective) -> None:
        """Learn the limits of the predictions. A classifier has none."""

    def _domain_of(
        self, values: Values, objective: Objective, neighbourhood: Neighbourhood | None
    ) -> Domain:
        usable = np.flatnonzero(objective.sample.weights)
        if self._encoder is not None:
            return Domain.of_table(self._encoder.preprocessor, values, usable, neighbourhood)
        if self._medians is None:  # sparse rows have no columns to speak of
            return Domain.of([], Inputs(np.zeros((1, 0))), None)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return Domain.of(list(names), Inputs(objective.sample.rows[usable]), neighbourhood)

    def _checked_outputs(self, X: ArrayLike) -> tuple[Matrix, Array, Findings]:
        inputs, rows = self._inputs(X)
        findings = self._domain.check(inputs, rows)
        warn_outside(findings.reasons)
        with threads_to_predict(rows.shape[0], self.n_jobs):
            return rows, self.predictor_(rows), findings

    def _outputs(self, X: ArrayLike) -> Array:
        return self._checked_outputs(X)[1]

    def _features(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None
    ) -> tuple[Matrix, Labels, Array | None, Values]:
        """The features, the targets, any times that the folds follow, and any columns as read."""
        self._encoder: TableEncoder | None = None
        if (frame := table_to_encode(X)) is None:
            rows, labels = self._training_data(X, y)
            self._medians = None if sparse.issparse(rows) else np.median(rows, axis=0)
            return rows, labels, None, {}
        validate_data(self, X, y, skip_check_array=True)
        with reproducible_threads():
            self._encoder, times = TableEncoder.learn(
                frame,
                finds_time=isinstance(self.cv, Integral) and groups is None,
                may_be_sparse=keeps_text_sparse(self.model),
            )
            values, every = self._encoder.read(frame)
            features = self._encoder.preprocessor.features(values, every)
        regresses = not is_classifier(self)
        rows, labels = check_X_y(features, y, "csr", multi_output=regresses, y_numeric=regresses)
        # A row without a time counts as the earliest, so that it is trained on and never scored.
        times = None if times is None else np.nan_to_num(times, nan=-np.inf)
        return rows, labels, times, values

    def _inputs(self, X: ArrayLike) -> tuple[Inputs, Matrix]:
        """New rows as they were given, and as the model's features."""
        check_is_fitted(self, "predictor_")
        if self._encoder is not None:
            steps, read = self._encoder.preprocessor, self._encoder.read(X)
            return inputs_of(steps, *read), steps.features(*read)
        if self._medians is None:
            rows = self._new_rows(X)
            return Inputs(np.zeros((rows.shape[0], 0))), rows
        if sparse.issparse(X):
            X = self._new_rows(X).toarray()
        rows = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        return Inputs(rows), np.where(np.isnan(rows), self._medians, rows)

    def _as_cases(self, rows: Matrix) -> ArrayLike:
        """Features as the case-based model takes them, with column names if it has those."""
        names = getattr(final_step(self.best_estimator_), "feature_names_in_", None)
        return rows if names is None else pd.DataFrame(rows, columns=names)

    def _taking_input(self, estimator: BaseEstimator) -> BaseEstimator:
        """The fitted estimator, made to take ``X`` in the form that ``fit`` was given it."""
        is_scaled = isinstance(estimator, Pipeline) and isinstance(estimator[0], FixedScaler)
        steps = estimator.steps if is_scaled else [("model", estimator)]
        if self._encoder is not None:
            return Pipeline([("encode", self._encoder), *steps])
        if hasattr(self, "feature_names_in_") and self._medians is not None:
            steps[0][1].feature_names_in_ = self.feature_names_in_
        return estimator

    def _by_column(self, weights: Array | None) -> Array | None:
        """Weights of the encoded features, summed for each column of ``X``."""
        if weights is None or self._encoder is None:
            return weights
        by_name = self._encoder.preprocessor.by_column(weights)
        if timeline := self._encoder.preprocessor.timeline.columns:
            by_name[timeline[0].name] = by_name.get("(calendar)", 0.0)
        return np.array([by_name.get(str(name).strip(), 0.0) for name in self._encoder.columns_])

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(generator.randint(2**31 - 1))


@parameters
class TunedRegressor(Regressor, Tuned):
    """Searches a model's parameters by cross-validation, then fits the best on all rows.

    Args:
        target_range: ``(low, high)``, which predictions and bounds stay within. ``None`` at an end
            sets no limit there. By default a target that is never negative has the limit 0.

    Attributes:
        limits_: Each target's limits, as ``limits_.low`` and ``limits_.high``.

    Example:
        >>> import sklearn.datasets
        >>> X, y = sklearn.datasets.load_diabetes(return_X_y=True)
        >>> sorted(TunedRegressor("kelm", n_trials=20).fit(X, y).best_params_)
        ['C', 'gamma']
    """

    target_range: tuple[float | None, float | None] | None = None

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Array, Array]:
        """Bound each prediction. The bounds widen with the noise and away from the training rows.

        Args:
            X: Rows with the columns that ``fit`` was given.
            coverage: The share of new rows, if they are like the training rows, to be held.

        Returns:
            The lower and the upper bounds, each shaped like the predictions.
        """
        check_coverage(coverage)
        rows, outputs, findings = self._checked_outputs(X)
        below, above = self.uncertainty_.margins(
            coverage, rows, outputs, findings.distances, findings.doubts
        )
        predicted = self.limits_(outputs)
        lower, upper = self.limits_(predicted - below), self.limits_(predicted + above)
        return self.task_.decode(lower), self.task_.decode(upper)

    def _learn_limits(self, objective: Objective) -> None:
        targets, given = objective.sample.with_weight().targets, as_range(self.target_range)
        self.limits_ = physical_limits(targets, objective.is_series, given)

    def _outputs(self, X: ArrayLike) -> Array:
        outputs = super()._outputs(X)
        return self.limits_(outputs)


@parameters
class TunedClassifier(Classifier, Tuned):
    """Searches a classifier's parameters by cross-validation, then fits the best on all rows.

    Example:
        >>> X = pd.DataFrame({"alloy": ["steel", "brass"] * 20, "load": [1.5, 2, None, 4] * 10})
        >>> X["load"] += np.linspace(0, 1, 40)
        >>> model = TunedClassifier("kelm", n_trials=8).fit(X, X["alloy"] == "steel")
        >>> model.predict(pd.DataFrame({"alloy": ["brass"], "load": [2.5]})).tolist()
        [False]
    """

    def predict_proba(self, X: ArrayLike) -> Array:
        """Give each class's probability, calibrated on held-out rows.

        Args:
            X: Rows with the columns that ``fit`` was given.

        Returns:
            Probabilities of shape (rows, classes), in the order of ``classes_``.
        """
        outputs = self._outputs(X)
        return self.uncertainty_(outputs)
