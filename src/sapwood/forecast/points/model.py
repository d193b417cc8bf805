"""Point forecasts: a local base forecast, corrected by a blend and by trees that all series share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.data.labels import Labels
from sapwood.forecast.features.order import COUNT, HIGHEST, LOWEST, N_FACTS, SCALE
from sapwood.forecast.features.rows import (
    Origins,
    RowLayout,
    described,
    n_rivals,
    origins_at_once,
    window_for,
)
from sapwood.forecast.panel import Panel, Point
from sapwood.forecast.points.blend import fit_blend, terms_of, weighted_sums
from sapwood.forecast.points.labels import clipped, labelled, usual_changes, varies
from sapwood.forecast.points.layout import fit_layout
from sapwood.forecast.points.sampling import training_origins
from sapwood.forecast.points.trees import constant, encoded, fit_trees
from sapwood.forecast.policy import FORECAST
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.threads import row_ranges, thread_map

N_AGES = 12  # classes of a run of zeros, by the logarithm of its length


@dataclass(frozen=True, eq=False)
class PointModel:
    layout: RowLayout
    blend: np.ndarray
    trees: TreeEnsemble
    after_zeros: np.ndarray  # what follows a window of nothing but zeros, by the class of its length
    is_signed: bool  # whether a series may turn negative that has not been so


class Points(NamedTuple):
    base: np.ndarray  # origins x steps
    corrections: np.ndarray  # likewise
    floors: np.ndarray  # of each origin: 0, or minus infinity
    facts: np.ndarray

    @classmethod
    def blank(cls, n_origins: int, n_steps: int) -> "Points":
        shape = (n_origins, n_steps)
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(n_origins), np.zeros((n_origins, N_FACTS)))

    def values(self, trust: np.ndarray | float) -> np.ndarray:
        """The forecasts that take this share of the corrections."""
        return np.asarray(np.maximum(self.base + trust * self.corrections, self.floors[:, None]))


def _is_all_zero(facts: np.ndarray) -> np.ndarray:
    return np.asarray((facts[:, COUNT] > 0) & (facts[:, SCALE] == 0))


def _age(facts: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(np.frexp(facts[:, COUNT])[1], N_AGES - 1))


def _hide_unrepeated(features: np.ndarray, panel: Panel, limits: np.ndarray) -> None:
    """Blank each part of the calendar that has not come full circle. It would only tell the date."""
    starts, ends = panel.starts[limits > 0], (panel.starts + limits)[limits > 0]
    seen = panel.calendar[:, starts.min() - panel.calendar_start : ends.max() - panel.calendar_start]
    n_wraps = np.sum(seen[:, 1:] < seen[:, :-1], axis=1)
    is_repeated = n_wraps + (seen[:, -1] >= seen[:, 0]) >= 2 if seen.size else np.empty(0, bool)
    features[:, features.shape[1] - len(seen) + np.flatnonzero(~is_repeated)] = 0


def _after_zeros(facts: np.ndarray, actuals: np.ndarray, point: Point) -> np.ndarray:
    is_zero, ages, typical = _is_all_zero(facts), _age(facts), np.zeros(N_AGES)
    for age in np.unique(ages[is_zero]):
        followed = actuals[is_zero & (ages == age)]
        if len(followed := followed[~np.isnan(followed)]):
            typical[age] = np.mean(followed) if point == "mean" else np.median(followed)
    return typical


def _is_signed(facts: np.ndarray, actuals: np.ndarray) -> bool:
    """Whether series that have been positive are often negative."""
    followed = actuals[facts[:, HIGHEST] > 0]
    return bool(np.sum(followed < 0) > FORECAST.negative_share * np.sum(~np.isnan(followed)))


def _is_too_young(origins: Origins, limits: np.ndarray, season: int) -> np.ndarray:
    """A window that cannot yet show its season would teach distrust of levels and drifts that later hold."""
    lengths = limits[origins.members]
    youngest = np.minimum(2 * season, FORECAST.skipped_share * lengths)
    return np.asarray((lengths > season) & (origins.rows < youngest))


def fit_points(
    panel: Panel, limits: np.ndarray, horizon: int, point: Point, seed: int, n_threads: int
) -> PointModel:
    """Learn from the first `limits` rows of each series, and from nothing else."""
    origins = training_origins(limits, horizon, window_for(panel.seasons), seed)
    actuals = origins.actuals(panel, limits)
    usual = usual_changes(panel, limits)[origins.members]
    layout = fit_layout(panel, origins, actuals, usual, horizon, n_threads)
    if panel.seasons and not len(layout.profile):
        actuals[_is_too_young(origins, limits, panel.season)] = np.nan
    rows = described(panel, layout, origins, n_threads)
    is_used, labels, weights = labelled(rows, actuals, usual)
    if point == "median":  # which no few rows can move
        weights = np.ones(len(labels))
    features = rows.features[is_used]
    terms = terms_of(features, n_rivals(panel), horizon)
    blend, trees = np.zeros(terms.shape[1]), constant(0.0)
    if n_targets := len(np.unique(origins.positions(panel)[is_used])):
        _hide_unrepeated(features, panel, limits)
        blend = fit_blend(terms, Labels(clipped(labels, weights), weights), point, n_targets)
        left = Labels(clipped(labels - weighted_sums(terms, blend), weights), weights)
        reach = FORECAST.most_reach * n_targets / (n_targets + FORECAST.half_reach_targets)
        trees = fit_trees(features, left, point, n_targets, reach, seed, n_threads)
    return PointModel(
        layout, blend, trees, _after_zeros(rows.facts, actuals, point), _is_signed(rows.facts, actuals)
    )


def predict_points(model: PointModel, panel: Panel, origins: Origins, n_threads: int) -> Points:
    """The forecasts from these origins; 0 where the count of known targets is."""
    n_origins, n_steps = origins.steps.shape
    points, engine = Points.blank(n_origins, n_steps), Engine(model.trees)

    def fill(bounds: tuple[int, int]) -> None:
        lines = slice(*bounds)
        features, base, facts = described(panel, model.layout, origins.take(lines))
        is_varied = varies(facts)
        features = features[is_varied].reshape(-1, features.shape[2])
        terms = terms_of(features, n_rivals(panel), model.layout.horizon)
        labels = weighted_sums(terms, model.blend) + engine.scores(encoded(features))[:, 0]
        points.base[lines] = np.where(is_varied[:, None], base, facts[:, HIGHEST, None])
        points.corrections[lines] = (_is_all_zero(facts) * model.after_zeros[_age(facts)])[:, None]
        points.corrections[lines][is_varied] = labels.reshape(-1, n_steps) * facts[is_varied, SCALE, None]
        points.floors[lines] = np.where(model.is_signed | (facts[:, LOWEST] < 0), -np.inf, 0.0)
        points.facts[lines] = facts

    thread_map(fill, row_ranges(n_origins, origins_at_once(panel, model.layout, n_steps)), n_threads)
    return points
