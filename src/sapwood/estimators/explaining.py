"""The estimators' methods that explain and report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from sapwood.estimators.arguments import flag, one_of, whole
from sapwood.estimators.deciding import with_own_decision
from sapwood.estimators.probing import columns_in_use, model_of, probe_of, targets_of
from sapwood.explain.dependence import Dependence, dependence_on, grid_for
from sapwood.explain.drift import Drift, measure_drift
from sapwood.explain.explanation import Explanation, explain
from sapwood.explain.importance import Importance, permutation_importance
from sapwood.explain.labels import EvaluationLabels, evaluation_labels
from sapwood.explain.probe import Probe
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.table.columns import RawColumn
from sapwood.table.frames import RawTable, as_column, as_table
from sapwood.table.inference import column_positions
from sapwood.table.target import weights_of

if TYPE_CHECKING:
    from sapwood.report.page import Report


class Inspectable:
    """Model-agnostic explanations, which need only an estimator's predictions."""

    __sklearn_is_fitted__: Callable[[], bool]
    _not_fitted: Callable[[], Exception]

    def permutation_importance(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        n_repeats: int = 5,
        random_state: RandomState = 0,
    ) -> Importance:
        """Measure how much the loss rises when each column is shuffled.

        The loss is log-loss for classification and RMSE for regression.

        Parameters
        ----------
        X : table
            Rows that the model was not fitted on.
        y : array-like or None, default=None
            The target of each row. An autoencoder needs none.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        n_repeats : int, default=5
            The number of shuffles of each column.
        random_state : int, NumPy generator or None, default=0
            Seeds the shuffles.

        Returns
        -------
        Importance
            Has `columns`, `values`, `standard_errors`, `metric` and the unshuffled `loss`.
        """
        return self._importance(X, y, None, sample_weight, n_repeats, random_state)

    def partial_dependence(
        self,
        X: Any,
        column: str | int | Sequence[str | int],
        *,
        grid: Sequence[Any] | None = None,
        grid_resolution: int = 20,
        sample_weight: Any = None,
        individual: bool = False,
    ) -> Dependence:
        """Compute the average prediction as one column, or a pair, is set to each value of a grid.

        Parameters
        ----------
        X : table
            The rows to average over.
        column : str, int or pair of them
            The column's name or position. A pair gives two-way partial dependence.
        grid : sequence or None, default=None
            The values to try. None takes the column's most frequent categories or evenly spaced quantiles,
            and a missing value if `X` has any. A pair of columns takes a pair of grids.
        grid_resolution : int, default=20
            The maximum number of values in the default grid.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        individual : bool, default=False
            Whether to keep each row's own predictions (individual conditional expectation).

        Returns
        -------
        Dependence
            Has `column`, `grid`, the `average` prediction at each grid value, `individual` and `plot()`.
        """
        max_values, individual = whole("grid_resolution", grid_resolution, 2), flag("individual", individual)
        probe, _ = probe_of(self, X)
        positions, weights = _positions_of(column, probe), weights_of(sample_weight, probe.n_rows)
        weighted = probe if weights is None else probe.take(np.flatnonzero(weights))
        given = [grid] if len(positions) == 1 else [None, None] if grid is None else list(grid)
        if len(positions) == 2 and (len(given) != 2 or any(map(np.isscalar, given))):
            raise SettingError("For two columns, grid must be a pair: a list of values, or None, for each.")
        grids = [_grid(weighted, at, own, max_values) for at, own in zip(positions, given, strict=True)]
        if weights is not None and not individual:
            probe, weights = weighted, weights[weights > 0]
        found = dependence_on(probe, positions, grids, weights, individual=individual)
        if found.average.shape[-1] == 1 and not is_classifier(self):
            each = None if found.individual is None else found.individual[..., 0]
            found = replace(found, average=found.average[..., 0], individual=each)
        return replace(found, _targets=targets_of(self))

    def drift(self, X: Any, *, ignore: Any = None) -> Drift:
        """Measure how far each column of new rows has moved from the training rows. It needs no labels.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        ignore : str, int, list or None, default=None
            Columns to leave out of the check, by name or position.

        Returns
        -------
        Drift
            Has `drifted`, the ranked `columns`, the shift in `predictions`, `n_rows` and `to_dict()`.
        """
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()
        return measure_drift(model_of(self), [X], vars(self).get("n_jobs"), ignore)

    def report(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        held_out: bool | None = None,
        pos_label: Any = None,
        gain: float | None = None,
        cost: float | None = None,
    ) -> "Report":
        """Build an HTML report on how well the model predicts these rows, and why.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        held_out : bool or None, default=None
            Whether the model was fitted without these rows. Unless it is True, the report warns that its
            scores may be optimistic.
        pos_label : class label or None, default=None
            Of two classes, the one to describe, in place of the model's own `pos_label_`.
        gain, cost : float or None, default=None
            What a true positive earns and what a false positive costs. With them, the report counts profit.

        Returns
        -------
        Report
            Has `verdict`, `html` and `save(path)`. Notebooks display it.
        """
        deciding: Inspectable = with_own_decision(self, pos_label, None, gain, cost)
        return deciding._report(X, y, None, sample_weight, held_out)

    def _evaluation_labels(self, table: RawTable, y: Any, given: Any, sample_weight: Any) -> EvaluationLabels:
        """`given` is the `query` of a ranker or the `event` of a survival model, and None for any other."""
        return evaluation_labels(targets_of(self), y, sample_weight, table.n_rows)

    def _importance(
        self, X: Any, y: Any, given: Any, sample_weight: Any, n_repeats: int, random_state: RandomState
    ) -> Importance:
        n_repeats, seed = whole("n_repeats", n_repeats, 1), seed_from(random_state)
        probe, _ = probe_of(self, X)
        labels = self._evaluation_labels(probe.table, y, given, sample_weight)
        kept = np.flatnonzero(labels.weights)
        return permutation_importance(
            probe.take(kept), labels.take(kept), columns_in_use(self), n_repeats, seed
        )

    def _report(self, X: Any, y: Any, given: Any, sample_weight: Any, held_out: bool | None) -> "Report":
        from sapwood.estimators.reporting import make_report
        from sapwood.report.findings import Provenance

        provenance = Provenance(one_of("held_out", held_out, (None, True, False)))
        return make_report(self, X, y, sample_weight, provenance, given)

    def _as_table(self, X: Any) -> RawTable:
        """`X` as a table that `predict` accepts."""
        return as_table(X)


def _positions_of(column: Any, probe: Probe) -> list[int]:
    given = list(column) if isinstance(column, list | tuple) and len(column) == 2 else [column]
    if not all(isinstance(own, str | int | np.integer) and not isinstance(own, bool) for own in given):
        raise SettingError(
            f"column must be one column's name or position, or a pair of them, not {column!r}."
        )
    names = [own.name for own in probe.schema.columns]
    positions = [position for own in given for position in column_positions([own], names, "column")]
    if len(set(positions)) < len(given):
        raise SettingError(f"A pair needs two different columns, not {column!r}.")
    for own in (probe.schema.columns[position] for position in positions):
        if own.set_aside:
            raise DataError(f"Column {own.name!r} has no effect: it was set aside as {own.set_aside}.")
    return positions


def _grid(probe: Probe, column: int, given: Any, max_values: int) -> RawColumn:
    if given is None:
        return grid_for(probe, column, max_values)
    cells = as_column(given, probe.schema.columns[column].name)
    if not len(cells.missing()):
        raise SettingError("The grid is empty.")
    probe.check_cells(column, cells)
    return cells


class TreeExplainable:
    """Explanations that need an estimator's trees."""

    _trees: Any
    n_jobs: int | None

    def explain(self, X: Any, *, interactions: bool = False) -> Explanation:
        """Compute each column's exact SHAP value for each row's raw score.

        Derived features are credited to the columns that they come from.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        interactions : bool, default=False
            Whether to compute SHAP interaction values too, for every pair of columns.

        Returns
        -------
        Explanation
            Has `values`, `base_value`, `columns`, `to_frame()`, `top(k)`, `plot()` and more.
        """
        return explain(self._trees, X, self.n_jobs, interactions=flag("interactions", interactions))
