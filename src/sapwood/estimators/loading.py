"""Opening a model file as the estimator that saved it."""

from typing import Any

import sapwood
from sapwood.estimators.base import Estimator
from sapwood.model.file.container import ModelFile
from sapwood.model.file.records import UnknownFieldError
from sapwood.model.file.store import Saved, read_saved, reading


def load(path: ModelFile) -> Any:
    """Open a file written by `save` or `sapwood train`. No code in the file is ever run.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is read from its position to its end, and is left open.

    Returns
    -------
    estimator
        The fitted estimator, with its `metadata`.

    Raises
    ------
    ModelFileError
        A `ValueError`: `ForeignModelError`, `DamagedModelError` or `NewerModelError`.
    """
    saved = read_saved(path)
    with reading(path):
        if saved.estimator == "Forecaster":
            return sapwood.Forecaster._from_saved(saved)
        return estimator_from(saved)


def estimator_from(saved: Saved) -> Estimator:
    kind = getattr(sapwood, saved.estimator) if saved.estimator in sapwood.__all__ else None
    if saved.estimator in ("ConvertedClassifier", "ConvertedRegressor"):
        from sapwood.estimators import converted

        kind = getattr(converted, saved.estimator)
    if not (isinstance(kind, type) and issubclass(kind, Estimator)):
        raise UnknownFieldError(f"the estimator {saved.estimator!r}")
    return kind._from_saved(saved)
