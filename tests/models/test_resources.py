"""Threads, memory and the size of what a study stores."""

import json
import threading
from contextlib import contextmanager

import numpy as np
import optuna
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kelm_models import KELMRegressor, make_objective
from kelm_models.linalg import memory, threads
from kelm_models.linalg.threads import reproducible_threads, thread_map


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def test_overlapping_blocks_hold_the_limit_until_the_last_one_ends():
    entered, may_leave, seen = threading.Event(), threading.Event(), []

    def second():
        with reproducible_threads():
            entered.set()
            may_leave.wait()
            seen.append(blas_threads())

    before, other = blas_threads(), threading.Thread(target=second)
    with reproducible_threads():
        other.start()
        entered.wait()
    may_leave.set()
    other.join()
    assert (seen, blas_threads()) == ([{1}], before)


def test_a_users_own_limit_comes_back():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with reproducible_threads(2):
            assert list(thread_map(lambda _: blas_threads(), range(4))) == [{1}] * 4
        assert blas_threads() == before


def test_every_worker_is_limited_where_blas_counts_by_thread(monkeypatch):
    """MKL is such a library."""
    local = threading.local()

    @contextmanager
    def limit():
        before, local.n_threads = getattr(local, "n_threads", 8), 1
        yield
        local.n_threads = before

    monkeypatch.setattr(threads, "_limit_blas", limit)
    with reproducible_threads(3):
        assert set(thread_map(lambda _: getattr(local, "n_threads", 8), range(9))) == {1}
    assert local.n_threads == 8


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/jobs/mine", "jobs", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/hidden/by/the/container",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_an_exact_fit_obeys_a_containers_limit(tmp_path, monkeypatch, line, folder, names):
    (tmp_path / "own").write_text(f"7:cpu:/\n{line}\n")
    (tmp_path / "jobs/mine").mkdir(parents=True)
    (tmp_path / "jobs/mine/memory.max").write_text("max\n")
    group = tmp_path / folder
    group.mkdir(exist_ok=True)
    (group / names[0]).write_text(f"{500 << 20}\n")
    (group / names[1]).write_text(f"{450 << 20}\n")
    (group / "memory.stat").write_text(f"anon 1\n{names[2]} {50 << 20}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.available_memory() == 100 << 20
    for solver in ("exact", "auto"):
        with pytest.raises(ValueError, match="memory_budget below 100 "):
            KELMRegressor(solver=solver).fit(np.zeros((5000, 1)), np.zeros(5000))


def test_no_study_attribute_is_too_long_for_mysql():
    X = np.random.default_rng(0).normal(size=(20, 1500))
    study = optuna.create_study()
    study.optimize(make_objective("cbr", X, X[:, 0], cv=2), n_trials=1)
    sizes = [len(json.dumps(value).encode()) for value in study.user_attrs.values()]
    assert max(sizes) < 65_536 < sum(sizes)
    resumed = make_objective("cbr", X, X[:, 0], cv=2)
    resumed.claim(study)
    assert resumed.evaluate(study.best_params) == pytest.approx(study.best_value)
