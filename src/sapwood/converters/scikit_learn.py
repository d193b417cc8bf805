"""scikit-learn's fitted trees, forests, bagging, AdaBoost and gradient boosting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import BaseDecisionTree

from sapwood.converters.source import SourceModel, refusal
from sapwood.converters.trees import SourceTree, float32_at_most, set_bits
from sapwood.runtime.errors import ConversionError

_NAME = "scikit-learn"


def from_object(model: Any) -> SourceModel:
    def is_a(*families: str) -> bool:
        kinds = (family + task for family in families for task in ("Classifier", "Regressor"))
        return isinstance(model, tuple(getattr(ensemble, kind) for kind in kinds))

    if is_a("HistGradientBoosting"):
        read = _histogram_boosting
    elif is_a("GradientBoosting"):
        read = _gradient_boosting
    elif is_a("AdaBoost"):
        read = _adaboost
    elif is_a("RandomForest", "ExtraTrees", "Bagging") or isinstance(model, BaseDecisionTree):
        read = _average
    else:
        advice = " Convert its last step, and give that the transformed table." * hasattr(model, "steps")
        raise ConversionError(f"Sapwood cannot convert scikit-learn's {type(model).__name__}.{advice}")
    names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    source = SourceModel(_NAME, [], 0.0, model.n_features_in_, names, array_holds="labels")
    if is_classifier(model):
        source.classes = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
    read(model, source)
    return source


def _tree(member: Any, scale: float, output: int = 0) -> SourceTree:
    if not isinstance(member, BaseDecisionTree):
        raise refusal(_NAME, f"members of the type {type(member).__name__}")
    own = member.tree_
    if getattr(member, "is_categorical_", None) is not None and np.any(member.is_categorical_):
        raise refusal(_NAME, "category splits in a decision tree")
    values, weight = own.value[:, :, 0], own.weighted_n_node_samples
    if is_classifier(member):
        shares = own.value / own.value.sum(axis=2, keepdims=True)
        values = np.hstack([shares[:, at, :count] for at, count in enumerate(own.n_classes)])
    loss, left, right = own.impurity * weight / weight[0], own.children_left, own.children_right
    return SourceTree(
        own.feature,
        float32_at_most(own.threshold),
        left,
        right,
        own.missing_go_to_left.astype(bool),
        values,
        weight,
        own.n_node_samples,
        np.maximum(loss - loss[left] - loss[right], 0),
        output=output,
        scale=scale,
    )


def _average(model: Any, source: SourceModel) -> None:
    members = getattr(model, "estimators_", [model])
    source.trees = [_tree(member, 1 / len(members)) for member in members]
    # A member of bagging sees only some columns, and perhaps only some classes.
    for tree, member, columns in zip(
        source.trees, members, getattr(model, "estimators_features_", ()), strict=False
    ):
        tree.column = columns[np.maximum(tree.column, 0)]
        if is_classifier(model):
            tree.values = tree.values @ np.eye(model.n_classes_)[member.classes_.astype(np.int64)]
    source.base = np.zeros(source.trees[0].values.shape[1])


def _adaboost(model: Any, source: SourceModel) -> None:
    weights = model.estimator_weights_ / (model.estimator_weights_.sum() if is_classifier(model) else 1)
    source.trees = [_tree(member, weight) for member, weight in zip(model.estimators_, weights, strict=False)]
    if not is_classifier(model):
        source.combine = "median"
        return
    n_classes = model.n_classes_
    if n_classes < 2 or getattr(model, "algorithm", "SAMME") == "SAMME.R":
        raise refusal(_NAME, "a single class" if n_classes < 2 else "the algorithm SAMME.R")
    for tree in source.trees:
        is_voted = np.arange(n_classes) == tree.values.argmax(axis=1, keepdims=True)
        votes = np.where(is_voted, 1, -1 / (n_classes - 1)) / (n_classes - 1)
        tree.values = votes[:, 1] - votes[:, 0] if n_classes == 2 else votes
    source.link, source.base = ("logistic", 0.0) if n_classes == 2 else ("softmax", np.zeros(n_classes))


def _gradient_boosting(model: Any, source: SourceModel) -> None:
    is_constant = isinstance(model.init_, str | DummyRegressor) or (
        isinstance(model.init_, DummyClassifier) and model.init_.strategy != "stratified"
    )
    if not is_constant:
        raise refusal(_NAME, f"a starting model (init={type(model.init_).__name__})")
    factor = 2 if model.loss == "exponential" else 1  # whose score is half the log-odds
    source.base = factor * model._raw_predict_init(np.zeros((1, source.n_columns), np.float32))[0]
    source.trees = [
        _tree(member, factor * model.learning_rate, output)
        for members in model.estimators_
        for output, member in enumerate(members)
    ]
    if is_classifier(model):
        source.link = "logistic" if len(source.base) == 1 else "softmax"


def _histogram_boosting(model: Any, source: SourceModel) -> None:
    if not isinstance(model.loss, str):
        raise refusal(_NAME, "a loss of its own")
    columns = np.arange(source.n_columns)
    if model.is_categorical_ is not None:  # it moves those columns to the front
        columns = np.argsort(~model.is_categorical_, kind="stable")
        levels = model._preprocessor.named_transformers_["encoder"].categories_
        for column, own in zip(columns.tolist(), levels, strict=False):
            # Its encoder takes only NaN as missing, and lists that last. None, as in polars, is a category.
            source.categories[column] = known = [level for level in own.tolist() if level == level]
            if None in known and len(known) == len(own):
                source.gaps[column] = None
    source.base = model._baseline_prediction.ravel()
    source.trees = [
        _histogram_tree(predictor, output, columns, source.categories)
        for predictors in model._predictors
        for output, predictor in enumerate(predictors)
    ]
    if is_classifier(model):
        source.link = "logistic" if len(source.base) == 1 else "softmax"
    elif model.loss in ("poisson", "gamma"):
        source.link = "exp"


def _histogram_tree(
    predictor: Any, output: int, columns: np.ndarray, categories: dict[int, Sequence[Any]]
) -> SourceTree:
    nodes, sets = predictor.nodes, {}
    is_split = nodes["is_leaf"] == 0
    left, right = (np.where(is_split, nodes[side].astype(np.int64), -1) for side in ("left", "right"))
    tree = SourceTree(
        columns[nodes["feature_idx"]],
        nodes["num_threshold"],
        left,
        right,
        nodes["missing_go_to_left"].astype(bool),
        nodes["value"],
        nodes["count"],
        nodes["count"].astype(np.int64),
        nodes["gain"],
        output=output,
    )
    for node in np.flatnonzero(is_split & (nodes["is_categorical"] != 0)).tolist():
        known = set(range(len(categories[tree.column[node]])))
        codes = known.intersection(set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]))
        if tree.missing_left[node]:  # an unseen category follows the missing ones, and has to go right
            codes = known - codes
            tree.swap_children([node])
        sets[node] = sorted(codes)
    tree.left_sets = sets
    return tree
