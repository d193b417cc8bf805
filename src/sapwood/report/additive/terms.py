"""The section that draws an additive model in full."""

from typing import NamedTuple

import numpy as np

from sapwood.explain.additive.banding import banding_sentence
from sapwood.model.additive.bands import term_name
from sapwood.model.additive.calibrated import has_weighted_odds, with_calibrated_terms
from sapwood.model.additive.scorer import additive_scorer
from sapwood.model.fitted import FittedModel
from sapwood.plots.inline import Panel
from sapwood.plots.terms.panels import KEY, N_AT_A_GLANCE, foremost, term_panels
from sapwood.plots.terms.view import subject_of
from sapwood.report.findings import Findings
from sapwood.runtime.display import figure
from sapwood.runtime.errors import counted, listed

_MAX_PANELS = 150


class TermsSection(NamedTuple):
    """The `further` panels are folded away."""

    sentences: list[str]
    key: str
    first: list[Panel]
    further: list[Panel]
    left_out: str


def terms_section(found: Findings) -> TermsSection:
    """Of the model that was saved, which is the one that people will read and export."""
    saved = found.provenance.saved_model or found.model
    model = with_calibrated_terms(saved)
    terms = sorted(additive_scorer(model.scorer).terms, key=lambda term: -term.importance)
    moving = [term for term in terms if term.effects.any()]
    first, drawn = foremost(moving, N_AT_A_GLANCE), foremost(moving, _MAX_PANELS)
    panels = term_panels(model, first + [term for term in drawn if term not in first])
    n_pairs = sum(len(term.axes) == 2 for term in terms)
    counts = counted(len(terms) - n_pairs, "curve") + (f" and {counted(n_pairs, 'pair')}" if n_pairs else "")
    sentences = [_how_it_adds(model, counts)]
    if saved.scorer is not found.model.scorer:
        sentences.append("Unlike the rest of this page, these show the saved model, fitted on all rows.")
    if banding := model.facts.banding:
        sentences.append(banding_sentence(banding))
    if saved.target.calibration:
        sentences.append("Calibration is included.")
    if has_weighted_odds(saved):
        sentences.append("The class weights are included, so these odds are not the real ones.")
    key = (
        f"{KEY} Importance is the mean size of a term's effect. The curves share a scale, unless one says "
        "otherwise. They show what the model does, not what causes what."
    )
    left_out = []
    if rest := [term for term in moving if term not in drawn]:
        left_out.append(
            f"Not drawn: {counted(len(rest), 'term')} of importance up to {figure(rest[0].importance, 2)}, "
            "which the exported table lists."
        )
    if names := [term_name(model.schema, term) for term in terms if not term.effects.any()]:
        left_out.append(f"No effect at all: {listed(names, 8)}.")
    return TermsSection(
        [" ".join(sentences)], key, panels[: len(first)], panels[len(first) :], " ".join(left_out)
    )


def _how_it_adds(model: FittedModel, terms: str) -> str:
    intercept, subject = additive_scorer(model.scorer).intercept, subject_of(model, None)
    kinds = " and ".join(f"the {kind}" for kind, _ in model.schema.offsets)
    also = f" Then {kinds} {'apply' if ' and ' in kinds else 'applies'}." if kinds else ""
    if model.link == "exp":
        start = f"starts from {figure(float(np.exp(intercept[0])))}"
        return f"For {subject}, the model {start}, and takes one multiplier from each of {terms}.{also}"
    value = float(intercept[0]) * model.target.sign
    start = "an intercept" if len(intercept) > 1 else figure(value)
    return f"For {subject}, the model starts from {start}, and adds one effect from each of {terms}.{also}"
