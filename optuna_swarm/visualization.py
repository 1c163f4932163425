"""Plotly figures of any study, by generation. Without generations, ten trials count as one."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import plotly.graph_objects as go
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.reporting.figures import BLUE, GREY, figure
from optuna_swarm.results import generation_of, score_of
from optuna_swarm.space import NumberAxis, make_axis


def plot_convergence(study: Study, *, value_name: str = "Objective value") -> go.Figure:
    """The best value so far and each generation's median. Infeasible trials are left out."""
    best_of = max if study.direction == StudyDirection.MAXIMIZE else min
    bests: list[float] = []
    numbers, medians = [], []
    for number, trials in _generations(study).items():
        feasible = (t for t in trials if not score_of(t, study.direction)[0])
        if values := [t.value for t in feasible if t.value is not None and math.isfinite(t.value)]:
            numbers.append(number)
            bests.append(best_of(values + bests[-1:]))
            medians.append(float(np.median(values)))
    curves = [
        go.Scatter(
            x=numbers, y=medians, name="Generation's median", mode="markers", marker_color=GREY
        ),
        go.Scatter(x=numbers, y=bests, name="Best so far", mode="lines+markers", line_color=BLUE),
    ]
    drawn = figure("Convergence", "Generation", value_name, curves)
    if bests and min(bests) > 0 and max(medians) > 20 * min(bests):
        drawn.update_yaxes(type="log")
    return drawn


def plot_diversity(study: Study) -> go.Figure:
    """How far each generation's trials are spread: about 1 if uniformly, 0 if all are the same."""
    spreads = {}
    for number, trials in _generations(study).items():
        columns: dict[tuple[str, BaseDistribution], list[Any]] = defaultdict(list)
        for trial in trials:
            for name, distribution in trial.distributions.items():
                columns[name, distribution].append(
                    distribution.to_internal_repr(trial.params[name])
                )
        parts = [_spread(d, v) for (_, d), v in columns.items() if len(v) > 1 and not d.single()]
        if parts:
            spreads[number] = float(np.mean(parts))
    curve = go.Scatter(x=[*spreads], y=[*spreads.values()], mode="lines+markers", line_color=BLUE)
    drawn = figure("Population diversity", "Generation", "Spread (uniform = 1)", [curve])
    return drawn.update_yaxes(rangemode="tozero")


def _spread(distribution: BaseDistribution, values: list[float]) -> float:
    if isinstance(axis := make_axis(distribution), NumberAxis):
        return float(np.std([axis.fraction(value) for value in values], ddof=1) * math.sqrt(12))
    n, n_choices = len(values), len(vars(distribution)["choices"])
    unlike = 1 - sum(count * (count - 1) for count in Counter(values).values()) / (n * (n - 1))
    return math.sqrt(unlike / (1 - 1 / n_choices))


def _generations(study: Study) -> dict[int, list[FrozenTrial]]:
    generations = defaultdict(list)
    for trial in study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,)):
        generations[generation_of(trial)].append(trial)
    return dict(sorted(generations.items()))


class DashboardPlot:
    """A callback that keeps the convergence plot in optuna-dashboard up to date.

    It redraws at most every ``seconds``, so call :meth:`update` once more when the study ends.
    """

    def __init__(self, seconds: float = 2.0, *, value_name: str = "Objective value") -> None:
        self.seconds, self.value_name = seconds, value_name
        self._due = -math.inf

    def __call__(self, study: Study, trial: FrozenTrial | None = None) -> None:
        if time.monotonic() >= self._due:
            self.update(study)

    def update(self, study: Study) -> None:
        from optuna_dashboard import save_plotly_graph_object

        drawn = plot_convergence(study, value_name=self.value_name)
        save_plotly_graph_object(study, drawn, graph_object_id="convergence")
        self._due = time.monotonic() + self.seconds
