"""XGBoost's JSON format."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.converters.source import (
    SourceModel,
    is_categorical,
    levels_in,
    numbered_classes,
    positions_in,
    refusal,
)
from sapwood.converters.trees import SourceTree, float32_below
from sapwood.model.checks import require
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.errors import ConversionError, warn
from sapwood.runtime.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS
from sapwood.table.frames import RawTable

_NAME = "XGBoost"
_RAW = (
    "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror reg:absoluteerror "
    "reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map"
)
_LINKS: dict[str, Link] = {
    **dict.fromkeys(_RAW.split(), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logistic"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}


def from_object(model: Any, data: RawTable | None) -> SourceModel:
    is_wrapper = hasattr(model, "get_booster")
    if is_wrapper and model.missing is not None and not math.isnan(model.missing):
        raise refusal(
            _NAME, f"missing={model.missing!r}", "Convert its get_booster(), and give it NaN instead."
        )
    document = json.loads((model.get_booster() if is_wrapper else model).save_raw("json"))
    return from_json(document, data, is_wrapper)


def from_json(document: dict[str, Any], data: RawTable | None, is_wrapper: bool = False) -> SourceModel:
    learner = document["learner"]
    booster, sizes, objective = (
        learner["gradient_booster"],
        learner["learner_model_param"],
        learner["objective"]["name"],
    )
    if booster["name"] == "gblinear":
        raise refusal(_NAME, "the linear booster (gblinear)")
    if objective not in _LINKS:
        raise refusal(_NAME, f"the objective {objective!r}")
    link, n_targets, n_columns = _LINKS[objective], int(sizes.get("num_target", 1)), int(sizes["num_feature"])
    if link == "logistic" and n_targets > 1:
        raise refusal(_NAME, "several labels for each row")
    n_scores, forest = max(int(sizes["num_class"]), n_targets), booster.get("gbtree", booster)["model"]
    require(n_scores <= MAX_CLASSES and n_columns <= MAX_COLUMNS, "it has too many outputs or columns")
    base = np.array(sizes["base_score"].strip("[]").split(","), np.float32).astype(np.float64)
    with np.errstate(all="ignore"):  # it is stored as a prediction, except under the softmax
        base = np.log(base) if link == "exp" else np.log(base / (1 - base)) if link == "logistic" else base

    trees = list(map(_tree, forest["trees"][: _trees_in_use(learner, forest, n_scores, is_wrapper)]))
    scales = booster.get("weight_drop") or forest.get("weight_drop") or itertools.repeat(1.0)
    for tree, output, scale in zip(trees, forest["tree_info"], scales, strict=False):
        tree.output, tree.scale = output, float(np.float32(scale))
    names = learner.get("feature_names") or None
    names = None if names == list(map(str, range(n_columns))) else names
    categories = _categories(learner, forest, trees, data, names, n_columns)
    classes = numbered_classes(link, n_scores)
    return SourceModel(
        _NAME,
        trees,
        np.broadcast_to(base, n_scores),
        n_columns,
        names,
        link,
        classes,
        categories,
        dense_only=True,
    )


def _trees_in_use(learner: dict[str, Any], forest: dict[str, Any], n_scores: int, is_wrapper: bool) -> int:
    attributes, n_trees = learner.get("attributes", {}), len(forest["trees"])
    if "best_iteration" not in attributes:
        return n_trees
    n_rounds, starts = int(attributes["best_iteration"]) + 1, forest.get("iteration_indptr")
    per_round = n_scores * int(forest["gbtree_model_param"].get("num_parallel_tree", 1))
    count: int = starts[min(n_rounds, len(starts) - 1)] if starts else n_rounds * per_round
    if count < n_trees and not (is_wrapper or "scikit_learn" in attributes):
        warn(
            f"The model is converted up to its best iteration. XGBoost's Booster.predict uses every round, "
            f"so it agrees only with iteration_range=(0, {n_rounds}).",
            kind="best_iteration",
        )
    return count


def _tree(own: dict[str, Any]) -> SourceTree:
    left, right = np.array(own["left_children"], np.int64), np.array(own["right_children"], np.int64)
    values = conditions = np.array(own["split_conditions"], np.float32)
    if (width := int(own["tree_param"].get("size_leaf_vector", 1))) > 1:
        values = np.array(own.get("leaf_weights", own["base_weights"]), np.float32).reshape(-1, width)
        values = values[np.where(left < 0, right, 0)] if "leaf_weights" in own else values
    spans = zip(*(own.get(f"categories_{key}", ()) for key in ("nodes", "segments", "sizes")), strict=True)
    tree = SourceTree(
        np.array(own["split_indices"], np.int64),
        float32_below(conditions),
        left,
        right,
        np.array(own["default_left"], bool),
        values,
        np.array(own.get("sum_hessian") or np.ones(len(left))),
        gain=np.array(own["loss_changes"]) if own.get("loss_changes") else None,
        left_sets={
            node: own["categories"][start : start + size] for node, start, size in spans if left[node] >= 0
        },
    )
    tree.swap_children(list(tree.left_sets))  # XGBoost sends a set's members right
    return tree


def _categories(
    learner: dict[str, Any],
    forest: dict[str, Any],
    trees: list[SourceTree],
    data: RawTable | None,
    names: list[str] | None,
    n_columns: int,
) -> dict[int, Sequence[Any]]:
    """XGBoost stores a frame's categories from release 3.1. An array's category codes are its values."""
    n_codes = {at: 0 for at, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in trees:
        for node, codes in tree.left_sets.items():
            column = int(tree.column[node])
            n_codes[column] = max(n_codes.get(column, 0), max(codes, default=-1) + 1)
    stored = forest.get("cats", {}).get("enc")
    positions = None if data is None else positions_in(data, names, n_columns)
    found: dict[int, Sequence[Any]] = {}
    for column, count in n_codes.items():
        require(count <= MAX_CATEGORIES, "it has too many categories")
        given, is_labelled, name = None, False, repr(names[column] if names else column)
        if data is not None and positions is not None:
            given, is_labelled = (
                levels_in(data.column(positions[column])),
                is_categorical(data, positions[column]),
            )
        if stored:
            found[column] = _stored_levels(stored[column], given, name)
        elif not is_labelled and (given is not None or names is None):
            highest = max(
                (int(level) for level in given or () if 0 <= float(level) < MAX_CATEGORIES), default=0
            )
            found[column] = range(max(count, highest + 1))
        elif (
            data is not None
            and positions is not None
            and getattr(data.column(positions[column]), "is_declared", False)
        ):
            found[column] = given or ()
        else:
            raise ConversionError(
                f"This XGBoost model does not record the categories of column {name}; "
                "in Python, pass the pandas frame that it was trained on as data."
            )
    return found


def _stored_levels(stored: dict[str, Any], given: list[Any] | None, name: str) -> list[Any]:
    if "offsets" not in stored:
        return list(stored["values"])
    text, offsets = np.array(stored["values"], np.int64).astype(np.uint8).tobytes(), stored["offsets"]
    if text.isascii():
        return [text[start:stop].decode() for start, stop in itertools.pairwise(offsets)]
    # XGBoost 3.2 counts letters where it means bytes, and so cuts other text short.
    for levels in (list(map(str, given or ())), sorted(map(str, given or ()))):
        if len(levels) == len(offsets) - 1 and "".join(levels).encode().startswith(text):
            return levels
    raise ConversionError(
        f"XGBoost does not store categories outside ASCII whole, and column {name} has some; "
        "pass the table that the model was trained on as data."
    )
