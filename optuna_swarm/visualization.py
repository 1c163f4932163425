"""Plotly figures of any study, by generation. Without generations, ten trials count as one."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.adapter.conversions import generations_of, is_feasible, make_axis
from optuna_swarm.adapter.hypervolume import Hypervolume, finite_rows, flipped, loss_table
from optuna_swarm.engine.space import NumberAxis
from optuna_swarm.reporting.figures import BLUE, GREY, figure
from optuna_swarm.reporting.tables import shown_point


def plot_convergence(
    study: Study, *, value_name: str | None = None, reference_point: Sequence[float] | None = None
) -> go.Figure:
    """Plot the best value so far, and the median of each generation.

    With several objectives, plot the hypervolume so far, and that of each generation alone. Only
    complete, feasible trials with finite values are shown.

    Args:
        study: A study from any sampler.
        value_name: The title of the vertical axis; by default "Objective value" or "Hypervolume".
        reference_point: For several objectives, the worst value of interest in each. The
            hypervolume is then in the objectives' own units. By default the point lies a tenth of
            the Pareto front's range beyond its worst values, and the hypervolume is a share of the
            box between that point and the best values.

    Returns:
        A Plotly figure. With several objectives it names the reference point, and holds it in
        full as ``layout.meta["reference_point"]``.

    Raises:
        ValueError: If ``reference_point`` is not a finite number for each of several objectives.

    Example:
        >>> import optuna, optuna_swarm
        >>> study = optuna.create_study(sampler=optuna_swarm.DESampler(population_size=5))
        >>> study.optimize(lambda trial: trial.suggest_float("x", -5, 5) ** 2, n_trials=15)
        >>> [trace.name for trace in plot_convergence(study).data]
        ["Generation's median", 'Best so far']
    """
    if len(study.directions) == 1 and reference_point is None:
        return _plot_values(study, "Objective value" if value_name is None else value_name)
    return _plot_hypervolume(study, value_name, reference_point)


def _plot_values(study: Study, value_name: str) -> go.Figure:
    best_of = max if study.direction == StudyDirection.MAXIMIZE else min
    bests: list[float] = []
    numbers, medians = [], []
    for number, trials in _generations(study).items():
        feasible = filter(is_feasible, trials)
        if values := [t.value for t in feasible if t.value is not None and math.isfinite(t.value)]:
            numbers.append(number)
            bests.append(best_of(values + bests[-1:]))
            medians.append(float(np.median(values)))
    drawn = _progress(numbers, ("Generation's median", medians), ("Best so far", bests), value_name)
    if bests and min(bests) > 0 and max(medians) > 20 * min(bests):
        drawn.update_yaxes(type="log")
    return drawn


def _plot_hypervolume(
    study: Study, value_name: str | None, reference_point: Sequence[float] | None
) -> go.Figure:
    directions = study.directions
    measure = None if reference_point is None else Hypervolume.up_to(reference_point, directions)
    tables = {n: loss_table(trials, directions) for n, trials in _generations(study).items()}
    tables = {number: table for number, table in tables.items() if finite_rows(table).any()}
    each: list[float] = []
    so_far: list[float] = []
    if tables:
        losses = np.concatenate([*tables.values()])
        measure = measure or Hypervolume.around([losses])
        each = [measure.of(table) for table in tables.values()]
        so_far = measure.history(losses)[np.cumsum([*map(len, tables.values())]) - 1].tolist()
    title = "Hypervolume" if value_name is None else value_name
    drawn = _progress([*tables], ("Generation alone", each), ("Hypervolume so far", so_far), title)
    if measure:
        point = flipped(measure.reference, directions).tolist()
        note = f"Reference point {shown_point(point)}"
        if measure.ideal is not None:
            ideal = flipped(measure.ideal, directions)
            note += f"<br>Shares of the box from there to {shown_point(ideal)}"
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": 1, "yanchor": "bottom"}
        drawn.add_annotation(text=note, align="left", showarrow=False, **place)
        drawn.update_layout(margin_t=85, meta={"reference_point": point})
    return drawn.update_yaxes(exponentformat="e")


def _progress(
    numbers: list[int], each: tuple[str, list[float]], so_far: tuple[str, list[float]], title: str
) -> go.Figure:
    """Draw two named series over the generations: one of each alone, and one of all so far."""
    curves = [
        go.Scatter(x=numbers, y=each[1], name=each[0], mode="markers", marker_color=GREY),
        go.Scatter(x=numbers, y=so_far[1], name=so_far[0], mode="lines+markers", line_color=BLUE),
    ]
    drawn = figure("Convergence", "Generation", title, curves)
    return drawn.update_xaxes(dtick=_whole_step(numbers))


def plot_diversity(study: Study) -> go.Figure:
    """Plot how widely the complete trials of each generation are spread over the search space.

    The spread is a mean over the parameters. It is about 1 for uniform random trials, and 0 if all
    trials are the same.

    Args:
        study: A study from any sampler.

    Returns:
        A Plotly figure.

    Example:
        >>> import optuna, optuna_swarm
        >>> study = optuna.create_study(sampler=optuna_swarm.DESampler(population_size=5))
        >>> study.optimize(lambda trial: trial.suggest_float("x", -5, 5) ** 2, n_trials=15)
        >>> plot_diversity(study).data[0].x
        (0, 1, 2)
    """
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
    return drawn.update_xaxes(dtick=_whole_step([*spreads])).update_yaxes(rangemode="tozero")


def _whole_step(generations: list[int]) -> int | None:
    """Plotly would mark half generations on a short axis."""
    return 1 if not generations or generations[-1] - generations[0] < 10 else None


def _spread(distribution: BaseDistribution, values: list[float]) -> float:
    """Return the standard deviation of a parameter, relative to that of uniform values."""
    if isinstance(axis := make_axis(distribution), NumberAxis):
        return float(np.std([axis.fraction(value) for value in values], ddof=1) * math.sqrt(12))
    n, n_choices = len(values), axis.size
    unlike = 1 - sum(count * (count - 1) for count in Counter(values).values()) / (n * (n - 1))
    return math.sqrt(unlike / (1 - 1 / n_choices))


def _generations(study: Study) -> dict[int, list[FrozenTrial]]:
    generations, trials = defaultdict(list), study.get_trials(deepcopy=False)
    for trial, number in zip(trials, generations_of(trials), strict=True):
        if trial.state == TrialState.COMPLETE:
            generations[number].append(trial)
    return dict(sorted(generations.items()))


class DashboardPlot:
    """A callback that keeps the convergence plot in optuna-dashboard up to date.

    The last trials may fall between two redraws, so call :meth:`update` when the study ends.

    Args:
        seconds: The shortest time between two redraws.
        value_name: The title of the vertical axis; by default "Objective value" or "Hypervolume".
        reference_point: For several objectives, the hypervolume's reference point. By default it
            follows the Pareto front, so earlier generations may be redrawn at other heights.

    Example:
        >>> plot = DashboardPlot()
        >>> import optuna, optuna_swarm
        >>> study = optuna.create_study(sampler=optuna_swarm.DESampler(population_size=5))
        >>> study.optimize(lambda trial: trial.suggest_float("x", -5, 5) ** 2, n_trials=15,
        ...                callbacks=[plot])
        >>> plot.update(study)
    """

    def __init__(
        self,
        seconds: float = 2.0,
        *,
        value_name: str | None = None,
        reference_point: Sequence[float] | None = None,
    ) -> None:
        self.seconds, self.value_name, self.reference_point = seconds, value_name, reference_point
        self._due = -math.inf

    def __call__(self, study: Study, trial: FrozenTrial | None = None) -> None:
        """Redraw the plot if that is due. Optuna calls this after each trial.

        Args:
            study: The study that is being optimised.
            trial: The trial that has just finished. It is not used.
        """
        if time.monotonic() >= self._due:
            self.update(study)

    def update(self, study: Study) -> None:
        """Redraw the plot now, and store it in the study for the dashboard to show.

        Args:
            study: A study from any sampler.
        """
        from optuna_dashboard import save_plotly_graph_object

        drawn = plot_convergence(
            study, value_name=self.value_name, reference_point=self.reference_point
        )
        save_plotly_graph_object(study, drawn, graph_object_id="convergence")
        self._due = time.monotonic() + self.seconds
