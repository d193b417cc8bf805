"""Adding categories to the schema of an earlier fit."""

from dataclasses import replace

import numpy as np

from sapwood.runtime.errors import DataError
from sapwood.runtime.limits import MAX_CATEGORIES
from sapwood.table.columns import Categorical, Level, Numbers, as_categorical, spelled
from sapwood.table.encoding import encode
from sapwood.table.frames import RawTable
from sapwood.table.inference import dtype_of
from sapwood.table.schema import UNSEEN, Column, Feature, Schema


def with_new_categories(schema: Schema, table: RawTable) -> Schema:
    """The schema with the table's unseen categories after the known ones.

    Earlier trees treat them as before: no split lists their codes, and lookups repeat the unseen entry.
    """
    rows, columns = encode(schema, table, quiet=True, lazy=True), list(schema.columns)
    for index, position in schema.positions_of(table).items():
        if columns[index].kind == "category" and (is_new := rows.column(index) == UNSEEN).any():
            cells = table.column(position).take(is_new)
            assert isinstance(cells, Categorical | Numbers)
            columns[index] = _extended(
                columns[index], as_categorical(cells) if isinstance(cells, Numbers) else cells
            )
    features = [_with_longer_table(own, columns[own.columns[-1]]) for own in schema.features]
    return replace(schema, columns=tuple(columns), features=tuple(features))


def _extended(column: Column, cells: Categorical) -> Column:
    counts = zip(cells.counts().tolist(), cells.levels, strict=True)
    new: list[Level] = [
        own for count, own in sorted(counts, key=lambda own: (-own[0], spelled(own[1]))) if count
    ]
    if column.dtype == "string":
        new = list(map(spelled, new))
    elif words := [level for level in new if isinstance(level, str)]:
        raise DataError(
            f"Column {column.name!r} held numbers in training, but now holds the text {words[0]!r}."
        )
    categories = tuple(dict.fromkeys([*column.categories, *new]))
    if len(categories) > MAX_CATEGORIES:
        raise DataError(f"Column {column.name!r} has more than the limit of {MAX_CATEGORIES:,} categories.")
    return replace(
        column, categories=categories, dtype="string" if column.dtype == "string" else dtype_of(categories)
    )


def _with_longer_table(feature: Feature, column: Column) -> Feature:
    if feature.is_keyed:  # its last entry serves every combination that is new
        return feature
    if feature.table is None or not (n_new := len(column.categories) + 2 - len(feature.table)):
        return feature
    if feature.operation == "rank":
        raise DataError(
            f"Column {column.name!r} is monotone, and {column.categories[-n_new]!r} has no place "
            "in the first fit's order; fit afresh."
        )
    return replace(feature, table=np.insert(feature.table, -2, np.full(n_new, feature.table[-1])))
