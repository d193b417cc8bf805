"""Taking the categories of one row out of a model's tests, as their encodings already are."""

from dataclasses import replace

import numpy as np

from sapwood.learn.encoders.target import MIN_KEY_ROWS
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import spans
from sapwood.table.encoded import Encoded


def without_rare_categories(model: FittedModel, rows: Encoded) -> FittedModel:
    """The model in which a category of one of these training rows goes wherever an unseen one does.

    Trees with leaves of one row would otherwise lead from a person's name to that person's target.
    """
    schema, ensemble = model.schema, model.ensemble
    nodes = ensemble.nodes
    tests = np.flatnonzero(nodes.set_size)
    codes = ensemble.categories[spans(nodes.set_start[tests], nodes.set_size[tests])]
    owners = np.repeat(tests, nodes.set_size[tests])
    features, is_kept = nodes.feature[owners], np.ones(len(codes), bool)
    for feature in np.unique(features):
        values, is_tested = rows.column(schema.features[feature].column), features == feature
        counts = np.bincount(values[values >= 0].astype(np.int64), minlength=schema.category_counts[feature])
        is_kept[is_tested] = counts[codes[is_tested]] >= MIN_KEY_ROWS
    if is_kept.all():
        return model
    sizes = np.bincount(owners[is_kept], minlength=len(nodes.feature))
    nodes = nodes._replace(
        set_start=np.where(sizes, np.cumsum(sizes) - sizes, 0), set_size=sizes.astype(np.int32)
    )
    return model.with_ensemble(replace(ensemble, nodes=nodes, categories=codes[is_kept]))
