"""Opening a run folder and its study, and refusing a folder that holds something else."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.storages import BaseStorage

from kelm_models.runs import files
from kelm_models.runs.versions import write_run
from optuna_swarm import BatchedSQLiteStorage, open_storage
from optuna_swarm.reporting.folders import changed_settings, check_same_settings, check_unused

_STUDY_NAME = "kelm"
_SETTINGS_KEY = "run"
# The settings that follow from how a table is read.
_READING = {"target", "features", "data", "test rows", "split", "task"}
# From this format on, runs read their tables and search their models as today's do.
_TODAYS_SEARCH, _TODAYS_FORECASTS = 4, 6


class RunFolder(ExitStack):
    """A run folder. Whatever it opens or locks stays so until its ``with`` block ends.

    Args:
        path: The folder, which need not exist yet.
        url: A storage that several workers share. By default the study is in the folder, and
            holding it open keeps a second run out.

    Attributes:
        storage: The study's storage, once it is open.
    """

    storage: BaseStorage

    def __init__(self, path: Path, url: str | None) -> None:
        super().__init__()
        self._path, self._url = path, url
        self._study: optuna.Study | None = None
        self._settings: dict[str, Any] = {}

    def stored_settings(self) -> Mapping[str, Any]:
        """The settings of the run that the folder holds. They are empty if it holds none."""
        if self._url is None and (self._path / files.STUDY).exists():
            study = self._own_study()
            # A run that failed before its first trial leaves the folder free for another.
            if study.get_trials(deepcopy=False):
                return study.user_attrs.get(_SETTINGS_KEY, {})
        metrics = self._path / files.METRICS
        try:
            return dict(json.loads(metrics.read_bytes())["settings"])
        except OSError, ValueError, LookupError, TypeError:  # it is absent, or not ours
            return {}

    def advice_for_earlier_run(self) -> str:
        """What to tell a user whose run, from an earlier release, cannot go on. Else nothing."""
        stored = self.stored_settings()
        needed = _TODAYS_FORECASTS if "lags" in stored else _TODAYS_SEARCH
        if stored.get("format_version", needed) >= needed:
            return ""
        return (
            f"{self._path} holds a run of an earlier release, and is left as it is. Its model "
            "still works, and a new search needs a new folder as --out."
        )

    def open_study(
        self, settings: dict[str, Any], open_shared: Callable[[BaseStorage], optuna.Study]
    ) -> optuna.Study:
        """Claim the folder for a run with these settings, and open its study."""
        self._settings = settings
        if self._url is not None:
            self.storage = self.enter_context(open_storage(self._url, shared=True))
            if self._path.is_file() or (self._path / files.STUDY).exists():
                check_unused(self._path, files.RUN_FILES, "--storage keeps the study elsewhere")
            self._path.mkdir(parents=True, exist_ok=True)
            with self._lock():
                self._check_settings()
                return open_shared(self.storage)
        if not (self._path / files.STUDY).exists():
            # An update would take another run's versions for its own.
            names = *files.RUN_FILES, files.PREVIOUS
            check_unused(self._path, names, f"no {files.STUDY} to resume")
        self._path.mkdir(parents=True, exist_ok=True)
        study = self._own_study()
        self._check_settings()
        if not study.get_trials(deepcopy=False):
            if study.user_attrs:
                optuna.delete_study(study_name=_STUDY_NAME, storage=self.storage)
                study = self._study = optuna.create_study(
                    storage=self.storage, study_name=_STUDY_NAME
                )
            study.set_user_attr(_SETTINGS_KEY, settings)
        self._flush()  # so that the study can be opened even if no later write succeeds
        return study

    def further_study(
        self, target: str, open_shared: Callable[[BaseStorage], optuna.Study]
    ) -> optuna.Study:
        """The study of a target after the first, once the folder has been claimed."""
        if self._url is not None:
            return open_shared(self.storage)
        name = f"{_STUDY_NAME}: {target}"
        return optuna.create_study(storage=self.storage, study_name=name, load_if_exists=True)

    def lock(self) -> None:
        """Keep other workers from writing the folder's files until the block ends."""
        if self._url is not None:
            self.enter_context(self._lock())
            self._check_settings()

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Replace the folder's files, by name."""
        self._flush()  # the files must never be ahead of the study
        write_run(self._path, contents)

    def _own_study(self) -> optuna.Study:
        if self._study is None:
            path = self._path / files.STUDY
            self.storage = self.enter_context(BatchedSQLiteStorage(path))
            names = (study.study_name for study in self.storage.get_all_studies())
            if any(name.partition(": ")[0] != _STUDY_NAME for name in names):
                raise ValueError(f"{path} holds another study. Choose another --out.")
            self._study = optuna.create_study(
                storage=self.storage, study_name=_STUDY_NAME, load_if_exists=True
            )
        return self._study

    def _lock(self) -> FileLock:
        return FileLock(self._path / files.LOCK)

    def _flush(self) -> None:
        if isinstance(self.storage, BatchedSQLiteStorage):
            self.storage.flush()

    def _check_settings(self) -> None:
        if not (stored := self.stored_settings()):
            results = [name for name in files.RUN_FILES if name != files.STUDY]
            check_unused(self._path, results, "no run to resume")
            return
        changed = set(changed_settings(stored, self._settings))
        # Other columns or another split change the data's hash too, which would only confuse.
        explains_data = changed & {"target", "features", "split", "lags", "horizon", "known"}
        ignore = ("data", "test rows") if explains_data else ()
        if "lags" in stored and (advice := self.advice_for_earlier_run()):
            raise ValueError(f"Forecasts now have better features. {advice}")
        if changed & _READING and (advice := self.advice_for_earlier_run()):
            names = ", ".join(sorted(changed & _READING))
            raise ValueError(f"The table now reads otherwise ({names}), or has changed. {advice}")
        if changed & {"recipe", "model"} == {"recipe"} and (
            advice := self.advice_for_earlier_run()
        ):
            raise ValueError(f"{self._settings['model']} now has a better search. {advice}")
        if changed - {"format_version", "test rows"} == {"data"}:
            raise ValueError(
                f"{self._path} holds a run with other settings (the data has changed). To add new "
                "rows to it, use 'kelm update'. Its model still works, and a new search "
                "needs a new folder as --out."
            )
        check_same_settings(
            stored, self._settings, self._path, kind="run", ignore=(*ignore, "recipe")
        )
