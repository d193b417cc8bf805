"""Saving and opening models: what the file's document holds."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

import sapwood
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.checks import check_model
from sapwood.model.file import wire
from sapwood.model.file.container import ModelFile, damaged, file_name, read_document, write_document
from sapwood.model.file.migrate import every_argument
from sapwood.model.file.records import UnknownFieldError, from_plain, to_plain
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.runtime.errors import ModelFileError, NewerModelError
from sapwood.table.target import Target


@dataclass(frozen=True)
class Saved:
    """A file's content: an estimator's class name, arguments and other fitted state, and its tree model."""

    estimator: str
    arguments: dict[str, Any]
    state: dict[str, Any]
    model: Annotated[FittedModel, TreeScorer, AdditiveScorer] | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)


def write_saved(path: ModelFile, saved: Saved) -> None:
    keys = {name: key for key, name in wire.STATE.items()}
    state = {keys.get(name, name): value for name, value in saved.state.items()}
    document = to_plain(replace(saved, state=state, metadata=_as_json(saved.metadata)))
    model = model_section(document)
    model["notes"] = model.pop("notes", {}) | {"version": sapwood.__version__}
    for target in model.get("targets", ()):  # the task was released as a note
        if "task" in target:
            model["notes"]["task"] = target.pop("task")
    for column, markers in _noted_markers(model):
        if column.get("markers") == markers:
            del column["markers"]
    write_document(path, document)


def read_saved(path: ModelFile) -> Saved:
    """A file's content, with its tree model checked for consistency."""
    return read_with_version(path)[0]


def read_with_version(path: ModelFile) -> tuple[Saved, str]:
    """A file's content, and the version of Sapwood that saved it."""
    document = read_document(path)
    with reading(path):
        if not isinstance(document, dict):
            raise TypeError("its document is of the wrong kind")
        for column, markers in _noted_markers(model_section(document)):
            column.setdefault("markers", markers)
        saved = from_plain(Saved, document)
        notes = model_section(document).get("notes", {})
        if saved.model is not None and "task" in notes:
            task = from_plain(Target, {"task": notes["task"]}).order_task
            targets = tuple(replace(target, order_task=task) for target in saved.model.targets)
            saved = replace(saved, model=replace(saved.model, targets=targets))
        if saved.model is not None:
            check_model(saved.model)
        saved = replace(saved, arguments=every_argument(saved.estimator, saved.arguments))
        version = str(notes.get("version", "0.1.0"))  # the only release that saved none
    state = {wire.STATE.get(key, key): value for key, value in saved.state.items()}
    return replace(saved, state=state), version


def model_section(document: dict[str, Any]) -> dict[str, Any]:
    """The part of a document that has the `schema` and `notes`, for any kind of model."""
    in_state = (document["state"].get(key) for key in ("network", "mixed", "forecast"))
    section: dict[str, Any] = document.get("model") or next(filter(None, in_state), {})
    return section


def _noted_markers(model: dict[str, Any]) -> list[tuple[dict[str, Any], list[str]]]:
    """Each column with the markers of missing values that it has by default: they were released as a note."""
    markers = list(filter(None, (model.get("notes", {}).get("spellings") or {}).get("missing") or ()))
    return [(column, markers) for column in model["schema"]["columns"]] if markers else []


def _as_json(metadata: Mapping[str, Any]) -> dict[str, Any]:
    def from_numpy(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
            return value.tolist()
        raise TypeError(f"it holds a {type(value).__name__}; convert that to text or a number")

    if not isinstance(metadata, Mapping):
        raise ModelFileError(f"The metadata must be a dict, not a {type(metadata).__name__}.")
    try:
        return dict(json.loads(json.dumps(dict(metadata), allow_nan=False, default=from_numpy)))
    except (TypeError, ValueError, RecursionError) as error:
        raise ModelFileError(f"The metadata cannot be saved as JSON: {error}.") from error


def load_model(path: ModelFile) -> FittedModel:
    """The tree model in a file, without its estimator, for a process that uses it once."""
    saved = read_saved(path)
    if saved.model is None:
        raise ModelFileError(f"{file_name(path)} holds a {saved.estimator}, which is not a tree model.")
    saved.model.start_with_numpy()
    return saved.model


@contextmanager
def reading(path: ModelFile) -> Iterator[None]:
    """Report any fault met while making objects from a document as a fault of its file."""
    try:
        yield
    except UnknownFieldError as error:
        raise NewerModelError(
            f"{file_name(path)} was saved by a newer Sapwood (it has {error}), so upgrade Sapwood to open it."
        ) from error
    except ModelFileError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError) as error:
        raise damaged(path, str(error)) from error
