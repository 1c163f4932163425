"""What a sampler costs per trial, after a resume, and with eight workers."""

import statistics
import tempfile
import time
from functools import partial

import optuna
from optuna.samplers import RandomSampler

from benchmarks.common import fastest_in_turns, markdown_table, run_chosen, seconds
from optuna_swarm import SAMPLERS, BatchedSQLiteStorage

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


def on_sqlite(data):
    def with_integers(trial):
        return sphere(trial, 8) + trial.suggest_int("n", 1, 50) + trial.suggest_int("m", 1, 9)

    rows = []
    for label, objective in (("10 floats", sphere), ("8 floats, 2 integers", with_integers)):
        with tempfile.TemporaryDirectory() as folder:
            studies = [
                optuna.create_study(sampler=make(seed=0), storage=f"sqlite:///{folder}/{index}.db")
                for index, make in enumerate((RandomSampler, UNBIASED["dbo"]))
            ]
            random, ours = cost_at(studies, 150, objective)
        rows.append([label, random, ours, ours / random])
    return markdown_table(["Parameters", "Random, ms", "dbo, ms", "Ours / random"], rows)


def reopening(data):
    def load(url, make):
        return optuna.load_study(study_name=None, storage=url, sampler=make())

    rows = []
    for name in ("dbo", "cwoa"):
        with tempfile.TemporaryDirectory() as folder:
            with BatchedSQLiteStorage(f"{folder}/s.db") as storage:
                study = optuna.create_study(sampler=SAMPLERS[name](seed=0), storage=storage)
                study.optimize(sphere, 10_000)
            url = f"sqlite:///{folder}/s.db"
            loading, proposing = fastest_in_turns(
                [
                    lambda url=url: load(url, RandomSampler).get_trials(deepcopy=False),
                    lambda url=url, name=name: load(url, SAMPLERS[name]).optimize(sphere, 1),
                ],
                rounds=2,
            )
        rows.append([name, loading, proposing, proposing / loading])
    return markdown_table(["Sampler", "Optuna loads, s", "Next trial, s", "Ratio"], rows)


def workers(data):
    def run(name, seed, n_jobs, n_trials, sleep):
        study = optuna.create_study(sampler=SAMPLERS[name](seed=seed, n_trials=n_trials))

        def objective(trial):
            value = sphere(trial)
            time.sleep(sleep)
            return value

        return n_trials / seconds(
            partial(study.optimize, objective, n_trials, n_jobs=n_jobs)
        ), study

    rows = []
    for name in ("dbo", "ngo", "woa", "cwoa", "acode"):
        one, eight = run(name, 0, 1, 24, 0.1)[0], run(name, 0, 8, 192, 0.1)[0]
        errors = [
            statistics.median(
                run(name, seed, n_jobs, 300, sleep)[1].best_value for seed in range(9)
            )
            for n_jobs, sleep in ((1, 0), (8, 0.02))
        ]
        rows.append([name, eight / one, *errors])
    return markdown_table(
        ["Sampler", "Throughput, 8 / 1", "Error, 1 worker", "Error, 8 workers"], rows
    )


if __name__ == "__main__":
    parts = {"memory": in_memory, "sqlite": on_sqlite, "reopening": reopening, "workers": workers}
    run_chosen(parts, __doc__)
