"""Converting a trial into rows of Optuna's tables."""

import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from optuna.distributions import distribution_to_json
from optuna.trial import FrozenTrial

SCHEMA_REVISION = "v3.2.0.a"

# The columns that we write. Each table has ``trial_id`` before them.
TRIAL_TABLES = {
    "trials": ("study_id", "number", "state", "datetime_start", "datetime_complete"),
    "trial_params": ("param_name", "param_value", "distribution_json"),
    "trial_values": ("objective", "value", "value_type"),
    "trial_intermediate_values": ("step", "intermediate_value", "intermediate_value_type"),
    "trial_user_attributes": ("key", "value_json"),
    "trial_system_attributes": ("key", "value_json"),
}

Row = tuple[Any, ...]


def trial_rows(trial: FrozenTrial, study_id: int) -> Iterator[tuple[str, Row]]:
    """Yield pairs of table and row, with each value exactly as SQLite will return it."""
    times = _timestamp(trial.datetime_start), _timestamp(trial.datetime_complete)
    yield "trials", (study_id, trial.number, trial.state.name, *times)
    for name, param in trial.params.items():
        distribution = trial.distributions[name]
        value, _ = _number(distribution.to_internal_repr(param))
        yield "trial_params", (name, value, distribution_to_json(distribution))
    for objective, result in enumerate(trial.values or ()):
        yield "trial_values", (objective, *_number(result))
    for step, result in trial.intermediate_values.items():
        yield "trial_intermediate_values", (int(step), *_number(result))
    for key, attr in trial.user_attrs.items():
        yield "trial_user_attributes", (str(key), json.dumps(attr))
    for key, attr in trial.system_attrs.items():
        yield "trial_system_attributes", (str(key), json.dumps(attr))


def _number(value: float) -> tuple[float | None, str]:
    if math.isnan(value):
        return None, "NAN"
    if math.isinf(value):
        return None, "INF_POS" if value > 0 else "INF_NEG"
    return float(value) + 0.0, "FINITE"  # Adding 0.0 turns -0.0 into 0.0, as SQLite does.


def _timestamp(moment: datetime | None) -> str | None:
    """Return UTC without a zone, as Optuna stores it. A moment without a zone is local time."""
    if moment is None:
        return None
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")
