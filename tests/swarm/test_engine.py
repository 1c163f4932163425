"""The engine alone, driven by a plain ask-and-tell loop."""

import subprocess
import sys

import optuna
import pytest

from optuna_swarm import make_sampler
from optuna_swarm.algorithms.base import with_variant
from optuna_swarm.algorithms.dbo import DungBeetles
from optuna_swarm.engine.evaluation import Evaluation, make_score
from optuna_swarm.engine.optimizer import Optimizer
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.engine.space import ChoiceAxis, NumberAxis, Space
from tests.environment import ROOT

WITHOUT_OPTUNA = """
import sys
sys.modules["optuna"] = None  # Importing it now raises an error.

from optuna_swarm.algorithms.base import with_variant
from optuna_swarm.algorithms.woa import Whales
from optuna_swarm.engine.evaluation import Evaluation, make_score
from optuna_swarm.engine.optimizer import Optimizer
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.engine.space import NumberAxis, Space

space = Space({name: NumberAxis(-5, 5) for name in "xyz"})
algorithm = with_variant(Whales(spiral_shape=1.0), "guided")
optimizer = Optimizer(algorithm, Schedule(seed=0, n_trials=80), space)
losses = []
for number in range(80):
    values = optimizer.ask(number).values
    losses.append(sum((value - 1.7) ** 2 for value in values.values()))
    optimizer.tell(Evaluation(number, values, make_score(losses[-1])))
print(min(losses))
"""


def loss(x, depth, kind):
    return (x - 1.7) ** 2 + abs(depth - 9) + kind


def new_optimizer(variant):
    algorithm = DungBeetles(light_weight=0.3, deflection=0.1, theft_scale=0.5)
    axes = {"x": NumberAxis(-5, 5), "depth": NumberAxis(1, 64, 1, log=True), "kind": ChoiceAxis(3)}
    return Optimizer(with_variant(algorithm, variant), Schedule(seed=4, n_trials=40), Space(axes))


def evaluate(number, proposal):
    score = make_score(loss(**proposal.values))
    return Evaluation(number, proposal.values, score, unrounded=proposal.unrounded)


def test_the_engine_minimises_where_optuna_cannot_be_imported():
    command = [sys.executable, "-c", WITHOUT_OPTUNA]
    assert float(subprocess.check_output(command, cwd=ROOT, text=True)) < 0.01


@pytest.mark.parametrize("variant", ["published", "unbiased", "guided"])
def test_a_loop_takes_the_steps_of_a_study(variant):
    def objective(trial):
        x, depth = trial.suggest_float("x", -5, 5), trial.suggest_int("depth", 1, 64, log=True)
        return loss(x, depth, trial.suggest_categorical("kind", [0, 1, 2]))

    study = optuna.create_study(sampler=make_sampler("dbo", variant=variant, n_trials=40, seed=4))
    study.optimize(objective, 60)
    optimizer = new_optimizer(variant)
    for trial in study.trials:
        proposal = optimizer.ask(trial.number)
        assert proposal.values == trial.params
        optimizer.tell(evaluate(trial.number, proposal))


def test_late_and_repeated_results_leave_the_state_that_timely_ones_do():
    late, timely = new_optimizer("unbiased"), new_optimizer("unbiased")
    evaluations = []
    for number in range(24):
        evaluations.append(evaluate(number, late.ask(number)))
        if number % 5 != 4:
            late.tell(evaluations[-1])
    for evaluation in reversed(evaluations):
        late.tell(evaluation)
    timely.schedule = late.schedule
    for evaluation in evaluations:
        timely.tell(evaluation)
    assert [late.ask(n) for n in range(24, 32)] == [timely.ask(n) for n in range(24, 32)]
