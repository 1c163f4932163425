"""What a run's metrics say, in the same words for the terminal and the report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from kelm_models.metrics import METRICS, metric_named
from optuna_swarm.reporting.tables import shown

_SHOWN = ("rmse", "mae", "mape", "max_error", "r2", "accuracy", "f1_macro", "balanced_accuracy")


def score_table(metrics: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    keys = [key for key in _SHOWN if metrics["test"].get(key) is not None]
    results = {f"{metrics['settings']['model']} (tuned)": metrics["test"]}
    results |= {f"baseline: {name}": scores for name, scores in metrics["baselines"].items()}
    names = [f"On {metrics['rows']['test']:,} test rows", *(METRICS[key].label for key in keys)]
    return names, [[name, *(scores[key] for key in keys)] for name, scores in results.items()]


def _standing(metrics: dict[str, Any]) -> tuple[str, float, str, float, float]:
    """The metric's label, our score, the best baseline with its score, and our lead."""
    is_scored = metrics["test"].get(metrics["metric"]) is not None
    metric = metric_named(
        metrics["metric"] if is_scored else None, metrics["task"] == "classification"
    )
    scores = {name: baseline[metric.name] for name, baseline in metrics["baselines"].items()}
    rival, own = (
        min(scores, key=lambda name: metric.flipped(scores[name])),
        metrics["test"][metric.name],
    )
    return (
        metric.label,
        own,
        rival,
        scores[rival],
        metric.flipped(scores[rival]) - metric.flipped(own),
    )


def headline(metrics: dict[str, Any]) -> str:
    if not metrics["test"]:
        return "No rows were held out, so there is no test result."
    label, own, rival, score, _ = _standing(metrics)
    return f"Test {label}: {shown(own)}, against {shown(score)} for the best baseline ({rival})."


def cautions(metrics: dict[str, Any]) -> Iterator[str]:
    if metrics["test"]:
        label, _, rival, _, lead = _standing(metrics)
        if lead < 0:
            yield f"The {rival} baseline beats the tuned model: its test {label} is better."
    if (count := metrics["test_scorings"]) > 1:
        yield f"{count} models of this run have been scored on these rows; the figure may flatter."


def remarks(metrics: dict[str, Any]) -> Iterator[str]:
    n_train = metrics["rows"]["train"]
    if (coverage := metrics.get("interval_coverage")) is not None:
        yield f"The 90% intervals hold {coverage:.0%} of the test rows."
    if metrics["search_rows"] < n_train:
        yield f"The search used {metrics['search_rows']:,} of the {n_train:,} training rows."
    if metrics["approximate"]:
        yield "The model is approximate (Nyström): the exact kernel would pass the memory budget."
    if metrics.get("baseline_rows", n_train) < n_train:
        yield f"The baselines were fitted on {metrics['baseline_rows']:,} of the training rows."
    if metrics["refitted_on_all"]:
        yield "After the test, the stored model was fitted again on all rows."


def validation_score(metrics: dict[str, Any]) -> str:
    name = metrics["metric"]
    return f"cross-validated {METRICS[name].label} of {shown(metrics['cv'][name])}"
