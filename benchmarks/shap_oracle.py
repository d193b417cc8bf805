"""Sapwood's trees in the shap package, for the benchmark and the tests to compare with."""

from typing import Any

import numpy as np
import shap

from sapwood.model.trees.ensemble import LEAF, TreeEnsemble


def for_shap(ensemble: TreeEnsemble) -> Any:
    """For an ensemble of one output whose tests are all of numbers."""
    trees = []
    for tree in (ensemble.select(at, at + 1) for at in range(ensemble.n_trees)):
        nodes, is_leaf = tree.nodes, tree.nodes.feature == LEAF
        trees.append(
            {
                "children_left": np.where(is_leaf, -1, nodes.left),
                "children_right": np.where(is_leaf, -1, nodes.left + 1),
                "children_default": np.where(is_leaf, -1, nodes.left + ~nodes.missing_left),
                "features": nodes.feature,
                "thresholds": nodes.threshold,
                "values": tree.values[nodes.value_start, None] * tree.trees.weight,
                "node_sample_weight": nodes.weight,
            }
        )
    return shap.TreeExplainer({"trees": trees})
