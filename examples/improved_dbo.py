"""An improved DBO, with a chaotic start and a Lévy step, against its ablations on a small suite."""

import argparse

import numpy as np

from optuna_swarm import DungBeetles, Problem, compare


class ChaoticStart(DungBeetles):
    """Each coordinate of the first population follows the logistic map from member to member."""

    def first_population(self, draws):
        shares = draws.vector()
        for member in range(1, draws.count):
            shares[member] = 4 * shares[member - 1] * (1 - shares[member - 1])
        return shares


class LevyThieves(DungBeetles):
    """A thief also takes a Lévy step, drawn by Mantegna's method with an exponent of 1.5."""

    def steal(self, slot, draws):
        u, v = draws.rng.normal(0, 0.6966, draws.shape), draws.rng.normal(0, 1, draws.shape)
        reach = 0.1 * (self.previous.points[slot] - self.leader)
        return super().steal(slot, draws) + reach * u / np.abs(v) ** (1 / 1.5)


class ImprovedDBO(ChaoticStart, LevyThieves):
    """Both changes together."""


# Each function takes a point in each row, and has its bounds at plus and minus the number.
FUNCTIONS = {
    "Sphere": (100, lambda x: (x**2).sum(1)),
    "Schwefel 1.2": (100, lambda x: (x.cumsum(1) ** 2).sum(1)),
    "Schwefel 2.21": (100, lambda x: np.abs(x).max(1)),
    "Schwefel 2.22": (10, lambda x: np.abs(x).sum(1) + np.abs(x).prod(1)),
    "Rosenbrock": (
        30,
        lambda x: (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1),
    ),
    "Rastrigin": (5.12, lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(1)),
    "Alpine": (10, lambda x: np.abs(x * np.sin(x) + 0.1 * x).sum(1)),
    "Salomon": (100, lambda x: 1 - np.cos(2 * np.pi * (r := np.linalg.norm(x, axis=1))) + r / 10),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="improved_dbo", help="the folder, in which it resumes")
    parser.add_argument("--trials", type=int, default=3000, help="papers take 15,000 or more")
    parser.add_argument("--seeds", type=int, default=10, help="papers take 30")
    arguments = parser.parse_args()
    problems = {
        name: Problem(f, [(-bound, bound)] * 30, vectorized=True)
        for name, (bound, f) in FUNCTIONS.items()
    }
    comparison = compare(
        problems,
        ["dbo", ImprovedDBO, ChaoticStart, LevyThieves],
        variant="published",
        n_trials=arguments.trials,
        seeds=arguments.seeds,
        shifted=True,
        out=arguments.out,
    )
    print(*comparison.recommendations(), comparison.suite.shifts.to_string(index=False), sep="\n")
