"""A number for each combination of several columns' values: a target statistic, or a frequency.

The table has an entry for each combination that its `Key` lists, and a last for all others.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sapwood.table.features.base import Cell, Computed, Exporter, RowForm
from sapwood.table.features.lookups import Lookup

if TYPE_CHECKING:
    from sapwood.table.encoded import Encoded
    from sapwood.table.schema import Feature, Schema

KEY_SIGN = "&"

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


@dataclass(frozen=True, eq=False)
class Key:
    """Columns x combinations: numbers or category codes, where NaN stands for missing as a value does."""

    combinations: np.ndarray

    def __len__(self) -> int:
        return int(self.combinations.shape[1])

    @functools.cached_property
    def _by_hash(self) -> tuple[np.ndarray, np.ndarray]:
        hashes = row_hashes(self.combinations)
        order = np.argsort(hashes)
        return np.append(hashes[order], np.uint64(0)), np.append(order, len(self))

    @functools.cached_property
    def _by_values(self) -> dict[tuple[float | None, ...], int]:
        return {_comparable(values): at for at, values in enumerate(self.combinations.T.tolist())}

    def positions(self, columns: Iterable[np.ndarray]) -> np.ndarray:
        """Each row's place in a table."""
        (known, places), hashes = self._by_hash, row_hashes(columns)
        nearest = np.searchsorted(known[:-1], hashes)
        return np.where(known[nearest] == hashes, places[nearest], len(self))

    def position(self, *values: float) -> float:
        return self._by_values.get(_comparable(values), len(self))

    @functools.cached_property
    def is_sound(self) -> bool:
        """Whether a key from a file lists distinct combinations."""
        if self.combinations.dtype != "f8" or self.combinations.ndim != 2 or not len(self.combinations):
            return False
        return bool(np.diff(self._by_hash[0][:-1]).all())


def row_hashes(columns: Iterable[np.ndarray]) -> np.ndarray:
    """64 bits for each row, which are equal where the rows' values are."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        values = np.add(column, 0.0, dtype=np.float64)  # without negative zeros
        values[np.isnan(values)] = math.nan
        hashes = hashes + values.view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> _HALF
            hashes *= _ODD
    return hashes


def _comparable(values: Iterable[float]) -> tuple[float | None, ...]:
    return tuple([value if value == value else None for value in values])


@dataclass(frozen=True)
class KeyLookup(Lookup):
    """Its feature's `index` is that of its key in the schema."""

    kinds = ("number", "category")
    fields = ("other", "further", "table", "index")

    def name(self, feature: Feature, schema: Schema) -> str:
        return f" {KEY_SIGN} ".join(schema.columns[at].name for at in feature.columns) + self.suffix

    def n_entries(self, feature: Feature, schema: Schema) -> int:
        return len(schema.keys[feature.index]) + 1

    def is_complete(self, feature: Feature, schema: Schema) -> bool:
        if not (0 <= feature.index < len(schema.keys) and (key := schema.keys[feature.index]).is_sound):
            return False
        if len(key.combinations) != len(feature.columns):
            return False
        columns = (schema.columns[at] for at in feature.columns)
        return super().is_complete(feature, schema) and all(
            (np.isnan(values) | (values.round().clip(0, len(column.categories) - 1) == values)).all()
            for column, values in zip(columns, key.combinations, strict=True)
            if column.kind == "category"
        )

    def positions(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        key, found = encoded.schema.keys[feature.index], encoded.found_in_block
        if found is None or (key, feature.columns) not in found:
            found = {} if found is None else found
            found[key, feature.columns] = key.positions(encoded.column(at, rows) for at in feature.columns)
        return found[key, feature.columns]

    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        assert feature.table is not None
        position = Computed(schema.keys[feature.index].position, *map(Cell, feature.columns))
        return Computed(functools.partial(_entry, feature.table), position)

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        assert feature.table is not None
        return exporter.key_entry(feature.operation, feature.columns, feature.index, feature.table)


def _entry(table: np.ndarray, position: float) -> float:
    return float(table.item(int(position)))


KEY_LOOKUPS = {"keytarget": KeyLookup(" (target statistic)"), "keycount": KeyLookup(" (frequency)")}
