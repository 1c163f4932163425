"""A model's scores on new rows, whether they show it to be stale, and their history."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr, stdtrit

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.io.table import in_lines
from kelm_models.messages import Message
from kelm_models.metrics import METRICS, Outcomes
from kelm_models.predictors.intervals import USUAL_COVERAGE
from optuna_swarm.reporting.tables import shown

# A sign of staleness must be beyond chance at this level, and also large enough to matter: errors
# so many times the run's own, or intervals that hold less than this share.
_LEVEL, _WORSE, _LOW_COVERAGE = 0.005, 1.25, 0.8
# A class may be missed this much more often, since a test of few rows often has no miss at all.
_SPARE_MISSES = 0.03
_FEW_ROWS, _FAR_WORSE = 10, 2
# A measurement that is this many widths of its interval off may be a slip.
_WILD = 5


def outcomes_of(actual: Labels, results: pd.DataFrame) -> Outcomes:
    """``results`` has the columns that ``kelm predict`` writes, and a prediction in each row."""
    chances = results.filter(regex="^probability_")
    chances = chances.rename(columns=lambda name: name.removeprefix("probability_"))
    return Outcomes.of(actual, results["prediction"].to_numpy(), chances if chances.size else None)


def interval_metrics(actual: Labels, results: pd.DataFrame) -> dict[str, float]:
    """The bias of predicted numbers, and the coverage and the usual width of any intervals."""
    found = {"bias": float((results["prediction"] - actual).mean())}
    if "lower_90" not in results:
        return found
    lower, upper = results["lower_90"], results["upper_90"]
    return found | {
        "interval_coverage": float(((lower <= actual) & (actual <= upper)).mean()),
        "interval_width": float((upper - lower).median()),
    }


def scores_of(
    actual: Labels, results: pd.DataFrame | None, run: Mapping[str, Any]
) -> dict[str, Any]:
    """The figures of the rows that got a prediction, judged by the ``run``'s own metrics.

    ``results`` are indexed by their lines in the table.
    """
    if results is None or not (is_scored := results["prediction"].notna().to_numpy()).any():
        return {"rows": 0, "stale": False}
    actual, results = actual[is_scored], results[is_scored]
    outcomes = outcomes_of(actual, results)
    found: dict[str, Any] = {"rows": results.index.nunique(), **outcomes.scores()}
    found["flagged_rows"] = results.index[results["warning"] != ""].nunique()
    stretches = np.arange(len(actual))
    if "step" in results:
        by_step = results.reset_index().groupby("step").indices.items()
        found["by_step"] = {str(step): outcomes.scores(own) for step, own in by_step}
        stretches = stretches_of(results["origin"].to_numpy(), results["step"].to_numpy())
    n_trials = int(stretches.max() + 1)

    def least_mean(values: Array) -> float:
        return _least_mean(np.bincount(stretches, values) / np.bincount(stretches))

    # The worse of the test and the folds is the yardstick, since a small test may have been lucky.
    own = [run[key] for key in ("test", "cv") if run.get(key)]
    if actual.dtype == object:
        usual = 1 - min((one["accuracy"] for one in own if "accuracy" in one), default=0)
        chance = min(_WORSE * usual + _SPARE_MISSES, 1)
        has_grown = _is_too_few(found["accuracy"], n_trials, 1 - chance)
        return found | {"stale": has_grown, "signs": ["errors"] * has_grown}
    figures = interval_metrics(actual, results)
    found |= {"bias": figures["bias"], "coverage": figures.get("interval_coverage")}
    errors = (results["prediction"] - actual).to_numpy(float)
    widths = np.asarray(results.get("upper_90", np.inf) - results.get("lower_90", 0))
    found["wild_lines"] = results.index[np.abs(errors) > _WILD * widths].unique().tolist()
    mae = max((one["mae"] for one in own if "mae" in one), default=np.inf)
    coverage = 1 if found["coverage"] is None else found["coverage"]
    signs = {
        "errors": least_mean(np.abs(errors)) > _WORSE * mae,
        "bias": max(least_mean(errors), least_mean(-errors)) > mae / 2,
        "coverage": coverage < _LOW_COVERAGE
        and _is_too_few(coverage, n_trials, USUAL_COVERAGE - 0.05),
    }
    if "step" in results:
        # A few stretches are little evidence, but most rows being far off needs no test.
        signs["errors"] |= bool(n_trials >= 3 and np.median(np.abs(errors)) > _FAR_WORSE * mae)
        found["looks_worse"] = bool(found["mae"] > _WORSE * mae or coverage < _LOW_COVERAGE)
    return found | {"stale": any(signs.values()), "signs": [name for name in signs if signs[name]]}


def stretches_of(origins: Array, steps: Rows) -> Rows:
    """A forecast's errors come in runs, so only whole stretches of time count as evidence."""
    moments = np.unique(origins, return_inverse=True)[1]
    return moments // max(int(steps.max()), round(np.sqrt(moments.max())), 1)


def _least_mean(values: Array) -> float:
    """The lower end of a one-sided confidence interval of the mean."""
    if len(values) < 3:
        return -np.inf
    error = values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() + stdtrit(len(values) - 1, _LEVEL) * error)


def _is_too_few(share: float, n_rows: int, chance: float) -> bool:
    return bool(bdtr(round(share * n_rows), n_rows, chance) < _LEVEL)


def verdict(scores: Mapping[str, Any]) -> str:
    """Says plainly whether the model still holds on these rows."""
    if scores["stale"]:
        reasons = {
            "errors": "its errors are clearly larger than in its own test",
            "bias": f"it predicts {shown(abs(scores.get('bias', 0)))} too "
            f"{'high' if scores.get('bias', 0) > 0 else 'low'} on average",
            "coverage": f"its 90% intervals hold {scores.get('coverage') or 0:.0%} of the rows",
        }
        why = "; ".join(reasons[sign] for sign in scores["signs"])
        words = f"The model has gone stale: {why}. Update it with these rows, or tune a new one."
    elif scores.get("wild_lines"):
        words = "The model is not shown to be stale."
    elif scores["rows"] < _FEW_ROWS:
        words = f"Nothing is clearly wrong, but {scores['rows']} row(s) are too few to be sure."
    elif scores.get("looks_worse"):
        words = (
            "The model does worse on these rows than it should, though a short spell can do that."
        )
    else:
        words = "The model still holds: it does about as well on these rows as it should."
    words = " ".join([words, *wild_rows(scores)])
    if n_flagged := scores["flagged_rows"]:
        words += f" {n_flagged:,} of the rows lie outside the training data."
    if n_learned := scores.get("learned_rows"):
        words += f" It has learned {n_learned:,} of these rows, so the figures flatter it."
    return words


def wild_rows(scores: Mapping[str, Any]) -> Iterator[str]:
    """Names the rows that are far off, unless so many are that it is no slip."""
    if 0 < len(lines := scores.get("wild_lines", ())) <= max(scores["rows"] / 2, 1):
        yield Message(
            "The target in {lines} is very far from its prediction. Check it for a slip.",
            lines=in_lines(lines),
        )


def figure_table(
    named: Mapping[str, Mapping[str, Any]], first: str
) -> tuple[list[str], list[list[Any]]]:
    """A row for each set of scores, with the figures that any of them has."""
    labels = {
        key: METRICS[key].label
        for key in ("rmse", "mae", "r2", "accuracy", "balanced_accuracy", "log_loss")
    }
    labels |= {"bias": Message("Bias"), "coverage": Message("In the 90% interval")}
    keys = [key for key in labels if any(own.get(key) is not None for own in named.values())]

    def cell(key: str, value: float | None) -> Any:
        return f"{value:.0%}" if key == "coverage" and value is not None else value

    rows = [
        [name, own["rows"], *(cell(key, own.get(key)) for key in keys)]
        for name, own in named.items()
    ]
    return [first, Message("Rows"), *map(labels.__getitem__, keys)], rows


def history_table(metrics: Mapping[str, Any]) -> tuple[list[str], list[list[Any]]]:
    updates = metrics["updates"]
    named = {f"{number}: {own['source']}": own for number, own in enumerate(updates, 1)}
    names, rows = figure_table(named, Message("Update"))
    notes = (Message("stale") if own["stale"] else "" for own in updates)
    return [*names, ""], [[*row, note] for row, note in zip(rows, notes, strict=True)]


def history_remarks(metrics: Mapping[str, Any]) -> Iterator[str]:
    yield Message("The search and its score are from before the updates.")
    if metrics["test_is_earlier"]:
        yield Message(
            "So are the test figures, since the model has learned the test rows or their like."
        )
    if not metrics["updates"][-1]["thorough"]:
        yield Message(
            "The latest rows were few and no surprise, so the intervals, the effects and the "
            "baselines were kept."
        )
