"""What explanations and reports read from any fitted estimator."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from sapwood.explain.probe import Probe
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError
from sapwood.table.frames import RawTable
from sapwood.table.target import Target


def probe_of(estimator: Any, X: Any) -> tuple[Probe, np.ndarray]:
    """A probe of the estimator on these rows, and its predictions. Only this call warns about the rows."""

    def predict(table: RawTable) -> np.ndarray:
        if is_classifier(estimator):
            shares = estimator.predict_proba(table)
            return np.hstack(shares) if isinstance(shares, list) else np.asarray(shares)
        numbers = estimator.predict(table) if targets_of(estimator) else estimator.reconstruction_error(table)
        return np.asarray(numbers, np.float64).reshape(table.n_rows, -1)

    schema, table = estimator.schema_, estimator._as_table(X)
    if not table.n_rows:
        raise DataError("The table has no rows.")
    return Probe(schema, predict, table, schema.positions_of(table)), predict(table)


def model_of(estimator: Any) -> Any:
    """The fitted model; an ensemble of external members has an empty one."""
    return vars(estimator).get("model_") or vars(estimator).get("_empty_model")


def targets_of(estimator: Any) -> tuple[Target, ...]:
    """The model's targets; empty for an autoencoder."""
    return getattr(model_of(estimator), "targets", ())


def columns_in_use(estimator: Any) -> list[int]:
    """The columns that can change a prediction; for a tree model, those with the most gain come first."""
    model, schema = vars(estimator).get("model_"), estimator.schema_
    if not isinstance(model, FittedModel):
        return list(schema.used)
    n_features = len(schema.features)
    tested = np.flatnonzero(
        schema.by_column(np.bincount(model.ensemble.nodes.feature + 1, None, n_features + 1)[1:])
    )
    gains = schema.by_column(model.ensemble.gains(n_features))
    return [*schema.offset_columns, *tested[np.argsort(-gains[tested], kind="stable")].tolist()]
