"""Boosters of unlike trees, each bagged over the same folds, blended by their out-of-fold scores."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.learn.blending import Judge, Standing, blend_weights
from sapwood.learn.boosting import defaults
from sapwood.learn.boosting.defaults import Wishes
from sapwood.learn.boosting.fit import fit_boosting, schema_for
from sapwood.learn.boosting.probes import probe
from sapwood.learn.boosting.stopping import Stopping
from sapwood.learn.boosting.workshop import Plan, Trial, Workshop
from sapwood.learn.dataset import Dataset
from sapwood.learn.folds import Holdout, Lots
from sapwood.learn.source import MemorySource
from sapwood.learn.yardsticks import no_skill_scores, small_tree_scores
from sapwood.model.ensemble import TreeEnsemble, concatenate
from sapwood.model.predictor import Model

_FEWEST_ROWS = 20
_SMALL_TABLE, _HEAVY_TABLE = 10_000, 2**22  # in rows; in cells for each score
# Shares of the time that is left: for probes, for a guest, and for what follows the members.
_PROBING, _GUEST, _RESERVE = 0.25, 0.4, 0.15
_ROUNDS_FACTOR = 2  # members take this many times the rounds of a lone booster, at a lower rate
_NAMES = {"best_first": "best-first trees", "symmetric": "symmetric trees", "random_cuts": "random cuts"}


class Guest(NamedTuple):
    """A member that is no tree. Given folds and a deadline, `fit` returns every row's out-of-fold scores."""

    name: str
    fit: Callable[[list[Holdout], float], np.ndarray]


class Blend(NamedTuple):
    """The trees' part of the score, the guest's weight, and the blend's scores for the rows held out."""

    model: Model
    leaderboard: list[Standing]
    curve: np.ndarray
    rows: np.ndarray
    scores: np.ndarray
    guest_weight: float = 0.0


def fit_blend(
    dataset: Dataset, lots: Lots, seed: int, n_threads: int, deadline: float, guest: Guest | None = None
) -> Blend:
    """`deadline` is a reading of `time.monotonic`, or infinity."""
    classes, source = dataset.targets[0].classes, MemorySource([dataset], *lots)
    wishes, folds = Wishes("squared_error" if classes is None else "log_loss"), _folds(dataset, lots)
    can_learn = dataset.schema.features and (classes is None or len(classes) > 1)
    if dataset.n_rows < _FEWEST_ROWS or not folds or not can_learn:
        model = fit_boosting(
            source, replace(wishes, stops_early=False), dataset.monotonic, seed, n_threads
        ).model
        return Blend(model, [], np.empty(0), np.empty(0, np.int64), np.empty((0, len(model.ensemble.base))))

    started = time.monotonic()
    simple = small_tree_scores(dataset, lots, folds, seed, n_threads)
    simple_seconds = time.monotonic() - started
    workshop = Workshop(source, schema_for(source, wishes), wishes, dataset.monotonic, seed, n_threads)
    deadline = _share_of_time(deadline, 1 - _RESERVE)
    tree_deadline = _share_of_time(deadline, (1 - _GUEST * bool(guest)) / (1 + (lots.ordering == "time")))
    workshop, trials = _run_members(workshop, folds, tree_deadline)
    rows = trials[0].rows
    entries = [(_name(trial.plan), trial.scores, trial.seconds) for trial in trials]
    if guest is not None and (begun := time.monotonic()) < deadline:
        entries.append((guest.name, guest.fit(folds, deadline)[rows], time.monotonic() - begun))

    y = dataset.y[rows, 0]
    unit = 1.0 if classes is not None else max(float(np.ptp(dataset.y)), 1e-300)
    judge = Judge(
        replace(workshop.loss, unit=unit), y, None if dataset.weight is None else dataset.weight[rows]
    )
    weights = blend_weights([scores for _, scores, _ in entries], judge).tolist()
    blended = np.sum(
        [weight * scores for weight, (_, scores, _) in zip(weights, entries, strict=True)], axis=0
    )
    parts = [
        own.scaled(weight)
        for trial, weight in zip(trials, weights, strict=False)
        for own in (_bagged(workshop, trial) if weight else [trial.ensembles[0].select(0, 0)])
    ]
    leaderboard = [
        Standing("Blend", judge(blended), 1.0, time.monotonic() - started),
        *(
            Standing(name, judge(scores), weight, seconds)
            for weight, (name, scores, seconds) in zip(weights, entries, strict=True)
        ),
        Standing("Small pruned tree", judge(simple[rows]), 0.0, simple_seconds),
        Standing("No skill", judge(no_skill_scores(dataset, lots, folds)[rows]), 0.0, 0.0),
    ]
    leaderboard.sort(key=lambda standing: standing.loss)
    curve = trials[int(np.argmax(weights[: len(trials)]))].curve
    return Blend(
        workshop.model(concatenate(parts)), leaderboard, curve, rows, blended, sum(weights[len(trials) :])
    )


def _folds(dataset: Dataset, lots: Lots) -> list[Holdout]:
    """A large table needs only some of its rows held out in turn, and each fold then learns from more."""
    if dataset.n_rows < _SMALL_TABLE:
        return lots.folds(6)
    classes = dataset.targets[0].classes
    n_scores = 1 if classes is None or len(classes) == 2 else len(classes)
    is_heavy = dataset.n_rows * len(dataset.schema.features) * n_scores > _HEAVY_TABLE
    return lots.folds(12)[:2] if is_heavy else lots.folds(10)[:4]


def _run_members(workshop: Workshop, folds: list[Holdout], deadline: float) -> tuple[Workshop, list[Trial]]:
    """Each shape with or without pairs, as the probes advise, and the best shape the other way too."""
    source = workshop.source
    shapes = defaults.shapes_to_try(workshop.wishes, source.is_sparse, bool(workshop.monotonic.any()))
    if len(shapes) == 1:
        shapes = ("best_first", "random_cuts")
    workshop, probes = probe(workshop, shapes, folds[:2], _share_of_time(deadline, _PROBING))
    with_pairs = probes[0].plan.with_pairs
    members = [(own, workshop.plan(own.plan.shape, with_pairs)) for own in probes]
    if any(feature.other is not None for feature in workshop.schema.features):
        members.insert(2, (probes[0], workshop.plan(probes[0].plan.shape, not with_pairs)))

    trials: list[Trial] = []
    wanted = _ROUNDS_FACTOR * defaults.rounds_wanted(source.n_rows, workshop.loss.n_outputs)
    for index, (coarse, plan) in enumerate(members):
        round_seconds = max(coarse.seconds, 1e-6) / len(coarse.curve) * len(folds) / len(coarse.ensembles)
        if not (affordable := max(deadline - time.monotonic(), 0) / round_seconds) > coarse.n_rounds:
            break
        # One member that converges is worth more than several that do not.
        n_sharing = int(np.clip(affordable / wanted, 1, len(members) - index))
        rounds = min(wanted, affordable / n_sharing / 1.5)
        stopping = Stopping(
            round(defaults.OVERRUN * wanted), deadline=_share_of_time(deadline, 1 / n_sharing)
        )
        plan = plan.at_rate(defaults.rate_for(coarse.n_rounds, rounds))
        trials.append(workshop.trial(plan, folds, stopping, f"{_name(plan)} ({index + 1} of {len(members)})"))
    return workshop, trials or probes


def _bagged(workshop: Workshop, trial: Trial) -> list[TreeEnsemble]:
    """The trial's models, averaged. Where some rows trained none of them, one is refitted instead."""
    if workshop.source.ordering == "time" or len(trial.ensembles) == 1:
        return [workshop.fit(trial.plan, trial.n_rounds)]
    return [own.scaled(1 / len(trial.ensembles)) for own in trial.ensembles]


def _name(plan: Plan) -> str:
    return f"Boosting: {_NAMES[plan.shape]}" + (", column pairs" if plan.with_pairs else "")


def _share_of_time(deadline: float, share: float) -> float:
    now = time.monotonic()
    return deadline if math.isinf(deadline) else now + (deadline - now) * share
