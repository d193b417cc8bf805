"""New rows for a fitted model, from files or a frame, a block at a time."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from sapwood.files.formats.columnar import Chunk, ColumnarFile, is_columnar
from sapwood.files.paths import short_names
from sapwood.files.source import ReadOptions, typed_source
from sapwood.files.writing import check_writable
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import SapwoodError
from sapwood.workflow.frames import as_polars, is_arrow, is_pandas
from sapwood.workflow.tables import InputFile, blocks_of, formats_of, frame_source, header_of

_FRAME_BLOCK_CELLS = 2**23


class Block(NamedTuple):
    place: str
    features: pl.DataFrame
    kept: list[pl.Series]  # as they are written
    is_text: bool  # whether the kept strings may spell numbers or dates


# It may be sent to a worker, which then reads the block itself.
Opener = Callable[[FittedModel], Block]


def file_openers(
    model: FittedModel, paths: list[Path], options: ReadOptions, keep: Sequence[str], out: Path | None = None
) -> Iterator[Opener]:
    """Workers read Parquet themselves. Text is read here, since one block's formats decide the next's.

    It stops as soon as it knows of more rows than `out` can hold.
    """
    named = zip(paths, short_names(paths), strict=True)
    files = [ColumnarFile.at(path, name) if is_columnar(path) else path for path, name in named]
    n_rows = sum(file.n_rows for file in files if isinstance(file, ColumnarFile))
    _check_holds(out, n_rows)
    for file in [file for file in files if isinstance(file, Path) or file.n_rows] or files[:1]:
        if isinstance(file, ColumnarFile):
            columns = _needed(file, model, options, keep)
            for chunk in file.chunks():
                yield functools.partial(_open_chunk, chunk, columns, options, keep)
            continue
        for table in blocks_of(file, options, model, formats_of(model)):
            _check_holds(out, n_rows := n_rows + table.source.frame.height)
            yield functools.partial(_opened, _block_of(table, model, keep))


def frame_openers(
    model: FittedModel,
    data: Any,
    options: ReadOptions,
    keep: Sequence[str],
    out: Path | None,
    *,
    in_blocks: bool,
) -> Iterator[Opener]:
    """A table in memory. Whole, its warnings count all of its rows; `in_blocks`, workers can share it."""
    frame, faults = as_polars(data, model.schema)
    _check_holds(out, n_rows := frame.height)
    table = InputFile(frame_source(data, frame), options, model, faults=faults)
    kept, features = _kept_of_frame(data, table, keep), table.features_for(model)
    size = max(_FRAME_BLOCK_CELLS // (features.width or 1) if in_blocks else n_rows, 1)
    for start in range(0, n_rows or 1, size):
        rows = slice(start, start + size)
        place = _place(table.source.name, table.source.row_numbers[rows])
        block = Block(place, features[rows], [cells[rows] for cells in kept], is_text=False)
        yield functools.partial(_opened, block)


def feature_blocks(model: FittedModel, files: list[Path], options: ReadOptions) -> Iterator[pl.DataFrame]:
    """The model's columns, a block of rows at a time."""
    return (opener(model).features for opener in file_openers(model, files, options, []))


def _kept_of_frame(data: Any, table: InputFile, keep: Sequence[str]) -> list[pl.Series]:
    """By the frame's own names, which the `table` made of it may lack, and with Arrow's own types."""
    if is_pandas(data):
        names, converted = list(map(str, data.columns)), table.source.frame.columns
        own_names = header_of(table.source.name, names, ReadOptions()).column_names(keep)
        return [table.as_written(converted[names.index(name)], False).alias(name) for name in own_names]
    return [
        pl.Series(name, data[name]) if is_arrow(data) else table.as_written(name, False)
        for name in table.column_names(keep)
    ]


def _check_holds(out: Path | None, n_rows: int) -> None:
    if out is not None:
        check_writable(out, n_rows)


def _needed(file: ColumnarFile, model: FittedModel, options: ReadOptions, keep: Sequence[str]) -> list[str]:
    """Columns that are matched by position are all needed."""
    names = header_of(file.name, file.types, options)
    try:
        features = list(names.matches_for(model).values())
    except SapwoodError as error:
        raise type(error)(f"In {file.name}: {error}") from None
    needed = {*features, *names.column_names(keep)}
    return [name for name in file.types if name in needed or not (features and model.schema.named)]


def _open_chunk(
    chunk: Chunk, columns: list[str], options: ReadOptions, keep: Sequence[str], model: FittedModel
) -> Block:
    source = typed_source(chunk.name, chunk.read(columns), chunk.start)
    return _block_of(InputFile(source, options, model), model, keep)


def _opened(block: Block, model: FittedModel) -> Block:
    return block


def _block_of(table: InputFile, model: FittedModel, keep: Sequence[str]) -> Block:
    source, kept = table.source, [table.as_written(name, False) for name in table.column_names(keep)]
    place = _place(source.name, source.row_numbers)
    return Block(place, table.features_for(model), kept, not source.strings_are_final)


def _place(name: str, rows: pl.Series) -> str:
    return f"rows {rows[0]:,} to {rows[-1]:,} of {name}" if len(rows) else name
