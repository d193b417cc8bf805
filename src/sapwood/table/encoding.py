"""Turning a user's table into the values that a schema describes."""

import datetime
import math
import re
from typing import Any, cast

import numpy as np

from sapwood.runtime.errors import DataError, UnseenCategoryWarning, counted, warn
from sapwood.runtime.threads import thread_map
from sapwood.table.columns import (
    Categorical,
    Level,
    Numbers,
    RawColumn,
    Times,
    as_categorical,
    as_numbers,
    from_codes,
)
from sapwood.table.dates import zone_offsets
from sapwood.table.encoded import Encoded
from sapwood.table.frames import RawTable, as_table, is_sparse, unnamed
from sapwood.table.schema import UNSEEN, Column, Schema
from sapwood.table.text import Documents

_MAX_NOTICES, _MAX_UNSEEN_COLUMNS, _MAX_LEVELS_SHOWN, _MAX_LETTERS_SHOWN = 8, 3, 2, 30
_CELLS_WORTH_THREADS = 2**20
_CATEGORIES_SAMPLED = 50
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_PADDED_NUMBER = re.compile(r"0[0-9]|-?[0-9]+\.[0-9]*0")  # a longer run of digits is a code


def encode(
    schema: Schema, rows: Any, *, quiet: bool = False, lazy: bool = False, n_threads: int = 1
) -> Encoded:
    """Encode any supported table; unless `quiet`, a warning of each kind names what differs from training.

    With `lazy`, free text is not tokenized until its features are read.
    """
    table = as_table(rows)
    if schema.dense_only and is_sparse(table.matrix):
        raise DataError(
            "XGBoost takes a sparse matrix's empty cells as missing, and Sapwood as zeros; "
            "give this converted model a dense table, with NaN in those cells."
        )
    positions = schema.positions_of(table)
    values: dict[int, np.ndarray] = {}
    clocks: dict[int, np.ndarray] = {}
    texts: dict[int, Documents] = {}
    unseen: dict[str, str] = {}  # each of these has a notice by column
    rezoned: dict[str, str] = {}
    newly_missing: dict[str, str] = {}
    for index, position in positions.items():
        column = schema.columns[index]
        if table.matrix is not None and column.is_plain_number and not column.marker_texts:
            continue
        raw = column.markers.blanked(table.column(position))
        if column.kind == "text":
            texts[index] = Documents(_as_labels(column, raw), column.text)
            if not lazy:
                texts[index].compute()
            values[index] = np.where(raw.missing(), np.float32("nan"), np.float32(0))
            continue
        if column.kind == "category":
            values[index] = _category_codes(column, raw, unseen)
            continue
        ordered = _in_zone(column, _as_ordered(column, raw), rezoned)
        if column.markers.seconds:  # dates that came as text, or with a zone
            ordered = cast(Times, column.markers.blanked(ordered))
        values[index] = ordered_values(column, ordered)
        if column.kind == "date":
            clocks[index] = _clock(column, ordered)
    if not quiet and table.n_rows:
        if ignored := _ignored_labels(schema, table, positions):
            warn(f"Column {ignored}.", kind="ignored_labels")
        missing = {} if table.matrix is None else _missing_in_matrix(table.matrix, n_threads)
        for index in positions:
            if not schema.columns[index].has_missing:
                count = (
                    np.count_nonzero(np.isnan(values[index])) if index in values else missing.get(index, 0)
                )
                if count:
                    newly_missing[schema.columns[index].name] = missing_notice(
                        schema.columns[index], int(count)
                    )
        _warn_of_unseen(unseen)
        _warn_of(rezoned, "changed_time_zone")
        _warn_of(newly_missing, "newly_missing")
    return Encoded(schema, table.n_rows, values, clocks, table.matrix, texts=texts)


def ordered_values(column: Column, raw: Numbers | Times) -> np.ndarray:
    """A number, date or duration column's values, in any type that converts to them as float64."""
    if isinstance(raw, Times):
        seconds, fraction = np.divmod(raw.ticks, raw.per_second)
        values = (seconds - column.origin) + fraction / raw.per_second
    elif not column.origin:
        if raw.mask is None:
            return raw.values
        values = raw.values
    elif raw.exact is not None or abs(column.origin) > 2**64:
        cells = as_categorical(raw)
        levels: list[Any] = cells.levels
        return np.asarray(
            np.array([*(level - column.origin for level in levels), np.nan], float)[cells.codes]
        )
    elif raw.values.dtype.kind == "f":
        values = raw.values.astype(np.float64) - float(column.origin)
    else:  # in halves, which cannot overflow and round only once
        whole = raw.values.astype(np.uint64 if raw.values.dtype.kind == "u" else np.int64)
        high, low = (half.astype(np.int64) for half in np.divmod(whole, 2**32))
        values = (high - (column.origin >> 32)) * 2.0**32 + (low - column.origin % 2**32)
    return np.where(raw.missing(), np.nan, values)


def missing_notice(column: Column, count: int) -> str:
    return f"{column.name!r} is missing in {counted(count, 'row')}, but never was in training"


def _unseen_notice(column: Column, levels: list[Level], count: int) -> str:
    near = ((own, column.category_like(own)) for own in levels[:_MAX_LEVELS_SHOWN] if isinstance(own, str))
    hint = next((f"; is {_cut(own)!r} meant to be {_cut(match)!r}?" for own, match in near if match), "")
    shown = ", ".join(repr(_cut(level)) for level in levels[:_MAX_LEVELS_SHOWN])
    more = ", ..." if len(levels) > _MAX_LEVELS_SHOWN else ""
    return f"{column.name!r} in {counted(count, 'row')} ({shown}{more}{hint})"


def _cut(level: Level) -> Level:
    is_long = isinstance(level, str) and len(level) > _MAX_LETTERS_SHOWN
    return f"{level:.{_MAX_LETTERS_SHOWN}}…" if is_long else level


def _warn_of_unseen(notices: dict[str, str]) -> None:
    if notices:
        more = len(notices) - _MAX_UNSEEN_COLUMNS
        shown = ", ".join([*notices.values()][:_MAX_UNSEEN_COLUMNS]) + (
            f" and {more:,} more" if more > 0 else ""
        )
        noun = "column" if len(notices) == 1 else "columns"
        warn(
            f"Categories that training never saw: {noun} {shown}.",
            UnseenCategoryWarning,
            kind="unseen_categories",
            columns=notices,
        )


def _warn_of(notices: dict[str, str], kind: str) -> None:
    if notices:
        more = len(notices) - _MAX_NOTICES
        shown = ". Column ".join([*notices.values()][:_MAX_NOTICES])
        warn(
            f"Column {shown}." + (f" There are {more:,} more such columns." if more > 0 else ""),
            kind=kind,
            columns=notices,
        )


def _ignored_labels(schema: Schema, table: RawTable, positions: dict[int, int]) -> str | None:
    """What to say where columns were matched by position although their labels say otherwise."""
    if table.names and not schema.named:
        by_name = all(table.names[at] == unnamed(index) for index, at in positions.items())
        if not by_name and not schema.positions_by_number(table.names):
            return "names are ignored and positions used, for the model was fitted without names"
    elif table.numbered and schema.named:
        moved = {schema.columns[i].name for i, at in positions.items() if schema.columns[i].name != str(at)}
        labels = list(map(str, range(table.n_columns)))
        if moved.intersection(labels) and not schema.positions_by_number(labels):
            return "labels 0, 1, 2, ... are ignored and positions used, for the model was fitted on others"
    return None


def _missing_in_matrix(matrix: Any, n_threads: int) -> dict[int, int]:
    cells = matrix.data if is_sparse(matrix) else matrix
    if not cells.size or cells.dtype.kind != "f":
        return {}
    parts = (
        np.array_split(cells, min(n_threads, len(cells))) if cells.size > _CELLS_WORTH_THREADS else [cells]
    )
    if not any(map(math.isnan, thread_map(np.min, parts, n_threads))):
        return {}
    missing = (
        np.bincount(matrix.indices[np.isnan(cells)]) if is_sparse(matrix) else np.isnan(cells).sum(axis=0)
    )
    return dict(enumerate(missing.tolist()))


def _as_labels(column: Column, raw: RawColumn) -> Categorical:
    if not isinstance(raw, Times):
        return as_categorical(raw)
    if not raw.missing().all():
        held = "text" if column.kind == "text" else "categories"
        raise DataError(f"Column {column.name!r} held {held} in training, but now holds dates or durations.")
    return Categorical(np.full(len(raw.ticks), -1, np.int32), [])


def _category_codes(column: Column, raw: RawColumn, notices: dict[str, str]) -> np.ndarray:
    labels = _as_labels(column, raw)
    codes = np.array([*map(column.code_of, labels.levels), np.nan], np.float32)
    if (codes == UNSEEN).any():
        counts = labels.counts() * (codes[:-1] == UNSEEN)
        if counts.any():
            commonest_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            levels = [labels.levels[index] for index in commonest_first]
            if isinstance(raw, Numbers) and column.dtype == "string" and not column.hashed:
                _refuse_parsed_text(column, levels)
            notices[column.name] = _unseen_notice(column, levels, int(counts.sum()))
    return np.asarray(codes[labels.codes])


def _refuse_parsed_text(column: Column, unseen: list[Level]) -> None:
    """Numbers that a reader made of categories, as 58 of `58 bhp` or 7 of `07`, are no new categories."""
    commonest, numbers = list(map(str, column.categories[:_CATEGORIES_SAMPLED])), set(unseen)
    with_digits = [text for text in commonest if any(map(str.isdigit, text))]
    parsed = [text for text in with_digits if not _PLAIN_NUMBER.fullmatch(text)]
    if 2 * len(parsed) <= len(commonest):
        parsed = [text for text in with_digits if _PADDED_NUMBER.fullmatch(text) and float(text) in numbers]
    if parsed:
        raise DataError(
            f"Column {column.name!r} held text such as {_cut(parsed[0])!r} in training, but now holds "
            f"numbers such as {unseen[0]!r}: give it as text, as `read_table(..., as_text=...)` does."
        )


def _as_ordered(column: Column, raw: RawColumn) -> Numbers | Times:
    """The column in the form that it had in training, or an error that says what it holds now."""
    wanted = {"datetime": "dates", "duration": "durations"}.get(column.dtype, "numbers")
    if isinstance(raw, Categorical):
        used, codes = np.unique(raw.codes, return_inverse=True)
        levels = [None if code < 0 else _read_level(column, raw.levels[code], wanted) for code in used]
        raw = from_codes(codes, levels, column.name)
        raw = as_numbers(raw) if isinstance(raw, Categorical) else raw
    held = "numbers" if isinstance(raw, Numbers) else "durations" if raw.is_duration else "dates"
    if held == wanted:
        return raw
    if (missing := raw.missing()).all():
        return Numbers(np.full(len(missing), np.nan))
    raise DataError(f"Column {column.name!r} held {wanted} in training, but now holds {held}.")


def _read_level(column: Column, level: Level, wanted: str) -> Any:
    if not isinstance(level, str):
        return level
    try:
        if wanted == "dates":
            return datetime.datetime.fromisoformat(level)
    except ValueError:
        wanted = "dates (as text, they must read like '2024-01-31 09:30')"
    raise DataError(f"Column {column.name!r} held {wanted} in training, but now holds the text {level!r}.")


def _in_zone(column: Column, raw: Numbers | Times, notices: dict[str, str]) -> Numbers | Times:
    """Dates that gained or lost a time zone since training, taken by what their clocks show."""
    if isinstance(raw, Numbers) or (raw.naive is None and (raw.zone is None) == (column.zone is None)):
        return raw
    unchanged = raw.missing()
    seconds = np.where(unchanged, 0, raw.ticks // raw.per_second)
    if column.zone is not None:
        shift = -zone_offsets(seconds, column.zone, on_clock=True)
        unchanged = unchanged if raw.naive is None else unchanged | ~raw.naive
        notices[column.name] = (
            f"{column.name!r} has no time zone, so it is read as {column.zone} time, as in training"
        )
    else:
        shift = zone_offsets(seconds, raw.zone) if raw.offsets is None else raw.offsets
        own = "own" if raw.zone == "UTC" and shift.any() else raw.zone
        notices[column.name] = (
            f"{column.name!r} had no time zone in training, so its {own} clock times are used"
        )
    return Times(raw.ticks + np.where(unchanged, 0, shift * raw.per_second), raw.per_second, zone=column.zone)


def _clock(column: Column, raw: Numbers | Times) -> np.ndarray:
    if isinstance(raw, Numbers):  # nothing but missing values
        return np.zeros(len(raw.values), np.int64)
    seconds = np.where(raw.missing(), 0, raw.ticks // raw.per_second)
    return np.asarray(seconds + zone_offsets(seconds, column.zone))
