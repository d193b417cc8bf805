"""Cells as text: tidying, and the markers that mean "missing"."""

from collections.abc import Collection

import polars as pl

from sapwood.table.markers import Markers

MISSING = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "?", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# These are real categories in a column of words, so they mean missing only among numbers and dates.
MISSING_AMONG_VALUES = ("none", "nil", "missing", "na", "n/a", "n.a.", "nan", "-nan", "null", "-", "--", ".")

# What a column is called while it is worked on, since polars takes a name such as ^a$ for a pattern.
CELLS = "cells"

_OUTER_SPACE = " \t\r\n\0\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"


def trimmed(cells: pl.Expr) -> pl.Expr:
    """Cells without their outer spaces; a cell of nothing else is null."""
    inner = cells.str.strip_chars(_OUTER_SPACE)
    return pl.when(inner != "").then(inner)


def tidied(cells: pl.Series) -> pl.Series:
    """Cells in which text that looks the same is the same: one kind of space, one form of each accent."""
    if cells.str.len_bytes().sum() == cells.str.len_chars().sum():  # all ASCII
        return cells
    return cells.str.replace_all("[\u00a0\u2007\u2009\u202f]", " ").str.normalize("NFC")


def blanked(cells: pl.Series, where: pl.Series) -> pl.Series:
    """The cells with null wherever `where` is true."""
    return cells.set(where.fill_null(False), None) if where.any() else cells


def without_markers(cells: pl.Series, chosen: Collection[str] | None) -> pl.Series:
    """Markers that the user chose, such as -999, hold in any format and however the number is spelled."""
    markers = Markers.of(chosen or ())
    if markers.numbers and cells.dtype.is_numeric():
        return blanked(cells, cells.cast(pl.Float64).is_in(markers.numbers))
    if markers.texts and cells.dtype == pl.String:
        return blanked(cells, cells.is_in(markers.texts))
    if markers.seconds and _is_naive_date(cells.dtype):
        return blanked(cells, cells.dt.epoch("us").is_in([seconds * 10**6 for seconds in markers.seconds]))
    return cells


def restored(cells: pl.Series, written: pl.Series, chosen: Collection[str]) -> pl.Series:
    """The inverse of `without_markers`, for the markers that the cells' type can hold."""
    name, cells, written = cells.name, cells.alias(CELLS), written.alias(CELLS)
    for markers in (Markers.of([text]) for text in chosen):
        is_marker = written.is_not_null() & without_markers(written, markers.texts).is_null()
        marker: pl.Series | None = None
        if cells.dtype == pl.String and markers.texts:
            marker = pl.Series(markers.texts)
        elif cells.dtype.is_numeric() and markers.numbers:
            is_marker |= written.cast(pl.Float64, strict=False).is_in(markers.numbers).fill_null(False)
            marker = pl.Series(markers.numbers[:1])
            cells = cells if markers.numbers[0].is_integer() else cells.cast(pl.Float64)
        elif _is_naive_date(cells.dtype) and markers.seconds:
            marker = pl.from_epoch(pl.Series(markers.seconds), "s")
        if marker is not None:
            cells = cells.zip_with(~(is_marker & cells.is_null()), marker.cast(cells.dtype, strict=False))
    return cells.alias(name)


def _is_naive_date(dtype: pl.DataType) -> bool:
    return dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone)
