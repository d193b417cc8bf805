"""An additive model in brief, for `train` and `info`."""

from typing import Any

from sapwood.model.additive.bands import term_name
from sapwood.model.additive.calibrated import with_calibrated_terms
from sapwood.model.additive.scorer import AdditiveScorer, additive_scorer
from sapwood.model.fitted import FittedModel


def additive_facts(model: FittedModel | None) -> dict[str, Any]:
    """The `terms`, largest first, and what `banding` cost, as plain data; nothing for any other model."""
    if model is None or not isinstance(model.scorer, AdditiveScorer):
        return {}
    terms = additive_scorer(with_calibrated_terms(model).scorer).terms
    listed = [
        {
            "name": term_name(model.schema, term),
            "bands": [axis.n_bands for axis in term.axes],
            "importance": term.importance,
        }
        for term in sorted(terms, key=lambda term: -term.importance)
    ]
    return {"terms": listed, "banding": model.facts.banding}
