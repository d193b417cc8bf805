"""A tree model's nodes as a table."""

import numpy as np
import polars as pl

from sapwood.model.encoding_ranks import with_ranked_encodings
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, spans
from sapwood.table.columns import spelled
from sapwood.table.schema import Schema


def node_table(model: FittedModel) -> pl.DataFrame:
    model = with_ranked_encodings(model)
    ensemble, schema = model.ensemble, model.schema
    nodes, trees, tree = ensemble.nodes, ensemble.trees, ensemble.tree_of_node
    root, is_split = trees.root[tree], nodes.feature != LEAF
    splits, parent = np.flatnonzero(is_split), np.full(len(tree), -1)
    children = root[splits] + nodes.left[splits]
    parent[children] = parent[children + 1] = splits
    above, depth = np.where(parent < 0, root, parent), (parent >= 0).astype(np.int64)
    while (above != root).any():  # each pass doubles how far up a node has counted
        depth, above = depth + depth[above], above[above]

    def where(known: np.ndarray, values: np.ndarray | pl.Series) -> pl.Series:
        return pl.Series(values).gather(
            pl.Series(np.arange(len(known))).scatter(np.flatnonzero(~known), None)
        )

    names = pl.Series([*map(schema.feature_name, range(len(schema.features))), None], dtype=pl.String)
    origins = [schema.columns[own.column].origin * (own.operation == "value") for own in schema.features]
    categories = _left_categories(ensemble, schema)
    threshold = nodes.threshold + np.array([*origins, 0], np.float64)[nodes.feature]
    return pl.DataFrame(
        {
            "tree": tree,
            "output": trees.output[tree],
            "node": np.arange(len(tree)) - root,
            "depth": depth,
            "parent": where(parent >= 0, parent - root),
            "left": where(is_split, nodes.left.astype(np.int64)),
            "right": where(is_split, nodes.left.astype(np.int64) + 1),
            "feature": names.gather(nodes.feature % len(names)),
            "threshold": where(is_split & categories.is_null().to_numpy(), threshold),
            "categories": categories,
            "missing_left": where(is_split, nodes.missing_left),
            "gain": where(is_split, nodes.gain),
            "rows": nodes.rows,
            "weight": nodes.weight,
            "value": where(~is_split, _values(ensemble)),
        }
    )


def _left_categories(ensemble: TreeEnsemble, schema: Schema) -> pl.Series:
    nodes, lists = ensemble.nodes, []
    kinds = zip(schema.features, schema.is_category, strict=True)
    by_label = [at for at, (own, is_set) in enumerate(kinds) if is_set or own.operation == "rank"]
    tests = np.flatnonzero(np.isin(nodes.feature, by_label))
    for node in tests.tolist():
        feature = schema.features[nodes.feature[node]]
        codes = ensemble.left_categories(node)
        if feature.table is not None:
            order = np.argsort(feature.table, kind="stable")
            codes = order[feature.table[order] <= nodes.threshold[node]]
        lists.append([spelled(schema.columns[feature.column].categories[code]) for code in codes])
    positions = np.full(len(nodes.feature), len(tests))
    positions[tests] = np.arange(len(tests))
    return pl.Series([*lists, None], dtype=pl.List(pl.String)).gather(positions)


def _values(ensemble: TreeEnsemble) -> pl.Series:
    trees, tree, starts = ensemble.trees, ensemble.tree_of_node, ensemble.nodes.value_start
    weight = trees.weight[tree] if ensemble.combine == "sum" else np.ones(len(tree))
    if (trees.width == 1).all():
        return pl.Series(ensemble.values[starts] * weight)
    widths = trees.width[tree]
    values = np.zeros((len(tree), int(widths.max())))
    values[np.arange(values.shape[1]) < widths[:, None]] = ensemble.values[spans(starts, widths)]
    return pl.Series(values * weight[:, None]).arr.to_list()
