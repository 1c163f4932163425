"""Timing and printing shared by the benchmarks."""

import argparse
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import optuna
import psutil

from optuna_swarm.reporting.tables import as_markdown

Parts = dict[str, Callable[[Path], str]]

optuna.logging.set_verbosity(optuna.logging.WARNING)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def fastest_in_turns(works: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Rivals take turns, so that a busy spell of the machine hits them alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def peak_mib(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


def run_python(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak MiB of a process of its own."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.002)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed.")
    return time.perf_counter() - start, peak / 2**20


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def rounded(value: object) -> object:
        return float(f"{value:.3g}") if isinstance(value, float) else value

    return as_markdown(header, (map(rounded, row) for row in rows))


def run_chosen(parts: Parts, description: str | None, optional: Parts | None = None) -> None:
    known = parts | (optional or {})
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=list(known), default=list(parts))
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="the tables' folder"
    )
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"## {name}\n\n{known[name](arguments.data)}", flush=True)
