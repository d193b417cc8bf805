"""One column's new rows beside its training rows: the ways in which they are compared, for each kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sapwood.explain.cells import cell_text, decoded, percent
from sapwood.explain.two_sample import bin_evidence, psi_terms, vanishing_evidence
from sapwood.model.histograms import (
    CATEGORY_BINS,
    MIN_CATEGORY_ROWS,
    category_bins,
    commonest,
    just_below,
    known_word_counts,
    ordered_counts,
)
from sapwood.table.features.lookups import lookup_positions
from sapwood.table.schema import Column
from sapwood.table.text import Documents

_MIN_PSI = 0.1
_SMALL_REST = 0.25  # of the rows: a change among so few hardly shows in the PSI of all
_MIN_VANISHED_SHARE, _MAX_LEFT_OF_VANISHED = 0.01, 0.1
_MIN_LATER_SHARE = 0.01  # above what a sample's latest date leaves by chance


class Change(NamedTuple):
    """One comparison. Chance gives more `evidence` than x with a probability under exp(-x)."""

    psi: float
    evidence: float
    is_large: bool
    text: str
    is_vague: bool = False  # the text names a bin that unrelated categories share


class Tally(ABC):
    """Counts a column's new rows, a block at a time, in the bins of its `saved` summary."""

    def __init__(self, column: Column, saved: dict[str, Any]) -> None:
        self.column, self.saved = column, saved
        self._old = np.array(saved["counts"], np.float64)

    @abstractmethod
    def add(self, values: np.ndarray, documents: Documents | None) -> None: ...

    @abstractmethod
    def changes(self) -> Iterator[Change]:
        """The first is that of the whole column."""

    @abstractmethod
    def _bin_name(self, at: int) -> str: ...

    def _bin_changes(self, old: np.ndarray, new: np.ndarray, n_ordered: int = 0) -> Iterator[Change]:
        """Of all rows; then, where values dominate, of their share and of the rows that they leave."""
        bins, n_compared = np.arange(len(old)), old.sum()
        left_out: list[int] = []
        yield self._change_in(bins, old, new, n_ordered, "")
        for common in commonest(old):
            among, bins = self._apart_from(left_out), bins[bins != common]
            left_out.append(common)
            old_rest, new_rest = old[bins].sum(), new[bins].sum()
            if not old_rest:
                return
            if (dominates := old[common] > old_rest) and new_rest + new[common]:
                before, after = np.array([[old[common], old_rest], [new[common], new_rest]])
                # The weights make each side half of training, so that a rare rest that doubles is a change.
                yield _change_in_first(among + self._bin_name(common), before, after, 1 / before)
            if new_rest and (dominates or old_rest <= _SMALL_REST * n_compared):
                n_compared = old_rest
                yield self._change_in(bins, old, new, n_ordered, self._apart_from(left_out))

    def _change_in(
        self, bins: np.ndarray, old: np.ndarray, new: np.ndarray, n_ordered: int, among: str
    ) -> Change:
        old, new = old[bins], new[bins]
        terms = psi_terms(old, new)
        psi, largest = float(terms.sum()), int(terms.argmax())
        name = among + self._bin_name(int(bins[largest]))
        text = _in_words(name, old[largest] / old.sum(), new[largest] / new.sum()) if psi else ""
        evidence = bin_evidence(old, new, int((bins < n_ordered).sum()))
        is_shared = len(self.column.categories) > CATEGORY_BINS > bins[largest]
        return Change(psi, evidence, psi >= _MIN_PSI, text, bool(is_shared))

    def _change_in_share(self, at: int, old: np.ndarray, new: np.ndarray) -> Change:
        pairs = [np.array([counts[at], counts.sum() - counts[at]]) for counts in (old, new)]
        return _change_in_first(self._bin_name(at), *pairs)

    def _apart_from(self, bins: list[int]) -> str:
        return f"apart from {' and '.join(map(self._bin_name, bins))}, " if bins else ""


class _Ordered(Tally):
    """Numbers, dates and durations; and free text, by its number of words."""

    def __init__(self, column: Column, saved: dict[str, Any]) -> None:
        super().__init__(column, saved)
        self._edges, self._new = np.array(saved["edges"]), np.zeros(len(self._old))

    def add(self, values: np.ndarray, documents: Documents | None) -> None:
        self._new += ordered_counts(self._edges, np.sort(values))

    def changes(self) -> Iterator[Change]:
        if self.saved.get("is_time") or (self.column.kind == "date" and self._has_later_dates()):
            # Time moves on, so only values before the first of training, or missing ones, are a change.
            for at in (-1, 0):
                yield self._change_in_share(at % len(self._old), self._old, self._new)
        else:
            yield from self._bin_changes(self._old, self._new, len(self._old) - 1)

    def _has_later_dates(self) -> bool:
        # A common last date may stand for "never", as 9999-12-31 does. Later dates fill the gap before it.
        in_gap = self._new[-4] if len(self._edges) > 2 and not self._old[-4] else 0
        return bool(self._new[-2] + in_gap > _MIN_LATER_SHARE * self._new[:-1].sum())

    def _bin_name(self, at: int) -> str:
        if at > len(self._edges):
            return "missing"
        column = Column("", "number", "integer") if self.column.kind == "text" else self.column
        edges = self._edges.take([at - 1, at, at + 1], mode="clip")
        low, high, following = map(cell_text, decoded(column, edges))
        borders_common = edges[:2] == just_below(edges[1:], self._edges)
        if at in (0, len(self._edges)):
            name = f"above {high}" if at else f"below {low}"
        elif low == high or borders_common[0]:
            name = high
        else:
            start = f"above {low}" if at > 1 else low
            name = f"{start}, below {following}" if borders_common[1] else f"{start}, up to {high}"
        return f"{name} words" if self.column.kind == "text" else name


class _Texts(_Ordered):
    def __init__(self, column: Column, saved: dict[str, Any]) -> None:
        super().__init__(column, saved)
        self._cuts, self._by_known = np.array(saved["known_cuts"]), np.zeros(len(saved["known_counts"]))

    def add(self, values: np.ndarray, documents: Documents | None) -> None:
        super().add(values, documents)
        assert documents is not None and self.column.text is not None
        self._by_known += known_word_counts(self.column.text, self._cuts, documents.texts())

    def changes(self) -> Iterator[Change]:
        yield from super().changes()
        if not self._by_known.any():
            return
        for at, cut in enumerate(self._cuts.tolist(), 1):
            old, new = (
                np.array([sum(counts[:at]), sum(counts[at:])], np.float64)
                for counts in (self.saved["known_counts"], self._by_known)
            )
            change = _change_in_first(f"texts with under {cut:.0%} known words", old, new)
            # The training side errs towards unknown words, so only a rise is a change.
            yield change._replace(is_large=change.is_large and new[0] / new.sum() > old[0] / old.sum())


class _Categories(Tally):
    def __init__(self, column: Column, saved: dict[str, Any]) -> None:
        super().__init__(column, saved)
        self._bins = category_bins(column)
        self._by_code = np.zeros(len(self._bins))

    def add(self, values: np.ndarray, documents: Documents | None) -> None:
        np.add.at(self._by_code, lookup_positions(values), 1)

    def changes(self) -> Iterator[Change]:
        new = np.bincount(self._bins, self._by_code)
        if self.saved.get("is_time"):  # new periods are unseen categories
            yield self._change_in_share(len(new) - 2, self._old, new)
            return
        yield from self._bin_changes(self._expected_counts(new), new)
        yield from self._vanished()

    def _expected_counts(self, new: np.ndarray) -> np.ndarray:
        """Fresh rows bring unseen categories about as often as training saw one only once (Good, 1953)."""
        counts = self._old.copy()
        if (singletons := np.array(self.saved["singletons"])).any():
            unseen = min(singletons.sum(), counts.sum() * new[-1] / new.sum())
            counts -= singletons * (unseen / singletons.sum())
            counts[-1] += unseen
        return counts

    def _vanished(self) -> Iterator[Change]:
        if len(self.column.categories) <= CATEGORY_BINS:
            codes = np.flatnonzero(self._old[:-2] >= MIN_CATEGORY_ROWS)
            old = self._old[codes]
        else:
            codes, old = np.array(self.saved.get("codes", []), np.intp), np.array(self.saved.get("code_rows"))
        if not len(codes):
            return
        new, n_old, n_new = self._by_code[codes], self._old.sum(), self._by_code.sum()
        evidence, chances = vanishing_evidence(old, new, n_old / (n_old + n_new))
        chances = chances * (new / n_new <= _MAX_LEFT_OF_VANISHED * old / n_old)
        before, after = (chances * old).sum(), (chances * new).sum()
        n_present = n_old - self._old[-2]
        n_varied = n_present - old.max() if 2 * old.max() > n_present else n_present
        name = cell_text(self.column.categories[codes[(chances * old).argmax()]])
        if (n_others := round(chances.sum()) - 1) > 0:
            name += f" and about {n_others:,} more"
        psi = psi_terms(np.array([before, n_old - before]), np.array([after, n_new - after])).sum()
        text = _in_words(f"{name} vanished", before / n_old, after / n_new)
        yield Change(float(psi), evidence, before >= _MIN_VANISHED_SHARE * n_varied, text)

    def _bin_name(self, at: int) -> str:
        if at >= self._bins[-2]:
            return "missing" if at == self._bins[-2] else "unseen categories"
        names = [cell_text(self.column.categories[code]) for code in np.flatnonzero(self._bins == at)[:1]]
        n_others = np.count_nonzero(self._bins == at) - 1
        return "".join(names) + (f" and {n_others:,} more" if n_others > 0 else "")


def tally_of(column: Column, saved: dict[str, Any]) -> Tally:
    if column.kind == "category":
        return _Categories(column, saved)
    return _Texts(column, saved) if "known_cuts" in saved else _Ordered(column, saved)


def _change_in_first(
    name: str, old: np.ndarray, new: np.ndarray, weights: np.ndarray | float = 1.0
) -> Change:
    """The change in the named one of two bins."""
    psi = float(psi_terms(old, new, weights).sum())
    text = _in_words(name, old[0] / old.sum(), new[0] / new.sum()) if psi else ""
    return Change(psi, bin_evidence(old, new), psi >= _MIN_PSI, text)


def _in_words(name: str, before: float, after: float) -> str:
    return f"{name}: {percent(before)} in training, {percent(after)} now"
