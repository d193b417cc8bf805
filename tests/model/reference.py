"""The definition of a prediction, in plain Python, for the engines and the learners to be checked against."""

import math

from sapwood.model.trees.ensemble import LEAF


def goes_left(ensemble, node, features):
    nodes = ensemble.nodes
    value = features[nodes.feature[node]]
    if math.isnan(value):
        return bool(nodes.missing_left[node])
    if math.isnan(nodes.threshold[node]):
        return value in ensemble.left_categories(node).tolist()
    return bool(value <= nodes.threshold[node])


def leaves_of(ensemble, features):
    """The leaf that a row reaches in each tree, counted from the tree's root."""
    leaves = []
    for root in ensemble.trees.root.tolist():
        node = root
        while ensemble.nodes.feature[node] != LEAF:
            node = root + int(ensemble.nodes.left[node]) + (not goes_left(ensemble, node, features))
        leaves.append(node - root)
    return leaves


def scores_of(ensemble, leaves):
    scores, votes = ensemble.base.copy(), []
    for leaf, root, weight, output, width in zip(leaves, *ensemble.trees, strict=True):
        start = ensemble.nodes.value_start[root + leaf]
        votes.append((ensemble.values[start], weight))
        scores[output : output + width] += weight * ensemble.values[start : start + width]
    if ensemble.combine == "sum":
        return scores
    half = sum(weight for _, weight in votes) / 2
    reach_half = (value for value, _ in votes if sum(w for other, w in votes if other <= value) >= half)
    return ensemble.base + min(reach_half)
