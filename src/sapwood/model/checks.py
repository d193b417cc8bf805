"""Checking that a model from a file is consistent, since the kernels that run it check no bounds."""

import math
from zoneinfo import ZoneInfoNotFoundError

import numpy as np

from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.additive.term import AS_UNSEEN, Axis
from sapwood.model.fitted import FittedModel
from sapwood.model.intervals import Intervals, spread_schema
from sapwood.model.trees.ensemble import LEAF, NODE_DTYPES, TREE_DTYPES, TreeEnsemble, spans
from sapwood.runtime.errors import ModelFileError
from sapwood.table.columns import zone_named
from sapwood.table.features import OPERATIONS
from sapwood.table.schema import Column, Schema
from sapwood.table.target import Target
from sapwood.table.text import TextModel

_MAX_PAIR_CODES = 2**26


def require(condition: object, fault: str) -> None:
    """Raise the ValueError that loading reports as damage."""
    if not condition:
        raise ValueError(fault)


def is_vector(array: object, dtype: str, length: int | None = None) -> bool:
    return (
        isinstance(array, np.ndarray)
        and array.ndim == 1
        and array.dtype == dtype
        and length in (None, len(array))
    )


def check_model(model: FittedModel) -> None:
    check_schema(model.schema)
    if isinstance(model.scorer, AdditiveScorer):  # before trees are derived from its terms
        _check_terms(model.scorer, model.schema)
    check_ensemble(model.ensemble, model.schema)
    check_targets(model.targets)
    link, counts = model.ensemble.link, [len(t.classes) for t in model.targets if t.classes is not None]
    if not counts:
        n_outputs = len(model.targets) if link in ("identity", "exp") else 0
    elif link == "logistic":
        n_outputs = int(counts == [2])
    else:
        n_outputs = sum(counts) if link == "identity" or (link == "softmax" and len(counts) == 1) else 0
    require(len(model.ensemble.base) == n_outputs, "its scores do not match its target")
    n_named = sum(counts) or len(model.targets)
    scored = [own for column in model.schema.columns if column.text for own in column.text.outputs]
    require(all(0 <= output < n_named for output in scored), "a text score has no target")
    require(not (model.schema.offsets and counts) or link == "logistic", "its offset has no score")
    require(link == "exp" or "exposure" not in dict(model.schema.offsets), "its exposure has no log link")
    if model.intervals is not None:
        check_intervals(model.intervals, model.schema)


def check_intervals(intervals: Intervals, schema: Schema) -> None:
    features, spread, errors = intervals.features, intervals.spread, intervals.errors
    known = is_vector(features, "i8") and _within(features, 1, len(schema.features))
    require(known, "its intervals use an unknown feature")
    if intervals.encodings or intervals.trend:
        check_schema(intervals.inputs_in(schema)[0])
    check_ensemble(spread, spread_schema(intervals.n_inputs))
    numbers, support = [intervals.floor, intervals.power, *(intervals.trend or ())], intervals.support
    require(np.isfinite(numbers).all() and intervals.floor >= 0, "its intervals have no finite scale")
    require(support.lowest <= support.highest, "its target has no possible value")
    require(len(spread.base) == 1 and spread.combine == "sum", "its intervals have no single spread")
    finite = is_vector(errors, "f8") and len(errors) and np.isfinite(errors).all()
    require(finite and (errors[1:] >= errors[:-1]).all(), "its held-out errors are not in order")


def check_targets(targets: tuple[Target, ...]) -> None:
    require(len({target.classes is None for target in targets}) == 1, "its targets are not of one kind")
    for classes in (target.classes for target in targets if target.classes is not None):
        plain = classes.ndim == 1 and all(isinstance(label, str | int | float) for label in classes.tolist())
        require(
            plain and 0 < len(classes) == len(set(classes.tolist())), "its classes are not distinct labels"
        )
    for target in targets:
        require(
            target.positive == 1 or (target.positive, target.n_classes) == (0, 2),
            "its positive class is unknown",
        )
        if target.threshold is not None or target.calibration or target.payoff:
            require(
                (len(targets), target.n_classes) == (1, 2),
                "only two classes have a threshold or a calibration",
            )
            gain, cost = target.payoff or (1, 1)
            require(0 < gain < np.inf and 0 < cost < np.inf, "its payoff is not two amounts")
            slope, intercept = target.calibration or (1, 0)
            require(0 <= (target.threshold or 0) <= 1, "its threshold is no probability")
            require(slope > 0 and np.isfinite([slope, intercept]).all(), "its calibration is no rising line")


def check_schema(schema: Schema) -> None:
    require(len({column.name for column in schema.columns}) == len(schema.columns), "column names repeat")
    for column in schema.columns:
        require(
            abs(column.origin) <= 2 ** (1023 if column.dtype == "integer" else 62),
            "an origin is out of range",
        )
        require(len(set(column.categories)) == len(column.categories), "categories repeat")
        if column.text is not None:
            require((column.kind, column.dtype) == ("text", "string"), "a text model has no text")
            _check_text(column.text)
        elif column.set_aside is None:
            ordered = "date" if column.dtype == "datetime" else None if column.dtype == "string" else "number"
            require(column.kind in ("category", ordered), "a column's kind does not match its type")
        if column.zone is not None:
            require(column.dtype == "datetime", "a time zone has no date")
            try:
                zone_named(column.zone)
            except ZoneInfoNotFoundError:
                raise ModelFileError(
                    f"Column {column.name!r} of the model is in the time zone {column.zone!r}, which this "
                    "machine does not know; install or upgrade the tzdata package."
                ) from None
    used = set(schema.used)
    require(len(dict(schema.offsets)) == len(schema.offsets), "offsets repeat")
    for at in schema.offset_columns:
        is_plain = at in used and schema.columns[at] == Column(schema.columns[at].name, "number", "float")
        require(is_plain, "an offset has no column of numbers")
    for feature in schema.features:
        if fault := OPERATIONS[feature.operation].fault(feature, schema):
            raise ValueError(fault)


def _check_text(text: TextModel) -> None:
    n_terms, weights = len(text.terms), text.weights
    require(
        len(set(text.terms)) == n_terms and all(map(text.tokenizer.is_term, text.terms)),
        "its terms are not distinct words",
    )
    require(is_vector(text.norms, "i4", n_terms) and (text.norms > 0).all(), "its terms have no norms")
    fits = weights.dtype == "i4" and weights.shape == (len(text.outputs), n_terms) == (
        len(text.labels),
        n_terms,
    )
    require(fits and (n_terms or not len(weights)), "its text scores do not match its terms")
    keywords = set(text.keywords)
    require(len(keywords) == len(text.keywords) and keywords <= set(range(n_terms)), "a keyword is unknown")


def check_ensemble(ensemble: TreeEnsemble, schema: Schema) -> None:
    nodes, trees = ensemble.nodes, ensemble.trees
    for arrays, dtypes in ((nodes, NODE_DTYPES), (trees, TREE_DTYPES)):
        pairs = zip(arrays, dtypes, strict=True)
        require(all(is_vector(array, dtype, arrays[0].size) for array, dtype in pairs), "tree arrays differ")
    require(is_vector(ensemble.categories, "i4"), "the category sets have the wrong type")
    for numbers in (ensemble.values, ensemble.base, trees.weight, nodes.weight):
        require(is_vector(numbers, "f8") and np.isfinite(numbers).all(), "a value is not a finite number")
    n_nodes = len(nodes.feature)
    require(_within(trees.root, 1, n_nodes) and (ensemble.tree_sizes > 0).all(), "a tree has no nodes")
    require(ensemble.tree_sizes.sum() == n_nodes, "a node has no tree")
    require(len(ensemble.base) and (trees.width > 0).all(), "a tree has no output")
    require(_within(trees.output, trees.width, len(ensemble.base)), "a tree's output is out of range")
    require(
        _within(nodes.value_start, trees.width[ensemble.tree_of_node], len(ensemble.values)),
        "a value is absent",
    )
    if ensemble.combine == "median":
        require(
            len(ensemble.base) == 1 and ensemble.n_trees and (trees.weight >= 0).all(),
            "its median is undefined",
        )
    _check_links(ensemble)
    _check_tests(ensemble, schema)


def _within(starts: np.ndarray, sizes: np.ndarray | int, length: int) -> bool:
    sizes = np.asarray(sizes, np.int64)
    return bool(((starts >= 0) & (sizes >= 0) & (starts <= length - sizes)).all())


def _check_links(ensemble: TreeEnsemble) -> None:
    """Each node but a root is the child of exactly one earlier node of its tree."""
    splits = np.flatnonzero(ensemble.nodes.feature != LEAF)
    tree = ensemble.tree_of_node[splits]
    left = ensemble.trees.root[tree] + ensemble.nodes.left[splits]
    inside = (left > splits) & (ensemble.nodes.left[splits] < ensemble.tree_sizes[tree] - 1)
    require(inside.all(), "a child is outside its tree")
    reached = np.bincount(
        np.concatenate([ensemble.trees.root, left, left + 1]), minlength=len(ensemble.nodes.left)
    )
    require((reached == 1).all(), "its nodes do not form trees")


def _check_tests(ensemble: TreeEnsemble, schema: Schema) -> None:
    nodes = ensemble.nodes
    splits = nodes.feature != LEAF
    features, sizes = nodes.feature[splits], nodes.set_size[splits]
    require(_within(features, 1, len(schema.features)), "a node tests an unknown feature")
    require(
        (np.isnan(nodes.threshold[splits]) == schema.is_category[features]).all(),
        "a test does not fit its feature",
    )
    require(_within(nodes.set_start, nodes.set_size, len(ensemble.categories)), "a category set is absent")
    require(sizes.sum() <= len(ensemble.categories), "category sets overlap")
    codes = ensemble.categories[spans(nodes.set_start[splits], sizes)]
    owner = np.repeat(np.arange(len(sizes)), sizes)
    require(((codes >= 0) & (codes < schema.category_counts[features][owner])).all(), "a category is unknown")
    require(((np.diff(codes) > 0) | (np.diff(owner) > 0)).all(), "a category set is not in order")


def _check_terms(scorer: AdditiveScorer, schema: Schema) -> None:
    require(is_vector(scorer.intercept, "f8"), "its intercept is not a list of numbers")
    for term in scorer.terms:
        require(len(set(term.features)) == len(term.axes) in (1, 2), "a term is not of one or two features")
        for axis in term.axes:
            _check_axis(axis, schema)
        lines = tuple(axis.n_lines for axis in term.axes)
        cells = (*lines, len(scorer.intercept))
        tables = [(term.effects, "f8", cells), (term.spread, "f8", cells), (term.rows, "i8", lines)]
        for table, dtype, shape in (*tables, (term.mass, "f8", lines)):
            fits = isinstance(table, np.ndarray) and table.dtype == dtype and table.shape == shape
            require(fits and np.isfinite(table).all(), "a term's numbers do not match its bands")
        require(min(sizes.min() for sizes in (term.spread, term.rows, term.mass)) >= 0, "a size is negative")
        # A pair's tree lists the second column's categories for each line of the first.
        n_codes = math.prod(lines[:-1]) * schema.category_counts[term.features[-1]]
        require(n_codes <= _MAX_PAIR_CODES, "a pair has too many categories")


def _check_axis(axis: Axis, schema: Schema) -> None:
    require(0 <= axis.feature < len(schema.features), "a term reads an unknown feature")
    edges, bands = np.asarray(axis.edges), np.asarray(axis.bands)
    if schema.is_category[axis.feature]:
        fits = axis.edges is None and is_vector(bands, "i4", schema.category_counts[axis.feature])
        require(fits and (bands >= AS_UNSEEN).all(), "a term's bands do not match its categories")
        require(len(np.unique(bands[bands != AS_UNSEEN])) == axis.n_bands, "a band has no category")
    else:
        fits = axis.bands is None and is_vector(edges, "f8") and bool(np.isfinite(edges).all())
        require(fits and (edges[1:] > edges[:-1]).all(), "a term's edges are not in order")


def check_network_model(model: FittedModel) -> None:
    """What a model of networks holds beside its scorer, which checks itself."""
    require(len(model.targets) == 1, "it does not have one target")
    check_targets(model.targets)
    if model.intervals is not None:
        check_intervals(model.intervals, model.schema)


def check_leaf_targets(targets: np.ndarray, reached: np.ndarray, ensemble: TreeEnsemble) -> None:
    """The fields of a forest's `LeafTargets`."""
    sizes = ensemble.nodes.rows[ensemble.nodes.feature == LEAF]
    fits = ((sizes > 0) & (sizes < 2**31)).all() and is_vector(targets, "f8", sizes.sum())
    require(fits and is_vector(reached, "f4", sizes.sum()), "its kept targets do not match its leaves")
    falls = np.flatnonzero(np.diff(targets) < 0) + 1
    in_order = np.isfinite(targets).all() and np.isin(falls, np.cumsum(sizes)).all()
    require(in_order and np.isfinite(reached).all(), "its kept targets are not in order")
