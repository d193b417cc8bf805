"""Which rows are held out: each row has one of 200 fold ids, and a holdout is a range of them.

With a gap, or with groups and time together, some rows neither train nor validate. A row then has two ids in
a uint16. The low byte says when it validates. The high byte, XORed with the low one, says when it trains.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.gaps import Gap, TimeWithGap
from sapwood.data.labels import input_column, sorted_values
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import DataError
from sapwood.runtime.seeds import mix, uniforms
from sapwood.table.columns import Categorical, RawColumn, check_length, check_present
from sapwood.table.frames import RawTable, as_column, as_table

N_FOLD_IDS = 200
NEVER_HELD = 255

Ordering = Literal["rows", "groups", "time"]

_HANDS = (5, 2, 2, 2, 5)  # the prime factors of N_FOLD_IDS
_ROWS_TO_MATCH = 2000  # by which a column is known for the time
_LATEST = N_FOLD_IDS // 5  # the ids of the latest fifth of the rows
_MIN_NEW_GROUPS_SHARE = 0.05  # of all rows, in groups that start in that fifth


@dataclass(frozen=True)
class Holdout:
    """Rows with a fold id from `first` up to `stop` validate; those below `unused_below` take no part."""

    first: int = 0
    stop: int = 0
    unused_below: int = 0

    def __bool__(self) -> bool:
        return self.stop > self.first

    def validates(self, fold_ids: np.ndarray) -> np.ndarray:
        return self._holds(fold_ids & 255)

    def trains(self, fold_ids: np.ndarray) -> np.ndarray:
        own = training_ids(fold_ids)
        return np.asarray((own >= self.unused_below) & ~self._holds(own))

    def _holds(self, ids: np.ndarray) -> np.ndarray:
        return (ids >= self.first) & (ids < self.stop)


def training_ids(fold_ids: np.ndarray) -> np.ndarray:
    """Each row's id as a training row, which falls as time goes on where the ids follow time."""
    return fold_ids if fold_ids.dtype == np.uint8 else (fold_ids ^ fold_ids >> 8).astype(np.uint8)


def holdout_of(share: float) -> Holdout:
    """About this share of the rows; the latest, where fold ids follow time."""
    return Holdout(0, min(max(round(share * N_FOLD_IDS), 1), N_FOLD_IDS - 1))


def folds_of(count: int, ordering: Ordering) -> list[Holdout]:
    """Holdouts that share out all rows; by time, the later half, each scored by a fit on earlier rows."""
    bounds = (
        np.linspace(0, N_FOLD_IDS // 2 if ordering == "time" else N_FOLD_IDS, count + 1)
        .round()
        .astype(int)
        .tolist()
    )
    return [
        Holdout(first, stop, first if ordering == "time" else 0) for first, stop in itertools.pairwise(bounds)
    ]


def leaves_rows_out(folds: Sequence[Holdout], ordering: Ordering) -> bool:
    """Whether some rows train none of the folds' fits, so that a model to keep must be fitted again."""
    return ordering == "time" or len(folds) == 1


class Split(NamedTuple):
    """A fold id for each row, and what the ids follow. All folds and holdouts come from it.

    `time_column` is the schema's column that holds the time, if the model reads it.
    """

    fold_ids: np.ndarray
    ordering: Ordering = "rows"
    time_column: int | None = None

    def blocks(self) -> np.ndarray | None:
        """Numbers from 0 for the blocks of whole groups that a bag draws; None where it draws rows."""
        if self.ordering != "groups":
            return None
        return np.unique(self.fold_ids, return_inverse=True)[1].astype(np.uint8)

    def anew(self) -> "Split":
        """For folds among held-out rows. Groups and spans of time stay whole, but any may learn from any."""
        ids = self.fold_ids & 255
        return Split(_ids_in_order(np.bincount(ids))[ids], "rows" if self.ordering == "rows" else "groups")

    def take(self, rows: np.ndarray) -> "Split":
        return self._replace(fold_ids=self.fold_ids[rows])

    def sides(self, folds: Sequence[Holdout]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each fold's training rows and held-out rows."""
        for fold in folds:
            yield np.flatnonzero(fold.trains(self.fold_ids)), np.flatnonzero(fold.validates(self.fold_ids))

    def holdout(self, share: float) -> Holdout:
        """`holdout_of`, or an empty one where that would leave no rows to train or none to validate."""
        return next(iter(usable([holdout_of(share)], rows_by_fold_id(self.fold_ids))), Holdout())

    def folds(self, count: int) -> list[Holdout]:
        """Those of `folds_of` that have rows on both sides."""
        return usable(folds_of(count, self.ordering), rows_by_fold_id(self.fold_ids))


def rows_by_fold_id(fold_ids: np.ndarray) -> np.ndarray:
    return np.bincount(fold_ids, minlength=2**16 if fold_ids.dtype == np.uint16 else 2**8)


def usable(holdouts: Sequence[Holdout], by_fold_id: np.ndarray) -> list[Holdout]:
    """The holdouts that have rows on both sides, given the number of rows that have each fold id."""
    drawn = np.flatnonzero(by_fold_id)
    return [own for own in holdouts if own.validates(drawn).any() and own.trains(drawn).any()]


def split_of(dataset: Dataset, seed: int, X: Any = None, groups: Any = None, time: Any = None) -> Split:
    """Fold ids for the dataset made from `X`. `groups` or `time` has a value a row, or names a column."""
    if groups is None and time is None:
        classes = None if dataset.targets[0].classes is None else dataset.y[:, 0]
        return Split(fold_ids_by_row(dataset.n_rows, seed, classes))
    time, gap = time if isinstance(time, TimeWithGap) else (time, None)
    times = _column_of(time, "time", dataset, X)
    split = split_by(_column_of(groups, "groups", dataset, X), times, gap, seed)
    return split if times is None else split._replace(time_column=_column_holding(times, dataset))


def given_split(dataset: Dataset, X: Any, groups: Any, time: Any, seed: int = 0) -> Split:
    """For a fit that draws no random rows to hold out: the split by any groups or time, and else none."""
    if groups is None and time is None:
        return Split(np.full(dataset.n_rows, NEVER_HELD, np.uint8))
    return split_of(dataset, seed, X, groups, time)


def _column_holding(times: RawColumn, dataset: Dataset) -> int | None:
    """The first column that orders the rows as these times do."""
    rows = np.unique((uniforms(0, 0, _ROWS_TO_MATCH) * dataset.n_rows).astype(np.int64))
    ranks, sample, schema = sorted_values(times.take(rows))[1], dataset.features.take(rows), dataset.schema
    if sample.is_sparse:
        return None
    for at in (feature.column for feature in schema.features if feature.operation == "value"):
        is_ordered = schema.columns[at].kind != "category"
        if is_ordered and np.array_equal(np.unique(sample.column(at), return_inverse=True)[1], ranks):
            return at
    return None


def _column_of(given: Any, argument: str, dataset: Dataset, X: Any) -> RawColumn | None:
    if given is None:
        return None
    if hasattr(X, "shape") or isinstance(given, str) or isinstance(X, dict | RawTable):
        column = input_column(given, as_table(X), argument)
    else:  # a list of rows is slow to read, and only its length is needed
        column = as_column(given, argument)
        check_length(column, len(X), argument)
    return column if dataset.kept is None else column.take(dataset.kept)


def split_by(
    groups: RawColumn | None,
    time: RawColumn | None,
    gap: Gap | None,
    seed: int,
    repeats: np.ndarray | None = None,
) -> Split:
    """Fold ids that keep each group on one side, that fall as time goes on, or both.

    An entry may stand for `repeats` rows.
    """
    if time is None:
        assert groups is not None
        _, ranks, counts = _ranked(groups, "group", repeats)
        return Split(_group_ids(counts, seed)[ranks], "groups")
    if isinstance(time, Categorical) and time.has_text:
        raise DataError("The time column holds text, which has no order in time; give dates or numbers.")
    moments, ranks, counts = _ranked(time, "time", repeats)
    by_moment = _time_ids(counts)
    validating = training = by_moment[ranks]
    if groups is None and gap is None:
        return Split(training, "time")
    if gap is not None:
        training = by_moment[_last_within(moments, gap.in_units_of(time))][ranks]
    if groups is not None:
        validating, training = _with_groups(groups, validating, training, seed, repeats)
    if not ((training >= _LATEST).any() and (validating < _LATEST).any()):
        causes = {"a shorter gap": gap, "groups or time alone": groups}
        remedies = [remedy for remedy, given in causes.items() if given is not None]
        raise DataError(f"No split by time leaves rows on both sides; give {', or '.join(remedies)}.")
    return Split((training ^ validating).astype(np.uint16) << 8 | validating, "time")


def _last_within(moments: np.ndarray, gap: float) -> np.ndarray:
    """For each of the rising moments, the position of the last one that is at most `gap` later."""
    if moments.dtype.kind in "iu":  # in whole numbers, since a float64 rounds nanoseconds
        moments = moments.astype(np.uint64) - moments[:1].astype(np.uint64)
        ends = moments + np.minimum(np.uint64(min(int(gap), int(moments[-1]))), moments[-1] - moments)
    else:
        ends = moments + gap
    return np.asarray(np.searchsorted(moments, ends, side="right") - 1)


def _with_groups(
    groups: RawColumn, validating: np.ndarray, training: np.ndarray, seed: int, repeats: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Ids by time, changed so that a group that validates has no training rows."""
    _, ranks, counts = _ranked(groups, "group", repeats)
    starts = np.zeros(len(counts), np.uint8)
    np.maximum.at(starts, ranks, validating)
    if counts[starts < _LATEST].sum() >= _MIN_NEW_GROUPS_SHARE * counts.sum():
        return starts[ranks], training
    # Nearly all groups are there from early on, as in a panel. A third of them are kept for validation.
    is_kept = (_group_ids(counts, seed) < N_FOLD_IDS // 3)[ranks]
    return np.where(is_kept, validating, np.uint8(NEVER_HELD)), np.where(is_kept, np.uint8(0), training)


def _group_ids(counts: np.ndarray, seed: int) -> np.ndarray:
    """Each group's fold id, from the groups' numbers of rows in the order of their values."""
    draws, largest = uniforms(seed, 0, len(counts)), counts.argmax()
    draws[largest] = 1  # last in line, so that no early holdout takes every row
    order, fold_ids = np.argsort(draws), np.empty(len(counts), np.uint8)
    fold_ids[order] = _ids_in_order(counts[order])
    if 2 * counts[largest] > counts.sum():
        fold_ids[largest] = NEVER_HELD
    return fold_ids


def _time_ids(counts: np.ndarray) -> np.ndarray:
    """Each moment's fold id, from the moments' row counts in rising order. The earliest always trains."""
    fold_ids = _ids_in_order(counts[::-1])[::-1]
    fold_ids[0] = NEVER_HELD
    return fold_ids


def _ids_in_order(counts: np.ndarray) -> np.ndarray:
    return np.asarray((np.cumsum(counts) - counts) * N_FOLD_IDS // counts.sum(), np.uint8)


def _ranked(
    column: RawColumn, noun: str, repeats: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted distinct values, each row's position among them, and each one's number of rows."""
    check_present(column, noun)
    distinct, ranks = sorted_values(column)
    if len(distinct) < 2:
        raise DataError(f"Every row has the same {noun}, so no rows can be held out by it.")
    return distinct, ranks, np.bincount(ranks, repeats).astype(np.int64)


def fold_ids_by_row(
    n_rows: int, seed: int, classes: np.ndarray | None, earlier: np.ndarray | int = 0
) -> np.ndarray:
    """Fold ids for shuffled, stratified holdouts: every class has its share, however the rows are sorted.

    A row's id follows from its rank within its class, so rows added later change none; `earlier` counts the
    rows (of each class) that came before these. A class's first row always trains.
    """
    codes = np.zeros(n_rows, np.int32) if classes is None else classes.astype(np.int32)
    dealt = np.zeros(max(codes.max(initial=0) + 1, np.size(earlier)), np.int64) + earlier
    fold_ids = np.empty(n_rows, np.uint8)
    _deal(seed, codes, dealt, fold_ids)
    return fold_ids


@kernel
def _deal(seed: int, classes: np.ndarray, dealt: np.ndarray, fold_ids: np.ndarray) -> None:
    """Every five rows of a class go to the five fifths of the ids, and so on within each fifth.

    Each such deal has its own random order. Any fixed sequence would fall in step with some sorted panel.
    """
    for row in range(len(classes)):
        code = classes[row]
        turn, key, fold_id = dealt[code] - 1, mix(seed, code), 0
        for n_hands in _HANDS:
            turn, card = turn // n_hands, turn % n_hands
            draw = mix(key, turn)
            hand = ((1 + (draw >> 32) % (n_hands - 1)) * card + (draw & 0xFFFFFFFF)) % n_hands
            key, fold_id = mix(~key, hand), fold_id * n_hands + hand
        fold_ids[row] = fold_id if dealt[code] else NEVER_HELD
        dealt[code] += 1


def n_crossing_folds(ordering: Ordering) -> int:
    return 10 if ordering == "time" else 5


def crossing_folds(fold_ids: np.ndarray, ordering: Ordering) -> np.ndarray:
    """Each row's fold for a feature that is learned from other rows' targets. By time, 0 is the latest.

    They are the folds of `folds_of(5)`, so held-out rows get values from a fit that no training row used.
    """
    count = n_crossing_folds(ordering)
    return np.asarray(np.minimum(training_ids(fold_ids) // (N_FOLD_IDS // count), count - 1))
