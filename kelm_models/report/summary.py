"""What a run's metrics say, in the same words for the terminal and the report."""

from collections.abc import Iterator, Mapping
from typing import Any

from kelm_models.io.table import unit_of
from kelm_models.messages import Message, joined
from kelm_models.metrics import METRICS
from optuna_swarm.reporting.tables import shown

_SHOWN = ("rmse", "mae", "mape", "max_error", "r2", "accuracy", "f1_macro", "balanced_accuracy")
_BASELINES = {
    "mean": Message("mean"),
    "majority": Message("majority"),
    "linear": Message("linear"),
    "extra_trees": Message("extra_trees"),
    "persistence": Message("persistence"),
    "seasonal": Message("seasonal repeat"),
}
_FEW_TEST_ROWS = 30
# A baseline does as well as the model if its loss is lower by less than this share.
_CLOSE = 0.2
FEW_OF_A_CLASS = 5


def by_target(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """Each target's part of ``metrics.json``."""
    return list(metrics["targets"].values()) if "targets" in metrics else [metrics]


def _rounded(name: str, value: float | None) -> float | None:
    """A metric that is best at 1 is read in decimals, and never as -3.8e-05."""
    return round(value, 4) + 0.0 if value is not None and METRICS[name].higher_is_better else value


def score_table(metrics: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    wanted = dict.fromkeys([*_SHOWN, "roc_auc", metrics["lead"]["metric"]])
    keys = [key for key in wanted if metrics["test"].get(key) is not None]
    model = metrics["settings"]["model"]
    results = {
        Message("{model} (tuned)", model=model): metrics["test"],
        Message("{model} on its training rows", model=model): metrics["train"],
    }
    for name, scores in metrics["baselines"].items():
        results[Message("baseline: {name}", name=_BASELINES[name])] = scores
    names = [Message("On {n:,} test rows", n=metrics["scored_rows"])]
    rows = [[name, *(_rounded(k, scores[k]) for k in keys)] for name, scores in results.items()]
    return [*names, *(METRICS[key].label for key in keys)], rows


def target_table(targets: list[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """A row for each of several targets, from its test rows or else from its folds."""
    keys = ("rmse", "mae", "r2")
    names = [Message("Target"), Message("Training rows"), Message("Test rows")]
    rows = [
        [own["settings"]["target"], own["rows"]["train"], own["rows"]["test"]]
        + [_rounded(key, (own["test"] or own["cv"]).get(key)) for key in keys]
        for own in targets
    ]
    return [*names, *(METRICS[key].label for key in keys)], rows


def class_table(metrics: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    counted = Message("Forecasts") if len(metrics.get("by_step", ())) > 1 else Message("Test rows")
    names = [Message("Class"), Message("Precision"), Message("Recall"), counted]
    return [*names], [
        [
            label,
            round(own["precision"], 3),
            round(own["recall"], 3) if own["rows"] else None,
            own["rows"],
        ]
        for label, own in metrics["per_class"].items()
    ]


def _main_metric(metrics: Mapping[str, Any]) -> str:
    return "accuracy" if "per_class" in metrics else metrics["lead"]["metric"]


def error_curves(metrics: Mapping[str, Any]) -> tuple[str, list[int], dict[str, list[float]]]:
    """A metric's label, a forecast's steps, and the scores of the model and of plain rules."""
    key, parts = _main_metric(metrics), metrics["by_step"].values()
    curves = {metrics["settings"]["model"]: [own[key] for own in parts]}
    for name in filter(metrics["baselines"].__contains__, ("persistence", "seasonal")):
        curves[_BASELINES[name]] = [own["baselines"][name][key] for own in parts]
    return METRICS[key].label, [*map(int, metrics["by_step"])], curves


def breakdown_table(
    metrics: Mapping[str, Any], part: str, most: int
) -> tuple[list[str], list[list[Any]]]:
    """A row for each of a forecast's steps or series, or for evenly spaced ones of too many."""
    key, parts = _main_metric(metrics), list(metrics[part].items())
    rules = [name for name in ("persistence", "seasonal") if name in metrics["baselines"]]
    has_intervals = "interval_coverage" in metrics
    names = [Message("Step") if part == "by_step" else Message("Series"), METRICS[key].label]
    names += [_BASELINES[name] for name in rules]
    names += [Message("In the 90% interval"), Message("Its width")] * has_intervals
    places = sorted({round(at * (len(parts) - 1) / (most - 1)) for at in range(most)})
    return names, [
        [name, own[key], *(own["baselines"][rule][key] for rule in rules)]
        + ([f"{own['interval_coverage']:.0%}", own["interval_width"]] if has_intervals else [])
        for name, own in map(parts.__getitem__, places)
    ]


def joint_shares(
    importance: Mapping[str, float], duplicates: list[list[str]], names_all: bool = True
) -> dict[str, float]:
    """The shares from the largest, with duplicates as one input, named by all or by the first."""
    shares = dict(importance)
    for group in duplicates:
        listed = " = ".join(group if len(group) <= 3 else [group[0], "…", group[-1]])
        total = sum(map(shares.pop, group))
        shares[listed if names_all else group[0]] = total
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def findings(metrics: dict[str, Any]) -> Iterator[str]:
    """How good the model is, whether it beats the baselines, and what matters most."""
    if not metrics["test"]:
        yield Message("No rows were held out, so there is no test result.")
    else:
        yield _class_quality(metrics) if "per_class" in metrics else _number_quality(metrics)
        yield _standing(metrics)
        if "with_updates" in metrics:
            yield _gain(metrics)
    if len(shares := joint_shares(metrics["importance"], metrics["duplicates"])) > 1:
        main = [f"{name} ({share:.0%})" for name, share in shares.items() if share >= 0.05][:3]
        yield (
            Message("What matters most: {columns}.", columns=joined(main))
            if main
            else Message("No single input stands out.")
        )


def _number_quality(metrics: dict[str, Any]) -> str:
    target = metrics["settings"]["target"]

    def amount(value: float) -> str:
        return f"{shown(float(f'{value:.3g}'))} {unit_of(target)}".strip()

    return Message(
        "Predictions of {target} miss by {mae} on average, where its values run from {low} to "
        "{high}. A typical 90% interval is {width} wide, and the intervals hold {coverage:.0%} of "
        "the test rows.",
        target=target,
        mae=amount(metrics["test"]["mae"]),
        low=shown(metrics["target_span"][0]),
        high=shown(metrics["target_span"][1]),
        width=amount(metrics["interval_width"]),
        coverage=metrics["interval_coverage"],
    )


def _hardest_class(metrics: dict[str, Any]) -> tuple[str, dict[str, float]]:
    tested = (pair for pair in metrics["per_class"].items() if pair[1]["rows"])
    return min(tested, key=lambda pair: (pair[1]["recall"], pair[1]["rows"]))


def _class_quality(metrics: dict[str, Any]) -> str:
    (label, own), accuracy = _hardest_class(metrics), metrics["test"]["accuracy"]
    if own["recall"] == 1:
        return Message("The model finds the right class for every test row.")
    return Message(
        "The model finds the right class for {accuracy:.1%} of the test rows, and for "
        "{balanced:.1%} if all classes count the same. The hardest class is {label}: it finds "
        "{recall:.0%} of those {rows:,} row(s), with a precision of {precision:.0%}.",
        accuracy=accuracy,
        balanced=metrics["test"]["balanced_accuracy"],
        label=label,
        **own,
    )


def _standing(metrics: dict[str, Any]) -> str:
    lead = metrics["lead"]
    name, rival = lead["metric"], lead["baseline"]
    if lead["low"] is None:
        verdict = Message("The test rows are too few to tell that from chance.")
    elif lead["low"] > 0 and lead["value"] > 0:
        verdict = Message("That lead is more than chance.")
    elif lead["high"] < 0 and lead["value"] < 0:
        verdict = Message("The baseline's lead is more than chance.")
    else:
        verdict = Message("That difference could be chance.")
    return Message(
        "Test {metric}: {own}, against {other} for the best baseline ({rival}). {verdict}",
        metric=METRICS[name].label,
        own=shown(_rounded(name, metrics["test"][name])),
        other=shown(_rounded(name, metrics["baselines"][rival][name])),
        rival=_BASELINES[rival],
        verdict=verdict,
    )


def _gain(metrics: dict[str, Any]) -> str:
    key, updated = _main_metric(metrics), metrics["with_updates"]
    return Message(
        "With {n} update(s) in the test period, the {metric} would have been {value} in place of "
        "{own}.",
        n=updated["updates"],
        metric=METRICS[key].label,
        value=shown(_rounded(key, updated[key])),
        own=shown(_rounded(key, metrics["test"][key])),
    )


def cautions(metrics: dict[str, Any]) -> Iterator[str]:
    if (updates := metrics.get("updates")) and updates[-1]["stale"]:
        yield Message(
            "The latest rows did not follow the earlier model. If the process has changed, the "
            "older rows and the test figures may no longer apply."
        )
    if not metrics["test"]:
        return
    n_rows = metrics["scored_rows"]
    yield from standing_cautions(metrics)
    if "per_class" in metrics:
        yield from _class_cautions(metrics)
    if n_rows < _FEW_TEST_ROWS:
        yield Message("With only {n} test row(s), all of these figures are rough.", n=n_rows)
    elif metrics.get("interval_coverage", 1) < 0.8:
        yield Message("The intervals hold too few of the test rows, so allow for larger errors.")
    if n_flagged := metrics["flagged_rows"]:
        yield Message(
            "{n:,} test row(s) lie outside the training data. The warning column of "
            "test_predictions.csv says why.",
            n=n_flagged,
        )
    if (n_empty := metrics["rows"]["test"] - n_rows) and "known" in metrics["settings"]:
        yield Message(
            "{n:,} test row(s) lack an input that should be known, so they were not scored.",
            n=n_empty,
        )
    elif n_empty:
        yield Message("{n:,} test row(s) have no inputs, so they were not scored.", n=n_empty)
    if (count := metrics["test_scorings"]) > 1:
        yield Message(
            "{n} models of this run have been scored on these rows; the figure may flatter.",
            n=count,
        )


def standing_cautions(metrics: dict[str, Any]) -> Iterator[str]:
    """Says if the test shows the model to be no better than a plain one."""
    if not metrics["test"]:
        return
    lead = metrics["lead"]
    loss = METRICS[lead["metric"]].flipped(metrics["test"][lead["metric"]])
    is_close = -lead["value"] < _CLOSE * loss and lead["high"] is not None and lead["high"] >= 0
    if lead["value"] < 0 and is_close:
        rival = _BASELINES[lead["baseline"]]
        yield Message("The {rival} baseline does as well as the tuned model.", rival=rival)
    elif lead["value"] < 0:
        yield Message(
            "The {rival} baseline beats the tuned model: its test {metric} is better.",
            rival=_BASELINES[lead["baseline"]],
            metric=METRICS[lead["metric"]].label,
        )
    if (r2 := metrics["test"].get("r2")) is not None and r2 < 0.1:
        yield Message("The model explains little or none of the target's variation.")


def _class_cautions(metrics: dict[str, Any]) -> Iterator[str]:
    tested = [own for own in metrics["per_class"].values() if own["rows"]]
    label, own = _hardest_class(metrics)
    if len(tested) > 2 and sum(one["recall"] > 0 for one in tested) < 2:
        yield Message(
            "The model finds at most one of the classes, so it has learned next to nothing."
        )
    elif metrics["test"]["log_loss"] >= metrics["baselines"]["majority"]["log_loss"] and (
        "class_weight" not in metrics["settings"]
    ):
        yield Message("The model's probabilities are no better than the classes' overall shares.")
    is_rare = own["rows"] < 0.5 * metrics["scored_rows"] / len(tested)
    if is_rare and own["recall"] < 0.7 and "class_weight" not in metrics["settings"]:
        yield Message(
            "The rare class {label} is often missed. --class-weight balanced, or --threshold "
            "when predicting, finds more of it, with more false alarms.",
            label=label,
        )
    if n_few := sum(one["rows"] < FEW_OF_A_CLASS for one in tested):
        yield Message("{n} class(es) have so few test rows that their figures are rough.", n=n_few)


def remarks(metrics: dict[str, Any]) -> Iterator[str]:
    n_train = metrics["rows"]["train"]
    if "target_range" in metrics:
        (low, high), (least, most) = metrics["target_range"], metrics["target_span"]
        yield from limits_in_words(low, high)
        if (low is not None and least < low) or (high is not None and most > high):
            yield Message("Some of the table's own targets lie outside those limits.")
        if low is None and least >= 0 and metrics["split_kind"] == "time":
            yield Message("If the target cannot be negative, add --target-range 0: to say so.")
    if "by_step" in metrics and "interval_coverage" in metrics:
        yield Message(
            "The intervals adapted through the test. To keep them so, run kelm update often."
        )
    if (n := metrics["search_rows"]) < n_train:
        yield Message("The search used {n:,} of the {total:,} training rows.", n=n, total=n_train)
    if metrics["approximate"]:
        yield Message(
            "The model is approximate (Nyström): the exact kernel would pass the memory budget."
        )
    if (n := metrics.get("baseline_rows", n_train)) < n_train:
        yield Message("The baselines were fitted on {n:,} of the training rows.", n=n)
    if "class_weight" in metrics["settings"]:
        yield Message("Classes were weighted equally, and the probabilities assume equal classes.")
    if metrics["refitted_on_all"]:
        yield Message("After the test, the stored model was fitted again on all rows.")


def limits_in_words(low: float | None, high: float | None) -> Iterator[str]:
    if low == 0 and high is None:
        yield Message(
            "The target is never negative, so no prediction or bound is below 0. --target-range "
            "sets other limits when tuning."
        )
    elif (low, high) != (None, None):
        ends = {
            "low": "-∞" if low is None else shown(low),
            "high": "∞" if high is None else shown(high),
        }
        yield Message("Predictions and bounds are kept between {low} and {high}.", **ends)


def validation_score(metrics: dict[str, Any]) -> str:
    name = metrics["metric"]
    value = shown(_rounded(name, metrics["cv"][name]))
    if "horizon" in metrics["settings"]:  # its lags were chosen on the rows of all folds
        return Message("search {metric} of {value}", metric=METRICS[name].label, value=value)
    return Message("cross-validated {metric} of {value}", metric=METRICS[name].label, value=value)
