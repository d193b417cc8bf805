"""Cells as text: tidying, and the markers that mean "missing"."""

from collections.abc import Collection

import polars as pl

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
    markers = pl.Series(list(chosen or ()), dtype=pl.String)
    if len(markers) and cells.dtype.is_numeric():
        return blanked(cells, cells.cast(pl.Float64).is_in(markers.cast(pl.Float64, strict=False).implode()))
    if len(markers) and cells.dtype == pl.String:
        return blanked(cells, cells.is_in(markers.implode()))
    return cells
