"""What explanations and reports read from any fitted estimator."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from sapwood.explain.dependence import Dependence, dependence_on, grid_for
from sapwood.explain.probe import Probe
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError, SettingError
from sapwood.table.columns import RawColumn
from sapwood.table.frames import RawTable, as_column
from sapwood.table.inference import column_positions
from sapwood.table.target import weights_of


def probe_of(estimator: Any, X: Any) -> tuple[Probe, np.ndarray]:
    """A probe of the estimator on these rows, and its predictions. Only this call warns about the rows."""

    def predict(table: RawTable) -> np.ndarray:
        if is_classifier(estimator):
            shares = estimator.predict_proba(table)
            return np.hstack(shares) if isinstance(shares, list) else np.asarray(shares)
        numbers = (
            estimator.predict(table) if estimator.model_.targets else estimator.reconstruction_error(table)
        )
        return np.asarray(numbers, np.float64).reshape(table.n_rows, -1)

    schema, table = estimator.schema_, estimator._as_table(X)
    if not table.n_rows:
        raise DataError("The table has no rows.")
    return Probe(schema, predict, table, schema.positions_of(table)), predict(table)


def predictions_among(classes: np.ndarray | None, model: FittedModel, table: Any) -> np.ndarray:
    """Rows x outputs: a number, or a probability for each of `classes`, of which the model may lack some."""
    if classes is None or model.target.classes is None:
        return np.asarray(model.predict(table), np.float64)[:, None]
    known, positions = model.predict_proba(table), {label: at for at, label in enumerate(classes.tolist())}
    probabilities = np.zeros((len(known), len(classes)))
    probabilities[:, [positions[label] for label in model.target.classes.tolist()]] = known
    return probabilities


def columns_in_use(estimator: Any) -> list[int]:
    """The columns that can change a prediction; for a tree model, those with the most gain come first."""
    model, schema = estimator.model_, estimator.schema_
    if not (isinstance(model, FittedModel) and model.is_trees):
        return list(schema.used)
    n_features = len(schema.features)
    tested = np.flatnonzero(
        schema.by_column(np.bincount(model.ensemble.nodes.feature + 1, None, n_features + 1)[1:])
    )
    gains = schema.by_column(model.ensemble.gains(n_features))
    return [*schema.offset_columns, *tested[np.argsort(-gains[tested], kind="stable")].tolist()]


def dependence_of(
    probe: Probe, column: Any, grid: Any, max_values: int, sample_weight: Any, *, individual: bool
) -> Dependence:
    """From the arguments of `partial_dependence`."""
    positions, weights = _positions_of(column, probe), weights_of(sample_weight, probe.n_rows)
    weighted = probe if weights is None else probe.take(np.flatnonzero(weights))
    given = [grid] if len(positions) == 1 else [None, None] if grid is None else list(grid)
    if len(positions) == 2 and (len(given) != 2 or any(map(np.isscalar, given))):
        raise SettingError("For two columns, grid must be a pair: a list of values, or None, for each.")
    grids = [_grid(weighted, at, own, max_values) for at, own in zip(positions, given, strict=True)]
    if weights is not None and not individual:
        probe, weights = weighted, weights[weights > 0]
    return dependence_on(probe, positions, grids, weights, individual=individual)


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
