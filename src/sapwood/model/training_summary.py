"""A histogram of each training column and the mean prediction, against which new rows are checked for drift.

The summary is plain data in a model's `facts`. See docs/format.md.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.model.facts import TrainingFacts
from sapwood.model.fitted import FittedModel
from sapwood.model.histograms import category_histogram, known_word_histogram, ordered_histogram
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Column, Schema

_MAX_COLUMNS = 1000
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 2**18, 500, 5000
_SCORE_GROUPS = 50
_SHUFFLED_ROWS, _MAX_SHUFFLED_COLUMNS = 100, 200


class SummaryPlan(NamedTuple):
    """The columns to summarise, and the rising positions of the rows to read."""

    columns: list[int]
    rows: np.ndarray


class SummarySample(NamedTuple):
    """The planned rows: `column_values`, each text column's cells, and any periods of time."""

    values: np.ndarray
    texts: dict[int, list[str]]
    periods: np.ndarray | None


def keep_summary(
    model: FittedModel, rows: Encoded, n_threads: int, periods: np.ndarray | None = None
) -> None:
    """Add the summary of the training rows to the model's facts.

    For a fit by time, `periods` has a number for each row that rises with its time, or NaN.
    """
    plan = plan_summary(model, rows.schema.used, rows.n_rows)
    rows = rows if len(plan.rows) == rows.n_rows else rows.take(plan.rows)
    sample = sample_of(rows, plan.columns, None if periods is None else periods[plan.rows])
    rows = rows.with_schema(model.schema)
    scores = model.encoded_scores(rows, n_threads)
    importance = gains_of(model) if model.is_trees else _sensitivities(model, rows, n_threads)
    model.facts.summary = summary_of(model, plan, sample, scores, importance)


def column_summary(rows: Encoded) -> dict[str, Any]:
    """The summary without predictions, for a model that cannot score encoded rows."""
    plan = plan_summary(None, rows.schema.used, rows.n_rows)
    rows = rows if len(plan.rows) == rows.n_rows else rows.take(plan.rows)
    return {"columns": _histograms(rows.schema, plan, sample_of(rows, plan.columns, None), None)}


def sample_of(rows: Encoded, columns: Sequence[int], periods: np.ndarray | None) -> SummarySample:
    texts = {column: rows.texts[column].texts() for column in columns if column in rows.texts}
    return SummarySample(column_values(rows, columns), texts, periods)


def plan_summary(model: FittedModel | None, used: Sequence[int], n_rows: int) -> SummaryPlan:
    """The sample is one random row from each of equal runs, so it depends only on the number of rows."""
    columns = np.array(used, np.intp)
    if len(columns) > _MAX_COLUMNS and model is not None and model.is_trees:
        columns = columns[np.argsort(-gains_of(model)[columns], kind="stable")]
    columns = np.sort(columns[:_MAX_COLUMNS])
    size = min(max(_SAMPLE_CELLS // max(len(columns), 1), _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS, n_rows)
    bounds = np.arange(size + 1) * n_rows // size
    draws = (np.random.PCG64(0).random_raw(size) >> 1).astype(np.int64)
    return SummaryPlan(columns.tolist(), bounds[:-1] + draws % np.diff(bounds))


def gains_of(model: FittedModel) -> np.ndarray:
    return model.schema.by_column(model.ensemble.gains(len(model.schema.features)))


def column_values(rows: Encoded, columns: Sequence[int]) -> np.ndarray:
    """Columns x rows, NaN where missing. The value of free text is its number of words."""
    values = np.empty((len(columns), rows.n_rows))
    in_matrix = np.array([column not in rows.values for column in columns], bool)
    if in_matrix.any():
        cells = rows.matrix[:, np.array(columns)[in_matrix]]
        values[in_matrix] = (cells.toarray() if rows.is_sparse else cells).T
    for line in np.flatnonzero(~in_matrix).tolist():
        column = columns[line]
        values[line] = rows.texts[column].features[0] if column in rows.texts else rows.values[column]
    return values


def summary_of(
    model: FittedModel,
    plan: SummaryPlan,
    sample: SummarySample,
    scores: np.ndarray,
    importance: np.ndarray | None,
) -> dict[str, Any]:
    summary: dict[str, Any] = {"columns": _histograms(model.schema, plan, sample, importance)}
    if len(model.targets) == 1 and model.target.n_classes == 2:
        # Scores, since the probabilities may be recalibrated later.
        ranked = scores[np.argsort(scores[:, -1], kind="stable")]
        sizes = np.bincount(np.arange(len(ranked)) * min(_SCORE_GROUPS, len(ranked)) // len(ranked))
        means = np.add.reduceat(ranked, np.cumsum(sizes) - sizes) / sizes[:, None]
        summary |= {"scores": means.tolist(), "score_rows": sizes.tolist()}
    else:
        summary["predictions"] = (predictions_from(model, scores) / len(scores)).sum(axis=0).tolist()
    return summary


def _histograms(
    schema: Schema, plan: SummaryPlan, sample: SummarySample, importance: np.ndarray | None
) -> list[dict[str, Any]]:
    shares = None if importance is None else (importance / (importance.sum() or 1)).tolist()
    histograms = []
    for position, values in zip(plan.columns, sample.values, strict=True):
        column = schema.columns[position]
        histogram = (
            category_histogram(column, values) if column.kind == "category" else ordered_histogram(values)
        )
        if column.text is not None:
            histogram |= known_word_histogram(column.text, sample.texts[position])
        elif sample.periods is not None and _is_time(column, values, sample.periods):
            histogram["is_time"] = True
        histograms.append({"column": position} | histogram)
        if shares is not None and position not in schema.offset_columns:
            histograms[-1]["importance"] = round(shares[position], 6)
    return histograms


def without_predictions(facts: TrainingFacts) -> TrainingFacts:
    """The facts that still hold for a model whose trees have changed since training."""
    summary = facts.summary and {"columns": facts.summary["columns"]}
    return replace(facts, summary=summary, score=None, run=None)


def predictions_from(model: FittedModel, scores: np.ndarray) -> np.ndarray:
    """Rows x outputs: numbers, or each class's probability."""
    if model.target.classes is None:
        return np.asarray(model.labels_from(scores)).reshape(len(scores), -1)
    probabilities = model.probabilities_from(scores)
    return np.hstack(probabilities) if isinstance(probabilities, list) else np.asarray(probabilities)


def _is_time(column: Column, values: np.ndarray, periods: np.ndarray) -> bool:
    """Whether each period's values lie above all of the one before, however the time was given."""
    if np.isnan(values).any() or (column.kind == "category" and column.dtype == "string"):
        return False
    if column.kind == "category":
        values = np.array(column.categories, np.float64)[values.astype(np.intp)]
    dated = np.flatnonzero(~np.isnan(periods))
    order = dated[np.lexsort((values[dated], periods[dated]))]
    steps = np.diff(values[order])[np.diff(periods[order]) > 0]
    return bool(len(steps) and (steps > 0).all())


def _sensitivities(model: FittedModel, sample: Encoded, n_threads: int) -> np.ndarray | None:
    """For a model without gains: the mean squared change in the scores when each column is shuffled."""
    if len(sample.schema.used) > _MAX_SHUFFLED_COLUMNS:
        return None
    rows = sample.take(np.random.default_rng(0).permutation(sample.n_rows)[:_SHUFFLED_ROWS])
    values = dict(zip(rows.schema.used, column_values(rows, rows.schema.used), strict=True))
    scores, changes = model.encoded_scores(rows, n_threads), np.zeros(len(rows.schema.columns))
    for column, own in values.items():
        clocks = {at: np.roll(clock, at == column) for at, clock in rows.clocks.items()}
        shuffled = Encoded(rows.schema, rows.n_rows, values | {column: np.roll(own, 1)}, clocks)
        changes[column] = np.mean(
            ((model.encoded_scores(shuffled, n_threads) - scores) / model.scorer.unit) ** 2
        )
    return changes
