"""The regressors' methods for conformal prediction intervals."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from sapwood.data.dataset import Dataset, monotonic_directions
from sapwood.data.labels import Labels
from sapwood.data.source import MemorySource
from sapwood.data.split import Split, split_of
from sapwood.learn.intervals.fit import with_intervals
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.trees.cart import check_summable
from sapwood.model.intervals import interval_from
from sapwood.runtime.errors import DataError, SapwoodError, counted
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.target import check_complete, numbers_of, target_columns, weights_of


class Calibratable:
    """For a regressor whose `model_` is a dataclass with `schema`, `targets`, `predict` and `intervals`."""

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict an interval for each row's target, wider for harder rows.

        Intervals come from the model's errors on held-out rows. If `fit` held none out, call `calibrate`
        first.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        coverage : float, default=0.9
            The fraction of new targets that the intervals should contain.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds.
        """
        return interval_from(self._fitted_model(), X, coverage, getattr(self, "n_jobs", None))

    def calibrate(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Calibrate prediction intervals on held-out rows.

        Parameters
        ----------
        X : table
            Rows that the model was not fitted on.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row. Intervals then cover their share of the weight.
        groups : array-like, str or None, default=None
            Each row's group, or a column's name, where the intervals are to hold for new groups.
        time : array-like, str or None, default=None
            Each row's time, or a column's name, where the rows are later than those of `fit`.

        Returns
        -------
        Self
            The estimator, with new intervals.
        """
        model = self._fitted_model()
        source, errors = self._held_out(model, X, y, sample_weight, groups, time)
        model = with_intervals(model, source, errors, source.dataset.monotonic, is_refitted=False)
        if model.intervals is None:
            raise DataError(
                f"{counted(source.n_rows, 'row')} cannot calibrate intervals; give a few dozen or more."
            )
        vars(self)["model_"] = model
        return self

    def _held_out(
        self, scorer: Any, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any
    ) -> tuple[MemorySource, OutOfFold]:
        """Rows as this estimator reads them, and their scores by a model that never saw them."""
        model, columns = self._fitted_model(), target_columns(y)
        if len(model.targets) > 1 or len(columns) != 1:
            raise SapwoodError("Intervals are for one target, but there are several.")
        check_complete(columns[0][1])
        numbers, scores = numbers_of(columns[0][1]), scorer.scores(X, getattr(self, "n_jobs", None))
        if len(numbers) != len(scores):
            raise DataError(f"The table has {counted(len(scores), 'row')}, but y has {len(numbers):,}.")
        check_summable(numbers)
        schema, weights = model.schema, weights_of(sample_weight, len(numbers))
        # A sequence model has no features, and its rows are no table.
        features = encode(schema, X, quiet=True) if schema.features else Encoded(schema, len(scores), {}, {})
        given = getattr(getattr(self, "estimator", self), "monotonic_cst", None)
        monotonic = monotonic_directions(given, [column.name for column in schema.columns])
        kept = np.arange(len(numbers)) if weights is None else np.flatnonzero(weights)
        dataset = Dataset(features, model.targets, Labels(numbers[:, None], weights), monotonic)
        dataset = replace(dataset.take(kept), kept=kept)
        source = MemorySource(dataset, *split_of(dataset, 0, X, groups, time))
        return source, OutOfFold(np.arange(len(kept)), scores[kept])

    def _keep_errors(
        self, dataset: Dataset, split: Split, out_of_fold: OutOfFold, *, is_refitted: bool = True
    ) -> None:
        """Make intervals at the end of a fit."""
        source = MemorySource(dataset, *split)
        vars(self)["model_"] = with_intervals(
            self._fitted_model(), source, out_of_fold, dataset.monotonic, is_refitted=is_refitted
        )

    def _fitted_model(self) -> Any:
        """`_model` raises where there is none, and says why."""
        return vars(self).get("model_") or self._model  # type: ignore[attr-defined]
