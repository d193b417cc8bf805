"""Point forecasts: a local base forecast, corrected by a blend and by trees that all series share."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sapwood.forecast import rows as row_layout
from sapwood.forecast.blend import fit_blend, terms_of, weighted_sums
from sapwood.forecast.panel import Panel, Point
from sapwood.forecast.policy import FORECAST
from sapwood.forecast.rows import Layout, Origins, described, slots
from sapwood.forecast.sampling import training_origins
from sapwood.forecast.trees import constant, encoded, fit_trees
from sapwood.forecast.windows import COUNT, HIGHEST, LOWEST, N_FACTS, SCALE, Described
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.threads import row_ranges, thread_map

AGES = 12  # classes of a run of zeros, by the logarithm of its length


@dataclass(frozen=True, eq=False)
class PointModel:
    layout: Layout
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


def varies(facts: np.ndarray) -> np.ndarray:
    """Which windows the blend and the trees correct. The others stay constant."""
    is_young = facts[:, COUNT] < FORECAST.constant_after
    return np.asarray((facts[:, SCALE] > 0) & (is_young | (facts[:, HIGHEST] > facts[:, LOWEST])))


def _is_all_zero(facts: np.ndarray) -> np.ndarray:
    return np.asarray((facts[:, COUNT] > 0) & (facts[:, SCALE] == 0))


def _age(facts: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(np.frexp(facts[:, COUNT])[1], AGES - 1))


def _labels(rows: Described, actuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which steps can be learned from, and the error of the base forecast at those, in scales."""
    is_used = varies(rows.facts)[:, None] & ~np.isnan(actuals)
    with np.errstate(all="ignore"):
        labels = ((actuals - rows.base) / rows.facts[:, SCALE, None])[is_used]
    return is_used, np.clip(labels, -1e30, 1e30)


def _clipped(labels: np.ndarray) -> np.ndarray:
    rare = np.quantile(np.abs(labels), 1 - FORECAST.clipped_share, method="lower") if len(labels) else 0
    limit = max(FORECAST.max_label, rare)
    return np.asarray(np.clip(labels, -limit, limit))


def _layout(panel: Panel, origins: Origins, actuals: np.ndarray, horizon: int, n_threads: int) -> Layout:
    """Each category stands for the mean error of a base forecast that knows no categories."""
    groups = (panel.known, panel.past, panel.static)
    sizes = [size for group in groups for size in group.n_categories]
    blank = tuple(np.zeros(size + 1 if size else 0) for size in sizes)
    layout = Layout(horizon, row_layout.window_for(panel.seasons), blank)
    if not any(sizes):
        return layout
    is_used, labels = _labels(described(panel, layout, origins, n_threads), actuals)
    lines = np.nonzero(is_used)[0]
    last_rows = panel.offsets[origins.members] + origins.rows - 1
    places = (origins.positions(panel)[is_used], last_rows[lines], origins.members[lines])
    labels = _clipped(labels)
    labels = labels - labels.sum() / max(len(labels), 1)
    tables = []
    for group, entries in zip(groups, places, strict=True):
        for values, size in zip(group.values, group.n_categories, strict=True):
            codes = slots(values[entries], size)
            totals, counts = np.bincount(codes, labels, size + 1), np.bincount(codes, None, size + 1)
            tables.append(totals / (counts + FORECAST.category_prior) if size else np.empty(0))
    return replace(layout, tables=tuple(tables))


def _after_zeros(facts: np.ndarray, actuals: np.ndarray, point: Point) -> np.ndarray:
    is_zero, ages, typical = _is_all_zero(facts), _age(facts), np.zeros(AGES)
    for age in np.unique(ages[is_zero]):
        followed = actuals[is_zero & (ages == age)]
        if len(followed := followed[~np.isnan(followed)]):
            typical[age] = np.mean(followed) if point == "mean" else np.median(followed)
    return typical


def fit_points(
    panel: Panel, limits: np.ndarray, horizon: int, point: Point, seed: int, n_threads: int
) -> PointModel:
    """Learn from the first `limits` rows of each series, and from nothing else."""
    origins = training_origins(limits, horizon, seed)
    actuals = origins.actuals(panel, limits)
    layout = _layout(panel, origins, actuals, horizon, n_threads)
    rows = described(panel, layout, origins, n_threads)
    is_used, labels = _labels(rows, actuals)
    features, n_rivals = rows.features[is_used], row_layout.n_rivals(panel)
    terms = terms_of(features, n_rivals, horizon)
    blend, trees = np.zeros(terms.shape[1]), constant(0.0)
    if n_targets := len(np.unique(origins.positions(panel)[is_used])):
        blend = fit_blend(terms, _clipped(labels), point, n_targets)
        trees = fit_trees(
            features,
            _clipped(labels - weighted_sums(terms, blend)),
            point,
            n_targets,
            FORECAST.rounds,
            seed,
            n_threads,
        )
    is_signed = np.sum(actuals < 0) > FORECAST.negative_share * np.sum(~np.isnan(actuals))
    return PointModel(layout, blend, trees, _after_zeros(rows.facts, actuals, point), bool(is_signed))


def predict_points(model: PointModel, panel: Panel, origins: Origins, n_threads: int) -> Points:
    """The forecasts from these origins; 0 where the count of known targets is."""
    n_origins, n_steps = origins.steps.shape
    points, engine = Points.blank(n_origins, n_steps), Engine(model.trees)

    def fill(bounds: tuple[int, int]) -> None:
        lines = slice(*bounds)
        features, base, facts = described(panel, model.layout, origins.take(lines))
        is_varied = varies(facts)
        features = features[is_varied].reshape(-1, features.shape[2])
        terms = terms_of(features, row_layout.n_rivals(panel), model.layout.horizon)
        labels = weighted_sums(terms, model.blend) + engine.scores(encoded(features))[:, 0]
        flat = np.where(_is_all_zero(facts), model.after_zeros[_age(facts)], facts[:, HIGHEST])
        points.base[lines] = np.where(is_varied[:, None], base, flat[:, None])
        points.corrections[lines][is_varied] = labels.reshape(-1, n_steps) * facts[is_varied, SCALE, None]
        points.floors[lines] = np.where(model.is_signed | (facts[:, LOWEST] < 0), -np.inf, 0.0)
        points.facts[lines] = facts

    thread_map(
        fill, row_ranges(n_origins, row_layout.origins_at_once(panel, model.layout, n_steps)), n_threads
    )
    return points
