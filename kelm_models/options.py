"""The options of a run, for the command line and for Python alike. Quick to import."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

SEARCH_ROWS = 3000


@dataclass(frozen=True, kw_only=True)
class _Options:
    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is tuple:  # one value, or any sequence of them
                many = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, field.name, tuple(map(str, many)))
            for kind in get_args(field.type):
                if get_origin(kind) is Literal and value not in (None, *get_args(kind)):
                    self._refuse(field.name, f"one of {', '.join(get_args(kind))}")

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        """Removes those that are its own."""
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
    sheet: str | None = None
    "The workbook's sheet, by name or by number from 1."
    encoding: str | None = None
    "The file's encoding, if it is not UTF-8, UTF-16, GBK or cp1252, or was misread."
    missing: tuple[str, ...] = ()
    "Values that stand for a missing cell, such as -200."
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    "How to read a date such as 01/02/03."


@dataclass(frozen=True, kw_only=True)
class DataOptions(FileOptions):
    drop: tuple[str, ...] = ()
    "Columns to leave out."
    role: tuple[str, ...] = ()
    "COLUMN=number, category, text or date, in place of the role that was inferred."
    task: Literal["regression", "classification"] | None = None
    "By default inferred from the target."
    split: Literal["random", "time", "group"] | None = None
    "How rows are held out. By default by --group-column, by a timestamp column, or at random."
    time_column: str | None = None
    "The column that orders the rows in time."
    group_column: str | None = None
    "Rows with the same value here stay on one side of every split."
    test_size: float = 0.2
    "The share of rows held out for the test. With 0, all rows are trained on."
    test_data: Path | None = None
    "A file of test rows, in place of --test-size."
    folds: int = 5
    "Cross-validation folds."
    lags: int | None = None
    "Forecast from this many past steps of every column."
    horizon: int | None = None
    "Forecast this many steps ahead; 1 by default."
    max_correlation: float | None = None
    "Leave out a feature that correlates with an earlier one by more than this."
    pca: float | None = None
    "Use principal components: this many, or below 1, those for this share of the variance."

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(folds=2, lags=1, horizon=1)
        if not 0 <= self.test_size < 1:
            self._refuse("test_size", "at least 0 and below 1")
        if self.max_correlation is not None and not 0 < self.max_correlation <= 1:
            self._refuse("max_correlation", "above 0 and at most 1")
        if self.pca is not None and not (0 < self.pca < 1 or (self.pca > 0 and self.pca % 1 == 0)):
            self._refuse("pca", "a whole number, or a share between 0 and 1")
        if self.horizon and not self.lags:
            raise ValueError("--horizon needs --lags: how many past steps to forecast from.")
        if self.lags and self.split not in (None, "time"):
            self._refuse("split", "time for a forecast")
        if self.split == "group" and not self.group_column:
            raise ValueError("--split group needs --group-column.")
        if self.group_column and (self.lags or self.split not in (None, "group")):
            raise ValueError("--group-column goes only with --split group, and not with --lags.")


@dataclass(frozen=True, kw_only=True)
class SearchOptions(_Options):
    variant: Literal["published", "unbiased", "guided"] | None = None
    "The source's rules; those without its pull towards zero; or, by default, with a surrogate."
    trials: int | None = None
    "How many trials a study is to hold in all. By default it follows the model and the data."
    metric: str | None = None
    "rmse, mse, mae, mape, max_error or r2; accuracy, balanced_accuracy, f1_macro or brier."
    param: tuple[str, ...] = ()
    "NAME=VALUE fixes a parameter, and NAME=LOW:HIGH changes its range."
    search_rows: int = SEARCH_ROWS
    "A longer table is searched on a sample of this many rows, and then fitted on all."
    seed: int = 0
    "Seeds the split, the folds and the sampler."
    jobs: int = -1
    "How many cores to use; -1 uses all. Results do not depend on it."

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(trials=1, search_rows=10)
        if not self.jobs:
            self._refuse("jobs", "a number of cores, or -1")
        if not 0 <= self.seed < 2**32:
            self._refuse("seed", f"from 0 to {2**32 - 1}")

    def params(self) -> dict[str, Any]:
        settings = {}
        for name, text in assignments("--param", self.param, "NAME=VALUE or NAME=LOW:HIGH"):
            ends = tuple(map(_value, text.split(":")))
            settings[name] = ends if len(ends) > 1 else ends[0]
        return settings


@dataclass(frozen=True, kw_only=True)
class TuneOptions(SearchOptions):
    model: str = "auto"
    "auto, elm, kelm, hkelm, dhkelm, dhkelm-ae, cbr or svm."
    sampler: str = "dbo"
    "dbo, ngo, woa, cwoa, acode; the baselines pso, gwo, ga, de; or Optuna's tpe, cmaes, random."
    patience: int | None = None
    "Stop after this many generations without a gain."
    timeout: float | None = None
    "Start no batch of trials after this many seconds."
    refit_all: bool = False
    "After the test, fit the stored model on the test rows too."


@dataclass(frozen=True, kw_only=True)
class CompareOptions(SearchOptions):
    models: tuple[str, ...] = ("hkelm",)
    "Any of the models of 'kelm tune'."
    samplers: tuple[str, ...] = ("dbo", "ngo", "woa", "cwoa", "acode")
    "Any of the samplers of 'kelm tune', each as NAME or NAME:VARIANT. Random search is added."
    reference: str | None = None
    "The sampler that the others are tested against; by default the first."
    seeds: int = 10
    "How many runs of each model and sampler."
    trials: int = 100
    "Trials in each run."

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(seeds=1)


def assignments(flag: str, texts: tuple[str, ...], form: str) -> list[tuple[str, str]]:
    pairs = [text.rpartition("=") for text in texts]
    for name, _, value in pairs:
        if not name or not value:
            raise ValueError(f"{flag} takes {form}, got {name or value!r}.")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def _value(text: str) -> Any:
    try:
        number = float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)
    return int(number) if number.is_integer() else number
