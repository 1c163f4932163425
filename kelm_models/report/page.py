"""A run's ``report.html``."""

import platform
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from kelm_models.features.split_data import SplitData
from kelm_models.messages import Message, joined, translated
from kelm_models.metrics import METRICS, natural_order
from kelm_models.report import forecasts, scoring, summary
from kelm_models.report.effects import Effects
from kelm_models.report.figures import CLOSE_UP_ROWS, MOST_POINTS, Figures
from kelm_models.report.reading import by_role
from kelm_models.report.scoring import outcomes_of
from optuna_swarm.reporting.figures import COLOURS
from optuna_swarm.reporting.page import Page
from optuna_swarm.reporting.tables import shown

_PACKAGES = ("optuna-swarm", "optuna", "scikit-learn", "numpy", "scipy", "pandas")
_NEAR_A_BOUND = 0.01
# A line is broken where the time between two rows is more than this many usual steps.
_GAP_STEPS = 1.5
_MEMBERS = {
    "steps_kernel": Message("A kernel for curves and steps"),
    "smooth_kernel": Message("A kernel for very smooth curves"),
    "even_kernel": Message("A kernel that weighs all inputs nearly alike"),
    "robust_kernel": Message("A kernel that discounts outlying targets"),
    "components_kernel": Message("A kernel on principal components"),
    "root_target_kernel": Message("A kernel on the square root of the target"),
    "log_target_kernel": Message("A kernel on the logarithm of the target"),
    "softmax_kernel": Message("A kernel on the odds of the classes"),
    "additive_kernel": Message("A sum of one curve for each input"),
    "linear_kernel": Message("A logistic regression on the inputs and their logarithms"),
    "neural_networks": Message("Four small neural networks"),
    "extra_trees": Message("A forest of random trees"),
    "persistence": Message("The latest value"),
    "smoother": Message("A level, a slope and seasons that follow the target's own past"),
    "linear": Message("A ridge regression for each step"),
    "elm": Message("An extreme learning machine that corrects the smoother"),
    "boosted_trees": Message("Gradient-boosted trees"),
}


def report_bytes(
    source: str, language: str, targets: Sequence[tuple[dict[str, Any], Mapping[str, Any]]]
) -> bytes:
    """The page, from each target's metrics and its sections as :class:`Sections` wrote them."""
    names = ", ".join(metrics["settings"]["target"] for metrics, _ in targets)
    title = Message("{target}, predicted from {source}", target=names, source=source)
    page = Page(title, language)
    if len(targets) > 1:
        page.table(*summary.target_table([metrics for metrics, _ in targets]))
    for metrics, sections in targets:
        if len(targets) > 1:
            page.title(metrics["settings"]["target"])
        _add_summary(page, metrics | sections["reading"])
        if metrics.get("updates"):
            page.heading(Message("Updates"))
            page.paragraph(
                Message("Before each update, the model was scored on the rows that were new to it.")
            )
            page.table(*scoring.history_table(metrics))
            for update in metrics["updates"]:
                for words in scoring.wild_rows(update):
                    page.paragraph(joined([update["source"], words], ": "), "caution")
            page.paragraph(joined(scoring.history_remarks(metrics), " "), "aside")
        for name in ("outlook", "test", "effects", "search"):
            page.include(sections.get(name, ""))
    page.include(targets[0][1]["reproduction"])
    return page.to_bytes()


def _add_summary(page: Page, metrics: dict[str, Any]) -> None:
    page.paragraph(joined(summary.findings(metrics), " "), "lead")
    for caution in summary.cautions(metrics):
        page.paragraph(caution, "caution")
    if metrics["test"]:
        page.table(*summary.score_table(metrics), stressed=0)
    page.paragraph(joined([metrics["split"], *summary.remarks(metrics)], " "))
    for note in metrics["notes"]:
        page.paragraph(note, "caution")


class Sections:
    """Writes the sections about one target. A run keeps them, so an update redoes only some.

    ``data`` holds only the test rows that got a prediction.
    """

    def __init__(self, data: SplitData, metrics: dict[str, Any], language: str) -> None:
        self._data, self._metrics, self._language = data, metrics, language
        self._draw = Figures(data.dataset.target.name, language)

    def of_test(self, results: pd.DataFrame) -> dict[str, Any]:
        if not len(results):
            return {}
        return {"test": self._written(partial(self._add_test, results))}

    def of_outlook(self, latest: pd.DataFrame) -> dict[str, Any]:
        if not len(latest):
            return {}
        add = partial(forecasts.add_outlook, draw=self._draw, data=self._data, latest=latest)
        return {"outlook": self._written(lambda: add(self._page))}

    def of_effects(self, effects: Effects) -> dict[str, Any]:
        return {"effects": self._written(partial(self._add_effects, effects))}

    def of_search(self, study: Study, command: str) -> dict[str, Any]:
        """The sections that only a search can write, and its sentences on reading the table."""
        metrics, language = self._metrics, self._language
        notes = [translated(note, language) for note in metrics["notes"]]
        return {
            "reading": {"split": translated(metrics["split"], language), "notes": notes},
            "search": self._written(partial(self._add_search, study)),
            "reproduction": self._written(partial(self._add_reproduction, command)),
        }

    def _written(self, add: Callable[[], None]) -> str:
        self._page = Page(language=self._language)
        add()
        return self._page.body

    def _add_test(self, results: pd.DataFrame) -> None:
        if self._data.history:
            forecasts.add_breakdown(self._page, self._draw, self._metrics)
        if self._data.dataset.classifies:
            self._add_classes(results)
        else:
            self._add_numbers(results.assign(actual=self._data.y[self._data.test]))

    def _add_classes(self, results: pd.DataFrame) -> None:
        outcomes = outcomes_of(self._data.y[self._data.test], results)
        self._page.heading(Message("Predictions for the test rows"))
        self._page.table(*summary.class_table(self._metrics))
        self._page.paragraph(
            Message(
                "Recall is the share of a class's rows that were found. Precision is the share of "
                "the rows predicted as that class that belong to it."
            ),
            "aside",
        )
        self._page.figures(self._draw.confusion_matrix(outcomes))
        counts, labels = outcomes.targets.sum(axis=0), set(self._shown_classes().values())
        places = [
            place
            for place in outcomes.class_order()
            if np.asarray(outcomes.task.classes)[place] in labels
            and 0 < counts[place] < len(results)
        ]
        if places:
            self._page.figures(*self._draw.thresholds(outcomes, places))

    def _shown_classes(self) -> dict[int, str]:
        """The classes that get a line, by their place: of two the rarer, of many the rarest."""
        if not self._data.dataset.classifies:
            return {}
        labels, counts = np.unique(self._data.y[self._data.train], return_counts=True)
        rarest = np.argsort(-counts, kind="stable")[-1 if len(labels) == 2 else -len(COLOURS) :]
        order = natural_order(labels.tolist())
        return {place: labels[place] for place in order if place in rarest}

    def _add_numbers(self, results: pd.DataFrame) -> None:
        data, draw = self._data, self._draw
        self._page.heading(Message("Predictions for the test rows"))
        self._page.figures(draw.scatter(results), draw.residuals(results))
        if data.history:
            forecasts.add_test_period(self._page, draw, data, results)
        elif data.split == "time":
            rows, x_title = self._in_time(results), Message("Time")
            title, close_up = Message("Test rows in order"), Message("The latest test rows")
            self._page.figures(draw.series(title, rows[-MOST_POINTS:], x_title))
            if len(rows) > 2 * CLOSE_UP_ROWS:
                self._page.figures(draw.series(close_up, rows[-CLOSE_UP_ROWS:], x_title))
        else:
            rows = results.assign(place=np.arange(1, len(results) + 1), follows_gap=False)
            title = Message("Test rows in order")
            if len(rows) > 2 * CLOSE_UP_ROWS:
                title, rows = Message("The first test rows"), rows[:CLOSE_UP_ROWS]
            self._page.figures(draw.series(title, rows, Message("Test row")))
        if len(results) > MOST_POINTS:
            self._page.paragraph(
                Message("Each figure shows up to {n:,} rows.", n=MOST_POINTS), "aside"
            )

    def _in_time(self, results: pd.DataFrame) -> pd.DataFrame:
        data, steps = self._data, self._data.preprocessor
        assert data.groups is not None
        assert data.previous is not None
        times = data.groups[data.test]
        # Uneven times, such as those of sales, have no gaps but their longest.
        follows_gap = np.diff(times) > _GAP_STEPS * np.quantile(
            np.diff(np.unique(data.groups)), 0.9
        )
        return results.assign(
            place=steps.timeline.written(times) if steps.timeline.has_dates else times,
            follows_gap=np.append(False, follows_gap),
            previous=data.previous[data.test],
        )

    def _add_effects(self, effects: Effects) -> None:
        lines = self._shown_classes()
        self._page.heading(Message("What drives the target"))
        method: str = Message(
            "Importance is how far the predictions move when a column takes another row's value. "
            "It shows what the model uses, which need not be a cause."
        )
        if effects.duplicates:
            copies = Message("Columns joined by = nearly copy each other, and count as one input.")
            method = joined([method, copies], " ")
        if len(shares := summary.joint_shares(effects.importance, effects.duplicates)) > 1:
            self._page.paragraph(method)
            self._page.figures(self._draw.importance(shares))
        else:
            self._page.paragraph(Message("The only input is {column}.", column=next(iter(shares))))
        if curves := effects.curves():
            self._page.paragraph(
                Message(
                    "Each curve shows the mean prediction as one input changes and the others stay "
                    "as they are. Its dots lie closer where there are more rows."
                )
            )
            self._page.figures(*self._draw.effects(curves, lines))
        first = dict(list(lines.items())[:1])
        if surface := effects.strongest_pair(next(iter(first), 0)):
            names = dict(zip(("first", "second"), surface.names, strict=True))
            interplay = Message("The effects of {first} and {second} simply add up.", **names)
            if surface.interaction > 0.01:
                interplay = Message("The effect of {first} depends on {second}.", **names)
            self._page.paragraph(joined([interplay, Message("Blank cells have no data.")], " "))
            self._page.figures(self._draw.pair(surface, first))

    def _add_search(self, study: Study) -> None:
        metrics, settings = self._metrics, self._metrics["settings"]
        sampler = settings["sampler"] + (f" ({settings['variant']})" if settings["variant"] else "")
        self._page.heading(Message("The search"))
        self._page.paragraph(
            Message(
                "{n:,} trials of {sampler} reached a {score}. The curve follows the best trial, "
                "which on a small table is also the luckiest.",
                n=metrics["trials"],
                sampler=sampler,
                score=summary.validation_score(metrics),
            )
        )
        self._page.figures(self._draw.convergence(study, METRICS[metrics["metric"]].loss_label))
        params = metrics["best_params"]
        if shares := metrics["members"]:
            self._page.paragraph(Message("A prediction is the weighted average of these members."))
            rows = [
                [name, f"{shares[name]:.0%}", _MEMBERS[name]]
                for name in sorted(shares, key=shares.get, reverse=True)
            ]
            self._page.table([Message("Member"), Message("Share"), Message("What it is")], rows)
        if params := {n: v for n, v in params.items() if not (shares and n in _MEMBERS)}:
            self._add_parameters(params, study.best_trial.distributions)

    def _add_parameters(self, params: dict[str, Any], ranges: dict[str, BaseDistribution]) -> None:
        sources = self._data.preprocessor.sources()
        titles = {f"weight_{j}": f"weight_{j} ({name})" for j, name in enumerate(sources)}
        # A feature's weight has natural ends.
        rows = [
            [
                titles.get(name, name),
                value,
                _range(ranges[name]),
                "" if name in titles else _bound(value, ranges[name]),
            ]
            for name, value in params.items()
        ]
        self._page.table([Message("Best parameter"), Message("Value"), Message("Range"), ""], rows)
        if any(row[-1] for row in rows):
            note = Message("A better value may lie past a bound. --param NAME=LOW:HIGH moves it.")
            self._page.paragraph(note, "aside")

    def _add_reproduction(self, command: str) -> None:
        metrics = self._metrics
        self._page.heading(Message("Columns"))
        roles = [[role, ", ".join(names)] for role, names in by_role(metrics["columns"]).items()]
        self._page.table([Message("Role"), Message("Columns")], roles)
        self._page.heading(Message("To reproduce this"))
        self._page.paragraph(command, "code")
        self._page.paragraph(
            Message(
                "Seed {seed}; {train:,} training rows and {test:,} test rows. The test set has "
                "been scored {n} time(s) in this run.",
                seed=metrics["settings"]["seed"],
                n=metrics["test_scorings"],
                **metrics["rows"],
            )
        )
        versions = ", ".join(f"{package} {version(package)}" for package in _PACKAGES)
        self._page.paragraph(f"Python {platform.python_version()}, {versions}.", "aside")


def _range(distribution: BaseDistribution) -> str:
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        return ""
    return Message("{low} to {high}", low=shown(distribution.low), high=shown(distribution.high))


def _bound(value: Any, distribution: BaseDistribution) -> str:
    """Says if a value lies at an end of its range."""
    if not isinstance(distribution, FloatDistribution | IntDistribution) or distribution.single():
        return ""
    scale = np.log if distribution.log else np.asarray
    low, place, high = scale([distribution.low, value, distribution.high])
    margin = _NEAR_A_BOUND * (high - low)
    if place <= low + margin:
        return Message("at the lower bound")
    return Message("at the upper bound") if place >= high - margin else ""
