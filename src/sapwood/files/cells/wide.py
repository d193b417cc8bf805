"""Typing the plain columns of a wide table together, since a dozen polars calls for each would dominate."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from sapwood.files.cells.categories import spelling_keys
from sapwood.files.cells.numbers import AMBIGUOUS_POINT, HUNDREDS, LEADING_ZERO
from sapwood.files.cells.text import CELLS, blanked

_MIN_WIDTH, _MAX_HEIGHT, _BLOCK_CELLS = 32, 10_000, 2**18


class PlainColumn(NamedTuple):
    """Numbers as a program writes them, or text in which no cell could be anything else."""

    values: pl.Series
    mark: str | None = None  # the decimal mark, if any cell has one
    is_ambiguous: bool = False  # every mark could be a thousands separator
    is_fraction: bool = False  # no value is beyond -1 and 1


class PlainColumns:
    """Finds the plain columns a block at a time, as they are asked for."""

    def __init__(
        self, frame: pl.DataFrame, markers: Collection[str], may_be_value: Callable[[pl.Series], pl.Series]
    ) -> None:
        self._markers, self._may_be_value = list(markers), may_be_value
        self._found: dict[str, PlainColumn] = {}
        is_wide = frame.width >= _MIN_WIDTH and 0 < frame.height <= _MAX_HEIGHT
        columns = [cells for cells in frame.get_columns() if cells.dtype == pl.String] if is_wide else []
        width = _BLOCK_CELLS // max(frame.height, 1) + 1
        blocks = [columns[start : start + width] for start in range(0, len(columns), width)]
        self._waiting = {cells.name: block for block in blocks for cells in block}

    def get(self, name: str) -> PlainColumn | None:
        if block := self._waiting.get(name):
            names = [cells.name for cells in block]
            self._found |= {names[at]: plain for at, plain in self._typed(block).items()}
            for own in names:
                del self._waiting[own]
        return self._found.get(name)

    def _typed(self, block: list[pl.Series]) -> dict[int, PlainColumn]:
        height = len(block[0])
        text = pl.concat(block, rechunk=True).alias(CELLS)
        text = blanked(text, text.is_in(self._markers))

        def any_cell(flags: pl.Series) -> np.ndarray:
            return np.asarray(flags.fill_null(False).to_numpy().reshape(-1, height).any(axis=1))

        def own_rows(cells: pl.Series, at: int) -> pl.Series:
            return cells.slice(at * height, height)

        pointed = text.str.replace(",", ".", literal=True)
        numbers = pointed.cast(pl.Float64, strict=False)
        size, integers = numbers.abs(), numbers.cast(pl.Int64, strict=False)
        has_point, has_comma = (any_cell(text.str.contains(mark, literal=True)) for mark in ".,")
        is_clear = any_cell(pointed.str.contains(".", literal=True) & ~pointed.str.contains(AMBIGUOUS_POINT))
        is_ambiguous = (has_point | has_comma) & ~is_clear
        is_odd = text.is_not_null() & ~(size < 2.0**53).fill_null(False) | text.str.contains(LEADING_ZERO)
        is_numeric = ~any_cell(is_odd) & ~(has_point & has_comma)
        is_numeric &= ~(is_ambiguous & has_point & any_cell(text.str.contains(HUNDREDS)))
        has_number = any_cell(numbers.is_not_null())
        is_whole, is_fraction = has_number & ~any_cell(numbers != numbers.floor()), ~any_cell(size > 1)
        found = {
            at: PlainColumn(
                own_rows(integers if is_whole[at] else numbers, at),
                "." if has_point[at] else "," if has_comma[at] else None,
                bool(is_ambiguous[at]),
                bool(is_fraction[at]),
            )
            for at in np.flatnonzero(is_numeric).tolist()
        }
        is_text = ~is_numeric & ~has_number & ~any_cell(text.str.len_bytes() != text.str.len_chars())
        if is_text.any():
            cells = pl.DataFrame({"at": np.repeat(np.arange(len(block)), height), CELLS: text})
            cells = cells.filter(np.repeat(is_text, height)).drop_nulls().unique()
            distinct = cells[CELLS].unique()
            has_twin = cells.with_columns(spelling_keys(cells[CELLS])).is_duplicated()
            may_be_value = cells[CELLS].is_in(distinct.filter(self._may_be_value(distinct)).implode())
            is_text[cells["at"].filter(has_twin | may_be_value).to_numpy()] = False
            found |= {at: PlainColumn(own_rows(text, at)) for at in np.flatnonzero(is_text).tolist()}
        return found
