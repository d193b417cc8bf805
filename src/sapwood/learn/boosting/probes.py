"""Short, coarse runs that find which shape of tree suits a table, how noisy it is, and which pairs help."""

import copy
import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.data.labels import Labels, concatenate_labels
from sapwood.data.source import Batch
from sapwood.data.split import Holdout
from sapwood.learn.boosting.context import Plan, TrainingContext, Trial
from sapwood.learn.boosting.defaults import rounds_wanted
from sapwood.learn.boosting.params import Shape
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.boosting.rounds import Stopping
from sapwood.learn.objectives.kernels import unpack_gradients
from sapwood.metrics.base import weight_shares
from sapwood.runtime import clock
from sapwood.table.features.arithmetic import PAIR_SIGNS
from sapwood.table.schema import Feature, Schema

_STAGE = "Trying kinds of tree"


def probe(
    context: TrainingContext, shapes: Sequence[Shape], holdouts: Sequence[Holdout], deadline: float = math.inf
) -> tuple[TrainingContext, list[Trial]]:
    """The context with any pairs added, and a probe of each shape, best first.

    The best shape's probe has pairs only if they helped, or were asked for.
    """
    n_rounds = round(rounds_wanted(context.source.n_rows, context.n_outputs) / BOOSTING.probe_rounds_divisor)
    n_rounds = min(n_rounds, context.params.n_rounds or n_rounds)

    def run(context: TrainingContext, plan: Plan, steps_left: int) -> Trial:
        share = clock.monotonic() + (deadline - clock.monotonic()) / steps_left
        return context.trial(
            plan.at_rate(BOOSTING.probe_rate), holdouts, Stopping(n_rounds, deadline=share), _STAGE
        )

    probes: list[Trial] = []
    for done, shape in enumerate(shapes):
        if not probes or clock.monotonic() < deadline:
            with_pairs, steps_left = bool(context.params.given_pairs), len(shapes) + 2 - done
            trial = run(context, context.plan(shape, with_pairs), steps_left)
            if not probes and (noise := _noise(context, trial)) > BOOSTING.usual_noise:
                context = copy.copy(context)
                context.params = replace(context.params, noise=noise)
                trial = run(context, context.plan(shape, with_pairs), steps_left)
            probes.append(trial)
    probes.sort(key=lambda trial: trial.loss)
    if clock.monotonic() > deadline or not (pairs := useful_pairs(context, probes[0], holdouts[0], deadline)):
        return context, probes
    context = context.with_pairs(pairs)
    paired = run(context, context.plan(probes[0].plan.shape), 1)
    margin = BOOSTING.pair_margin / math.sqrt(len(paired.rows) / context.params.noise)
    helps = paired.loss < probes[0].loss - abs(probes[0].loss) * margin
    return context, [paired, *probes[1:]] if helps or context.params.column_pairs else probes


def _noise(context: TrainingContext, trial: Trial) -> float:
    """For the deviances, the variance of one held-out row's Newton step, by the sandwich formula.

    A step on the log scale has no unit, so this is the number of rows that fix a leaf's value to a factor
    of e. It is under 1 for large counts, and hundreds for rare and costly claims.
    """
    objective, source = context.params.objective, next(iter(context.validation_sets), context.source)
    if objective.variance_power is None or context.n_outputs > 1:
        return 1.0
    labels = concatenate_labels(source.reduce(functools.partial(_labels_at, trial.rows), operator.add))
    objective = replace(objective, unit=math.exp(min(float(trial.scores.max()), 700)))
    packed = np.empty((1, len(labels)), np.int64)
    unweighted = replace(labels, y=labels.y.copy(), weight=None)
    objective.write_gradients(unweighted, trial.scores.T.copy(), slice(0, len(labels)), packed)
    gradient, hessian = (own[0] * weight_shares(labels) for own in unpack_gradients(packed))
    with np.errstate(all="ignore"):
        noise = len(labels) * np.sum(gradient**2) / np.sum(hessian) ** 2
    return float(np.rint(np.fmin(noise, context.source.n_rows / BOOSTING.min_effective_rows)))


def _labels_at(rows: np.ndarray, batch: Batch) -> list[Labels]:
    return [batch.labels.take(batch.positions_of(rows))]


def useful_pairs(context: TrainingContext, best: Trial, holdout: Holdout, deadline: float) -> list[Feature]:
    """Offer small trees every pair of the strongest columns, and take those that they use most."""
    schema, asked = context.schema, context.params.column_pairs
    too_large = context.source.n_rows * len(schema.features) > BOOSTING.max_cells_for_pairs
    if (
        asked is False
        or context.source.is_sparse
        or (asked is None and (too_large or not context.params.refits))
    ):
        return []
    gains = best.ensembles[0].gains(len(schema.features))
    columns = [
        schema.features[index].column
        for index in np.argsort(-gains, kind="stable")
        if gains[index] > 0 and _may_pair(schema, schema.features[index], context.monotonic)
    ][: BOOSTING.paired_columns]
    offered = [
        Feature(one, sign, other) for one, other in itertools.combinations(columns, 2) for sign in PAIR_SIGNS
    ]
    if not offered:
        return []
    wide = context.with_pairs(offered)
    plan = wide.plan("best_first")
    plan = plan._replace(
        tree_params=replace(
            plan.tree_params,
            learning_rate=BOOSTING.pair_rate,
            max_leaves=BOOSTING.pair_leaves,
            feature_fraction=BOOSTING.pair_feature_share,
        )
    )
    n_outputs = context.n_outputs
    n_rounds = min(
        max(BOOSTING.pair_trees // n_outputs, BOOSTING.min_pair_rounds),
        context.params.n_rounds or BOOSTING.pair_trees,
    )
    trees = wide.trial(plan, [holdout], Stopping(n_rounds, n_rounds, deadline=deadline), _STAGE).ensembles[0]
    skipped = min(BOOSTING.skipped_pair_rounds, trees.n_trees // n_outputs // BOOSTING.rounds_per_skipped)
    later = trees.select(skipped * n_outputs, trees.n_trees)
    used = later.gains(len(wide.schema.features))[len(schema.features) :]
    return [
        offered[index] for index in np.argsort(-used, kind="stable")[: BOOSTING.max_pairs] if used[index] > 0
    ]


def _may_pair(schema: Schema, feature: Feature, monotonic: np.ndarray) -> bool:
    column = schema.columns[feature.column]
    is_plain = column.kind == "number" and column.dtype != "duration" and not column.origin
    return is_plain and feature.operation == "value" and not monotonic[feature.column]
