"""XGBoost's JSON format."""

import functools
import itertools
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.converters.sample import Sample
from sapwood.converters.source import SourceModel, numbered_classes, refusal
from sapwood.converters.trees import SourceTree, float32_below
from sapwood.model.checks import require
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.errors import ConversionError, warn
from sapwood.runtime.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS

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


class _Given(NamedTuple):
    """What the user's `data` shows of a column."""

    levels: list[Any]
    declared: list[Any] | None


def from_object(model: Any, data: Sample | None) -> SourceModel:
    is_wrapper = hasattr(model, "get_booster")
    if is_wrapper and model.missing is not None and not math.isnan(model.missing):
        raise refusal(
            _NAME, f"missing={model.missing!r}", "Convert its get_booster(), and give it NaN instead."
        )
    document = json.loads((model.get_booster() if is_wrapper else model).save_raw("json"))
    source = from_json(document, data, is_wrapper, is_checked=data is not None and data.is_pandas)
    if not is_wrapper:
        rounds = (0, int(model.attr("best_iteration") or -1) + 1)
        source.answers_scores = True
        source.answer = functools.partial(
            model.inplace_predict, iteration_range=rounds, predict_type="margin", validate_features=False
        )
    elif hasattr(model, "predict_proba"):
        source.answer = functools.partial(model.predict_proba, validate_features=False)
    else:
        source.answer = functools.partial(model.predict, validate_features=False)
    return source


def from_json(
    document: dict[str, Any], data: Sample | None, is_wrapper: bool = False, is_checked: bool = False
) -> SourceModel:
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
    is_recent = document.get("version", []) >= [3, 4]
    if is_recent and objective == "reg:quantileerror" and n_targets > 1:
        advice = "XGBoost 3.4 sorts them, which no sum of trees can do; train a model for each quantile."
        raise refusal(_NAME, "several quantiles", advice)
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
    positions = [] if data is None else data.positions(names, n_columns)
    stored = forest.get("cats", {}).get("enc")
    categories: dict[int, Sequence[Any]] = {}
    for column, n_codes in _category_columns(learner, trees).items():
        name = repr(names[column] if names else column)
        given = (
            None if data is None else _Given(data.levels(positions[column]), data.declared(positions[column]))
        )
        if stored and (stored[column]["values"] or stored[column].get("offsets")):
            categories[column] = _stored_levels(stored[column], given, name, is_recent)
        elif stored:  # its other columns were pandas categories, so this one was not
            categories[column] = _unrecorded_levels(n_codes, given and _Given(given.levels, None), name, True)
        else:  # an array has no names, and an object is checked on the frame as it stands
            holds_codes = is_checked or not learner.get("feature_names")
            categories[column] = _unrecorded_levels(n_codes, given, name, holds_codes)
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
        labelled=frozenset(at for at, own in categories.items() if not isinstance(own, range)),
        array_holds="codes",
        rounding=2**-23,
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


def _category_columns(learner: dict[str, Any], trees: list[SourceTree]) -> dict[int, int]:
    """Each category column, with the number of codes that the trees show it to have."""
    n_codes = {at: 0 for at, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in trees:
        for node, codes in tree.left_sets.items():
            column = int(tree.column[node])
            n_codes[column] = max(n_codes.get(column, 0), max(codes, default=-1) + 1)
    require(max(n_codes.values(), default=0) <= MAX_CATEGORIES, "it has too many categories")
    return n_codes


def _unrecorded_levels(n_codes: int, given: _Given | None, name: str, holds_codes: bool) -> Sequence[Any]:
    """Whole numbers may be the codes themselves, or the labels of a pandas category with other codes."""
    levels, declared = given or ([], None)
    if declared is not None and len(declared) >= n_codes:
        return declared
    if declared is None and not any(isinstance(level, str) for level in levels):
        highest = max((int(level) for level in levels if 0 <= level < MAX_CATEGORIES), default=0)
        codes = range(max(n_codes, highest + 1))
        if holds_codes or (levels and sorted(levels) == list(codes)):
            return codes
    raise ConversionError(
        f"This XGBoost model does not record the categories of column {name}; "
        "in Python, pass the pandas frame that it was trained on as data."
    )


def _stored_levels(stored: dict[str, Any], given: _Given | None, name: str, is_recent: bool) -> list[Any]:
    if "offsets" not in stored:
        return list(stored["values"])
    text = np.array(stored["values"], np.int64).astype(np.uint8).tobytes()
    spans = list(itertools.pairwise(stored["offsets"]))
    whole = [text[start:stop].decode(errors="ignore") for start, stop in spans]
    # Before 3.4, only the categories of a polars Enum are whole.
    is_trusted = is_recent or (given is not None and set(whole) - {""} == set(given.levels))
    if "".join(whole).encode() == text and (text.isascii() or is_trusted):
        return whole
    if given is not None and (levels := _completed(text, spans, given)):
        return levels
    remedy = "the table" if given is None else "in Python, the pandas frame"
    raise ConversionError(
        f"XGBoost before 3.4 does not store categories outside ASCII whole, and column {name} has some; "
        f"pass {remedy} that the model was trained on as data."
    )


def _completed(text: bytes, spans: list[tuple[int, int]], given: _Given) -> list[str] | None:
    """Categories whose `spans` count letters, and whose text is cut at as many bytes; None if in doubt."""
    levels = given.declared
    if levels is None:
        letters = text.decode(errors="ignore")
        levels = [letters[start:stop] for start, stop in spans]
        cut = [code for code, (start, stop) in enumerate(spans) if len(levels[code]) < stop - start]
        unused = set(map(str, given.levels)) - set(levels[: min(cut, default=len(levels))])
        for code in cut:
            start, stop = spans[code]
            rest = text[len("".join(levels[:code]).encode()) :]
            fitting = [own for own in unused if len(own) == stop - start and own.encode().startswith(rest)]
            if len(fitting) != 1:
                return None
            levels[code] = fitting[0]
            unused.remove(fitting[0])
    levels = list(map(str, levels))
    has_lengths = list(map(len, levels)) == [stop - start for start, stop in spans]
    return levels if has_lengths and "".join(levels).encode().startswith(text) else None
