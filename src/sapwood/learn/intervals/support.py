"""Which values a target can take, judged from its training values."""

from typing import NamedTuple

import numpy as np

from sapwood.data.source import Batch, Source
from sapwood.model.intervals import Support

_FULL_SCALES = (1.0, 100.0)  # of shares and of percentages
_LARGEST_COUNT = 2.0**31
# An extreme that this many rows reach is a cap. If it is not, a new row passes it about once in all the rows.
_MIN_TIES = 3
# Over time a target moves on past its extremes, unless this share of the rows is held at one.
_MIN_SHARE_OVER_TIME = 0.02


class _Extreme(NamedTuple):
    """The highest of some values, and how many reach it."""

    value: float
    ties: int

    @classmethod
    def of(cls, values: np.ndarray) -> "_Extreme":
        highest = float(values.max(initial=-np.inf))
        return cls(highest, int(np.count_nonzero(values == highest)))

    def joined(self, other: "_Extreme") -> "_Extreme":
        return self._replace(ties=self.ties + other.ties) if self.value == other.value else max(self, other)


_Tally = tuple[_Extreme, _Extreme, bool]
"""The extremes of the negated target and of the target, and whether it is all whole numbers."""


def learn_support(source: Source, is_over_time: bool, has_offset: bool) -> Support:
    """An offset or an exposure may carry a new row to any size, so it leaves only the target's sign."""
    negated, top, is_whole = source.reduce(_tally, _joined)
    lowest, highest = -negated.value, top.value
    support = Support(0.0 if lowest >= 0 else -np.inf, 0.0 if highest <= 0 else np.inf, is_whole)
    if has_offset:
        return support
    if lowest >= 0 and not is_over_time:
        scales = (scale for scale in _FULL_SCALES if scale / 2 < highest <= scale)
        support = support._replace(highest=next(scales, support.highest))
    enough = max(_MIN_TIES, _MIN_SHARE_OVER_TIME * source.n_rows if is_over_time else 0)
    return support._replace(
        lowest=lowest + 0.0 if negated.ties >= enough else support.lowest,
        highest=highest if top.ties >= enough else support.highest,
    )


def open_towards(support: Support, drift: float, y: np.ndarray) -> Support:
    """Without a limit that the target is heading for but has not met, as a falling profit passes 0."""
    if drift < 0 and y.min() > support.lowest:
        return support._replace(lowest=-np.inf)
    return support._replace(highest=np.inf) if drift > 0 and y.max() < support.highest else support


def _tally(batch: Batch) -> _Tally:
    y = batch.labels.y
    return _Extreme.of(-y), _Extreme.of(y), bool(((y == np.rint(y)) & (np.abs(y) < _LARGEST_COUNT)).all())


def _joined(one: _Tally, other: _Tally) -> _Tally:
    return one[0].joined(other[0]), one[1].joined(other[1]), one[2] and other[2]
