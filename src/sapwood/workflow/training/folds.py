"""Which rows each fold of a cross-validation holds out, and which it learns from."""

import itertools
from typing import NamedTuple

import numpy as np

from sapwood.data.split import N_FOLD_IDS, NEVER_HELD, Holdout, Ordering
from sapwood.workflow.examples import Examples

N_FOLDS = 5
# Unasked, each fold by time is a fifth, as one holdout is: shorter ones hide how fast a model goes stale.
_FIFTHS_IN_TIME = 3


class Fold(NamedTuple):
    """Masks over all the rows."""

    trains: np.ndarray
    is_held_out: np.ndarray


def folds_for(
    rows: Examples, fold_ids: np.ndarray, ordering: Ordering, asked: int | None, *, classifies: bool
) -> list[Fold]:
    """Folds that share out the rows, or by time the later ones, earliest first. There may be too few.

    Folds by time that are `asked` for share the later half, or reach further back if it has too few moments.
    """
    count, reach = asked or N_FOLDS, N_FOLD_IDS
    if ordering == "time":
        count = asked or _FIFTHS_IN_TIME
        reach = N_FOLD_IDS // 2 if asked else count * N_FOLD_IDS // 5
    classes = np.unique(rows.y.rank("dense").to_numpy(), return_inverse=True)[1] if classifies else None
    ids = fold_ids.copy()
    if ordering == "groups":
        ids[ids == NEVER_HELD] = N_FOLD_IDS - 1  # a group that has most of the rows
    drawn = np.unique(ids & 255)
    drawn = drawn[drawn != NEVER_HELD].astype(np.int64)
    drawn = drawn[: max(np.count_nonzero(drawn < reach), asked or 0)]
    holdouts = _ranges(drawn, min(count, len(drawn)), reach, by_time=ordering == "time")
    if ordering == "rows" and holdouts:
        _place_first_rows(ids, np.zeros(len(ids), np.intp) if classes is None else classes, holdouts)
    folds = [Fold(holdout.trains(ids), holdout.validates(ids)) for holdout in holdouts]
    return [fold for fold in folds if _can_learn(rows, classes, fold.trains)]


def _ranges(drawn: np.ndarray, count: int, reach: int, *, by_time: bool) -> list[Holdout]:
    """Ranges of ids, about equally wide. Each has one of the `drawn` ids, however large a group is."""
    if not count:
        return []
    even = np.arange(count) * reach / count
    starts = [0]
    for position, nearest in enumerate(np.searchsorted(drawn, even.round()).tolist()[1:], 1):
        starts.append(min(max(nearest, starts[-1] + 1), len(drawn) - count + position))
    bounds = [0, *drawn[starts[1:]].tolist(), int(drawn[-1]) + 1]
    holdouts = [Holdout(first, stop, first if by_time else 0) for first, stop in itertools.pairwise(bounds)]
    return holdouts[::-1] if by_time else holdouts


def _place_first_rows(ids: np.ndarray, classes: np.ndarray, holdouts: list[Holdout]) -> None:
    """A class's first row has no id. It joins the fold with the least of its class, unless it is alone."""
    counts = np.array([np.bincount(classes, holdout.validates(ids)) for holdout in holdouts])
    for row in np.flatnonzero(ids == NEVER_HELD):
        if (of_class := counts[:, classes[row]]).any():
            fold = np.lexsort((counts.sum(axis=1), of_class))[0]
            ids[row] = holdouts[fold].first
            of_class[fold] += 1


def _can_learn(rows: Examples, classes: np.ndarray | None, trains: np.ndarray) -> bool:
    if not trains.any():
        return False
    if "event" in rows.by_role:
        return bool(rows.by_role["event"].filter(trains).to_numpy().any())
    return classes is None or not classes.any() or bool(np.ptp(classes[trains]))
