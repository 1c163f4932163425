"""Small studies for the tests of the batched storage."""

import optuna


def stock(path):
    return optuna.load_study(study_name="s", storage=f"sqlite:///{path}")


def create(storage, name="s", **options):
    sampler = optuna.samplers.RandomSampler(seed=0)
    return optuna.create_study(
        storage=storage, study_name=name, sampler=sampler, load_if_exists=True, **options
    )


def plain(trial):
    return trial.suggest_float("x", 0, 1)


def contents(study):
    fields = "number state values params distributions user_attrs system_attrs intermediate_values"
    return [[getattr(trial, field) for field in fields.split()] for trial in study.trials]
