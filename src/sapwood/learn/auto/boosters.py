"""Boosters of unlike trees as members of Auto's blend: which to run, and for how long."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.data.split import leaves_rows_out
from sapwood.learn.auto.member import FittedMember, Job, share_of_time
from sapwood.learn.auto.policy import AUTO
from sapwood.learn.boosting import defaults
from sapwood.learn.boosting.context import Plan, TrainingContext, Trial
from sapwood.learn.boosting.generating import with_screened
from sapwood.learn.boosting.holdouts import probing_holdouts
from sapwood.learn.boosting.params import Shape
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.boosting.probes import Probe, probe
from sapwood.learn.boosting.rounds import Stopping
from sapwood.model.predictors.binned import MAX_LEAVES
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime import clock
from sapwood.table.schema import Generated

_NAMES = {"best_first": "best-first trees", "symmetric": "symmetric trees", "random_cuts": "random cuts"}


@dataclass(frozen=True, eq=False)
class FittedBooster(FittedMember):
    """Its `context` has the job's features, and then any generated ones."""

    context: TrainingContext
    trial: Trial


def fit_boosters(job: Job, earlier: Sequence[FittedMember], deadline: float) -> list[FittedMember]:
    """At least one, however little time there is."""
    context, source = job.context, job.context.source
    shapes = defaults.shapes_to_try(context.params, source.is_sparse, bool(context.monotonic.any()))
    shapes = shapes if len(shapes) > 1 else ("best_first", "random_cuts")
    run = _run_without_probes if source.n_rows < AUTO.tiny_table else _run_after_probes
    context, trials = run(job, shapes, deadline)
    return [
        FittedBooster(
            name, trial.out_of_fold, trial.seconds, functools.partial(_bagged, context, trial), context, trial
        )
        for name, trial in trials.items()
    ]


def _run_after_probes(
    job: Job, shapes: Sequence[Shape], deadline: float
) -> tuple[TrainingContext, dict[str, Trial]]:
    """Where members are dear, the probes choose the features. Elsewhere members of the best shape do."""
    effort, source = job.effort, job.context.source
    is_dear = probing_holdouts(source, job.folds) != job.folds and not effort.spares_nothing
    policy = None if is_dear else effort.screen
    probed = job.folds[: AUTO.probe_folds] if policy else job.folds  # each fold needs features of its own
    due = share_of_time(deadline, AUTO.probing_share)
    context, probes = probe(job.context, shapes, probed, due, screens=policy is None)
    best, *others = probes[: effort.n_shapes]
    if is_dear:
        others = [own for own in others if _is_within(own.plain_loss, best.plain_loss, AUTO.furthest_behind)]
    runs = _Runs(job, context, [best, *others], deadline)
    if runs.enlarges and others and others[-1].trial.plan.shape == "symmetric" and not effort.spares_nothing:
        others.pop()  # last already, and the others are about to gain

    runs.add(best, best.trial.plan.generated, 1 + len(others) + bool(policy))
    if not runs.trials:
        return context, {_name(own.trial.plan): own.trial for own in probes}
    if policy and clock.monotonic() < deadline:
        runs.context = with_screened(context, next(iter(runs.trials.values())), policy)
        for done, generated in enumerate(feature_sets := _feature_sets(runs.context)):
            runs.add(best, generated, len(feature_sets) - done + len(others))
    first, *rest = sorted(runs.trials.values(), key=lambda trial: trial.loss)
    rivals = [own.plan.generated for own in rest if _is_within(own.loss, first.loss, effort.rival_share)]
    wanted = [(own, first.plan.generated, False) for own in others]
    if effort.spares_nothing:
        wanted += [(own, generated, False) for generated in rivals for own in others]
        wanted += [(own, first.plan.generated, True) for own in (best, *others)]
    else:
        wanted += [(own, generated, False) for generated in rivals[:1] for own in others[:1]]
    for done, (coarse, generated, is_varied) in enumerate(wanted):
        runs.add(coarse, generated, len(wanted) - done, is_varied)
    return runs.context, runs.trials


def _feature_sets(context: TrainingContext) -> list[tuple[Generated, ...]]:
    """Formulas, and then keys too. A key that does not help does harm, so it has members of its own."""
    return [context.generated[:count] for count in range(1, len(context.generated) + 1)]


def _is_within(loss: float, best: float, share: float) -> bool:
    return loss <= best + abs(best) * share


class _Runs:
    """The members so far, by name. A large table with one score gets larger trees if a probe favours them,
    or else longer runs of its best shape."""

    def __init__(self, job: Job, context: TrainingContext, probes: list[Probe], deadline: float) -> None:
        self.context, self.trials = context, dict[str, Trial]()
        self._job, self._best, self._deadline = job, probes[0], deadline
        # With many classes, a tree has too few rows of its own class to gain from either.
        self._grows = context.source.n_rows >= AUTO.small_table and context.n_outputs == 1
        self.enlarges = self._grows and _wants_larger_trees(context, probes, deadline)

    def add(
        self, coarse: Probe, generated: tuple[Generated, ...], n_left: int, is_varied: bool = False
    ) -> None:
        """Unless the time is too short for it. `n_left` members, with this one, are still to run."""
        context, folds, effort = self.context, self._job.folds, self._job.effort
        wanted = defaults.rounds_wanted(context.source.n_rows, context.n_outputs) * effort.rounds_factor
        if self._grows and not self.enlarges and coarse is self._best and not is_varied:
            wanted *= AUTO.first_run_factor
        plan = self._plan(coarse.trial.plan.shape, generated, is_varied)
        widening = len(plan.features) / len(coarse.trial.plan.features)
        seconds_left = max(self._deadline - clock.monotonic(), 1e-6)
        affordable = seconds_left / (coarse.round_seconds * len(folds) * widening)
        has_fallback = coarse.trial.holdouts[0] == folds[0]  # a probe of a sample cannot stand in for it
        if affordable <= coarse.n_rounds and (self.trials or has_fallback):
            return
        # One member that converges is worth more than several that do not.
        n_sharing = int(np.clip(affordable / wanted, 1, n_left))
        rounds = min(wanted, affordable / n_sharing / BOOSTING.overrun)
        tolerance = AUTO.tolerance / effort.rounds_factor
        stopping = Stopping(
            round(BOOSTING.overrun * wanted),
            tolerance=tolerance * abs(coarse.trial.loss),
            deadline=share_of_time(self._deadline, 1 / n_sharing),
        )
        rate = max(defaults.rate_for(coarse.n_rounds, rounds), AUTO.lowest_rate / effort.rounds_factor)
        name = _name(plan, is_varied)
        label = f"{name} (member {len(self.trials) + 1})"
        self.trials[name] = context.trial(plan.at_rate(rate), folds, stopping, label)

    def _plan(self, shape: Shape, generated: tuple[Generated, ...], is_varied: bool) -> Plan:
        plan, shrinkage = self.context.plan(shape, generated), self.context.params.shrinkage
        if shape == "symmetric":
            return _shallow(plan) if is_varied else plan
        if is_varied:
            return _decorrelated(plan)
        return _enlarged(plan, shrinkage) if self.enlarges else plan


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
        max_leaves=min(AUTO.decorrelated_leaf_factor * plan.tree_params.max_leaves, MAX_LEAVES),
        feature_fraction=plan.tree_params.feature_fraction / AUTO.decorrelated_feature_divisor,
        subsample=AUTO.decorrelated_subsample,
    )
    return plan._replace(tree_params=tree_params)


def _shallow(plan: Plan) -> Plan:
    leaves = max(plan.tree_params.max_leaves // AUTO.shallow_leaf_divisor, AUTO.min_shallow_leaves)
    return plan._replace(tree_params=replace(plan.tree_params, max_leaves=leaves))


def _run_without_probes(
    job: Job, shapes: Sequence[Shape], deadline: float
) -> tuple[TrainingContext, dict[str, Trial]]:
    """Each shape at one rate, and then the best of them with generated features."""
    context, effort, shapes = job.context, job.effort, shapes[: job.effort.n_shapes]
    wanted = defaults.rounds_wanted(context.source.n_rows, 1) * AUTO.tiny_rounds_share * effort.rounds_factor
    n_rounds = round(wanted / min(context.n_outputs, AUTO.tiny_sharing_outputs))
    trials: dict[str, Trial] = {}

    def run(shape: Shape, generated: tuple[Generated, ...]) -> None:
        if not trials or clock.monotonic() < deadline:
            plan = context.plan(shape, generated).at_rate(AUTO.tiny_rate / effort.rounds_factor)
            due = share_of_time(deadline, 1 / max(len(shapes) + 1 - len(trials), 1))
            trials[_name(plan)] = context.trial(
                plan, job.folds, Stopping(n_rounds, deadline=due), _name(plan)
            )

    for shape in shapes:
        run(shape, ())
    best = min(trials.values(), key=lambda trial: trial.loss)
    if effort.screen and clock.monotonic() < deadline:
        context = with_screened(context, best, effort.screen)
    for generated in _feature_sets(context):
        for shape in shapes if effort.spares_nothing else [best.plan.shape]:
            run(shape, generated)
    return context, trials


def _bagged(context: TrainingContext, trial: Trial) -> list[TreeEnsemble]:
    """Each fold's trees; or one fit to all rows, where some rows trained none of them."""
    if leaves_rows_out(trial.holdouts, context.source.ordering):
        return [context.fit(trial.plan, trial.n_rounds)[0]]
    return context.members(trial)


def _name(plan: Plan, is_varied: bool = False) -> str:
    name = f"Boosting: {_NAMES[plan.shape]}" + (" of another size" if is_varied else "")
    return f"{name}, {' and '.join(plan.generated)}" if plan.generated else name
