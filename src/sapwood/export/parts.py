"""Helpers that the SQL and ONNX exports share."""

from importlib.util import find_spec

import numpy as np

from sapwood.model.fitted import FittedModel
from sapwood.model.intervals import Intervals, spread_schema
from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble
from sapwood.runtime.errors import ExportError
from sapwood.table.columns import Level, spelled
from sapwood.table.features.arithmetic import ARITHMETIC
from sapwood.table.schema import Column, Schema
from sapwood.table.target import Target


def cannot_hold(form: str, what: str, column: Column) -> ExportError:
    return ExportError(f"{form} cannot hold {what}, which the model needs for column {column.name!r}.")


def require_package(name: str, purpose: str, requirement: str) -> None:
    if find_spec(name) is None:
        raise ModuleNotFoundError(f"{purpose} needs {name}: pip install {requirement}", name=name)


def tested_features(model: FittedModel) -> list[int]:
    """The features that some node tests. What the other columns hold cannot stop an export."""
    feature = model.ensemble.nodes.feature
    tested: list[int] = np.unique(feature[feature != LEAF]).tolist()
    for index in tested:
        own = model.schema.features[index]
        if own.operation in ARITHMETIC and any(model.schema.columns[at].categories for at in own.columns):
            raise ExportError(f"{model.schema.feature_name(index)!r} does arithmetic on categories.")
    return tested


def exported_schema(model: FittedModel) -> Schema:
    """The model's schema, with the features that only its intervals read."""
    return model.schema if model.intervals is None else model.intervals.inputs_in(model.schema)[0]


def spread_model(intervals: Intervals) -> FittedModel:
    """The trees that give the logarithm of an interval's scale."""
    return FittedModel(spread_schema(intervals.n_inputs), (Target(),), TreeScorer(intervals.spread))


def input_columns(schema: Schema) -> list[Column]:
    """The columns that predicting needs; where it needs none, the first one, to count the rows by."""
    return [schema.columns[index] for index in schema.used or (0,)]


def missing_slot(column: Column) -> int:
    """Exports number a column's values as a lookup's table does: each category, then missing, then unseen."""
    return len(column.categories)


def unseen_slot(column: Column) -> int:
    return len(column.categories) + 1


def slots_of(column: Column, *, as_text: bool) -> dict[Level, int]:
    """The slot of each category; and of each cell that means no value."""
    if column.hashed:
        raise ExportError(
            f"CatBoost recorded only hashes of the categories in column {column.name!r}, which an export "
            "cannot hold; convert the model again, with its training table as data."
        )
    if as_text:
        slots: dict[Level, int] = dict.fromkeys(column.markers.texts, missing_slot(column))
        slots.update({text: column.code_of(text) for text in map(spelled, column.categories)})
        slots[""] = missing_slot(column)
        return slots
    slots = dict.fromkeys(column.markers.numbers, missing_slot(column))
    return slots | {float(level): code for code, level in enumerate(column.categories)}


def has_long_integers(column: Column) -> bool:
    """Whether a double would confuse one of the categories with its neighbour."""
    return any(isinstance(level, int) and abs(level) >= 2**53 for level in column.categories)


def left_slots(model: FittedModel, node: int) -> list[int]:
    """The slots that go left at a category test."""
    nodes, schema = model.ensemble.nodes, model.schema
    slots: list[int] = model.ensemble.left_categories(node).tolist()
    if nodes.missing_left[node]:
        slots.append(missing_slot(schema.columns[schema.features[nodes.feature[node]].column]))
    return slots


def node_outputs(ensemble: TreeEnsemble, tree: int, n_nodes: int) -> np.ndarray:
    """A tree's nodes x width: what each leaf adds to the scores, or offers to the median."""
    root = ensemble.trees.root[tree]
    starts = ensemble.nodes.value_start[root : root + n_nodes]
    values = ensemble.values[starts[:, None] + np.arange(ensemble.trees.width[tree])]
    return np.asarray(values if ensemble.combine == "median" else values * ensemble.trees.weight[tree])


def distinct_leaves(ensemble: TreeEnsemble, tree: int, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """A tree's distinct rows of `node_outputs` at leaves, and each leaf's position among them, by node."""
    root, positions = ensemble.trees.root[tree], np.zeros(n_nodes, np.int64)
    leaves = ensemble.nodes.feature[root : root + n_nodes] == LEAF
    outputs = node_outputs(ensemble, tree, n_nodes)[leaves]
    table, inverse = np.unique(outputs, axis=0, return_inverse=True)
    positions[leaves] = inverse.ravel()  # a column in NumPy 2.0.0
    return table, positions


def target_suffixes(model: FittedModel) -> list[str]:
    """What tells the outputs of several targets apart: their names, or else their positions."""
    if len(model.targets) == 1:
        return [""]
    return [f"_{target.name or position}" for position, target in enumerate(model.targets)]


def class_spans(model: FittedModel) -> list[tuple[np.ndarray, slice]]:
    """Each target's classes, and where their scores stand; nothing for a regressor."""
    spans, start = [], 0
    for classes in (target.classes for target in model.targets if target.classes is not None):
        spans.append((classes, slice(start, start + len(classes))))
        start += len(classes)
    return spans
