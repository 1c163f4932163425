"""The options of a run, for the command line and for Python alike. Quick to import."""

import contextlib
import functools
import inspect
import math
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from kelm_models.docstrings import with_entries_of

type PathLike = str | os.PathLike[str]

SEARCH_ROWS = 3000
MOST_DESIGNS = 10_000
MOST_STEPS = 2016  # a week of five minutes


@dataclass(frozen=True, kw_only=True)
class _Options:
    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is tuple:  # a user may give one value, or any sequence
                if isinstance(value, Mapping):
                    value = [f"{name}={_setting(item)}" for name, item in value.items()]
                many = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, field.name, tuple(map(str, many)))
            for kind in get_args(field.type):
                if get_origin(kind) is Literal and value not in (None, *get_args(kind)):
                    self._refuse(field.name, f"one of {', '.join(get_args(kind))}")

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        """Build these options from the keywords that belong to them, and remove those keywords."""
        return cls(**{f.name: options.pop(f.name) for f in fields(cls) if f.name in options})

    def _at_least(self, **limits: int) -> None:
        for name, least in limits.items():
            if (value := getattr(self, name)) is not None and not value >= least:
                self._refuse(name, f"at least {least}")

    def _refuse(self, name: str, expected: str) -> None:
        flag = name.replace("_", "-")
        raise ValueError(f"--{flag} must be {expected}, got {getattr(self, name)}.")


@dataclass(frozen=True, kw_only=True)
class FileOptions(_Options):
    """How to read a file.

    Args:
        sheet: The workbook's sheet, by name or by number from 1; the file in a zip archive; or the
            matrices in a MATLAB file.
        encoding: The file's encoding, if it is not UTF-8, UTF-16, GBK or cp1252, or was misread.
        separator: The character between cells, or tab or space, if it was misread.
        decimal: The mark before a number's decimals, where the file leaves it open.
        header: The line with the columns' names, or 0 for none, if it was misread.
        pad_short_rows: Take rows with too few cells to lack their last ones.
        keep_totals: Keep rows that hold the sums or means of other rows.
        fill_down: Columns in which a blank cell means the same as the one above it.
        missing: Values that stand for a missing cell, such as -200.
        date_order: How to read a date such as 01/02/03.
    """

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal["point", "comma"] | None = None
    header: int | None = None
    pad_short_rows: bool = False
    keep_totals: bool = False
    fill_down: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    date_order: Literal["dmy", "mdy", "ymd"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(header=0)
        if not re.fullmatch(r"[\t !#-/:-@\\^_|~]?", self.separator_character() or ""):
            self._refuse("separator", "one punctuation mark, tab or space")

    def separator_character(self) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(str(self.separator), self.separator)

    def decimal_mark(self) -> str | None:
        return {"point": ".", "comma": ","}.get(str(self.decimal))


@dataclass(frozen=True, kw_only=True)
class DataOptions(FileOptions):
    """How to turn a table into training and test rows.

    Args:
        not_missing: Numbers such as -999 that are real values, although they look like gaps or
            slips.
        drop: Columns to leave out.
        role: COLUMN=number, category, text or date, in place of the role that was inferred.
        task: By default inferred from the target.
        split: How rows are held out. By default by time if the table has one, by group if it has
            repeated subjects, and otherwise at random.
        time_column: The column that orders the rows in time.
        time_zone: The zone, such as Europe/Berlin, of times that follow its clock changes.
        group_column: Rows with the same value here stay on one side of every split.
        test_size: The share of rows held out for the test. With 0, all rows are trained on.
        test_data: A file of test rows, or in Python a DataFrame, in place of --test-size.
        folds: Cross-validation folds.
        horizon: Forecast this many steps ahead, or each step of FIRST:LAST. 0 makes a soft sensor,
            which never uses the target's past.
        lags: Forecast from only this many latest steps. By default the lags are chosen.
        known: Columns that are known in advance, such as a plan or a weather forecast.
        series_column: The column that tells several series in one table apart.
        max_correlation: Leave out a feature that correlates with an earlier one by more than this.
        pca: Use principal components: this many, or below 1, those for this share of the variance.
    """

    not_missing: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    role: tuple[str, ...] = ()
    task: Literal["regression", "classification"] | None = None
    split: Literal["random", "time", "group"] | None = None
    time_column: str | None = None
    time_zone: str | None = None
    group_column: str | None = None
    test_size: float = 0.2
    test_data: Path | None = None
    folds: int = 5
    horizon: int | str | None = None
    lags: int | None = None
    known: tuple[str, ...] = ()
    series_column: str | None = None
    max_correlation: float | None = None
    pca: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(folds=2, lags=1)
        if not 0 <= self.test_size < 1:
            self._refuse("test_size", "at least 0 and below 1")
        if self.max_correlation is not None and not 0 < self.max_correlation <= 1:
            self._refuse("max_correlation", "above 0 and at most 1")
        if self.pca is not None and not (0 < self.pca < 1 or (self.pca > 0 and self.pca % 1 == 0)):
            self._refuse("pca", "a whole number, or a share between 0 and 1")
        if self.horizon is not None:
            self._settle_horizon()
        if (self.known or self.series_column) and not self.steps:
            raise ValueError("--known and --series-column are for forecasts. Add --horizon.")
        if self.steps and self.split not in (None, "time"):
            self._refuse("split", "time for a forecast")
        if self.split == "group" and not self.group_column:
            raise ValueError("--split group needs --group-column.")
        if self.group_column and self.steps:
            raise ValueError("A forecast takes --series-column in place of --group-column.")
        if self.group_column and self.split not in (None, "group"):
            raise ValueError("--group-column goes only with --split group.")

    @property
    def steps(self) -> range:
        """The steps ahead that are forecast. There are none unless the table is a series."""
        if self.horizon is None:
            return range(1, 2) if self.lags else range(0)
        ends = str(self.horizon).split(":")
        return range(int(ends[0]), int(ends[-1]) + 1)

    def _settle_horizon(self) -> None:
        given: Any = self.horizon
        if isinstance(given, range) and given and given.step == 1:
            given = given[0], given[-1]
        found = re.fullmatch(r" *(\d+)(?: *: *(\d+))? *", _setting(given))
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (1, 0)
        if not first <= last <= MOST_STEPS:
            self._refuse("horizon", f"a step up to {MOST_STEPS}, or FIRST:LAST such as 1:24")
        if first == 0 < last:
            self._refuse("horizon", "0 for a soft sensor, or a range that starts at 1 or later")
        object.__setattr__(self, "horizon", first if first == last else f"{first}:{last}")


@dataclass(frozen=True, kw_only=True)
class SearchOptions(_Options):
    """What the searches of ``kelm tune`` and ``kelm compare`` share.

    Args:
        variant: published follows the paper, unbiased removes its pull towards zero, and guided,
            the default, adds a surrogate.
        trials: How many trials a study is to hold in all. By default it follows the model and the
            data.
        metric: rmse, mse, mae, mape, max_error or r2; accuracy, balanced_accuracy, f1_macro,
            brier, roc_auc or log_loss.
        class_weight: balanced gives every class the same total weight, so that a rare one is missed
            less often.
        target_range: LOW:HIGH, which predictions and bounds stay within. An end left empty has no
            limit. By default a target that is never negative has the limit 0.
        param: NAME=VALUE fixes a parameter, and NAME=LOW:HIGH changes its range.
        search_rows: A longer table is searched on a sample of this many rows, and then fitted on
            all.
        seed: Seeds the split, the folds and the sampler.
        jobs: How many cores to use; -1 uses all. Results do not depend on it.
    """

    variant: Literal["published", "unbiased", "guided"] | None = None
    trials: int | None = None
    metric: str | None = None
    class_weight: Literal["balanced"] | None = None
    target_range: str | None = None
    param: tuple[str, ...] = ()
    search_rows: int = SEARCH_ROWS
    seed: int = 0
    jobs: int = -1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(trials=1, search_rows=10)
        if as_range(self.target_range) and not isinstance(self.target_range, str):
            object.__setattr__(
                self, "target_range", _setting(self.target_range).replace("None", "")
            )
        if not self.jobs:
            self._refuse("jobs", "a number of cores, or -1")
        if not 0 <= self.seed < 2**32:
            self._refuse("seed", f"from 0 to {2**32 - 1}")

    def params(self) -> dict[str, Any]:
        """``param`` in the form that :func:`make_objective` takes."""
        settings = {}
        for name, text in assignments("--param", self.param, "NAME=VALUE or NAME=LOW:HIGH"):
            ends = tuple(map(_value, text.split(":")))
            settings[name] = ends if len(ends) > 1 else ends[0]
        return settings


@dataclass(frozen=True, kw_only=True)
class TuneOptions(SearchOptions):
    """The search of ``kelm tune``.

    Args:
        model: auto, elm, kelm, hkelm, dhkelm, dhkelm-ae, cbr or svm.
        sampler: dbo, ngo, woa, cwoa, acode; the baselines pso, gwo, ga, de; or Optuna's tpe, cmaes,
            nsga2, random.
        patience: Stop after this many generations without a gain.
        timeout: Start no batch of trials after this many seconds.
        refit_all: After the test, fit the stored model on the test rows too.
        language: The language of the report and its figures.
    """

    model: str = "auto"
    sampler: str = "dbo"
    patience: int | None = None
    timeout: float | None = None
    refit_all: bool = False
    language: Literal["en", "zh"] = "en"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.sampler, str):
            raise ValueError(
                "A run folder takes a sampler by its name. For one of your own, use "
                "TunedRegressor, TunedClassifier or compare_table."
            )


@dataclass(frozen=True, kw_only=True)
class PredictOptions(_Options):
    """What ``kelm predict`` makes of a model's outputs.

    Args:
        coverage: The share of new rows that the intervals are to hold; 0.9 by default.
        threshold: CLASS=P predicts that class exactly when its probability is at least P.
    """

    coverage: float | None = None
    threshold: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.coverage is not None and not 0 < self.coverage < 1:
            self._refuse("coverage", "a share between 0 and 1, such as 0.95")
        self.thresholds()

    def thresholds(self) -> dict[str, float]:
        pairs = assignments("--threshold", self.threshold, "CLASS=P")
        for name, text in pairs:
            if isinstance(value := _value(text), str) or not 0 <= value <= 1:
                raise ValueError(f"--threshold takes a probability from 0 to 1, got {name}={text}.")
        return {name: _value(text) for name, text in pairs}


@dataclass(frozen=True, kw_only=True)
class DesignOptions(_Options):
    """What ``kelm design`` looks for.

    Args:
        maximize: Targets, inputs, probability_CLASS, or sums and ratios of them. Several aims give
            their trade-off front.
        minimize: The same, to be as low as can be.
        where: Limits such as "strength>=45", "a+b+c=100", "water/cement<=0.5" or "kind!=north".
        fix: COLUMN=VALUE holds an input at a value.
        range: COLUMN=LOW:HIGH, in place of an input's measured range.
        chance: The chance that a design needs of meeting its limits on targets. With 0, the
            predictions alone must meet them.
        candidates: A file, or in Python a DataFrame, of rows to choose from.
        explore: Propose a batch of experiments that balances promise and ignorance.
        n: How many designs.
        seed: Seeds the search.
        language: The language of the page; by default the run's.
    """

    maximize: tuple[str, ...] = ()
    minimize: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    fix: tuple[str, ...] = ()
    range: tuple[str, ...] = ()
    chance: float = 0.9
    candidates: Path | None = None
    explore: bool = False
    n: int = 10
    seed: int = 0
    language: Literal["en", "zh"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(n=1, seed=0)
        if self.n > MOST_DESIGNS:
            self._refuse("n", f"at most {MOST_DESIGNS:,}")
        if not 0 <= self.chance < 1:
            self._refuse("chance", "at least 0 and below 1, such as 0.9")


@dataclass(frozen=True, kw_only=True)
class CompareOptions(SearchOptions):
    """The searches of ``kelm compare``.

    Args:
        models: Any of the models of 'kelm tune'.
        samplers: Any of the samplers of 'kelm tune', each as NAME or NAME:VARIANT. Random search is
            added.
        untuned: Models that also take part with their default settings, for an ablation.
        population: The number of members of each swarm sampler. By default it suits the trials, or
            is the paper's.
        reference: The sampler that the others are tested against; by default the first.
        seeds: How many runs of each model and sampler.
        trials: Trials in each run.
        language: The language of the summaries, the report and its figures.
    """

    models: tuple[str, ...] = ("hkelm",)
    samplers: tuple[str, ...] = ("dbo", "ngo", "woa", "cwoa", "acode")
    untuned: tuple[str, ...] = ()
    population: int | None = None
    reference: str | None = None
    seeds: int = 10
    trials: int = 100
    language: Literal["en", "zh"] = "en"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(seeds=1, population=4)


def takes_options[**Arguments, Result](
    *groups: type[_Options],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Show the fields of ``groups`` in place of ``**options``, in a signature and its docstring."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        own = inspect.signature(function)
        keywords = [p for group in groups for p in inspect.signature(group).parameters.values()]
        signature = own.replace(parameters=[*list(own.parameters.values())[:-1], *keywords])

        @functools.wraps(function)
        def checked(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
            if unknown := options.keys() - signature.parameters.keys():
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {min(unknown)!r}"
                )
            return function(*args, **options)

        vars(checked)["__signature__"] = signature
        classes = [base for group in groups for base in group.__mro__]
        checked.__doc__ = with_entries_of(function.__doc__, classes)
        return checked

    return decorate


def shell_line(words: list[str]) -> str:
    """A command line for people to copy, quoted for their system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def assignments(flag: str, texts: tuple[str, ...], form: str) -> list[tuple[str, str]]:
    """Split each NAME=VALUE of a flag. ``form`` describes them in the error message."""
    pairs = [text.rpartition("=") for text in texts]
    for name, _, value in pairs:
        if not name or not value:
            raise ValueError(f"{flag} takes {form}, got {name or value!r}.")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def as_range(given: Any) -> tuple[float, float] | None:
    """``"LOW:HIGH"`` or a pair as two numbers. An empty end or ``None`` stands for no limit."""
    if given is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        low, high = given.split(":") if isinstance(given, str) else given
        low = -math.inf if low in (None, "") else float(low)
        high = math.inf if high in (None, "") else float(high)
        if low < high:
            return low, high
    raise ValueError(
        f"The target range must be LOW:HIGH with LOW below HIGH, such as 0:100, 0: or just a "
        f"colon for no limits; got {given!r}."
    )


def _setting(value: Any) -> str:
    return ":".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _value(text: str) -> Any:
    try:
        number = float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)
    return int(number) if number.is_integer() else number
