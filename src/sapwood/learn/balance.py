"""Making a deviance model's predictions add up to the training total.

The gamma and Tweedie losses zero the sum of relative errors, not of errors, so trees that are fitted to them
predict too little in all. One shift of the score restores the total: the balance property.
"""

import functools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from sapwood.data.source import Batch, Source
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.model.fitted import FittedModel, apply_link
from sapwood.runtime.exact import exact_sum

_LARGEST = 1e290  # so that no sum overflows


def balanced(
    model: FittedModel, source: Source, out_of_fold: OutOfFold | None, n_threads: int
) -> tuple[FittedModel, OutOfFold | None]:
    """The model and its out-of-fold scores, shifted alike; both as they are for any other loss."""
    if model.facts.deviance_power is None:
        return model, out_of_fold
    totals: np.ndarray = source.reduce(functools.partial(_totals, model, n_threads), np.add)
    shift = np.array([math.log(real / found) if real and found else 0.0 for real, found in totals])
    ensemble = replace(model.ensemble, base=model.ensemble.base + shift)
    model = replace(model.with_ensemble(ensemble), facts=replace(model.facts, balance=shift.tolist()))
    return model, out_of_fold and replace(out_of_fold, scores=out_of_fold.scores + shift)


def unbalanced(model: FittedModel) -> FittedModel:
    """The model as its trees were grown, from which further rounds go on."""
    base = model.ensemble.base - (model.facts.balance or 0.0)
    return model.with_ensemble(replace(model.ensemble, base=base))


def _totals(model: FittedModel, n_threads: int, batch: Batch) -> np.ndarray:
    """Targets x the exact weighted sums of (the target, the prediction)."""
    labels, scores = batch.labels, model.encoded_scores(batch.features.as_new_rows(model.schema), n_threads)
    predictions = apply_link("exp", scores if labels.offset is None else scores + labels.offset[:, None])
    weight = 1.0 if labels.weight is None else labels.weight

    def total(values: np.ndarray) -> Fraction:
        with np.errstate(over="ignore"):
            return exact_sum(np.minimum(values * weight, _LARGEST))

    pairs = zip(labels.y.reshape(scores.shape).T, predictions.T, strict=True)
    return np.array([[total(real), total(found)] for real, found in pairs])
