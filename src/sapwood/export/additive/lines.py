"""The cells of an exported table that say which rows a band holds."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sapwood.export.parts import cannot_hold
from sapwood.model.additive.bands import Band, bands_of
from sapwood.model.additive.term import Axis
from sapwood.runtime.errors import shortened
from sapwood.table.columns import EXACT_INTEGERS, Level, spelled
from sapwood.table.schema import Column, Feature, Schema

BAND_FIELDS = {
    **dict.fromkeys(("kind", "column", "part"), pl.String),
    **dict.fromkeys(("lower", "upper"), pl.Float64),
    "categories": pl.String,
}
_MAX_LABEL_LENGTH, _MAX_LIST_LENGTH = 200, 30_000  # a workbook's cell holds 32,767 characters

Line = dict[str, Any]


class AxisLine(NamedTuple):
    """`position` is the line of the term's own table. It may take several here; the first counts its rows."""

    position: int
    is_first: bool
    cells: Line


def axis_lines(schema: Schema, axis: Axis, suffix: str) -> list[AxisLine]:
    feature = schema.features[axis.feature]
    column, lines = schema.columns[feature.column], list[AxisLine]()
    bands = list(enumerate(bands_of(schema, axis)))
    if column.kind == "category" and not axis.is_category:  # ordered: an unseen one counts as missing
        bands[-1:] = [(axis.missing_line, Band(kind, kind)) for kind in ("missing", "unseen")]
    bounds = [None, *_edges(column, feature, axis), None]
    for position, band in bands:
        lower, upper = bounds[position : position + 2] if band.kind == "range" else (None, None)
        lists = _lists(band.categories, as_text=column.dtype == "string")
        for listed in [json_list(_markers(column))] if band.kind == "missing" else lists:
            cells = band.kind, column.name, _part(column, feature), lower, upper, listed
            named = {
                "band": shortened(band.label, _MAX_LABEL_LENGTH),
                **dict(zip(BAND_FIELDS, cells, strict=True)),
            }
            is_first = not lines or lines[-1].position != position
            lines.append(AxisLine(position, is_first, {name + suffix: cell for name, cell in named.items()}))
    return lines


def _edges(column: Column, feature: Feature, axis: Axis) -> list[float]:
    origin = column.origin if feature.operation == "value" else 0
    if axis.edges is None:
        return []
    if origin and (abs(origin) + np.abs(axis.edges) >= EXACT_INTEGERS).any():
        raise cannot_hold("A table", "integers past 2^53", column)
    if (axis.edges + origin - origin != axis.edges).any():
        raise cannot_hold("A table", "times to the nanosecond", column)
    return list((axis.edges + origin).tolist())


def _part(column: Column, feature: Feature) -> str | None:
    """What to take of a date or a duration."""
    if column.dtype not in ("datetime", "duration"):
        return None
    if feature.operation == "value":
        return "seconds"
    return feature.operation + ("" if column.zone is None else f" in {column.zone}")


def _markers(column: Column) -> Iterable[Level]:
    markers = column.markers
    if column.kind == "date":
        return [str(np.datetime64(seconds, "s")) for seconds in markers.seconds]
    if column.dtype == "string":
        return markers.texts
    if column.dtype == "boolean":
        return []
    return [int(number) if number.is_integer() else number for number in markers.numbers]


def json_list(levels: Iterable[Any]) -> str | None:
    """In JSON no category can be mistaken for another, and a spreadsheet leaves them all alone."""
    return json.dumps(listed, ensure_ascii=False, default=str) if (listed := list(levels)) else None


def _lists(levels: Iterable[Level], *, as_text: bool) -> Iterator[str | None]:
    """Mostly one, but as many as it takes for each to fit in a cell."""
    listed, length = list[Level](), 0
    for level in map(spelled, levels) if as_text else levels:
        size = len(json.dumps(level)) + 2
        if listed and length + size > _MAX_LIST_LENGTH:
            yield json_list(listed)
            listed, length = [], 0
        listed.append(level)
        length += size
    yield json_list(listed)
