"""Compare our samplers with peers. Stop it at any time: finished runs are kept."""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.common import markdown_table
from benchmarks.quality.plots import convergence
from benchmarks.quality.problems import DIMENSIONS, INSTANCES, problems
from benchmarks.quality.runs import Contestant, curves
from kelm_models.tuning.tuner import BATCH_SIZE

FIVE = ("dbo", "ngo", "woa", "cwoa", "acode")
TPE, CMAES, RANDOM = (Contestant(name, 300) for name in ("tpe", "cmaes", "random"))


def short(name, variant="guided", batch=None):
    return Contestant(name, 150, variant, knows_budget=True, batch=batch)


def without_budget(name):
    return Contestant(name, 1000, "guided")


class Benchmark:
    def __init__(self, purpose, data, folder):
        self.data, self.folder = data, folder
        self.all = problems(purpose)
        self.synthetic, self.real = self.suite("synthetic"), self.suite("real")
        # Runs of 1,000 trials use one instance of each function.
        self.first = [p for p in self.synthetic if p.instance == INSTANCES[purpose][0]]

    def suite(self, name):
        return [problem for problem in self.all if problem.suite == name]

    def curves(self, contestant, chosen):
        found = curves([(contestant, problem) for problem in chosen], self.data, self.folder)
        return np.array(list(found.values()))

    def wins(self, ours, theirs, chosen, after=None):
        """The share of problems where ours ends lower; ties count half."""
        a, b = (self.curves(each, chosen)[:, :after][:, -1] for each in (ours, theirs))
        return f"{np.mean((a < b) + (a == b) / 2):.0%}"

    def both(self, ours, theirs, after=None):
        synthetic = self.first if ours.trials > 300 else self.synthetic
        return " / ".join(self.wins(ours, theirs, suite, after) for suite in (synthetic, self.real))

    def half_the_trials(self):
        """`n_trials=150` against peers after 300 (synthetic / real)"""
        rows = [
            [name, *(self.both(short(name), peer) for peer in (TPE, CMAES, RANDOM))]
            for name in FIVE
        ]
        return markdown_table(["Sampler", "TPE", "CMA-ES", "Random"], rows)

    def equal_trials(self):
        """No arguments, against TPE after as many trials (synthetic / real)"""
        marks, tpe = (100, 300, 1000), Contestant("tpe", 1000)
        rows = [[name, *(self.both(without_budget(name), tpe, n) for n in marks)] for name in FIVE]
        return markdown_table(["Sampler", *map(str, marks)], rows)

    def by_kind(self):
        """The five with `n_trials=150`, by kind of problem, against peers after 300"""
        rows = []
        for group in dict.fromkeys(problem.group for problem in self.synthetic + self.real):
            chosen = [problem for problem in self.synthetic + self.real if problem.group == group]
            shares = ([self.wins(short(n), peer, chosen) for n in FIVE] for peer in (TPE, CMAES))
            rows.append([title_of(group), len(chosen), *map(" ".join, shares)])
        order = " ".join(FIVE)
        return markdown_table(["Problems", "Runs", f"TPE ({order})", "CMA-ES (the same)"], rows)

    def ablation(self):
        """Variants and controls with `n_trials=150` (synthetic / real)"""
        rows = [
            [
                name,
                *(self.both(short(name, v), TPE) for v in ("published", "unbiased", "guided")),
                *(self.both(short(name), short(control)) for control in ("uniform", "still")),
            ]
            for name in FIVE
        ]
        header = [f"{variant} v. TPE at 300" for variant in ("Published", "Unbiased", "Guided")]
        return markdown_table(["Sampler", *header, "Guided v. uniform", "Guided v. no step"], rows)

    def awkward(self):
        """Guided against unbiased, both with `n_trials=150`"""
        suites = ("noisy", "plateaus", "deceptive")
        rows = [
            [
                name,
                *(self.wins(short(name), short(name, "unbiased"), self.suite(s)) for s in suites),
            ]
            for name in FIVE
        ]
        return markdown_table(["Sampler", *map(str.capitalize, suites)], rows)

    def batches(self):
        """Real tasks in batches, as `kelm tune` runs them, with `n_trials=150`"""
        rows = [
            [name, *(self.wins(short(name, batch=BATCH_SIZE), p, self.real) for p in (TPE, CMAES))]
            for name in FIVE
        ]
        return markdown_table(["Sampler", "TPE at 300", "CMA-ES at 300"], rows)

    def other_peers(self):
        """Against further peers, all after 150 trials"""
        functions = [problem for problem in self.first if problem.group in (5, 10)]
        few = functions[:24:2] + self.real[::4]
        peers = [
            ("gp", "torch", few, "12 functions in 5 dimensions, 12 tasks"),
            ("lq-cmaes", "cma", functions, "5 and 10 dimensions"),
            ("mealpy-woa", "mealpy", functions, "5 and 10 dimensions"),
            ("mealpy-ngo", "mealpy", functions, "5 and 10 dimensions"),
        ]
        rows = [
            [peer, label, *(self.wins(short(name), Contestant(peer, 150), chosen) for name in FIVE)]
            if find_spec(package)
            else [peer, f"not run: {package} is not installed", *"-" * len(FIVE)]
            for peer, package, chosen, label in peers
        ]
        return markdown_table(["Peer", "Problems", *FIVE], rows)

    def plot(self):
        contestants = [*map(without_budget, FIVE), TPE, CMAES, RANDOM]
        groups = {title_of(d): [p for p in self.first if p.group == d] for d in DIMENSIONS}
        groups |= {"BBOB, all": self.first, "Tuning tasks": self.real}
        panels = {
            title: {each.name: self.curves(each, chosen)[:, :300] for each in contestants}
            for title, chosen in groups.items()
        }
        convergence(panels, self.folder / "convergence.png")


def title_of(group):
    return (
        f"BBOB, {group} dimensions" if group in DIMENSIONS else group.replace("_", " ").capitalize()
    )


def main():
    tables = [
        "half_the_trials",
        "by_kind",
        "ablation",
        "awkward",
        "batches",
        "equal_trials",
        "other_peers",
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("purpose", choices=["develop", "report"])
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="the tables' folder"
    )
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results"))
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.purpose, arguments.data, arguments.out)
    sections = []
    for name in arguments.only:
        table = getattr(benchmark, name)
        sections.append(f"### {table.__doc__}\n\n{table()}")
        print(sections[-1], flush=True)
    (arguments.out / f"{arguments.purpose}.md").write_text("\n".join(sections), "utf-8")
    if "equal_trials" in arguments.only:
        benchmark.plot()


if __name__ == "__main__":
    main()
