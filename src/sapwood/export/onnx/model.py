"""The whole graph: its inputs, and from scores to labels and probabilities."""

import json
from collections.abc import Callable

import numpy as np
from google.protobuf.message import EncodeError  # type: ignore[import-untyped,unused-ignore]
from onnx import helper

from sapwood.export.decision import least_log_odds
from sapwood.export.onnx.features import OnnxFeatures
from sapwood.export.onnx.graph import DOUBLE, INT64, STRING, Graph, encodable
from sapwood.export.onnx.trees import OnnxTrees
from sapwood.export.parts import (
    class_spans,
    exported_schema,
    input_columns,
    spread_model,
    target_suffixes,
    tested_features,
)
from sapwood.model.calibration import SMOOTHING
from sapwood.model.encoding_ranks import with_ranked_encodings
from sapwood.model.fitted import FittedModel
from sapwood.model.intervals import interval_errors, support_of
from sapwood.runtime.errors import ExportError

_MAX_BYTES = 2**31 - 1


def to_onnx(model: FittedModel, interval: float | None = None) -> bytes:
    """The content of an .onnx file."""
    model = with_ranked_encodings(model).with_value_columns()
    columns = input_columns(model.schema)
    graph = Graph(column.name for column in columns)
    for column in columns:
        graph.add_input(column.name, STRING if column.dtype == "string" else DOUBLE)
    features = OnnxFeatures(exported_schema(model), graph)
    scores = _scores(graph, model, features.add, columns[0].name)
    for position, kind in model.schema.offset_columns.items():
        cells = graph("Unsqueeze", features.value(position), [1])
        scores = graph("Add", scores, graph("Log", cells) if kind == "exposure" else cells)
    metadata = {}
    if model.target.classes is None:
        _add_prediction(
            graph, graph("Exp", scores) if model.ensemble.link == "exp" else scores, DOUBLE, model
        )
    else:
        _add_classes(graph, scores, model)
        classes = [own.tolist() for own, _ in class_spans(model)]
        metadata["classes"] = json.dumps(classes[0] if len(classes) == 1 else classes)
    if interval is not None:
        _add_bounds(graph, scores, model, features, interval)
    try:
        content: bytes = graph.finish(metadata).SerializeToString()
        if len(content) <= _MAX_BYTES:
            return content
    except EncodeError:
        pass
    raise ExportError("ONNX cannot hold a model of more than 2 GiB in one file.")


def _scores(graph: Graph, model: FittedModel, feature: Callable[[int], str], any_vector: str) -> str:
    tested = tested_features(model)
    # With no test to make, the matrix must still have a row for each input row.
    values = [*map(feature, tested)] or [graph("Expand", 0.0, graph("Shape", any_vector))]
    matrix = graph("Concat", *(graph("Unsqueeze", value, [1]) for value in values), axis=1)
    return OnnxTrees(model, graph, matrix, tested).scores()


def _add_bounds(
    graph: Graph, scores: str, model: FittedModel, features: OnnxFeatures, coverage: float
) -> None:
    """The operations of `model/intervals.py`."""
    errors, intervals = interval_errors(model, coverage), model.intervals
    assert intervals is not None
    read, has_log_link = intervals.inputs_in(model.schema)[1].tolist(), model.ensemble.link == "exp"
    middle = graph("Squeeze", graph("Exp", scores) if has_log_link else scores, [1])
    log_spread = _scores(
        graph,
        spread_model(intervals),
        lambda at: features.as_number(read[at]) if at < intervals.n_inputs else middle,
        middle,
    )
    spread = graph("Exp", graph("Squeeze", log_spread, [1]))
    if intervals.power:
        level = graph("Add", _clipped(graph, middle, 0.0, np.inf), float(intervals.floor))
        spread = graph("Mul", spread, graph("Pow", level, float(intervals.power)))
    factors, (lowest, highest, is_whole) = errors.tolist(), support_of(model)
    if trend := intervals.trend:
        since = graph("Sub", features.as_number(read[-1]), float(trend.end))
        horizon = graph("Where", graph("Greater", since, 0.0), since, 0.0)
        rates = zip(factors, trend.rates(errors).tolist(), strict=True)
        factors = [graph("Add", graph("Mul", horizon, rate), factor) for factor, rate in rates]
    for name, factor in zip(("lower", "upper"), factors, strict=True):
        shift = graph("Mul", spread, factor)
        bound = graph("Mul", middle, graph("Exp", shift)) if intervals.is_log else graph("Add", middle, shift)
        if is_whole:
            bound = graph("Floor", graph("Add", bound, 0.5))
        graph.add_output(name, _clipped(graph, bound, lowest, highest), DOUBLE)


def _clipped(graph: Graph, value: str, lowest: float, highest: float) -> str:
    for is_beyond, end in (("Less", float(lowest)), ("Greater", float(highest))):
        if np.isfinite(end):
            value = graph("Where", graph(is_beyond, value, end), end, value)
    return value


def _add_prediction(graph: Graph, matrix: str, kind: int, model: FittedModel) -> None:
    if len(model.targets) == 1:
        graph.add_output("prediction", graph("Squeeze", matrix, [1]), kind)
    else:
        graph.add_output("prediction", matrix, kind, len(model.targets))


def _add_classes(graph: Graph, scores: str, model: FittedModel) -> None:
    link, spans = model.ensemble.link, class_spans(model)
    if model.target.calibration:
        scores, link = _calibrated(graph, scores, model), "logistic"
    if link == "logistic":
        scores = graph("Pad", scores, [0, 1, 0, 0])
    tables = [_labels(classes) for classes, _ in spans]
    if len({table.dtype for table in tables}) > 1:
        raise ExportError("ONNX cannot hold targets whose labels differ in type in one prediction.")
    labels, shares = [], []
    for table, (_, span) in zip(tables, spans, strict=True):
        own = graph("Slice", scores, [span.start], [span.stop], [1])
        labels.append(graph("Gather", table, _predicted_codes(graph, own, model, link == "identity")))
        if link != "identity":
            own = graph("Exp", graph("Sub", own, graph("ReduceMax", own, [1])))
        shares.append(graph("Div", own, graph("ReduceSum", own, [1])))
    _add_prediction(
        graph, graph("Concat", *labels, axis=1), helper.np_dtype_to_tensor_dtype(tables[0].dtype), model
    )
    for suffix, own, table in zip(target_suffixes(model), shares, tables, strict=True):
        graph.add_output(f"probabilities{suffix}", own, DOUBLE, len(table))


def _column(graph: Graph, matrix: str, position: int) -> str:
    return graph("Slice", matrix, [position], [position + 1], [1])


def _calibrated(graph: Graph, scores: str, model: FittedModel) -> str:
    """The operations of `model/calibration.py`."""
    if model.ensemble.link == "identity":
        smoothed = graph("Add", graph("Div", scores, graph("ReduceSum", scores, [1])), SMOOTHING)
        scores = graph("Log", graph("Div", _column(graph, smoothed, 1), _column(graph, smoothed, 0)))
    elif model.ensemble.link == "softmax":
        scores = graph("Sub", _column(graph, scores, 1), _column(graph, scores, 0))
    slope, intercept = map(float, model.target.calibration)
    return graph("Add", graph("Mul", scores, slope), intercept)


def _predicted_codes(graph: Graph, scores: str, model: FittedModel, are_shares: bool) -> str:
    positive, threshold = model.target.positive, model.target.threshold
    if threshold is None:
        return graph("ArgMax", scores, axis=1)
    toward, against = _column(graph, scores, positive), _column(graph, scores, 1 - positive)
    value = (
        graph("Div", toward, graph("Add", against, toward)) if are_shares else graph("Sub", toward, against)
    )
    cutoff = float(threshold) if are_shares else least_log_odds(threshold)
    return graph("Cast", graph("GreaterOrEqual" if positive else "Less", value, cutoff), to=INT64)


def _labels(classes: np.ndarray) -> np.ndarray:
    """Classes as strings, booleans, 64-bit integers or doubles."""
    labels = classes.tolist()
    return np.array([*map(encodable, labels)], object) if isinstance(labels[0], str) else np.array(labels)
