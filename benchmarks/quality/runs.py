"""One sampler on one problem, cached on disk so that a benchmark can stop and go on."""

import hashlib
import warnings
from collections import deque
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate
from pathlib import Path

import moocore
import numpy as np
import optuna
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import optuna_swarm
from benchmarks.quality import foreign

OPTUNA = {
    "random": optuna.samplers.RandomSampler,
    "tpe": optuna.samplers.TPESampler,
    "cmaes": partial(optuna.samplers.CmaEsSampler, warn_independent_sampling=False),
    "nsga2": optuna.samplers.NSGAIISampler,
    "gp": optuna.samplers.GPSampler,
}


class Uniform(optuna_swarm.Algorithm):
    """No rule at all, to show what the screen achieves by itself."""

    def propose(self, slot, draws):
        return draws.point()


class Still(optuna_swarm.Algorithm):
    """No step, to show what the screen achieves with the disturbances alone."""

    def propose(self, slot, draws):
        return np.broadcast_to(self.position(slot), draws.shape)


OURS = optuna_swarm.SAMPLERS | {
    "uniform": partial(optuna_swarm.SwarmSampler, Uniform()),
    "still": partial(optuna_swarm.SwarmSampler, Still()),
}


@dataclass(frozen=True)
class Contestant:
    """A batch is told whole. With workers, each result is told that many trials late."""

    name: str
    trials: int
    variant: str | None = None
    knows_budget: bool = False
    batch: int | None = None
    workers: int | None = None

    @property
    def label(self):
        return "-".join(f"{key[0]}{part}" for key, part in vars(self).items() if part)

    def sampler(self, seed):
        if self.name in OPTUNA:
            return OPTUNA[self.name](seed=seed)
        n_trials = self.trials if self.knows_budget else None
        return OURS[self.name](seed=seed, variant=self.variant, n_trials=n_trials)


@cache
def version_of(folder):
    sources = sorted(folder.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


def search(contestant, problem, data):
    """After each trial, the true value of the trial that looks best.

    With several objectives, each trial's losses, which are NaN if it is infeasible.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if contestant.name in foreign.SEARCHES:
            return foreign.search(contestant.name, problem, contestant.trials)
        objective, results, running = problem.objective(data), [], deque()
        directions = ["minimize"] * problem.n_objectives
        study = optuna.create_study(sampler=contestant.sampler(problem.seed), directions=directions)
        for number in range(1, contestant.trials + 1):
            results.append(objective(trial := study.ask()))
            running.append((trial, results[-1][0]))
            if number % (contestant.batch or 1) == 0:
                while len(running) >= (contestant.workers or 1):
                    study.tell(*running.popleft())
    if problem.n_objectives > 1:
        is_broken = [[max(t.constraints.values(), default=0) > 0] for t in study.get_trials(False)]
        return np.where(is_broken, np.nan, [true for _, true in results])
    return np.ravel([true for _, true in accumulate(results, partial(min, key=lambda r: r[0]))])


def outcome(ours, theirs):
    """1 if the first of two runs wins, and a half for a tie.

    Hypervolumes are measured from a point a tenth of the runs' common front beyond its worst ends.
    """
    if ours.ndim == 1:
        return (1 + np.sign(theirs[-1] - ours[-1])) / 2
    runs = [run[np.isfinite(run).all(axis=1)] for run in (ours, theirs)]
    if not all(map(len, runs)):
        return (1 + np.sign(len(runs[0]) - len(runs[1]))) / 2
    front = moocore.filter_dominated(np.vstack(runs))
    low, span = front.min(axis=0), np.where(np.ptp(front, axis=0), np.ptp(front, axis=0), 1)
    a, b = (moocore.hypervolume((run - low) / span, ref=1.1) for run in runs)
    return (1 + np.sign(a - b)) / 2


def curves(pairs, data, folder):
    """Peers' results are kept for good; ours until the package's source changes."""

    def path_of(contestant, problem):
        ours = (
            version_of(Path(optuna_swarm.__file__).parent) if contestant.name in OURS else "peers"
        )
        return folder / "cache" / ours / contestant.label / f"{problem.name}.npy"

    paths = {pair: path_of(*pair) for pair in pairs}
    missing = [pair for pair, path in paths.items() if not path.exists()]
    results = Parallel(-1, return_as="generator")(delayed(search)(*pair, data) for pair in missing)
    for pair, curve in zip(missing, results, strict=True):
        paths[pair].parent.mkdir(parents=True, exist_ok=True)
        draft = paths[pair].with_suffix(".draft.npy")
        np.save(draft, curve)
        draft.replace(paths[pair])
    return {pair: np.load(path) for pair, path in paths.items()}
