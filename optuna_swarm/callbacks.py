"""Callbacks for ``study.optimize``."""

from __future__ import annotations

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.algorithms.base import Score
from optuna_swarm.results import generation_of, score_of


class EarlyStopping:
    """Stops a study whose best value has not gained over ``tolerance`` in ``patience`` generations.

    It reads everything from the study, so the count carries on after a resume. A generation counts
    once the next has begun. Under constraints, a gain is a lower violation until a trial is
    feasible. With a sampler that has no generations, ten trials count as one.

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
        self._let_through: tuple[str, object] | None = None

    def __call__(self, study: Study, trial: FrozenTrial) -> None:
        # The answer turns only when a generation begins, which spares most calls a full pass.
        generation = study.study_name, generation_of(trial)
        if generation != self._let_through:
            if self.is_due(study):
                study.stop()
            else:
                self._let_through = generation

    def is_due(self, study: Study) -> bool:
        """Whether the study should stop, for loops that use ``ask`` and ``tell``."""
        best: Score | None = None
        generation, generations_since_gain = None, 0
        for trial in study.get_trials(deepcopy=False):
            if not trial.state.is_finished():
                continue
            generations_since_gain += generation_of(trial) != generation
            generation = generation_of(trial)
            if trial.state == TrialState.COMPLETE:
                score = score_of(trial, study.direction)
                if best is None or (score[0], score[1] + self.tolerance) < best[:2]:
                    best, generations_since_gain = score, 0
        return best is not None and generations_since_gain > self.patience
