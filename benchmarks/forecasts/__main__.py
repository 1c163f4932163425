"""Forecasts of steps 1 to 12 with default settings, tested on the latest fifth of each series."""

import tempfile
import time
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks.common import markdown_table, run_chosen, run_python
from benchmarks.forecasts.series import Series, benchmark_series
from kelm_models import load_model, tune_table, update_run

_MOST_DAYS = 30


def tuned(frame: pd.DataFrame, out, **options) -> dict:
    options |= {"series_column": "series"} if "series" in frame else {}
    return tune_table(frame, target="y", out=out, horizon="1:12", time_column="time", **options)


def cpu_seconds(work, *args, **options):
    start = time.process_time()
    return work(*args, **options), time.process_time() - start


def _test_cases(series: Series, run: str) -> tuple[np.ndarray, np.ndarray]:
    """The row of each test forecast's origin, and its step."""
    found, frame = pd.read_csv(f"{run}/test_predictions.csv"), series.frame
    origins = found["origin"].astype(frame["time"].dtype)
    rows, asked = (
        pd.MultiIndex.from_arrays([own.get("series", np.zeros(len(own))), times])
        for own, times in ((frame, frame["time"]), (found, origins))
    )
    return rows.get_indexer(asked), found["step"].to_numpy()


def accuracy(data):
    """All sides run on one core, and are scored on the same origins and steps."""
    from benchmarks.forecasts.peers import PEERS, actual

    rows = []
    for series in benchmark_series(data):
        with tempfile.TemporaryDirectory() as run, threadpool_limits(1):
            metrics, cost = cpu_seconds(tuned, series.frame, run, jobs=1)
            origins, steps = _test_cases(series, run)
            cut, errors, costs = series.frame["time"].iloc[origins].min(), {}, {}
            for name, peer in PEERS.items():
                forecasts, costs[name] = cpu_seconds(peer, series, cut)
                misses = (forecasts - actual(series))[origins, steps - 1]
                errors[name] = np.sqrt(np.nanmean(misses**2))
        best, own = min(errors, key=errors.get), metrics["test"]["rmse"]
        rows.append([series.name, len(series.frame), own, best, own / errors[best]])
        rows[-1] += [own / errors["LightGBM"], f"{metrics['interval_coverage']:.1%}"]
        rows[-1] += [cost, costs["LightGBM"]]
    means = np.exp(np.log([row[4:6] for row in rows]).mean(axis=0))
    rows.append(["All", None, None, "", *means, "", *np.sum([row[7:] for row in rows], axis=0)])
    rows = [[*row[:4], *(f"{ratio:.3f}" for ratio in row[4:6]), *row[6:]] for row in rows]
    names = ["Series", "Rows", "RMSE", "Best peer", "/ best", "/ LightGBM", "Held"]
    return markdown_table([*names, "CPU seconds", "LightGBM's"], rows)


def _with_daily_updates(series: Series) -> list:
    frame, is_daily = series.frame, series.season >= 24
    moments = np.unique(frame["time"][frame["y"].notna()])
    start, every = moments[int(0.8 * len(moments))], np.unique(frame["time"])
    days = every[every >= start][:: series.season if is_daily else 1]
    days = days[: _MOST_DAYS + 1] if is_daily else days
    keys, issued, costs = [name for name in ("series", "time") if name in frame], [], []
    with tempfile.TemporaryDirectory() as run, warnings.catch_warnings(action="ignore"):
        tuned(frame[frame["time"] < start], run, jobs=1, refit_all=True)
        for day, end in pairwise(days):
            rows = frame[(frame["time"] >= day) & (frame["time"] < end)]
            if rows["y"].notna().any():
                issued.append(load_model(run).predict_frame(frame[frame["time"] < end][-3000:]))
                issued[-1] = issued[-1][issued[-1].index.isin(rows.index)]
            costs.append(cpu_seconds(update_run, run, rows)[1])
    found = pd.concat(issued)
    found = found.assign(time=found["target_time"].astype(frame["time"].dtype))
    found = found.merge(frame[[*keys, "y"]].dropna(), on=keys)
    held = found["y"].between(found["lower_90"], found["upper_90"]).mean()
    return [series.name, len(costs), f"{held:.1%}", np.median(costs)]


def updates(data):
    """Each day's forecasts come from the model of the day before, or each month's or quarter's."""
    rows = Parallel(2)(map(delayed(_with_daily_updates), benchmark_series(data)))
    return markdown_table(["Series", "Updates", "Held", "CPU seconds each"], rows)


def walks(data):
    rows = []
    for n_rows in (300, 1000, 5000):
        ratios = []
        for seed in range(100, 110):
            y = np.random.default_rng(seed).normal(size=n_rows).cumsum()
            times = pd.date_range("2024-01-01", periods=n_rows, freq="h")
            with tempfile.TemporaryDirectory() as run:
                found = tuned(pd.DataFrame({"time": times, "y": y}), run)
            ratios.append(found["test"]["rmse"] / found["baselines"]["persistence"]["rmse"])
        rows.append([n_rows, min(ratios), np.mean(ratios), max(ratios)])
    return markdown_table(["Rows", "Lowest / persistence", "Mean", "Highest"], rows)


def scaling(data):
    """The whole command on noisy copies of the transformer, end to end or side by side."""
    table, rows = pd.read_csv(data / "series/transformer.csv").drop(columns="date"), []
    for n_series, length in ((1, 17_420), (1, 174_200), (10, 1742), (100, 1742)):
        frame = table.iloc[np.arange(n_series * length) % len(table)]
        frame = (frame + np.random.default_rng(0).normal(size=frame.shape) / 10).round(3)
        frame["time"] = np.tile(pd.date_range("2000-01-01", periods=length, freq="h"), n_series)
        frame["unit"] = np.repeat([f"unit {n}" for n in range(n_series)], length)
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "data.csv"), index=False)
            flags = ["--target", "OT", "--horizon", "1:12", "--series-column", "unit"]
            cost = run_python("-m", "kelm_models", "tune", path, *flags, "--out", f"{folder}/run")
        rows.append([n_series, f"{len(frame):,}", *cost])
    return markdown_table(["Series", "Rows", "Seconds", "Peak MiB"], rows)


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (accuracy, updates, walks, scaling)}, __doc__)
