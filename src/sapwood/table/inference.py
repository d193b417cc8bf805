"""Deciding a schema from summaries of columns, which merge in any order and grouping."""

import heapq
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from sapwood.runtime.errors import DataError, SchemaWarning, SettingError, listed, suggestion, warn
from sapwood.runtime.limits import MAX_CATEGORIES
from sapwood.runtime.threads import row_ranges
from sapwood.table.columns import (
    EXACT_INTEGERS,
    NANOSECONDS,
    Categorical,
    Level,
    Numbers,
    RawColumn,
    Times,
    as_categorical,
    require_one_clock,
    spelled,
)
from sapwood.table.dates import DAY, zone_offsets
from sapwood.table.encoding import ordered_values
from sapwood.table.features.calendar import CALENDAR_PARTS
from sapwood.table.frames import RawTable, is_sparse, unnamed
from sapwood.table.index_names import index_positions
from sapwood.table.schema import Column, Dtype, Feature, Kind, Offset, Schema, rank_feature
from sapwood.table.tokenizer import count_words

IDENTIFIER = "all but unique, like an identifier or free text"
ROW_LABELS = "the labels of rows, saved without a name"

_UNIQUE_SHARE = 0.9
_MIN_PROSE_SHARE, _MIN_PROSE_WORDS, _PROSE_SAMPLE = 0.1, 2.5, 200
_MIN_ROWS_FOR_IDENTIFIER = 20
_LONG_ROW_CELLS, _CACHED_ROWS = 1024, 64
_NUMERAL = re.compile(r"\s*-?(0|[1-9]\d*)(\.\d+)?\s*")
# Further from 1970 than this, float64 seconds lose microseconds.
_FAR_SECONDS = 2**32
_NUMBER_DTYPES: dict[str, Dtype] = {"f": "float", "i": "integer", "u": "integer", "b": "boolean"}


@dataclass
class Summary:
    """What inference needs to know of some rows of a column. Times are in nanoseconds."""

    dtype: Dtype
    n_present: int
    n_missing: int
    lowest: Any = None
    highest: Any = None
    counts: Counter[Level] | None = None
    zone: str | None = None
    has_time_of_day: bool = False
    has_nanoseconds: bool = False
    order: tuple[Level, ...] | None = None


@dataclass(frozen=True)
class Hints:
    """What the user has said of columns, by position. The monotone ones are `underived`.

    `text` lists the columns of free text. Other columns that look like prose are taken as text too, or
    warned of, or (for a model that cannot read text) left alone, as `prose` says.
    """

    categorical: Collection[int] = field(default_factory=frozenset)
    underived: Collection[int] = field(default_factory=frozenset)
    text: Collection[int] = field(default_factory=frozenset)
    prose: Literal["use", "warn", "ignore"] = "ignore"
    offsets: tuple[Offset, ...] = ()
    set_aside: dict[int, str] = field(default_factory=dict)  # for another use, which the text names

    def with_text(self, text_features: Any, names: Sequence[str]) -> "Hints":
        """The same under a `text_features` argument, which is False for a model that has none."""
        if text_features is False:
            return self
        if isinstance(text_features, str) and text_features == "auto":
            return replace(self, prose="use")
        text = set(column_positions(text_features, names, "text_features"))
        if both := [names[position] for position in sorted(text.intersection(self.categorical))]:
            raise SettingError(f"{listed(both)} cannot be in both text_features and categorical_features.")
        return replace(self, text=text, prose="warn")


def column_positions(chosen: Any, names: Sequence[str], argument: str) -> list[int]:
    """The positions that an argument picks out by names, positions or a mask."""
    if chosen is None or (isinstance(chosen, str) and chosen == "from_dtype"):
        return []
    if isinstance(chosen, Mapping):
        raise SettingError(
            f"{argument} takes a list of columns, such as {list(chosen)!r}, and no setting for each."
            + (
                " For a pretrained encoder, use a sequence transformer."
                if argument == "text_features"
                else ""
            )
        )
    items = list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    if any(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise DataError(f"{argument} is a mask of {len(items):,}, but there are {len(names):,} columns.")
        return np.flatnonzero(items).tolist()
    by_name = {name: position for position, name in enumerate(names)}
    for item in items:
        is_position = isinstance(item, int | np.integer) and 0 <= item < len(names)
        if not (item in by_name if isinstance(item, str) else is_position):
            raise DataError(f"{argument} names {item!r}, which is not a column{suggestion(item, names)}.")
    return [by_name[item] if isinstance(item, str) else int(item) for item in items]


def infer_schema(table: RawTable, hints: Hints | None = None) -> Schema:
    """The schema of a table that is all in memory; warns of what it sets aside."""
    hints = hints or Hints()
    summaries = summarise(table, hints)
    schema = replace(schema_from(table.names, summaries, hints), numbered=table.numbered)
    for position in schema.used:
        if may_merge(summaries[position]):
            column = schema.columns[position]
            warn_of_merged(column, merged_values(column, table.column(position)))
    return schema


def summarise(table: RawTable, hints: Hints) -> list[Summary]:
    """A summary of each column."""
    in_bulk = {} if table.matrix is None else _summarise_matrix(table.matrix)
    summaries = [
        in_bulk[position]
        if position in in_bulk and position not in hints.categorical
        else _summarise_column(table.column(position), table.name(position), position in hints.categorical)
        for position in range(table.n_columns)
    ]
    for position in hints.text:
        if (own := summaries[position]).counts is not None:  # two texts show that it is not constant
            own.counts = Counter(list(own.counts)[:2])
    return summaries


def schema_from(names: list[str] | None, summaries: Sequence[Summary], hints: Hints) -> Schema:
    """The schema of a table with these summaries; warns of what it sets aside."""
    columns, features, unread = [], [], []
    indexes = set(index_positions(names or ())).difference(hints.categorical, hints.text, hints.underived)
    for position, summary in enumerate(summaries):
        name = unnamed(position) if names is None else names[position]
        if kinds := [kind for kind, column in hints.offsets if column == position]:
            if len(kinds) > 1 or position in (*hints.categorical, *hints.underived, *hints.text):
                raise SettingError(
                    f"Column {name!r} is the {kinds[0]}, so it cannot have another role, "
                    "or be categorical, text or monotone."
                )
            if summary.dtype not in _NUMBER_DTYPES.values():
                raise DataError(f"Column {name!r} is the {kinds[0]}, so it must hold numbers.")
            columns.append(Column(name, "number", "float"))
            continue
        is_index = position in indexes and _looks_like_labels(summary)
        if reason := hints.set_aside.get(position, ROW_LABELS if is_index else None):
            columns.append(Column(name, "category", summary.dtype, set_aside=reason))
            continue
        declared, is_text = position in hints.categorical, position in hints.text
        if not (declared or is_text or hints.prose == "ignore") and _looks_like_prose(summary):
            is_text = hints.prose == "use"
            unread += [] if is_text else [name]
        column = _column_from(name, summary, declared=declared, is_text=is_text)
        order = summary.order if position in hints.underived and column.kind == "category" else None
        if order:  # a value that no row has still keeps its place
            column = replace(column, categories=tuple(dict.fromkeys(column.categories + order)))
        columns.append(column)
        if column.set_aside is None and not is_text:  # the features of text are learned later
            features.append(rank_feature(position, column.categories, order) if order else Feature(position))
            if column.kind == "date" and position not in hints.underived:
                parts = [part for part in CALENDAR_PARTS if part != "hour" or summary.has_time_of_day]
                features += [Feature(position, part) for part in parts]
            if names is not None and column.kind == "number" and _looks_like_identifier(name, summary):
                warn(
                    f"Column {name!r} looks like a row number or an identifier; it is used unless dropped.",
                    SchemaWarning,
                    kind="identifier",
                    columns=[name],
                )
            if column.dtype == "string" and position not in hints.categorical and not order:
                _warn_if_numbers_as_text(column)
    for reason in dict.fromkeys(column.set_aside for column in columns if column.set_aside):
        if reason in hints.set_aside.values():
            continue
        warn(
            f"Set aside as {reason}: {listed(c.name for c in columns if c.set_aside == reason)}.",
            SchemaWarning,
            kind="set_aside",
            columns=[column.name for column in columns if column.set_aside == reason],
        )
    if unread:
        warn(
            f"The words in {listed(unread)} are not read. To learn from free text, name it in text_features "
            "(--text in the command), or give 'auto'.",
            SchemaWarning,
            kind="unread_text",
            columns=unread,
        )
    return Schema(tuple(columns), tuple(features), named=names is not None, offsets=hints.offsets)


def _summarise_matrix(matrix: Any) -> dict[int, Summary]:
    n_rows, n_columns = matrix.shape
    if is_sparse(matrix):
        absent = np.isnan(matrix.data)
        n_missing = np.bincount(matrix.indices[absent], minlength=n_columns)
        lowest, highest = (extreme(axis=0).toarray().ravel() for extreme in (matrix.nanmin, matrix.nanmax))
    else:
        (lowest, highest), n_missing = _extremes(matrix, np.minimum, np.maximum), np.zeros(n_columns, int)
        if np.isnan(lowest).any():
            (lowest, highest), n_missing = _extremes(matrix, np.fmin, np.fmax), np.isnan(matrix).sum(axis=0)
    dtype = _NUMBER_DTYPES[matrix.dtype.kind]
    facts = zip(n_missing.tolist(), lowest.tolist(), highest.tolist(), strict=True)
    return {
        at: Summary(dtype, n_rows - absent, absent, low, high) for at, (absent, low, high) in enumerate(facts)
    }


def _extremes(matrix: np.ndarray, *kinds: np.ufunc) -> list[np.ndarray]:
    """Of each column. NumPy reduces short rows slowly, so many are first taken as one long row."""
    if not matrix.size or not matrix.flags.c_contiguous:
        return [kind.reduce(matrix) for kind in kinds]
    n_folded, n_columns = max(1, _LONG_ROW_CELLS // matrix.shape[1]), matrix.shape[1]
    whole = len(matrix) // n_folded * n_folded
    long_rows = matrix[:whole].reshape(-1, n_folded * n_columns)
    folded = [long_rows[:1].copy() for _ in kinds]
    for start, stop in row_ranges(len(long_rows), _CACHED_ROWS):  # one pass over memory serves all kinds
        for kind, own in zip(kinds, folded, strict=True):
            kind(own, kind.reduce(long_rows[start:stop]), out=own)
    parts = (np.vstack([own.reshape(-1, n_columns), matrix[whole:]]) for own in folded)
    return [kind.reduce(own) for kind, own in zip(kinds, parts, strict=True)]


def _summarise_column(column: RawColumn, name: str, categorical: bool) -> Summary:
    require_one_clock(column, name)
    missing = column.missing()
    n_missing = int(np.count_nonzero(missing))
    summary = Summary("string", len(missing) - n_missing, n_missing)
    if categorical and isinstance(column, Times):
        raise DataError(
            f"Column {name!r} holds dates or durations, which cannot be categories; make it text."
        )
    if categorical and isinstance(column, Numbers):
        column = as_categorical(column)
    if isinstance(column, Categorical):
        summary.counts, summary.order = Counter(), column.order
        for level, count in zip(column.levels, column.counts().tolist(), strict=True):
            if count:  # True and 1 may both be levels
                summary.counts[level] = summary.counts.get(level, 0) + count
        if summary.counts and not any(isinstance(level, str) for level in summary.counts):
            summary.dtype = dtype_of(summary.counts)
        return summary
    present = column.take(~missing) if n_missing else column
    if isinstance(present, Numbers):
        summary.dtype = _NUMBER_DTYPES[present.values.dtype.kind]
        if summary.n_present:
            summary.lowest, summary.highest = present.values.min().item(), present.values.max().item()
        if summary.n_present and present.exact is not None:
            levels = [present.exact.levels[code] for code in np.unique(present.exact.codes)]
            if dtype_of(levels) == "integer":
                summary.dtype = "integer"
                summary.lowest, summary.highest = min(map(int, levels)), max(map(int, levels))
        return summary
    summary.dtype, summary.zone = "duration" if present.is_duration else "datetime", present.zone
    if summary.n_present:
        tick = NANOSECONDS // present.per_second
        summary.lowest, summary.highest = int(present.ticks.min()) * tick, int(present.ticks.max()) * tick
        seconds = present.ticks // present.per_second
        summary.has_time_of_day = bool(((seconds + zone_offsets(seconds, present.zone)) % DAY).any())
        summary.has_nanoseconds = tick == 1 and bool((present.ticks % 1000).any())
    return summary


def dtype_of(numbers: Iterable[Level]) -> Dtype:
    types = set(map(type, numbers))
    return "float" if float in types else "integer" if int in types else "boolean"


def _column_from(name: str, summary: Summary, *, declared: bool, is_text: bool) -> Column:
    kind: Kind = (
        "category" if summary.counts is not None else "date" if summary.dtype == "datetime" else "number"
    )
    has_missing = summary.n_missing > 0
    single = summary.lowest == summary.highest if summary.counts is None else len(summary.counts) == 1
    if not summary.n_present or (single and not has_missing):
        return Column(name, kind, summary.dtype, set_aside="constant" if summary.n_present else "empty")
    if is_text and summary.dtype != "string":
        held = {"datetime": "dates", "duration": "durations"}.get(summary.dtype, "numbers")
        raise DataError(f"Column {name!r} is named as free text, but holds {held}.")
    if is_text:
        return Column(name, "text", "string", has_missing=has_missing)
    if summary.counts is None:
        return Column(name, kind, summary.dtype, (), _origin(summary), summary.zone, has_missing)
    counts = summary.counts
    all_but_unique = (
        summary.n_present >= _MIN_ROWS_FOR_IDENTIFIER and len(counts) > _UNIQUE_SHARE * summary.n_present
    )
    if all_but_unique and summary.dtype == "string" and not declared:
        return Column(name, "text", "string", set_aside=IDENTIFIER)
    if len(counts) > MAX_CATEGORIES:
        raise DataError(f"Column {name!r} has {len(counts):,} categories; the limit is {MAX_CATEGORIES:,}.")
    categories = sorted(counts, key=lambda level: (-counts[level], spelled(level), isinstance(level, str)))
    return Column(name, kind, summary.dtype, tuple(categories), has_missing=has_missing)


def _looks_like_prose(summary: Summary) -> bool:
    """Whether a column holds many different texts of several words, judged on a sample that ignores order."""
    counts = summary.counts or Counter()
    enough = max(_MIN_ROWS_FOR_IDENTIFIER, min(_MIN_PROSE_SHARE * summary.n_present, 1000))
    if summary.dtype != "string" or len(counts) < enough:
        return False
    texts = map(spelled, counts)
    sample = heapq.nsmallest(_PROSE_SAMPLE, texts, key=lambda text: zlib.crc32(text.encode(errors="replace")))
    return sum(map(count_words, sample)) >= _MIN_PROSE_WORDS * len(sample)


def _origin(summary: Summary) -> int:
    """What to subtract so that a float64 keeps neighbouring values apart."""
    if summary.dtype not in ("integer", "datetime", "duration"):
        return 0
    nearest_zero = min(max(0, summary.lowest), summary.highest)
    if summary.dtype == "integer":
        if abs(nearest_zero) > 2**1023:
            return 0
        if abs(nearest_zero) > 2**64:  # a float64 could be further from it than the values are apart
            return int(nearest_zero)
        return int(float(nearest_zero)) if max(summary.highest, -summary.lowest) > EXACT_INTEGERS else 0
    seconds = int(nearest_zero // NANOSECONDS)
    return seconds if summary.has_nanoseconds or abs(seconds) > _FAR_SECONDS else 0


def _warn_if_numbers_as_text(column: Column) -> None:
    """Fractions as text, or numbers with a few words such as "n/a" among them, are seldom meant as codes."""
    levels = [spelled(level) for level in column.categories[:1000]]
    words = [level for level in levels if not _NUMERAL.fullmatch(level)]
    reads_as_numbers = len(levels) >= 10 and 10 * len(words) <= len(levels)
    has_codes = any(word.isdigit() for word in words)  # such as "0042"
    is_mixed = words and any(isinstance(level, float) for level in column.categories)
    if is_mixed or (reads_as_numbers and not has_codes and (words or any("." in level for level in levels))):
        cause = f"and text such as {words[0]!r}" if words else "as text"
        warn(
            f"Column {column.name!r} holds numbers {cause}, so they are categories, which have no order.",
            SchemaWarning,
            kind="numbers_as_text",
            columns=[column.name],
        )


def _looks_like_labels(summary: Summary) -> bool:
    """Row numbers, which stacking tables may repeat, or distinct names. Dates and measurements are data."""
    if summary.counts is not None:
        return len(summary.counts) > _UNIQUE_SHARE * summary.n_present
    if summary.dtype == "float" and summary.n_missing and summary.n_present:  # pandas' integers with gaps
        return bool(
            summary.lowest >= 0 and summary.highest > 1 and summary.lowest % 1 == summary.highest % 1 == 0
        )
    return (
        summary.dtype == "integer" and summary.n_present > 0 and summary.lowest >= 0 and summary.highest > 1
    )


def _looks_like_identifier(name: str, summary: Summary) -> bool:
    if summary.dtype != "integer" or summary.n_present < _MIN_ROWS_FOR_IDENTIFIER:
        return False
    span = summary.highest - summary.lowest + 1
    named_so = re.search(r"(^|[\W_])(id|Id|ID)$|[a-z]I[dD]$", name) is not None
    return bool(span == summary.n_present or (named_so and span > summary.n_present))


def may_merge(summary: Summary) -> bool:
    """Whether the column has more steps between its ends than a float64 is sure to tell apart."""
    if summary.counts is not None or summary.dtype in ("float", "boolean"):
        return False
    step = 1 if summary.dtype == "integer" or summary.has_nanoseconds else 1000
    return bool((summary.highest - summary.lowest) // step > EXACT_INTEGERS // 2)


def merged_values(column: Column, raw: RawColumn) -> int:
    """How many distinct values a float64 cannot tell from a neighbour."""
    present = raw.take(~raw.missing())
    assert not isinstance(present, Categorical)
    exact = as_categorical(present).codes if isinstance(present, Numbers) else present.ticks
    return len(np.unique(exact)) - len(np.unique(ordered_values(column, present).astype(np.float64)))


def warn_of_merged(column: Column, lost: int) -> None:
    if lost:
        warn(
            f"Column {column.name!r} spans too wide a range: {lost:,} of its values merge with a neighbour.",
            SchemaWarning,
            kind="merged_values",
            columns=[column.name],
        )
