import numpy as np
import optuna
import pandas as pd
import pytest
import scikit_posthocs
from numpy.testing import assert_allclose
from scipy import stats

from optuna_swarm import DBOSampler, Problem, WOASampler, compare, run_comparison, visualization
from optuna_swarm.comparison.paired_tests import PairedTests
from optuna_swarm.comparison.statistics import corrected_t, critical_difference, holm, seeds_needed
from tests.swarm.studies import figures_in


def sphere(trial):
    return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xy")


def paired_tests(scores, **options):
    frame = pd.DataFrame(scores, columns=list("abcd")[: np.shape(scores)[1]])
    return PairedTests("", frame, "a", **{"higher_is_better": False} | options)


def test_the_tests_equal_scipys_and_scikit_posthocs():
    scores = np.random.default_rng(0).normal(size=(12, 4)) + np.array([0, 1.5, 0.2, -1])
    ours = paired_tests(scores)
    assert ours.friedman == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue)
    raw = scikit_posthocs.posthoc_wilcoxon(scores.T.tolist(), method="auto").to_numpy()[0, 1:]
    assert_allclose(ours.tests["p"], raw)
    plain, adjusted = (
        scikit_posthocs.posthoc_wilcoxon(scores.T.tolist(), p_adjust=method).to_numpy()[
            np.triu_indices(4, 1)
        ]
        for method in (None, "holm")
    )
    assert_allclose(holm(plain), adjusted)
    assert_allclose(ours.tests["p_holm"], holm(raw))
    positive = stats.wilcoxon(scores[:, 0] - scores[:, 1], alternative="greater").statistic
    assert ours.tests["effect"][0] == pytest.approx(2 * positive / 78 - 1)
    nemenyi = scikit_posthocs.posthoc_nemenyi_friedman(scores).to_numpy()
    ranks = ours.ranks.to_numpy()
    assert ((nemenyi < 0.05) == (abs(ranks - ranks[:, None]) > critical_difference(12, 4))).all()
    assert "Significantly worse than a: b." in ours.findings()
    assert (
        "Significantly better than a: b." in paired_tests(scores, higher_is_better=True).findings()
    )


def test_values_from_the_literature_and_by_hand():
    assert critical_difference(14, 4) == pytest.approx(1.25, abs=0.005)  # Demšar 2006
    t = 2 / np.sqrt((1 / 3 + 0.25) * 1)
    assert corrected_t(np.array([1.0, 2, 3]), 0.25) == pytest.approx((2 * stats.t.sf(t, 2), 2))
    for scale in (1e-205, 1e205):
        assert corrected_t(scale * np.array([1, 2, 3]), 0.25)[1] == pytest.approx(2)
    for n_tests in (1, 3, 5, 9):
        enough, too_few = (
            stats.wilcoxon(range(1, seeds_needed(n_tests) + k)).pvalue for k in (1, 0)
        )
        assert enough * n_tests < 0.05 <= too_few * n_tests


@pytest.mark.parametrize("overlap", [None, 0.25])
@pytest.mark.parametrize(
    ("scores", "statement"),
    [
        (np.ones((10, 3)), "All tie"),
        ([[1, 2, 3]], "Too few seeds"),
        ([[1, 2], [2, 1]] * 5, "Nothing differs significantly"),
        ([[1, 1, 2]] * 10, "Significantly worse than a: c."),
        ([[1], [2]], "only a"),
    ],
)
def test_awkward_cases_get_plain_statements(scores, statement, overlap):
    ours = paired_tests(scores, overlap=overlap)
    text = " ".join([*ours.findings(), ours.recommendation()])
    assert statement in text and "nan" not in text.lower()
    assert not ours.tests[["p", "p_holm"]].isna().any(axis=None)


def test_samplers_in_any_form_get_equal_budgets_and_paired_seeds(tmp_path):
    samplers = {
        "name": "dbo",
        "class": DBOSampler,
        "function": lambda seed: DBOSampler(seed=seed),
        "=<b>_object": DBOSampler(seed=99),
        "tpe": optuna.samplers.TPESampler(),
    }
    one = compare(sphere, samplers, n_trials=20, seeds=[3, 5], n_jobs=1, out=tmp_path)
    scores = one.results.pivot(index="seed", columns="sampler", values="validation")
    study = optuna.create_study(sampler=DBOSampler(n_trials=20, seed=5))
    study.optimize(sphere, 20)
    assert set(scores.loc[5, list(samplers)[:4]]) == {study.best_value}
    assert scores.loc[3].ne(scores.loc[5]).all() and "random" in scores
    two = compare(sphere, samplers, n_trials=20, seeds=[3, 5], n_jobs=2)
    assert one.results["validation"].equals(two.results["validation"])
    assert_allclose(
        pd.read_csv(tmp_path / "summary.csv")["std"], scores[one.summary["sampler"]].std()
    )
    assert "'=<b>_object" in (tmp_path / "results.csv").read_text()
    assert r"=\textless{}b\textgreater{}\_object" in (tmp_path / "summary.tex").read_text()
    assert r"=\<b>\_object" in (tmp_path / "summary.md").read_text()


def test_an_interrupted_comparison_repeats_no_finished_trial(tmp_path):
    calls = []

    def objective(trial):
        value = -sphere(trial)
        calls.append(trial.number)
        if len(calls) == 27:
            raise KeyboardInterrupt
        return value

    options = {"n_trials": 15, "seeds": 2, "direction": "maximize", "n_jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        compare(objective, ["tpe"], out=tmp_path, **options)
    resumed = compare(objective, ["tpe"], out=tmp_path, **options)
    # Beside the interrupted trial, two of each of the two stored runs are evaluated again.
    assert len(calls) == 2 * 2 * 15 + 1 + 2 * 2
    unbroken = compare(objective, ["tpe"], **options)
    assert [run.curve for run in resumed.runs] == [run.curve for run in unbroken.runs]
    assert resumed.summary["best"][0] == resumed.results["validation"][:2].max()
    with pytest.raises(ValueError, match="objective has changed since"):
        compare(sphere, ["tpe"], out=tmp_path, **options)


def test_a_changed_sampler_does_not_inherit_results(tmp_path):
    compare(sphere, [WOASampler()], n_trials=5, seeds=1, n_jobs=1, out=tmp_path)
    with pytest.raises(ValueError, match="new name"):
        compare(
            sphere, [WOASampler(population_size=9)], n_trials=5, seeds=1, n_jobs=1, out=tmp_path
        )


def test_plots_by_generation():
    study = optuna.create_study(
        direction="maximize",
        sampler=DBOSampler(population_size=50, seed=0, variant="unbiased", n_trials=600),
    )
    assert not visualization.plot_convergence(study).data[0].x
    study.optimize(lambda t: -sphere(t) + t.suggest_categorical("c", [0, 1, 2]), 600)
    by_generation = study.trials_dataframe().groupby("user_attrs_generation")["value"]
    median, best = visualization.plot_convergence(study).data
    assert_allclose(median.y, by_generation.median())
    assert_allclose(best.y, by_generation.max().cummax())
    spread = visualization.plot_diversity(study).data[0].y
    assert spread[0] == pytest.approx(1, abs=0.1) and spread[-1] < 0.7
    other = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    other.optimize(sphere, 25)
    assert visualization.plot_diversity(other).data[0].x == (0, 1, 2)


def test_a_winner_is_named_only_when_it_is_significantly_ahead_of_all():
    noise = np.array([[0, 1, 2], [1, 2, 0], [2, 0, 1]] * 3 + [[0, 1, 2]])
    level, two, one = (paired_tests(noise + gaps) for gaps in ([0, 0, 0], [0, 0, 9], [5, 0, 9]))
    assert level.recommendation().startswith("No winner can be named")
    assert two.recommendation().startswith("No single winner among a, b. ")
    assert one.recommendation().startswith("b has the best mean rank, 1, and is significantly")


def test_three_seeds_get_no_verdict():
    ours = paired_tests([[1, 2, 3]] * 3)
    assert ours.friedman == pytest.approx(0.04979, abs=1e-5)
    assert ours.findings() == [
        "Too few seeds: with 3, Wilcoxon's test could tell no pair apart. That takes at least 7."
    ]


@pytest.mark.filterwarnings("ignore::optuna_swarm.SmallBudgetWarning")
def test_a_search_that_never_gets_going_is_marked_beside_its_results(tmp_path):
    samplers = ["cwoa:published", "ga:published", "ngo:published", "dbo:unbiased"]
    comparison = compare(sphere, samplers, n_trials=50, seeds=1, n_jobs=1, out=tmp_path)
    first, short = "only its random first generation", "under two generations"
    assert comparison.summary["note"].tolist() == [first, first, short, "", ""]
    assert "two generations take 230" in comparison.cautions()[0]
    for name in ("summary.csv", "summary.md", "summary.tex", "report.html"):
        assert (tmp_path / name).read_text("utf-8").count(first) == 2


@pytest.mark.parametrize("objective", [sphere, Problem(lambda x: abs(x - 1).sum(), [(-5, 5)] * 2)])
def test_a_sampler_that_ignores_its_seed_counts_as_one_run(objective):
    samplers = {
        "de": "de",
        "fixed": optuna.samplers.QMCSampler(),
        "scrambled": optuna.samplers.QMCSampler(scramble=True, seed=0),
    }
    comparison = compare(objective, samplers, n_trials=20, seeds=8, n_jobs=1)
    assert comparison.summary["note"].tolist() == ["", "the same run for every seed", "", ""]
    assert comparison.results.groupby("sampler")["validation"].nunique()["scrambled"] == 8
    (contest,) = comparison.contests
    assert contest.tests["p"].isna().tolist() == [True, False, False]
    others = contest.scores.drop(columns="fixed (stock)").to_numpy()
    assert contest.friedman == pytest.approx(stats.friedmanchisquare(*others.T).pvalue)
    assert "counts as one and is not tested" in contest.findings()[0]


def shifted_suite(**options):
    problem = Problem(lambda x: (x**2).sum(), [(-5, 5)] * 2)
    return compare(problem, ["de"], n_trials=20, seeds=2, shifted=True, **options)


def ablation(**options):
    def optimize(run, study, storage):
        study.sampler, penalty = run.make_sampler(12), 100 * run.entrant.is_untuned
        study.optimize(lambda trial: sphere(trial) + penalty, 1 if penalty else 12)
        return {"error": study.best_value}

    options |= {"models": ["a"], "untuned": ["a"], "test_metric": "error", "settings": {}}
    return run_comparison(optimize, ["de"], n_trials=12, seeds=7, **options)


@pytest.mark.parametrize(
    ("compared", "english", "chinese"),
    [(shifted_suite, "shifted", "平移"), (ablation, "untuned", "未调参")],
)
def test_our_own_labels_are_translated_except_in_csv_files(compared, english, chinese, tmp_path):
    compared(language="zh", n_jobs=1).save(tmp_path)
    tables = [(tmp_path / name).read_text("utf-8") for name in ("summary.md", "summary.tex")]
    for text in (str(figures_in(tmp_path / "report.html")), *tables):
        assert chinese in text and english not in text and "defaults" not in text
    for path in tmp_path.glob("*.csv"):
        assert english in path.read_text("ascii")


def test_names_stay_text_in_every_summary(tmp_path):
    name = "_a_ \x1b[31m|&amp;$x$"
    options = {"n_trials": 9, "seeds": 1, "n_jobs": 1, "out": tmp_path}
    comparison = compare({name: sphere}, {name: "de"}, **options)
    assert r"\_a\_ \\x1b\[31m\|\&amp;\$x\$" in str(comparison)
    for file in ("summary.md", "summary.tex", "suite.tex"):
        assert "\x1b" not in (tmp_path / file).read_text()


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_a_run_without_a_feasible_trial_ranks_last(direction, sign, tmp_path):
    def narrow(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("edge", 0.9 - x)
        return sign * x

    options = {"n_trials": 8, "seeds": 4, "direction": direction, "n_jobs": 1, "out": tmp_path}
    first, again = (compare(narrow, ["tpe"], **options) for _ in range(2))
    lost = [run for run in first.runs if not run.params]
    assert 0 < len(lost) < 8 and {run.score for run in lost} == {sign * np.inf}
    assert again.results.equals(first.results)
    losses = sign * first.contests[0].scores.to_numpy()
    assert_allclose(first.summary["rank"], stats.rankdata(losses, axis=1).mean(axis=0))
    assert first.cautions() == [f"{len(lost)} run(s) found no feasible point, and rank last."]


def test_no_score_of_the_callers_lifts_a_run_without_a_feasible_trial():
    def optimize(run, study, storage):
        trial = study.ask()
        trial.set_constraint("seed", run.seed)
        study.tell(trial, 1)
        return {"validation": 0.5}

    options = {"models": ["a"], "seeds": 2, "n_trials": 1, "settings": {}, "n_jobs": 1}
    options |= {"to_score": lambda loss: 1 / loss, "higher_is_better": True, "validates": True}
    comparison = run_comparison(optimize, ["random"], **options)
    assert [run.score for run in comparison.runs] == [0.5, -np.inf]


def test_an_added_baseline_does_not_decide_the_friedman_test():
    scores = np.random.default_rng(0).normal(size=(12, 4)) + np.array([0, 0, 0, 9])
    ours = paired_tests(scores, baseline="d")
    assert ours.friedman == pytest.approx(stats.friedmanchisquare(*scores.T[:3]).pvalue)
    assert ours.friedman_of_all < 0.05 < ours.friedman
    assert ours.findings()[0].startswith("Friedman test without random search")
    assert ours.recommendation().endswith("significantly ahead of d.")
    few = paired_tests(scores[:, 1:], baseline="c")
    assert few.friedman == pytest.approx(stats.friedmanchisquare(*scores.T[1:]).pvalue)
    assert few.findings()[0].startswith("Friedman test with random search")


@pytest.mark.parametrize(
    ("more", "reference", "n_tested"), [([], None, 3), (["random"], None, 4), ([], "random", 4)]
)
def test_random_search_is_in_the_friedman_test_if_it_was_asked_for(more, reference, n_tested):
    problem, samplers = Problem(lambda x: abs(x).sum(), [(-5, 5)] * 2), ["de", "ga", "pso", *more]
    options = {"n_trials": 60, "seeds": 4, "n_jobs": 1, "reference": reference}
    (contest,) = compare(problem, samplers, **options).contests
    tested = contest.scores.to_numpy().T[:n_tested]
    assert contest.friedman == pytest.approx(stats.friedmanchisquare(*tested).pvalue)
