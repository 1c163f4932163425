"""Replaying a study's trials into an optimiser, and keeping its schedule in the study."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.adapter import private
from optuna_swarm.adapter.conversions import evaluation_of, make_axis, values_of
from optuna_swarm.adapter.tags import tag_of
from optuna_swarm.algorithms.base import Algorithm, overrides
from optuna_swarm.engine.optimizer import Optimizer
from optuna_swarm.engine.proposals import Proposal, random_shares
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.engine.space import Axis, NumberAxis, Space, Values


@dataclass(frozen=True)
class Settings:
    """A sampler's arguments. Those left as ``None`` are taken from the study."""

    algorithm: Algorithm
    variant: str
    n_trials: int | None
    population_size: int | None
    seed: int | None

    @property
    def schedule_key(self) -> str:
        """The name of the study's system attribute that holds the schedule."""
        return f"optuna_swarm:{tag_of(self.algorithm)}:{self.variant}"

    def applied_to(self, stored: Schedule | None) -> Schedule:
        schedule = stored or Schedule(secrets.randbits(32))
        return Schedule(
            schedule.seed if self.seed is None else self.seed,
            self.n_trials or schedule.n_trials,
            self.population_size or schedule.population_size,
            schedule.cycles,
        )


class StudyReplay:
    """Keeps an optimiser up to date with one study.

    It is only a cache: everything in it can be rebuilt from the study, and is whenever the study
    turns out to have been rolled back or replaced.
    """

    def __init__(self, settings: Settings, study: Study, number: int) -> None:
        self._settings = settings
        # The generation of each trial that this sampler has begun and not yet ended.
        self._generations: dict[int, int] = {}
        self._restart(study, number)
        self._optimizer.schedule.warn_of_small_budget(settings.algorithm)

    def _restart(self, study: Study, number: int) -> None:
        self._first, self._latest = _SeenSpace(latest=False), _SeenSpace(latest=True)
        # The schedule is a placeholder, which the study's replaces below.
        self._optimizer = Optimizer(self._settings.algorithm, Schedule(0), self._first.space)
        self._last_read: FrozenTrial | None = None
        self._read_for: int | None = None
        # For each unfinished trial, its state and number of parameters when it was last read.
        self._unfinished: dict[int, tuple[TrialState, int]] = {}
        self._proposed: dict[int, tuple[Values, Space]] = {}
        self._sync_schedule(study, number)

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        """Each parameter's latest distribution. The dict is replaced, and never changed."""
        return self._latest.distributions

    def begin_trial(self, study: Study, number: int) -> int:
        """Make sure that the schedule covers a new trial, and return its generation."""
        if self._has_finished(number):
            self._restart(study, number)
        cycle = self._optimizer.schedule.cycle_of(number)
        if cycle is None:
            self._read_trials(study, number)
        # Workers that open a cycle together may each store a schedule. They all follow the last
        # one, since they read it again until the cycle's first generation of moves has ended.
        if cycle is None or number < cycle.first_move + cycle.slots:
            self._sync_schedule(study, number)
        self._read_for = None
        self._generations[number] = self._optimizer.schedule.generation(number)
        return self._generations[number]

    def end_trial(self, number: int) -> int | None:
        """Return the generation that a trial was given, if that happened here."""
        return self._generations.pop(number, None)

    def refresh(self, study: Study, number: int) -> None:
        """Read the study's trials, unless that has been done for this trial."""
        if self._read_for != number:
            self._read_trials(study, number)
            self._read_for = number

    def propose(self, study: Study, trial: FrozenTrial) -> Proposal:
        self.refresh(study, number := trial.number)
        self._read_for = None
        fixed = {}
        for name, value in private.fixed_params(study, trial).items():
            with suppress(KeyError, ValueError):  # Optuna reports a bad value when it is asked for.
                fixed[name] = self.distributions[name].to_internal_repr(value)
        proposal = self._optimizer.propose(number, fixed)
        self._proposed[number] = proposal.values, self._optimizer.space
        self._proposed = {n: p for n, p in self._proposed.items() if not self._has_finished(n)}
        return proposal

    def single_value(self, trial: FrozenTrial, name: str, axis: Axis) -> float:
        """Return the proposed value scaled to a new range, or a random one for a new parameter."""
        number, algorithm = trial.number, self._settings.algorithm
        if number in self._proposed:
            values, space = self._proposed[number]
            if isinstance(known := space.axes.get(name), NumberAxis):
                return axis.at(known.fraction(values[name]))
        # A first population of the user's own has a column for each parameter asked for so far.
        names = [*trial.params, name] if overrides(algorithm, "first_population") else [name]
        return axis.at(random_shares(names, number, algorithm, self._optimizer.schedule)[-1])

    @property
    def _n_read(self) -> int:
        return self._last_read.number + 1 if self._last_read else 0

    def _has_finished(self, number: int) -> bool:
        return number < self._n_read and number not in self._unfinished

    def _is_continued_by(self, trials: Sequence[FrozenTrial]) -> bool:
        """Return false if the study has been replaced or rolled back since it was last read."""
        if (known := self._last_read) is None:
            return True
        if known.number >= len(trials):
            return False
        return known.datetime_start in (None, trials[known.number].datetime_start)

    def _read_trials(self, study: Study, number: int) -> None:
        """Tell the optimiser of all that has changed since the last reading."""
        trials = private.all_trials(study)
        if not self._is_continued_by(trials):
            self._restart(study, number)
        changed = [*(trials[n] for n in self._unfinished), *trials[self._n_read :]]
        if finished := [trial for trial in changed if trial.state.is_finished()]:
            self._first.update(finished)
            self._latest.update(finished)
            self._optimizer.set_space(self._latest.space, self._first.space)
        for trial in changed:
            if trial.state.is_finished():
                self._optimizer.tell(evaluation_of(trial, study.directions))
                self._unfinished.pop(trial.number, None)
            elif self._unfinished.get(trial.number) != (seen := (trial.state, len(trial.params))):
                has_started = trial.state != TrialState.WAITING
                self._optimizer.set_pending(trial.number, values_of(trial), has_started=has_started)
                self._unfinished[trial.number] = seen
        self._last_read = trials[-1] if trials else None

    def _sync_schedule(self, study: Study, number: int) -> None:
        """Read the study's schedule, extend it to this trial, and store it if it has changed."""
        key = self._settings.schedule_key
        record = private.get_study_attr(study, key)
        stored = Schedule.from_json(record) if record else None
        self._optimizer.extend_schedule(number, self._settings.applied_to(stored))
        if self._optimizer.schedule != stored:
            private.set_study_attr(study, key, self._optimizer.schedule.to_json())


class _SeenSpace:
    """Every parameter of the finished trials, with its first or else its latest distribution.

    Optuna's intersection search space would drop a conditional parameter, or one whose range has
    changed, for good.
    """

    def __init__(self, *, latest: bool) -> None:
        self.distributions: dict[str, BaseDistribution] = {}
        self.space = Space({})
        self._sign = 1 if latest else -1
        # For each parameter, the signed number of the trial that its distribution comes from.
        self._sources: dict[str, int] = {}

    def update(self, trials: Sequence[FrozenTrial]) -> None:
        distributions = dict(self.distributions)
        for trial in trials:
            source = self._sign * trial.number
            for name, distribution in trial.distributions.items():
                is_source = source >= self._sources.get(name, source)
                if is_source and name in trial.params and not distribution.single():
                    self._sources[name], distributions[name] = source, distribution
        if distributions != self.distributions:
            self.space = Space({name: make_axis(d) for name, d in distributions.items()})
            self.distributions = distributions
