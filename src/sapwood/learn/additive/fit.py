"""An additive model from start to finish: curves, then pairs, then tables that are short enough to read."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.source import MemorySource
from sapwood.data.split import Split
from sapwood.learn.additive.axes import coarsened
from sapwood.learn.additive.bags import bags_of_all_rows, bags_of_earlier_rows
from sapwood.learn.additive.bands import few_bands, grouped_in_each_bag, simplified
from sapwood.learn.additive.booster import Booster, Problem, Residuals
from sapwood.learn.additive.chunks import TrainingRows, chunks_of
from sapwood.learn.additive.pairs import candidates, screen, shortlist, worth_keeping
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.sweep import vectors
from sapwood.learn.additive.terms import BaggedTerm, blank_term, purified
from sapwood.learn.balance import balanced
from sapwood.learn.boosting.fit import check_link
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.objectives.base import label_stats
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.relabelling import log_labels
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.additive.term import Axis, Term
from sapwood.model.facts import TrainingFacts
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError
from sapwood.table.schema import Schema

_NEWTON_STEPS = 50


class AdditiveFit(NamedTuple):
    """`loss` is the objective's held-out metric, and `unbanded_loss` that without `max_bands`."""

    scorer: AdditiveScorer
    out_of_fold: OutOfFold | None
    loss: float | None
    unbanded_loss: float | None = None


class Plan(NamedTuple):
    """What the held-out rows chose, so that a fit on other bags can repeat it."""

    axes: Sequence[Axis]
    n_sweeps: int
    pairs: Sequence[tuple[Axis, ...]] = ()
    n_pair_sweeps: int = 0


def fit_additive(dataset: Dataset, params: AdditiveParams, split: Split, n_threads: int) -> AdditiveFit:
    schema, source = dataset.schema, MemorySource(dataset, *split)
    check_link(source, settings := BoostingParams(params.objective, log_target=params.log_target))
    if len(schema.features) > ADDITIVE.max_features:
        raise DataError(
            f"An additive model takes at most {ADDITIVE.max_features:,} columns, but the table has "
            f"{len(schema.features):,}; choose some, or use boosting."
        )
    whole = _problem(dataset, params, split, n_threads)
    earlier = bags_of_earlier_rows(split)
    problem = whole if earlier is None else replace(whole, rows=replace(whole.rows, bags=earlier))
    terms, plan = _learn(problem, schema, params, whole.rows.axes, None)
    unbanded_loss, few = None, None
    if params.max_bands is not None:
        unbanded_loss = problem.loss(problem.held_out_scores(terms))
        few = [few_bands(curve.centred()[0], schema, params.max_bands) for curve in terms[: len(plan.axes)]]
        axes = [fine if fine.is_category else own for fine, own in zip(plan.axes, few, strict=True)]
        terms, plan = _learn(problem, schema, params, axes, few)
    short, unseen = _shortened(problem, terms, schema, few)
    scores = problem.held_out_scores(unseen)
    if earlier is not None:
        short = _shortened(whole, _repeat(whole, plan), schema, few)[0]
    scorer = replace(_scorer(whole, short, dataset.weight), link=settings.link)
    if not len(scores):
        out_of_fold, loss, unbanded_loss = None, None, None
    else:
        out_of_fold, loss = (
            OutOfFold(problem.rows.held_out.rows.astype(np.int64), scores),
            problem.loss(scores),
        )
    model = FittedModel(
        schema, dataset.targets, scorer, TrainingFacts(deviance_power=params.objective.variance_power)
    )
    model, out_of_fold = balanced(model, source, out_of_fold, n_threads)
    scorer = replace(scorer, intercept=scorer.intercept + (model.facts.balance or 0.0))
    return AdditiveFit(scorer, out_of_fold, loss, unbanded_loss)


def _problem(dataset: Dataset, params: AdditiveParams, split: Split, n_threads: int) -> Problem:
    labels, n_classes = dataset.labels.of_target(0), dataset.targets[0].n_classes
    labels = log_labels(labels) if params.log_target else labels
    labels = replace(labels, y=np.ascontiguousarray(labels.y, np.uint16 if n_classes else np.float64))
    if labels.weight is not None:
        weight = labels.weight / labels.weight.max()
        labels = replace(labels, weight=weight / weight.mean())
    objective = params.objective.for_labels(stats := label_stats(labels, n_classes))
    rows = TrainingRows(chunks_of(dataset, objective.n_outputs, n_threads), labels, bags_of_all_rows(split))
    base = np.asarray(objective.init_score(stats)) - (0.0 if labels.offset is None else labels.offset.mean())
    problem = Problem(rows, objective, base, dataset.monotonic[dataset.schema.feature_columns], n_threads)
    return problem if labels.offset is None else _with_best_base(problem)


def _with_best_base(problem: Problem) -> Problem:
    chunk = problem.rows.chunks[0]
    scratch = vectors(2 * len(chunk.rows))
    for _ in range(_NEWTON_STEPS):
        step = Residuals(problem, chunk, problem.scores_of(chunk, [])).write(0, scratch)[0]
        problem = replace(problem, base=problem.base + step * problem.objective.step_unit)
        if abs(step) < 1e-6:
            break
    return problem


def _blank(problem: Problem, terms: Sequence[tuple[Axis, ...]]) -> list[BaggedTerm]:
    rows = problem.rows
    return [blank_term(axes, rows.totals(axes, rows.labels.weight), len(problem.base)) for axes in terms]


def _learn(
    problem: Problem,
    schema: Schema,
    params: AdditiveParams,
    axes: Sequence[Axis],
    pair_axes: Sequence[Axis] | None,
) -> tuple[list[BaggedTerm], Plan]:
    """A curve on each axis, and then pure pairs, strongest first."""
    if not axes:
        return [], Plan(axes, 0)
    n_sweeps = None if len(problem.rows.held_out.rows) else 1
    curves, n_sweeps = Booster(problem, _blank(problem, [(axis,) for axis in axes])).run("Curves", n_sweeps)
    allowed = [] if params.n_pairs == 0 else candidates(problem, curves, schema, params)
    if not allowed:
        return curves, Plan(axes, n_sweeps)
    chosen, takes_part = shortlist(screen(problem, curves, allowed), len(axes), params.n_pairs)
    coarse = {
        at: coarsened(own := (pair_axes or axes)[at], problem.rows.totals([own]), ADDITIVE.pair_bands)
        for at in {at for pair in chosen for at in allowed[pair]}
    }
    pairs = _blank(problem, [tuple(coarse[at] for at in allowed[pair]) for pair in chosen])
    takes_part = np.vstack([np.ones((len(curves), takes_part.shape[1])), takes_part])
    terms, n_pair_sweeps = Booster(problem, [*curves, *pairs], takes_part).run("Pairs")
    terms = purified(terms)
    pairs = sorted(terms[len(axes) :], key=lambda pair: -pair.variance)
    alone = problem.loss(problem.held_out_scores(curves))
    pairs = pairs[: params.n_pairs or worth_keeping(problem, terms[: len(axes)], pairs, alone)]
    if not pairs:
        return curves, Plan(axes, n_sweeps)
    return [*terms[: len(axes)], *pairs], Plan(axes, n_sweeps, [pair.axes for pair in pairs], n_pair_sweeps)


def _repeat(problem: Problem, plan: Plan) -> list[BaggedTerm]:
    terms = _blank(problem, [(axis,) for axis in plan.axes])
    if plan.axes:
        terms = Booster(problem, terms).run("Curves", plan.n_sweeps).terms
    if plan.pairs:
        terms = purified(
            Booster(problem, [*terms, *_blank(problem, plan.pairs)]).run("Pairs", plan.n_pair_sweeps).terms
        )
    return terms


def _shortened(
    problem: Problem, terms: Sequence[BaggedTerm], schema: Schema, few: Sequence[Axis] | None
) -> tuple[list[BaggedTerm], list[BaggedTerm]]:
    """The terms with their bands joined; and as the held-out rows are to be scored by them."""
    chunk = problem.rows.chunks[0]
    residuals, scratch = (
        Residuals(problem, chunk, problem.scores_of(chunk, terms)),
        vectors(2 * len(chunk.rows)),
    )
    noises = [residuals.write(output, scratch)[1] for output in range(len(problem.base))]
    variance = np.array([noise.dispersion * ADDITIVE.l2_rows / noise.l2 for noise in noises]) + 1e-18
    floor = ADDITIVE.band_share * len(problem.rows.labels)
    prices = {1: max(ADDITIVE.band_price, floor), 2: max(ADDITIVE.pair_band_price, floor)}
    short = [simplified(term, schema, prices[len(term.axes)] * variance) for term in terms]
    unseen = list(short)
    for at, axis in enumerate(few or ()):
        if axis.is_category and axis.n_bands < short[at].axes[0].n_bands:
            short[at] = short[at].on(0, axis)
            unseen[at] = grouped_in_each_bag(unseen[at], short[at])
    return short, unseen


def _scorer(problem: Problem, terms: Sequence[BaggedTerm], weight: np.ndarray | None) -> AdditiveScorer:
    """The mean of the bags, with the jackknife's standard errors."""
    unit, n_folds = problem.objective.step_unit, problem.rows.bags.n_folds
    intercept, finished = problem.base.astype(np.float64), []
    for term in terms:
        if len(term.axes) == 1:
            term, mean = term.centred()
            intercept += mean.mean(axis=-1) * unit
        effects = term.effects.mean(axis=-1) * unit
        if direction := int(
            problem.directions[term.axes[0].feature]
        ):  # rounding may have left a tiny step back
            effects[:-1] = direction * np.maximum.accumulate(direction * effects[:-1])
        spread = term.effects[..., :n_folds].std(axis=-1) * (math.sqrt(n_folds - 1) * unit)
        rows = term.mass if weight is None else problem.rows.totals(term.axes)
        total = None if weight is None else problem.rows.totals(term.axes, weight)
        finished.append(Term(term.axes, effects + 0.0, spread, rows.astype(np.int64), total))
    return AdditiveScorer(intercept, tuple(finished))
