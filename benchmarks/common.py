"""Timing and printing shared by the benchmarks."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import optuna

optuna.logging.set_verbosity(optuna.logging.WARNING)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def fastest_in_turns(works: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Rivals take turns, so that a busy spell of the machine hits them alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)

    lines = [header, ["---"] * len(header), *([cell(value) for value in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def run_chosen(parts: dict[str, Callable[[Path], str]], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="the tables' folder"
    )
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"## {name}\n\n{parts[name](arguments.data)}", flush=True)
