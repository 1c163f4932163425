"""Callbacks for ``study.optimize``."""

from datetime import datetime
from typing import NamedTuple

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.adapter.conversions import generation_of, generations_of, score_of
from optuna_swarm.adapter.hypervolume import front_of, has_grown, loss_table
from optuna_swarm.algorithms.base import Score
from optuna_swarm.algorithms.draws import Array

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


class _KnownFront(NamedTuple):
    """The front of a study's first finished trials, and what identifies those trials."""

    n_trials: int
    mark: tuple[str, int, datetime | None]
    front: Array


class EarlyStopping:
    """A callback for ``study.optimize`` that stops a study once its best value or front stalls.

    It reads everything from the study, so the count carries on after a resume. A generation counts
    once the next has begun, unless all of its trials failed. Under constraints, a gain is a lower
    violation until a trial is feasible. With a sampler that has no generations, ten trials count
    as one.

    With several objectives, a gain is a growth of the Pareto front's hypervolume. The study stops
    once the last ``patience`` generations together have added no more than ``tolerance``.

    Args:
        patience: The number of generations without a gain after which the study stops.
        tolerance: An improvement counts as a gain only if it is larger than this. With several
            objectives it is a volume, on a scale on which the present front spans 0 to 1 in each
            objective and the reference point is at 2. Try 0.01: at 0, every new point on the front
            is a gain.

    Raises:
        ValueError: If ``patience`` is below 1, or ``tolerance`` is negative.

    Example:
        >>> import optuna, optuna_swarm
        >>> study = optuna.create_study(sampler=optuna_swarm.DBOSampler(population_size=5))
        >>> study.optimize(lambda trial: 0 * trial.suggest_float("x", 0, 1), n_trials=100,
        ...                callbacks=[EarlyStopping(patience=3)])
        >>> len(study.trials)  # the first generation, three without gain, and one trial more
        21
    """

    def __init__(self, patience: int = 10, tolerance: float = 0.0) -> None:
        if not patience >= 1:
            raise ValueError(f"patience must be at least 1, got {patience!r}.")
        if not tolerance >= 0:
            raise ValueError(f"tolerance must be at least 0, got {tolerance!r}.")
        self.patience = patience
        self.tolerance = tolerance
        self._checked: tuple[str, object] | None = None
        self._known: _KnownFront | None = None

    def __call__(self, study: Study, trial: FrozenTrial) -> None:
        """Stop the study if that is due. Optuna calls this after each trial.

        Args:
            study: The study that is being optimised.
            trial: The trial that has just finished.
        """
        # Stopping can become due only when a generation begins, so one check in each is enough.
        generation = study.study_name, generation_of(trial)
        if generation != self._checked:
            if self.is_due(study):
                study.stop()
            else:
                self._checked = generation

    def is_due(self, study: Study) -> bool:
        """Check whether to stop, in a loop that uses ``ask`` and ``tell``.

        Args:
            study: A study with one or several objectives.

        Returns:
            Whether ``patience`` generations have passed without a gain.
        """
        trials = study.get_trials(deepcopy=False, states=_FINISHED)
        # A failure says nothing of a stall. The last trial stays, to show which generation is on.
        trials = [t for t in trials[:-1] if t.state != TrialState.FAIL] + trials[-1:]
        generations = generations_of(trials)
        if len(study.directions) > 1:
            starts = _last_generations(generations, self.patience + 1)
            if starts[-1] and len(earlier := self._front(study, trials[: starts[-1]])):
                recent = loss_table(trials[starts[-1] :], study.directions)
                # An unbroken study is checked after a generation's first trial. A gain that it saw
                # then must also hold for a study that is resumed later in that generation.
                ends = {starts[0] - starts[-1] + 1, len(recent)}
                fronts = (front_of(earlier, recent[:end]) for end in ends)
                return not any(has_grown(earlier, front, self.tolerance) for front in fronts)
        # Until there is a front, several objectives go by their scores too, as by the violation.
        best: Score | None = None
        previous, generations_since_gain = None, 0
        for trial, generation in zip(trials, generations, strict=True):
            generations_since_gain += generation != previous
            previous = generation
            if trial.state == TrialState.COMPLETE:
                score = score_of(trial, study.directions)
                if best is None or (score[0], score[1] + self.tolerance) < best[:2]:
                    best, generations_since_gain = score, 0
        return best is not None and generations_since_gain > self.patience

    def _front(self, study: Study, trials: list[FrozenTrial]) -> Array:
        """Return the front of a study's first finished trials, reading only the new ones."""

        def mark(n_trials: int) -> tuple[str, int, datetime | None]:
            last = trials[n_trials - 1]
            return study.study_name, last.number, last.datetime_complete

        known, n_read, fronts = self._known, 0, []
        # A trial that has finished late shifts those after it, so that the mark differs.
        if known and known.n_trials <= len(trials) and known.mark == mark(known.n_trials):
            n_read, fronts = known.n_trials, [known.front]
        front = front_of(*fronts, loss_table(trials[n_read:], study.directions))
        self._known = _KnownFront(len(trials), mark(len(trials)), front)
        return front


def _last_generations(generations: list[int], count: int) -> list[int]:
    """Return where up to ``count`` generations start among the trials, from the last backwards."""
    starts = []
    for place in range(len(generations) - 1, 0, -1):
        if generations[place] != generations[place - 1]:
            starts.append(place)
            if len(starts) >= count:
                return starts
    return [*starts, 0]
