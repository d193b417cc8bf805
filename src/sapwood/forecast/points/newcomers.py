"""Forecasts for a series with no history, from what series like it have lately been."""

from dataclasses import dataclass

import numpy as np

from sapwood.data.labels import Labels
from sapwood.forecast.features.rows import Origins, RowLayout, context_of, looked_up, table_places
from sapwood.forecast.panel import Panel, Point
from sapwood.forecast.points.sampling import even_shares
from sapwood.forecast.points.trees import constant, encoded, fit_trees
from sapwood.forecast.policy import FORECAST
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import TreeEnsemble, spans
from sapwood.runtime.seeds import mix, uniforms

_N_QUANTILES = 201


@dataclass(frozen=True, eq=False)
class Newcomers:
    """The trees read the known columns, the static ones and the calendar, and give a share of `unit`."""

    layout: RowLayout
    trees: TreeEnsemble
    centre: float
    unit: float
    quantiles: np.ndarray  # of the recent values of all series


def _inputs(panel: Panel, layout: RowLayout, origins: Origins) -> np.ndarray:
    positions = origins.positions(panel)
    has_row = positions < panel.offsets[origins.members + 1][:, None]
    known = np.full((*positions.shape, len(panel.known.values) + 1), np.nan, np.float32)  # never no column
    for index, values in enumerate(panel.known.values):
        known[has_row, index] = looked_up(layout.tables[index], values[positions[has_row]])
    inputs = np.concatenate([known, context_of(panel, layout, origins)], axis=2)
    return np.asarray(np.clip(inputs.reshape(-1, inputs.shape[2]), -1e30, 1e30))


def _recent_rows(panel: Panel, horizon: int, seed: int) -> Origins:
    """Rows with known targets, from the last cycle of each series, or else the last that there are."""
    available = np.minimum(panel.n_history, max((horizon, *panel.seasons)))
    counts = even_shares(available, FORECAST.newcomer_rows, mix(seed, 0))
    members, ranks = np.repeat(np.arange(panel.n_series), counts), spans(np.zeros_like(counts), counts)
    ages = (ranks + uniforms(mix(seed, 1), 0, len(ranks))) * available[members] / counts[members]
    positions = panel.offsets[members] + panel.n_history[members] - 1 - ages.astype(np.int64)
    positions = positions[~np.isnan(panel.values[positions])]
    if not len(positions):
        positions = np.flatnonzero(~np.isnan(panel.values))[-FORECAST.newcomer_rows :]
    members = np.searchsorted(panel.offsets, positions, side="right") - 1
    return Origins(members, positions - panel.offsets[members], np.ones((len(members), 1), np.int64))


def _mean_labels(codes: np.ndarray, size: int, members: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each category's mean label; 0 for one of so few series that it would only name them."""
    if not size:
        return np.empty(0)
    codes = table_places(codes, size)
    n_sharing = np.bincount(np.unique(members * (size + 1) + codes) % (size + 1), None, size + 1)
    means = np.bincount(codes, labels, size + 1) / np.maximum(np.bincount(codes, None, size + 1), 1)
    return np.where(n_sharing >= FORECAST.min_sharing, means, 0.0)


def fit_newcomers(panel: Panel, horizon: int, point: Point, seed: int) -> Newcomers:
    origins = _recent_rows(panel, horizon, seed)
    positions = origins.positions(panel)[:, 0]
    values, members = panel.values[positions], origins.members
    centre = float(np.mean(values) if point == "mean" else np.median(values))
    unit = float(np.ptp(values)) or 1.0
    labels = (values - centre) / unit
    tables = tuple(
        _mean_labels(column[entries], size, members, labels)
        for group, entries in ((panel.known, positions), (panel.static, members))
        for column, size in zip(group.values, group.n_categories, strict=True)
    )
    layout, trees = RowLayout(horizon, 0, tables, (), np.empty(0)), constant(0.0)
    if (inputs := _inputs(panel, layout, origins)).shape[1] > 1:
        trees = fit_trees(inputs, Labels(labels), point, len(labels), FORECAST.newcomer_reach, seed, 1)
    return Newcomers(layout, trees, centre, unit, np.quantile(values, np.linspace(0, 1, _N_QUANTILES)))


def predict_newcomers(model: Newcomers, panel: Panel, origins: Origins) -> np.ndarray:
    labels = Engine(model.trees).scores(encoded(_inputs(panel, model.layout, origins)))
    values = model.centre + model.unit * labels.reshape(origins.steps.shape)
    return np.asarray(np.clip(values, model.quantiles[0], model.quantiles[-1]))
