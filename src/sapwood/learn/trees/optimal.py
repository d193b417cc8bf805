"""The optimal tree of a given depth: a greedy start, the search, and the result as a tree model."""

from dataclasses import replace

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.grow.exact.grower import MAX_LOSS_UNIT, CartParams, ExactTree
from sapwood.grow.optimal.orderings import make_orderings, make_task
from sapwood.grow.optimal.search import Subtree, TreeSearch
from sapwood.grow.optimal.stumps import MAX_ENUMERATED
from sapwood.learn.trees.cart import class_counts, fit_tree, row_weights
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, make_nodes, make_trees
from sapwood.runtime.errors import DataError, SettingError, warn
from sapwood.table.bins import midpoints

_MAX_DEPTH = 10
_MAX_CELLS = 50_000_000


def check_optimal_params(dataset: Dataset, params: CartParams, cross_validates: bool) -> None:
    """Refuse what the search cannot honour, and name it."""
    if params.max_depth is None or params.max_depth > _MAX_DEPTH:
        raise SettingError(
            f'splitter="optimal" needs a max_depth from 1 to {_MAX_DEPTH}, such as 3, not {params.max_depth}.'
        )
    is_given = {
        f'criterion="{params.criterion}"': params.criterion in ("absolute_error", "poisson"),
        'ccp_alpha="cv"': cross_validates,
        'categorical_split="multiway"': params.multiway,
        "min_samples_split": params.min_samples_split > 2 * params.min_samples_leaf,
        "min_weight_fraction_leaf": params.min_weight_fraction_leaf,
        "min_impurity_decrease": params.min_impurity_decrease,
        "max_leaf_nodes": params.max_leaf_nodes,
        "max_features": params.max_features not in (None, len(dataset.schema.features)),
        "monotonic_cst": dataset.monotonic.any(),
        "several targets": len(dataset.targets) > 1,
    }
    for name in filter(is_given.get, is_given):
        raise SettingError(
            f'splitter="optimal" does not take {name}. Its size is set by max_depth, min_samples_leaf '
            "and a number for ccp_alpha."
        )


def fit_optimal_tree(
    dataset: Dataset, params: CartParams, time_limit: float, n_threads: int
) -> tuple[ExactTree, bool]:
    """The tree of least `loss + ccp_alpha * leaves` found in time, and whether it is proven the best."""
    n_classes, schema = sum(class_counts(dataset)), dataset.schema
    n_cells = max(dataset.n_rows * len(schema.features), schema.category_counts.max(initial=0) * n_classes)
    if n_cells > _MAX_CELLS:
        raise DataError(
            f"The optimal splitter would need {n_cells:,} cells (rows x features, or categories x classes); "
            f"the limit is {_MAX_CELLS:,}. Use fewer rows or columns."
        )
    greedy = fit_tree(dataset, replace(params, ccp_alpha=0.0), 0, n_threads)
    if not schema.features:
        return greedy, True
    block = dataset.features.block()
    task = make_task(dataset.y[:, 0], row_weights(dataset), n_classes, params.ccp_alpha)
    search = TreeSearch(task, make_orderings(task, block, schema.is_category, n_threads), n_threads)

    def pruned_subtree(node: int) -> Subtree:
        nodes = greedy.tree.nodes
        leaf = search.leaf(greedy.rows[greedy.starts[node] :][: nodes.rows[node]])
        if nodes.feature[node] == LEAF:
            return leaf
        split = search.join(
            nodes.feature[node], *(pruned_subtree(nodes.left[node] + side) for side in (0, 1))
        )
        return split if split.cost < leaf.cost - task.tolerance else leaf

    best = search.improve(
        pruned_subtree(0), params.max_depth or _MAX_DEPTH, params.min_samples_leaf, time_limit
    )
    if search.timed_out:
        widest = int(schema.category_counts.argmax())
        count, advice = schema.category_counts[widest], ""
        if count > MAX_ENUMERATED:
            name = schema.feature_name(widest)
            advice = (
                f" Column {name!r} has {count:,} categories, whose sets may be too many to try in any time."
            )
        warn(
            f"The search reached time_limit={time_limit:.3g} s, so the tree is the best found and is not "
            f"proven optimal. Allow more time, or lower max_depth.{advice}",
            kind="search_timed_out",
        )
    elif not search.is_exact:
        warn(
            "The tree is not proven optimal: with min_samples_leaf above 1, not every set of "
            f"over {MAX_ENUMERATED} categories is tried.",
            kind="categories_not_enumerated",
        )
    return _as_exact_tree(best, dataset, block, params), search.is_exact


def _as_exact_tree(root: Subtree, dataset: Dataset, block: np.ndarray, params: CartParams) -> ExactTree:
    """The search knows each node's rows. Its test, values and gain follow from them, as in a greedy tree."""
    weight, subtrees = row_weights(dataset), [root]
    n_nodes = 2 ** (1 + (params.max_depth or _MAX_DEPTH))
    nodes, neighbours, starts = make_nodes(n_nodes), np.zeros((n_nodes, 2)), np.zeros(n_nodes, np.int64)
    rows = np.empty(dataset.n_rows, np.uint32)
    categories: list[int] = []
    for node, subtree in enumerate(subtrees):
        nodes.feature[node], nodes.rows[node] = subtree.feature, len(subtree.rows)
        nodes.weight[node] = weight[np.sort(subtree.rows)].sum()
        if not subtree.children:
            rows[starts[node] :][: len(subtree.rows)] = np.sort(subtree.rows)
            continue
        values, is_category = block[subtree.feature], dataset.schema.is_category[subtree.feature]
        # The lighter set goes left, so that unseen categories follow the heavier. Lower values go left.
        left, right = sorted(
            subtree.children,
            key=lambda child: weight[child.rows].sum() if is_category else _position(values[child.rows]),
        )
        present = [own[~np.isnan(own)] for own in (values[left.rows], values[right.rows])]
        nodes.missing_left[node] = len(present[0]) < len(left.rows)
        if is_category:
            codes = np.unique(present[0]).tolist()
            nodes.threshold[node], nodes.set_size[node] = np.nan, len(codes)
            nodes.set_start[node] = len(categories) if codes else 0
            categories += codes
        elif len(present[1]):
            neighbours[node] = present[0].max(), present[1].min()
            nodes.threshold[node] = midpoints(*neighbours[node])
            if sum(map(len, present)) == len(subtree.rows):
                nodes.missing_left[node] = weight[left.rows].sum() > weight[right.rows].sum()
        else:
            nodes.threshold[node] = np.inf
        nodes.left[node] = len(subtrees)
        starts[len(subtrees) :][:2] = starts[node], starts[node] + len(left.rows)
        subtrees += [left, right]
    nodes = type(nodes)(*(field[: len(subtrees)] for field in nodes))
    means, losses = map(
        np.array, zip(*(_summary(dataset, own.rows, params) for own in subtrees), strict=True)
    )
    splits, width = np.flatnonzero(nodes.feature != LEAF), means.shape[1]
    nodes.gain[splits] = (losses[splits] - losses[nodes.left[splits]] - losses[nodes.left[splits] + 1]).clip(
        0
    )
    nodes.value_start[:] = width * np.arange(len(subtrees))
    trees = make_trees(np.zeros(1), 1.0, 0, width)
    tree = TreeEnsemble(nodes, trees, np.array(categories, np.int32), means.ravel(), np.zeros(width))
    return ExactTree(tree, neighbours[: len(subtrees)], rows, starts[: len(subtrees)])


def _position(values: np.ndarray) -> tuple[bool, float]:
    """Sorts the sides of a threshold: by their lowest values, and a side of only missing values last."""
    lowest = np.fmin.reduce(values)
    return bool(np.isnan(lowest)), lowest


def _summary(dataset: Dataset, rows: np.ndarray, params: CartParams) -> tuple[np.ndarray, float]:
    """A node's class shares or mean, and its impurity times its share of all the weight."""
    rows, all_weights = np.sort(rows), row_weights(dataset)
    y, weight = dataset.y[rows, 0], all_weights[rows]
    share = weight.sum() / all_weights.sum()
    if n_classes := sum(class_counts(dataset)):
        totals = np.bincount(y, weight, n_classes)
        shares = totals / totals.sum()
        terms = 1 - shares if params.criterion == "gini" else -np.log2(np.where(shares > 0, shares, 1))
        return shares, share * (shares @ terms)
    unit = float(np.ldexp(0.5, np.frexp(np.abs(dataset.y).max())[1]))
    mean = y[0] / unit + np.average(y / unit - y[0] / unit, weights=weight)
    loss_unit = min(max(unit * unit, 1 / MAX_LOSS_UNIT), MAX_LOSS_UNIT)
    return np.array([mean * unit]), share * np.average((y / unit - mean) ** 2, weights=weight) * loss_unit
