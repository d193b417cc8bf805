"""Comparing an export with its model on real rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sapwood.export.additive.scorecard import Scale, weighting_shift
from sapwood.export.additive.scoring import table_totals
from sapwood.export.additive.table import effect_columns
from sapwood.export.parts import input_columns
from sapwood.export.runners import TABLE, run_duckdb, run_onnx, run_postgresql, run_spark, run_sqlite
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.query import to_sql
from sapwood.model.fitted import FittedModel, apply_link
from sapwood.runtime.errors import DataError, unwarned
from sapwood.table.schema import Column

TOLERANCE = 1e-9
LOCAL_RUNNERS = {"DuckDB": run_duckdb, "SQLite": run_sqlite, "Spark": run_spark}


@dataclass(frozen=True)
class Agreement:
    """`difference` is the largest in a prediction or a probability; `spread` is their range, or 1."""

    n_rows: int
    difference: float | None  # None where only labels were compared
    spread: float
    n_other_labels: int

    @property
    def holds(self) -> bool:
        return (self.difference or 0) <= TOLERANCE * self.spread and not self.n_other_labels


def check_sql(
    model: FittedModel,
    frame: pl.DataFrame,
    dialect: Dialect,
    server: str = "",
    *,
    probabilities: bool = True,
    interval: float | None = None,
    marked: pl.DataFrame | None = None,
) -> Agreement:
    """Run the model's query on the rows. PostgreSQL needs the address of a `server`.

    `marked` is the frame with its own spellings and markers of missing values, for the export to read.
    """
    frame, is_remote = _as_inputs(model, frame), dialect.name == "PostgreSQL"
    schema = "pg_temp" if is_remote else None
    with unwarned():
        sql = to_sql(model, TABLE, dialect, schema=schema, probabilities=probabilities, interval=interval)
    # A database would refuse two such names, though the query reads neither.
    stored = (frame if marked is None else _as_inputs(model, marked)).select(
        {dialect.name_key(name): pl.nth(at) for at, name in enumerate(frame.columns)}.values()
    )
    rows = run_postgresql(sql, stored, server) if is_remote else LOCAL_RUNNERS[dialect.name](sql, stored)
    cells, n_targets = np.array(rows, object), len(model.targets)
    return _compare(model, frame, cells[:, :n_targets], cells[:, n_targets:].astype(np.float64), interval)


def check_onnx(
    model: FittedModel,
    frame: pl.DataFrame,
    content: bytes,
    interval: float | None = None,
    marked: pl.DataFrame | None = None,
) -> Agreement:
    """Run the content of an .onnx file on the rows. `marked` is as for `check_sql`."""
    frame = _as_inputs(model, frame)
    predictions, *shares = run_onnx(content, frame if marked is None else _as_inputs(model, marked))
    return _compare(
        model, frame, predictions, np.column_stack([np.empty((frame.height, 0)), *shares]), interval
    )


def check_table(
    model: FittedModel, frame: pl.DataFrame, table: pl.DataFrame, marked: pl.DataFrame | None = None
) -> Agreement:
    """Score the rows from an additive model's table of bands. `marked` is as for `check_sql`."""
    frame, target = _as_inputs(model, frame), model.target
    totals = table_totals(
        table, frame if marked is None else _as_inputs(model, marked), effect_columns(model)
    )
    outputs = apply_link(model.link, target.sign * totals)
    if target.classes is None:
        return _compare(model, frame, outputs, np.empty((frame.height, 0)), None)
    return _compare(model, frame, target.classes[target.predicted_codes(outputs)], outputs, None)


def rounding_of_points(
    model: FittedModel, frame: pl.DataFrame, table: pl.DataFrame, scale: Scale
) -> tuple[float, int]:
    """The most by which whole points move a row's total, and how many rows they move across the cutoff."""
    points, log_odds = table_totals(table, _as_inputs(model, frame), ["points", "effect"]).T
    is_positive = model.predict(_as_inputs(model, frame)) == model.target.pos_label
    gaps = points - scale.of_total(log_odds - weighting_shift(model))
    return float(np.abs(gaps).max()), int(((points <= table["upper"][-1]) != is_positive).sum())


def _as_inputs(model: FittedModel, frame: pl.DataFrame) -> pl.DataFrame:
    """The model's columns in the types that they had in training."""
    if not frame.height:
        raise DataError("There are no rows to check the export on.")
    given = {series.name: series.alias("cells") for series in frame}  # polars takes ^a$ for a pattern
    blank = pl.repeat(None, frame.height, eager=True)
    columns = input_columns(model.schema)
    return pl.DataFrame([_typed(c, blank if c.set_aside else given[c.name]).alias(c.name) for c in columns])


def _typed(column: Column, series: pl.Series) -> pl.Series:
    if column.dtype == "string":
        return series.cast(pl.String)
    if column.dtype == "duration":
        return series if series.dtype == pl.Duration else series.cast(pl.Duration("ns"))
    if column.dtype == "datetime":
        series = series if series.dtype == pl.Datetime else series.cast(pl.Datetime("us"))
        return series.dt.convert_time_zone("UTC") if column.zone else series.dt.replace_time_zone(None)
    if series.dtype.is_integer() or (column.dtype == "boolean" and series.dtype == pl.Boolean):
        return series
    return series.cast(pl.Float64, strict=False)


def _compare(
    model: FittedModel,
    frame: pl.DataFrame,
    predictions: np.ndarray,
    shares: np.ndarray,
    interval: float | None,
) -> Agreement:
    """`shares` holds the probabilities, or the bounds of an interval."""
    scores, predictions = model.scores(frame), predictions.reshape(frame.height, -1)
    if model.target.classes is None:
        numbers = apply_link(model.ensemble.link, scores)
        finite = numbers[np.isfinite(numbers)]
        # Predictions that barely vary are still allowed the last bits of their size.
        spread = max(np.ptp(finite), np.abs(finite).max() * 1e-6) if finite.size else 0
        if interval is not None:
            with unwarned():
                numbers = np.hstack([numbers, model.predict_interval(frame, interval)])
            predictions = np.hstack([predictions, shares])
        return Agreement(
            frame.height, _largest_gap(numbers, predictions.astype(np.float64)), float(spread), 0
        )
    labels = model.labels_from(scores).reshape(frame.height, -1)
    own = model.probabilities_from(scores)
    difference = (
        _largest_gap(np.hstack(own) if isinstance(own, list) else own, shares) if shares.size else None
    )
    return Agreement(frame.height, difference, 1.0, int((labels != predictions).any(axis=1).sum()))


def _largest_gap(expected: np.ndarray, given: np.ndarray) -> float:
    differs = expected != given
    return float(np.abs(expected[differs] - given[differs]).max(initial=0))
