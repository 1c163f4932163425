"""Designs, experiments, updates and several targets, each beside its peer."""

import shutil
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import differential_evolution
from scipy.stats import gmean
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from benchmarks.common import markdown_table, run_chosen, seconds
from kelm_models import design_table, load_model, score_table, tune_table, update_run

POOLS = ("crossed_barrel", "printer_autoam", "fullerenes", "hplc")
STARTING_ROWS, POOL_SEEDS = 15, 10
PROBLEM_ROWS, N_PROBLEMS, NOISE = 150, 12, 0.01
TABLES = ("concrete", "airfoil", "steel_faults")

warnings.simplefilter("ignore")


def by_our_designs(table, run, tried, size):
    target = table.columns[-1]
    if not run.exists():
        tune_table(table.loc[tried], target=target, out=run, jobs=1)
    else:
        update_run(run, table.loc[tried])
    rest = table.drop(index=tried, columns=target)
    return design_table(run, maximize=target, candidates=rest, explore=True, n=size).index


def by_a_gaussian_process(table, run, tried, size):
    """A Matérn 5/2 process with a length for each input, and the mean plus two deviations."""
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    X = (X - X.min()) / (X.max() - X.min())
    kernel = ConstantKernel() * Matern(np.ones(X.shape[1]), (0.03, 100), 2.5) + WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit(X.loc[tried], y[tried])
    mean, deviation = process.predict(rest := X.drop(index=tried), return_std=True)
    return rest.index[np.argsort(-mean - 2 * deviation)[:size]]


def experiments_needed(choose, table, seed):
    """As a share of what random choice needs on average to find half of the best 5%."""
    best = table.iloc[:, -1].nlargest(round(0.05 * len(table))).index
    wanted, size = -(-len(best) // 2), 5 if len(table) < 500 else 10
    tried = list(np.random.default_rng(seed).permutation(len(table))[:STARTING_ROWS])
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        while np.isin(tried, best).sum() < wanted:
            tried += list(choose(table, Path(folder, "run"), tried, size))
    needed = max(np.isin(tried, best).cumsum().searchsorted(wanted) + 1, STARTING_ROWS)
    return needed / (wanted * (len(table) + 1) / (len(best) + 1))


def pools(data):
    rows = []
    for name in POOLS:
        table = pd.read_csv(data / "tables" / f"{name}.csv")
        shares = (
            Parallel(2)(delayed(experiments_needed)(choose, table, s) for s in range(POOL_SEEDS))
            for choose in (by_our_designs, by_a_gaussian_process)
        )
        rows.append([name, len(table), *map(gmean, shares)])
    rows.append(["geometric mean", None, *gmean([row[2:] for row in rows])])
    return markdown_table(["pool", "rows", "ours / random", "Gaussian process / random"], rows)


def generated(seed):
    """A smooth yield with one peak, and a cost whose limit cuts that peak off."""
    rng = np.random.default_rng(seed)
    n = 3 + seed % 4
    centre, weights, slopes = rng.uniform(0.3, 0.8, n), rng.uniform(0.5, 2, n), rng.uniform(1, 3, n)
    mixing = np.eye(n) + 0.2 * rng.normal(size=(n, n))

    def results(x):
        bowl = ((x - centre) @ mixing) ** 2 @ weights
        height = np.exp(-bowl) if seed % 2 else -bowl
        return np.stack([100 * height, x @ slopes + 0.3 * np.sin(3 * x[..., 0])], axis=-1)

    return n, results, 0.85 * results(centre)[1]


def designed(seed):
    n, results, limit = generated(seed)
    rng, names = np.random.default_rng(seed), [f"x{j}" for j in range(n)]
    exact = results(X := rng.random((PROBLEM_ROWS, n)))
    measured = exact + NOISE * exact.std(axis=0) * rng.normal(size=exact.shape)
    table = pd.DataFrame(np.hstack([X, measured]), columns=[*names, "yield", "cost"])

    def penalised(x):
        return -results(x)[0] + 1e4 * max(results(x)[1] - limit, 0)

    optimum = -differential_evolution(penalised, [(0, 1)] * n, tol=1e-7, seed=0, polish=False).fun
    with tempfile.TemporaryDirectory() as run:
        tune_table(table, target=["yield", "cost"], out=run, jobs=1)
        designs = design_table(run, maximize="yield", where=f"cost<={limit}")
    true = results(designs[names].to_numpy())
    return n, 100 * (optimum - true[0, 0]) / np.ptp(exact[:, 0]), true[:, 1] <= limit


def known_optima(_):
    found = Parallel(2)(delayed(designed)(seed) for seed in range(100, 100 + N_PROBLEMS))
    gaps, holds = np.array([own[1] for own in found]), [own[2] for own in found]
    row = [np.median(gaps), gaps.max(), f"{np.mean(gaps <= 1):.0%}"]
    row += [f"{np.mean([own[0] for own in holds]):.0%}", f"{np.concatenate(holds).mean():.0%}"]
    header = [
        "median gap, % of the range",
        "largest",
        "within 1%",
        "limit holds, first design",
        "all",
    ]
    return markdown_table(header, [row])


def search_speed(data):
    rows = []
    for name in TABLES[:2]:
        table = pd.read_csv(data / f"{name}.csv").sample(1000, random_state=0)
        X, target = table.iloc[:, :-1], table.columns[-1]
        with tempfile.TemporaryDirectory() as run:
            tune_table(table, target=target, out=run, test_size=0, split="random")
            model, found = load_model(run), {}

            def ours(run=run, target=target, found=found):
                found["ours"] = design_table(run, maximize=target, out=f"{run}/designs.csv")

            def theirs(vectorized, model=model, X=X, found=found):
                def loss(x):
                    return -np.squeeze(model.predict(np.atleast_2d(x.T)))

                options = {
                    "vectorized": vectorized,
                    "updating": "deferred" if vectorized else "immediate",
                }
                bounds = list(zip(X.min(), X.max(), strict=True))
                best = differential_evolution(loss, bounds, seed=0, **options).x
                found[vectorized] = model.predict_frame(best[None])

            own_time = min(seconds(ours) for _ in range(2))
            for vectorized in (False, True):
                time, peer = seconds(partial(theirs, vectorized)), found[vectorized].iloc[0]
                figures = [own_time, time, found["ours"]["prediction"][0], peer["prediction"]]
                rows.append(
                    [
                        name,
                        "yes" if vectorized else "no",
                        *figures,
                        "yes" if peer["warning"] else "no",
                    ]
                )
    header = ["table", "SciPy vectorised", "ours, s", "SciPy, s", "our best", "its best"]
    return markdown_table([*header, "its design lies outside the data"], rows)


def updates(data):
    rows = []
    for name in TABLES:
        table = pd.read_csv(data / f"{name}.csv").drop_duplicates().sample(frac=1, random_state=0)
        test, grown = table[: len(table) // 4], table[len(table) // 4 :]
        n_first, key = round(len(grown) / 1.02), "log_loss" if name == "steel_faults" else "rmse"
        with tempfile.TemporaryDirectory() as folder:
            options = {"target": table.columns[-1], "test_data": test, "split": "random"}
            first, again = Path(folder, "first"), Path(folder, "again")
            tune_table(grown[:n_first], out=first, **options)
            copies = [shutil.copytree(first, Path(folder, str(k))) for k in range(2)]
            quick = min(seconds(partial(update_run, run, grown[n_first:])) for run in copies)
            slow = seconds(partial(tune_table, grown, out=again, **options))
            updated, tuned = (score_table(run, test)[key] for run in (copies[0], again))
        rows.append([name, n_first, quick, slow, slow / quick, updated / tuned])
    return markdown_table(
        ["table", "rows", "update, s", "tune, s", "faster", "test error / tuned again"], rows
    )


def several_targets(data):
    table = pd.read_csv(data / "slump.csv")
    targets, alone = list(table.columns[-3:]), {}
    with tempfile.TemporaryDirectory() as folder:
        tune = partial(tune_table, table, task="regression")
        tune(target=targets[0], out=Path(folder, "warm-up"), trials=1)

        def apart():
            for name in targets:
                others = [other for other in targets if other != name]
                alone[name] = tune(target=name, drop=others, out=Path(folder, name))

        joint = {}
        times = (
            seconds(lambda: joint.update(tune(target=targets, out=Path(folder, "all")))),
            seconds(apart),
        )
    ratios = [
        joint["targets"][name]["test"]["rmse"] / alone[name]["test"]["rmse"] for name in targets
    ]
    return markdown_table(
        ["one run, s", "three runs, s", "largest ratio of test errors"], [[*times, max(ratios)]]
    )


if __name__ == "__main__":
    parts = (pools, known_optima, search_speed, updates, several_targets)
    run_chosen({part.__name__: part for part in parts}, __doc__)
