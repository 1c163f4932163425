"""From the flags of ``kelm design`` and a run to the inputs, the goals and the way to predict."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Mask
from kelm_models.design.expressions import Limit, Parser
from kelm_models.design.goals import REMOTENESS, Aim, Goals, Quantities
from kelm_models.design.ignorance import Ignorance, Process
from kelm_models.design.space import DesignSpace, Input
from kelm_models.io.columns import Column, Values, is_missing
from kelm_models.io.table import Table, first_few
from kelm_models.options import DesignOptions, assignments
from kelm_models.runs.rows import RunRows
from kelm_models.runs.table_model import RunModel, TableModel

# An equality of inputs may be off by this share: in a search, and in a list of rounded numbers.
_EXACTLY, _AS_WRITTEN = 1e-9, 2e-3
_MOST_SHOWN_INPUTS = 8
# A design may be as far from the rows as this share of them are from each other, and at least this
# share of the distance that brings a warning. The rows fill their ranges if so many designs are.
_SPACING, _LEAST_REACH, _FILLED = 0.9, 0.2, 0.7
_CATEGORY_LIMIT = re.compile(r"(.+?)\s*(!=|≠|==?)\s*(.+)")


class Brief:
    """What a user has asked of a run's model.

    Attributes:
        is_listed: Whether the designs are chosen from the user's list, and not searched for.
        inputs: The columns that a design sets, within the user's ranges.
        given: Those of them that the user has fixed or given a range or categories.
        measured: The measured rows' inputs, and their targets under the keys of the results.
        owners: For the key of each result, its model and that model's own name for it.
    """

    def __init__(self, model: RunModel, rows: RunRows, options: DesignOptions) -> None:
        self.model, self.rows, self.options = model, rows, options
        self.is_listed = options.candidates is not None
        is_known = rows.are_measured(rows.values)
        self.measured_rows = np.flatnonzero(is_known)
        needed = {c.name: c for own in model.models for c in own.preprocessor.needed_columns()}
        columns = [needed[name] for name in rows.names if name in needed]
        self.measured: Quantities = {c.name: rows.values[c.name][is_known] for c in columns}
        self._names = Table("The model", [c.name for c in columns], [], self.measured_rows)
        self.inputs = {c.name: Input.of(c, self.measured[c.name]) for c in columns}
        if rows.timeline.has_dates:  # A date in several columns must stay one date.
            latest = np.nanargmax(rows.timeline.times(rows.values))
            for column in (c for c in rows.timeline.columns if c.name in self.inputs):
                self.inputs[column.name] = self.inputs[column.name].fixed_at(
                    rows.values[column.name][latest]
                )
        self.given: dict[str, Input] = {}
        self.owners: dict[str, tuple[TableModel, str]] = {}
        parser, bounds = self._parser()
        self._read_ranges()
        aims = [
            Aim(parser.expression(text), sign)
            for sign, texts in ((-1, options.maximize), (1, options.minimize))
            for text in texts
        ]
        limits = [limit for text in options.where for limit in self._limits(text, parser)]
        tolerance = _AS_WRITTEN if self.is_listed else _EXACTLY
        self.goals = Goals(
            aims, limits, bounds, frozenset(self.owners), self.measured, options.chance, tolerance
        )
        if not (aims or self.goals.keys or options.explore):
            raise ValueError(
                "Say what to look for, with --maximize, --minimize, --explore, or a limit on a "
                "target."
            )
        if all(c.role == "text" for c in columns) and (options.explore or not self.is_listed):
            raise ValueError("The model reads only text, so it can only choose from --candidates.")
        self.inputs |= self.given
        self.space = DesignSpace([*self.inputs.values()], limits, self.measured)

    def predict(self, values: dict[str, Labels]) -> Quantities:
        """The inputs with those results that the goals use."""
        designs, held = dict(values), None if self.is_listed else self.space.held_to_span(values)
        for model in self._used_models:
            columns, remoteness = model.outlook(self.completed(values), self.goals.needs_intervals)
            designs |= {
                key: columns[name]
                for key, (own, name) in self.owners.items()
                if own is model and name in columns
            }
            if held:  # An input that the user let out of its range does not excuse the others.
                remoteness = model.remoteness(self._features(model, held))
            if not self.is_listed:
                designs[REMOTENESS] = np.maximum(
                    designs.get(REMOTENESS, 0), remoteness / self._reach
                )
        return designs

    def doubt(self, designs: Quantities) -> dict[str, Ignorance]:
        return {
            key: own.at(self._features(self.owners[key][0], designs))
            for key, own in self._processes.items()
        }

    def completed(self, values: Values) -> dict[str, Labels]:
        """The values, with gaps for the columns that a model's steps read but do not need."""
        n_rows = len(values[self._names.names[0]])
        unused = (
            c for own in self.model.models for c in own.preprocessor.columns if c.name not in values
        )
        return {**values, **{c.name: c.gaps(n_rows) for c in unused}}

    def allows(self, values: Values) -> Mask:
        """Which listed rows have the fixed values, and lie within the given ranges."""
        is_allowed = np.ones(len(values[self._names.names[0]]), bool)
        for name, own in self.given.items():
            found = values[name]
            is_allowed &= (
                np.isin(found, own.choices)
                if own.choices
                else (own.low <= found) & (found <= own.high)
            )
        return is_allowed

    @property
    def labels(self) -> dict[str, str]:
        """The results that are worth drawing, by key: those that the goals use, or else all."""
        keys = self.goals.keys or [*self.owners]
        return {
            key: self.owners[key][0].target if key in self.goals.bounds else key
            for key in keys
            if key in self.goals.bounds or self.goals.keys or key.startswith("probability_")
        }

    @property
    def shown_inputs(self) -> dict[str, Callable[[Labels], Labels]]:
        """The numbers and categories that matter most, each with a function that writes it."""
        domain = self._used_models[0].domain
        assert domain is not None
        ranked = (
            self.inputs[domain.names[at]].column for at in np.argsort(-domain.shares, kind="stable")
        )
        columns = [column for column in ranked if column.role in ("number", "category")]
        return {c.name: partial(self.rows.written, c) for c in columns[:_MOST_SHOWN_INPUTS]}

    @cached_property
    def _reach(self) -> float:
        """How far a search may go from the rows, as a share of the distance that brings a warning.

        A search seeks out the model's wildest guesses. So unless the rows fill their ranges, and
        leave only corners, it stays as near to them as they are to each other.
        """
        model = self._used_models[0]
        if self.options.explore or not model.domain or not (near := model.domain.neighbourhood):
            return 1.0
        reach = min(max(near.spacing(_SPACING) / near.limit, _LEAST_REACH), 1)
        values = self.space.decode(np.random.default_rng(0).random((200, len(self.space.free))))
        features = self._features(model, self.space.held_to_span(values) or values)
        return 1.0 if np.mean(model.remoteness(features) <= reach) >= _FILLED else reach

    @cached_property
    def _used_models(self) -> list[TableModel]:
        used = [self.owners[key][0] for key in self.goals.keys]
        return [own for own in self.model.models if not used or any(own is other for other in used)]

    @cached_property
    def _processes(self) -> dict[str, Process]:
        keys = [
            key
            for key in self.goals.keys or self.owners
            if not re.match("(lower|upper)_", self.owners[key][1])
        ]
        found = {}
        for key in keys:
            is_known = ~np.isnan(self.measured[key])
            rows = self._features(self.owners[key][0], self.measured)
            found[key] = Process(rows[is_known], self.measured[key][is_known])
        return found

    def _features(self, model: TableModel, values: Values) -> Array:
        rows = np.arange(len(values[self._names.names[0]]))
        return model.preprocessor.features(self.completed(values), rows)

    def _parser(self) -> tuple[Parser, dict[str, tuple[str, str]]]:
        """Name every quantity, and give the measured rows their targets under those names."""
        keys = {name: name for name, own in self.inputs.items() if own.column.role == "number"}
        refusals = dict.fromkeys(self.rows.names, "the model does not use that column.")
        refusals |= {
            name: f'it is no number. Write "{name}=VALUE" or "{name}!=VALUE".'
            for name in self.inputs
        }
        bounds, models = {}, self.model.models
        for model in models:
            y = self.rows.values[model.target][self.measured_rows]
            prefix = f"{model.target}_" * (len(models) > 1)
            if model.task.classes is None:
                results = dict.fromkeys(("prediction", "lower_90", "upper_90"), y)
                keys[model.target] = f"{prefix}prediction"
                bounds[keys[model.target]] = f"{prefix}lower_90", f"{prefix}upper_90"
            else:
                spelt, labels = pd.Series(y).map(self.rows.spellings), model.task.classes.tolist()
                results = {f"probability_{c}": (spelt == str(c)).to_numpy(float) for c in labels}
                keys |= {f"P({c})": f"probability_{c}" for c in labels}
                refusals[model.target] = f"it holds classes. Use {first_few([*results], 5)}."
            for name, values in results.items():
                if (key := prefix + name) in self.inputs:
                    raise ValueError(
                        f"The input {key!r} has the name of a result. Rename it, and tune again."
                    )
                keys[key], self.owners[key], self.measured[key] = key, (model, name), values
        percentages = {c.name for c in (*self.rows.features, *self.rows.targets) if c.unit == "%"}
        fractions = percentages | {
            key
            for key, (model, _) in self.owners.items()
            if model.task.classifies or model.target in percentages
        }
        refusals = {name: why for name, why in refusals.items() if name not in keys}
        return Parser(keys, refusals, fractions), bounds

    def _read_ranges(self) -> None:
        for name, text in assignments("--range", self.options.range, "COLUMN=LOW:HIGH"):
            own, ends = self._input(name), text.split(":")
            if own.column.role != "number" or len(ends) != 2:
                raise ValueError(
                    f"--range takes a column of numbers and LOW:HIGH, got {name}={text}."
                )
            unset = (-np.inf, np.inf) if self.is_listed else own.span
            low, high = (
                self._value(own.column, end, "--range") if end.strip() else usual
                for end, usual in zip(ends, unset, strict=True)
            )
            if not low <= high:
                raise ValueError(
                    f"--range {name}={text} has its higher end first, or holds nothing."
                )
            self.given[own.name] = (
                replace(own, low=low, high=high) if self.is_listed else own.within(low, high)
            )
        for name, text in assignments("--fix", self.options.fix, "COLUMN=VALUE"):
            own = self._input(name)
            value: Any = (
                self._category(own, text)
                if own.column.role == "category"
                else self._value(own.column, text, "--fix")
            )
            self.given[own.name] = own.fixed_at(value)

    def _limits(self, text: str, parser: Parser) -> list[Limit]:
        """The limits of a text. One on a category narrows its choices instead."""
        if (match := _CATEGORY_LIMIT.fullmatch(text.strip())) and self._names.has(match[1]):
            own = self.given.get(name := self._input(match[1]).name, self.inputs[name])
            if own.column.role == "category":
                word, is_wanted = self._category(own, match[3]), match[2].startswith("=")
                choices = [word] if is_wanted else [c for c in own.choices if c != word]
                if not choices or (is_wanted and name in self.given and word not in own.choices):
                    raise ValueError(f"The limits leave {name!r} no category.")
                self.given[name] = replace(own, choices=choices)
                return []
        return parser.limits(text)

    def _input(self, name: str) -> Input:
        targets = Table("", [column.name for column in self.rows.targets], [], self.measured_rows)
        if targets.has(name) and not self._names.has(name):
            raise ValueError(f'{name!r} is a target. Limit it with --where, as in "{name}>=45".')
        return self.inputs[self._names.names[self._names.find(name)]]

    def _category(self, own: Input, text: str) -> str:
        word = self._value(own.column, text.strip("'\""), "--fix")
        known = self.inputs[own.name].choices
        if word not in known and not self.is_listed:
            raise ValueError(
                f"No row has {own.name}={text}. There are "
                f"{first_few([*self.rows.written(own.column, np.array(known))], 20)}."
            )
        return word

    def _value(self, column: Column, text: str, flag: str) -> Any:
        """A value as the user has typed it, read as a cell of its column is."""
        cell = Table(flag, [column.name], [pd.Series([text], dtype=object)], np.ones(1, np.intp))
        try:
            if not is_missing(values := column.read(cell))[0]:
                return values.tolist()[0]
        except ValueError as error:
            if "percent" in str(error) or "decimal" in str(error):
                raise
        raise ValueError(f"{flag}: {text!r} is no value of {column.name!r}.")
