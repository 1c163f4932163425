"""Checking the arguments of a comparison, and then running it."""

import os
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

from optuna.study import StudyDirection

from optuna_swarm.adapter.hypervolume import Hypervolume
from optuna_swarm.comparison.execution import load_finished, run_remaining
from optuna_swarm.comparison.folder import ComparisonFolder
from optuna_swarm.comparison.results import Comparison
from optuna_swarm.comparison.runs import ComparisonRun, Runner, RunResult, StaleError
from optuna_swarm.comparison.samplers import Entrant, Samplers, name_samplers, reference_label
from optuna_swarm.comparison.study_runs import check_takes_directions
from optuna_swarm.engine.schedule import whole_number
from optuna_swarm.reporting.messages import LANGUAGES
from optuna_swarm.storage.opening import open_storage

type Direction = Literal["minimize", "maximize"]
# Builds the runner of each model, given the folder.
type Runners = Callable[[ComparisonFolder | None], Mapping[str, Runner]]


@dataclass(frozen=True)
class Plan:
    """The arguments that :func:`compare` and :func:`run_comparison` share, in one form."""

    entrants: list[Entrant]
    seeds: list[int]
    directions: list[StudyDirection]
    measure: Hypervolume | None
    reference: str
    language: str

    @classmethod
    def of(
        cls,
        samplers: Samplers,
        *,
        n_trials: int,
        seeds: int | Iterable[int],
        variant: str | None,
        population_size: int | None,
        direction: Direction | None,
        directions: Sequence[Direction] | None,
        reference_point: Sequence[float] | None,
        reference: str | None,
        language: str,
    ) -> Self:
        whole_number("n_trials", n_trials, 1)
        if language not in LANGUAGES:
            raise ValueError(f"language must be one of {LANGUAGES}, got {language!r}.")
        ways = [StudyDirection[name.upper()] for name in _direction_names(direction, directions)]
        measure = None if reference_point is None else Hypervolume.up_to(reference_point, ways)
        entrants = name_samplers(samplers, n_trials, variant, population_size)
        for entrant in entrants if len(ways) > 1 else ():
            check_takes_directions(entrant, n_trials, ways)
        label = reference_label(entrants, reference)
        return cls(entrants, _seed_list(seeds), ways, measure, label, language)

    @property
    def has_fronts(self) -> bool:
        return len(self.directions) > 1

    @property
    def maximizes(self) -> bool:
        """Whether a run's best value, or its hypervolume, is the better the higher it is."""
        return self.directions != [StudyDirection.MINIMIZE]

    @property
    def stored_directions(self) -> dict[str, Any]:
        names = [way.name.lower() for way in self.directions]
        return {"directions": names} if self.has_fronts else {"direction": names[0]}


def execute(
    runs: Sequence[ComparisonRun],
    runners: Runners,
    summarise: Callable[[list[RunResult]], Comparison],
    *,
    settings: Mapping[str, Any],
    objectives: Mapping[str, Any] | None,
    out: str | os.PathLike[str] | None,
    storage: str | None,
    n_jobs: int,
    progress: Callable[[int, int], None] | None,
) -> Comparison:
    """Check every stored run, and only then do the others and write the folder's tables."""
    folder = None if out is None else ComparisonFolder(Path(out), settings, objectives)
    if storage:
        with open_storage(storage, shared=True):
            pass  # The tables are created here, so that the workers do not race to do it.

    try:
        finished = load_finished(runs, by_model := runners(folder), n_jobs)
    except StaleError:
        if not (folder and folder.is_new):
            raise
        # The outdated studies in the storage belong to another folder, and are left to it.
        folder.edition = {"edition": secrets.token_hex(4)}
        finished = load_finished(runs, by_model := runners(folder), n_jobs)
    if folder:
        folder.claim()
    comparison = summarise(run_remaining(runs, by_model, n_jobs, finished, progress))
    return folder.save(comparison) if folder else comparison


def _direction_names(
    direction: Direction | None, directions: Sequence[Direction] | None
) -> list[Direction]:
    known = ("minimize", "maximize")
    if directions is None:
        if direction not in (None, *known):
            raise ValueError(
                f"direction must be 'minimize' or 'maximize', got {direction!r}. "
                "Several objectives take directions."
            )
        return [direction or "minimize"]
    if direction is not None:
        raise ValueError("Give either direction or directions, not both.")
    if not (names := list(directions)) or any(name not in known for name in names):
        raise ValueError(
            f"directions must be a list of 'minimize' and 'maximize', got {directions!r}."
        )
    return names


def _seed_list(seeds: Any) -> list[int]:
    chosen = list(range(int(seeds)) if isinstance(seeds, Integral) else seeds)
    if not chosen or len(set(chosen)) < len(chosen) or min(chosen) < 0:
        raise ValueError(f"seeds must be a count, or different numbers from 0 up, got {seeds!r}.")
    return [int(seed) for seed in chosen]
