"""Standard errors of scores that are pooled over the folds of a cross-validation."""

from dataclasses import replace

from sapwood.metrics.evaluation import Score

# Each fold's model learned from the other folds' rows, so the rows' errors are not independent (Bates, Hastie
# and Tibshirani, 2023). On simulated tables, such scores strayed about this much further than the rows imply.
WIDENING = 1.25


def widened(score: Score) -> Score:
    return replace(score, standard_error=score.standard_error and score.standard_error * WIDENING)
