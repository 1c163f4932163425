"""Runs that are Optuna studies, which hold every trial and can be resumed between any two."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna import Study, Trial
from optuna.pruners import NopPruner
from optuna.samplers import BaseSampler, RandomSampler
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.adapter.conversions import is_feasible
from optuna_swarm.adapter.hypervolume import is_on_front, loss_table
from optuna_swarm.adapter.private import get_study_attr, seed_sampler
from optuna_swarm.adapter.sampler import SwarmSampler, sampler_identity
from optuna_swarm.adapter.tags import without_addresses
from optuna_swarm.comparison.fingerprints import digest
from optuna_swarm.comparison.runs import (
    ComparisonRun,
    Runner,
    RunResult,
    StaleError,
    Steps,
    are_same,
    stale_point,
    stale_run,
)
from optuna_swarm.comparison.samplers import REVISION, Entrant, build_sampler
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.guide.threads import one_blas_thread
from optuna_swarm.storage.attributes import setdefault_attr
from optuna_swarm.storage.batched import transaction
from optuna_swarm.storage.opening import open_storage

type Objective = Callable[[Trial], float | Sequence[float]]
# A function that runs the remaining trials of a run's study, and returns any test metrics.
type Optimize = Callable[[ComparisonRun, Study, BaseStorage], dict[str, float | None]]

# The study's user attribute that marks a run as finished, and holds its test metrics and time.
_RESULT_KEY = "comparison_result"
# This one holds the fingerprint of the objective and the sampler, and the samplers' revision.
_ORIGIN_KEY = "comparison_origin"
# A tenth of a stored run's trials are evaluated again, within these limits.
_FEWEST_PROBES, _MOST_PROBES = 2, 16


@dataclass(frozen=True)
class OneAtATime:
    """Optimises an Optuna objective trial by trial."""

    objective: Objective
    n_trials: int

    def __call__(self, run: ComparisonRun, study: Study, storage: BaseStorage) -> dict[str, Any]:
        for _ in self.trials(run, study, storage):
            pass
        return {}

    def trials(
        self, run: ComparisonRun, study: Study, storage: BaseStorage
    ) -> Iterator[FrozenTrial]:
        """Run the trials that the study lacks, and yield each."""
        study.sampler, ended = run.make_sampler(self.n_trials), list[FrozenTrial]()
        with one_blas_thread():
            for number in range(len(_finished(study)), self.n_trials):
                # Optuna's samplers resume as exactly as ours if they are seeded for each trial.
                seed_sampler(study.sampler, (run.seed, number))
                # An interrupted trial is rolled back, and is run again on resume.
                with transaction(study, storage):
                    study.optimize(self.objective, 1, callbacks=[lambda _, t: ended.append(t)])
                yield ended.pop()


class StudyRunner(Runner):
    """Runs studies in a shared storage, in a file each, or else in memory.

    Args:
        settings: All that the results are declared to depend on, apart from a run's model and
            sampler. Their digest is part of a study's name in a shared storage.
        folder: Where the study files go if there is no ``storage``.
        is_edited: Whether the objective's source has changed since the folder was started.
        check: The caller's own test of a stored study.
    """

    def __init__(
        self,
        optimize: Optimize,
        n_trials: int,
        settings: Mapping[str, Any],
        directions: list[StudyDirection],
        folder: Path | None,
        storage: str | None,
        noisy: bool,
        *,
        is_edited: bool = False,
        validates: bool = False,
        check: Callable[[ComparisonRun, Study], object] | None = None,
    ) -> None:
        subject = optimize.objective if isinstance(optimize, OneAtATime) else optimize
        super().__init__(subject, n_trials, folder, noisy)
        self._optimize, self._settings, self._directions = optimize, settings, directions
        self._storage, self._is_edited = storage, is_edited
        self._validates, self._check = validates, check

    def recall_job(self, run: ComparisonRun) -> Callable[[], dict[str, Any] | None] | None:
        is_stored = self._storage or (self._folder and self._path(run).exists())
        return partial(self._recall, run) if is_stored else None

    def run_job(self, run: ComparisonRun) -> Callable[[], dict[str, Any]]:
        return partial(self._run, run)

    def keep(self, run: ComparisonRun, outcome: dict[str, Any]) -> RunResult:
        return RunResult(run, **outcome)

    def _run(self, run: ComparisonRun) -> dict[str, Any]:
        with quiet_optuna(), self._open(run) as (storage, name):
            study = optuna.create_study(
                storage=storage, study_name=name, directions=self._directions, load_if_exists=True
            )
            _check_same_sampler(study, run)
            before = self._before[run.entrant.label]
            if not study.get_trials(deepcopy=False):
                study.set_user_attr(_ORIGIN_KEY, {"revision": REVISION, "fingerprint": before})
            start = time.perf_counter()
            try:
                test = dict(self._optimize(run, study, storage))
                seconds = time.perf_counter() - start
            finally:
                if self._storage or self._folder:
                    self._store_fingerprint(run, study)
            own = {"validation": test.pop("validation")} if self._validates else {}
            stored = study.user_attrs.get(_RESULT_KEY, {})
            study.set_user_attr(_RESULT_KEY, {"test": test, "seconds": seconds} | stored | own)
            return self._result(run, study)

    def _recall(self, run: ComparisonRun) -> dict[str, Any] | None:
        with quiet_optuna(), self._open(run) as (storage, name):
            try:
                study = optuna.load_study(storage=storage, study_name=name, sampler=RandomSampler())
            except KeyError:
                return None
            _check_same_directions(study, self._directions)
            _check_same_sampler(study, run)
            if trials := _finished(study):
                self._check_trials(run, study, trials)
            stored = study.user_attrs.get(_RESULT_KEY)
            is_finished = stored and ("validation" in stored or not self._validates)
            return self._result(run, study) if is_finished else None

    def _check_trials(self, run: ComparisonRun, study: Study, trials: list[FrozenTrial]) -> None:
        """Refuse stored trials that the objective and the sampler would not give now."""
        if self._check:
            self._check(run, study)
        stored = study.user_attrs.get(_ORIGIN_KEY, {}).get("fingerprint")
        changed = self._changes(run, stored or {})
        if isinstance(self._optimize, OneAtATime) and not self._noisy:
            for then, now in _probes(self._optimize.objective, trials, self._directions):
                if not _are_same_trials(then, now):
                    raise stale_point(run, _described(then), _described(now), changed)
        # Format 1 has no fingerprints, so an edited objective or a user's rule is run again.
        is_unknown = stored is None and (
            self._is_edited or (run.entrant.is_user_defined and not self._noisy)
        )
        if changed or is_unknown:
            if self._noisy or not self._repeats(run, study, trials):
                raise stale_run(run, changed)
            self._store_fingerprint(run, study)

    def _repeats(self, run: ComparisonRun, study: Study, trials: list[FrozenTrial]) -> bool:
        """Do a run again in memory, and return whether it gives what is stored."""
        storage = InMemoryStorage()
        anew = optuna.create_study(storage=storage, directions=self._directions)
        if isinstance(self._optimize, OneAtATime):
            repeated = self._optimize.trials(run, anew, storage)
            return all(map(_are_same_trials, trials, repeated, strict=False))
        found, stored = self._optimize(run, anew, storage), study.user_attrs.get(_RESULT_KEY, {})
        scores = stored.get("test", {}) | {k: stored[k] for k in ["validation"] if k in stored}
        then, now = (np.array([some.get(k) for k in scores], float) for some in (scores, found))
        pairs = map(_are_same_trials, trials, _finished(anew), strict=False)
        return are_same(then, now) and sum(pairs) == len(trials)

    def _store_fingerprint(self, run: ComparisonRun, study: Study) -> None:
        origin = study.user_attrs.get(_ORIGIN_KEY, {})
        study.set_user_attr(_ORIGIN_KEY, origin | {"fingerprint": self._stable_fingerprint(run)})

    def _result(self, run: ComparisonRun, study: Study) -> dict[str, Any]:
        """Return the fields of a :class:`RunResult`, except for its run.

        The run may hold the user's classes, and a worker's copies must not replace the caller's.
        """
        trials, attrs = _finished(study), study.user_attrs
        stored = attrs[_RESULT_KEY]
        found = {
            "test": stored["test"],
            "seconds": stored["seconds"],
            # A sampler that follows a fixed sequence still draws its first trial at random.
            "path": digest([sorted(map(repr, trial.params.items())) for trial in trials[1:]]),
            "is_current": attrs.get(_ORIGIN_KEY, {}).get("revision") == REVISION,
            "population_size": _population_size(run.make_sampler(self._n_trials), study),
        }
        if len(self._directions) > 1:
            losses = loss_table(trials, self._directions)
            front = [trials[place] for place in np.flatnonzero(is_on_front(losses))]
            return found | {"params": {}, "steps": Steps.of([]), "front": front, "losses": losses}
        values = [trial.value if is_feasible(trial) else math.nan for trial in trials]
        maximizes = self._directions == [StudyDirection.MAXIMIZE]
        best_of, worst = (np.fmax, -math.inf) if maximizes else (np.fmin, math.inf)
        curve = best_of.accumulate(np.array(values, float))
        if curve[-1] == -worst:
            raise ValueError(
                f"The run {study.study_name} has the best value {curve[-1]}, so it cannot be "
                f"compared. Give a point that breaks a rule the value {worst}, or a constraint."
            )
        params = {}
        if is_lost := math.isnan(curve[-1]):  # No trial counts, so the run ranks last.
            curve[-1] = worst
        else:
            params = trials[values.index(curve[-1])].params
        return found | {
            "params": params,
            "is_infeasible": is_lost and any(t.state == TrialState.COMPLETE for t in trials),
            "steps": Steps.of(curve),
            "validation": stored.get("validation"),
        }

    def _path(self, run: ComparisonRun) -> Path:
        assert self._folder
        return self._folder / "studies" / f"{run.name}.db"

    @contextmanager
    def _open(self, run: ComparisonRun) -> Iterator[tuple[BaseStorage, str]]:
        """Yield the storage of a run's study, and the study's name."""
        location: str | Path | None = None
        name = run.name
        if self._storage:
            location, name = self._storage, f"{run.name}-{digest(self._settings)}"
        elif self._folder:
            location = self._path(run)
            location.parent.mkdir(exist_ok=True)
        with open_storage(location, shared=bool(self._storage)) as storage:
            yield storage, name


def check_takes_directions(
    entrant: Entrant, n_trials: int, directions: list[StudyDirection]
) -> None:
    """Refuse a sampler that takes only one objective, which shows when it is asked for a trial."""
    sampler = build_sampler(entrant.source, n_trials, 0)
    try:
        with quiet_optuna():
            _ = optuna.create_study(directions=directions, sampler=sampler).ask().relative_params
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"{entrant.label} cannot search {len(directions)} objectives. Leave it out, or use "
            f"another sampler, such as nsga2. It says: {error}"
        ) from error


@contextmanager
def quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _finished(study: Study) -> list[FrozenTrial]:
    return [trial for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()]


def _population_size(sampler: BaseSampler, study: Study) -> int | None:
    """Read it from the study, since by default it follows from the parameters that were found."""
    if not isinstance(sampler, SwarmSampler):
        return None
    stored = get_study_attr(study, sampler.settings.schedule_key)
    cycles = Schedule.from_json(stored).cycles if stored else ()
    return cycles[0].size if cycles else sampler.settings.population_size


def _probes(
    objective: Objective, trials: list[FrozenTrial], directions: list[StudyDirection]
) -> Iterator[tuple[FrozenTrial, FrozenTrial]]:
    """Yield some trials, spread from the best to the worst, each with its new evaluation."""
    losses = loss_table(trials, directions)[:, 0]
    ranked = [at for at in losses.argsort().tolist() if trials[at].state != TrialState.PRUNED]
    count = min(len(ranked), max(_FEWEST_PROBES, min(len(ranked) // 10, _MOST_PROBES)))
    chosen = {ranked[round(place)] for place in np.linspace(0, len(ranked) - 1, count)}
    study = optuna.create_study(directions=directions, sampler=RandomSampler(0), pruner=NopPruner())
    # The other trials are copied in, since an objective may depend on a trial's number.
    for at, trial in enumerate(trials[: max(chosen, default=-1) + 1]):
        if at not in chosen:
            study.add_trial(trial)
            continue
        study.enqueue_trial(trial.params)
        with one_blas_thread():
            study.optimize(objective, n_trials=1)
        yield trial, study.get_trials(deepcopy=False)[-1]


def _are_same_trials(then: FrozenTrial, now: FrozenTrial) -> bool:
    def exact(trial: FrozenTrial) -> list[Any]:
        return [trial.state, trial.distributions, sorted(trial.constraints)]

    def numbers(trial: FrozenTrial) -> list[float]:
        ranges = sorted(trial.distributions.items())
        params = [own.to_internal_repr(trial.params[name]) for name, own in ranges]
        return [*(trial.values or ()), *dict(sorted(trial.constraints.items())).values(), *params]

    return exact(then) == exact(now) and are_same(numbers(then), numbers(now))


def _described(trial: FrozenTrial) -> str:
    values = ", ".join(map(str, trial.values or ["no value"]))
    limits = f" with the constraints {trial.constraints}" if trial.constraints else ""
    return f"{values}{limits}"


def _check_same_directions(study: Study, directions: list[StudyDirection]) -> None:
    if study.directions != directions:
        stored = ", ".join(way.name.lower() for way in study.directions)
        raise StaleError(
            f"The run {study.study_name} was started with other directions ({stored}). "
            "Repeat those to resume it, or choose another folder or storage."
        )


def _check_same_sampler(study: Study, run: ComparisonRun) -> None:
    identity = sampler_identity(run.make_sampler(n_trials=1))
    stored = setdefault_attr(study, "sampler", lambda: identity)
    if without_addresses(stored) != identity:
        raise StaleError(f"{run.entrant.label} was {stored} when it last ran. Give it a new name.")
