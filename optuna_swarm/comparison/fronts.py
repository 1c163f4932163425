"""Scoring the runs of a comparison with several objectives, all by one hypervolume."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from optuna.study import StudyDirection

from optuna_swarm.adapter.hypervolume import Hypervolume, flipped
from optuna_swarm.comparison.runs import RunResult, Steps


class ScoredRuns(NamedTuple):
    """Runs with their curves, and the points that :class:`Comparison` describes."""

    runs: list[RunResult]
    reference_point: tuple[float, ...] | None = None
    ideal_point: tuple[float, ...] | None = None


def score_fronts(
    results: list[RunResult], directions: Sequence[StudyDirection], given: Hypervolume | None
) -> ScoredRuns:
    """Give each run its curve. Without a ``given`` measure, one is derived from all runs."""
    if not any(result.front for result in results):
        raise ValueError(
            f"No run has a feasible trial with {len(directions)} finite values, so there is "
            "nothing to compare."
        )
    measure = given or Hypervolume.around([result.losses for result in results])
    reference, ideal = (
        None if corner is None else tuple(flipped(corner, directions).tolist())
        for corner in (measure.reference, measure.ideal)
    )
    runs = [replace(result, steps=Steps.of(measure.history(result.losses))) for result in results]
    return ScoredRuns(runs, reference, ideal)
