"""Boosters of unlike trees and extra trees, bagged over the same folds and blended by out-of-fold scores."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.source import MemorySource
from sapwood.data.split import Holdout, Split, leaves_rows_out
from sapwood.learn.auto.baselines import baseline_scores, scores_under, small_tree_scores
from sapwood.learn.auto.extra_trees import fit_random_trees
from sapwood.learn.auto.weights import LeaderboardEntry, best_sharpness, blend_weights, weighted_sum
from sapwood.learn.balance import balanced
from sapwood.learn.boosting import defaults
from sapwood.learn.boosting.context import Plan, TrainingContext, Trial
from sapwood.learn.boosting.fit import check_link, fit_boosting, schema_for
from sapwood.learn.boosting.params import BoostingParams, Shape
from sapwood.learn.boosting.probes import probe, useful_pairs
from sapwood.learn.boosting.rounds import Stopping
from sapwood.learn.encoders.target import filled_encodings
from sapwood.learn.objectives.base import Objective
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.relabelling import log_labels
from sapwood.model.fitted import FittedModel
from sapwood.model.predictors.binned import MAX_LEAVES
from sapwood.model.trees.ensemble import TreeEnsemble, concatenate
from sapwood.runtime import clock

_MIN_ROWS = 20
_TINY_TABLE, _SMALL_TABLE = 400, 10_000  # in rows
_HEAVY_TABLE = 2**22  # in cells, times the number of scores
_ENOUGH_HELD_OUT, _MAX_FOLDS = 3000, 40  # further rows do more good in training
# Shares of the time that is left: for probes, for an external model, and for what follows the members.
_PROBING, _EXTERNAL, _RESERVE = 0.25, 0.4, 0.15
# Averaging over folds and members removes the noise that a lone booster needs lower rates for.
_LOWEST_RATE, _TINY_RATE = 0.05, 0.15
_PROBES_TO_SPARE = 20  # with time for fewer, larger trees would not pay for their probe
_TOLERANCE, _SMALL_TOLERANCE = 1e-4, 3e-4  # later rounds are kept only if they lower the loss by this share
_NAMES = {"best_first": "best-first trees", "symmetric": "symmetric trees", "random_cuts": "random cuts"}


class ExternalModel(NamedTuple):
    """A member that is no tree. Given folds and a deadline, `fit` returns every row's out-of-fold scores."""

    name: str
    fit: Callable[[list[Holdout], float], np.ndarray]


class Blend(NamedTuple):
    """The trees' part of the score, the held-out rows' scores, and the external model's weight.

    The trees stand fold after fold, unless they were fitted again on all rows.
    """

    model: FittedModel
    leaderboard: list[LeaderboardEntry]
    curve: np.ndarray
    out_of_fold: OutOfFold | None
    external_weight: float = 0.0


class _Member(NamedTuple):
    """Out-of-fold scores, and a function for each fold's trees, called only if they win a weight."""

    name: str
    scores: np.ndarray
    seconds: float
    trees: Callable[[], list[TreeEnsemble]] | None = None


def fit_blend(
    dataset: Dataset,
    params: BoostingParams,
    split: Split,
    seed: int,
    n_threads: int,
    deadline: float,
    external: ExternalModel | None = None,
) -> Blend:
    """`deadline` is a reading of `clock.monotonic`, or infinity."""
    classes, source = dataset.targets[0].classes, MemorySource(dataset, *split)
    n_classes, objective, folds = source.target.n_classes, params.objective, _folds(dataset, split)
    check_link(source, params)
    can_learn = dataset.schema.features and (classes is None or len(classes) > 1)
    if dataset.n_rows < _MIN_ROWS or not folds or not can_learn:
        boosted = fit_boosting(
            source,
            replace(params, stops_early=dataset.n_rows >= defaults.MIN_ROWS_TO_STOP_EARLY),
            dataset.monotonic,
            seed,
            n_threads,
        )
        return Blend(boosted.model, [], np.empty(0), boosted.out_of_fold)

    if params.log_target:
        dataset = replace(dataset, labels=log_labels(dataset.labels))
        source = MemorySource(dataset, *split)
    started = clock.monotonic()

    @functools.cache
    def small_tree() -> _Member:
        begun, fit = clock.monotonic(), lambda own: small_tree_scores(own, split, folds, seed, n_threads)
        return _Member("Small pruned tree", scores_under(objective, dataset, fit), clock.monotonic() - begun)

    # Without a limit it comes last, so that on a first run another process can compile the exact grower.
    if math.isfinite(deadline):
        small_tree()
    context = TrainingContext(source, schema_for(source, params), params, dataset.monotonic, seed, n_threads)
    deadline = _share_of_time(deadline, 1 - _RESERVE)
    tree_deadline = _share_of_time(
        deadline, (1 - _EXTERNAL * bool(external)) / (1 + (split.ordering == "time"))
    )
    context, trials = _run_boosters(context, folds, tree_deadline)
    rows, first, used = trials[0].rows, trials[0].ensembles[0], list(trials[0].holdouts)
    members = [
        _Member(_name(own.plan), own.scores, own.seconds, functools.partial(_bagged, context, own))
        for own in trials
    ]
    is_wanted = (begun := clock.monotonic()) < tree_deadline and _suits_random_trees(dataset, objective)
    if is_wanted and (found := fit_random_trees(dataset, split, used, seed, n_threads)):
        forests = [_with_total_gain(forest, first) for forest in found[0]]
        members.append(_Member("Extra trees", found[1], clock.monotonic() - begun, lambda: forests))
    if external is not None and (begun := clock.monotonic()) < deadline:
        members.append(_Member(external.name, external.fit(folds, deadline)[rows], clock.monotonic() - begun))

    labels = dataset.labels.of_target(0).take(rows)
    metric = objective.metric if n_classes else objective.metric.in_units_of(labels.y)
    loss_of = functools.partial(metric, labels, link=objective.link)
    weights = blend_weights([own.scores for own in members], loss_of)
    blended = weighted_sum([own.scores for own in members], weights)
    weighted = list(zip(members, weights.tolist(), strict=True))
    by_member = [
        [part.scaled(weight) for part in member.trees()]
        for member, weight in weighted
        if weight and member.trees
    ]
    parts = [part.scaled(1 / len(by_member[0])) for fold in zip(*by_member, strict=True) for part in fold]
    ensemble = concatenate([first.select(0, 0).scaled(0), *parts])  # the first part gives the link
    external_weight = sum(weight for own, weight in weighted if own.trees is None)
    constant = scores_under(objective, dataset, lambda own: baseline_scores(own, split, folds))[rows]
    if n_classes and not external_weight and not dataset.schema.offsets:
        factor = best_sharpness(blended, centre := constant.mean(axis=0), loss_of)
        blended, ensemble = factor * blended + (1 - factor) * centre, ensemble.scaled(factor)
        ensemble = replace(ensemble, base=ensemble.base + (1 - factor) * centre)

    simple = small_tree()
    leaderboard = [
        LeaderboardEntry("Blend", loss_of(blended), 1.0, clock.monotonic() - started),
        *(LeaderboardEntry(own.name, loss_of(own.scores), weight, own.seconds) for own, weight in weighted),
        LeaderboardEntry(simple.name, loss_of(simple.scores[rows]), 0.0, simple.seconds),
        LeaderboardEntry("No skill", loss_of(constant), 0.0, 0.0),
    ]
    leaderboard.sort(key=lambda entry: entry.loss)
    curve = trials[int(np.argmax(weights[: len(trials)]))].curve
    schema = context.schema_of(used)
    model = context.model(ensemble, schema, filled_encodings(schema))
    model, out_of_fold = balanced(model, source, OutOfFold(rows, blended, tuple(used)), n_threads)
    return Blend(model, leaderboard, curve, out_of_fold, external_weight)


def _folds(dataset: Dataset, split: Split) -> list[Holdout]:
    """A large table needs only some of its rows held out in turn, and each fold then learns from more."""
    if dataset.n_rows < _SMALL_TABLE:
        if (
            dataset.schema.text_columns
        ):  # the text scores' own, so that held-out scores are as new as shipped ones
            return split.folds(5)
        return split.folds(4 if dataset.n_rows < _TINY_TABLE else 6)
    classes = dataset.targets[0].classes
    n_scores = 1 if classes is None or len(classes) == 2 else len(classes)
    is_heavy = dataset.n_rows * len(dataset.schema.features) * n_scores > _HEAVY_TABLE
    n_used, count = (2, 12) if is_heavy else (4, 10)
    if split.ordering == "rows":
        # Where most rows have one class or value, the others say how well a model does.
        n_rows = min(dataset.n_rows, 4 * int(np.count_nonzero(dataset.y != np.median(dataset.y))))
        count = min(max(count, n_used * n_rows // _ENOUGH_HELD_OUT), _MAX_FOLDS)
    return split.folds(count)[:n_used]


def _run_boosters(
    context: TrainingContext, folds: list[Holdout], deadline: float
) -> tuple[TrainingContext, list[Trial]]:
    """A large table with one score gets larger trees if a probe favours them, or else a longer first run."""
    source = context.source
    shapes = defaults.shapes_to_try(context.params, source.is_sparse, bool(context.monotonic.any()))
    if len(shapes) == 1:
        shapes = ("best_first", "random_cuts")
    if source.n_rows < _TINY_TABLE:
        return _run_without_probes(context, shapes, folds, deadline)
    context, probes = probe(context, shapes, folds[:2], _share_of_time(deadline, _PROBING))
    is_small = source.n_rows < _SMALL_TABLE
    # With many classes, a tree has too few rows of its own class to gain from either.
    grows = not is_small and context.n_outputs == 1
    enlarges = grows and _wants_larger_trees(context, probes, folds[:2], deadline)
    members, doubles = _choose_members(context, probes, enlarges), grows and not enlarges

    trials: list[Trial] = []
    for index, (coarse, plan) in enumerate(members):
        wanted = defaults.rounds_wanted(source.n_rows, context.n_outputs) * (
            2 if doubles and not index else 1
        )
        round_seconds = max(coarse.seconds, 1e-6) / len(coarse.curve) * len(folds) / len(coarse.ensembles)
        if not (affordable := max(deadline - clock.monotonic(), 0) / round_seconds) > coarse.n_rounds:
            break
        # One member that converges is worth more than several that do not.
        n_sharing = int(np.clip(affordable / wanted, 1, len(members) - index))
        rounds = min(wanted, affordable / n_sharing / 1.5)
        stopping = Stopping(
            round(defaults.OVERRUN * wanted),
            tolerance=(_SMALL_TOLERANCE if is_small else _TOLERANCE) * abs(coarse.loss),
            deadline=_share_of_time(deadline, 1 / n_sharing),
        )
        plan = plan.at_rate(max(defaults.rate_for(coarse.n_rounds, rounds), _LOWEST_RATE))
        trials.append(context.trial(plan, folds, stopping, f"{_name(plan)} ({index + 1} of {len(members)})"))
    return context, trials or probes


def _choose_members(
    context: TrainingContext, probes: list[Trial], enlarges: bool
) -> list[tuple[Trial, Plan]]:
    """Each shape, with pairs if they helped, and the best shape the other way too; each beside its probe."""
    with_pairs, is_small = probes[0].plan.with_pairs, context.source.n_rows < _SMALL_TABLE
    members = [(own, context.plan(own.plan.shape, with_pairs)) for own in probes]
    if is_small:
        members = [
            (own, _decorrelated(plan) if plan.shape == "best_first" else plan) for own, plan in members
        ]
    has_pairs = any(feature.other is not None for feature in context.schema.features)
    if has_pairs and (is_small or not with_pairs):  # on many rows, the probes are right that pairs help
        members.insert(2, (probes[0], context.plan(probes[0].plan.shape, not with_pairs)))
    if not enlarges:
        return members
    if probes[-1].plan.shape == "symmetric":  # last already, and the others are about to gain
        members = [(own, plan) for own, plan in members if own is not probes[-1]]
    return [(own, plan if plan.shape == "symmetric" else _enlarged(plan)) for own, plan in members]


def _wants_larger_trees(
    context: TrainingContext, probes: list[Trial], holdouts: list[Holdout], deadline: float
) -> bool:
    usual = next((own for own in probes if own.plan.shape != "symmetric"), None)
    if usual is None or clock.monotonic() + _PROBES_TO_SPARE * usual.seconds > deadline:
        return False
    stopping = Stopping(len(usual.curve))
    return context.trial(_enlarged(usual.plan), holdouts, stopping, "Trying larger trees").loss < usual.loss


def _enlarged(plan: Plan) -> Plan:
    """For a table with deep interactions: larger trees, with their leaves shrunk harder."""
    own = plan.tree_params
    leaves = min(2 * own.max_leaves, MAX_LEAVES)
    return plan._replace(tree_params=replace(own, max_leaves=leaves, l2=20 * own.l2))


def _decorrelated(plan: Plan) -> Plan:
    """Deep trees on few rows and features, as in a forest: no better alone, but unlike the other members."""
    own = plan.tree_params
    leaves, share = 4 * own.max_leaves, own.feature_fraction / 3
    return plan._replace(tree_params=replace(own, max_leaves=leaves, feature_fraction=share, subsample=0.7))


def _run_without_probes(
    context: TrainingContext, shapes: Sequence[Shape], folds: list[Holdout], deadline: float
) -> tuple[TrainingContext, list[Trial]]:
    """So few rows cannot tell one setting from another, and slow steps would gain less than their noise."""
    n_rounds = round(defaults.rounds_wanted(context.source.n_rows, 1) / min(context.n_outputs, 4) * 2 / 3)
    trials: list[Trial] = []

    def run(context: TrainingContext, shape: Shape, with_pairs: bool) -> None:
        plan, n_left = context.plan(shape, with_pairs).at_rate(_TINY_RATE), len(shapes) + 1 - len(trials)
        stopping = Stopping(n_rounds, deadline=_share_of_time(deadline, 1 / n_left))
        trials.append(context.trial(plan, folds, stopping, _name(plan)))

    for shape in shapes:
        if not trials or clock.monotonic() < deadline:
            run(context, shape, False)
    best = min(trials, key=lambda trial: trial.loss)
    if clock.monotonic() < deadline and (pairs := useful_pairs(context, best, folds[0], deadline)):
        context = context.with_pairs(pairs)
        run(context, best.plan.shape, True)
    return context, trials


def _suits_random_trees(dataset: Dataset, objective: Objective) -> bool:
    """Their leaves hold plain means. On a large table, trees of their size are too shallow to help."""
    predicts_means = objective.link != "exp" and not objective.is_robust
    is_plain = not (dataset.schema.offsets or dataset.monotonic.any() or dataset.features.is_sparse)
    return predicts_means and is_plain and dataset.n_rows < _SMALL_TABLE


def _with_total_gain(trees: TreeEnsemble, like: TreeEnsemble) -> TreeEnsemble:
    """Exact trees and boosters measure gain in different units, but feature importance adds them up."""
    own, wanted = (np.sum(each.nodes.gain * each.trees.weight[each.tree_of_node]) for each in (trees, like))
    return replace(trees, nodes=trees.nodes._replace(gain=trees.nodes.gain / (own or 1) * wanted))


def _bagged(context: TrainingContext, trial: Trial) -> list[TreeEnsemble]:
    """Each fold's trees; or one fit to all rows, where some rows trained none of them."""
    if leaves_rows_out(trial.holdouts, context.source.ordering):
        return [context.fit(trial.plan, trial.n_rounds)[0]]
    return context.members(trial)


def _name(plan: Plan) -> str:
    return f"Boosting: {_NAMES[plan.shape]}" + (", column pairs" if plan.with_pairs else "")


def _share_of_time(deadline: float, share: float) -> float:
    now = clock.monotonic()
    return deadline if math.isinf(deadline) else now + (deadline - now) * share
