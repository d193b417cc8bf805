"""Finding a row's combination of values in a key, with what both exports can do to whole numbers."""

import functools
from typing import Protocol

import numpy as np

from sapwood.export.parts import missing_slot, unseen_slot
from sapwood.table.schema import Schema

_MAX_CODE = 2**53  # which a double still holds


class WholeNumbers(Protocol):
    """Results are whole numbers, known by name."""

    def slot(self, column: int) -> str:
        """The slot of a row's category."""

    def slot_among(self, column: int, levels: np.ndarray) -> str:
        """As if a column of numbers had these categories."""

    def appended(self, code: str, base: int, digit: str) -> str:
        """`code * base + digit`."""

    def position_among(self, code: str, codes: np.ndarray) -> str:
        """Where a code stands among distinct `codes`; their number, if it is not there."""


class KeyPositions:
    """A combination's code has each column's slot as a digit.

    Before a code grows too long, it gives way to its position among the key's own codes so far.
    """

    def __init__(self, schema: Schema, numbers: WholeNumbers) -> None:
        self._schema, self._numbers = schema, numbers
        self.position, self._number_slot = functools.cache(self._position), functools.cache(self._slot_among)

    def _position(self, columns: tuple[int, ...], index: int) -> str:
        digits = map(self._digit, columns, self._schema.keys[index].combinations)
        name, codes, n_codes = next(digits)
        for digit, slots, base in digits:
            if n_codes * base > _MAX_CODE:
                distinct, codes = np.unique(codes, return_inverse=True)
                name, n_codes = self._numbers.position_among(name, distinct), len(distinct) + 1
            name, codes, n_codes = (
                self._numbers.appended(name, base, digit),
                codes * base + slots,
                n_codes * base,
            )
        return self._numbers.position_among(name, codes)

    def _digit(self, at: int, values: np.ndarray) -> tuple[str, np.ndarray, int]:
        """The name of a row's slot in a column, the slots of these values, and the number of slots."""
        column = self._schema.columns[at]
        if column.kind == "category":
            slots = np.where(np.isnan(values), missing_slot(column), values).astype(np.int64)
            return self._numbers.slot(at), slots, unseen_slot(column) + 1
        name, levels = self._number_slot(at)
        return name, np.searchsorted(levels, values), len(levels) + 2  # NaN sorts last

    def _slot_among(self, at: int) -> tuple[str, np.ndarray]:
        """One search of a column of numbers serves all the keys that read it."""
        features, keys = self._schema.features, self._schema.keys
        lines = {(own.index, own.columns.index(at)) for own in features if own.is_keyed and at in own.columns}
        values = np.concatenate([keys[index].combinations[line] for index, line in lines])
        levels = np.unique(values[~np.isnan(values)]) + 0.0
        return self._numbers.slot_among(at, levels), levels
