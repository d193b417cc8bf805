"""Learning the features of free text: ridge regression over TF-IDF words and word pairs, out of fold.

As with target encoding, a training row is scored by weights learned from the other folds (by time: from
earlier rows), and a new row by weights learned from all. Learning uses a sample that depends only on row
numbers, so a table gives the same model in memory and in parts.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.source import Batch, MemorySource, Source
from sapwood.data.split import Ordering, Split, crossing_folds, n_crossing_folds
from sapwood.runtime import progress
from sapwood.runtime.seeds import uniforms
from sapwood.runtime.threads import stop_if_cancelled
from sapwood.table.columns import spelled
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Feature, Schema
from sapwood.table.target import Target
from sapwood.table.text import WEIGHT_UNIT, TextModel, find_terms
from sapwood.table.tokenizer import NEWEST_TOKENIZER, TOKENIZERS

MAX_TERMS, MAX_SCORES, MAX_KEYWORDS = 50_000, 32, 16
MAX_SAMPLE_CHARACTERS = 2**25

_SAMPLE_SEED = 12
_TOKENIZER = TOKENIZERS[NEWEST_TOKENIZER]
# The model and its exports list their terms, and a rarer one may be someone's name or number.
_MIN_DOCUMENTS = 5
_MIN_KEYWORD_DOCUMENTS, _MAX_TERM_LENGTH = 10, 64
_NORM_UNIT = 2.0**-8
_PENALTIES = (27.0, 9.0, 3.0, 1.0, 0.3, 0.1)
_MAX_ITERATIONS, _TOLERANCE = 100, 1e-2
_CLIPPED_SHARE = 0.005


Relabel = Callable[[Source], Source]
"""From rows to the same rows under the labels that the trees will learn, such as the target's logarithm."""


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """A schema with its text models, and each text column's weights for each fold."""

    schema: Schema
    fold_weights: dict[int, list[np.ndarray | None]]
    ordering: Ordering

    def encoded(self, features: Encoded, fold_ids: np.ndarray) -> Encoded:
        """The rows' features as training must see them."""
        folds = crossing_folds(fold_ids, self.ordering)
        texts = {
            at: replace(
                own, model=self.schema.columns[at].text, folds=folds, fold_weights=self.fold_weights[at]
            )
            for at, own in features.texts.items()
        }
        return replace(features, schema=self.schema, texts=texts)


class _TextSample(NamedTuple):
    texts: list[str]
    y: np.ndarray
    weight: np.ndarray
    folds: np.ndarray
    fold_ids: np.ndarray


def with_text_features(dataset: Dataset, relabel: Relabel, split: Split) -> Dataset:
    """The dataset with its text columns' features learned."""
    encoder = fit_text_encoder(MemorySource(dataset, *split), relabel)
    features = encoder.encoded(dataset.features, split.fold_ids)
    for documents in features.texts.values():
        documents.compute()
    return replace(dataset, features=features)


def fit_text_encoder(source: Source, relabel: Relabel) -> TextEncoder:
    """Learn a model for each text column of a source whose schema has none yet, and add its features."""
    schema, targets, ordering, relabelled = source.schema, source.targets, source.ordering, relabel(source)
    characters: np.ndarray = source.reduce(_count_characters, np.add)
    shares = dict(zip(schema.text_columns, (MAX_SAMPLE_CHARACTERS / characters).tolist(), strict=True))
    columns, features = list(schema.columns), list(schema.features)
    fold_weights: dict[int, list[np.ndarray | None]] = {}
    for at, share in shares.items():
        progress.report("Reading text", len(fold_weights), len(shares))
        texts, *arrays = zip(
            *relabelled.reduce(partial(_sample, at, share, ordering), operator.add), strict=True
        )
        sample = _TextSample([text for own in texts for text in own], *map(np.concatenate, arrays))
        model, fold_weights[at] = _fit_column(sample, targets, ordering)
        columns[at] = replace(columns[at], text=model)
        features.append(Feature(at, "length"))
        features += [Feature(at, "score", index=index) for index in range(len(model.weights))]
        features += [Feature(at, "word", index=index) for index in range(len(model.keywords))]
    return TextEncoder(
        replace(schema, columns=tuple(columns), features=tuple(features)), fold_weights, ordering
    )


def _count_characters(batch: Batch) -> np.ndarray:
    return np.array([sum(map(len, own.texts())) for own in batch.features.texts.values()])


def _sample(column: int, share: float, ordering: Ordering, batch: Batch) -> list[_TextSample]:
    documents, labels = batch.features.texts[column], batch.labels
    drawn = uniforms(_SAMPLE_SEED, batch.first_row, len(labels)) < share
    own = np.flatnonzero(drawn & ~documents.cells.missing())
    weight = np.ones(len(own)) if labels.weight is None else labels.weight[own]
    folds = crossing_folds(batch.fold_ids[own], ordering)
    y = labels.y if labels.y.ndim == 2 else labels.y[:, None]
    return [_TextSample(documents.take(own).texts(), y[own], weight, folds, batch.fold_ids[own])]


def _fit_column(
    sample: _TextSample, targets: Sequence[Target], ordering: Ordering
) -> tuple[TextModel, list[np.ndarray | None]]:
    terms, counts = _vocabulary(sample.texts, sample.fold_ids if ordering == "groups" else None)
    norms = np.rint((np.log((1 + len(sample.texts)) / (1 + counts)) + 1) ** 2 / _NORM_UNIT).astype(np.int32)
    outcomes = _outcomes(sample.y, targets) if terms else []
    folds = np.arange(n_crossing_folds(ordering))
    learns = sample.folds[:, None] > folds if ordering == "time" else sample.folds[:, None] != folds
    weights = np.zeros((len(folds) + 1, len(outcomes), len(terms)), np.int32)
    keywords: list[int] = []
    if outcomes:
        matrix = _tf_idf(terms, norms, sample.texts)
        weight = sample.weight / sample.weight.max()
        ridge = _Ridge(matrix, weight / weight.mean(), learns, sample.folds)
        for index, solution in enumerate(ridge.solve_each([own.values for own in outcomes])):
            weights[:, index] = np.rint(solution.T * np.sqrt(norms) / WEIGHT_UNIT).clip(-(2**30), 2**30)
        keywords = _keywords(matrix, counts, [own.values for own in outcomes], weights[-1])
    outputs, labels = (tuple(own.output for own in outcomes), tuple(own.label for own in outcomes))
    model = TextModel(terms, norms, weights[-1].copy(), outputs, labels, tuple(keywords), NEWEST_TOKENIZER)
    return model, [weights[fold] if learns[:, fold].any() else None for fold in folds]


def _vocabulary(texts: list[str], groups: np.ndarray | None) -> tuple[tuple[str, ...], np.ndarray]:
    """The terms in the most texts, and how many texts hold each. A term of one group alone is left out."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(set(_TOKENIZER.terms(text)[0]))
    common = [
        term for term, count in counts.items() if count >= _MIN_DOCUMENTS and len(term) <= _MAX_TERM_LENGTH
    ]
    if groups is not None:
        found = find_terms(_TOKENIZER, {term: position for position, term in enumerate(common)}, texts)
        holders, any_holder = groups[found.texts], np.zeros(len(common), groups.dtype)
        any_holder[found.terms] = holders
        common = [common[at] for at in np.unique(found.terms[holders != any_holder[found.terms]])]
    terms = tuple(sorted(sorted(common), key=counts.__getitem__, reverse=True)[:MAX_TERMS])
    return terms, np.array([counts[term] for term in terms], np.int64)


def _tf_idf(terms: tuple[str, ...], norms: np.ndarray, texts: list[str]) -> Any:
    """Texts x terms, with each row of length 1."""
    from scipy import sparse

    found = find_terms(_TOKENIZER, {term: position for position, term in enumerate(terms)}, texts)
    squares = norms[found.terms]
    values = np.sqrt(squares / found.sums(squares)[found.texts])
    return sparse.csr_array((values, (found.texts, found.terms)), (len(texts), len(terms)))


class _Outcome(NamedTuple):
    """What one score predicts, standardised, and its position among all targets' classes or numbers."""

    output: int
    label: str
    values: np.ndarray


def _outcomes(y: np.ndarray, targets: Sequence[Target]) -> list[_Outcome]:
    """Each number, the second of two classes, or the commonest of more."""
    outcomes, first = [], 0
    for position, (target, values) in enumerate(zip(targets, y.T, strict=True)):
        name = target.name or f"y{position}"
        if target.classes is None:
            scaled = values / (np.abs(values).max() or 1)
            clipped = scaled.clip(*np.quantile(scaled, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE]))
            outcomes.append(_Outcome(first, name, clipped if np.ptp(clipped) else scaled))
            first += 1
            continue
        labels, prefix = target.classes.tolist(), f"{name} = " * (len(targets) > 1)
        if len(labels) == 2:  # 0 and 1, or what an offset leaves of them
            outcomes.append(_Outcome(first + 1, prefix + spelled(labels[1]), values * 1.0))
        else:
            for code in np.argsort(-np.bincount(values), kind="stable")[:MAX_SCORES].tolist():
                outcomes.append(
                    _Outcome(first + code, prefix + spelled(labels[code]), (values == code) * 1.0)
                )
        first += len(labels)
    varied = [own for own in outcomes if np.ptp(own.values)][:MAX_SCORES]
    spread = [(own.values - own.values.mean()) / np.ptp(own.values) for own in varied]
    return [own._replace(values=values / values.std()) for own, values in zip(varied, spread, strict=True)]


class _Ridge:
    """Ridge regressions for all folds at once, and a last one on all rows, by conjugate gradients."""

    def __init__(self, matrix: Any, weight: np.ndarray, learns: np.ndarray, folds: np.ndarray) -> None:
        self._matrix, self._weight, self._folds = matrix, weight, folds
        self._weights = weight[:, None] * np.column_stack([learns, np.ones(len(weight), bool)])
        self._diagonal = matrix.power(2).T @ self._weights

    def solve_each(self, outcomes: list[np.ndarray]) -> Iterable[np.ndarray]:
        """Terms x fits for each outcome, under the penalty that predicts the first best out of fold."""
        best, lowest, chosen = np.zeros_like(self._diagonal), math.inf, _PENALTIES[0]
        for penalty in _PENALTIES:
            solution = self._solve(outcomes[0], penalty, best)
            errors = (self._matrix @ solution - self._centred(outcomes[0]))[
                np.arange(len(self._folds)), self._folds
            ]
            if (loss := (self._weight * errors**2).sum()) >= lowest:
                break
            best, lowest, chosen = solution, loss, penalty
        yield best
        for outcome in outcomes[1:]:
            yield self._solve(outcome, chosen, np.zeros_like(best))

    def _centred(self, outcome: np.ndarray) -> np.ndarray:
        totals = self._weights.sum(axis=0)
        return np.asarray(outcome[:, None] - _ratio((self._weights * outcome[:, None]).sum(axis=0), totals))

    def _solve(self, outcome: np.ndarray, penalty: float, start: np.ndarray) -> np.ndarray:
        def times(vectors: np.ndarray) -> np.ndarray:
            return np.asarray(self._matrix.T @ (self._weights * (self._matrix @ vectors)) + penalty * vectors)

        # No BLAS, whose sums depend on its threads.
        wanted, scale = (
            self._matrix.T @ (self._weights * self._centred(outcome)),
            1 / (self._diagonal + penalty),
        )
        solution, residual = start.copy(), wanted - times(start)
        direction = scale * residual
        size, goal = _dots(residual, direction), _TOLERANCE**2 * _dots(wanted, scale * wanted)
        for _ in range(_MAX_ITERATIONS):
            stop_if_cancelled()
            if not (active := size > goal).any():
                break
            change = times(direction)
            step = active * _ratio(size, _dots(direction, change))
            solution += step * direction
            residual -= step * change
            size, previous = _dots(residual, scale * residual), size
            direction = scale * residual + _ratio(size, previous) * direction
        return solution


def _dots(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", one, other))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


def _keywords(matrix: Any, counts: np.ndarray, outcomes: list[np.ndarray], weights: np.ndarray) -> list[int]:
    """The terms that move the scores most, among those whose link to an outcome is beyond chance.

    The test keeps out terms that only fit these rows' noise, which would flatter held-out scores.
    """
    n_texts, n_terms = matrix.shape
    spread = np.sqrt(counts * (1 - counts / n_texts))
    present = (matrix > 0).T
    z = np.array([_ratio(np.abs(present @ outcome), spread) for outcome in outcomes])
    is_real = (z > math.sqrt(2 * math.log(n_terms * len(outcomes))) + 1) & (counts >= _MIN_KEYWORD_DOCUMENTS)
    effects = (np.abs(weights) * is_real).max(axis=0) * spread
    return [term for term in np.argsort(-effects, kind="stable")[:MAX_KEYWORDS].tolist() if effects[term]]
