"""Finding a converted model's categories in a text file, whose cells have lost their outer spaces."""

import polars as pl

from sapwood.files.cells.text import trimmed
from sapwood.runtime.errors import DataError, listed
from sapwood.table.city_hash import OTHER_HASH
from sapwood.table.columns import Level
from sapwood.table.schema import Column


def categories_among(column: Column, cells: pl.Series) -> list[Level]:
    """The categories to read the cells as; an error where only the lost spaces could tell which is meant."""
    distinct, categories = set(cells.unique()), list(column.categories)
    if column.hashed:  # a hash cannot be trimmed, so try the spaces that ", " between cells would leave
        other = column.code_of(OTHER_HASH)
        padded = ([cell, f" {cell}", f"{cell} "] for cell in distinct if isinstance(cell, str))
        categories = []
        for spellings in padded:
            categories += [own for own in spellings if column.code_of(own) != other] or spellings[:1]
    texts = pl.Series([own for own in categories if isinstance(own, str)], dtype=pl.String)
    alike: dict[str | None, list[Level | None]] = {None: [None]}
    for text, cell in zip(texts, pl.select(trimmed(pl.lit(texts))).to_series(), strict=True):
        alike.setdefault(cell, []).append(text)
    for cell, meanings in alike.items():
        if len(meanings) > 1 and cell in distinct:
            raise DataError(
                f"The model tells apart {listed(meanings)} in column {column.name!r}, but a text file's "
                "cells are read without their outer spaces; give the rows as Parquet, or as a frame."
            )
    return categories
