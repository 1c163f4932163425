"""A comparison's folder: the settings that it was started with, and the tables of its last call."""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from optuna_swarm.comparison.report import RESULTS_FILE, SUITE_FILES, file_contents
from optuna_swarm.comparison.results import SETTINGS_FILE, Comparison
from optuna_swarm.reporting.files import replace_files
from optuna_swarm.reporting.folders import check_same_settings, check_unused, read_json
from optuna_swarm.reporting.tables import as_csv

FORMAT_VERSION = 2
_RUN_COLUMNS = ["model", "sampler", "variant", "seed"]


class ComparisonFolder:
    """A folder that is unused, or holds a comparison with these settings.

    Args:
        path: The folder, which need not exist yet.
        settings: JSON values that hold for all runs.
        objectives: For each objective that has studies, a JSON value for its text. It is ``None``
            if the caller runs the studies.

    Attributes:
        objectives: What identified each objective when it was first run here.
        is_new: Whether nothing was stored in it before this call.
        edition: A setting that tells the folder's studies from outdated ones in a shared storage.
    """

    def __init__(
        self, path: Path, settings: Mapping[str, Any], objectives: Mapping[str, Any] | None
    ) -> None:
        self.path = path.absolute()
        self._own = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
        self.objectives = json.loads(json.dumps(objectives or {}))
        self._has_problems = objectives is not None
        self.is_new = not (path / SETTINGS_FILE).exists()
        self.edition: dict[str, str] = {}
        if self.is_new:
            check_unused(path, (*Comparison.FILES, *SUITE_FILES), f"no {SETTINGS_FILE} to resume")
            return
        stored = read_json(path / SETTINGS_FILE)
        known = stored.pop("objectives", {})
        self.edition = {key: stored.pop(key) for key in ["edition"] if key in stored}
        if self._has_problems and "objective" in stored:
            # Format 1 stored a single objective, which held under any name.
            known = dict.fromkeys(
                [*self.objectives, *self._earlier()["model"]], stored.pop("objective")
            )
        check_same_settings(stored, self._own, path, kind="comparison")
        self.objectives |= known

    def claim(self) -> None:
        stored = (
            self._own | self.edition | ({"objectives": self.objectives} if self.objectives else {})
        )
        self.path.mkdir(parents=True, exist_ok=True)
        replace_files({self.path / SETTINGS_FILE: json.dumps(stored, indent=2).encode()})

    def save(self, comparison: Comparison) -> Comparison:
        """Write the tables. The runs of earlier calls keep their rows in ``results.csv``."""
        earlier = self._earlier()
        own = _text_table(
            as_csv(list(comparison.results), comparison.results.astype(object).values)
        )
        # Hypervolumes of one problem compare only if they were measured together.
        key = ["model"] if "hypervolume" in own else _RUN_COLUMNS
        kept = earlier[~earlier.set_index(key).index.isin(own.set_index(key).index)]
        comparison = replace(comparison, n_earlier_runs=len(kept))
        contents = file_contents(comparison)
        if len(kept):
            rows = pd.concat([kept, own])[[*dict.fromkeys([*own, *kept])]]
            if "problem" in rows or (self._has_problems and rows["model"].nunique() > 1):
                rows = rows.drop(columns="problem", errors="ignore")
                rows.insert(0, "problem", rows["model"])
            contents[RESULTS_FILE] = as_csv(list(rows), rows.values)
        replace_files({self.path / name: content for name, content in contents.items()})
        for name in set(SUITE_FILES) - set(contents):
            (self.path / name).unlink(missing_ok=True)
        return comparison

    def _earlier(self) -> pd.DataFrame:
        path, nothing = self.path / RESULTS_FILE, pd.DataFrame(columns=_RUN_COLUMNS)
        if not path.exists():
            return nothing
        try:
            rows = _text_table(path.read_bytes())
        except ValueError:
            # Another program has rewritten the file. No run is lost, as each is stored apart.
            return nothing
        return rows if set(_RUN_COLUMNS) <= set(rows) else nothing


def _text_table(content: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)
