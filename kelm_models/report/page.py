"""A run's ``report.html``."""

from __future__ import annotations

import platform
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from kelm_models.features.preprocessor import Preprocessor
from kelm_models.features.split_data import SplitData
from kelm_models.metrics import METRICS
from kelm_models.report import figures, summary
from kelm_models.report.reading import by_role
from optuna_swarm.reporting.page import Page
from optuna_swarm.reporting.tables import shown
from optuna_swarm.visualization import plot_convergence

_PACKAGES = ("optuna-swarm", "optuna", "scikit-learn", "numpy", "scipy", "pandas")
_NEAR_A_BOUND = 0.01


def report(
    data: SplitData,
    metrics: dict[str, Any],
    results: pd.DataFrame | None,
    study: Study,
    command: str,
) -> bytes:
    dataset = data.dataset
    page = Page(f"{dataset.target.name}, predicted from {dataset.table.source}")
    page.paragraph(summary.headline(metrics), "lead")
    for caution in summary.cautions(metrics):
        page.paragraph(caution, "caution")
    if results is not None:
        page.table(*summary.score_table(metrics), stressed=0)
    page.paragraph(" ".join([metrics["split"], *summary.remarks(metrics)]))
    for note in metrics["notes"]:
        page.paragraph(note, "caution")
    if results is not None:
        _add_predictions(page, data, results.assign(actual=data.y[data.test]))
    _add_search(page, metrics, study, data.preprocessor)
    page.heading("Columns")
    page.table(
        ["Role", "Columns"],
        [[role, ", ".join(names)] for role, names in by_role(metrics["columns"]).items()],
    )
    _add_reproduction(page, metrics, command)
    return page.to_bytes()


def _add_predictions(page: Page, data: SplitData, results: pd.DataFrame) -> None:
    page.heading("Predictions for the test rows")
    target, timeline = data.dataset.target.name, data.preprocessor.timeline
    if data.dataset.classifies:
        page.figures(figures.confusion_matrix(data.y[data.test], results["prediction"].to_numpy()))
        return
    page.figures(figures.scatter(results, target), figures.residuals(results))
    if timeline.has_dates and data.groups is not None:
        page.figures(
            figures.curves(results, timeline.written(data.groups[data.test]), "Time", target)
        )
    else:
        page.figures(figures.curves(results, range(1, len(results) + 1), "Test row", target))
    if len(results) > figures.MOST_POINTS:
        page.paragraph(f"Each figure shows up to {figures.MOST_POINTS:,} rows.", "aside")


def _add_search(page: Page, metrics: dict[str, Any], study: Study, steps: Preprocessor) -> None:
    settings, weights = metrics["settings"], metrics["feature_weights"]
    sampler = settings["sampler"] + (f" ({settings['variant']})" if settings["variant"] else "")
    page.heading("The search")
    page.paragraph(
        f"{metrics['trials']:,} trials of {sampler} reached a "
        f"{summary.validation_score(metrics)}. "
        "The model was chosen by that figure, so it is optimistic."
    )
    convergence = plot_convergence(study, value_name=METRICS[metrics["metric"]].loss_label)
    page.figures(convergence, *([figures.feature_weights(weights)] if weights else []))
    if not weights:
        page.paragraph("This model gives all features the same weight.", "aside")
    titles = {f"weight_{j}": f"weight_{j} ({name})" for j, name in enumerate(steps.sources())}
    ranges = study.best_trial.distributions
    rows = [
        [titles.get(name, name), v, *_range_and_flag(v, ranges[name])]
        for name, v in metrics["best_params"].items()
    ]
    page.table(["Best parameter", "Value", "Range", ""], rows)
    if settings["model"] == "auto" and weights:
        page.paragraph(
            "These are factors on the kernels that auto first learns; 1 changes nothing.", "aside"
        )
    if any(row[-1] for row in rows):
        page.paragraph(
            "A better value may lie past a bound. --param NAME=LOW:HIGH moves it.", "aside"
        )


def _range_and_flag(value: Any, distribution: BaseDistribution) -> tuple[str, str]:
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        return "", ""
    scale = np.log if distribution.log else np.asarray
    low, place, high = scale([distribution.low, value, distribution.high])
    margin = _NEAR_A_BOUND * (high - low)
    side = "lower" if place <= low + margin else "upper" if place >= high - margin else ""
    return (
        f"{shown(distribution.low)} to {shown(distribution.high)}",
        side and f"at the {side} bound",
    )


def _add_reproduction(page: Page, metrics: dict[str, Any], command: str) -> None:
    rows = metrics["rows"]
    page.heading("To reproduce this")
    page.paragraph(command, "code")
    page.paragraph(
        f"Seed {metrics['settings']['seed']}; {rows['train']:,} training rows and {rows['test']:,} "
        f"test rows. The test set has been scored {metrics['test_scorings']} time(s) in this run."
    )
    versions = ", ".join(f"{package} {version(package)}" for package in _PACKAGES)
    page.paragraph(f"Python {platform.python_version()}, {versions}.", "aside")
