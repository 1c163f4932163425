"""Callbacks for ``study.optimize``."""

from __future__ import annotations

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.adapter.conversions import generation_of, score_of
from optuna_swarm.algorithms.base import Score


class EarlyStopping:
    """A callback for ``study.optimize`` that stops a study once its best value stalls.

    It reads everything from the study, so the count carries on after a resume. A generation counts
    once the next has begun. Under constraints, a gain is a lower violation until a trial is
    feasible. With a sampler that has no generations, ten trials count as one.

    Args:
        patience: The number of generations without a gain after which the study stops.
        tolerance: An improvement counts as a gain only if it is larger than this.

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
            study: A study with one objective.

        Returns:
            Whether ``patience`` generations have passed without a gain.
        """
        best: Score | None = None
        generation, generations_since_gain = None, 0
        for trial in study.get_trials(deepcopy=False):
            if not trial.state.is_finished():
                continue
            generations_since_gain += generation_of(trial) != generation
            generation = generation_of(trial)
            if trial.state == TrialState.COMPLETE:
                score = score_of(trial, study.directions)
                if best is None or (score[0], score[1] + self.tolerance) < best[:2]:
                    best, generations_since_gain = score, 0
        return best is not None and generations_since_gain > self.patience
