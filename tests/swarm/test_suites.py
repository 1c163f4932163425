"""Comparisons on a ``Problem``, and over several."""

import json
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import optuna
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from playwright.sync_api import expect
from scipy import stats

from optuna_swarm import DESampler, DungBeetles, Problem, compare, minimize
from optuna_swarm.reporting.tables import shown, told_apart
from tests.environment import ROOT, posix_only, wait_until
from tests.swarm.studies import figures_in

BOUNDS = [(-5, 5)] * 4


def power(exponent, centre=1):
    return Problem(lambda x: (np.abs(x - centre) ** exponent).sum(1), BOUNDS, vectorized=True)


def by_trial(trial):
    return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xy")


def scores(comparison):
    return comparison.results["validation"].tolist()


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    out, problems = tmp_path_factory.mktemp("suite"), {f"F{k}": power(k / 2) for k in range(1, 9)}
    samplers = ["de", "ga", "pso"]
    return compare(problems, samplers, n_trials=300, seeds=9, out=out, n_jobs=1), out


def test_a_run_on_a_problem_is_a_call_of_minimize(tmp_path):
    values = []
    problem = Problem(lambda x: values.append(((x - 1) ** 2).sum()) or values[-1], BOUNDS)
    samplers = ["woa:published", DungBeetles(theft_scale=1)]
    options = {"n_trials": 300, "population_size": 8}
    comparison = compare(problem, samplers, seeds=[4], n_jobs=1, out=tmp_path, **options)
    assert [run.curve for run in comparison.runs] == (
        np.minimum.accumulate(np.reshape(values, (3, 300)), axis=1).tolist()
    )
    alone = [
        minimize(problem.f, BOUNDS, "woa", variant="published", seed=4, **options),
        minimize(problem.f, BOUNDS, samplers[1], seed=4, **options),
        minimize(problem.f, BOUNDS, "random", seed=4, n_trials=300),
    ]
    assert scores(comparison) == [result.fun for result in alone]
    assert_array_equal([[*run.params.values()] for run in comparison.runs], [r.x for r in alone])
    assert comparison.summary["sampler"].tolist() == ["woa", "DungBeetles", "random"]
    assert "problem" not in comparison.results and not list(tmp_path.rglob("*.db"))


def test_a_long_curve_is_stored_at_even_distances(tmp_path):
    values = []
    problem = Problem(
        lambda x: values.extend(y := (x**2).sum(1)) or y, [(-5, 5)] * 30, vectorized=True
    )
    run = compare(problem, ["gwo"], n_trials=30_000, seeds=1, n_jobs=1, out=tmp_path).runs[0]
    assert run.curve[29::30] == np.minimum.accumulate(values[:30_000])[29::30].tolist()
    assert max(path.stat().st_size for path in tmp_path.glob("runs/*")) < 40_000


def test_problems_and_objectives_mix_with_any_sampler_and_direction(tmp_path):
    problems = {"plain": Problem(lambda x: -((x - 1) ** 2).sum(), BOUNDS[:2]), "trials": by_trial}
    options = {"n_trials": 25, "seeds": 2, "direction": "maximize", "out": tmp_path, "n_jobs": 1}
    comparison = compare(problems, ["tpe", "de"], **options)
    assert list(comparison.results) == [
        *("problem", "model", "sampler", "variant", "seed", "validation", "seconds")
    ]
    for run in comparison.runs[:6]:
        assert run.score == max(run.curve) == problems["plain"].f(np.array([*run.params.values()]))
    assert {path.name[:6] for path in tmp_path.rglob("*.db")} == {"trials"}
    assert scores(compare(problems, ["tpe", "de"], **options)) == scores(comparison)


def test_problems_with_several_objectives_have_a_box_each():
    problems = {k: Problem(lambda x, k=k: (k * x[0], x[1] - x[0]), [(0, 1)] * 2) for k in (1, 1000)}
    options = {"directions": ["minimize"] * 2, "n_trials": 20, "seeds": 2, "n_jobs": 1}
    comparison = compare(problems, ["de"], **options)
    small, large = (rows["hypervolume"] for _, rows in comparison.results.groupby("problem"))
    assert_allclose(small, large)
    assert "On 1000, a hypervolume of 1 is the box" in str(comparison)


def test_the_papers_table_equals_one_worked_from_the_results(suite):
    comparison, out = suite
    runs = pd.read_csv(out / "results.csv").set_index(["problem", "sampler"])["validation"]
    table = pd.read_csv(out / "suite.csv", index_col=[0, 1]).rename(columns=lambda c: c.split()[0])
    means = runs.groupby(level=[0, 1]).mean().unstack()[table.columns]
    deviations = runs.groupby(level=[0, 1]).std().unstack()[table.columns]
    for name, expected in {"mean": means, "std": deviations, "rank": means.rank(axis=1)}.items():
        assert_allclose(table.xs(name, level=1).astype(float), expected)
    outcomes = []
    for problem in means.index:
        own = runs.sort_index()[problem]
        gains = np.array(
            [own["de"].to_numpy() - own[name].to_numpy() for name in table.columns[1:]]
        )
        p = stats.wilcoxon(gains, axis=1).pvalue
        assert_allclose(table.xs("Wilcoxon p", level=1).loc[problem].iloc[1:].astype(float), p)
        # Holm's steps: the smallest p against 0.05 / 3, then 0.05 / 2, until one fails.
        passes = np.cumprod(np.sort(p) * [3, 2, 1] < 0.05)[p.argsort().argsort()]
        outcomes.append(passes * np.sign(np.median(gains, axis=1)))
    words = np.array(["tie", "win", "loss"])[np.array(outcomes, int)]
    assert_array_equal(table.xs("test", level=1).iloc[:, 1:], words)
    assert set(words.ravel()) == {"win", "tie", "loss"}
    for word, row in {"win": "wins", "tie": "ties", "loss": "losses"}.items():
        assert_array_equal(table.loc["all", row].iloc[1:].astype(float), (words == word).sum(0))
    assert_allclose(table.loc["all", "mean rank"].astype(float), means.rank(axis=1).mean())
    friedman = stats.friedmanchisquare(*means.to_numpy().T).pvalue
    assert float(table.loc["all", "Friedman p, all samplers"].iloc[0]) == pytest.approx(friedman)
    asked = stats.friedmanchisquare(*means.to_numpy().T[:3]).pvalue
    assert float(table.loc["all", "Friedman p, without random"].iloc[0]) == pytest.approx(asked)
    assert comparison.suite.overall[0].friedman == pytest.approx(asked)
    for name in ("suite.tex", "summary.md", "report.html"):
        text = (out / name).read_text("utf-8")
        assert text.count("Wilcoxon p") >= 8 and "significantly better than de (unbiased)" in text
        assert "Friedman p, without random" in text and "Friedman p, all" not in text
    assert (out / "suite.tex").read_text().count(r"\textbf") == 8 + 1


def test_the_page_of_a_suite(suite, open_offline):
    page = open_offline(suite[1] / "report.html")
    expect(page.locator(".gtitle", has_text="Convergence")).to_have_count(8)
    expect(page.locator(".gtitle", has_text="Final scores")).to_have_count(8)
    expect(page.locator(".gtitle", has_text="Critical difference")).to_have_count(1)
    assert "_" not in " ".join(page.locator("th").all_inner_texts())
    assert "NaN" not in page.inner_text("body")


def test_many_samplers_have_lines_of_their_own_above_the_bands(tmp_path):
    samplers = {f"s{k}": DESampler(mutation_factor=k / 20) for k in range(1, 18)}
    compare(power(2), samplers, n_trials=60, seeds=2, n_jobs=1, out=tmp_path)
    traces = figures_in(tmp_path / "report.html")[0]["data"]
    assert [trace["mode"] for trace in traces] == ["none"] * 18 + ["lines"] * 18
    assert len({json.dumps(trace["line"]) for trace in traces[18:]}) == 18


def test_a_shift_moves_the_centre_and_keeps_every_point_in_reach():
    bounds = np.array([(-100, 100), (2, 3), (7, 7), (-1, 9)])
    (low, high), seen = bounds.T, Problem(lambda x: x, bounds).shifted().f
    centre, width = (low + high) / 2, high - low
    rough = centre - seen(centre)
    shift = centre + rough - seen(centre + rough)
    assert ((np.abs(shift) >= 0.1 * width) & (np.abs(shift) <= 0.2 * width)).all()
    for share in (-0.2, 0, 0.07, 0.2):
        assert_allclose(seen(centre + shift + share * width), centre + share * width, atol=1e-12)
    line = seen(np.linspace(low, high, 1001))
    assert_array_equal(line[[0, -1]], [low, high])
    assert (np.diff(line[:, width > 0], axis=0) > 0).all()


def test_a_shift_shows_which_variant_is_drawn_to_the_origin():
    problems = {f"F{k}": power(k, centre=0) for k in (1, 2, 3)}
    options = {"n_trials": 1500, "seeds": 8, "shifted": True, "n_jobs": 1}
    comparison = compare(problems, ["woa:published", "woa:unbiased"], **options)
    assert comparison.results["problem"].unique()[:2].tolist() == ["F1", "F1 (shifted)"]
    published, unbiased, _ = comparison.suite.shifts.to_dict("records")
    assert (published["worse"], published["rank"], published["shifted_rank"]) == (3, 1, 2)
    assert unbiased["worse"] <= 1
    assert [len(tests.scores) for tests in comparison.suite.overall] == [3, 3]


def test_results_do_not_depend_on_the_workers(suite):
    problems = {f"F{k}": power(k / 2) for k in (1, 2)}
    two = compare(problems, ["de", "ga", "pso"], n_trials=300, seeds=9, n_jobs=2)
    assert scores(two) == scores(suite[0])[: 2 * 4 * 9]


@pytest.mark.slow
def test_a_dask_cluster_takes_the_runs(tmp_path):
    from distributed import Client, LocalCluster, get_worker

    def on_a_worker(x):
        return ((x - 1) ** 2).sum() + 0 * len(get_worker().name.__repr__())

    problems = {"plain": Problem(on_a_worker, BOUNDS), "trials": by_trial}
    options = {"samplers": ["dbo:unbiased", "tpe"], "n_trials": 30, "seeds": 3}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        first, again = (compare(problems, out=tmp_path, **options) for _ in range(2))
    problems["plain"] = Problem(lambda x: ((x - 1) ** 2).sum(), BOUNDS)
    assert scores(first) == scores(compare(problems, n_jobs=1, **options))
    assert again.results.equals(first.results)


SCRIPT = """
import sys, time
from optuna_swarm import Problem, compare

def f(x):
    time.sleep(0.0005)
    return abs(x - 1).sum()

problems = {"a": Problem(f, [(-5, 5)] * 2), "b": Problem(f, [(-5, 5)] * 3)}
compare(problems, ["dbo"], n_trials=300, seeds=6, out=sys.argv[1], n_jobs=2)
"""


@posix_only
@pytest.mark.slow
def test_a_killed_suite_resumes(tmp_path):
    (script := tmp_path / "suite.py").write_text(SCRIPT)
    broken, whole = ([sys.executable, script, tmp_path / name] for name in ("broken", "whole"))
    with subprocess.Popen(broken, cwd=ROOT, stdout=subprocess.PIPE) as process:
        wait_until(lambda: len(list(tmp_path.glob("broken/runs/*.json"))) > 4)
        process.send_signal(signal.SIGKILL)
        process.communicate()
    assert not (tmp_path / "broken/results.csv").exists()
    finished = {path: path.read_bytes() for path in tmp_path.glob("broken/runs/*.json")}
    for command in (broken, whole):
        subprocess.run(command, cwd=ROOT, check=True)
    resumed, unbroken = (pd.read_csv(tmp_path / n / "results.csv") for n in ("broken", "whole"))
    assert resumed.drop(columns="seconds").equals(unbroken.drop(columns="seconds"))
    assert all(path.read_bytes() == content for path, content in finished.items())


def test_a_problem_is_an_optuna_objective():
    study = optuna.create_study()
    study.optimize(power(2), 3)
    assert study.best_value == pytest.approx(sum((x - 1) ** 2 for x in study.best_params.values()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": {}}, "a dict of them by name"),
        ({"objective": [power(1)]}, "a dict of them by name"),
        ({"objective": {1: power(1), "1": power(2)}}, "its own name"),
        ({"objective": by_trial, "shifted": True}, "Only a Problem can be shifted"),
        ({"variant": "best"}, "variant must be one of"),
        ({"population_size": 2}, "at least 4"),
        ({"language": "de"}, "language must be one of"),
        ({"samplers": [lambda seed: 1]}, "must give an Optuna sampler"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(options, message, tmp_path):
    options = {"objective": power(2), "samplers": ["de"], "n_trials": 50} | options
    with pytest.raises((TypeError, ValueError), match=message):
        compare(**options, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_function_that_cannot_be_pickled_is_told_what_to_do():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="n_jobs=1"):
        compare(Problem(lambda x: lock and x[0], BOUNDS), ["de"], n_trials=20, seeds=2, n_jobs=2)


@pytest.mark.parametrize("lost", [np.inf, np.nan])
def test_a_run_without_a_finite_value_ranks_last(lost, tmp_path):
    problems = {
        "narrow": Problem(lambda x: x.sum() if x[0] > 4.9 else lost, BOUNDS),
        "hopeless": Problem(lambda x: lost, BOUNDS),
    }
    options = {"n_trials": 50, "seeds": 8, "n_jobs": 1, "out": tmp_path}
    first, again = (compare(problems, ["de", "pso"], **options) for _ in range(2))
    narrow = first.contests[0]
    assert 0 < np.isinf(narrow.scores).sum(axis=None) < 24 and again.results.equals(first.results)
    assert_allclose(narrow.ranks, narrow.scores.rank(axis=1).mean())
    assert not narrow.tests.isna().any(axis=None) and "All tie" in first.contests[1].findings()[0]
    assert "found no finite value" in first.cautions()[0]


@pytest.mark.parametrize("exponent", [-680, 680, 1021])
def test_tiny_and_huge_scores_have_the_statistics_of_ordinary_ones(exponent):
    def compared(scale):
        problem = Problem(lambda x: scale * (4 + x[:, 0] ** 2 / 8), BOUNDS, vectorized=True)
        return compare({"F": problem}, ["de:published"], n_trials=200, seeds=6, n_jobs=1)

    plain, scaled = compared(1), compared(scale := 2.0**exponent)
    values = np.reshape(scores(scaled), (2, 6)) / scale
    for name, how in {"mean": np.mean, "std": stats.tstd, "median": np.median}.items():
        assert_allclose(scaled.summary[name] / scale, how(values, axis=1))
        if name != "median":
            assert scaled.suite.table.loc["F"].loc[name].tolist() == scaled.summary[name].tolist()
    assert scaled.contests[0].tests.equals(plain.contests[0].tests)


def test_the_report_states_population_sizes_and_dimensions():
    batches = []
    problem = Problem(lambda x: batches.append(len(x)) or x.sum(1), BOUNDS, vectorized=True)
    text = str(compare({"F": problem}, ["pso"], n_trials=400, seeds=1, n_jobs=1))
    assert f"Population size: {batches[0]} for pso (unbiased)." in text
    assert "Dimension: 4 for F." in text
    text = str(compare(by_trial, ["de"], population_size=5, n_trials=10, seeds=1, n_jobs=1))
    assert "Population size: 5 for de (unbiased)." in text and "Dimension" not in text


def test_close_means_get_the_digits_that_tell_them_apart(tmp_path, open_offline):
    problem = Problem(lambda x: -1.0316 + 1e-5 * abs(x).sum(1), BOUNDS, vectorized=True)
    samplers = {f"ImprovedWOA{k}": DESampler(variant="published") for k in range(4)}
    samplers |= {name: name for name in ("dbo", "woa")}
    options = {"n_trials": 200, "seeds": 2, "n_jobs": 1, "out": tmp_path}
    comparison = compare({"Six-hump camel": problem}, samplers, **options)
    line = next(line for line in str(comparison).splitlines() if "| mean |" in line)
    in_suite = line.replace("*", "").strip("| ").split(" | ")[2:]
    in_summary = [shown(row[3]) for row in comparison.tables()[0][1]]
    for texts in (in_suite, in_summary):
        read = [float(text) for text in texts]
        assert_array_equal(stats.rankdata(read), stats.rankdata(comparison.summary["mean"]))
    assert [*map(shown, told_apart([12569.41, 12569.44, 3.14159]))] == [
        "12,569.41",
        "12,569.44",
        "3.142",
    ]
    page = open_offline(tmp_path / "report.html")
    page.set_viewport_size({"width": 1000, "height": 900})
    page.evaluate("dispatchEvent(new Event('resize'))")
    assert page.locator(".wide").evaluate_all(
        "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    )
