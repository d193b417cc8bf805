"""Several opened files as one table."""

from dataclasses import replace

import polars as pl

from sapwood.files.formats.columnar import (
    absent_error,
    agreed_type,
    cast_to,
    common_type,
    is_blank,
    mixed_formats_error,
)
from sapwood.files.source import FileTable
from sapwood.runtime.errors import DataError


def join_sources(sources: list[FileTable]) -> tuple[FileTable, dict[str, DataError]]:
    """Their rows in turn, by column name. A column that they cannot agree on is left blank, and comes with
    the error to raise if it is ever needed."""
    sources = [source for source in sources if source.frame.height] or sources[:1]
    first = sources[0]
    if len(sources) == 1:
        return first, {}
    if other := next((own for own in sources if own.strings_are_final != first.strings_are_final), None):
        raise mixed_formats_error(first.name, other.name)
    row_numbers, columns, faults = pl.concat([source.row_numbers for source in sources]), [], {}
    for name in dict.fromkeys(name for source in sources for name in source.frame.columns):
        try:
            columns.append(_joined(name, sources))
        except DataError as fault:
            columns.append(pl.repeat(None, len(row_numbers), eager=True).alias(name))
            faults[name] = fault
    stored = frozenset.intersection(*(source.stored_as_numbers for source in sources))
    name = f"{first.name} and the rest"
    if readers := [source.keys for source in sources if source.keys is not None]:
        first = replace(first, keys=lambda: (row for keys in readers for row in keys()))
    return replace(
        first, name=name, frame=pl.DataFrame(columns), row_numbers=row_numbers, stored_as_numbers=stored
    ), faults


def _joined(name: str, sources: list[FileTable]) -> pl.Series:
    if lacking := next((source for source in sources if name not in source.names), None):
        raise absent_error(lacking.name, [name], next(own.name for own in sources if name in own.names))
    columns = [source.frame[name] for source in sources]
    non_blank = {
        cells.dtype: own.name for cells, own in zip(columns, sources, strict=True) if not is_blank(cells)
    }
    dtype = common_type(cells.dtype for cells in columns) or agreed_type(name, non_blank)
    return pl.concat([cast_to(pl.DataFrame([cells]), {name: dtype}).to_series() for cells in columns])
