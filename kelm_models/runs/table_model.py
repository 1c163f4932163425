"""What a model file holds: the way from a table's columns to predictions, as plain records."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Matrix, Rows
from kelm_models.features.domain import NO_INPUTS, Domain, Findings, inputs_of
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.io.columns import Column, Role, Values
from kelm_models.io.reading import Source, read_table
from kelm_models.io.slips import filled_down
from kelm_models.io.table import Table, as_text, first_few, is_blank, plain
from kelm_models.options import FileOptions, PredictOptions
from kelm_models.predictors.adaptive import AdaptiveInterval
from kelm_models.predictors.calibration import Calibrator
from kelm_models.predictors.intervals import USUAL_COVERAGE, Interval
from kelm_models.predictors.layers import Predictor
from kelm_models.predictors.limits import Clamp
from kelm_models.predictors.tasks import Task

AS_USUAL = PredictOptions()


@dataclass
class TableModel:
    """A predictor with its table's preprocessing and its uncertainty. It needs no scikit-learn.

    Attributes:
        encoding: The training file's encoding.
        n_numbered: If that file had no header, its number of columns.
        domain: What the training rows looked like. Only a file of format 1 or 2 lacks it.
        limits: What a number can be, if that is known.
        target_column: How the training table wrote the target. Files before format 5 lack it.
    """

    target: str
    preprocessor: Preprocessor
    predictor: Predictor
    task: Task
    uncertainty: Interval | AdaptiveInterval | Calibrator | None
    encoding: str | None = None
    n_numbered: int = 0
    domain: Domain | None = None
    limits: Clamp | None = None
    target_column: Column | None = None

    @property
    def models(self) -> list[TableModel]:
        return [self]

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.preprocessor.needed_columns()]

    @property
    def target_range(self) -> list[float | None]:
        """The limits of a number, with ``None`` for an end that has none."""
        ends = [self.limits.low[0], self.limits.high[0]] if self.limits else [np.inf] * 2
        return [float(end) if np.isfinite(end) else None for end in ends]

    def weighted(self, importance: Mapping[str, float]) -> Self:
        """This model, knowing which inputs it can least do without."""
        assert self.domain is not None
        shares = np.array([importance.get(name, 0.0) for name in self.domain.names])
        return replace(self, domain=replace(self.domain, shares=shares))

    def read(self, rows: Source | Array, options: FileOptions | None = None) -> Table:
        """Read new rows, with what is known of how the training table was written."""
        return _read([self], rows, options)

    def predict_frame(self, table: Table, asked: PredictOptions = AS_USUAL) -> pd.DataFrame:
        """The result columns for every row. They are blank for empty rows and totals."""
        every = np.arange(len(table))
        frame = self.results(self.preprocessor.read(table), every, asked)
        return self._for_each_row(frame, table, every)

    def results(self, values: Values, rows: Rows, asked: PredictOptions = AS_USUAL) -> pd.DataFrame:
        """The result columns for these rows of a table that is already read."""
        steps, domain = self.preprocessor, self.domain
        assert domain is not None
        features = steps.features(values, rows)
        findings = domain.check(inputs_of(steps, values, rows), features)
        outputs = self.predictor(features)
        if self.task.classifies:
            return self._frame(self._classes(outputs, asked), findings)
        margins = self._margins(features, outputs, findings, asked)
        return self._frame(self._numbers(self._limited(outputs), margins, asked), findings)

    def reasons(self, values: Values, rows: Rows) -> Labels:
        """The ``warning`` of :meth:`results`, as messages that a page can translate."""
        assert self.domain is not None
        steps = self.preprocessor
        return self.domain.check(
            inputs_of(steps, values, rows), steps.features(values, rows)
        ).reasons

    def outlook(self, values: Values, with_intervals: bool) -> tuple[dict[str, Any], Array]:
        """The numeric result columns and :meth:`remoteness`, as quickly as a search needs them."""
        rows = np.arange(len(values[self.features[0]]))
        outputs = self.predictor(features := self.preprocessor.features(values, rows))
        if self.task.classifies:
            return self._classes(outputs, AS_USUAL), self.remoteness(features)
        if not with_intervals:
            return {"prediction": self._limited(outputs)[:, 0]}, self.remoteness(features)
        assert self.domain is not None
        found = self.domain.check(inputs_of(self.preprocessor, values, rows), features, False)
        limit = self.domain.neighbourhood.limit if self.domain.neighbourhood else 1
        margins = self._margins(features, outputs, found, AS_USUAL)
        return self._numbers(self._limited(outputs), margins, AS_USUAL), found.distances / limit

    def remoteness(self, features: Matrix) -> Array:
        """Each row's distance from the training rows. Above 1, it gets a warning."""
        near = self.domain.neighbourhood if self.domain else None
        return near.distances(features) / near.limit if near else np.zeros(features.shape[0])

    def measured(self, table: Table) -> Labels | None:
        """The target in new rows, if they have it: numbers with NaN, or classes as text with ""."""
        role: Role = "category" if self.task.classifies else "number"
        if not (column := (self.target_column or Column(self.target, role)).found_in(table)):
            return None
        values = column.read(table)
        if self.task.classes is None:
            return values
        labels = [*map(str, self.task.classes.tolist())]
        own = Table("", [column.name], [pd.Series(labels, dtype=object)], np.arange(len(labels)))
        spellings = dict(zip(column.read(own), labels, strict=True))
        return np.array([spellings.get(word, word) for word in values], dtype=object)

    def responses(self, features: Matrix, levels: Array | None) -> Array:
        """The predicted numbers, or each class's probability."""
        outputs = self.predictor(features)
        if isinstance(self.uncertainty, Calibrator):
            return self.uncertainty(outputs)
        return self._limited(outputs, levels)

    def _frame(self, columns: dict[str, Any], findings: Findings) -> pd.DataFrame:
        frame = pd.DataFrame(columns | {"warning": findings.reasons}, copy=False)
        if self.domain and self.domain.needs_inputs and findings.is_empty.any():
            kept = np.flatnonzero(~findings.is_empty)
            frame = self._spread(frame.iloc[kept], kept, len(frame)).fillna({"warning": NO_INPUTS})
        return frame

    def _for_each_row(self, frame: pd.DataFrame, table: Table, rows: Rows) -> pd.DataFrame:
        """The results of these rows of a table, among blanks for its others."""
        if len(frame) < len(whole := table.whole or table):
            frame = self._spread(frame, places_in_whole(table, rows), len(whole))
            left = np.flatnonzero(frame["warning"].isna())
            is_empty = np.all([is_blank(column.iloc[left]) for column in whole.columns], axis=0)
            frame.loc[left, "warning"] = np.where(is_empty, NO_INPUTS, "")
        return frame

    def _limited(self, outputs: Array, levels: Array | None = None) -> Array:
        outputs = outputs if levels is None else outputs + levels[:, None]
        return self.limits(outputs) if self.limits else outputs

    def _margins(
        self, features: Matrix, outputs: Array, findings: Findings, asked: PredictOptions
    ) -> Sequence[Array]:
        """The margins below and above, if the features alone give them."""
        if not isinstance(self.uncertainty, Interval):
            return ()
        coverage = asked.coverage or USUAL_COVERAGE
        return self.uncertainty.margins(
            coverage, features, outputs, findings.distances, findings.doubts
        )

    def _numbers(
        self, predicted: Array, margins: Sequence[Array], asked: PredictOptions
    ) -> dict[str, Array]:
        if asked.threshold:
            raise ValueError("--threshold is for classes, and this model predicts numbers.")
        columns = {"prediction": predicted}
        if margins:
            percent = f"{100 * (asked.coverage or USUAL_COVERAGE):g}"
            columns[f"lower_{percent}"] = predicted - margins[0]
            columns[f"upper_{percent}"] = predicted + margins[1]
        elif asked.coverage:
            raise ValueError("This model has no intervals. Tune it again to get them.")
        return {name: self._limited(own)[:, 0] for name, own in columns.items()}

    def _classes(self, outputs: Array, asked: PredictOptions) -> dict[str, Labels]:
        if asked.coverage:
            raise ValueError("--coverage is for numbers, and this model predicts classes.")
        if not isinstance(self.uncertainty, Calibrator):
            return {"prediction": self.task.decode(outputs)}
        chances, labels = self.uncertainty(outputs), np.asarray(self.task.classes).tolist()
        if asked.threshold:
            least = np.full(len(labels), np.nan)
            for name, probability in asked.thresholds().items():
                least[_place_of(name, labels)] = probability
            # A class that reaches its threshold beats all others, and one that does not loses.
            outputs = chances + np.select([chances >= least, chances < least], [2, -2])
        names = (f"probability_{label}" for label in labels)
        return {"prediction": self.task.decode(outputs)} | dict(zip(names, chances.T, strict=True))

    def _spread(self, frame: pd.DataFrame, places: Rows, length: int) -> pd.DataFrame:
        """The frame's rows at these places, and blank rows between them."""
        if self.task.classifies:  # a blank would turn the class 1 into 1.0
            frame = frame.astype({"prediction": object})
        return frame.set_axis(places).reindex(range(length))


@dataclass
class SeveralModels:
    """A model for each of several targets of numbers, which all read the same table."""

    models: list[TableModel]

    @property
    def features(self) -> list[str]:
        return _features(self.models)

    def read(self, rows: Source | Array, options: FileOptions | None = None) -> Table:
        return _read(self.models, rows, options)

    def predict_frame(self, table: Table, asked: PredictOptions = AS_USUAL) -> pd.DataFrame:
        return side_by_side(self.models, [own.predict_frame(table, asked) for own in self.models])


type RunModel = TableModel | SeveralModels


def run_model(models: Sequence[TableModel]) -> RunModel:
    return SeveralModels(list(models)) if len(models) > 1 else models[0]


def side_by_side(models: Sequence[TableModel], frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The result columns of several targets, each with its prefix, and then the first warning."""
    if len(models) == 1:
        return frames[0]
    pairs, warnings = zip(models, frames, strict=True), frames[0]["warning"]
    for frame in frames[1:]:
        warnings = warnings.where(warnings != "", frame["warning"])
    own = [frame.drop(columns="warning").add_prefix(f"{model.target}_") for model, frame in pairs]
    return pd.concat([*own, warnings], axis=1)


def places_in_whole(table: Table, rows: Rows) -> Rows:
    """Where a table's rows stand among all that were read, with the empty ones and the totals."""
    return np.searchsorted((table.whole or table).lines, table.lines[rows])


def _features(models: Sequence[TableModel]) -> list[str]:
    return list(dict.fromkeys(name for model in models for name in model.features))


def _read(models: Sequence[TableModel], rows: Source | Array, options: FileOptions | None) -> Table:
    features, n_numbered = _features(models), models[0].n_numbered
    if not isinstance(rows, str | os.PathLike | pd.DataFrame | Table):
        rows = pd.DataFrame(rows, columns=features)
    needs = () if n_numbered else features
    table = read_table(rows, options, needs=needs, usual_encoding=models[0].encoding)
    if not len(table):
        raise ValueError(f"{table.source} has a header and no rows.")
    if table.no_header and n_numbered and len(table.names) != n_numbered:
        targets = [model.target for model in models]
        names = [str(j + 1) for j in range(n_numbered) if str(j + 1) not in targets]
        if len(table.names) != len(names):
            raise ValueError(
                f"{table.source} has no header and {len(table.names)} columns. It needs the "
                f"{n_numbered} of the training table, or those without the target."
            )
        whole = table.whole and replace(table.whole, names=names)
        table = replace(table, names=names, aliases=(), whole=whole)
    columns = (c for own in models for c in (*own.preprocessor.needed_columns(), own.target_column))
    dittos = {c.name_in(table) for c in columns if c and c.fills_down}
    return filled_down(table, [*filter(table.has, dittos)])


def _place_of(name: str, labels: list[Any]) -> int:
    """The place of the class that the user means, whatever the letter case unless that matters."""
    texts = [as_text(label) for label in labels]
    for candidates, wanted in ((texts, name), ([*map(plain, texts)], plain(name))):
        if wanted in candidates:
            return candidates.index(wanted)
    raise ValueError(f"--threshold names no class: {name!r}. There are {first_few(texts, 20)}.")
