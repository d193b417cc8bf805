"""Passing tables and weights to external estimators: ensemble members that are not Sapwood's trees."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from sapwood.runtime.seeds import uniforms
from sapwood.table.columns import Categorical, Numbers, RawColumn
from sapwood.table.frames import as_table, is_sparse


def member_table(X: Any, library: str = "polars") -> Any:
    """Any table that Sapwood reads, in a form that scikit-learn takes; a new frame is of `library`."""
    if is_sparse(X):
        return X.tocsr()
    if hasattr(X, "shape") and hasattr(X, "columns"):
        return X
    table = as_table(X)
    if table.matrix is not None:
        return table.matrix
    columns = {table.name(at): _plain_values(table.column(at)) for at in range(table.n_columns)}
    if table.names is None:
        return np.column_stack(list(columns.values()))
    lists = {name: own.tolist() if own.dtype == object else own for name, own in columns.items()}
    return importlib.import_module(library).DataFrame(lists)


def _plain_values(column: RawColumn) -> np.ndarray:
    if isinstance(column, Categorical):
        return np.asarray(np.array([*column.levels, None], object)[column.codes])
    if isinstance(column, Numbers):
        return np.where(column.missing(), np.nan, column.values) if column.missing().any() else column.values
    return column.to_numpy()


def library_of(table: Any) -> str:
    return "pandas" if hasattr(table, "iloc") else "polars"


def pick_columns(table: Any, columns: Sequence[int] | np.ndarray) -> Any:
    everything = np.array_equal(columns, np.arange(table.shape[1]))
    return table if everything else _safe_indexing(table, list(map(int, columns)), axis=1)


def fit_member(
    template: Any, table: Any, y: np.ndarray, weight: np.ndarray, seed: int, n_draws: int | None
) -> Any:
    """A copy of an estimator fitted under the weights or else on `n_draws` rows, repeated in proportion."""
    member = clone(template)
    seeded = [name for name in member.get_params() if name.rpartition("__")[2] == "random_state"]
    member.set_params(**dict.fromkeys(seeded, seed % 2**31))
    if n_draws is None:
        return member.fit(table, y, sample_weight=weight)
    reached = np.cumsum(weight)
    evenly_spaced = (np.arange(n_draws) + uniforms(seed, 0, 1).clip(0.001, 0.999)) * (reached[-1] / n_draws)
    rows = np.searchsorted(reached, evenly_spaced)
    return member.fit(_safe_indexing(table, rows), y[rows])


def takes_weights(estimator: Any) -> bool:
    return bool(has_fit_parameter(estimator, "sample_weight"))


def class_positions(classes: np.ndarray, labels: Any) -> np.ndarray:
    return np.asarray(np.searchsorted(classes, np.ravel(labels)))
