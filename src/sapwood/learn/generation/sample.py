"""The screen's sample of the training rows: their columns, and what a model's trees leave unexplained."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.labels import Labels, concatenate_labels
from sapwood.data.source import Batch, Source
from sapwood.data.split import training_ids
from sapwood.learn.encoders.target import TargetEncoder
from sapwood.learn.generation.gains import Residuals
from sapwood.learn.generation.policy import ScreenPolicy
from sapwood.learn.objectives.base import Objective
from sapwood.learn.objectives.kernels import pack_gradients, unpack_gradients
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.seeds import uniforms

_SEED = 2


class Pilot(NamedTuple):
    """A run of boosting on the `n_rows` rows that train under its encoder's holdout."""

    encoder: TargetEncoder
    ensemble: TreeEnsemble
    objectives: Sequence[Objective]  # one for each target
    learning_rate: float
    n_rows: int

    def after(self, n_rounds: float) -> TreeEnsemble:
        n_trees = max(1, round(n_rounds)) * len(self.ensemble.base)
        return self.ensemble.select(0, min(n_trees, self.ensemble.n_trees))


class Sample(NamedTuple):
    """Columns x rows, and the residuals of the pilot's first rounds and of later ones."""

    values: np.ndarray
    early: Residuals
    later: Residuals


class _Drawn(NamedTuple):
    """Of one batch. The `labels` and `scores` may be of more rows, among which `kept` marks the sample's."""

    values: np.ndarray
    fold_ids: np.ndarray
    kept: np.ndarray
    labels: Labels
    scores: list[np.ndarray]


def draw_sample(source: Source, pilot: Pilot, columns: Sequence[int], policy: ScreenPolicy) -> Sample:
    n_rounds = pilot.ensemble.n_trees / len(pilot.ensemble.base)
    later = policy.later_share * n_rounds
    stages = [pilot.after(min(policy.early_reach / pilot.learning_rate, later)), pilot.after(later)]
    share, needs_all = policy.max_rows / pilot.n_rows, not pilot.objectives[0].is_pointwise
    draw = functools.partial(_draw, pilot.encoder, stages, columns, share, needs_all)
    drawn = source.reduce(draw, operator.add)
    labels, kept = (
        concatenate_labels([own.labels for own in drawn]),
        np.concatenate([own.kept for own in drawn]),
    )
    if source.target.n_classes:
        labels = replace(labels, y=labels.y.astype(np.uint16))
    parts = _parts(np.concatenate([own.fold_ids for own in drawn]), source.ordering == "rows", policy.n_parts)
    order = np.argsort(parts, kind="stable")
    starts, rows = np.searchsorted(parts[order], np.arange(policy.n_parts + 1)), np.flatnonzero(kept)[order]
    by_stage = zip(*(own.scores for own in drawn), strict=True)
    packed = (_gradients(pilot.objectives, labels, np.hstack(scores))[:, rows].copy() for scores in by_stage)
    values = np.hstack([own.values for own in drawn]).take(order, axis=1)
    return Sample(values, *(_residuals(*unpack_gradients(own), starts, policy) for own in packed))


def _draw(
    encoder: TargetEncoder,
    stages: list[TreeEnsemble],
    columns: Sequence[int],
    share: float,
    needs_all: bool,
    batch: Batch,
) -> list[_Drawn]:
    trains = encoder.holdout.trains(batch.fold_ids)
    is_drawn = trains & (uniforms(_SEED, batch.first_row, len(trains)) < share)
    scored = np.flatnonzero(trains if needs_all else is_drawn)
    rows, labels, kept = encoder.encoded(batch).take(scored), batch.labels.take(scored), is_drawn[scored]
    offset = 0.0 if labels.offset is None else labels.offset
    scores = [Engine(trees).scores(rows).T + offset for trees in stages]
    values = np.array([rows.column(at)[kept] for at in columns], np.float64)
    return [_Drawn(values, training_ids(batch.fold_ids)[is_drawn], kept, labels, scores)]


def _parts(fold_ids: np.ndarray, is_by_row: bool, n_parts: int) -> np.ndarray:
    """Of about equal size. Whole ranges of fold ids keep groups together, and spans of time."""
    if is_by_row:
        return np.asarray(uniforms(_SEED + 1, 0, len(fold_ids)) * n_parts, np.uint8)
    counts = np.bincount(fold_ids)
    return np.asarray(((np.cumsum(counts) - counts) * n_parts // max(len(fold_ids), 1))[fold_ids], np.uint8)


def _gradients(objectives: Sequence[Objective], labels: Labels, scores: np.ndarray) -> np.ndarray:
    """Outputs x rows, packed."""
    packed, width = np.empty(scores.shape, np.int64), objectives[0].n_outputs
    if labels.weight is not None:  # a float32 must hold them
        labels = replace(labels, weight=labels.weight / labels.weight.max(initial=0))
    for target, objective in enumerate(objectives):
        outputs, own = slice(target * width, (target + 1) * width), labels.of_target(target)
        own, own_scores = replace(own, y=own.y.copy()), np.ascontiguousarray(scores[outputs])
        if objective.is_pointwise:
            objective.write_gradients(own, own_scores, slice(0, len(own)), packed[outputs])
        else:
            pack_gradients(*objective.gradient_function(own, 1)(own_scores), packed[outputs])
    return packed


def _residuals(
    gradients: np.ndarray, hessians: np.ndarray, starts: np.ndarray, policy: ScreenPolicy
) -> Residuals:
    """Of the outputs with most left to learn. A pilot that has diverged leaves none."""
    with np.errstate(all="ignore"):
        outputs = np.argsort(-np.abs(gradients).sum(axis=1, dtype=np.float64), kind="stable")[
            : policy.max_outputs
        ]
        gradients, hessians = gradients[outputs].astype(np.float64), hessians[outputs].astype(np.float64)
        hessians /= hessians.sum() / hessians.size
        limit = np.quantile(np.abs(gradients), policy.largest_quantile) if gradients.size else 0.0
        gradients = gradients.clip(-limit, limit)
        gradients -= hessians * (gradients.sum(axis=1) / hessians.sum(axis=1))[:, None]
        gradients /= np.sqrt(np.sum(gradients**2) / gradients.size)
    lines = (
        np.ascontiguousarray(np.where(np.isfinite(own), own, 0).T, np.float32)
        for own in (gradients, hessians)
    )
    return Residuals(next(lines), next(lines), starts, policy.shrinkage_rows)
