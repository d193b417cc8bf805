"""The features of a free-text column: its length, linear scores over TF-IDF terms, and a few keywords."""

import functools
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sapwood.runtime.threads import stop_if_cancelled
from sapwood.table.columns import Categorical, spelled
from sapwood.table.tokenizer import TOKENIZERS, Tokenizer, TokenizerName, readable

WEIGHT_UNIT = 2.0**-12
"""A score is the sum of whole-number weights, times this, over the root of a whole-number sum."""

_BLOCK_TEXTS = 2048


@dataclass(frozen=True, eq=False)
class TextModel:
    """What was learned of one text column.

    A score sums a line of `weights` over the distinct terms in a text, and divides by the root of their
    summed `norms` (squared inverse document frequencies). Both are whole numbers, so a database gets the
    same bits in any order. Each score predicts one of the model's `outputs`, named in `labels`. `keywords`
    are the positions of the terms that trees can test on their own.
    """

    terms: tuple[str, ...]
    norms: np.ndarray  # int32
    weights: np.ndarray  # int32, scores x terms
    outputs: tuple[int, ...]
    labels: tuple[str, ...]
    keywords: tuple[int, ...]
    tokenizer_name: TokenizerName = "unaccented"  # of the models that were saved without one

    @property
    def tokenizer(self) -> Tokenizer:
        return TOKENIZERS[self.tokenizer_name]

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.terms)}

    @property
    def score_lines(self) -> range:
        """Where the scores stand in `features_of`."""
        return range(1, 1 + len(self.weights))

    @property
    def keyword_lines(self) -> range:
        return range(1 + len(self.weights), self.n_lines)

    @functools.cached_property
    def n_lines(self) -> int:
        return 1 + len(self.weights) + len(self.keywords)

    def features_of(self, texts: Sequence[str], weights: np.ndarray | None = None) -> np.ndarray:
        """Features x texts: the number of tokens, each score, then 1 or 0 for each keyword."""
        found = find_terms(self.tokenizer, self.positions, texts)
        weights = self.weights if weights is None else weights
        roots = self._roots(found)
        scores = [found.sums(own[found.terms]) * WEIGHT_UNIT / roots for own in weights]
        block = np.vstack([found.lengths, *scores, np.zeros((len(self.keywords), len(roots)))])
        lines = self._line_of_term[found.terms]
        block[lines[lines > 0], found.texts[lines > 0]] = 1
        return block

    def contributions(self, texts: Sequence[str], direction: np.ndarray) -> list[tuple[str, float]]:
        """Each term's part in the texts' scores, mixed by `direction` and summed; the largest first."""
        found = find_terms(self.tokenizer, self.positions, texts)
        parts = direction @ self.weights[:, found.terms] * WEIGHT_UNIT / self._roots(found)[found.texts]
        terms, positions = np.unique(found.terms, return_inverse=True)
        totals = np.bincount(positions, parts, len(terms))
        ranked = np.argsort(-np.abs(totals), kind="stable")
        return [(readable(self.terms[terms[at]]), float(totals[at])) for at in ranked if totals[at]]

    def _roots(self, found: "FoundTerms") -> np.ndarray:
        return np.asarray(np.sqrt(np.maximum(found.sums(self.norms[found.terms]), 1)))

    @functools.cached_property
    def _line_of_term(self) -> np.ndarray:
        lines = np.zeros(len(self.terms), np.int32)
        lines[list(self.keywords)] = self.keyword_lines
        return lines


class FoundTerms(NamedTuple):
    """Each text's number of tokens, and a (text, term) pair for each distinct known term in it."""

    lengths: np.ndarray
    texts: np.ndarray
    terms: np.ndarray

    def sums(self, amounts: np.ndarray) -> np.ndarray:
        """For each text, the sum of its pairs' amounts."""
        return np.bincount(self.texts, amounts, len(self.lengths))


def find_terms(tokenizer: Tokenizer, positions: dict[str, int], texts: Iterable[str]) -> FoundTerms:
    lengths, counts, terms = [], [], array("i")
    for written, n_tokens in map(tokenizer.terms, texts):
        known = set(map(positions.get, written))
        known.discard(None)
        terms.extend(known)  # type: ignore[arg-type]
        lengths.append(n_tokens)
        counts.append(len(known))
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return FoundTerms(np.array(lengths, np.int64), owners, np.asarray(terms))


@dataclass(frozen=True, eq=False)
class Documents:
    """The cells of a text column, whose features are computed on first use and then kept.

    In training, each row is scored by the line of `fold_weights` that `folds` names, which was learned
    without it. A fold that had no rows to learn from has no weights, and its scores are missing.
    """

    cells: Categorical
    model: TextModel | None
    folds: np.ndarray | None = None
    fold_weights: Sequence[np.ndarray | None] = ()

    def texts(self) -> list[str]:
        """Each row's text, empty where it is missing."""
        levels = self.cells.levels
        return ["" if code < 0 else spelled(levels[code]) for code in self.cells.codes.tolist()]

    def take(self, rows: np.ndarray | slice) -> "Documents":
        taken = replace(
            self, cells=self.cells.take(rows), folds=None if self.folds is None else self.folds[rows]
        )
        if "features" in vars(self):
            vars(taken)["features"] = self.features[:, rows]
        return taken

    def compute(self) -> None:
        """Make the features ready, so that threads and subsets of the rows share them."""
        if self.model is not None:
            self.features  # noqa: B018

    @functools.cached_property
    def features(self) -> np.ndarray:
        """Features x rows, as in `TextModel.features_of`; NaN where the text is missing."""
        model, codes = self.model, self.cells.codes
        assert model is not None
        block = np.full((model.n_lines, len(codes)), np.nan)
        for fold, weights in enumerate([model.weights] if self.folds is None else self.fold_weights):
            rows = np.flatnonzero((codes >= 0) & (self.folds is None or self.folds == fold))
            rows = rows[np.argsort(codes[rows], kind="stable")]  # so that a repeated text is read once
            for start in range(0, len(rows), _BLOCK_TEXTS):
                stop_if_cancelled()
                own = rows[start : start + _BLOCK_TEXTS]
                distinct, positions = np.unique(codes[own], return_inverse=True)
                texts = [spelled(self.cells.levels[code]) for code in distinct.tolist()]
                block[:, own] = model.features_of(texts, weights)[:, positions]
            if weights is None:
                block[1 : model.score_lines.stop, rows] = np.nan
        return block
