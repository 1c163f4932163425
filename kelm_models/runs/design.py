"""``kelm design``: from a run to inputs that meet aims and limits, or to the next experiments."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels, Mask, Rows
from kelm_models.design.goals import BROKEN, MISSED, UNSUPPORTED, UNSURE, Quantities, Verdict
from kelm_models.design.page import design_page
from kelm_models.design.search import Search, best_designs, experiments
from kelm_models.design.space import differences
from kelm_models.io.columns import Values, extremes, is_missing
from kelm_models.io.frames import read_frame
from kelm_models.io.reading import read_table
from kelm_models.io.slips import without_slips
from kelm_models.io.table import Table
from kelm_models.io.writing import names_beside, with_results
from kelm_models.linalg.threads import reproducible_threads
from kelm_models.messages import Message, joined
from kelm_models.options import DesignOptions, FileOptions, PathLike, takes_options
from kelm_models.runs import files
from kelm_models.runs.design_brief import Brief
from kelm_models.runs.model_file import read_model
from kelm_models.runs.predict import check_table_output, numeric_names
from kelm_models.runs.rows import row_keys
from kelm_models.runs.table_model import RunModel, side_by_side
from kelm_models.runs.versions import read_rows
from optuna_swarm.reporting.files import replace_files
from optuna_swarm.reporting.tables import shown

# A list that holds this share of the measured rows is the whole pool, with those already tried.
_WHOLE_POOL = 0.8
# A prediction is pointed out if it passes the target's measured range by this share of it.
_BEYOND = 0.1
_RESULT = re.compile(r"(.+_)?(prediction|lower_90|upper_90)|(probability|nearest)_.*", re.DOTALL)


@takes_options(DesignOptions, FileOptions)
def design_table(run: PathLike, *, out: PathLike | None = None, **options: Any) -> pd.DataFrame:
    """Search a run's model for the inputs that meet aims and limits, as ``kelm design`` does.

    Args:
        run: A run folder.
        out: A ``.csv`` or ``.xlsx`` file to write. A page of the same name, ending in ``.html``,
            shows the designs among the measured rows.

    Returns:
        A row for each design, the best first: its inputs, or all columns of a candidate; the
        result columns of :func:`predict_table`; its ``chance`` of meeting the limits; and the
        nearest measured row, as ``nearest_row`` and its values. ``attrs["notes"]`` has sentences
        on the search. If the limits cannot be met, the one row is the nearest miss, and its
        ``warning`` and a ``UserWarning`` say so.

    Raises:
        ValueError: If an aim, a limit or a value cannot be read, or the run is a forecast.

    Example:
        >>> import tempfile
        >>> from kelm_models import tune_table
        >>> table = pd.DataFrame(np.random.default_rng(0).random((80, 2)), columns=["a", "b"])
        >>> table["y"] = table["a"] - 4 * (table["b"] - 0.3) ** 2
        >>> with tempfile.TemporaryDirectory() as run:
        ...     _ = tune_table(table, target="y", out=run, model="kelm", trials=40)
        ...     designs = design_table(run, maximize="y", where="a <= 0.5", n=3)
        >>> designs.loc[0, ["a", "b", "prediction"]].astype(float).round(2).tolist()
        [0.5, 0.3, 0.5]
    """
    run, reading, asked = Path(run), FileOptions.taken_from(options), DesignOptions(**options)
    rows, model = read_rows(run, "kelm design"), read_model(run)
    if rows.is_forecast:
        raise ValueError("kelm design does not take a forecast.")
    listed = None if asked.candidates is None else model.read(asked.candidates, reading)
    if out is not None:
        _check_outputs(out := Path(out), run, asked, model, listed)
    brief = Brief(model, rows, asked)
    with reproducible_threads():
        places, designs = _pool(brief, listed)
        chosen = _chosen(brief, designs)
        values = {name: designs[name][chosen] for name in brief.inputs}
        results, designs, verdict = _results(brief, values)
    notes = [*(listed.notes if listed else ()), *_notes(brief, designs, verdict)]
    table = listed.take(places[chosen]) if listed else _as_table(brief, values)
    frame = _frame(table, results)
    if out is not None:
        page = design_page(
            brief.goals,
            [*asked.where, *asked.fix, *asked.range],
            designs,
            brief.labels,
            brief.shown_inputs,
            frame,
            notes,
            asked.language or rows.options.language,
        )
        content = with_results(
            table, results, out.suffix.lower(), numeric_names(model, table), "designs"
        )
        out.parent.mkdir(parents=True, exist_ok=True)
        replace_files({out: content, out.with_suffix(".html"): page})
    frame = frame.assign(**{name: frame[name].map(str) for name in ("warning", "nearest_row")})
    if isinstance(asked.candidates, pd.DataFrame):
        frame = frame.set_axis(asked.candidates.index[table.lines - 1])
        frame = frame.drop(columns=list(table.index_names))
    frame.attrs["has_chance"] = brief.goals.has_chance
    frame.attrs["notes"] = [*map(str, notes)]
    if verdict.faults[0] >= MISSED and not asked.explore:
        warnings.warn(frame.attrs["notes"][-1], stacklevel=3)
    return frame


def _pool(brief: Brief, listed: Table | None) -> tuple[Rows, Quantities]:
    """The designs to choose from, and for those of a list, their rows in it."""
    asked = brief.options
    if listed is None:
        search = Search(
            brief.space,
            brief.goals,
            brief.predict,
            brief.doubt if asked.explore else None,
            asked.seed,
        )
        return np.empty(0, np.intp), search.designs(asked.n)
    values = {name: own.column.read(listed) for name, own in brief.inputs.items()}
    has_inputs = ~np.all([is_missing(own) for own in values.values()], axis=0)
    if not (places := np.flatnonzero(has_inputs & brief.allows(values))).size:
        raise ValueError(
            f"No row of {listed.source} has inputs with the values and ranges asked for."
        )
    return places, brief.predict({name: own[places] for name, own in values.items()})


def _chosen(brief: Brief, designs: Quantities) -> Rows:
    asked, inputs = brief.options, [*brief.inputs.values()]
    if not asked.explore:
        return best_designs(designs, brief.goals, inputs, asked.n, are_listed=brief.is_listed)
    is_spent = _are_measured(brief, designs) if brief.is_listed else None
    return experiments(designs, brief.goals, inputs, asked.n, brief.doubt, is_spent)


def _are_measured(brief: Brief, designs: Values) -> Mask:
    """Which rows of a whole pool have been measured. In another list, a repeat may be meant."""
    listed, measured = (row_keys(own, [*brief.inputs]) for own in (designs, brief.measured))
    left = Counter(measured)
    is_measured = np.zeros(len(listed), bool)
    for row, key in enumerate(listed):
        is_measured[row], left[key] = left[key] > 0, left[key] - 1
    return is_measured & (is_measured.sum() >= _WHOLE_POOL * len(measured))


def _results(brief: Brief, values: dict[str, Labels]) -> tuple[pd.DataFrame, Quantities, Verdict]:
    """The result columns of the chosen designs, all their quantities, and the verdict on them."""
    models, rows = brief.model.models, np.arange(len(next(iter(values.values()))))
    results = side_by_side(models, [own.results(brief.completed(values), rows) for own in models])
    designs = brief.predict(values) | {key: results[key].to_numpy() for key in brief.owners}
    verdict = brief.goals.judge(designs)
    misses = _misses(brief, designs)
    by_model = (own.reasons(brief.completed(values), rows) for own in models)
    outside = (next(filter(None, own), "") for own in zip(*by_model, strict=True))
    reasons = (
        dict.fromkeys([*misses[row], *_reasons(brief, designs, verdict, row, warning)])
        for row, warning in enumerate(outside)
    )
    # As objects, the messages keep their templates for the page.
    results["warning"] = pd.Series([joined(own, "; ") for own in reasons], dtype=object)
    results["chance"] = verdict.chances.round(3)
    return results.join(_nearest_rows(brief, values)), designs, verdict


def _nearest_rows(brief: Brief, values: dict[str, Labels]) -> pd.DataFrame:
    """For each design, where its nearest measured row stands, and that row's values."""
    inputs, rows = [*brief.inputs.values()], brief.rows
    designs = (dict(zip(values, own, strict=True)) for own in zip(*values.values(), strict=True))
    distances = (np.square(differences(inputs, brief.measured, own)).sum(axis=1) for own in designs)
    nearest = brief.measured_rows[[own.argmin() for own in distances]]
    columns = [c for c in (*rows.targets, *(own.column for own in inputs)) if c.name != "row"]
    near = {f"nearest_{c.name}": rows.written(c, rows.values[c.name][nearest]) for c in columns}
    return pd.DataFrame(
        {"nearest_row": pd.Series(map(rows.place_of, nearest), dtype=object)} | near
    )


def _misses(brief: Brief, designs: Quantities) -> defaultdict[int, list[str]]:
    """By row, the limits that a design misses. An experiment need only have hope of its targets."""
    goals, found = brief.goals, defaultdict[int, list[str]](list)
    for limit in goals.limits:
        if not brief.options.explore or goals.results.isdisjoint(limit.slack.keys):
            slack = limit.slack(designs)
            for row in np.flatnonzero(goals.excess(limit, designs)).tolist():
                found[row].append(
                    Message(
                        "misses {limit} by {gap:.3g}", limit=limit.slack.text, gap=abs(slack[row])
                    )
                )
    return found


def _reasons(
    brief: Brief, designs: Quantities, verdict: Verdict, row: int, warning: str
) -> Iterator[str]:
    """What else a user must know about one design."""
    if UNSUPPORTED <= verdict.faults[row] < BROKEN and not warning:
        yield Message("it lies far from the measured rows")
    if UNSURE <= verdict.faults[row] < MISSED and not brief.options.explore:
        yield Message(
            "its chance of meeting the limits is under {chance:.0%}", chance=brief.options.chance
        )
    for name, own in brief.inputs.items():
        value, (low, high) = designs[name][row], own.span
        if (
            own.column.role == "number"
            and (value < low or value > high)
            and f"{name} is " not in warning
        ):
            yield Message(
                "{column} is {value:g}, outside the measured range {low:g} to {high:g}",
                column=name,
                value=value,
                low=low,
                high=high,
            )
    if warning:
        yield warning


def _notes(brief: Brief, designs: Quantities, verdict: Verdict) -> Iterator[str]:
    """Sentences on the search. Any failure comes last."""
    asked, fault = brief.options, verdict.faults[0]
    for columns in () if brief.is_listed else brief.space.relations:
        yield Message(
            "All measured rows keep a fixed relation of {columns}, and so do the designs.",
            columns=", ".join(columns),
        )
    if held := [
        n
        for n, own in brief.inputs.items()
        if own.column.role not in ("number", "category")
        and n not in brief.given
        and not brief.is_listed
    ]:
        yield Message(
            "{columns}: held at a measured value. --fix sets another.", columns=", ".join(held)
        )
    for key in (key for key in brief.goals.keys if key in brief.goals.bounds):
        low, high = extremes(without_slips(brief.measured[key]))
        if np.any(np.abs(designs[key] - (low + high) / 2) > (0.5 + _BEYOND) * (high - low)):
            yield Message(
                "Some predictions of {target} lie well outside its measured {low} to {high}. "
                "Confirm them by experiment.",
                target=brief.owners[key][0].target,
                low=shown(low),
                high=shown(high),
            )
    if asked.explore:
        yield Message(
            "These experiments balance promise and ignorance, so they need not be the best designs."
        )
    elif fault < MISSED and len(verdict.faults) < asked.n:
        yield Message("Only {n} distinct design(s) were found.", n=len(verdict.faults))
    if fault >= BROKEN:
        why = Message("The limits on the inputs cannot be met together within their ranges.")
    elif fault >= UNSUPPORTED:
        why = Message(
            "No design with these inputs lies near the measured rows, so the model cannot be "
            "trusted here."
        )
    elif fault >= MISSED and not asked.explore:
        why = Message("The limits cannot be met where the data support the model.")
        why = (
            Message("The limits cannot be met by any row of the list.") if brief.is_listed else why
        )
    else:
        if fault >= UNSURE and not asked.explore:
            yield Message(
                "No design has a chance of {chance:.0%} to meet the limits, so these are the "
                "likeliest. A lower --chance follows the aims further.",
                chance=asked.chance,
            )
        return
    yield joined([why, Message("This is the nearest miss.")], " ")


def _as_table(brief: Brief, values: Values) -> Table:
    columns = {
        name: brief.rows.written(own.column, values[name]) for name, own in brief.inputs.items()
    }
    return read_frame(pd.DataFrame(columns), "The designs")


def _frame(table: Table, results: pd.DataFrame) -> pd.DataFrame:
    own = pd.DataFrame(dict(zip(names_beside(table, results), table.columns, strict=True)))
    return pd.concat([own, results], axis=1)


def _check_outputs(
    out: Path, run: Path, asked: DesignOptions, model: RunModel, listed: Table | None
) -> None:
    """Replace earlier designs, but no file that measurements have been written into."""
    check_table_output(out, run, [asked.candidates])
    files.check_not_overwritten(
        (run / name for name in files.RUN_FILES), [out.with_suffix(".html")]
    )
    if not out.is_file() or not out.stat().st_size:
        return

    def is_filled(table: Table) -> bool:
        found = (own.measured(table) for own in model.models)
        return any(values is not None and not is_missing(values).all() for values in found)

    own_names = {*model.features, *(listed.names if listed else ()), "warning", "chance"}
    try:
        table = read_table(out)
        added = (n.removeprefix("'").removesuffix(" (input)") for n in table.names)
        is_ours = table.has("nearest_row") and all(
            n in own_names or _RESULT.fullmatch(n) for n in added
        )
        is_ours = is_ours and (not is_filled(table) or bool(listed and is_filled(listed)))
    except ValueError:  # a file that cannot be read without options is none that we wrote
        is_ours = False
    if not is_ours:
        raise ValueError(
            f"--out would overwrite {out}, which has gained measurements or other columns. "
            "Choose another."
        )
