"""The commands and their arguments. Each imports what it needs, so that ``--help`` is quick."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

if TYPE_CHECKING:
    from kelm_models.data.table import Table

app = App(
    name="kelm",
    help="Tune a kernel extreme learning machine on a table, and predict with it.",
    version=lambda: version("optuna-swarm"),
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    exit_on_error=False,
    print_error=False,
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    model: Literal["kelm", "hkelm"] = "hkelm"
    "An RBF kernel, or a hybrid of RBF and polynomial."
    sampler: str = "dbo"
    "dbo, ngo, woa, cwoa, acode; the baselines pso, gwo, ga, de; or Optuna's tpe, cmaes, random."
    variant: Literal["published", "unbiased", "guided"] | None = None
    "The source's rules; those without its pull towards zero; or, by default, with a surrogate."
    trials: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 300
    "How many trials the run is to hold in all. Raise it to search on."
    patience: int | None = None
    "Stop after this many generations without a gain."
    timeout: float | None = None
    "Start no batch of trials after this many seconds."
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))] = 0
    "Seeds the split, the folds and the sampler."
    test_size: float = 0.2
    "The share of rows held out for the test. With 0, all rows are trained on."
    folds: Annotated[int, Parameter(validator=validators.Number(gte=2))] = 5
    "Cross-validation folds."
    storage: Annotated[str | None, Parameter(env_var="KELM_STORAGE")] = None
    "A database URL or a .log journal, through which several workers share one study."
    jobs: int = -1
    "How many trials run at once; -1 uses all cores. Results do not depend on it."


_DEFAULTS = SearchOptions()


@app.command
def tune(
    data: Path,
    /,
    *,
    target: str,
    out: Path,
    drop: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    options: SearchOptions = _DEFAULTS,
) -> None:
    """Tune a model on a table. The same command resumes a run that was stopped.

    Args:
        data: A CSV or other delimited text file of numbers.
        target: The column to predict, or 'last'.
        out: The run folder.
        drop: Columns to leave out.
    """
    from kelm_models.data.reading import read_table
    from kelm_models.runs.files import RUN_FILES, is_same_file

    if any(is_same_file(data, out / name) for name in RUN_FILES):
        raise ValueError(f"The run would overwrite {data}. Choose another --out.")
    _tune_table(read_table(data), target, drop, out, options)


@app.command
def demo(*, out: Path = Path("run"), options: SearchOptions = _DEFAULTS) -> None:
    """Tune a model on the diabetes table that comes with scikit-learn.

    Args:
        out: The run folder.
    """
    from kelm_models.data.demo import TARGET, demo_table

    _tune_table(demo_table(), TARGET, (), out, options)


@app.command
def predict(run: Path, data: Path, /, *, out: Path = Path("predictions.csv")) -> None:
    """Write the rows of a table, in order, with a prediction column.

    Args:
        run: A run folder, or its model file.
        data: A table with the run's feature columns, in any order.
        out: The CSV file to write.
    """
    from kelm_models.cli.display import say
    from kelm_models.runs.predict import predict_file

    say(f"Wrote {predict_file(run, data, out):,} predictions to {out}")


def _tune_table(
    table: "Table", target: str, drop: tuple[str, ...], out: Path, options: SearchOptions
) -> None:
    import optuna

    from kelm_models.cli.display import progress_bar, show_summary
    from kelm_models.data.problem import Problem
    from kelm_models.runs.tune import tune_problem
    from kelm_models.tuning.objective import check_size
    from kelm_models.tuning.tuned import TunedRegressor

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    check_size(int(len(table) * (1 - options.test_size)))  # before every cell is parsed
    problem = Problem.of(table, target, drop, options.test_size, options.seed)
    tuner = TunedRegressor(
        options.model,
        sampler=options.sampler,
        variant=options.variant,
        n_trials=options.trials,
        patience=options.patience,
        timeout=options.timeout,
        cv=options.folds,
        n_jobs=options.jobs,
        random_state=options.seed,
    )
    with progress_bar(problem, options.trials) as progress:
        metrics = tune_problem(problem, tuner, out, options.storage, progress)
    show_summary(metrics, out, options.storage)
