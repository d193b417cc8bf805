"""CatBoost's JSON format."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sapwood.converters.sample import Sample
from sapwood.converters.source import SourceModel, numbered_classes, refusal
from sapwood.converters.trees import SourceTree, float32_at_most
from sapwood.model.checks import require
from sapwood.model.trees.ensemble import Link
from sapwood.table.city_hash import OTHER_HASH, hash_name, hash_name_of, hash_names_of
from sapwood.table.columns import spelled

_NAME = "CatBoost"
_LINKS: dict[str, Link] = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal"), "logistic"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    "MultiClass": "softmax",
}
_SEVERAL_NUMBERS = ("MultiRMSE", "MultiRMSEWithMissingValues", "MultiQuantile")
_MAX_NODES = 2**25
_EMPTY = hash_name_of("")


def from_object(model: Any, data: Sample | None) -> SourceModel:
    with tempfile.TemporaryDirectory(prefix="sapwood-") as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json")
        source = from_json(json.loads(path.read_bytes()), data)
    # Only a CatBoostRegressor takes the exponential, and only a CatBoostClassifier gives probabilities.
    if not {kind.__name__ for kind in type(model).__mro__} & {"CatBoostRegressor", "CatBoostClassifier"}:
        source.answers_scores, source.link = True, "identity" if source.link == "exp" else source.link
    return source


def from_json(document: dict[str, Any], data: Sample | None) -> SourceModel:
    features, info = document["features_info"], document.get("model_info", {})
    if features.get("ctrs"):
        advice = "Train it with one_hot_max_size at least as large as any column's number of categories."
        raise refusal(_NAME, "counters of categories (CTRs)", advice)
    if features.get("text_features") or features.get("embedding_features"):
        raise refusal(_NAME, "text or embedding features")
    if float(info.get("binclass_probability_threshold", 0.5)) != 0.5:
        raise refusal(_NAME, "a probability threshold other than 0.5")
    loss = _loss(info)
    numbers, labels = features.get("float_features", []), features.get("categorical_features", [])
    columns = sorted(numbers + labels, key=lambda own: own["flat_feature_index"])
    require([own["flat_feature_index"] for own in columns] == list(range(len(columns))), "a column is absent")
    names = _names([own.get("feature_id", "") for own in columns])

    splits, oblivious = _CatBoostSplits(numbers, labels), document.get("oblivious_trees", [])
    if sum(2 << len(own["splits"] or ()) for own in oblivious) > _MAX_NODES:
        raise refusal(_NAME, f"trees of over {_MAX_NODES:,} nodes in all")
    trees = [*map(splits.oblivious_tree, oblivious), *map(splits.nested_tree, document.get("trees", []))]
    require(trees, "it has no trees")
    scale, bias = document.get("scale_and_bias", (1, 0))
    for tree in trees:
        tree.scale = scale
    n_scores, link = trees[0].values.shape[1], _LINKS.get(loss, "identity")
    if n_scores > 1 and link != "softmax" and loss not in _SEVERAL_NUMBERS:
        raise refusal(_NAME, f"the loss {loss!r}")
    classes, known = numbered_classes(link, n_scores), info.get("class_params", {})
    if classes and known.get("class_to_label"):
        codes, class_names = list(map(int, known["class_to_label"])), known.get("class_names")
        classes = [
            [class_names[code] for code in codes]
            if len(class_names or ()) > max(codes)
            else class_names or codes
        ]
    categories, hashed = _categories(features, data, names, len(columns))
    return SourceModel(
        _NAME,
        trees,
        np.broadcast_to(bias or 0, n_scores),
        len(columns),
        names,
        link,
        classes,
        categories,
        hashed=hashed,
        # It takes no missing category, so users fill them with empty text.
        gaps={column: _EMPTY if column in hashed else "" for column in categories},
        array_holds="labels",
    )


def _loss(info: dict[str, Any]) -> str:
    """A sum of models holds its loss as text, and none if the models differ in it."""
    loss = info.get("params", {}).get("loss_function") or info.get("loss_function") or {"type": "unknown"}
    return str((json.loads(loss) if isinstance(loss, str) else loss)["type"])


def _names(names: list[str]) -> list[str] | None:
    return None if not all(names) or names == list(map(str, range(len(names)))) else names


def _categories(
    features: dict[str, Any], data: Sample | None, names: list[str] | None, n_columns: int
) -> tuple[dict[int, Sequence[Any]], frozenset[int]]:
    """Each column's categories, the tested ones first; and the columns with one known only by its hash."""
    # A file saved with a pool names its hashes, but does not say which column each belongs to.
    named = {hash_name(own["hash"]): own["value"] for own in features.get("cat_features_hash") or ()}
    positions = None if data is None else data.positions(names, n_columns)
    found: dict[int, Sequence[Any]] = {}
    hashed = set()
    for own in features.get("categorical_features", ()):
        column, tested = own["flat_feature_index"], list(map(hash_name, own.get("values") or ()))
        known = named if tested else {}
        if data is not None and positions is not None:
            known = {name: known[name] for name in tested if name in known}
            for level in data.levels(positions[column]):
                first, *others = hash_names_of(spelled(level))
                known[first if first in tested else next((own for own in others if own in tested), first)] = (
                    level
                )
        with_empty = known | {_EMPTY: ""} if known else {}
        if with_empty.keys() >= set(tested):
            found[column] = [with_empty[name] for name in dict.fromkeys([*tested, *known])]
        elif hash_name_of(OTHER_HASH) in tested:  # which would be taken for the name of all the others
            raise refusal(_NAME, f"a category {OTHER_HASH!r}", "Pass the training table as data.")
        else:
            found[column] = [*(spelled(known.get(name, name)) or name for name in tested), OTHER_HASH]
            hashed.add(column)
    return found, frozenset(hashed)


class _CatBoostSplits:
    """A row goes right where its number is above the border, or its category is the split's."""

    def __init__(self, numbers: list[dict[str, Any]], labels: list[dict[str, Any]]) -> None:
        self._numbers, self._labels = (
            {own["feature_index"]: own for own in kind} for kind in (numbers, labels)
        )

    def oblivious_tree(self, tree: dict[str, Any]) -> SourceTree:
        """The first split gives the lowest bit of a leaf's number, so the last one is the root."""
        splits = (tree["splits"] or [])[::-1]
        n_splits = 2 ** len(splits) - 1
        tests = np.repeat(np.arange(len(splits) + 1), 2 ** np.arange(len(splits) + 1))
        left = np.append(2 * np.arange(n_splits) + 1, np.full(n_splits + 1, -1))
        values = np.pad(np.reshape(tree["leaf_values"], (n_splits + 1, -1)), ((n_splits, 0), (0, 0)))
        weight = np.append(np.zeros(n_splits), tree.get("leaf_weights") or np.ones(n_splits + 1))
        return self._tree([*splits, None], tests, left, values, weight)

    def nested_tree(self, root: dict[str, Any]) -> SourceTree:
        nodes, left = [root], []
        for node in nodes:
            left.append(len(nodes) if "split" in node else -1)
            nodes += [node["left"], node["right"]] if "split" in node else []
        values = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
        values[np.array(left) < 0] = [np.ravel(node["value"]) for node in nodes if "split" not in node]
        splits, weight = (
            [node.get("split") for node in nodes],
            np.array([node.get("weight", 1) for node in nodes]),
        )
        return self._tree(splits, np.arange(len(nodes)), np.array(left), values, weight)

    def _tree(
        self, splits: list[Any], tests: np.ndarray, left: np.ndarray, values: np.ndarray, weight: np.ndarray
    ) -> SourceTree:
        """`tests` gives each node's position in `splits`."""
        column, border, missing_left, code = (
            np.array(own)[tests] for own in zip(*map(self._test, splits), strict=True)
        )
        sets = {node: [code[node]] for node in np.flatnonzero(code >= 0).tolist()}
        threshold = float32_at_most(border.astype(np.float32))
        tree = SourceTree(
            column, threshold, left, left + 1, missing_left, values, weight, weight.round(), None, sets
        )
        tree.swap_children(list(sets))
        return tree

    def _test(self, split: dict[str, Any] | None) -> tuple[int, float, bool, int]:
        """The column, the border, whether missing values go left, and the category's code or -1."""
        if split is None:
            return 0, 0.0, False, -1
        if split["split_type"] == "FloatFeature":
            own = self._numbers[split["float_feature_index"]]
            is_highest = own.get("has_nans") and own.get("nan_value_treatment") == "AsTrue"
            return own["flat_feature_index"], split["border"], not is_highest, -1
        if split["split_type"] != "OneHotFeature":
            raise refusal(_NAME, f"splits of the type {split['split_type']!r}")
        own = self._labels[split["cat_feature_index"]]
        return own["flat_feature_index"], 0.0, True, own["values"].index(split["value"])
