"""Which rows are held out: each row draws a lot, and a holdout is a range of lots."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sapwood.runtime.seeds import mix, uniforms

N_LOTS = 200
NEVER_HELD = 255

Ordering = Literal["rows", "groups", "time"]

_GOLDEN = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Holdout:
    """Rows with a lot from `first` up to `stop` validate; those below `unused_below` take no part."""

    first: int = 0
    stop: int = 0
    unused_below: int = 0

    def __bool__(self) -> bool:
        return self.stop > self.first

    def validates(self, lots: np.ndarray) -> np.ndarray:
        return (lots >= self.first) & (lots < self.stop)

    def trains(self, lots: np.ndarray) -> np.ndarray:
        return (lots >= self.unused_below) & ~self.validates(lots)


def holdout_of(share: float) -> Holdout:
    """About this share of the rows; the latest, where lots follow time."""
    return Holdout(0, min(max(round(share * N_LOTS), 1), N_LOTS - 1))


def folds_of(count: int, ordering: Ordering) -> list[Holdout]:
    """Holdouts that share out all rows; by time, the later half, each scored by a fit on earlier rows."""
    bounds = (
        np.linspace(0, N_LOTS // 2 if ordering == "time" else N_LOTS, count + 1).round().astype(int).tolist()
    )
    return [
        Holdout(first, stop, first if ordering == "time" else 0)
        for first, stop in zip(bounds, bounds[1:], strict=False)
    ]


def lots_by_row(
    n_rows: int, seed: int, classes: np.ndarray | None, earlier: np.ndarray | int = 0
) -> np.ndarray:
    """Lots for shuffled holdouts in which every class has its share, however the rows are sorted.

    A row's lot follows from its rank within its class; `earlier` counts the rows (of each class) that
    came before these. Multiples of the golden ratio fill any range of lots evenly. A class's first row
    always trains.
    """
    if classes is None:
        ranks, starts = np.arange(n_rows) + earlier, np.uint64(mix(seed, 0) << 1)
    else:
        counts = np.bincount(classes, minlength=np.size(earlier))
        ranks = np.empty(n_rows, np.int64)
        ranks[np.argsort(classes.astype(np.int16), kind="stable")] = np.arange(n_rows)
        ranks += (earlier + counts - np.cumsum(counts))[classes]
        starts = (uniforms(seed, 0, len(counts)) * 2.0**64).astype(np.uint64)[classes]
    turns = ranks.astype(np.uint64) * np.uint64(_GOLDEN) + starts
    lots = ((turns >> np.uint64(32)) * np.uint64(N_LOTS) >> np.uint64(32)).astype(np.uint8)
    lots[ranks == 0] = NEVER_HELD
    return lots
