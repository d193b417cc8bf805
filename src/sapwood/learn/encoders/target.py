"""Target encoding and frequency encoding of categories, without leakage: no row sees its own target.

A training row looks its category up in a table made from the other folds (by time: from earlier rows).
A held-out row, like any new row, uses the table made from all training rows.
"""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.data.source import Batch, Source, rows_by_class
from sapwood.data.split import Holdout, Ordering
from sapwood.learn.encoders.folds import EncodingFolds
from sapwood.learn.encoders.means import mean_tables
from sapwood.table.encoded import Encoded
from sapwood.table.features.keys import KEY_LOOKUPS
from sapwood.table.features.lookups import LOOKUPS
from sapwood.table.schema import Feature, Schema
from sapwood.table.target import Target

_LOOKUPS = LOOKUPS | KEY_LOOKUPS
_COUNTS = ("count", "keycount")
ENCODINGS = ("target", "keytarget", *_COUNTS)
MIN_KEY_ROWS = 2
"""A category or a combination of fewer rows counts as unseen, as does a combination of fewer groups.

Even the rank of its entry would tell of one person's target.
"""

_MAX_OUTCOMES = 8
_PRIOR_ROWS = 10.0
_KEY_PRIOR_ROWS = 3.0  # most combinations have few rows
_LEVELS = 2.0**20  # sums of whole numbers this small are exact in float64, so their order cannot matter


@dataclass(frozen=True, eq=False)
class TargetEncoder:
    """A schema for new rows, and a twin whose tables have a line for each fold and a last for new rows."""

    schema: Schema
    folded: Schema
    holdout: Holdout
    ordering: Ordering
    seed: int

    def of(self, features: np.ndarray) -> "TargetEncoder":
        """The same with just these features."""
        schema, folded = (
            own.with_features(own.features[index] for index in features) for own in (self.schema, self.folded)
        )
        return replace(self, schema=schema, folded=schema if self.folded is self.schema else folded)

    def with_added(self, features: Sequence[Feature]) -> "TargetEncoder":
        """The same with further features that need no fitting."""
        schema, folded = (own.with_features([*own.features, *features]) for own in (self.schema, self.folded))
        return replace(self, schema=schema, folded=schema if self.folded is self.schema else folded)

    def is_fitted(self, feature: int) -> bool:
        """Whether a feature's values depend on the holdout."""
        return self.folded.features[feature] is not self.schema.features[feature]

    def encoded(self, batch: Batch) -> Encoded:
        """The batch's features as training must see them."""
        if self.folded is self.schema:
            return batch.features.with_schema(self.schema)
        folds = EncodingFolds(self.holdout, self.ordering, self.seed).of(batch)
        return replace(batch.features, schema=self.folded, folds=folds)


def n_statistics(targets: Sequence[Target]) -> int:
    """How many target statistics each category or key gets."""
    n_classes = targets[0].n_classes
    return min(n_classes if n_classes > 2 else len(targets), _MAX_OUTCOMES)


def with_target_encodings(schema: Schema, columns: list[int], targets: Sequence[Target]) -> Schema:
    """The schema with statistics and a frequency, as yet without tables, for these category columns."""
    operations = ["target"] * n_statistics(targets) + ["count"]
    added = [Feature(column, operation) for column in columns for operation in operations]
    return schema.with_features([*schema.features, *added])


def filled_encodings(schema: Schema) -> list[int]:
    """The positions of the encodings that have their tables."""
    features = enumerate(schema.features)
    return [at for at, own in features if own.operation in ENCODINGS and own.table is not None]


def fit_target_encoder(
    source: Source, schema: Schema, holdout: Holdout, seed: int, skipped: Collection[int] = ()
) -> TargetEncoder:
    """Fill the schema's empty tables, except the `skipped`, from the rows that train under `holdout`."""
    empty = {at: own for at, own in enumerate(schema.features) if own.table is None and at not in skipped}
    encodings = {at: own for at, own in empty.items() if own.operation in ENCODINGS}
    relatives = {at: own for at, own in empty.items() if own.is_relative}
    if not (encodings or relatives):
        return TargetEncoder(schema, schema, holdout, source.ordering, seed)
    folds = EncodingFolds(holdout, source.ordering, seed)
    filled = [
        *_encoding_tables(source, schema, list(encodings.values()), folds),
        *mean_tables(source, schema, list(relatives.values()), folds),
    ]
    tables = dict(zip([*encodings, *relatives], filled, strict=True))
    folded = [
        replace(own, table=tables[at]) if at in tables else own for at, own in enumerate(schema.features)
    ]
    final = [
        f if f.table is None or f.table.ndim == 1 else replace(f, table=f.table[-1].copy()) for f in folded
    ]
    return TargetEncoder(
        schema.with_features(final), schema.with_features(folded), holdout, source.ordering, seed
    )


def _encoding_tables(
    source: Source, schema: Schema, features: list[Feature], folds: EncodingFolds
) -> list[np.ndarray]:
    """For each feature, (folds + 1) x positions."""
    if not (counts := [own for own in features if own.operation in _COUNTS]):
        return []
    outcomes = _outcomes(source, folds.holdout)
    tally = functools.partial(_tally, schema, counts, outcomes, folds)
    tallies = source.reduce(tally, lambda one, other: list(map(np.add, one, other)))
    tables = {
        own.columns: iter(_tables(sums, outcomes, folds, own.is_keyed))
        for own, sums in zip(counts, tallies, strict=True)
    }
    return [next(tables[own.columns]) for own in features]


@dataclass(frozen=True)
class _EncodedOutcomes:
    """What is averaged: each target on its scale from `lowest` to `highest`, or whether it is each class."""

    classes: list[int]
    lowest: np.ndarray
    highest: np.ndarray
    max_weight: float

    def of(self, y: np.ndarray) -> list[np.ndarray]:
        ranges = zip(y.reshape(len(y), -1).T, self.lowest, self.highest, strict=False)
        return [y == code for code in self.classes] or [
            (own - low) / (high - low or 1) for own, low, high in ranges
        ]


def _outcomes(source: Source, holdout: Holdout) -> _EncodedOutcomes:
    negated, highest, weights = source.reduce(functools.partial(_extremes, holdout), _highest)
    if not (n_classes := source.target.n_classes):
        return _EncodedOutcomes([], -negated[:_MAX_OUTCOMES], highest[:_MAX_OUTCOMES], weights[0])
    counts = rows_by_class(source)
    classes = np.argsort(-counts, kind="stable")[:_MAX_OUTCOMES].tolist() if n_classes > 2 else [1]
    return _EncodedOutcomes(classes, np.zeros(len(classes)), np.ones(len(classes)), weights[0])


def _extremes(holdout: Holdout, batch: Batch) -> np.ndarray:
    """(The negated lowest value, the highest value, the largest weight) x targets."""
    trains, labels = holdout.trains(batch.fold_ids), batch.labels
    y = labels.y.reshape(len(labels), -1)[trains].astype(np.float64)
    max_weight = np.full(y.shape[1], 1.0 if labels.weight is None else labels.weight[trains].max(initial=0))
    return np.array([-y.min(axis=0, initial=np.inf), y.max(axis=0, initial=-np.inf), max_weight])


def _highest(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(one, other))


def _tally(
    schema: Schema, counts: list[Feature], outcomes: _EncodedOutcomes, folds: EncodingFolds, batch: Batch
) -> list[np.ndarray]:
    """For each column or key: (each outcome, weight, rows) x folds x positions in the table."""
    lines = folds.of(batch).astype(np.int64)
    weight = np.full(len(lines), _LEVELS)
    if batch.labels.weight is not None:
        weight = np.ceil(batch.labels.weight / outcomes.max_weight * _LEVELS)
    amounts = [*(np.rint(outcome * weight) for outcome in outcomes.of(batch.labels.y)), weight, None]
    tallies, rows = [], batch.features.with_schema(schema)
    for feature in counts:
        lookup = _LOOKUPS[feature.operation]
        size = lookup.n_entries(feature, schema)
        cells = lines * size + lookup.positions(feature, rows, slice(None)) % size
        tallies.append(folds.tally(cells, size, amounts))
    return tallies


def _tables(
    tallies: np.ndarray, outcomes: _EncodedOutcomes, folds: EncodingFolds, is_key: bool
) -> list[np.ndarray]:
    """A table of (folds + 1) x positions for each outcome, and one for the frequency."""
    *sums, weight, n_rows = map(folds.outside_each, tallies)
    all_weight, all_rows = weight[-1].sum(), n_rows[-1].sum()
    prior_weight = (_KEY_PRIOR_ROWS if is_key else _PRIOR_ROWS) * all_weight / all_rows
    with np.errstate(invalid="ignore"):  # the earliest rows have none before them, and get no statistic
        priors = [own.sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True) for own in sums]
    means = [
        (own + prior_weight * prior) / (weight + prior_weight)
        for own, prior in zip(sums, priors, strict=True)
    ]
    if is_key:  # among so few rows a row's own would show, so it is counted out of fold too
        is_rare = folds.support(tallies[-1]) < MIN_KEY_ROWS
        is_rare[:, -1] = True
        means = [np.where(is_rare, prior[-1], mean) for mean, prior in zip(means, priors, strict=True)]
        frequency = np.where(is_rare, 0, n_rows) / np.maximum(n_rows.sum(axis=1, keepdims=True), 1)
    else:
        is_rare = n_rows < MIN_KEY_ROWS
        means = [np.where(is_rare, prior, mean) for mean, prior in zip(means, priors, strict=True)]
        frequency = np.repeat(np.where(is_rare, 0, n_rows)[-1:] / all_rows, len(weight), axis=0)
    ranges = zip(means, outcomes.lowest, outcomes.highest, strict=True)
    return [low + mean * (high - low) for mean, low, high in ranges] + [frequency]
