"""Rows that repeat more than chance would have them, and groups that keep them on one side of a split.

Rows of few discrete columns repeat by chance, and new rows will repeat them too. Chance also makes near
misses, rows that differ in a single column, and more of those than of exact repeats. Copying makes none.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sapwood.files.cells.text import CELLS
from sapwood.workflow.examples import Examples
from sapwood.workflow.training.structure.cells import (
    as_numbers,
    cell_hashes,
    codes_of,
    hash_terms,
    is_missing,
    is_text,
    is_whole,
    n_repeats,
    row_hashes,
    scrambled,
    shuffled,
)
from sapwood.workflow.training.structure.sample import TableSample

_MIN_SHARE, _MIN_SHARE_OF_CLASS = 0.02, 0.1  # fewer copies hardly move a score
_MIN_COPIED_ROWS = 5
_MAX_COUNTED_COPIES = 4  # of one row, so that a few common rows cannot decide
_DEPENDENCE = 10  # how much likelier a value may be, given the other columns, than on its own
_OVER_SHUFFLED = 8
_NOISY_SHARE = 0.2  # of distinct rows, which differ from another only in the target
_MIN_FINE_SHARE, _LONG_TEXT, _FINE_STEPS = 0.05, 30, 20
_IDENTIFIER_SHARE = 0.9  # of distinct texts, from which the schema sets a column aside
_COMMON_SHARE = 0.01
_MIN_SAMPLED_KEYS = 20
_N_GROUPS = 2**17  # unrelated rows may share a group, which bounds what a streamed split must count
_MAX_JOINED_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class CopyGroups:
    """A group for each row, shared by its copies. `common` hashes are of rows that chance makes frequent.

    Where the user has groups or queries, `joined` has the sorted hashes of those that share a copy with
    another, and the hash that stands for each.
    """

    columns: tuple[str, ...]
    common: np.ndarray
    joined: tuple[np.ndarray, np.ndarray] | None = None

    def __call__(self, rows: Examples) -> pl.Series:
        if self.joined is None:
            return pl.Series("copies", (self.hashes_of(rows) % np.uint64(_N_GROUPS)).astype(np.int64))
        given, (members, leaders) = _given_groups(rows), self.joined
        assert given is not None
        hashes = cell_hashes(given)
        places = np.minimum(np.searchsorted(members, hashes), len(members) - 1)
        groups = np.where(members[places] == hashes, leaders[places], hashes) >> np.uint64(12)
        return pl.Series("copies", groups.astype(np.int64)).scatter(np.flatnonzero(is_missing(given)), None)

    def hashes_of(self, rows: Examples) -> np.ndarray:
        hashes = row_hashes(_compared(self.columns, rows))
        return np.where(np.isin(hashes, self.common), scrambled(rows.positions), hashes)


def find_copies(sample: TableSample, texts: bool) -> tuple[CopyGroups, float] | None:
    """The groups, and the share of rows that are copies. `texts` says that the model reads every text."""
    columns = [name for name in sample.hashes if texts or not _is_identifier(sample, name)]
    columns.sort(key=lambda name: -sample.n_distinct[name])
    rows = sample.rows if sample.share == 1 else _with_all_their_copies(sample, columns)
    if not columns or rows is None:
        return None
    terms = np.array(list(hash_terms(_compared(tuple(columns), rows))))
    classes = codes_of(cell_hashes(rows.y)) if sample.data.task == "classification" else None
    most_varied = [rows.X[name] for name in columns[:3]]
    features, target = _with_dummies_joined(terms[: len(columns)]), terms[len(columns) :].sum(axis=0)
    if not (share := _copied_share(features, target, classes, any(map(_is_fine, most_varied)))):
        return None
    return CopyGroups(tuple(columns), _common_rows(tuple(columns), sample.rows)), share


def joining_groups(copies: CopyGroups, sample: TableSample) -> CopyGroups | None:
    """The user's groups, joined where they share a copy. None if none do, or if too few would be left."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    pieces = sample.data.rows.scan(copies.columns, functools.partial(_rows_and_groups, copies))
    hashes, groups = np.concatenate(pieces, axis=1)
    groups, group_of = np.unique(groups, return_inverse=True)
    _, firsts, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
    links = np.ones(len(hashes), bool), (group_of, group_of[firsts][copy_of])
    n_left, component = connected_components(sparse.coo_array(links, (len(groups),) * 2), directed=False)
    largest_before, largest = (np.bincount(own).max() for own in (group_of, component[group_of]))
    if n_left == len(groups) or largest > max(largest_before, _MAX_JOINED_SHARE * len(hashes)):
        return None
    leaders = groups[np.unique(component, return_index=True)[1]][component]
    return replace(copies, columns=(), joined=(groups[leaders != groups], leaders[leaders != groups]))


def _given_groups(rows: Examples) -> pl.Series | None:
    return rows.by_role.get("group", rows.by_role.get("query"))


def _rows_and_groups(copies: CopyGroups, rows: Examples) -> np.ndarray:
    groups = _given_groups(rows)
    assert groups is not None
    return np.array([copies.hashes_of(rows), cell_hashes(groups)])


def _compared(columns: tuple[str, ...], rows: Examples) -> list[pl.Series]:
    events = [rows.by_role["event"]] if "event" in rows.by_role else []
    return [*(rows.X[name] for name in columns), rows.y, *events]


def _is_identifier(sample: TableSample, name: str) -> bool:
    """Copies are often given identifiers of their own."""
    cells, text = sample.rows.X[name].alias(CELLS), sample.data.options.text
    if is_text(cells):
        is_read = name in text or (text == ["auto"] and cells.cast(pl.String).str.contains(" ").any())
        return not is_read and sample.n_distinct[name] > _IDENTIFIER_SHARE * cells.count()
    return sample.n_distinct[name] == len(cells) and is_whole(cells)


def _with_all_their_copies(sample: TableSample, columns: list[str]) -> Examples | None:
    """A sample by the fewest columns that spread the rows out, so that it keeps near misses in the rest."""
    keys = np.zeros(len(sample.rows), np.uint64)
    for count, name in enumerate(columns, 1):
        keys = scrambled(keys) + sample.hashes[name]
        if len(keys) - n_repeats(keys) >= min(_MIN_SAMPLED_KEYS / sample.share, len(keys) / 4):
            return sample.by_values_of(columns[:count], sample.share) or None
    return None


def _with_dummies_joined(terms: np.ndarray) -> np.ndarray:
    """Neighbouring flags that exclude each other become one column, since none of them changes alone."""
    joined: list[np.ndarray] = []
    taken = None  # the rows in which one of the last column's flags is set
    for term in terms:
        values, counts = np.unique(term, return_counts=True)
        is_set = term == values[counts.argmin()] if len(values) == 2 else None
        if is_set is not None and taken is not None:
            if (is_set & taken).any() and not (~is_set & taken).any():  # a flag that most rows have
                is_set = ~is_set
            if not (is_set & taken).any():
                joined[-1], taken = joined[-1] + term, taken | is_set
                continue
        joined.append(term)
        taken = is_set
    return np.array(joined)


def _is_fine(cells: pl.Series) -> bool:
    """Whether its values are many, and too detailed to be drawn twice: long texts, or unrounded numbers."""
    levels = cells.alias(CELLS).drop_nulls().unique()
    if len(levels) < _MIN_FINE_SHARE * len(cells):
        return False
    if is_text(levels):
        return bool(levels.cast(pl.String).str.len_chars().sum() >= _LONG_TEXT * len(levels))
    if not levels.dtype.is_float():
        return False
    steps = np.diff(np.sort(as_numbers(levels)))
    return bool(len(steps) > 1 and np.nanmin(steps) * _FINE_STEPS < np.nanmedian(steps))


def _copied_share(
    features: np.ndarray, target: np.ndarray, classes: np.ndarray | None, is_fine: bool
) -> float:
    """From hash terms, of which `features` has columns x rows. 0 for few repeats, or chance ones."""
    hashes = features.sum(axis=0) + target
    distinct, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    if np.count_nonzero(counts > 1) < _MIN_COPIED_ROWS:
        return 0.0
    # A target that follows from the features changes with them, and would hide their near misses.
    is_noisy = n_repeats(distinct - target[firsts]) > _NOISY_SHARE * len(distinct)
    terms = np.vstack([features, target]) if is_noisy else features
    chances = _chance_of_repeating(distinct, target[firsts])
    compared = terms[:, firsts].sum(axis=0)
    chances = np.minimum(chances + sum(_chance_of_repeating(compared, term[firsts]) for term in features), 1)
    copies = (counts - 1) * (chances < 1)
    parts = [(np.ones(len(hashes), bool), _MIN_SHARE)]
    if classes is not None:  # oversampling copies a rare class alone
        copied_classes = np.flatnonzero(np.bincount(classes[firsts], copies > 0) >= _MIN_COPIED_ROWS)
        parts += [(classes == code, _MIN_SHARE_OF_CLASS) for code in copied_classes]
    for is_in_part, min_share in parts:
        own = copies[is_in_part[firsts]]
        if (
            np.count_nonzero(own) >= _MIN_COPIED_ROWS
            and own.sum() >= min_share * is_in_part.sum()
            and np.minimum(own, _MAX_COUNTED_COPIES).sum() > chances[is_in_part[firsts]].sum()
            and (is_fine or own.sum() > _OVER_SHUFFLED * _repeats_if_shuffled(terms[:, is_in_part]))
        ):
            return float(copies.sum() / len(hashes))
    return 0.0


def _chance_of_repeating(hashes: np.ndarray, term: np.ndarray) -> np.ndarray:
    """For each distinct row, a generous guess: its near misses in one column, times its value's share."""
    n_near, n_alike = (np.bincount(codes)[codes] - 1 for codes in map(codes_of, (hashes - term, term)))
    return np.asarray(_DEPENDENCE * n_near * n_alike / len(hashes))


def _repeats_if_shuffled(terms: np.ndarray) -> int:
    """Columns that determine each other leave no near misses, but few values still make rows repeat."""
    return n_repeats(np.asarray(sum(shuffled(term, salt) for salt, term in enumerate(terms))))


def _common_rows(columns: tuple[str, ...], rows: Examples) -> np.ndarray:
    """Frequent rows that independent columns would give too, such as one of all zeros."""
    terms = np.array(list(hash_terms(_compared(columns, rows))))
    distinct, firsts, counts = np.unique(terms.sum(axis=0), return_index=True, return_counts=True)
    frequent = np.flatnonzero(counts >= _COMMON_SHARE * len(rows))
    chances = [(terms == terms[:, [row]]).mean(axis=1).prod() for row in firsts[frequent]]
    return np.asarray(distinct[frequent[np.array(chances) * len(rows) >= 1]])
