"""A stored model as a scikit-learn estimator."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from kelm_models.arrays import Array, Labels
from kelm_models.features.domain import warn_outside
from kelm_models.io.reading import Source
from kelm_models.linalg.threads import threads_to_predict
from kelm_models.options import PathLike, PredictOptions, takes_options
from kelm_models.runs.model_file import read_model
from kelm_models.runs.table_model import RunModel


def load_model(run: PathLike) -> LoadedModel:
    """Load the model of a run. No code from the file is run.

    Args:
        run: A run folder, or its model file.

    Returns:
        A fitted scikit-learn regressor or classifier.

    Raises:
        ValueError: If there is no model, or it is damaged or from a newer release.

    Example:
        >>> import sklearn.datasets, tempfile
        >>> from kelm_models import tune_table
        >>> iris = sklearn.datasets.load_iris(as_frame=True).frame
        >>> with tempfile.TemporaryDirectory() as run:
        ...     _ = tune_table(iris, target="target", out=run, model="kelm", trials=16)
        ...     model = load_model(run)
        >>> list(model.predict_frame(iris))
        ['prediction', 'probability_0', 'probability_1', 'probability_2', 'warning']
    """
    stored = read_model(run)
    return (_LoadedClassifier if stored.models[0].task.classifies else _LoadedRegressor)(stored)


class LoadedModel(BaseEstimator):
    """The fitted model that :func:`load_model` returns.

    It works with scikit-learn's tools for fitted models, such as ``permutation_importance`` and
    ``partial_dependence``. Predicting never changes it, and gives an :class:`OutsideDataWarning`
    for rows outside the training data. A classifier also has ``classes_`` and ``predict_proba``.

    Args:
        stored: The content of the model file.

    Attributes:
        target: The name of the column that it predicts, or a list of several.
        features: The names of the columns that it needs.

    Example:
        >>> import sklearn.datasets, sklearn.inspection, tempfile
        >>> from kelm_models import tune_table
        >>> table = sklearn.datasets.load_diabetes(as_frame=True).frame[["age", "bmi", "target"]]
        >>> with tempfile.TemporaryDirectory() as run:
        ...     _ = tune_table(table, target="target", out=run, model="kelm", trials=16)
        ...     model = load_model(run)
        >>> found = sklearn.inspection.permutation_importance(
        ...     model, table[model.features], table["target"], random_state=0
        ... )
        >>> model.features[found.importances_mean.argmax()]
        'bmi'
    """

    def __init__(self, stored: RunModel) -> None:
        self.stored = stored

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"LoadedModel({self.target!r} from {len(self.features)} columns)"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @property
    def target(self) -> str | list[str]:
        names = [model.target for model in self.stored.models]
        return names if len(names) > 1 else names[0]

    @property
    def features(self) -> list[str]:
        return self.stored.features

    @property
    def feature_names_in_(self) -> Labels:
        return np.array(self.features, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.features)

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Refuse to fit again. scikit-learn's tools only check that this method exists.

        Args:
            X: Not used.
            y: Not used.

        Raises:
            TypeError: Always.
        """
        raise TypeError("A loaded model cannot be fitted again. Use tune_table or TunedRegressor.")

    def predict(self, rows: Source | Array) -> Labels:
        """Predict the target of each row.

        Args:
            rows: A file's path, a DataFrame, or an array with the columns ``features``.

        Returns:
            The column ``prediction`` of :meth:`predict_frame`, or a column for each of several
            targets.
        """
        names = self.target
        columns = "prediction" if isinstance(names, str) else [f"{n}_prediction" for n in names]
        return self.predict_frame(rows)[columns].to_numpy()

    @takes_options(PredictOptions)
    def predict_frame(self, rows: Source | Array, **options: Any) -> pd.DataFrame:
        """Predict each row, with its uncertainty.

        Args:
            rows: A file's path, a DataFrame, or an array with the columns ``features``.

        Returns:
            The columns that ``kelm predict`` adds, which are ``prediction``; ``lower_90`` and
            ``upper_90``, or each class's probability; and ``warning``. With several targets,
            each has its name as a prefix. A row without inputs is blank.
            A forecast takes each row as an origin, and adds ``origin``, ``target_time``, ``step``
            and any series column. With a range of steps it has a row for each origin and step.
            A DataFrame's index is kept.
        """
        table = self.stored.read(rows)
        with threads_to_predict(len(table)):
            frame = self.stored.predict_frame(table, PredictOptions(**options))
        if isinstance(rows, pd.DataFrame):
            frame = frame.set_axis(rows.index[frame.index])
        warn_outside(frame["warning"].to_numpy())
        return frame


class _LoadedRegressor(RegressorMixin, LoadedModel):
    pass


class _LoadedClassifier(ClassifierMixin, LoadedModel):
    @property
    def classes_(self) -> Labels | None:
        return self.stored.models[0].task.classes

    def predict_proba(self, rows: Source | Array) -> Array:
        """Each class's probability, of shape (rows, classes), in the order of ``classes_``."""
        return self.predict_frame(rows).filter(regex="^probability_").to_numpy()
