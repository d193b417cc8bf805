"""The few ignored columns that are read after all, since they may name entities.

The user asked to leave them out, so nothing that is wrong with one may stop the work or give a warning.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from sapwood.files.cells.text import CELLS
from sapwood.files.formats.columnar import ColumnarFile
from sapwood.files.source import FileTable, ReadOptions, typed_source
from sapwood.runtime.errors import DataError, unwarned
from sapwood.workflow.tables import InputFile
from sapwood.workflow.training.columns import ColumnOptions
from sapwood.workflow.training.entity_names import names_entity, names_identifier

_MAX_COLUMNS, _FIRST_ROWS = 16, 256
_MAX_NAME_BYTES = 200  # on average; longer texts are prose, and costly to keep


def possible_entities(source: FileTable, options: ColumnOptions, reading: ReadOptions) -> list[str]:
    """By the first rows. Those with a telling name come first, and then those with the most values."""
    names = _unused(options, source.frame.columns)
    head = pl.DataFrame([source.frame[name].head(_FIRST_ROWS) for name in names])
    # With a reader of its own, so that the model keeps no format of an ignored column.
    table = InputFile(replace(source, frame=head, row_numbers=source.row_numbers.head(len(head))), reading)
    n_values = {}
    with unwarned():
        for name in names:
            with suppress(DataError):
                if _may_be_names(cells := table.read(name).alias(CELLS)):
                    n_values[name] = cells.n_unique()
    ranks = {name: (names_entity(name), names_identifier(name), count) for name, count in n_values.items()}
    return sorted(ranks, key=ranks.__getitem__, reverse=True)[:_MAX_COLUMNS]


def possible_entities_in(file: ColumnarFile, options: ColumnOptions, reading: ReadOptions) -> list[str]:
    if names := _unused(options, list(file.types)):
        with suppress(DataError):
            head = replace(file.chunks()[0], n_rows=_FIRST_ROWS).read(names)
            return possible_entities(typed_source(file.name, head), options, reading)
    return []


def read_ignored(table: InputFile, names: Sequence[str]) -> list[pl.Series]:
    """Those of the columns that the table has and that can be read, as a group would be."""
    columns = []
    with unwarned():
        for name in filter(table.source.frame.__contains__, names):
            with suppress(DataError):
                columns.append(table.as_categories(name))
    return columns


def _unused(options: ColumnOptions, columns: list[str]) -> list[str]:
    if "group" in options.by_role or not options.finds_structure:  # no entity is looked for
        return []
    unused = set(options.ignore) - set(options.by_role.values())
    return [name for name in columns if name in unused]


def _may_be_names(cells: pl.Series) -> bool:
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.cast(pl.String).str.len_bytes().sum() <= _MAX_NAME_BYTES * len(cells)
    return cells.dtype.is_numeric() and not (cells.cast(pl.Float64).drop_nans() % 1).sum()
