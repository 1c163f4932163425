"""The commands and their arguments. Each imports what it needs, so that ``--help`` is quick."""

import warnings
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Group, Parameter

from kelm_models.options import (
    CompareOptions,
    DataOptions,
    DesignOptions,
    FileOptions,
    PredictOptions,
    TuneOptions,
)

app = App(
    name="kelm",
    help="Tune a kernel extreme learning machine on a table, and predict or design with it.",
    version=lambda: version("optuna-swarm"),
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    exit_on_error=False,
    print_error=False,
)

_DATA = Parameter(name="*", consume_multiple=True, group=Group("Reading the table", sort_key=1))
_SEARCH = Parameter(name="*", consume_multiple=True, group=Group("The search", sort_key=2))
_RESULTS = Parameter(name="*", consume_multiple=True, group=Group("The results", sort_key=2))
_DESIGNS = Parameter(name="*", consume_multiple=True, group=Group("The designs", sort_key=1))
_CANDIDATES = Parameter(
    name="*", consume_multiple=True, group=Group("Reading --candidates", sort_key=2)
)
_Storage = Annotated[
    str | None,
    Parameter(
        env_var="KELM_STORAGE", help="A database URL or a .log journal, for several workers."
    ),
]


@app.command
def tune(
    data: Path,
    /,
    *,
    target: Annotated[list[str], Parameter(consume_multiple=True)],
    out: Path,
    storage: _Storage = None,
    reading: Annotated[DataOptions | None, _DATA] = None,
    search: Annotated[TuneOptions | None, _SEARCH] = None,
) -> None:
    """Tune a model on a table. The same command resumes a run that was stopped.

    Args:
        data: A CSV or other delimited text file, an Excel workbook, a .mat or a Parquet file.
        target: The column to predict, or 'last', or several columns of numbers.
        out: The run folder.
    """
    _tune(data, target, out, storage, _merged(reading, search))


@app.command
def demo(
    *,
    out: Path = Path("run"),
    storage: _Storage = None,
    reading: Annotated[DataOptions | None, _DATA] = None,
    search: Annotated[TuneOptions | None, _SEARCH] = None,
) -> None:
    """Tune a model on the diabetes table that comes with scikit-learn.

    Args:
        out: The run folder.
    """
    from kelm_models.io.demo import TARGET, demo_table

    _tune(demo_table(), TARGET, out, storage, _merged(reading, search))


@app.command
def predict(
    run: Path,
    data: Path,
    /,
    *,
    out: Path = Path("predictions.csv"),
    reading: Annotated[FileOptions | None, _DATA] = None,
    asked: Annotated[PredictOptions | None, _RESULTS] = None,
) -> None:
    """Write the rows of a table, in order, with their predictions.

    Args:
        run: A run folder, or its model file.
        data: A table with the run's feature columns, in any order. For a forecast, recent rows.
        out: The .csv or .xlsx file to write.
    """
    from kelm_models.cli.display import show_predictions
    from kelm_models.features.domain import OutsideDataWarning
    from kelm_models.runs.predict import predict_table

    with warnings.catch_warnings(action="ignore", category=OutsideDataWarning):  # it is counted
        results = predict_table(run, data, out=out, **_merged(reading, asked))
    show_predictions(results, out)


@app.command
def design(
    run: Path,
    /,
    *,
    out: Path = Path("designs.csv"),
    asked: Annotated[DesignOptions | None, _DESIGNS] = None,
    reading: Annotated[FileOptions | None, _CANDIDATES] = None,
) -> None:
    """Search a run's model for inputs that meet aims and limits, or for the next experiments.

    Args:
        run: A run folder.
        out: The .csv or .xlsx file to write. A page of the same name shows the designs.
    """
    from kelm_models.cli.display import show_designs
    from kelm_models.runs.design import design_table

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it is among the notes
        show_designs(design_table(run, out=out, **_merged(asked, reading)), out)


@app.command
def update(
    run: Path,
    data: Path | None = None,
    /,
    *,
    undo: bool = False,
    reading: Annotated[FileOptions | None, _DATA] = None,
) -> None:
    """Score a run's model on new rows, add them to the run, and fit the model again.

    Args:
        run: A run folder.
        data: A table with the run's inputs and its target. Rows that the run has are passed over.
        undo: Take back the last update and its rows.
    """
    from kelm_models.cli.display import say, show_updates
    from kelm_models.runs.update import update_run

    show_updates(update_run(run, data, undo=undo, log=say, **_merged(reading)), run)


@app.command
def score(
    run: Path, data: Path, /, *, reading: Annotated[FileOptions | None, _DATA] = None
) -> None:
    """Score a model on measured rows, and say whether it has gone stale.

    Args:
        run: A run folder, or its model file.
        data: A table with the run's inputs and its target.
    """
    from kelm_models.cli.display import show_scores
    from kelm_models.runs.score import score_table

    show_scores(score_table(run, data, **_merged(reading)), data)


@app.command
def compare(
    data: Path,
    /,
    *,
    target: str,
    out: Path,
    storage: _Storage = None,
    reading: Annotated[DataOptions | None, _DATA] = None,
    search: Annotated[CompareOptions | None, _SEARCH] = None,
) -> None:
    """Compare samplers and models over many seeds. The same command resumes.

    Args:
        data: A CSV or other delimited text file, an Excel workbook, a .mat or a Parquet file.
        target: The column to predict, or 'last'.
        out: The folder for the tables, the report and the studies.
    """
    from kelm_models.cli.display import ProgressBar, say, show_comparison
    from kelm_models.runs.compare import compare_table

    options = _merged(reading, search)
    with ProgressBar() as bar:
        comparison = compare_table(
            data, target=target, out=out, storage=storage, log=say, progress=bar, **options
        )
    show_comparison(comparison, out)


def _tune(
    data: Any, target: str | list[str], out: Path, storage: str | None, options: dict[str, Any]
) -> None:
    import optuna

    from kelm_models.cli.display import ProgressBar, say, show_summary
    from kelm_models.runs.tune import tune_table

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with ProgressBar() as bar:
        metrics = tune_table(
            data, target=target, out=out, storage=storage, log=say, progress=bar, **options
        )
    show_summary(metrics, out, storage)


def _merged(*groups: Any) -> dict[str, Any]:
    return {name: value for group in groups if group for name, value in asdict(group).items()}
