"""Taking the categories of one row out of a model's tests, as their encodings already are."""

import functools
from dataclasses import replace

import numpy as np

from sapwood.data.source import Batch, Source
from sapwood.learn.encoders.target import MIN_KEY_ROWS
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import spans
from sapwood.table.schema import Schema


def without_rare_categories(model: FittedModel, source: Source) -> FittedModel:
    """The model in which a category of one training row goes wherever an unseen one does.

    Sets of categories, and leaves of one row, would otherwise lead from a person's name to their target.
    """
    schema, ensemble = model.schema, model.ensemble
    nodes = ensemble.nodes
    tests = np.flatnonzero(nodes.set_size)
    codes = ensemble.categories[spans(nodes.set_start[tests], nodes.set_size[tests])]
    owners = np.repeat(tests, nodes.set_size[tests])
    features, is_kept = nodes.feature[owners], np.ones(len(codes), bool)
    tested = np.unique(features).tolist()
    counts = source.reduce(functools.partial(_rows_by_category, schema, tested), _added) if tested else []
    for feature, own in zip(tested, counts, strict=True):
        is_kept[features == feature] = own[codes[features == feature]] >= MIN_KEY_ROWS
    if is_kept.all():
        return model
    sizes = np.bincount(owners[is_kept], minlength=len(nodes.feature))
    nodes = nodes._replace(
        set_start=np.where(sizes, np.cumsum(sizes) - sizes, 0), set_size=sizes.astype(np.int32)
    )
    return model.with_ensemble(replace(ensemble, nodes=nodes, categories=codes[is_kept]))


def _rows_by_category(schema: Schema, features: list[int], batch: Batch) -> list[np.ndarray]:
    columns = (batch.features.column(schema.features[feature].column) for feature in features)
    return [
        np.bincount(codes[codes >= 0].astype(np.int64), minlength=size)
        for codes, size in zip(columns, schema.category_counts[features], strict=True)
    ]


def _added(one: list[np.ndarray], other: list[np.ndarray]) -> list[np.ndarray]:
    return list(map(np.add, one, other))
