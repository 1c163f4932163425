"""The hypervolume, and the plots and early stopping that go by it."""

import math
import subprocess
import sys

import numpy as np
import optuna
import pytest
from numpy.testing import assert_allclose
from optuna.trial import TrialState, create_trial
from optuna.visualization._hypervolume_history import _get_hypervolume_history_info

from optuna_swarm import DBOSampler, DESampler, EarlyStopping, callbacks
from optuna_swarm.adapter.hypervolume import Hypervolume
from optuna_swarm.visualization import plot_convergence, plot_diversity
from tests.environment import ROOT

MIXED = ["minimize", "maximize", "maximize", "minimize"]
LINE = np.array([[x, 1 - x] for x in np.linspace(0, 1, 5)])


def add(study, generation, points):
    for point in points:
        study.add_trial(
            create_trial(values=list(map(float, point)), user_attrs={"generation": generation})
        )


def study_of(generations, directions=("minimize", "minimize")):
    study = optuna.create_study(directions=directions)
    for number, points in enumerate(generations):
        add(study, number, points)
    return study


def first_due(generations, **options):
    """Return the generation in which the study stops. A new callback must always agree."""
    study = study_of([], ["minimize"] * len(generations[0][0]))
    stop = EarlyStopping(**options)
    for number, points in enumerate(generations):
        for point in points:
            add(study, number, [point])
            is_due = stop.is_due(study)
            assert is_due == EarlyStopping(**options).is_due(study)
            if is_due:
                return number
    return None


def trade_off(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    return 1000 * x, x**0.5 - y


def test_a_hypervolume_by_hand():
    study = study_of([[(2, 2)], [(1, 1), (3, 4)], [(3, 1)]], MIXED[:2])
    each, so_far = plot_convergence(study, reference_point=[4, 0]).data
    assert_allclose(each.y, [4, 6, 1])
    assert_allclose(so_far.y, [4, 7, 7])
    drawn = plot_convergence(study)
    assert_allclose(drawn.layout.meta["reference_point"], [3.2, 0.7])
    assert "(3.2, 0.7)" in drawn.layout.annotations[0].text
    assert drawn.layout.yaxis.title.text == "Hypervolume"
    assert drawn.data[1].y[-1] == pytest.approx((0.3 + 1.3 + 0.2 * 3.3) / (2.2 * 3.3))


@pytest.mark.parametrize("n_objectives", [2, 3, 4])
@pytest.mark.parametrize("step", [None, 0.25])
def test_the_plot_equals_optunas_history(n_objectives, step):
    def objective(trial):
        values = [trial.suggest_float(name, 0, 1, step=step) for name in "abcd"[:n_objectives]]
        trial.set_constraint("limit", values[1] - values[0] - 0.5)
        if trial.number % 7 == 0:
            raise optuna.TrialPruned if trial.number % 2 else ArithmeticError
        return values

    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(directions=MIXED[:n_objectives], sampler=sampler)
    study.optimize(objective, 80, catch=[ArithmeticError])
    point = [0.9, 0.1, -1, 2][:n_objectives]
    theirs = _get_hypervolume_history_info(study, np.array(point))
    by_generation = {n // 10: v for n, v in zip(theirs.trial_numbers, theirs.values, strict=True)}
    ours = plot_convergence(study, reference_point=point).data[1]
    assert_allclose(ours.y, list(by_generation.values()))
    assert plot_diversity(study).data[0].x == ours.x


def test_scales_and_infinite_trials_do_not_matter():
    generations = np.random.default_rng(0).random((6, 8, 3))
    plain = plot_convergence(study_of(generations, MIXED[:3]))
    study = study_of(generations * [1e-200, 1e200, 1] + [0, 0, 1e3], MIXED[:3])
    add(study, 5, [(-math.inf, 0, 0), (sys.float_info.max, -sys.float_info.max, 0)])
    for ours, expected in zip(plot_convergence(study).data, plain.data, strict=True):
        assert_allclose(ours.y, expected.y)


@pytest.mark.parametrize("generations", [[[(0, 0)]], [[(5, 1), (5, 1)]], [[(3, 1)], [(1, 1)]]])
def test_a_front_of_one_point_fills_its_box(generations):
    assert plot_convergence(study_of(generations)).data[1].y[-1] == pytest.approx(1)


def test_plots_of_nothing_and_bad_reference_points():
    assert not plot_convergence(study_of([])).data[1].x
    assert plot_convergence(study_of([LINE]), reference_point=[-1, -1]).data[1].y == (0,)
    for point in ([1], [1, math.nan], "ab", 3):
        with pytest.raises(ValueError, match="2 finite numbers"):
            plot_convergence(study_of([]), reference_point=point)
    with pytest.raises(ValueError, match="only to several"):
        plot_convergence(optuna.create_study(), reference_point=[1])


def test_equal_fronts_tie_exactly():
    rng = np.random.default_rng(0)
    losses = rng.dirichlet([1, 1, 1], 50)
    measure = Hypervolume.around([losses])
    assert len({measure.history(rng.permutation(losses))[-1] for _ in range(5)}) == 1


def test_moocore_is_imported_only_when_needed():
    script = (
        "import sys\nfrom optuna_swarm import DBOSampler, EarlyStopping\n"
        "assert 'moocore' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_the_tolerance_is_a_volume_on_the_scale_of_the_front():
    ends, middle = [(0, 1000), (1, 0)], [(0.5, 500)]  # The middle adds a quarter.
    generations = [ends, middle, *[ends] * 5]
    assert first_due(generations, patience=2, tolerance=0.26) == 3
    assert first_due(generations, patience=2, tolerance=0.24) == 4
    assert first_due(generations, patience=2) == 4


IMPROVING = {
    "after a very poor start": [LINE * 1e9 + 1e9, *(LINE - 0.01 * g for g in range(12))],
    "by orders of magnitude": [(LINE + 1) * 10.0**-g for g in range(13)],
    "beside an outlier": [[(-0.001, 1e9), *(LINE - [0, 0.01 * g])] for g in range(13)],
    "at one end": [[*LINE, (1 + 0.01 * g, -0.01 * g)] for g in range(13)],
    "at a corner of four": [[*(1 - np.eye(4)), (-0.01 * g, 1, 1, 1)] for g in range(13)],
    "as one point": [[(1e6 - g, 5)] for g in range(13)],
}


@pytest.mark.parametrize("name", IMPROVING)
def test_a_study_stops_only_once_its_front_has_stalled(name):
    generations = IMPROVING[name] + IMPROVING[name][-1:] * 6
    assert first_due(generations, patience=3, tolerance=0.005) == 16


def test_tiny_gains_are_a_stall():
    assert first_due([LINE - 1e-6 * g for g in range(9)], patience=3, tolerance=1e-3) == 4


def test_a_lower_violation_is_a_gain_until_a_trial_is_feasible():
    def objective(trial):
        trial.set_constraint("limit", max(40 - trial.number, 1))
        return trade_off(trial)

    study = optuna.create_study(directions=MIXED[:2], sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 200, callbacks=[EarlyStopping(patience=2)])
    assert len(study.trials) == 61


def test_a_trial_that_finishes_late_is_counted():
    study, stop = study_of([LINE]), EarlyStopping(patience=2)
    late = study.ask()
    late.set_user_attr("generation", 0)
    for generation in range(1, 5):
        add(study, generation, LINE - (generation == 4))
    assert not stop.is_due(study)
    study.tell(late, [-5, -5])
    assert stop.is_due(study)
    assert not stop.is_due(study_of([LINE - g for g in range(9)]))


@pytest.mark.parametrize("sampler", [DBOSampler, DESampler])
def test_a_resumed_study_stops_where_an_unbroken_one_does(sampler):
    lengths = []
    for chunk in (1000, 7):
        study = optuna.create_study(directions=MIXED[:2], sampler=sampler(seed=0))
        while len(study.trials) % chunk == 0 and len(study.trials) < min(lengths, default=1):
            study.optimize(trade_off, chunk, callbacks=[EarlyStopping(3, tolerance=0.02)])
        lengths.append(len(study.get_trials(states=[TrialState.COMPLETE])))
    assert 20 < lengths[0] == lengths[1] < 1000


def test_a_check_reads_only_recent_trials(monkeypatch):
    study, stop = study_of([LINE - g for g in range(50)]), EarlyStopping(patience=3)
    stop.is_due(study)
    add(study, 50, LINE)
    sizes, read = [], callbacks.loss_table
    monkeypatch.setattr(callbacks, "loss_table", lambda t, d: sizes.append(len(t)) or read(t, d))
    stop.is_due(study)
    assert sum(sizes) == 5 * len(LINE)
