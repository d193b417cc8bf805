"""The training summary of a Source, which is the same however its rows are divided."""

import functools
import operator

import numpy as np

from sapwood.data.source import Batch, MemorySource, Source
from sapwood.data.split import Ordering, training_ids
from sapwood.model.fitted import FittedModel
from sapwood.model.training_summary import (
    SummaryPlan,
    SummarySample,
    gains_of,
    keep_summary,
    plan_summary,
    sample_of,
    summary_of,
)
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Column, Feature, Schema


def keep_source_summary(model: FittedModel, source: Source, n_threads: int) -> None:
    """The parts send back their sampled rows, which are far smaller than the trees that score them."""
    if isinstance(source, MemorySource):
        periods = periods_of(source.fold_ids, source.ordering)
        keep_summary(model, source.dataset.features, n_threads, periods=periods)
        return
    plan = plan_summary(model, source.schema.used, source.n_rows)
    parts = source.reduce(functools.partial(_sample, model.schema, plan, source.ordering), operator.add)
    sample, features = _joined([sample for sample, _ in parts]), np.hstack([block for _, block in parts])
    columns = (Column("", "number", "float"),) * len(features)
    plain = Schema(columns, tuple(map(Feature, range(len(features)))), named=False)
    scores = model.encoded_scores(Encoded(plain, len(plan.rows), {}, {}, features.T), n_threads)
    model.facts.summary = summary_of(model, plan, sample, scores, gains_of(model))


def periods_of(fold_ids: np.ndarray, ordering: Ordering) -> np.ndarray | None:
    """For a split by time, a number for each row that rises with its time."""
    if ordering != "time":
        return None
    ids = training_ids(fold_ids)
    # A row that is kept from training has the id of the latest rows, whatever its time.
    return np.where((ids == 0) & (fold_ids != 0), np.float32("nan"), -ids.astype(np.float32))


def _sample(
    schema: Schema, plan: SummaryPlan, ordering: Ordering, batch: Batch
) -> list[tuple[SummarySample, np.ndarray]]:
    rows = batch.positions_of(plan.rows)
    features = batch.features.take(rows).with_schema(schema)
    return [(sample_of(features, plan.columns, periods_of(batch.fold_ids[rows], ordering)), features.block())]


def _joined(parts: list[SummarySample]) -> SummarySample:
    texts = {column: [text for part in parts for text in part.texts[column]] for column in parts[0].texts}
    periods = [part.periods for part in parts if part.periods is not None]
    return SummarySample(
        np.hstack([part.values for part in parts]), texts, np.hstack(periods) if periods else None
    )
