"""The cells of a text file or a sheet, as strings, before the table among them is found."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sapwood.files.cells.text import CELLS, trimmed

Row = tuple[str | None, ...]

_WIDE = 200  # columns, past which one query for each costs more than copying them into one


@dataclass(frozen=True)
class Grid:
    """Trimmed cells. `filled` has their shape, so that counting costs no query for each column."""

    cells: pl.DataFrame
    filled: np.ndarray

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> "Grid":
        if frame.width <= _WIDE:
            frame = frame.select(trimmed(pl.all()))
            return cls(frame, frame.select(pl.all().is_not_null()).to_numpy().astype(bool, copy=False))
        columns, filled, untrimmed = [], [], frame.get_columns()
        for start in range(0, frame.width, 5 * _WIDE):
            batch = untrimmed[start : start + 5 * _WIDE]
            before = pl.concat(batch, rechunk=True).alias(CELLS)
            after = before.to_frame().select(trimmed(pl.all())).to_series().rechunk()
            filled.append(after.is_not_null().to_numpy().reshape(len(batch), frame.height))
            for at in np.flatnonzero(before.ne_missing(after).to_numpy().reshape(filled[-1].shape).any(1)):
                batch[at] = after.slice(int(at) * frame.height, frame.height).alias(batch[at].name)
            columns += batch
        return cls(pl.DataFrame(columns), np.concatenate(filled).T)

    @property
    def width(self) -> int:
        return self.cells.width

    def select(self, positions: np.ndarray) -> "Grid":
        """The columns at these ascending positions."""
        if len(positions) == self.width:
            return self
        return Grid(self.cells[:, positions.tolist()], self.filled[:, positions])

    def head(self, n_rows: int) -> "Grid":
        return Grid(self.cells.head(n_rows), self.filled[:n_rows])

    def take(self, rows: np.ndarray) -> pl.DataFrame:
        """The cells of these ascending rows."""
        if len(rows) and rows[-1] - rows[0] >= len(rows):
            return self.cells[rows]
        return self.cells.slice(int(rows[0]) if len(rows) else 0, len(rows))

    def row(self, row: int) -> Row:
        return self.cells.row(int(row))

    def column(self, position: int) -> pl.Series:
        return self.cells.to_series(int(position))

    def rows_like(self, labels: Row) -> np.ndarray:
        """The rows that have each of these labels in its place, if there are two labels or more."""
        named = [(at, label) for at, label in enumerate(labels) if label]
        if len(named) < 2:
            return np.empty(0, np.intp)
        same = np.ones(self.cells.height, bool)
        for at, label in named[:_WIDE]:
            same &= self.column(at).eq_missing(label).to_numpy()
            if not same.any():
                break
        return np.flatnonzero(same)


def is_too_sparse(n_cells: int, content: int) -> bool:
    """Whether a grid would take far more memory than its content, in characters or filled cells, needs."""
    return n_cells > 10 * content + 10**7
