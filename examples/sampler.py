"""Minimise a function. Stop the script at any time and start it again: it goes on."""

import optuna

from optuna_swarm import BatchedSQLiteStorage, DBOSampler, EarlyStopping


def objective(trial: optuna.Trial) -> float:
    x = trial.suggest_float("x", -10, 10)
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    shape = trial.suggest_categorical("shape", ["flat", "round", "sharp"])
    return (x - 3) ** 2 + abs(rate - 0.01) + (shape != "round")


with BatchedSQLiteStorage("example.db") as storage:
    study = optuna.create_study(
        sampler=DBOSampler(n_trials=300), storage=storage, study_name="toy", load_if_exists=True
    )
    stop_when_stuck = EarlyStopping(patience=10, tolerance=1e-6)
    study.optimize(objective, n_trials=300 - len(study.trials), callbacks=[stop_when_stuck])
print(study.best_params)
