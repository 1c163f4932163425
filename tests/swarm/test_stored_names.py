"""What studies and comparisons store of a sampler. The strings are those of release 0.2.0."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import optuna
import pandas as pd
import pytest

import optuna_swarm
from optuna_swarm import SAMPLERS, Algorithm, NGOSampler, SwarmSampler, compare, sampler_identity
from optuna_swarm.algorithms import woa

RELEASED = {
    "dbo": ("DBOSampler", "DungBeetles", "light_weight=0.3, deflection=0.1, theft_scale=0.5"),
    "ngo": (
        "NGOSampler",
        "Goshawks",
        "chase_radius=0.02, latin_hypercube=False, perturbation=False, shrinking=False",
    ),
    "woa": ("WOASampler", "Whales", "spiral_shape=1.0"),
    "cwoa": ("CulturalWOASampler", "CulturalWhales", "spiral_shape=1.0, acceptance_rate=0.3"),
    "acode": (
        "ACODESampler",
        "AdaptiveEvolution",
        "mutation_factor=(0.9, 0.4), crossover_rate=(0.3, 0.9), restart_after=20",
    ),
    "pso": (
        "PSOSampler",
        "Particles",
        "inertia=0.7298, cognitive_weight=1.49618, social_weight=1.49618",
    ),
    "gwo": ("GWOSampler", "Wolves", ""),
    "ga": ("GASampler", "Genetic", "crossover_rate=0.4, mutation_rate=0.05"),
    "de": ("DESampler", "DifferentialEvolution", "mutation_factor=0.5, crossover_rate=0.9"),
}


class Plain(Algorithm):
    def __init__(self, rate):
        self.rate = rate

    def propose(self, slot, draws):
        return draws.point()


@dataclass
class Declared(Plain):
    rate: float


class Described(Plain):
    def __repr__(self):
        return "my rule"


class Humpbacks(woa.Whales):
    pass


def schedule_key(sampler):
    study = optuna.create_study(sampler=sampler)
    study.ask()
    (key,) = study._storage.get_study_system_attrs(study._study_id)
    return key


@pytest.mark.parametrize("name", RELEASED)
def test_stored_names_survive_a_rename_and_a_new_repr(name, monkeypatch):
    sampler = SAMPLERS[name](variant="published", n_trials=50, seed=1)
    kinds = {kind: kind.__name__ for kind in (type(sampler), type(sampler._settings.algorithm))}
    try:
        for kind in kinds:
            kind.__name__ = kind.__qualname__ = "Renamed"
            monkeypatch.setattr(kind, "__repr__", lambda self: "changed")
        identity, key = sampler_identity(sampler), schedule_key(sampler)
    finally:
        for kind, original in kinds.items():
            kind.__name__ = kind.__qualname__ = original
    sampler_tag, algorithm_tag, constants = RELEASED[name]
    assert key == f"optuna_swarm:{algorithm_tag}:published"
    assert identity == (
        f"{sampler_tag}(algorithm={algorithm_tag}({constants}), variant='published', "
        "n_trials=50, population_size=None, seed=1)"
    )


@pytest.mark.parametrize(
    ("algorithm", "description"),
    [
        (Plain(0.5), "Plain(rate=0.5)"),
        (Declared(0.5), "Declared(rate=0.5)"),
        (Described(0.5), "my rule"),
        (Humpbacks(spiral_shape=1.0), "Humpbacks(spiral_shape=1.0)"),
    ],
)
def test_a_users_algorithm_is_known_by_its_class_name(algorithm, description):
    sampler = SwarmSampler(algorithm)
    assert schedule_key(sampler) == f"optuna_swarm:{type(algorithm).__name__}:guided"
    assert sampler_identity(sampler) == (
        f"SwarmSampler(algorithm={description}, variant='guided', n_trials=None, "
        "population_size=None, seed=None)"
    )


def test_a_subclass_is_not_taken_for_ours_even_under_our_name():
    class Whales(woa.Whales):
        pass

    class WOASampler(optuna_swarm.WOASampler):
        pass

    assert schedule_key(SwarmSampler(Whales(spiral_shape=1.0))) != "optuna_swarm:Whales:guided"
    assert sampler_identity(WOASampler()) != sampler_identity(optuna_swarm.WOASampler())


class Bowl:
    fingerprint = "bowl"

    def __call__(self, trial):
        return (trial.suggest_float("x", -5, 5) - 1) ** 2 + trial.suggest_int("k", 0, 9)


def test_a_released_comparison_resumes(tmp_path):
    out = shutil.copytree(Path(__file__).parent / "stored" / "comparison_0.2.0", tmp_path / "out")
    before = pd.read_csv(out / "results.csv")
    samplers = [NGOSampler(variant="unbiased", chase_radius=0.05)]
    after = compare(Bowl(), samplers, n_trials=12, seeds=2, n_jobs=1, out=out).results
    # The stored time shows that the run was not repeated.
    assert after["seconds"][0] == pytest.approx(before["seconds"][0], rel=1e-9)
    anew = compare(Bowl(), samplers, n_trials=12, seeds=1, n_jobs=1).results
    assert anew["validation"].tolist() == pytest.approx(before["validation"].tolist())
    with pytest.raises(ValueError, match="new name"):
        compare(Bowl(), [NGOSampler(variant="unbiased")], n_trials=12, seeds=1, n_jobs=1, out=out)
