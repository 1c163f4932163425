"""The fitted steps from a table's columns to a model's features. A model file stores them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from kelm_models.arrays import Array, Matrix, Rows
from kelm_models.features.encoders import Calendar, Encoder, encoder_for, source_ranges
from kelm_models.features.series.forecast import Forecast
from kelm_models.features.series.history import Cases, History
from kelm_models.io.columns import Column, Values
from kelm_models.io.table import Table
from kelm_models.io.timeline import Timeline
from kelm_models.predictors.layers import Layer, Scaling

MAX_FEATURE_CELLS = 100_000_000
MAX_FEATURES = 5_000


@dataclass
class Preprocessor:
    """Encodes a table's columns, adds lags and the calendar, fills gaps and reduces the features.

    In a forecast, the first of ``columns`` is the target. A soft sensor does not have it.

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
        values: Values,
        train: Rows,
        *,
        may_be_sparse: bool,
        max_correlation: float | None = None,
        pca: float | None = None,
        keep: Collection[str] = (),
    ) -> Preprocessor:
        """Fit a table's steps on the rows ``train``. The columns in ``keep`` stay if constant."""
        is_plain = not (timeline.has_dates or max_correlation or pca)
        stays_sparse = may_be_sparse and is_plain and all(c.role == "text" for c in columns)
        encoders = [encoder_for(c, values[c.name][train], stays_sparse) for c in columns]
        calendar = None
        if timeline.has_dates:
            cycles = Calendar.of(timeline.times(values)[train], has_trend=False)
            calendar = cycles if cycles.periods else None
        if not columns and not calendar:
            raise ValueError("The times alone have no cycle to learn. Forecast with --horizon.")
        widths = [e(values[c.name][:1]).shape[1] for c, e in zip(columns, encoders, strict=True)]
        if not stays_sparse:
            check_size(len(values[columns[0].name]) if columns else 0, sum(widths))
        owners = np.repeat(np.arange(len(columns)), widths)
        owners = np.append(owners, [-1] * (2 * len(calendar.periods) if calendar else 0))
        steps = cls(columns, encoders, timeline, calendar, None, owners.astype(np.intp))
        if not stays_sparse:
            features = steps.features(values, train)
            is_varied = np.fmax.reduce(features) > np.fmin.reduce(features)
            wanted = {place for place, c in enumerate(columns) if c.name in keep}
            constant = np.isin(owners, [*wanted - {*owners[is_varied]}]) & (not max_correlation)
            steps.reduce(features, max_correlation, pca, np.flatnonzero(constant).tolist())
        return steps

    def features(self, values: Values, rows: Rows) -> Matrix:
        """The model's features for these rows of a table."""
        blocks = [e(values[c.name][rows]) for c, e in zip(self.columns, self.encoders, strict=True)]
        if blocks and sparse.issparse(blocks[0]):
            return sparse.hstack(blocks, format="csr")
        if self.calendar:
            blocks.append(self.calendar(self.timeline.times(values)[rows]))
        return self._reduced(np.hstack(blocks))

    def history(self, values: Values, place_of: Callable[[int], str] = str) -> History:
        """The rows of a series, laid out for :meth:`forecast_features`."""
        assert self.forecast is not None
        return self.forecast.history(self.columns, self.encoders, self.timeline, values, place_of)

    def forecast_features(self, history: History, cases: Cases) -> Array:
        assert self.forecast is not None
        waves = self.forecast.waves(self.calendar, history, cases)
        return self._reduced(np.hstack([self.forecast.features(history, cases), waves]))

    def needed_columns(self) -> list[Column]:
        """The columns that new rows must have."""
        own = self._inputs()
        series = [c for c in [self.timeline.series] if c and c not in own]
        return self.timeline.columns + series + own if self.forecast or self.calendar else own

    @property
    def input_columns(self) -> tuple[list[Column], list[Column]]:
        """The needed columns but the timeline's: those of numbers and times, and those of words."""
        own = self._inputs()
        return [c for c in own if not c.holds_words], [c for c in own if c.holds_words]

    def known_names(self) -> list[str]:
        """The columns that a forecast reads at the time that it is for."""
        known = self.forecast.known if self.forecast and self.forecast.last else ()
        pairs = zip(self.columns, source_ranges(self.encoders), strict=True)
        return [column.name for column, own in pairs if own and own[0] in known]

    def followers(self) -> Rows:
        """For each kept feature, the encoded feature that it goes up and down with, or -1."""
        own = (
            self.forecast.followers()
            if self.forecast
            else range(np.count_nonzero(self.owners >= 0))
        )
        return np.append(own, [-1] * (len(self.owners) - len(own))).astype(np.intp)[self.kept]

    def _inputs(self) -> list[Column]:
        used = set(self.owners if self.kept is None else self.owners[self.kept])
        used |= {0} if self.forecast and self.forecast.last else set()
        return [column for place, column in enumerate(self.columns) if place in used]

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
            names = self.forecast.names(names)
        names += self.calendar.names("(calendar)") if self.calendar else []
        return names if self.kept is None else [names[feature] for feature in self.kept]

    def by_column(self, weights: Array) -> dict[str, float]:
        """Feature weights, summed over each column's categories and lags."""
        return pd.Series(weights, self.sources()).groupby(level=0, sort=False).sum().to_dict()

    def reduce(
        self, features: Array, limit: float | None, pca: float | None, keep: Collection[int]
    ) -> Array:
        """Learn from the training features how to reduce them, and do so. ``keep`` stay if flat."""
        frame = pd.DataFrame(features, copy=False)
        varied = np.flatnonzero(frame.max() > frame.min())
        kept = np.union1d(varied, np.array(keep, np.intp))
        if not len(kept if self.forecast else varied):  # a straight line has the same changes
            raise ValueError("No column varies over the training rows.")
        fill = frame.median().to_numpy()
        if limit or pca:
            features = np.where(np.isnan(features), fill, features)
            kept = kept[_uncorrelated(features[:, kept], limit)] if limit else kept
            self.components = _principal_components(features[:, kept], pca) if pca else None
        self.kept, self.fill = kept, fill[kept]
        return self._reduced(features)

    def _reduced(self, features: Array) -> Array:
        if self.kept is None or self.fill is None:
            return features
        features = features[:, self.kept]
        np.copyto(features, self.fill, where=np.isnan(features))
        return self.components(features) if self.components else features


def check_size(n_rows: int, n_features: int) -> None:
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
