"""Target encodings as ranks, which is how they leave the process, in a model file or an export.

The encoding of a category with one row is that row's target, shrunk by a known formula. Trees only compare
it with thresholds, so the number of thresholds below it gives the same answers.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.table.schema import Feature


def with_ranked_encodings(model: FittedModel, *, for_warm_start: bool = False) -> FittedModel:
    """The model with ranks in place of the target encodings of its intervals' trees, and of its own.

    A warm start needs its own as they are: on the same rows, the earlier trees go on testing out-of-fold
    encodings, which have no ranks.
    """
    if model.is_trees and not for_warm_start and _encoded(model.schema.features):
        features, ensemble = _ranked(model.schema.features, model.ensemble, 0)
        model = replace(
            model.with_ensemble(ensemble), schema=model.schema.with_features(features).with_trimmed_keys()
        )
    if intervals := model.intervals:
        encodings, spread = _ranked(intervals.encodings, intervals.spread, len(intervals.features))
        model = replace(model, intervals=replace(intervals, encodings=encodings, spread=spread))
    return model


def _encoded(features: Sequence[Feature]) -> list[int]:
    return [at for at, feature in enumerate(features) if feature.operation == "target" or feature.is_keyed]


def _ranked(
    features: Sequence[Feature], ensemble: TreeEnsemble, first: int
) -> tuple[tuple[Feature, ...], TreeEnsemble]:
    """The trees know the features by numbers from `first` on."""
    ranked, nodes = list(features), ensemble.nodes
    thresholds = nodes.threshold.copy()
    # An infinite threshold only parts the missing from the present.
    tests = np.flatnonzero(
        np.isin(nodes.feature, np.add(_encoded(features), first)) & np.isfinite(thresholds)
    )
    tested = nodes.feature[tests] - first
    for at in _encoded(features):
        own, table = tests[tested == at], np.asarray(features[at].table)
        cuts, ranks = np.unique(thresholds[own], return_inverse=True)
        thresholds[own] = ranks + 0.5
        ranked[at] = replace(features[at], table=np.where(np.isnan(table), np.nan, cuts.searchsorted(table)))
    return tuple(ranked), replace(ensemble, nodes=nodes._replace(threshold=thresholds))
