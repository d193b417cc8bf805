"""The bins of a column in the training summary, and the counts of training rows and new rows in them."""

import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.table.columns import spelled
from sapwood.table.features.lookups import lookup_positions
from sapwood.table.schema import Column
from sapwood.table.text import TextModel

CATEGORY_BINS = 20
MIN_CATEGORY_ROWS = 2  # the absence of a category that was sampled once says nothing

_QUANTILE_BINS = 10
_COMMON_SHARE, _MAX_COMMON, _MIN_COMMON_ROWS = 0.15, 6, 3  # the share is well above a decile's
_FLOAT32_ERROR = 2e-7
_MAX_TEXTS = 1000
_KNOWN_SHARE_CUTS = np.array([0.25, 0.5, 0.75])  # of the training texts' mean
_RARE_TIERS = 2  # one for the text itself, and one since a full vocabulary holds only part of its last tier
_FREQUENT_WORD_SHARE, _FREQUENT_WORD_TEXTS = 0.01, 5


def commonest(counts: np.ndarray) -> list[int]:
    """The positions of the few counts that each hold much of what the larger ones leave."""
    order = np.argsort(-counts, kind="stable")[:_MAX_COMMON]
    left = counts.sum() - np.cumsum(counts[order]) + counts[order]
    is_common = counts[order] >= np.maximum(_COMMON_SHARE * left, _MIN_COMMON_ROWS)
    return list(order[np.logical_and.accumulate(is_common)].tolist())


def ordered_histogram(values: np.ndarray) -> dict[str, Any]:
    """A bin for each common value, and the deciles of the others, which would else share a bin or two."""
    ranked = np.sort(values)
    present = ranked[: np.searchsorted(ranked, np.nan)]
    edges = _edges(present) if len(present) else [0.0, 0.0]
    return {"edges": edges, "counts": ordered_counts(np.array(edges), ranked).tolist()}


def _edges(ranked: np.ndarray) -> list[float]:
    starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
    common = ranked[starts[commonest(np.diff(starts, append=len(ranked)))]]
    others = ranked[~np.isin(ranked, common)] if len(common) else ranked
    ranks = (np.arange(1, _QUANTILE_BINS + 1) * len(others) - 1) // _QUANTILE_BINS
    edges = {*common.tolist(), *(others[ranks].tolist() if len(others) else [])}
    below = just_below(common[np.isfinite(common)], ranked[[0, -1]])
    edges |= set(below[below > ranked[0]].tolist())
    return [float(ranked[0]), *sorted(edges)]


def just_below(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each value, the edge that leaves it alone in its bin."""
    with np.errstate(all="ignore"):
        gaps = np.maximum(2 * _slack(values, edges), np.finfo(float).tiny)  # a subnormal may be read as 0
        return np.asarray(np.nextafter(values - gaps, -np.inf))


def _slack(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A value that passed through a float32 stays in its bin."""
    slack = np.minimum(_FLOAT32_ERROR * np.abs(values), 1e-3 * (edges[-1] - edges[0]))
    return np.asarray(np.nan_to_num(slack, posinf=0))


def ordered_counts(edges: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """Of sorted values: those below the first edge, up to each later edge, above the last, and missing."""
    with np.errstate(all="ignore"):
        slack = _slack(edges, edges)
        lowest, limits = edges[0] - slack[0], np.maximum.accumulate(edges[1:] + slack[1:])
    stops = np.searchsorted(ranked, np.append(limits, np.inf), "right")
    return np.diff(np.concatenate([[0, np.searchsorted(ranked, lowest)], stops, [len(ranked)]]))


def category_histogram(column: Column, values: np.ndarray) -> dict[str, Any]:
    bins, (codes, counts) = category_bins(column), np.unique(values, return_counts=True)
    histogram = {
        "counts": category_counts(bins, values).tolist(),
        "singletons": category_counts(bins, codes[(counts == 1) & (codes >= 0)]).tolist(),
    }
    if len(column.categories) > CATEGORY_BINS:  # a shared bin hides the categories that leave it
        repeated = (counts >= MIN_CATEGORY_ROWS) & (codes >= 0)
        histogram |= {"codes": codes[repeated].astype(int).tolist(), "code_rows": counts[repeated].tolist()}
    return histogram


def category_bins(column: Column) -> np.ndarray:
    """The bin of each category, then of a missing and of an unseen one.

    Many categories share bins by a hash. Bins for the commonest alone would be too full in training, by the
    luck that made them the commonest, and so would show drift in any new rows.
    """
    n_bins = min(len(column.categories), CATEGORY_BINS)
    if len(column.categories) == n_bins:
        return np.arange(n_bins + 2)
    hashes = [zlib.crc32(spelled(level).encode(errors="replace")) % n_bins for level in column.categories]
    return np.array([*hashes, n_bins, n_bins + 1])


def category_counts(bins: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.bincount(bins[lookup_positions(codes)], minlength=bins[-1] + 1)


def known_word_histogram(model: TextModel, texts: Sequence[str]) -> dict[str, Any]:
    """Training texts by the share of their words that the model would know without them.

    A text helps its own rare words into the vocabulary, which a new text cannot. So the words of the rarest
    tiers of document frequency count as unknown, unless the vocabulary is so small that these are frequent.
    """
    written = [text for text in texts if text]
    tokens = [model.tokenizer.tokens(text) for text in written[:: len(written) // _MAX_TEXTS + 1]]
    if not model.terms or not any(tokens):
        return {}
    is_rare = model.norms >= np.unique(model.norms)[-_RARE_TIERS:][0]
    frequent = max(_FREQUENT_WORD_SHARE * len(tokens), _FREQUENT_WORD_TEXTS)
    known = {
        word
        for word, n_texts in Counter(word for words in tokens for word in set(words)).items()
        if word in model.positions and (n_texts >= frequent or not is_rare[model.positions[word]])
    }
    shares = np.array([sum(map(known.__contains__, words)) / len(words) for words in tokens if words])
    cuts = (_KNOWN_SHARE_CUTS * shares.mean()).round(4)
    return {"known_cuts": cuts.tolist(), "known_counts": _counts_between(cuts, shares).tolist()}


def known_word_counts(model: TextModel, cuts: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    """New texts by the share of their words that the model knows. A text without words has no share."""
    is_known = model.positions.__contains__
    shares = [sum(map(is_known, words)) / len(words) for words in map(model.tokenizer.tokens, texts) if words]
    return _counts_between(cuts, np.array(shares))


def _counts_between(cuts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(cuts, shares, "right"), minlength=len(cuts) + 1)
