"""What each column adds to an additive model's scores, read straight from its tables.

A pair's effect is shared equally by its two columns, as Shapley values share a pure interaction.
"""

from collections.abc import Iterator

import numpy as np

from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.runtime.threads import row_ranges
from sapwood.table.encoded import Encoded


def column_effects(scorer: AdditiveScorer, rows: Encoded) -> np.ndarray:
    """Rows x columns x outputs."""
    values = np.zeros((rows.n_rows, len(rows.schema.columns), len(scorer.intercept)))
    for span, columns, effects in _term_effects(scorer, rows):
        for column in columns:
            values[span, column] += effects / len(columns)
    return values


def pair_effects(scorer: AdditiveScorer, rows: Encoded, values: np.ndarray) -> np.ndarray:
    """`values` as rows x columns x columns x outputs: with half of a pair on each side of the diagonal."""
    n_rows, n_columns, n_outputs = values.shape
    pairs = np.zeros((n_rows, n_columns, n_columns, n_outputs))
    for span, columns, effects in _term_effects(scorer, rows):
        if columns[0] != columns[-1]:
            pairs[span, columns, columns[::-1]] += effects[:, None] / 2
    pairs[:, range(n_columns), range(n_columns)] = values - pairs.sum(axis=2)
    return pairs


def _term_effects(scorer: AdditiveScorer, rows: Encoded) -> Iterator[tuple[slice, list[int], np.ndarray]]:
    """For each block of rows and each term: the rows, the term's columns, and its effects."""
    for start, stop in row_ranges(rows.n_rows, rows.block_rows(len(rows.schema.features))):
        block = rows.block(start, stop)
        for term in scorer.terms:
            columns = rows.schema.feature_columns[list(term.features)].tolist()
            yield slice(start, stop), columns, term.effects_of(block)
