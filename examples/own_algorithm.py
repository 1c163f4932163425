"""A new optimiser needs only its update rule. This one is a variation on Jaya."""

import numpy as np
import optuna

from optuna_swarm import Algorithm, Draws, SwarmSampler


class Jaya(Algorithm):
    """Each member moves towards the best and away from the worst, and stays if it gains."""

    def move(self, slot: int | np.ndarray, draws: Draws) -> np.ndarray:
        population = self.previous
        x, worst = population.points[slot], population.points[population.worst()]
        return x + draws.vector() * (self.leader - x) - draws.vector() * (worst - x) / 2


def objective(trial: optuna.Trial) -> float:
    x, y = trial.suggest_float("x", -5, 5), trial.suggest_int("y", -10, 10)
    return (x - 2) ** 2 + (y + 3) ** 2


if __name__ == "__main__":
    study = optuna.create_study(
        sampler=SwarmSampler(Jaya(), n_trials=200, seed=0),
        storage="sqlite:///jaya.db",
        study_name="jaya",
        load_if_exists=True,
    )
    study.optimize(objective, n_trials=200 - len(study.trials))
    print(study.best_params)
