"""Files of time series as one compact table, read a block at a time.

Times and series' names repeat, so each is typed once, with the whole file in view: a first block may
hold too few dates to show the order of day and month.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from sapwood.files.cells.categories import spelling_keys
from sapwood.files.cells.columns import Expected
from sapwood.files.cells.periods import read_times
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.files.cells.text import CELLS
from sapwood.files.formats.columnar import ColumnarFile, agreed_type, cast_to, is_blank, is_columnar
from sapwood.files.paths import short_names
from sapwood.files.source import FileTable, ReadOptions, typed_source
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, listed, warn
from sapwood.workflow.forecasting.columns import SeriesColumns
from sapwood.workflow.sentinels import extremes_of, refuse_sentinel
from sapwood.workflow.tables import InputFile, blocks_of, no_rows_error
from sapwood.workflow.targets import plain_target

_BLOCK_BYTES = 2**22  # splitting text takes 30 times its size, which polars keeps while the fit runs


@dataclass(frozen=True)
class SeriesFile:
    """`frame` has the `columns`, in the file's order of rows, and `formats` say how they were written."""

    frame: pl.DataFrame
    columns: SeriesColumns
    formats: ColumnFormats


def read_series_files(
    paths: list[Path],
    columns: SeriesColumns,
    options: ReadOptions,
    remembered: ColumnFormats,
    *,
    by_day: bool,
) -> SeriesFile:
    formats = deepcopy(remembered)
    labels: dict[str, list[_Labels]] = {}
    values: dict[str, list[tuple[str, pl.Series]]] = {}
    for number, block in enumerate(_blocks(paths, columns, options, formats)):
        columns = columns if number else columns.as_found_in(block)
        for name, theirs in columns.matches_in(block).items():
            if name == columns.time or name in columns.series:
                labels.setdefault(name, []).append(_Labels.of(block.source, theirs))
            else:
                values.setdefault(name, []).append((block.source.name, _read(block, theirs, name, columns)))
        progress.report("Blocks read", number + 1)
    times = _Labels.joined(columns.time, labels.pop(columns.time))
    if not len(times.codes):
        raise no_rows_error(paths[0].name)
    typed = [_read_names(_Labels.joined(name, labels.pop(name)), columns) for name in columns.series]
    typed.append(times.for_each_row(read_times(times.distinct, options, formats, by_day=by_day)))
    typed += (_joined(name, values.pop(name)) for name in list(values))
    frame = pl.DataFrame(typed)
    if columns.target in frame.columns:
        _check_target(frame[columns.target], formats)
    return SeriesFile(_with_one_spelling(frame, columns), columns, formats)


def _blocks(
    paths: list[Path], columns: SeriesColumns, options: ReadOptions, formats: ColumnFormats
) -> Iterator[InputFile]:
    for path, name in zip(paths, short_names(paths), strict=True):
        if not is_columnar(path):
            yield from blocks_of(path, options, None, formats, _BLOCK_BYTES)
            continue
        for chunk in (file := ColumnarFile.at(path, name)).chunks():
            source = typed_source(name, chunk.read(list(file.types)), chunk.start)
            yield (block := InputFile(source, options, None, formats))
            formats.add(block.reader.formats)


@dataclass(frozen=True)
class _Labels:
    """A column as its `distinct` cells, each with its first row, and each row's place among them."""

    distinct: FileTable
    codes: np.ndarray

    def for_each_row(self, typed: pl.Series) -> pl.Series:
        """From the values of the distinct cells."""
        return _compact(typed.alias(CELLS)).gather(self.codes).alias(typed.name)

    @classmethod
    def of(cls, source: FileTable, name: str) -> "_Labels":
        cells = source.frame[name].alias(CELLS)
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            raise DataError(f"Column {name!r} holds {cells.dtype} values, which name no time or series.")
        if isinstance(cells.dtype, pl.Categorical | pl.Enum):
            cells = cells.cast(pl.String)
        firsts = cells.arg_unique()
        distinct = cells.gather(firsts)
        places = distinct.to_frame().with_row_index("code")
        codes = cells.to_frame().join(places, on=CELLS, how="left", nulls_equal=True, maintain_order="left")
        if distinct.dtype == pl.String:
            distinct = distinct + ""  # a copy, since gathered text keeps the whole block in memory
        table = replace(
            source, frame=distinct.to_frame(), row_numbers=source.row_numbers.gather(firsts), keys=None
        )
        return cls(table, codes["code"].to_numpy().astype(np.min_scalar_type(len(distinct))))

    @classmethod
    def joined(cls, name: str, blocks: Sequence["_Labels"]) -> "_Labels":
        """A cell may stand in `distinct` once for each block."""
        tables = [block.distinct for block in blocks]
        starts = np.cumsum([0, *(table.frame.height for table in tables)], dtype=np.uint32)
        cells = _joined(name, [(table.name, table.frame.to_series().alias(name)) for table in tables])
        rows = pl.concat([table.row_numbers.cast(pl.Int64) for table in tables])
        codes = np.concatenate([block.codes + start for block, start in zip(blocks, starts, strict=False)])
        return cls(replace(tables[0], frame=cells.to_frame(), row_numbers=rows), codes)


def _read(block: InputFile, theirs: str, name: str, columns: SeriesColumns) -> pl.Series:
    """The column that the block calls `theirs`."""
    if name == columns.target:
        return _read_target(block, theirs).alias(name)
    expected = Expected("string") if name in columns.categorical else columns.expected.get(name)
    cells = block.read(theirs, expected).alias(CELLS)
    return _compact(cells.shrink_dtype() if cells.dtype.is_integer() else cells).alias(name)


def _compact(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Categorical) if cells.dtype == pl.String else cells


def _read_target(block: InputFile, name: str) -> pl.Series:
    y = plain_target(block.read(name)).alias(CELLS)
    if y.dtype.is_numeric() or y.dtype == pl.Boolean or is_blank(y):
        return y.cast(pl.Float64).fill_nan(None)
    text = y.cast(pl.String)
    if not (is_word := text.cast(pl.Float64, strict=False).is_null() & text.is_not_null()).any():
        return text.cast(pl.Float64).fill_nan(None)  # such as 007
    at = is_word.arg_max() or 0
    raise DataError(
        f"A forecast needs numbers, but row {block.source.row_numbers[at]:,} of {block.source.name} has "
        f"{text[at][:40]!r} in the target {name!r}."
    )


def _joined(name: str, pieces: Sequence[tuple[str, pl.Series]]) -> pl.Series:
    """Blocks, each with its file's name, as one column. A blank block has no say in its type."""
    found = {cells.dtype: file for file, cells in pieces if not is_blank(cells)}
    dtype = agreed_type(name, found, ()) if found else pieces[0][1].dtype
    return pl.concat([cast_to(cells.to_frame(), {name: dtype}) for _, cells in pieces]).to_series()


def _check_target(y: pl.Series, formats: ColumnFormats) -> None:
    extremes = [extremes_of(part.to_series().drop_nulls()) for part in y.to_frame(CELLS).iter_slices(2**20)]
    refuse_sentinel(y.name, extremes, y.count(), "regression", formats.missing)


def _read_names(labels: _Labels, columns: SeriesColumns) -> pl.Series:
    """As they are written: 007 keeps its zeros, and NA may be North America."""
    source, as_written = labels.distinct, ReadOptions(missing=())
    [name] = source.frame.columns
    if name in columns.expected:  # a spreadsheet may since have dropped those zeros
        source = replace(
            source, frame=InputFile(source, as_written).read(name, columns.expected[name]).to_frame()
        )
    names = InputFile(source, as_written).as_categories(name)
    if names.has_nulls():
        row = labels.distinct.row_numbers[names.alias(CELLS).is_null().arg_max() or 0]
        raise DataError(
            f"Row {row:,} of {labels.distinct.name} has no {name!r}; every row must name its series."
        )
    return labels.for_each_row(names)


def _with_one_spelling(frame: pl.DataFrame, columns: SeriesColumns) -> pl.DataFrame:
    """`North` and `north` are one series if they never share a time. Apart, each would have gaps."""
    for name in columns.series:
        cells = frame[name].alias(CELLS)
        if cells.dtype != pl.Categorical:
            continue
        counts = cells.value_counts().cast({CELLS: pl.String}).sort("count", CELLS, descending=[True, False])
        counts = counts.with_columns(key=spelling_keys(counts[CELLS]))
        usual = counts.with_columns(usual=pl.first(CELLS).over("key")).filter(pl.col("key").is_duplicated())
        if usual.is_empty():
            continue
        merged = cells.cast(pl.String).replace(usual[CELLS], usual["usual"]).cast(pl.Categorical).alias(name)
        others = [frame[other] for other in (*columns.series, columns.time) if other != name]
        if _n_distinct([merged, *others]) == _n_distinct([cells, *others]):
            spellings = usual.filter(pl.col("key") == usual["key"][0])[CELLS]
            warn(
                f"Column {name!r} has {listed(spellings)}, which differ only in spelling and never share a "
                f"time, so they are one series, {spellings[0]!r}.",
                kind="respelled_series",
                columns=[name],
            )
            frame = frame.with_columns(merged)
    return frame


def _n_distinct(columns: Sequence[pl.Series]) -> int:
    return pl.DataFrame([cells.alias(str(at)) for at, cells in enumerate(columns)]).n_unique()
