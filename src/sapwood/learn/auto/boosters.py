"""Boosters of unlike trees as members of Auto's blend: which to run, and for how long."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.data.split import Holdout, leaves_rows_out
from sapwood.learn.auto.member import FittedMember, Job, share_of_time
from sapwood.learn.auto.policy import AUTO
from sapwood.learn.boosting import defaults
from sapwood.learn.boosting.context import Plan, TrainingContext, Trial
from sapwood.learn.boosting.params import Shape
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.boosting.probes import Probe, probe, useful_pairs
from sapwood.learn.boosting.rounds import Stopping
from sapwood.model.predictors.binned import MAX_LEAVES
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime import clock

_NAMES = {"best_first": "best-first trees", "symmetric": "symmetric trees", "random_cuts": "random cuts"}


@dataclass(frozen=True, eq=False)
class FittedBooster(FittedMember):
    """Its `context` has the job's features, and then any pairs that the probes found."""

    context: TrainingContext
    trial: Trial


def fit_boosters(job: Job, earlier: Sequence[FittedMember], deadline: float) -> list[FittedMember]:
    """At least one, however little time there is."""
    context, trials = _run_boosters(job.context, job.folds, deadline)
    return [
        FittedBooster(
            _name(trial.plan),
            trial.out_of_fold,
            trial.seconds,
            functools.partial(_bagged, context, trial),
            context,
            trial,
        )
        for trial in trials
    ]


def _run_boosters(
    context: TrainingContext, folds: list[Holdout], deadline: float
) -> tuple[TrainingContext, list[Trial]]:
    """A large table with one score gets larger trees if a probe favours them, or else a longer first run."""
    source = context.source
    shapes = defaults.shapes_to_try(context.params, source.is_sparse, bool(context.monotonic.any()))
    if len(shapes) == 1:
        shapes = ("best_first", "random_cuts")
    if source.n_rows < AUTO.tiny_table:
        return _run_without_probes(context, shapes, folds, deadline)
    context, probes = probe(
        context, shapes, folds[: AUTO.probe_folds], share_of_time(deadline, AUTO.probing_share)
    )
    is_small, is_sampled, best = (
        source.n_rows < AUTO.small_table,
        probes[0].share < 1,
        probes[0].unpaired_loss,
    )
    if is_sampled:
        probes = [own for own in probes if own.unpaired_loss <= best + abs(best) * AUTO.furthest_behind]
    # With many classes, a tree has too few rows of its own class to gain from either.
    grows = not is_small and context.n_outputs == 1
    enlarges = grows and _wants_larger_trees(context, probes, deadline)
    members, lengthens = _choose_members(context, probes, enlarges), grows and not enlarges

    trials: list[Trial] = []
    for index, (coarse, plan) in enumerate(members):
        wanted = defaults.rounds_wanted(source.n_rows, context.n_outputs)
        if lengthens and not index:
            wanted *= AUTO.first_run_factor
        affordable = max(deadline - clock.monotonic(), 1e-6) / (coarse.round_seconds * len(folds))
        if affordable <= coarse.n_rounds and (trials or not is_sampled):
            break
        # One member that converges is worth more than several that do not.
        n_sharing = int(np.clip(affordable / wanted, 1, len(members) - index))
        rounds = min(wanted, affordable / n_sharing / BOOSTING.overrun)
        stopping = Stopping(
            round(BOOSTING.overrun * wanted),
            tolerance=(AUTO.small_tolerance if is_small else AUTO.tolerance) * abs(coarse.trial.loss),
            deadline=share_of_time(deadline, 1 / n_sharing),
        )
        plan = plan.at_rate(max(defaults.rate_for(coarse.n_rounds, rounds), AUTO.lowest_rate))
        trials.append(context.trial(plan, folds, stopping, f"{_name(plan)} ({index + 1} of {len(members)})"))
    return context, trials or [own.trial for own in probes]


def _choose_members(
    context: TrainingContext, probes: list[Probe], enlarges: bool
) -> list[tuple[Probe, Plan]]:
    """Each shape, with pairs if they helped, and the best shape the other way too; each beside its probe."""
    best, is_small = probes[0].trial.plan, context.source.n_rows < AUTO.small_table
    members = [(own, context.plan(own.trial.plan.shape, best.with_pairs)) for own in probes]
    if is_small:
        members = [
            (own, _decorrelated(plan) if plan.shape == "best_first" else plan) for own, plan in members
        ]
    has_pairs = any(feature.other is not None for feature in context.schema.features)
    # On many rows, the probes are right that pairs help. On very many, a like member is not worth its time.
    if has_pairs and (is_small or not best.with_pairs) and probes[0].share == 1:
        members.insert(2, (probes[0], context.plan(best.shape, not best.with_pairs)))
    if not enlarges:
        return members
    if len(probes) > 1 and probes[-1].trial.plan.shape == "symmetric":  # and the others are about to gain
        members = [(own, plan) for own, plan in members if own is not probes[-1]]
    shrinkage = context.params.shrinkage
    return [(own, plan if plan.shape == "symmetric" else _enlarged(plan, shrinkage)) for own, plan in members]


def _wants_larger_trees(context: TrainingContext, probes: list[Probe], deadline: float) -> bool:
    usual = next((own.trial for own in probes if own.trial.plan.shape != "symmetric"), None)
    if usual is None or clock.monotonic() + AUTO.probes_to_spare * usual.seconds > deadline:
        return False
    stopping = Stopping(len(usual.curve))
    larger = context.trial(_enlarged(usual.plan), usual.holdouts, stopping, "Trying larger trees")
    return larger.loss < usual.loss


def _enlarged(plan: Plan, shrinkage: float = 1.0) -> Plan:
    usual = plan.tree_params
    leaves = min(AUTO.enlarged_leaf_factor * usual.max_leaves, MAX_LEAVES)
    l2 = usual.l2 * max(1, AUTO.enlarged_l2_factor / shrinkage)
    return plan._replace(tree_params=replace(usual, max_leaves=leaves, l2=l2))


def _decorrelated(plan: Plan) -> Plan:
    tree_params = replace(
        plan.tree_params,
        max_leaves=AUTO.decorrelated_leaf_factor * plan.tree_params.max_leaves,
        feature_fraction=plan.tree_params.feature_fraction / AUTO.decorrelated_feature_divisor,
        subsample=AUTO.decorrelated_subsample,
    )
    return plan._replace(tree_params=tree_params)


def _run_without_probes(
    context: TrainingContext, shapes: Sequence[Shape], folds: list[Holdout], deadline: float
) -> tuple[TrainingContext, list[Trial]]:
    """Each shape at one rate, and then the best of them with pairs."""
    wanted = defaults.rounds_wanted(context.source.n_rows, 1) * AUTO.tiny_rounds_share
    n_rounds = round(wanted / min(context.n_outputs, AUTO.tiny_sharing_outputs))
    trials: list[Trial] = []

    def run(context: TrainingContext, shape: Shape, with_pairs: bool) -> None:
        plan, n_left = context.plan(shape, with_pairs).at_rate(AUTO.tiny_rate), len(shapes) + 1 - len(trials)
        stopping = Stopping(n_rounds, deadline=share_of_time(deadline, 1 / n_left))
        trials.append(context.trial(plan, folds, stopping, _name(plan)))

    for shape in shapes:
        if not trials or clock.monotonic() < deadline:
            run(context, shape, False)
    best = min(trials, key=lambda trial: trial.loss)
    if clock.monotonic() < deadline and (pairs := useful_pairs(context, best, folds[0], deadline)):
        context = context.with_pairs(pairs)
        run(context, best.plan.shape, True)
    return context, trials


def _bagged(context: TrainingContext, trial: Trial) -> list[TreeEnsemble]:
    """Each fold's trees; or one fit to all rows, where some rows trained none of them."""
    if leaves_rows_out(trial.holdouts, context.source.ordering):
        return [context.fit(trial.plan, trial.n_rounds)[0]]
    return context.members(trial)


def _name(plan: Plan) -> str:
    return f"Boosting: {_NAMES[plan.shape]}" + (", column pairs" if plan.with_pairs else "")
