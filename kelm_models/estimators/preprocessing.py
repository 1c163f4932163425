"""The steps before the model in a tuned pipeline.

They are settled before the search and not refitted, so that tuned parameters such as ``gamma``
mean the same whichever rows the pipeline is later fitted on.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from kelm_models.arrays import Array, Labels, Matrix, Rows
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.io.columns import Values
from kelm_models.io.dataset import Dataset
from kelm_models.io.frames import read_frame
from kelm_models.io.table import Table
from kelm_models.options import DataOptions
from kelm_models.predictors.layers import Scaling


class FixedScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Applies a given scaling. Fitting only records the columns' number and names."""

    def __init__(self, scaling: Scaling) -> None:
        self.scaling = scaling

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        validate_data(self, X)
        if self.n_features_in_ != (expected := len(self.scaling.offset)):
            raise ValueError(f"X has {self.n_features_in_} features, expected {expected}.")
        return self

    def transform(self, X: ArrayLike) -> Array:
        return self.scaling(validate_data(self, X, dtype=np.float64, reset=False))


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a DataFrame into features. Fitting only records the columns' number and names.

    Columns are found by name. An array is taken to have the columns that ``fit`` was given.
    """

    def __init__(self, preprocessor: Preprocessor) -> None:
        self.preprocessor = preprocessor

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, *, finds_time: bool, may_be_sparse: bool
    ) -> tuple[TableEncoder, Array | None]:
        """Infer the columns' roles and fit their encoders, as the command does.

        With ``finds_time``, a column may be taken as the time, and the rows' times are returned.
        """
        options = DataOptions(split=None if finds_time else "random")
        dataset = Dataset.without_target(_as_table(frame), options)
        timeline, values = dataset.timeline, dataset.values
        if not dataset.features and not timeline.columns:
            reasons = ", ".join(f"{name} ({why})" for name, why in dataset.left_out.items())
            raise ValueError(f"X has no column to learn from. Left out: {reasons}.")
        rows = np.arange(len(frame))
        preprocessor = Preprocessor.fit(
            dataset.features, timeline, values, rows, may_be_sparse=may_be_sparse
        )
        encoder = cls(preprocessor).set_output(transform="default").fit(frame)
        return encoder, timeline.times(values) if timeline.columns else None

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"TableEncoder({len(self.preprocessor.needed_columns())} columns)"

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        validate_data(self, X, skip_check_array=True)
        self.columns_ = list(pd.DataFrame(X).columns)
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        return self.preprocessor.features(*self.read(X))

    def read(self, X: ArrayLike) -> tuple[Values, Rows]:
        """Each column's values, and the numbers of all rows."""
        if not isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=False, dtype=None, ensure_all_finite=False)
            X = pd.DataFrame(X, columns=self.columns_)
        table = _as_table(X)
        return self.preprocessor.read(table), np.arange(len(table))

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        return np.array(self.preprocessor.feature_names(), dtype=object)


def _as_table(frame: pd.DataFrame) -> Table:
    """The index is ignored, as everywhere in scikit-learn."""
    return read_frame(frame.reset_index(drop=True), "X")


def table_to_encode(X: Any) -> pd.DataFrame | None:
    """``X`` as a DataFrame if it holds anything but numbers, or has gaps; otherwise ``None``."""
    if not isinstance(X, pd.DataFrame):
        values = X if sparse.issparse(X) else np.asarray(X)
        is_matrix = not sparse.issparse(values) and values.ndim == 2 and values.dtype.kind == "f"
        return pd.DataFrame(values) if is_matrix and np.isnan(values).any() else None
    if any(isinstance(kind, pd.CategoricalDtype) or kind.kind in "mM" for kind in X.dtypes):
        return X
    try:
        return X if np.isnan(X.to_numpy(float)).any() else None
    except TypeError, ValueError:
        return X
