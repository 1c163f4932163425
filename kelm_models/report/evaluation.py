"""How a model's predictions compare with the actual targets, and with the baselines'."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Rows
from kelm_models.features.split_data import SplitData
from kelm_models.features.splits import copies
from kelm_models.metrics import METRICS, Metric, Outcomes, metric_named
from kelm_models.report.scoring import interval_metrics, outcomes_of, stretches_of
from kelm_models.report.summary import FEW_OF_A_CLASS

_RESAMPLES = 200
_MOST_RESAMPLED_ROWS = 10_000
# Classes are unequal if the commonest has this many times the rows of the rarest.
_UNEQUAL = 2


def with_predictions(data: SplitData, results: pd.DataFrame) -> tuple[SplitData, pd.DataFrame]:
    """The data and the test rows' results, without the test rows that got no prediction."""
    is_predicted = results["prediction"].notna().to_numpy()
    return replace(data, test=data.test[is_predicted]), results[is_predicted]


def has_unequal_classes(data: SplitData) -> bool:
    counts = pd.Series(data.y).value_counts() if data.dataset.classifies else None
    return counts is not None and bool(counts.max() >= _UNEQUAL * counts.min())


def held_out_metrics(
    data: SplitData, results: pd.DataFrame, baselines: Mapping[str, Outcomes], metric: Metric
) -> dict[str, Any]:
    """The parts of ``metrics.json`` that the test rows give."""
    own = outcomes_of(data.y[data.test], results)
    return (
        model_metrics(data, results)
        | {
            "baselines": {name: outcomes.scores() for name, outcomes in baselines.items()},
            "lead": _lead(data, own, baselines, metric),
        }
        | _breakdowns(data, results, own, baselines)
    )


def _breakdowns(
    data: SplitData, results: pd.DataFrame, own: Outcomes, baselines: Mapping[str, Outcomes]
) -> dict[str, Any]:
    """A forecast's figures for each step, and for each of several series."""
    if data.steps is None:
        return {}
    dataset, actual = data.dataset, data.y[data.test]
    keys = {"by_step": data.steps[data.test]}
    if dataset.timeline.series:
        keys["by_series"] = dataset.timeline.labels(dataset.values)[data.rows[data.test]]

    def figures(rows: Rows) -> dict[str, Any]:
        found = {"rows": len(rows), **own.scores(rows)}
        found |= {} if dataset.classifies else interval_metrics(actual[rows], results.iloc[rows])
        return found | {"baselines": {name: one.scores(rows) for name, one in baselines.items()}}

    return {
        name: {
            dataset.series_names.get(key, str(key)): figures(rows)
            for key, rows in pd.Series(labels).groupby(labels).indices.items()
        }
        for name, labels in keys.items()
    }


def model_metrics(data: SplitData, results: pd.DataFrame) -> dict[str, Any]:
    """Those of the parts that need no baselines."""
    actual = data.y[data.test]
    own = outcomes_of(actual, results)
    found = {
        "test": own.scores(),
        "scored_rows": results.index.nunique(),
        "flagged_rows": results.index[results["warning"] != ""].nunique(),
    }
    if data.dataset.classifies:
        return found | {"per_class": own.per_class()}
    return found | interval_metrics(actual, results)


def _lead(
    data: SplitData, own: Outcomes, baselines: Mapping[str, Outcomes], metric: Metric
) -> dict[str, Any]:
    """The lead over the best baseline, and its 95% interval by a paired bootstrap."""
    is_comparable = any(np.isfinite(other.score(metric)) for other in baselines.values())
    if metric.name == "brier" or not (is_comparable and np.isfinite(own.score(metric))):
        metric = metric_named(None, metric.classifies)
    if metric.name == "accuracy" and has_unequal_classes(data):
        metric = METRICS["balanced_accuracy"]
    losses = {name: metric.flipped(other.score(metric)) for name, other in baselines.items()}
    rival = min(losses, key=lambda name: np.nan_to_num(losses[name], nan=np.inf))

    def lead(rows: Rows | slice) -> float:
        theirs, ours = (metric.flipped(one.score(metric, rows)) for one in (baselines[rival], own))
        return theirs - ours

    # Resampling a class's one or two rows shows nothing of how its rows vary.
    counts = own.targets.sum(axis=0)
    is_thin = metric.classifies and np.mean(counts[counts > 0] < FEW_OF_A_CLASS) >= 0.5
    leads = np.array([] if is_thin else [lead(rows) for rows in _resamples(data)])
    leads = leads[np.isfinite(leads)]
    low, high = np.quantile(leads, [0.025, 0.975]).tolist() if len(leads) else (None, None)
    found = {"metric": metric.name, "baseline": rival, "value": lead(slice(None))}
    return found | {"low": low, "high": high}


def _resamples(data: SplitData) -> Iterator[Rows]:
    """Test rows drawn with replacement: whole groups, or in a series whole stretches of time."""
    n_rows, rng = len(data.test), np.random.default_rng(0)
    if data.history:
        origins, steps = data.forecasts(data.test)
        units = stretches_of(data.history.grid.times[origins], steps)
    elif data.split == "time":
        units = np.arange(n_rows) // round(np.sqrt(n_rows))
    elif data.groups is not None:
        units = pd.factorize(data.groups[data.test])[0]
    else:
        units = pd.factorize(copies(data.X)[data.test])[0]
    n_units = units.max() + 1
    if n_units < 8:  # so few would make any lead look certain
        return
    # A forecast has few and long stretches, which are thinned rather than left out.
    draws = rng.random(n_rows) if data.history else rng.random(n_units)[units]
    rows = np.flatnonzero(draws < _MOST_RESAMPLED_ROWS / n_rows)
    rows = rows if len(rows) else np.arange(n_rows)
    for _ in range(_RESAMPLES):
        yield np.repeat(
            rows, np.bincount(rng.integers(n_units, size=n_units), None, n_units)[units[rows]]
        )
