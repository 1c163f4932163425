"""The model file: a zip archive of JSON and arrays, which outlasts scikit-learn's versions.

It follows the layout of skops, so that skops can inspect it. Since it holds only JSON values and
arrays of numbers, it is read and written here without loading skops or scikit-learn.
"""

import io
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from kelm_models.options import PathLike
from kelm_models.records import from_record, to_record
from kelm_models.runs.earlier_models import (
    Windows,
    as_series_model,
    from_format_1,
    recovered_domain,
)
from kelm_models.runs.files import FORMAT_VERSION, MODEL
from kelm_models.runs.table_model import RunModel, SeveralModels, TableModel
from optuna_swarm.reporting.folders import check_format

_SCHEMA = "schema.json"
_SKOPS_LAYOUT = {"protocol": 2, "_skops_version": "0.13.0"}


def model_bytes(model: RunModel) -> bytes:
    """The content of a model file."""
    arrays: list[Any] = []
    return archive_bytes(to_record(model, arrays), arrays)


def read_model(run: PathLike) -> RunModel:
    """The model of a run folder, or of a model file. No code from the file is run."""
    path = Path(run) / MODEL if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise ValueError(f"There is no model at {path}. Run 'kelm tune' to its end first.")

    def build(description: Any, stored: dict[str, Any]) -> RunModel:
        if stored["format_version"] == 1:
            model = from_format_1(description, stored)
        else:
            model = from_record(description, stored["arrays"])
        if not isinstance(model, TableModel | SeveralModels):
            raise TypeError(type(model))
        if isinstance(old := model.models[0].preprocessor.forecast, Windows):
            model = as_series_model(model.models[0], old)
        for own in model.models:
            own.domain = own.domain or recovered_domain(own)
        return model

    return read_archive(path, build, "a model")


def archive_bytes(description: Any, arrays: list[Any]) -> bytes:
    """An archive of a JSON value and of the arrays that it refers to."""
    text = json.dumps(description)
    return _pack({"format_version": FORMAT_VERSION, "description": text, "arrays": arrays})


def read_archive[Built](
    path: Path, build: Callable[[Any, dict[str, Any]], Built], what: str
) -> Built:
    """Build something from an archive's description and its whole content."""
    unreadable = ValueError(f"{path} is damaged, or is not {what} from 'kelm tune'.")
    content = path.read_bytes()
    try:
        stored = _unpack(content)
        version = int(stored["format_version"])
    except Exception as error:  # a foreign file can fail anywhere in zipfile, json or NumPy
        raise unreadable from error
    check_format(version, FORMAT_VERSION, path)
    try:
        return build(json.loads(stored["description"]), stored)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise unreadable from error


def _pack(stored: dict[str, Any]) -> bytes:
    content, ids = io.BytesIO(), itertools.count(1)

    def node(kind: type, loader: str, **rest: Any) -> dict[str, Any]:
        names = {"__class__": kind.__name__, "__module__": kind.__module__}
        return names | {"__loader__": loader, "__id__": next(ids), **rest}

    def packed(value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            name = f"{next(ids)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
            return node(np.ndarray, "NdArrayNode", type="numpy", file=name)
        if isinstance(value, list):
            return node(list, "ListNode", content=list(map(packed, value)))
        return node(str, "JsonNode", content=json.dumps(value), is_json=True)

    with ZipFile(content, "w") as archive:
        key_types = node(list, "ListNode", content=[node(str, "TypeNode") for _ in stored])
        parts = {key: packed(value) for key, value in stored.items()}
        schema = node(dict, "DictNode", content=parts, key_types=key_types) | _SKOPS_LAYOUT
        with archive.open(_SCHEMA, "w") as member:
            member.write(json.dumps(schema).encode())
    return content.getvalue()


def _unpack(content: bytes) -> dict[str, Any]:
    def unpacked(node: dict[str, Any]) -> Any:
        if "file" in node:
            member = io.BytesIO(archive.read(node["file"]))  # one read is quicker than NumPy's four
            return np.lib.format.read_array(member, allow_pickle=False)
        if isinstance(node["content"], list):
            return list(map(unpacked, node["content"]))
        return json.loads(node["content"])

    with ZipFile(io.BytesIO(content)) as archive:
        parts = json.loads(archive.read(_SCHEMA))["content"]
        return {key: unpacked(node) for key, node in parts.items()}
