"""Keys of several columns, which are target-encoded and counted as a category is."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.data.source import Batch, Source
from sapwood.learn.encoders.target import MIN_KEY_ROWS, n_statistics
from sapwood.runtime.seeds import uniforms
from sapwood.table.features.keys import Key, row_hashes
from sapwood.table.schema import Feature, Schema

_SAMPLE_ROWS, _SAMPLE_SEED = 2**17, 1
_MAX_COMBINATIONS = 2**14


def with_generated(source: Source, schema: Schema, generated: Sequence[Feature]) -> Schema:
    """The schema with these features after its own. A key brings encodings, as yet without tables."""
    features, keys = list(schema.features), list(schema.keys)
    columns = sorted({at for own in generated if own.is_keyed for at in own.columns})
    draw = functools.partial(_sample, columns, _SAMPLE_ROWS / source.n_rows)
    sample = dict(zip(columns, np.hstack(source.reduce(draw, operator.add)), strict=True)) if columns else {}
    for feature in generated:
        if feature.is_keyed:
            operations = ["keytarget"] * n_statistics(source.targets) + ["keycount"]
            features += [replace(feature, operation=own, index=len(keys)) for own in operations]
            keys.append(_commonest(np.array([sample[at] for at in feature.columns])))
        else:
            features.append(feature)
    return replace(schema, features=tuple(features), keys=tuple(keys))


def _sample(columns: list[int], share: float, batch: Batch) -> list[np.ndarray]:
    rows = np.flatnonzero(uniforms(_SAMPLE_SEED, batch.first_row, len(batch.fold_ids)) < share)
    return [np.array([batch.features.column(at)[rows] for at in columns], np.float64)]


def _commonest(values: np.ndarray) -> Key:
    """In the order of their values, which tells nothing of the order of the rows."""
    _, firsts, counts = np.unique(row_hashes(values), return_index=True, return_counts=True)
    kept = np.argsort(-counts, kind="stable")[
        : min(np.count_nonzero(counts >= MIN_KEY_ROWS), _MAX_COMBINATIONS)
    ]
    combinations = values[:, firsts[kept]] + 0.0
    return Key(np.ascontiguousarray(combinations[:, np.lexsort(combinations[::-1])]))
