"""Compare our samplers with peers. Stop it at any time: finished runs are kept."""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.common import markdown_table
from benchmarks.quality.plots import convergence
from benchmarks.quality.problems import DIMENSIONS, INSTANCES, problems
from benchmarks.quality.published import TABULATED
from benchmarks.quality.runs import Contestant, curves, outcome

FIVE = ("dbo", "ngo", "woa", "cwoa", "acode")
TPE, CMAES, RANDOM = (Contestant(name, 300) for name in ("tpe", "cmaes", "random"))


def short(name, variant="guided", trials=150):
    return Contestant(name, trials, variant, knows_budget=True)


def without_budget(name, trials, **mode):
    return Contestant(name, trials, "guided", **mode)


class Benchmark:
    def __init__(self, purpose, data, folder):
        self.data, self.folder = data, folder
        self.all = problems(purpose)
        self.synthetic, self.real = self.suite("synthetic"), self.suite("real")
        # Longer runs use one instance of each function.
        self.first = [p for p in self.synthetic if p.instance == INSTANCES[purpose][0]]
        self.middle = [p for p in self.first if p.group in (5, 10)]

    def suite(self, name):
        return [problem for problem in self.all if problem.suite == name]

    def curves(self, contestant, chosen):
        found = curves([(contestant, problem) for problem in chosen], self.data, self.folder)
        return list(found.values())

    def share(self, ours, theirs, chosen, after=(None, None)):
        """The share of problems that ours wins, after so many trials of each; ties count half."""
        pairs = zip(self.curves(ours, chosen), self.curves(theirs, chosen), strict=True)
        return np.mean([outcome(a[: after[0]], b[: after[1]]) for a, b in pairs])

    def wins(self, *arguments):
        return f"{self.share(*arguments):.0%}"

    def both(self, ours, theirs):
        return " / ".join(self.wins(ours, theirs, suite) for suite in (self.synthetic, self.real))

    def tabulated(self):
        """Tabulated tasks: no arguments, against TPE (the five)"""
        every, tpe = self.suite("tabulated"), Contestant("tpe", 200)
        suites = {"Pooled": every} | {s: [p for p in every if p.group == s] for s in TABULATED}
        marks = [(50, 50), (100, 100), (200, 200), (100, 200)]
        rows = [
            [title, len(own)]
            + [
                " ".join(self.wins(without_budget(n, 200), tpe, own, m) for n in FIVE)
                for m in marks
            ]
            for title, own in suites.items()
        ]
        return markdown_table(["Tasks", "Runs", *(f"{a} v. {b} trials" for a, b in marks)], rows)

    def few_trials(self):
        """BBOB: a third of TPE's trials, and CMA-ES where it is strongest"""
        small = [p for p in self.synthetic if p.group == 2] + self.suite("small")
        contests = [
            ("`n_trials=100` v. TPE after 300", 100, TPE, self.synthetic),
            ("2 and 3 dimensions, `n_trials=300` v. CMA-ES after 300", 300, CMAES, small),
        ]
        rows = [
            [title, len(own), *(self.wins(short(name, trials=n), peer, own) for name in FIVE)]
            for title, n, peer, own in contests
        ]
        return markdown_table(["Contest", "Runs", *FIVE], rows)

    def objectives(self):
        """Several objectives: hypervolume with `n_trials=150` (the five)"""
        suites = {
            s.capitalize(): self.suite(s) for s in ("biobjective", "engineering", "two metrics")
        }
        suites = {"Pooled": [p for own in suites.values() for p in own]} | suites
        rows = [
            [title, len(own)]
            + [
                " ".join(self.wins(short(name), peer, own) for name in FIVE)
                for peer in (TPE, Contestant("nsga2", 600))
            ]
            for title, own in suites.items()
        ]
        return markdown_table(["Problems", "Runs", "TPE after 300", "NSGA-II after 600"], rows)

    def parallel(self):
        """The five together after 100 trials, against TPE run the same way"""
        modes = {"One at a time": {}, "Batches of 8": {"batch": 8}, "8 workers": {"workers": 8}}
        suites = self.first, self.suite("tabulated")[::3]

        def pooled(chosen, mode):
            tpe = Contestant("tpe", 100, **mode)
            shares = [self.share(without_budget(name, 100, **mode), tpe, chosen) for name in FIVE]
            return f"{np.mean(shares):.0%}"

        rows = [[title, *(pooled(own, mode) for own in suites)] for title, mode in modes.items()]
        return markdown_table(["Trials run", "BBOB", "Tabulated"], rows)

    def gaussian_process(self):
        """Against Optuna's `GPSampler` after as many trials, with no arguments"""
        if not find_spec("torch"):
            return "Not run: torch is not installed.\n"
        chosen = self.first[2::5] + self.suite("tabulated")[::35] + self.suite("biobjective")[::18]
        gp = Contestant("gp", 100)
        rows = [
            [n, len(chosen), *(self.wins(without_budget(s, 100), gp, chosen, (n, n)) for s in FIVE)]
            for n in (30, 100)
        ]
        return markdown_table(["Trials", "Runs", *FIVE], rows)

    def half_the_trials(self):
        """`n_trials=150` against peers after 300 (synthetic / real)"""
        rows = [
            [name, *(self.both(short(name), peer) for peer in (TPE, CMAES, RANDOM))]
            for name in FIVE
        ]
        return markdown_table(["Sampler", "TPE", "CMA-ES", "Random"], rows)

    def equal_trials(self):
        """No arguments, against TPE after as many trials (synthetic / real)"""

        def row(name):
            ours, suites = without_budget(name, 300), (self.first, self.real)
            shares = [[self.wins(ours, TPE, own, (n, n)) for own in suites] for n in (100, 300)]
            return [name, *map(" / ".join, shares)]

        return markdown_table(["Sampler", "100", "300"], list(map(row, FIVE)))

    def long_runs(self):
        """No arguments, against TPE after 1,000 trials each, in 5 and 10 dimensions"""
        tpe = Contestant("tpe", 1000)
        shares = [self.wins(without_budget(name, 1000), tpe, self.middle) for name in FIVE]
        return markdown_table(["Runs", *FIVE], [[len(self.middle), *shares]])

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

    def other_peers(self):
        """Against further peers in 5 and 10 dimensions, all after 150 trials"""
        peers = {"lq-cmaes": "cma", "mealpy-woa": "mealpy", "mealpy-ngo": "mealpy"}
        rows = [
            [peer, *(self.wins(short(name), Contestant(peer, 150), self.middle) for name in FIVE)]
            if find_spec(package)
            else [f"{peer}: {package} is not installed", *"-" * len(FIVE)]
            for peer, package in peers.items()
        ]
        return markdown_table(["Peer", *FIVE], rows)

    def plot(self):
        contestants = [*(without_budget(name, 300) for name in FIVE), TPE, CMAES, RANDOM]
        groups = {title_of(d): [p for p in self.first if p.group == d] for d in DIMENSIONS}
        groups |= {"BBOB, all": self.first, "Tuning tasks": self.real}
        panels = {
            title: {each.name: np.array(self.curves(each, chosen)) for each in contestants}
            for title, chosen in groups.items()
        }
        convergence(panels, self.folder / "convergence.png")


def title_of(group):
    return (
        f"BBOB, {group} dimensions"
        if group in DIMENSIONS
        else group.replace("_", " ").capitalize().replace("Svm", "SVM")
    )


def main():
    tables = [
        "tabulated",
        "few_trials",
        "objectives",
        "parallel",
        "gaussian_process",
        "half_the_trials",
        "by_kind",
        "ablation",
        "awkward",
        "equal_trials",
        "long_runs",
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
