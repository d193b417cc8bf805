"""Offsets, which are added to a row's raw score, and exposures, whose logarithms are.

A model reads them from the column that it was fitted with. One that was fitted with values reads a column
named "offset" or "exposure". Values that are passed beside a table travel in it, and take the place of both.
Whatever works column by column, such as an explanation or an export, first makes the values a column.

`given` maps each kind to what the user passed: a column's name, a value for each row, one number, or None.
"""

import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.runtime.errors import DataError, SettingError, counted, suggestion
from sapwood.table.columns import Numbers, RawColumn, check_length
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.frames import RawTable, as_column, as_table, is_sparse
from sapwood.table.schema import Column, Offset, OffsetKind, Schema

OFFSET_KINDS: tuple[OffsetKind, ...] = ("offset", "exposure")


def declared_offsets(given: Mapping[str, Any], names: Sequence[str]) -> tuple[Offset, ...]:
    """What a schema records of the arguments of a fit."""
    return tuple(
        Offset(kind, _position(kind, own, names) if isinstance(own, str) else None)
        for kind in OFFSET_KINDS
        if (own := given.get(kind)) is not None
    )


def read_offsets(given: Mapping[str, Any], table: RawTable) -> dict[str, np.ndarray]:
    """Each kind that is given, as a float64 for each row of the table, NaN where missing."""
    found: dict[str, np.ndarray] = {}
    for kind in OFFSET_KINDS:
        if (own := given.get(kind)) is None:
            continue
        if isinstance(own, str):
            column = table.column(_position(kind, own, table.column_names))
        else:
            column = as_column(np.full(table.n_rows, own) if isinstance(own, numbers.Real) else own, kind)
        check_length(column, table.n_rows, kind)
        if not isinstance(column, Numbers):
            raise DataError(f"The {kind} must hold numbers.")
        found[kind] = np.where(column.missing(), np.nan, column.values.astype(np.float64))
    return found


class _TableWithOffsets(RawTable):
    def __init__(self, table: RawTable, offsets: dict[str, np.ndarray]) -> None:
        shape = table.n_rows, table.n_columns
        super().__init__(shape, table.column, table.names, table.matrix, numbered=table.numbered)
        self.records, self.offsets = table.records, offsets


def with_offsets(schema: Schema, rows: Any, **given: Any) -> Any:
    """The rows as a table that carries these values to whatever scores it; as they are, if none is given."""
    given = {kind: values for kind, values in given.items() if values is not None}
    if not given:
        return rows
    check_kinds(schema, given)
    table = as_table(rows)
    return _TableWithOffsets(table, read_offsets(given, table))


def offset_values(schema: Schema, table: RawTable) -> dict[str, np.ndarray]:
    """The kinds that the table holds elsewhere than in the schema's columns."""
    passed = table.offsets if isinstance(table, _TableWithOffsets) else {}
    named: dict[str, str] = {
        kind: kind
        for kind, column in schema.offsets
        if column is None
        and kind not in passed
        and kind in (table.names or ())
        and _is_free_name(schema, kind)
    }
    return read_offsets(named, table) | passed


def with_value_columns(schema: Schema, kinds: Collection[str] = OFFSET_KINDS) -> Schema:
    """The schema with a last column for each of these kinds that was fitted with values."""
    columns, offsets = list(schema.columns), list(schema.offsets)
    for at, (kind, column) in enumerate(schema.offsets):
        if column is None and kind in kinds:
            name: str = kind
            while any(other.name == name for other in columns):
                name += "_values"
            offsets[at] = Offset(kind, len(columns))
            columns.append(Column(name, "number", "float"))
    return replace(schema, columns=tuple(columns), offsets=tuple(offsets))


def values_as_columns(schema: Schema, rows: Any) -> tuple[Schema, Any]:
    """A schema and a table in which any values that came with the rows are columns like the others."""
    if not schema.offsets or not (values := offset_values(schema, table := as_table(rows))):
        return schema, rows
    positions, schema = schema_for(schema, table).positions_of(table), with_value_columns(schema, values)
    given = {at: values[kind] for at, kind in schema.offset_columns.items() if kind in values}
    if is_sparse(table.matrix):
        from scipy import sparse

        joined = sparse.hstack([table.matrix, sparse.csr_array(np.column_stack([*given.values()]))], "csr")
        order = np.arange(len(schema.columns))
        order[list(given)] = table.n_columns + np.arange(len(given))
        return schema, as_table(joined[:, order])

    def read(at: int) -> RawColumn:
        if at in positions:
            return table.column(positions[at])
        return Numbers(given[at] if at in given else np.full(table.n_rows, np.nan))

    names = [column.name for column in schema.columns] if schema.named else None
    return schema, RawTable((table.n_rows, len(schema.columns)), read, names)


def schema_for(schema: Schema, rows: Any) -> Schema:
    """The schema under which to encode these rows: it needs no column whose values were passed instead."""
    is_passed = isinstance(rows, _TableWithOffsets)
    return with_offset_columns(schema, dict.fromkeys(rows.offsets)) if is_passed else schema


def encode_with_offset(schema: Schema, rows: Any, *, quiet: bool = False) -> tuple[Encoded, np.ndarray]:
    """The encoded rows, and what to add to their raw scores, as rows x 1."""
    table = as_table(rows)
    encoded = encode(schema_for(schema, table), table, quiet=quiet)
    return encoded, total_offset(encoded, offset_values(schema, table))[:, None]


def row_offset(schema: Schema, row: Mapping[str, Any]) -> float:
    """What to add to a dict's raw scores."""
    total = 0.0
    for kind, column in schema.offsets:
        source = None if column is None else schema.columns[column]
        cell: Any = source and row.get(source.name)
        if source is None or type(cell) not in (int, float) or cell in source.markers:
            return float(encode_with_offset(schema, [dict(row)], quiet=True)[1].item())
        total += as_score(kind, np.array([cell]), source.name).item()
    return total


def total_offset(rows: Encoded, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """What to add to each row's raw score. `values` stand in for the schema's columns."""
    check_kinds(rows.schema, values)
    total = np.zeros(rows.n_rows)
    for kind, column in rows.schema.offsets:
        if kind in values:
            total += as_score(kind, values[kind])
        elif column is not None:
            total += as_score(kind, rows.column(column), rows.schema.columns[column].name)
        else:
            raise DataError(
                f"The model was fitted with {kind} values, so new rows need theirs: pass {kind}= "
                f"({kind}={int(kind == 'exposure')} leaves it out), or {kind}_val= with X_val"
                + (f", or give them a column named {kind!r}." if _is_free_name(rows.schema, kind) else ".")
            )
    return total


def as_score(kind: str, values: np.ndarray, name: str | None = None) -> np.ndarray:
    """An offset, or an exposure's logarithm, after checking every value."""
    values, is_exposure = np.asarray(values, np.float64), kind == "exposure"
    faults = {
        "missing": np.isnan(values),
        "infinite": np.isinf(values),
        "0 or less": (values <= 0) & is_exposure,
    }
    for fault, rows in faults.items():
        if count := int(np.count_nonzero(rows)):
            subject = f"The {kind}" + (f" {name!r}" if name is not None else "")
            raise DataError(f"{subject} is {fault} in {counted(count, 'row')}; correct or drop them.")
    return np.log(values) if is_exposure else values


def check_kinds(schema: Schema, given: Mapping[str, Any]) -> None:
    for kind in given.keys() - {own.kind for own in schema.offsets}:
        raise SettingError(f"The model was fitted without an {kind}, so it cannot take one.")


def check_same_columns(schema: Schema, given: Mapping[str, Any]) -> None:
    """A warm start must train with the column that `predict` will read."""
    for column, kind in schema.offset_columns.items():
        if isinstance(name := given.get(kind), str) and name != (kept := schema.columns[column].name):
            raise SettingError(f"A warm start keeps the {kind} column {kept!r}, so it cannot take {name!r}.")


def with_offset_columns(schema: Schema, names: Mapping[str, str | None]) -> Schema:
    """The schema that reads these kinds from other columns, or, for None, from no column."""
    check_kinds(schema, names)
    columns, offsets = list(schema.columns), list(schema.offsets)
    for at, (kind, old) in enumerate(schema.offsets):
        if kind not in names or (old is not None and columns[old].name == names[kind]):
            continue
        if old is not None:
            columns[old] = replace(columns[old], set_aside=f"a replaced {kind}")
        if (name := names[kind]) is not None:
            if not schema.named:
                raise SettingError(
                    f"The model was fitted without column names, so no name can give its {kind}."
                )
            if name in (column.name for column in columns):
                raise SettingError(
                    f"The model has another use for column {name!r}, so it cannot be the {kind}."
                )
            columns.append(Column(name, "number", "float"))
        offsets[at] = Offset(kind, None if name is None else len(columns) - 1)
    return replace(schema, columns=tuple(columns), offsets=tuple(offsets))


def _is_free_name(schema: Schema, name: str) -> bool:
    return schema.named and all(column.name != name for column in schema.columns)


def _position(kind: str, name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise DataError(f"{kind} names {name!r}, which is not a column of X{suggestion(name, names)}.")
    return names.index(name)
