"""Unlike members, bagged over the same folds and blended by out-of-fold scores."""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.source import MemorySource
from sapwood.data.split import Holdout, Split, n_crossing_folds
from sapwood.learn.auto.additive import additive_scores
from sapwood.learn.auto.baselines import baseline_scores, scores_under, small_tree_scores
from sapwood.learn.auto.boosters import FittedBooster, fit_boosters
from sapwood.learn.auto.extra_trees import fit_extra_trees
from sapwood.learn.auto.member import ExternalModel, FittedMember, Job, Member, share_of_time
from sapwood.learn.auto.policy import AUTO, NORMAL, Effort
from sapwood.learn.auto.weights import (
    Judge,
    LeaderboardEntry,
    best_sharpness,
    blend_weights,
    reweighted,
    weighted_sum,
)
from sapwood.learn.balance import balanced
from sapwood.learn.boosting.context import TrainingContext
from sapwood.learn.boosting.fit import check_link, fit_boosting, schema_for
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.encoders.target import filled_encodings
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.relabelling import UntransformedMetric, log_labels
from sapwood.metrics.base import Metric
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import TreeEnsemble, concatenate
from sapwood.runtime import clock

# They run in this order, while time lasts. Boosters come first, since they always give a model.
MEMBERS: tuple[Member, ...] = (fit_boosters, fit_extra_trees)


class Blend(NamedTuple):
    """The trees' part of the score, the held-out rows' scores, and the external model's weight.

    The trees stand fold after fold, unless they were fitted again on all rows.
    """

    model: FittedModel
    leaderboard: list[LeaderboardEntry]
    curve: np.ndarray
    out_of_fold: OutOfFold | None
    external_weight: float = 0.0


def fit_blend(
    dataset: Dataset,
    params: BoostingParams,
    split: Split,
    seed: int,
    n_threads: int,
    deadline: float,
    external: ExternalModel | None = None,
    effort: Effort = NORMAL,
    scoring: Metric | None = None,
) -> Blend:
    """`deadline` is a reading of `clock.monotonic`, or infinity. `scoring` is of the target as given."""
    classes, source = dataset.targets[0].classes, MemorySource(dataset, *split)
    n_classes, objective, folds = source.target.n_classes, params.objective, _folds(dataset, split, effort)
    check_link(source, params)
    can_learn = dataset.schema.features and (classes is None or len(classes) > 1)
    if dataset.n_rows < AUTO.min_rows or not folds or not can_learn:
        params = replace(params, stops_early=dataset.n_rows >= BOOSTING.min_rows_to_stop_early)
        boosted = fit_boosting(source, params, dataset.monotonic, seed, n_threads)
        return Blend(boosted.model, [], np.empty(0), boosted.out_of_fold)

    if params.log_target:
        dataset = replace(dataset, labels=log_labels(dataset.labels))
        source = MemorySource(dataset, *split)
    started = clock.monotonic()

    @functools.cache
    def small_tree() -> tuple[np.ndarray, float]:
        begun, fit = clock.monotonic(), lambda net: small_tree_scores(net, split, folds, seed, n_threads)
        return scores_under(objective, dataset, fit), clock.monotonic() - begun

    # Without a limit it comes last, so that on a first run another process can compile the exact grower.
    if math.isfinite(deadline):
        small_tree()
    context = TrainingContext(source, schema_for(source, params), params, dataset.monotonic, seed, n_threads)
    members = _fit_members(Job(dataset, split, folds, context, effort), deadline, external)
    boosters = [member for member in members if isinstance(member, FittedBooster)]
    context, rows, used = boosters[0].context, boosters[0].trial.rows, boosters[0].trial.holdouts

    labels = dataset.labels.of_target(0).take(rows)
    metric = objective.metric if n_classes else objective.metric.in_units_of(labels.y)
    loss_of = functools.partial(metric, labels, link=objective.link)
    scores = [member.out_of_fold.scores for member in members]
    scored_by = None if scoring is None else scoring.name
    if scoring is not None and params.log_target:
        scoring = UntransformedMetric(metric=scoring)
    judge, weights = scoring and Judge(scoring, labels, objective.link), blend_weights(scores, loss_of)
    cost_of = judge.cost if judge else loss_of
    weights = reweighted(scores, weights, cost_of) if judge else weights
    blended, weight_of = weighted_sum(scores, weights), dict(zip(members, weights.tolist(), strict=True))
    ensemble = _weighted_trees(weight_of, boosters[0].trial.ensembles[0])
    external_weight = sum(weight for member, weight in weight_of.items() if member.trees is None)
    constant = scores_under(objective, dataset, lambda net: baseline_scores(net, split, folds))[rows]
    if n_classes and not external_weight and not dataset.schema.offsets:
        factor = best_sharpness(blended, centre := constant.mean(axis=0), loss_of)
        if judge and judge.cost(factor * blended + (1 - factor) * centre) > judge.cost(blended):
            factor = 1.0
        blended, ensemble = factor * blended + (1 - factor) * centre, ensemble.scaled(factor)
        ensemble = replace(ensemble, base=ensemble.base + (1 - factor) * centre)

    tree_scores, tree_seconds = small_tree()
    lines = [
        ("Blend", blended, 1.0, clock.monotonic() - started),
        *((own.name, own.out_of_fold.scores, weight, own.seconds) for own, weight in weight_of.items()),
        ("Small pruned tree", tree_scores[rows], 0.0, tree_seconds),
        ("No skill", constant, 0.0, 0.0),
    ]
    begun = clock.monotonic()
    if (
        math.isinf(deadline)
        and (additive := additive_scores(dataset, params, split, rows, n_threads)) is not None
    ):
        lines.append(("Additive model", additive, 0.0, clock.monotonic() - begun))
    leaderboard = [
        LeaderboardEntry(name, loss_of(own), weight, seconds, judge.score(own) if judge else None, scored_by)
        for name, own, weight, seconds in sorted(lines, key=lambda line: cost_of(line[1]))
    ]
    curve = max(boosters, key=weight_of.__getitem__).trial.curve
    schema = context.schema_of(used)
    model = context.model(ensemble, schema, filled_encodings(schema))
    model, out_of_fold = balanced(model, source, OutOfFold(rows, blended, used), n_threads)
    return Blend(model, leaderboard, curve, out_of_fold, external_weight)


def _folds(dataset: Dataset, split: Split, effort: Effort = NORMAL) -> list[Holdout]:
    if dataset.n_rows < AUTO.small_table:
        # The text scores' own folds, so that held-out scores are as new as shipped ones.
        if dataset.schema.text_columns:
            return split.folds(n_crossing_folds("rows"))
        count = AUTO.tiny_folds if dataset.n_rows < AUTO.tiny_table else AUTO.small_folds
        return split.folds(max(round(count * effort.folds_factor), AUTO.min_folds))
    classes = dataset.targets[0].classes
    n_scores = 1 if classes is None or len(classes) == 2 else len(classes)
    is_heavy = dataset.n_rows * len(dataset.schema.features) * n_scores > AUTO.heavy_table
    n_used, count = AUTO.heavy_folds if is_heavy else AUTO.large_folds
    if split.ordering == "rows":
        n_uncommon = int(np.count_nonzero(dataset.y != np.median(dataset.y)))
        n_rows = min(dataset.n_rows, AUTO.rows_per_uncommon_row * n_uncommon)
        count = min(max(count, n_used * n_rows // AUTO.enough_held_out), AUTO.max_folds)
    return split.folds(count)[: max(round(n_used * effort.folds_factor), 2)]


def _fit_members(job: Job, deadline: float, external: Member | None) -> list[FittedMember]:
    deadline = share_of_time(deadline, 1 - AUTO.reserved_share)
    tree_share = 1.0 if external is None else 1 - AUTO.external_share
    if job.split.ordering == "time":  # the trees that win a weight are fitted once more, on all rows
        tree_share /= 2
    tree_deadline = share_of_time(deadline, tree_share)
    schedule = [(member, tree_deadline) for member in MEMBERS]
    if external is not None:
        schedule.append((external, deadline))
    fitted: list[FittedMember] = []
    for member, due in schedule:
        if not fitted or clock.monotonic() < due:
            fitted += member(job, fitted, due)
    return fitted


def _weighted_trees(weight_of: dict[FittedMember, float], first: TreeEnsemble) -> TreeEnsemble:
    """The members' trees as one sum, fold after fold. `first` gives the link and the unit of gain."""
    by_member = []
    for member, weight in weight_of.items():
        if weight and member.trees:
            parts = member.trees()
            if not isinstance(member, FittedBooster):
                parts = [_with_total_gain(part, first) for part in parts]
            by_member.append([part.scaled(weight) for part in parts])
    parts = [part.scaled(1 / len(by_member[0])) for fold in zip(*by_member, strict=True) for part in fold]
    return concatenate([first.select(0, 0).scaled(0), *parts])


def _with_total_gain(trees: TreeEnsemble, like: TreeEnsemble) -> TreeEnsemble:
    """Exact trees and boosters measure gain in different units, but feature importance adds them up."""
    own, wanted = (np.sum(each.nodes.gain * each.trees.weight[each.tree_of_node]) for each in (trees, like))
    return replace(trees, nodes=trees.nodes._replace(gain=trees.nodes.gain / (own or 1) * wanted))
