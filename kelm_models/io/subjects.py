"""Finding repeated measurements of one subject, which must stay on one side of a split.

Otherwise a model recognises the subject, and its test says nothing about new ones.
"""

import re

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.io import names
from kelm_models.io.columns import Column, Values, is_missing
from kelm_models.io.table import Table
from kelm_models.io.timeline import Timeline
from kelm_models.messages import Message
from kelm_models.options import shell_line

FEWEST_GROUPS = 10
_FEWEST_PERSONS = 4
_FEWEST_FOR_FOLDS = 7
_SURELY_SUBJECTS = 30
_MOST_JUDGED_ROWS = 20_000
_FEWEST_LEVELS = 20
_PROBED_ROWS = 400
_MOST_NEIGHBOURS = 200


def find_subject_column(
    columns: list[Column], target: Column, values: Values, timeline: Timeline, table: Table
) -> Column | None:
    """The column that identifies subjects with several rows each, if there plainly is one."""
    found = [
        (not _names_persons(column), n_groups, place)
        for place, column in enumerate(columns)
        if (n_groups := _n_subjects(column, values[column.name]))
    ]
    if not found:
        if not timeline.columns:
            _ask_about_blocks(columns, values)
        return None
    _, n_groups, place = min(found)  # persons first, and then the widest grouping
    column = columns[place]
    is_person = _names_persons(column)
    flag = shell_line(["--group-column", column.name])
    repeats = Message(
        "The rows are repeated measurements of {n:,} values of {column!r}",
        n=n_groups,
        column=column.name,
    )
    if timeline.columns:
        if not is_person:  # the same stations or shops will be predicted, so the split is by time
            return None
        raise ValueError(
            f"{repeats}, and have a time. To test on new subjects, add {flag}. To test on the "
            "later rows of the same ones, add --split time."
        )
    is_doubtful = (
        not is_person
        and n_groups < _SURELY_SUBJECTS
        and _is_factor(column, columns, target, values)
    )
    if n_groups < _FEWEST_FOR_FOLDS or is_doubtful:
        folds = f" --folds {n_groups // 2}" if n_groups < _FEWEST_FOR_FOLDS else ""
        raise ValueError(
            f"{repeats}. If predictions are for new ones, add {flag}{folds}. If they are for the "
            "same ones, add --split random."
        )
    table.notes.append(
        Message(
            "{repeats}, so each stays on one side. --split random would mix them.", repeats=repeats
        )
    )
    return column


def _ask_about_blocks(columns: list[Column], values: Values) -> None:
    """Whatever its name, a column of codes such as P01 in many short blocks may name subjects."""
    for column in (c for c in columns if c.role == "category"):
        cells = values[column.name][:_MOST_JUDGED_ROWS]
        firsts = cells[np.append(True, cells[1:] != cells[:-1])]
        is_short = 2 * len(firsts) <= len(cells) and len(firsts) >= _FEWEST_LEVELS
        if not is_short or len(set(firsts)) < len(firsts):
            continue
        stems = {cell.rstrip("0123456789") for cell in firsts}
        if len(stems) == 1 and "" not in stems:
            raise ValueError(
                f"The rows may be repeated measurements of the values of {column.name!r}. If "
                f"predictions are for new ones, add {shell_line(['--group-column', column.name])}. "
                "If they are for the same ones, add --split random."
            )


def _names_persons(column: Column) -> bool:
    return bool(re.fullmatch(names.PERSON, names.words(column.name)))


def _n_subjects(column: Column, values: Labels) -> int:
    """How many subjects a column names, or 0 if it does not look like their identifier."""
    words, is_person = names.words(column.name), _names_persons(column)
    is_identifier = is_person or words.endswith((" id", "编号", "id号")) or words == "id"
    if column.role not in ("number", "category") or not (
        is_identifier or re.fullmatch(names.SPECIMEN, words)
    ):
        return 0
    present = values[~is_missing(values)]
    distinct = pd.unique(present)
    if not (_FEWEST_PERSONS if is_person else FEWEST_GROUPS) <= len(distinct) < 0.95 * len(present):
        return 0
    if column.role == "category":  # a subject may also be maths or history
        is_numbered = len(distinct) >= 20 or any(map(str.isdigit, "".join(distinct)))
    else:  # a "sample" or an "engine" may be a size, unless they are counted one by one
        is_counted = is_identifier or np.ptp(distinct) < 1.5 * len(distinct)
        is_numbered = is_counted and not (distinct % 1).any()
    return len(distinct) if is_numbered else 0


def _is_factor(column: Column, columns: list[Column], target: Column, values: Values) -> bool:
    """Whether an identifier acts like a factor of an experiment, such as one of a dozen catalysts.

    The target then depends on it, and the other columns do not.
    """
    labels = pd.factorize(values[column.name][:_MOST_JUDGED_ROWS])[0]
    others = (c for c in columns if c is not column and not c.holds_words)
    if any(_explained(labels, values[c.name][: len(labels)]) > 0.5 for c in others):
        return False
    return target.holds_words or _explained(labels, values[target.name][: len(labels)]) > 0.05


def _explained(labels: Rows, values: Array) -> float:
    """The share of a column's variance that lies between the groups, beyond chance."""
    frame = pd.DataFrame({"label": labels, "value": values}).dropna()
    groups = frame.groupby("label")["value"]
    if len(frame) <= groups.ngroups or not frame["value"].var():
        return 0.0
    within = ((frame["value"] - groups.transform("mean")) ** 2).sum() / (
        len(frame) - groups.ngroups
    )
    return 1 - within / frame["value"].var()


def near_identical_rows(columns: list[Array]) -> Rows | None:
    """A label for each row if most rows lie in tight clusters, as repeated measurements do.

    A designed experiment is told apart by its settings: they have few levels, or repeat exactly.
    """
    measured = [c for c in columns if len(pd.unique(c[:_MOST_JUDGED_ROWS])) >= _FEWEST_LEVELS]
    if len(measured) < 2:
        return None
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    points, labels = _distinct_points(measured)
    n_neighbours = min(_MOST_NEIGHBOURS, len(points) // FEWEST_GROUPS + 1)
    if n_neighbours < 2:
        return None
    tree = KDTree(points, balanced_tree=False)
    probes = np.arange(0, len(labels), 1 + len(labels) // _PROBED_ROWS)
    distances, neighbours = (
        part[:, 1:] for part in tree.query(points[labels[probes]], n_neighbours + 1)
    )
    # Noise makes repeated measurements differ in most columns, where settings differ in few.
    nearest = np.unique(labels, return_index=True)[1][neighbours[:, 0]]
    if (
        np.median(np.mean([column[probes] != column[nearest] for column in measured], axis=0))
        <= 0.5
    ):
        return None
    # Past the last row of its own cluster, the distance to a row's next neighbour jumps.
    jumps = distances[:, 1:] / np.maximum(distances[:, :-1], 1e-12)
    largest, sizes = jumps.max(axis=1), jumps.argmax(axis=1)
    if np.mean(largest > 3) < 0.6 and np.mean(largest > 2) < 0.85:
        return None
    rows = np.flatnonzero(largest > 2)
    radius = np.median(np.sqrt(distances[rows, sizes[rows]] * distances[rows, sizes[rows] + 1]))
    n_linked = min(n_neighbours, 2 * int(np.median(sizes[rows])) + 3, 30)
    found = tree.query(points, n_linked + 1, distance_upper_bound=radius)[1]
    sources, places = np.nonzero(found < len(points))
    links = coo_array(
        (np.ones(len(sources)), (sources, found[sources, places])), (len(points),) * 2
    )
    clusters = pd.factorize(connected_components(links, directed=False)[1][labels])[0]
    counts = np.bincount(clusters)
    return clusters if len(counts) >= FEWEST_GROUPS and counts.max() <= len(labels) / 4 else None


def _distinct_points(columns: list[Array]) -> tuple[Array, Rows]:
    """The different rows, standardised and in few dimensions, and each row's place among them."""
    points = np.column_stack(columns)
    points = np.nan_to_num((points - np.nanmean(points, axis=0)) / np.nanstd(points, axis=0))
    labels = pd.factorize(
        np.einsum("ij,j->i", points, np.random.default_rng(0).random(len(columns)))
    )[0]
    points = points[np.unique(labels, return_index=True)[1]]
    # A tree is slow in many dimensions, which only a short table can afford.
    n_dimensions = 50 if len(points) <= 5000 else 10
    if len(columns) > n_dimensions:
        sample = points[:: 1 + len(points) // 500]
        points = points @ np.linalg.svd(sample, full_matrices=False)[2][:n_dimensions].T
    return points, labels
