"""An additive model from start to finish."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.source import MemorySource
from sapwood.data.split import Split
from sapwood.learn.additive.bags import bags_of_earlier_rows
from sapwood.learn.additive.banded import learn_banded, scores_by_own_bands
from sapwood.learn.additive.finishing import finished_terms
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.problem import Problem, make_problem
from sapwood.learn.additive.stages import learn, repeat
from sapwood.learn.balance import balanced
from sapwood.learn.boosting.fit import check_link
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.additive.term import Axis
from sapwood.model.facts import TrainingFacts
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError


class AdditiveFit(NamedTuple):
    """`loss` is the objective's held-out metric, and `unbanded_loss` that without `max_bands`."""

    scorer: AdditiveScorer
    out_of_fold: OutOfFold | None = None
    loss: float | None = None
    unbanded_loss: float | None = None


def fit_additive(dataset: Dataset, params: AdditiveParams, split: Split, n_threads: int) -> AdditiveFit:
    """By time, the latest rows choose the sweeps and the pairs, and then all rows repeat that."""
    source, settings = (
        MemorySource(dataset, *split),
        BoostingParams(params.objective, log_target=params.log_target),
    )
    check_link(source, settings)
    if (n_features := len(dataset.schema.features)) > ADDITIVE.max_features:
        raise DataError(
            f"An additive model takes at most {ADDITIVE.max_features:,} columns, but the table has "
            f"{n_features:,}; choose some, or use boosting."
        )
    whole, earlier = make_problem(dataset, params, split, n_threads), bags_of_earlier_rows(split)
    problem = whole if earlier is None else replace(whole, rows=replace(whole.rows, bags=earlier))
    learned = fine = learn(problem, params, whole.rows.axes, whole.rows.axes)
    scores, few = fine.scores, list[Axis]()
    if params.max_bands is not None:
        learned, few = learn_banded(problem, params, fine.terms)
        scores = scores_by_own_bands(problem, params, fine.terms) if earlier is None else learned.scores
    terms = learned.terms if earlier is None else repeat(whole, learned)
    intercept, finished = finished_terms(whole, terms, few, dataset.weight)
    fitted = AdditiveFit(AdditiveScorer(intercept, tuple(finished), settings.link))
    if len(scores):
        fitted = _with_held_out(fitted, problem, scores, None if params.max_bands is None else fine.scores)
    return _balanced(fitted, source, params, n_threads)


def _with_held_out(
    fitted: AdditiveFit, problem: Problem, scores: np.ndarray, unbanded: np.ndarray | None
) -> AdditiveFit:
    """Both losses are of the rows that have `scores`."""
    scored, objective = OutOfFold.of_scored(scores), problem.objective
    rows = problem.rows.held_out.rows[scored.rows].astype(np.int64)
    labels = problem.rows.labels.take(rows)
    loss, unbanded_loss = (
        None if own is None else objective.metric(labels, own[scored.rows], objective.link)
        for own in (scores, unbanded)
    )
    return AdditiveFit(fitted.scorer, OutOfFold(rows, scored.scores + problem.centre), loss, unbanded_loss)


def _balanced(
    fitted: AdditiveFit, source: MemorySource, params: AdditiveParams, n_threads: int
) -> AdditiveFit:
    facts = TrainingFacts(deviance_power=params.objective.variance_power)
    model = FittedModel(source.schema, source.targets, fitted.scorer, facts)
    model, out_of_fold = balanced(model, source, fitted.out_of_fold, n_threads)
    scorer = replace(fitted.scorer, intercept=fitted.scorer.intercept + (model.facts.balance or 0.0))
    return fitted._replace(scorer=scorer, out_of_fold=out_of_fold)
