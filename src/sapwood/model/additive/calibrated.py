"""A calibration is a straight line in the log-odds, so an additive model's own tables can take it in."""

from dataclasses import replace

from sapwood.model.additive.scorer import additive_scorer
from sapwood.model.fitted import FittedModel


def with_calibrated_terms(model: FittedModel) -> FittedModel:
    """For reading: the model whose terms add up to the log-odds that it predicts, but for any offset."""
    scorer = additive_scorer(model.scorer)
    if not model.target.calibration:
        return model
    slope, shift = model.target.calibration
    terms = tuple(
        replace(term, effects=slope * term.effects, spread=slope * term.spread) for term in scorer.terms
    )
    scorer = replace(scorer, intercept=slope * scorer.intercept + shift, terms=terms)
    return replace(model, targets=(replace(model.target, calibration=()),), scorer=scorer)


def has_weighted_odds(model: FittedModel) -> bool:
    """Whether class weights moved the odds from the real ones, and no calibration moved them back."""
    return len(set(model.facts.class_weights or ())) > 1 and not model.target.calibration
