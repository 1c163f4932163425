"""Carrying out a comparison's runs on all cores, each as a study that can be resumed."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import optuna
from joblib import Parallel, delayed
from optuna.storages import BaseStorage

from optuna_swarm.claims import claim, differences
from optuna_swarm.comparison.entrants import Entrant
from optuna_swarm.named import identity_of
from optuna_swarm.output.files import replace_files
from optuna_swarm.storage.opening import opened, shared_storage

FORMAT_VERSION = 1
SETTINGS = "comparison.json"
OUTPUTS = ("results.csv", "summary.csv", "summary.md", "summary.tex", "report.html")
_RESULT = "comparison_result"


@dataclass(frozen=True)
class Run:
    model: str
    entrant: Entrant
    seed: int

    @property
    def name(self) -> str:
        """Safe as a file's name on any system, and different for different labels."""
        label = f"{self.model}-{self.entrant.name}-{self.entrant.variant}"
        safe = re.sub(r"[^a-z0-9-]", "_", label)[:60]
        return f"{safe}-{self.seed}" if safe == label else f"{safe}-{_digest(label)}-{self.seed}"


@dataclass(frozen=True)
class Result:
    """``curve`` holds the best value after each trial, and NaN until there is one."""

    run: Run
    score: float
    params: dict[str, Any]
    test: dict[str, float | None]
    seconds: float
    curve: list[float]


# Brings a run's study to its end, and returns any test metrics.
Work: TypeAlias = Callable[[Run, optuna.Study, BaseStorage], dict[str, float | None]]


@dataclass(frozen=True)
class Venue:
    """Where the studies are kept: in a shared storage, in a file each, or else in memory.

    ``settings`` is all that the results depend on, apart from each run's own model and sampler.
    """

    settings: Mapping[str, Any]
    direction: Literal["minimize", "maximize"]
    out: Path | None
    storage: str | None

    def claim(self) -> None:
        """Refuse a folder that holds something else, before any work is done."""
        if self.storage:
            shared_storage(self.storage)  # one process creates the tables
        if self.out is None:
            return
        settings = json.loads(json.dumps({"format_version": FORMAT_VERSION, **self.settings}))
        if (self.out / SETTINGS).exists():
            stored = json.loads((self.out / SETTINGS).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise ValueError(f"{self.out} was written by a newer optuna-swarm. Upgrade.")
            if changed := differences(stored, settings):
                raise ValueError(
                    f"{self.out} holds a comparison with other settings ({', '.join(changed)}). "
                    "Repeat the earlier ones to resume it, or choose another folder."
                )
        elif self.out.is_file() or any((self.out / name).exists() for name in OUTPUTS):
            raise ValueError(f"{self.out} holds other files, which would be overwritten.")
        self.out.mkdir(parents=True, exist_ok=True)
        replace_files({self.out / SETTINGS: json.dumps(settings, indent=2).encode()})

    def open(self, run: Run) -> tuple[AbstractContextManager[BaseStorage], str]:
        if self.storage:
            return nullcontext(shared_storage(self.storage)), f"{run.name}-{_digest(self.settings)}"
        if self.out is None:
            return opened(None), run.name
        (self.out / "studies").mkdir(exist_ok=True)
        return opened(self.out / "studies" / f"{run.name}.db"), run.name


def carry_out(runs: Sequence[Run], work: Work, venue: Venue, n_jobs: int) -> Iterator[Result]:
    """The results, in the order of the runs."""
    venue.claim()
    jobs = (delayed(_carry_out)(run, work, venue, os.getpid()) for run in runs)
    return Parallel(n_jobs, return_as="generator", batch_size=1)(jobs)


def _carry_out(run: Run, work: Work, venue: Venue, parent: int) -> Result:
    if os.getppid() == parent:
        _leave_with(parent)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    opening, name = venue.open(run)
    try:
        with opening as storage:
            study = optuna.create_study(
                storage=storage, study_name=name, direction=venue.direction, load_if_exists=True
            )
            _check_same_sampler(study, run)
            if (stored := study.user_attrs.get(_RESULT)) is None:
                start = time.perf_counter()
                stored = {"test": work(run, study, storage), "seconds": time.perf_counter() - start}
                study.set_user_attr(_RESULT, stored)
            trials = [t for t in study.get_trials(deepcopy=False) if t.state.is_finished()]
    finally:
        optuna.logging.set_verbosity(verbosity)
    values = [
        t.value
        if t.state.name == "COMPLETE" and max(t.constraints.values(), default=0) <= 0
        else math.nan
        for t in trials
    ]
    curve = (np.fmax if venue.direction == "maximize" else np.fmin).accumulate(
        np.array(values, float)
    )
    if not np.isfinite(curve[-1]):
        raise ValueError(f"The run {name} has no finite best value, so it cannot be compared.")
    best = trials[values.index(curve[-1])]
    return Result(
        run, float(curve[-1]), best.params, stored["test"], stored["seconds"], curve.tolist()
    )


def _check_same_sampler(study: optuna.Study, run: Run) -> None:
    own = identity_of(run.entrant.sampler(1, run.seed))
    if (stored := claim(study, "sampler", own)) != own:
        raise ValueError(f"{run.entrant.label} was {stored} when it last ran. Give it a new name.")


@cache
def _leave_with(parent: int) -> None:
    """A worker that outlived a killed comparison would keep its study from being resumed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
