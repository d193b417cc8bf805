"""The lines of a term in the user's own columns, units and categories, for all that shows or exports them."""

import datetime
import math
from typing import Any, Literal, NamedTuple

import numpy as np

from sapwood.model.additive.term import Axis, Term
from sapwood.table.columns import Level, spelled, zone_named
from sapwood.table.schema import Column, Schema
from sapwood.table.thresholds import threshold_text
from sapwood.table.wording import by_value, quoted

BandKind = Literal["range", "categories", "missing", "unseen"]

_EPOCH = datetime.datetime(1970, 1, 1)
_PART_NAMES = {
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
}


class Band(NamedTuple):
    """One line of a term, on one of its axes.

    Attributes
    ----------
    kind : "range", "categories", "missing" or "unseen"
        Which cells it holds. Categories too rare for a band of their own count as unseen.
    label : str
        The band in words, such as "(35, 40]".
    lower, upper : number, datetime, timedelta or None
        A range holds the values above `lower`, up to and including `upper`. None is an open end.
    categories : tuple
        The categories in it, or False and True.
    """

    kind: BandKind
    label: str
    lower: Any = None
    upper: Any = None
    categories: tuple[Level, ...] = ()


def term_name(schema: Schema, term: Term) -> str:
    """Such as "age", "start (month)" or "age & income", with quotes if another term could be so named."""
    names = [_feature_name(schema, feature) for feature in term.features]
    name = " & ".join(names)
    if len(names) == 2 and (name.count("&") > 1 or _is_column(schema, name)):
        return " & ".join(map(repr, names))
    return name


def _feature_name(schema: Schema, feature: int) -> str:
    name, column = schema.feature_name(feature), schema.columns[schema.features[feature].column].name
    return name.replace(column, repr(column), 1) if name != column and _is_column(schema, name) else name


def _is_column(schema: Schema, name: str) -> bool:
    return any(column.name == name for column in schema.columns)


def bands_of(schema: Schema, axis: Axis) -> list[Band]:
    """One for each of the axis's lines."""
    feature = schema.features[axis.feature]
    column, missing = schema.columns[feature.column], Band("missing", "missing")
    if axis.is_category:
        codes = np.arange(len(column.categories), dtype=np.float64)
        groups = [sorted(levels, key=by_value) for levels in _grouped(column.categories, axis, codes)]
        return [*map(_category_band, groups), missing, Band("unseen", "unseen")]
    if feature.table is not None:  # ordered categories, among which an unseen one has no place
        order = np.argsort(feature.table[:-2])
        groups = _grouped([column.categories[code] for code in order], axis, feature.table[order])
        return [*map(_category_band, groups), missing._replace(label="missing or unseen")]
    if column.dtype == "boolean":
        return [*map(_category_band, _grouped((False, True), axis, np.array([0.0, 1.0]))), missing]
    edges = np.asarray(axis.edges).tolist()
    bounds = [None, *(_bound(column, edge) if feature.operation == "value" else edge for edge in edges), None]
    if names := _PART_NAMES.get(feature.operation):
        labels = [_run_label(run) for run in _grouped(names, axis, np.arange(1.0, len(names) + 1))]
    else:
        texts = [None, *edge_texts(schema, axis), None]
        labels = list(map(_range_label, texts, texts[1:]))
    return [*(Band("range", *fields) for fields in zip(labels, bounds, bounds[1:], strict=False)), missing]


def edge_texts(schema: Schema, axis: Axis) -> list[str]:
    """An ordered axis's edges, each as the shortest text that gives it exactly."""
    return [threshold_text(schema, axis.feature, edge, 0.0, 0.0) for edge in np.asarray(axis.edges).tolist()]


def _grouped(levels: Any, axis: Axis, values: np.ndarray) -> list[list[Any]]:
    """The levels in each band, given each level's value."""
    groups: list[list[Any]] = [[] for _ in range(axis.n_lines)]
    for level, line in zip(levels, axis.lines_of(values).tolist(), strict=True):
        groups[line].append(level)
    return groups[: axis.n_bands]


def _category_band(levels: list[Level]) -> Band:
    texts = [spelled(level) for level in levels]
    is_clear = len(texts) == 1 and texts[0].strip() and texts[0] not in ("missing", "unseen")
    label = (
        texts[0]
        if is_clear
        else ", ".join(repr(text) if text == "unseen" else quoted(text) for text in texts)
    )
    return Band("categories", label, categories=tuple(levels))


def _range_label(lower: str | None, upper: str | None) -> str:
    if lower is None:
        return "any value" if upper is None else f"<= {upper}"
    return f"> {lower}" if upper is None else f"({lower}, {upper}]"


def _run_label(names: list[str]) -> str:
    return f"{names[0]} to {names[-1]}" if len(names) > 1 else "".join(names)


def _bound(column: Column, edge: float) -> Any:
    """An edge in the column's own type. Only whole numbers have an origin, so it can be rounded down."""
    if column.dtype not in ("datetime", "duration"):
        return math.floor(edge) + column.origin if column.origin else edge
    try:
        since = datetime.timedelta(seconds=column.origin) + datetime.timedelta(seconds=edge)
        if column.dtype == "duration":
            return since
        if column.zone is None:
            return _EPOCH + since
        return (_EPOCH.replace(tzinfo=datetime.UTC) + since).astimezone(zone_named(column.zone))
    except OverflowError:  # outside the years 1 to 9999
        return np.datetime64(math.floor(edge) + column.origin, "s")
