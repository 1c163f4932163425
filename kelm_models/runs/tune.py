"""From a table to a run folder: the study, the model and its test results."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna

from kelm_models.data.dataset import Dataset
from kelm_models.data.problem import Problem
from kelm_models.data.reading import Source
from kelm_models.options import DataOptions, TuneOptions
from kelm_models.runs import files
from kelm_models.runs.command_lines import command_line
from kelm_models.runs.folder import own_study, shared_folder
from kelm_models.runs.results import Run
from kelm_models.runs.setup import problem_for, search_for, settings_of
from kelm_models.tuning.tuner import Search
from optuna_swarm.storage.opening import shared_storage
from optuna_swarm.visualization import DashboardPlot


def tune_table(
    data: Source,
    *,
    target: str,
    out: str | os.PathLike[str],
    storage: str | None = None,
    on_read: Callable[[Problem], None] | None = None,
    progress: Callable[[Search, optuna.Study], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """``kelm tune``: start or resume the run in ``out``, and return its ``metrics.json``.

    ``data`` is a file's path or a DataFrame, and ``options`` are the command's flags, such as
    ``drop=["batch"]`` or ``test_size=0.3``.
    """
    out, reading, tuning = Path(out), DataOptions.taken_from(options), TuneOptions(**options)
    files.check_not_overwritten([data, reading.test_data], (out / n for n in files.RUN_FILES))
    dataset = Dataset.read(data, str(target), reading, tuning.metric)
    problem = problem_for(dataset, tuning.seed, [tuning.model])
    if on_read:
        on_read(problem)
    search = search_for(problem, tuning)  # refuses bad settings before the folder is touched
    settings = {"format_version": files.FORMAT_VERSION} | settings_of(problem, tuning)
    settings |= {"model": tuning.model.lower(), "sampler": search.samplers.name}
    settings |= {"variant": search.samplers.variant}
    command = command_line("tune", data, dataset.target.name, out, reading, tuning)
    run = Run(problem, search, tuning, settings, command)
    plot = DashboardPlot(value_name=search.objective.metric.loss_label)

    def after_batch(study: optuna.Study) -> None:
        plot(study)
        if progress:
            progress(search, study)

    if storage is None:
        with own_study(out, settings) as (study, own_storage):
            search.run(study, own_storage, after_batch)
            plot.update(study)
            return run.write(out, study, own_storage.flush)
    shared = shared_storage(storage)
    with shared_folder(out, settings):
        study = search.open_study(shared)
    search.run(study, shared, after_batch)
    plot.update(study)
    # The best trial is read inside the turn, so the last worker to write has seen the most.
    with shared_folder(out, settings):
        return run.write(out, study)
