"""Distinct values, and runs of equal ones."""

import numpy as np


def factorized(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values and each one's position among them, in less memory than `np.unique` takes."""
    if values.dtype == np.int64 and len(values) and values.min() >= 0 and values.max() < len(values):
        occurs = np.bincount(values) > 0
        return np.flatnonzero(occurs), (np.cumsum(occurs, dtype=np.int32) - 1)[values]
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values).astype(np.int32)


def first_of_runs(*columns: np.ndarray) -> np.ndarray:
    """Whether each row starts a run of rows that are equal in all the columns."""
    is_first = np.ones(len(columns[0]), bool)
    is_first[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return is_first


def last_of_runs(column: np.ndarray) -> np.ndarray:
    return np.roll(first_of_runs(column), -1)
