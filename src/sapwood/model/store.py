"""Saving and opening models: what the file's document holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sapwood.model.checks import check_model
from sapwood.model.container import damaged, read_document, write_document
from sapwood.model.predictor import Model
from sapwood.model.records import UnknownFieldError, from_plain, to_plain
from sapwood.runtime.errors import ModelFileError, NewerModelError


@dataclass(frozen=True)
class Saved:
    """A file's content: an estimator's class name, arguments and other fitted state, and its tree model."""

    estimator: str
    arguments: dict[str, Any]
    state: dict[str, Any]
    model: Model | None = None


def write_saved(path: str | os.PathLike[str], saved: Saved) -> None:
    write_document(path, to_plain(saved))


def read_saved(path: str | os.PathLike[str]) -> Saved:
    """A file's content, with its tree model proved consistent."""
    document = read_document(path)
    with reading(path):
        saved = from_plain(Saved, document)
        if saved.model is not None:
            check_model(saved.model)
    return saved


def load_model(path: str | os.PathLike[str]) -> Model:
    """The tree model in a file, without its estimator."""
    saved = read_saved(path)
    if saved.model is None:
        raise ModelFileError(f"{os.fspath(path)} holds a {saved.estimator}, which is not a tree model.")
    return saved.model


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report any fault met while making objects from a document as a fault of its file."""
    try:
        yield
    except UnknownFieldError as error:
        raise NewerModelError(
            f"{os.fspath(path)} was saved by a newer Sapwood (it has {error}), so upgrade Sapwood to open it."
        ) from error
    except ModelFileError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError) as error:
        raise damaged(path, str(error)) from error
