"""A saved tree model, opened only to predict."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sapwood.model.file.container import ModelFile, file_name
from sapwood.model.file.store import read_saved
from sapwood.runtime.errors import ModelFileError, SapwoodError
from sapwood.runtime.threads import thread_count
from sapwood.table.offsets import with_offsets


class Predictor:
    """A saved tree model for serving. It starts quickly, and answers as its estimator does, to the bit.

    It needs only NumPy at first. Once it has worked about as long as the compiled predictors take to load,
    it loads them. Any number of threads may share one.

    Parameters
    ----------
    path : str, path or binary file object
        A file written by `save`, `sapwood train` or `sapwood convert`. No code in it is ever run.
    n_jobs : int or None, default=None
        The number of threads for a large table; None uses every available core.

    Attributes
    ----------
    metadata : dict
        What was saved with the model.

    Raises
    ------
    ModelFileError
        The file cannot be opened, or its model has networks.
    """

    def __init__(self, path: ModelFile, *, n_jobs: int | None = None) -> None:
        thread_count(n_jobs)  # refuses a wrong one before the first request
        saved = read_saved(path)
        if saved.model is None:
            needs = "needs its series' history" if saved.estimator == "Forecaster" else "has networks"
            raise ModelFileError(
                f"The {saved.estimator} in {file_name(path)} {needs}, but a Predictor serves trees; "
                "open it with sapwood.load."
            )
        saved.model.start_with_numpy()
        self._model, self._n_jobs, self.metadata = saved.model, n_jobs, dict(saved.metadata)

    @property
    def classes_(self) -> Any:
        """The sorted labels, or None for a model of numbers; a list where there are several targets."""
        classes = [target.classes for target in self._model.targets]
        return classes[0] if len(classes) == 1 or classes[0] is None else classes

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`: a list of dicts, a dict of columns, an array or a frame.
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.
        exposure : array-like, float, str or None, default=None
            Each row's exposure, likewise.

        Returns
        -------
        ndarray of shape (n_rows,)
            Class labels or numbers; one column for each target of a multi-output model.
        """
        table = with_offsets(self._model.schema, X, offset=offset, exposure=exposure)
        return self._model.predict(table, self._n_jobs)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Columns follow `classes_`. A multi-output model gives a list, with one array for each target.
        """
        self._require_classes()
        return self._model.predict_proba(with_offsets(self._model.schema, X, offset=offset), self._n_jobs)

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the target of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        object
            A class label or a number.
        """
        return self._model.predict_one(row)

    def predict_proba_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the class probabilities of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        ndarray of shape (n_classes,)
            The probabilities, in the order of `classes_`.
        """
        self._require_classes()
        return self._model.predict_proba_one(row)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """Predict an interval for each row's target, from the held-out errors that the model was saved with.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        coverage : float, default=0.9
            The fraction of new targets that the intervals should contain.
        offset : array-like, float, str or None, default=None
            As for `predict`.
        exposure : array-like, float, str or None, default=None
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds.
        """
        table = with_offsets(self._model.schema, X, offset=offset, exposure=exposure)
        return self._model.predict_interval(table, coverage, self._n_jobs)

    def compile(self) -> None:
        """Load the compiled predictors now, so that no later call waits for them."""
        self._model.compile()

    def _require_classes(self) -> None:
        if self._model.targets[0].classes is None:
            raise SapwoodError("Probabilities are for classes, but the model predicts numbers.")
