"""What is written to a run folder once its search has ended."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd

from kelm_models.data.description import column_roles, notes, split_in_words
from kelm_models.data.problem import Problem
from kelm_models.data.writing import with_results
from kelm_models.estimators.tasks import Task
from kelm_models.estimators.uncertainty import Calibration, Margins
from kelm_models.options import TuneOptions
from kelm_models.report.baselines import baseline_cases, baseline_metrics
from kelm_models.report.metrics import metrics_of
from kelm_models.report.page import report
from kelm_models.runs import files
from kelm_models.runs.model_file import model_bytes
from kelm_models.runs.setup import METRICS_OF_LEVELS, feature_names
from kelm_models.runs.table_model import TableModel
from kelm_models.tuning.fitted import Fitted, learn_uncertainty
from kelm_models.tuning.tuner import Search
from optuna_swarm.output.files import replace_files


@dataclass(frozen=True)
class Run:
    problem: Problem
    search: Search
    options: TuneOptions
    settings: dict[str, Any]
    command: str

    def write(
        self, out: Path, study: optuna.Study, flush: Callable[[], None] = lambda: None
    ) -> dict[str, Any]:
        problem, objective, best = self.problem, self.search.objective, study.best_trial
        contents, results = {}, None
        with self.search.on_threads():
            fitted = Fitted.of(objective, best)
            uncertainty = learn_uncertainty(objective, best)
            metrics = self._metrics(study, best, fitted)
            if len(problem.test):
                results = held_out_results(problem, table_model(problem, fitted, uncertainty))
                metrics |= self._test(results, study, best.number)
                contents[files.TEST_PREDICTIONS] = with_results(
                    problem.test_table(), results.to_dict("list")
                )
                if self.options.refit_all:
                    X, y = problem.to_learn(np.arange(len(problem.y)))
                    fitted = Fitted(objective.estimator(best.params).fit(X, y))
                    metrics |= {
                        "refitted_on_all": True,
                        "approximate": fitted.model.is_approximate_,
                    }
        contents[files.MODEL] = model_bytes(table_model(problem, fitted, uncertainty))
        contents[files.METRICS] = json.dumps(metrics, indent=2, allow_nan=False).encode()
        contents[files.REPORT] = report(problem, metrics, results, study, self.command)
        flush()  # the files must never be ahead of the study
        replace_files({out / name: content for name, content in contents.items()})
        return metrics

    def _metrics(
        self, study: optuna.Study, best: optuna.trial.FrozenTrial, fitted: Fitted
    ) -> dict[str, Any]:
        problem, objective, weights = self.problem, self.search.objective, fitted.feature_weights
        undefined = () if problem.levels is None else METRICS_OF_LEVELS
        return {
            "format_version": files.FORMAT_VERSION,
            "task": "classification" if problem.dataset.classifies else "regression",
            "rows": {"train": len(problem.train), "test": len(problem.test)},
            "search_rows": len(objective.rows),
            "features": feature_names(problem),
            "columns": column_roles(problem),
            "split": split_in_words(problem),
            "notes": notes(problem),
            "trials": self.search.n_complete(study),
            "best_params": best.params,
            "feature_weights": None if weights is None else problem.preparation.by_column(weights),
            "approximate": fitted.model.is_approximate_,
            "refitted_on_all": False,
            "metric": objective.metric.name,
            "cv": {k: v for k, v in objective.scores(best.params).items() if k not in undefined},
            "test": {},
            "baselines": {},
            "test_scorings": 0,
            "settings": self.settings,
        }

    def _test(self, results: pd.DataFrame, study: optuna.Study, trial: int) -> dict[str, Any]:
        problem = self.problem
        tested = sorted({*study.user_attrs.get("tested_trials", []), trial})
        study.set_user_attr("tested_trials", tested)
        actual = problem.y[problem.test]
        found = {
            "test": metrics_of(actual, results["prediction"].to_numpy()),
            "baselines": baseline_metrics(problem, self.search.seed),
            "baseline_rows": len(baseline_cases(problem, self.search.seed)),
            "test_scorings": len(tested),
        }
        if "lower_90" in results:
            is_covered = (results["lower_90"] <= actual) & (actual <= results["upper_90"])
            found["interval_coverage"] = float(is_covered.mean())
        return found


def table_model(
    problem: Problem, fitted: Fitted, uncertainty: Calibration | Margins | None
) -> TableModel:
    classes = fitted.model.task_.classes
    if classes is not None and all(c.lstrip("-").isdecimal() and str(int(c)) == c for c in classes):
        classes = np.array([*map(int, classes)])
    target = problem.dataset.target.name
    return TableModel(target, problem.preparation, fitted.predictor, Task(classes), uncertainty)


def held_out_results(problem: Problem, model: TableModel) -> pd.DataFrame:
    return model.results(problem.dataset.values, problem.origins[problem.test])
