"""LightGBM's text format, and the JSON of its `dump_model`."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sapwood.converters.sample import Sample
from sapwood.converters.source import SourceModel, numbered_classes, refusal
from sapwood.converters.trees import SourceTree, set_bits
from sapwood.model.checks import require
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.errors import ConversionError
from sapwood.table.columns import spelled

_NAME = "LightGBM"
_RAW = "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg custom"
_LINKS: dict[str, Link] = {
    **dict.fromkeys(_RAW.split(), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy"), "logistic"),
    "multiclass": "softmax",
}
_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0
_BY_CATEGORY, _DEFAULT_LEFT = 1, 2  # bits of a decision type; the next two say what is missing
_MISSING = {"None": 0, "Zero": 1, "NaN": 2}

# What training saw of a column: category codes, the range of a number, or nothing for a constant.
_Seen = list[int] | tuple[float, float] | None


def from_object(model: Any, data: Sample | None) -> SourceModel:
    return from_text(getattr(model, "booster_", model).model_to_string(), data)  # up to the best iteration


def from_text(text: str, data: Sample | None) -> SourceModel:
    body, end, rest = text.replace("\r\n", "\n").partition("\nend of trees")
    require(end, "it is cut short")
    header, *blocks = (
        dict(line.partition("=")[::2] for line in block.split("\n")) for block in body.split("\nTree=")
    )
    seen: list[_Seen] = []
    for info in header["feature_infos"].split(" "):
        parts = info.strip("[]").split(":")
        is_range = info.startswith("[")
        seen.append(
            None
            if info == "none"
            else (float(parts[0]), float(parts[1]))
            if is_range
            else list(map(int, parts))
        )
    if declared := re.search(r"^\[categorical_feature: ([\d,]+)\]", rest, re.MULTILINE):
        for column in map(int, declared[1].split(",")):
            seen[column] = seen[column] or []
    labels = re.search(r"^pandas_categorical:(.*)", rest, re.MULTILINE)
    facts = header | {
        "average_output": "average_output" in header,
        "feature_names": header["feature_names"].split(" "),
        "pandas_categorical": labels and json.loads(labels[1]),
    }
    return _model(facts, seen, list(map(_tree_from_text, blocks)), data)


def from_json(document: dict[str, Any], data: Sample | None) -> SourceModel:
    infos = map(document["feature_infos"].get, document["feature_names"])
    seen = [info and (info["values"] or (info["min_value"], info["max_value"])) for info in infos]
    return _model(
        document, seen, [_tree_from_json(own["tree_structure"]) for own in document["tree_info"]], data
    )


def _model(
    facts: dict[str, Any], seen: list[_Seen], trees: list[SourceTree], data: Sample | None
) -> SourceModel:
    objective, *options = facts.get("objective", "custom").split()
    if objective not in _LINKS or "sqrt" in options:
        raise refusal(_NAME, "reg_sqrt" if "sqrt" in options else f"the objective {objective!r}")
    n_scores, link = int(facts["num_tree_per_iteration"]), _LINKS[objective]
    require(0 < n_scores <= max(len(trees), 1), "its trees do not match its classes")
    scale = next((float(own.removeprefix("sigmoid:")) for own in options if own.startswith("sigmoid:")), 1.0)
    for index, tree in enumerate(trees):
        tree.output, tree.scale = (
            index % n_scores,
            scale / (len(trees) // n_scores if facts["average_output"] else 1),
        )
    names = facts["feature_names"]
    names = None if names == [f"Column_{at}" for at in range(len(names))] else names

    # What training saw is only of the last table, for a model that was trained further or refitted.
    tested = _tested_codes(trees)
    by_order = {column for tree in trees for column in _tested_by_order(tree)}
    if by_order & tested.keys():
        raise refusal(_NAME, "a column that is a category in some trees and a number in others")
    for column, codes in tested.items():
        seen[column] = sorted(codes.union(own if isinstance(own := seen[column], list) else ()))
    for column in by_order:
        seen[column] = None if isinstance(seen[column], list) else seen[column]

    labels = facts.get("pandas_categorical") or []
    labelled = dict(zip(_labelled(labels, seen, names, data), labels, strict=True))
    ordered = frozenset(own for own in labelled if own in by_order or isinstance(seen[own], tuple))
    # In a column of whole numbers, each number is LightGBM's code.
    plain = {
        at: sorted(set(own) - {-1})
        for at, own in enumerate(seen)
        if isinstance(own, list) and at not in labelled
    }
    positions = {column: {value: code for code, value in enumerate(own)} for column, own in plain.items()}
    for tree in trees:
        tree.left_sets = {
            node: [new[value] for value in values] if (new := positions.get(tree.column[node])) else values
            for node, values in tree.left_sets.items()
        }
    classes = numbered_classes(link, n_scores)
    return SourceModel(
        _NAME,
        trees,
        np.zeros(n_scores),
        len(seen),
        names,
        link,
        classes,
        labelled | plain,
        ordered,
        underscored=True,
        labelled=frozenset(labelled),
    )


def _tested_codes(trees: list[SourceTree]) -> dict[int, set[int]]:
    tested: dict[int, set[int]] = {}
    for tree in trees:
        for node, codes in tree.left_sets.items():
            tested.setdefault(int(tree.column[node]), set()).update(codes)
    return tested


def _tested_by_order(tree: SourceTree) -> list[int]:
    is_by_order = tree.left >= 0
    is_by_order[list(tree.left_sets)] = False
    return list(tree.column[is_by_order].tolist())


def _labelled(
    labels: list[Any], seen: list[_Seen], names: list[str] | None, data: Sample | None
) -> list[int]:
    """The columns that were pandas categories. The model lists their labels in order, but not the columns.

    An ordered category, or one that `categorical_feature` left out, is a number to LightGBM, and a column
    of plain codes may be a category. The strictest test that every list passes must leave only one choice.
    """

    def fits(column: int, at: int) -> bool:
        own = seen[column]
        return own is None or all(code in range(-1, len(labels[at])) for code in own)

    def is_usual(column: int, at: int) -> bool:
        return fits(column, at) and (is_numeric[at] or isinstance(seen[column], list))

    def is_likely(column: int, at: int) -> bool:
        codes = [code for code in seen[column] or () if code >= 0]
        spans = bool(codes) and (min(codes), max(codes)) == (0, len(labels[at]) - 1)
        return is_usual(column, at) and (spans or not is_numeric[at])

    def first_passing(
        test: Callable[[int, int], bool], columns: Sequence[int], lists: Sequence[int]
    ) -> list[int | None]:
        unused = iter(columns)
        return [next((column for column in unused if test(column, at)), None) for at in lists]

    # Text on the wrong column stops every prediction, but numbers there would silently change them.
    is_numeric = [own != list(range(len(own))) and all(map(_is_numeral, own)) for own in labels]
    tests: list[Callable[[int, int], bool]] = [is_likely, is_usual, fits]
    if data is not None and labels:
        positions = data.positions(names, len(seen), underscored=True)
        spellings = [set(map(spelled, own)) for own in labels]

        def holds(column: int, at: int) -> bool:
            levels = data.levels(positions[column])
            return 2 * sum(spelled(level) in spellings[at] for level in levels) > len(levels)

        def with_data(test: Callable[[int, int], bool]) -> Callable[[int, int], bool]:
            return lambda column, at: test(column, at) and holds(column, at)

        declared = [at for at, position in enumerate(positions) if data.declared(position) is not None]
        if len(declared) == len(labels) and all(map(holds, declared, range(len(labels)))):
            return declared
        tests = [*map(with_data, tests), *tests]
    columns, lists = range(len(seen)), range(len(labels))
    for test in tests:
        if None not in (found := first_passing(test, columns, lists)):
            if found == first_passing(test, columns[::-1], lists[::-1])[::-1]:
                return [column for column in found if column is not None]
            break
    remedy = "some rows of the training table" if data is None else "in Python, the pandas frame itself"
    raise ConversionError(
        f"This LightGBM model does not say which of its columns were pandas categories; "
        f"pass {remedy} as data."
    )


def _is_numeral(label: Any) -> bool:
    return not isinstance(label, str) or bool(re.fullmatch(r"[-+]?[0-9.]+", label))


def _tree_from_text(block: dict[str, str]) -> SourceTree:
    if block.get("is_linear", "0") != "0":
        raise refusal(_NAME, "linear leaves (linear_tree=True)")

    def numbers(key: str, dtype: type = np.float64) -> np.ndarray:
        return np.array(block.get(key, "").split(), dtype)

    values, counts = numbers("leaf_value"), numbers("leaf_count")
    n_splits = len(values) - 1

    def of_splits(key: str, dtype: type = np.int64) -> np.ndarray:
        return np.append(numbers(key, dtype), np.zeros(n_splits + 1, dtype))

    # Leaves are numbered -1, -2, ...; here they follow the splits.
    left, right = (
        np.append(np.where(own < 0, n_splits + ~own, own), np.full(n_splits + 1, -1))
        for own in (numbers("left_child", np.int64), numbers("right_child", np.int64))
    )
    kinds, thresholds = of_splits("decision_type"), of_splits("threshold", np.float64)
    bounds, words = numbers("cat_boundaries", np.int64), numbers("cat_threshold", np.uint32)
    sets = {
        node: set_bits(words[bounds[int(thresholds[node])] : bounds[int(thresholds[node]) + 1]])
        for node in np.flatnonzero(kinds & _BY_CATEGORY).tolist()
    }
    rows = np.append(np.zeros(n_splits), counts if len(counts) else np.ones(n_splits + 1))
    thresholds, missing_left = _tests(thresholds, kinds)
    values, gain = np.append(np.zeros(n_splits), values), of_splits("split_gain", np.float64)
    return SourceTree(
        of_splits("split_feature"), thresholds, left, right, missing_left, values, rows, rows, gain, sets
    )


def _tree_from_json(root: dict[str, Any]) -> SourceTree:
    nodes, left, sets = [root], [], {}
    for index, node in enumerate(nodes):
        if "leaf_coeff" in node:
            raise refusal(_NAME, "linear leaves (linear_tree=True)")
        left.append(len(nodes) if "left_child" in node else -1)
        nodes += [node["left_child"], node["right_child"]] if "left_child" in node else []
        if node.get("decision_type") == "==":
            sets[index] = list(map(int, str(node.pop("threshold")).split("||")))

    def each(key: str, dtype: type = np.float64) -> np.ndarray:
        return np.array([node.get(key, 0) for node in nodes], dtype)

    missing = np.array([_MISSING[node.get("missing_type", "None")] for node in nodes])
    kinds = (
        np.isin(range(len(nodes)), list(sets)) | each("default_left", np.int64) * _DEFAULT_LEFT | missing << 2
    )
    thresholds, missing_left = _tests(each("threshold"), kinds)
    rows, lefts = each("leaf_count"), np.array(left)
    return SourceTree(
        each("split_feature", np.int64),
        thresholds,
        lefts,
        lefts + 1,
        missing_left,
        each("leaf_value"),
        rows,
        rows,
        each("split_gain"),
        sets,
    )


def _tests(thresholds: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The thresholds, and where missing values go left. A missing category always goes right."""
    by_order, default_left, missing = kinds & _BY_CATEGORY == 0, kinds & _DEFAULT_LEFT != 0, kinds >> 2 & 3
    zero_left = thresholds >= 0
    if (by_order & (missing == _MISSING["Zero"]) & (default_left != zero_left)).any():
        raise refusal(_NAME, "splits that treat zero as missing (zero_as_missing=True)")
    around_zero = np.where(zero_left, _ZERO, np.nextafter(-_ZERO, -1))
    missing_left = by_order & np.where(missing == _MISSING["NaN"], default_left, zero_left)
    return np.where(np.abs(thresholds) <= _ZERO, around_zero, thresholds), missing_left
