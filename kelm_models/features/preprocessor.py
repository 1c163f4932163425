"""The fitted steps from a table's columns to a model's features. A model file stores them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from kelm_models.arrays import Array, Matrix, Rows
from kelm_models.features.encoders import Calendar, Encoder, encoder_for
from kelm_models.features.series import Forecast
from kelm_models.io.columns import Column, Values
from kelm_models.io.table import Table
from kelm_models.io.timeline import Timeline
from kelm_models.predictors.layers import Layer, Scaling

MAX_FEATURE_CELLS = 100_000_000
MAX_FEATURES = 5_000


@dataclass
class Preprocessor:
    """Encodes a table's columns, adds lags and the calendar, fills gaps and reduces the features.

    In a forecast, the first of ``columns`` is the target, and a row stands for its origin.

    Attributes:
        owners: For each feature before any principal components, the column that it comes from;
            -1 for the calendar of the timeline.
        kept: The features that vary and pass the correlation filter; ``None`` if they are sparse.
        fill: For each kept feature, the value that stands in for a gap.
    """

    columns: list[Column]
    encoders: list[Encoder]
    timeline: Timeline
    calendar: Calendar | None
    forecast: Forecast | None
    owners: Rows
    kept: Rows | None = None
    fill: Array | None = None
    components: Layer | None = None

    @classmethod
    def fit(
        cls,
        columns: list[Column],
        timeline: Timeline,
        forecast: Forecast | None,
        values: Values,
        train: Rows,
        *,
        may_be_sparse: bool,
        max_correlation: float | None = None,
        pca: float | None = None,
        keep: Collection[str] = (),
    ) -> Preprocessor:
        """Fit the steps on the rows ``train``. The columns in ``keep`` stay even if constant."""
        is_plain = not (forecast or timeline.has_dates or max_correlation or pca)
        stays_sparse = may_be_sparse and is_plain and all(c.role == "text" for c in columns)
        encoders = [encoder_for(c, values[c.name][train], stays_sparse) for c in columns]
        calendar = None
        if timeline.has_dates:
            cycles = Calendar.of(timeline.times(values)[train], has_trend=False)
            calendar = cycles if cycles.periods else None
        if not columns and not calendar:
            raise ValueError("The times alone have no cycle to learn. Forecast with --lags.")
        widths = [e(values[c.name][:1]).shape[1] for c, e in zip(columns, encoders, strict=True)]
        lags = forecast.lags if forecast else 1
        if not stays_sparse:
            _check_size(len(values[columns[0].name]) if columns else 0, sum(widths) * lags)
        owners = np.tile(np.repeat(np.arange(len(columns)), widths), lags)
        owners = np.append(owners, [-1] * (2 * len(calendar.periods) if calendar else 0))
        steps = cls(columns, encoders, timeline, calendar, forecast, owners.astype(np.intp))
        if not stays_sparse:
            steps._learn_reduction(steps.features(values, train), max_correlation, pca, keep)
        return steps

    def features(self, values: Values, rows: Rows) -> Matrix:
        """The model's features for these rows."""
        blocks = [
            e(values[c.name] if self.forecast else values[c.name][rows])
            for c, e in zip(self.columns, self.encoders, strict=True)
        ]
        if blocks and sparse.issparse(blocks[0]):
            return sparse.hstack(blocks, format="csr")
        if self.forecast:
            times = self.timeline.times(values)
            timed = np.flatnonzero(~np.isnan(times))
            steps, origins = self.forecast.steps(times[timed]), np.searchsorted(timed, rows)
            blocks = [self.forecast.windows(np.hstack(blocks)[timed], steps, origins)]
        if self.calendar:
            moments = self.timeline.times(values)[rows]
            blocks.append(self.calendar(self.forecast.ahead(moments) if self.forecast else moments))
        features = np.hstack(blocks)
        if self.kept is None or self.fill is None:
            return features
        features = features[:, self.kept]
        np.copyto(features, self.fill, where=np.isnan(features))
        return self.components(features) if self.components else features

    def needed_columns(self) -> list[Column]:
        """The columns that new rows must have."""
        used = set(self.owners if self.kept is None else self.owners[self.kept])
        used |= {0} if self.forecast else set()
        own = [column for place, column in enumerate(self.columns) if place in used]
        return self.timeline.columns + own if self.forecast or self.calendar else own

    @property
    def input_columns(self) -> tuple[list[Column], list[Column]]:
        """The needed columns but the timeline's: those of numbers and times, and those of words."""
        needed = self.needed_columns()
        own = needed[len(self.timeline.columns) :] if self.forecast or self.calendar else needed
        return [c for c in own if not c.holds_words], [c for c in own if c.holds_words]

    def read(self, table: Table) -> Values:
        """The values of new rows. A column that is not needed is taken to be empty."""
        gaps = {column.name: column.gaps(len(table)) for column in self.columns}
        return gaps | {column.name: column.read(table) for column in self.needed_columns()}

    def sources(self) -> list[str]:
        """For each dense feature, the column that it comes from."""
        if self.components:
            return [f"component {place + 1}" for place in range(len(self.components.bias))]
        names = [*(column.name for column in self.columns), "(calendar)"]
        return [] if self.kept is None else [names[owner] for owner in self.owners[self.kept]]

    def feature_names(self) -> list[str]:
        """A different name for each feature, such as ``alloy=steel``."""
        if self.components:
            return self.sources()
        names = [
            n for c, e in zip(self.columns, self.encoders, strict=True) for n in e.names(c.name)
        ]
        if self.forecast:
            names = [f"{name} lag {lag}" for lag in range(self.forecast.lags) for name in names]
        names += self.calendar.names("(calendar)") if self.calendar else []
        return names if self.kept is None else [names[feature] for feature in self.kept]

    def by_column(self, weights: Array) -> dict[str, float]:
        """Feature weights, summed over each column's categories and lags."""
        return pd.Series(weights, self.sources()).groupby(level=0, sort=False).sum().to_dict()

    def _learn_reduction(
        self, features: Array, limit: float | None, pca: float | None, keep: Collection[str]
    ) -> None:
        frame = pd.DataFrame(features, copy=False)
        kept = np.flatnonzero(frame.max() > frame.min())
        if not len(kept):
            raise ValueError("No column varies over the training rows.")
        for place, column in enumerate(self.columns):
            if column.name in keep and place not in self.owners[kept] and not limit:
                kept = np.union1d(kept, np.flatnonzero(self.owners == place))
        fill = frame.median().to_numpy()
        if limit or pca:
            features = np.where(np.isnan(features), fill, features)
            kept = kept[_uncorrelated(features[:, kept], limit)] if limit else kept
            self.components = _principal_components(features[:, kept], pca) if pca else None
        self.kept, self.fill = kept, fill[kept]


def _check_size(n_rows: int, n_features: int) -> None:
    if n_features > MAX_FEATURES or n_rows * n_features > MAX_FEATURE_CELLS:
        raise ValueError(
            f"{n_rows:,} rows with {n_features:,} features are past the limit of {MAX_FEATURES:,} "
            f"features and {MAX_FEATURE_CELLS:,} values. Use fewer lags, or --drop columns."
        )


def _uncorrelated(features: Array, limit: float) -> Rows:
    """The features that correlate with no earlier kept one by more than ``limit``."""
    scaled = Scaling.standardising(features)(features)
    correlations = np.abs(scaled.T @ scaled) / len(scaled)
    kept: list[int] = []
    for feature, row in enumerate(correlations):
        if not (row[kept] > limit).any():
            kept.append(feature)
    return np.array(kept)


def _principal_components(features: Array, amount: float) -> Layer:
    """A projection onto ``amount`` components, or below 1 onto that share of the variance."""
    if amount > features.shape[1]:
        raise ValueError(f"--pca asks for {amount:g} components of {features.shape[1]} features.")
    scaling = Scaling.standardising(features)
    scaled = scaling(features)
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(scaled.T @ scaled))
    shares = variances.cumsum() / variances.sum()
    axes = axes[:, : int(amount) if amount >= 1 else np.searchsorted(shares, amount) + 1]
    # An axis's sign is arbitrary, and must not depend on the machine.
    axes = axes * np.sign(axes[np.abs(axes).round(6).argmax(axis=0), np.arange(axes.shape[1])])
    weights = axes / scaling.spread[:, None]
    return Layer(weights, -scaling.offset @ weights)
