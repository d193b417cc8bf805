"""Opening a model file as the estimator that saved it."""

import os
from typing import Any

import sapwood
from sapwood.estimators.base import Estimator
from sapwood.model.records import UnknownFieldError
from sapwood.model.store import Saved, read_saved, reading


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by `save` or `sapwood train`. No code in the file is ever run.

    Raises
    ------
    ModelFileError
        A `ValueError`: `ForeignModelError`, `DamagedModelError` or `NewerModelError`.
    """
    saved = read_saved(path)
    with reading(path):
        return estimator_from(saved)


def estimator_from(saved: Saved) -> Estimator:
    kind = getattr(sapwood, saved.estimator) if saved.estimator in sapwood.__all__ else None
    if not (isinstance(kind, type) and issubclass(kind, Estimator)):
        raise UnknownFieldError(f"the estimator {saved.estimator!r}")
    return kind._from_saved(saved)
