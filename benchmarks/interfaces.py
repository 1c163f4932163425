"""Every public interface beside its nearest peer, on a small input and on one ten times as large.

A ratio above 1 means that ours is faster. Each case returns our work and the peer's.
"""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import plotly.express as px
import skops.io
import xlwt
from optuna.samplers import RandomSampler, TPESampler
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import StackingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, scale
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

import kelm_models as km
from benchmarks.common import (
    fastest_in_turns,
    markdown_table,
    peak_mib,
    run_chosen,
    run_python,
    seconds,
)
from kelm_models.features.split_data import SplitData
from kelm_models.io.dataset import Dataset
from kelm_models.options import DataOptions
from kelm_models.report.effects import Effects
from kelm_models.report.page import Report
from kelm_models.runs.model_file import model_bytes
from optuna_swarm import SAMPLERS, BatchedSQLiteStorage, compare

SCRATCH = tempfile.TemporaryDirectory()
FRESH_PATHS = (Path(SCRATCH.name, str(number)) for number in itertools.count())


def table(n_rows):
    X, y = make_friedman1(n_rows, 9, noise=1, random_state=n_rows)
    return scale(X), y


def frame(n_rows):
    X, y = table(n_rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=y).round(5)


def measured(cases):
    """``cases`` holds a name, a peer's name, the small size and a function of the size."""
    rows = []
    for name, peer_name, small, case in cases:
        row = [name, peer_name, small]
        for size in (small, 10 * small):
            ours, peer = case(size)
            rounds = int(np.clip(0.5 / (seconds(ours) + seconds(peer)), 3, 200))
            fast, slow = fastest_in_turns([ours, peer], rounds)
            row += [1e3 * fast, slow / fast]
        rows.append([*row, peak_mib(ours), peak_mib(peer) if slow < 2 else None])
    header = ["Work", "Peer", "Size", "ms", "Ratio", "ms at 10x", "Ratio", "MiB at 10x", "Peer's"]
    return markdown_table(header, rows)


def commands(data):
    run = next(FRESH_PATHS)
    km.tune_table(frame(300), target="y", out=run)
    frame(300).to_csv(run / "new.csv", index=False)
    kelm, heavy = ["-m", "kelm_models"], "import sklearn.ensemble, optuna, pandas"
    cases = [
        (
            "import optuna_swarm",
            "import optuna",
            15,
            lambda: ["-c", "from optuna_swarm import DBOSampler"],
        ),
        ("kelm --help", "import numpy, optuna", 15, lambda: [*kelm, "--help"]),
        ("kelm demo", heavy, 2, lambda: [*kelm, "demo", "--out", next(FRESH_PATHS)]),
        (
            "kelm predict",
            "import pandas, scipy.linalg",
            3,
            lambda: [*kelm, "predict", run, run / "new.csv", "--out", run / "p.csv"],
        ),
    ]
    rows = []
    for name, peer, rounds, arguments in cases:
        turns = [(run_python(*arguments()), run_python("-c", peer)) for _ in range(rounds)]
        (ours, our_peak), (theirs, their_peak) = (min(side) for side in zip(*turns, strict=True))
        rows.append([name, peer, ours, theirs / ours, our_peak, their_peak])
    return markdown_table(["Command", "Peer", "Seconds", "Ratio", "MiB", "Peer's"], rows)


def save_xls(rows, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for line, cells in enumerate([list(rows), *rows.to_numpy().tolist()]):
        for place, cell in enumerate(cells):
            sheet.write(line, place, cell)
    book.save(path)


def logged(n_rows):
    """A table with a timestamp and a category, as a logger writes it."""
    kinds = np.random.default_rng(0).choice(["north", "south", "east"], n_rows)
    return frame(n_rows).assign(time=pd.date_range("2020", periods=n_rows, freq="min"), kind=kinds)


def reading(data):
    def case(suffix, save, load, make, strings, n_rows):
        path = next(FRESH_PATHS).with_suffix(suffix)
        save(make(n_rows), path)
        # pandas keeps text in Arrow arrays if pyarrow is installed, which makes it much faster.
        setting = pd.option_context("mode.string_storage", strings)
        return setting(partial(Dataset.read, path, "y", DataOptions())), setting(
            partial(load, path)
        )

    def text(suffix, make=frame, strings="python", **form):
        save = partial(pd.DataFrame.to_csv, index=False, **form)
        return partial(case, suffix, save, partial(pd.read_csv, **form), make, strings)

    def workbook(suffix, save, make=frame):
        return partial(
            case, suffix, save, partial(pd.read_excel, engine="calamine"), make, "python"
        )

    to_xlsx, excel = partial(pd.DataFrame.to_excel, index=False), "read_excel, calamine"
    return measured(
        [
            ("CSV", "read_csv", 50_000, text(".csv")),
            ("CSV, decimal commas", "read_csv", 50_000, text(".csv", sep=";", decimal=",")),
            ("Spaces", "read_csv", 50_000, text(".dat", sep=" ")),
            ("CSV with times and words", "read_csv", 50_000, text(".csv", logged)),
            ("The same with pyarrow", "read_csv", 50_000, text(".csv", logged, "pyarrow")),
            ("xlsx", excel, 5000, workbook(".xlsx", to_xlsx)),
            ("xlsx with times and words", excel, 5000, workbook(".xlsx", to_xlsx, logged)),
            ("xls", excel, 5000, workbook(".xls", save_xls)),
        ]
    )


def random_layer(X):
    return expit(X @ np.random.default_rng(0).uniform(-1, 1, (X.shape[1], 100)))


RIDGE = KernelRidge(kernel="rbf")
PEERS = {
    "ELM": ("sigmoid layer, Ridge", make_pipeline(FunctionTransformer(random_layer), Ridge())),
    "KELM": ("KernelRidge", RIDGE),
    "DHKELM": ("StackingRegressor", StackingRegressor([("first", RIDGE)], RIDGE)),
    "CBR": ("KNeighbors", make_pipeline(MinMaxScaler(), KNeighborsRegressor(3))),
}


def estimators(data):
    def case(name, kind, step, n_rows):
        X, y = table(n_rows)
        ours, peer, peer_y = getattr(km, name + kind)(), clone(PEERS[name][1]), y
        if kind == "Classifier":  # a peer that has no classifier fits the two classes as numbers
            y = peer_y = (y > np.median(y)).astype(int)
            if name == "CBR":
                peer = make_pipeline(MinMaxScaler(), KNeighborsClassifier(3))
        if step == "fit":
            return partial(ours.fit, X, y), partial(peer.fit, X, peer_y)
        new = X[:1] if step == "predict 1 row" else X + 0.1
        return partial(ours.fit(X, y).predict, new), partial(peer.fit(X, peer_y).predict, new)

    def tuned(n_rows):
        X, y = table(n_rows)
        model = km.TunedRegressor(n_trials=1).fit(X, y)
        return partial(model.predict, X[:1]), partial(clone(RIDGE).fit(X, y).predict, X[:1])

    steps = [("Regressor", step) for step in ("fit", "predict", "predict 1 row")]
    steps += [("Classifier", "fit"), ("Classifier", "predict")]
    cases = [
        (f"{name}{kind} {step}", PEERS[name][0], 300, partial(case, name, kind, step))
        for name in PEERS
        for kind, step in steps
    ]
    return measured([*cases, ("TunedRegressor (auto) predict 1 row", "KernelRidge", 300, tuned)])


def objectives(data):
    peers = {"elm": PEERS["ELM"], "kelm": PEERS["KELM"]}
    peers |= {"hkelm": PEERS["KELM"], "dhkelm": PEERS["DHKELM"], "dhkelm-ae": PEERS["KELM"]}
    peers |= {"cbr": PEERS["CBR"], "svm": ("SVR", SVR(gamma=0.1))}
    usual = {"gamma": 0.1, "mix": 0.7, "degree": 2, "depth": 2, "width": 100, "epsilon": 0.1}
    usual |= {"width_1": 20, "width_2": 20}

    def case(model, n_rows):
        X, y = table(n_rows)
        objective = km.make_objective(model, X, y)
        params = {name: usual.get(name, 1.0) for name in objective.distributions}
        ours = partial(objective, optuna.trial.FixedTrial(params))
        return ours, partial(cross_val_score, peers[model][1], X, scale(y), cv=objective.folds)

    with threadpool_limits(1):
        return measured([(model, peers[model][0], 200, partial(case, model)) for model in peers])


def bowl(trial):
    return sum((trial.suggest_float(f"x{j}", -5, 5) - j / 3) ** 2 for j in range(6))


def samplers(data):
    def optimise(kind, n_trials):
        optuna.create_study(sampler=kind(seed=0)).optimize(bowl, n_trials)

    def case(kind, n_trials):
        return partial(optimise, kind, n_trials), partial(optimise, TPESampler, n_trials)

    return measured([(name, "TPE", 40, partial(case, kind)) for name, kind in SAMPLERS.items()])


def runs(data):
    def tuned(n_rows):
        out, rows = next(FRESH_PATHS), frame(n_rows)
        metrics = km.tune_table(rows, target="y", out=out, model="kelm", trials=8, test_size=0.3)
        problem = SplitData.of(Dataset.read(rows, "y", DataOptions(test_size=0.3)), 0, False)
        return out, metrics, problem, clone(RIDGE).fit(*problem.to_learn(problem.train))

    def saving(n_rows):
        out, _, _, peer = tuned(n_rows)
        return partial(model_bytes, km.load_model(out).stored), partial(skops.io.dumps, peer)

    def loading(n_rows):
        out, _, _, peer = tuned(n_rows)
        skops.io.dump(peer, out / "peer.skops")
        return partial(km.load_model, out), partial(skops.io.load, out / "peer.skops")

    def reporting(n_rows):
        out, metrics, problem, _ = tuned(n_rows)
        model = km.load_model(out).stored
        effects = Effects(problem, model.responses, 0)
        results = model.results(problem.dataset.values, problem.test_origins)
        study = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/study.db")

        def peer():
            plots = [draw(results, y="prediction") for draw in [px.scatter, px.line] * 5 + [px.bar]]
            plots.append(optuna.visualization.plot_optimization_history(study))
            return "".join(p.to_html(include_plotlyjs=p is plots[0]) for p in plots).encode()

        return lambda: Report(problem, metrics, "en").to_bytes(
            results, effects, study, "kelm"
        ), peer

    def resuming(n_trials):
        def resume(storage, sampler):
            optuna.load_study(study_name="s", storage=storage, sampler=sampler).optimize(bowl, 1)

        def ours():
            with BatchedSQLiteStorage(path) as storage:
                resume(storage, SAMPLERS["dbo"](seed=0))

        path, copy = next(FRESH_PATHS), next(FRESH_PATHS)
        with BatchedSQLiteStorage(path) as storage:
            sampler = SAMPLERS["dbo"](seed=0)
            optuna.create_study(study_name="s", storage=storage, sampler=sampler).optimize(
                bowl, n_trials
            )
        copy.write_bytes(path.read_bytes())
        return ours, lambda: resume(f"sqlite:///{copy}", TPESampler(seed=0))

    def comparing(n_trials):
        def peer():
            for kind, seed in itertools.product((SAMPLERS["dbo"], RandomSampler), range(2)):
                url = f"sqlite:///{next(FRESH_PATHS)}"
                optuna.create_study(storage=url, sampler=kind(seed=seed)).optimize(bowl, n_trials)

        options = {"n_trials": n_trials, "seeds": 2, "n_jobs": 1}
        return lambda: compare(bowl, ["dbo"], out=next(FRESH_PATHS), **options), peer

    return measured(
        [
            ("Saving a model", "skops, KernelRidge", 400, saving),
            ("Loading a model", "skops, KernelRidge", 400, loading),
            ("Report", "Plotly Express, twelve figures", 400, reporting),
            ("Resuming, and one trial", "SQLite and TPE", 200, resuming),
            ("compare, with its report", "a loop over SQLite studies", 8, comparing),
        ]
    )


if __name__ == "__main__":
    parts = commands, reading, estimators, objectives, samplers, runs
    run_chosen({part.__name__: part for part in parts}, __doc__)
