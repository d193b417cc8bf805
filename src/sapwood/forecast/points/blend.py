"""A linear blend of rival forecasts, which trees would only approach in steps and could not extrapolate.

Each rival has one weight at the first step and another at the last. The last pair is a constant.
"""

import math

import numpy as np

from sapwood.data.labels import Labels
from sapwood.forecast.features.order import STEP
from sapwood.forecast.panel import Point
from sapwood.forecast.policy import FORECAST
from sapwood.runtime.compiler.jit import kernel

_MIN_RESIDUAL = 0.2  # of the mean residual: below it, the absolute error is rounded off


@kernel(inner=True)
def _terms(row: np.ndarray, horizon: int, terms: np.ndarray) -> None:
    n_rivals = len(terms) // 2 - 1
    farness = min(math.log(row[n_rivals + STEP]) / math.log(max(horizon, 2)), 1.0) - 0.5
    for index in range(n_rivals + 1):
        value = 1.0 if index == n_rivals else row[index] if row[index] == row[index] else 0.0
        terms[2 * index], terms[2 * index + 1] = value, value * farness


@kernel
def _fill_terms(rows: np.ndarray, horizon: int, terms: np.ndarray) -> None:
    for row in range(len(rows)):
        _terms(rows[row], horizon, terms[row])


@kernel
def _add_products(terms: np.ndarray, weights: np.ndarray, products: np.ndarray) -> None:
    """In one order, which BLAS does not promise."""
    for row in range(len(terms)):
        for first in range(terms.shape[1]):
            factor = weights[row] * terms[row, first]
            for second in range(terms.shape[1]):
                products[first, second] += factor * terms[row, second]


def terms_of(rows: np.ndarray, n_rivals: int, horizon: int) -> np.ndarray:
    terms = np.empty((len(rows), 2 * n_rivals + 2))
    _fill_terms(rows, horizon, terms)
    return terms


def weighted_sums(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,j->i", terms, weights))


def ridge(terms: np.ndarray, labels: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    products = penalty * np.eye(terms.shape[1])
    _add_products(terms, weights, products)
    return np.linalg.solve(products, np.einsum("ij,i->j", terms, weights * labels))


def fit_blend(terms: np.ndarray, rows: Labels, point: Point, n_targets: int) -> np.ndarray:
    """The weights of the terms. With few distinct targets they stay near 0, which is the base forecast."""
    every = -(-len(rows) // FORECAST.blend_rows)
    terms, labels = np.ascontiguousarray(terms[::every]), rows.y[::every]
    weights = np.ones(len(labels)) if rows.weight is None else rows.weight[::every]
    # Where the rivals disagree widely, so will the outcome, and a few such rows must not decide.
    disagreement = np.einsum("ij,ij->i", terms, terms)
    steadiness = 1 / (1 + disagreement / (4 * np.median(disagreement)))
    penalty = FORECAST.blend_penalty * len(labels) / min(n_targets, len(labels))
    if point == "median":
        labels = np.clip(labels, -FORECAST.max_label, FORECAST.max_label)
    blend = ridge(terms, labels, weights * steadiness, penalty)
    for _ in range(FORECAST.blend_passes if point == "median" else 0):
        sizes = np.abs(labels - weighted_sums(terms, blend))
        usual = max(np.minimum(sizes, FORECAST.max_label).mean(), 1e-300)
        closeness = usual / np.maximum(sizes, _MIN_RESIDUAL * usual)
        blend = ridge(terms, labels, np.sqrt(steadiness) * closeness, penalty)
    return blend
