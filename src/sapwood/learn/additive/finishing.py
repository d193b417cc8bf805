"""From the bags' fine tables to the model's: pure, centred, short, and with standard errors."""

from collections.abc import Sequence

import numpy as np

from sapwood.learn.additive.bands import simplified
from sapwood.learn.additive.errors import curve_errors, jackknife_variance, joined_errors
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.problem import Problem
from sapwood.learn.additive.terms import BaggedTerm, grouped, purified
from sapwood.model.additive.term import Axis, Term


def finished_terms(
    problem: Problem, terms: Sequence[BaggedTerm], few: Sequence[Axis], weight: np.ndarray | None
) -> tuple[np.ndarray, list[Term]]:
    """The intercept and the terms. `few` has any max_bands' axes, and `weight` is the user's."""
    variances = problem.variances(terms)
    curves, pairs = terms[: problem.n_features], terms[problem.n_features :]
    pairs = [
        _short(problem, pair, variances) for pair in pairs if pair.squares(variances) > ADDITIVE.least_pair
    ]
    terms = purified([*curves, *pairs])
    intercept, finished = problem.base.astype(np.float64), []
    for curve, joined, squares in zip(terms, grouped(terms, few), curve_errors(problem, terms), strict=False):
        short = _short(problem, joined, variances)
        centred, mean = short.centred()
        intercept += mean.mean(axis=-1) * problem.objective.step_unit
        finished.append(
            _term(problem, centred, joined_errors(curve, squares, short) * (short.mass > 0)[:, None], weight)
        )
    tables = [
        _term(problem, pair, jackknife_variance(problem, pair), weight) for pair in terms[len(curves) :]
    ]
    return intercept + problem.centre, finished + sorted(tables, key=lambda pair: -pair.importance)


def _short(problem: Problem, term: BaggedTerm, variances: np.ndarray) -> BaggedTerm:
    """With only the edges that matter beside the `variances` of a typical row's residuals."""
    kind = len(term.axes) - 1
    most = max(ADDITIVE.edge_prices[kind], ADDITIVE.edge_price_per_row * len(problem.rows.labels))
    price = np.clip(ADDITIVE.edge_shares[kind] * term.squares(variances), ADDITIVE.least_prices[kind], most)
    return simplified(term, problem.schema, price * variances)


def _term(problem: Problem, term: BaggedTerm, squares: np.ndarray, weight: np.ndarray | None) -> Term:
    """The mean of the bags."""
    unit = problem.objective.step_unit
    effects = term.effects.mean(axis=-1) * unit
    if direction := int(problem.directions[term.axes[0].feature]):  # rounding may have left a tiny step back
        effects[:-1] = direction * np.maximum.accumulate(direction * effects[:-1])
    rows = term.mass if weight is None else problem.rows.totals(term.axes)
    totals = None if weight is None else problem.rows.totals(term.axes, weight)
    return Term(term.axes, effects + 0.0, np.sqrt(squares) * unit, rows.astype(np.int64), totals)
