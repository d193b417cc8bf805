"""What describing a row must learn first: the pooled season, categories' numbers and past columns' leads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.forecast.features.rows import (
    Origins,
    RowLayout,
    described,
    every_step,
    looked_up,
    table_places,
    window_for,
)
from sapwood.forecast.panel import Panel
from sapwood.forecast.points.labels import clipped, labelled
from sapwood.forecast.policy import FORECAST


def _mean_errors(codes: np.ndarray, size: int, errors: np.ndarray) -> np.ndarray:
    if not size:
        return np.empty(0)
    codes = table_places(codes, size)
    totals, counts = np.bincount(codes, errors, size + 1), np.bincount(codes, None, size + 1)
    return totals / (counts + FORECAST.category_prior)


def _lead(recent: np.ndarray, steps: np.ndarray, errors: np.ndarray) -> int:
    """The lead at which a column's departures from its mean agree best with the errors.

    `recent` has its values back from each origin, and `errors` a line of steps for each.
    """
    is_known = np.isfinite(recent)
    recent = np.where(is_known, recent, 0.0).astype(np.float64)
    means = recent.sum(axis=1, keepdims=True) / np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    signs, agreement, chance = np.sign(recent - means) * is_known, [], []
    for lead in range(1, recent.shape[1] + 1):
        products = errors * (steps <= lead) * np.take_along_axis(signs, np.maximum(lead - steps, 0), axis=1)
        agreement.append(products.sum() ** 2)
        chance.append(np.sum(products**2) + 1e-300)
    return 1 + int(np.argmax(np.divide(agreement, chance)))


def _leads(
    panel: Panel, origins: Origins, errors: np.ndarray, tables: Sequence[np.ndarray], horizon: int
) -> tuple[int, ...]:
    """Of each past column, whose `tables` these start with."""
    ages = np.arange(np.clip(2 * horizon, *FORECAST.lead_range))
    last_rows = panel.offsets[origins.members] + origins.rows - 1
    earlier, has_row = np.maximum(last_rows[:, None] - ages, 0), ages < origins.rows[:, None]
    return tuple(
        _lead(np.where(has_row, looked_up(table, values[earlier]), np.nan), origins.steps, errors)
        for values, table in zip(panel.past.values, tables, strict=False)
    )


def _pooled_profile(panel: Panel, origins: Origins) -> np.ndarray:
    """The mean shape of the cycles that end at these origins, if they come from enough series."""
    season = panel.season
    origins = origins.take(origins.rows >= season)
    origins = origins.take(slice(None, None, 1 + len(origins.rows) * season // FORECAST.pooled_cells))
    cycles = every_step(origins.members, origins.rows - season, season)
    values = panel.values[cycles.positions(panel)]
    is_usable = (values.min(axis=1) >= 0) & (np.mean(values > 0, axis=1) > 0.5)
    if season == 1 or len(np.unique(origins.members[is_usable])) < FORECAST.pooled_series:
        return np.empty(0)
    shares = values[is_usable] / values[is_usable].mean(axis=1, keepdims=True)
    return np.bincount(cycles.periods(panel)[is_usable].ravel() % season, shares.ravel()) / len(shares) - 1


def fit_layout(
    panel: Panel, origins: Origins, actuals: np.ndarray, usual: np.ndarray, horizon: int, n_threads: int
) -> RowLayout:
    """Numbers and leads come from the errors of a base forecast without them. A category gets its mean."""
    groups, n_known = (panel.known, panel.past, panel.static), len(panel.known.values)
    blank = tuple(np.zeros(size + 1 if size else 0) for group in groups for size in group.n_categories)
    layout = RowLayout(
        horizon,
        window_for(panel.seasons),
        blank,
        (1,) * len(panel.past.values),
        _pooled_profile(panel, origins),
    )
    if not layout.leads and not any(map(len, blank)):
        return layout
    is_used, labels, weights = labelled(described(panel, layout, origins, n_threads), actuals, usual)
    errors = clipped(labels, weights) * weights
    errors -= errors.sum() / max(len(errors), 1)
    lines, last_rows = np.nonzero(is_used)[0], panel.offsets[origins.members] + origins.rows - 1
    places = (origins.positions(panel)[is_used], last_rows[lines], origins.members[lines])
    tables = tuple(
        _mean_errors(values[entries], size, errors)
        for group, entries in zip(groups, places, strict=True)
        for values, size in zip(group.values, group.n_categories, strict=True)
    )
    by_origin = np.zeros(is_used.shape)
    by_origin[is_used] = errors
    some = slice(None, None, 1 + len(errors) // FORECAST.lead_rows)
    leads = _leads(panel, origins.take(some), by_origin[some], tables[n_known:], horizon)
    return replace(layout, tables=tables, leads=leads)
