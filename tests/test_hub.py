import optuna
import optunahub

from optuna_swarm import SAMPLERS
from tests.environment import ROOT


def test_the_registry_folder_offers_every_sampler():
    module = optunahub.load_local_module("samplers/swarm", registry_root=str(ROOT / "hub"))
    assert {getattr(module, name) for name in module.__all__} == set(SAMPLERS.values())
    study = optuna.create_study(sampler=module.DBOSampler(seed=0))
    study.optimize(lambda trial: (trial.suggest_float("x", -10, 10) - 3) ** 2, n_trials=60)
    assert study.best_value < 0.01
