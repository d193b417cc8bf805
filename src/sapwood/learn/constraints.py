"""Whether the features that a user lists, and trees that are already grown, keep the constraints."""

from collections.abc import Sequence

import numpy as np

from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble
from sapwood.runtime.errors import SettingError, listed
from sapwood.table.schema import Feature, Schema

_ROUNDING = 1e-9  # as a share of the largest leaf


def check_features(schema: Schema, features: Sequence[Feature], monotonic: np.ndarray) -> None:
    """Trees give a feature the direction of its first column, which only sums and differences pass on."""
    for feature in features:
        is_sum = not feature.is_keyed and set(feature.recipe[1::2]) <= {"+", "-"}
        for at in feature.columns[is_sum:]:
            if monotonic[at]:
                raise SettingError(
                    f"monotonic_cst could not hold for {schema.columns[at].name!r}, since one of the "
                    "column_pairs reads it; leave that one out."
                )


def check_kept(model: FittedModel, monotonic: np.ndarray, interactions: Sequence[Sequence[int]] = ()) -> None:
    """Refuse a constraint that further trees could not restore."""
    names, advice = [column.name for column in model.schema.columns], "fit afresh, with warm_start=False."
    if monotonic.any() and (broken := _not_monotone(model, monotonic)):
        columns = listed(names[at] for at in sorted(broken))
        raise SettingError(f"The trees already fitted do not keep monotonic_cst for {columns}; {advice}")
    groups = list(map(frozenset, interactions))
    for path in _paths(model) if groups else ():
        if not any(path <= group for group in groups):
            columns = listed(names[at] for at in sorted(path))
            raise SettingError(
                f"The trees already fitted combine {columns}, against interaction_cst; {advice}"
            )


def _not_monotone(model: FittedModel, monotonic: np.ndarray) -> set[int]:
    """The constrained columns that have derived features, or a split whose sides overlap the wrong way."""
    schema, ensemble = model.schema, model.ensemble
    derived = (own for own in schema.features if own.operation not in ("value", "rank"))
    broken = {at for own in derived for at in own.columns if monotonic[at]}
    nodes, left = ensemble.nodes, _left_children(ensemble)
    is_leaf, width = nodes.feature == LEAF, ensemble.trees.width[ensemble.tree_of_node]
    lowest = np.zeros(len(left))
    lowest[is_leaf] = ensemble.values[(nodes.value_start + width - 1)[is_leaf]]  # of classes, the second's
    highest, levels = lowest.copy(), [ensemble.trees.root]
    while len(splits := levels[-1][~is_leaf[levels[-1]]]):
        levels[-1:] = [splits, np.concatenate([left[splits], left[splits] + 1])]
    for splits in reversed(levels[:-1]):
        lowest[splits] = np.minimum(lowest[left[splits]], lowest[left[splits] + 1])
        highest[splits] = np.maximum(highest[left[splits]], highest[left[splits] + 1])
    columns, first = schema.feature_columns[nodes.feature[~is_leaf]], left[~is_leaf]
    directions = monotonic[columns]
    overlaps = highest[first + (directions < 0)] - lowest[first + (directions > 0)]
    is_wrong = (directions != 0) & (overlaps > _ROUNDING * np.abs(ensemble.values).max(initial=0))
    return broken | set(columns[is_wrong].tolist())


def _paths(model: FittedModel) -> set[frozenset[int]]:
    """The sets of columns that are tested together on the way to a leaf."""
    ensemble, features = model.ensemble, model.schema.features
    above = dict.fromkeys(ensemble.trees.root.tolist(), frozenset[int]())
    for node, (feature, left) in enumerate(
        zip(ensemble.nodes.feature.tolist(), _left_children(ensemble).tolist(), strict=True)
    ):
        if feature != LEAF:
            above[left] = above[left + 1] = above.pop(node) | set(features[feature].columns)
    return set(above.values())


def _left_children(ensemble: TreeEnsemble) -> np.ndarray:
    return np.asarray(ensemble.nodes.left + ensemble.trees.root[ensemble.tree_of_node])
