"""What a sampler costs per trial, after a resume, and with eight workers."""

import math
import statistics
import tempfile
import time
from functools import partial

import optuna
from optuna.samplers import RandomSampler, TPESampler

from benchmarks.common import fastest_in_turns, markdown_table, run_chosen, seconds
from optuna_swarm import SAMPLERS, BatchedSQLiteStorage

FIVE = ("dbo", "ngo", "woa", "cwoa", "acode")
UNBIASED = {name: partial(make, variant="unbiased") for name, make in SAMPLERS.items()}


def sphere(trial, dimensions=10):
    return sum((trial.suggest_float(f"x{i}", -5, 5) - 1.7) ** 2 for i in range(dimensions))


def cost_at(studies, trial, objective=sphere, window=100):
    """Milliseconds per trial in each study, around the given trial number."""
    for study in studies:
        study.optimize(objective, max(0, trial - window - len(study.get_trials(False))))
    turns = [
        [seconds(partial(s.optimize, objective, window // 5)) for s in studies] for _ in range(10)
    ]
    return [1e3 * statistics.median(column) / (window // 5) for column in zip(*turns, strict=True)]


def in_memory(data):
    rows = []
    for name, make in UNBIASED.items():
        studies = [optuna.create_study(sampler=each(seed=0)) for each in (RandomSampler, make)]
        random, early = cost_at(studies, 500)
        (late,) = cost_at(studies[1:], 10_000)
        rows.append([name, random, early, early / random, late / early])
    return markdown_table(
        ["Sampler", "Random, ms", "Ours, ms", "Ours / random", "Trial 10,000 / 500"], rows
    )


def cpu_ms(study, objective, trial, window):
    study.optimize(objective, trial - window // 2 - len(study.get_trials(False)))
    start = time.process_time()
    study.optimize(objective, window)
    return 1e3 * (time.process_time() - start) / window


def guided(data):
    wide = partial(sphere, dimensions=100)
    rows = []
    for name in ("tpe", *FIVE):
        make = SAMPLERS.get(name, TPESampler)
        study, wide_study = (optuna.create_study(sampler=make(seed=0)) for _ in range(2))
        costs = cpu_ms(study, sphere, 300, 100), cpu_ms(wide_study, wide, 300, 50)
        if name == "tpe":
            tpe = costs
        growth = "-" if name == "tpe" else cpu_ms(study, sphere, 10_000, 200) / costs[0]
        rows.append([name, costs[0], costs[0] / tpe[0], growth, costs[1] / tpe[1]])
    header = ["Sampler", "CPU ms", "Ours / TPE", "Trial 10,000 / 300", "Ours / TPE, 100 parameters"]
    return markdown_table(header, rows)


def other_spaces(data):
    def grid(trial):
        steps = [trial.suggest_int(f"n{i}", -5, 5) for i in range(5)]
        choices = [trial.suggest_categorical(f"c{i}", [-2, 0, 1, 3]) for i in range(5)]
        return sum((value - 1.7) ** 2 for value in steps + choices)

    def spheres(count, trial):
        return [sphere(trial) + centre * trial.params[f"x{centre}"] for centre in range(count)]

    rows = []
    for label, count, objective, last in [
        ("5 integers, 5 categories", 1, grid, None),
        ("2 objectives", 2, partial(spheres, 2), 10_000),
        ("4 objectives", 4, partial(spheres, 4), None),
    ]:
        studies = [
            optuna.create_study(sampler=make(seed=0), directions=["minimize"] * count)
            for make in (TPESampler, SAMPLERS["dbo"])
        ]
        tpe, ours = (cpu_ms(study, objective, 300, 100) for study in studies)
        rows.append(
            [label, ours, ours / tpe, last and cpu_ms(studies[1], objective, last, 200) / ours]
        )
    return markdown_table(["DBO on", "CPU ms", "Ours / TPE", "Trial 10,000 / 300"], rows)


def on_sqlite(data):
    def with_integers(trial):
        return sphere(trial, 8) + trial.suggest_int("n", 1, 50) + trial.suggest_int("m", 1, 9)

    rows = []
    for label, objective in (("10 floats", sphere), ("8 floats, 2 integers", with_integers)):
        with tempfile.TemporaryDirectory() as folder:
            studies = [
                optuna.create_study(sampler=make(seed=0), storage=f"sqlite:///{folder}/{index}.db")
                for index, make in enumerate((RandomSampler, UNBIASED["dbo"], SAMPLERS["dbo"]))
            ]
            random, unbiased, screened = cost_at(studies, 150, objective)
        rows.append([label, random, unbiased / random, screened / random])
    return markdown_table(
        ["Parameters", "Random, ms", "Unbiased / random", "Guided / random"], rows
    )


def reopening(data):
    def load(url, make):
        return optuna.load_study(study_name=None, storage=url, sampler=make())

    with tempfile.TemporaryDirectory() as folder:
        with BatchedSQLiteStorage(f"{folder}/s.db") as storage:
            study = optuna.create_study(sampler=SAMPLERS["dbo"](seed=0), storage=storage)
            study.optimize(sphere, 10_000)
        url = f"sqlite:///{folder}/s.db"
        loading, proposing = fastest_in_turns(
            [
                lambda: load(url, RandomSampler).get_trials(deepcopy=False),
                lambda: load(url, SAMPLERS["dbo"]).optimize(sphere, 1),
            ],
            rounds=2,
        )
    row = [loading, proposing, proposing / loading]
    return markdown_table(["Optuna loads, s", "Load and next trial, s", "Ratio"], [row])


def workers(data):
    def rippled(trial):
        """A sphere is too easy for the guided variant to tell two runs apart."""
        offsets = [trial.suggest_float(f"x{i}", -5, 5) - 1.7 for i in range(10)]
        return sum(abs(x) + math.sin(2 * x) ** 2 for x in offsets)

    def run(make, seed, n_jobs, n_trials, sleep):
        """Trials per second, and the best value."""
        study = optuna.create_study(sampler=make(seed=seed, n_trials=n_trials))

        def objective(trial):
            value = rippled(trial)
            time.sleep(sleep)
            return value

        elapsed = seconds(partial(study.optimize, objective, n_trials, n_jobs=n_jobs))
        return n_trials / elapsed, study.best_value

    rows = []
    for name in FIVE:
        make = SAMPLERS[name]
        speed_up = run(make, 0, 8, 192, 0.1)[0] / run(make, 0, 1, 24, 0.1)[0]
        errors = [
            statistics.median(run(make, seed, n_jobs, 200, sleep)[1] for seed in range(9))
            for n_jobs, sleep in ((1, 0), (8, 0.03))
        ]
        rows.append([name, speed_up, *errors])
    return markdown_table(
        ["Sampler", "Throughput, 8 / 1", "Error, 1 worker", "Error, 8 workers"], rows
    )


if __name__ == "__main__":
    parts = {
        "memory": in_memory,
        "guided": guided,
        "spaces": other_spaces,
        "sqlite": on_sqlite,
        "reopening": reopening,
        "workers": workers,
    }
    run_chosen(parts, __doc__)
