"""Which rows and columns each member of an ensemble learns from. A seed is enough to draw them again."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.runtime.seeds import mix, uniforms

ROWS, COLUMNS, GROWTH, SHUFFLE = range(4)
"""What a member's seed is mixed with, for each of its uses."""

_DIGEST_ROWS = 8


class Sampling(NamedTuple):
    """Draw `n_draws` of `n_items`. Drawing all of them without replacement is no sampling at all."""

    n_items: int
    n_draws: int
    replace: bool

    def counts(self, seed: int) -> np.ndarray:
        """How often each item is drawn."""
        if self.replace:
            drawn = (uniforms(seed, 0, self.n_draws) * self.n_items).astype(np.int64)
        elif self.n_draws < self.n_items:
            drawn = np.argpartition(uniforms(seed, 0, self.n_items), self.n_draws)[: self.n_draws]
        else:
            return np.ones(self.n_items, np.int64)
        return np.bincount(drawn, minlength=self.n_items)


class Bag(NamedTuple):
    """One member's seed and samplings. With `blocks`, each row's block, it draws whole blocks of rows."""

    seed: int
    rows: Sampling
    columns: Sampling
    blocks: np.ndarray | None = None

    def row_counts(self) -> np.ndarray:
        counts = self.rows.counts(self.seed_for(ROWS))
        return counts if self.blocks is None else counts[self.blocks]

    def on_rows(self, n_rows: int) -> "Bag":
        """The bag that draws the same share of another table's rows."""
        n_draws = max(1, self.rows.n_draws * n_rows // self.rows.n_items)
        return self._replace(rows=Sampling(n_rows, n_draws, self.rows.replace), blocks=None)

    def drawn_rows(self) -> np.ndarray:
        counts = self.row_counts()
        return np.repeat(np.arange(len(counts)), counts)

    def drawn_columns(self) -> np.ndarray:
        """A column that is drawn twice is listed once."""
        return np.flatnonzero(self.columns.counts(self.seed_for(COLUMNS)))

    def seed_for(self, use: int) -> int:
        return mix(self.seed, use)


@dataclass(frozen=True)
class BagParams:
    """How many rows and columns a member draws; None is as many as there are."""

    bootstrap: bool = True
    n_rows: int | None = None
    bootstrap_columns: bool = False
    n_columns: int | None = None


def make_bags(
    dataset: Dataset, params: BagParams, seed: int, members: range, blocks: np.ndarray | None = None
) -> list[Bag]:
    """The bags of some members, which do not depend on who draws the others."""
    n_rows, n_columns = dataset.n_rows, len(dataset.schema.columns)
    rows = Sampling(n_rows, params.n_rows or n_rows, params.bootstrap)
    if blocks is not None:
        n_blocks = int(blocks.max()) + 1
        n_draws = max(1, rows.n_draws * n_blocks // n_rows)
        rows = Sampling(n_blocks, n_draws, params.bootstrap)
    columns = Sampling(n_columns, params.n_columns or n_columns, params.bootstrap_columns)
    return [Bag(mix(seed, member), rows, columns, blocks) for member in members]


def bags_to_table(bags: list[Bag]) -> np.ndarray:
    return np.array([(bag.seed, *bag.rows, *bag.columns) for bag in bags], np.int64)


def bags_from_table(table: np.ndarray, blocks: np.ndarray | None) -> list[Bag]:
    return [Bag(row[0], Sampling(*row[1:4]), Sampling(*row[4:]), blocks) for row in table.tolist()]


def rows_digest(dataset: Dataset) -> int:
    """A checksum of the training rows: their targets and a few rows' features."""
    sample = dataset.features.take(np.linspace(0, dataset.n_rows - 1, _DIGEST_ROWS).astype(np.int64))
    return zlib.crc32(dataset.y.tobytes() + np.nan_to_num(sample.block()).tobytes())


def leaves_rows_out(bags: list[Bag]) -> bool:
    return any(bag.rows.replace or bag.rows.n_draws < bag.rows.n_items for bag in bags)
