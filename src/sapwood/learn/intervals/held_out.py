"""The errors on rows that the user held out, from which intervals are calibrated."""

from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.data.dataset import Dataset, monotonic_directions
from sapwood.data.labels import Labels
from sapwood.data.source import MemorySource
from sapwood.data.split import split_of
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.trees.cart import check_summable
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError, SapwoodError, counted
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.target import check_complete, numbers_of, target_columns, weights_of


def held_out_errors(
    model: FittedModel,
    X: Any,
    y: Any,
    sample_weight: Any,
    scores: np.ndarray,
    monotonic_cst: Any,
    groups: Any,
    time: Any,
) -> tuple[MemorySource, OutOfFold]:
    """The rows as `model` reads them, and their `scores`, which come from a model that never saw them."""
    columns = target_columns(y)
    if len(model.targets) > 1 or len(columns) != 1:
        raise SapwoodError("Intervals are for one target, but there are several.")
    check_complete(columns[0][1])
    numbers = numbers_of(columns[0][1])
    if len(numbers) != len(scores):
        raise DataError(f"The table has {counted(len(scores), 'row')}, but y has {len(numbers):,}.")
    check_summable(numbers)
    schema, weights = model.schema, weights_of(sample_weight, len(numbers))
    # Sequence models and external members have no features, and read the rows their own way.
    features = encode(schema, X, quiet=True) if schema.features else Encoded(schema, len(scores), {}, {})
    monotonic = monotonic_directions(monotonic_cst, [column.name for column in schema.columns])
    kept = np.arange(len(numbers)) if weights is None else np.flatnonzero(weights)
    dataset = Dataset(features, model.targets, Labels(numbers[:, None], weights), monotonic)
    dataset = replace(dataset.take(kept), kept=kept)
    split = split_of(dataset, 0, X, groups, time)
    source = MemorySource(dataset, *(split if schema.features else split._replace(time_column=None)))
    return source, OutOfFold(np.arange(len(kept)), scores[kept])
